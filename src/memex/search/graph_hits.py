"""Entities and relations as hits, for callers that ask for them."""

from collections.abc import Sequence
from dataclasses import replace

from memex.domain import times
from memex.domain.results import Hit
from memex.domain.scope import Scope
from memex.domain.vocabulary import TRUSTS
from memex.graph.describing import Describer
from memex.search.connections import Reach
from memex.storage import entities, filters, passages, relations
from memex.storage.database import Transaction


def entity_hits(tx: Transaction, kb_id: str, reaches: Sequence[Reach], scope: Scope, limit: int) -> list[Hit]:
    """Return the best entities that the walk reached and that some passage in scope names.

    That passage gives the hit its trust and folder.
    """
    scores, where = _best_scores([reach.entities for reach in reaches]), filters.where(scope)
    hits: list[Hit] = []
    rows = entities.by_id(tx, scores)
    for entity_id, score in scores.items():
        if len(hits) == limit:
            break
        for mention in passages.entries(
            tx, [row["key"] for row in entities.mentioning(tx, entity_id, where, 1)]
        ):
            [entity] = Describer(tx, kb_id, scope.moment).entities([rows[entity_id]])
            hits.append(
                Hit(
                    id=entity.id,
                    kb_id=kb_id,
                    type="entity",
                    content=f"{entity.name}: {entity.summary}",
                    score=round(score, 5),
                    uri=entity.uri,
                    source_uri=None,
                    title=entity.name,
                    at=times.to_datetime(mention.at),
                    trust=TRUSTS[mention.trust],
                    metadata={"type": entity.type},
                    folder=mention.folder,
                )
            )
    return hits


def relation_hits(
    tx: Transaction, kb_id: str, reaches: Sequence[Reach], scope: Scope, limit: int
) -> list[Hit]:
    """Return the best relations that the walk reached."""
    scores = _best_scores([reach.relations for reach in reaches])
    known = relations.by_id(tx, list(scores)[:limit])
    rows = [known[relation_id] for relation_id in list(scores)[:limit]]
    return [
        Hit(
            id=row.id,
            kb_id=kb_id,
            type="relation",
            content=fact.statement,
            score=round(scores[row.id], 5),
            uri=fact.uri,
            source_uri=None,
            title=None,
            at=times.to_datetime(row.valid_from),
            trust=fact.trust,
            metadata={
                "type": row.predicate,
                "source_id": row.subject_id,
                "target_id": row.object_id,
                "weight": row.weight,
            },
            folder=fact.folder,
            conflicts=fact.conflicts,
        )
        for row, fact in zip(rows, Describer(tx, kb_id, scope.moment).as_facts(rows), strict=True)
    ]


def interleave(passage_hits: list[Hit], *others: list[Hit], limit: int) -> list[Hit]:
    """Take hits of each kind in turn, with the graph's scores scaled to just under the best passage's."""
    scale = 0.95 * passage_hits[0].score if passage_hits else 1.0
    scaled = [[replace(hit, score=round(hit.score * scale, 5)) for hit in hits] for hits in others]
    in_turn = sorted(
        ((rank, hit) for hits in (passage_hits, *scaled) for rank, hit in enumerate(hits)),
        key=lambda item: item[0],
    )
    return sorted((hit for _, hit in in_turn[:limit]), key=lambda hit: -hit.score)


def _best_scores(scored: Sequence[dict[str, float]]) -> dict[str, float]:
    """Merge the scores of several queries, keeping the highest of each, best first."""
    best: dict[str, float] = {}
    for name, score in sorted(
        (item for scores in scored for item in scores.items()), key=lambda item: -item[1]
    ):
        best.setdefault(name, score)
    return best
