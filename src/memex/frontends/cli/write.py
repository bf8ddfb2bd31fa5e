"""Commands that add, change and remove single records."""

import os
import shlex
from typing import Annotated

from typer import Option

from memex.api.support import one_line_preview
from memex.domain import categories, limits
from memex.domain.names import is_in_a_project
from memex.domain.records import Forgotten, Remembered, Replacement, Stored
from memex.frontends.cli import options
from memex.frontends.cli.command import Session
from memex.frontends.cli.folders import current_project, named_folder, where
from memex.frontends.cli.terminal import note, progress_bars, say, text_argument
from memex.frontends.wording import count


def store(
    cli: Session,
    text: options.Text,
    folder: options.ProjectFolder = "",
    everywhere: options.Global = False,
    tags: options.Tags = None,
    at: options.At = None,
    ttl: Annotated[
        str | None, Option(help="Hide it after this long: 12h, 30d, 1y.", metavar="DURATION")
    ] = None,
    source: Annotated[str | None, Option(help="Where it came from.", metavar="LABEL")] = None,
    later: options.Async = False,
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
    text: options.Text,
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
    category: Annotated[str | None, Option(metavar="NAME", **options.choices(categories.STATEMENTS))] = None,
    pin: Annotated[bool, Option("--pin", help="Open every conversation with it.")] = False,
    folder: options.ProjectFolder = "",
    everywhere: options.Global = False,
    later: options.Async = False,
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
    uri: options.Uri,
    text: options.Text,
    title: options.Title = None,
    tags: options.Tags = None,
    at: options.At = None,
    later: options.Async = False,
) -> None:
    """Give a source new text, keeping its history."""
    text = text_argument(text, limits.DOCUMENT_BYTES)
    with progress_bars() as progress:
        stored = cli.kb.update(
            cli.address(uri), text, title=title, tags=tags or (), at=at, wait=not later, progress=progress
        )
    cli.show(stored, say_stored)


def forget(
    cli: Session,
    uri: options.Uri,
    reason: Annotated[str, Option(help="Why; its address will say so.", metavar="TEXT")] = "",
    redact: Annotated[bool, Option("--redact", help="Also erase its text for good.")] = False,
) -> None:
    """Take a record out of search. Its address still answers, and imports will not bring it back."""
    forgotten = cli.kb.forget(cli.address(uri), reason=reason, redact=redact)
    cli.show(
        forgotten, lambda _: _say_removed("Forgot and erased" if forgotten.redacted else "Forgot", forgotten)
    )


def delete(cli: Session, uri: options.Uri) -> None:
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
    say(f"{verb} {stored.uri}{where(stored.folder)}" + (f" ({', '.join(notes)})" if notes else ""))
    _say_changes(stored.uri, stored.changes)
    note("secrets or private spans were removed from it" if stored.redacted else None)
    note(stored.warning)


def _say_remembered(remembered: Remembered) -> None:
    verb = "Already exists:" if remembered.unchanged else "Remembered"
    say(f"{verb} {remembered.uri}{where(remembered.folder)}")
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
            verb = "replaces" if change.sure else "may replace"
            say(f"It {verb} {change.uri}: {one_line_preview(change.statement)}")
    if changes:
        earlier = changes[0].uri if len(changes) == 1 else "URI"
        say(f"To settle it: memex changes confirm|deny {earlier}", dim=True)


def _say_removed(verb: str, removed: Forgotten) -> None:
    say(f"{verb} {removed.uri}")
    for other in removed.also:
        say(f"Also {other}")
