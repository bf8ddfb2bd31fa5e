"""Finding, adding and removing Memex's entries in a settings file, and changing nothing else in it."""

import json
import re
from collections.abc import Iterator
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from memex.domain.errors import InvalidInputError
from memex.domain.loose_json import Object, object_in
from memex.editors.settings_files import Hooks, Plugin, Servers
from memex.editors.setup.jsonc import Document, KeyPath
from memex.editors.setup.launch import Launch, is_our_hook, is_our_server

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
