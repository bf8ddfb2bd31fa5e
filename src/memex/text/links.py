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
_MAX_LABEL_LENGTH = 1000

Form = Literal["wiki", "markdown", "angled"]


class Link(NamedTuple):
    """A link in a note.

    `target` is the path without heading or label, and empty for a place in the same note. It is written from
    `start` to `end`, inside a property's `quote` marks if there are any. `text` is the whole link.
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
    """Return a note's properties, links and tags, ignoring code and maths. Any line ends will do."""
    front = properties.read_properties(text)
    links: list[Link] = []
    tags = front.tags
    for start, end in [*_line_spans(text, front.end), *markdown.prose_spans(text, front.end)]:
        for match in _INLINE.finditer(text, start, end):
            if match.lastgroup == "tag":
                if start >= front.end and (tag := _parse_tag(match["tag"])):
                    tags.append(tag)
            elif match.lastgroup not in (None, "ticks") and (link := _parse_link(match, start, front)):
                links.append(link)
    first_spellings = {tag.casefold(): tag for tag in reversed(tags)}
    return Markup(front, links, [first_spellings[key] for key in dict.fromkeys(map(str.casefold, tags))])


def spell(target: str, link: Link, text: str, encoded: Collection[str]) -> str:
    """Return a new target as it must be written in the link's place.

    An unchanged folder keeps its spelling.
    """
    written, (folder, slash, name) = text[link.start : link.end], target.rpartition("/")
    kept = ""
    if slash and link.target.rpartition("/")[0] == folder and written.count("/") == target.count("/"):
        kept, target = written.rpartition("/")[0] + slash, name
    if link.form != "wiki":
        unsafe = set("%#<>" if _PAIRED.fullmatch(target) else "%#<>()")
        if link.form == "markdown":
            unsafe |= {*filter(str.isspace, target), *(set(encoded) - set(map(_character_class, written)))}
        target = "".join(
            _percent_encode(character) if {character, _character_class(character)} & unsafe else character
            for character in target
        )
    return kept + properties.quoted(target, link.quote)


def encoding_habit(text: str, links: Iterable[Link]) -> set[str]:
    """Return the kinds of character that a note's links percent-encode.

    Obsidian encodes little more than spaces; other programs encode nearly everything.
    """
    written = "".join(text[link.start : link.end] for link in links if link.form == "markdown")
    return {_character_class(chr(int(code, 16))) for code in _PERCENT_CODE.findall(written)} - {"/"}


def _character_class(character: str) -> str:
    """Return the character itself, or one name for all that are not ASCII."""
    return character if character.isascii() else "beyond ASCII"


def _percent_encode(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode(errors="surrogateescape"))


def _line_spans(text: str, end: int) -> Iterator[tuple[int, int]]:
    return (match.span() for match in re.finditer(r"[^\r\n]+", text[:end]))


def _parse_link(match: re.Match[str], block_start: int, front: Properties) -> Link | None:
    """Return the link that a match stands for, or None if it is external, empty or has no label."""
    group = match.lastgroup or ""
    written, start, opening = match[group], match.start(group), match.start()
    form: Form = "wiki" if group == "wiki" else "angled" if group.startswith("angled") else "markdown"
    if form == "wiki":
        written = _END_OF_WIKI_TARGET.split(written, maxsplit=1)[0]
    else:
        written = written.partition("#")[0]
    if match[0].startswith("]"):
        opening = _opening_bracket(match.string, max(block_start, opening - _MAX_LABEL_LENGTH), opening)
    if opening < 0 or (form != "wiki" and _EXTERNAL.match(written)):
        return None
    start += len(written) - len(written.lstrip())
    written = written.strip()
    if not written and "#" not in match[group]:
        return None
    marks = (mark for first, last, mark in front.quoted if first < start < last)
    mark = next(marks, "") if start < front.end else ""
    target = properties.unquoted(written, mark)
    if form != "wiki":
        target = unquote(_ESCAPED.sub(r"\1", target))
    return Link(target, start, start + len(written), form, mark, match.string[opening : match.end()])


def _opening_bracket(text: str, earliest: int, closing: int) -> int:
    """Return the offset at which the label that ends at `closing` begins, or -1 if there is none."""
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


def _parse_tag(written: str) -> str | None:
    """Return a tag, cut at the punctuation of any script, or None if it is empty or a number."""
    tag = "".join(
        takewhile(lambda character: character.isascii() or unicodedata.category(character)[0] != "P", written)
    )
    return tag if tag.strip("/-") and not tag.isdecimal() else None
