"""Turns the graph's rows into the records that callers see.

Summaries are made on each read, so that none outlives the text that it came from.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from memex.domain import times
from memex.domain.names import TRUSTS, entity_address, fact_address, id_in
from memex.domain.records import Entity, Fact, Replacement
from memex.domain.results import Community, Edge, Node, Relation, Subgraph, predicate_with
from memex.graph import traversal
from memex.graph.derivation import owner_address
from memex.storage import verdicts
from memex.storage.curation import reviews
from memex.storage.database import Row, Transaction
from memex.storage.graph import claims, entities, relations
from memex.storage.graph.entities import EntityRow
from memex.storage.graph.relations import RelationRow
from memex.storage.records import facts, passages
from memex.storage.records.facts import FactRow
from memex.storage.verdicts import Change

MAX_EVIDENCE_SHOWN = 10
MAX_SUMMARY_RELATIONS = 2
_HAS_CONNECTIVE = re.compile(r"(?:Decision )?(?:on|to|that|not) ")
_CAUSES = {
    "add": "a later version replaced it",
    "set": "a later statement gave another value",
    "swap": "a change was stated",
    "change": "a change was stated",
    "deny": "its end was stated",
}


class Describer:
    """Describes entities, relations and communities as they stood at `moment`, by default now."""

    def __init__(self, tx: Transaction, kb_id: str, moment: int | None = None) -> None:
        self._tx, self._kb_id = tx, kb_id
        self._holding = relations.holding_at(times.now() if moment is None else moment)

    def entities(self, rows: Sequence[EntityRow]) -> list[Entity]:
        ids = [row.id for row in rows]
        aliases, summaries = entities.aliases(self._tx, ids), self._summaries(rows)
        return [
            Entity(
                id=row.id,
                kb_id=self._kb_id,
                uri=entity_address(row.id),
                name=row.name,
                type=row.type,
                summary=summaries[row.id],
                aliases=[alias for alias in dict.fromkeys(aliases.get(row.id, [])) if alias != row.name],
                created_at=times.to_datetime(row.created_at),
                updated_at=times.to_datetime(row.updated_at),
                retired_at=times.to_datetime(row.retired_at),
            )
            for row in rows
        ]

    def relations(self, rows: Sequence[RelationRow]) -> list[Relation]:
        names = self._names(rows)
        conflicts = reviews.conflicts_of(self._tx, [fact_address(row.id) for row in rows])
        return [self._relation(row, names, conflicts.get(fact_address(row.id), [])) for row in rows]

    def as_facts(self, rows: Sequence[RelationRow]) -> list[Fact]:
        """Describe relations as facts, each with a subject, a predicate and an object."""
        names = self._names(rows)
        return [
            Fact(
                uri=relation.uri,
                statement=relation.summary,
                folder=claims.of_relation(self._tx, row.id, 1)[0].folder,
                trust=relation.trust,
                weight=relation.weight,
                valid_from=relation.valid_at,
                valid_to=relation.invalid_at,
                recorded_at=relation.created_at,
                relations=[
                    {
                        "subject": names[row.subject_id],
                        "predicate": row.predicate,
                        "object": names[row.object_id],
                    }
                ],
                evidence=relation.evidence,
                superseded_by=relation.ended_by,
                ended_because=relation.ended_because,
                conflicts=relation.conflicts,
            )
            for row, relation in zip(rows, self.relations(rows), strict=True)
        ]

    def fact(self, row: FactRow) -> Fact:
        """Describe a remembered fact, with the cause of its end."""
        fact = facts.describe(self._tx, row)
        if row.superseded_by:
            return replace(fact, ended_because="it was superseded")
        keys = passages.keys_of_owner(self._tx, row.id)
        if not (change := weightiest_change(self._tx, keys)):
            return fact
        fact = replace(fact, **marks(change))
        if not change.outdates:
            return fact
        return replace(
            fact,
            valid_to=times.to_datetime(change.at),
            superseded_by=change.later_address if change.has_successor else None,
            ended_because="a later statement replaced it"
            if change.has_successor
            else "it was ended directly",
        )

    def subgraph(self, found: traversal.Walk, scorer: str) -> Subgraph:
        """Describe a walk, with the nearest and best scored nodes first."""
        rows, scores = entities.by_id(self._tx, found.distances), traversal.score(found, scorer)
        summaries = self._summaries(list(rows.values()))
        nodes = [
            Node(
                id=node,
                name=rows[node].name,
                type=rows[node].type,
                summary=summaries[node],
                distance=distance,
                score=round(scores[node], 4),
            )
            for node, distance in found.distances.items()
        ]
        edges = [
            Edge(
                id=row.id,
                source_id=row.subject_id,
                target_id=row.object_id,
                type=row.predicate,
                weight=row.weight,
                valid_at=times.to_datetime(row.valid_from),
                invalid_at=times.to_datetime(row.valid_to),
            )
            for row in found.edges.values()
        ]
        nodes.sort(key=lambda node: (node.distance, -node.score))
        return Subgraph(nodes=nodes, edges=edges, truncated=found.truncated)

    def community(self, row: Row) -> Community:
        """Describe a community, naming it after its best connected members."""
        members = relations.community_members(self._tx, row["id"])
        known = entities.by_id(self._tx, members[:8])
        names = [known[member].name for member in members[:8]]
        more = f" and {len(members) - len(names)} more" if len(members) > len(names) else ""
        return Community(
            id=row["id"],
            kb_id=self._kb_id,
            name=" & ".join(names[:2]),
            summary=", ".join(names) + more,
            member_ids=members,
            created_at=times.to_datetime(int(row["created_at"])),
            updated_at=times.to_datetime(int(row["updated_at"])),
        )

    def _relation(self, row: RelationRow, names: dict[str, str], conflicts: list[str]) -> Relation:
        owners = dict.fromkeys(
            claim.owner_id for claim in claims.of_relation(self._tx, row.id, MAX_EVIDENCE_SHOWN)
        )
        evidence = [owner_address(self._tx, owner) for owner in owners if owner]
        because, by = "its evidence ended" if row.valid_to is not None else None, None
        for ender in claims.with_id(self._tx, [row.ended_by]) if row.ended_by else []:
            cause = "a later statement replaced it" if ender.extractor == "verdict" else _CAUSES[ender.mode]
            because = cause if ender.owner_id else "it was ended directly"
            by = owner_address(self._tx, ender.owner_id) if ender.owner_id else None
        return Relation(
            id=row.id,
            kb_id=self._kb_id,
            uri=fact_address(row.id),
            source_id=row.subject_id,
            target_id=row.object_id,
            type=row.predicate,
            summary=sentence(row, names),
            weight=row.weight,
            trust=TRUSTS[row.trust],
            valid_at=times.to_datetime(row.valid_from),
            invalid_at=times.to_datetime(row.valid_to),
            created_at=times.to_datetime(row.created_at),
            evidence=evidence,
            episode_id=next(
                (id_in(address) for address in reversed(evidence) if "/source/" in address), None
            ),
            ended_because=because,
            ended_by=by,
            conflicts=conflicts,
        )

    def _summaries(self, rows: Sequence[EntityRow]) -> dict[str, str]:
        """Return for each entity what a text said that it is, or else its strongest relations."""
        summaries = entities.descriptions(self._tx, [row.id for row in rows])
        strongest = {
            row.id: relations.strongest_of(self._tx, row.id, self._holding, MAX_SUMMARY_RELATIONS)
            for row in rows
            if row.id not in summaries
        }
        names = self._names([relation for found in strongest.values() for relation in found])
        for entity_id, found in strongest.items():
            summaries[entity_id] = (
                "; ".join(sentence(relation, names) for relation in found) or "no current relations"
            )
        return summaries

    def _names(self, rows: Collection[RelationRow]) -> dict[str, str]:
        ends = entities.by_id(self._tx, {end for row in rows for end in (row.subject_id, row.object_id)})
        return {entity_id: entity.name for entity_id, entity in ends.items()}


def weightiest_change(tx: Transaction, keys: Collection[int]) -> Change | None:
    """Return what matters most of all that has changed a record. It outdates only one of a single passage."""
    found = [own[0] for own in verdicts.changes(tx, keys, times.now()).values()]
    change = max(found, key=lambda change: (change.is_sure, change.at), default=None)
    return change._replace(whole=False) if change and len(keys) > 1 else change


def replacement(change: Change, last_word: Change | None = None) -> Replacement:
    """Describe a change. `last_word` is what has since replaced the later statement in its turn."""
    later = last_word or change
    return Replacement(
        uri=change.address,
        statement=change.statement,
        later_uri=later.later_address,
        later_statement=later.later_statement,
        at=times.to_datetime(later.at),
        sure=bool(change.is_sure),
        whole=bool(change.whole),
        confidence=round(change.confidence, 2),
    )


def marks(change: Change, last_word: Change | None = None) -> dict[str, Any]:
    """Return the fields by which a hit or a record shows that it was changed."""
    return {
        "outdated": change.outdates,
        "possibly_changed": not change.outdates,
        "changed_by": replacement(change, last_word) if change.has_successor else None,
    }


def sentence(row: RelationRow, names: dict[str, str]) -> str:
    """Return a relation in words. `names` has the names of its ends, by id."""
    subject, target = names[row.subject_id], names[row.object_id]
    if row.predicate == "decided" and not _HAS_CONNECTIVE.match(target):
        return f"{subject} decided on {target}"
    verb = "is about" if row.predicate == "about" else row.predicate.replace("_", " ")
    return f"{subject} {predicate_with(verb, target)}"
