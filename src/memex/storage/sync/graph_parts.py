"""What was decided about the graph, in terms that hold on any device.

Each device derives its own entities, claims and passage keys from the text. So a passage is named here by its
revision or fact and its position, a claim by its place in a passage, and an entity by its name.
"""

from collections.abc import Collection
from typing import Any

from memex.storage import verdicts
from memex.storage.database import Row, Transaction
from memex.storage.sync.ledger import SENT_EXTRACTORS

_TEXT_ID = "COALESCE({0}.revision_id, {0}.fact_id)"
_KEYS_OF_OWNERS = (
    "SELECT p.key FROM revisions r CROSS JOIN passages p ON p.revision_id = r.id WHERE r.source_id IN :ids"
    " UNION ALL SELECT key FROM passages WHERE fact_id IN :ids"
)
# What tells a passage's derived claims apart. Those that agree in all of these are counted in order.
_ALIKE = ("observation", "extractor", "predicate", "mode")


def is_extracted(tx: Transaction) -> bool:
    """True if no passage waits for its entities and relations."""
    return not tx.value(
        "SELECT 1 FROM jobs WHERE status IN ('queued', 'running') AND kind = 'extract' LIMIT 1"
    )


def passage_reference(tx: Transaction, key: int) -> list[Any]:
    sql = f"SELECT {_TEXT_ID.format('p')} AS text_id, p.ordinal FROM passages p WHERE p.key = :key"
    return list(tx.tuples(sql, key=key)[0])


def find_passage(tx: Transaction, reference: list[Any]) -> int | None:
    text_id, ordinal = reference
    sql = "SELECT key FROM passages WHERE {} = :id AND ordinal = :ordinal"
    both = " UNION ALL ".join(map(sql.format, ("revision_id", "fact_id")))
    key: int | None = tx.value(both, id=text_id, ordinal=ordinal)
    return key


def claim_reference(tx: Transaction, claim_id: str) -> str | list[Any] | None:
    """Return a claim's id if it travels, or else where it stands. None if it is gone."""
    claim = tx.row("SELECT * FROM claims WHERE id = :id", id=claim_id)
    if claim is None or claim["extractor"] in SENT_EXTRACTORS:
        return claim_id if claim else None
    traits = [claim[column] for column in _ALIKE]
    return [passage_reference(tx, claim["key"]), traits, _alike(tx, claim["key"], traits).index(claim_id)]


def find_claim(tx: Transaction, reference: str | list[Any]) -> str | None:
    if isinstance(reference, str):
        return reference if tx.value("SELECT 1 FROM claims WHERE id = :id", id=reference) else None
    passage, traits, position = reference
    key = find_passage(tx, passage)
    return next(iter(_alike(tx, key, traits)[position:]), None) if key else None


def _alike(tx: Transaction, key: int, traits: list[Any]) -> list[str]:
    same = " AND ".join(f"{column} = :{column}" for column in _ALIKE)
    sql = f"SELECT id FROM claims WHERE key = :key AND {same} ORDER BY id"
    return tx.column(sql, key=key, **dict(zip(_ALIKE, traits, strict=True)))


def pardons_of(tx: Transaction, owner_ids: Collection[str]) -> list[Row]:
    """Return the undone endings of these records' relations, each with the `owner_id`."""
    if not tx.value("SELECT 1 FROM pardons LIMIT 1"):
        return []
    return tx.rows(
        "SELECT p.claim_id, p.spared_id, c.owner_id FROM pardons p CROSS JOIN claims c ON c.id = p.spared_id"
        " WHERE c.owner_id IN :ids",
        ids=owner_ids,
    )


def remove_pardon(tx: Transaction, claim_id: str, spared_id: str) -> None:
    tx.run(
        "DELETE FROM pardons WHERE claim_id = :claim AND spared_id = :spared",
        claim=claim_id,
        spared=spared_id,
    )


def confirmed_verdicts(tx: Transaction, owner_ids: Collection[str]) -> list[Row]:
    """Return the verdicts that someone gave on these records, each with the `owner_id` and the `text`."""
    return tx.rows(
        "SELECT v.*, e.owner_id, e.text FROM verdicts v CROSS JOIN entries e ON e.key = v.key"
        f" WHERE v.key IN ({_KEYS_OF_OWNERS}) AND v.judge = :caller",
        ids=owner_ids,
        caller=verdicts.CALLER,
    )


def sent_claims(tx: Transaction, ids: Collection[str]) -> list[Row]:
    sql = "SELECT * FROM claims WHERE id IN :ids AND extractor IN :extractors"
    return tx.rows(sql, ids=ids, extractors=SENT_EXTRACTORS)


def move_claim(tx: Transaction, claim_id: str, folder: str) -> None:
    tx.update("claims", claim_id, folder=folder)


def aliases_of(tx: Transaction, entity_id: str) -> dict[str, str]:
    sql = "SELECT key, alias FROM entity_names WHERE entity_id = :id AND alias IS NOT NULL"
    return dict(tx.tuples(sql, id=entity_id))


def kept_apart_from(tx: Transaction, address: str) -> list[str]:
    return tx.column("SELECT other FROM reviews WHERE subject = :id AND declined_at IS NOT NULL", id=address)


def is_mentioned_since(tx: Transaction, canonical_id: str, moment: int) -> bool:
    """True if a record that was written after this moment names the entity."""
    return bool(
        tx.value(
            "SELECT 1 FROM entities m JOIN mentions x ON x.entity_id = m.id JOIN passages p ON p.key = x.key"
            " LEFT JOIN revisions r ON r.id = p.revision_id LEFT JOIN facts f ON f.id = p.fact_id"
            " WHERE m.canonical_id = :id AND COALESCE(r.created_at, f.created_at) > :moment LIMIT 1",
            id=canonical_id,
            moment=moment,
        )
    )
