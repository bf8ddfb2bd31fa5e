"""Reading a log of JSON lines a line at a time, and the end of a live one cheaply enough for a hook."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.untrusted import Object
from memex.editors import catalog
from memex.editors.events import Checkpoint, Event, Turn

# Longer lines are skipped. Only a tool's output or an image makes one, and neither is a turn.
MAX_LINE_BYTES = 16 * limits.MIB
_DECODER = json.JSONDecoder(strict=False)


def json_lines(stream: IO[bytes], offset: int, damaged: set[int]) -> Iterator[tuple[int, Object]]:
    """Yield each line's object, or an empty one, with the offset of the line's end.

    A half-written last line is left for the next read. The end offsets of lines that are not JSON in UTF-8
    are added to `damaged`. Several of these iterators may share one stream, since each seeks back to its own
    offset.
    """
    stream.seek(offset)
    while line := stream.readline(MAX_LINE_BYTES):
        offset += len(line)
        record = {} if len(line) == MAX_LINE_BYTES or line.isspace() else parse_line(line)
        while len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
            line = stream.readline(MAX_LINE_BYTES)
            offset += len(line)
        if record is not None or line.endswith(b"\n"):
            if record is None:
                damaged.add(offset)
            yield offset, record or {}
            if stream.tell() != offset:
                stream.seek(offset)


def parse_line(line: bytes) -> Object | None:
    """Return the JSON object on a line, or None if it has none."""
    try:
        record = _DECODER.decode(line.decode().removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def last_events(
    editor: str, transcript: str, max_bytes: int, skip: int = 0, known: dict[str, Any] | None = None
) -> list[Event]:
    """Return the events in a log's last `max_bytes` and after `skip`, or none if it cannot be read.

    `known` is updated with the reader's final state, such as the `branch`.
    """
    known = {} if known is None else known
    reader = catalog.get_editor(editor)
    try:
        opened, start = reader.open_tail(Path(transcript), max_bytes, skip)
        with opened as stream:
            # `start` may fall inside a line. The rest of that line is not JSON, and is skipped.
            items = reader.read_log(lambda offset: json_lines(stream, offset, set()), start, known)
            events = [event for event in items if not isinstance(event, Checkpoint)]
    except (OSError, InvalidInputError):
        return []
    # A reader may yield a turn, and later yield it again as abandoned.
    undone = {turn._replace(abandoned=False) for turn in events if isinstance(turn, Turn) and turn.abandoned}
    return [event for event in events if event not in undone]
