"""Exporting a knowledge base as one file or as a vault, importing such a file, and backing up by hand."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from memex.api import backups, erasing, freshness
from memex.api.context import Context
from memex.domain import times
from memex.domain.errors import InvalidInputError
from memex.domain.records import Imported
from memex.domain.vaults import Exported
from memex.domain.vocabulary import Actor, choose
from memex.storage import durable, properties, vaults
from memex.storage.sqlite import staging
from memex.transfer import export_file, merging, vetting
from memex.vault import attaching, publishing
from memex.vault.exporting import Exporter

MAX_MARK_OFFSET = 8192


def export(context: Context, path: str | os.PathLike[str], form: str) -> Exported:
    """Write the knowledge base as JSON Lines or as a vault. No file but an earlier export is overwritten."""
    target = Path(attaching.real_path(path))
    if choose("format", form, ("jsonl", "markdown")) == "markdown":
        return _export_vault(context, target)
    if target.is_dir():
        raise InvalidInputError(f"{target} is a folder; name a file, or ask for the format markdown")
    if target.exists() and target.stat().st_size:
        with target.open("rb") as present:
            if not export_file.is_export(present):
                raise InvalidInputError(f"{target} exists and is no Memex export; name another file")
    freshness.sync_vaults(context)
    with _writing_atomically(target) as draft, draft.open("wb") as out, context.db.read() as tx:
        rows = export_file.write(tx, out)
    return Exported(path=str(target), written=rows, unchanged=0, removed=0)


def write_page(path: Path, page: str, mark: str) -> None:
    """Write an HTML page that only its owner can read.

    It replaces only an earlier page, which is recognised by `mark` near its start.
    """
    target = Path(attaching.real_path(path))
    if target.is_dir():
        raise InvalidInputError(f"{target} is a folder; name a file")
    with _writing_atomically(target) as draft:
        if target.exists():
            with target.open(encoding="utf-8", errors="replace") as present:
                if (opening := present.read(MAX_MARK_OFFSET)) and mark not in opening:
                    raise InvalidInputError(f"{target} exists and is no page of Memex's; name another file")
        draft.write_text(page, "utf-8")


def import_export(context: Context, file: IO[bytes], name: str, actor: Actor) -> Imported:
    """Merge an export into the knowledge base. The whole file is checked before anything is written."""
    reader, folder = export_file.Reader(file, name), context.settings.db_folder
    rows = vetting.vetted(reader.rows(), actor, not context.permissions.local_paths)
    with staging.staged(reader.version, rows, folder) as staged:
        merged = merging.merge(context.db, staged, reader.unextracted, actor)
    erasing.finish(context)
    warning = (
        f"erased {merged.erased:,} that had been erased where the export was made" if merged.erased else None
    )
    return Imported(
        added=merged.added, revised=merged.revised, unchanged=merged.unchanged, pending=0, warning=warning
    )


def back_up(context: Context, path: str | os.PathLike[str] | None) -> Path:
    """Copy the database to a new file, or into a folder, and return the copy's path."""
    target = Path(attaching.real_path(path or context.settings.db_folder / "backups"))
    if not path:
        target.mkdir(mode=0o700, exist_ok=True)
    if target.is_dir():
        target /= f"{context.kb_id}-{times.to_datetime(times.now()):%Y%m%dT%H%M%S.%f}.db"
    if target.exists():
        raise InvalidInputError(f"{target} exists; a backup overwrites nothing, so name another file")
    with _copies_locked(context), _writing_atomically(target) as draft:
        context.db.copy_to(draft)
    return target


@contextmanager
def _copies_locked(context: Context) -> Iterator[None]:
    """Hold the lock on the copies. A read-only folder needs none, since nothing is erased in it."""
    with ExitStack() as held:
        with suppress(OSError):
            held.enter_context(backups.locked(context.settings.db_folder))
        yield


@contextmanager
def _writing_atomically(target: Path) -> Iterator[Path]:
    """Yield an empty file that only its owner can read. It replaces `target` once it is fully on the disk."""
    try:
        with durable.replacing(target, private=True) as draft:
            yield draft
            durable.sync(draft)
    except OSError as error:
        raise InvalidInputError(f"cannot write {target}: {error.strerror}") from None


def _export_vault(context: Context, root: Path) -> Exported:
    scope, synced = freshness.fresh_scope(context, {})
    # Leave out the notes of a vault that the export lands in, or it would export its own export.
    enclosing = [vault for vault in synced.vaults if root.is_relative_to(vault.path) and not vault.elsewhere]
    with context.db.read() as tx:
        existing = {
            Path(vault.path, row.path): row for vault in enclosing for row in vaults.all_files(tx, vault.id)
        }
        scope = replace(scope, exclude_ids=tuple(row.source_id for row in existing.values() if row.source_id))
        neighbours = [
            row.path for file, row in existing.items() if not file.is_relative_to(root / "Entities")
        ]
        exporter = Exporter(tx, context.kb_id, scope, neighbours)
        owner = f"{context.kb_id} {properties.get_all(tx)['created_at']}"  # Many are called "default".
        return publishing.publish(root, owner, exporter.files())
