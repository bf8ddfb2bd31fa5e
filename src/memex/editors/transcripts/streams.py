"""Reading a log of JSON lines, of any length, a line at a time."""

import json
from collections.abc import Iterator
from typing import IO

from memex.domain import limits
from memex.domain.loose_json import Object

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
