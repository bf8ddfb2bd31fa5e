"""The built-in runner's tools. They work on texts in memory, so no path from a model reaches the disk."""

import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from memex.domain.errors import InvalidInputError
from memex.domain.loose_json import Object, text_in
from memex.text.secrets import redact
from memex.text.tokens import one_line_preview
from memex.wiki import checking, errors, sources
from memex.wiki.folder import INDEX, LOG
from memex.wiki.pages import is_raw
from memex.wiki.site import Site
from memex.wiki.task import Task
from memex.wiki.texts import normalised

READING, WRITING = ("read", "glob", "grep", "search"), ("write", "edit")

_MAX_READ_CHARACTERS = 16_000
_MAX_LINES, _MAX_LINE_LENGTH = 60, 300


class _ToolError(Exception):
    """A mistake that the model is told of, and may correct."""


class Tools:
    """The built-in runner's tools. They edit texts in memory, so no path from a model reaches the disk."""

    def __init__(self, site: Site, task: Task) -> None:
        self._site, self._task = site, task
        self._texts = task.pages.texts | {INDEX: task.index}
        self._read_only: dict[str, str] = {}

    @property
    def written(self) -> dict[str, str]:
        """The texts that the model has changed, by path."""
        before = self._task.pages.texts
        return {
            path: text for path, text in self._texts.items() if path != INDEX and text != before.get(path)
        }

    def call(self, call: Object) -> str:
        """Run a tool call, and return its result or error for the model.

        Reaching outside the wiki, or writing to raw/, raises instead, which ends the job.
        """
        tool, given = text_in(call, "tool").lower(), text_in(call, "path")
        old, text = (normalised(text_in(call, name)) for name in ("old", "text"))
        path = _wiki_path(given)
        if tool in WRITING and is_raw(path):
            raise errors.refused([errors.in_raw(path)])
        try:
            match tool:
                case "read":
                    offset = call.get("offset")
                    return self._read(path, max(offset, 0) if isinstance(offset, int) else 0)
                case "write":
                    return self._write(path, text)
                case "edit":
                    return self._edit(path, old, text)
                case "glob":
                    return _listing([f"wiki/{name}" for name in self._matching(path or text)])
                case "grep":
                    return _listing(list(self._grep(text, path)))
                case "search":
                    return self._search(text)
            raise _ToolError(f"there is no tool {tool[:40]!r}")
        except (_ToolError, InvalidInputError) as error:
            return f"Error: {error}"

    def _text(self, path: str) -> str:
        if path in self._texts:
            return self._texts[path]
        if path not in self._task.pages.names:
            raise _ToolError(f"wiki/{path} does not exist")
        if path not in self._read_only:  # A source keeps its secrets, but no provider is sent them.
            self._read_only[path] = redact(sources.text_of(self._site.folder, path))
        return self._read_only[path]

    def _read(self, path: str, offset: int) -> str:
        text, end = self._text(path), offset + _MAX_READ_CHARACTERS
        more = f"\n(More follows: read again with offset {end}.)" if end < len(text) else ""
        return text[offset:end] + more

    def _write(self, path: str, text: str) -> str:
        if not self._task.writes:
            raise _ToolError("this job can only read")
        if path in (INDEX, LOG):
            raise _ToolError(f"Memex writes {path} itself")
        if path not in self._texts and (problem := checking.name_problem(path)):
            raise _ToolError(problem)
        self._texts[path] = text if text.endswith("\n") else text + "\n"
        return "Saved."

    def _edit(self, path: str, old: str, new: str) -> str:
        text = self._text(path)
        if not old or text.count(old) != 1:
            raise _ToolError(
                f"`old` must occur exactly once in wiki/{path}, but occurs {text.count(old)} times"
            )
        return self._write(path, text.replace(old, new))

    def _matching(self, pattern: str) -> list[str]:
        """Return the files that match a glob pattern, a file's path or a folder's."""
        pattern, names = _wiki_path(pattern), sorted({*self._task.pages.names, *self._texts})
        patterns = {pattern or "*", pattern.replace("**/", ""), f"{pattern}/*"}
        return [name for name in names if any(fnmatchcase(name, glob) for glob in patterns)]

    def _grep(self, words: str, within: str) -> Iterator[str]:
        """Yield the lines that hold any of the `|`-separated words.

        It takes no regular expression, since a model could write one that runs for ever.
        """
        if not (wanted := [word.strip().casefold() for word in words.split("|") if word.strip()]):
            raise _ToolError("`text` is empty")
        for path in self._matching(within):
            if within or (path in self._texts and path != INDEX):
                with suppress(InvalidInputError):
                    for line in self._text(path).splitlines():
                        if places := [at for word in wanted if (at := line.casefold().find(word)) >= 0]:
                            start = max(0, min(places) - _MAX_LINE_LENGTH // 2)
                            yield f"wiki/{path}: {line[start : start + _MAX_LINE_LENGTH]}"

    def _search(self, query: str) -> str:
        hits = [hit for hit in self._site.search(query) if hit.source_uri in self._task.pages.names]
        return _listing([f"wiki/{hit.source_uri}: {one_line_preview(redact(hit.content))}" for hit in hits])


def _wiki_path(given: str) -> str:
    """Return a path relative to `wiki/`, whether or not it names that folder. Raise if it is outside."""
    path = given.strip().replace("\\", "/").removeprefix("/workspace/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts or (parts and (path.startswith(("/", "~")) or re.match(r"[A-Za-z]:/", path))):
        raise errors.refused([errors.outside(given)])
    return "/".join(parts[1:] if parts[:1] == ["wiki"] else parts)


def _listing(lines: list[str]) -> str:
    """Join lines into a tool's result, cut short if there are many."""
    shown = lines[:_MAX_LINES]
    if (more := len(lines) - _MAX_LINES) > 0:
        shown.append(f"({more:,} more: narrow it.)")
    return "\n".join(shown) or "Nothing found."
