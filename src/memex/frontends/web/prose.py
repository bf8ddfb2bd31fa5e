"""Stored text as HTML: as it was typed, formatted as markdown, or cut down to a snippet.

Stored text can link to another record, and to nothing else.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape

from memex.domain.hooks import is_agent
from memex.domain.names import ADDRESS
from memex.domain.records import Citation

Linker = Callable[[str], str]
NoteFinder = Callable[[list[str]], Mapping[str, str | None]]
"""Given links as a note writes them, returns the address of each that is not broken. A mere file has None."""
_Env = dict[str, Any]

_ADDRESS = re.compile(ADDRESS)
_REFERENCE = re.compile(rf"{ADDRESS}|\[\^?(?P<numbers>\d+(?: *, *\d+)*)\]")
_FRONT_MATTER = re.compile(r"\A---\r?\n(.*?)\r?\n---(?:\r?\n|\Z)", re.DOTALL)
_WORD = re.compile(r"\w+")
_WIKILINK = re.compile(r"!?\[\[(?P<target>[^\[\]\n|]{1,1000}?)(?:\\?\|(?P<label>[^\n]{0,1000}?))?\]\]")
_CALLOUT = re.compile(r"(?<=> )\[!([\w-]+)\][+-]?")
_EXTERNAL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:|//")
# A word in which these occur is a path, a pattern, a product or a name from code, and holds no emphasis.
_LITERAL = re.compile(r"\\[^\W_]|:\\|__[^\W_]\w*__|/\*|(?<!\*)\*\.\w|[^\W_]\*[^\W_]|\.\*\W?\w")
_UNSPACED = re.compile(r"\S{1,300}")
_SNIPPET_LENGTH, _SNIPPET_LEAD, _MAX_SNIPPET_SOURCE = 320, 80, 20_000


def is_markdown(kind: str, speaker: str | None = None) -> bool:
    """True for documents and for agents' turns. Any other record is shown as it was typed."""
    return kind in ("doc", "note", "page", "diary") or is_agent(speaker)


def render_markdown(
    text: str, link: Linker, citations: Sequence[Citation] = (), find_notes: NoteFinder | None = None
) -> Markup:
    """Render markdown safely.

    The `[number]` of one of the `citations` links to its entry on the same page. With `find_notes`, links
    between notes work too.
    """
    front = _FRONT_MATTER.match(text)
    folded = Markup("<details><summary>Properties</summary><pre>{}</pre></details>")
    tokens = _PARSER.parse(text[front.end() :] if front else text)
    targets = [_note_target(token)[0] for token in _inline(tokens) if token.type in ("wikilink", "link_open")]
    env = {
        "link": link,
        "cited": {str(citation.number): citation for citation in citations},
        "notes": find_notes(targets) if find_notes else None,
        "targets": [],
    }
    body = Markup(_PARSER.renderer.render(tokens, _PARSER.options, env))
    return folded.format(front[1]) + body if front else body


def render_typed(text: str, link: Linker) -> Markup:
    """Return a text with every character as it is, and its addresses as links."""
    return _substitute(_REFERENCE, partial(_render_reference, env={"link": link, "cited": {}}), text)


def snippet(text: str, kind: str, speaker: str | None = None, terms: Collection[str] = ()) -> Markup:
    """Return a few lines of a text without its markdown, from just before the first of the terms, marked."""
    if is_markdown(kind, speaker):
        text = _without_markup(text[:_MAX_SNIPPET_SOURCE]) or text
    is_match = _matcher(terms)
    first = next((word.start() for word in _WORD.finditer(text) if is_match(word[0])), 0)
    start = min(first - _SNIPPET_LEAD, len(text) - _SNIPPET_LENGTH) if first > _SNIPPET_LENGTH // 2 else 0
    start = text.find(" ", start, first) + 1 or start if start > 0 else 0
    end = start + _SNIPPET_LENGTH
    shown = ("…" if start else "") + text[start:end].strip() + ("…" if text[end:].strip() else "")
    mark = Markup("<mark>{}</mark>")
    return _substitute(
        _WORD, lambda word: mark.format(word[0]) if is_match(word[0]) else escape(word[0]), shown
    )


def _matcher(terms: Collection[str]) -> Callable[[str], bool]:
    """Return a test for the words that begin with a term. A term is a stem: `polici` stands for policy."""
    stems = {stem.removesuffix("i") or stem for term in terms for stem in _WORD.findall(term.lower())}
    beginnings = tuple(stem for stem in stems if len(stem) > 2)
    return lambda word: word.lower() in stems or word.lower().startswith(beginnings)


def _without_markup(text: str) -> str:
    """Return the words of markdown on one line, without its front matter, images and links' targets."""
    line = ""
    for block in _PARSER.parse(_CALLOUT.sub("", _FRONT_MATTER.sub("", text))):
        if words := "".join(map(_text_of, block.children or [block])).split():
            line += (" · " if line[-1:].isalnum() else " ") + " ".join(words)
    return line.strip()


def _text_of(token: Token) -> str:
    if token.type == "image" or token.markup == "!":
        return ""
    if token.type == "list_item_open" and token.info:  # Its number may be a year.
        return token.info + token.markup
    return " " if token.type.endswith("break") else token.content


def _inline(tokens: Sequence[Token]) -> Iterator[Token]:
    return (token for block in tokens for token in block.children or ())


def _substitute(pattern: re.Pattern[str], by: Callable[[re.Match[str]], Markup], text: str) -> Markup:
    """Replace each match with HTML, and escape the text between matches."""
    parts, done = [], 0
    for found in pattern.finditer(text):
        parts += [text[done : found.start()], by(found)]
        done = found.end()
    return Markup().join([*parts, text[done:]])


def _parse_literal(state: StateInline, silent: bool) -> bool:
    """Take a backslash, star or underscore as text where it is part of a word such as `__init__.py`."""
    text, at = state.src, state.pos
    if text[at] not in "\\*_" or at not in _literal_places(text):
        return False
    if not silent:
        state.pending += text[at]
    state.pos += 1
    return True


@lru_cache(maxsize=4)
def _literal_places(text: str) -> frozenset[int]:
    words = (word for word in _UNSPACED.finditer(text) if _LITERAL.search(word[0]))
    return frozenset(place for word in words for place in range(*word.span()))


def _parse_wikilink(state: StateInline, silent: bool) -> bool:
    if not (found := _WIKILINK.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        token = state.push("wikilink", "", 0)
        token.content = found["label"] or found["target"].strip("#").replace("#", " › ")
        token.markup, token.info = "!" if found[0][0] == "!" else "", found[0]
        token.attrs["href"] = found["target"]
    state.pos = found.end()
    return True


def _note_target(token: Token) -> tuple[str, str]:
    """Return the file and the heading that a link names."""
    written = str(token.attrs["href"])
    path, *headings = (written if token.type == "wikilink" else unquote(written)).split("#")
    return path.strip(), "".join(headings[-1:])


def _anchor(heading: str) -> str:
    return "-".join(["section", *_WORD.findall(heading.lower())])


def _note_url(token: Token, env: _Env) -> str | None:
    path, heading = _note_target(token)
    if _EXTERNAL.match(path) and token.type != "wikilink":
        return None
    address = (env["notes"] or {}).get(path)
    return address and env["link"](address) + (f"#{_anchor(heading)}" if heading else "")


def _render_wikilink(_: RendererHTML, tokens: Sequence[Token], index: int, __: object, env: _Env) -> str:
    token = tokens[index]
    if env["notes"] is None or env["targets"]:
        return str(escape(token.info))
    if url := _note_url(token, env):
        return str(Markup('<a href="{}">{}</a>').format(url, token.content))
    path = _note_target(token)[0]
    if path in env["notes"]:
        return str(Markup('<span class="target">file: {}</span>').format(path))
    return str(Markup('<span class="broken" title="Not in the vault">{}</span>').format(token.info))


def _heading_open(_: RendererHTML, tokens: Sequence[Token], index: int, __: object, env: _Env) -> str:
    return f'<{tokens[index].tag} id="{escape(_anchor(tokens[index + 1].content))}">'


def _render_reference(found: re.Match[str], env: _Env) -> Markup:
    """Render an address or a `[number]` as a link. A number that is no citation stays text."""
    if not found["numbers"]:
        return Markup('<a class="address" href="{}">{}</a>').format(env["link"](found[0]), found[0])
    cited = [env["cited"].get(number.strip()) for number in found["numbers"].split(",")]
    if not all(cited):
        return escape(found[0])
    link = Markup('<a class="citation{0}" href="#citation-{1}">{1}</a>')
    return Markup().join(
        link.format(" warn" if citation.change else "", citation.number) for citation in cited
    )


def _render_text(_: RendererHTML, tokens: Sequence[Token], index: int, __: object, env: _Env) -> str:
    text = tokens[index].content
    return str(
        escape(text) if env["targets"] else _substitute(_REFERENCE, partial(_render_reference, env=env), text)
    )


def _link_open(_: RendererHTML, tokens: Sequence[Token], index: int, __: object, env: _Env) -> str:
    """Open a link only if it leads to a record. `_link_close` shows any other target as text."""
    token, target = tokens[index], str(tokens[index].attrs["href"])
    url = env["link"](target) if _ADDRESS.fullmatch(target) else _note_url(token, env)
    env["targets"].append((url, target if token.markup != "autolink" else ""))
    return str(Markup('<a href="{}">').format(url)) if url else ""


def _link_close(_: RendererHTML, tokens: Sequence[Token], index: int, __: object, env: _Env) -> str:
    url, target = env["targets"].pop()
    if url:
        return "</a>"
    return str(Markup(' <span class="target">{}</span>').format(target)) if target else ""


def _render_image(_: RendererHTML, tokens: Sequence[Token], index: int, __: object, env: _Env) -> str:
    """Show an image as its label and address, so that nothing is fetched."""
    image = tokens[index]
    return str(Markup('<span class="target">image: {} {}</span>').format(image.content, image.attrs["src"]))


_PARSER = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
_PARSER.inline.ruler.before("escape", "literal", _parse_literal)
_PARSER.inline.ruler.before("link", "wikilink", _parse_wikilink)
for _name, _rule in {
    "text": _render_text,
    "wikilink": _render_wikilink,
    "heading_open": _heading_open,
    "link_open": _link_open,
    "link_close": _link_close,
    "image": _render_image,
}.items():
    _PARSER.add_render_rule(_name, _rule)
