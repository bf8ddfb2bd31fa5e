"""The templates, and the filters that they use."""

from datetime import datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from memex.api.support import one_line_preview
from memex.domain import limits, times, vocabulary
from memex.domain.printing import safe, safe_json
from memex.domain.version import VERSION
from memex.frontends import drawing, wording
from memex.frontends.web import markup


def _printable(value: object) -> object:
    """Make every value that a template prints safe to show. None prints as nothing."""
    if isinstance(value, Markup):
        return Markup(safe(value))
    return "" if value is None else safe(value)


def _time(moment: datetime, with_clock: bool = False) -> Markup:
    shown = f"{moment.day} {moment:%b %Y}" + (f", {moment:%H:%M} UTC" if with_clock else "")
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(times.rfc3339(moment), shown)


TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_printable,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {"version": VERSION, "vocabulary": vocabulary}
TEMPLATES.filters |= {
    "brief": one_line_preview,
    "change_told": wording.change_told,
    "gone_told": wording.gone_told,
    "standing": wording.standing,
    "counted": wording.count,
    "figure": "{:,}".format,
    "graph_data": lambda subgraph: Markup(drawing.graph_data(subgraph)),
    "highlight": markup.highlight,
    "json": safe_json,
    "markdown": markup.markdown,
    "percent": "{:.2%}".format,
    "sentence": lambda text: text[:1].upper() + text[1:],
    "size": limits.size_text,
    "time": _time,
    "words": lambda name: name.replace("_", " "),
}
