"""Stores the texts of the files that teammates have shared, and the user's verdict on each.

A text has agent trust until it is approved. An edited file holds another text, which waits in its turn.
"""

import json
import math
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from memex.domain import limits, times
from memex.domain.deferred import Deferred
from memex.domain.errors import BusyError, InvalidInputError, NotFoundError, StorageError
from memex.domain.names import AGENT, SHARED, USER, digest, is_in_a_project, new_id, source_address
from memex.domain.records import SharedText
from memex.hooks import shared_files
from memex.hooks.shared_files import Listing, SharedFile, View
from memex.ingest import projects
from memex.runtime.context import Context, Resources
from memex.storage.database import Transaction
from memex.storage.files import shared
from memex.storage.files.shared import Content
from memex.storage.operations import audit
from memex.storage.records import lookup, sources
from memex.storage.records.lookup import Owner
from memex.storage.records.passages import PassageRow
from memex.storage.records.sources import RevisionRow, SourceRow
from memex.text.tokens import one_line_preview

if TYPE_CHECKING:
    from memex.ingest import cutting, own_dates, writer
    from memex.runtime import sharing
    from memex.text import markdown, shared_notes
else:
    cutting = Deferred("ingest.cutting")
    own_dates = Deferred("ingest.own_dates")
    writer = Deferred("ingest.writer")
    sharing = Deferred("runtime.sharing")
    markdown = Deferred("text.markdown")
    shared_notes = Deferred("text.shared_notes")

_CHANNEL = "shared"
_BATCH_SIZE = 64

Verdict = Literal["approve", "decline", "undecide"]


def current_views(context: Context) -> dict[str, View]:
    """Store what is new, and return what each project shares, by its folder.

    The caller's own working tree stands for its project. For any other, that is the main tree if it was seen.
    A scope has no shared files.
    """
    if context.db.scope:
        return {}
    deadline = time.monotonic() + context.waiting.vault_seconds(None)
    here = context.working_directory()
    listing = here and shared_files.list_files(here)
    views = {listing.project: catch_up(context, listing, deadline)} if listing else {}
    with context.db.read() as tx:
        tops = [top for top in map(Path, shared.checkouts(tx)) if os.path.exists(top / ".git")]  # noqa: PTH110
    done = {projects.repository_folder(here)} if tops and here else set()
    for top in sorted(tops, key=lambda top: (top / ".git").is_file()):
        if (project := projects.repository_folder(top)) not in done:
            done.add(project)
            if (listing := shared_files.list_files(top)) and listing.files:
                views[listing.project] = catch_up(context, listing, deadline)
    return views


def ids_in(views: dict[str, View]) -> tuple[str, ...]:
    return tuple(source_id for view in views.values() for source_id in view.paths)


def catch_up(resources: Resources, listing: Listing | None, deadline: float) -> View:
    """Store the files that are new until the monotonic `deadline`, and return what all stand for."""
    db = resources.db
    with db.read() as tx:
        view = shared_files.view_of(tx, listing)
        if db.read_only or not (listing and listing.files):
            return view
        is_known = str(listing.top) in shared.checkouts(tx)
    for start in range(0, len(view.unread), _BATCH_SIZE):
        if start and time.monotonic() > deadline:
            break
        parsed = [_parse(file) for file in view.unread[start : start + _BATCH_SIZE]]
        try:
            with db.write() as tx:
                _store(tx, listing, parsed)
        except BusyError:
            if deadline == math.inf:
                raise
            break  # An agent is better served by what is stored than by an error.
    if view.unread:
        with db.read() as tx:
            view = shared_files.view_of(tx, listing)
    if view.moved or not is_known:
        with suppress(StorageError), db.try_write() as tx:  # A search never waits for this.
            for source_id in view.moved:
                shared.set_path(tx, source_id, listing.project, view.paths[source_id])
            tops = dict.fromkeys([*filter(os.path.isdir, shared.checkouts(tx)), str(listing.top)])
            shared.set_checkouts(tx, list(tops))
    return view


class _Parsed(NamedTuple):
    """A file that is ready to store. One that could not be read has a note with only a `problem`."""

    file: SharedFile
    note: "shared_notes.SharedNote"
    at: int | None = None
    title: str | None = None
    passages: tuple[PassageRow, ...] = ()


def _parse(file: SharedFile) -> _Parsed:
    try:
        content = sharing.text_of(file)
        note = shared_notes.parse(content)
    except InvalidInputError as error:
        return _Parsed(file, shared_notes.SharedNote("", None, "", str(error)))
    title = markdown.first_heading(note.text)
    return _Parsed(
        file,
        note,
        own_dates.own_time(content, None),
        title,
        tuple(cutting.cut_passages(note.text, title=title)),
    )


def _store(tx: Transaction, listing: Listing, files: list[_Parsed]) -> None:
    """Record what each file holds, and add the texts that neither the project nor the user has yet."""
    known = {
        (row["content_hash"], json.loads(row["metadata"]).get("category")): row["id"]
        for row in shared.with_text(tx, listing.project, [digest(parsed.note.text) for parsed in files])
    }
    batch = writer.WriteBatch()
    for parsed in files:
        note, source_id = parsed.note, ""
        record = lookup.by_id(tx, note.record_id) if note.record_id else None
        if record and is_in_a_project(record.folder) and record.folder != listing.project:
            record = None
        if note.text and not (record and _stands_for(tx, record, note, listing.top)):
            identity = digest(note.text), note.category
            source_id = known[identity] = known.get(identity) or _add(tx, batch, listing.project, parsed)
        shared.set_content(tx, parsed.file.key, Content(source_id, record.id if record else "", note.problem))
    batch.store_passages(tx)
    # The graph is the same for every reader, so what only some branches have stays out of it.
    batch.enqueue(tx, _CHANNEL, with_llm=False, with_graph=False)


def _stands_for(tx: Transaction, record: Owner, note: "shared_notes.SharedNote", top: Path) -> bool:
    """True if the user's own record says all that a file does, which then need not be stored."""
    written = (own.text for own, _ in sharing.versions(tx, record, top))
    return bool(shared.unpruned(tx, [record.id])) and note.text in written


def _add(tx: Transaction, batch: "writer.WriteBatch", project: str, parsed: _Parsed) -> str:
    """Add a text at agent trust. The category that it claims waits in its metadata until it is approved."""
    note, now = parsed.note, times.now()
    source = SourceRow(
        id=new_id(),
        kind="note",
        uri=None,
        folder=project,
        vault_id=SHARED,
        speaker=None,
        thread=None,
        library=None,
        origin=None,
        trust=AGENT,
        revision_id=new_id(),
        created_at=now,
        expires_at=None,
        metadata=json.dumps({"source": SHARED} | ({"category": note.category} if note.category else {})),
    )
    sources.add(tx, source)
    shared.set_path(tx, source.id, project, parsed.file.path)
    revision = RevisionRow(
        id=source.revision_id,
        source_id=source.id,
        number=1,
        at=now if parsed.at is None else parsed.at,
        created_at=now,
        title=parsed.title,
        version=None,
        context=None,
        content_hash=digest(note.text),
        preview=one_line_preview(note.text),
        trust=AGENT,
        in_bulk=True,
    )
    batch.add_revision(tx, revision, note.text, (), parsed.passages)
    return source.id


def waiting(tx: Transaction, views: dict[str, View]) -> list[SharedText]:
    """Return the texts that are not approved, declined or superseded, by project and path."""
    return [
        _describe(tx, source, path)
        for _, view in sorted(views.items())
        for source_id, path in view.paths.items()
        if (source := sources.get(tx, source_id)) and source.trust == AGENT
        if not (source.muted_at or source.superseded_by)
    ]


def decide(context: Context, name: str, verdict: Verdict) -> SharedText:
    """Give a verdict on the text at an address, or on that which the file at a path holds now."""
    address = _text_in_file(context, limits.check_text("the address", name, limits.LABEL_BYTES)) or name
    with context.db.write() as tx:
        source = lookup.owner_at(tx, address)
        if not isinstance(source, SourceRow) or source.vault_id != SHARED:
            raise InvalidInputError(f"{name} is not from a shared file; list those with: memex approve")
        is_approved = verdict == "approve"
        sources.change(
            tx,
            source.id,
            trust=USER if is_approved else AGENT,
            category=json.loads(source.metadata).get("category") if is_approved else None,
            muted_at=times.now() if verdict == "decline" else None,
            pinned_at=source.pinned_at if is_approved else None,
        )
        audit.record(tx, context.actor("user"), verdict, source_address(source.id))
        return _describe(tx, sources.get(tx, source.id) or source, source.uri)


def _text_in_file(context: Context, name: str) -> str | None:
    """Return the id of the text that the file at this path holds, or None if there is no such file."""
    if not (context.permissions.local_paths and os.path.isfile(name)):  # noqa: PTH113 (it may be too long)
        return None
    file = Path(name).resolve()
    if listing := shared_files.list_files(file.parent):
        alone = listing._replace(files=[own for own in listing.files if listing.top / own.path == file])
        for source_id in catch_up(context, alone, math.inf).paths:
            return source_id
    raise NotFoundError(f"{name} holds nothing to approve; list what does with: memex approve")


def _describe(tx: Transaction, source: SourceRow, path: str | None) -> SharedText:
    return SharedText(
        uri=source_address(source.id),
        folder=source.folder,
        path=path,
        text=sources.content(tx, source.revision_id),
        category=json.loads(source.metadata).get("category"),
        approved=source.trust > AGENT,
        declined=source.muted_at is not None,
    )
