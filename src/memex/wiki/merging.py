"""Keeping what a person wrote: edits made during a job, and hand-written lines that an agent dropped."""

import re
from collections.abc import Iterable

from rapidfuzz.distance import Indel

from memex.domain.wikis import PageChange
from memex.wiki.catalog import plain
from memex.wiki.folder import RAW
from memex.wiki.pages import Page

_Hunk = tuple[int, int, list[str]]
"""The lines that take the place of those from a start to an end."""


def merge(base: str, ours: str, theirs: str) -> str | None:
    """Both sets of edits to `base`, or None if they change the same line."""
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
    """What jobs have put into a page. All else in it is a person's, even a line that a job has added to."""
    found: set[str] = set()
    for change in history:
        old, new = _stripped(change.before or ""), _stripped(change.after)
        extended = [words for line in old - new - found if not _cites(line) and (words := plain(line))]
        added = {line: plain(line) for line in new - old}
        found |= {line for line, said in added.items() if not any(words in said for words in extended)}
    return found


def keep_hand_written(before: Page, after: str, by_jobs: set[str]) -> tuple[str, int]:
    """`after` with the hand-written lines that it lacks put back, and how many those are.

    A line that cites a source is a claim, which a newer source may correct. Adding to a line keeps it.
    """
    old, new, remaining = _lines(before.text), _lines(after), plain(after)
    kept, restored, done = list[str](), 0, 0

    def is_lost(line: str) -> bool:
        is_open = line.strip() in by_jobs or _cites(line) or line.strip().lower() == "## related"
        return not is_open and plain(line) not in remaining

    for start, end, replacement in _hunks(old, new):
        lost = {number for number in range(start, end) if is_lost(old[number])}
        back = [line for n, line in enumerate(old[start:end], start) if n in lost or not line.strip()]
        kept += old[done:start] + replacement + (_set_apart(back, replacement) if lost else [])
        restored, done = restored + len(lost), end
    return ("".join(kept + old[done:]), restored) if restored else (after, 0)


def _cites(line: str) -> bool:
    return bool(re.search(rf"\b{RAW}/\S+", line))


def _set_apart(lines: list[str], preceding: list[str]) -> list[str]:
    return ["\n", *lines] if preceding and preceding[-1].strip() and lines[0].strip() else lines


def _lines(text: str) -> list[str]:
    """Each ends with a line break, so that one can follow another."""
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


def _stripped(text: str) -> set[str]:
    return {line.strip() for line in _lines(text)}


def _hunks(old: list[str], new: list[str]) -> list[_Hunk]:
    hunks, done_old, done_new = [], 0, 0
    for block in Indel.opcodes(old, new).as_matching_blocks():
        if block.a > done_old or block.b > done_new:
            hunks.append((done_old, block.a, new[done_new : block.b]))
        done_old, done_new = block.a + block.size, block.b + block.size
    return hunks
