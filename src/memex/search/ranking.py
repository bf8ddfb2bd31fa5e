"""Ranks passages: the pool of candidates, the fusion of their scores, and the selection of hits.

Channels give a candidate matches, and signals add to them. Fusion weighs both into one score. Selection keeps
one hit for each record, and then cuts by the relevance floor, the gap and the limit.
"""

import heapq
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

from memex.domain import upkeep
from memex.domain.settings import Profile
from memex.search import fitted_weights
from memex.search.request import Request
from memex.storage.database import Condition, Transaction
from memex.storage.records import passages
from memex.storage.records.passages import Entry
from memex.storage.verdicts import Change
from memex.text.terms import fold


class Match(NamedTuple):
    """How well a passage matches in one channel.

    `raw` is in the channel's own unit. `strength` runs from 0 to 1, so that channels can be added.
    """

    raw: float
    strength: float
    terms: Sequence[str] = ()


@dataclass(slots=True)
class Candidate:
    """A passage on its way through a search, with all that contributes to its score."""

    entry: Entry
    matches: dict[str, Match] = field(default_factory=dict)
    # Each matched term's part of the keyword channel's strength.
    by_term: dict[str, float] = field(default_factory=dict)
    # Its values of the signals that have a weight in `WEIGHTS`.
    signals: dict[str, float] = field(default_factory=dict)
    # The weighted sum of its matches and signals, and the factor by which that counts.
    base_score: float = 0.0
    scale: float = 1.0
    # What it gains by its relation to other candidates. Unlike an adjustment, a lift counts as relevance.
    lifts: dict[str, float] = field(default_factory=dict)
    adjustments: dict[str, float] = field(default_factory=dict)
    # How sure each channel is, by itself, that the passage bears on the query; 1 is the floor.
    evidence: dict[str, float] = field(default_factory=dict)
    # Neither it nor the query is English; and besides, the model knows only English.
    is_foreign: bool = False
    is_beyond_model: bool = False
    # Others have a vector, and its own is still to come.
    lacks_vector: bool = False
    # To explain: its rank in each channel, and what each channel and signal adds to its score.
    ranks: dict[str, int] = field(default_factory=dict)
    parts: dict[str, float] = field(default_factory=dict)
    # The memory that this fact merely repeats.
    repeats: Entry | None = None
    # The addresses of the relations that it states.
    relations: Sequence[str] = ()
    # The predicates of those that nothing has ended.
    holding: Sequence[str] = ()
    # The verdict that changed it, and the last verdict in the chain that follows from that.
    change: Change | None = None
    last_word: Change | None = None

    @property
    def relevance(self) -> float:
        """How well it answers the query, before adjustments for age, use and repetition."""
        return self.base_score * self.scale + (sum(self.lifts.values()) if self.lifts else 0)

    @property
    def score(self) -> float:
        return self.relevance + sum(self.adjustments.values())

    def strength(self, channel: str) -> float:
        return match.strength if (match := self.matches.get(channel)) else 0.0

    def seen_only_by(self, channel: str) -> "Candidate":
        """Return a copy that has only this channel's match."""
        return Candidate(self.entry, {channel: self.matches[channel]}, evidence={channel: 1.0})


class Channel(Protocol):
    """One way to find passages for a query, such as by words or by meaning."""

    name: str

    def find(self, where: Condition, depth: int) -> dict[int, str]:
        """Return the keys of up to `depth` passages that meet `where`, best first, each with its owner."""

    def score(self, candidates: Sequence[Candidate]) -> None:
        """Add a match to candidates, whichever channel found them. The first call's best sets the scale."""


class Pool:
    """The candidates of one query. All of them meet `where`, and every channel has scored them."""

    def __init__(
        self, tx: Transaction, where: Condition, channels: Sequence[Channel], scored: Iterable[Candidate]
    ) -> None:
        self._tx, self.where = tx, where
        self._scorers: list[Callable[[Sequence[Candidate]], None]] = [channel.score for channel in channels]
        self.by_key = {candidate.entry.key: candidate for candidate in scored}

    @property
    def candidates(self) -> list[Candidate]:
        return list(self.by_key.values())

    def include(self, keys: Iterable[int]) -> list[int]:
        """Add those of these passages that are in scope and not yet here. Returns their keys."""
        absent = {key for key in keys if key not in self.by_key}
        return self.admit(passages.entries(self._tx, absent, self.where))

    def admit(self, in_scope: Iterable[Entry]) -> list[int]:
        """Score and add passages that are known to be in scope. Returns the keys of the new ones."""
        added = {entry.key: Candidate(entry) for entry in in_scope if entry.key not in self.by_key}
        for score in self._scorers if added else ():
            score(list(added.values()))
        self.by_key |= added
        return list(added)

    def score_also_by(self, score: Callable[[Sequence[Candidate]], None]) -> None:
        """Apply `score` after the channels, to the candidates that are here and to those that come later."""
        self._scorers.append(score)
        score(self.candidates)


def top_candidates(candidates: Iterable[Candidate], count: int) -> list[Candidate]:
    """Return the candidates with the highest base scores."""
    return heapq.nlargest(count, candidates, key=attrgetter("base_score"))


CHANNELS = ("keyword", "exact", "semantic", "facts", "graph")

_RANK_DAMPING = 60
# For a passage that the model cannot judge, this share of meaning's weight goes to the words.
_SHIFT_TO_WORDS = 0.8
_USES_FOR_HALF_BONUS = 3
# For ranking, a record is as old as its own date, whenever it was stored.
_signals_of = attrgetter("at", *upkeep.Signals._fields[1:])


class Fusion:
    """Combines matches and signals by a profile's weights.

    They are scaled so that the best match by both words and meaning scores about 1. `running` names the
    channels that find passages by themselves.
    """

    def __init__(self, profile: Profile, running: Sequence[str]) -> None:
        self._profile, self._by_rank = profile, profile.fusion == "rank"
        running_weights = {name: getattr(profile, name) for name in running}
        best_total = (
            running_weights.get("keyword", 0) + running_weights.get("semantic", 0)
            or running_weights.get("exact")
            or profile.graph
            or 1
        )
        share = 1 - profile.recency - profile.use
        unit = 1 if self._by_rank else share / best_total
        self._channels = {name: unit * getattr(profile, name) for name in CHANNELS}
        shifted = _SHIFT_TO_WORDS * self._channels["semantic"] if "keyword" in running else 0
        self._beyond_model = self._channels | {
            "keyword": self._channels["keyword"] + shifted,
            "semantic": self._channels["semantic"] - shifted,
        }
        self._share = share
        self._signals = self._turn_signals = self._scaled(fitted_weights.WEIGHTS)

    def _scaled(self, groups: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
        return {
            name: self._share * getattr(self._profile, group) * weight
            for group, weights in groups.items()
            for name, weight in weights.items()
        }

    def weigh_turns_by(self, groups: Mapping[str, Mapping[str, float]]) -> None:
        """From now on, give the signals of turns these weights."""
        self._turn_signals = self._signals | self._scaled(groups)

    def weigh(self, candidates: Sequence[Candidate]) -> None:
        """Set each candidate's base score from its matches and signals."""
        if self._by_rank:
            _rank(candidates)
            for candidate in candidates:
                for name, match in candidate.matches.items():
                    by_rank = 1 / (_RANK_DAMPING + candidate.ranks[name])
                    candidate.matches[name] = match._replace(strength=by_rank)
        for candidate in candidates:
            candidate.base_score = self.total(candidate)

    def weigh_latecomers(self, candidates: Sequence[Candidate]) -> None:
        """Score candidates that came after ranking. In a fusion by rank, their matches do not count."""
        for candidate in candidates:
            if self._by_rank:
                candidate.matches.clear()
            candidate.base_score = self.total(candidate)

    def total(self, candidate: Candidate, without: Container[str] = ()) -> float:
        """Return the weighted sum of a candidate's matches and signals, leaving out the signals named."""
        total = self.of_channels(candidate)
        weights = self._signal_weights_for(candidate)
        for name, value in candidate.signals.items():
            if name not in without:
                total += weights[name] * value
        return total

    def as_document(self, turn: Candidate) -> float:
        """Return the total that a turn would have if it were no part of a conversation."""
        shared = (turn.signals.keys() & self._signals.keys()) - fitted_weights.WEIGHTS["conversation"].keys()
        reread = self._signals["reread"] * turn.signals.get("reread_turn", 0)
        return (
            self.of_channels(turn)
            + reread
            + sum(self._signals[name] * turn.signals[name] for name in sorted(shared))
        )

    def of_channels(self, candidate: Candidate) -> float:
        """Return the weighted sum of a candidate's matches alone."""
        total, weights = 0.0, self._weights_for(candidate)
        for name, match in candidate.matches.items():
            total += weights[name] * match.strength
        return total

    def _signal_weights_for(self, candidate: Candidate) -> dict[str, float]:
        return self._turn_signals if candidate.entry.place else self._signals

    def _weights_for(self, candidate: Candidate) -> dict[str, float]:
        return self._beyond_model if candidate.is_beyond_model or candidate.lacks_vector else self._channels

    def explain(self, candidates: Sequence[Candidate]) -> None:
        """Record each candidate's ranks, and what each channel and signal adds to its score."""
        _rank(candidates)
        for candidate in candidates:
            weights = self._weights_for(candidate)
            parts = {name: weights[name] * match.strength for name, match in candidate.matches.items()}
            weights = self._signal_weights_for(candidate)
            parts |= {name: weights[name] * value for name, value in candidate.signals.items() if value}
            candidate.parts = {name: candidate.scale * part for name, part in parts.items()}

    def adjust(self, candidates: Sequence[Candidate], moment: int) -> None:
        """Add the bonuses for a record's strength and for how often it was used."""
        profile = self._profile

        @cache  # The turns of a session, and the passages of a document, mostly share their signals.
        def strength_of(*signals: Any) -> float:
            return upkeep.compute_strength(upkeep.Signals(*signals), moment, profile.half_life_days)

        for candidate in candidates:
            entry = candidate.entry
            if profile.recency:
                candidate.adjustments["strength"] = profile.recency * strength_of(*_signals_of(entry))
            if profile.use:
                candidate.adjustments["use"] = profile.use * entry.uses / (entry.uses + _USES_FOR_HALF_BONUS)


def _rank(candidates: Sequence[Candidate]) -> None:
    """Number the candidates within each channel, from 1 for the best."""
    for name in CHANNELS:
        matched = [matching for matching in candidates if name in matching.matches]
        matched.sort(key=lambda matching: (matching.matches[name].raw, matching.entry.key))
        for number, candidate in enumerate(reversed(matched), 1):
            candidate.ranks[name] = number


# Once some hit shows that the query is on topic, others need only these shares of the floor.
PLAUSIBLE = 0.85
MIN_KEYWORD_EVIDENCE = 0.4
# Shared words and near meaning, each too weak alone, can pass the floor together.
_KEYWORD_EVIDENCE_WEIGHT = 0.25
# Beyond the model it is the other way round: words lead, and meaning adds this much.
_BEYOND_MODEL_EVIDENCE_WEIGHT = 0.5


class Selection(NamedTuple):
    """The chosen hits. `cut` has, under the name of each cut, the candidates that it removed."""

    hits: list[Candidate]
    cut: dict[str, list[Candidate]]


def evidence_level(candidate: Candidate) -> float:
    """Return how sure it is that a candidate bears on the query. The relevance floor is at 1."""
    evidence = candidate.evidence
    words, meaning = evidence.get("keyword", 0), evidence.get("semantic", 0)
    if candidate.is_beyond_model:
        together = words + _BEYOND_MODEL_EVIDENCE_WEIGHT * meaning
    elif candidate.is_foreign:  # Most passages share some pieces by chance, so those add nothing to meaning.
        together = meaning
    else:
        together = meaning + _KEYWORD_EVIDENCE_WEIGHT * words
    return max(together, *evidence.values(), 0)


def select(candidates: Sequence[Candidate], request: Request) -> Selection:
    """Choose the hits: one for each record, then cut by the relevance floor, the gap and the limit.

    An exact match needs no floor. A caller who asks for a walk wants its far ends too, so gets no gap.
    """
    floor = request.cuts and request.mode != "exact"
    limit, by_passage = request.limit, request.granularity == "chunk"
    gap = 0 if request.graph.asked_for or request.expand_graph or not request.cuts else request.profile.gap
    cut: dict[str, list[Candidate]] = {"floor": [], "gap": []}
    on_topic = any(evidence_level(candidate) >= 1 for candidate in candidates)
    relevant: list[Candidate] = []
    for candidate in _best_first(candidates):
        passes = not floor or (on_topic and _is_plausible(candidate))
        (relevant if passes else cut["floor"]).append(candidate)
    min_relevance = gap * max((candidate.relevance for candidate in relevant), default=0)
    hits: list[Candidate] = []
    for candidate in _without_repeats(_first_per_record(relevant, by_passage)):
        (hits if candidate.relevance >= min_relevance else cut["gap"]).append(candidate)
    return Selection(hits[:limit], cut | {"limit": hits[limit:]})


def merge_selections(selections: Sequence[Selection], request: Request) -> Selection:
    """Take the hits of several queries in turn, so that each query's best is included."""
    if len(selections) == 1:
        return selections[0]
    limit, by_passage = request.limit, request.granularity == "chunk"
    ranked = [(rank, -hit.score, hit) for selection in selections for rank, hit in enumerate(selection.hits)]
    hits = _first_per_record([hit for *_, hit in sorted(ranked, key=lambda item: item[:2])], by_passage)
    cut = {
        name: [candidate for selection in selections for candidate in selection.cut[name]]
        for name in selections[0].cut
    }
    return Selection(_best_first(hits[:limit]), cut | {"limit": cut["limit"] + hits[limit:]})


def _is_plausible(candidate: Candidate) -> bool:
    shares_words = candidate.evidence.get("keyword", 0) >= MIN_KEYWORD_EVIDENCE
    return shares_words or evidence_level(candidate) >= PLAUSIBLE


def _best_first(candidates: Sequence[Candidate]) -> list[Candidate]:
    return sorted(
        candidates, key=lambda candidate: (-candidate.score, -candidate.entry.at, -candidate.entry.key)
    )


def _first_per_record(ranked: Sequence[Candidate], by_passage: bool) -> list[Candidate]:
    first: dict[object, Candidate] = {}
    for candidate in ranked:
        first.setdefault(candidate.entry.key if by_passage else candidate.entry.owner_id, candidate)
    return list(first.values())


def _without_repeats(ranked: list[Candidate]) -> list[Candidate]:
    """Make one hit of a fact and the memory that it repeats: the fact, with the better of their scores."""
    facts = {
        (fact.entry.folder, fold(fact.entry.text)): fact for fact in reversed(ranked) if fact.entry.is_fact
    }
    if not facts:
        return ranked
    kept = []
    for candidate in ranked:
        fact = facts.get((candidate.entry.folder, fold(candidate.entry.text)))
        if fact is None or candidate.entry.is_fact or fact.repeats:
            kept.append(candidate)
            continue
        fact.repeats = candidate.entry
        if candidate.score > fact.score:
            for attribute in fields(Candidate):
                if attribute.name not in ("entry", "repeats"):
                    setattr(fact, attribute.name, getattr(candidate, attribute.name))
    return _best_first(kept)
