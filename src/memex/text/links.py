"""The links and tags of a note as Obsidian reads them, with the place of each link in the text."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile
from typing import Literal, NamedTuple
from urllib.parse import unquote

from memex.text import markdown, properties
from memex.text.properties import Properties

# Every repeat is bounded or cannot cross its own opening mark, so no text makes the scan quadratic.
_INLINE = re.compile(
    r"""
    \\[!-/:-@\[-`{-~]
  | (?<!`)(?P<ticks>`++)(?s:.{1,5000}?)(?<!`)(?P=ticks)(?!`)
  | \$\$(?s:.{1,5000}?)\$\$
  | \$(?![\s$])(?:[^$\r\n\\`]|\\.){1,500}+(?<!\s)\$(?!\d)
  | \[\[(?P<wiki>[^\[\]\r\n](?:[^\[\]\r\n]|\[(?!\[)|\](?!\])){0,2000}+)\]\]
  | \]\([ \t]*+(?:<(?P<angled>[^<>\r\n]++)>|(?P<plain>(?:[^\s()\\]|\\.|\([^\s()]*+\))++))
    (?:\s++(?:"[^"\r\n]{0,500}+"|'[^'\r\n]{0,500}+'))?[ \t]*+\)
  | (?<![^\r\n])[ ]{0,3}\[(?!\^)[^\[\]\r\n]++\]:[ \t]*+
    (?:<(?P<angled_definition>[^<>\r\n]++)>|(?P<definition>[^\s\[<]\S*?\.(?i:md)(?:\#\S*+)?))
    (?=[ \t]*+(?:[\r\n"'(]|\Z))
  | (?<!\S)\#(?P<tag>(?:[\w/-]|[^\x00-\x7f\s])++)
    """,
    re.VERBOSE,
)
_END_OF_WIKI_TARGET = re.compile(r"\\?\||#|\Z")
_EXTERNAL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:|//")
_ESCAPED = re.compile(r"\\([!-/:-@\[-`{-~])")
_PERCENT_CODE = re.compile(r"%([0-9A-Fa-f]{2})")
_PAIRED = re.compile(r"(?:[^()]|\([^()]*\))*")
_BRACKET = re.compile(r"\\.|[\[\]]")
_LONGEST_LABEL = 1000

Form = Literal["wiki", "markdown", "angled"]


class Link(NamedTuple):
    """`target` is the path without heading or label, and empty for a place in the same note.

    It is written from `start` to `end`, inside a property's `quote` marks if there are any.
    `text` is the whole link.
    """

    target: str
    start: int
    end: int
    form: Form
    quote: str
    text: str


class Markup(NamedTuple):
    properties: Properties
    links: list[Link]
    tags: list[str]


def read_markup(text: str) -> Markup:
    """Code and maths hold no links or tags. Line ends may be of any kind."""
    found = properties.read_properties(text)
    links: list[Link] = []
    tags = found.tags
    for start, end in [*_lines(text, found.end), *markdown.prose_spans(text, found.end)]:
        for match in _INLINE.finditer(text, start, end):
            if match.lastgroup == "tag":
                tags += [tag] if start >= found.end and (tag := _tag(match["tag"])) else []
            elif match.lastgroup not in (None, "ticks") and (link := _link(match, start, found)):
                links.append(link)
    first_spellings = {tag.casefold(): tag for tag in reversed(tags)}
    return Markup(found, links, [first_spellings[key] for key in dict.fromkeys(map(str.casefold, tags))])


def spell(target: str, link: Link, text: str, encoded: Collection[str]) -> str:
    """A target as it must be written in the link's place. Folders that stay the same stay as written."""
    was, (folder, slash, name) = text[link.start : link.end], target.rpartition("/")
    kept = ""
    if slash and link.target.rpartition("/")[0] == folder and was.count("/") == target.count("/"):
        kept, target = was.rpartition("/")[0] + slash, name
    if link.form != "wiki":
        unsafe = set("%#<>" + "()" * (not _PAIRED.fullmatch(target)))
        if link.form == "markdown":
            unsafe |= {*filter(str.isspace, target), *(set(encoded) - set(map(_kind, was)))}
        target = "".join(_percent(each) if {each, _kind(each)} & unsafe else each for each in target)
    return kept + properties.quoted(target, link.quote)


def encoding_habit(text: str, links: Iterable[Link]) -> set[str]:
    """What a note percent-encodes. Obsidian encodes little more than spaces; other programs, nearly all."""
    written = "".join(text[link.start : link.end] for link in links if link.form == "markdown")
    return {_kind(chr(int(code, 16))) for code in _PERCENT_CODE.findall(written)} - {"/"}


def _kind(character: str) -> str:
    return character if character.isascii() else "beyond ASCII"


def _percent(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode(errors="surrogateescape"))


def _lines(text: str, end: int) -> Iterator[tuple[int, int]]:
    return (match.span() for match in re.finditer(r"[^\r\n]+", text[:end]))


def _link(match: re.Match[str], block_start: int, found: Properties) -> Link | None:
    group = match.lastgroup or ""
    written, start, opening = match[group], match.start(group), match.start()
    form: Form = "wiki" if group == "wiki" else "angled" if group.startswith("angled") else "markdown"
    if form == "wiki":
        written = _END_OF_WIKI_TARGET.split(written, maxsplit=1)[0]
    else:
        written = written.partition("#")[0]
    if match[0].startswith("]"):
        opening = _opening_bracket(match.string, max(block_start, opening - _LONGEST_LABEL), opening)
    if opening < 0 or (form != "wiki" and _EXTERNAL.match(written)):
        return None
    start += len(written) - len(written.lstrip())
    written = written.strip()
    if not written and "#" not in match[group]:
        return None
    marks = (mark for first, last, mark in found.quoted if first < start < last)
    mark = next(marks, "") if start < found.end else ""
    target = properties.unquoted(written, mark)
    if form != "wiki":
        target = unquote(_ESCAPED.sub(r"\1", target))
    return Link(target, start, start + len(written), form, mark, match.string[opening : match.end()])


def _opening_bracket(text: str, earliest: int, closing: int) -> int:
    """Where the label that ends here begins, or -1 if none does."""
    nearest = text.rfind("[", earliest, closing)
    if nearest < 0 or ("]" not in text[nearest:closing] and text[nearest - 1 : nearest] != "\\"):
        return nearest
    opened: list[int] = []
    for bracket in _BRACKET.finditer(text, earliest, closing):
        if bracket[0] == "[":
            opened.append(bracket.start())
        elif bracket[0] == "]" and opened:
            opened.pop()
    return opened[-1] if opened else -1


def _tag(written: str) -> str | None:
    """It ends at the punctuation of any script, and is not a number."""
    tag = "".join(takewhile(lambda each: each.isascii() or unicodedata.category(each)[0] != "P", written))
    return tag if tag.strip("/-") and not tag.isdecimal() else None
