"""Moving records from one folder to another, in every table that copies a record's folder."""

import json
from collections.abc import Collection

from memex.domain.names import SHARED
from memex.storage import filters, properties
from memex.storage.conversations import history
from memex.storage.database import Transaction
from memex.storage.records.facts import FactRow
from memex.storage.records.sources import SourceRow

_FORMER_NAMES = "former names of "


def sources_in(tx: Transaction, folder: str) -> list[SourceRow]:
    """Return the sources in or under a folder, forgotten ones too.

    Notes are left out, since their files decide their folders.
    """
    where = filters.in_folders("folder", [folder])
    sql = f"SELECT * FROM sources WHERE {where.sql} AND vault_id IS NULL ORDER BY id"
    return [SourceRow(**row) for row in tx.rows(sql, **where.parameters)]


def facts_in(tx: Transaction, folder: str) -> list[FactRow]:
    where = filters.in_folders("folder", [folder])
    sql = f"SELECT * FROM facts WHERE {where.sql} ORDER BY id"
    return [FactRow(**row) for row in tx.rows(sql, **where.parameters)]


def has_records(tx: Transaction, folder: str) -> bool:
    """True if a source or fact, other than a note, is in or under a folder."""
    where = filters.in_folders("folder", [folder])
    tests = (f"sources WHERE {where.sql} AND vault_id IS NULL", f"facts WHERE {where.sql}")
    return any(tx.value(f"SELECT 1 FROM {test} LIMIT 1", **where.parameters) for test in tests)


def move_source(tx: Transaction, source: SourceRow, folder: str) -> None:
    """Move a source to a folder. A message also joins that folder's conversation."""
    tx.update("sources", source.id, folder=folder)
    if source.kind == "message":
        sql = "UPDATE turns SET conversation = :name WHERE source_id = :id"
        tx.run(sql, name=history.conversation_name(folder, source.thread), id=source.id)


def move_claims(tx: Transaction, keys: Collection[int]) -> None:
    """Give the claims of these passages their owners' folders."""
    tx.run(
        "UPDATE claims SET folder = (SELECT e.folder FROM entries e WHERE e.key = claims.key)"
        " WHERE key IN :keys",
        keys=keys,
    )


def move_ownerless(tx: Transaction, old: str, new: str) -> None:
    """Move what has a folder but no passage: relations that were ended directly, and notes and logs."""
    tx.run("UPDATE claims SET folder = :new WHERE folder = :old AND key IS NULL", old=old, new=new)
    for table in ("proposals", "recalls"):
        tx.run(f"UPDATE {table} SET folder = :new WHERE folder = :old", old=old, new=new)
    history.move_secrets(tx.whole, old, new)


def move_shared(tx: Transaction, old: str, new: str) -> None:
    """Move the texts of a project's shared files, so that their approvals hold."""
    sql = "UPDATE sources SET folder = :new WHERE vault_id = :shared AND folder = :old"
    tx.run(sql, shared=SHARED, old=old, new=new)


def former_names(tx: Transaction, folder: str) -> list[str]:
    """Return the folders from which erased records came here. Their identities still hold those names."""
    stored = tx.value("SELECT value FROM properties WHERE name = :name", name=_FORMER_NAMES + folder)
    return list(json.loads(stored or "[]"))


def add_former_name(tx: Transaction, folder: str, former: str) -> None:
    names = {*former_names(tx, folder), *former_names(tx, former), former} - {folder}
    properties.put(tx, **{_FORMER_NAMES + folder: json.dumps(sorted(names))})
