"""Bytes to text: Unicode, or else Windows-1252 or the encoding that the caller names."""

import codecs
import json
import re
from contextlib import suppress
from typing import NamedTuple

from memex.domain.errors import InvalidInputError

ZIP_SIGNATURE = b"PK\3\4"
# Office's files from before 2007, and later ones with a password.
COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"

_WESTERN = "cp1252"
# Latin-1, by a name that no caller uses. It takes any bytes, which keeps the library from guessing.
_ANY_BYTES = "iso-ir-100"
_EMPTY_FILES = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Windows ends a file with it when `copy` joins two.
_END_OF_FILE = "\x1a"
_SAMPLE_LENGTH = 8192
_CONTROLS = r"[\0-\7\x0e-\x1a\x1c-\x1f]"
# How UTF-8's accents and quotation marks look in Windows-1252, and how words in other scripts do.
_GARBLED_UTF8 = r"[ÃÂ][\xa0-\xbf]|â€"
_GARBLED_WORD = r"(?:([^\0-\x7f\xa0])(?!\1)){3,}"
_MAX_GARBLED_LETTERS = 16


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """Return the text of a file, with line ends as `\\n` and no byte order mark.

    `encoding` applies only to data that is not clearly Unicode, so one name serves a folder of old and new
    files. Raises `InvalidInputError` for binary data, and for text that would come out garbled.
    """
    try:
        b"    ".decode(legacy := encoding or _WESTERN, "ignore")
    except LookupError:
        raise InvalidInputError(f"unknown encoding {encoding!r}; try utf-8, cp1251 or shift_jis") from None
    if data in _EMPTY_FILES:  # The library takes an empty text for a failure.
        return ""
    # Some encodings, such as ISO-2022-JP, use only the bytes of ASCII.
    expected = [encoding] if encoding and data.isascii() else [json.detect_encoding(data), legacy]
    text, found = _first_that_fits(data, expected)
    sample = text[:_SAMPLE_LENGTH]
    if len(re.findall(_CONTROLS, sample)) > max(2, len(sample) // 20):
        is_office = data.startswith((ZIP_SIGNATURE, COMPOUND_FILE_SIGNATURE))
        hint = "; if it is an office document, save it as .docx, .xlsx or .pptx" if is_office else ""
        raise InvalidInputError(f"{name} is binary, not text{hint}")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InvalidInputError(f"{name}, line {line}: a NUL byte makes it binary, not text")
    if found == _ANY_BYTES or (not encoding and found == _WESTERN and _is_garbled(text)):
        raise undecodable(name, encoding or "UTF-8 or Windows-1252")
    return normalise_line_ends(text.removeprefix("\ufeff").removesuffix(_END_OF_FILE))


def _first_that_fits(data: bytes, encodings: list[str]) -> tuple[str, str | None]:
    """Return the text and its encoding. The library is slow to import, so plain UTF-8 does without it."""
    if encodings[0] == "utf-8":
        with suppress(UnicodeDecodeError):
            return data.decode(), "utf-8"
    from bs4 import UnicodeDammit

    found = UnicodeDammit(data, user_encodings=[*encodings, _ANY_BYTES])
    return found.unicode_markup or "", found.original_encoding


def _is_garbled(text: str) -> bool:
    """True if a text that was read as Windows-1252 is really damaged UTF-8, or in another script."""
    in_words = sum(len(word[0]) for word in re.finditer(_GARBLED_WORD, text))
    plain = text.encode("ascii", "ignore")
    is_mostly_in_words = in_words > (len(text) - len(plain)) / 2
    plain_letters = len(re.findall(rb"[A-Za-z]", plain[:_SAMPLE_LENGTH]))
    return bool(re.search(_GARBLED_UTF8, text)) or (
        is_mostly_in_words and in_words > min(plain_letters, _MAX_GARBLED_LETTERS)
    )


def normalise_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def undecodable(place: str, encoding: str = "UTF-8") -> InvalidInputError:
    """Return the error for text that is not in the expected encoding."""
    return InvalidInputError(
        f"{place}: not valid {encoding}; save it as UTF-8, or name its encoding, as in --encoding cp1251"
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
    if encoding in ("utf-16", "utf-32"):  # Encoding it again must keep the order of bytes.
        encoding += "-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be"
    mark = "\ufeff".encode(encoding)
    mark = mark if data.startswith(mark) else b""
    with suppress(UnicodeDecodeError):
        return Saved(data[len(mark) :].decode(encoding), mark, encoding, is_unicode=True)
    return Saved(data.decode("ascii", "surrogateescape"), b"", "ascii", is_unicode=False)
