"""Cutting a text into passages: at headings, then paragraphs, lines, sentences and words."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from memex.text import blobs, markdown
from memex.text.tokens import count_tokens, fitting_length

TARGET_TOKENS = 200
MAX_TOKENS = 400

_BLANK_LINE = re.compile(r"\n\s*\n")
_SENTENCE = re.compile(r"[.!?][\"')\]]*\s+(?=[^a-z\s])|[。！？]|\n(?=[ \t]*(?:[-*+|>]|\d+[.)]))")
_LINE = re.compile(r"\n")
_PROSE_BREAKS = (_BLANK_LINE, _SENTENCE, _LINE)
_CODE_BREAKS = (re.compile(r"\n[^\S\n]*\n(?=\S)"), _BLANK_LINE, _LINE)
_WORD = re.compile(r"[^\W_]")
_KEY_LENGTH = 16

_Section = tuple[str, list[int], int]


class Chunk(NamedTuple):
    """A passage's offsets in its text, and the path of the headings above it."""

    start: int
    end: int
    section: str


class _Piece(NamedTuple):
    start: int
    end: int
    tokens: int


def split(text: str, *, code: bool = False, earlier: Iterable[str] = ()) -> list[Chunk]:
    """Split a text into passages that together hold all of it but its white space and its blobs.

    Passages of an `earlier` revision that are still there keep their bounds, so that an edit shifts nothing
    after it and only the edited part needs a new vector.
    """
    known = defaultdict(list)
    for passage in earlier:
        known[passage[:_KEY_LENGTH]].append(passage)
    chunks = []
    for section, starts, end in _without_blobs(text, _sections(text, code)):
        whole = _piece(text, starts[0], end)
        if whole.tokens <= MAX_TOKENS:
            spans = [(whole.start, whole.end)] if whole.tokens else []
        else:
            pieces = [
                piece
                for span in pairwise([*starts, end])
                for piece in _pieces(
                    text, *span, _CODE_BREAKS if code or _is_fence(text, span[0]) else _PROSE_BREAKS
                )
            ]
            spans = list(_pack_around_known(text, pieces, known))
        chunks += [Chunk(*span, section) for span in spans]
    return chunks


def _is_fence(text: str, start: int) -> bool:
    return text[start : start + 6].lstrip().startswith(("```", "~~~"))


def _sections(text: str, code: bool) -> Iterator[_Section]:
    """Yield each section's heading path, the starts of its blocks, and its end."""
    if code or not (markdown.may_have_headings(text) or "```" in text or "~~~" in text):
        yield "", [0], len(text)
        return
    path: list[markdown.Block] = []
    starts, has_body = [0], False
    for block in markdown.blocks(text):
        if block.level and has_body:  # A heading without text of its own joins the section beneath it.
            yield " > ".join(heading.heading for heading in path), starts, block.start
            starts, has_body = [block.start], False
        elif has_body:
            starts.append(block.start)
        if block.level:
            path = [*(heading for heading in path if heading.level < block.level), block]
        else:
            has_body = True
    yield " > ".join(heading.heading for heading in path), starts, len(text)


def _without_blobs(text: str, sections: Iterable[_Section]) -> Iterator[_Section]:
    """Cut the blobs out of sections. A fence or bracket that is left alone beside one goes with it."""
    readable = list(blobs.readable_spans(text))
    for path, starts, end in sections:
        first = bisect_right(readable, starts[0], key=lambda span: span[1])
        for span in readable[first : bisect_left(readable, end, key=lambda span: span[0])]:
            start, stop = max(span[0], starts[0]), min(span[1], end)
            if (start, stop) == (starts[0], end) or _WORD.search(text, start, stop):
                yield path, [start, *starts[bisect_right(starts, start) : bisect_left(starts, stop)]], stop


def _piece(text: str, start: int, end: int) -> _Piece:
    """Return a span without the white space at its ends, with its tokens. A long one's are only estimated."""
    span = text[start:end]
    bare = span.strip()
    start += len(span) - len(span.lstrip())
    too_long = len(bare) > 4 * MAX_TOKENS
    return _Piece(start, start + len(bare), len(bare) // 4 + 1 if too_long else count_tokens(bare))


def _pieces(text: str, start: int, end: int, breaks: tuple[re.Pattern[str], ...]) -> Iterator[_Piece]:
    """Cut a span at the coarsest breaks that leave no piece over the maximum."""
    whole = _piece(text, start, end)
    if whole.tokens <= MAX_TOKENS:
        if whole.tokens:
            yield whole
    elif breaks:
        cuts = [match.end() for match in breaks[0].finditer(text, whole.start, whole.end)]
        for span in pairwise([whole.start, *cuts, whole.end]):
            yield from _pieces(text, *span, breaks[1:])
    else:
        while start < whole.end:
            window = text[start : min(whole.end, start + 4 * TARGET_TOKENS + 1)]
            cut = start + fitting_length(window, TARGET_TOKENS)
            yield from _pieces(text, start, cut, ())
            start = cut


def _pack_around_known(
    text: str, pieces: list[_Piece], known: dict[str, list[str]]
) -> Iterator[tuple[int, int]]:
    """Join pieces into passages, keeping the bounds of the `known` passages of an earlier revision."""
    piece_ending_at = {piece.end: index for index, piece in enumerate(pieces)}
    loose_from = index = 0
    while known and index < len(pieces):
        start = pieces[index].start
        ends = [
            start + len(passage)
            for passage in known.get(text[start : start + _KEY_LENGTH], ())
            if start + len(passage) in piece_ending_at and text.startswith(passage, start)
        ]
        if ends:
            yield from _pack(text, pieces[loose_from:index])
            yield start, max(ends)
            loose_from = index = piece_ending_at[max(ends)] + 1
        else:
            index += 1
    yield from _pack(text, pieces[loose_from:])


def _pack(text: str, pieces: list[_Piece]) -> Iterator[tuple[int, int]]:
    """Join neighbouring pieces up to the target size. A remainder that fits in one passage is not split."""
    remaining = sum(piece.tokens for piece in pieces)
    first = 0
    while first < len(pieces):
        start, last, tokens = pieces[first].start, first, pieces[first].tokens
        target = MAX_TOKENS if remaining <= MAX_TOKENS else TARGET_TOKENS
        while last + 1 < len(pieces) and tokens < target and tokens + pieces[last + 1].tokens <= MAX_TOKENS:
            last += 1
            tokens += pieces[last].tokens
        while _piece(text, start, pieces[last].end).tokens > MAX_TOKENS:  # The space between counts too.
            tokens -= pieces[last].tokens
            last -= 1
        yield start, pieces[last].end
        remaining -= tokens
        first = last + 1
