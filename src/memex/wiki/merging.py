"""Keep what a person wrote: edits made during a job, and hand-written lines that an agent dropped."""

import re
from collections.abc import Iterable

from rapidfuzz.distance import Indel

from memex.domain.wikis import PageChange
from memex.wiki.catalog import plain
from memex.wiki.folder import RAW
from memex.wiki.pages import Page

_Hunk = tuple[int, int, list[str]]
"""A start, an end, and the lines that replace those between them."""


def merge(base: str, ours: str, theirs: str) -> str | None:
    """Apply both sets of edits to `base`. Return None if they change the same line."""
    lines = _lines(base)
    hunks = _hunks(lines, _lines(ours))
    hunks += [hunk for hunk in _hunks(lines, _lines(theirs)) if hunk not in hunks]
    merged: list[str] = []
    done = 0
    for start, end, replacement in sorted(hunks, key=lambda hunk: hunk[:2]):
        if start < done:
            return None
        merged += lines[done:start] + replacement
        done = end
    return "".join(merged + lines[done:])


def lines_by_jobs(history: Iterable[PageChange]) -> set[str]:
    """Return the lines that jobs have put into a page.

    Every other line is a person's, even one that a job has added to.
    """
    found: set[str] = set()
    for change in history:
        old, new = _stripped_lines(change.before or ""), _stripped_lines(change.after)
        extended = [words for line in old - new - found if not _cites_source(line) and (words := plain(line))]
        added = {line: plain(line) for line in new - old}
        found |= {
            line for line, new_words in added.items() if not any(words in new_words for words in extended)
        }
    return found


def keep_hand_written(before: Page, after: str, by_jobs: set[str]) -> tuple[str, int]:
    """Put back the hand-written lines that `after` lacks. Return the text, and how many those were.

    A line that cites a source is a claim, which a newer source may correct. A line that was added to counts
    as kept.
    """
    old, new, remaining = _lines(before.text), _lines(after), plain(after)
    kept, restored, done = list[str](), 0, 0

    def is_lost(line: str) -> bool:
        may_change = line.strip() in by_jobs or _cites_source(line) or line.strip().lower() == "## related"
        return not may_change and plain(line) not in remaining

    for start, end, replacement in _hunks(old, new):
        lost = {number for number in range(start, end) if is_lost(old[number])}
        put_back = [
            line for number, line in enumerate(old[start:end], start) if number in lost or not line.strip()
        ]
        kept += old[done:start] + replacement + (_with_blank_line(put_back, replacement) if lost else [])
        restored, done = restored + len(lost), end
    return ("".join(kept + old[done:]), restored) if restored else (after, 0)


def _cites_source(line: str) -> bool:
    return bool(re.search(rf"\b{RAW}/\S+", line))


def _with_blank_line(lines: list[str], preceding: list[str]) -> list[str]:
    """Return the lines, after a blank one if they would run on from `preceding`."""
    return ["\n", *lines] if preceding and preceding[-1].strip() and lines[0].strip() else lines


def _lines(text: str) -> list[str]:
    """Split a text into lines that all end with a line break, so that any can follow another."""
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


def _stripped_lines(text: str) -> set[str]:
    return {line.strip() for line in _lines(text)}


def _hunks(old: list[str], new: list[str]) -> list[_Hunk]:
    """Return the edits that turn `old` into `new`."""
    hunks, done_old, done_new = [], 0, 0
    for block in Indel.opcodes(old, new).as_matching_blocks():
        if block.a > done_old or block.b > done_new:
            hunks.append((done_old, block.a, new[done_new : block.b]))
        done_old, done_new = block.a + block.size, block.b + block.size
    return hunks
