"""The block structure of markdown."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_LINE_END = re.compile(r"\r\n?|\n")
_FRONT_MATTER = re.compile(
    r"---[ \t]*(?>\r\n?|\n)(?P<yaml>(?:[^\r\n]*+(?>\r\n?|\n))*?)(?:---|\.\.\.)[ \t]*(?:\r\n?|\n|\Z)"
)
_MAY_HAVE_CODE = ("`", "~~~", "$", "\t", "    ")
_MAY_HAVE_HEADING = re.compile(r"^ {0,3}(?:#{1,6}\s|[=-]+\s*$)", re.MULTILINE)


class Block(NamedTuple):
    """A top-level block, by the offset of its start. `level` is 1 to 6 for a heading, else 0."""

    start: int
    level: int = 0
    heading: str = ""


def may_have_headings(text: str) -> bool:
    """False if the text surely has no heading. It is much quicker than parsing."""
    return bool(_MAY_HAVE_HEADING.search(text))


def front_matter(text: str) -> re.Match[str] | None:
    """Match the front matter, if any. The group `yaml` is the text between its two lines of dashes."""
    return _FRONT_MATTER.match(text)


def prose_spans(text: str, start: int) -> Iterator[tuple[int, int]]:
    """Yield the spans of text from `start`, without code blocks, cut where inline markup must end."""
    if not any(mark in text for mark in _MAY_HAVE_CODE):
        yield start, len(text)
        return
    line_starts = [start, *(match.end() for match in _LINE_END.finditer(text, start)), len(text)]
    for token in _prose_parser().parse(text[start:]):
        if token.map and (first := line_starts[token.map[0]]) >= start:
            if first > start:
                yield start, first
            start = line_starts[token.map[1]] if token.type in ("fence", "code_block") else first
    yield start, len(text)


def blocks(text: str) -> Iterator[Block]:
    """Yield the paragraphs, lists, fences, headings and the like. Each runs to the start of the next."""
    body = found.end() if (found := front_matter(text)) else 0
    if body:
        yield Block(0)
    line_starts = [body, *(match.end() for match in _LINE_END.finditer(text, body))]
    tokens = _parser().parse(text[body:])
    for index, token in enumerate(tokens):
        if token.level == 0 and token.map:
            start = line_starts[token.map[0]]
            if token.type == "heading_open":
                yield Block(start, int(token.tag[1]), " ".join(tokens[index + 1].content.split())[:200])
            else:
                yield Block(start)


def first_heading(text: str) -> str | None:
    opening = text[:20_000]
    if not may_have_headings(opening):
        return None
    return next((block.heading for block in blocks(opening) if block.heading), None)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").disable("inline")


@cache
def _prose_parser() -> "MarkdownIt":
    """Return a parser without the rules that would swallow a footnote, or a fence inside HTML."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable("table").disable(["inline", "html_block", "reference"])
