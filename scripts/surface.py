"""All that a program may rely on, a line for each part. `make surface` adds the new ones to the record.

An addition is a new line and changes no other, so a line that goes is a broken promise.
"""

import asyncio
import dataclasses
import inspect
import sys
import typing
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import httpx2
import typer.main
from typer.core import TyperArgument

import memex
from memex.domain import settings
from memex.domain.settings import BUILT_IN_PROFILES, Profile
from memex.frontends.cli import app
from memex.frontends.http.auth import Options
from memex.frontends.http.server import create_app
from scripts.references import mcp_servers, scratch_memex, tool_arguments

RECORD = Path(__file__).parent.parent / "tests" / "released" / "surface.txt"

_SHARED_FLAGS = "Common"


def lines() -> set[str]:
    parts = {"python": _python(), "cli": _cli(), "mcp": _mcp(), "http": _http(), "setting": _settings()}
    return {f"{name} {line}" for name, own in parts.items() for line in own}


def recorded() -> set[str]:
    return set(RECORD.read_text("utf-8").splitlines())


def _python() -> Iterator[str]:
    """The names in `__all__`, and then each of our classes that an attribute or a result leads to."""
    waiting: list[type] = []
    for name in memex.__all__:
        yield f"memex.{name}"
        value = getattr(memex, name)
        if inspect.isfunction(value):
            yield from _function(f"memex.{name}", value, waiting)
        elif inspect.isclass(value):
            waiting.append(value)
            yield from (f"memex.{name} is a {base.__name__}" for base in _ours(value.__mro__[1:]))
    seen: set[type] = set()
    while waiting:
        if (kind := waiting.pop()) not in seen:
            seen.add(kind)
            yield from _members(kind, waiting)


def _members(kind: type, waiting: list[type]) -> Iterator[str]:
    own = {name: value for base in _ours(reversed(kind.__mro__)) for name, value in vars(base).items()}
    attributes = _hints(kind)
    for name in (each for each in own | attributes if not each.startswith("_")):
        yield f"{kind.__name__}.{name}"
        value = own.get(name)
        if inspect.isfunction(value):
            yield from _function(f"{kind.__name__}.{name}", value, waiting)
        elif isinstance(value, property | cached_property):
            waiting += _classes_in(_hints(getattr(value, "fget", None) or value.func)["return"])
        else:
            waiting += _classes_in(attributes.get(name))


def _function(name: str, function: Any, waiting: list[type]) -> Iterator[str]:
    hints = _hints(function)
    waiting += _classes_in(hints.get("return"))
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters, 1):
        if each.kind is each.VAR_KEYWORD:
            [keywords] = typing.get_args(hints[each.name])
            yield from (f"{name}({keyword}=)" for keyword in _hints(keywords))
        elif not each.name.startswith("_"):
            default = getattr(each.default, "__name__", repr(each.default))
            spelt = each.name if each.default is each.empty else f"{each.name}={default}"
            yield f"{name}({spelt})" + f" is argument {place}" * (each.kind is not each.KEYWORD_ONLY)


def _hints(value: Any) -> dict[str, Any]:
    """Some names are imported only for the type checker, so those of the whole API are supplied."""
    for module in ("memex.api.knowledge_base", "memex.api.memex", "memex.api.wiki"):
        import_module(module)
    modules = [
        module for name, module in sys.modules.items() if name.startswith(("memex.api", "memex.domain"))
    ]
    known = {name: each for module in modules for name, each in vars(module).items() if inspect.isclass(each)}
    return typing.get_type_hints(value, localns=known | vars(sys.modules[value.__module__]))


def _classes_in(hint: Any) -> list[type]:
    if arguments := typing.get_args(hint):
        return [kind for each in arguments for kind in _classes_in(each)]
    return _ours([hint]) if inspect.isclass(hint) else []


def _ours(kinds: Any) -> list[type]:
    return [kind for kind in kinds if kind.__module__.startswith("memex.")]


def _cli(command: Any = None, path: str = "memex") -> Iterator[str]:
    """Every command takes the flags of the root, so they are listed once."""
    is_root, command = command is None, command or typer.main.get_command(app.build_app())
    yield path
    arguments = [each for each in command.params if isinstance(each, TyperArgument)]
    for place, each in enumerate(arguments, 1):
        yield f"{path} argument {place}{', repeated' * (each.nargs != 1)}{', required' * each.required}"
    for each in command.params:
        if each not in arguments and (is_root or each.rich_help_panel != _SHARED_FLAGS):
            for flag in (*each.opts, *each.secondary_opts):
                yield f"{path} {flag}{'' if each.is_flag else ' VALUE'}{', required' * each.required}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _cli(subcommand, f"{path} {name}")


def _mcp() -> Iterator[str]:
    for name, server in mcp_servers():
        for tool in asyncio.run(server.list_tools()):
            yield f"{name} {tool.name}"
            for argument, _, is_required in tool_arguments(tool.input_schema):
                yield f"{name} {tool.name}({argument}){', required' * is_required}"
        yield from (f"resource {each.uri}" for each in asyncio.run(server.list_resources()))
        yield from (f"resource {each.uri_template}" for each in asyncio.run(server.list_resource_templates()))
        for prompt in asyncio.run(server.list_prompts()):
            yield from (f"prompt {prompt.name}({each.name})" for each in prompt.arguments or ())


def _http() -> Iterator[str]:
    with scratch_memex() as (mx, defaults):
        request = httpx2.AsyncClient(
            transport=httpx2.ASGITransport(create_app(mx, defaults, Options(no_auth=True)))
        )
        schema = asyncio.run(request.get("http://127.0.0.1/openapi.json")).json()
    shapes = schema["components"]["schemas"]
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            yield (route := f"{method.upper()} {path}")
            for each in operation.get("parameters", ()):
                if each["in"] != "path":
                    yield f"{route} {each['in']} {each['name']}{', required' * each.get('required', False)}"
            for name, is_required in _fields(operation.get("requestBody", {}), shapes):
                yield f"{route} takes {name}{', required' * is_required}"
            for status, response in operation["responses"].items():
                if status.startswith("2"):
                    yield f"{route} answers {status}"
                    yield from (f"{route} gives {name}" for name, _ in _fields(response, shapes))


def _fields(part: dict[str, Any], shapes: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    """Those at the top of a body, or of its items."""
    if "$ref" in part:
        part = shapes[part["$ref"].rpartition("/")[2]]
    yield from ((name, name in part.get("required", ())) for name in part.get("properties", ()))
    bodies = (each.get("schema", {}) for each in part.get("content", {}).values())
    for inner in (*bodies, *part.get("anyOf", ()), *filter(None, [part.get("items")])):
        yield from _fields(inner, shapes)


def _settings() -> Iterator[str]:
    for name, key in settings.KEYS.items():
        yield name
        yield from (f"{name} = {word}" for word in key.words)
    yield from (f"profile = {name}" for name in BUILT_IN_PROFILES)
    yield from (f"profiles.NAME.{field.name}" for field in dataclasses.fields(Profile))


if __name__ == "__main__":
    RECORD.write_text("".join(f"{line}\n" for line in sorted(recorded() | lines())), "utf-8", newline="\n")
