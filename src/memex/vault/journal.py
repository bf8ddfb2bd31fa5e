"""Changing many files, all or none, whenever the process dies.

The new texts, the old files and a plan go into a hidden folder of the vault. Each file is then replaced in
one step, and the note moves last. Until it has moved, recovery undoes; afterwards it only clears up.
"""

import hashlib
import json
import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from unicodedata import normalize

from memex.domain.errors import InvalidInputError, StorageError
from memex.storage import durable
from memex.text.decoding import as_saved
from memex.vault.rewriting import restore_targets

FOLDER = ".memex-rename"

_FORMAT = 1

log = logging.getLogger(__name__)


class Edit(NamedTuple):
    """`originals` gives the old spelling of each link target that it writes."""

    path: str
    before: bytes
    after: bytes
    originals: dict[str, str]


class _Step(NamedTuple):
    path: str
    before: str
    after: str
    originals: dict[str, str]


class _Plan(NamedTuple):
    old: str
    new: str
    new_folders: list[str]
    steps: list[_Step]


def is_unfinished(root: str) -> bool:
    return os.path.lexists(f"{root}/{FOLDER}")


def changed_meanwhile(path: str) -> InvalidInputError:
    return InvalidInputError(f"{path} changed during the rename, so nothing was renamed; try again")


def commit(root: str, old: str, new: str, edits: Sequence[Edit], last_check: Callable[[], None]) -> None:
    """Apply the edits and move the note, unless `last_check` raises."""
    journal = _Journal(Path(root))
    with _alone_in(root):
        journal.recover()
        try:
            journal.apply(journal.stage(old, new, edits), last_check)
        except OSError as error:
            place = f" at {error.filename2 or error.filename}" if error.filename else ""
            raise StorageError(f"the rename failed{place} ({error.strerror}), so it was undone") from error
        finally:
            journal.recover()


def recover(root: str) -> None:
    """Finish or undo the rename of a process that died."""
    with _alone_in(root):
        if outcome := _Journal(Path(root)).recover():
            log.warning("an interrupted rename in %s was %s", root, outcome)


class _Journal:
    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, root / FOLDER
        self._plan_file = self._folder / "plan.json"

    def stage(self, old: str, new: str, edits: Sequence[Edit]) -> _Plan:
        self._folder.mkdir(mode=0o700)
        for number, edit in enumerate(edits):
            durable.write(self._staged(number), edit.after, like=self._root / edit.path)
        steps = [_Step(each.path, _hash(each.before), _hash(each.after), each.originals) for each in edits]
        absent = [str(each) for each in PurePosixPath(new).parents if not (self._root / each).exists()]
        plan = _Plan(old, new, absent, steps)
        saved = plan._asdict() | {"format": _FORMAT, "steps": [step._asdict() for step in steps]}
        durable.replace(self._plan_file, json.dumps(saved).encode())
        durable.flush(self._folder, self._root)
        return plan

    def apply(self, plan: _Plan, last_check: Callable[[], None]) -> None:
        for number, step in enumerate(plan.steps):
            self._swap(number, step)
        durable.flush(self._folder, *((self._root / step.path).parent for step in plan.steps))
        last_check()
        for number, step in enumerate(plan.steps):  # An editor may write to either file.
            if (_hash_at(self._kept(number)), _hash_at(self._root / step.path)) != (step.before, step.after):
                raise changed_meanwhile(step.path)
        old, new = self._root / plan.old, self._root / plan.new
        new.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(new) and (_is_listed(new) or not new.samefile(old)):
            raise changed_meanwhile(plan.new)
        old.rename(new)
        durable.flush(old.parent, new.parent)
        self._plan_file.unlink()

    def recover(self) -> str | None:
        """Safe to interrupt and to run again. Returns what became of the rename."""
        if not os.path.lexists(self._folder):
            return None
        outcome = None
        try:
            if plan := self._read_plan():
                moved = _is_listed(self._root / plan.new) and not _is_listed(self._root / plan.old)
                outcome = "finished" if moved else "undone"
                (self._finish if moved else self._undo)(plan)
                durable.flush(*((self._root / step.path).parent for step in plan.steps))
                self._plan_file.unlink()
            shutil.rmtree(self._folder, ignore_errors=True)
        except OSError as error:
            raise StorageError(
                f"a rename in {self._root} is half done and cannot be undone yet ({error}); "
                f"the original files are in {FOLDER}, and the next call tries again"
            ) from error
        return outcome

    def _swap(self, number: int, step: _Step) -> None:
        file, kept = self._root / step.path, self._kept(number)
        if _hash_at(file) != step.before:
            raise changed_meanwhile(step.path)
        kept.unlink(missing_ok=True)
        try:  # A second name for the same file also catches what an editor writes to it from now on.
            kept.hardlink_to(file)
        except OSError:
            durable.write(kept, file.read_bytes(), like=file)
        if _hash_at(file) != step.before:
            raise changed_meanwhile(step.path)
        self._staged(number).replace(file)

    def _finish(self, plan: _Plan) -> None:
        """Edits are left only if someone else has moved the note since."""
        for number, step in enumerate(plan.steps):
            if self._staged(number).exists():
                with suppress(InvalidInputError):
                    self._swap(number, step._replace(path=plan.new) if step.path == plan.old else step)

    def _undo(self, plan: _Plan) -> None:
        for number, step in enumerate(plan.steps):
            file, kept = self._root / step.path, self._kept(number)
            if self._staged(number).exists() or not kept.exists() or not file.exists():
                continue
            if _hash_at(file) == step.after:
                kept.replace(file)
                continue
            saved = as_saved(file.read_bytes())  # Someone has edited the new text, and that edit stays.
            restored = saved.encode(restore_targets(saved.text, step.originals))
            durable.replace(file, restored, drafts=self._folder)
            kept.unlink()
        for folder in plan.new_folders:
            with suppress(OSError):
                (self._root / folder).rmdir()

    def _read_plan(self) -> _Plan | None:
        """A vault may come from a stranger, so a plan is obeyed only within the vault's visible files."""
        if not self._plan_file.exists():
            return None
        with suppress(ValueError, TypeError, KeyError):
            saved = json.loads(self._plan_file.read_bytes())
            if saved["format"] > _FORMAT:
                raise StorageError(
                    f"a newer Memex left a rename half done in {self._root}; upgrade to end it"
                )
            steps = [_Step(**step) for step in saved["steps"]]
            plan = _Plan(saved["old"], saved["new"], saved["new_folders"], steps)
            paths = (plan.old, plan.new, *plan.new_folders, *(step.path for step in steps))
            inside = [(self._root / path).resolve().relative_to(self._root) for path in paths]
            hidden = any(part.startswith(".") for path in inside for part in path.parts)
            if not hidden and not any(map(Path.is_symlink, (self._folder, *self._folder.iterdir()))):
                return plan
        raise StorageError(f"{self._folder} is not the journal of a rename; move it out of the vault")

    def _staged(self, number: int) -> Path:
        return self._folder / f"{number}.new"

    def _kept(self, number: int) -> Path:
        return self._folder / f"{number}.old"


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _hash_at(file: Path) -> str | None:
    return _hash(file.read_bytes()) if file.is_file() else None


def _is_listed(file: Path) -> bool:
    """In this very case, which `exists` cannot tell on macOS or Windows."""
    name = normalize("NFC", file.name)
    return file.exists() and any(normalize("NFC", each.name) == name for each in file.parent.iterdir())


@contextmanager
def _alone_in(root: str) -> Iterator[None]:
    """The vault's own lock is in MEMEX_HOME. This one also keeps out a process that has another home."""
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
