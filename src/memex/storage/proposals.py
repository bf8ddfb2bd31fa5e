"""The work that `compact` has proposed, and the queries that find it. A proposal holds no stored text."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from memex.domain import times
from memex.domain.names import digest
from memex.storage.database import Condition, Row, Transaction
from memex.storage.pages import Cited

_MAX_AGE = 30 * times.DAY
_OPENING_PASSAGES = 3


class Proposal(NamedTuple):
    """One item of work.

    For a page, `subject` is its entity and `other` the revision that it would replace, if any.
    """

    kind: str
    subject: str
    other: str
    folder: str = ""
    offered: tuple[Cited, ...] = ()

    @property
    def id(self) -> str:
        return f"{self.kind}-{digest(json.dumps(self))[:12]}"

    @property
    def question(self) -> tuple[str, str, str]:
        """The part that stays the same as more is stored, so that a skipped item stays skipped."""
        return self.kind, self.subject, self.other


def unknown(tx: Transaction, proposals: Sequence[Proposal]) -> list[Proposal]:
    """Return those of these proposals that are not stored yet."""
    known = set(
        tx.column("SELECT id FROM proposals WHERE id IN :ids", ids=[proposal.id for proposal in proposals])
    )
    return [proposal for proposal in proposals if proposal.id not in known]


def add(tx: Transaction, proposals: Sequence[Proposal]) -> None:
    """Store proposals, and drop old ones that were not skipped."""
    now = times.now()
    tx.run("DELETE FROM proposals WHERE created_at < :old AND skipped_at IS NULL", old=now - _MAX_AGE)
    rows = [
        proposal._asdict() | {"id": proposal.id, "offered": json.dumps(proposal.offered), "created_at": now}
        for proposal in proposals
    ]
    tx.insert("proposals", rows, "DO NOTHING")


def get(tx: Transaction, item_id: str) -> Proposal | None:
    row = tx.row(f"SELECT {', '.join(Proposal._fields)} FROM proposals WHERE id = :id", id=item_id)
    if row is None:
        return None
    offered = tuple(Cited(*fields) for fields in json.loads(row.pop("offered")))
    return Proposal(**row, offered=offered)


def skip(tx: Transaction, item_id: str, reason: str | None) -> None:
    tx.update("proposals", item_id, skipped_at=times.now(), reason=reason)


def skipped(tx: Transaction) -> dict[tuple[str, str, str], str]:
    """Return the reason for each skipped question, which is not to be asked again."""
    rows = tx.rows("SELECT kind, subject, other, reason FROM proposals WHERE skipped_at IS NOT NULL")
    return {(row["kind"], row["subject"], row["other"]): row["reason"] or "-" for row in rows}


def erase_reasons(tx: Transaction) -> None:
    """Blank the reasons for skipping, since any of them may quote a text that is being erased."""
    tx.run("UPDATE proposals SET reason = NULL WHERE reason IS NOT NULL")


def document_openings(tx: Transaction, where: Condition) -> list[Row]:
    """Return the first passages of each document that meets the condition."""
    return tx.rows(
        "SELECT e.source_id, e.revision_id, e.folder, e.version, e.terms, e.length FROM entries e"
        f" WHERE e.kind = 'doc' AND e.ordinal <= {_OPENING_PASSAGES} AND {where.sql} ORDER BY e.key",
        **where.parameters,
    )


def orphans(tx: Transaction, where: Condition, now: int) -> list[Row]:
    """Return `id` and `name` of the entities that have no current relation and only one mention."""
    holds = "r.valid_to IS NULL OR r.valid_to > :now"
    return tx.rows(
        "SELECT c.id, c.name FROM entities c JOIN entities m ON m.canonical_id = c.id"
        " JOIN mentions x ON x.entity_id = m.id JOIN entries e ON e.key = x.key"
        f" WHERE c.retired_at IS NULL AND {where.sql} AND e.kind IN ('episode', 'fact')"
        f" AND NOT EXISTS (SELECT 1 FROM relations r WHERE r.subject_id = c.id AND ({holds}))"
        f" AND NOT EXISTS (SELECT 1 FROM relations r WHERE r.object_id = c.id AND ({holds}))"
        " AND (SELECT count(*) FROM entities o JOIN mentions y ON y.entity_id = o.id"
        " WHERE o.canonical_id = c.id) = 1 ORDER BY c.id",
        now=now,
        **where.parameters,
    )


def expired_facts(tx: Transaction, where: Condition, now: int) -> list[Row]:
    """Return the facts whose stated end has passed, and that nothing has superseded."""
    return tx.rows(
        "SELECT f.id, f.statement, f.valid_to FROM facts f JOIN entries e ON e.fact_id = f.id"
        f" WHERE e.ordinal = 1 AND f.valid_to <= :now AND f.superseded_by IS NULL AND {where.sql}"
        " ORDER BY f.valid_to DESC",
        now=now,
        **where.parameters,
    )
