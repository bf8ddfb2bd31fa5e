"""Replacing a damaged database file with what can be salvaged from it and from its backups."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import apsw

from memex.api import backups as rolling
from memex.domain import times
from memex.domain.errors import MemexError, StorageError, one_line
from memex.domain.reports import Check
from memex.domain.vocabulary import Actor
from memex.storage import audit, properties, refusals, tokens, vectors
from memex.storage.database import Transaction
from memex.storage.library import Library
from memex.storage.refusals import DamagedError
from memex.storage.sqlite import backups, migrations, places, salvage
from memex.storage.sqlite.library import SqliteLibrary, install

if TYPE_CHECKING:
    from memex.ingest.recovering import Recovery

CONTROL = "Control database"


def replace_damaged(library: SqliteLibrary, kb_id: str, default_model: str, actor: Actor) -> str:
    """Salvage a knowledge base's file, and return what became of its records. The damaged file is kept."""
    from memex.ingest import recovering  # It loads NumPy.

    path = library.path(library.require(kb_id))
    folder = path.parents[1]
    with (
        _repair_errors(path),
        rolling.locked(folder),
        salvage.set_aside(path) as kept,
        _scratch_folder(path) as scratch,
    ):
        with salvage.salvaged(kept, migrations.KNOWLEDGE_BASE, scratch / "new.db") as work:
            tx = work.tx
            salvage.fill_in(
                work, _backups_for(library, path, properties.get_all(tx).get("created_at")), scratch
            )
            _complete_properties(tx, default_model)
            rebuilt = recovering.rebuild_rows(tx, work.remnants)
            salvage.drop_orphans(tx)
            recovering.reconcile(tx, "passages" in work.damaged_tables, backups.forgotten(path), actor)
            recovery = recovering.count(tx, rebuilt, work.remnants)
            audit.record(tx, actor, "repair", "database")
        install(scratch / "new.db", path)
        places.drop_index(folder, kb_id)
        backups.note_damage(path, False)
    return _recovery_summary(recovery, work.used_backup, _keep_unless_empty(kept))


def check_control(library: Library, repair: bool) -> list[Check]:
    """Check, and if asked salvage, the file that holds the tokens and the knowledge bases' history.

    There is a finding only if it is damaged or empty.
    """
    if not isinstance(library, SqliteLibrary) or not (path := library.control_path).exists():
        return []
    try:
        if not path.stat().st_size:
            raise refusals.emptied(path)
        with closing(library.open_control()) as control:
            if control.damage():
                raise refusals.damaged(path)
        return []
    except DamagedError as error:
        if not repair:
            return [Check(CONTROL, "problem", str(error))]
    except MemexError as error:
        return [] if library.read_only else [Check(CONTROL, "problem", str(error))]
    # No backup fills this one in, since that could revive a token that was revoked.
    with _repair_errors(path), salvage.set_aside(path) as kept, _scratch_folder(path) as scratch:
        with salvage.salvaged(kept, migrations.CONTROL, scratch / "new.db") as work:
            saved = len(tokens.newest(work.tx))
        install(scratch / "new.db", path)
    _keep_unless_empty(kept)
    return [
        Check(CONTROL, "repaired", f"tokens saved: {saved:,}; make any other again with: memex token create")
    ]


def _backups_for(library: SqliteLibrary, path: Path, created_at: str | None) -> list[Path]:
    """Return the backups of this very knowledge base, newest first. An earlier one may have had its id."""
    found = [backup.file for backup in backups.rolling(path)] + migrations.backups_of(path)
    found += backups.made_by_hand(path.parents[1], path.stem, created_at, library.ids())
    if created_at:
        found = [file for file in found if backups.creation_time(file) == created_at]
    else:
        made_at = library.made_at(path.stem) or 0
        found = [file for file in found if backups.taken_at(file) >= made_at]
    return sorted(found, key=backups.taken_at, reverse=True)


def _complete_properties(tx: Transaction, default_model: str) -> None:
    """Supply the properties that every knowledge base needs, if they were lost."""
    model = vectors.last_model(tx) or default_model
    properties.put(tx, **{"model": model, "created_at": str(times.now())} | properties.get_all(tx))


def _recovery_summary(recovery: "Recovery", backup: Path | None, kept: Path | None) -> str:
    parts = [f"records saved: {recovery.saved:,}", f"known to be lost: {recovery.lost:,}"]
    if recovery.partial:
        parts.append(f"saved without details such as a title or metadata: {recovery.partial:,}")
    if backup:
        parts.append(f"filled in from the backup of {times.rfc3339(backups.taken_at(backup))}")
    if kept:
        parts.append(f"the damaged file is kept as {kept}")
    else:
        parts.append(
            "the file was empty, so " + ("what came later is lost" if backup else "all that it held is lost")
        )
    return "; ".join(parts)


def _keep_unless_empty(kept: Path) -> Path | None:
    """Return the path of the damaged copy, or delete it if it is empty and has no write-ahead log."""
    if kept.stat().st_size or kept.with_name(f"{kept.name}-wal").exists():
        return kept
    kept.unlink()
    return None


@contextmanager
def _scratch_folder(database: Path) -> Iterator[Path]:
    """Yield a temporary folder on the database's disk. If a kill leaves it, `backups.locked` removes it."""
    with tempfile.TemporaryDirectory(".partial", ".memex-", backups.file_for(database, "").parent) as folder:
        yield Path(folder)


@contextmanager
def _repair_errors(path: Path) -> Iterator[None]:
    """Turn an error of the disk or of SQLite into a `StorageError` that names the file."""
    try:
        yield
    except (OSError, apsw.Error) as error:
        raise StorageError(
            f"the repair of {path} failed, and left it as it was: {one_line(error)}"
        ) from error
