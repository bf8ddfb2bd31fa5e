"""Looking into PostgreSQL past Memex. The suite on SQLite loads this too, so psycopg is imported late."""

import secrets
from contextlib import contextmanager
from urllib.parse import urlsplit


def connect(url):
    import psycopg

    return psycopg.connect(url, autocommit=True)


@contextmanager
def new_database(server_url, options=""):
    name = f"memex_test_{secrets.token_hex(6)}"
    with connect(server_url) as admin:
        admin.execute(f"CREATE DATABASE {name} {options}")
    try:
        yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
    finally:
        with connect(server_url) as admin:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def sql(url, kb_id, statement):
    """Foreign keys are off, as they are on a bare connection to SQLite."""
    with connect(url) as connection:
        live = "SELECT name FROM memex_control.schemas WHERE kb_id = %s AND trashed_at IS NULL"
        [(schema,)] = connection.execute(live, [kb_id])
        connection.execute(f"SET search_path = {schema}; SET session_replication_role = replica")
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def holding(url, text):
    """The knowledge bases with the text in some row."""
    search = "SELECT '{}' FROM {} AS whole WHERE strpos(lower(whole::text), lower(%(text)s)) > 0"
    return [kb_id for (kb_id,) in _of_every_table(url, search, text=text)]


def versions(url):
    """It changes with any write, even of the same values."""
    return _of_every_table(url, "SELECT '{0} {1}', xmin::text, ctid::text FROM {1}")


def _of_every_table(url, query, **parameters):
    with connect(url) as connection:
        if not connection.execute("SELECT to_regclass('memex_control.schemas')").fetchone()[0]:
            return []
        tables = connection.execute(
            "SELECT COALESCE(kb_id, 'control'), schemaname || '.' || tablename FROM memex_control.schemas"
            " JOIN pg_tables ON schemaname = name"
        )
        return sorted(connection.execute(" UNION ".join(query.format(*each) for each in tables), parameters))
