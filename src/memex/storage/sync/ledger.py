"""Sync's bookkeeping: what has changed, the agreed versions, and which files were read and written.

A unit is what travels as one: the state of a record, the text of one revision or fact, a claim, or what was
decided about an entity. Nothing here holds a stored text.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from memex.storage import schema
from memex.storage.database import Transaction, Trigger
from memex.storage.operations.usage import OWNER_TABLES
from memex.storage.records import erasures
from memex.storage.sync import record_parts

TEXT_UNIT, CLAIM_UNIT, ENTITY_UNIT = record_parts.TEXT, "claim:", erasures.ENTITY_HASH
# In place of a file's name: the unit is still to be written, or lies outside the folders that are synced.
WAITING, WITHHELD = "waiting", "withheld"
# The claims that no other device can derive from the text.
SENT_EXTRACTORS = ("direct", "llm")


def _triggers() -> list[Trigger]:
    """Return the triggers that note each change, whichever process or operation makes it."""
    watched = []
    for table in OWNER_TABLES:
        sent = ", ".join(record_parts.sent_columns(table))
        watched += [
            (table, event, "SELECT {row}.id WHERE 1 = 1") for event in ("INSERT", f"UPDATE OF {sent}")
        ]
    watched += [
        ("revisions", event, "SELECT {row}.source_id WHERE 1 = 1")
        for event in ("INSERT", "UPDATE OF at, ended_at")
    ]
    of_rows = {
        name: f"SELECT substr({{row}}.{child.owner}, length({{row}}.{child.owner}) - 35)"
        f" WHERE {child.only.format(row='{row}.')}"
        for name, child in record_parts.CHILDREN.items()
    }
    of_rows["pardons"] = "SELECT owner_id FROM claims WHERE id = {row}.spared_id AND owner_id IS NOT NULL"
    of_rows["verdicts"] = (
        "SELECT COALESCE(r.source_id, p.fact_id) FROM passages p LEFT JOIN revisions r"
        " ON r.id = p.revision_id WHERE {row}.judge = 'caller' AND p.key = {row}.key"
    )
    watched += [
        (name, event, ids) for name, ids in of_rows.items() for event in ("INSERT", "UPDATE", "DELETE")
    ]
    watched += [
        ("identities", "UPDATE", "SELECT OLD.source_id WHERE 1 = 1"),
        ("claims", "INSERT", f"SELECT NEW.id WHERE NEW.extractor IN {SENT_EXTRACTORS}"),
        ("claims", "UPDATE OF folder", "SELECT NEW.id WHERE NEW.key IS NULL"),
        ("entities", "UPDATE OF retired_at", "SELECT NEW.id WHERE OLD.retired_at IS NOT NULL"),
    ]
    return [
        Trigger(
            f"sync_{number}_{table}",
            f"AFTER {event} ON {table}",
            f"INSERT INTO sync_changes (id) {ids.format(row='OLD' if event == 'DELETE' else 'NEW')}"
            " ON CONFLICT DO NOTHING",
        )
        for number, (table, event, ids) in enumerate(watched)
    ]


def watch(tx: Transaction) -> None:
    """Have the database note every change from now on, and count all that it holds as changed."""
    tx.set_triggers(_triggers())
    note_everything(tx)


def note_everything(tx: Transaction) -> None:
    for ids in (
        "SELECT id FROM sources WHERE vault_id IS NULL",
        "SELECT id FROM facts WHERE 1 = 1",
        "SELECT DISTINCT record_id FROM erasures WHERE 1 = 1",
        f"SELECT id FROM claims WHERE extractor IN {SENT_EXTRACTORS}",
        "SELECT substr(subject, 15) FROM audit WHERE subject > 'memo://entity/' AND subject < 'memo://f'",
        "SELECT substr(subject, 15) FROM reviews WHERE subject > 'memo://entity/' AND subject < 'memo://f'",
    ):
        tx.run(f"INSERT INTO sync_changes (id) {ids} ON CONFLICT DO NOTHING")


def is_watching(tx: Transaction) -> bool:
    """False for a database that was made anew from another's rows, as by a repair."""
    return set(tx.trigger_names()) == {trigger.name for trigger in _triggers()}


def clear(tx: Transaction) -> None:
    """Stop noting changes, and drop all bookkeeping."""
    tx.set_triggers([])
    for table in (name for name in schema.tables() if name.startswith("sync_")):
        tx.run(f"DELETE FROM {table}")


def take_changes(tx: Transaction, limit: int) -> list[str]:
    """Return some ids that have changed, which then no longer count as changed."""
    first = "SELECT id FROM sync_changes ORDER BY id LIMIT :limit"
    return tx.column(f"DELETE FROM sync_changes WHERE id IN ({first}) RETURNING id", limit=limit)


def note_changes(tx: Transaction, ids: Iterable[str]) -> None:
    tx.insert("sync_changes", [{"id": changed} for changed in ids], "DO NOTHING")


def has_changes(tx: Transaction) -> bool:
    return bool(tx.value("SELECT 1 FROM sync_changes LIMIT 1"))


def versions(tx: Transaction, units: Collection[str]) -> dict[str, dict[str, list[Any]]]:
    rows = tx.tuples("SELECT unit, parts FROM sync_versions WHERE unit IN :units", units=units)
    return {unit: json.loads(parts) for unit, parts in rows}


def put_versions(tx: Transaction, by_unit: Mapping[str, Mapping[str, Any]]) -> None:
    """Store the versions of these units. One without parts is no longer known."""
    tx.run("DELETE FROM sync_versions WHERE unit IN :units", units=list(by_unit))
    rows = [
        {"unit": unit, "parts": json.dumps(parts, separators=(",", ":"))}
        for unit, parts in by_unit.items()
        if parts
    ]
    tx.insert("sync_versions", rows)


def drop_versions(tx: Transaction) -> None:
    tx.run("DELETE FROM sync_versions")


FileState = Literal[
    "read", "partly read", "set aside", "locked", "written", "outdated", "replaced", "removed"
]
"""What became of a file. The last four are for this device's own.

One that is partly read refers to what has not arrived yet. A locked one has another passphrase, and is
tried again only when it changes. An outdated one is to be replaced, and a replaced one is removed once its
units are in other files.
"""


class FileRow(NamedTuple):
    name: str
    device: str
    state: FileState
    stamp: str = ""
    problem: str | None = None
    units: int = 0
    latest: int = 0
    size: int = 0


def files(tx: Transaction) -> dict[str, FileRow]:
    """Return the files by name, except those that this device has removed."""
    rows = tx.rows("SELECT * FROM sync_files WHERE state IN :states", states=_KEPT)
    return {row["name"]: FileRow(**row) for row in rows}


def files_of(tx: Transaction, device: str) -> list[FileRow]:
    return [file for file in files(tx).values() if file.device == device]


_KEPT = ("read", "partly read", "set aside", "locked", "written", "outdated", "replaced")


def were_removed(tx: Transaction, names: Collection[str]) -> set[str]:
    return set(
        tx.column("SELECT name FROM sync_files WHERE name IN :names AND state = 'removed'", names=names)
    )


def put_file(tx: Transaction, file: FileRow) -> None:
    tx.run("DELETE FROM sync_files WHERE name = :name", name=file.name)
    tx.insert("sync_files", [file._asdict()])


def state_of(tx: Transaction, name: str) -> FileState | None:
    state: FileState | None = tx.value("SELECT state FROM sync_files WHERE name = :name", name=name)
    return state


def set_written(tx: Transaction, name: str, stamp: str, size: int) -> None:
    sql = "UPDATE sync_files SET stamp = :stamp, size = :size WHERE name = :name"
    tx.run(sql, name=name, stamp=stamp, size=size)


def set_file_state(tx: Transaction, names: Collection[str], state: FileState) -> None:
    tx.run("UPDATE sync_files SET state = :state WHERE name IN :names", names=names, state=state)


def drop_files(tx: Transaction, names: Collection[str]) -> None:
    tx.run("DELETE FROM sync_files WHERE name IN :names", names=names)


def mark_removed(tx: Transaction, names: Collection[str], keep_from: str) -> None:
    """Note that own files are gone. The names from `keep_from` on stay, as a carrier may bring one back."""
    drop_holdings(tx, names)
    set_file_state(tx, names, "removed")
    tx.run("DELETE FROM sync_files WHERE state = 'removed' AND name < :name", name=keep_from)


class Holding(NamedTuple):
    unit: str
    owner_id: str


def queue(tx: Transaction, holdings: Iterable[Holding]) -> None:
    """Have these units written into the next file."""
    rows = [{"file": WAITING, "is_latest": 1, **holding._asdict()} for holding in set(holdings)]
    tx.insert("sync_holdings", rows, "(file, unit) DO UPDATE SET owner_id = excluded.owner_id")


def queue_again(tx: Transaction, file_names: Collection[str]) -> None:
    """Queue the units of which these files have the latest copy."""
    sql = "SELECT unit, owner_id FROM sync_holdings WHERE file IN :names AND is_latest = 1"
    queue(tx, map(Holding._make, tx.tuples(sql, names=file_names)))


def has_outdated_files(tx: Transaction) -> bool:
    return bool(tx.value("SELECT 1 FROM sync_files WHERE state = 'outdated' LIMIT 1"))


def queue_outdated(tx: Transaction) -> None:
    """Queue what the outdated files hold, and count those as replaced."""
    queue_again(
        tx, tx.column("UPDATE sync_files SET state = 'replaced' WHERE state = 'outdated' RETURNING name")
    )


def queue_held_texts(tx: Transaction, owner_ids: Collection[str]) -> None:
    """Queue those texts of these records that this device wrote."""
    queue(tx, (holding for holding in held_for(tx, owner_ids) if holding.unit.startswith(TEXT_UNIT)))


def held_for(tx: Transaction, owner_ids: Collection[str]) -> list[Holding]:
    sql = "SELECT unit, owner_id FROM sync_holdings WHERE owner_id IN :ids"
    return list(map(Holding._make, tx.tuples(sql, ids=owner_ids)))


def waiting(tx: Transaction, limit: int) -> list[Holding]:
    """Return the next units to write, the oldest records first and each one's units together."""
    sql = "SELECT unit, owner_id FROM sync_holdings WHERE file = :file ORDER BY owner_id, unit LIMIT :limit"
    return list(map(Holding._make, tx.tuples(sql, file=WAITING, limit=limit)))


def waiting_owners(tx: Transaction) -> list[str]:
    return tx.column("SELECT DISTINCT owner_id FROM sync_holdings WHERE file = :file", file=WAITING)


def count_unsent(tx: Transaction) -> int:
    """Count the records, claims and entities that wait to be sent, or to be looked at for a change."""
    waiting_ids = "SELECT owner_id FROM sync_holdings WHERE file = :file UNION SELECT id FROM sync_changes"
    return int(tx.value(f"SELECT count(*) FROM ({waiting_ids}) AS unsent", file=WAITING))


def hold(tx: Transaction, file_name: str | None, holdings: Collection[Holding]) -> None:
    """Record that this file has the latest copy of these units. With None, no file needs one."""
    units = [holding.unit for holding in holdings]
    sql = "DELETE FROM sync_holdings WHERE unit IN :units AND file || '' IN :places"
    tx.run(sql, units=units, places=(WAITING, WITHHELD))
    sql = "UPDATE sync_holdings SET is_latest = 0 WHERE unit IN :units AND is_latest = 1 RETURNING file"
    for name, lost in Counter(tx.column(sql, units=units)).items():
        tx.run("UPDATE sync_files SET latest = latest - :lost WHERE name = :name", name=name, lost=lost)
    if file_name:
        rows = [{"file": file_name, "is_latest": 1, **holding._asdict()} for holding in holdings]
        tx.insert("sync_holdings", rows)


def drop_holdings(tx: Transaction, file_names: Collection[str]) -> None:
    tx.run("DELETE FROM sync_holdings WHERE file IN :names", names=file_names)


def outdate_files_with(tx: Transaction, record_ids: Collection[str]) -> None:
    """Have the own files replaced that hold these erased records, or any name from the graph."""
    names = tx.column("SELECT DISTINCT file FROM sync_holdings WHERE owner_id IN :ids", ids=record_ids)
    for prefix in (CLAIM_UNIT, ENTITY_UNIT):
        sql = "SELECT DISTINCT file FROM sync_holdings WHERE unit > :first AND unit < :last"
        names += tx.column(sql, first=prefix, last=prefix[:-1] + ";")  # ';' follows ':'.
    tx.run("UPDATE sync_files SET state = 'outdated' WHERE name IN :names AND state = 'written'", names=names)


def headers(tx: Transaction) -> dict[str, dict[str, Any]]:
    return {device: json.loads(header) for device, header in tx.tuples("SELECT id, header FROM sync_devices")}


def put_header(tx: Transaction, device: str, header: Mapping[str, Any]) -> None:
    row = {"id": device, "header": json.dumps(header)}
    tx.insert("sync_devices", [row], "(id) DO UPDATE SET header = excluded.header")
