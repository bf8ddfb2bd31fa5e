"""Claims. Each records that a relation was stated, or was said to have ended.

A claim gives a holder (an entity) a value (another entity) in a slot, such as where the holder lives. Claims
are replayed in the order of their `turn`, which is a time, to derive the relations.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from memex.storage import verdicts
from memex.storage.database import NO_LIMIT, Condition, Row, Transaction, moment_for
from memex.storage.filters import EVERYTHING

Mode = Literal["add", "set", "swap", "change", "deny"]
"""What a claim does to its slot.

`add` keeps the other values, and `set` replaces them all. `change` replaces those of the same family, as does
`swap`, which format 1 stored. `deny` ends the value that it names.
"""


@dataclass(kw_only=True)
class ClaimRow:
    id: str
    holder_id: str
    slot: str
    value_id: str
    family: str
    predicate: str
    mode: Mode
    at: int
    turn: int
    trust: int
    folder: str
    extractor: str
    owner_id: str | None = None
    key: int | None = None
    observation: int = 1
    complete: int = 0
    until: int | None = None
    relation_id: str | None = None


# Claims as the timeline sees them: between canonical entities.
_CANONICAL = (
    "SELECT c.id, h.canonical_id AS holder_id, c.slot, v.canonical_id AS value_id, c.family, c.predicate,"
    " c.mode, c.at, c.turn, c.trust, c.folder, c.extractor, c.owner_id, c.key, c.observation, c.complete,"
    " c.until, c.relation_id"
)
_OF_HOLDER = (
    " FROM entities h CROSS JOIN claims c ON c.holder_id = h.id AND c.slot = :slot"
    " CROSS JOIN entities v ON v.id = c.value_id WHERE h.canonical_id = :holder"
)
_OF_ANY_HOLDER = (
    " FROM claims c JOIN entities h ON h.id = c.holder_id JOIN entities v ON v.id = c.value_id WHERE "
)


def add(tx: Transaction, rows: Sequence[ClaimRow]) -> None:
    tx.insert("claims", [vars(row) for row in rows])


def already_extracted(tx: Transaction, keys: Collection[int], by_llm: bool) -> set[tuple[int, int]]:
    """Return the passage keys and observations that have claims from the LLM, or else from the rules."""
    return set(
        tx.tuples(
            "SELECT DISTINCT key, observation FROM claims WHERE key IN :keys"
            f" AND extractor {'=' if by_llm else '<>'} 'llm' AND NOT extractor IN ('direct', 'verdict')",
            keys=keys,
        )
    )


def needed_for_replay_from(turn: int) -> Condition:
    """Match the claims that a replay from `turn` needs: later ones, and those whose relation still held."""
    return Condition(
        "(c.turn >= :turn OR EXISTS (SELECT 1 FROM relations r LEFT JOIN claims ender"
        " ON ender.id = r.ended_by WHERE r.id = c.relation_id AND CASE WHEN r.ended_by IS NULL"
        f" THEN r.valid_to IS NULL OR r.valid_to > {moment_for('r.valid_to', 'turn')}"
        " ELSE ender.turn IS NULL OR ender.turn >= :turn END))",
        {"turn": turn},
    )


def whole_slot(tx: Transaction, holder_id: str, slot: str, where: Condition = EVERYTHING) -> list[ClaimRow]:
    """Return all claims on one slot of a holder."""
    sql = f"{_CANONICAL}{_OF_HOLDER} AND {where.sql}"
    return _to_claims(tx.rows(sql, holder=holder_id, slot=slot, **where.parameters))


def on_values(
    tx: Transaction,
    holder_id: str,
    slot: str,
    values: Collection[str],
    families: Collection[str],
    where: Condition,
) -> list[ClaimRow]:
    """Return a slot's claims on these values, and its `add` and `deny` claims in these families."""
    sql = (
        f"{_CANONICAL} FROM entities h CROSS JOIN entities v ON v.canonical_id IN :values CROSS JOIN claims c"
        " ON c.value_id = v.id AND c.holder_id = h.id"
        f" WHERE h.canonical_id = :holder AND c.slot || '' = :slot AND {where.sql}"
    )
    if families:
        sql += (
            f" UNION {_CANONICAL}{_OF_HOLDER} AND c.mode IN ('add', 'deny') AND c.family IN :families"
            f" AND {where.sql}"
        )
    return _to_claims(
        tx.rows(sql, holder=holder_id, slot=slot, values=values, families=families, **where.parameters)
    )


def any_excludes_others(tx: Transaction, holder_id: str, slot: str) -> bool:
    """Return whether any claim on the slot replaces other values."""
    sql = f"SELECT 1{_OF_HOLDER} AND c.mode IN ('set', 'swap', 'change') LIMIT 1"
    return bool(tx.value(sql, holder=holder_id, slot=slot))


def any_less_trusted(tx: Transaction, holder_id: str, slot: str, trust: int, turns: range) -> bool:
    """Return whether the slot has a claim of lower trust within this range of replay times."""
    sql = f"SELECT 1{_OF_HOLDER} AND c.trust < :trust AND c.turn >= :start AND c.turn < :stop LIMIT 1"
    return bool(tx.value(sql, holder=holder_id, slot=slot, trust=trust, start=turns.start, stop=turns.stop))


def with_id(tx: Transaction, ids: Collection[str]) -> list[ClaimRow]:
    return _to_claims(tx.rows(f"{_CANONICAL}{_OF_ANY_HOLDER}c.id IN :ids", ids=ids))


def of_passages(tx: Transaction, keys: Collection[int]) -> list[ClaimRow]:
    return _to_claims(tx.rows(f"{_CANONICAL}{_OF_ANY_HOLDER}c.key IN :keys", keys=keys))


def of_relation(tx: Transaction, relation_id: str, limit: int) -> list[ClaimRow]:
    """Return the claims behind a relation, the latest recorded first."""
    sql = f"{_CANONICAL}{_OF_ANY_HOLDER}c.relation_id = :id ORDER BY c.id DESC LIMIT :limit"
    return _to_claims(tx.rows(sql, id=relation_id, limit=limit))


def involving(tx: Transaction, entity_ids: Collection[str]) -> list[ClaimRow]:
    """Return the claims that have one of these entities as holder or value."""
    sql = " UNION ".join(f"{_CANONICAL}{_OF_ANY_HOLDER}c.{end} IN :ids" for end in ("holder_id", "value_id"))
    return _to_claims(tx.rows(sql, ids=entity_ids))


def evidence_in_scope(tx: Transaction, relation_id: str, where: Condition, limit: int) -> list[Row]:
    """Return `key` and `owner_id` of the latest passages in scope that state a relation."""
    return tx.rows(
        # Sorted first, so that only as many are tested against the condition as it takes.
        "SELECT e.key, e.owner_id FROM (SELECT id AS claim_id, key AS found FROM claims"
        f" WHERE relation_id = :relation ORDER BY id DESC LIMIT {NO_LIMIT}) AS c"
        f" CROSS JOIN entries e ON e.key = c.found WHERE {where.sql} ORDER BY c.claim_id DESC LIMIT :limit",
        relation=relation_id,
        limit=limit,
        **where.parameters,
    )


def assign(tx: Transaction, claim_ids: Collection[str], relation_id: str | None) -> None:
    """Record which relation these claims support, if any."""
    tx.run("UPDATE claims SET relation_id = :relation WHERE id IN :ids", ids=claim_ids, relation=relation_id)


def copy_from_owners(tx: Transaction, keys: Collection[int]) -> None:
    """Update the end date and trust of these passages' claims from their sources and facts."""
    tx.run(
        "UPDATE claims SET (until, trust) = (SELECT e.stated_end, e.trust FROM entries e"
        " WHERE e.key = claims.key)"
        " WHERE key IN :keys",
        keys=keys,
    )


def delete(tx: Transaction, ids: Collection[str]) -> None:
    tx.run("DELETE FROM pardons WHERE claim_id IN :ids", ids=ids)
    tx.run("DELETE FROM claims WHERE id IN :ids", ids=ids)


def undo_ending(tx: Transaction, claim_id: str, spared_ids: Collection[str]) -> None:
    """Record that a claim must not end these others, because someone undid that ending."""
    tx.insert("pardons", [{"claim_id": claim_id, "spared_id": spared} for spared in spared_ids], "DO NOTHING")


def redo_endings(tx: Transaction, claim_ids: Collection[str]) -> None:
    """Take back what `undo_ending` recorded among these claims."""
    tx.run("DELETE FROM pardons WHERE claim_id IN :ids AND spared_id IN :ids", ids=claim_ids)


def undone_endings(tx: Transaction, claim_ids: Collection[str]) -> dict[str, list[str]]:
    """Return, for each of these claims, the ids of the claims that it must not end."""
    return tx.grouped(
        "SELECT claim_id AS owner, spared_id AS item FROM pardons WHERE claim_id IN :ids", ids=claim_ids
    )


def overruled_endings(tx: Transaction, among: Sequence[ClaimRow]) -> dict[str, list[str]]:
    """Return the claims that each extracted claim must not end, since the judge is not sure of it."""
    guesses = [claim for claim in among if claim.key and claim.extractor in ("rules", "llm")]
    held = tx.grouped(
        "SELECT later_key AS owner, key AS item FROM verdicts"
        " WHERE later_key IN :keys AND outcome IN :overruling",
        keys={claim.key for claim in guesses},
        overruling=verdicts.OVERRULING,
    )
    ids_by_key = defaultdict(list)
    for claim in among:
        ids_by_key[claim.key].append(claim.id)
    return {
        claim.id: [claim_id for key in held[claim.key] for claim_id in ids_by_key[key]]
        for claim in guesses
        if claim.key in held
    }


def that_ended_others(tx: Transaction) -> list[ClaimRow]:
    """Return the claims that ended a relation."""
    return _to_claims(tx.rows(f"{_CANONICAL}{_OF_ANY_HOLDER}c.id IN (SELECT ended_by FROM relations)"))


def from_lapsed_verdicts(tx: Transaction, keys: Collection[int]) -> list[ClaimRow]:
    """Return the endings that a verdict gave these passages, where that verdict is gone."""
    stands = f"d.later_key = c.key AND d.judge <> 'graph' AND NOT {verdicts.IS_DENIED}"
    gone = f"NOT EXISTS (SELECT 1 FROM verdicts d WHERE {stands})"
    return _to_claims(
        tx.rows(
            f"{_CANONICAL}{_OF_ANY_HOLDER}c.key IN :keys AND c.extractor = 'verdict' AND {gone}", keys=keys
        )
    )


def endings(tx: Transaction, keys: Collection[int]) -> list[Row]:
    """Return each relation that these passages state, with when it ended and which passage said so."""
    return tx.rows(
        "SELECT c.key, c.owner_id, c.complete, c.at, r.id AS relation_id, r.subject_id, r.predicate,"
        " r.object_id,"
        " r.valid_from, r.valid_to, r.ended_by, ender.key AS ender_key FROM claims c"
        " JOIN relations r ON r.id = c.relation_id LEFT JOIN claims ender ON ender.id = r.ended_by"
        " WHERE c.key IN :keys ORDER BY c.at",
        keys=keys,
    )


def _to_claims(rows: list[Row]) -> list[ClaimRow]:
    return [ClaimRow(**row) for row in rows]
