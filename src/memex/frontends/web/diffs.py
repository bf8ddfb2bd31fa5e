"""What changed between two revisions, by line and, within a changed line, by word."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

_CONTEXT_LINES = 2
_MOST_LINES = 1500
# The comparison takes time and memory by the product of the two lengths.
_MOST_PAIRS = 10**8


class Line(NamedTuple):
    """`kind` is same, removed, added or gap. Each piece of text says whether it is what changed."""

    kind: str
    pieces: list[tuple[str, bool]]


def diff(old: str, new: str) -> list[Line]:
    lines: list[Line] = []
    runs = list(_runs(old.splitlines(), new.splitlines()))
    for number, (is_same, before, after) in enumerate(runs):
        lines += _context(before, number == 0, number == len(runs) - 1) if is_same else _change(before, after)
        if len(lines) > _MOST_LINES:
            return [*lines[:_MOST_LINES], Line("gap", [("The rest of the changes are not shown", False)])]
    return lines


def _runs(old: list[str], new: list[str]) -> Iterator[tuple[bool, list[str], list[str]]]:
    """Stretches that are alike and stretches that differ, in turn."""
    if len(old) * len(new) > _MOST_PAIRS:
        yield from _by_common_ends(old, new)
        return
    done_old = done_new = 0
    for block in Indel.opcodes(old, new).as_matching_blocks():
        if block.a > done_old or block.b > done_new:
            yield False, old[done_old : block.a], new[done_new : block.b]
        done_old, done_new = block.a + block.size, block.b + block.size
        if block.size:
            yield True, old[block.a : done_old], new[block.b : done_new]


def _by_common_ends(old: list[str], new: list[str]) -> Iterator[tuple[bool, list[str], list[str]]]:
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    yield True, old[:head], new[:head]
    yield False, old[head : len(old) - tail], new[head : len(new) - tail]
    yield True, old[len(old) - tail :], new[len(new) - tail :]


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    differing = (n for n, (this, that) in enumerate(zip(one, other, strict=False)) if this != that)
    return next(differing, min(len(one), len(other)))


def _context(texts: list[str], is_first: bool, is_last: bool) -> list[Line]:
    head, tail = [] if is_first else texts[:_CONTEXT_LINES], [] if is_last else texts[-_CONTEXT_LINES:]
    if (hidden := len(texts) - len(head) - len(tail)) < 2:
        return _whole("same", texts)
    return [*_whole("same", head), *_whole("gap", [f"{hidden:,} lines are unchanged"]), *_whole("same", tail)]


def _change(before: list[str], after: list[str]) -> list[Line]:
    before, after = before[:_MOST_LINES], after[:_MOST_LINES]
    removed, added = _whole("removed", before), _whole("added", after)
    for number, (old, new) in enumerate(zip(before, after, strict=False)):
        runs = list(_runs(re.findall(r"\w+|\W", old), re.findall(r"\w+|\W", new)))
        if 2 * sum(len("".join(words)) for is_same, words, _ in runs if is_same) >= min(len(old), len(new)):
            removed[number] = Line("removed", [("".join(words), not is_same) for is_same, words, _ in runs])
            added[number] = Line("added", [("".join(words), not is_same) for is_same, _, words in runs])
    return removed + added


def _whole(kind: str, texts: list[str]) -> list[Line]:
    return [Line(kind, [(text, False)]) for text in texts]
