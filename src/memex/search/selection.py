"""Which candidates become hits: one for each record, then the floor, the gap and the limit."""

from collections.abc import Sequence
from dataclasses import fields
from typing import NamedTuple

from memex.search.candidates import Candidate
from memex.search.request import Request
from memex.text.terms import fold

# Once some hit shows that the query is on topic, others need only these shares of the floor.
PLAUSIBLE = 0.85
MIN_KEYWORD_EVIDENCE = 0.4
# Shared words and near meaning, each too weak alone, can pass the floor together.
_KEYWORD_EVIDENCE_WEIGHT = 0.25


class Selection(NamedTuple):
    """The chosen hits. `cut` has, under the name of each cut, the candidates that it removed."""

    hits: list[Candidate]
    cut: dict[str, list[Candidate]]


def sureness(candidate: Candidate) -> float:
    """Return how sure it is that a candidate bears on the query. The relevance floor is at 1."""
    evidence = candidate.evidence
    together = evidence.get("semantic", 0) + _KEYWORD_EVIDENCE_WEIGHT * evidence.get("keyword", 0)
    return max(together, *evidence.values(), 0)


def select(candidates: Sequence[Candidate], request: Request) -> Selection:
    """Choose the hits: one for each record, then cut by the relevance floor, the gap and the limit.

    An exact match needs no floor. A caller who asks for a walk wants its far ends too, so gets no gap.
    """
    floor, limit, by_passage = request.mode != "exact", request.limit, request.granularity == "chunk"
    gap = 0 if request.graph.asked_for or request.expand_graph else request.profile.gap
    cut: dict[str, list[Candidate]] = {"floor": [], "gap": []}
    on_topic = any(sureness(candidate) >= 1 for candidate in candidates)
    relevant: list[Candidate] = []
    for candidate in _best_first(candidates):
        passes = not floor or (on_topic and _is_plausible(candidate))
        (relevant if passes else cut["floor"]).append(candidate)
    min_relevance = gap * max((candidate.relevance for candidate in relevant), default=0)
    hits: list[Candidate] = []
    for candidate in _without_repeats(_first_per_record(relevant, by_passage)):
        (hits if candidate.relevance >= min_relevance else cut["gap"]).append(candidate)
    return Selection(hits[:limit], cut | {"limit": hits[limit:]})


def merge(selections: Sequence[Selection], request: Request) -> Selection:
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
    return shares_words or sureness(candidate) >= PLAUSIBLE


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
