"""Writing: commit the text, run its jobs, and report on both."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

from memex.api import exporting, freshness
from memex.api.context import Context
from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import check_folder, fact_address, id_in, page_address, source_address
from memex.domain.records import Imported, Progress, Remembered, Stored, no_progress
from memex.domain.vocabulary import TRUSTS, Actor
from memex.graph.describing import Describer
from memex.ingest import bulk, documents, export_marks, files, records, statements, writer
from memex.ingest.drafts import Draft, make_draft
from memex.ingest.placing import Placer
from memex.ingest.planning import Intent
from memex.review import changes, contradicting
from memex.storage import facts, lookup, passages, sources
from memex.text.decoding import decode
from memex.text.words import composed
from memex.transfer import export_file

Records = str | os.PathLike[str] | IO[bytes] | Iterable[Mapping[str, Any]]


def write(
    context: Context,
    drafts: Sequence[Draft],
    actor: Actor,
    intent: Intent,
    *,
    wait: bool,
    revises: str | None = None,
    progress: Progress = no_progress,
) -> Stored:
    """Store drafts and run their jobs. Several drafts are one conversation, reported under its first turn."""
    if intent is Intent.INGEST and not revises and (address := _exported_from(context, drafts[0].text)):
        return Stored(uri=address, revision=1, unchanged=True, chunks=0, pending=0, trust=TRUSTS[actor.trust])
    batch = writer.write(context.db, drafts, actor, intent, revises)
    first = batch.written[0].source
    with context.db.read() as tx:
        number = sources.latest_revision(tx, first).number
        keys = [
            key
            for written in batch.written
            for key in passages.keys_of_revision(tx, written.source.revision_id)
        ]
    pending, warning = freshness.run_write_jobs(context, batch.job_ids, keys, wait, progress)
    with context.db.read() as tx:
        found = changes.around(tx, keys)
    return Stored(
        uri=(page_address if first.kind == "page" else source_address)(first.id),
        revision=number,
        unchanged=all(written.outcome == "unchanged" for written in batch.written),
        chunks=len(keys),
        pending=pending,
        trust=TRUSTS[first.trust],
        folder=first.folder,
        thread=first.thread,
        job=batch.extraction,
        warning=warning,
        changes=found,
    )


def remember(
    context: Context,
    statement: statements.Statement,
    actor: Actor,
    supersedes: str | None,
    evidence: str | None,
    wait: bool,
    progress: Progress,
) -> Remembered:
    """Store a fact and run its jobs. Report what it replaces, and the facts that it may contradict."""
    recorded = statements.remember(context.db, statement, actor, supersedes, evidence)
    with context.db.read() as tx:
        keys = passages.keys_of_owner(tx, recorded.fact.id)
    pending, warning = freshness.run_write_jobs(context, recorded.job_ids, keys, wait, progress)
    with context.db.read() as tx:
        found = [change for change in changes.around(tx, keys) if change.uri != recorded.superseded]
        others = [address for change in found for address in (change.uri, change.later_uri)]
        others += contradicting.rivals_of(tx, keys)
        rows = (facts.get(tx, id_in(address)) for address in dict.fromkeys(others))
        describer = Describer(tx, context.kb_id)
        rivals = [describer.fact(row) for row in rows if row and row.id != recorded.fact.id]
    return Remembered(
        uri=fact_address(recorded.fact.id),
        trust=TRUSTS[recorded.fact.trust],
        unchanged=recorded.unchanged,
        pending=pending,
        folder=recorded.fact.folder,
        superseded=recorded.superseded,
        conflict=recorded.conflict,
        may_contradict=rivals,
        changes=found,
        warning=warning,
    )


def import_records(
    context: Context,
    given: Records,
    actor: Actor,
    folder: str,
    tags: object,
    encoding: str | None,
    llm: bool,
    wait: bool,
    progress: Progress,
) -> Imported:
    """Store the records of a file or of an iterable, or merge an export."""
    located: Iterable[records.Located]
    if isinstance(given, str | os.PathLike) or hasattr(given, "read"):
        with files.opened(given, _check_opening) as (file, name):
            if export_file.is_export(file):
                if folder or tags:
                    raise InvalidInputError(f"{name} is an export, whose records keep their folders and tags")
                return _finish_import(
                    context, exporting.import_export(context, file, name, actor), wait, progress
                )
            located = records.parse(decode(file.read(), name, encoding), name)
    else:
        name = "the input"
        located = ((f"record {number}", record) for number, record in enumerate(given, 1))
    drafts = records.drafts_of(located, name, check_folder(folder), limits.check_labels("a tag", tags))
    return _finish_import(
        context, bulk.write_all(context.db, drafts, len(drafts), actor, llm, progress), wait, progress
    )


def _check_opening(opening: bytes, name: str) -> None:
    """Refuse a stream whose first bytes are neither records nor an export, before the rest is read."""
    if not export_file.is_export(io.BytesIO(opening)):
        records.check_opening(opening, name)


def read_document(
    content: str | os.PathLike[str] | IO[bytes],
    kind: str | None,
    encoding: str | None,
    actor: Actor,
    *,
    is_named: bool,
) -> documents.Document:
    """Read a text, file or stream, and remove its secrets. Unless `is_named`, refuse a mere file name."""
    if isinstance(content, os.PathLike):
        files.refuse_key_file(Path(content))
        document = documents.read_file(Path(content), encoding, as_code=kind == "code")
    elif hasattr(content, "read"):
        document = documents.read_stream(cast("IO[bytes]", content), encoding, as_code=kind == "code")
    else:
        if not is_named:
            documents.refuse_file_name(content, may_look=actor.channel == "python")
        document = documents.Document(content)
    return documents.without_secrets(document)


def ingest_folder(
    context: Context,
    root: Path,
    actor: Actor,
    *,
    kind: str | None,
    folder: str,
    default_folder: str,
    move: bool,
    encoding: str | None,
    wait: bool,
    progress: Progress,
    **details: Any,
) -> Imported:
    """Ingest the files under `root`. `details` are the library, version and tags of each."""
    if not root.is_dir():
        raise NotFoundError(f"{root} is not a folder")
    # Bad options would otherwise be reported once for each file.
    make_draft("-", "doc", folder=folder, **details)
    kind = documents.check_kind(kind)
    unreadable: list[str] = []
    left_out: list[str] = []
    paths, exported, redacted = list(files.files_under(root, unreadable, left_out)), [], []
    placer, elsewhere = Placer(context.db, actor, folder, default_folder, move), []

    def drafts() -> Iterator[Draft]:
        for path in paths:
            relative = path.relative_to(root)
            try:
                document = documents.read_file(path, encoding, relative.as_posix(), as_code=kind == "code")
                if _exported_from(context, document.text):
                    exported.append(path)
                    continue
                if (document := documents.without_secrets(document)).lost_secrets:
                    redacted.append(str(path))
                place = placer.place(document.uri, path, composed("/".join(relative.parent.parts)))
                if placer.is_elsewhere(place):
                    elsewhere.append(path)
                yield from documents.drafts_of(
                    document, kind=kind, uri=None, title=None, folder=place, **details
                )
            except (InvalidInputError, NotFoundError) as error:
                unreadable.append(str(error) if str(path) in str(error) else f"{path}: {error}")

    report = bulk.write_all(context.db, drafts(), len(paths), actor, False, progress)
    report = replace(report, unchanged=report.unchanged + len(exported), elsewhere=len(elsewhere))
    if not (report.added or report.revised or report.unchanged or report.skipped):
        raise InvalidInputError(
            f"{root} holds no readable files" + "".join(f": {why}" for why in [*unreadable, *left_out][:1])
        )
    report = replace(report, skipped=[*unreadable, *left_out, *report.skipped], redacted=redacted)
    return _finish_import(context, report, wait, progress)


def conversation_at(context: Context, address: str) -> tuple[str, str] | None:
    """Return the folder and thread of the turn at an address, or None if it is no turn.

    A conversation is reported under its first turn, so that address must also continue it.
    """
    with context.db.read() as tx:
        source = lookup.source_at(tx, address)
    return (source.folder, source.thread) if source.thread else None


def _exported_from(context: Context, text: str) -> str | None:
    """Return the address of the record that this text is Memex's own export of, if any."""
    with context.db.read() as tx:
        return export_marks.exported_from(tx, text)


def _finish_import(context: Context, report: Imported, wait: bool, progress: Progress) -> Imported:
    """Run the jobs of an import, and add their outcome to its report."""
    pending, warning = freshness.run_import_jobs(context, wait, progress)
    return replace(
        report, pending=pending, warning="; ".join(filter(None, (report.warning, warning))) or None
    )
