"""Telling a transcript's format from its content, and reading it."""

import io
import re
from collections.abc import Iterator
from typing import IO, Any

from memex.domain import limits
from memex.domain.loose_json import Object, storable
from memex.editors import catalog
from memex.editors.editor import Lines
from memex.editors.events import Event, Place
from memex.editors.transcripts import aider, exports, plain, specstory
from memex.editors.transcripts.streams import LONGEST_LINE, JsonWalk, json_lines, parse_line
from memex.text.decoding import decode, undecodable

_LINES_TO_TELL = 200
_ARRAY = re.compile(rb"\[\s*(?:[{\]]|\Z)")
# Lines that end in a carriage return alone, which no stream can be read on by.
_LONE_RETURN = re.compile(rb"\A[^\n\r]*\r[^\n]+\Z")
_SAMPLE = 4096


def read(
    stream: IO[bytes], name: str, place: Place, encoding: str | None, damaged: set[int]
) -> Iterator[Event | Place]:
    """The turns after `place`. Only a log yields places: any other format is read whole each time."""
    start = stream.read(_SAMPLE)
    if encoding or b"\0" in start or _LONE_RETURN.search(start):
        data = start + stream.read(limits.DOCUMENT_BYTES)
        limits.check_size(f"{name}, which is not UTF-8 with line feeds,", len(data), limits.DOCUMENT_BYTES)
        recoded = io.BytesIO(decode(data, name, encoding).encode(errors="replace"))
        yield from (
            event
            for event in read(recoded, name, Place(0, place.known), None, damaged)
            if not isinstance(event, Place)
        )
        return
    start = start.removeprefix(b"\xef\xbb\xbf").lstrip()

    def lines_from(offset: int) -> Lines:
        return json_lines(stream, offset, damaged)

    known: dict[str, Any] = dict(place.known)
    is_aiders = start.startswith(aider.BEGINNING.encode())
    # Markdown may quote lines of JSON.
    is_no_log = _ARRAY.match(start) or is_aiders or start.startswith(specstory.BEGINNINGS)
    known["format"] = known.get("format") or (None if is_no_log else _log_format(stream))
    stem, directory = re.split(r"[/\\]", name)[-1].partition(".")[0], known.get("directory", "")
    stream.seek(0)
    if known["format"] == "export":
        yield from exports.read_records((record for _, record in lines_from(0)), stem, known)
    elif known["format"]:
        yield from catalog.named(known["format"]).read_log(lines_from, place.offset, known)
    elif _ARRAY.match(start) or start.startswith(b"{"):
        yield from exports.read_document(JsonWalk(stream, name), stem, known)
    elif start.startswith(specstory.BEGINNINGS):
        yield from specstory.read(_text_lines(stream, name), stem, directory)
    elif is_aiders:
        yield from aider.read(_text_lines(stream, name), directory)
    else:
        yield from plain.read(_text_lines(stream, name), stem)


def _log_format(stream: IO[bytes]) -> str | None:
    """None unless lines are JSON objects. Claude Code's is the one that may begin with anything."""
    stream.seek(0)
    found = None
    for _ in range(_LINES_TO_TELL):
        line = stream.readline(LONGEST_LINE)
        if not line.startswith((b" ", b"\t")) and (record := parse_line(line)):
            if told := _format_of(record):
                return told
            found = "claude-code"
    return found


def _format_of(record: Object) -> str | None:
    if exports.is_exported(record):
        return "export"
    return next((editor.name for editor in catalog.editors() if editor.wrote(record)), None)


def _text_lines(stream: IO[bytes], name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: stream.readline(LONGEST_LINE), b""), 1):
        try:
            text = line.decode().removeprefix("\ufeff")
        except UnicodeDecodeError:
            raise undecodable(f"{name}, line {number}") from None
        yield from io.StringIO(storable(text), newline=None)
