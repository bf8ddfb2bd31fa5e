"""Registering readers by suffix, and choosing the one for a file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import PurePath
from typing import NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError, MemexError, one_line
from memex.domain.plugins import Registry
from memex.domain.times import When
from memex.text import blobs, conversion
from memex.text.dates import parse_time
from memex.text.decoding import decode
from memex.text.markdown import storable
from memex.text.words import composed

MAX_TAGS = 500
MAX_NAMES = 30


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

    @property
    def stem(self) -> str | None:
        """The file's name without its folder and suffix, or None if it has no suffix."""
        return PurePath(self.name).stem if self.suffix else None

    def text(self) -> str:
        """Decode the bytes, or raise `InvalidInputError` if they are not text."""
        return decode(self.data, self.name, self.encoding)


class Content(NamedTuple):
    """What a reader finds in a file: markdown or plain text, and the title, tags and time that it states.

    Without a `title`, the first heading is used. `unread` counts and names each kind of thing left out.
    `saved_at` is the time that a program noted in the file, which counts if the author gave none.
    """

    text: str
    title: str | None = None
    tags: tuple[str, ...] = ()
    at: When | None = None
    unread: tuple[str, ...] = ()
    saved_at: When | None = None


Reader = Callable[[InputFile], str | tuple[str, str | None] | Content]

READERS = Registry[Reader]("reader", "memex.readers", InvalidInputError)
_detectors: dict[str, Callable[[InputFile], bool]] = {}


def register_reader(suffix: str, read: Reader, *, detect: Callable[[InputFile], bool] | None = None) -> None:
    """Make `ingest` read the files that end in `suffix` with `read`, in this process.

    Args:
        suffix: Such as `"odt"` or `".odt"`, in any case. A reader that had it is replaced.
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


def format_of(file: InputFile) -> str:
    """Return the suffix of the reader that detects a file, or else the file's own."""
    return next((suffix for suffix, detect in _detectors.items() if detect(file)), file.suffix)


def read_content(file: InputFile) -> Content:
    """Read a file with the reader of its format, or else as plain text. Encoded data in it is left out."""
    if not file.data:
        raise InvalidInputError(f"{file.name} is empty")
    try:
        suffix = format_of(file)
        result = (READERS.find(suffix) if READERS.has(suffix) else _read_source)(file)
        content = Content(*result) if isinstance(result, tuple) else Content(result)
    except MemexError:
        raise
    except Exception as error:  # Reported as a bad file, so that the rest of a folder is still ingested.
        raise InvalidInputError(
            f"cannot read {file.name} ({type(error).__name__}: {one_line(error)})"
        ) from error
    if content.unread and not content.text.strip():
        raise InvalidInputError(f"{file.name} has no text that Memex can read: {'; '.join(content.unread)}")
    text = limits.check_text(file.name, content.text, limits.DOCUMENT_BYTES)
    if not any(text[start:end].strip() for start, end in blobs.readable_spans(text)):
        raise InvalidInputError(f"{file.name} holds only a drawing or encoded data")
    text, removed = blobs.without_encoded_data(text)
    return Content(
        text,
        _as_label(content.title),
        tuple(filter(None, (_as_label(composed(tag)) for tag in content.tags[:MAX_TAGS]))),
        _if_valid(content.at),
        content.unread + counted(removed, "piece", " of encoded data"),
        _if_valid(content.saved_at),
    )


def _read_source(file: InputFile) -> str:
    return conversion.decode_source(file.data, file.name, file.encoding)


def _as_label(text: object) -> str | None:
    """Return a title or tag on one line, or None if it is unusable, which is no reason to refuse a file."""
    label = " ".join(storable(text).split()) if isinstance(text, str) else ""
    return label if 0 < len(label.encode()) <= limits.LABEL_BYTES else None


def _if_valid(at: When | None) -> When | None:
    try:
        return None if parse_time("at", at) is None else at
    except InvalidInputError:  # A date line may say "today", or "spring".
        return None


@contextmanager
def reporting_damage(file: InputFile, kind: str) -> Iterator[None]:
    """Report whatever fails as damage to the file, since a parser can fail anywhere on such a file."""
    try:
        yield
    except MemexError:
        raise
    except Exception as error:
        cause = one_line(error.__cause__ or error)
        raise InvalidInputError(f"{file.name} is damaged, or is no {kind}: {cause}") from error


def counted(count: int, noun: str, remark: str = "", names: Sequence[str] = ()) -> tuple[str, ...]:
    """Return an entry for `Content.unread`, such as "2 attachments (a.pdf, b.png)", or none for zero."""
    listed = [" ".join(storable(name).split())[:100] for name in dict.fromkeys(names)]
    shown = ", ".join(listed if len(listed) <= MAX_NAMES else [*listed[:MAX_NAMES], "..."])
    entry = f"{count:,} {noun}{'' if count == 1 else 's'}{remark}" + (f" ({shown})" if shown else "")
    return (entry,) if count else ()


def numbered(numbers: Sequence[int], noun: str, remark: str) -> tuple[str, ...]:
    """Return an entry for `Content.unread` with ranges, such as "4 pages without text (2-4, 9)"."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]))
    ranges = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return counted(len(numbers), noun, remark, ranges)
