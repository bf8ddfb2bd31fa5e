"""The steps of writing: storing, importing and forgetting records.

A write commits the text, runs its jobs, and reports on both. Forgetting, deleting and restoring take the
address of a source, a fact, or a relation or entity of the graph.
"""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from memex.curation import changes, conflicts, pruning
from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, NotAllowedError, NotFoundError
from memex.domain.names import (
    AGENT,
    TRUSTS,
    Actor,
    check_folder,
    entity_address,
    fact_address,
    id_in,
    is_in_a_project,
    page_address,
    source_address,
)
from memex.domain.records import Forgotten, Imported, Moved, Progress, Remembered, Stored, no_progress
from memex.graph import edits, resolution
from memex.graph.descriptions import Describer
from memex.ingest import (
    documents,
    export_format,
    fact_writer,
    files,
    lifecycle,
    placement,
    projects,
    record_files,
    removal,
    writer,
)
from memex.ingest.drafts import Draft, make_draft
from memex.ingest.placement import Placer
from memex.ingest.tracking import FolderTracker
from memex.ingest.writer import Intent
from memex.language import entity_names
from memex.runtime import backups, exports, freshness
from memex.runtime.context import Context
from memex.storage.graph.entities import EntityRow
from memex.storage.graph.relations import RelationRow
from memex.storage.operations import audit
from memex.storage.records import erasures, facts, lookup, passages, sources
from memex.storage.records.erasures import Erasure
from memex.text.decoding import decode
from memex.text.words import composed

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
    statement: fact_writer.Statement,
    actor: Actor,
    supersedes: str | None,
    evidence: str | None,
    wait: bool,
    progress: Progress,
) -> Remembered:
    """Store a fact and run its jobs. Report what it replaces, and the facts that it may contradict."""
    recorded = fact_writer.remember(context.db, statement, actor, supersedes, evidence)
    with context.db.read() as tx:
        keys = passages.keys_of_owner(tx, recorded.fact.id)
    pending, warning = freshness.run_write_jobs(context, recorded.job_ids, keys, wait, progress)
    with context.db.read() as tx:
        found = [change for change in changes.around(tx, keys) if change.uri != recorded.superseded]
        others = [address for change in found for address in (change.uri, change.later_uri)]
        others += conflicts.rivals_of(tx, keys)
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


def correct(context: Context, uri: str, text: str, actor: Actor) -> str:
    """Revise a source, or supersede a fact by one in its place. Return the address of the right text."""
    with context.db.read() as tx:
        record = lookup.owner_at(tx, uri)
        lifecycle.require_may_change(actor, record, "correct")
        # A turn keeps its place in its conversation.
        is_a_turn = isinstance(record, sources.SourceRow) and record.kind == "message"
        at = sources.latest_revision(tx, lookup.source_at(tx, uri)).at if is_a_turn else None
    if not isinstance(record, facts.FactRow):
        draft = make_draft(text, "doc", at=times.to_datetime(at))
        return write(context, [draft], actor, Intent.INGEST, wait=True, revises=uri).uri
    if text.strip() == record.statement and record.forgotten_at is None:
        return fact_address(record.id)
    is_still_to_end = record.valid_to is not None and times.instant(record.valid_to) > times.now()
    statement = fact_writer.make_statement(
        text,
        folder=record.folder,
        about=(),
        relations=(),
        valid_from=None,
        valid_to=times.to_datetime(record.valid_to) if is_still_to_end else None,
        origin=None,
        category=record.category,
    )
    corrected = remember(context, statement, actor, uri, None, True, no_progress).uri
    if record.pinned_at and actor.trust > AGENT:
        lifecycle.mark(context.db, corrected, "pin", actor)
    return corrected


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
    """Store the records of a file or of an iterable, merge an export, or bring in another memory."""
    from memex.ingest import other_memories
    from memex.runtime import imports

    located: Iterable[record_files.Located]
    request = imports.Request(
        actor, check_folder(folder), limits.check_labels("a tag", tags), encoding, llm, progress
    )
    is_local_path = isinstance(given, str | os.PathLike) and context.permissions.local_paths
    if is_local_path and (report := imports.import_path(context, Path(cast("str", given)), request)):
        return _finish_import(context, report, wait, progress)
    if isinstance(given, str | os.PathLike) or hasattr(given, "read"):
        with files.opened(given, _check_opening) as (file, name):
            if export_format.is_export(file):
                if folder or tags:
                    raise InvalidInputError(f"{name} is an export, whose records keep their folders and tags")
                return _finish_import(
                    context, exports.import_export(context, file, name, actor), wait, progress
                )
            located = record_files.parse(decode(file.read(), name, encoding), name)
    else:
        name = "the input"
        located = ((f"record {number}", record) for number, record in enumerate(given, 1))
    store, located = other_memories.read_records(located)
    if store:
        return _finish_import(context, imports.import_store(context, store, name, request), wait, progress)
    drafts = record_files.drafts_of(located, name, request.folder, request.tags)
    return _finish_import(
        context, writer.write_all(context.db, drafts, len(drafts), actor, llm, progress), wait, progress
    )


def _check_opening(opening: bytes, name: str) -> None:
    """Refuse a stream whose first bytes are neither records nor an export, before the rest is read."""
    from memex.ingest import other_memories

    if not (export_format.is_export(io.BytesIO(opening)) or other_memories.opens_like_a_store(opening)):
        record_files.check_opening(opening, name)


class Destination(NamedTuple):
    """Where a document goes, as `KnowledgeBase.ingest` describes."""

    uri: str | None
    folder: str
    default_folder: str
    move: bool
    revises: str | None


def ingest(
    context: Context,
    content: str | os.PathLike[str] | IO[bytes],
    actor: Actor,
    destination: Destination,
    details: Mapping[str, Any],
    *,
    kind: str | None,
    encoding: str | None,
    wait: bool,
    progress: Progress,
) -> Stored:
    """Store one document. `details` are its title, tags and the like."""
    (uri, folder, default_folder, move, revises), kind = destination, documents.check_kind(kind)
    is_named = bool(uri or details["title"] or revises)
    document = _read_document(content, kind, encoding, actor, is_named=is_named)
    path = Path(content) if isinstance(content, os.PathLike) else None
    if path or default_folder:
        placer = Placer(context.db, actor, folder, default_folder, move)
        folder = placer.place(limits.check_label("the uri", uri) or document.uri, path)
    if revises and kind == "conversation" and (place := _conversation_at(context, revises)):
        (folder, uri), revises = place, None
    drafts = documents.drafts_of(document, kind="doc" if revises else kind, uri=uri, folder=folder, **details)
    stored = write(
        context, drafts, actor, Intent.INGEST, wait=wait, revises=revises or None, progress=progress
    )
    return replace(stored, redacted=document.lost_secrets, unread=list(document.unread))


def _read_document(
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
    """Ingest the files under `root`, follow those that were renamed, and retire those that are gone.

    `details` are the library, version and tags of each.
    """
    if not root.is_dir():
        raise NotFoundError(f"{root} is not a folder")
    # Bad options would otherwise be reported once for each file.
    make_draft("-", "doc", folder=folder, **details)
    kind = documents.check_kind(kind)
    unreadable: list[str] = []
    left_out: list[str] = []
    unread: list[str] = []
    paths, exported, redacted = list(files.files_under(root, unreadable, left_out)), [], []
    placer, elsewhere = Placer(context.db, actor, folder, default_folder, move), []

    def read(path: Path) -> documents.Document:
        return documents.read_file(path, encoding, path.relative_to(root).as_posix(), as_code=kind == "code")

    def drafts() -> Iterator[Draft]:
        for path in paths:
            relative = path.relative_to(root)
            try:
                document = read(path)
                if _exported_from(context, document.text):
                    exported.append(path)
                    continue
                if (document := documents.without_secrets(document)).lost_secrets:
                    redacted.append(str(path))
                unread.extend(f"{path}: {what}" for what in document.unread)
                place = placer.place(document.uri, path, composed("/".join(relative.parent.parts)))
                if placer.is_elsewhere(place):
                    elsewhere.append(path)
                yield from documents.drafts_of(
                    document, kind=kind, uri=None, title=None, folder=place, **details
                )
            except (InvalidInputError, NotFoundError) as error:
                unreadable.append(str(error) if str(path) in str(error) else f"{path}: {error}")

    tracker = FolderTracker(placer.db, actor, placer, root, paths)
    tracker.follow_renames(lambda path: documents.without_secrets(read(path)))
    report = writer.write_all(context.db, drafts(), len(paths), actor, False, progress)
    report = replace(report, unchanged=report.unchanged + len(exported), elsewhere=len(elsewhere))
    if not (report.added or report.revised or report.unchanged or report.skipped):
        raise InvalidInputError(
            f"{root} holds no readable files" + "".join(f": {why}" for why in [*unreadable, *left_out][:1])
        )
    report = replace(
        report, skipped=[*unreadable, *left_out, *report.skipped], redacted=redacted, unread=unread
    )
    retired, kept = tracker.retire()
    warning = f"kept {kept:,} missing from {root}, which may be on another machine or an unmounted drive"
    report = replace(report, renamed=tracker.renamed, retired=retired, warning=warning if kept else None)
    return _finish_import(context, report, wait, progress)


def _conversation_at(context: Context, address: str) -> tuple[str, str] | None:
    """Return the folder and thread of the turn at an address, or None if it is no turn.

    A conversation is reported under its first turn, so that address must also continue it.
    """
    with context.db.read() as tx:
        source = lookup.source_at(tx, address)
    return (source.folder, source.thread) if source.thread else None


def _exported_from(context: Context, text: str) -> str | None:
    """Return the address of the record that this text is Memex's own export of, if any."""
    with context.db.read() as tx:
        return export_format.exported_from(tx, text)


def _finish_import(context: Context, report: Imported, wait: bool, progress: Progress) -> Imported:
    """Run the jobs of an import, and add their outcome to its report."""
    pending, warning = freshness.run_import_jobs(context, wait, progress)
    return replace(
        report, pending=pending, warning="; ".join(filter(None, (report.warning, warning))) or None
    )


_DERIVED_RECORD = "{} is derived from stored text; to erase it, redact or delete its evidence"


def forget(context: Context, uri: str, reason: str, actor: Actor, erase: bool) -> Forgotten:
    """Forget a record, and with `erase` erase its text.

    A relation gets an end date. An entity is hidden, and its relations end.
    """
    with context.db.read() as tx:
        derived = resolution.find_record(tx, uri)
    if derived is None:
        forgotten = removal.forget(context.db, uri, reason, actor, erase)
        if erase:
            backups.finish_erasing(context)
        return forgotten
    if erase:
        raise InvalidInputError(_DERIVED_RECORD.format(uri))
    with context.db.write() as tx:
        record = resolution.find_record(tx, uri)
        if isinstance(record, EntityRow):
            return Forgotten(
                uri=entity_address(record.id), redacted=False, also=edits.retire_entity(tx, record, actor)
            )
        if record and (record.valid_to is None or times.instant(record.valid_to) > times.now()):
            edits.end_relation(tx, record, actor, times.now())
    return Forgotten(uri=fact_address(derived.id), redacted=False, also=[])


def delete(context: Context, uri: str, actor: Actor) -> Forgotten:
    """Erase a source, fact or entity for good. A relation is refused, since it has no text of its own."""
    with context.db.read() as tx:
        derived = resolution.find_record(tx, uri)
    if derived is None:
        deleted = removal.delete(context.db, uri, actor)
        backups.finish_erasing(context)
        return deleted
    if isinstance(derived, RelationRow):
        raise InvalidInputError(_DERIVED_RECORD.format(uri) + ", or end it with forget")
    with context.db.write() as tx:
        entity = resolution.find_entity(tx, derived.id)
        known_by = erasures.entity_hash(entity.scope, entity_names.key_of(entity.name))
        erasures.add(tx, [Erasure(entity.id, erasures.DELETE, known_by, times.now())])
        edits.delete_entity(tx, entity.id)
        audit.record(tx, actor, "delete", entity_address(derived.id))
    return Forgotten(uri=entity_address(derived.id), redacted=False, also=[])


def restore(context: Context, uri: str, actor: Actor) -> None:
    """Bring back a record that was forgotten or archived, or else undo its ending."""
    with context.db.read() as tx:
        owner = None if resolution.find_record(tx, uri) else lookup.owner_at(tx, uri)
    if owner and owner.forgotten_at is not None:
        job_ids = removal.bring_back(context.db, uri, actor)
        freshness.run_write_jobs(context, job_ids, (), True, no_progress)
        return
    if actor.trust == AGENT:
        raise NotAllowedError("only the user can undo an ending, with: memex restore URI")
    with context.db.write() as tx:
        record = resolution.find_record(tx, uri)
        is_archived = (record or lookup.owner_at(tx, uri)).archived_at is not None
        if is_archived and not isinstance(record, EntityRow):
            pruning.restore(tx, uri, actor, dry_run=False)
            return
        if isinstance(record, EntityRow):
            raise InvalidInputError(
                "an entity comes back when it is next mentioned, or when one of its relations is restored"
            )
        if record:
            edits.restore_relation(tx, record, actor)
        else:
            lifecycle.restore(tx, lookup.owner_at(tx, uri), actor)


def move_folder(context: Context, old: str, new: str, dry_run: bool) -> Moved:
    """Move a folder's records. This machine's directories follow a project to its new folder."""
    old, new = check_folder(old), check_folder(new)
    moved = placement.move_folder(context.db, old, new, context.actor("user"), dry_run)
    if not dry_run and not context.db.scope and is_in_a_project(old) and is_in_a_project(new):
        projects.redirect_checkouts(old, new)
    return moved


def erase_scope(context: Context, actor: Actor) -> int:
    """Erase a scope for good, and return how many records it had."""
    if not context.db.scope:
        raise InvalidInputError("erase needs a scope, as in kb.scoped('users', user_id).erase()")
    erased = removal.delete_scope(context.db, actor)
    backups.finish_erasing(context)
    return erased
