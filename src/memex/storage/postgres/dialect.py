"""Memex's SQL as PostgreSQL spells it. Only spelling differs: a query that needs more is changed instead."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

_PIECE = re.compile(r"'[^']*'|::|\bCROSS JOIN\b|(\bNOT )?(\bIN )?:(\w+)")
# Text is compared by its bytes, as folder and tag ranges need.
_TYPES = {
    "TEXT": 'TEXT COLLATE "C"',
    "INTEGER": "BIGINT",
    "REAL": "DOUBLE PRECISION",
    "BLOB": "BYTEA STORAGE EXTERNAL",  # Packed numbers are not worth compressing.
}
_ONLY_FOR_SQLITE = re.compile(r"--.*| WITHOUT ROWID|CREATE VIRTUAL TABLE [^;]*;?")
_TABLE = re.compile(r"CREATE TABLE (\w+) \(([^;]*)")
_PRIMARY_KEY = re.compile(r"PRIMARY KEY \(([^()]+)\)|\b(\w+) [A-Z]+ PRIMARY KEY")
_INDEX = re.compile(r"(CREATE INDEX \w+ ON (\w+) )\(([^()]+)\)")


class Array(str):
    """A list in PostgreSQL's notation. It is sent without a type, and so takes that of its column."""

    @classmethod
    def of(cls, items: Collection[Any]) -> "Array":
        return cls("{" + ",".join(map(_item, items)) + "}")


class Packed(bytes):
    """A value in the binary form of its type, which the statement names."""


def bind(sql: str, parameters: dict[str, Any]) -> tuple[str, list[Any]]:
    """None is written out as NULL, since PostgreSQL cannot always tell the type of a parameter that is."""
    absent = frozenset(name for name, value in parameters.items() if value is None)
    statement, names = _numbered(sql, absent)
    return statement, [
        Array.of(parameters[n]) if is_list else storable(parameters[n]) for n, is_list in names
    ]


def storable(value: Any) -> Any:
    """PostgreSQL's text cannot hold NUL. What people write never does, but a model's answer may."""
    if isinstance(value, str):
        return value.replace("\0", "\ufffd") if "\0" in value else value
    return int(value) if isinstance(value, bool) else value


def ddl(script: str, earlier: Sequence[str]) -> str:
    """Every index of SQLite's ends with the row's key, and queries that read one in order rely on that.

    The table may come from one of the `earlier` scripts.
    """
    scripts = [_ONLY_FOR_SQLITE.sub("", each) for each in (*earlier, script)]
    keys = {
        table: (found[1] or found[2]).split(", ")
        for table, columns in _TABLE.findall("".join(scripts))
        if (found := _PRIMARY_KEY.search(columns))
    }

    def with_key(index: re.Match[str]) -> str:
        return f"{index[1]}({', '.join(dict.fromkeys(index[3].split(', ') + keys.get(index[2], [])))})"

    indexed = _INDEX.sub(with_key, scripts[-1])
    return re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda word: _TYPES[word[0]], indexed)


@lru_cache(maxsize=1024)
def _numbered(sql: str, absent: frozenset[str]) -> tuple[str, list[tuple[str, bool]]]:
    numbers: dict[tuple[str, bool], int] = {}

    def spelled(piece: re.Match[str]) -> str:
        negation, is_list, name = piece[1] or "", bool(piece[2]), piece[3]
        if not name:
            return "JOIN" if piece[0] == "CROSS JOIN" else piece[0]
        value = "NULL" if name in absent else f"${numbers.setdefault((name, is_list), len(numbers) + 1)}"
        if is_list:
            return f"<> ALL({value})" if negation else f"= ANY({value})"
        return negation + value

    return _PIECE.sub(spelled, sql), list(numbers)


def _item(value: Any) -> str:
    if isinstance(value, str):
        return '"' + str(storable(value)).replace("\\", "\\\\").replace('"', '\\"') + '"'
    return "NULL" if value is None else str(value)
