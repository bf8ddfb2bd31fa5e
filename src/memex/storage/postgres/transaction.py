"""SQL on one psycopg connection."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from psycopg import Cursor

from memex.storage.database import Condition, Row, Transaction
from memex.storage.postgres import dialect, hnsw, keywords
from memex.storage.postgres.pool import Connection
from memex.storage.postgres.server import Server

_ROWS_PER_FETCH = 500
_MIN_ROWS_TO_ANALYSE = 200


class PostgresTransaction(Transaction):
    shared = True

    def __init__(self, connection: Connection, server: Server, schema: str, inserted: Counter[str]) -> None:
        """`inserted` counts the rows added to each table, and is shared by the schema's transactions."""
        self.connection, self._server, self._inserted = connection, server, inserted
        # Each schema gets prepared statements of its own, which a change of search path would plan anew.
        self._label = f"/* {schema} */ "

    @property
    def machine(self) -> str:
        return self._server.machine

    @property
    def pgvector(self) -> str:
        return self._server.pgvector

    def rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        cursor = self._execute(sql, parameters)
        if not (result := cursor.pgresult) or not result.ntuples:
            return []
        names = [(result.fname(n) or b"").decode() for n in range(result.nfields)]
        return [dict(zip(names, values, strict=True)) for values in cursor.fetchall()]

    def tuples(self, sql: str, /, **parameters: Any) -> list[tuple[Any, ...]]:
        return self._execute(sql, parameters).fetchall()

    def column(self, sql: str, /, **parameters: Any) -> list[Any]:
        return [values[0] for values in self._execute(sql, parameters).fetchall()]

    def run(self, sql: str, /, **parameters: Any) -> int:
        return max(self._execute(sql, parameters).rowcount, 0)

    def script(self, sql: str) -> None:
        """Run several statements, without parameters."""
        self.connection.execute(sql, prepare=False)

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]], on_conflict: str = "") -> None:
        if not rows:
            return
        names = list(rows[0])
        marks = ", ".join(f"${n}" for n in range(1, len(names) + 1))
        ending = f" ON CONFLICT {on_conflict}" if on_conflict else ""
        statement = f"{self._label}INSERT INTO {table} ({', '.join(names)}) VALUES ({marks}){ending}"
        values = [[dialect.storable(row[name]) for name in names] for row in rows]
        if len(values) == 1:
            self.connection.execute(statement, values[0])
        else:
            self.connection.cursor().executemany(statement, values)
        self._analyse_if_grown(table, len(rows))

    def pages(self, table: str) -> Iterator[list[Row]]:
        """Yield a whole table in pages, without holding it in memory."""
        self.script(f"DECLARE whole NO SCROLL CURSOR FOR SELECT * FROM {table}")
        while (
            page := self.connection.execute(f"FETCH {_ROWS_PER_FETCH} FROM whole", prepare=False, binary=True)
        ).rowcount:
            names = [column.name for column in page.description or ()]
            yield [dict(zip(names, values, strict=True)) for values in page]
        self.script("CLOSE whole")

    def index_passages(self, keys: Sequence[int]) -> None:
        """Do nothing, since PostgreSQL keeps the index itself."""

    def unindex_passages(self, keys: Sequence[int]) -> None:
        """Do nothing, since PostgreSQL keeps the index itself."""

    def keyword_candidates(
        self, terms: Sequence[str | tuple[str, ...]], where: Condition, limit: int
    ) -> list[Row]:
        return keywords.candidates(self, terms, where, limit)

    def count_passages_with(self, term: str, after: int = 0) -> int:
        return keywords.count(self, term, after)

    def passages_with(self, terms: Sequence[str], after: int) -> list[Row]:
        return keywords.passages_with(self, terms, after)

    def hnsw_lags(self) -> bool:
        return hnsw.lags(self)

    def keyword_index_is_sound(self) -> bool:
        return bool(
            self.value("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass('passage_index')")
        )

    def rebuild_keyword_index(self) -> None:
        self.script(f"DROP INDEX IF EXISTS passage_index; {keywords.INDEX}")

    def _execute(self, sql: str, parameters: dict[str, Any]) -> Cursor[tuple[Any, ...]]:
        statement, values = dialect.bind(sql, parameters)
        return self.connection.execute(self._label + statement, values, binary=True)

    def _analyse_if_grown(self, table: str, rows: int) -> None:
        """Update a table's statistics when it has doubled.

        An import outgrows its query plans before autovacuum looks, and autovacuum cannot see uncommitted
        rows.
        """
        before = self._inserted[table]
        after = self._inserted[table] = before + rows
        if after < _MIN_ROWS_TO_ANALYSE or after.bit_length() == before.bit_length():
            return
        if after > 2 * self.value(
            "SELECT reltuples FROM pg_class WHERE oid = to_regclass(:name)", name=table
        ):
            self.script(f"ANALYZE (SKIP_LOCKED) {table}")
