"""Parses markdown: its blocks, and a note's properties, links and tags as Obsidian reads them.

Properties are the YAML between two `---` lines at the very start, or Logseq's `name:: value` lines there.
Each link comes with its place in the text, so that it can be rewritten.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from typing import TYPE_CHECKING, Literal, NamedTuple
from urllib.parse import unquote

from memex.domain import limits

if TYPE_CHECKING:
    import yaml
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


def fence_for(code: str) -> str:
    """Return a fence of backticks that nothing in this code can close."""
    return "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", code))])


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


_YAML_NULLS = ("", "~", "null", "Null", "NULL")
_BETWEEN_TAGS = re.compile(r"[,\s]+")
_LOGSEQ_PROPERTY = re.compile(r"\s{0,8}(?:- )?([\w.-]{1,100})::(?=\s)([^\r\n]*)")
_LOGSEQ_ITEM = re.compile(r"#?\[\[([^\[\]]+)\]\]|([^,，\[\]#]+)")
_LOGSEQ_LISTS = ("alias", "aliases", "tags")


@dataclass(frozen=True)
class Properties:
    """A note's properties.

    Every value is a list of texts as written, so `no` and `12:30` stay what they are. `quoted` gives the span
    and the quote mark of each quoted value. `end` is where the body begins; Logseq's lines are part of it.
    """

    end: int = 0
    values: dict[str, list[str]] = field(default_factory=dict)
    quoted: list[tuple[int, int, str]] = field(default_factory=list)
    problem: str | None = None
    is_logseq: bool = False

    @property
    def title(self) -> str | None:
        """The `title` on one line, unless it is too long for one or is a template's placeholder."""
        title = " ".join(" ".join(self.values.get("title", ())[:1]).split())
        is_placeholder = title.startswith(("{{", "<%"))
        return title if 0 < len(title.encode()) <= limits.LABEL_BYTES and not is_placeholder else None

    @property
    def tags(self) -> list[str]:
        if self.is_logseq:
            return self._values_of("tags")
        listed = (tag for value in self._values_of("tags", "tag") for tag in _BETWEEN_TAGS.split(value))
        return list(filter(None, (tag.lstrip("#") for tag in listed)))

    @property
    def aliases(self) -> list[str]:
        return list(dict.fromkeys(self._values_of("aliases", "alias")))

    def _values_of(self, *names: str) -> list[str]:
        return [value for name in names for value in self.values.get(name, ())]


def read_properties(text: str) -> Properties:
    """Parse a note's front matter. If it is invalid, `problem` says why and there are no values."""
    if not (match := front_matter(text)):
        return _logseq_properties(text)
    import yaml

    start, end = match.start("yaml"), match.end()
    if len(match["yaml"]) > limits.METADATA_BYTES:
        return Properties(end, problem=f"its properties are over {limits.size_text(limits.METADATA_BYTES)}")
    try:
        root = yaml.compose(match["yaml"], yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 2}" if mark else ""
        return Properties(end, problem=f"its properties are not valid YAML{place}")
    if root is None:
        return Properties(end)
    if not isinstance(root, yaml.MappingNode):
        return Properties(end, problem="its properties are not lines of `name: value`")
    values: dict[str, list[str]] = {}
    for name, value in root.value:
        if isinstance(name, yaml.ScalarNode):
            items = value.value if isinstance(value, yaml.SequenceNode) else [value]
            values.setdefault(name.value.lower(), []).extend(filter(None, map(_text_of, items)))
    quoted = [
        (start + node.start_mark.index, start + node.end_mark.index, node.style)
        for node in _scalars(root, set())
        if node.style in ("'", '"')
    ]
    return Properties(end, values, quoted)


def _logseq_properties(text: str) -> Properties:
    """Parse the `name:: value` lines that open a page. A later list item has properties of its own."""
    values: dict[str, list[str]] = {}
    position = 0
    while line := _LOGSEQ_PROPERTY.match(text, position, limits.METADATA_BYTES):
        if values and line[0].lstrip().startswith("- "):
            break
        name, position = line[1].lower(), line.end()
        items = map("".join, _LOGSEQ_ITEM.findall(line[2])) if name in _LOGSEQ_LISTS else [line[2]]
        values.setdefault(name, []).extend(filter(None, map(str.strip, items)))
    return Properties(values=values, is_logseq=bool(values))


def yaml_unescape(written: str, quote: str) -> str:
    """Undo YAML's escapes in a part of a value that stands between `quote` marks."""
    if quote == "'":
        return written.replace("''", "'")
    if quote and "\\" in written:
        import yaml

        try:
            return storable(yaml.load(f'"{written}"', yaml.BaseLoader))
        except yaml.YAMLError:
            return written
    return written


def yaml_escape(text: str, quote: str) -> str:
    """Escape a text to stand between `quote` marks in YAML."""
    return text.replace(quote, {"'": "''", '"': '\\"'}[quote]) if quote else text


def _text_of(node: "yaml.Node") -> str | None:
    if not isinstance(node.value, str) or (not getattr(node, "style", None) and node.value in _YAML_NULLS):
        return None
    return storable(node.value).strip()


def storable(text: str) -> str:
    """Remove NUL, which an escape can spell, and join the two surrogates that JSON writes for an emoji."""
    return text.replace("\0", "").encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _scalars(node: "yaml.Node", seen: set[int]) -> Iterator["yaml.ScalarNode"]:
    import yaml

    if id(node) in seen:  # With anchors, a small text can refer to one node without end.
        return
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode):
        yield node
        return
    for child in node.value:
        yield from _scalars(child[1] if isinstance(child, tuple) else child, seen)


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
    front = read_properties(text)
    links: list[Link] = []
    tags = front.tags
    for start, end in [*_line_spans(text, front.end), *prose_spans(text, front.end)]:
        for match in _INLINE.finditer(text, start, end):
            if match.lastgroup == "tag":
                if start >= front.end and (tag := _parse_tag(match["tag"])):
                    tags.append(tag)
            elif match.lastgroup not in (None, "ticks") and (link := _parse_link(match, start, front)):
                links.append(link)
    first_spellings = {tag.casefold(): tag for tag in reversed(tags)}
    return Markup(front, links, [first_spellings[key] for key in dict.fromkeys(map(str.casefold, tags))])


def format_target(target: str, link: Link, text: str, encoded: Collection[str]) -> str:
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
    return kept + yaml_escape(target, link.quote)


def encoded_characters(text: str, links: Iterable[Link]) -> set[str]:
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
    target = yaml_unescape(written, mark)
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
