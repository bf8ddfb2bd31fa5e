"""Translating psycopg's errors into one line that says what to do. `name` is the URL without its password."""

import re

import psycopg
from psycopg import errors

from memex.domain.errors import BusyError, InvalidInputError, MemexError, StorageError, one_line
from memex.storage import refusals

# libpq gives no code for a failed connection, so the words decide. Any other cause may be temporary.
_PERMANENT_HINTS = {
    "password": "correct the user and password in the URL, PGPASSWORD or ~/.pgpass",
    'database ".*" does not exist': "correct the URL, or make the database with createdb",
    'role ".*" does not exist|not permitted to log in': "correct the user in the URL",
    "pg_hba.conf|permission denied|authentication failed": "ask the server's administrator for access",
    "certificate|does not support SSL": "correct sslmode and sslrootcert in the URL",
    "invalid .*(value|number)|bad value": "correct the URL",
}
_TRANSIENT_HINT = "check the host and port, and that PostgreSQL is running"


def of_connecting(error: Exception, name: str) -> MemexError:
    """Translate a failure to connect. It is a `BusyError` if trying again may help."""
    cause = re.sub(r"^.*(?:failed|is bad): +(?:FATAL: +)?", "", one_line(error)).rstrip(".")
    for words, hint in _PERMANENT_HINTS.items():
        if re.search(words, cause):
            return StorageError(f"cannot connect to {name}: {cause}; {hint}")
    hint = "raise max_connections, or try again" if re.search("too many|slots", cause) else _TRANSIENT_HINT
    return BusyError(f"cannot connect to {name}: {cause}; {hint}")


def of_statement(error: psycopg.Error, name: str, is_broken: bool) -> MemexError:
    """Translate the failure of a statement."""
    cause = error.diag.message_primary or one_line(error)
    if is_broken:
        return BusyError(f"the connection to {name} was lost; try again when PostgreSQL is back")
    match error:
        case errors.LockNotAvailable() | errors.DeadlockDetected() | errors.SerializationFailure():
            return refusals.locked(name)
        case errors.ProgramLimitExceeded():
            return InvalidInputError(
                "a uri, thread, tag or name is longer than the 2,600 bytes that PostgreSQL can index;"
                " shorten it"
            )
        case errors.DiskFull():
            return StorageError(f"{name} cannot grow because the server's disk is full; free some space")
        case errors.InsufficientPrivilege():
            return StorageError(
                f"{name}: {cause}; connect as the role that owns Memex's schemas and may create more"
            )
        case errors.ReadOnlySqlTransaction():
            return BusyError(f"{name} is read-only; name the primary server in the URL")
    return StorageError(f"{name} failed: {cause}")
