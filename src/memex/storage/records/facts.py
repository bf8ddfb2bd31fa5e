"""Facts and their evidence."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from memex.domain import times
from memex.domain.names import Address, fact_address
from memex.domain.records import Fact
from memex.domain.scope import Scope
from memex.storage import filters
from memex.storage.curation import reviews
from memex.storage.database import Condition, Transaction
from memex.storage.operations import usage
from memex.storage.records import archive
from memex.storage.records.sources import OwnerRow

# The ordinal of evidence that cites no single passage.
WHOLE_REVISION = 0
# Spelled as in its index.
_START = "COALESCE(f.valid_from, f.created_at)"


@dataclass(kw_only=True)
class FactRow(OwnerRow):
    statement: str
    statement_hash: str
    weight: float
    valid_from: int | None
    valid_to: int | None
    stands_alone: int
    about: str
    relations: str
    ended_at: int | None = None

    @property
    def end(self) -> int | None:
        """When the fact was ended, or else when it was stated to end."""
        return self.valid_to if self.ended_at is None else self.ended_at


class Evidence(NamedTuple):
    source_id: str
    revision_id: str
    ordinal: int

    @property
    def address(self) -> str:
        if self.ordinal == WHOLE_REVISION:
            return str(Address("doc", self.revision_id))
        return str(Address("chunk", self.revision_id, self.ordinal))


def get(tx: Transaction, fact_id: str) -> FactRow | None:
    return next(iter(_select(tx, "id = :id", id=fact_id)), None)


def existing(tx: Transaction, ids: Collection[str]) -> set[str]:
    return set(tx.column("SELECT id FROM facts WHERE id IN :ids", ids=ids))


def with_statement(tx: Transaction, statement_hash: str, folder: str) -> list[FactRow]:
    condition = "statement_hash = :hash AND folder = :folder AND forgotten_at IS NULL"
    return _select(tx, condition, hash=statement_hash, folder=folder)


def forgotten_in(tx: Transaction, folder: str) -> list[FactRow]:
    """Return the folder's forgotten facts that still have their text."""
    return _select(tx, "folder = :folder AND forgotten_at IS NOT NULL AND redacted = 0", folder=folder)


def add(tx: Transaction, fact: FactRow) -> None:
    tx.insert("facts", [vars(fact)])


def change(tx: Transaction, fact_id: str, **values: Any) -> None:
    tx.update("facts", fact_id, **values)


def add_evidence(tx: Transaction, fact_id: str, evidence: Evidence) -> None:
    """Cite a source for a fact. A new citation counts as a use, and restores the source if it was pruned."""
    is_new = tx.run(
        "INSERT INTO evidence (fact_id, source_id, revision_id, ordinal)"
        " VALUES (:fact_id, :source_id, :revision_id, :ordinal) ON CONFLICT DO NOTHING",
        fact_id=fact_id,
        **evidence._asdict(),
    )
    if is_new:
        sql = "SELECT id FROM sources WHERE id = :id AND archived_at IS NOT NULL AND merged_into IS NULL"
        if pruned := tx.column(sql, id=evidence.source_id):
            archive.restore(tx, pruned)
        usage.record_use(tx, [evidence.source_id])


def evidence_for(tx: Transaction, fact_ids: Sequence[str]) -> dict[str, list[Evidence]]:
    """Return each fact's evidence, without that from forgotten sources."""
    found: dict[str, list[Evidence]] = {}
    for row in tx.rows(
        "SELECT v.* FROM evidence v JOIN sources s ON s.id = v.source_id"
        " WHERE v.fact_id IN :ids AND s.forgotten_at IS NULL ORDER BY v.revision_id, v.ordinal",
        ids=fact_ids,
    ):
        found.setdefault(row.pop("fact_id"), []).append(Evidence(**row))
    return found


def supported_only_by(tx: Transaction, source_ids: Collection[str]) -> list[FactRow]:
    """Return the facts, forgotten or not, that have no support but these sources, or that retell one."""
    return _select(
        tx,
        "id IN (SELECT fact_id FROM evidence WHERE source_id IN :ids) AND stands_alone = 0"
        " AND (id IN (SELECT fact_id FROM takeaways WHERE source_id IN :ids AND retold = 1)"
        " OR NOT EXISTS (SELECT 1 FROM evidence v JOIN sources s ON s.id = v.source_id"
        " WHERE v.fact_id = facts.id AND v.source_id NOT IN :ids AND s.forgotten_at IS NULL))",
        ids=source_ids,
    )


def erase_text(tx: Transaction, fact_id: str) -> None:
    change(tx, fact_id, redacted=1, statement="", statement_hash="", about="[]", relations="[]")


def delete(tx: Transaction, fact_id: str) -> None:
    tx.run("DELETE FROM evidence WHERE fact_id = :id", id=fact_id)
    tx.run("DELETE FROM facts WHERE id = :id", id=fact_id)


def newest(tx: Transaction, scope: Scope, limit: int, offset: int, *, history: bool = False) -> list[FactRow]:
    """List the facts in scope, latest first. `history` adds those that have ended or not yet begun."""
    rows, parameters = _in_scope(tx, scope, history)
    sql = f"SELECT f.* FROM {rows} ORDER BY {_START} DESC, e.key DESC LIMIT :limit OFFSET :offset"
    return [FactRow(**row) for row in tx.rows(sql, limit=limit, offset=offset, **parameters)]


def count(tx: Transaction, scope: Scope, up_to: int) -> int:
    """Count the facts in scope that hold."""
    rows, parameters = _in_scope(tx, scope, history=False)
    return tx.count(rows, up_to, **parameters)


def first_start(tx: Transaction, scope: Scope) -> int | None:
    """Return when the earliest fact in scope began, though it may have ended."""
    rows, parameters = _in_scope(tx, scope, history=True)
    start: int | None = tx.value(f"SELECT {_START} FROM {rows} ORDER BY {_START} LIMIT 1", **parameters)
    return start


def _in_scope(tx: Transaction, scope: Scope, history: bool) -> tuple[str, Mapping[str, Any]]:
    """Return what follows FROM in a query of the facts in scope, and its parameters."""
    where = filters.where(scope, any_time=history)
    if not history:
        where &= filters.not_outdated(scope.moment)
        # Like the folder below, this only spares most rows the join.
        begun = "(f.valid_from IS NULL OR f.valid_from <= :day_after)"
        where &= Condition(begun, {"day_after": scope.moment + times.DAY})
    joined, filed = (
        "facts f CROSS JOIN entries e ON e.fact_id = f.id",
        filters.in_folders("folder", scope.folders),
    )
    if scope.folders and filters.are_few(tx, "facts", filed):
        joined += f" AND f.id IN (SELECT id FROM facts WHERE {filed.sql})"
    elif few := filters.few_keys(tx, where, with_facts=True):
        joined = f"entries e CROSS JOIN facts f ON f.id = e.fact_id AND e.key IN ({few})"
    where &= filters.in_folders("(f.folder || '')", scope.folders)
    return f"{joined} WHERE e.ordinal = 1 AND {where.sql}", where.parameters


def describe(tx: Transaction, fact: FactRow) -> Fact:
    """Return the public record of a fact."""
    address, shown = fact_address(fact.id), fact.forgotten_at is None
    merged = archive.merged_into(tx, "facts", fact.id)
    by_fact = evidence_for(tx, [fact.id, *merged])
    cited = [evidence.address for group in by_fact.values() for evidence in group]
    return Fact(
        uri=address,
        statement=fact.statement if shown else "",
        weight=fact.weight,
        valid_from=times.to_datetime(fact.valid_from),
        valid_to=times.to_datetime(fact.end),
        recorded_at=times.to_datetime(fact.created_at),
        about=json.loads(fact.about) if shown else [],
        relations=json.loads(fact.relations) if shown else [],
        evidence=list(dict.fromkeys(cited)),
        merged=list(map(fact_address, merged)),
        merged_into=fact.merged_into and fact_address(fact.merged_into),
        conflicts=reviews.conflicts_of(tx, [address]).get(address, []),
        **fact.shared_fields(),
    )


def _select(tx: Transaction, condition: str, **parameters: Any) -> list[FactRow]:
    return [
        FactRow(**row) for row in tx.rows(f"SELECT * FROM facts WHERE {condition} ORDER BY id", **parameters)
    ]
