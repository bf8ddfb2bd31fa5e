"""Search results as prose."""

import shutil
import sys
import textwrap

from memex.api.support import one_line_preview
from memex.domain.results import Explanation, Hit, SearchResult, Why
from memex.frontends.cli.terminal import note, say, table
from memex.frontends.wording import change_told, day, gone_told, standing

_INDENT = "   "
MAX_TERMINAL_LINES = 6


def show_result(result: SearchResult) -> None:
    for rank, hit in enumerate(result.results, 1):
        if rank > 1:
            say()
        _show_hit(rank, hit)
    if result.explanation:
        _show_explanation(result.explanation)
    remark = "; ".join(filter(None, (result.reason, result.hint)))
    if result.results:
        note(remark)
    else:
        say(f"No results: {remark}")
    note(result.warning)


def _show_hit(rank: int, hit: Hit) -> None:
    heading = " > ".join(dict.fromkeys(filter(None, [hit.title, *(hit.section or "").split(" > ")])))
    lines = _hit_lines(f"{hit.speaker}: {hit.content}" if hit.speaker else hit.content)
    heading = heading or (f"Asked: {one_line_preview(hit.request, 100)}" if hit.request else "")
    first, *rest = [heading, *lines] if heading else lines
    say(f"{rank}. {first}", bold=bool(heading))
    for line in rest:
        say(_INDENT + line)
    if hit.type == "web":
        say(f"{_INDENT}From the web, not stored · {hit.uri}", dim=True)
        return
    details = [
        f"{hit.score:.2f}",
        hit.type,
        standing(hit),
        day(hit.at),
        hit.trust,
        hit.folder,
        hit.version,
        hit.branch,
        hit.category if hit.type == "message" and hit.category else hit.source_uri,
    ]
    say(_INDENT + " · ".join(filter(None, details)), dim=True)
    say(_INDENT + hit.uri, dim=True)
    if hit.changed_by:
        say(f"{_INDENT}{change_told(hit.changed_by, hit.outdated)} ({hit.changed_by.later_uri})")
    if hit.gone:
        say(_INDENT + gone_told(hit))
    if hit.stale:
        say(f"{_INDENT}Stale: a record that it cites has changed")
    for other in hit.conflicts:
        say(f"{_INDENT}In conflict with {other}")
    if hit.why:
        _show_why(hit.why)


def _hit_lines(text: str) -> list[str]:
    """Split a hit's text into lines. On a terminal, wrap them and keep only the first few."""
    lines = [line for line in text.splitlines() if line.strip()] or [""]
    if not sys.stdout.isatty():
        return lines
    width = min(shutil.get_terminal_size().columns, 110) - len(_INDENT) - 1
    wrapped = [part for line in lines for part in textwrap.wrap(line, max(width, 20)) or [""]]
    return wrapped if len(wrapped) <= MAX_TERMINAL_LINES + 1 else [*wrapped[:MAX_TERMINAL_LINES], "…"]


def _show_why(why: Why) -> None:
    """Print what each channel and adjustment added to a hit's score."""
    channels = [
        (
            _INDENT + name,
            f"+{signal.contribution:.3f}",
            f"rank {signal.rank}",
            f"raw {signal.raw:.3f}",
            " ".join(signal.terms),
        )
        for name, signal in why.channels.items()
    ]
    table([*channels, *((_INDENT + name, f"{amount:+.3f}") for name, amount in why.adjustments.items())])


def _show_explanation(explanation: Explanation) -> None:
    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{name} {number}" for name, number in counts.items()) or "nothing"

    say()
    say(f"Mode {explanation.mode}, profile {explanation.profile}, terms: {' '.join(explanation.terms)}")
    table(
        (
            (
                channel.name,
                *((channel.candidates, channel.milliseconds) if channel.ran else ("-", "-")),
                channel.reason,
            )
            for channel in explanation.channels
        ),
        header=("channel", "candidates", "ms", "why"),
    )
    say(f"Hidden by filters: {listed(explanation.excluded)}")
    say(f"Cut by: {listed(explanation.cutoff)}")
    if explanation.verdict:
        say()
        say(explanation.verdict, bold=True)
