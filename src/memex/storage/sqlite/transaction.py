"""SQL on one APSW connection."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import apsw

from memex.storage.database import Condition, Row, Transaction


class SqliteTransaction(Transaction):
    def __init__(self, connection: apsw.Connection) -> None:
        self.connection = connection

    def rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        cursor = self._execute(sql, parameters)
        try:
            names = [column[0] for column in cursor.get_description()]
        except apsw.ExecutionCompleteError:
            return []
        return [dict(zip(names, values, strict=True)) for values in cursor]

    def tuples(self, sql: str, /, **parameters: Any) -> list[tuple[Any, ...]]:
        return self._execute(sql, parameters).fetchall()

    def column(self, sql: str, /, **parameters: Any) -> list[Any]:
        return [values[0] for values in self._execute(sql, parameters)]

    def run(self, sql: str, /, **parameters: Any) -> int:
        self._execute(sql, parameters).fetchall()
        return self.connection.changes()

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]], on_conflict: str = "") -> None:
        if rows:
            self.connection.executemany(_insert_statement(table, tuple(rows[0]), on_conflict), rows)

    def index_passages(self, keys: Sequence[int]) -> None:
        self.run(
            "INSERT INTO passage_index (rowid, terms) SELECT key, terms FROM passages WHERE key IN :keys",
            keys=keys,
        )

    def unindex_passages(self, keys: Sequence[int]) -> None:
        self.run(
            "INSERT INTO passage_index (passage_index, rowid, terms)"
            " SELECT 'delete', key, terms FROM passages WHERE key IN :keys",
            keys=keys,
        )

    def keyword_candidates(
        self, terms: Sequence[str | tuple[str, ...]], where: Condition, limit: int
    ) -> list[Row]:
        """Sort the matches first, so that only as many are tested against the condition as it takes."""
        return self.rows(
            "SELECT e.key, e.owner_id FROM (SELECT rowid AS found, bm25(passage_index) AS score"
            " FROM passage_index WHERE passage_index MATCH :match ORDER BY score, found DESC LIMIT -1) AS m"
            f" CROSS JOIN entries e ON e.key = m.found WHERE {where.sql}"
            " ORDER BY m.score, m.found DESC LIMIT :limit",
            match=" OR ".join(map(_quoted, terms)),
            limit=limit,
            **where.parameters,
        )

    def count_passages_with(self, term: str, after: int = 0) -> int:
        sql = "SELECT count(*) FROM passage_index WHERE passage_index MATCH :match AND rowid > :after"
        return int(self.value(sql, match=_quoted(term), after=after))

    def passages_with(self, terms: Sequence[str], after: int) -> list[Row]:
        return self.rows(
            "SELECT p.key, p.length, p.terms FROM passage_index CROSS JOIN passages p"
            " ON p.key = passage_index.rowid"
            " WHERE passage_index MATCH :match AND passage_index.rowid > :after",
            match=" OR ".join(map(_quoted, terms)),
            after=after,
        )

    def keyword_index_is_sound(self) -> bool:
        try:
            self.run("INSERT INTO passage_index (passage_index, rank) VALUES ('integrity-check', 1)")
        except apsw.CorruptError:
            return False
        return True

    def rebuild_keyword_index(self) -> None:
        self.run("INSERT INTO passage_index (passage_index) VALUES ('rebuild')")

    def _execute(self, sql: str, parameters: dict[str, Any]) -> apsw.Cursor:
        statement, lists = _with_list_parameters(sql)
        return self.connection.execute(
            statement, parameters | {name: json.dumps(list(parameters[name])) for name in lists}
        )


@contextmanager
def begun(connection: apsw.Connection, begin: str) -> Iterator[SqliteTransaction]:
    """Begin a transaction, and commit it unless the block raises."""
    connection.execute(begin)
    try:
        yield SqliteTransaction(connection)
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


_LIST_PARAMETER = re.compile(r"\bIN :(\w+)")


@lru_cache(maxsize=512)
def _with_list_parameters(sql: str) -> tuple[str, list[str]]:
    """Rewrite `IN :name` to read a JSON list, and return the statement and those names.

    The statement is then the same, and stays prepared, whatever the length of the list.
    """
    return _LIST_PARAMETER.sub(r"IN (SELECT value FROM json_each(:\1))", sql), _LIST_PARAMETER.findall(sql)


@lru_cache(maxsize=128)
def _insert_statement(table: str, names: tuple[str, ...], on_conflict: str) -> str:
    values = ", ".join(f":{name}" for name in names)
    ending = f" ON CONFLICT {on_conflict}" if on_conflict else ""
    return f"INSERT INTO {table} ({', '.join(names)}) VALUES ({values}){ending}"


def _quoted(term: str | tuple[str, ...]) -> str:
    if isinstance(term, tuple):
        return f"({' AND '.join(map(_quoted, term))})"
    return '"' + term.replace('"', '""') + '"'
