"""Dry runs of a write."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from memex.storage.database import Database, Transaction


class _DryRunError(Exception):
    pass


@contextmanager
def write_or_rehearse(db: Database, dry_run: bool) -> Iterator[Transaction]:
    """Open a write that is rolled back if `dry_run`, so that a dry run meets every check of a real one."""
    with suppress(_DryRunError), db.write() as tx:
        yield tx
        if dry_run:
            raise _DryRunError
