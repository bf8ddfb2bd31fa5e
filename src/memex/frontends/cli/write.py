"""Commands that add, change and remove single records and feedback, and choose or move their folder."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from click import BadParameter

from memex.api.support import one_line_preview, project_folder, repository_folder
from memex.domain import categories, limits
from memex.domain.names import is_in_a_project
from memex.domain.records import Forgotten, Moved, Remembered, Replacement, Stored
from memex.frontends.cli import common
from memex.frontends.cli.common import Session
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import note, paged, progress_bars, say, table, text_argument
from memex.frontends.wording import count

if TYPE_CHECKING:
    from memex.domain.results import Feedback

GLOBAL = "/"


def named_folder(folder: str, everywhere: bool) -> str:
    """Return the folder that `--folder` or `--global` names, or "" if neither is given."""
    if folder and everywhere:
        raise BadParameter("give either --folder or --global")
    return GLOBAL if everywhere else folder


def current_project() -> str:
    """Return the folder of the repository that the command runs in, or "" (global) outside one."""
    return repository_folder(Path.cwd()) or ""


def describe_folder(folder: str) -> str:
    """Return the words that say where a write went. A global write outside a repository needs none."""
    if is_in_a_project(folder):
        return f" in {folder}"
    return " for every project" if current_project() else ""


def show_folder(cli: Session) -> None:
    """Show the folder of this directory's project."""
    folder = project_folder(Path.cwd())
    cli.show({"folder": folder}, lambda _: say(folder))


def move_folder(
    cli: Session,
    old: Annotated[
        str, Argument(help="A folder; / for what is in none; or a directory, for its project.", metavar="OLD")
    ],
    new: Annotated[str, Argument(help="Likewise; by default this directory's project.", metavar="NEW")] = ".",
    dry_run: common.DryRun = False,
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


def store(
    cli: Session,
    text: common.Text,
    folder: common.ProjectFolder = "",
    everywhere: common.Global = False,
    tags: common.Tags = None,
    at: common.At = None,
    ttl: Annotated[
        str | None, Option(help="Hide it after this long: 12h, 30d, 1y.", metavar="DURATION")
    ] = None,
    source: Annotated[str | None, Option(help="Where it came from.", metavar="LABEL")] = None,
    later: common.Async = False,
) -> None:
    """Keep a memory."""
    text = text_argument(text, limits.MEMORY_BYTES)
    with progress_bars() as progress:
        stored = cli.kb.store(
            text,
            folder=named_folder(folder, everywhere) or current_project(),
            tags=tags or (),
            at=at,
            ttl=ttl,
            source=source,
            wait=not later,
            progress=progress,
        )
    cli.show(stored, say_stored)
    if os.path.isfile(text):  # noqa: PTH113 - Path.is_file raises for a long text.
        note(f"that stored the name alone; to add the file, run: memex ingest {shlex.quote(text)}")


def remember(
    cli: Session,
    text: common.Text,
    about: Annotated[
        list[str] | None, Option(help="Who or what it is about; repeatable.", metavar="NAME")
    ] = None,
    valid_from: Annotated[
        str | None, Option(help="When it became true; by default now.", metavar="TIME")
    ] = None,
    valid_to: Annotated[str | None, Option(help="When it stops being true.", metavar="TIME")] = None,
    supersedes: Annotated[
        str | None, Option(help="The fact or memory that it replaces.", metavar="URI")
    ] = None,
    evidence: Annotated[
        str | None, Option(help="The source or passage that shows it.", metavar="URI")
    ] = None,
    category: Annotated[str | None, Option(metavar="NAME", **common.choices(categories.STATEMENTS))] = None,
    pin: Annotated[bool, Option("--pin", help="Open every conversation with it.")] = False,
    folder: common.ProjectFolder = "",
    everywhere: common.Global = False,
    later: common.Async = False,
) -> None:
    """Keep a fact, which can later be replaced."""
    text = text_argument(text, limits.MEMORY_BYTES)
    folder = named_folder(folder, everywhere) or _folder_of_fact(cli, supersedes)
    with progress_bars() as progress:
        remembered = cli.kb.remember(
            text,
            about=about or (),
            valid_from=valid_from,
            valid_to=valid_to,
            supersedes=supersedes,
            evidence=evidence and cli.address(evidence),
            category=category,
            pin=pin,
            folder=folder,
            wait=not later,
            progress=progress,
        )
    cli.show(remembered, _say_remembered)


def update(
    cli: Session,
    uri: common.Uri,
    text: common.Text,
    title: common.Title = None,
    tags: common.Tags = None,
    at: common.At = None,
    later: common.Async = False,
) -> None:
    """Give a source new text, keeping its history."""
    text = text_argument(text, limits.DOCUMENT_BYTES)
    with progress_bars() as progress:
        stored = cli.kb.update(
            cli.address(uri), text, title=title, tags=tags or (), at=at, wait=not later, progress=progress
        )
    cli.show(stored, say_stored)


def correct(cli: Session, uri: common.Uri, text: common.Text) -> None:
    """Put a memory or fact right, keeping its history."""
    record = cli.kb.correct(cli.address(uri), text_argument(text, limits.DOCUMENT_BYTES))
    cli.show(record, lambda _: say(f"Corrected; it is at {record.uri}"))


def move(
    cli: Session,
    uri: common.Uri,
    folder: Annotated[
        str, Argument(help="A folder; / for global; or a directory, for its project.", metavar="FOLDER")
    ] = ".",
) -> None:
    """Move a record to another project or folder, by default to this directory's project."""
    record = cli.kb.move(cli.address(uri), _folder_of(folder))
    cli.show(record, lambda _: say(f"Moved {record.uri} to {record.folder or GLOBAL}"))


def forget(
    cli: Session,
    uri: common.Uri,
    reason: Annotated[str, Option(help="Why; its address will say so.", metavar="TEXT")] = "",
    redact: Annotated[bool, Option("--redact", help="Also erase its text for good.")] = False,
) -> None:
    """Take a record out of search. Its address still answers, and imports will not bring it back."""
    forgotten = cli.kb.forget(cli.address(uri), reason=reason, redact=redact)
    cli.show(
        forgotten, lambda _: _say_removed("Forgot and erased" if forgotten.redacted else "Forgot", forgotten)
    )


def delete(cli: Session, uri: common.Uri) -> None:
    """Erase a record and its address for good."""
    cli.show(cli.kb.delete(cli.address(uri)), lambda deleted: _say_removed("Deleted", deleted))


def _folder_of_fact(cli: Session, supersedes: str | None) -> str:
    """Return the folder for a new fact: this project, or that of the fact which it replaces.

    The latter lets whoever saw the old fact see the new one.
    """
    project = current_project()
    if not supersedes:
        return project
    replaced = cli.kb.describe(supersedes).folder
    # Staying in this project makes the engine refuse to replace another project's fact by accident.
    return project if project and is_in_a_project(replaced) else replaced


def say_stored(stored: Stored) -> None:
    verb = "Already exists:" if stored.unchanged else "Stored" if stored.revision == 1 else "Revised"
    notes = [f"revision {stored.revision}"] if stored.revision > 1 else []
    if stored.chunks > 1:
        notes.append(count(stored.chunks, "passage"))
    say(f"{verb} {stored.uri}{describe_folder(stored.folder)}" + (f" ({', '.join(notes)})" if notes else ""))
    _say_changes(stored.uri, stored.changes)
    note("secrets or private spans were removed from it" if stored.redacted else None)
    for what in stored.unread:
        note(f"not read: {what}")
    note(stored.warning)


def _say_remembered(remembered: Remembered) -> None:
    verb = "Already exists:" if remembered.unchanged else "Remembered"
    say(f"{verb} {remembered.uri}{describe_folder(remembered.folder)}")
    if remembered.superseded:
        say(f"It supersedes {remembered.superseded}")
    if remembered.conflict:
        say(f"It conflicts with {remembered.conflict}, which has higher trust and stays")
    _say_changes(remembered.uri, remembered.changes)
    mentioned = {address for change in remembered.changes for address in (change.uri, change.later_uri)}
    for fact in remembered.may_contradict:
        if fact.uri not in mentioned:
            say(f"It may contradict {fact.uri}: {fact.statement}", dim=True)
    note(remembered.warning)


def _say_changes(uri: str, changes: list[Replacement]) -> None:
    for change in changes:
        if change.uri == uri:
            verb = "is already replaced by" if change.sure else "may already be replaced by"
            say(f"It {verb} {change.later_uri}: {one_line_preview(change.later_statement)}")
        else:
            verb = "may replace" if not change.sure else "replaces" if change.whole else "replaces part of"
            say(f"It {verb} {change.uri}: {one_line_preview(change.statement)}")
    if changes:
        earlier = changes[0].uri if len(changes) == 1 else "URI"
        say(f"To settle it: memex changes confirm|deny {earlier}", dim=True)


def _say_removed(verb: str, removed: Forgotten) -> None:
    say(f"{verb} {removed.uri}")
    for other in removed.also:
        say(f"Also {other}")


_Topic = Annotated[str | None, Option(help="What it concerns.", metavar="TEXT")]


def feedback(
    cli: Session,
    text: Annotated[
        str | None, Argument(help="What was wrong or right, or - for standard input.", metavar="TEXT")
    ] = None,
    correction: Annotated[str | None, Option(help="What is true instead.", metavar="TEXT")] = None,
    topic: _Topic = None,
    query: Annotated[str | None, Option("--search", help="Find feedback instead.", metavar="QUERY")] = None,
    folder: common.ProjectFolder = "",
    everywhere: common.Global = False,
) -> None:
    """Record a correction, which then ranks above what it corrects. Alone, it counts feedback by topic."""
    if query:
        cli.show(
            cli.kb.feedback.search(query, topic=topic),
            paged(_list_feedback, limits.MAX_RESULTS, 0),
            "feedback",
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
                content,
                topic=topic,
                correction=correction,
                folder=named_folder(folder, everywhere) or current_project(),
                progress=progress,
            )
        cli.show(
            recorded,
            lambda _: say(f"Recorded {recorded.uri}{describe_folder(cli.kb.describe(recorded.uri).folder)}"),
        )


def _list_feedback(found: list["Feedback"]) -> None:
    table(
        ((entry.uri, entry.topic, entry.content, entry.correction or "") for entry in found),
        ("address", "topic", "feedback", "correction"),
    )
