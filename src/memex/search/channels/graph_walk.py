"""The graph channel: passages that name what the query names, or state a relation within a few hops of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from memex.domain.scope import Scope
from memex.graph import traversal
from memex.language import entity_names
from memex.search.query import Query
from memex.search.ranking import PLAUSIBLE, Candidate, Match, Pool, evidence_level
from memex.search.request import Request
from memex.storage import filters
from memex.storage.database import Transaction
from memex.storage.graph import claims, entities, relations

GRAPH = "graph"

MAX_SEEDING_HITS = 3
MAX_SEEDS = 10
_HIT_SEED_STRENGTH = 0.5
_ALIAS_STRENGTH = 0.8
MAX_NODES = 100
MAX_EDGES_FOLLOWED = 40
MAX_PASSAGES_PER_EDGE = 2
MAX_PASSAGES_PER_NAME = 10


@dataclass(frozen=True)
class Reach:
    """How strongly the walk reached each entity and relation."""

    entities: dict[str, float]
    relations: dict[str, float]


def is_asked_for(request: Request) -> bool:
    """True if the caller chose the graph by a mode, an option or a granularity."""
    return request.graph.asked_for or request.mode == GRAPH or request.granularity in ("entity", "all")


def connect(tx: Transaction, query: Query, pool: Pool, request: Request) -> Reach:
    """Give a match to every passage that the graph ties to the query, adding those not yet in the pool."""
    scope, options, hits = request.scope, request.graph, pool.candidates
    named, share_named = _named_in(tx, query)
    if not is_asked_for(request):  # A speaker is linked to half of a conversation, so is no useful seed.
        speakers = {hit.entry.speaker for hit in hits}
        named = {entity: name for entity, name in named.items() if name not in speakers}
        hits = [hit for hit in hits if not hit.entry.speaker]
    seeds = _seeded_by_hits(tx, hits) if options.asked_for or not named else {}
    seeds |= dict.fromkeys(named, 1.0)
    if not seeds:
        return Reach({}, {})
    if options.expand_communities:
        seeds = traversal.with_communities(tx, seeds)
    where = relations.holding_at(scope.moment) & relations.of_types(options.edge_types, options.min_weight)
    if scope.folders or scope.min_trust:
        reachable = Scope(now=scope.now, folders=scope.folders, min_trust=scope.min_trust)
        where &= relations.with_evidence(filters.where(reachable, any_time=True))
    found = traversal.walk(tx, seeds, options.hops, where, MAX_NODES)
    scores = traversal.score(found, options.scorer)
    edge_scores = {
        edge.id: min(scores[edge.subject_id], scores[edge.object_id]) for edge in found.edges.values()
    }

    reached: dict[int, Match] = {}
    for relation_id in sorted(edge_scores, key=lambda edge_id: -edge_scores[edge_id])[:MAX_EDGES_FOLLOWED]:
        strength = edge_scores[relation_id] / max(len(named), 1)
        for row in claims.evidence_in_scope(tx, relation_id, pool.where, MAX_PASSAGES_PER_EDGE):
            reached.setdefault(row["key"], Match(strength, strength, [found.edges[relation_id].predicate]))
    mentioning_keys = [
        row["key"]
        for entity_id in named
        for row in entities.mentioning(tx, entity_id, pool.where, MAX_PASSAGES_PER_NAME)
    ]
    pool.include([*reached, *mentioning_keys])
    mentioned = entities.among_mentioned(tx, named, pool.by_key) if named else {}
    for key, candidate in pool.by_key.items():
        names = [named[entity_id] for entity_id in mentioned.get(key, ())]
        match = reached.get(key)
        if names and (not match or len(names) / len(named) >= match.strength):
            match = Match(len(names) / len(named), len(names) / len(named), names)
        if match:
            candidate.matches[GRAPH] = match
            # Naming a thing answers a query that is little more than the name, but not any question about it.
            sure = share_named >= 0.5 and len(names) == len(named)
            is_by_alias = candidate.matches.keys().isdisjoint(("keyword", "exact"))
            if sure and is_by_alias:  # An alias counts like the query's own words.
                candidate.matches["keyword"] = Match(0.0, _ALIAS_STRENGTH, names)
            candidate.evidence[GRAPH] = 1.0 if sure else PLAUSIBLE if key in reached else 0.0
    return Reach(scores, edge_scores)


def _named_in(tx: Transaction, query: Query) -> tuple[dict[str, str], float]:
    """Return the entities that the query names, longest names first, and their share of its words."""
    runs = entity_names.runs_in(query.text)
    as_a_whole = entity_names.key_of(query.text)
    known = entities.named(tx, {as_a_whole, *(key for key, _, _ in runs)})
    named: dict[str, str] = {}
    taken: set[int] = set()
    for key, start, end in sorted(runs, key=lambda run: run[1] - run[2]):
        rows = [row for row in known.get(key, ()) if row.retired_at is None]
        if rows and taken.isdisjoint(range(start, end + 1)) and len(named) < MAX_SEEDS:
            taken.update(range(start, end + 1))
            named |= {row.canonical_id: row.name for row in rows}
    whole = [row for row in known.get(as_a_whole, ()) if row.retired_at is None]
    if whole:  # An everyday word is a name only when it is the whole query.
        return {row.canonical_id: row.name for row in whole}, 1.0
    return named, len(taken) / max(len(query.words), 1)


def _seeded_by_hits(tx: Transaction, candidates: Sequence[Candidate]) -> dict[str, float]:
    """Return the entities that the best hits mention, as seeds with the strength of their hit."""
    sure = [candidate for candidate in candidates if evidence_level(candidate) >= 1]
    best = sorted(sure, key=lambda candidate: -candidate.relevance)[:MAX_SEEDING_HITS]
    mentioned = entities.mentioned_in(tx, [hit.entry.key for hit in best])
    seeds: dict[str, float] = {}
    for hit in best:
        for entity_id in sorted(mentioned.get(hit.entry.key, ()))[: MAX_SEEDS - len(seeds)]:
            seeds.setdefault(
                entity_id, _HIT_SEED_STRENGTH * hit.relevance / (best[0].relevance or 1) or _HIT_SEED_STRENGTH
            )
    return seeds
