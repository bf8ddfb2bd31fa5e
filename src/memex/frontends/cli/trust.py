"""Commands that review what agents wrote, and change its trust."""

from typing import Annotated

from typer import Argument, Option

from memex.domain.scope import Filters
from memex.domain.vocabulary import TRUSTS
from memex.frontends.cli import options, records
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import offer_more, say


def ls(
    cli: Session,
    level: Annotated[str, Argument(metavar="TRUST", **options.choices(TRUSTS))] = "agent",
    limit: options.Limit = 50,
    offset: options.Offset = 0,
) -> None:
    """List the records of one trust, by default what agents wrote."""
    filters: Filters = {"trust": level}
    sources, facts = (
        cli.kb.ls(limit=limit, offset=offset, **filters),
        cli.kb.facts(limit=limit, offset=offset, **filters),
    )

    def as_prose(_: object) -> None:
        if sources:
            records.list_sources(sources)
        if facts:
            records.list_facts(facts)
        if not sources and not facts:
            say(f"No records have {level} trust.")
        offer_more(max(len(sources), len(facts)), limit, offset)

    cli.show({"sources": sources, "facts": facts}, as_prose)


def promote(
    cli: Session,
    uri: options.Uri,
    to: Annotated[str, Option(metavar="TRUST", **options.choices(TRUSTS[1:]))] = "user",
) -> None:
    """Raise a record's trust."""
    cli.show(
        cli.kb.promote(cli.address(uri), to), lambda record: say(f"{record.uri} has {record.trust} trust")
    )


def demote(
    cli: Session,
    uri: options.Uri,
    to: Annotated[str, Option(metavar="TRUST", **options.choices(TRUSTS[:-1]))] = "agent",
) -> None:
    """Lower a record's trust."""
    cli.show(
        cli.kb.demote(cli.address(uri), to), lambda record: say(f"{record.uri} has {record.trust} trust")
    )
