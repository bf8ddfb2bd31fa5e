"""Bringing a schema to this release's format. The catalog says which format each has."""

import psycopg

from memex.storage import refusals, schema
from memex.storage.postgres import dialect, hnsw, keywords
from memex.storage.postgres.server import CATALOG, CONTROL, MIGRATING
from memex.storage.postgres.transaction import PostgresTransaction


def steps_of(name: str) -> list[str]:
    return list(schema.CONTROL if name == CONTROL else schema.KNOWLEDGE_BASE)


def refuse_newer(found: int, name: str, label: str) -> None:
    if found > len(steps_of(name)):
        raise refusals.newer_format(label, found, len(steps_of(name)))


def migrate(tx: PostgresTransaction, name: str, label: str) -> None:
    """Run the missing steps in the caller's transaction, whose search path is the schema."""
    tx.run(MIGRATING, name=name)
    found = tx.value(f"SELECT format FROM {CATALOG} WHERE name = :name FOR UPDATE", name=name)
    refuse_newer(found, name, label)  # Another process may have migrated meanwhile.
    scripts = list(map(schema.text_of, steps_of(name)))
    for number, script in enumerate(scripts[found:], found + 1):
        try:
            tx.script(dialect.ddl(script, scripts[: number - 1]))
            schema.finish(steps_of(name)[number - 1], tx)
            if number == 1 and name != CONTROL:
                tx.script(f"{keywords.INDEX}; {hnsw.TABLE.format(pgvector=tx.pgvector)}")
        except (psycopg.ProgrammingError, psycopg.IntegrityError, psycopg.DataError) as error:
            raise refusals.failed_migration(label, number, error) from error
        tx.run(f"UPDATE {CATALOG} SET format = :number WHERE name = :name", name=name, number=number)
