"""The shared daemon's Unix socket, on which the kernel says who is calling."""

import asyncio
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uvicorn.protocols.http.h11_impl import H11Protocol

from memex.domain.errors import InvalidInputError, one_line
from memex.frontends.http.guards import PEER, Receive, Scope, Send

# macOS and the BSDs: the level, the option, and the size of its `struct xucred`.
_LOCAL_PEERCRED = (0, 1, 76)


class PeerProtocol(H11Protocol):
    """Puts the uid of a connection's other end into each of its requests."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        uid, app = _peer_uid(transport.get_extra_info("socket")), self.app

        async def with_peer(scope: Scope, receive: Receive, send: Send) -> None:
            scope[PEER] = uid
            await app(scope, receive, send)

        self.app = with_peer


@contextmanager
def listen_on_unix_socket(path: Path) -> Iterator[socket.socket]:
    """Listen on a Unix socket, and remove it afterwards.

    Every user may connect. To admit fewer, put it in a folder that only they can enter.
    """
    if sys.platform == "win32":
        raise InvalidInputError("--socket needs Linux or macOS")
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            _remove_stale_socket(path, listener.family)
            listener.bind(str(path))
            path.chmod(0o666)
            listener.listen()
        except OSError as error:
            raise InvalidInputError(f"cannot listen on {path}: {error.strerror or one_line(error)}") from None
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)


def _remove_stale_socket(path: Path, family: socket.AddressFamily) -> None:
    """Remove a socket that a dead daemon left behind. Anything else at the path stays."""
    if path.is_socket():
        with socket.socket(family) as probe:
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:
                path.unlink()


def _peer_uid(connection: socket.socket) -> int | None:
    """Return the uid at the other end of a connection, or None if the system does not say."""
    try:
        if sys.platform == "linux":
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        else:
            credentials = connection.getsockopt(*_LOCAL_PEERCRED)
        return int(struct.unpack_from("II", credentials)[1])  # It is the second field of either.
    except (OSError, struct.error):
        return None
