"""Detecting a transcript's format from its content, and reading it."""

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import IO, Any, NamedTuple

from memex.domain import limits
from memex.domain.loose_json import storable
from memex.editors import catalog
from memex.editors.editor import Lines
from memex.editors.events import Event, Place
from memex.editors.transcripts import aider, exports, plain, specstory
from memex.editors.transcripts.streams import MAX_LINE_BYTES, json_lines, parse_line
from memex.text.decoding import decode, undecodable

_SAMPLE_BYTES, _SAMPLE_LINES = 4096, 200
_EXPORT = "export"
_ARRAY = re.compile(rb"\[\s*(?:[{\]]|\Z)")
# Lines that end in a carriage return alone, which `readline` does not split at.
_LONE_RETURN = re.compile(rb"\A[^\n\r]*\r[^\n]+\Z")


class _File:
    """An open transcript in UTF-8, with all that a format needs to recognise and read it."""

    def __init__(
        self, stream: IO[bytes], name: str, sample: bytes, checkpoint: Place, damaged: set[int]
    ) -> None:
        self.stream, self.name, self.offset, self._damaged = stream, name, checkpoint.offset, damaged
        self.start = sample.removeprefix(codecs.BOM_UTF8).lstrip()
        self.stem = re.split(r"[/\\]", name)[-1].partition(".")[0]
        self.known: dict[str, Any] = dict(checkpoint.known)
        self.directory: str = self.known.get("directory", "")

    @cached_property
    def log_format(self) -> str | None:
        """The editor that wrote this file of JSON lines, or "export". None for any other file."""
        return self.known.get("format") or _detect_log_format(self.stream)

    def lines_from(self, offset: int) -> Lines:
        return json_lines(self.stream, offset, self._damaged)

    def text_lines(self) -> Iterator[str]:
        for number, line in enumerate(iter(lambda: self.stream.readline(MAX_LINE_BYTES), b""), 1):
            try:
                text = line.decode().removeprefix("\ufeff")
            except UnicodeDecodeError:
                raise undecodable(f"{self.name}, line {number}") from None
            yield from io.StringIO(storable(text), newline=None)


class _Format(NamedTuple):
    matches: Callable[[_File], bool]
    read: Callable[[_File], Iterable[Event | Place]]


def read(
    stream: IO[bytes], name: str, checkpoint: Place, encoding: str | None, damaged: set[int]
) -> Iterator[Event | Place]:
    """Yield the events after `checkpoint`, and add the offsets of unreadable lines to `damaged`.

    Only an editor's log yields checkpoints to resume from. Any other format is read whole each time.
    """
    sample = stream.read(_SAMPLE_BYTES)
    if encoding or b"\0" in sample or _LONE_RETURN.search(sample):
        data = sample + stream.read(limits.DOCUMENT_BYTES)
        limits.check_size(f"{name}, which is not UTF-8 with line feeds,", len(data), limits.DOCUMENT_BYTES)
        recoded = io.BytesIO(decode(data, name, encoding).encode(errors="replace"))
        events = read(recoded, name, Place(0, checkpoint.known), None, damaged)
        yield from (event for event in events if not isinstance(event, Place))
        return
    file = _File(stream, name, sample, checkpoint, damaged)
    detected = next(candidate for candidate in _FORMATS if candidate.matches(file))
    stream.seek(0)
    yield from detected.read(file)


def _detect_log_format(stream: IO[bytes]) -> str | None:
    """Tell a log's format from its first lines, or return None if they are not JSON objects.

    The default is Claude Code, whose log may begin with any kind of record.
    """
    stream.seek(0)
    default = None
    for _ in range(_SAMPLE_LINES):
        line = stream.readline(MAX_LINE_BYTES)
        if not line.startswith((b" ", b"\t")) and (record := parse_line(line)):
            if exports.is_exported(record):
                return _EXPORT
            if editor := next((editor for editor in catalog.editors() if editor.wrote_record(record)), None):
                return editor.name
            default = "claude-code"
    return default


def _read_json_document(file: _File) -> Iterable[Event]:
    return exports.read_document(file.stream, file.name, file.stem, file.known)


def _read_exported_lines(file: _File) -> Iterable[Event]:
    return exports.read_records((record for _, record in file.lines_from(0)), file.stem, file.known)


def _read_editor_log(file: _File) -> Iterable[Event | Place]:
    file.known["format"] = file.log_format
    return catalog.named(file.known["format"]).read_log(file.lines_from, file.offset, file.known)


# The first that matches reads the file. Markdown comes before the logs, since it may quote lines of JSON.
_FORMATS = (
    _Format(lambda file: bool(_ARRAY.match(file.start)), _read_json_document),
    _Format(
        lambda file: file.start.startswith(specstory.BEGINNINGS),
        lambda file: specstory.read(file.text_lines(), file.stem, file.directory),
    ),
    _Format(
        lambda file: file.start.startswith(aider.BEGINNING.encode()),
        lambda file: aider.read(file.text_lines(), file.directory),
    ),
    _Format(lambda file: file.log_format == _EXPORT, _read_exported_lines),
    _Format(lambda file: file.log_format is not None, _read_editor_log),
    _Format(lambda file: file.start.startswith(b"{"), _read_json_document),
    _Format(lambda file: True, lambda file: plain.read(file.text_lines(), file.stem)),
)
