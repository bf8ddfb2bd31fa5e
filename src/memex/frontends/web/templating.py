"""The templates and their filters."""

import re
import shlex
from datetime import datetime

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from memex.api.support import one_line_preview
from memex.domain import limits, names, times
from memex.domain.hooks import is_agent
from memex.domain.untrusted import safe, safe_json
from memex.domain.version import VERSION
from memex.frontends import drawing, wording
from memex.frontends.web import prose

# How the engine's messages end when they advise a command.
_ADVISED = re.compile(r"(?:(?<=run: )|(?<=with: )|(?<=see: ))(memex [^;]+)")


def _with_commands(message: str, flags: str) -> Markup:
    """Set the commands in one of the engine's messages as code, each with these flags."""
    pieces = _ADVISED.split(message[:1].upper() + message[1:])
    code = Markup('<code class="command">{}{}</code>')
    return Markup().join(code.format(piece, flags) if n % 2 else piece for n, piece in enumerate(pieces))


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
    "is_agent": is_agent,
    "job_counts": wording.job_counts,
    "job_state": wording.job_state,
    "json": safe_json,
    "markdown": prose.render_markdown,
    "typed": prose.render_typed,
    "snippet": prose.snippet,
    "quoted": shlex.quote,
    "with_commands": _with_commands,
    "percent": "{:.2%}".format,
    "sentence": lambda text: text[:1].upper() + text[1:],
    "size": limits.size_text,
    "time": _time,
    "writer_told": wording.writer_told,
    "words": lambda name: name.replace("_", " "),
}
