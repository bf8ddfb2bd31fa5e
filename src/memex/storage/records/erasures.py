"""The record of what was erased. It holds ids and hashes, and no text."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from memex.domain.names import digest, scopes_around
from memex.storage.database import Transaction
from memex.storage.records import sources
from memex.storage.records.facts import FactRow
from memex.storage.records.lookup import Owner
from memex.storage.records.sources import SourceRow

REDACT, DELETE = "redact", "delete"
ENTITY_HASH, SCOPE_HASH = "entity:", "scope:"


class Erasure(NamedTuple):
    """One redaction or deletion.

    Two knowledge bases agree on what is erased once each has all the rows of the other.
    """

    record_id: str
    action: str
    hash: str
    at: int


def add(tx: Transaction, rows: Iterable[Erasure]) -> None:
    tx.insert("erasures", [row._asdict() for row in rows], "DO NOTHING")


def get_all(tx: Transaction) -> set[Erasure]:
    return {Erasure(**row) for row in tx.rows("SELECT * FROM erasures")}


def of_records(tx: Transaction, record_ids: Collection[str]) -> set[Erasure]:
    return {
        Erasure(**row) for row in tx.rows("SELECT * FROM erasures WHERE record_id IN :ids", ids=record_ids)
    }


def has_any_hash(tx: Transaction, hashes: Collection[str]) -> bool:
    return bool(tx.value("SELECT 1 FROM erasures WHERE hash IN :hashes LIMIT 1", hashes=hashes))


def hashes_among(tx: Transaction, hashes: Collection[str], folder: str) -> list[str]:
    """Return those of these hashes that belong to a record which was erased in a folder.

    A scope that was erased starts afresh, so what went before that or with it does not count.
    """
    last = "SELECT max(at) FROM erasures WHERE hash IN :scopes"
    return tx.whole.column(
        f"SELECT hash FROM erasures WHERE hash IN :hashes AND at > COALESCE(({last}), 0)",
        hashes=hashes,
        scopes=scope_hashes(folder),
    )


def hashes_of(tx: Transaction, record: Owner) -> list[str]:
    """Return the hashes that the same record would have in another knowledge base."""
    if isinstance(record, FactRow):
        return [fact_hash(record.folder, record.statement_hash)] if record.statement_hash else []
    return sources.identities_of(tx, record.id)


def ids_by_hash(tx: Transaction, hashes: Collection[str]) -> list[tuple[str, str]]:
    """Return each of these hashes that a record here has, with that record's id."""
    found = tx.tuples("SELECT hash, source_id FROM identities WHERE hash IN :hashes", hashes=hashes)
    for fact_id, folder, statement in tx.tuples("SELECT id, folder, statement_hash FROM facts"):
        if (known_by := fact_hash(folder, statement)) in hashes:
            found.append((known_by, fact_id))
    return found


def words_hash(speaker: str | None, text: str) -> str:
    """Return a hash that a turn shares with its copy in a forked conversation, where all ids are new."""
    return digest(f"words {speaker} {' '.join(text.split())}")


def copies_of_turns(tx: Transaction, turn_ids: Collection[str]) -> list[tuple[str, SourceRow, bool]]:
    """Find the project's other mined turns with the same speaker and words as one of these.

    Return for each the id of the given turn, the copy, and whether the two have the same time too.
    """
    rows = tx.rows(
        "SELECT s.id AS original, r.at AS said_at, copied.at AS copied_at, c.* FROM sources s"
        " JOIN revisions r ON r.id = s.revision_id"
        " JOIN revisions copied ON copied.content_hash = r.content_hash"
        " JOIN sources c ON c.id = copied.source_id AND c.speaker = s.speaker AND c.folder = s.folder"
        " WHERE s.id IN :ids AND c.id NOT IN :ids AND s.redacted = 0"
        " AND c.uri > 'turn:' AND c.uri < 'turn;' ORDER BY c.id",
        ids=turn_ids,
    )
    found = []
    for row in rows:
        original, is_same_time = row.pop("original"), row.pop("said_at") == row.pop("copied_at")
        found.append((original, SourceRow(**row), is_same_time))
    return found


def mark_unscrubbed(tx: Transaction, record_ids: Iterable[str]) -> None:
    """Record that traces of these erased records may remain in free space or in backups."""
    tx.insert("unscrubbed", [{"record_id": record_id} for record_id in record_ids], "DO NOTHING")


def unscrubbed(tx: Transaction) -> set[str]:
    return set(tx.column("SELECT record_id FROM unscrubbed"))


def mark_scrubbed(tx: Transaction, record_ids: Collection[str]) -> None:
    tx.run("DELETE FROM unscrubbed WHERE record_id IN :ids", ids=record_ids)


def fact_hash(folder: str, statement_hash: str) -> str:
    return digest(f"fact {folder} {statement_hash}")


def entity_hash(scope: str | None, key: str) -> str:
    """Return the hash by which every device knows the entity with this name."""
    return ENTITY_HASH + digest(f"{scope or ''} {key}")


def scope_hashes(folder: str) -> list[str]:
    """Return the hashes of the scopes that could hold a folder, the innermost first."""
    return [SCOPE_HASH + digest(scope) for scope in scopes_around(folder)]
