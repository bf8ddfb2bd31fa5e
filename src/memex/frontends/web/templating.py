"""The templates and their filters, among them the one that renders stored text as HTML.

Stored text can link to another record, and to nothing else.
"""

import re
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

from memex.api.support import one_line_preview
from memex.domain import limits, names, times
from memex.domain.hooks import is_agent
from memex.domain.names import ADDRESS
from memex.domain.records import Citation
from memex.domain.untrusted import safe, safe_json
from memex.domain.version import VERSION
from memex.frontends import drawing, wording

Linker = Callable[[str], str]
_Env = dict[str, Any]

_ADDRESS = re.compile(ADDRESS)
_REFERENCE = re.compile(rf"{ADDRESS}|\[\^?(?P<numbers>\d+(?: *, *\d+)*)\]")
_FRONT_MATTER = re.compile(r"\A---\n(.*?)\n---\n", re.DOTALL)
_WORD = re.compile(r"\w+")


def render_markdown(text: str, link: Linker, citations: Sequence[Citation] = ()) -> Markup:
    """Render markdown safely.

    The `[number]` of one of the `citations` links to its entry on the same page.
    """
    fenced = _FRONT_MATTER.sub(lambda found: f"~~~~~~\n{found[1]}\n~~~~~~\n", text)
    cited = {str(citation.number): citation for citation in citations}
    return Markup(_PARSER.render(fenced, {"link": link, "cited": cited, "targets": []}))


def highlight(text: str, terms: Collection[str]) -> Markup:
    """Mark the words that begin with a matched term. A term is a stem: `polici` stands for policy."""
    stems = tuple(stem.removesuffix("i") or stem for term in terms for stem in _WORD.findall(term.lower()))
    whole, beginnings = set(stems), tuple(stem for stem in stems if len(stem) > 2)

    def marked(word: re.Match[str]) -> Markup:
        folded = word[0].lower()
        is_match = folded in whole or folded.startswith(beginnings)
        return Markup("<mark>{}</mark>").format(word[0]) if is_match else escape(word[0])

    return _substitute(_WORD, marked, text)


def _substitute(pattern: re.Pattern[str], by: Callable[[re.Match[str]], Markup], text: str) -> Markup:
    """Replace each match with HTML, and escape the text between matches."""
    parts, done = [], 0
    for found in pattern.finditer(text):
        parts += [text[done : found.start()], by(found)]
        done = found.end()
    return Markup().join([*parts, text[done:]])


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
    target = str(tokens[index].attrs["href"])
    is_address = _ADDRESS.fullmatch(target)
    env["targets"].append((is_address, target if tokens[index].markup != "autolink" else ""))
    return str(Markup('<a href="{}">').format(env["link"](target))) if is_address else ""


def _link_close(_: RendererHTML, tokens: Sequence[Token], index: int, __: object, env: _Env) -> str:
    is_address, target = env["targets"].pop()
    if is_address:
        return "</a>"
    return str(Markup(' <span class="target">{}</span>').format(target)) if target else ""


def _render_image(_: RendererHTML, tokens: Sequence[Token], index: int, __: object, env: _Env) -> str:
    """Show an image as its label and address, so that nothing is fetched."""
    image = tokens[index]
    return str(Markup('<span class="target">image: {} {}</span>').format(image.content, image.attrs["src"]))


_PARSER = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
for _name, _rule in {
    "text": _render_text,
    "link_open": _link_open,
    "link_close": _link_close,
    "image": _render_image,
}.items():
    _PARSER.add_render_rule(_name, _rule)


def _printable(value: object) -> object:
    """Make every value that a template prints safe to show. None prints as nothing."""
    if isinstance(value, Markup):
        return Markup(safe(value))
    return "" if value is None else safe(value)


def _time(moment: datetime, with_clock: bool = False) -> Markup:
    local, has_clock = times.to_local(moment), not times.floats(times.from_datetime(moment))
    shown = f"{local.day} {local:%b %Y}" + (f", {local:%H:%M %Z}" if with_clock and has_clock else "")
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(times.local_time(moment), shown)


TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_printable,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"version": VERSION, "vocabulary": names}
TEMPLATES.filters |= {
    "brief": one_line_preview,
    "change_told": wording.change_told,
    "gone_told": wording.gone_told,
    "standing": wording.standing,
    "counted": wording.count,
    "figure": "{:,}".format,
    "graph_data": lambda subgraph: Markup(drawing.graph_data(subgraph)),
    "highlight": highlight,
    "is_agent": is_agent,
    "json": safe_json,
    "markdown": render_markdown,
    "percent": "{:.2%}".format,
    "sentence": lambda text: text[:1].upper() + text[1:],
    "size": limits.size_text,
    "time": _time,
    "writer_told": wording.writer_told,
    "words": lambda name: name.replace("_", " "),
}
