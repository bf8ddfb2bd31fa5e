"""Rolling backups, and removing erased text from them, from the trash and from the database's free space.

A separate process takes the backups, so that no caller waits. It also finishes any erasing that was put off.
"""

import logging
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from memex.domain import limits, times
from memex.domain.deferred import Deferred
from memex.domain.errors import MemexError, StorageError
from memex.domain.names import Actor
from memex.domain.reports import Check
from memex.runtime.context import Context
from memex.storage import durable, properties, scopes
from memex.storage.database import Database
from memex.storage.files import vaults
from memex.storage.operations import audit
from memex.storage.records import erasures
from memex.storage.records.erasures import Erasure
from memex.storage.sqlite import backups, database, paths
from memex.storage.sqlite.database import SqliteDatabase

if TYPE_CHECKING:
    from memex.ingest import removal
    from memex.vault import indexing
else:
    removal = Deferred("ingest.removal")
    indexing = Deferred("vault.indexing")

CHANNEL = "backup"
HOUR = times.DAY // 24
# A knowledge base is backed up once it is this old, and the work is never started more often.
MIN_SECONDS_APART = 300
MAX_HOURLY_BYTES = 64 * limits.MIB
# A burst is at least this many new passages, and at least a quarter of those that came before.
MIN_BURST = 50


def claim_attempt(context: Context) -> bool:
    """Return True if the backup process should start now, and note the attempt to hold off others."""
    if context.db.read_only or context.channel == CHANNEL:
        return False
    attempt = backups.file_for(_database_file(context), backups.ATTEMPT)
    if attempt.exists() and abs(time.time() - attempt.stat().st_mtime) < MIN_SECONDS_APART:
        return False
    with context.db.read() as tx:
        has_erasing_left = bool(erasures.unscrubbed(tx))
    if not (has_erasing_left or is_due(context, after_burst=context.channel != "python")):
        return False
    backups.new_file_for(_database_file(context), backups.ATTEMPT).touch(mode=0o600)
    return True


def is_due(context: Context, after_burst: bool = True) -> bool:
    """Return whether there are changes, and the last backup is old or lacks a burst of new text.

    A burst counts only if `after_burst`. It does not for a Python program, which may be about to move or
    remove its folder.
    """
    if not context.db.file or not _is_within_size_limit(context):
        return False
    with context.db.read() as tx:
        changed_at, written = audit.last_time(tx), properties.counter(tx, "passage_keys")
        created_at = int(properties.get_all(tx)["created_at"])
    # Backups of an earlier knowledge base with this id do not count.
    taken = [backup for backup in backups.rolling(context.db.file) if backup.taken_at > created_at]
    since, backed_up = (taken[-1].taken_at, taken[-1].passages_written) if taken else (created_at, 0)
    if not written or (taken and changed_at <= since):
        return False
    if after_burst and written - backed_up >= max(MIN_BURST, backed_up // 4):
        return True
    interval = HOUR if context.db.size_in_bytes() <= MAX_HOURLY_BYTES else times.DAY
    return times.now() - since > (interval if taken else MIN_SECONDS_APART * 1_000_000)


def take(context: Context) -> Path:
    """Take a rolling backup now. A damaged file is not copied, so it never pushes out a sound backup."""
    database = _database_file(context)
    with locked(context.settings.db_folder):
        context.db.require_sound()
        if shutil.disk_usage(database).free < 2 * context.db.size_in_bytes():
            raise StorageError(f"the disk is too full to back up {database}; free some space")
        with context.db.read() as tx:
            written = properties.counter(tx, "passage_keys")
        target = backups.new_file_for(database, f"rolling-{backups.timestamp()}-{written}")
        with durable.replacing(target, private=True) as draft:
            context.db.copy_to(draft)
        durable.flush(target.parent)
        backups.thin_out(database, context.settings.backup_mib * limits.MIB)
    return target


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the lock on the copies, so that a backup under way cannot bring back what is being erased."""
    from filelock import FileLock

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "locks").mkdir(mode=0o700, exist_ok=True)
    with FileLock(folder / "locks" / "backups.lock"):
        # Remove the partial copies of a process that was killed.
        for pattern in ("kb/backups/.memex-*.partial*", "backups/.memex-*.partial*"):
            for leftover in folder.glob(pattern):
                if leftover.is_dir():
                    shutil.rmtree(leftover)
                else:
                    leftover.unlink(missing_ok=True)
        yield


def checks(context: Context) -> Iterator[Check]:
    """Say when the last rolling backup was taken, or why there is none. PostgreSQL has tools of its own."""
    if not context.db.file:
        return
    if not context.settings.backup_mib:
        yield Check("Backups", "note", f"switched off by {context.settings.origins['backup_mib']}")
    elif not _is_within_size_limit(context):
        yield Check(
            "Backups", "note", "none are taken, since the database has outgrown the setting backup_mib"
        )
    elif taken := backups.rolling(context.db.file):
        last = taken[-1]
        yield Check(
            "Backups", "ok", f"the last is of {times.local_time(last.taken_at)}, in {last.file.parent}"
        )
    else:
        yield Check("Backups", "ok", "none yet; Memex takes them by itself as you use it")


def _is_within_size_limit(context: Context) -> bool:
    return context.db.size_in_bytes() <= context.settings.backup_mib * limits.MIB


def _database_file(context: Context) -> Path:
    """Return the database's file, or for PostgreSQL the name under which the notes on it are kept."""
    return context.db.file or context.settings.db_folder / "kb" / f"{context.kb_id}.db"


# A larger file takes too long to rewrite for a caller who only came to search.
MAX_BYTES_AT_ONCE = 16 * limits.MIB

log = logging.getLogger(__name__)


def finish_erasing(context: Context) -> None:
    """Scrub the database and every copy that Memex keeps, if anything has been erased since the last time."""
    context = context.whole
    with context.db.read() as tx:
        record_ids, created_at = erasures.unscrubbed(tx), properties.get_all(tx)["created_at"]
        if not record_ids:
            return
        erased = [erasure for erasure in erasures.get_all(tx) if erasure.record_id in record_ids]
    try:
        with locked(context.settings.db_folder):
            paths.drop_call_notes(context.settings.db_folder, context.kb_id)
            paths.drop_index(context.settings.db_folder, context.kb_id)
            failures = _Copies(context, record_ids, erased).erase_in_all(created_at)
            context.db.scrub()
    except (StorageError, OSError) as error:
        raise StorageError(
            f"the text is gone from every table, but may remain in free space or a backup ({error}); "
            "Memex tries again by itself"
        ) from error
    with context.db.write() as tx:
        erasures.mark_scrubbed(tx, record_ids)
    if failures:
        raise StorageError(f"the text is erased, but a copy may still hold it, so delete that: {failures[0]}")


def finish_erasing_if_quick(context: Context) -> None:
    """Finish the erasing of notes that have left a vault, if the database is small.

    Otherwise, or if it fails, the backup process does it later.
    """
    if context.db.size_in_bytes() <= MAX_BYTES_AT_ONCE:
        with suppress(StorageError):
            finish_erasing(context)


class _Copies:
    """The backups and trashed copies of a knowledge base, and the records to erase from them."""

    def __init__(self, context: Context, record_ids: Collection[str], erased: list[Erasure]) -> None:
        self._context, self._record_ids, self._erased = context, record_ids, erased
        self._failures: list[str] = []

    def erase_in_all(self, created_at: str) -> list[str]:
        """Erase the records in every copy, and return the errors of the copies that could not be changed."""
        context, folder = self._context, self._context.settings.db_folder
        for schema in context.library.trashed_schemas(context.kb_id):
            _erase_in_copy(schema, self._record_ids, self._erased, context.actor("user"))
        if context.db.file:
            self._erase_in_backups_of(context.db.file)
        by_hand = backups.made_by_hand(folder, context.kb_id, created_at, context.library.ids())
        for file in (*by_hand, *backups.in_trash(folder, context.kb_id, created_at)):
            try:
                self._erase_in_file(file)
            except MemexError as error:
                if backups.mentions_any(file, self._record_ids):
                    self._failures.append(str(error))
            self._erase_in_backups_of(file)
        return self._failures

    def _erase_in_backups_of(self, database: Path) -> None:
        for backup in backups.rolling(database):
            try:
                self._erase_in_file(backup.file)
            except MemexError:
                self._delete_if_it_holds_any(backup.file)
        # These keep the file exactly as it was before an upgrade or repair, so they are never edited.
        for copy in backups.files_of(database, "(format|damaged)-.*"):
            self._delete_if_it_holds_any(copy)

    def _erase_in_file(self, file: Path) -> None:
        found = backups.format_of(file)
        is_current = found == len(database.KNOWLEDGE_BASE.steps)
        if not is_current and not backups.mentions_any(file, self._record_ids):
            return  # Opening it would upgrade it for nothing.
        try:
            with closing(SqliteDatabase(file, database.KNOWLEDGE_BASE)) as copy:
                _erase_in_copy(copy, self._record_ids, self._erased, self._context.actor("user"))
        finally:
            backups.file_for(file, f"format-{found}").unlink(missing_ok=True)  # Left by the upgrade.

    def _delete_if_it_holds_any(self, copy: Path) -> None:
        if backups.mentions_any(copy, self._record_ids):
            copy.unlink()
            log.warning("deleted the copy %s, which held what was erased", copy)


def _erase_in_copy(copy: Database, record_ids: Collection[str], erased: list[Erasure], actor: Actor) -> None:
    """Apply the erasures to one copy, and scrub its free space if that changed anything."""
    with copy.write() as tx:
        had_logs = removal.clear_logs(tx)
        removal.apply_erasures(tx, erased, actor, is_final=True)
        had_logs |= scopes.drop_logs_of_emptied(tx)
        for note in vaults.files_of(tx, record_ids):
            indexing.drop(tx, note)
            vaults.change(tx, note.vault_id, fingerprint="")
        gone = erasures.unscrubbed(tx)
        erasures.mark_scrubbed(tx, gone)
    if gone or had_logs:
        copy.scrub()
