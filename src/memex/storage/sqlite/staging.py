"""An export's rows in a scratch file, where the schema checks them and the migrations update them."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from memex.domain.errors import InvalidInputError, one_line
from memex.storage.database import Row, Transaction
from memex.storage.sqlite.database import SqliteDatabase
from memex.storage.sqlite.migrations import KNOWLEDGE_BASE

FORMAT = len(KNOWLEDGE_BASE.steps)

COLUMN_TYPES: dict[str, tuple[type, ...]] = {
    "TEXT": (str,),
    "INTEGER": (int,),
    "REAL": (float, int),
    "BLOB": (bytes,),
}


@contextmanager
def staged(version: int, rows: Iterable[tuple[str, str, Row]], folder: Path) -> Iterator[Transaction]:
    """Load exported rows into a scratch database, upgrade it, and yield a transaction on it.

    Each of `rows` is a place to name in messages, a table, and the row. The file lies in the private
    `folder`.
    """
    with tempfile.TemporaryDirectory(prefix="import-", dir=folder) as scratch:
        path = Path(scratch, "staged.db")
        exported_format = KNOWLEDGE_BASE._replace(steps=KNOWLEDGE_BASE.steps[:version])
        with closing(SqliteDatabase(path, exported_format)) as db, db.try_write() as tx:
            _fill(tx, rows)
        with closing(SqliteDatabase(path, KNOWLEDGE_BASE)) as db, db.try_write() as tx:
            yield tx


def _fill(tx: Transaction, rows: Iterable[tuple[str, str, Row]]) -> None:
    schema: dict[str, dict[str, tuple[type, ...]]] = {}
    for column in tx.rows(
        "SELECT t.name AS owner, c.name, c.type FROM pragma_table_list t, pragma_table_info(t.name) c"
        " WHERE t.type = 'table' AND t.schema = 'main' AND t.name NOT LIKE 'sqlite%'"
    ):
        schema.setdefault(column["owner"], {})[column["name"]] = (*COLUMN_TYPES[column["type"]], type(None))
    for place, table, row in rows:
        columns = schema.get(table, {})
        if row.keys() != columns.keys() or not all(type(row[name]) in columns[name] for name in row):
            raise InvalidInputError(f"{place}: this is no row of {table!r} in that format")
        try:
            tx.insert(table, [row])
        except (apsw.ConstraintError, OverflowError, UnicodeEncodeError) as error:
            raise InvalidInputError(f"{place}: the row does not fit the others ({one_line(error)})") from None
