"""What waits for a decision: the review list, and the work that `compact` has proposed.

A review is a question about two addresses. A proposal also holds addresses, and never a stored text.
"""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from memex.domain import times
from memex.domain.names import digest, fact_address, id_in, new_id, source_address
from memex.storage.curation.pages import Cited
from memex.storage.database import Condition, Row, Transaction, moment_for

# Two entities or records that may be the same.
MERGE = "merge"
# A fact that was meant to supersede a record of higher trust.
CONFLICT = "conflict"
# Such a conflict between relations. It is derived, and comes and goes with their claims.
CLASH = "clash"
# Two current records whose words cannot both be true. The subject is the newer.
CONTRADICTION = "contradiction"


def ask(tx: Transaction, kind: str, subject: str, other: str) -> None:
    """Add a question, unless it was asked before. In a conflict, the subject is the challenger."""
    row = {"id": new_id(), "kind": kind, "subject": subject, "other": other, "created_at": times.now()}
    tx.insert("reviews", [row], "DO NOTHING")


def decline(tx: Transaction, kind: str, one: str, other: str) -> bool:
    """Answer no to the question of this kind about a pair. Return whether there was one."""
    return bool(
        tx.run(
            "UPDATE reviews SET declined_at = :now WHERE kind = :kind AND subject IN"
            " :both AND other IN :both",
            kind=kind,
            both=[one, other],
            now=times.now(),
        )
    )


def decline_any(tx: Transaction, kind: str, one: str, other: str) -> None:
    """Answer no to every question about a pair. If there is none, store one of this kind as declined."""
    sql = "UPDATE reviews SET declined_at = :now WHERE subject IN :both AND other IN :both"
    if not tx.run(sql, both=[one, other], now=times.now()):
        ask(tx, kind, one, other)
        decline(tx, kind, one, other)


def undecline(tx: Transaction, one: str, other: str) -> None:
    """Take back every no to a question about a pair. Any but a conflict is derived, and so goes."""
    declined, both = "subject IN :both AND other IN :both AND declined_at IS NOT NULL", [one, other]
    tx.run(
        f"UPDATE reviews SET declined_at = NULL WHERE {declined} AND kind = :kind", both=both, kind=CONFLICT
    )
    tx.run(f"DELETE FROM reviews WHERE {declined}", both=both)


def challenges(tx: Transaction, limit: int) -> list[tuple[str, str]]:
    """Return the latest facts that wait to supersede a record of higher trust, each with that record."""
    sql = "SELECT subject, other FROM reviews WHERE kind = :kind AND declined_at IS NULL"
    return tx.tuples(f"{sql} ORDER BY id DESC LIMIT :limit", kind=CONFLICT, limit=limit)


def is_derived(tx: Transaction, subject: str, other: str) -> bool:
    """Return whether the question about a pair is a clash between relations."""
    sql = "SELECT 1 FROM reviews WHERE subject = :subject AND other = :other AND kind = :kind"
    return bool(tx.value(sql, subject=subject, other=other, kind=CLASH))


def withdraw(tx: Transaction, kind: str, one: str, other: str) -> None:
    """Delete an unanswered question about a pair."""
    sql = (
        "DELETE FROM reviews WHERE kind = :kind AND subject IN :both AND other IN :both"
        " AND declined_at IS NULL"
    )
    tx.run(sql, kind=kind, both=[one, other])


def both_hold(tx: Transaction, owner_ids: Collection[str]) -> set[tuple[str, str]]:
    """Return the ids of the later and the earlier record of each pair that someone has let stand."""
    rows = tx.tuples(
        "SELECT subject, other FROM reviews WHERE subject IN :addresses AND declined_at IS NOT NULL",
        addresses=[address(owner_id) for owner_id in owner_ids for address in (source_address, fact_address)],
    )
    return {(id_in(later), id_in(earlier)) for later, earlier in rows}


def all_let_stand(tx: Transaction) -> list[tuple[str, str]]:
    """Return what `both_hold` does, for every record."""
    sql = "SELECT subject, other FROM reviews WHERE declined_at IS NOT NULL AND kind <> :merge ORDER BY id"
    return [(id_in(later), id_in(earlier)) for later, earlier in tx.tuples(sql, merge=MERGE)]


def is_declined(tx: Transaction, one: str, other: str) -> bool:
    sql = "SELECT 1 FROM reviews WHERE subject IN :both AND other IN :both AND declined_at IS NOT NULL"
    return bool(tx.value(sql, both=[one, other]))


def is_waiting(tx: Transaction, subject: str, other: str) -> bool:
    sql = "SELECT 1 FROM reviews WHERE subject = :subject AND other = :other AND declined_at IS NULL"
    return bool(tx.value(sql, subject=subject, other=other))


def waiting(tx: Transaction, limit: int, offset: int) -> list[Row]:
    sql = "SELECT * FROM reviews WHERE declined_at IS NULL ORDER BY id DESC LIMIT :limit OFFSET :offset"
    return tx.rows(sql, limit=limit, offset=offset)


def conflicts_of(tx: Transaction, addresses: Collection[str]) -> dict[str, list[str]]:
    """Return, for each address, those with which it has an open question other than a merge."""
    is_open = "kind <> :merge AND declined_at IS NULL"
    return tx.grouped(
        f"SELECT subject AS owner, other AS item FROM reviews WHERE {is_open} AND subject IN :addresses"
        f" UNION SELECT other, subject FROM reviews WHERE {is_open} AND other IN :addresses",
        merge=MERGE,
        addresses=addresses,
    )


def challenged_by(tx: Transaction, challenger: str) -> list[str]:
    """Return the records of higher trust that this fact waits to supersede."""
    sql = "SELECT other FROM reviews WHERE kind = :kind AND subject = :subject AND declined_at IS NULL"
    return tx.column(sql, kind=CONFLICT, subject=challenger)


def close_derived(tx: Transaction, challenged: Collection[str]) -> None:
    """Delete the clashes in which these relations are challenged."""
    tx.run("DELETE FROM reviews WHERE kind = :kind AND other IN :addresses", kind=CLASH, addresses=challenged)


def close_all(tx: Transaction, *addresses: str) -> None:
    """Delete every question about these addresses."""
    tx.run("DELETE FROM reviews WHERE subject IN :addresses OR other IN :addresses", addresses=addresses)


def count_waiting(tx: Transaction) -> dict[str, int]:
    return tx.tally(
        "SELECT kind AS name, count(*) AS total FROM reviews WHERE declined_at IS NULL GROUP BY kind"
    )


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


def new_proposals(tx: Transaction, proposals: Sequence[Proposal]) -> list[Proposal]:
    """Return those of these proposals that are not stored yet."""
    known = set(
        tx.column("SELECT id FROM proposals WHERE id IN :ids", ids=[proposal.id for proposal in proposals])
    )
    return [proposal for proposal in proposals if proposal.id not in known]


def add_proposals(tx: Transaction, proposals: Sequence[Proposal]) -> None:
    """Store proposals, and drop old ones that were not skipped."""
    now = times.now()
    tx.run("DELETE FROM proposals WHERE created_at < :old AND skipped_at IS NULL", old=now - _MAX_AGE)
    rows = [
        proposal._asdict() | {"id": proposal.id, "offered": json.dumps(proposal.offered), "created_at": now}
        for proposal in proposals
    ]
    tx.insert("proposals", rows, "DO NOTHING")


def get_proposal(tx: Transaction, item_id: str) -> Proposal | None:
    row = tx.row(f"SELECT {', '.join(Proposal._fields)} FROM proposals WHERE id = :id", id=item_id)
    if row is None:
        return None
    offered = tuple(Cited(*fields) for fields in json.loads(row.pop("offered")))
    return Proposal(**row, offered=offered)


def skip_proposal(tx: Transaction, item_id: str, reason: str | None) -> None:
    tx.update("proposals", item_id, skipped_at=times.now(), reason=reason)


def skipped_proposals(tx: Transaction) -> dict[tuple[str, str, str], str]:
    """Return the reason for each skipped question, which is not to be asked again."""
    rows = tx.rows("SELECT kind, subject, other, reason FROM proposals WHERE skipped_at IS NOT NULL")
    return {(row["kind"], row["subject"], row["other"]): row["reason"] or "-" for row in rows}


def erase_skip_reasons(tx: Transaction) -> None:
    """Blank the reasons for skipping, since any of them may quote a text that is being erased."""
    tx.run(
        "UPDATE proposals SET reason = NULL WHERE id IN (SELECT id FROM proposals WHERE reason IS NOT NULL)"
    )


def document_openings(tx: Transaction, where: Condition) -> list[Row]:
    """Return the first passages of each document that meets the condition."""
    return tx.rows(
        "SELECT e.source_id, e.revision_id, e.folder, e.version, e.terms, e.length FROM entries e"
        f" WHERE e.kind = 'doc' AND e.ordinal <= {_OPENING_PASSAGES} AND {where.sql} ORDER BY e.key",
        **where.parameters,
    )


def orphan_entities(tx: Transaction, where: Condition, now: int, after: int, limit: int) -> list[Row]:
    """Return `id` and `name` of the latest entities that have no current relation and only one mention.

    That is in a passage whose key comes `after` this one. They once had a relation, or a fact is `about`
    them. Any other is just a name in a text.
    """
    holds = f"r.valid_to IS NULL OR r.valid_to > {moment_for('r.valid_to', 'now')}"
    return tx.rows(
        "SELECT c.id, c.name FROM mentions x CROSS JOIN entities m ON m.id = x.entity_id"
        " CROSS JOIN entities c ON c.id = m.canonical_id CROSS JOIN entries e ON e.key = x.key"
        f" WHERE x.key > :after AND c.retired_at IS NULL AND {where.sql} AND e.kind IN ('episode', 'fact')"
        " AND (e.about <> '[]' OR EXISTS (SELECT 1 FROM relations r WHERE r.subject_id = c.id)"
        " OR EXISTS (SELECT 1 FROM relations r WHERE r.object_id = c.id))"
        " AND (SELECT y.key FROM entities o CROSS JOIN mentions y ON y.entity_id = o.id"
        " WHERE o.canonical_id = m.canonical_id LIMIT 1 OFFSET 1) IS NULL"
        f" AND NOT EXISTS (SELECT 1 FROM relations r WHERE r.subject_id = c.id AND ({holds}))"
        f" AND NOT EXISTS (SELECT 1 FROM relations r WHERE r.object_id = c.id AND ({holds}))"
        " ORDER BY x.key DESC, x.entity_id DESC LIMIT :limit",
        after=after,
        limit=limit,
        now=now,
        **where.parameters,
    )


def expired_facts(tx: Transaction, where: Condition, now: int) -> list[Row]:
    """Return the facts whose stated end has passed, and that nothing has superseded."""
    return tx.rows(
        "SELECT f.id, f.statement, f.valid_to FROM facts f JOIN entries e ON e.fact_id = f.id"
        f" WHERE e.ordinal = 1 AND f.valid_to <= {moment_for('f.valid_to', 'now')}"
        f" AND f.superseded_by IS NULL AND {where.sql}"
        " ORDER BY f.valid_to DESC",
        now=now,
        **where.parameters,
    )
