"""Apply a rename as a file transaction, which commits when the note itself moves."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Literal
from unicodedata import normalize

from memex.domain.errors import InvalidInputError, StorageError
from memex.storage import durable
from memex.storage.file_transaction import FileEdit, FileTransaction, Plan, Step, hash_at
from memex.text.decoding import as_saved
from memex.vault.rewriting import restore_targets

_JOURNAL = ".memex-rename"

log = logging.getLogger(__name__)


def is_unfinished(root: str) -> bool:
    """Return whether a rename is under way in this vault, or was interrupted."""
    return os.path.lexists(f"{root}/{_JOURNAL}")


def changed_meanwhile(path: str) -> InvalidInputError:
    return InvalidInputError(f"{path} changed during the rename, so nothing was renamed; try again")


def commit(root: str, old: str, new: str, edits: Sequence[FileEdit], last_check: Callable[[], None]) -> None:
    """Apply the edits and move the note from `old` to `new`, unless `last_check` raises."""
    transaction = _RenameTransaction(Path(root), Path(root, _JOURNAL))

    def move_note(plan: Plan) -> None:
        last_check()
        transaction.require_untouched(plan)
        source, target = Path(root, old), Path(root, new)
        target.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(target) and (_exists_as_spelt(target) or not target.samefile(source)):
            raise changed_meanwhile(new)
        source.rename(target)
        durable.flush(source.parent, target.parent)

    with _folder_lock(root):
        transaction.recover()
        try:
            absent = [str(folder) for folder in PurePosixPath(new).parents if not Path(root, folder).exists()]
            transaction.run(edits, {"old": old, "new": new, "new_folders": absent}, move_note)
        except OSError as error:
            place = f" at {error.filename2 or error.filename}" if error.filename else ""
            raise StorageError(f"the rename failed{place} ({error.strerror}), so it was undone") from error


def recover(root: str) -> None:
    """Finish or undo the rename of a process that died."""
    with _folder_lock(root):
        if outcome := _RenameTransaction(Path(root), Path(root, _JOURNAL)).recover():
            log.warning("an interrupted rename in %s was %s", root, outcome)


class _RenameTransaction(FileTransaction):
    """Its plan's details are the note's `old` and `new` paths, and the `new_folders` that the move makes."""

    operation, place = "rename", "vault"

    def is_committed(self, plan: Plan) -> bool:
        old, new = self.root / plan.details["old"], self.root / plan.details["new"]
        return _exists_as_spelt(new) and not _exists_as_spelt(old)

    def conflict(self, path: str) -> InvalidInputError:
        return changed_meanwhile(path)

    def is_trusted(self, plan: Plan) -> bool:
        """Accept only a plan that edits the vault's visible files, since a vault may come from a stranger."""
        details = plan.details
        paths = (details["old"], details["new"], *details["new_folders"], *(step.path for step in plan.steps))
        inside = [(self.root / path).resolve().relative_to(self.root) for path in paths]
        return (
            all(step.before and step.after for step in plan.steps)
            and not any(part.startswith(".") for path in inside for part in path.parts)
            and not any(map(Path.is_symlink, (self.journal, *self.journal.iterdir())))
        )

    def recover(self) -> Literal["finished", "undone"] | None:
        try:
            return super().recover()
        except OSError as error:
            raise StorageError(
                f"a rename in {self.root} is half done and cannot be undone yet ({error}); "
                f"the original files are in {_JOURNAL}, and the next call tries again"
            ) from error

    def finish(self, plan: Plan) -> None:
        """Apply the edits that are left. There are some only if someone else has moved the note since."""
        for number, step in enumerate(plan.steps):
            if self.staged(number).exists():
                path = plan.details["new"] if step.path == plan.details["old"] else step.path
                with suppress(InvalidInputError):
                    self.swap(number, step._replace(path=path))

    def undo(self, plan: Plan) -> None:
        super().undo(plan)
        for folder in plan.details["new_folders"]:
            with suppress(OSError):
                (self.root / folder).rmdir()

    def undo_step(self, number: int, step: Step) -> None:
        """Put the old file back. If someone has edited the new one, restore only its links."""
        file = self.locate(step.path)
        if hash_at(file) == step.after:
            super().undo_step(number, step)
        elif file.exists() and self.backup(number).exists():
            saved = as_saved(file.read_bytes())
            restored = saved.encode(restore_targets(saved.text, step.originals))
            durable.replace(file, restored, drafts=self.journal)
            self.backup(number).unlink()


def _exists_as_spelt(file: Path) -> bool:
    """Return whether the file exists in exactly this case, which `exists` cannot tell on macOS or Windows."""
    name = normalize("NFC", file.name)
    return file.exists() and any(normalize("NFC", entry.name) == name for entry in file.parent.iterdir())


@contextmanager
def _folder_lock(root: str) -> Iterator[None]:
    """Lock the folder itself. The vault's usual lock is in MEMEX_HOME, and a process may have another."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(root, os.O_RDONLY)
    try:
        with suppress(OSError):  # Network file systems may not lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
