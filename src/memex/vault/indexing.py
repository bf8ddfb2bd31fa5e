"""Bring a vault's index up to date with its files, which are only ever read.

A note is stored as a source. The file is the truth, so it has one revision, which is overwritten.
"""

import json
import logging
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import USER, digest, new_id, source_address
from memex.domain.records import Progress
from memex.ingest.own_dates import own_time
from memex.ingest.writer import WriteBatch, known_vectors, remove_passages
from memex.storage.curation import reviews
from memex.storage.database import Database, Transaction
from memex.storage.files import vaults
from memex.storage.files.vaults import FileRow, VaultRow
from memex.storage.records import erasures, links, passages, sources
from memex.storage.records.sources import RevisionRow, SourceRow
from memex.text.markdown import read_properties
from memex.text.tokens import one_line_preview
from memex.vault import logseq, scan
from memex.vault.links import folder_of, is_note, name_of, resolver_for
from memex.vault.scan import UNSURE_STAMP, ParsedNote, VaultScan

_CHANNEL = "vault"


class NoteWriter:
    """Writes notes in one transaction. `finish` adds their passages and jobs."""

    def __init__(self, tx: Transaction, vault: VaultRow) -> None:
        self._tx, self._vault = tx, vault
        self._batch = WriteBatch()

    def write(self, row: FileRow, note: ParsedNote, at: int) -> None:
        """Store a note. One that was stored before keeps its address, and its unchanged passages' vectors."""
        tx, kept = self._tx, {}
        place = {"uri": row.path, "folder": folder_of(row.path)}
        if source := sources.get(tx, row.source_id) if row.source_id else None:
            kept = known_vectors(tx, source.id)
            self._batch.drop_findings(tx, source.id)
            _clear_index(tx, source.id)
            sources.change(tx, source.id, superseded_by=None, **place)
        else:
            source = self._create(**place)
        revision = RevisionRow(
            id=source.revision_id,
            source_id=source.id,
            number=1,
            at=at,
            created_at=times.now(),
            title=note.title,
            version=None,
            context=None,
            content_hash=row.content_hash or "",
            preview=one_line_preview(note.text),
            trust=source.trust,
            in_bulk=True,
        )
        self._batch.add_revision(
            tx, revision, note.text, note.tags, note.passages, overwrite=True, known_vectors=kept
        )
        own = [(name, name_of(name)) for name in note.names]
        vaults.mark_unresolved(tx, row.vault_id, {*vaults.own_names(tx, [source.id]), *dict(own).values()})
        vaults.set_targets(tx, source.id, [(target, name_of(target)) for target in note.targets], own)
        listed = {"aliases": json.dumps(note.aliases), "tags": json.dumps(note.tags)}
        vaults.put_file(tx, replace(row, source_id=source.id, problem=note.problem, **listed))

    def finish(self) -> None:
        self._batch.store_passages(self._tx)
        # Every process sees the graph, so a vault that only this one has named stays out of it.
        self._batch.enqueue(self._tx, _CHANNEL, with_llm=False, with_graph=bool(self._vault.attached))

    def _create(self, uri: str, folder: str) -> SourceRow:
        source = SourceRow(
            id=new_id(),
            kind="note",
            uri=uri,
            folder=folder,
            vault_id=self._vault.id,
            speaker=None,
            thread=None,
            library=None,
            origin=None,
            trust=USER,
            revision_id=new_id(),
            created_at=times.now(),
            expires_at=None,
            metadata=vaults.note_metadata(self._vault.path),
        )
        sources.add(self._tx, source)
        return source


def drop(tx: Transaction, row: FileRow) -> None:
    """Remove a file from the index. Facts that cited it stay, since it may only have moved."""
    vaults.remove_file(tx, row)
    if row.source_id:
        _clear_index(tx, row.source_id)
        vaults.mark_unresolved(tx, row.vault_id, vaults.own_names(tx, [row.source_id]))
        vaults.set_targets(tx, row.source_id, [])
        links.remove_touching(tx, source_address(row.source_id))
        reviews.close_all(tx, source_address(row.source_id))
        sources.delete(tx, row.source_id)
        erasures.mark_unscrubbed(tx, [row.source_id])


def resolve_links(tx: Transaction, vault_id: str, source_ids: list[str]) -> None:
    """Resolve these notes' links against the vault's files, and store them as edges."""
    targets = vaults.targets_of(tx, source_ids)
    resolver, named = resolver_for(tx, vault_id, chain.from_iterable(targets.values()))
    source_at = {row.path: row.source_id for row in named}
    edges = [
        (source_address(row.source_id), source_address(other))
        for row in vaults.files_of(tx, source_ids)
        if row.source_id
        for target in dict.fromkeys(targets.get(row.source_id, ()))
        for path in resolver.resolve(target, row.path)
        if (other := source_at[path]) and other != row.source_id
    ]
    links.replace_from(tx, list(map(source_address, source_ids)), links.WIKILINK, edges)


def _clear_index(tx: Transaction, source_id: str) -> None:
    remove_passages(tx, source_id)
    sources.remove_tags(tx, source_id)
    links.replace_from(tx, [source_address(source_id)], links.WIKILINK, [])


_BATCH_SIZE = 256

log = logging.getLogger(__name__)


class _Change(NamedTuple):
    """A file to write to the index.

    `before` is its row until now, at another path if it moved. `note` and `at` are set only for a new text.
    """

    row: FileRow
    before: FileRow | None
    note: ParsedNote | None = None
    at: int = 0


class Indexer:
    """One pass over the files that differ from the index. The caller holds the vault's lock."""

    def __init__(self, db: Database, vault: VaultRow, listing: VaultScan, moves: Mapping[str, str]) -> None:
        """Find the files that have changed or gone.

        `moves` gives the old path of each file that is known to have moved, even if its text changed.
        """
        self._db, self._vault, self._listing, self._moves = db, vault, listing, moves
        self._stamps, self._journal_title = listing.stamps(), logseq.journal_title_format(vault.path)
        with db.read() as tx:
            known = vaults.stamps(tx, vault.id)
            unlisted = tuple(listing.unlisted)
            gone = [path for path in known if path not in self._stamps and not path.startswith(unlisted)]
            self._gone = {row.path: row for row in vaults.files_at(tx, vault.id, gone)}
        if not listing.found and len(gone) >= limits.MIN_LOST_FOR_UNMOUNTED:
            raise NotFoundError(
                f"the vault {vault.path} is suddenly empty; mount its drive, or run: memex vault remove PATH"
            )
        self._gone_by_text: dict[str | None, list[str]] = {}
        for row in self._gone.values():
            self._gone_by_text.setdefault(row.content_hash, []).append(row.path)
        changed = (
            path for path, stamp in self._stamps.items() if stamp == UNSURE_STAMP or known.get(path) != stamp
        )
        self._changed = sorted(changed, key=lambda path: (self._size(path) > limits.MIB, path))

    def run(self, deadline: float, progress: Progress) -> bool:
        """Index the changes, and return False if the time ran out first.

        Each batch is committed, so the next pass goes on from there.
        """
        for problem in self._listing.problems:
            log.warning("%s", problem)
        done = 0
        for batch in self._batches(deadline):
            with self._db.write() as tx:
                self._write(tx, batch)
            done += len(batch)
            if len(self._changed) > _BATCH_SIZE:
                progress("Reading notes", done, len(self._changed))
        if done < len(self._changed):
            return False
        while self._clean_up():
            if time.monotonic() > deadline:
                return False
        return True

    def _batches(self, deadline: float) -> Iterator[list[_Change]]:
        """Read the changed files in batches until the deadline. With one, large files are left for later."""
        batch: list[_Change] = []
        size = 0
        for path in self._changed:
            if self._size(path) > limits.MIB and deadline < math.inf:  # It could overrun the deadline.
                break
            batch.append(self._read(path))
            size += self._size(path)
            if time.monotonic() > deadline:
                break
            if len(batch) == _BATCH_SIZE or size >= limits.MIB:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _size(self, path: str) -> int:
        return signature[-1] if (signature := self._listing.found[path]) else 0

    def _read(self, path: str) -> _Change:
        """Read one file, and parse it if its text is new. A file that cannot be read gets a `problem`."""
        row = FileRow(vault_id=self._vault.id, path=path, name=name_of(path), stamp=self._stamps[path])
        if not is_note(path):
            return _Change(row, None)
        with self._db.read() as tx:
            before = next(iter(vaults.files_at(tx, row.vault_id, [path])), None)
        try:
            text = scan.read_text(Path(self._vault.path, path), path)
        except (InvalidInputError, NotFoundError) as error:
            return _Change(replace(row, problem=f"{error} (not indexed)"), before)
        row.content_hash = digest(text)
        at = own_time(text, Path(self._vault.path, path))
        if before and before.content_hash == row.content_hash and self._is_indexed(before, text, at):
            return _Change(replace(before, stamp=row.stamp), before)
        before = before or self._moved_here(row)
        row.source_id = before.source_id if before else None
        if at is None:
            at = times.from_instant(self._listing.found[path][0] // 1000)
        earlier = self._passages_of(row.source_id)
        return _Change(row, before, scan.parse_note(path, text, earlier, self._journal_title), at)

    def _is_indexed(self, row: FileRow, text: str, at: int | None) -> bool:
        """False if a note gives itself a time, title or name that its index lacks, as after an upgrade."""
        if row.source_id is None:
            return True
        properties = read_properties(text)
        names = set(map(name_of, logseq.other_names(row.path, properties, self._journal_title)))
        with self._db.read() as tx:
            return names == set(vaults.own_names(tx, [row.source_id])) and any(
                revision.title == scan.note_title(row.path, properties) and at in (None, revision.at)
                for revision in sources.revisions(tx, row.source_id)
            )

    def _moved_here(self, row: FileRow) -> FileRow | None:
        """Return the old row of a file that moved here: a known move, or a lost file of the same text."""
        same_text = self._gone_by_text.get(row.content_hash, [])
        for path in (self._moves.get(row.path), *sorted(same_text, key=lambda old: name_of(old) != row.name)):
            if path in self._gone:
                return self._gone.pop(path)
        return None

    def _passages_of(self, source_id: str | None) -> list[str]:
        """Return the texts of a note's passages, as last indexed."""
        if source_id is None:
            return []
        with self._db.read() as tx:
            source = sources.get(tx, source_id)
            return (
                [passage.text for passage in passages.of_revision(tx, source.revision_id)] if source else []
            )

    def _write(self, tx: Transaction, batch: list[_Change]) -> None:
        """Store a batch, and record the names that came or went, so that links to them are resolved again."""
        vaults.change(tx, self._vault.id, fingerprint="")
        writer, names = NoteWriter(tx, self._vault), set()
        for row, before, note, at in batch:
            if before and row.source_id != before.source_id:
                drop(tx, before)
            elif before:
                vaults.remove_file(tx, before)
            if note:
                writer.write(row, note, at)
            else:
                vaults.put_file(tx, row)
            if (
                not before
                or (before.path, before.source_id) != (row.path, row.source_id)
                or not before.source_id
            ):
                names |= {row.name, (before or row).name}
            problem = note.problem if note else row.problem
            if problem and problem != (before and before.problem):
                log.warning("%s", problem)
        vaults.mark_unresolved(tx, self._vault.id, names)
        writer.finish()

    def _clean_up(self) -> bool:
        """Drop a batch of the files that have gone, then resolve a batch of links.

        Return whether more remain.
        """
        vault_id = self._vault.id
        with self._db.write() as tx:
            dropped = [self._gone.popitem()[1] for _ in range(min(len(self._gone), _BATCH_SIZE))]
            for row in dropped:
                drop(tx, row)
            vaults.mark_unresolved(tx, vault_id, {row.name for row in dropped})
            unresolved = [] if self._gone else vaults.take_unresolved(tx, vault_id, _BATCH_SIZE)
            resolve_links(tx, vault_id, unresolved)
            more = bool(self._gone) or len(unresolved) == _BATCH_SIZE
            is_current = not more and UNSURE_STAMP not in self._stamps.values()
            vaults.change(tx, vault_id, fingerprint=self._listing.fingerprint if is_current else "")
        return more
