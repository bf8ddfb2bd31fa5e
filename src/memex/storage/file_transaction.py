"""Change several files, all or none, even if the process dies half way.

The new contents, the old files and a plan go into a journal folder. Each file is then replaced in one step,
and the caller commits by one last act of its own, such as a database write. Recovery undoes the edits unless
that act has happened. The caller holds a lock that keeps other transactions out.
"""

import hashlib
import json
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from memex.domain.errors import MemexError, StorageError
from memex.storage import durable

FORMAT = 1


class FileEdit(NamedTuple):
    """A file's bytes before and after. None means that there is no file.

    `originals` maps pieces of the new text to the old, for a subclass that undoes a file edited since.
    """

    path: str
    before: bytes | None
    after: bytes | None
    originals: Mapping[str, str] = {}


class Step(NamedTuple):
    """An edit as the plan records it, with hashes in place of bytes."""

    path: str
    before: str | None
    after: str | None
    originals: dict[str, str]


class Plan(NamedTuple):
    """The steps of a transaction, and the `details` by which its subclass tells whether it committed."""

    steps: list[Step]
    details: dict[str, Any]


class FileTransaction(ABC):
    """Edits to the files under `root`. The `journal` folder must be on the same file system."""

    # What messages call the transaction and the folder.
    operation: ClassVar[str]
    place: ClassVar[str]

    def __init__(self, root: Path, journal: Path) -> None:
        self.root, self.journal = root, journal
        self._plan_file = journal / "plan.json"

    @abstractmethod
    def is_committed(self, plan: Plan) -> bool:
        """Return whether the act that commits this plan has happened."""

    @abstractmethod
    def conflict(self, path: str) -> MemexError:
        """Return the error for a file that someone else changed during the transaction."""

    def is_trusted(self, plan: Plan) -> bool:
        """Return whether a plan that was found on the disk may be obeyed."""
        return True

    def locate(self, path: str) -> Path:
        """Return the file that a step's path names."""
        return self.root / path

    def run(self, edits: Sequence[FileEdit], details: dict[str, Any], commit: Callable[[Plan], None]) -> None:
        """Apply the edits, then call `commit`. If anything fails before it commits, the edits are undone."""
        try:
            plan = self._stage(edits, details)
            for number, step in enumerate(plan.steps):
                self.swap(number, step)
            self._flush(plan)
            commit(plan)
            self._plan_file.unlink()
        finally:
            self.recover()

    def recover(self) -> Literal["finished", "undone"] | None:
        """Finish or undo what the journal holds, and return which. Safe to interrupt and to run again."""
        if not os.path.lexists(self.journal):
            return None
        outcome: Literal["finished", "undone"] | None = None
        if plan := self._read_plan():
            if self.is_committed(plan):
                self.finish(plan)
                outcome = "finished"
            else:
                self.undo(plan)
                outcome = "undone"
            self._flush(plan)
            self._plan_file.unlink()
        shutil.rmtree(self.journal, ignore_errors=True)
        return outcome

    def finish(self, plan: Plan) -> None:  # noqa: B027
        """Complete a plan that committed. By default there is nothing to do, since the commit comes last."""

    def undo(self, plan: Plan) -> None:
        for number, step in enumerate(plan.steps):
            if not self.staged(number).exists():
                self.undo_step(number, step)

    def undo_step(self, number: int, step: Step) -> None:
        """Put the old file back, unless someone has edited or removed the new one."""
        file = self.locate(step.path)
        if hash_at(file) != step.after:
            return
        if step.before is None:
            remove_file(self.root, step.path)
        elif self.backup(number).exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            self.backup(number).replace(file)

    def swap(self, number: int, step: Step) -> None:
        """Replace, create or remove one file. Raise `conflict` if it is not as the step expects."""
        file = self.locate(step.path)
        if hash_at(file) != step.before:
            raise self.conflict(step.path)
        if step.after is None:
            remove_file(self.root, step.path)
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            self.staged(number).replace(file)

    def require_untouched(self, plan: Plan) -> None:
        """Raise `conflict` if an editor has written to an old file or a new one since they were swapped."""
        for number, step in enumerate(plan.steps):
            if (hash_at(self.backup(number)), hash_at(self.locate(step.path))) != (step.before, step.after):
                raise self.conflict(step.path)

    def staged(self, number: int) -> Path:
        """Return where a step's new file waits. Once it is gone from there, the step has been applied."""
        return self.journal / f"{number}.new"

    def backup(self, number: int) -> Path:
        return self.journal / f"{number}.old"

    def require_known_format(self, version: int) -> None:
        if version > FORMAT:
            raise StorageError(
                f"a newer Memex left a {self.operation} half done in {self.root}; upgrade to end it"
            )

    def _stage(self, edits: Sequence[FileEdit], details: dict[str, Any]) -> Plan:
        """Write the journal. Its plan comes last, so a journal without one has changed nothing."""
        self.journal.mkdir(mode=0o700)
        steps = [Step(edit.path, _hash(edit.before), _hash(edit.after), {**edit.originals}) for edit in edits]
        for number, edit in enumerate(edits):
            old_file = None if edit.before is None else self.locate(edit.path)
            if edit.after is not None:
                durable.write(self.staged(number), edit.after, like=old_file)
            if old_file:
                self._back_up(number, old_file)
                if hash_at(self.backup(number)) != steps[number].before:
                    raise self.conflict(edit.path)
        saved = details | {"format": FORMAT, "steps": [step._asdict() for step in steps]}
        durable.replace(self._plan_file, json.dumps(saved).encode())
        durable.flush(self.journal, self.journal.parent)
        return Plan(steps, details)

    def _back_up(self, number: int, file: Path) -> None:
        try:  # Unlike a copy, a hard link also gets what an editor writes to the old file from now on.
            self.backup(number).hardlink_to(file)
        except OSError:
            durable.write(self.backup(number), file.read_bytes(), like=file)

    def _read_plan(self) -> Plan | None:
        if not self._plan_file.exists():
            return None
        with suppress(ValueError, TypeError, KeyError):
            saved = json.loads(self._plan_file.read_bytes())
            self.require_known_format(saved["format"])
            plan = Plan([Step(**step) for step in saved["steps"]], saved)
            if self.is_trusted(plan):
                return plan
        raise StorageError(
            f"{self.journal} is not the journal of a {self.operation}; move it out of the {self.place}"
        )

    def _flush(self, plan: Plan) -> None:
        folders = (self.root / parent for step in plan.steps for parent in Path(step.path).parents)
        durable.flush(self.journal, *folders)


def hash_at(file: Path) -> str | None:
    """Return the hash of a file as a `Step` records it, or None if there is no file."""
    return _hash(file.read_bytes()) if file.is_file() else None


def remove_file(root: Path, path: str) -> None:
    """Remove a file, and the folders under `root` that this leaves empty."""
    (root / path).unlink(missing_ok=True)
    with suppress(OSError):
        for parent in Path(path).parents[:-1]:
            (root / parent).rmdir()


def _hash(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()
