"""Noting on a turn that a later one changed it, so that a hook can give the later one first.

Words are too loose to end a fact by. The note only steers recall, and lapses if the later turn is forgotten.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from memex.domain.hooks import is_agent
from memex.hooks.facts import Said, terms_of
from memex.language.decisions import settled_part
from memex.storage import facts, sources, takeaways
from memex.storage.database import Condition, Transaction
from memex.text.terms import words
from memex.text.words import STOP_WORDS, is_common

# A choice and its change are brief. Any long text shares some word with any other.
MAX_REMARK_LENGTH = 200
_MOST_COMPARED = 30
_NAME = r"(\w[\w.+-]{0,40}+)"
_SWITCH = r"(?:switch|mov|migrat|chang|swap)(?:e|ed|ped|ing)?"
_REPLACING = re.compile(
    rf"\b(?:instead of|rather than|{_SWITCH} (?:away |over )?(?:from|off(?: of)?)|stop using"
    rf"|no longer us(?:e|ing))(?: using)? (?!\w+ing\b){_NAME}"
    rf"|\b(?:replac(?:e|ed|ing)|swap(?:ped)?(?: out)?) {_NAME} (?:with|by|for)\b"
    rf"|\buse \S{{1,40}},? not {_NAME}"
)
_SUBJECT = (
    rf"(?:^|(?<=[,.;] )|(?<=\bok )|(?<=\bso )|(?<=actually )){_NAME} (?:is|was|are|got) (?:way |just |far )?"
)
_MOVING_ON = rf"\b(?:{_SWITCH} (?:over |back )?to|go(?:ing)? (?:with|back to))\b"
# Each gives something up only beside a word of what takes its place.
_REJECTING = {
    re.compile(rejection): re.compile(replacement)
    for rejection, replacement in (
        (
            r"\b(?:drop(?:ped|ping)?|ditch(?:ed|ing)?|scrap(?:ped)?|forget|rip(?:ped)? out|g[eo]t rid of"
            rf"|no more) {_NAME}|{_SUBJECT}overkill\b",
            rf"{_MOVING_ON}|\bus(?:e|ing)\b",
        ),
        (rf"{_SUBJECT}too\b", _MOVING_ON),
        (r"\b(\d{1,9})(?: ?[a-z]{1,9})? (?:is|was) (?:way |far )?too\b", r"\b(?:make|set|use)\b"),
    )
}
_ADJUSTING = re.compile(
    rf"\b(?:actually|instead|scratch that|change of plans?|on second thoughts?|after all|(?:is|are) now"
    rf"|(?:{_SWITCH}|bump(?:ed)?|raised?|lower(?:ed)?|increased?|reduced?) (?:\S{{1,40}} ){{0,5}}to)\b"
)
_IN_PASSING = re.compile(
    r"\b(?:here|temporarily|also|as well|this (?:once|time|line|function|test|file|one))\b"
)
_PURPOSE = re.compile(
    r"\b(?:for|in) (?:(?:the|our|all) )?(?!(?:now|good|favou?r|this|project|app|repo)\b)(\w+(?: \w+)?)"
)
_REFUSING = re.compile(rf"\b(?:never|no|not|don'?t|avoid)(?: use| run)? {_NAME}")


class _Remark(NamedTuple):
    """All but `adjusts` hold terms."""

    telling: set[str]
    given_up: set[str]
    refused: set[str]
    purpose: set[str]
    adjusts: bool


def tells_of_one(text: str, speaker: str) -> bool:
    return _change_in(text, speaker) is not None


def note(tx: Transaction, turns: Iterable[Said]) -> None:
    """Mark the earlier turns of the same project, and the facts drawn from them, that these turns change."""
    for turn in turns:
        if not (change := _change_in(turn.content, turn.speaker)):
            continue
        earlier = Condition(
            "e.kind = 'message' AND e.folder = :folder AND e.at < :at", {"folder": turn.folder, "at": turn.at}
        )
        found = tx.keyword_candidates(sorted(change.given_up or change.telling), earlier, _MOST_COMPARED)
        for old in takeaways.live_turns(tx, [row["owner_id"] for row in found]):
            if not is_agent(old["speaker"]) and _is_changed(old["content"], change):
                sources.change(tx, old["id"], changed_by=turn.id)
            for fact_id, statement in takeaways.statements_from(tx, old["id"]).items():
                if _is_changed(statement, change):
                    facts.change(tx, fact_id, changed_by=turn.id)


def _change_in(text: str, speaker: str) -> _Remark | None:
    if is_agent(speaker) or len(text) > MAX_REMARK_LENGTH or _IN_PASSING.search(text.lower()):
        return None
    remark = _read(settled_part(text))
    return remark if remark.telling and (remark.given_up or remark.adjusts) else None


def _is_changed(text: str, change: _Remark) -> bool:
    if len(text) > MAX_REMARK_LENGTH or "?" in text:
        return False
    old = _read(text)
    shared = old.telling & change.telling
    if not change.telling - old.telling or (change.purpose and not change.purpose & terms_of(text)):
        return False
    if dropped := (change.given_up & old.telling) - old.given_up - old.refused:
        # A figure alone may be one of anything.
        return len(shared) > 1 or not all(map(str.isdigit, dropped))
    is_restated = len(shared) > 1 and 2 * len(shared) >= max(len(old.telling), len(change.telling))
    return change.adjusts and not change.given_up and is_restated and shared != old.telling


def _read(text: str) -> _Remark:
    text = text.lower().replace("’", "'")
    given_up = _named(_REPLACING, text).union(
        *(
            _named(rejection, text)
            for rejection, replacement in _REJECTING.items()
            if replacement.search(text)
        )
    )
    purpose = terms_of(" ".join(_PURPOSE.findall(_REPLACING.sub(" ", text))))
    return _Remark(
        telling_terms(text), given_up, _named(_REFUSING, text), purpose, bool(_ADJUSTING.search(text))
    )


def _named(pattern: re.Pattern[str], text: str) -> set[str]:
    """The first word of each name, since `fly.io` is also called `fly`."""
    names = (words(match[match.lastindex or 0]) for match in pattern.finditer(text))
    return telling_terms(" ".join(name[0].text for name in names if name))


def telling_terms(text: str) -> set[str]:
    content = (word for word in words(text) if word.text not in STOP_WORDS)
    return {word.term for word in content if not is_common(word.text) and not is_common(word.term)}
