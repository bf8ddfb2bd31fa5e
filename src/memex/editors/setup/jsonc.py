"""Editing JSON, with or without comments, in place, so that its comments, order and layout are kept."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from memex.domain.errors import InvalidInputError
from memex.editors.settings_files import Syntax

KeyPath = Sequence[str | int]

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_SPACE_OR_COMMENTS = re.compile(r"(?:[ \t\r\n\ufeff]+|//[^\r\n]*|/\*.*?\*/)*", re.DOTALL)
_REST_OF_LINE = re.compile(r"(?:[ \t]*(?://[^\r\n]*|/\*[^\r\n]*?\*/))*")
_CLOSERS = {"{": "}", "[": "]"}


@dataclass
class _Node:
    """A JSON value and its span in the text.

    `key_start` is where its key begins, or outside an object, the value itself. `comma` is the position of
    the comma after it. Strict JSON gets `children` only when a path leads into it, since an editor's state
    file may run to megabytes.
    """

    start: int
    end: int
    value: Any
    key_start: int
    name: str | int = ""
    comma: int | None = None
    children: list["_Node"] = field(default_factory=list)


class Document:
    """A JSON object's `text`, which `set` and `remove` edit. `name` is the file's, for errors."""

    def __init__(self, text: str, syntax: Syntax, name: str) -> None:
        self._syntax, self._name = syntax, name
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self.text = text
        if self._skip(0) == len(text):
            self.text += (self._newline if text.strip("\ufeff").strip() else "") + "{}" + self._newline
        indented = re.search(r'\n([ \t]+)"', text)
        self._indent_unit = indented[1] if indented else "  "
        self._parse()

    def get(self, key_path: KeyPath) -> Any:
        """Return the value at a path, or None."""
        node = self._find(key_path)
        return node and node.value

    def set(self, key_path: KeyPath, value: Any) -> None:
        """Set the value at a path, creating parents as needed. An index past the end of a list appends."""
        if node := self._find(key_path):
            if node.value != value:
                self._splice((node.start, node.end, self._dumps(value, self._indent_at(node.key_start))))
            return
        *parent_path, name = key_path
        if (parent := self._find(parent_path)) is None or parent.value is None:
            self.set(parent_path, [value] if isinstance(name, int) else {name: value})
        elif isinstance(parent.value, list if isinstance(name, int) else dict):
            self._append(parent, "" if isinstance(name, int) else f"{json.dumps(name)}: ", value)
        else:
            kind = "a list" if isinstance(name, int) else "an object"
            raise InvalidInputError(
                f"{self._name}: {'.'.join(map(str, parent_path))} should be {kind}; correct it"
            )

    def remove(self, key_path: KeyPath) -> None:
        """Remove the value at a path, and any parents that this leaves empty."""
        parent, node = self._find(key_path[:-1]), self._find(key_path)
        if not parent or not node:
            return
        start = len(self.text[: node.key_start].rstrip(" \t"))
        line_start = self.text.rfind("\n", 0, start) + 1
        rest = self.text[node.end if node.comma is None else node.comma + 1 :].partition("\n")[0]
        if start == line_start and not rest.strip():  # It has lines of its own.
            start -= 2 if self.text.endswith("\r\n", 0, start) else 1
        edits = [(start, node.end, "")]
        commas = [child.comma for child in (*parent.children[-2:-1], node) if child.comma is not None]
        self._splice(*edits, *((comma, comma + 1, "") for comma in commas[-1:]))
        if (parent := self._find(key_path[:-1])) and not self.text[parent.start + 1 : parent.end - 1].strip():
            self._splice((parent.start + 1, parent.end - 1, ""))
            if len(key_path) > 1:
                self.remove(key_path[:-1])

    def _append(self, parent: _Node, label: str, value: Any) -> None:
        """Add a member to an object or a list, in the indentation and comma style of the others."""
        outer, last = self._indent_at(parent.start), parent.children[-1] if parent.children else None
        on_one_line = "\n" not in self.text[parent.start : parent.end]
        if last and on_one_line:
            self._splice((last.end, last.end, f", {label}{json.dumps(value, ensure_ascii=False)}"))
            return
        inner = self._indent_at(last.key_start) if last else outer + self._indent_unit
        entry = f"{self._newline}{inner}{label}{self._dumps(value, inner)}"
        after = parent.start + 1
        if last:
            after = last.end if last.comma is None else last.comma + 1
        after = _REST_OF_LINE.match(self.text, after).end()  # type: ignore[union-attr]
        if last is None:
            closing_indent = self._newline + outer if on_one_line else ""
            self._splice((after, after, entry + closing_indent))
        elif last.comma is None:
            self._splice((last.end, after, "," + self.text[last.end : after] + entry))
        else:
            self._splice((after, after, entry + ","))

    def _dumps(self, value: Any, indent: str) -> str:
        return json.dumps(value, indent=self._indent_unit, ensure_ascii=False).replace(
            "\n", self._newline + indent
        )

    def _indent_at(self, position: int) -> str:
        line = self.text[self.text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _splice(self, *edits: tuple[int, int, str]) -> None:
        """Replace each (start, end) span with its text, and parse the result."""
        for start, end, text in sorted(edits, reverse=True):
            self.text = self.text[:start] + text + self.text[end:]
        self._parse()

    def _find(self, key_path: KeyPath) -> _Node | None:
        node: _Node | None = self._expanded(self._root)
        for name in key_path:  # Of duplicate keys, the last wins.
            node = node and next(
                (self._expanded(child) for child in reversed(node.children) if child.name == name), None
            )
        return node

    def _expanded(self, node: _Node) -> _Node:
        """Return the node, with its children parsed."""
        if isinstance(node.value, dict | list) and not node.children:
            node.children = self._container(node.start).children
        return node

    def _parse(self) -> None:
        try:
            self._root = self._node(self._skip(0))
        except RecursionError:
            self._fail(0, "it is nested too deeply")
        if (end := self._skip(self._root.end)) != len(self.text):
            self._fail(end, "there is more after the end")
        if not isinstance(self._root.value, dict):
            self._fail(self._root.start, "it should hold an object")

    def _node(self, start: int) -> _Node:
        """Parse the value at `start`, with the standard decoder if it is strict JSON."""
        with suppress(ValueError):
            value, end = _DECODER.raw_decode(self.text, start)
            return _Node(start, end, value, start)
        if self.text[start : start + 1] not in _CLOSERS:
            self._fail(start, "a value is missing or malformed")
        return self._container(start)

    def _container(self, start: int) -> _Node:
        """Parse the object or list at `start`, member by member."""
        closer, children = _CLOSERS[self.text[start]], list[_Node]()
        position = self._skip(start + 1)
        while not self.text.startswith(closer, position):
            if children and children[-1].comma is None:
                self._fail(position, f"a comma or {closer} is missing")
            child = self._member(position) if closer == "}" else self._node(position)
            child.name = child.name if closer == "}" else len(children)
            children.append(child)
            if self.text.startswith(",", position := self._skip(child.end)):
                child.comma, position = position, self._skip(position + 1)
        if children and children[-1].comma is not None and not self._syntax.trailing_commas:
            self._fail(children[-1].comma, "a trailing comma is not allowed here")
        value = (
            {child.name: child.value for child in children}
            if closer == "}"
            else [child.value for child in children]
        )
        return _Node(start, position + 1, value, start, children=children)

    def _member(self, start: int) -> _Node:
        """Parse the key, colon and value at `start`."""
        name = self._node(start)
        if not isinstance(name.value, str) or not self.text.startswith(":", colon := self._skip(name.end)):
            self._fail(start, "a quoted name and a colon are missing")
        member = self._node(self._skip(colon + 1))
        member.name, member.key_start = name.value, start
        return member

    def _skip(self, position: int) -> int:
        """Return the position after any white space and allowed comments."""
        found = (_SPACE_OR_COMMENTS if self._syntax.comments else _SPACE).match(self.text, position)
        return found.end() if found else position

    def _fail(self, position: int, cause: str) -> NoReturn:
        if self.text.startswith(("//", "/*"), position) and not self._syntax.comments:
            cause = "a comment is not allowed here"
        line = self.text.count("\n", 0, position) + 1
        raise InvalidInputError(f"{self._name}, line {line}: not valid JSON ({cause}); correct it first")


def _reject_constant(name: str) -> NoReturn:
    """Reject NaN and Infinity, which Python's decoder accepts but editors do not."""
    raise ValueError(name)


_DECODER = json.JSONDecoder(parse_constant=_reject_constant)
