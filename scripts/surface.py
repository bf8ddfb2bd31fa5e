"""All that the user docs promise a program, a line for each part. `make surface` records the new ones.

An addition is a new line and changes no other, so a line that goes is a broken promise.
"""

import ast
import asyncio
import dataclasses
import inspect
import json
import re
import sys
import typing
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import click
import httpx2

import memex
from memex.domain import settings
from memex.domain.settings import BUILT_IN_PROFILES, Profile
from memex.frontends.cli import app
from memex.frontends.http.auth import Options
from memex.frontends.http.server import create_app
from scripts.references import mcp_servers, scratch_memex, tool_arguments

ROOT = Path(__file__).parent.parent
RECORD = ROOT / "tests" / "released" / "surface.txt"

_SHARED_FLAGS = "Common"
_CODE_IN_MARKDOWN = re.compile(r"```.*?```|`[^`]+`", re.DOTALL)
_LITERALS = (type(None), bool, int, float, str, tuple)


def offered() -> set[str]:
    """Return the lines that the code fulfils, whether or not the docs show them."""
    parts = {"python": _python(), "cli": _cli(), "mcp": _mcp(), "http": _http(), "setting": _settings()}
    return {f"{name} {line}" for name, lines in parts.items() for line in lines}


def documented(lines: Iterable[str]) -> set[str]:
    """Return those of the lines whose names the docs show."""
    shown = _names_in_docs()
    return {line for line in lines if shown.issuperset(_names_to_show(line))}


def recorded() -> set[str]:
    return set(RECORD.read_text("utf-8").splitlines())


def _names_in_docs() -> set[str]:
    """Return each word that the manual sets as code, or that an example or the OpenAPI schema has."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    texts = [code for page in pages for code in _CODE_IN_MARKDOWN.findall(page.read_text("utf-8"))]
    texts += [file.read_text("utf-8") for file in ROOT.glob("examples/**/*") if _is_example(file)]
    texts += re.findall(r'"(\w+)"', json.dumps(_openapi()))
    return {*re.findall(r"\w+", " ".join(texts)), *memex.__all__}


def _is_example(file: Path) -> bool:
    return file.is_file() and file.suffix != ".pyc"


def _names_to_show(line: str) -> list[str]:
    """Return the names that the docs must show for a line to be a promise.

    The references list every command, tool, route and setting, and the manual leaves a method's arguments
    to its docstring. That leaves the path to a method or a field.
    """
    part, _, rest = line.partition(" ")
    return re.findall(r"\w+", re.sub(r"\([^)].*| is a .*", "", rest)) if part == "python" else []


def _python() -> Iterator[str]:
    """List the names in `__all__`, and all that attributes and results lead to."""
    for name in memex.__all__:
        yield f"memex.{name}"
        value = getattr(memex, name)
        if inspect.isfunction(value):
            yield from _function(f"memex.{name}", value, ())
        elif inspect.isclass(value):
            yield from (
                f"memex.{name} is a {base.__name__}" for base in value.__mro__[1:] if _is_exported(base)
            )
            yield from _members(name, value, ())


def _members(path: str, kind: type, outer: tuple[type, ...]) -> Iterator[str]:
    """List the members of the object that `path` reaches. `outer` has the classes on the way to it."""
    bases = [base for base in reversed(kind.__mro__) if _is_ours(base)]
    members = {name: value for base in bases for name, value in vars(base).items()}
    attributes, outer = _hints(kind), (*outer, kind)
    for name in members | attributes:
        if name.startswith("_"):
            continue
        yield f"{path}.{name}"
        value = members.get(name)
        if inspect.isfunction(value):
            yield from _function(f"{path}.{name}", value, outer)
        elif isinstance(value, property | cached_property):
            getter = value.fget if isinstance(value, property) else value.func
            yield from _reached(f"{path}.{name}", _hints(getter)["return"], outer)
        else:
            yield from _reached(f"{path}.{name}", attributes.get(name), outer)


def _function(path: str, function: Any, outer: tuple[type, ...]) -> Iterator[str]:
    hints = _hints(function)
    parameters = [value for name, value in inspect.signature(function).parameters.items() if name != "self"]
    for place, parameter in enumerate(parameters, 1):
        if parameter.kind is parameter.VAR_KEYWORD:
            [keywords] = typing.get_args(hints[parameter.name])
            yield from (f"{path}({keyword}=)" for keyword in _hints(keywords))
        elif not parameter.name.startswith("_"):
            line = f"{path}({parameter.name}{_default(parameter)})"
            yield line if parameter.kind is parameter.KEYWORD_ONLY else f"{line} is argument {place}"
    yield from _reached(f"{path}()", hints.get("return"), outer)


def _default(parameter: inspect.Parameter) -> str:
    """Spell out a default only if a caller could write it too."""
    if parameter.default is parameter.empty:
        return ""
    return f"={parameter.default!r}" if isinstance(parameter.default, _LITERALS) else "="


def _reached(path: str, hint: Any, outer: tuple[type, ...]) -> Iterator[str]:
    """List what a value of this type offers, or its items do. Only an exported class is named."""
    for argument in typing.get_args(hint):
        yield from _reached(path, argument, outer)
    if _is_exported(hint):
        yield f"{path} is a {hint.__name__}"
    elif _is_ours(hint) and hint not in outer:
        yield from _members(path, hint, outer)


def _is_ours(kind: Any) -> bool:
    return inspect.isclass(kind) and kind.__module__.startswith("memex.")


def _is_exported(kind: Any) -> bool:
    return _is_ours(kind) and getattr(memex, kind.__name__, None) is kind


@cache
def _hints(value: Any) -> dict[str, Any]:
    owners = reversed(value.__mro__) if inspect.isclass(value) else [value]
    names = {name: found for owner in owners for name, found in _for_type_checker(owner.__module__).items()}
    return typing.get_type_hints(value, localns=names)


@cache
def _for_type_checker(module_name: str) -> dict[str, Any]:
    """Return a module's names, with those that it imports only under TYPE_CHECKING."""
    if not module_name.startswith("memex."):
        return {}
    module = sys.modules[module_name]
    names = dict(vars(module))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            exec(compile(ast.Module(node.body, []), module_name, "exec"), names)
    return names


def _cli(command: Any = None, path: str = "memex") -> Iterator[str]:
    """Every command takes the flags of the root, so they are listed once."""
    is_root, command = command is None, command or app.build_app()
    yield path
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for place, each in enumerate(arguments, 1):
        yield f"{path} argument {place}{', repeated' * (each.nargs != 1)}{', required' * each.required}"
    for each in command.params:
        if each not in arguments and (is_root or each.heading != _SHARED_FLAGS):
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


@cache
def _openapi() -> Any:
    with scratch_memex() as (mx, defaults):
        request = httpx2.AsyncClient(
            transport=httpx2.ASGITransport(create_app(mx, defaults, Options(no_auth=True)))
        )
        return asyncio.run(request.get("http://127.0.0.1/openapi.json")).json()


def _http() -> Iterator[str]:
    schema = _openapi()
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
    promised = sorted(recorded() | documented(offered()))
    RECORD.write_text("".join(f"{line}\n" for line in promised), "utf-8", newline="\n")
