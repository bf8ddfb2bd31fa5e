"""The errors that both adapters raise. `place` names a file, or a knowledge base on a server."""

from memex.domain.errors import BusyError, NotFoundError, StorageError, one_line


class DamagedError(StorageError):
    """A database file is damaged, and `doctor --repair` can salvage it."""


def closed() -> StorageError:
    return StorageError("this Memex is closed; open it again with memex.open()")


def only_for_reading() -> StorageError:
    return StorageError("this Memex was opened only for reading")


def locked(place: object) -> BusyError:
    return BusyError(f"{place} is locked by another process; try again when that has finished")


def gone(place: object) -> NotFoundError:
    return NotFoundError(f"{place} was deleted or replaced while it was open; open it again")


def damaged(place: object) -> StorageError:
    return DamagedError(f"{place} is damaged; run: memex doctor --repair")


def unreadable(place: object) -> StorageError:
    return DamagedError(f"{place} is not a Memex database, or is damaged; run: memex doctor --repair")


def emptied(place: object) -> StorageError:
    return DamagedError(f"{place} is empty, so it has been damaged; run: memex doctor --repair")


def older_format(place: object) -> StorageError:
    return StorageError(f"{place} has an older format; to upgrade it, run: memex status")


def newer_format(place: object, found: int, known: int) -> StorageError:
    return StorageError(
        f"{place} has format {found}, from a newer Memex, and this one reads up to {known};"
        " upgrade with: pip install --upgrade memex-memory"
    )


def upgraded_meanwhile(place: object) -> StorageError:
    return StorageError(f"a newer Memex has upgraded {place}; upgrade this one and restart it")


def failed_migration(place: object, number: int, cause: Exception) -> StorageError:
    return StorageError(
        f"bringing {place} to format {number} failed and was rolled back,"
        f" so it is unchanged: {one_line(cause)}"
    )
