"""The connections of one process to one database, which all of its knowledge bases share.

psycopg's own pool connects in the background, so a caller would wait out a timeout and never learn the cause.
This one connects in the caller's thread, and so answers at once while the server is away.
"""

import os
import select
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import adapt, conninfo, pq
from psycopg.abc import Buffer
from psycopg.types import numeric, string

from memex.domain import db_urls
from memex.domain.errors import BusyError, InvalidInputError
from memex.storage import refusals
from memex.storage.postgres import failures
from memex.storage.postgres.dialect import Array, Packed

Connection = psycopg.Connection[tuple[Any, ...]]

_MAX_IDLE = 8
_MAX_PREPARED = 512
# The URL and libpq's variables override these. They bound the wait for a server that has silently gone.
_DEFAULTS = {
    "fallback_application_name": "memex",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_CONNECT_SECONDS = 5
# Memex's queries are written for its indexes, and a plan that was made while a table was small is kept.
# The keepalives free the write lock when the machine that has it vanishes.
_SESSION = (
    "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off;"
    " SET random_page_cost = 1.1; SET max_parallel_workers_per_gather = 0;"
    " SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;"
    " SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
)


class Pool:
    def __init__(self, url: str) -> None:
        self.name = db_urls.without_password(url)
        try:
            given = conninfo.conninfo_to_dict(url)
        except (psycopg.Error, ValueError):  # Its message would quote the URL.
            raise InvalidInputError(
                f"the database URL has an unknown parameter, a space or a stray %; write it as {db_urls.FORM}"
            ) from None
        timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", _CONNECT_SECONDS)}
        self._options: dict[str, Any] = {**_DEFAULTS, **timeout, **given, "client_encoding": "UTF8"}
        self._idle: list[Connection] = []
        self._lock = threading.Lock()
        self._closed = False

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """Yield a connection that nothing else is using, and translate its errors.

        It begins no transaction.
        """
        connection = self._take() or self._connect()
        try:
            yield connection
        except psycopg.Error as error:
            raise failures.of_statement(error, self.name, connection.broken) from error
        finally:
            self._release(connection)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _take(self) -> Connection | None:
        while True:
            with self._lock:
                if self._closed:
                    raise refusals.closed()
                if not self._idle:
                    return None
                connection = self._idle.pop()
            if not _was_hung_up(connection):
                return connection
            connection.close()

    def _connect(self) -> Connection:
        try:
            connection = psycopg.connect(
                autocommit=True, cursor_factory=psycopg.RawCursor, prepare_threshold=1, **self._options
            )
        except (psycopg.Error, UnicodeError) as error:
            raise failures.of_connecting(error, self.name) from None
        connection.prepared_max = _MAX_PREPARED
        connection.adapters.register_dumper(int, numeric.Int8BinaryDumper)
        connection.adapters.register_dumper(str, string.StrBinaryDumper)
        connection.adapters.register_dumper(Array, _ArrayDumper)
        connection.adapters.register_dumper(Packed, _PackedDumper)
        connection.adapters.register_loader("numeric", _NumberLoader)
        try:
            connection.execute(_SESSION, prepare=False)
        except psycopg.Error as error:
            connection.close()
            raise BusyError(str(failures.of_connecting(error, self.name))) from None
        return connection

    def _release(self, connection: Connection) -> None:
        with self._lock:
            is_clean = connection.info.transaction_status == pq.TransactionStatus.IDLE
            if is_clean and not self._closed and len(self._idle) < _MAX_IDLE:
                self._idle.append(connection)
                return
        connection.close()


def _was_hung_up(connection: Connection) -> bool:
    """Return whether the server has closed an idle connection, which otherwise has nothing to read."""
    if sys.platform == "win32":  # It has no `poll`. Elsewhere `select` fails for a high descriptor.
        return bool(select.select([connection], [], [], 0)[0])
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


class _ArrayDumper(adapt.Dumper):
    def dump(self, obj: Array) -> bytes:
        return obj.encode()


class _PackedDumper(adapt.Dumper):
    format = pq.Format.BINARY

    def dump(self, obj: Packed) -> bytes:
        return obj


class _NumberLoader(numeric.NumericBinaryLoader):
    """Makes `sum` and `avg` give an int or a float, as they do on SQLite."""

    def load(self, data: Buffer) -> Any:
        number = super().load(data)
        return int(number) if number.as_tuple().exponent == 0 else float(number)
