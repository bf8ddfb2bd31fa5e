"""Commands that find and show records."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from memex.api.support import project_folder
from memex.domain import limits, profiles
from memex.domain.scope import SEARCH_GRANULARITIES, SEARCH_MODES, Filters
from memex.frontends.cli import hits, options, records, reminders
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import paged, say, text_argument

_QUERY_HELP = "A question or some words, or - for standard input."
_Mode = Annotated[str, Option("--mode", metavar="MODE", **options.choices(SEARCH_MODES))]
_TopK = Annotated[int | None, Option("--top-k", "--limit", "-k", help="Most hits to show.", metavar="N")]
_Profile = Annotated[str | None, Option(metavar="NAME", **options.choices(tuple(profiles.BUILT_IN)))]


def search(
    cli: Session,
    query: Annotated[list[str], Argument(help=_QUERY_HELP, metavar="QUERY")],
    filters: Filters,
    mode: _Mode = "auto",
    limit: _TopK = None,
    profile: _Profile = None,
    granularity: Annotated[str, Option(metavar="UNIT", **options.choices(SEARCH_GRANULARITIES))] = "document",
    max_tokens: options.MaxTokens = None,
    explain: Annotated[bool, Option("--explain", help="Show how each score came about.")] = False,
    expand_graph: Annotated[
        bool, Option("--expand-graph", help="Add what the best hits link to.", rich_help_panel="Graph")
    ] = False,
    hops: Annotated[
        int | None, Option(help="How far to walk; by default 2.", metavar="N", rich_help_panel="Graph")
    ] = None,
    graph_scorer: options.Scorer = None,
    edge_types: options.EdgeTypes = None,
    min_weight: options.MinWeight = None,
    expand_communities: options.ExpandCommunities = False,
    web: options.Web = None,
) -> None:
    """Find what bears on a question."""
    result = cli.kb.search(
        text_argument(" ".join(query), limits.QUERY_BYTES),
        mode=mode,
        limit=limit,
        profile=profile,
        granularity=granularity,
        max_tokens=max_tokens,
        explain=explain,
        expand_graph=expand_graph,
        hops=hops,
        graph_scorer=graph_scorer,
        edge_types=edge_types,
        min_weight=min_weight,
        expand_communities=expand_communities,
        web=web,
        **filters,
    )
    cli.show(result, hits.show_result)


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
        [folder, *others] = filters.pop("folder") or [project_folder(Path.cwd())]
        if uri or others or any(filters.values()):
            raise BadParameter("--hook takes no URI, and no filter but one --folder")
        cli.show(
            cli.kb.journal.explain(query, folder=folder, limit=limit or 5),
            lambda candidates: reminders.show_hook_candidates(candidates, folder),
            "candidates",
        )
        return
    uri = uri and cli.address(uri)
    cli.show(cli.kb.explain(query, uri, mode=mode, limit=limit, profile=profile, **filters), hits.show_result)


def read(
    cli: Session,
    uri: options.Uri,
    history: Annotated[bool, Option("--history", help="Show every revision and change.")] = False,
    links: Annotated[bool, Option("--links", help="Show its links to other records instead.")] = False,
    granularity: Annotated[
        str | None, Option(metavar="UNIT", **options.choices(("chunk", "section", "document")))
    ] = None,
    max_tokens: options.MaxTokens = None,
    offset: Annotated[int, Option(help="Characters to skip.", metavar="N")] = 0,
) -> None:
    """Show the record at an address."""
    if history and links:
        raise BadParameter("give --history or --links, not both")
    uri = cli.address(uri)
    if history:
        cli.show(cli.kb.history(uri), records.show_history)
    elif links:
        cli.show(cli.kb.upkeep.links(uri), records.list_links, "links")
    else:
        cli.show(
            cli.kb.read(uri, granularity=granularity, max_tokens=max_tokens, offset=offset),
            records.show_reading,
        )


def ls(
    cli: Session,
    filters: Filters,
    under: Annotated[
        str | None, Argument(help="Only this folder and those beneath it.", metavar="FOLDER")
    ] = None,
    tree: Annotated[bool, Option("--tree", help="Show the folders, with counts.")] = False,
    limit: options.Limit = 50,
    offset: options.Offset = 0,
) -> None:
    """List sources, newest first."""
    if under:
        filters["folder"] = [under, *(filters["folder"] or ())]
    if tree:
        cli.show(cli.kb.folders(**filters), lambda found: records.draw_tree(found or {"/": 0}), "folders")
    else:
        cli.show(
            cli.kb.ls(limit=limit, offset=offset, **filters),
            paged(records.list_sources, limit, offset),
            "sources",
        )


def facts(
    cli: Session,
    filters: Filters,
    history: Annotated[bool, Option("--history", help="Include those that have ended or not begun.")] = False,
    limit: options.Limit = 50,
    offset: options.Offset = 0,
) -> None:
    """List the facts that hold now, or held at a time."""
    found = cli.kb.facts(history=history, limit=limit, offset=offset, **filters)
    cli.show(found, paged(records.list_facts, limit, offset), "facts")


def restore(cli: Session, uri: options.Uri) -> None:
    """Undo the ending of a fact, relation or memory, or let both sides of a conflict hold."""
    cli.show(cli.kb.restore(cli.address(uri)), lambda record: say(f"Restored {record.uri}"))
