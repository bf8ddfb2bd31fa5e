"""Keep the indexes of the vaults that one process sees up to date with their files."""

import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from memex.domain.errors import InvalidInputError, MemexError, NotFoundError
from memex.domain.names import digest
from memex.domain.records import Progress, no_progress
from memex.storage import vaults
from memex.storage.database import Database
from memex.storage.vaults import VaultRow
from memex.vault import attaching, journal
from memex.vault.indexing import Indexer
from memex.vault.surveying import survey

log = logging.getLogger(__name__)


@dataclass
class CaughtUp:
    """The result of bringing vaults up to date.

    `behind` holds the vaults that are not fully indexed yet, `failures` why a vault could not be read, and
    `problems` the files and folders that were left out.
    """

    vaults: list[VaultRow] = field(default_factory=list)
    behind: list[str] = field(default_factory=list)
    failures: list[MemexError] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    has_changed: bool = False


class Keeper:
    """Decides which vaults a caller may use, and indexes their changes under a lock."""

    def __init__(
        self, db: Database, home: Path, named: Sequence[str], takes_any_folder: bool, literal: bool = False
    ) -> None:
        """`named` are the vaults that this process was started with.

        Without `takes_any_folder`, a caller can choose only among the vaults that the user has set up. If
        `literal`, it must spell the path as it is listed.
        """
        self._literal = literal
        self._db, self._locks, self._takes_any_folder = db, home / "locks", takes_any_folder
        self._named = list(map(attaching.real_path, named))
        self._may_be_behind = True

    def visible(self) -> list[str]:
        """Return the paths of the attached vaults, and of those that this process was started with."""
        with self._db.read() as tx:
            attached = [vault.path for vault in vaults.known(tx) if vault.attached]
        return list(dict.fromkeys([*self._named, *attached]))

    def catch_up(
        self, chosen: Sequence[str] = (), seconds: float = math.inf, progress: Progress = no_progress
    ) -> CaughtUp:
        """Index what has changed in the chosen vaults, or in all, for at most `seconds`.

        A vault that fails raises if it was chosen, and is otherwise listed in the result.
        """
        result, deadline = CaughtUp(), time.monotonic() + seconds
        for path in self._choose(chosen):
            try:
                self._catch_up(path, result, deadline, progress)
            except MemexError as error:
                if chosen:
                    raise
                result.failures.append(error)
        self._may_be_behind |= bool(result.behind)
        return result

    def look_again_soon(self) -> None:
        """Leave the check to `finish_in_background`, for a call that has no time to list the folders."""
        self._may_be_behind = True

    def finish_in_background(self) -> None:
        """Index what is left. A server does so when it starts, and after a call that could not wait."""
        if self._may_be_behind:
            self._may_be_behind = False
            for failure in self.catch_up().failures:
                log.warning("%s", failure)

    @contextmanager
    def locked(self, path: str, deadline: float = math.inf) -> Iterator[bool]:
        """Hold the vault's lock, and yield False instead if the deadline passes first.

        Only one thread of one process at a time may index or rename.
        """
        from filelock import FileLock, Timeout

        self._locks.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._locks.mkdir(exist_ok=True)
        lock = FileLock(self._locks / f"{digest(path)}.lock")
        try:
            lock.acquire(timeout=-1 if deadline == math.inf else max(0, deadline - time.monotonic()))
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()

    def index(
        self,
        path: str,
        deadline: float = math.inf,
        progress: Progress = no_progress,
        moves: Mapping[str, str] | None = None,
    ) -> bool:
        """Index one vault, and return False if the time ran out. The caller holds the lock.

        The folder is listed again under the lock, so that an older listing never overwrites a newer one.
        """
        if journal.is_unfinished(path):
            journal.recover(path)
        vault, listing = self._row(path), survey(path)
        if listing.fingerprint == vault.fingerprint:
            return True
        return Indexer(self._db, vault, listing, moves or {}).run(deadline, progress)

    def _choose(self, chosen: Sequence[str]) -> list[str]:
        """Return the paths of the chosen vaults, or of all. Raise for one that the caller may not use."""
        visible = self.visible()
        paths = list(dict.fromkeys(chosen if self._literal else map(attaching.real_path, chosen)))
        unknown = [path for path in paths if path not in visible]
        if unknown and not self._takes_any_folder:
            if not visible:
                raise no_vault()
            raise NotFoundError(f"unknown vault {unknown[0]}; choose from: {', '.join(visible)}")
        return paths or visible

    def _catch_up(self, path: str, result: CaughtUp, deadline: float, progress: Progress) -> None:
        """Bring one vault up to date, and add the outcome to `result`. Another machine's is only listed."""
        with self._db.read() as tx:
            vault = attaching.at(tx, path)
            others = [other for other in attaching.elsewhere(tx, path) if other.attached]
        result.vaults += others
        is_local = (vault and vault.attached) or (path in self._named and Path(path).is_dir())
        if others and not is_local:
            return
        result.vaults.append(vault := vault or self._row(path))
        attaching.require_folder(path)
        listing = survey(path)
        result.problems += listing.problems
        if listing.fingerprint != vault.fingerprint or journal.is_unfinished(path):
            if self._db.read_only:
                result.behind.append(path)
                return
            result.has_changed = True
            with self.locked(path, deadline) as held:
                if not (held and self.index(path, deadline, progress)):
                    result.behind.append(path)

    def _row(self, path: str) -> VaultRow:
        """Return the vault's row, adding it if it is new."""
        with self._db.read() as tx:
            vault = attaching.at(tx, path)
        if not vault and self._db.read_only:
            raise NotFoundError(f"{path} has no index yet; to make one, run: memex vault add {path}")
        return vault or attaching.register(self._db, path)


def no_vault() -> InvalidInputError:
    return InvalidInputError("no vault is configured; run `memex vault add PATH`, or set MEMEX_VAULTS")
