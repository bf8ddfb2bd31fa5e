"""Commands that write a whole knowledge base out."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from memex.domain.vaults import Exported
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import STANDARD_STREAM, say, warn
from memex.frontends.wording import count


def export(
    cli: Session,
    path: Annotated[
        Path, Argument(help="A file, or for markdown a folder; - for standard output.", metavar="PATH")
    ],
    form: Annotated[
        str,
        Option(
            "--format",
            help="jsonl: everything, for 'memex import'. markdown: an Obsidian vault.",
            metavar="FORMAT",
            autocompletion=lambda: ("jsonl", "markdown"),
        ),
    ] = "jsonl",
) -> None:
    """Write the knowledge base out. Only an earlier export is ever overwritten."""
    is_markdown = form.strip().lower() == "markdown"
    if path != STANDARD_STREAM:
        cli.show(cli.kb.export(path, format=form), _say_exported_vault if is_markdown else _say_exported_file)
        return
    if is_markdown:
        raise BadParameter("markdown is many files, so name a folder for them")
    with tempfile.TemporaryDirectory() as folder:
        exported = cli.kb.export(Path(folder, "export.jsonl"), format=form)
        with Path(exported.path).open("rb") as written:
            shutil.copyfileobj(written, sys.stdout.buffer)


def backup(
    cli: Session,
    path: Annotated[
        Path | None, Argument(help="A new file, or a folder; by default Memex's own backups.", metavar="PATH")
    ] = None,
) -> None:
    """Copy the knowledge base to a SQLite file safely, even while it is in use."""
    if path == STANDARD_STREAM:
        raise BadParameter("a backup is a file; for standard output, run: memex export -")
    copy = cli.kb.backup(path)
    cli.show({"path": str(copy)}, lambda _: say(f"Backed up to {copy}"))


def _say_exported_file(exported: Exported) -> None:
    say(f"Wrote {count(exported.written, 'row')} to {exported.path}")


def _say_exported_vault(exported: Exported) -> None:
    for path in exported.kept:
        warn(f"Kept your own {path}, so its record is not exported")
    say(
        f"{exported.path}: {exported.written:,} written, {exported.unchanged:,} unchanged, "
        f"{exported.removed:,} removed"
    )
