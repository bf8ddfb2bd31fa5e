"""Building a sound database from what can be read of a damaged one, and from a backup.

Records are read straight from the file's pages, past the damage at which SQLite itself gives up. The reader
follows SQLite's documented file format, and skips any page or record that breaks it.
"""

import mmap
import os
import shutil
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import apsw

from memex.domain.errors import StorageError
from memex.storage import durable
from memex.storage.database import BUSY_SECONDS, Row, Transaction
from memex.storage.operations.transfer import COLUMN_TYPES
from memex.storage.sqlite import backups, database
from memex.storage.sqlite.backups import SQLITE_HEADER
from memex.storage.sqlite.database import (
    GARBLED_REVISION,
    Format,
    SqliteTransaction,
    add_hash_check,
    transaction_on,
)

Bytes = bytes | mmap.mmap
Value = None | int | float | str | bytes

INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF = 2, 5, 10, 13
USUAL_PAGE_SIZE = 4096

_FILE_HEADER_SIZE, _LOG_HEADER_SIZE, _FRAME_HEADER_SIZE = 100, 32, 24
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_MALFORMED = (ValueError, IndexError, struct.error)


class Record(NamedTuple):
    """A row or an index entry. `rowid` is None in an index, and in a table without rowids."""

    rowid: int | None
    values: list[Value]


class RawFile:
    def __init__(self, data: Bytes, log: bytes) -> None:
        """Read from a file's bytes and its write-ahead `log`, whose committed pages are the newer."""
        self._data = data
        size = _number(data, 16, 2) if data[:16] == SQLITE_HEADER else 0
        self._page_size = size if size >= 512 and size.bit_count() == 1 else USUAL_PAGE_SIZE
        self._logged = self._committed_pages(log)
        self._page_count = max((-(-len(data) // self._page_size), *self._logged))
        self._visited: set[int] = set()
        first = self._page(1)
        self.version = _number(first, 60, 4) if first.startswith(SQLITE_HEADER) else None
        # How many pages and records have been skipped so far.
        self.faults = 0

    def records(self, root: int) -> Iterator[Record]:
        """Yield what can be read of the tree that starts at this page."""
        for number in self.tree_pages(root):
            yield from self._records_on(number)

    def tree_pages(self, root: int) -> list[int]:
        """Return the readable pages of the tree that starts at this page, and mark them as visited."""
        found, waiting = [], [root]
        while waiting:
            number = waiting.pop()
            try:
                if number in self._visited:
                    raise ValueError("two parents claim the page")
                page, kind, cells = self._tree_page(number)
            except _MALFORMED:
                self.faults += 1
                continue
            self._visited.add(number)
            found.append(number)
            if kind in (INDEX_INTERIOR, TABLE_INTERIOR):
                last_child = _number(page, _start_of(number) + 8, 4)
                waiting += [last_child, *(_number(page, cell, 4) for cell in reversed(cells))]
        return found

    def strays(self) -> Iterator[Record]:
        """Yield the records on pages that are neither free nor part of a tree read so far."""
        known = self._visited | self._free_pages()
        for number in range(1, self._page_count + 1):
            if number not in known:
                yield from self._records_on(number)

    def _records_on(self, number: int) -> Iterator[Record]:
        try:
            page, kind, cells = self._tree_page(number)
        except _MALFORMED:
            return
        for cell in () if kind == TABLE_INTERIOR else cells:
            try:
                yield self._record(page, kind, cell)
            except _MALFORMED:
                self.faults += 1

    def _tree_page(self, number: int) -> tuple[bytes, int, tuple[int, ...]]:
        """Return a page, its kind, and where its cells begin."""
        page, start = self._page(number), _start_of(number)
        if (kind := page[start]) not in (INDEX_INTERIOR, TABLE_INTERIOR, INDEX_LEAF, TABLE_LEAF):
            raise ValueError("no page of a tree")
        pointers = start + (8 if kind in (INDEX_LEAF, TABLE_LEAF) else 12)
        return page, kind, struct.unpack_from(f">{_number(page, start + 3, 2)}H", page, pointers)

    def _record(self, page: bytes, kind: int, cell: int) -> Record:
        if cell < 8:
            raise ValueError("the cell lies in the header")
        size, position = _varint(page, cell + 4 if kind == INDEX_INTERIOR else cell)
        rowid = None
        if kind == TABLE_LEAF:
            rowid, position = _varint(page, position)
        local = self._local_size(size, kind)
        payload = bytearray(page[position : position + local])
        following, seen = _number(page, position + local, 4), set()
        while len(payload) < size:
            if following in seen or not (overflow := self._page(following)):
                raise ValueError("the rest of the record is missing")
            seen.add(following)
            payload += overflow[4:]
            following = _number(overflow, 0, 4)
        return Record(rowid, _values(bytes(payload[:size])))

    def _local_size(self, size: int, kind: int) -> int:
        """Return how much of a record lies on its own page."""
        usable = self._page_size
        max_local = usable - 35 if kind == TABLE_LEAF else (usable - 12) * 64 // 255 - 23
        if size <= max_local:
            return size
        min_local = (usable - 12) * 32 // 255 - 23
        fitting = min_local + (size - min_local) % (usable - 4)
        return fitting if fitting <= max_local else min_local

    def _free_pages(self) -> set[int]:
        """Return the pages on the free list, whose rows were deleted."""
        free: set[int] = set()
        trunk = _number(self._page(1), 32, 4) if self.version is not None else 0
        while trunk not in free and (page := self._page(trunk)):
            count = min(_number(page, 4, 4), self._page_size // 4)
            free |= {trunk, *(_number(page, 8 + 4 * index, 4) for index in range(count))}
            trunk = _number(page, 0, 4)
        return free

    def _page(self, number: int) -> bytes:
        """Return the page, or nothing if the file has none of that number."""
        if number in self._logged:
            return self._logged[number]
        return self._data[(number - 1) * self._page_size : number * self._page_size] if number > 0 else b""

    def _committed_pages(self, log: bytes) -> dict[int, bytes]:
        """Return the latest committed version of each page in the log."""
        committed: dict[int, bytes] = {}
        pending: dict[int, bytes] = {}
        frame_size, salt = _FRAME_HEADER_SIZE + self._page_size, log[16:24]
        for start in range(_LOG_HEADER_SIZE, len(log) - frame_size + 1, frame_size):
            if log[start + 8 : start + 16] != salt:  # Left from before the log was last restarted.
                break
            pending[_number(log, start, 4)] = log[start + _FRAME_HEADER_SIZE : start + frame_size]
            if _number(log, start + 4, 4):  # Only a commit's frame states the file's size.
                committed |= pending
                pending = {}
        return committed


def _start_of(page_number: int) -> int:
    return _FILE_HEADER_SIZE if page_number == 1 else 0


def _number(data: Bytes, start: int, size: int) -> int:
    return int.from_bytes(data[start : start + size])


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """Return the number that starts here, and the position after it."""
    value = 0
    for index in range(position, position + 8):
        value = value << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    return value << 8 | data[position + 8], position + 9


def _values(payload: bytes) -> list[Value]:
    header_size, position = _varint(payload, 0)
    values: list[Value] = []
    start = header_size
    while position < header_size:
        code, position = _varint(payload, position)
        if code in (10, 11):
            raise ValueError("a reserved type")
        size = (code - 12) // 2 if code >= 12 else 8 if code == 7 else _INTEGER_SIZES.get(code, 0)
        values.append(_value(code, payload[start : start + size]))
        start += size
    if start != len(payload) or not values:
        raise ValueError("the values do not fill the record")
    return values


def _value(code: int, data: bytes) -> Value:
    if code in _CONSTANTS:
        return _CONSTANTS[code]
    if code in _INTEGER_SIZES:
        return int.from_bytes(data, signed=True)
    if code == 7:
        return float(struct.unpack(">d", data)[0])
    if code % 2 == 0:
        return data
    if b"\0" in data:
        raise ValueError("Memex stores no NUL, so this text was overwritten")
    return data.decode()


# Built again from the other tables.
_DERIVED = ("postings", "vector_totals", "vector_signs")
# These are not filled in from a backup, whose rows would be out of date.
_TRANSIENT = (
    *("jobs", "queries", "recalls", "reviews", "proposals", "unscrubbed", "vault_files", "note_links"),
    *("removals", "gone_names"),
)
# A record with fewer columns and no rowid could as well be an index entry.
MIN_COLUMNS_TO_RECOGNISE = 6


@dataclass
class Salvaged:
    """A new database being filled with salvaged rows.

    `remnants` holds, by table and id, what the indexes still say of rows that could not be read.
    """

    tx: SqliteTransaction
    damaged_tables: set[str]
    remnants: dict[str, dict[str, Row]] = field(default_factory=dict)
    used_backup: Path | None = None


class _TableLayout(NamedTuple):
    """A table's `columns`, in the order in which they are stored.

    `widths` has its number of columns in each format, since older rows are narrower.
    """

    columns: list[Row]
    widths: set[int]
    has_rowid: bool

    def row_of(self, record: Record) -> Row | None:
        """Return the record as a row of this table, or None if it cannot be one."""
        if len(record.values) not in self.widths or (record.rowid is not None) != self.has_rowid:
            return None
        row = {}
        for column, value in zip(self.columns, record.values, strict=False):
            if value is None and self.has_rowid and column["pk"] and column["type"] == "INTEGER":
                value = record.rowid
            is_required = column["notnull"] or column["pk"]
            if type(value) not in COLUMN_TYPES[column["type"]] and (value is not None or is_required):
                return None
            row[column["name"]] = value
        return row


@contextmanager
def salvaged(damaged: Path, kind: Format, target: Path) -> Iterator[Salvaged]:
    """Copy every readable row to the new file `target`, and yield it for mending, with foreign keys off.

    The target lies in a scratch folder, since upgrading it leaves a copy beside it.
    """
    target.touch(mode=0o600)
    with closing(apsw.Connection(str(target))) as connection:
        with _raw(damaged) as raw:
            reader = _TableReader(raw, kind)
            database.migrate(connection, target, kind._replace(steps=kind.steps[: reader.version]), None)
            connection.pragma("foreign_keys", False)
            with transaction_on(connection, "BEGIN") as tx:
                reader.copy_to(tx)
        database.migrate(connection, target, kind, None)
        connection.pragma("foreign_keys", False)
        with transaction_on(connection, "BEGIN") as tx:
            work = Salvaged(tx, reader.damaged_tables, reader.remnants)
            work.damaged_tables |= {parent for _, _, parent, _ in tx.tuples("PRAGMA foreign_key_check")}
            add_hash_check(connection)
            if kind is database.KNOWLEDGE_BASE and tx.run(
                f"DELETE FROM revisions AS r WHERE {GARBLED_REVISION}"
            ):
                work.damaged_tables.add("revisions")
            yield work
            drop_orphans(tx)


def fill_in(work: Salvaged, candidates: Iterable[Path], scratch: Path) -> None:
    """Give the damaged tables the rows that they lack, from the first of the backups that is sound."""
    if not (names := sorted(work.damaged_tables - {*_DERIVED, *_TRANSIENT})):
        return
    for backup in candidates:
        copy = Path(shutil.copyfile(backup, scratch / "backup.db"))
        with suppress(apsw.Error, StorageError), closing(apsw.Connection(str(copy))) as connection:
            if connection.execute("PRAGMA quick_check(1)").get != "ok":
                continue
            database.migrate(connection, copy, database.KNOWLEDGE_BASE, None)
            for name in names:
                marks = ", ".join("?" for _ in connection.execute(f"PRAGMA table_info({name})"))
                rows = connection.execute(f"SELECT * FROM {name}")
                work.tx.connection.executemany(f"INSERT OR IGNORE INTO {name} VALUES ({marks})", rows)
            work.used_backup = backup
            return


def drop_orphans(tx: Transaction) -> None:
    """Delete the rows whose owner is gone, and then those that they owned."""
    references = tx.tuples(
        """SELECT t.name, k."from", k."table", COALESCE(k."to", 'id')"""
        " FROM pragma_table_list t, pragma_foreign_key_list(t.name) k"
    )
    while sum(
        tx.run(
            f"DELETE FROM {table} WHERE {column} IS NOT NULL AND {column} NOT IN (SELECT {key} FROM {parent})"
        )
        for table, column, parent, key in references
    ):
        pass


@contextmanager
def set_aside(database: Path) -> Iterator[Path]:
    """Yield a copy of the file and its log, and keep writers out meanwhile if SQLite can still do that."""
    with ExitStack() as held:
        # SQLite would delete an empty file's log, and Windows replaces no file that is open.
        if database.stat().st_size and os.name == "posix":
            with suppress(apsw.CorruptError, apsw.NotADBError):
                connection = held.enter_context(closing(apsw.Connection(str(database))))
                connection.set_busy_timeout(BUSY_SECONDS * 1000)
                connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
                connection.execute("PRAGMA writable_schema = ON; BEGIN IMMEDIATE")
        copy = backups.new_file_for(database, f"damaged-{backups.timestamp()}")
        try:
            for original, target in ((database, copy), (_log_of(database), _log_of(copy))):
                if original is database or (original.exists() and original.stat().st_size):
                    with durable.replacing(target, private=True) as draft:
                        shutil.copyfile(original, draft)
                        durable.sync(draft)
            yield copy
        except BaseException:
            if database.exists():  # The original is still there, and each attempt would leave a copy.
                for file in (copy, _log_of(copy)):
                    file.unlink(missing_ok=True)
            raise


def _log_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-wal")


@contextmanager
def _raw(file: Path) -> Iterator[RawFile]:
    log = _log_of(file).read_bytes() if _log_of(file).exists() else b""
    if not file.stat().st_size:
        yield RawFile(b"", log)
        return
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield RawFile(data, log)


class _TableReader:
    """Reads the rows of a damaged file, and notes which tables lost some."""

    def __init__(self, raw: RawFile, kind: Format) -> None:
        self._raw = raw
        entries = list(raw.records(1))
        if raw.faults:
            entries += filter(_is_schema_entry, raw.strays())
        self._roots = {
            str(entry.values[1]): int(entry.values[3] or 0) for entry in filter(_is_schema_entry, entries)
        }
        layouts = [_layout(kind, version) for version in range(1, len(kind.steps) + 1)]
        self.version = raw.version if raw.version and raw.version <= len(layouts) else self._guess(layouts)
        self._tables = {
            name: table._replace(
                widths={len(layout[name].columns) for layout in layouts[: self.version] if name in layout}
            )
            for name, table in layouts[self.version - 1].items()
        }
        self.damaged_tables: set[str] = set()
        self.remnants: dict[str, dict[str, Row]] = {}

    def copy_to(self, tx: SqliteTransaction) -> None:
        for name, table in self._tables.items():
            if name not in _DERIVED:
                self._copy_table(tx, name, table)
        for root in self._roots.values():  # So that the pages of indexes are not taken for strays.
            self._raw.tree_pages(root)
        for record in self._raw.strays() if self.damaged_tables else ():
            self._adopt(tx, record)

    def _guess(self, layouts: list[dict[str, _TableLayout]]) -> int:
        """Return the first format that has all the tables that were found, for a file without a header."""
        found = self._roots.keys() & layouts[-1].keys()
        fitting = (version for version, layout in enumerate(layouts, 1) if found <= layout.keys())
        return next(fitting) if found else len(layouts)

    def _copy_table(self, tx: SqliteTransaction, name: str, table: _TableLayout) -> None:
        faults_before, rowids = self._raw.faults, set()
        for record in self._raw.records(self._roots.get(name, 0)):
            if row := table.row_of(record):
                tx.insert(name, [row], "DO NOTHING")
                rowids.add(record.rowid)
            else:
                self.damaged_tables.add(name)
        if self._raw.faults > faults_before:
            self.damaged_tables.add(name)
        if name in self.damaged_tables and table.has_rowid:
            self.remnants[name] = self._in_indexes(tx, name, rowids)

    def _in_indexes(self, tx: Transaction, table: str, read_rowids: set[int | None]) -> dict[str, Row]:
        """Return, by id, the columns that a table's indexes hold of the rows that could not be read."""
        rows: dict[object, Row] = {}
        for index in tx.column("SELECT name FROM pragma_index_list(:table)", table=table):
            names = tx.column("SELECT name FROM pragma_index_info(:name) ORDER BY seqno", name=index)
            for _, (*values, rowid) in self._raw.records(self._roots.get(index, 0)):
                if rowid not in read_rowids and len(values) == len(names) and None not in names:
                    rows.setdefault(rowid, {}).update(zip(names, values, strict=True))
        return {row["id"]: row for row in rows.values() if "id" in row}

    def _adopt(self, tx: Transaction, record: Record) -> None:
        """Store a record whose tree is lost, if it fits just one of the damaged tables."""
        if record.rowid is None and len(record.values) < MIN_COLUMNS_TO_RECOGNISE:
            return
        fitting = [(name, row) for name in self.damaged_tables if (row := self._tables[name].row_of(record))]
        if len(fitting) == 1 and not _is_schema_entry(record):
            tx.insert(fitting[0][0], [fitting[0][1]], "DO NOTHING")


def _is_schema_entry(record: Record) -> bool:
    values = record.values
    return len(values) == 5 and values[0] in ("table", "index") and isinstance(values[3], int)


def _layout(kind: Format, version: int) -> dict[str, _TableLayout]:
    """Return the tables of a format, from an empty database."""
    with closing(apsw.Connection(":memory:")) as connection:
        database.migrate(connection, Path(), kind._replace(steps=kind.steps[:version]), None)
        tx, tables = SqliteTransaction(connection), {}
        for name, without_rowid in tx.tuples(
            "SELECT name, wr FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        ):
            columns = tx.rows("SELECT * FROM pragma_table_info(:name)", name=name)
            if without_rowid:  # Its key is stored first.
                columns.sort(key=lambda column: (not column["pk"], column["pk"]))
            tables[name] = _TableLayout(columns, {len(columns)}, not without_rowid)
        return tables
