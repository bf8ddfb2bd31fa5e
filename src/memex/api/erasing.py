"""Removing erased text from the places outside the tables: free space, backups and the trash."""

import logging
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from memex.api import backups as rolling
from memex.api.context import Context
from memex.domain import limits
from memex.domain.errors import MemexError, StorageError
from memex.domain.vocabulary import Actor
from memex.ingest import retiring
from memex.storage import erasures, properties, vaults
from memex.storage.database import Database
from memex.storage.erasures import Erasure
from memex.storage.sqlite import backups, migrations, places
from memex.storage.sqlite.database import SqliteDatabase
from memex.vault import storing

# A larger file takes too long to rewrite for a caller who only came to search.
MAX_BYTES_AT_ONCE = 16 * limits.MIB

log = logging.getLogger(__name__)


def finish(context: Context) -> None:
    """Scrub the database and every copy that Memex keeps, if anything has been erased since the last time."""
    with context.db.read() as tx:
        record_ids, created_at = erasures.unscrubbed(tx), properties.get_all(tx)["created_at"]
        if not record_ids:
            return
        erased = [erasure for erasure in erasures.get_all(tx) if erasure.record_id in record_ids]
    try:
        with rolling.locked(context.settings.db_folder):
            places.drop_call_notes(context.settings.db_folder, context.kb_id)
            places.drop_index(context.settings.db_folder, context.kb_id)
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


def finish_if_quick(context: Context) -> None:
    """Finish the erasing of notes that have left a vault, if the database is small.

    Otherwise, or if it fails, the backup process does it later.
    """
    if context.db.size_in_bytes() <= MAX_BYTES_AT_ONCE:
        with suppress(StorageError):
            finish(context)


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
        is_current = found == len(migrations.KNOWLEDGE_BASE.steps)
        if not is_current and not backups.mentions_any(file, self._record_ids):
            return  # Opening it would upgrade it for nothing.
        try:
            with closing(SqliteDatabase(file, migrations.KNOWLEDGE_BASE)) as copy:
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
        had_logs = retiring.clear_logs(tx)
        retiring.apply_erasures(tx, erased, actor)
        for note in vaults.files_of(tx, record_ids):
            storing.drop(tx, note)
            vaults.change(tx, note.vault_id, fingerprint="")
        gone = erasures.unscrubbed(tx)
        erasures.mark_scrubbed(tx, gone)
    if gone or had_logs:
        copy.scrub()
