"""Rewords a change of value as a state: "The timeout was raised to 60" says that it is now 60."""

import re
from typing import NamedTuple

from memex.graph.rules import lexicon
from memex.text.relative_dates import MONTHS, WEEKDAYS, take_date
from memex.text.words import STOP_WORDS

_RESCHEDULES = "moved|pushed|postponed|rescheduled|shifted|slipped"
_RENAMES = "changed|renamed"
_RESIZES = "raised|lowered|increased|decreased|reduced|bumped|extended|shortened|updated"
_VERB = rf"(?P<verb>{_RESCHEDULES}|{_RENAMES}|{_RESIZES}|(?<=[sn] )(?:set|cut))"
_THING = r"(?P<thing>(?:[Tt]he|[Oo]ur|[Mm]y|[A-Z]\w{0,40}['’]s)(?: [\w.-]+){1,4}?)"
_ACTOR = r"(?!No(?:body|ne|thing)|Never|Not|Almost|Nearly)[A-Z]\w{0,40}"
_TO = r"(?: up| down| back)?(?: from(?: \S+){1,4}?)? to (?P<value>.+)"
_VALUE_CHANGES = (
    re.compile(rf"{_THING} (?:(?:was|is|got|has|has been) )?{_VERB}{_TO}"),
    re.compile(rf"(?:{_ACTOR} )?(?i:{_VERB}) {_THING}{_TO}"),
)
# A value that goes on with "in staging" may leave the others as they were.
_VALUE_END = r"(?=$|[,;]| (?:and|because|so|after|per|to)\b)"
_MONTH = "|".join(month.title() for month in MONTHS)
# Each form of value, with the verbs that can give it and the preposition that it takes after "is now".
_VALUE_FORMS = (
    (rf"(?:{'|'.join(day.title() for day in WEEKDAYS)})s?", f"{_RESCHEDULES}|changed", "on "),
    (rf"(?:(?:{_MONTH}) \d\d?\w*|\d\d?\w* (?:{_MONTH})|\d{{4}}-\d\d-\d\d)(?:,? \d{{4}})?", ".+", ""),
    (r"\d\d?(?::\d\d(?: ?[ap]m)?| ?[ap]m)", f"{_RESCHEDULES}|changed", "at "),
    (r"[$€£]?\d[\w.,%]*?(?: \w+)??", f"{_RESIZES}|changed|set|cut", ""),
)
_ONE_WORD_VALUE = re.compile(rf"[\w./-]+?{_VALUE_END}")


class NewState(NamedTuple):
    """A sentence that states the new value. `is_a_name` if that value is no number or time."""

    sentence: str
    is_a_name: bool = False


def new_state(sentence: str) -> NewState | None:
    """Reword "The timeout was raised to 60" as "The timeout is now 60". None for other sentences."""
    if " to " not in sentence:
        return None
    undated = " ".join(take_date(sentence, 0).rest.rstrip(".!").split())
    change = next(filter(None, (pattern.fullmatch(undated) for pattern in _VALUE_CHANGES)), None)
    if not change or not all(map(_is_part_of_a_name, change["thing"].split()[1:])):
        return None
    verb, value = change["verb"].lower(), change["value"]
    is_now = f"{change['thing'][0].upper()}{change['thing'][1:]} is now "
    for form, verbs, preposition in _VALUE_FORMS:
        if re.fullmatch(verbs, verb) and re.match(form + _VALUE_END, value):
            return NewState(is_now + preposition + value)
    is_renamed = re.fullmatch(_RENAMES, verb) and _ONE_WORD_VALUE.match(value)
    return NewState(is_now + value, is_a_name=True) if is_renamed else None


def _is_part_of_a_name(word: str) -> bool:
    """True unless the word is a negation, a doubt or the verb of another clause."""
    is_a_verb = word in lexicon.MODALS or (word.endswith("ed") and word in lexicon.VERBS)
    return not is_a_verb and word not in STOP_WORDS and word != "never" and not word.endswith("ly")
