"""Which folder a command writes to, and the command that moves one."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter

from memex.api.support import project_folder, repository_folder
from memex.domain.names import is_in_a_project
from memex.domain.records import Moved
from memex.frontends.cli import options
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import note, say
from memex.frontends.wording import count

GLOBAL = "/"


def named_folder(folder: str, everywhere: bool) -> str:
    """Return the folder that `--folder` or `--global` names, or "" if neither is given."""
    if folder and everywhere:
        raise BadParameter("give either --folder or --global")
    return GLOBAL if everywhere else folder


def current_project() -> str:
    """Return the folder of the repository that the command runs in, or "" (global) outside one."""
    return repository_folder(Path.cwd()) or ""


def where(folder: str) -> str:
    """Return the words that say where a write went. A global write outside a repository needs none."""
    if is_in_a_project(folder):
        return f" in {folder}"
    return " for every project" if current_project() else ""


def show(cli: Session) -> None:
    """Show the folder of this directory's project."""
    folder = project_folder(Path.cwd())
    cli.show({"folder": folder}, lambda _: say(folder))


def move(
    cli: Session,
    old: Annotated[
        str, Argument(help="A folder; / for what is in none; or a directory, for its project.", metavar="OLD")
    ],
    new: Annotated[str, Argument(help="Likewise; by default this directory's project.", metavar="NEW")] = ".",
    dry_run: options.DryRun = False,
) -> None:
    """Move a folder's records, and those beneath it, to another folder.

    They keep their addresses. Directories whose project was OLD then belong to NEW.
    """
    moved = cli.kb.move_folder(_folder_of(old), _folder_of(new), dry_run=dry_run)
    cli.show(moved, lambda _: _say_moved(moved, dry_run))
    if not dry_run and is_in_a_project(moved.old) and len(cli.memex.list_kb_ids()) > 1:
        note(f"if another knowledge base holds {moved.old}, run this again with its --kb")


def _folder_of(argument: str) -> str:
    """Return the folder that an argument names.

    One that is absolute or starts with a dot is a directory, and stands for that directory's project.
    """
    is_a_directory = argument != GLOBAL and (argument.startswith(".") or Path(argument).is_absolute())
    return project_folder(Path(argument)) if is_a_directory else argument


def _say_moved(moved: Moved, dry_run: bool) -> None:
    say(
        f"{'Would move' if dry_run else 'Moved'} {count(moved.sources, 'source')} and "
        f"{count(moved.facts, 'fact')} from {moved.old or GLOBAL} to {moved.new or GLOBAL}"
    )
    if moved.duplicates:
        say(f"Archived {count(moved.duplicates, 'duplicate')} of what was there already")
