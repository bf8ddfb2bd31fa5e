"""JSON from a stream of any length, a line or an element at a time."""

import codecs
import json
from collections.abc import Iterator
from typing import IO, Any

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.loose_json import Object
from memex.text.decoding import undecodable
from memex.text.patterns import Lazy

# Only a tool's output or an image makes a longer line, and neither is a turn.
LONGEST_LINE = 16 * limits.MIB
_SPACE = Lazy(r"\s*")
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


class JsonWalk:
    """A JSON document of which only one value is in memory at a time."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self._name = stream, name
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")()
        self._text, self._position = "", 0

    def peek(self) -> str:
        while True:
            self._position = _SPACE.re.match(self._text, self._position).end()  # type: ignore[union-attr]
            if self._position < len(self._text) or not self._fill():
                return self._text[self._position : self._position + 1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except (ValueError, RecursionError):
                if not self._fill():
                    raise self._broken() from None
            else:
                if end < len(self._text) or not self._fill():  # A number may go on in the next piece.
                    self._position = end
                    return value

    def items(self) -> Iterator[Any]:
        for _ in self._members("[]"):
            yield self.value()

    def names(self) -> Iterator[Any]:
        """After each name of an object, the caller reads its value."""
        for _ in self._members("{}"):
            name = self.value()
            self._take(":")
            yield name

    def _members(self, brackets: str) -> Iterator[None]:
        self._take(brackets[0])
        while self.peek() != brackets[1]:
            yield
            if self.peek() != brackets[1]:
                self._take(",")
        self._take(brackets[1])

    def _take(self, sign: str) -> None:
        if self.peek() != sign:
            raise self._broken()
        self._position += 1

    def _fill(self) -> bool:
        """Doubling the window keeps the repeated parsing of a long value linear."""
        piece = self._stream.read(max(limits.MIB, len(self._text) - self._position))
        if piece:
            try:
                self._text, self._position = self._text[self._position :] + self._decoder.decode(piece), 0
            except UnicodeDecodeError:
                raise undecodable(self._name) from None
        return bool(piece)

    def _broken(self) -> InvalidInputError:
        return InvalidInputError(f"{self._name} is not valid JSON, or is cut off")
