"""Listening on a private socket, and answering hooks there. A lock chooses the one process that does."""

import json
import logging
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from memex.domain import limits
from memex.domain.filesystem import make_private_folder
from memex.domain.untrusted import Object, object_in
from memex.hooks.socket_client import ADDRESS_FILE, PROTOCOL

# The longest path of a socket that every system accepts.
_MAX_ADDRESS_BYTES = 100
_REQUEST_SECONDS = 2

log = logging.getLogger(__name__)


def listen(hooks_folder: Path, answer: Callable[[Object], Object]) -> ExitStack | None:
    """Answer hooks until the result is closed. Return None if another process already does."""
    return accept(hooks_folder, partial(_reply, answer=answer))


def accept(folder: Path, receive: Callable[[Any], None]) -> ExitStack | None:
    """Call `receive` in a thread for each connection, until the result is closed. Otherwise like `listen`."""
    make_private_folder(folder)
    with ExitStack() as cleanup:
        try:
            cleanup.enter_context(FileLock(folder / "server.lock", timeout=0, thread_local=False))
        except Timeout:
            return None
        address = _address(folder, cleanup)
        listener = Listener(address, backlog=16)
        cleanup.callback(_close_quietly, listener.close)
        (folder / ADDRESS_FILE).write_bytes(address.encode())
        cleanup.callback((folder / ADDRESS_FILE).unlink, missing_ok=True)
        threading.Thread(target=_accept, args=(listener, receive), name="memex-hooks", daemon=True).start()
        return cleanup.pop_all()


def _close_quietly(close: Callable[[], None]) -> None:
    with suppress(OSError):  # The socket was deleted with its knowledge base.
        close()


def _address(folder: Path, cleanup: ExitStack) -> str:
    """Return an address that only this user can reach. `cleanup` removes any folder made for it."""
    if sys.platform == "win32":  # Nobody else can take a name that they cannot guess.
        return rf"\\.\pipe\memex-{os.urandom(16).hex()}"
    folder.chmod(0o700)
    path = folder / "socket"
    if len(os.fsencode(path)) > _MAX_ADDRESS_BYTES:
        path = Path(tempfile.mkdtemp(prefix="memex-")) / "socket"
        cleanup.callback(shutil.rmtree, path.parent, ignore_errors=True)
    path.unlink(missing_ok=True)
    return str(path)


def _accept(listener: Listener, receive: Callable[[Any], None]) -> None:
    with suppress(OSError):
        while True:
            threading.Thread(target=receive, args=(listener.accept(),), daemon=True).start()


def _reply(caller: Any, answer: Callable[[Object], Object]) -> None:
    with caller, suppress(OSError, EOFError):  # The hook may have given up.
        received = caller.recv_bytes(limits.MIB) if caller.poll(_REQUEST_SECONDS) else b""
        request, reply = object_in(received.decode(errors="replace")), {}
        try:
            reply = answer(request) | {"ok": True} if request.get("protocol") == PROTOCOL else {}
        except Exception:
            log.warning("a hook could not be answered", exc_info=True)
        caller.send_bytes(json.dumps(reply | {"protocol": PROTOCOL}).encode())
