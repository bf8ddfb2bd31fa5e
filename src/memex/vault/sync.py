"""Add and remove vaults, and keep the indexes of those that a process sees up to date."""

import logging
import math
import os
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from memex.domain import limits
from memex.domain.deferred import Deferred
from memex.domain.errors import InvalidInputError, MemexError, NotFoundError
from memex.domain.names import Actor, digest
from memex.domain.records import Progress, no_progress
from memex.storage import filters
from memex.storage.database import Database, Transaction
from memex.storage.files import vaults
from memex.storage.files.vaults import VaultRow
from memex.storage.operations import audit
from memex.storage.records import passages

if TYPE_CHECKING:
    from memex.graph import extraction
    from memex.vault import indexing, links, rename, scan
else:
    extraction = Deferred("graph.extraction")
    indexing = Deferred("vault.indexing")
    links = Deferred("vault.links")
    rename = Deferred("vault.rename")
    scan = Deferred("vault.scan")

_BATCH_SIZE = 512


def real_path(path: str | os.PathLike[str], cwd: Path = Path()) -> str:
    """Return the path by which a vault is known: absolute, with `~` and symbolic links resolved."""
    given = os.fspath(path) if isinstance(path, os.PathLike) else path
    given = limits.check_text("the vault's path", given, limits.LABEL_BYTES)
    return os.path.realpath(cwd / os.path.expanduser(given))  # noqa: PTH111 (Path would raise for ~nobody)


def require_folder(path: str) -> None:
    if Path(path).exists() and not Path(path).is_dir():
        raise InvalidInputError(f"{path} is a file, but a vault is a folder of notes")
    if not Path(path).is_dir():
        raise NotFoundError(f"the vault folder {path} is missing; if it has moved, run: memex vault add PATH")


def local_vault(tx: Transaction, path: str) -> VaultRow | None:
    """Return this machine's vault at the path. Another machine may have one at the same path."""
    return next((vault for vault in vaults.get_all(tx) if vault.path == path and not vault.elsewhere), None)


def remote_vaults(tx: Transaction, path: str) -> list[VaultRow]:
    """Return the vaults that other machines have at the path."""
    return [vault for vault in vaults.get_all(tx) if vault.path == path and vault.elsewhere]


def register(db: Database, path: str) -> VaultRow:
    """Return the vault at the path, adding it, unattached, if it is new."""
    require_folder(path)
    with db.write() as tx:
        return local_vault(tx, path) or vaults.add(tx, path)


def follow_move(db: Database, path: str) -> str | None:
    """Point a missing vault at this new folder if it holds most of its notes, and return the old path."""
    with db.read() as tx:
        local = (
            [] if local_vault(tx, path) else [vault for vault in vaults.get_all(tx) if not vault.elsewhere]
        )
        missing = [vault for vault in local if not Path(vault.path).is_dir()]
        notes = {vault: set(filter(links.is_note, vaults.stamps(tx, vault.id))) for vault in missing}
    present = scan.scan_vault(path).found.keys() if missing else set[str]()
    moved = max(missing, key=lambda vault: len(notes[vault] & present), default=None)
    if moved is None or 2 * len(notes[moved] & present) <= len(notes[moved]):
        return None
    with db.write() as tx:
        vaults.set_path(tx, moved.id, path)
    return moved.path


def attach(tx: Transaction, vault: VaultRow, actor: Actor) -> None:
    """Make the vault visible to every process, and only now add its notes to the shared graph."""
    if not vault.attached:
        vaults.change(tx, vault.id, attached=1)
        keys = sorted(passages.owners(tx, filters.in_vaults([vault.id])))
        extraction.enqueue(tx, keys, actor.channel, with_llm=False)
        audit.record(tx, actor, "attach vault", vault.id)


def remove(db: Database, vault: VaultRow, actor: Actor) -> None:
    """Delete the vault's index, in batches so that other writers can get in. Its files are not touched."""
    with db.write() as tx:
        vaults.change(tx, vault.id, attached=0, fingerprint="")
        files = vaults.all_files(tx, vault.id)
    for start in range(0, len(files), _BATCH_SIZE):
        with db.write() as tx:
            for row in files[start : start + _BATCH_SIZE]:
                indexing.drop(tx, row)
    with db.write() as tx:
        vaults.delete(tx, vault.id)
        audit.record(tx, actor, "remove vault", vault.id)


log = logging.getLogger(__name__)


@dataclass
class SyncResult:
    """The result of bringing vaults up to date.

    `behind` holds the vaults that are not fully indexed yet, `failures` why a vault could not be read, and
    `problems` the files and folders that were left out.
    """

    vaults: list[VaultRow] = field(default_factory=list)
    behind: list[str] = field(default_factory=list)
    failures: list[MemexError] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    has_changed: bool = False


class VaultSync:
    """Decides which vaults a caller may use, and indexes their changes under a lock."""

    def __init__(
        self,
        db: Database,
        home: Path,
        named: Sequence[str],
        takes_any_folder: bool,
        literal: bool = False,
        cwd: Path = Path(),
    ) -> None:
        """`named` are the vaults that this process was started with.

        Without `takes_any_folder`, a caller can choose only among the vaults that the user has set up. If
        `literal`, it must spell the path as it is listed. A relative path starts at `cwd`.
        """
        self._literal, self._real_path = literal, partial(real_path, cwd=cwd)
        self._db, self._locks, self._takes_any_folder = db, home / "locks", takes_any_folder
        self._named = list(map(self._real_path, named))
        self._may_be_behind = True

    def visible(self) -> list[str]:
        """Return the paths of the attached vaults, and of those that this process was started with."""
        with self._db.read() as tx:
            attached = [vault.path for vault in vaults.get_all(tx) if vault.attached]
        return list(dict.fromkeys([*self._named, *attached]))

    def catch_up(
        self, chosen: Sequence[str] = (), seconds: float = math.inf, progress: Progress = no_progress
    ) -> SyncResult:
        """Index what has changed in the chosen vaults, or in all, for at most `seconds`.

        A vault that fails raises if it was chosen, and is otherwise listed in the result.
        """
        result, deadline = SyncResult(), time.monotonic() + seconds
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
        if rename.is_unfinished(path):
            rename.recover(path)
        vault, listing = self._row(path), scan.scan_vault(path)
        if listing.fingerprint == vault.fingerprint:
            return True
        return indexing.Indexer(self._db, vault, listing, moves or {}).run(deadline, progress)

    def _choose(self, chosen: Sequence[str]) -> list[str]:
        """Return the paths of the chosen vaults, or of all. Raise for one that the caller may not use."""
        visible = self.visible()
        paths = list(dict.fromkeys(chosen if self._literal else map(self._real_path, chosen)))
        unknown = [path for path in paths if path not in visible]
        if unknown and not self._takes_any_folder:
            if not visible:
                raise no_vault_error()
            raise NotFoundError(f"unknown vault {unknown[0]}; choose from: {', '.join(visible)}")
        return paths or visible

    def _catch_up(self, path: str, result: SyncResult, deadline: float, progress: Progress) -> None:
        """Bring one vault up to date, and add the outcome to `result`. Another machine's is only listed."""
        with self._db.read() as tx:
            vault = local_vault(tx, path)
            others = [other for other in remote_vaults(tx, path) if other.attached]
        result.vaults += others
        is_local = (vault and vault.attached) or (path in self._named and Path(path).is_dir())
        if others and not is_local:
            return
        result.vaults.append(vault := vault or self._row(path))
        require_folder(path)
        listing = scan.scan_vault(path)
        result.problems += listing.problems
        if listing.fingerprint != vault.fingerprint or rename.is_unfinished(path):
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
            vault = local_vault(tx, path)
        if not vault and self._db.read_only:
            raise NotFoundError(
                f"{path} has no index yet; to make one, run: memex vault add {shlex.quote(path)}"
            )
        return vault or register(self._db, path)


def no_vault_error() -> InvalidInputError:
    return InvalidInputError("no vault is configured; run `memex vault add PATH`, or set MEMEX_VAULTS")
