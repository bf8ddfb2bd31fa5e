"""Reads the memories that other programs keep as markdown: Claude Code's folder, and basic-memory's notes."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from memex.domain import categories, limits, times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import LINKS_TO
from memex.editors.events import parse_timestamp
from memex.ingest import files
from memex.ingest.readers.memory_records import (
    MAX_TITLE_LENGTH,
    Memory,
    Store,
    as_segment,
    graph_of,
    relation_memory,
    uri_of_text,
)
from memex.text import markdown
from memex.text.decoding import decode
from memex.text.secrets import redact, without_private_spans

CLAUDE_CODE, BASIC_MEMORY = "claude-code", "basic-memory"
INDEX = "MEMORY.md"

_PROPERTY_LINE = re.compile(r"(?m)^[ \t]*+(?:(?P<name>[\w-]++)[ \t]*+:|-)[ \t]*+(?P<value>.*)")


class Note(NamedTuple):
    """A markdown file without its private spans. `changed_at` is the file's own time."""

    path: Path
    body: str
    properties: Mapping[str, list[str]]
    changed_at: int

    def first(self, *names: str) -> str:
        """Return the value of the first of these properties that the note has."""
        return next((value for name in names for value in self.properties.get(name, ())), "")

    @property
    def at(self) -> int:
        """When the note says that it was last written, or else when its file was."""
        stated = map(parse_timestamp, map(self.first, ("modified", "updated", "created", "date")))
        return next((moment for moment in stated if moment is not None), self.changed_at)


def read_note(path: Path, encoding: str | None, limit: int = limits.MEMORY_BYTES) -> Note:
    """Read a markdown file. Raises a `MemexError` if it is unreadable, binary or over `limit`."""
    files.refuse_key_file(path)
    # A span may cover several of the records that the note is cut into.
    text = without_private_spans(decode(files.read_bytes(path, limit), str(path), encoding), "").lstrip("\n")
    front = markdown.front_matter(text)
    values = _properties_by_line(front["yaml"] if front else "") | {
        name: given for name, given in markdown.read_properties(text).values.items() if given
    }
    return Note(path, text[front.end() if front else 0 :], values, changed_at(path))


def changed_at(path: Path) -> int:
    """Return when a file was last written."""
    return times.from_instant(min(path.stat().st_mtime_ns // 1000, times.now()))


def _properties_by_line(front_matter: str) -> dict[str, list[str]]:
    """Read properties that are nested or not valid YAML, as `globs: **/*.ts` and `name: Fix: it` are not."""
    values: dict[str, list[str]] = {}
    current: list[str] = []
    for line in _PROPERTY_LINE.finditer(front_matter[: limits.METADATA_BYTES]):
        if line["name"]:
            current = values.setdefault(line["name"].lower(), [])
        if (value := line["value"].strip().strip("\"'")) not in ("", "[]", "null", "~"):
            current.append(value)
    return values


def _read_notes(
    paths: Iterable[Path], encoding: str | None, skipped: list[str], limit: int
) -> Iterator[Note]:
    """Yield the notes that can be read, and say in `skipped` why each other cannot."""
    for path in paths:
        try:
            yield read_note(path, encoding, limit)
        except (InvalidInputError, NotFoundError) as error:
            skipped.append(str(error))


def notes_in(folder: Path) -> list[Path]:
    """Return the markdown files under a folder, without hidden ones and links that lead outside it."""
    found = []
    for directory, subfolders, names in os.walk(folder):
        subfolders[:] = [name for name in subfolders if name[0] != "." and name != "node_modules"]
        found += [Path(directory, name) for name in names if name[0] != "." and name.lower().endswith(".md")]
    real = folder.resolve()
    return sorted(path for path in found if path.is_file() and path.resolve().is_relative_to(real))


_INDEX_LINE = re.compile(r"(?m)^[ \t]*+(?:[-*+][ \t]++)?\[[^\]\n]*+\]\((?:\./)?(?P<file>[^)\n]++)\).*\n?")
_HEADING_OR_RULE = re.compile(r"(?m)^ {0,3}(?:#{1,6}(?:[ \t].*)?|[-*_]{3,})$")
_CATEGORY_OF_TYPE = {"feedback": categories.PREFERENCE}


def _says_something(body: str) -> bool:
    return bool(_HEADING_OR_RULE.sub("", body).strip())


def read_claude_code(folder: Path, name: str, encoding: str | None) -> Store:
    """Read one of Claude Code's memory folders, in which each file is a memory. `name` tells it from others.

    Of the index, only what does not just point to another file is kept.
    """
    store, paths = Store(CLAUDE_CODE, []), notes_in(folder)
    present = {path.relative_to(folder).as_posix() for path in paths}
    for note in _read_notes(paths, encoding, store.skipped, limits.MEMORY_BYTES):
        body, description, sort = note.body, note.first("description"), note.first("type").lower()
        if note.path.name == INDEX:
            body = _INDEX_LINE.sub(lambda line: "" if line["file"] in present else line[0], body)
        if not _says_something(body := body.strip() or description):
            continue
        title = note.first("name", "title") or markdown.first_heading(body) or note.path.stem
        memory = Memory(
            text=body,
            uri=f"{CLAUDE_CODE}:{name}/{note.path.relative_to(folder).as_posix()}",
            at=note.at,
            title=redact(title)[:MAX_TITLE_LENGTH],
            category=_CATEGORY_OF_TYPE.get(sort),
            tags=[sort],
            metadata={"description": description} if description else {},
        )
        store.memories.append(memory)
    return store


# A list item, with the indented lines that continue it.
_ITEM = re.compile(
    r"(?m)^[ \t]*+(?:[-*+]|\d{1,9}[.)])[ \t]++"
    r"(?P<text>.++(?:\n[ \t]++(?![-*+][ \t]|\d{1,9}[.)][ \t]).++)*+)\n?"
)
# A checkbox or a time in brackets is no category.
_OBSERVATION = re.compile(r"\[(?![xX\W]\]|\d++:\d\d)(?P<category>[^\[\]()]{1,200}+)\] (?P<text>.+)")
_RELATION = re.compile(
    r"""(?:"(?P<double>[^"]++)"|'(?P<single>[^']++)'|(?P<bare>[^\s\[`]++)) ?"""
    r"\[\[(?P<target>[^\[\]]++)\]\] ?(?P<remark>\([^\[]*\))?"
)
_CATEGORIES = {"decision": categories.DECISION, "preference": categories.PREFERENCE}
MAX_NOTES_SAMPLED, MAX_LINKS = 60, 200


def is_basic_memory(paths: Sequence[Path], encoding: str | None, *, by_properties: bool) -> bool:
    """True if a good part of these notes have the properties that it writes.

    Unless only `by_properties`, observations and relations count too.
    """
    sampled = paths[:: len(paths) // MAX_NOTES_SAMPLED + 1]
    marked = sum(
        bool(note.first("permalink") and note.first("type"))
        or (not by_properties and any(_statements_in(note.body)))
        for note in _read_notes(sampled, encoding, [], limits.MEMORY_BYTES)
    )
    return marked > 0 and 3 * marked >= len(sampled)


def _statements_in(body: str) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    """Yield each list item outside code that is an observation or a relation, with its parts."""
    for start, end in markdown.prose_spans(body, 0):
        for item in _ITEM.finditer(body, start, end):
            text = " ".join(item["text"].split())
            if parts := _OBSERVATION.fullmatch(text) or _RELATION.fullmatch(text):
                yield item, parts


def read_basic_memory(root: Path, paths: Sequence[Path], project: str, encoding: str | None) -> Store:
    """Read notes of the project at `root`. Each observation and relation is a memory, the rest a document."""
    store = Store(BASIC_MEMORY, [])
    notes = list(_read_notes(paths, encoding, store.skipped, limits.DOCUMENT_BYTES))
    # A link names a note by its title, permalink, path or file.
    titles = {
        name.casefold(): _title_of(note)
        for note in notes
        for name in (note.path.stem, _path_in(root, note), note.first("permalink"), _title_of(note))
    }
    types = {_title_of(note): note.first("type") for note in notes}
    for note in notes:
        permalink = note.first("permalink") or _path_in(root, note)
        tags = markdown.Properties(values=dict(note.properties)).tags
        store.memories.extend(
            replace(
                memory,
                uri=memory.uri or f"{BASIC_MEMORY}:{root.name}/{permalink}",
                at=note.at,
                tags=[*tags, *memory.tags],
                metadata={"note": permalink} | memory.metadata,
                folder=f"{BASIC_MEMORY}/{as_segment(project)}",
            )
            for memory in _memories_of(note, titles, types)
        )
    return store


def _title_of(note: Note) -> str:
    return redact(" ".join((note.first("title") or note.path.stem).split()))[:MAX_TITLE_LENGTH]


def _path_in(root: Path, note: Note) -> str:
    return note.path.relative_to(root).with_suffix("").as_posix()


def _memories_of(note: Note, titles: Mapping[str, str], types: Mapping[str, str]) -> Iterator[Memory]:
    """Yield a note's observations and relations, and then whatever else it says."""
    title = _title_of(note)

    def linked(target: str) -> str:
        name = re.split(r"[|#]", target.removeprefix("memory://"))[0].strip().removesuffix(".md")
        return titles.get(name.casefold(), name)

    def with_links(memory: Memory) -> Memory:
        markup = markdown.read_markup(memory.text)
        targets = dict.fromkeys(linked(link.target) for link in markup.links if link.form == "wiki")
        links = [(title, LINKS_TO, target) for target in targets if target][:MAX_LINKS]
        graph = graph_of({title: note.first("type")}, links)
        return replace(memory, tags=[*memory.tags, *markup.tags], metadata=graph)

    rest, position = [], 0
    for item, parts in _statements_in(note.body):
        if parts.re is _OBSERVATION:
            text, sort = f"{title}: {parts['text']}", parts["category"].strip()
            uri, category = uri_of_text(BASIC_MEMORY, text), _CATEGORIES.get(sort.lower())
            yield with_links(Memory(text=text, uri=uri, category=category, tags=[sort]))
        elif target := linked(parts["target"]):
            predicate = parts["double"] or parts["single"] or parts["bare"].rstrip(":")
            yield relation_memory(BASIC_MEMORY, title, predicate, target, types, parts["remark"] or "")
        else:
            continue
        rest.append(note.body[position : item.start()])
        position = item.end()
    if _says_something(prose := "".join([*rest, note.body[position:]]).strip()):
        yield with_links(Memory(text=prose, kind="doc", title=title))
