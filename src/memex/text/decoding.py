"""Bytes to text. An encoding is recognised or named by the caller, never guessed."""

import codecs
import json
from contextlib import suppress
from typing import NamedTuple

from memex.domain.errors import InvalidInputError

_ENCODINGS_WITH_BOM = ("utf-8-sig", "utf-16", "utf-32")
_OFFICE_SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
# Windows ends a file with it when `copy` joins two.
_END_OF_FILE = "\x1a"
_SAMPLE_LENGTH = 8192
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\v\f\r\x1b\b"))


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """Return the text of a file, with line ends as `\\n` and no byte order mark.

    `encoding` applies only to data that is not clearly Unicode, so one name serves a folder of old and new
    files.
    """
    unicode_form = json.detect_encoding(data)
    encoding = (
        encoding
        if encoding and unicode_form not in _ENCODINGS_WITH_BOM and not _is_utf8(data)
        else unicode_form
    )
    is_office = data.startswith(_OFFICE_SIGNATURES)
    hint = "; if it is a spreadsheet or a document, save it as CSV or text" if is_office else ""
    binary_error = InvalidInputError(f"{name} is binary, not text{hint}")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise InvalidInputError(f"unknown encoding {encoding!r}; try utf-8, cp1252 or shift_jis") from None
    except UnicodeDecodeError as error:
        if _looks_binary(data[:_SAMPLE_LENGTH]) and encoding not in _ENCODINGS_WITH_BOM:
            raise binary_error from None
        line = data.count(b"\n", 0, error.start) + 1
        raise undecodable(f"{name}, line {line}", encoding.removesuffix("-sig")) from None
    if _looks_binary(text[:_SAMPLE_LENGTH].encode(errors="replace")):
        raise binary_error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InvalidInputError(f"{name}, line {line}: a NUL byte makes it binary, not text")
    return normalise_line_ends(text.removeprefix("\ufeff").removesuffix(_END_OF_FILE))


def normalise_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def undecodable(place: str, encoding: str = "utf-8") -> InvalidInputError:
    """Return the error for text that is not in the expected encoding."""
    return InvalidInputError(
        f"{place}: not valid {encoding.upper()}; "
        "save it as UTF-8, or name its encoding, as in --encoding cp1252"
    )


class Saved(NamedTuple):
    """A file's text as it was saved, with its line ends, byte order `mark` and encoding.

    Unless it `is_unicode`, only the ASCII in it can be trusted.
    """

    text: str
    mark: bytes
    encoding: str
    is_unicode: bool

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.encoding, "surrogateescape")


def as_saved(data: bytes) -> Saved:
    """Decode a file for editing, so that `encode` gives back every byte that the edit leaves alone."""
    encoding = json.detect_encoding(data).removesuffix("-sig")
    if encoding in _ENCODINGS_WITH_BOM:  # Encoding it again must keep the order of bytes.
        encoding += "-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be"
    mark = "\ufeff".encode(encoding)
    mark = mark if data.startswith(mark) else b""
    with suppress(UnicodeDecodeError):
        return Saved(data[len(mark) :].decode(encoding), mark, encoding, is_unicode=True)
    return Saved(data.decode("ascii", "surrogateescape"), b"", "ascii", is_unicode=False)


def _is_utf8(data: bytes) -> bool:
    """True for valid UTF-8 beyond ASCII, which text in another encoding almost never is."""
    try:
        return not data.decode().isascii()
    except UnicodeDecodeError:
        return False


def _looks_binary(sample: bytes) -> bool:
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    return controls > max(2, len(sample) // 20)
