"""Reaching a running server. A hook sends one JSON request and gets one reply, each after its length."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from memex.domain.untrusted import Object, object_in
from memex.domain.version import VERSION

if TYPE_CHECKING:
    from multiprocessing import connection as connections

    if sys.platform == "win32":
        Connection = connections.PipeConnection[Any, Any]
    else:
        Connection = connections.Connection[Any, Any]

# A server goes on running while Memex is upgraded, so raise the number when a request changes.
PROTOCOL = f"2/{VERSION}"
ADDRESS_FILE = "server"


def ask(hooks_folder: Path, seconds: float, **request: Any) -> Object | None:
    """Return the server's reply, or None if there is no server or anything goes wrong."""
    try:
        reply = exchange(hooks_folder, json.dumps(request | {"protocol": PROTOCOL}).encode(), seconds)
        answer = object_in(reply.decode())
    except (OSError, EOFError, ValueError):
        return None
    return answer if answer.get("protocol") == PROTOCOL and answer.get("ok") else None


if sys.platform == "win32":

    def connect(folder: Path, seconds: float) -> "Connection":
        """Return a connection to the server that has left its address in a folder."""
        from multiprocessing.connection import Client

        return cast("Connection", Client((folder / ADDRESS_FILE).read_bytes().decode(), "AF_PIPE"))

    def exchange(folder: Path, request: bytes, seconds: float) -> bytes:
        """Send one message, and return the reply."""
        with connect(folder, seconds) as pipe:
            pipe.send_bytes(request)
            return pipe.recv_bytes() if pipe.poll(seconds) else b""

else:

    def connect(folder: Path, seconds: float) -> "Connection":
        """Return a connection to the server that has left its address in a folder."""
        from multiprocessing.connection import Connection

        connection = _open_socket(folder, seconds)
        connection.settimeout(None)
        return Connection(connection.detach())

    def exchange(folder: Path, request: bytes, seconds: float) -> bytes:
        """Send one message, and return the reply."""
        connection = _open_socket(folder, seconds)
        try:
            connection.sendall(len(request).to_bytes(4) + request)
            return b"".join(iter(lambda: connection.recv(65536), b""))[4:]
        finally:
            connection.close()

    def _open_socket(folder: Path, seconds: float) -> Any:
        address = (folder / ADDRESS_FILE).read_bytes().decode()
        # The address of a server that was killed may be in the temporary folder, for anyone to take.
        if os.stat(address).st_uid != os.geteuid():  # noqa: PTH116
            raise PermissionError(f"{address} is another user's")
        import _socket  # `socket` spends milliseconds on enums, and `multiprocessing` far more.

        connection = _socket.socket(_socket.AF_UNIX)
        try:
            connection.settimeout(seconds)
            connection.connect(address)
        except OSError:
            connection.close()
            raise
        return connection
