"""Translating Memex's SQL for PostgreSQL. Only spelling is changed: a query that needs more is rewritten."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

_TOKEN = re.compile(r"'[^']*'|::|\bCROSS JOIN\b|(\bNOT )?(\bIN )?:(\w+)")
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
        return cls("{" + ",".join(map(_array_item, items)) + "}")


class Packed(bytes):
    """A value in the binary form of its type, which the statement names."""


def bind(sql: str, parameters: dict[str, Any]) -> tuple[str, list[Any]]:
    """Turn a statement with named parameters into one with numbered parameters, and its values.

    None is written out as NULL, since PostgreSQL cannot always tell the type of a null parameter.
    """
    absent = frozenset(name for name, value in parameters.items() if value is None)
    statement, names = _numbered(sql, absent)
    return statement, [
        Array.of(parameters[n]) if is_list else storable(parameters[n]) for n, is_list in names
    ]


def storable(value: Any) -> Any:
    """Return a value as PostgreSQL can store it: a boolean as an integer, and text without NUL.

    What people write never holds NUL, but a model's answer may.
    """
    if isinstance(value, str):
        return value.replace("\0", "\ufffd") if "\0" in value else value
    return int(value) if isinstance(value, bool) else value


def ddl(script: str, earlier: Sequence[str]) -> str:
    """Translate a schema script, and add the table's primary key to the end of each index.

    Every SQLite index ends so, and queries that read one in order rely on it. The table may come from one of
    the `earlier` scripts.
    """
    scripts = [_ONLY_FOR_SQLITE.sub("", text) for text in (*earlier, script)]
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
    """Return the statement, and for each number its parameter's name and whether that is a list."""
    numbers: dict[tuple[str, bool], int] = {}

    def spelled(token: re.Match[str]) -> str:
        negation, is_list, name = token[1] or "", bool(token[2]), token[3]
        if not name:
            return "JOIN" if token[0] == "CROSS JOIN" else token[0]
        value = "NULL" if name in absent else f"${numbers.setdefault((name, is_list), len(numbers) + 1)}"
        if is_list:
            return f"<> ALL({value})" if negation else f"= ANY({value})"
        return negation + value

    return _TOKEN.sub(spelled, sql), list(numbers)


def _array_item(value: Any) -> str:
    if isinstance(value, str):
        return '"' + str(storable(value)).replace("\\", "\\\\").replace('"', '\\"') + '"'
    return "NULL" if value is None else str(value)
