"""Bytes to text. An encoding is recognised or named by the caller, never guessed."""

import codecs
from contextlib import suppress
from typing import NamedTuple

from memex.domain.errors import InvalidInputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SAMPLE = 8192
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\v\f\r\x1b\b"))


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of a file, with line ends as `\\n` and no byte order mark."""
    encoding = next((known for mark, known in _MARKS if data.startswith(mark)), encoding)
    encoding = encoding or _unmarked_utf16(data[:_SAMPLE]) or "utf-8"
    binary = InvalidInputError(f"{name} is binary, not text")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise InvalidInputError(f"unknown encoding {encoding!r}; try utf-8, cp1252 or shift_jis") from None
    except UnicodeDecodeError as error:
        if _looks_binary(data[:_SAMPLE]) and not encoding.startswith(("utf-16", "utf-32")):
            raise binary from None
        line = data.count(b"\n", 0, error.start) + 1
        raise undecodable(f"{name}, line {line}", encoding) from None
    if "\0" in text or _looks_binary(text[:_SAMPLE].encode(errors="replace")):
        raise binary
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def undecodable(place: str, encoding: str = "utf-8") -> InvalidInputError:
    return InvalidInputError(
        f"{place}: not valid {encoding.upper()}; "
        "save it as UTF-8, or name its encoding, as in --encoding cp1252"
    )


class Saved(NamedTuple):
    """A file's text with its own line ends. Unless it `is_unicode`, only the ASCII in it can be trusted."""

    text: str
    mark: bytes
    encoding: str
    is_unicode: bool

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.encoding, "surrogateescape")


def as_saved(data: bytes) -> Saved:
    """For editing: whatever the file is, `encode` gives back every byte that the edit leaves alone."""
    unmarked = b"", _unmarked_utf16(data[:_SAMPLE]) or "utf-8"
    mark, encoding = next((known for known in _MARKS if data.startswith(known[0])), unmarked)
    with suppress(UnicodeDecodeError):
        return Saved(data[len(mark) :].decode(encoding), mark, encoding, is_unicode=True)
    return Saved(data.decode("ascii", "surrogateescape"), b"", "ascii", is_unicode=False)


def _looks_binary(sample: bytes) -> bool:
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    return b"\0" in sample or controls > max(2, len(sample) // 20)


def _unmarked_utf16(sample: bytes) -> str | None:
    """Mostly Latin UTF-16 is printable bytes that alternate with zeros."""
    for encoding, low, high in (
        ("utf-16-le", sample[::2], sample[1::2]),
        ("utf-16-be", sample[1::2], sample[::2]),
    ):
        latin = sum(not zero and byte >= 32 for byte, zero in zip(low, high, strict=False))
        if len(sample) % 2 == 0 and latin > max(2, len(sample) // 4):
            return encoding
    return None
