"""Commands that show the graph around an entity."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from memex.domain.errors import InvalidInputError
from memex.domain.graph import Exploration, Subgraph
from memex.domain.vocabulary import choose
from memex.frontends.cli import options
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import say, table
from memex.frontends.cli.vault import say_note
from memex.frontends.wording import day

_FORMATS = ("json", "text", "html")
_AsOf = Annotated[str | None, Option("--at", "--as-of", help="The graph as it was then.", metavar="TIME")]


def graph(
    cli: Session,
    words: Annotated[
        list[str] | None, Argument(help="An entity; without one, the newest relations.", metavar="ENTITY")
    ] = None,
    hops: Annotated[int, Option(help="How far to walk.", metavar="N")] = 2,
    edge_types: options.EdgeTypes = None,
    min_weight: options.MinWeight = None,
    graph_scorer: options.Scorer = None,
    expand_communities: options.ExpandCommunities = False,
    as_of: _AsOf = None,
    form: Annotated[str, Option("--format", metavar="FORMAT", **options.choices(_FORMATS))] = "json",
) -> None:
    """Show the graph around an entity.

    `graph export-html FILE [ENTITY]` writes it as one interactive page that needs no network, and
    `graph view [ENTITY]` opens that in a browser.
    """
    from memex.api.support import write_page
    from memex.frontends.drawing import PAGE_MARK, graph_page

    words, form = list(words or ()), choose("format", form, _FORMATS)
    action = words.pop(0) if words and words[0] in ("export-html", "view") else None
    if action == "export-html" and not words:
        raise InvalidInputError("name the file to write, as in: memex graph export-html graph.html")
    target = Path(words.pop(0)) if action == "export-html" else cli.settings.home / "graph.html"
    entity = " ".join(words) or None
    found: Subgraph = cli.kb.graph.traverse(
        entity,
        hops=hops,
        edge_types=edge_types,
        min_weight=min_weight or 0,
        as_of=as_of,
        graph_scorer=graph_scorer or "bfs",
        expand_communities=expand_communities,
    )
    if action:
        if action == "view":
            cli.settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_page(target, graph_page(found, entity or cli.kb.id), mark=PAGE_MARK)
        cli.show({"path": os.fspath(target)}, lambda _: say(f"Wrote {target}"))
        if action == "view":
            import webbrowser

            webbrowser.open(target.as_uri())
    elif form == "html":
        say(graph_page(found, entity or cli.kb.id))
    else:
        cli.flags["json"] = cli.flags.get("json") or form == "json"
        cli.show(found, lambda _: say(found.as_text()))


def explore(
    cli: Session,
    entity: options.Entity,
    folder: options.Within = None,
    hops: Annotated[int, Option(help="How far to walk.", metavar="N")] = 1,
    as_of: _AsOf = None,
) -> None:
    """Show an entity with its passages and neighbours."""
    cli.show(cli.kb.graph.explore(entity, folder=folder, hops=hops, as_of=as_of), _say_exploration)


def _say_exploration(found: Exploration) -> None:
    if found.note:
        say_note(found.note)
    if (entity := found.entity) is None:
        return
    if found.note:
        say()
    say(f"{' = '.join([entity.name, *entity.aliases])} ({entity.type}): {entity.summary}", bold=True)
    say(entity.uri, dim=True)
    if found.neighbours:
        say()
        table(
            (
                (
                    neighbour.distance,
                    neighbour.relation.summary,
                    f"{neighbour.relation.weight:.2f}",
                    day(neighbour.relation.valid_at),
                    neighbour.relation.uri,
                )
                for neighbour in found.neighbours
            ),
            ("hops", "relation", "weight", "since", "address"),
        )
    for passage in found.passages:
        say()
        say(passage.content)
        outdated = " · outdated" if passage.outdated else ""
        say(f"{day(passage.at)} · {passage.trust}{outdated} · {passage.uri}", dim=True)
    if found.truncated:
        say("There is more; see: memex graph, memex search", dim=True)
