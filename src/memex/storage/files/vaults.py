"""Vaults, their path on each machine, and what is known of their files."""

import json
import platform
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from memex.domain import times
from memex.domain.names import new_id
from memex.storage.database import Transaction


class VaultRow(NamedTuple):
    """A vault. `fingerprint` is that of the folder when the index last matched it.

    `elsewhere` names another machine that has its files. Here it is then only searched, as last indexed
    there.
    """

    id: str
    path: str
    attached: int
    fingerprint: str
    elsewhere: str | None = None


@dataclass(kw_only=True)
class FileRow:
    """A file in a vault.

    An attachment, or a note that cannot be read, has no source. `aliases` and `tags` are JSON.
    """

    vault_id: str
    path: str
    name: str
    stamp: str
    source_id: str | None = None
    content_hash: str | None = None
    problem: str | None = None
    aliases: str = "[]"
    tags: str = "[]"


def get_all(tx: Transaction) -> list[VaultRow]:
    """Return every vault, at its path on this machine or else where it was last seen on another.

    A SQLite file that is opened under another host name has moved, and its vaults with it. A shared database
    has not, so there a vault stays with its machine. One that came by import is matched by host name.
    """
    rows = tx.rows(
        "SELECT v.*, p.path, p.machine FROM vaults v JOIN vault_places p ON p.vault_id = v.id"
        " ORDER BY v.id, p.machine = :machine, p.placed_at",
        machine=tx.machine,
    )
    for row in rows:
        machine = row.pop("machine")
        if tx.shared and machine not in (tx.machine, platform.node()):
            row["elsewhere"] = machine.partition(" ")[0]
    return list({row["id"]: VaultRow(**row) for row in rows}.values())


def add(tx: Transaction, path: str) -> VaultRow:
    vault_id = new_id()
    tx.insert("vaults", [{"id": vault_id, "attached": 0, "fingerprint": ""}])
    set_path(tx, vault_id, path)
    return VaultRow(vault_id, path, attached=0, fingerprint="")


def set_path(tx: Transaction, vault_id: str, path: str) -> None:
    """Record a vault's path on this machine, also in the metadata of its notes."""
    tx.insert(
        "vault_places",
        [{"vault_id": vault_id, "machine": tx.machine, "path": path, "placed_at": times.now()}],
        "(vault_id, machine) DO UPDATE SET path = excluded.path, placed_at = excluded.placed_at",
    )
    tx.run("UPDATE sources SET metadata = :json WHERE vault_id = :id", json=note_metadata(path), id=vault_id)


def note_metadata(vault_path: str) -> str:
    return json.dumps({"vault": vault_path}, ensure_ascii=False)


def change(tx: Transaction, vault_id: str, **values: object) -> None:
    tx.update("vaults", vault_id, **values)


def delete(tx: Transaction, vault_id: str) -> None:
    tx.run("DELETE FROM vault_places WHERE vault_id = :id", id=vault_id)
    tx.run("DELETE FROM vaults WHERE id = :id", id=vault_id)


def stamps(tx: Transaction, vault_id: str) -> dict[str, str]:
    """Return the stamp that each file had when it was last read, by its path."""
    rows = tx.rows("SELECT path, stamp FROM vault_files WHERE vault_id = :id", id=vault_id)
    return {row["path"]: row["stamp"] for row in rows}


def files_at(tx: Transaction, vault_id: str, paths: Collection[str]) -> list[FileRow]:
    return _files(tx, "vault_id = :id AND path IN :paths", id=vault_id, paths=paths)


def files_named(tx: Transaction, vault_id: str, names: Collection[str]) -> list[FileRow]:
    return _files(tx, "vault_id = :id AND name IN :names", id=vault_id, names=names)


def files_of(tx: Transaction, source_ids: Collection[str]) -> list[FileRow]:
    return _files(tx, "source_id IN :ids", ids=source_ids)


def all_files(tx: Transaction, vault_id: str) -> list[FileRow]:
    return _files(tx, "vault_id = :id", id=vault_id)


def put_file(tx: Transaction, row: FileRow) -> None:
    remove_file(tx, row)
    tx.insert("vault_files", [vars(row)])


def remove_file(tx: Transaction, row: FileRow) -> None:
    tx.run("DELETE FROM vault_files WHERE vault_id = :id AND path = :path", id=row.vault_id, path=row.path)


def problems(tx: Transaction, vault_id: str) -> list[str]:
    sql = "SELECT problem FROM vault_files WHERE vault_id = :id AND problem IS NOT NULL"
    return sorted(tx.column(sql, id=vault_id))


def unread_paths(tx: Transaction, vault_id: str) -> list[str]:
    """Return the paths of the files of which only the name is known, as they are no notes."""
    sql = "SELECT path FROM vault_files WHERE vault_id = :id AND source_id IS NULL AND problem IS NULL"
    return sorted(tx.column(sql, id=vault_id))


def count_notes(tx: Transaction, vault_id: str) -> int:
    return int(tx.value("SELECT count(*) FROM sources WHERE vault_id = :id", id=vault_id))


def count_unembedded(tx: Transaction, vault_id: str, model: str) -> int:
    return int(
        tx.value(
            "SELECT count(*) FROM sources s JOIN passages p ON p.revision_id = s.revision_id"
            " WHERE s.vault_id = :id"
            " AND NOT EXISTS (SELECT 1 FROM vectors v WHERE v.key = p.key AND v.model = :model)",
            id=vault_id,
            model=model,
        )
    )


def set_targets(
    tx: Transaction, source_id: str, named: Sequence[tuple[str, str]], own: Sequence[tuple[str, str]] = ()
) -> None:
    """Store a note's links in order, each as its target and the name by which files are looked up.

    `own` are the targets that lead to this note, though its file is named otherwise. Their ordinals are
    negative.
    """
    tx.run("DELETE FROM note_links WHERE source_id = :id", id=source_id)
    rows = [
        {"source_id": source_id, "ordinal": ordinal, "target": target, "name": name}
        for ordinal, (target, name) in enumerate([*own, *named], -len(own))
    ]
    tx.insert("note_links", rows)


def targets_of(tx: Transaction, source_ids: Collection[str]) -> dict[str, list[str]]:
    return tx.grouped(
        "SELECT source_id AS owner, target AS item FROM note_links WHERE source_id IN :ids"
        " AND ordinal >= 0 ORDER BY source_id, ordinal",
        ids=source_ids,
    )


def own_names(tx: Transaction, source_ids: Collection[str]) -> list[str]:
    """Return the names under which the targets that lead to these notes are looked up."""
    return tx.column("SELECT name FROM note_links WHERE source_id IN :ids AND ordinal < 0", ids=source_ids)


def pages_named(tx: Transaction, vault_id: str, names: Collection[str]) -> list[tuple[str, str]]:
    """Return the targets of these names that lead to a note whose file is named otherwise, with its path."""
    rows = tx.rows(
        "SELECT l.target, s.uri FROM note_links l CROSS JOIN sources s ON s.id = l.source_id"
        " WHERE l.name IN :names AND l.ordinal < 0 AND s.vault_id = :id",
        names=names,
        id=vault_id,
    )
    return [(row["target"], row["uri"]) for row in rows]


def titles(tx: Transaction, vault_id: str) -> dict[str, str]:
    """Return the title of each note, by its path."""
    sql = (
        "SELECT s.uri, r.title FROM sources s JOIN revisions r ON r.id = s.revision_id WHERE s.vault_id = :id"
    )
    return {row["uri"]: row["title"] for row in tx.rows(sql, id=vault_id)}


def mark_unresolved(tx: Transaction, vault_id: str, names: Collection[str]) -> None:
    """Mark the links to these names as unresolved, since files of those names came or went."""
    tx.run(
        "UPDATE note_links SET resolved = 0 WHERE name IN :names AND resolved = 1"
        " AND (SELECT vault_id FROM sources WHERE id = source_id) = :id",
        names=names,
        id=vault_id,
    )


def take_unresolved(tx: Transaction, vault_id: str, limit: int) -> list[str]:
    """Return some notes with unresolved links, and mark them resolved.

    The caller must resolve them in this transaction.
    """
    source_ids = tx.column(
        "SELECT DISTINCT source_id FROM note_links WHERE resolved = 0"
        " AND (SELECT vault_id FROM sources WHERE id = source_id) = :id LIMIT :limit",
        id=vault_id,
        limit=limit,
    )
    tx.run("UPDATE note_links SET resolved = 1 WHERE source_id IN :ids", ids=source_ids)
    return source_ids


class Embedded(NamedTuple):
    source_id: str
    section: str
    text: str
    vector: bytes


def embedded_passages(tx: Transaction, source_ids: Collection[str], model: str) -> list[Embedded]:
    rows = tx.rows(
        "SELECT s.id AS source_id, p.section, p.text, v.vector FROM sources s"
        " CROSS JOIN passages p ON p.revision_id = s.revision_id"
        " CROSS JOIN vectors v ON v.key = p.key AND v.model = :model WHERE s.id IN :ids",
        ids=source_ids,
        model=model,
    )
    return [Embedded(**row) for row in rows]


def _files(tx: Transaction, condition: str, **parameters: object) -> list[FileRow]:
    rows = [FileRow(**row) for row in tx.rows(f"SELECT * FROM vault_files WHERE {condition}", **parameters)]
    return sorted(rows, key=lambda row: row.path)
