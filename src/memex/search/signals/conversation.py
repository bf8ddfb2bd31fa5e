"""Signals for messages: what was said around them, who said them, and what sort of turn they are.

It also keeps the many turns of a long conversation from crowding out everything else.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from memex.domain import categories, times
from memex.domain.deferred import Deferred
from memex.search import fitted_weights
from memex.search.query import Query
from memex.search.ranking import PLAUSIBLE, Candidate, Fusion, Pool, evidence_level, top_candidates
from memex.storage.conversations import history
from memex.storage.database import Transaction
from memex.storage.records import passages
from memex.storage.records.passages import Entry
from memex.text.terms import words

if TYPE_CHECKING:
    from memex.language import decisions
else:
    decisions = Deferred("language.decisions")

# By distance from a turn. A reply depends more on what came before it than on what follows.
_NEIGHBOUR_WEIGHTS = {-2: 0.75, -1: 0.75, 1: 0.5, 2: 0.5}
MAX_TURNS_SCORED, MAX_TURNS_EXPANDED = 80, 15
_LONG_TURN = 80
_NAME_OR_QUOTE = re.compile(r"(?<=[a-z,] )[A-Z]\w+|\"[^\"]{3,}\"")
MAX_RULE_LENGTH = 300
_USER, _ASSISTANT = "user", "assistant"
_ROLES = {
    _ASSISTANT: re.compile(r"\b(?:did you|you (?:\w+ed|said|told|gave|wrote|made))\b", re.IGNORECASE),
    _USER: re.compile(r"\b(?:I|[Mm]y)\b"),
}


def add_signals(tx: Transaction, query: Query, pool: Pool, fusion: Fusion, count: int) -> None:
    """Add signals to at least `count` of the best turns, and bring in the neighbours of the very best.

    A turn that is not in the pool counts as not matching.
    """
    messages = [candidate for candidate in pool.candidates if candidate.entry.place]
    if not messages:
        return
    fusion.weigh(messages)
    leading = [message.entry.place or 0 for message in top_candidates(messages, max(MAX_TURNS_SCORED, count))]
    around = {place + step for place in leading[:MAX_TURNS_EXPANDED] for step in _NEIGHBOUR_WEIGHTS}
    pool.admit(passages.entries_at(tx, around - {message.entry.place for message in messages}, pool.where))
    context = _Context(pool.candidates, fusion)
    speakers = {turn[0].entry.speaker or "" for turn in context.turns.values()}
    named = _speakers_named(query, speakers)
    role = next((role for role, pronouns in _ROLES.items() if pronouns.search(query.text)), None)
    newest = max(turn[0].entry.at for turn in context.turns.values())
    # Their first letters also catch the short forms by which they call each other.
    initials = tuple(sorted({name[:3] for speaker in speakers for name in speaker.split()}))
    for place in context.turns.keys() & {*leading, *around}:
        for candidate in context.turns[place]:
            entry = candidate.entry
            candidate.signals |= context.signals(place, candidate)
            candidate.signals |= _form_signals(entry.text, entry.length, place, initials)
            candidate.signals["speaker"] = named.get(entry.speaker, 0.0)
            if is_role(entry.speaker):
                candidate.signals |= _chat_signals(entry, None if named else role, newest)
    for place in leading[:MAX_TURNS_EXPANDED]:  # A reply may share no word with what it answers.
        if max(map(evidence_level, context.turns[place])) >= PLAUSIBLE:
            for candidate in (
                neighbour for step in _NEIGHBOUR_WEIGHTS for neighbour in context.turns.get(place + step, ())
            ):
                candidate.evidence["context"] = PLAUSIBLE


def is_role(speaker: str | None) -> bool:
    """True for the user or the assistant of a chat, as against a person with a name."""
    return (speaker or "").lower() in _ROLES


def day_of(turn: Entry, day_number: Callable[[int], int] = times.day_number) -> tuple[int, int]:
    """Return a turn's conversation and day. A thread may run for years, so its days are taken singly."""
    return history.conversation_of(turn.place or 0), day_number(turn.at)


@lru_cache(maxsize=2048)
def _form_signals(text: str, length: int, place: int, initials: tuple[str, ...]) -> dict[str, float]:
    """Return the signals that do not depend on the query. They are cached, since turns come up often."""
    return {
        "length": math.log1p(min(length, _LONG_TURN)) / math.log1p(_LONG_TURN),
        "asks": "?" in text,
        "opens_thread": history.opens_conversation(place),
        "names": any(not name.startswith(initials) for name in _NAME_OR_QUOTE.findall(text)),
    }


def _chat_signals(entry: Entry, wanted_role: str | None, newest: int) -> dict[str, float]:
    """Return the signals for a chat with an assistant, whose long replies would bury the user's words."""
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


def scale_messages(candidates: Sequence[Candidate], fusion: Fusion) -> None:
    """Scale the messages' scores down, so that their signals do not lift them all over other records."""
    messages = [candidate for candidate in candidates if candidate.entry.place]
    leading = top_candidates(messages, MAX_TURNS_EXPANDED)
    if leading and leading[0].base_score > 0:
        unaided = max(map(fusion.as_document, leading))
        for candidate in messages:
            candidate.scale = min(1.0, unaided / leading[0].base_score)


class _Turn(NamedTuple):
    """A turn's best passage, which stands for it in its neighbours' signals."""

    match: float
    meaning: float
    by_term: dict[str, float]
    text: str


class _Context:
    """The turns in the pool, by their place in their conversations."""

    def __init__(self, candidates: Iterable[Candidate], fusion: Fusion) -> None:
        self.turns: dict[int, list[Candidate]] = {}
        self._best_passage: dict[int, _Turn] = {}
        self._own_match: dict[int, tuple[float, float, tuple[int, int]]] = {}
        self._best_of_day: dict[tuple[int, int], float] = {}
        day_number = cache(times.day_number)
        for candidate in candidates:
            entry = candidate.entry
            if place := entry.place:
                self.turns.setdefault(place, []).append(candidate)
                match, meaning = fusion.of_channels(candidate), candidate.strength("semantic")
                day = day_of(entry, day_number)
                self._own_match[entry.key] = match, meaning, day
                if place not in self._best_passage or match > self._best_passage[place].match:
                    self._best_passage[place] = _Turn(match, meaning, candidate.by_term, entry.text)
                if match >= self._best_of_day.get(day, 0):
                    self._best_of_day[day] = match

    def signals(self, place: int, candidate: Candidate) -> dict[str, float]:
        """Return the signals that a passage gets from the turns around it."""
        match, meaning, day = self._own_match[candidate.entry.key]
        own_terms, nearby = candidate.by_term, 0.0
        borrowed: dict[str, float] = {}
        for step, share in _NEIGHBOUR_WEIGHTS.items():
            if other := self._best_passage.get(place + step):
                nearby += other.meaning
                for term, strength in other.by_term.items():
                    if (more := share * strength - own_terms.get(term, 0.0)) > borrowed.get(term, 0.0):
                        borrowed[term] = more
        before = self._best_passage.get(place - 1)
        return {
            "words_nearby": sum(borrowed.values()),
            "meaning_nearby": nearby / len(_NEIGHBOUR_WEIGHTS) - meaning,
            "thread": self._best_of_day[day] - match,
            "answers": before.match if before and "?" in before.text else 0.0,
        }


def _speakers_named(query: Query, speakers: set[str]) -> dict[str | None, float]:
    """Return 1 for the only speaker whom the query names, or 0.5 for the first of several."""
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


_MEMORY_MARGIN = 0.05
# The penalty for one conversation stops growing after this many better exchanges.
MAX_REPEATS = 4


def prefer_memories(candidates: Sequence[Candidate]) -> None:
    """Lift a memory that someone chose to keep above the raw turns, if it matches nearly as well."""
    if not (memories := [candidate for candidate in candidates if _is_memory(candidate.entry)]):
        return
    best_turn = max((candidate.score for candidate in candidates if candidate.entry.place), default=0)
    for memory in memories:
        score = memory.score
        if evidence_level(memory) >= 1 and score >= fitted_weights.CROWDING["memory"] * best_turn:
            memory.lifts["memory"] = max(best_turn + _MEMORY_MARGIN * score - score, 0)


def _is_memory(entry: Entry) -> bool:
    return entry.category in categories.STATEMENTS or (entry.kind == "episode" and not entry.category)


def penalise_repeats(candidates: Sequence[Candidate]) -> None:
    """Lower a turn for each better one of its exchange or conversation. They tend to say the same."""
    penalties, exchanges, conversations = dict[str, float](), set[str](), Counter[int]()
    exchange_turns = [candidate for candidate in candidates if candidate.entry.exchange_id]
    successors = {candidate.last_word.later_key for candidate in exchange_turns if candidate.last_word}
    for candidate in sorted(exchange_turns, key=lambda candidate: -candidate.score):
        entry = candidate.entry
        if entry.owner_id not in penalties:
            conversation = history.conversation_of(entry.place or 0)
            penalty = fitted_weights.CROWDING["same_conversation"] * min(
                conversations[conversation], MAX_REPEATS
            )
            if entry.exchange_id in exchanges:
                penalty += fitted_weights.CROWDING["same_exchange"]
            else:
                conversations[conversation] += 1
            penalties[entry.owner_id] = penalty
            exchanges.add(entry.exchange_id or "")
        if penalties[entry.owner_id] and not (candidate.lifts or candidate.entry.key in successors):
            candidate.adjustments["repeats"] = -penalties[entry.owner_id] * candidate.score
