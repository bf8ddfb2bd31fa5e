"""Every regular expression in the package, and the texts on which each is most likely to be slow."""

import ast
import importlib
import pkgutil
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from re import _parser
from types import ModuleType
from typing import Any, NamedTuple

from memex.text.patterns import Lazy

_SCANNING = {"search", "sub", "subn", "split", "findall", "finditer"}
_ANCHORED = {"match", "fullmatch"}
_CHARACTERS = " aA1\n.-_/:=\"'`[(<\\*#\t,é東"


class Use(NamedTuple):
    """`method` is the slowest way in which the package applies the pattern."""

    name: str
    pattern: re.Pattern[Any]
    method: str


class Pump(NamedTuple):
    opening: str
    unit: str
    ending: str

    def text(self, length: int) -> str:
        return self.opening + self.unit * (length // len(self.unit)) + self.ending


def uses(package: str = "memex") -> Iterator[Use]:
    found = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    # The adapters need their frameworks, and have no patterns.
    found = (module for module in found if not module.name.startswith("memex.integrations."))
    trees = {
        module: ast.parse(Path(module.__file__).read_text("utf-8"))
        for module in (importlib.import_module(each.name) for each in found)
    }
    seen = set()
    for module, tree in trees.items():
        for use in (*_named(module, tree), *_written_in_place(module, tree)):
            if (use.pattern, use.method) not in seen:
                seen.add((use.pattern, use.method))
                yield use


def pumps(pattern: re.Pattern[Any]) -> set[Pump]:
    """For each repetition: a way to it, then its body or that whole way many times, then a dead end."""
    return {
        Pump(start, unit, ending)
        for opening, body in _repetitions(_parsed(pattern), "")
        for start, unit in ((opening, body), ("", opening + body), ("", opening), (opening, f"{body} "))
        for ending in ("\0", "\nx\n")
        if unit
    }


def matching(pattern: re.Pattern[str], chance: random.Random) -> str:
    """A random text that the pattern matches, but for its assertions."""
    return _random_text(_parsed(pattern), chance)


@cache
def _parsed(pattern: re.Pattern[Any]) -> Any:
    source = pattern.pattern if isinstance(pattern.pattern, str) else pattern.pattern.decode()
    return _parser.parse(source, pattern.flags)


def _random_text(items: Any, chance: random.Random) -> str:
    pieces = []
    for operation, argument in items:
        if operation.name.endswith("_REPEAT"):
            times = chance.randint(argument[0], min(argument[1], argument[0] + 3))
            pieces += [_random_text(argument[2], chance) for _ in range(times)]
        elif (parts := _parts(operation.name, argument)) and not operation.name.startswith("ASSERT"):
            pieces.append(_random_text(chance.choice(parts), chance))
        else:
            pieces.append(chance.choice(_choices(operation, argument) or [""]))
    return "".join(pieces)


def _named(module: ModuleType, tree: ast.Module) -> Iterator[Use]:
    methods = defaultdict(set)
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr in _SCANNING | _ANCHORED:
            owner = node.value
            for each in (owner.body, owner.orelse) if isinstance(owner, ast.IfExp) else (owner,):
                methods[ast.unparse(each).removesuffix(".re")].add(node.attr)
    assigned = {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
    }
    for name in sorted(assigned & vars(module).keys()):
        method = min(methods[name]) if methods[name] and methods[name] <= _ANCHORED else "findall"
        for pattern in _patterns_in(getattr(module, name)):
            yield Use(f"{module.__name__}.{name}", pattern, method)


def _patterns_in(value: object) -> Iterator[re.Pattern[Any]]:
    if isinstance(value, re.Pattern | Lazy):
        yield value.re if isinstance(value, Lazy) else value
    elif isinstance(value, list | tuple | dict):
        for each in value.items() if isinstance(value, dict) else value:
            yield from _patterns_in(each)


def _written_in_place(module: ModuleType, tree: ast.Module) -> Iterator[Use]:
    scopes = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for call in (node for scope in scopes for node in ast.walk(scope) if isinstance(node, ast.Call)):
        owner, _, method = ast.unparse(call.func).partition(".")
        if owner == "re" and method in {"compile", *_SCANNING, *_ANCHORED}:
            flags = sum(re.RegexFlag[name] for name in re.findall(r"\bre\.([A-Z]+)\b", ast.unparse(call)))
            pattern = re.compile(_source(call.args[0], module), flags)
            yield Use(
                f"{module.__name__}:{call.lineno}", pattern, method if method in _ANCHORED else "findall"
            )


def _source(node: ast.expr, module: ModuleType) -> Any:
    """What is known only at run time stands as a plain word."""
    if isinstance(node, ast.JoinedStr):
        return "".join(str(_source(part, module)) for part in node.values)
    if isinstance(node, ast.FormattedValue):
        return _source(node.value, module)
    return node.value if isinstance(node, ast.Constant) else vars(module).get(ast.unparse(node), "word")


def _repetitions(items: Any, opening: str) -> Iterator[tuple[str, str]]:
    for operation, argument in items:
        if operation.name.endswith("_REPEAT") and argument[1] > 1:
            yield from ((opening, body) for body in _examples(argument[2]))
        for inner in _parts(operation.name, argument):
            yield from _repetitions(inner, opening)
        opening += _examples([(operation, argument)])[0]


def _parts(name: str, argument: Any) -> list[Any]:
    if name == "BRANCH":
        return argument[1]
    if name == "ATOMIC_GROUP":
        return [argument]
    return (
        [argument[-1]] if name in ("SUBPATTERN", "ASSERT", "ASSERT_NOT") or name.endswith("_REPEAT") else []
    )


def _examples(items: Any) -> list[str]:
    """A few short texts that the items match. The first is the shortest."""
    choices = [_choices(operation, argument) or [""] for operation, argument in items]
    most = max(map(len, choices), default=1)
    return list(dict.fromkeys("".join(each[n % len(each)] for each in choices) for n in range(most)))


def _choices(operation: Any, argument: Any) -> list[str]:
    name = operation.name
    if name == "LITERAL":
        return [chr(argument)]
    if name in ("IN", "ANY", "NOT_LITERAL"):
        return _characters(operation, tuple(argument) if name == "IN" else argument)
    if name.endswith("_REPEAT"):
        bodies = _examples(argument[2])
        return [bodies[0] * argument[0], *(body * max(argument[0], 1) for body in bodies[:4])]
    if name.startswith("ASSERT"):
        return []
    return [example for part in _parts(name, argument)[:8] for example in _examples(part)[:12]]


@cache
def _characters(operation: Any, argument: Any) -> list[str]:
    one = re._compiler.compile(_parser.SubPattern(_parser.State(), [(operation, argument)]))
    members = argument if operation.name == "IN" else ()
    named = [value for kind, value in members if kind.name == "LITERAL"]
    named += [value[0] for kind, value in members if kind.name == "RANGE"]
    return [each for each in dict.fromkeys([*_CHARACTERS, *map(chr, named)]) if one.match(each)]
