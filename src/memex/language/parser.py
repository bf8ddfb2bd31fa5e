"""Reads plain English statements about named things. `read_statements` is the way in.

A text goes through `sentences`, `tagger`, `phrases`, `clauses` and `semantics`, in that order. A change of
value is first reworded as the state that it leaves.
"""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from memex.domain import times
from memex.domain.errors import InvalidInputError
from memex.language import clauses, entity_names, lexicon, phrases, predicates, semantics, tagger
from memex.language.clauses import Clause
from memex.language.phrases import Noun, References, Verb, thing_named
from memex.language.predicates import USER, Assertion, Findings
from memex.language.semantics import Link
from memex.language.sentences import asserted_part, sentences
from memex.language.tagger import Token
from memex.storage.graph.claims import Mode
from memex.text.dates import MONTHS, WEEKDAYS, parse_time, take_date
from memex.text.words import STOP_WORDS, word_set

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


_CHANGE = re.compile(
    r"(?i)(?<!for )(?<!right )\bnow\b|\bthese days\b|\b(?:moved|switched|migrated|changed|transferred"
    r"|relocated)\b"
)
# A note may leave out "I" before these: "Switched to Vite."
_IMPLIED_I_VERBS = word_set(
    "decide choose pick opt settle go switch move migrate upgrade adopt replace drop ditch join leave"
)
_STATE_VERBS = word_set("be live work report own lead reside")


def announces_change(text: str) -> bool:
    """True if the text says that something is different now, and not that it holds as well."""
    return bool(_CHANGE.search(text)) and not re.search(r"(?i)\b(?:also|too)\b", text)


def read_statements(text: str, written: int, as_change: bool = False) -> Findings:
    """Return what a text asserts. `written` is its time, from which relative dates count.

    With `as_change`, every statement is read as if it said "now", as a correction does.
    """
    reader = _Reader(written, as_change)
    for number, sentence in enumerate(sentences(text), 1):
        first = len(reader.findings.assertions)
        if not reader.read_sentence(sentence) and not sentence.endswith("?"):
            reader.findings.uncovered.append(sentence)
        if as_change or announces_change(sentence) or new_state(sentence) or " still " in sentence:
            found = reader.findings.assertions
            found[first:] = [assertion._replace(turn=number) for assertion in found[first:]]
    return reader.findings


def _opens_with_advice(tokens: list[Token]) -> bool:
    """True for "Consider using Redis", whose first word is a verb, but not for "Dana using Redis"."""
    first, second = tokens[0], tokens[1].verb if len(tokens) > 1 else None
    is_a_name = first.quoted or first.word in lexicon.GIVEN_NAMES or first.word in lexicon.TOOLS
    return second is not None and second.form == "ing" and first.tag in ("name", "noun") and not is_a_name


class _Reader:
    def __init__(self, written: int, as_change: bool) -> None:
        self._written, self._as_change = written, as_change
        self._references = References()
        self.findings = Findings()

    def read_sentence(self, sentence: str) -> bool:
        """Add a sentence's assertions to the findings. Returns True if each finite verb gave something."""
        asserted = asserted_part(sentence)
        if choice := semantics.labelled_choice(asserted):
            self.findings.assertions += choice
            return True
        rest, at = take_date(asserted, self._written)
        # A move to a named thing has other meanings, which the rules for clauses tell apart.
        if (state := new_state(asserted)) and not state.is_a_name:
            rest = take_date(state.sentence, self._written).rest
        text = tagger.normalised(rest)
        tokens = tagger.tag(text)
        parsed = clauses.parse(phrases.group_phrases(tokens, text))
        finite = [clause for clause in parsed if clause.verb.finite and not clause.verb.unreal]
        if not finite and all(clause.is_implied for clause in parsed):
            return False
        if parsed[0].verb.past and not parsed[0].subjects and parsed[0].verb.lemma in _IMPLIED_I_VERBS:
            parsed[0].subjects = [Noun(USER, is_name=True, may_be_a_team=True)]
        if _opens_with_advice(tokens) and all(clause.subjects is not parsed[0].subjects for clause in finite):
            parsed[0].subjects = []
        self._references.new_sentence()
        understood = [
            clause
            for clause, following in zip_longest(parsed, parsed[1:])
            if self._read_clause(clause, following, text, at)
        ]
        return asserted == sentence and bool(understood) and all(clause in understood for clause in finite)

    def _read_clause(self, clause: Clause, following: Clause | None, text: str, at: int | None) -> bool:
        """Add a clause's assertions to the findings. Returns True if it gave any, or a description."""
        verb, resolve = clause.verb, self._references.resolve
        names_a_value = verb.lemma == "be" and any(
            noun.is_name and not noun.role for noun in clause.after("")
        )
        as_subject = self._references.with_owner if names_a_value else partial(resolve, as_subject=True)
        subjects = list(map(as_subject, clause.subjects))
        clause = replace(
            clause, complements=[(word, list(map(resolve, nouns))) for word, nouns in clause.complements]
        )
        self._references.note(
            subjects, [noun for _, nouns in clause.complements for noun in nouns], clause.is_main, verb.lemma
        )
        ended = verb.ended or (verb.negated and "anymore" in verb.adverbs)
        if verb.unreal or (verb.negated and not ended) or any(noun.nobody for noun in subjects):
            return False
        mode = "deny" if ended else self._mode(verb)
        at = self._stated_time(clause) if at is None else at
        choice, found, described = semantics.choice_predicate(clause, following), list[Assertion](), False
        for subject in subjects:
            if choice and subject.thing and subject.is_name:
                chosen = semantics.things_chosen(choice, clause, following)
                found += semantics.choice_assertions(
                    subject.thing, choice, text[verb.end :], chosen, mode, at
                )
            elif not choice:
                described |= not ended and self._describe(clause, subject)
                found += filter(
                    None, (_assertion(link, verb, mode, at) for link in semantics.links_of(clause, subject))
                )
        self.findings.assertions += found
        return bool(found) or described

    def _mode(self, verb: Verb) -> Mode | None:
        if not verb.adverbs.isdisjoint(("also", "too")):
            return "add"
        return "change" if self._as_change or not verb.adverbs.isdisjoint(("now", "nowadays")) else None

    def _stated_time(self, clause: Clause) -> int | None:
        """Return the past date on which the clause says that it began, if it gives one."""
        for word, nouns in clause.complements:
            if word in ("since", "in", "on", "as of") and nouns and nouns[0].is_date and nouns[0].thing:
                date = nouns[0].thing.name
                in_full = (
                    f"{date}-01-01"
                    if date.isdigit()
                    else re.sub(r"^([A-Za-z]+) (?:of )?(\d{4})$", r"1 \1 \2", date)
                )
                with suppress(InvalidInputError):
                    moment = parse_time("the date", in_full)
                    return (
                        moment
                        if moment is not None and times.instant(moment) <= times.instant(self._written)
                        else None
                    )
        return None

    def _describe(self, clause: Clause, subject: Noun) -> bool:
        """Record the type and summary that "Alice is a senior engineer" gives. False for other clauses."""
        what = next(iter(clause.after("")), None)
        if clause.verb.lemma != "be" or not (
            subject.thing and subject.is_name and what and what.role and what.determiner
        ):
            return False
        if subject.owner or (what.owner and what.determiner not in ("our", "my")):
            return False
        typed = thing_named(subject.thing.name, what.role)
        if typed.stated and subject.thing is not USER:
            subject.thing = typed
        self.findings.things.append(subject.thing._replace(description=what.role))
        return True


def _assertion(link: Link, verb: Verb, clause_mode: Mode | None, at: int | None) -> Assertion | None:
    """Turn a link into an assertion, or return None if it is too vague or no longer holds."""
    subject, target = link.subject, link.object
    if not subject.thing or not target.thing or target.nobody or subject.is_value or subject.is_date:
        return None
    link_decides = link.mode == "deny" or (link.mode == "set" and clause_mode not in ("add", "deny"))
    mode = link.mode if link_decides else clause_mode or link.mode
    said = predicates.make_assertion(subject.thing, link.wording, target.thing, mode, at)
    is_known = said.predicate in predicates.KNOWN
    if target.is_date and (is_known or not (verb.passive or link.mode == "set" or _happened(verb))):
        return None  # The date only says when.
    if is_known and said.mode == "set" and verb.past and verb.lemma in _STATE_VERBS and not verb.passive:
        return None  # "Lived in Ghent" does not say where she lives.
    if entity_names.key_of(said.subject.name) == entity_names.key_of(said.object.name):
        return None
    return said if _is_named_enough(link, said, verb) else None


def _happened(verb: Verb) -> bool:
    return verb.past and verb.lemma in lexicon.INTRANSITIVE


def _is_named_enough(link: Link, said: Assertion, verb: Verb) -> bool:
    """True if both ends can count as names.

    A plain noun such as "the importer" counts only beside a verb that is well understood.
    """
    subject, target = link.subject, link.object
    if subject.is_name and target.is_name:
        return True
    if said.predicate not in predicates.KNOWN:
        label = target if subject.is_name else subject
        is_plain = " " in label.role and (
            label.determiner in ("the", "our") if label is subject else label.contains_a_name
        )
        return (subject.is_name or target.is_name) and is_plain and verb.word in lexicon.THIRD_PERSON_FORMS
    if said.predicate in lexicon.NEED_NAMES:
        return target.is_name and said.predicate == "written_in"
    if target.is_name:
        return True
    if subject.is_name:
        return bool(target.determiner) or subject.thing is not USER
    return bool(subject.determiner and target.determiner)
