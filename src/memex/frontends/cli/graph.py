"""Commands for the graph: its entities, their neighbourhoods, and feedback."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.graph import Exploration, Feedback, Subgraph, Undecided
from memex.domain.records import Entity
from memex.domain.vocabulary import ENTITY_TYPES, choose
from memex.frontends.cli import options
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import day, paged, progress_bars, say, table, text_argument
from memex.frontends.cli.vault import say_note

_FORMATS = ("json", "text", "html")
_Entity = Annotated[str, Argument(help="A name, an alias, an id or an address.", metavar="ENTITY")]
_Other = Annotated[str, Argument(help="The one with a similar name.", metavar="OTHER")]
_AsOf = Annotated[str | None, Option("--at", "--as-of", help="The graph as it was then.", metavar="TIME")]
_Topic = Annotated[str | None, Option(help="What it concerns.", metavar="TEXT")]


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
    from memex.frontends.drawing import graph_page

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
        target.write_text(graph_page(found, entity or cli.kb.id), "utf-8")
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
    entity: _Entity,
    folder: options.Within = None,
    hops: Annotated[int, Option(help="How far to walk.", metavar="N")] = 1,
    as_of: _AsOf = None,
) -> None:
    """Show an entity with its passages and neighbours."""
    cli.show(cli.kb.graph.explore(entity, folder=folder, hops=hops, as_of=as_of), _say_exploration)


def entities(
    cli: Session,
    name: Annotated[str | None, Option(help="Only names that hold this.", metavar="TEXT")] = None,
    kind: Annotated[str | None, Option("--type", metavar="TYPE", **options.choices(ENTITY_TYPES))] = None,
    limit: options.Limit = 50,
    offset: options.Offset = 0,
) -> None:
    """List, merge and review the named things."""
    cli.show(
        cli.kb.graph.entities(name, type=kind, limit=limit, offset=offset),
        paged(_list_entities, limit, offset),
        "entities",
    )


def merge(
    cli: Session, entity: _Entity, into: Annotated[str, Argument(help="The one that stays.", metavar="INTO")]
) -> None:
    """Make two entities one."""
    cli.show(cli.kb.graph.merge(entity, into), lambda kept: say(f"Merged {entity} into {kept.name}"))


def unmerge(cli: Session, entity: _Entity) -> None:
    """Undo a merge, by the name that was merged away."""
    cli.show(cli.kb.graph.unmerge(entity), lambda freed: say(f"{freed.name} is an entity of its own again"))


def alias(
    cli: Session, entity: _Entity, other: Annotated[str, Argument(help="Its other name.", metavar="ALIAS")]
) -> None:
    """Give an entity another name."""
    cli.show(
        cli.kb.graph.alias(entity, other),
        lambda named: say(f"{named.name} is also {', '.join(named.aliases) or other}"),
    )


def review(cli: Session, limit: options.Limit = 50, offset: options.Offset = 0) -> None:
    """List the similar names and conflicting facts that wait for you."""
    cli.show(cli.kb.graph.reviews(limit=limit, offset=offset), paged(_list_reviews, limit, offset), "reviews")


def apart(cli: Session, entity: _Entity, other: _Other) -> None:
    """Say that two similar names are different things."""
    cli.kb.graph.keep_apart(entity, other)
    cli.show({"apart": [entity, other]}, lambda _: say(f"{entity} and {other} stay apart"))


def communities(cli: Session, limit: options.Limit = 50, offset: options.Offset = 0) -> None:
    """List the groups of closely related entities."""
    found = cli.kb.graph.communities(limit=limit, offset=offset)
    rows = [(each.name, len(each.member_ids), each.summary) for each in found]
    cli.show(found, paged(lambda _: table(rows, ("name", "size", "members")), limit, offset), "communities")


def feedback(
    cli: Session,
    text: Annotated[
        str | None, Argument(help="What was wrong or right, or - for standard input.", metavar="TEXT")
    ] = None,
    correction: Annotated[str | None, Option(help="What is true instead.", metavar="TEXT")] = None,
    topic: _Topic = None,
    query: Annotated[str | None, Option("--search", help="Find feedback instead.", metavar="QUERY")] = None,
    folder: options.Folder = "",
) -> None:
    """Record a correction, which then ranks above what it corrects. Alone, it counts feedback by topic."""
    if query:
        cli.show(
            cli.kb.feedback.search(query, topic=topic), paged(_list_feedback, limits.RESULTS, 0), "feedback"
        )
    elif text is None and not correction:
        cli.show(
            cli.kb.feedback.topics(),
            lambda topics: table(topics.items()) if topics else say("No feedback yet."),
            "topics",
        )
    else:
        with progress_bars() as progress:
            content = text_argument(text or "", limits.MEMORY_BYTES)
            recorded = cli.kb.feedback.record(
                content, topic=topic, correction=correction, folder=folder, progress=progress
            )
        cli.show(recorded, lambda _: say(f"Recorded {recorded.uri}"))


def _list_entities(found: list[Entity]) -> None:
    rows = ((each.id, each.type, " = ".join([each.name, *each.aliases]), each.summary) for each in found)
    table(rows, ("id", "type", "name", "summary"))


def _list_reviews(found: list[Undecided]) -> None:
    for each in found:
        say("One entity?" if each.kind == "merge" else "In conflict:", bold=True)
        table((f"  {uri}", text) for uri, text in zip(each.uris, each.texts, strict=True))
    say(
        "Names: memex entities merge|apart A B. Conflicts: memex forget the wrong one,"
        " or memex facts restore.",
        dim=True,
    )


def _list_feedback(found: list[Feedback]) -> None:
    table(
        ((each.uri, each.topic, each.content, each.correction or "") for each in found),
        ("address", "topic", "feedback", "correction"),
    )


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
                    each.distance,
                    each.relation.summary,
                    f"{each.relation.weight:.2f}",
                    day(each.relation.valid_at),
                    each.relation.uri,
                )
                for each in found.neighbours
            ),
            ("hops", "relation", "weight", "since", "address"),
        )
    for passage in found.passages:
        say()
        say(passage.content)
        say(
            f"{day(passage.at)} · {passage.trust}{' · outdated' * passage.outdated} · {passage.uri}", dim=True
        )
    if found.truncated:
        say("There is more; see: memex graph, memex search", dim=True)
