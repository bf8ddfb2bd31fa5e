"""Checking an editor's setup for `memex doctor`, by running the commands in its settings."""

import json
import os
import shlex
import shutil
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from memex.domain.errors import InvalidInputError
from memex.domain.reports import Check
from memex.domain.untrusted import Object, object_in
from memex.domain.version import VERSION
from memex.editors.base import PROBE
from memex.editors.settings_files import Plugin, Servers, SettingsFile, Setup
from memex.editors.setup import installer
from memex.editors.setup.installer import Launch, read_settings

State = Literal["ok", "note", "problem"]

# Only a command that hangs waits this long, and on a busy machine a first start can take a minute.
_TIMEOUT_SECONDS = 90
_NOT_OURS: tuple[State, str] = "note", "not run, as it is not this Memex's own command"
_INITIALIZE_REQUEST = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "doctor", "version": VERSION},
    },
}


class Checker:
    """Checks editors' settings files. A command that several of them share is run once."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._replies: dict[str, Object] = {}

    def check(self, editor: Setup) -> Iterator[Check]:
        """Yield a check for each of an editor's files, for the user and for the project."""
        found = False
        for files, in_project in ((editor.for_user, False), (editor.for_project, True)):
            hint = f"run: memex init --editor {editor.name}" + (" --project" if in_project else "")
            verdicts = [
                (file, self._check_file(file, in_project))
                for file in files
                if file not in editor.for_user or not in_project
            ]
            if not any(verdict for _, verdict in verdicts):
                continue
            found = True
            for file, verdict in verdicts:
                state, detail = verdict or ("problem", "missing")
                name = f"{editor.title} {'server' if isinstance(file, Servers) else 'hooks'}"
                where = "" if str(file.path) in detail else f" in {file.path}"
                yield Check(name, state, detail + where + ("" if state == "ok" or not where else f"; {hint}"))
        if editor.is_installed and not found:
            yield Check(editor.title, "note", f"not set up; run: memex init --editor {editor.name}")

    def _check_file(self, file: SettingsFile, in_project: bool) -> tuple[State, str] | None:
        """Return the state of Memex's entries in a file, and a detail. None if the file has no such entry."""
        try:
            text = read_settings(file.path) or ""
            if isinstance(file, Servers):
                entry = installer.server_in(text, file)
                return self._check_server(entry, in_project) if entry else None
            if isinstance(file, Plugin):
                words = installer.plugin_command(text, file)
                if words and text.replace("\r\n", "\n") != installer.plugin_text(file, words):
                    return "note", "the plugin of another version, or edited,"
                return self._check_hook(shlex.join(words), in_project) if words else None
            commands = installer.hooks_in(text, file)
            if commands and (missing := [event for event in file.events if event not in commands]):
                return "problem", f"none for {', '.join(missing)}"
            verdicts = [self._check_hook(command, in_project) for command in dict.fromkeys(commands.values())]
        except (InvalidInputError, ValueError) as error:
            return "problem", str(error)
        return min(verdicts, key=lambda verdict: verdict[0] == "ok", default=None)

    def _check_server(self, entry: Object, in_project: bool) -> tuple[State, str]:
        """Start the MCP server in an entry and check its version. In a project, only Memex's own is run."""
        words, variables = [str(entry.get("command")), *map(str, entry["args"])], object_in(entry.get("env"))
        if in_project and (words != [*self._launch.program, "mcp"] or variables != self._launch.environment):
            return _NOT_OURS
        server_info = object_in(
            object_in(self._ask(words, variables, _INITIALIZE_REQUEST, True).get("result")).get("serverInfo")
        )
        return _check_version(words[0], server_info.get("version"))

    def _check_hook(self, command: str, in_project: bool) -> tuple[State, str]:
        """Run a hook's command with a probe event and check its version.

        A project's files may come from a stranger, so only this Memex's own command is run from them. No
        command goes through a shell.
        """
        words = shlex.split(command.removeprefix("& "))
        program, *flags = self._launch.program
        if in_project and (Path(words[0]), words[1 : words.index("hook")]) != (Path(program), flags):
            return _NOT_OURS
        return _check_version(words[0], self._ask(words, {}, {"hook_event_name": PROBE}, False).get("memex"))

    def _ask(self, words: list[str], variables: Object, request: Object, stays_open: bool) -> Object:
        """Send a request to a command and return its reply. As in an editor, MEMEX_ variables are unset."""
        if (key := json.dumps([words, variables])) not in self._replies:
            environment = {name: value for name, value in os.environ.items() if not name.startswith("MEMEX_")}
            environment |= {name: str(value) for name, value in variables.items()}
            try:
                self._replies[key] = _first_reply(words, environment, request, stays_open)
            except OSError:
                self._replies[key] = {}
        return self._replies[key]


def _first_reply(words: list[str], environment: dict[str, str], request: Object, stays_open: bool) -> Object:
    """Run a command, write one line of JSON to it, and return the first line that it prints."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        words, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment
    ) as child:
        assert child.stdin and child.stdout  # noqa: PT018
        watchdog = threading.Timer(_TIMEOUT_SECONDS, child.kill)
        watchdog.start()
        try:
            child.stdin.write(json.dumps(request).encode() + b"\n")
            (child.stdin.flush if stays_open else child.stdin.close)()
            reply = child.stdout.readline()
            child.stdin.close()
            child.wait()
        finally:
            watchdog.cancel()
    return object_in(reply.decode(errors="replace"))


def _check_version(program: str, version: object) -> tuple[State, str]:
    if version == VERSION:
        return "ok", "answering"
    if version:
        return "note", f"version {version}, not {VERSION},"
    if shutil.which(program):
        return "problem", f"no answer from {program}"
    return "problem", f"{program} is gone, but named"
