"""Commands that list, merge and review entities."""

from typing import Annotated

from typer import Argument, Option

from memex.domain.graph import Undecided
from memex.domain.records import Entity
from memex.domain.vocabulary import ENTITY_TYPES
from memex.frontends.cli import options
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import paged, say, table

_Other = Annotated[str, Argument(help="The one with a similar name.", metavar="OTHER")]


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
    cli: Session,
    entity: options.Entity,
    into: Annotated[str, Argument(help="The one that stays.", metavar="INTO")],
) -> None:
    """Make two entities one."""
    cli.show(cli.kb.graph.merge(entity, into), lambda kept: say(f"Merged {entity} into {kept.name}"))


def unmerge(cli: Session, entity: options.Entity) -> None:
    """Undo a merge, by the name that was merged away."""
    cli.show(cli.kb.graph.unmerge(entity), lambda freed: say(f"{freed.name} is an entity of its own again"))


def alias(
    cli: Session,
    entity: options.Entity,
    other: Annotated[str, Argument(help="Its other name.", metavar="ALIAS")],
) -> None:
    """Give an entity another name."""
    cli.show(
        cli.kb.graph.alias(entity, other),
        lambda named: say(f"{named.name} is also {', '.join(named.aliases) or other}"),
    )


def review(cli: Session, limit: options.Limit = 50, offset: options.Offset = 0) -> None:
    """List the similar names and conflicting facts that wait for you."""
    cli.show(cli.kb.graph.reviews(limit=limit, offset=offset), paged(_list_reviews, limit, offset), "reviews")


def apart(cli: Session, entity: options.Entity, other: _Other) -> None:
    """Say that two similar names are different things."""
    cli.kb.graph.keep_apart(entity, other)
    cli.show({"apart": [entity, other]}, lambda _: say(f"{entity} and {other} stay apart"))


def communities(cli: Session, limit: options.Limit = 50, offset: options.Offset = 0) -> None:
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
