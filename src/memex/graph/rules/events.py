"""Finds events with a relative date, such as "we shipped yesterday"."""

import re
from collections.abc import Iterable

from memex.domain import times
from memex.graph import predicates
from memex.graph.assertions import Assertion, Thing
from memex.graph.rules import lexicon
from memex.graph.rules.nouns import thing_named
from memex.graph.rules.sentences import asserts_nothing, sentences
from memex.text.relative_dates import phrases_in, take_date

_MAY_BE_DATED = re.compile(r"(?i)\b(?:yesterday|today|ago|last|this morning|on \w+day)\b")
_ACTION = re.compile(
    r"(?:^|[,;] ?)\s*(?P<who>[Ii]|[Ww]e|[A-Z]\w+) (?:just |finally |also"
    r" )?(?P<verb>[a-z]+)(?P<rest>[^,;.!]{0,60})(?!\w)"
)


def dated_in(text: str, speaker: Thing, written: int) -> list[Assertion]:
    """Return the events in a text that have a relative date, such as "we shipped yesterday"."""
    return dated(sentences(text), speaker, written) if _MAY_BE_DATED.search(text) else []


def dated(candidates: Iterable[str], speaker: Thing, written: int) -> list[Assertion]:
    """Return a `did` assertion for each of these sentences that dates an event relative to `written`."""
    found = []
    for sentence in filter(_MAY_BE_DATED.search, candidates):
        rest, at = take_date(sentence, written)
        action = _ACTION.search(" ".join(rest.split()))
        if at is None or not action or not _is_past(action["verb"]) or asserts_nothing(sentence):
            continue
        if (
            len({moment for _, moment in phrases_in(sentence, written)}) > 1
        ):  # It is unclear which date is meant.
            continue
        first_person = action["who"].lower() in ("i", "we")
        if (
            first_person
            or action["who"].lower() not in lexicon.PRONOUNS | lexicon.DEFINITE | lexicon.RELATIVES
        ):
            what = f"{action['verb']}{action['rest']}".strip()
            event = Thing(f"{what} ({times.rfc3339(at)[:10]})", "event", stated=True)
            found.append(
                predicates.assertion(
                    speaker if first_person else thing_named(action["who"]), "did", event, at=at
                )
            )
    return found


def _is_past(word: str) -> bool:
    verb = lexicon.VERBS.get(word)
    return verb.form in ("ed", "past") if verb else word.endswith("ed")
