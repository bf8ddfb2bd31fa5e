"""Jobs see plain text with `\\n`. A file keeps the encoding, byte order mark and line ends that it had."""

import re

from memex.text.decoding import as_saved, normalise_line_ends

_LINE_END = re.compile(r"\r\n?|\n")


def normalised(text: str) -> str:
    return normalise_line_ends(text.removeprefix("\ufeff"))


def as_text(data: bytes) -> str | None:
    """Decode a file with `\\n` line ends. Return None unless it is Unicode text."""
    saved = as_saved(data)
    return normalised(saved.text) if saved.is_unicode and "\0" not in saved.text else None


def as_is(data: bytes) -> str:
    """Decode any file. Bytes that are not Unicode become surrogates, which encoding turns back."""
    return normalised(as_saved(data).text)


def legible(text: str) -> str:
    """Replace surrogates, which cannot be shown or sent, with U+FFFD."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def saved_like(old: bytes | None, text: str) -> bytes:
    """Encode a text with the encoding, byte order mark and line ends of the `old` file."""
    saved = as_saved(old or b"")
    if line_end := _LINE_END.search(saved.text):
        text = text.replace("\n", line_end[0])
    return saved.encode(text) if saved.is_unicode else text.encode(errors="surrogateescape")
