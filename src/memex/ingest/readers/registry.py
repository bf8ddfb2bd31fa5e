"""Registering readers by suffix, and choosing the one for a file."""

from collections.abc import Callable
from typing import NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError, MemexError, one_line
from memex.domain.plugins import Registry
from memex.text.decoding import decode


class InputFile(NamedTuple):
    """What a reader is given. `suffix` is in lower case and has no dot; a stream has none.

    `name` is for messages, `encoding` is the one that the caller named, and `as_code` asks for a text
    format's source, with its markup.
    """

    data: bytes
    name: str
    suffix: str
    encoding: str | None
    as_code: bool

    def text(self) -> str:
        """Decode the bytes, or raise `InvalidInputError` if they are not text."""
        return decode(self.data, self.name, self.encoding)


class Content(NamedTuple):
    """What a reader finds in a file: markdown or plain text, and the title and tags if it has any."""

    text: str
    title: str | None = None
    tags: tuple[str, ...] = ()


Reader = Callable[[InputFile], str | tuple[str, str | None] | Content]

READERS = Registry[Reader]("reader", "memex.readers", InvalidInputError)
_detectors: dict[str, Callable[[InputFile], bool]] = {}


def register_reader(suffix: str, read: Reader, *, detect: Callable[[InputFile], bool] | None = None) -> None:
    """Make `ingest` read the files that end in `suffix` with `read`, in this process.

    Args:
        suffix: Such as `"docx"` or `".docx"`, in any case. A reader that had it is replaced.
        read: Takes a file, with its bytes in `data`, its `name`, and `text()` to decode it. Returns
            markdown or plain text, or a pair of the text and the title.
        detect: Takes the same file, and returns True if it has this format whatever its suffix.

    Raises:
        InvalidInputError: The suffix is malformed, or `read` is not callable.
    """
    if isinstance(suffix, str):
        suffix = suffix.lower().removeprefix(".")
    READERS.add(suffix, read)
    if detect:
        _detectors[suffix] = detect


def read_content(file: InputFile) -> Content:
    """Read a file with the reader that detects it, or else the one for its suffix, or else as plain text."""
    try:
        suffix = next((suffix for suffix, detect in _detectors.items() if detect(file)), file.suffix)
        result = READERS.find(suffix)(file) if READERS.has(suffix) else file.text()
        content = Content(*result) if isinstance(result, tuple) else Content(result)
    except MemexError:
        raise
    except Exception as error:  # Reported as a bad file, so that the rest of a folder is still ingested.
        raise InvalidInputError(
            f"cannot read {file.name} ({type(error).__name__}: {one_line(error)})"
        ) from error
    limits.check_text(file.name, content.text, limits.DOCUMENT_BYTES)
    return content
