"""A dry run that is the real transaction, undone, and so meets every check that the real one would."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from memex.storage.database import Database, Transaction


class _RehearsedError(Exception):
    pass


@contextmanager
def write_or_rehearse(db: Database, dry_run: bool) -> Iterator[Transaction]:
    with suppress(_RehearsedError), db.write() as tx:
        yield tx
        if dry_run:
            raise _RehearsedError
