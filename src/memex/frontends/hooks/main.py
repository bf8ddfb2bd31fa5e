"""One run of a hook. Whatever happens it replies and exits 0, in time: any other code can block the agent."""

import _thread  # `threading` and `signal` take a tenth as long to load as Python does to start.
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from memex.domain import hooks, limits
from memex.domain.errors import InvalidInputError, MemexError
from memex.domain.setting_files import DEADLINE_MS
from memex.domain.untrusted import Object
from memex.domain.version import VERSION
from memex.editors import base, catalog
from memex.hooks import spool
from memex.hooks.admission import Admission
from memex.hooks.handler import Hook, hooks_folder_of

_TICK = 0.05
_FLAGS = ("--kb", "--db", "--home", "--agent")


def run(arguments: Sequence[str]) -> NoReturn:
    """Run the hook, print its reply and exit 0, by the deadline at the latest.

    Two watchdogs keep the deadline: a thread for a wait on input or a lock, and a signal for a regex, which
    holds the GIL.
    """
    job, ending = Run(arguments, _standard_input), _thread.allocate_lock()

    def end(in_time: bool) -> None:
        if not ending.acquire(blocking=False):
            return
        with suppress(BaseException):
            if not in_time:
                job.fail(
                    MemexError(f"it gave up after {job.seconds:g} s; what it had captured is in the spool")
                )
        with suppress(BaseException):
            sys.stdout.buffer.write(json.dumps(job.reply).encode() + b"\n")
            sys.stdout.buffer.flush()
        os._exit(0)  # The work may be stuck, and tidying up takes time that the user waits for.

    def check(*_: object) -> None:
        if time.monotonic() > job.started + job.seconds:  # The settings may have moved it.
            end(in_time=False)

    def watch() -> None:
        while True:
            time.sleep(_TICK)
            check()

    with suppress(BaseException):
        _thread.start_new_thread(watch, ())
        if sys.platform != "win32":
            import _signal as signal  # type: ignore[import-not-found]

            signal.signal(signal.SIGALRM, check)
            signal.setitimer(signal.ITIMER_REAL, 2 * _TICK, _TICK)
    job.work()
    end(in_time=True)
    while True:  # The watchdog was first, and is about to exit.
        time.sleep(_TICK)


class Run:
    """One run of a hook. `reply` is always fit to print, however far the work has got."""

    def __init__(self, arguments: Sequence[str], read_input: Callable[[], str]) -> None:
        self._arguments, self._read_input, self.started = arguments, read_input, time.monotonic()
        self.reply: Object = {}
        self.seconds = DEADLINE_MS / 1000
        self._folder: Path | None = None
        self._kind = "input"

    def work(self) -> None:
        try:
            self._answer()
        except BaseException as error:
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        """Log a failure, and show it if a person is debugging or trying the hook."""
        spool.record_failure(self._folder, self._kind, error)
        if os.environ.get("MEMEX_LOG", "").lower() == "debug":
            sys.excepthook(type(error), error, error.__traceback__)
        elif isinstance(error, MemexError) and os.isatty(2):  # A person is trying it, not an editor.
            from memex.domain.untrusted import safe

            print(f"memex: {safe(error)}", file=sys.stderr, flush=True)

    def _answer(self) -> None:
        event_name, flags = _parse_arguments(self._arguments)
        if home := flags.get("home"):
            os.environ["MEMEX_HOME"] = home
        text = self._read_input()
        payload = _parse_payload(text, event_name)
        if is_probe := (payload or {}).get("hook_event_name") == base.PROBE:
            self.seconds = float("inf")  # No agent is waiting, and the doctor has a limit of its own.
        event: hooks.HookEvent | None
        if payload is None:
            self.reply = {"memories": []} if event_name in ("prompt", "start") else {}
            event, agent = base.event_from_text(event_name, text), None
        else:
            agent = catalog.sender_of(payload, flags.get("agent"))
            self.reply = agent.reply(payload, "")
            event = catalog.event_of(agent, payload, event_name)
        admission = Admission(event) if event else None
        try:
            directory = admission.home if admission else Path.cwd()
            settings = hooks.load(directory, db=flags.get("db"), kb=flags.get("kb"))
        except InvalidInputError:
            if admission:
                admission.decide(None)
            raise
        if is_probe:
            self.reply = {"memex": VERSION}
            return
        self.seconds = settings.values["hook_deadline_ms"] / 1000
        if not admission:
            return
        event, settings = admission.admit(settings)  # Hooks that are off still bar what is said meanwhile.
        if not settings.values["hooks"]:
            return
        self._folder, self._kind = hooks_folder_of(settings), event.kind
        hook = Hook(
            event,
            settings,
            self.started + self.seconds,
            lambda until: _store_spooled(settings, admission.home, until),
        )
        if not (items := hook.run()):
            return
        if agent and payload:
            self.reply = agent.reply(payload, hook.as_block(items))
        else:
            fields = ("type", "label", "content", "score")
            shown = [{field: getattr(item, field) for field in fields} for item in items]
            self.reply = {"memories": shown}


def _store_spooled(settings: hooks.HookSettings, home: Path, until: float) -> None:
    from memex.api.support import store_spooled

    store_spooled(settings, home, until)


def _parse_arguments(arguments: Sequence[str]) -> tuple[str, dict[str, str]]:
    """Return the event that the arguments name, if any, and the flags."""
    event_name, flags, words = "", {}, iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in _FLAGS:
            flags[flag.removeprefix("--")] = value if equals else next(words, "")
        elif word in hooks.EVENTS:
            event_name = word
        elif word != "--json":
            raise InvalidInputError(f"unknown argument {word[:80]!r}; see: memex hook --help")
    return event_name, flags


def _standard_input() -> str:
    if os.isatty(0):
        raise InvalidInputError('a hook reads a pipe, as in: echo "a prompt" | memex hook prompt')
    data = bytearray()
    while piece := os.read(0, limits.MIB):
        data += piece
        limits.check_size("the input", len(data), limits.DOCUMENT_BYTES)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise InvalidInputError(
            "the input is not UTF-8; have the program before the hook write UTF-8"
        ) from None


def _parse_payload(text: str, event_name: str) -> Object | None:
    """Return the editor's JSON payload, or None for plain text.

    Plain text needs a named event, and may itself be JSON, such as a tool's output.
    """
    parsed: Any = None
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text, strict=False) if text.lstrip().startswith("{") else None
    if isinstance(parsed, dict) and (not event_name or base.is_payload(parsed)):
        return parsed
    if not event_name or (text.lstrip().startswith("{") and parsed is None and base.looks_cut_off(text)):
        raise InvalidInputError("the input is not an editor's JSON; for plain text, name the event")
    return None
