"""What is particular to PostgreSQL: connections, locking, DDL types, and the keyword and vector indexes."""

from memex.domain.errors import StorageError

try:
    import psycopg  # noqa: F401
except ImportError:
    raise StorageError(
        "PostgreSQL needs the postgres extra; run: pip install 'memex-memory[postgres]'"
    ) from None
