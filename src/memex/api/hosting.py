"""One editor's server works for the others and for `memex search`, so that only it holds the models.

That server is the *host*, and a process that it works for is a *guest*. Each guest gets a `Memex` of its own
in the host, with its own settings and directory. What belongs to a whole process, such as the installation
and the time zone, is hashed into the place of the host's socket: so only processes that agree on it meet.

A guest loads this module instead of the engine, so its imports stay light.
"""

import io
import logging
import os
import pickle
import platform
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memex.domain import limits, setting_files
from memex.domain.errors import MemexError
from memex.domain.names import digest
from memex.domain.settings import Settings
from memex.domain.version import VERSION
from memex.hooks import socket_client

if TYPE_CHECKING:
    from memex.api.memex import Memex
    from memex.domain.results import SearchResult
    from memex.hooks.socket_client import Connection as Connection

# After this long, a command searches by itself.
SEARCH_SECONDS = 2.0
_CONNECT_SECONDS = 2.0
_SECONDS_BETWEEN_TRIES = 0.05

_PROCESS_SETTINGS = (
    "kb model threads gpu disable_semantic vector_index hnsw_m hnsw_ef_construction hnsw_ef_search log"
)
_PROCESS_VARIABLES = r"TZ|TZDIR|HOME|USERPROFILE|XDG_CACHE_HOME|PG[A-Z]+"
# Those that say how a provider or the web is reached, or as whom and where the user's agent is logged in.
_PROVIDER_VARIABLES = (
    r"(?i).*_(API_KEY|ENDPOINT|PROXY|BASE_URL|O?AUTH_TOKEN)|(OLLAMA|GOOGLE|SSL_CERT|CLAUDE_CODE_USE)_.*"
    r"|CLAUDE_CONFIG_DIR|CODEX_HOME|GEMINI_CLI_HOME"
)

Request = dict[str, Any]
Found = tuple["SearchResult", list[str]]

log = logging.getLogger(__name__)


def host_folder(settings: Settings) -> Path:
    """Return the folder of the host that may work for this process."""
    package = Path(__file__).parents[1]
    installation = platform.node(), sys.prefix, VERSION, package, package.stat().st_mtime_ns
    named = [getattr(settings, name) for name in _PROCESS_SETTINGS.split()]
    model_folder = os.path.isdir(settings.model) and Path(settings.model).absolute()  # noqa: PTH112
    places = settings.db_place, _with_whole_paths(settings).models, model_folder
    zone = time.tzname, time.timezone, time.altzone
    same = installation, named, places, zone, _hash_of_variables(_PROCESS_VARIABLES)
    return settings.home / "hosts" / digest(ascii(same))[:16]


def _with_whole_paths(settings: Settings) -> Settings:
    models = settings.models and str(setting_files.path_of(settings.models))
    return replace(settings, db=settings.db and settings.db_place, models=models)


def _hash_of_variables(pattern: str) -> str:
    return digest(ascii(sorted(item for item in os.environ.items() if re.fullmatch(pattern, item[0]))))


def introduce(settings: Settings, **details: object) -> bytes:
    """Return a guest's first message: where and how it works, and the `details` of what it wants."""
    place = {"cwd": Path.cwd(), "inode": Path().stat().st_ino}
    keys = _hash_of_variables(_PROVIDER_VARIABLES)
    return pickle.dumps(details | place | {"settings": _with_whole_paths(settings), "keys": keys})


class _Records(pickle.Unpickler):
    """Reads plain values, times, paths and Memex's records. A message can name nothing else to call."""

    def find_class(self, module: str, name: str) -> Any:
        is_ours = module.startswith("memex.domain.")
        if name.isidentifier() and (is_ours or module.partition(".")[0] in ("datetime", "pathlib")):
            found = super().find_class(module, name)
            is_value = name in ("datetime", "timezone", "timedelta", "PosixPath", "WindowsPath")
            if is_dataclass(found) if is_ours else is_value:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not a record")


def unpack(message: bytes) -> Any:
    return _Records(io.BytesIO(message)).load()


def search(mx: "Memex", query: str, options: dict[str, Any]) -> Found:
    """Search, and list the other knowledge bases too if the one searched is empty."""
    kb = mx.kb()
    result = kb.search(query, **options)
    others = [] if result.results else [kb_id for kb_id in mx.list_kb_ids() if kb_id != kb.id]
    return result, [] if others and kb.ls(limit=1) else others


def ask_to_search(settings: Settings, query: str, options: dict[str, Any]) -> Found | None:
    """Have a host `search`. Return None if there is none, or it fails in any way: the caller then does it."""
    try:
        request = introduce(settings, query=query, options=options)
        found, logged = unpack(socket_client.exchange(host_folder(settings), request, SEARCH_SECONDS))
    except Exception:
        return None
    for name, level, message in logged if found else ():  # The caller's own search would say it again.
        logging.getLogger(name).log(level, "%s", message)
    return found  # type: ignore[no-any-return]


class _ThreadLog(logging.Handler):
    """Keeps what one thread logs, for the guest to show."""

    def __init__(self) -> None:
        super().__init__()
        self.logged: list[tuple[str, int, str]] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.logged.append((record.name, record.levelno, self.format(record)))


class Host:
    """What an editor's server does for itself and for guests. It opens nothing until there is work."""

    def __init__(
        self, settings: Settings, serve_editor: Callable[["Host", Request, "Connection"], None]
    ) -> None:
        """`serve_editor` is called in a thread for each guest that is another editor's server."""
        self._settings, self._serve_editor = settings, serve_editor
        self._folder, self._keys = host_folder(settings), _hash_of_variables(_PROVIDER_VARIABLES)
        self._listener: ExitStack | None = None
        self._own: Memex | None = None
        self._guests: set[Memex] = set()
        self._lock = threading.Lock()
        # From then on no guest may be answered: its call could fail only because the host is closing.
        self.is_closing = False

    def find_other(self) -> "Connection | None":
        """Connect to the process that is the host. If there is none, become it and return None."""
        with suppress(OSError):  # Without a socket, this server works alone.
            for _ in range(round(_CONNECT_SECONDS / _SECONDS_BETWEEN_TRIES)):
                with suppress(FileNotFoundError, ConnectionRefusedError):
                    return socket_client.connect(self._folder, _CONNECT_SECONDS)
                from memex.hooks import socket_server

                if listener := socket_server.accept(self._folder, self._receive):
                    self._listener = listener
                    break
                time.sleep(_SECONDS_BETWEEN_TRIES)  # Another has the lock, and is about to listen.
        return None

    def own(self) -> "Memex":
        """Return this process's own `Memex`."""
        from memex.api.memex import Memex

        with self._lock:
            self._own = self._own or Memex(self._settings, channel="mcp", serving=True)
            return self._own

    @contextmanager
    def open_for(
        self, request: Request, channel: str, has_left: Callable[[], bool], send_away: Callable[[], None]
    ) -> Iterator["Memex"]:
        """Open a guest's `Memex`. `send_away` is called, and an error raised, if it must work by itself."""
        from memex.api.memex import Memex, runtime_of
        from memex.runtime.instance import Guest

        lacks_keys = request["keys"] != self._keys
        wants_web = request["settings"].web or request.get("options", {}).get("web")
        guest = Guest(request["cwd"], runtime_of(self.own()), lacks_keys, has_left, send_away)
        # In another sandbox, the same path may be another directory.
        if self.is_closing or (lacks_keys and wants_web) or guest.cwd.stat().st_ino != request["inode"]:
            guest.refuse()
        with Memex(request["settings"], channel=channel, serving=channel == "mcp", guest=guest) as mx:
            self._guests.add(mx)
            try:
                yield mx
            finally:
                self._guests.discard(mx)

    def close(self) -> None:
        """Stop listening, and return the running jobs of this process and its guests to the queue."""
        self.is_closing = True
        if self._listener:
            self._listener.close()
        for mx in filter(None, [*self._guests.copy(), self._own]):
            mx.close()

    def _receive(self, guest: "Connection") -> None:
        try:
            with guest, suppress(EOFError):
                request = unpack(guest.recv_bytes(limits.MIB))
                if "query" in request:
                    self._answer_search(request, guest)
                else:
                    self._serve_editor(self, request, guest)
        except Exception:
            log.debug("a guest was left to work by itself", exc_info=True)

    def _answer_search(self, request: Request, guest: "Connection") -> None:
        """Search as the command would. After an error it searches again, and so reports that by itself."""
        found, thread_log = None, _ThreadLog()
        logging.root.addHandler(thread_log)
        with ExitStack() as cleanup:
            cleanup.callback(logging.root.removeHandler, thread_log)
            # A command sends nothing more, so there is only something to read once it has given up.
            mx = cleanup.enter_context(self.open_for(request, "cli", guest.poll, guest.close))
            with suppress(MemexError):
                if not guest.poll() and self._settings.kb.lower() in map(str.lower, mx.list_kb_ids()):
                    found = search(mx, request["query"], request["options"])
            guest.send_bytes(pickle.dumps((None if self.is_closing else found, thread_log.logged)))
            guest.close()
