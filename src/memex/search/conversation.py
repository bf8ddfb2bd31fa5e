"""Signals for messages: what was said around them, who said them, and what sort of turn they are."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from memex.domain import categories, times
from memex.language import decisions
from memex.search import model
from memex.search.candidates import Candidate, Pool, best
from memex.search.fusion import Fusion
from memex.search.query import Query
from memex.search.selection import PLAUSIBLE, sureness
from memex.storage import passages, turns
from memex.storage.database import Transaction
from memex.storage.passages import Entry
from memex.text.terms import words

# A reply leans on what came before it more than on what follows.
_NEIGHBOURS = {-2: 0.75, -1: 0.75, 1: 0.5, 2: 0.5}
_TURNS_JUDGED, _TURNS_EXPANDED = 80, 15
_LONG_TURN = 80
_NAME_OR_QUOTE = re.compile(r"(?<=[a-z,] )[A-Z]\w+|\"[^\"]{3,}\"")
MAX_RULE_LENGTH = 300
_USER, _ASSISTANT = "user", "assistant"
_ROLES = {
    _ASSISTANT: re.compile(r"\b(?:did you|you (?:\w+ed|said|told|gave|wrote|made))\b", re.IGNORECASE),
    _USER: re.compile(r"\b(?:I|[Mm]y)\b"),
}


def add_signals(tx: Transaction, query: Query, pool: Pool, fusion: Fusion, limit: int) -> None:
    """Judges the best turns, and the neighbours of the very best. A turn outside the pool is no match."""
    messages = [each for each in pool.candidates if each.entry.place]
    if not messages:
        return
    fusion.weigh(messages)
    leading = [each.entry.place or 0 for each in best(messages, max(_TURNS_JUDGED, 2 * limit))]
    around = {place + step for place in leading[:_TURNS_EXPANDED] for step in _NEIGHBOURS}
    pool.admit(passages.entries_at(tx, around - {each.entry.place for each in messages}, pool.where))
    context = _Context(pool.candidates, fusion)
    speakers = {turn[0].entry.speaker or "" for turn in context.turns.values()}
    named = _speakers_named(query, speakers)
    role = next((role for role, pronouns in _ROLES.items() if pronouns.search(query.text)), None)
    newest = max(turn[0].entry.at for turn in context.turns.values())
    # Their first letters also catch the short forms by which they call each other.
    initials = tuple(sorted({name[:3] for speaker in speakers for name in speaker.split()}))
    for place in context.turns.keys() & {*leading, *around}:
        for each in context.turns[place]:
            entry = each.entry
            each.signals |= context.signals(place, each)
            each.signals |= _form(entry.text, entry.length, place, initials)
            each.signals["speaker"] = named.get(entry.speaker, 0.0)
            if (entry.speaker or "").lower() in _ROLES:
                each.signals |= _in_a_chat(entry, None if named else role, newest)
    for place in leading[:_TURNS_EXPANDED]:  # A reply may share no word with what it answers.
        if max(map(sureness, context.turns[place])) >= PLAUSIBLE:
            for each in (each for step in _NEIGHBOURS for each in context.turns.get(place + step, ())):
                each.evidence["context"] = PLAUSIBLE


@lru_cache(maxsize=2048)
def _form(text: str, length: int, place: int, initials: tuple[str, ...]) -> dict[str, float]:
    """What does not depend on the query. The same turns come up again and again."""
    return {
        "length": math.log1p(min(length, _LONG_TURN)) / math.log1p(_LONG_TURN),
        "asks": "?" in text,
        "opens_thread": turns.opens_conversation(place),
        "names": any(not name.startswith(initials) for name in _NAME_OR_QUOTE.findall(text)),
    }


def _in_a_chat(entry: Entry, wanted_role: str | None, newest: int) -> dict[str, float]:
    """Signals for a chat with an assistant, whose long replies would bury what the user said."""
    role = (entry.speaker or "").lower()
    return {
        "role": role == wanted_role,
        "user": role == _USER and wanted_role != _ASSISTANT and not entry.exchange_id,
        "rule": role == _USER and len(entry.text) <= MAX_RULE_LENGTH and _is_rule(entry.text),
        "long": math.log(max(entry.length / _LONG_TURN, 1)),
        "goes_on": entry.ordinal > 1,
        "age": math.log1p((newest - entry.at) // times.DAY) / 4 if entry.exchange_id else 0,
    }


@lru_cache(maxsize=2048)
def _is_rule(text: str) -> bool:
    return decisions.category_of(text) == categories.PREFERENCE


def level(candidates: Sequence[Candidate], fusion: Fusion) -> None:
    """These signals order messages among themselves. They must not lift them all over other records."""
    messages = [each for each in candidates if each.entry.place]
    leading = best(messages, _TURNS_EXPANDED)
    if leading and leading[0].weighed > 0:
        unaided = max(fusion.total(each, without=model.WEIGHTS["conversation"]) for each in leading)
        for each in messages:
            each.scale = min(1.0, unaided / leading[0].weighed)


class _Turn(NamedTuple):
    """A turn as its neighbours hear it: by its best passage."""

    match: float
    meaning: float
    by_term: dict[str, float]
    text: str


class _Context:
    """The turns in the pool."""

    def __init__(self, candidates: Iterable[Candidate], fusion: Fusion) -> None:
        self.turns: dict[int, list[Candidate]] = {}
        self._heard: dict[int, _Turn] = {}
        self._own: dict[int, tuple[float, float, tuple[int, int]]] = {}
        self._best_of_day: dict[tuple[int, int], float] = {}
        for each in candidates:
            entry = each.entry
            if place := entry.place:
                self.turns.setdefault(place, []).append(each)
                match, meaning = fusion.of_channels(each), each.strength("semantic")
                # A thread may run for years, so its days are taken singly.
                day = turns.conversation_of(place), entry.at // times.DAY
                self._own[entry.key] = match, meaning, day
                if place not in self._heard or match > self._heard[place].match:
                    self._heard[place] = _Turn(match, meaning, each.by_term, entry.text)
                if match >= self._best_of_day.get(day, 0):
                    self._best_of_day[day] = match

    def signals(self, place: int, candidate: Candidate) -> dict[str, float]:
        match, meaning, day = self._own[candidate.entry.key]
        own, nearby = candidate.by_term, 0.0
        borrowed: dict[str, float] = {}
        for step, share in _NEIGHBOURS.items():
            if other := self._heard.get(place + step):
                nearby += other.meaning
                for term, strength in other.by_term.items():
                    if (more := share * strength - own.get(term, 0.0)) > borrowed.get(term, 0.0):
                        borrowed[term] = more
        before = self._heard.get(place - 1)
        return {
            "words_nearby": sum(borrowed.values()),
            "meaning_nearby": nearby / len(_NEIGHBOURS) - meaning,
            "thread": self._best_of_day[day] - match,
            "answers": before.match if before and "?" in before.text else 0.0,
        }


def _speakers_named(query: Query, speakers: set[str]) -> dict[str | None, float]:
    """1 for the only speaker whom the query names. Of several, the first is likelier to be its subject."""
    position = {word.term: number for number, word in enumerate(query.words)}
    named = sorted(
        (min(found), speaker)
        for speaker in speakers - _ROLES.keys()
        if (found := [position[term] for term in _terms_of(speaker) if term in position])
    )
    return {speaker: 1.0 if named[-1][0] == at else 0.5 for at, speaker in named if at == named[0][0]}


@lru_cache(maxsize=1024)
def _terms_of(speaker: str) -> list[str]:
    return [word.term for word in words(speaker)]
