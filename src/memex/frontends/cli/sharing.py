"""Commands that share a decision with a team through its repository, and approve what teammates shared."""

import os
import shlex
from pathlib import Path
from textwrap import indent
from typing import Annotated

from click import BadParameter

from memex.domain.names import is_in_a_project
from memex.domain.records import Shared, SharedText
from memex.frontends.cli import common
from memex.frontends.cli.common import Session
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import note, say


def share(
    cli: Session, uri: common.Uri, undo: Annotated[bool, Option("--undo", help="Take its file back.")] = False
) -> None:
    """Write a decision or rule into its repository, for the team to review."""
    address = cli.address(uri)
    is_global = not is_in_a_project(cli.kb.describe(address).folder)
    cli.show(cli.kb.share(address, directory=Path.cwd() if is_global else None, undo=undo), _say_shared)


def _say_shared(shared: Shared) -> None:
    is_here = Path.cwd().is_relative_to(shared.repository)
    file = Path(shared.repository, shared.path)
    shown = os.path.relpath(file) if is_here else str(file)
    if shared.outcome == "unchanged":
        say(f"Already shared in {shown}")
    elif shared.outcome == "removed":
        say(f"Removed {shown}")
    elif shared.outcome == "edited":
        say(f"Left {shown} alone: it was edited since you shared it. To change it, edit the file")
    else:
        say(f"{'Wrote' if shared.outcome == 'written' else 'Updated'} {shown}:")
        say(indent(shared.text, "    "))
        note("secrets, local paths or local names were taken out of it" if shared.redacted else None)
        git = "git" if is_here else f"git -C {shlex.quote(shared.repository)}"
        say(f"Nothing is committed. Check it, then run `{git} add {shlex.quote(shown)}`, and commit and push")


def approve(
    cli: Session,
    uris: Annotated[
        list[str] | None, Argument(help="Addresses from the list, or the files.", metavar="URI")
    ] = None,
    decline: Annotated[bool, Option("--decline", help="Keep it from hooks, and stop it waiting.")] = False,
    undo: Annotated[bool, Option("--undo", help="Let it wait again.")] = False,
) -> None:
    """Make what teammates shared a standing rule. Alone, it lists what waits."""
    if uris:
        decide = cli.kb.review.decline if decline else cli.kb.review.approve
        cli.show([decide(uri, undo=undo) for uri in uris], _say_decided, "shared")
    elif decline or undo:
        raise BadParameter("name an address or a file")
    else:
        cli.show(cli.kb.review.unapproved(), _list_waiting, "unapproved")


def _say_decided(texts: list[SharedText]) -> None:
    for shared in texts:
        verb = "Approved" if shared.approved else "Declined" if shared.declined else "Waiting again:"
        say(f"{verb} {shared.path or shared.uri}")
        if shared.approved:
            say(indent(shared.text, "    "))


def _list_waiting(texts: list[SharedText]) -> None:
    for shared in texts:
        say(f"{shared.path} in {shared.folder}", bold=True)
        say(indent(shared.text, "    "))
        say(f"    {shared.uri}\n", dim=True)
    if texts:
        say("To make one a standing rule: memex approve URI. To refuse it, add --decline")
    else:
        say("No shared file waits for approval.")
