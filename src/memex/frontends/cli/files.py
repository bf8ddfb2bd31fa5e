"""Commands that read files into a knowledge base, and write it out as an export or a backup."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from click import BadParameter

from memex.api.support import repository_folder
from memex.domain.errors import InvalidInputError, MemexError, NotFoundError
from memex.domain.names import is_in_a_project, share_a_project
from memex.domain.records import Imported, Progress, Stored
from memex.domain.scope import Filters
from memex.domain.vaults import Exported
from memex.frontends.cli import common
from memex.frontends.cli.common import Session
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import (
    STANDARD_STREAM,
    agrees,
    can_ask,
    note,
    progress_bars,
    say,
    table,
    warn,
)
from memex.frontends.cli.write import current_project, describe_folder, named_folder, say_stored
from memex.frontends.wording import count

_MAX_LISTED = 50


@common.offering_a_model
def ingest(
    cli: Session,
    paths: Annotated[
        list[Path], Argument(help="Files or directories, or - for standard input.", metavar="PATH")
    ],
    kind: Annotated[
        str | None,
        Option("--kind", metavar="KIND", **common.choices(("doc", "code", "note", "conversation"))),
    ] = None,
    uri: Annotated[
        str | None, Option("--uri", help="Its identity; by default the file's URL.", metavar="URI")
    ] = None,
    title: common.Title = None,
    library: Annotated[str | None, Option(help="The library that it documents.", metavar="NAME")] = None,
    version: Annotated[
        str | None, Option("--version", help="That library's version.", metavar="VERSION")
    ] = None,
    folder: common.ProjectFolder = "",
    everywhere: common.Global = False,
    move: Annotated[bool, Option("--move", help="Bring along files that were ingested elsewhere.")] = False,
    tags: common.Tags = None,
    trust: common.Trust = "user",
    encoding: common.Encoding = None,
    later: common.Async = False,
) -> None:
    """Add documents: markdown, text, code, HTML, PDF, Office files, notebooks, mail, e-books and more.

    Secrets and private spans are removed. Files of keys, and in a folder whatever git ignores, are left out.
    """
    for path in paths:
        if path.parts[:1] in (("http:",), ("https:",)) and not path.exists():
            raise InvalidInputError(
                "Memex fetches no URL; download the page, or run: curl URL | memex ingest -"
            )
    folder = named_folder(folder, everywhere)
    details: dict[str, Any] = {"kind": kind, "library": library, "version": version, "folder": folder}
    details |= {"move": move or everywhere}
    details |= {"tags": tags or (), "trust": trust, "encoding": encoding, "wait": not later}
    path, *others = paths
    if others or path.is_dir():
        if uri or title:
            raise InvalidInputError("--uri and --title name one document, so give them with one file")
        with progress_bars() as progress:
            imported = _ingest_all(cli, paths, progress, details)
        cli.show(
            imported, lambda _: _say_ingested(imported, {folder or _project_for(path) for path in paths})
        )
        return
    content = sys.stdin.buffer if path == STANDARD_STREAM else path
    with progress_bars() as progress:
        stored = cli.kb.ingest(
            content, uri=uri, title=title, default_folder=_project_for(path), progress=progress, **details
        )
    cli.show(stored, say_stored)
    if not folder and not share_a_project(stored.folder, _project_for(path)):
        note("it stays where an earlier ingest put it; to bring it here, add --move")


@common.offering_a_model
def import_(
    cli: Session,
    file: Annotated[
        Path,
        Argument(
            help="Records, an export, another memory or a file of rules; - for standard input.",
            metavar="PATH",
        ),
    ],
    folder: common.Folder = "",
    tags: common.Tags = None,
    trust: common.Trust = "user",
    encoding: common.Encoding = None,
    llm: Annotated[
        bool, Option("--llm/--no-llm", help="Let the knowledge base's LLM read them too.")
    ] = False,
    later: common.Async = False,
) -> None:
    """Add many records from one file, or bring in another memory.

    Records are JSON Lines, a JSON array or CSV. Each has text, and optionally uri, title, at, speaker,
    thread, kind, folder, tags and metadata. The stores of claude-mem, mem0, basic-memory, the MCP memory
    server and Claude Code are recognised, and so are CLAUDE.md, AGENTS.md and Cursor's rules.
    """
    with progress_bars() as progress:
        imported = cli.kb.import_records(
            sys.stdin.buffer if file == STANDARD_STREAM else file,
            folder=folder,
            tags=tags or (),
            trust=trust,
            encoding=encoding,
            llm=llm,
            wait=not later,
            progress=progress,
        )
    cli.show(imported, _say_brought_in if imported.product else _say_imported)


def offer_other_memories(cli: Session) -> Iterator[str]:
    """Offer to import each store of another product that has anything new. Yield the steps left to do.

    If nobody is there to answer, nothing is imported, and the step is the command that would do it.
    """
    for store in cli.kb.other_memories():
        if store.problem:
            yield f"The memory of {store.product} cannot be imported: {store.problem}"
        if not store.new:
            continue
        records = count(store.new, "record" if store.new == store.records else "new record")
        command = ["memex", "import", store.path]
        command += [
            word for name in ("db", "kb") if cli.flags.get(name) for word in (f"--{name}", cli.flags[name])
        ]
        if (
            cli.flags.get("json")
            or not can_ask()
            or not agrees(f"{store.product} has {records} in {store.path}. Copy them into Memex?")
        ):
            yield f"To bring in {records} from {store.product}, run: {shlex.join(command)}"
            continue
        try:
            with progress_bars() as progress:
                imported = cli.kb.import_records(store.path, progress=progress)
            _say_brought_in(imported)
        except MemexError as error:
            yield f"The memory of {store.product} was not imported: {error}"


def _say_brought_in(imported: Imported) -> None:
    """Say what came from another memory or from files of rules, and where it went."""
    _say_imported(imported, f" from {'files of rules' if imported.product == 'rules' else imported.product}")
    table(
        (f"  {number:,}", folder if is_in_a_project(folder) else f"{folder} (for every project)".strip())
        for folder, number in imported.folders.items()
    )
    _say_list(f"Retired {count(len(imported.retired), 'dropped rule')}:", list(imported.retired))
    for folder in imported.unplaced:
        command = shlex.join(["memex", "folder", "move", folder])
        note(f"no directory was found for {folder}; in that project, run: {command}")


def _ingest_all(cli: Session, paths: list[Path], progress: Progress, details: dict[str, Any]) -> Imported:
    """Ingest several paths and add up their reports. One that cannot be read is skipped, unless all are."""
    for path in paths:
        if path == STANDARD_STREAM:
            raise InvalidInputError("standard input is one document, so give - alone")
        if not path.exists():
            raise NotFoundError(f"{path} does not exist")
    reports, errors = [], []
    for path in paths:
        project = _project_for(path)
        try:
            if path.is_dir():
                reports.append(
                    cli.kb.ingest_folder(path, default_folder=project, progress=progress, **details)
                )
            else:
                stored = cli.kb.ingest(path, default_folder=project, progress=progress, **details)
                is_elsewhere = not details["folder"] and not share_a_project(stored.folder, project)
                reports.append(_as_report(stored, path, is_elsewhere))
        except InvalidInputError as error:
            errors.append(error)
    if not reports:
        raise errors[0]
    renamed = {old: new for report in reports for old, new in report.renamed.items()}
    return Imported(
        added=sum(report.added for report in reports),
        revised=sum(report.revised for report in reports),
        unchanged=sum(report.unchanged for report in reports),
        pending=sum(report.pending for report in reports),
        elsewhere=sum(report.elsewhere for report in reports),
        skipped=[*map(str, errors), *(reason for report in reports for reason in report.skipped)],
        redacted=[path for report in reports for path in report.redacted],
        renamed=renamed,
        retired={
            path: uri for report in reports for path, uri in report.retired.items() if path not in renamed
        },
        warning="; ".join(dict.fromkeys(filter(None, (report.warning for report in reports)))) or None,
        unread=[what for report in reports for what in report.unread],
    )


def _project_for(path: Path) -> str:
    """Return the repository that the command runs in, or else the one that the file is in."""
    return current_project() or repository_folder(path) or ""


def _as_report(stored: Stored, path: Path, is_elsewhere: bool) -> Imported:
    """Return the report of one stored file."""
    return Imported(
        added=int(not stored.unchanged and stored.revision == 1),
        revised=int(not stored.unchanged and stored.revision > 1),
        unchanged=int(stored.unchanged),
        pending=stored.pending,
        elsewhere=int(is_elsewhere),
        redacted=[str(path)] if stored.redacted else [],
        unread=[f"{path}: {what}" for what in stored.unread],
        warning=stored.warning,
    )


def _say_ingested(imported: Imported, folders: set[str]) -> None:
    is_any_here = imported.added + imported.revised + imported.unchanged > imported.elsewhere
    _say_imported(
        imported, " and".join(filter(None, map(describe_folder, sorted(folders)))) if is_any_here else ""
    )
    renames = [f"{_shown(old)} -> {_shown(new)}" for old, new in imported.renamed.items()]
    _say_list(f"Followed {count(len(renames), 'renamed file')}:", renames)
    retired = [f"{_shown(path)}  {uri}" for path, uri in imported.retired.items()]
    _say_list(f"Retired {count(len(retired), 'missing file')}; undo with: memex facts restore URI", retired)
    if imported.elsewhere:
        note(f"an earlier ingest put {count(imported.elsewhere, 'file')} elsewhere; --move brings all here")


def _say_list(heading: str, lines: list[str]) -> None:
    if lines:
        say(heading)
    for line in lines[:_MAX_LISTED]:
        say(f"  {line}", dim=True)
    if len(lines) > _MAX_LISTED:
        say(f"  and {len(lines) - _MAX_LISTED:,} more", dim=True)


def _shown(path: str) -> str:
    """Return a path from the working directory, if it lies beneath that."""
    return path.removeprefix(f"{Path.cwd()}{os.sep}")


def _say_imported(imported: Imported, place: str = "") -> None:
    for reason in imported.skipped:
        warn(f"Skipped: {reason}")
    for path in imported.redacted:
        warn(f"Removed secrets or private spans from {path}")
    for what in imported.unread:
        warn(f"Not read in {what}")
    skipped = f", {len(imported.skipped):,} skipped" if imported.skipped else ""
    counts = f"{imported.added:,} added, {imported.revised:,} revised, {imported.unchanged:,} unchanged"
    say(counts + skipped + place)
    note(imported.warning)


def export(
    cli: Session,
    path: Annotated[
        Path, Argument(help="A file, or for markdown a folder; - for standard output.", metavar="PATH")
    ],
    filters: Filters,
    form: Annotated[
        str,
        Option(
            "--format",
            help="jsonl: everything, for 'memex import'. markdown: an Obsidian vault.",
            metavar="FORMAT",
            complete=lambda _: ("jsonl", "markdown"),
        ),
    ] = "jsonl",
) -> None:
    """Write the knowledge base out, or what the filters pass. Only an earlier export is ever overwritten."""
    del filters["vault"]  # --vault adds a folder of notes to the export, and does not narrow it.
    is_markdown = form.strip().lower() == "markdown"
    if path != STANDARD_STREAM:
        exported = cli.kb.export(path, format=form, **filters)
        cli.show(exported, _say_exported_vault if is_markdown else _say_exported_file)
        return
    if is_markdown:
        raise BadParameter("markdown is many files, so name a folder for them")
    with tempfile.TemporaryDirectory() as folder:
        exported = cli.kb.export(Path(folder, "export.jsonl"), format=form, **filters)
        with Path(exported.path).open("rb") as written:
            shutil.copyfileobj(written, sys.stdout.buffer)


def backup(
    cli: Session,
    path: Annotated[  # A `Path` would drop the slash that makes it a folder.
        str | None, Argument(help="A new file, or a folder; by default Memex's own backups.", metavar="PATH")
    ] = None,
) -> None:
    """Copy the knowledge base to a SQLite file safely, even while it is in use."""
    if path == str(STANDARD_STREAM):
        raise BadParameter("a backup is a file; for standard output, run: memex export -")
    copy = cli.kb.backup(path)
    cli.show({"path": str(copy)}, lambda _: say(f"Backed up to {copy}"))


def _say_exported_file(exported: Exported) -> None:
    say(f"Wrote {count(exported.written, 'row')} to {exported.path}")
    if not exported.written:
        warn("It holds no record; list the folders with: memex ls --tree")


def _say_exported_vault(exported: Exported) -> None:
    for path in exported.kept:
        warn(f"Kept your own {path}, so its record is not exported")
    say(
        f"{exported.path}: {exported.written:,} written, {exported.unchanged:,} unchanged, "
        f"{exported.removed:,} removed"
    )
