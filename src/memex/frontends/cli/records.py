"""Sources, facts and their history as prose."""

import sys

import typer

from memex.api.support import one_line_preview
from memex.domain.records import Entity, Fact, History, Reading, Source
from memex.domain.times import rfc3339
from memex.domain.upkeep import Link
from memex.frontends.cli.terminal import say, table, warn
from memex.frontends.wording import change_told, day, gone_told, standing

MAX_PREVIEW_LENGTH = 70


def list_sources(sources: list[Source]) -> None:
    table(
        (
            (
                source.uri,
                day(source.at),
                source.category or source.kind,
                source.folder or "/",
                one_line_preview(source.title or source.preview, MAX_PREVIEW_LENGTH) + _marks(source),
            )
            for source in sources
        ),
        header=("address", "date", "kind", "folder", "text"),
    )


def list_facts(facts: list[Fact]) -> None:
    table(
        (
            (
                fact.uri,
                day(fact.valid_from),
                day(fact.valid_to),
                fact.trust,
                one_line_preview(fact.statement) + _marks(fact),
            )
            for fact in facts
        ),
        header=("address", "from", "to", "trust", "statement"),
    )


def _marks(record: Source | Fact) -> str:
    """Return the notes that follow a record's text in a list, such as " (stale) (pinned)"."""
    if isinstance(record, Fact):
        problem = "in conflict" if record.conflicts else ""
    else:
        problem = "stale" if record.stale else ""
    marks = (problem, standing(record), "pinned" if record.pinned else "muted" if record.muted else "")
    return "".join(f" ({mark})" for mark in marks if mark)


def list_links(links: list[Link]) -> None:
    if links:
        rows = ((link.origin, link.type, link.target, f"{link.weight:.2f}") for link in links)
        table(rows, header=("from", "type", "to", "weight"))
    else:
        say("No links.")


def draw_tree(folders: dict[str, int]) -> None:
    """Print the folders as a tree. The count of each includes those beneath it."""
    totals: dict[tuple[str, ...], int] = {}
    for folder, number in folders.items():
        segments = tuple(filter(None, folder.split("/")))
        for depth in range(len(segments) + 1):
            totals[segments[:depth]] = totals.get(segments[:depth], 0) + number
    for path, total in sorted(totals.items()):
        say(f"{'  ' * len(path)}{''.join(path[-1:])}/  ({total:,})")


def show_reading(reading: Reading) -> None:
    """Print a record with its provenance. A pipe gets only the text, unchanged."""
    record = reading.provenance
    if isinstance(record, Entity):
        say(reading.content)
        return
    if record.forgotten:
        how = "Forgotten and erased" if record.forgotten.redacted else "Forgotten"
        say(f"{how} at {rfc3339(record.forgotten.at)}: {record.forgotten.reason or 'no reason was given'}")
    elif sys.stdout.isatty():
        if reading.title:
            say(reading.title, bold=True)
        strength = f"strength {reading.strength.value:.2f}" if reading.strength else None
        say(" · ".join(filter(None, [*_provenance(record), strength])), dim=True)
        say()
        say(reading.content.removesuffix("\n"))
        if reading.neighbours:
            say()
        for turn in reading.neighbours:
            said = one_line_preview(turn.preview, MAX_PREVIEW_LENGTH)
            say(f"{turn.position.title()}, {turn.speaker}: {said} ({turn.uri})", dim=True)
    else:
        typer.echo(reading.content, nl=not reading.content.endswith("\n"), color=True)
    if isinstance(record, Fact) and record.ended_because:
        warn(f"Ended on {day(record.valid_to)}: {record.ended_because}")
    if isinstance(record, Source) and not record.forgotten:
        _show_citations(record)
    if record.changed_by:
        warn(f"{change_told(record.changed_by, record.outdated)} ({record.changed_by.later_uri})")
    elif record.superseded_by:
        warn(f"Superseded by {record.superseded_by}")
    if record.gone:
        warn(gone_told(record))
    if record.archived_at and not record.forgotten:
        how = f"Merged into {record.merged_into}" if record.merged_into else "Archived"
        warn(f"{how} on {day(record.archived_at)}; to undo that, run: memex prune restore {record.uri}")
    if reading.truncated:
        warn(f"Cut short; continue with --offset {reading.next_offset}")


def show_history(history: History) -> None:
    for revision in history.revisions:
        version = f", version {revision.version}" if revision.version else ""
        say(f"Revision {revision.number}{version}  {rfc3339(revision.at)}  {revision.uri}", bold=True)
        say(revision.content.removesuffix("\n") or "(erased)")
        say()
    table(
        ((rfc3339(event.at), event.action, event.channel, event.trust) for event in history.events),
        header=("when", "action", "channel", "trust"),
    )


def _show_citations(page: Source) -> None:
    if page.citations and sys.stdout.isatty():
        say("".join(f"\n[{cited.number}] {cited.uri}" for cited in page.citations), dim=True)
    if page.stale:
        changes = ", ".join(f"[{cited.number}] {cited.change}" for cited in page.citations if cited.change)
        warn(f"Stale: {changes}; see: memex compact")


def _provenance(record: Source | Fact) -> list[str | None]:
    marks = ["pinned" if record.pinned else None, "muted" if record.muted else None]
    place = [
        record.category if record.category != "fact" else None,
        *marks,
        f"{record.trust} trust",
        record.folder,
    ]
    if isinstance(record, Fact):
        ends = {"from": record.valid_from, "to": record.valid_to}
        validity = [f"{word} {day(moment)}" for word, moment in ends.items() if moment]
        return ["fact", *validity, *place, *(f"evidence {uri}" for uri in record.evidence)]
    tags = [f"#{tag}" for tag in record.tags]
    return [
        record.kind,
        rfc3339(record.at),
        *place,
        record.speaker,
        record.branch,
        record.commit,
        ", ".join(record.files),
        f"revision {record.revision}",
        record.source_uri,
        *tags,
    ]
