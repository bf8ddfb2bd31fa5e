"""The steps of writing a knowledge base out, as an export, a vault or a backup, and of merging an export."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotAllowedError
from memex.domain.filesystem import make_private_folder
from memex.domain.names import (
    Actor,
    choose,
)
from memex.domain.records import Imported
from memex.domain.scope import Filters, Scope
from memex.domain.vaults import Exported
from memex.ingest import (
    export_format,
    export_merge,
)
from memex.runtime import backups, freshness
from memex.runtime.context import Context
from memex.storage import durable, filters, properties
from memex.storage.database import Transaction
from memex.storage.files import vaults
from memex.storage.operations import transfer
from memex.vault import export, sync
from memex.vault.export import Exporter

MAX_MARK_OFFSET = 8192


def write_export(context: Context, path: str | os.PathLike[str], form: str, wanted: Filters) -> Exported:
    """Write what the filters pass as JSON Lines or as a vault. No file but an export is overwritten."""
    target = Path(sync.real_path(path))
    if choose("format", form, ("jsonl", "markdown")) == "markdown":
        return _export_vault(context, target, wanted)
    if target.is_dir():
        raise InvalidInputError(f"{target} is a folder; name a file, or ask for the format markdown")
    if target.exists() and target.stat().st_size:
        with target.open("rb") as present:
            if not export_format.is_export(present):
                raise InvalidInputError(f"{target} exists and is no Memex export; name another file")
    scope, _ = freshness.fresh_scope(context, wanted)
    is_filtered = replace(scope, open_vaults=(), checked_out=()) != Scope(now=scope.now)
    if scope.vaults:
        raise InvalidInputError("a vault's notes are its files; copy those, or ask for the format markdown")
    with _writing_atomically(target) as draft, draft.open("wb") as out, context.db.read() as tx:
        selection = transfer.Selection.matching(tx, filters.with_history(scope)) if is_filtered else None
        rows = export_format.write(tx, out, selection)
    return Exported(path=str(target), written=rows, unchanged=0, removed=0)


def write_page(path: Path, page: str, mark: str) -> None:
    """Write an HTML page that only its owner can read.

    It replaces only an earlier page, which is recognised by `mark` near its start.
    """
    target = Path(sync.real_path(path))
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
    reader, folder = export_format.Reader(file, name), context.settings.db_folder
    rows = export_format.validated_rows(reader.rows(), actor, not context.permissions.local_paths)
    make_private_folder(folder)  # With PostgreSQL, nothing else may have made it yet.
    with transfer.staged(reader.version, rows, folder) as staged:
        if context.db.scope:
            _require_in_scope(context, staged, name)
        merged = export_merge.merge(context.db.whole, staged, reader.unextracted, actor)
    backups.finish_erasing(context)
    warning = (
        f"erased {merged.erased:,} that had been erased where the export was made" if merged.erased else None
    )
    return Imported(
        added=merged.added, revised=merged.revised, unchanged=merged.unchanged, pending=0, warning=warning
    )


def _require_in_scope(context: Context, staged: Transaction, name: str) -> None:
    """Refuse an export that would reach outside the caller's scope. Its rows name one another by id."""
    scope = context.db.scope or ""
    if not context.permissions.local_paths:
        raise NotAllowedError(f"{name} is an export, which a token that is held to a scope cannot import")
    if not transfer.holds_only(staged, scope):
        raise NotAllowedError(f"{name} is no export of {scope.rstrip('/')}; import it without a scope")


def back_up(context: Context, path: str | os.PathLike[str] | None) -> Path:
    """Copy the database to a new file, or into a folder, and return the copy's path."""
    target = Path(sync.real_path(path or context.settings.db_folder / "backups"))
    if not path:
        target.mkdir(mode=0o700, exist_ok=True)
    elif os.fspath(path).endswith(("/", os.sep)) and not target.is_dir():  # A drive may not be mounted.
        raise InvalidInputError(f"there is no folder {target}; make it, or name a file")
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


def _export_vault(context: Context, root: Path, wanted: Filters) -> Exported:
    scope, synced = freshness.fresh_scope(context, wanted)
    # Leave out the notes of a vault that the export lands in, or it would export its own export.
    enclosing = [vault for vault in synced.vaults if root.is_relative_to(vault.path) and not vault.elsewhere]
    with context.db.read() as tx:
        existing = {
            Path(vault.path, row.path): row for vault in enclosing for row in vaults.all_files(tx, vault.id)
        }
        own_notes = (row.source_id for row in existing.values() if row.source_id)
        scope = replace(scope, exclude_ids=(*scope.exclude_ids, *own_notes))
        neighbours = [
            row.path for file, row in existing.items() if not file.is_relative_to(root / "Entities")
        ]
        exporter = Exporter(tx, context.kb_id, scope, neighbours)
        owner = f"{context.kb_id} {properties.get_all(tx)['created_at']}"  # Many are called "default".
        return export.write_export(root, owner, exporter.files())
