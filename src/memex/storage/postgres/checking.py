"""Finding what a careless restore or a failed REINDEX can leave wrong. PostgreSQL checks its own pages."""

from collections.abc import Iterator

from memex.storage import schema
from memex.storage.database import Transaction

FROM_TABLES = "FROM pg_class WHERE relnamespace = to_regnamespace(:name) AND relkind = 'r'"

_INVALID_INDEXES = (
    "SELECT indexrelid::regclass::text FROM pg_index"
    f" WHERE NOT indisvalid AND indrelid IN (SELECT oid {FROM_TABLES})"
)
_FOREIGN_KEYS = (
    "SELECT conrelid::regclass::text AS child, c.attname AS reference, confrelid::regclass::text AS parent,"
    " p.attname AS key FROM pg_constraint"
    " JOIN pg_attribute c ON c.attrelid = conrelid AND c.attnum = conkey[1]"
    " JOIN pg_attribute p ON p.attrelid = confrelid AND p.attnum = confkey[1]"
    " WHERE contype = 'f' AND connamespace = to_regnamespace(:name)"
)
_ANY_ORPHAN = (
    "SELECT 1 FROM {child} c WHERE c.{reference} IS NOT NULL"
    " AND NOT EXISTS (SELECT 1 FROM {parent} p WHERE p.{key} = c.{reference}) LIMIT 1"
)


def faults(tx: Transaction, name: str) -> Iterator[str]:
    """Yield the missing tables, invalid indexes and broken foreign keys of a schema."""
    present = tx.column(f"SELECT relname {FROM_TABLES}", name=name)
    yield from (f"the table {table} is missing" for table in schema.tables() if table not in present)
    yield from (f"the index {index} is invalid" for index in tx.column(_INVALID_INDEXES, name=name))
    for key in tx.rows(_FOREIGN_KEYS, name=name):
        if tx.value(_ANY_ORPHAN.format(**key)):
            yield f"a row of {key['child']} has lost its owner"
