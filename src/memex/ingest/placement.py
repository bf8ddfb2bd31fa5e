"""Moves records between folders, and chooses the folder of a file that is ingested.

A moved record keeps its address, and is still recognised when the same input is given again.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from memex.domain import categories, times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import (
    Actor,
    check_folder,
    fact_address,
    folder_in,
    may_end,
    share_a_project,
    source_address,
)
from memex.domain.records import Moved
from memex.graph import edits
from memex.graph.derivation import rederive
from memex.ingest import projects, removal, scoping
from memex.ingest.drafts import identity_of, possible_times
from memex.ingest.lifecycle import may_change, require_may_change, unretire
from memex.storage import filters, scopes, verdicts
from memex.storage.conversations import history
from memex.storage.database import Database, Transaction
from memex.storage.graph import claims
from memex.storage.operations import audit
from memex.storage.records import archive, facts, folders, lookup, passages, sources
from memex.storage.records.facts import FactRow
from memex.storage.records.sources import SourceRow


def move_folder(db: Database, old: str, new: str, actor: Actor, dry_run: bool) -> Moved:
    """Move everything in and under `old` to `new`, in one transaction.

    From the root, only records that are in no folder move.
    """
    old, new = folder_in(db.scope, old), folder_in(db.scope, new)
    if old == new:
        raise InvalidInputError(f"that is the same folder, {old or '/'}")
    if old and new.startswith(f"{old}/"):
        raise InvalidInputError(f"{old} cannot be moved into itself")

    def renamed(folder: str) -> str:
        return (new + folder.removeprefix(old)).strip("/")

    with db.read() if dry_run else db.write() as tx:
        moving_sources, moving_facts = folders.sources_in(tx, old), folders.facts_in(tx, old)
        owners: list[SourceRow | FactRow] = [*moving_sources, *moving_facts]
        if not owners:
            raise NotFoundError(f"the folder {old or '/'} holds nothing; list them with: memex ls --tree")
        duplicates = 0
        if not dry_run:
            # Shallow folders first: when a folder moves up, a record may take the place of one that leaves.
            for source in sorted(moving_sources, key=lambda source: source.folder.count("/")):
                duplicates += _move_source(tx, source, renamed(source.folder), source.uri, actor)
            for fact in sorted(moving_facts, key=lambda fact: fact.folder.count("/")):
                duplicates += _move_fact(tx, fact, renamed(fact.folder), actor)
            for folder in sorted({owner.folder for owner in owners}):
                folders.move_ownerless(tx, folder, renamed(folder))
            folders.move_shared(tx, old, new)
            # A scope moves with its folder, and takes in what is there already.
            moved = {
                owner.scope for owner in owners if old and owner.scope and owner.scope.startswith(f"{old}/")
            }
            carried = {f"{renamed(scope)}/" for scope in moved} - {"/"}
            for scope in sorted(carried, reverse=True):
                scoping.follow_folders(tx, filters.in_folders("folder", [scope.rstrip("/")]), carried)
            follow_moves(tx, [owner.id for owner in owners])
    return Moved(
        old=old,
        new=new,
        sources=sum(source.forgotten_at is None for source in moving_sources),
        facts=sum(fact.forgotten_at is None for fact in moving_facts),
        duplicates=duplicates,
    )


def move_record(db: Database, address: str, folder: str, actor: Actor) -> None:
    """Move a record, with the facts that rest only on it and what repeats it.

    Hooks recall an exchange whole, so a turn takes its exchange along, and a diary its conversation.
    """
    folder = folder_in(db.scope, folder)
    with db.write() as tx:
        record = lookup.owner_at(tx, address)
        require_may_change(actor, record, "move")
        if record.forgotten_at is not None:
            raise InvalidInputError(f"{address} was forgotten; restore it first")
        if record.folder == folder:
            return
        named: list[SourceRow | FactRow] = [record]
        if isinstance(record, SourceRow) and record.thread:
            named += [
                turn
                for turn in sources.in_thread(tx, record.thread)
                if record.kind == "diary" or (record.exchange_id and turn.exchange_id == record.exchange_id)
            ]
        moving = [row for row in removal.with_dependants(tx, named, actor) if row.folder == record.folder]
        for row in moving:
            if isinstance(row, FactRow):
                had_twin = _move_fact(tx, row, folder, actor)
            else:
                had_twin = _move_source(tx, row, folder, row.uri, actor)
            if had_twin and row.id == record.id:  # Moving it back would not undo a merge.
                raise InvalidInputError(f"{folder or '/'} has this already; forget this copy instead")
        follow_moves(tx, [row.id for row in moving])


def move_file(tx: Transaction, source: SourceRow, folder: str, uri: str, actor: Actor) -> None:
    """Give an ingested file another folder, or the uri that it has now."""
    _move_source(tx, source, folder, uri, actor)
    sources.change(tx, source.id, uri=uri)
    follow_moves(tx, [source.id])


def _move_source(tx: Transaction, source: SourceRow, folder: str, uri: str | None, actor: Actor) -> bool:
    """Move a source, and return True if it was merged with a copy in that folder.

    Its old identities stay, so that an import which is run again still knows it.
    """
    if source.redacted:  # With its text gone, its identity in the new folder cannot be worked out.
        folders.add_former_name(tx, folder, source.folder)
    had_twin = False
    for identity in list(_identities_in(tx, source, folder, uri)):
        twin, holder = sources.with_identity(tx, identity), source
        if twin and twin.id != source.id and twin.folder == folder:
            holder, other = _by_precedence(tx, twin, source)
            had_twin |= _merge_sources(tx, other, holder)
        sources.claim_identity(tx, identity, holder.id)
    folders.move_source(tx, source, folder)
    audit.record(tx, actor, "move", source_address(source.id))
    return had_twin


def _identities_in(tx: Transaction, source: SourceRow, folder: str, uri: str | None) -> Iterator[str]:
    """Yield the identities that the source would have, had it been written to this folder."""
    if uri:
        yield identity_of(folder, uri)
    elif not source.redacted:
        known = sources.identities_of(tx, source.id)
        for revision in sources.revisions(tx, source.id):
            text = sources.content(tx, revision.id)
            for ending in possible_times(revision.at, source.kind == "message"):
                parts = (text, source.thread, source.speaker, *ending)
                if identity_of(source.folder, *parts) in known:
                    yield identity_of(folder, *parts)
                    break


def _by_precedence(tx: Transaction, *copies: SourceRow) -> list[SourceRow]:
    """Return copies with the one to keep first: the visible, the more trusted, the fuller, then the later.

    An error with its fix is fuller than one without, and a written diary than an outline.
    """

    def key(source: SourceRow) -> tuple[bool, bool, int, bool, bool, int, str]:
        visibility = source.forgotten_at is None, source.archived_at is None
        fullness = source.stage == categories.FIXED, source.category != categories.OUTLINE
        return *visibility, source.trust, *fullness, sources.latest_revision(tx, source).at, source.id

    return sorted(copies, key=key, reverse=True)


def _merge_sources(tx: Transaction, other: SourceRow, holder: SourceRow) -> bool:
    """Archive one copy as a duplicate of the other, unless either is out of sight. Return whether it did."""
    if are_in_sight := all(row.forgotten_at is None and row.merged_into is None for row in (holder, other)):
        archive.merge(tx, "sources", [other.id], holder.id)
        _pass_on_mark(tx, other, holder)
        history.follow_merged_opener(tx, other.id)
    return are_in_sight


def _pass_on_mark(tx: Transaction, duplicate: lookup.Owner, survivor: lookup.Owner) -> None:
    """Pin or mute a survivor as its duplicate is, unless it has a mark of its own."""
    if (duplicate.pinned_at or duplicate.muted_at) and not (survivor.pinned_at or survivor.muted_at):
        lookup.change(tx, survivor, pinned_at=duplicate.pinned_at, muted_at=duplicate.muted_at)


def share_identity(tx: Transaction, identity: str, actor: Actor, *copies: SourceRow) -> None:
    """Give an identity to one of two sources that were written apart. If they are still alike, merge them."""
    holder, other = _by_precedence(tx, *copies)
    # Mining a turn on a second device is no decision to bring it back.
    if removal.is_mined(other) and other.forgotten_at is not None and holder.forgotten_at is None:
        going = removal.with_dependants(tx, [holder], actor)
        removal.forget_only(tx, [record.id for record in going], other.forget_reason or "", actor)
    texts = {copy.uri or sources.latest_revision(tx, copy).content_hash for copy in copies}
    if (
        len(texts) == 1
        and holder.folder == other.folder
        and not (holder.superseded_by or other.superseded_by)
    ):
        _merge_sources(tx, other, holder)
    sources.claim_identity(tx, identity, holder.id)


def _move_fact(tx: Transaction, fact: FactRow, folder: str, actor: Actor) -> bool:
    """Move a fact, and return True if it was merged with the same fact in that folder."""
    twins = twins_of(tx, fact, folder)
    facts.change(tx, fact.id, folder=folder)
    audit.record(tx, actor, "move", fact_address(fact.id))
    if twins:
        merge_facts(tx, fact, twins[0])
    return bool(twins)


def twins_of(tx: Transaction, fact: FactRow, folder: str) -> list[FactRow]:
    """Return the other facts in a folder that say the same, if both hold."""
    alike = [twin for twin in facts.with_statement(tx, fact.statement_hash, folder) if twin.id != fact.id]
    return [twin for twin in alike if _holds(tx, twin)] if alike and _holds(tx, fact) else []


def merge_facts(tx: Transaction, *twins: FactRow) -> None:
    """Archive one of two facts as a duplicate of the more trusted, or else the later."""
    other, kept = sorted(twins, key=lambda row: (row.trust, row.created_at, row.id))
    archive.merge(tx, "facts", [other.id], kept.id)
    _pass_on_mark(tx, other, kept)


def _holds(tx: Transaction, fact: FactRow) -> bool:
    """True if the fact has not ended, and is not forgotten, archived or outdated."""
    ends = (fact.forgotten_at, fact.archived_at, fact.ended_at, fact.valid_to)
    return all(end is None for end in ends) and not verdicts.outdated_facts(tx, [fact.id], times.now())


def follow_moves(tx: Transaction, owner_ids: Sequence[str]) -> None:
    """Replay the moved records' claims and judge them again, since they now meet other statements."""
    scoping.follow_folders(tx, scopes.with_ids(owner_ids))
    keys = [key for owner_id in owner_ids for key in passages.keys_of_owner(tx, owner_id)]
    folders.move_claims(tx, keys)
    for row in verdicts.touching(tx, keys):
        if not may_end(row["later_folder"], row["folder"]):
            verdicts.remove(tx, [row["key"]], [row["later_key"]])
            edits.follow_verdicts(tx, [row["later_key"]])
    verdicts.enqueue(tx, keys, "move")
    if moved := claims.of_passages(tx, keys):
        rederive(tx, moved, whole_slots=True)


class Placer:
    """Chooses a file's folder, so that one which was ingested before is revised there and not copied.

    `folder` is the one that the caller named, and `default_folder` that of a new file if none is named. With
    `move`, a file that was ingested before goes where a new one would.
    """

    def __init__(self, db: Database, actor: Actor, folder: str, default_folder: str, move: bool) -> None:
        self._is_named, self._top = bool(folder), folder_in(db.scope, check_folder(folder or default_folder))
        with db.read() as tx:  # A copy in another scope is another file.
            self.db = scopes.alone(db, scopes.of_folder(tx, self._top))
        self._actor, self._moves = actor, move

    def place(self, uri: str | None, path: Path | None, subfolder: str = "") -> str:
        """Return the file's folder. `subfolder` is its place beneath the directory that is being ingested.

        A file that was retired and has come back is current again.
        """
        if not uri:
            return self._wanted(subfolder)
        if path and uri == path.resolve().as_uri():
            self._follow_repository(uri, path.resolve())
        folder, to_move = self._choose(uri, subfolder)
        if to_move:
            self._move(to_move, folder, uri)
        with self.db.read() as tx:
            source = sources.with_identity(tx, identity_of(folder, uri))
            is_back = source and source.forgotten_at is None and sources.retired_at(tx, source)
        if source and is_back and may_change(self._actor, source):
            with self.db.write() as tx:
                unretire(tx, source, self._actor)
        return folder

    def would_revise(self, source: SourceRow, subfolder: str) -> bool:
        """True if its file would be written to this record, and not to a copy in another folder."""
        folder, chosen = self._choose(source.uri or "", subfolder)
        with self.db.read() as tx:
            chosen = chosen or sources.with_identity(tx, identity_of(folder, source.uri))
        return chosen is not None and chosen.id == source.id

    def covers(self, folder: str) -> bool:
        """True if a folder is in the one that the caller named, or else in the same project."""
        if self._is_named:
            return f"{folder}/".startswith(f"{self._top}/")
        return share_a_project(folder, self._top)

    def rename(self, source: SourceRow, uri: str, old_subfolder: str, new_subfolder: str) -> None:
        """Give a record the uri of its renamed file. Its folder changes as the file's directory did."""
        folder, old_ending = f"/{source.folder}", f"/{check_folder(old_subfolder)}".rstrip("/")
        if self._is_named:
            folder = self._wanted(new_subfolder)
        elif folder.endswith(old_ending):
            folder = f"{folder.removesuffix(old_ending)}/{new_subfolder}"
        folder = check_folder(folder)
        with self.db.write() as tx:
            move_file(tx, source, folder, uri, self._actor)
            # A later file of the old name is another file.
            sources.keep_only_identity(tx, identity_of(folder, uri), source.id)

    def _wanted(self, subfolder: str) -> str:
        return check_folder(f"{self._top}/{subfolder}")

    def _choose(self, uri: str, subfolder: str) -> tuple[str, SourceRow | None]:
        """Return a file's folder, and the record that has to be moved there first, if any."""
        wanted, subfolder = self._wanted(subfolder), check_folder(subfolder)
        with self.db.read() as tx:
            copies = sources.with_uri(tx, uri)
            erased_outside = not copies and sources.with_identity(tx, identity_of(subfolder, uri))
        live = [copy for copy in copies if copy.forgotten_at is None]
        if self._moves and live and wanted not in [copy.folder for copy in live]:
            return wanted, live[-1]
        if self._is_named:
            return wanted, None
        if erased_outside and erased_outside.redacted:  # Its erasure is known only in that folder.
            return subfolder, None
        held_in = [copy.folder for copy in live or copies]
        if not held_in or wanted in held_in:
            return wanted, None
        return next((folder for folder in held_in if share_a_project(folder, self._top)), held_in[0]), None

    def is_elsewhere(self, place: str) -> bool:
        """True if a file that was ingested before lies outside the project that a new one would go to."""
        return not self._is_named and not share_a_project(place, self._top)

    def _follow_repository(self, uri: str, path: Path) -> None:
        """Give its new uri to a file that was ingested before its repository moved."""
        for former in projects.former_paths(path):
            with self.db.read() as tx:
                copies = [] if sources.with_uri(tx, uri) else sources.with_uri(tx, former.as_uri())
            for copy in copies:
                self._move(copy, copy.folder, uri)

    def _move(self, source: sources.SourceRow, folder: str, uri: str) -> None:
        if may_change(self._actor, source):
            with self.db.write() as tx:
                move_file(tx, source, folder, uri, self._actor)
