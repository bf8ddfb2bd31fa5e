"""Reading a log of JSON lines, of any length, a line at a time."""

import json
from collections.abc import Iterator
from typing import IO

from memex.domain import limits
from memex.domain.loose_json import Object

# Only a tool's output or an image makes a longer line, and neither is a turn.
LONGEST_LINE = 16 * limits.MIB
_DECODER = json.JSONDecoder(strict=False)


def json_lines(stream: IO[bytes], offset: int, damaged: set[int]) -> Iterator[tuple[int, Object]]:
    """Each line's object, empty if it has none, with the offset past it. A half-written end is not read.

    The offsets past lines that are not JSON in UTF-8 are added to `damaged`. Several of these may
    read one stream by turns.
    """
    stream.seek(offset)
    while line := stream.readline(LONGEST_LINE):
        offset += len(line)
        record = {} if len(line) == LONGEST_LINE or line.isspace() else parse_line(line)
        while len(line) == LONGEST_LINE and not line.endswith(b"\n"):
            line = stream.readline(LONGEST_LINE)
            offset += len(line)
        if record is not None or line.endswith(b"\n"):
            if record is None:
                damaged.add(offset)
            yield offset, record or {}
            if stream.tell() != offset:
                stream.seek(offset)


def parse_line(line: bytes) -> Object | None:
    try:
        record = _DECODER.decode(line.decode().removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
