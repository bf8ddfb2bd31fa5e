"""Finds the parts of a text that nobody reads: base64, data URIs and drawings."""

import re
from collections.abc import Iterator

from memex.text.secrets import REDACTED

# Longer than a public key or any hash, which people do look up.
MIN_BLOB_LENGTH = 800
# A shorter drawing is likelier to be an example in a text about SVG.
MIN_DRAWING_LENGTH = 200
PLACEHOLDER = "[encoded data]"

_USUAL_LINE_LENGTH = 76
_DIGIT = r"[A-Za-z0-9+/_-]"
# Redaction takes pieces of base64 for secrets, so its mark may stand among them.
_RUN = rf"(?:{_DIGIT}++|\\/|{re.escape(REDACTED)})++"
_LONG_LINE = rf"(?={_DIGIT}{{60}}|{_DIGIT}{{0,59}}+{re.escape(REDACTED)}){_RUN}"
# A line break, also as JSON, a quoted mail or a program's strings write it.
_BREAK = r"""["', +]{0,4}+(?:\r?\n|(?:\\r)?\\n)(?:[\s>"',]|\\n){0,80}+"""
_LAST_LINE = rf"{_BREAK}(?:{_DIGIT}{{1,59}}+(?==)|(?:{_DIGIT}{{4}}){{4,14}}+(?![^\r\n\\\"']))"
_FURTHER_LINES = rf"(?:{_BREAK}{_LONG_LINE})*+(?:{_LAST_LINE})?={{0,2}}(?:\\n)?"
_BASE64 = re.compile(rf"(?<!{_DIGIT}){_LONG_LINE}{_FURTHER_LINES}")
_DATA_URI = re.compile(
    r"data:[a-z]{1,20}/[\w.+-]{1,100}(?:;[\w=.-]{1,40}){0,4}?"
    rf"""(?:;base64,(?:{_LONG_LINE}{_FURTHER_LINES}|{_DIGIT}{{16,}}+={{0,2}})|,%3[Cc][^\s")<>]{{40,}}+)"""
)
_HASHES = re.compile(r"(?i)[0-9a-f]{64}(?:\W++[0-9a-f]{64})++")
_CAPITAL_OR_NUMBER = re.compile(r"[A-Z0-9]")
_FULL_LINE = re.compile(rf"{_DIGIT}{{60,}}+")
_DRAWING_TAG = re.compile(r"<(?:svg|mxfile)\b[^<>]*+(?<!/)>(?=\s*+<)|(?P<closing></(?:svg|mxfile)>)")
# Obsidian's Excalidraw and tldraw keep a drawing in a fence. Its labels are listed above it, and stay.
_DRAWING_FENCE = re.compile(
    r"""^(?:\#++[ ]Drawing\s++)?```
    (?:compressed-json|excalidraw|(?:json)?\s*+\{\s*+"type":\s*+"excalidraw|json[ ]!!!_START_OF_TLDRAW)
    (?s:.*?)(?:^```(?:\s*+%%)?|\Z)""",
    re.MULTILINE | re.VERBOSE,
)


def readable_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans between a text's blobs, in order. Some may be empty."""
    return _between([*_encoded_spans(text), *_drawing_spans(text)], len(text))


def without_encoded_data(text: str) -> tuple[str, int]:
    """Return the text with a placeholder for each piece of base64 or data URI, and how many there were."""
    kept = [text[start:end] for start, end in _between(list(_encoded_spans(text)), len(text))]
    return PLACEHOLDER.join(kept), len(kept) - 1


def _between(blobs: list[tuple[int, int]], length: int) -> Iterator[tuple[int, int]]:
    position = 0
    for start, end in sorted(blobs):
        if start >= position:
            yield position, start
        position = max(position, end)
    yield position, length


def _encoded_spans(text: str) -> Iterator[tuple[int, int]]:
    yield from (uri.span() for uri in _DATA_URI.finditer(text))
    yield from (run.span() for run in _BASE64.finditer(text) if _is_encoded(run[0]))


def _is_encoded(run: str) -> bool:
    """True for a long run of base64 or hexadecimal, and false for a list of hashes, paths or long names."""
    if marks := run.count(REDACTED):
        return len(run) + marks * _USUAL_LINE_LENGTH >= MIN_BLOB_LENGTH
    return (
        len(run) >= MIN_BLOB_LENGTH
        and len(_CAPITAL_OR_NUMBER.findall(run, 0, MIN_BLOB_LENGTH)) > MIN_BLOB_LENGTH / 10
        and len(set(map(len, _FULL_LINE.findall(run.replace("\\/", "/"))[1:-1]))) <= 1
        and not _HASHES.fullmatch(run)
    )


def _drawing_spans(text: str) -> Iterator[tuple[int, int]]:
    if "```" in text:
        yield from (fence.span() for fence in _DRAWING_FENCE.finditer(text))
    starts = []
    for tag in _DRAWING_TAG.finditer(text):
        if not tag["closing"]:
            starts.append(tag.start())
        elif starts and tag.end() - (start := starts.pop()) >= MIN_DRAWING_LENGTH:
            yield start, tag.end()
