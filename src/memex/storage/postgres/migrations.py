"""Bringing a schema to this release's format. The catalog says which format each has."""

import psycopg

from memex.domain.errors import StorageError, one_line
from memex.storage import schema
from memex.storage.postgres import dialect, hnsw, keywords
from memex.storage.postgres.server import CATALOG, CONTROL, MIGRATING
from memex.storage.postgres.transaction import PostgresTransaction


def steps_of(name: str) -> list[str]:
    return list(schema.CONTROL if name == CONTROL else schema.KNOWLEDGE_BASE)


def refuse_newer(found: int, name: str, described: str) -> None:
    if found > len(steps_of(name)):
        raise StorageError(
            f"{described} has format {found}, from a newer Memex, and this one reads up to "
            f"{len(steps_of(name))}; upgrade with: pip install --upgrade memex-memory"
        )


def migrate(tx: PostgresTransaction, name: str, described: str) -> None:
    """Run the missing steps in the caller's transaction, whose search path is the schema."""
    tx.run(MIGRATING, name=name)
    found = tx.value(f"SELECT format FROM {CATALOG} WHERE name = :name FOR UPDATE", name=name)
    refuse_newer(found, name, described)  # Another process may have migrated meanwhile.
    for number, script in enumerate(steps_of(name)[found:], found + 1):
        try:
            tx.script(dialect.ddl(schema.text_of(script)))
            if number == 1 and name != CONTROL:
                tx.script(f"{keywords.INDEX}; {hnsw.TABLE.format(pgvector=tx.pgvector)}")
        except (psycopg.ProgrammingError, psycopg.IntegrityError, psycopg.DataError) as error:
            raise StorageError(
                f"bringing {described} to format {number} failed and was rolled back, "
                f"so it is unchanged: {one_line(error)}"
            ) from error
        tx.run(f"UPDATE {CATALOG} SET format = :number WHERE name = :name", name=name, number=number)
