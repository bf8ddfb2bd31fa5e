"""Commands that add, change and remove records."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.records import Forgotten, Imported, Remembered, Stored
from memex.domain.scope import Filters
from memex.domain.vocabulary import TRUSTS
from memex.frontends.cli import options, records
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import (
    STANDARD_STREAM,
    count,
    offer_more,
    progress_bars,
    say,
    text_argument,
    warn,
)


def store(
    cli: Session,
    text: options.Text,
    folder: options.Folder = "",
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
            folder=folder,
            tags=tags or (),
            at=at,
            ttl=ttl,
            source=source,
            wait=not later,
            progress=progress,
        )
    cli.show(stored, _say_stored)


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
    folder: options.Folder = "",
    later: options.Async = False,
) -> None:
    """Keep a fact, which can later be replaced."""
    text = text_argument(text, limits.MEMORY_BYTES)
    with progress_bars() as progress:
        remembered = cli.kb.remember(
            text,
            about=about or (),
            valid_from=valid_from,
            valid_to=valid_to,
            supersedes=supersedes,
            evidence=evidence and cli.address(evidence),
            folder=folder,
            wait=not later,
            progress=progress,
        )
    cli.show(remembered, _say_remembered)


def ingest(
    cli: Session,
    path: Annotated[Path, Argument(help="A file, a directory, or - for standard input.", metavar="PATH")],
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
    folder: options.Folder = "",
    tags: options.Tags = None,
    trust: options.Trust = "user",
    encoding: options.Encoding = None,
    later: options.Async = False,
) -> None:
    """Add documents: markdown, text, code, HTML or PDF."""
    if path.parts[:1] in (("http:",), ("https:",)) and not path.exists():
        raise InvalidInputError("Memex fetches no URL; download the page, or run: curl URL | memex ingest -")
    details: dict[str, Any] = {"kind": kind, "library": library, "version": version, "folder": folder}
    details |= {"tags": tags or (), "trust": trust, "encoding": encoding, "wait": not later}
    if path.is_dir():
        if uri or title:
            raise InvalidInputError("--uri and --title name one document, so they do not go with a directory")
        with progress_bars() as progress:
            imported = cli.kb.ingest_folder(path, progress=progress, **details)
        cli.show(imported, _say_imported)
        return
    content = sys.stdin.buffer if path == STANDARD_STREAM else path
    with progress_bars() as progress:
        stored = cli.kb.ingest(content, uri=uri, title=title, progress=progress, **details)
    cli.show(stored, _say_stored)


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
    cli.show(stored, _say_stored)


def forget(
    cli: Session,
    uri: options.Uri,
    reason: Annotated[str, Option(help="Why; its address will say so.", metavar="TEXT")] = "",
    redact: Annotated[bool, Option("--redact", help="Also erase its text for good.")] = False,
) -> None:
    """Take a record out of search. Its address still answers, and imports will not bring it back."""
    forgotten = cli.kb.forget(cli.address(uri), reason=reason, redact=redact)
    cli.show(
        forgotten, lambda _: _say_gone("Forgot and erased" if forgotten.redacted else "Forgot", forgotten)
    )


def delete(cli: Session, uri: options.Uri) -> None:
    """Erase a record and its address for good."""
    cli.show(cli.kb.delete(cli.address(uri)), lambda deleted: _say_gone("Deleted", deleted))


def trust_ls(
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


def _say_stored(stored: Stored) -> None:
    verb = "Already exists:" if stored.unchanged else "Stored" if stored.revision == 1 else "Revised"
    notes = [f"revision {stored.revision}"] if stored.revision > 1 else []
    notes += [count(stored.chunks, "passage")] if stored.chunks > 1 else []
    say(f"{verb} {stored.uri}" + (f" ({', '.join(notes)})" if notes else ""))
    _warn_pending(stored)


def _say_remembered(remembered: Remembered) -> None:
    say(f"{'Already exists:' if remembered.unchanged else 'Remembered'} {remembered.uri}")
    if remembered.superseded:
        say(f"It supersedes {remembered.superseded}")
    if remembered.conflict:
        say(f"It conflicts with {remembered.conflict}, which has higher trust and stays")
    for fact in remembered.may_contradict:
        say(f"It may contradict {fact.uri}: {fact.statement}", dim=True)
    _warn_pending(remembered)


def _say_imported(imported: Imported) -> None:
    for why in imported.skipped:
        warn(f"Skipped: {why}")
    skipped = f", {len(imported.skipped):,} skipped" if imported.skipped else ""
    say(f"{imported.added:,} added, {imported.revised:,} revised, {imported.unchanged:,} unchanged{skipped}")
    _warn_pending(imported)


def _warn_pending(result: Stored | Remembered | Imported) -> None:
    if result.warning:
        warn(f"Note: {result.warning}")


def _say_gone(verb: str, gone: Forgotten) -> None:
    say(f"{verb} {gone.uri}")
    for other in gone.also:
        say(f"Also {other}")
