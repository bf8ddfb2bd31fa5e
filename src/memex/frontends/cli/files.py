"""Commands that add the contents of files."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from memex.api.support import repository_folder
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import share_a_project
from memex.domain.records import Imported, Progress, Stored
from memex.frontends.cli import options
from memex.frontends.cli.command import Session
from memex.frontends.cli.folders import current_project, named_folder, where
from memex.frontends.cli.terminal import STANDARD_STREAM, note, progress_bars, say, warn
from memex.frontends.cli.write import say_stored
from memex.frontends.wording import count

_SQLITE_HEADER = b"SQLite format 3\0"


def ingest(
    cli: Session,
    paths: Annotated[
        list[Path], Argument(help="Files or directories, or - for standard input.", metavar="PATH")
    ],
    kind: Annotated[
        str | None,
        Option("--kind", metavar="KIND", **options.choices(("doc", "code", "note", "conversation"))),
    ] = None,
    uri: Annotated[
        str | None, Option("--uri", help="Its identity; by default the file's URL.", metavar="URI")
    ] = None,
    title: options.Title = None,
    library: Annotated[str | None, Option(help="The library that it documents.", metavar="NAME")] = None,
    version: Annotated[
        str | None, Option("--version", help="That library's version.", metavar="VERSION")
    ] = None,
    folder: options.ProjectFolder = "",
    everywhere: options.Global = False,
    move: Annotated[bool, Option("--move", help="Bring along files that were ingested elsewhere.")] = False,
    tags: options.Tags = None,
    trust: options.Trust = "user",
    encoding: options.Encoding = None,
    later: options.Async = False,
) -> None:
    """Add documents: markdown, text, code, HTML or PDF.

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


def import_(
    cli: Session,
    file: Annotated[
        Path,
        Argument(help="JSON Lines, a JSON array, CSV or an export; - for standard input.", metavar="FILE"),
    ],
    folder: options.Folder = "",
    tags: options.Tags = None,
    trust: options.Trust = "user",
    encoding: options.Encoding = None,
    llm: Annotated[bool, Option(help="Let the knowledge base's LLM read them too.")] = False,
    later: options.Async = False,
) -> None:
    """Add many records from one file.

    Each has text, and optionally uri, title, at, speaker, thread, kind, folder, tags and metadata.
    """
    if file.is_dir():
        raise InvalidInputError(f"{file} is a directory; to add its documents, use: memex ingest")
    if _is_a_database(file):
        raise InvalidInputError(
            f"{file} is a database, not an export; "
            "to restore a backup, copy it to kb/NAME.db in the data's folder"
        )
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
    cli.show(imported, _say_imported)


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
    return Imported(
        added=sum(report.added for report in reports),
        revised=sum(report.revised for report in reports),
        unchanged=sum(report.unchanged for report in reports),
        pending=sum(report.pending for report in reports),
        elsewhere=sum(report.elsewhere for report in reports),
        skipped=[*map(str, errors), *(reason for report in reports for reason in report.skipped)],
        redacted=[path for report in reports for path in report.redacted],
        warning=reports[-1].warning,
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
        warning=stored.warning,
    )


def _is_a_database(file: Path) -> bool:
    with suppress(OSError):
        if file.is_file():  # Reading from a pipe would consume its data.
            with file.open("rb") as opened:
                return opened.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


def _say_ingested(imported: Imported, folders: set[str]) -> None:
    is_any_here = imported.added + imported.revised + imported.unchanged > imported.elsewhere
    _say_imported(imported, " and".join(filter(None, map(where, sorted(folders)))) if is_any_here else "")
    if imported.elsewhere:
        note(f"an earlier ingest put {count(imported.elsewhere, 'file')} elsewhere; --move brings all here")


def _say_imported(imported: Imported, place: str = "") -> None:
    for reason in imported.skipped:
        warn(f"Skipped: {reason}")
    for path in imported.redacted:
        warn(f"Removed secrets or private spans from {path}")
    skipped = f", {len(imported.skipped):,} skipped" if imported.skipped else ""
    counts = f"{imported.added:,} added, {imported.revised:,} revised, {imported.unchanged:,} unchanged"
    say(counts + skipped + place)
    note(imported.warning)
