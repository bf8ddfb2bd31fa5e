"""Sends a hook's request to a running server: one JSON request and one reply, each after its length."""

import json
import sys
from pathlib import Path
from typing import Any

from memex.domain.untrusted import Object, object_in
from memex.domain.version import VERSION

PROTOCOL = f"1/{VERSION}"
ADDRESS_FILE = "server"


def ask(hooks_folder: Path, seconds: float, **request: Any) -> Object | None:
    """Return the server's reply, or None if there is no server or anything goes wrong."""
    try:
        address = (hooks_folder / ADDRESS_FILE).read_bytes().decode()
        reply = _exchange(address, json.dumps(request | {"protocol": PROTOCOL}).encode(), seconds)
        answer = object_in(reply.decode())
    except (OSError, EOFError, ValueError):
        return None
    return answer if answer.get("protocol") == PROTOCOL and answer.get("ok") else None


if sys.platform == "win32":

    def _exchange(address: str, request: bytes, seconds: float) -> bytes:
        from multiprocessing.connection import Client

        with Client(address, "AF_PIPE") as pipe:
            pipe.send_bytes(request)
            return pipe.recv_bytes() if pipe.poll(seconds) else b""

else:

    def _exchange(address: str, request: bytes, seconds: float) -> bytes:
        import _socket  # `socket` spends milliseconds on enums, and `multiprocessing` far more.

        connection = _socket.socket(_socket.AF_UNIX)
        try:
            connection.settimeout(seconds)
            connection.connect(address)
            connection.sendall(len(request).to_bytes(4) + request)
            return b"".join(iter(lambda: connection.recv(65536), b""))[4:]
        finally:
            connection.close()
