"""`memex mcp`: the first server on a knowledge base does the work, and later ones relay their clients to it.

A relay loads neither the SDK nor the engine. When its host exits, is killed or falls silent, it finds the
next or takes over, and repeats the handshake and every call that has no answer yet.

Whole calls are passed on because sharing only the models would not do: the SDK and the engine take 80 MB.
"""

import gc
import json
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NoReturn

from memex.api import hosting
from memex.api.hosting import Host, Request
from memex.domain import times
from memex.domain.deferred import Deferred
from memex.domain.settings import Settings
from memex.domain.untrusted import Object, object_in
from memex.frontends.mcp import FIRST_TRIED_AT, check_tool_sets

if TYPE_CHECKING:
    from memex.api.hosting import Connection
    from memex.api.memex import Memex
    from memex.frontends.mcp import server
else:
    server = Deferred("frontends.mcp.server")

# Besides lines of JSON, a connection carries these. The host answers everything with `ALIVE` at once.
ALIVE, END, GO_AWAY = b"", b"\0", b"\1"
MAX_SILENT_SECONDS = 5
# A call that two hosts did not survive is not taken to a third.
_MAX_HOSTS_LOST = 2
# A host that is dying may still take a connection or two.
_MAX_HOSTS_UNHEARD = 10
_HANDSHAKE_ID = "memex-handshake"


def serve(settings: Settings, tool_sets: Sequence[str]) -> NoReturn:
    """Serve until the client closes its end. No database or model is opened before it is needed."""
    tool_sets = check_tool_sets(tool_sets)
    # With this key, the next host can go on with a call that was waiting for the user's answer.
    client = {"tools": tool_sets, "project": os.environ.get("CLAUDE_PROJECT_DIR"), "seal": os.urandom(32)}
    with closing(Host(settings, _serve_guest)) as host:
        # A wiki's agent is started with the environment of its own server.
        if "wiki" not in tool_sets and (other := host.find_other()):
            gc.enable()
            _relay(host, other, hosting.introduce(settings, **client))
        else:
            server.serve_editor(host.own(), settings, client)
    sys.stderr.flush()
    os._exit(0)  # Do not wait for a thread that is inside a model call: its job is back in the queue.


def _relay(host: Host, other: "Connection | None", introduction: bytes) -> None:
    """Carry the client to one host after another, and at last to a server in this process."""
    relay = Relay()
    while other:
        if (ending := relay.carry(other, introduction, MAX_SILENT_SECONDS)) == END:
            return
        other = host.find_other() if ending != GO_AWAY and relay.may_try_again() else None
    from multiprocessing.connection import Pipe

    (near, far), mx = Pipe(), host.own()

    def serve_here() -> None:
        with far:
            request = hosting.unpack(far.recv_bytes())
            Lines(far, host).serve(mx, request)

    threading.Thread(target=serve_here, daemon=True).start()
    relay.carry(near, introduction, sys.maxsize)


def _serve_guest(host: Host, request: Request, connection: "Connection") -> None:
    lines = Lines(connection, host)
    try:
        with host.open_for(request, "mcp", lambda: False, lines.send_away) as mx:
            lines.serve(mx, request)
    finally:
        lines.send_away()


class Lines:
    """The host's end of a relay, as the input and output of a server."""

    def __init__(self, connection: "Connection", host: Host) -> None:
        self._connection, self._host = connection, host
        self._lines, self._lock = SimpleQueue[str](), threading.Lock()
        self._is_over = False
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def serve(self, mx: "Memex", request: Request) -> None:
        try:
            server.serve_editor(mx, request["settings"], request, self)
            self._send(END, is_last=True)
        finally:
            self.send_away()

    def readline(self) -> str:
        return self._lines.get()

    def write(self, line: str) -> None:
        self._send(line.encode())

    def flush(self) -> None:
        """Do nothing, since each line is sent as it is written."""

    def send_away(self) -> None:
        """Have the relay do its own work, and wait until it has gone. It gets no more answers from here."""
        self._send(GO_AWAY, is_last=True)
        self._reader.join()

    def _send(self, message: bytes, is_last: bool = False) -> bool:
        with self._lock, suppress(OSError):
            if not (self._is_over or self._host.is_closing):
                self._is_over = is_last
                self._connection.send_bytes(message)
                return True
        return False

    def _read(self) -> None:
        with suppress(OSError, EOFError):
            while True:
                message = self._connection.recv_bytes()
                # Sending fails if the relay gave up while this process was stopped, and took its calls along.
                if self._send(ALIVE) and message:
                    self._lines.put("" if message == END else message.decode(errors="replace"))
        with self._lock:
            self._is_over = True
        self._lines.put("")


class Relay:
    """Passes lines between the client and a host, and keeps what the next host would have to be told."""

    def __init__(self) -> None:
        # As the SDK does, keep the client's streams from whatever else in this process reads or prints.
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        # How many hosts in a row died before answering any call, and how many before saying anything.
        self._hosts_lost = self._hosts_unheard = 0
        self._handshake: list[Object] = []
        self._unanswered: dict[str, bytes] = {}
        # The host's own requests get new ids, so that an answer never reaches another host's question.
        self._questions: dict[str, Any] = {}
        self._has_ended = False
        self._outbox, self._lock = SimpleQueue[bytes | None](), threading.Lock()
        threading.Thread(target=self._read_client, daemon=True).start()

    def carry(self, host: "Connection", introduction: bytes, max_silent_seconds: int) -> bytes | None:
        """Relay to one host. Return `END` if all is done, `GO_AWAY` to do without, or None if it died."""
        with self._lock:
            self._outbox, self._questions = SimpleQueue(), {}
            for message in (introduction, *self._for_a_new_host()):
                self._outbox.put(message)
        threading.Thread(target=_send_all, args=(self._outbox, host), daemon=True).start()
        silent_seconds = 0
        self._hosts_unheard += 1
        with host:
            try:
                while silent_seconds < max_silent_seconds:
                    if host.poll(1):
                        if (message := host.recv_bytes()) in (END, GO_AWAY):
                            return message
                        silent_seconds = self._hosts_unheard = 0
                        self._pass_to_client(message)
                    elif self._unanswered or self._has_ended:
                        silent_seconds += 1
                        self._outbox.put(ALIVE)
            except (OSError, EOFError):
                self._hosts_lost += 0 if self._hosts_unheard else 1
                return None
            finally:
                self._outbox.put(None)
        return GO_AWAY

    def may_try_again(self) -> bool:
        return self._hosts_lost < _MAX_HOSTS_LOST and self._hosts_unheard < _MAX_HOSTS_UNHEARD

    def _for_a_new_host(self) -> Iterator[bytes]:
        for message in self._handshake:
            if "id" not in message:
                yield _line(message)
            elif self._unanswered.get(_key(message["id"])) != _line(message):
                yield _line(message | {"id": _HANDSHAKE_ID})
        yield from self._unanswered.values()
        yield END if self._has_ended else ALIVE

    def _read_client(self) -> None:
        with suppress(OSError):
            for line in self._input:
                with self._lock:
                    if passed := self._note(object_in(line.decode(errors="replace").lstrip()), line):
                        self._outbox.put(passed)
        with self._lock:
            self._has_ended = True
            self._outbox.put(END)

    def _note(self, message: Object, line: bytes) -> bytes | None:
        """Keep track of a message from the client, and return what the host is to get of it."""
        method = message.get("method")
        if method in ("initialize", "notifications/initialized"):
            self._handshake.append(message)
            line = _line(message)
        if method and message.get("id") is not None:
            self._unanswered[_key(message["id"])] = _as_retry(message) if method == "tools/call" else line
        elif cancelled := _cancelled_by(message):
            self._unanswered.pop(_key(cancelled["requestId"]), None)
        elif not method and isinstance(asked := message.get("id"), str) and asked.startswith("memex-"):
            return _line(message | {"id": self._questions.pop(asked)}) if asked in self._questions else None
        return line

    def _pass_to_client(self, line: bytes) -> None:
        message = object_in(line.decode())
        with self._lock:
            if message.get("id") == _HANDSHAKE_ID:
                return
            if "method" in message and "id" in message:
                self._questions[asked := f"memex-{os.urandom(8).hex()}"] = message["id"]
                line = _line(message | {"id": asked})
            elif cancelled := _cancelled_by(message):
                for asked in [
                    asked for asked, own in self._questions.items() if own == cancelled["requestId"]
                ]:
                    line = _line(message | {"params": cancelled | {"requestId": asked}})
            elif "id" in message:
                self._unanswered.pop(_key(message["id"]), None)
            if "id" in message or not self._unanswered:
                self._hosts_lost = 0
        with suppress(OSError):  # The client has gone, and its input ends too.
            self._output.write(line)
            self._output.flush()


def _send_all(outbox: "SimpleQueue[bytes | None]", host: "Connection") -> None:
    """Send in a thread of its own, since a host that is stopped takes no long message."""
    with suppress(OSError, TypeError):  # The second is raised by a connection that is closed in mid-message.
        while (message := outbox.get()) is not None:
            host.send_bytes(message)


def _as_retry(call: Object) -> bytes:
    """Return a call as the next host would get it, which says when it was first made."""
    given = object_in(call.get("params"))
    meta = object_in(given.get("_meta")) | {FIRST_TRIED_AT: times.now()}
    return _line(call | {"params": given | {"_meta": meta}})


def _cancelled_by(message: Object) -> Object | None:
    """Return the parameters of a message that cancels a request."""
    given = message.get("params") if message.get("method") == "notifications/cancelled" else None
    return given if isinstance(given, dict) and "requestId" in given else None


def _key(request_id: object) -> str:
    return json.dumps(request_id)


def _line(message: Object) -> bytes:
    return json.dumps(message).encode() + b"\n"
