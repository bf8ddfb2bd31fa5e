"""Rolling backups: when one is due, and taking it. A separate process does that, so no caller waits."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memex.api.context import Context
from memex.domain import limits, times
from memex.domain.errors import StorageError
from memex.domain.reports import Check
from memex.storage import audit, durable, erasures, properties
from memex.storage.sqlite import backups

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
        yield Check("Backups", "ok", f"the last is of {times.rfc3339(last.taken_at)}, in {last.file.parent}")
    else:
        yield Check("Backups", "ok", "none yet; Memex takes them by itself as you use it")


def _is_within_size_limit(context: Context) -> bool:
    return context.db.size_in_bytes() <= context.settings.backup_mib * limits.MIB


def _database_file(context: Context) -> Path:
    """Return the database's file, or for PostgreSQL the name under which the notes on it are kept."""
    return context.db.file or context.settings.db_folder / "kb" / f"{context.kb_id}.db"
