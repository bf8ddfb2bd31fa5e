"""Commands for knowledge bases."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from memex.domain.errors import InvalidInputError
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import day, say, table

_Id = Annotated[str, Argument(help="Up to 64 letters, digits, '.', '_' or '-'.", metavar="ID")]


def create_kb(
    cli: Session,
    kb_id: _Id,
    name: Annotated[str | None, Option(help="A name to show.", metavar="TEXT")] = None,
    description: Annotated[str | None, Option("--desc", help="What it is for.", metavar="TEXT")] = None,
    model: Annotated[str | None, Option("--embed", help="Its embedding model.", metavar="MODEL")] = None,
) -> None:
    """Make a knowledge base."""
    created = cli.memex.create_kb(kb_id, name=name, description=description, model=model)
    cli.show(created.info(), lambda info: say(f"Created {info.id}; use it with --kb {info.id}"))


def list_kbs(cli: Session) -> None:
    """List the knowledge bases."""
    found = cli.memex.list_kbs()
    rows = [(kb.id, kb.name, kb.model, day(kb.created_at), kb.description or "") for kb in found]
    header = ("id", "name", "model", "created", "description")
    cli.show(
        found,
        lambda _: table(rows, header) if rows else say("None yet; the first write makes 'default'."),
        "knowledge_bases",
    )


def delete_kb(
    cli: Session, kb_id: _Id, yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False
) -> None:
    """Erase a knowledge base for good."""
    if not yes:
        try:
            agreed = typer.confirm(f"Erase the knowledge base {kb_id} and all that it holds?", err=True)
        except typer.Abort:
            agreed = False
            print(file=sys.stderr)
        if not agreed:
            raise InvalidInputError("nothing was deleted; answer y, or pass --yes")
    cli.memex.delete_kb(kb_id)
    cli.show({"deleted": kb_id}, lambda _: say(f"Deleted {kb_id}"))
