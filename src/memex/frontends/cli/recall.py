"""Commands that find and show records, and how they print hits, sources, facts and history."""

import shutil
import sys
import textwrap
from pathlib import Path
from typing import Annotated

import click
from click import BadParameter

from memex.api import hosting
from memex.api.support import one_line_preview, project_folder
from memex.domain import limits, settings
from memex.domain.records import Entity, Fact, History, Reading, Source
from memex.domain.results import Explanation, Hit, SearchResult, Why
from memex.domain.scope import SEARCH_GRANULARITIES, SEARCH_MODES, Filters
from memex.domain.times import local_time
from memex.domain.upkeep import Link
from memex.frontends.cli import common
from memex.frontends.cli.common import Session
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import note, paged, say, table, text_argument, warn
from memex.frontends.wording import change_told, day, gone_told, standing

_QUERY_HELP = "A question or some words, or - for standard input."
_Mode = Annotated[str, Option("--mode", metavar="MODE", **common.choices(SEARCH_MODES))]
_TopK = Annotated[int | None, Option("--top-k", "--limit", "-k", help="Most hits to show.", metavar="N")]
_Profile = Annotated[str | None, Option(metavar="NAME", **common.choices(tuple(settings.BUILT_IN_PROFILES)))]


def search(
    cli: Session,
    query: Annotated[list[str], Argument(help=_QUERY_HELP, metavar="QUERY")],
    filters: Filters,
    mode: _Mode = "auto",
    limit: _TopK = None,
    profile: _Profile = None,
    granularity: Annotated[str, Option(metavar="UNIT", **common.choices(SEARCH_GRANULARITIES))] = "document",
    max_tokens: common.MaxTokens = None,
    explain: Annotated[bool, Option("--explain", help="Show how each score came about.")] = False,
    expand_graph: Annotated[
        bool, Option("--expand-graph", help="Add what the best hits link to.", heading="Graph")
    ] = False,
    hops: Annotated[
        int | None, Option(help="How far to walk; by default 2.", metavar="N", heading="Graph")
    ] = None,
    graph_scorer: common.Scorer = None,
    edge_types: common.EdgeTypes = None,
    min_weight: common.MinWeight = None,
    expand_communities: common.ExpandCommunities = False,
    web: common.Web = None,
) -> None:
    """Find what bears on a question."""
    text = text_argument(" ".join(query), limits.QUERY_BYTES)
    options = {
        "mode": mode,
        "limit": limit,
        "profile": profile,
        "granularity": granularity,
        "max_tokens": max_tokens,
        "explain": explain,
        "expand_graph": expand_graph,
        "hops": hops,
        "graph_scorer": graph_scorer,
        "edge_types": edge_types,
        "min_weight": min_weight,
        "expand_communities": expand_communities,
        "web": web,
        **filters,
    }
    found = hosting.ask_to_search(cli.settings, text, options)
    result, others = found or hosting.search(cli.memex, text, options)
    cli.show(result, show_result)
    if others and not (cli.names_a_kb or cli.flags.get("json")):
        say(f"To search another knowledge base, add --kb {' or '.join(others[:5])}", dim=True)


def explain(
    cli: Session,
    query: Annotated[str, Argument(help=_QUERY_HELP, metavar="QUERY")],
    filters: Filters,
    uri: Annotated[str | None, Argument(help="A record that you expected to find.", metavar="URI")] = None,
    mode: _Mode = "auto",
    limit: _TopK = None,
    profile: _Profile = None,
    hook: Annotated[bool, Option("--hook", help="Show instead whether a hook would speak, and why.")] = False,
) -> None:
    """Show why a search answers as it does, or misses a record."""
    query = text_argument(query, limits.QUERY_BYTES)
    if hook:
        from memex.frontends.cli import journal

        [folder, *others] = filters.pop("folder") or [project_folder(Path.cwd())]
        if uri or others or any(filters.values()):
            raise BadParameter("--hook takes no URI, and no filter but one --folder")
        cli.show(
            cli.kb.journal.explain(query, folder=folder, limit=limit or 5),
            lambda candidates: journal.show_hook_candidates(candidates, folder),
            "candidates",
        )
        return
    uri = uri and cli.address(uri)
    cli.show(cli.kb.explain(query, uri, mode=mode, limit=limit, profile=profile, **filters), show_result)


def read(
    cli: Session,
    uri: common.Uri,
    history: Annotated[bool, Option("--history", help="Show every revision and change.")] = False,
    links: Annotated[bool, Option("--links", help="Show its links to other records instead.")] = False,
    granularity: Annotated[
        str | None, Option(metavar="UNIT", **common.choices(("chunk", "section", "document")))
    ] = None,
    max_tokens: common.MaxTokens = None,
    offset: Annotated[int, Option(help="Characters to skip.", metavar="N")] = 0,
) -> None:
    """Show the record at an address."""
    if history and links:
        raise BadParameter("give --history or --links, not both")
    uri = cli.address(uri)
    if history:
        cli.show(cli.kb.history(uri), show_history)
    elif links:
        cli.show(cli.kb.upkeep.links(uri), list_links, "links")
    else:
        cli.show(
            cli.kb.read(uri, granularity=granularity, max_tokens=max_tokens, offset=offset),
            show_reading,
        )


def ls(
    cli: Session,
    filters: Filters,
    under: Annotated[
        str | None, Argument(help="Only this folder and those beneath it.", metavar="FOLDER")
    ] = None,
    tree: Annotated[bool, Option("--tree", help="Show the folders, with counts.")] = False,
    limit: common.Limit = 50,
    offset: common.Offset = 0,
) -> None:
    """List sources, newest first."""
    if under:
        filters["folder"] = [under, *(filters["folder"] or ())]
    if tree:
        cli.show(cli.kb.folders(**filters), lambda found: draw_tree(found or {"/": 0}), "folders")
    else:
        cli.show(
            cli.kb.ls(limit=limit, offset=offset, **filters),
            paged(list_sources, limit, offset),
            "sources",
        )


def facts(
    cli: Session,
    filters: Filters,
    history: Annotated[bool, Option("--history", help="Include those that have ended or not begun.")] = False,
    limit: common.Limit = 50,
    offset: common.Offset = 0,
) -> None:
    """List the facts that hold now, or held at a time."""
    found = cli.kb.facts(history=history, limit=limit, offset=offset, **filters)
    cli.show(found, paged(list_facts, limit, offset), "facts")


def restore(cli: Session, uri: common.Uri) -> None:
    """Undo the forgetting or ending of a record, or let both sides of a conflict hold."""
    cli.show(cli.kb.restore(cli.address(uri)), lambda record: say(f"Restored {record.uri}"))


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
        say(f"{_INDENT}{change_told(hit.changed_by)} ({hit.changed_by.later_uri})")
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


MAX_PREVIEW_LENGTH = 70


def list_sources(sources: list[Source]) -> None:
    table(
        (
            (
                source.uri,
                day(source.at),
                source.category or source.kind,
                source.folder or "/",
                one_line_preview(source.title or source.preview, MAX_PREVIEW_LENGTH) + _marks(source),
            )
            for source in sources
        ),
        header=("address", "date", "kind", "folder", "text"),
    )


def list_facts(facts: list[Fact]) -> None:
    table(
        (
            (
                fact.uri,
                day(fact.valid_from),
                day(fact.valid_to),
                fact.trust,
                one_line_preview(fact.statement) + _marks(fact),
            )
            for fact in facts
        ),
        header=("address", "from", "to", "trust", "statement"),
    )


def _marks(record: Source | Fact) -> str:
    """Return the notes that follow a record's text in a list, such as " (stale) (pinned)"."""
    if isinstance(record, Fact):
        problem = "in conflict" if record.conflicts else ""
    else:
        problem = "stale" if record.stale else ""
    marks = (problem, standing(record), "pinned" if record.pinned else "muted" if record.muted else "")
    return "".join(f" ({mark})" for mark in marks if mark)


def list_links(links: list[Link]) -> None:
    if links:
        rows = ((link.origin, link.type, link.target, f"{link.weight:.2f}") for link in links)
        table(rows, header=("from", "type", "to", "weight"))
    else:
        say("No links.")


def draw_tree(folders: dict[str, int]) -> None:
    """Print the folders as a tree. The count of each includes those beneath it."""
    totals: dict[tuple[str, ...], int] = {}
    for folder, number in folders.items():
        segments = tuple(filter(None, folder.split("/")))
        for depth in range(len(segments) + 1):
            totals[segments[:depth]] = totals.get(segments[:depth], 0) + number
    for path, total in sorted(totals.items()):
        say(f"{'  ' * len(path)}{''.join(path[-1:])}/  ({total:,})")


def show_reading(reading: Reading) -> None:
    """Print a record with its provenance. A pipe gets only the text, unchanged."""
    record = reading.provenance
    if isinstance(record, Entity):
        say(reading.content)
        return
    if record.forgotten:
        how = "Forgotten and erased" if record.forgotten.redacted else "Forgotten"
        say(f"{how} at {local_time(record.forgotten.at)}: {record.forgotten.reason or 'no reason was given'}")
    elif sys.stdout.isatty():
        if reading.title:
            say(reading.title, bold=True)
        strength = f"strength {reading.strength.value:.2f}" if reading.strength else None
        say(" · ".join(filter(None, [*_provenance(record), strength])), dim=True)
        say()
        say(reading.content.removesuffix("\n"))
        if reading.neighbours:
            say()
        for turn in reading.neighbours:
            said = one_line_preview(turn.preview, MAX_PREVIEW_LENGTH)
            say(f"{turn.position.title()}, {turn.speaker}: {said} ({turn.uri})", dim=True)
    else:
        click.echo(reading.content, nl=not reading.content.endswith("\n"), color=True)
    if isinstance(record, Fact) and record.ended_because:
        warn(f"Ended on {day(record.valid_to)}: {record.ended_because}")
    if isinstance(record, Source) and not record.forgotten:
        _show_citations(record)
    if record.changed_by:
        warn(f"{change_told(record.changed_by)} ({record.changed_by.later_uri})")
    elif record.superseded_by:
        warn(f"Superseded by {record.superseded_by}")
    if record.gone:
        warn(gone_told(record))
    if isinstance(record, Source) and record.retired_at and not record.forgotten:
        warn(f"Its file was gone on {day(record.retired_at)}; to keep it: memex facts restore {record.uri}")
    if record.archived_at and not record.forgotten:
        how = f"Merged into {record.merged_into}" if record.merged_into else "Archived"
        warn(f"{how} on {day(record.archived_at)}; to undo that, run: memex prune restore {record.uri}")
    if reading.truncated:
        warn(f"Cut short; continue with --offset {reading.next_offset}")


def show_history(history: History) -> None:
    for revision in history.revisions:
        version = f", version {revision.version}" if revision.version else ""
        say(f"Revision {revision.number}{version}  {local_time(revision.at)}  {revision.uri}", bold=True)
        say(revision.content.removesuffix("\n") or "(erased)")
        say()
    table(
        (
            (local_time(event.at), event.action, event.channel, event.trust, event.writer or "")
            for event in history.events
        ),
        header=("when", "action", "channel", "trust", "writer"),
    )


def _show_citations(page: Source) -> None:
    if page.citations and sys.stdout.isatty():
        say("".join(f"\n[{cited.number}] {cited.uri}" for cited in page.citations), dim=True)
    if page.stale:
        changes = ", ".join(f"[{cited.number}] {cited.change}" for cited in page.citations if cited.change)
        warn(f"Stale: {changes}; see: memex compact")


def _provenance(record: Source | Fact) -> list[str | None]:
    marks = ["pinned" if record.pinned else None, "muted" if record.muted else None]
    place = [
        record.category if record.category != "fact" else None,
        *marks,
        f"{record.trust} trust",
        record.folder,
    ]
    if isinstance(record, Fact):
        ends = {"from": record.valid_from, "to": record.valid_to}
        validity = [f"{word} {day(moment)}" for word, moment in ends.items() if moment]
        return ["fact", *validity, *place, *(f"evidence {uri}" for uri in record.evidence)]
    tags = [f"#{tag}" for tag in record.tags]
    return [
        record.kind,
        local_time(record.at),
        *place,
        record.speaker,
        record.branch,
        record.commit,
        ", ".join(record.files),
        f"revision {record.revision}",
        record.source_uri,
        *tags,
    ]
