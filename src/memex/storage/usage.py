"""Recording that records were used or listed."""

from collections.abc import Collection
from contextlib import suppress

from memex.domain import times
from memex.domain.errors import MemexError
from memex.domain.names import id_in
from memex.storage.database import Database, Transaction

OWNER_TABLES = ("sources", "facts")


def use(tx: Transaction, ids: Collection[str]) -> None:
    """Count a use of each record: a read, an injection or a citation."""
    for table in OWNER_TABLES:
        sql = f"UPDATE {table} SET uses = uses + 1, used_at = :now WHERE id IN :ids AND archived_at IS NULL"
        tx.run(sql, ids=ids, now=times.now())


def note_use(db: Database, addresses: Collection[str]) -> None:
    """Count a use of each address, unless that would mean waiting for a writer."""
    if addresses:
        with suppress(MemexError), db.try_write() as tx:
            use(tx, list(map(id_in, addresses)))


def listed(tx: Transaction, ids: Collection[str]) -> None:
    """Record that records were listed. It is written at most once a day, so most searches write nothing."""
    now = times.now()
    for table in OWNER_TABLES:
        sql = f"UPDATE {table} SET listed_at = :now WHERE id IN :ids AND COALESCE(listed_at, 0) < :stale"
        tx.run(sql, ids=ids, now=now, stale=now - times.DAY)
