"""Compare two revisions by line and, within a changed line, by word."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

_CONTEXT_LINES = 2
_MAX_LINES = 1500
# The comparison's time and memory grow with the product of the two lengths.
_MAX_PAIRS = 10**8


class Line(NamedTuple):
    """A line of a diff.

    `kind` is same, removed, added or gap. Each piece is a text, and whether it changed.
    """

    kind: str
    pieces: list[tuple[str, bool]]


def diff(old: str, new: str) -> list[Line]:
    """Return the changed lines between two texts, each with a little context."""
    lines: list[Line] = []
    runs = list(_runs(old.splitlines(), new.splitlines()))
    for number, (is_same, before, after) in enumerate(runs):
        lines += (
            _unchanged_lines(before, number == 0, number == len(runs) - 1)
            if is_same
            else _changed_lines(before, after)
        )
        if len(lines) > _MAX_LINES:
            return [*lines[:_MAX_LINES], Line("gap", [("The rest of the changes are not shown", False)])]
    return lines


def _runs(old: list[str], new: list[str]) -> Iterator[tuple[bool, list[str], list[str]]]:
    """Yield the stretches of two lists in order, as whether they are equal, the old items and the new."""
    if len(old) * len(new) > _MAX_PAIRS:
        yield from _coarse_runs(old, new)
        return
    done_old = done_new = 0
    for block in Indel.opcodes(old, new).as_matching_blocks():
        if block.a > done_old or block.b > done_new:
            yield False, old[done_old : block.a], new[done_new : block.b]
        done_old, done_new = block.a + block.size, block.b + block.size
        if block.size:
            yield True, old[block.a : done_old], new[block.b : done_new]


def _coarse_runs(old: list[str], new: list[str]) -> Iterator[tuple[bool, list[str], list[str]]]:
    """Yield the common start, the differing middle and the common end: a cheap diff for long lists."""
    head = _common_prefix_length(old, new)
    tail = _common_prefix_length(old[head:][::-1], new[head:][::-1])
    yield True, old[:head], new[:head]
    yield False, old[head : len(old) - tail], new[head : len(new) - tail]
    yield True, old[len(old) - tail :], new[len(new) - tail :]


def _common_prefix_length(one: Sequence[str], other: Sequence[str]) -> int:
    """Return the length of the common prefix."""
    differing = (n for n, (this, that) in enumerate(zip(one, other, strict=False)) if this != that)
    return next(differing, min(len(one), len(other)))


def _unchanged_lines(texts: list[str], is_first: bool, is_last: bool) -> list[Line]:
    """Return unchanged lines, with those far from a change folded into one gap."""
    head, tail = [] if is_first else texts[:_CONTEXT_LINES], [] if is_last else texts[-_CONTEXT_LINES:]
    if (hidden := len(texts) - len(head) - len(tail)) < 2:
        return _plain_lines("same", texts)
    return [
        *_plain_lines("same", head),
        *_plain_lines("gap", [f"{hidden:,} lines are unchanged"]),
        *_plain_lines("same", tail),
    ]


def _changed_lines(before: list[str], after: list[str]) -> list[Line]:
    """Return removed and added lines. Where two are mostly alike, the words that differ are marked."""
    before, after = before[:_MAX_LINES], after[:_MAX_LINES]
    removed, added = _plain_lines("removed", before), _plain_lines("added", after)
    for number, (old, new) in enumerate(zip(before, after, strict=False)):
        runs = list(_runs(re.findall(r"\w+|\W", old), re.findall(r"\w+|\W", new)))
        if 2 * sum(len("".join(words)) for is_same, words, _ in runs if is_same) >= min(len(old), len(new)):
            removed[number] = Line("removed", [("".join(words), not is_same) for is_same, words, _ in runs])
            added[number] = Line("added", [("".join(words), not is_same) for is_same, _, words in runs])
    return removed + added


def _plain_lines(kind: str, texts: list[str]) -> list[Line]:
    return [Line(kind, [(text, False)]) for text in texts]
