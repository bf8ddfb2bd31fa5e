"""Adding Memex to an editor's settings files, and removing it.

`Launch` is the command that starts Memex, without this shell's PATH and variables. The functions after it
edit Memex's entries in one file's text, and change nothing else. `plan` works out every change before
`apply` makes any.
"""

import difflib
import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from memex.domain import setting_files
from memex.domain.errors import InvalidInputError, StorageError
from memex.domain.setting_files import path_of
from memex.domain.settings import Settings
from memex.domain.untrusted import Object, object_in
from memex.editors.settings_files import Hooks, Plugin, Servers, SettingsFile, Setup
from memex.editors.setup.jsonc import Document, KeyPath
from memex.storage import durable
from memex.text.secrets import redact

# The environments that uvx and `pipx run` make for one use, and later delete.
_THROWAWAY_INSTALL = re.compile(
    r"[/\\](?:archive-v\d+|environments-v\d+|\.cache[/\\]pipx|pipx[/\\]\.?[Cc]ache|Caches[/\\]pipx)[/\\]"
)
_OUR_HOOK = re.compile(r"""(?:^|[/\\\s"'])memex(?:\.exe)?["']? hook --agent [\w-]+""", re.IGNORECASE)
_HOOK_FLAGS = ("kb", "db", "home")
_PLAIN_WORD = re.compile(r"[\w./:=-]+")


class Launch(NamedTuple):
    """How an editor should start Memex.

    `places` holds the knowledge base and folders that were chosen by a flag or a variable. They must be
    written into the command, since the editor would not know of them.
    """

    program: list[str]
    places: dict[str, str]

    @classmethod
    def of(cls, settings: Settings) -> "Launch":
        values = {
            "kb": settings.kb,
            "db": settings.db_place,
            "models": str(path_of(settings.models)),
            "vaults": os.pathsep.join(str(path_of(vault)) for vault in settings.vaults),
        }
        not_from_files = [key for key, origin in settings.origins.items() if not origin.endswith(".toml")]
        places = {key: value for key, value in values.items() if key in not_from_files}
        if os.environ.get("MEMEX_HOME"):
            places["home"] = str(settings.home)
        return cls(_program(), places)

    def refuse_password(self) -> None:
        """Raise if the database URL has a password.

        An editor's settings get committed, and a hook's command shows in the list of processes.
        """
        if setting_files.has_password(self.places.get("db", "")):
            raise InvalidInputError(
                "the database's password would be written into the editor's settings;"
                " keep the URL in Memex's own instead, with: memex config set db URL"
            )

    @property
    def is_temporary(self) -> bool:
        return Path(self.program[0]).is_relative_to(tempfile.gettempdir())

    @property
    def environment(self) -> dict[str, str]:
        return {f"MEMEX_{key.upper()}": value for key, value in self.places.items()}

    def hook_words(self, agent: str) -> list[str]:
        flags = [
            word for key, value in self.places.items() if key in _HOOK_FLAGS for word in (f"--{key}", value)
        ]
        return [*self.program, "hook", "--agent", agent, *flags]

    def hook(self, agent: str, windows: bool, powershell: bool) -> str:
        """Return the hook's command as a line for the editor's shell."""
        words = self.hook_words(agent)
        if not windows:
            return shlex.join(words)
        # Forward slashes and double quotes suit Git Bash, cmd and PowerShell alike.
        words = [word.replace("\\", "/") for word in words]
        line = " ".join(word if _PLAIN_WORD.fullmatch(word) else f'"{word}"' for word in words)
        return f"& {line}" if powershell and line.startswith('"') else line


def is_our_hook(command: object) -> bool:
    return isinstance(command, str) and bool(_OUR_HOOK.search(command))


def is_our_server(entry: object) -> bool:
    """True if an MCP server entry runs `memex mcp`."""
    arguments = entry.get("args") if isinstance(entry, dict) else None
    if not isinstance(entry, dict) or not isinstance(arguments, list) or "mcp" not in arguments:
        return False
    before = [entry.get("command"), *arguments[: arguments.index("mcp")]]
    return any(re.search(r"(?i)(?:^|[/\\])memex(?:\.exe)?$", str(word)) for word in before)


def _program() -> list[str]:
    """Return the command that runs this installation of Memex.

    A link on the PATH survives an upgrade, so it is preferred if it leads to this installation.
    """
    installed = shutil.which("memex", path=sysconfig.get_path("scripts"))
    if Path(sys.argv[0]).stem == "memex":
        installed = shutil.which(sys.argv[0]) or installed
    on_path = shutil.which("memex")
    found = on_path if on_path and installed and Path(on_path).samefile(installed) else installed
    # An editor starts it in a project, and without -P a folder there named memex would be run instead.
    program = [str(Path(found).absolute())] if found else [sys.executable, "-P", "-m", "memex"]
    if _THROWAWAY_INSTALL.search(program[0]):
        raise InvalidInputError(
            f"{program[0]} will be deleted with its cache, so no editor can rely on it; "
            "install Memex for good, with uv tool install or pipx install"
        )
    return program


NAME = "memex"
_OUR_VARIABLES = ("MEMEX_HOME", "MEMEX_DB", "MEMEX_KB", "MEMEX_MODELS")


def server_in(text: str, file: Servers) -> Object | None:
    """Return Memex's server entry in a file's text, or None."""
    entry = _entry(text, file)
    return object_in(entry) if is_our_server(entry) else None


def with_server(text: str, file: Servers, launch: Launch) -> str:
    """Return the text with Memex's server added or updated.

    Tool sets, variables and options that the user added to the entry are kept.
    """
    text = _rename_server(text, file)
    if (existing := _entry(text, file)) is not None and not is_our_server(existing):
        raise InvalidInputError(
            f"{file.path} already has another MCP server named {file.name}; rename that one"
        )
    existing = object_in(existing)
    arguments = existing.get("args", ["mcp"])
    user_variables = {
        name: value for name, value in object_in(existing.get("env")).items() if name not in _OUR_VARIABLES
    }
    wanted: Object = {"type": "stdio"} if file.typed else {}
    wanted |= {
        "command": launch.program[0],
        "args": [*launch.program[1:], *arguments[arguments.index("mcp") :]],
    }
    if user_variables or launch.environment or "env" in existing:
        wanted["env"] = user_variables | launch.environment
    if file.passed_on:
        listed = _list(existing.get("env_vars"))
        wanted["env_vars"] = listed + [name for name in file.passed_on if name not in listed]
    if file.path.suffix == ".toml":
        document = _toml(text, file)
        entry = document.setdefault(file.key, tomlkit.table(is_super_table=True))
        if existing:
            entry[file.name].update(
                {name: value for name, value in wanted.items() if existing.get(name) != value}
            )
        else:
            entry[file.name] = wanted
        return _toml_text(document, text)
    if file.joined:
        environment = {"environment": wanted["env"]} if "env" in wanted else {}
        wanted = {"type": "local", "command": [wanted["command"], *wanted["args"]], **environment}
    edited = _json(text, file)
    for name, value in wanted.items():
        edited.set([file.key, file.name, name], value)
    return edited.text


def without_server(text: str, file: Servers) -> str:
    """Return the text without Memex's server."""
    text = _rename_server(text, file)
    if server_in(text, file) is None:
        return text
    if file.path.suffix != ".toml":
        edited = _json(text, file)
        edited.remove([file.key, file.name])
        return edited.text
    document = _toml(text, file)
    del document[file.key][file.name]
    return _toml_text(document, text)


def _rename_server(text: str, file: Servers) -> str:
    """If this file needs another name for Memex's server than the usual one, rename an old entry."""
    usual = server_in(text, file._replace(name=NAME)) if file.name != NAME else None
    if usual is None:
        return text
    edited = _json(text, file)
    if _entry(text, file) is None:
        edited.set([file.key, file.name], usual)
    edited.remove([file.key, NAME])
    return edited.text


def hooks_in(text: str, file: Hooks) -> dict[str, str]:
    """Return Memex's command for each event that has one."""
    return {str(key_path[1]): handler["command"] for key_path, handler in _our_handlers(_json(text, file))}


def with_hooks(text: str, file: Hooks, command: str) -> str:
    """Return the text with one hook of Memex's for each event. Those that are up to date stay in place."""
    edited = _json(text, file)
    for name, value in file.required.items():
        if edited.get([name]) is None:
            edited.set([name], value)
    wanted = {event: _hook_entry(file, event, command) for event in file.events}
    _remove_hooks(edited, keep=wanted)
    present = {key_path[1] for key_path, _ in _our_handlers(edited)}
    for event, entry in wanted.items():
        if event not in present:
            listed = edited.get(["hooks", event])
            edited.set(["hooks", event, len(listed) if isinstance(listed, list) else 0], entry)
    return edited.text


def without_hooks(text: str, file: Hooks) -> str:
    """Return the text without Memex's hooks."""
    edited = _json(text, file)
    if not any(_our_handlers(edited)):
        return text
    _remove_hooks(edited, keep={})
    if file.required and edited.get(["hooks"]) is None:  # Such a file must have the key.
        edited.set(["hooks"], {})
    return edited.text


def plugin_command(text: str, file: Plugin) -> list[str] | None:
    """Return the hook's command in Memex's plugin, or None if the file is empty. Raise for any other."""
    if found := re.search(r"(?m)^const COMMAND = (\[.+\])\r?$", text):
        return [str(word) for word in json.loads(found[1])]
    if text.strip():
        raise InvalidInputError(f"{file.path} is a plugin that Memex did not write; rename it")
    return None


def plugin_text(file: Plugin, command: list[str]) -> str:
    return file.template.read_text("utf-8").replace(
        "const COMMAND = []", f"const COMMAND = {json.dumps(command)}"
    )


def is_left_empty(text: str, file: Servers | Hooks) -> bool:
    """True if a file that is named after Memex holds nothing more than its editor requires."""
    if not (isinstance(file, Hooks) and file.path.stem.startswith(NAME)):
        return False
    return _json(text, file).get([]) in ({}, {**file.required, "hooks": {}})


def _hook_entry(file: Hooks, event: str, command: str) -> Object:
    """Return the entry that runs `command` for an event, in this file's form."""
    handler = {"command": command, **file.handler} | (
        {"timeout": file.timeouts[event]} if event in file.timeouts else {}
    )
    if not file.nested:
        return handler
    return ({"matcher": file.events[event]} if file.events[event] else {}) | {"hooks": [handler]}


def _remove_hooks(edited: Document, keep: dict[str, Object]) -> None:
    """Remove Memex's hooks, except one copy of each entry in `keep`.

    They are removed from last to first, so that the indexes of those still to come stay valid.
    """
    keep = dict(keep)
    for key_path, _ in reversed(list(_our_handlers(edited))):
        entry = edited.get(key_path[:3])
        if entry == keep.get(str(key_path[1])):
            del keep[str(key_path[1])]
        else:
            edited.remove(key_path if len(entry.get("hooks", ())) > 1 else key_path[:3])


def _our_handlers(edited: Document) -> Iterator[tuple[KeyPath, Object]]:
    """Yield each of Memex's hook handlers, with its path in the document."""
    for event, listed in object_in(edited.get(["hooks"])).items():
        for index, entry in enumerate(map(object_in, _list(listed))):
            if is_our_hook(entry.get("command")):
                yield ["hooks", event, index], entry
            for inner_index, handler in enumerate(map(object_in, _list(entry.get("hooks")))):
                if is_our_hook(handler.get("command")):
                    yield ["hooks", event, index, "hooks", inner_index], handler


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _entry(text: str, file: Servers) -> Any:
    """Return the server entry that has Memex's name, as `command`, `args` and `env`, or None."""
    if file.path.suffix == ".toml":
        return _toml(text, file).unwrap().get(file.key, {}).get(file.name)
    entry = _json(text, file).get([file.key, file.name])
    if file.joined and (words := _list(object_in(entry).get("command"))):
        environment = {"env": entry["environment"]} if "environment" in entry else {}
        return {"command": words[0], "args": words[1:], **environment}
    return entry


def _json(text: str, file: Servers | Hooks) -> Document:
    return Document(text, file.syntax, str(file.path))


def _toml(text: str, file: Servers) -> Any:
    try:
        document = tomlkit.parse(text.removeprefix("\ufeff").replace("\r\n", "\n"))
    except TOMLKitError as error:
        raise InvalidInputError(f"{file.path} is not valid TOML ({error}); correct it first") from None
    if not isinstance(document.get(file.key, {}), dict):
        raise InvalidInputError(f"{file.path}: {file.key} should be a table; correct it")
    return document


def _toml_text(document: Any, before: str) -> str:
    """Serialise a document with the byte order mark, line ends and final newlines that `before` had."""
    final_newlines = before[len(before.rstrip("\r\n")) :].count("\n") if before else 1
    text = tomlkit.dumps(document).rstrip("\n") + "\n" * final_newlines
    if "\r\n" in before:
        text = text.replace("\n", "\r\n")
    return f"\ufeff{text}" if before.startswith("\ufeff") else text


@dataclass
class Change:
    """A planned edit of a file. `before` is None if it does not exist, and `after` is None to delete it."""

    editor: str
    path: Path
    before: str | None
    after: str | None

    @property
    def diff(self) -> str:
        """A unified diff of the change. It is redacted, since nearby lines may hold other servers' keys."""
        old, new = ((text or "").splitlines() for text in (self.before, self.after))
        lines = difflib.unified_diff(old, new, str(self.path), str(self.path), lineterm="", n=2)
        return "\n".join(
            line if line.startswith(("+++", "---")) else redact(line, guess=False) for line in lines
        )


def read_settings(path: Path) -> str | None:
    """Return a settings file's text, or None if it does not exist."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None


def plan(editor: Setup, files: Iterable[SettingsFile], launch: Launch | None, windows: bool) -> list[Change]:
    """Return a `Change` for each file, even one that stays the same. Without `launch`, Memex is removed."""
    changes: dict[Path, Change] = {}
    for file in files:
        if file.path not in changes:
            changes[file.path] = Change(editor.name, file.path, before := read_settings(file.path), before)
        change = changes[file.path]
        text = change.after or ""
        if isinstance(file, Plugin):
            plugin_command(text, file)  # Refuses a file that is not ours.
            change.after = plugin_text(file, launch.hook_words(editor.name)) if launch else None
        elif launch and isinstance(file, Servers):
            change.after = with_server(text, file, launch)
        elif launch and isinstance(file, Hooks):
            change.after = with_hooks(text, file, launch.hook(editor.name, windows, editor.powershell))
        elif text:
            change.after = (
                without_server(text, file) if isinstance(file, Servers) else without_hooks(text, file)
            )
            if is_left_empty(change.after, file):
                change.after = None
    return list(changes.values())


def apply(change: Change, backups: Path) -> Path | None:
    """Write a change, and return the path of the backup if one was made.

    A backup may hold keys, so it is private and kept outside the project.
    """
    if change.after == change.before:
        return None
    path, backup = change.path.resolve(), None  # A link into a dotfiles repository stays a link.
    if change.before is not None:
        for folder in (backups.parent, backups):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        name = re.sub(r"[^\w.-]+", "_", "_".join(change.path.parts[-2:])).lstrip(".")
        backup = backups / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(2).hex()}-{name}"
        durable.replace(backup, change.before.encode(), private=True)
    if read_settings(path) != change.before:
        raise InvalidInputError(f"{change.path} changed just now; close its editor and run this again")
    try:
        if change.after is None:
            path.unlink()
        else:
            durable.replace(path, change.after.encode(), private=True)
    except OSError as error:
        raise StorageError(
            f"cannot write {change.path} ({error.strerror}); close its editor, or make it writable, and run "
            "this again. To make the changes yourself, see them with --dry-run"
        ) from None
    return backup
