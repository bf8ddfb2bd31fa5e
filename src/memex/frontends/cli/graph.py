"""Commands that show the graph, and that list, merge and review its entities."""

import os
from pathlib import Path
from typing import Annotated

from memex.domain.errors import InvalidInputError
from memex.domain.names import ENTITY_TYPES, choose
from memex.domain.records import Entity
from memex.domain.results import Exploration, Subgraph, Undecided
from memex.frontends.cli import common
from memex.frontends.cli.common import Session
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import paged, say, table
from memex.frontends.cli.vault import say_note
from memex.frontends.wording import day, standing

_FORMATS = ("json", "text", "html")
_AsOf = Annotated[str | None, Option("--at", "--as-of", help="The graph as it was then.", metavar="TIME")]


def graph(
    cli: Session,
    words: Annotated[
        list[str] | None, Argument(help="An entity; without one, the newest relations.", metavar="ENTITY")
    ] = None,
    hops: Annotated[int, Option(help="How far to walk.", metavar="N")] = 2,
    edge_types: common.EdgeTypes = None,
    min_weight: common.MinWeight = None,
    graph_scorer: common.Scorer = None,
    expand_communities: common.ExpandCommunities = False,
    as_of: _AsOf = None,
    form: Annotated[str, Option("--format", metavar="FORMAT", **common.choices(_FORMATS))] = "json",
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
    entity: common.Entity,
    folder: common.Within = None,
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
        mark = f" · {standing(passage)}" if standing(passage) else ""
        say(f"{day(passage.at)} · {passage.trust}{mark} · {passage.uri}", dim=True)
    if found.truncated:
        say("There is more; see: memex graph, memex search", dim=True)


_Other = Annotated[str, Argument(help="The one with a similar name.", metavar="OTHER")]


def entities(
    cli: Session,
    name: Annotated[str | None, Option(help="Only names that hold this.", metavar="TEXT")] = None,
    kind: Annotated[str | None, Option("--type", metavar="TYPE", **common.choices(ENTITY_TYPES))] = None,
    limit: common.Limit = 50,
    offset: common.Offset = 0,
) -> None:
    """List, merge and review the named things."""
    cli.show(
        cli.kb.graph.entities(name, type=kind, limit=limit, offset=offset),
        paged(_list_entities, limit, offset),
        "entities",
    )


def merge(
    cli: Session,
    entity: common.Entity,
    into: Annotated[str, Argument(help="The one that stays.", metavar="INTO")],
) -> None:
    """Make two entities one."""
    cli.show(cli.kb.graph.merge(entity, into), lambda kept: say(f"Merged {entity} into {kept.name}"))


def unmerge(cli: Session, entity: common.Entity) -> None:
    """Undo a merge, by the name that was merged away."""
    cli.show(cli.kb.graph.unmerge(entity), lambda freed: say(f"{freed.name} is an entity of its own again"))


def alias(
    cli: Session,
    entity: common.Entity,
    other: Annotated[str, Argument(help="Its other name.", metavar="ALIAS")],
) -> None:
    """Give an entity another name."""
    cli.show(
        cli.kb.graph.alias(entity, other),
        lambda named: say(f"{named.name} is also {', '.join(named.aliases) or other}"),
    )


def review_entities(cli: Session, limit: common.Limit = 50, offset: common.Offset = 0) -> None:
    """List the similar names and conflicting facts that wait for you."""
    cli.show(cli.kb.graph.reviews(limit=limit, offset=offset), paged(_list_reviews, limit, offset), "reviews")


def apart(cli: Session, entity: common.Entity, other: _Other) -> None:
    """Say that two similar names are different things."""
    cli.kb.graph.keep_apart(entity, other)
    cli.show({"apart": [entity, other]}, lambda _: say(f"{entity} and {other} stay apart"))


def communities(cli: Session, limit: common.Limit = 50, offset: common.Offset = 0) -> None:
    """List the groups of closely related entities."""
    found = cli.kb.graph.communities(limit=limit, offset=offset)
    rows = [(group.name, len(group.member_ids), group.summary) for group in found]
    cli.show(found, paged(lambda _: table(rows, ("name", "size", "members")), limit, offset), "communities")


def _list_entities(found: list[Entity]) -> None:
    rows = (
        (entity.id, entity.type, " = ".join([entity.name, *entity.aliases]), entity.summary)
        for entity in found
    )
    table(rows, ("id", "type", "name", "summary"))


def _list_reviews(found: list[Undecided]) -> None:
    for question in found:
        say("One entity?" if question.kind == "merge" else "In conflict:", bold=True)
        table((f"  {uri}", text) for uri, text in zip(question.uris, question.texts, strict=True))
    say(
        "Names: memex entities merge|apart A B. Conflicts: memex forget the wrong one,"
        " or memex facts restore.",
        dim=True,
    )
