"""Reading records straight from a SQLite file's pages, past the damage at which SQLite itself gives up.

It follows SQLite's documented file format. A page or record that breaks the format is skipped.
"""

import mmap
import struct
from collections.abc import Iterator
from typing import NamedTuple

from memex.storage.sqlite.backups import SQLITE_HEADER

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
