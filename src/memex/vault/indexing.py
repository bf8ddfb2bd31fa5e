"""Bring a vault's index up to date with its files, which are only ever read."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import digest
from memex.domain.records import Progress
from memex.storage import passages, sources, vaults
from memex.storage.database import Database, Transaction
from memex.storage.vaults import FileRow, VaultRow
from memex.vault import reading, storing
from memex.vault.paths import is_note, name_of
from memex.vault.reading import Parsed
from memex.vault.surveying import UNSURE, Survey

_BATCH_SIZE = 256
# A folder that has lost this many notes and is now empty is probably a drive that is not mounted.
_MIN_LOST_FOR_UNMOUNTED = 20

log = logging.getLogger(__name__)


class _Change(NamedTuple):
    """A file to write to the index.

    `before` is its row until now, at another path if it moved. `note` is set only if its text is new.
    """

    row: FileRow
    before: FileRow | None
    note: Parsed | None = None


class Indexer:
    """One pass over the files that differ from the index. The caller holds the vault's lock."""

    def __init__(self, db: Database, vault: VaultRow, listing: Survey, moves: Mapping[str, str]) -> None:
        """Find the files that have changed or gone.

        `moves` gives the old path of each file that is known to have moved, even if its text changed.
        """
        self._db, self._vault, self._listing, self._moves = db, vault, listing, moves
        self._stamps = listing.stamps()
        with db.read() as tx:
            known = vaults.stamps(tx, vault.id)
            unlisted = tuple(listing.unlisted)
            gone = [path for path in known if path not in self._stamps and not path.startswith(unlisted)]
            self._gone = {row.path: row for row in vaults.files_at(tx, vault.id, gone)}
        if not listing.found and len(gone) >= _MIN_LOST_FOR_UNMOUNTED:
            raise NotFoundError(
                f"the vault {vault.path} is suddenly empty; mount its drive, or run: memex vault remove PATH"
            )
        self._gone_by_text: dict[str | None, list[str]] = {}
        for row in self._gone.values():
            self._gone_by_text.setdefault(row.content_hash, []).append(row.path)
        changed = (
            path for path, stamp in self._stamps.items() if stamp == UNSURE or known.get(path) != stamp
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
            text = reading.read_text(Path(self._vault.path, path), path)
        except (InvalidInputError, NotFoundError) as error:
            return _Change(replace(row, problem=f"{error} (not indexed)"), before)
        row.content_hash = digest(text)
        if before and before.content_hash == row.content_hash:
            return _Change(replace(before, stamp=row.stamp), before)
        before = before or self._moved_here(row)
        row.source_id = before.source_id if before else None
        return _Change(row, before, reading.parse(path, text, self._passages_of(row.source_id)))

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
        writer, names = storing.NoteWriter(tx, self._vault), set()
        for row, before, note in batch:
            if before and row.source_id != before.source_id:
                storing.drop(tx, before)
            elif before:
                vaults.remove_file(tx, before)
            if note:
                writer.write(row, note, at=self._listing.found[row.path][0] // 1000)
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
        vaults.note_changed_names(tx, self._vault.id, names)
        writer.finish()

    def _clean_up(self) -> bool:
        """Drop a batch of the files that have gone, then resolve a batch of links.

        Return whether more remain.
        """
        vault_id = self._vault.id
        with self._db.write() as tx:
            dropped = [self._gone.popitem()[1] for _ in range(min(len(self._gone), _BATCH_SIZE))]
            for row in dropped:
                storing.drop(tx, row)
            vaults.note_changed_names(tx, vault_id, {row.name for row in dropped})
            unresolved = [] if self._gone else vaults.take_unresolved(tx, vault_id, _BATCH_SIZE)
            storing.resolve_links(tx, vault_id, unresolved)
            more = bool(self._gone) or len(unresolved) == _BATCH_SIZE
            is_current = not more and UNSURE not in self._stamps.values()
            vaults.change(tx, vault_id, fingerprint=self._listing.fingerprint if is_current else "")
        return more
