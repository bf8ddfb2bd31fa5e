"""Add, find and remove the folders that a knowledge base knows as vaults."""

import os
from pathlib import Path

from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.vocabulary import Actor
from memex.graph import extracting
from memex.storage import audit, filters, passages, vaults
from memex.storage.database import Database, Transaction
from memex.storage.vaults import VaultRow
from memex.vault import storing
from memex.vault.paths import is_note
from memex.vault.surveying import survey

_BATCH_SIZE = 512


def real_path(path: str | os.PathLike[str]) -> str:
    """Return the path by which a vault is known: absolute, with `~` and symbolic links resolved."""
    given = os.fspath(path) if isinstance(path, os.PathLike) else path
    given = limits.check_text("the vault's path", given, limits.LABEL_BYTES)
    return os.path.realpath(os.path.expanduser(given))  # noqa: PTH111 (Path would raise for an unknown user)


def require_folder(path: str) -> None:
    if Path(path).exists() and not Path(path).is_dir():
        raise InvalidInputError(f"{path} is a file, but a vault is a folder of notes")
    if not Path(path).is_dir():
        raise NotFoundError(f"the vault folder {path} is missing; if it has moved, run: memex vault add PATH")


def at(tx: Transaction, path: str) -> VaultRow | None:
    """Return this machine's vault at the path. Another machine may have one at the same path."""
    return next((vault for vault in vaults.known(tx) if vault.path == path and not vault.elsewhere), None)


def elsewhere(tx: Transaction, path: str) -> list[VaultRow]:
    """Return the vaults that other machines have at the path."""
    return [vault for vault in vaults.known(tx) if vault.path == path and vault.elsewhere]


def register(db: Database, path: str) -> VaultRow:
    """Return the vault at the path, adding it, unattached, if it is new."""
    require_folder(path)
    with db.write() as tx:
        return at(tx, path) or vaults.add(tx, path)


def follow_move(db: Database, path: str) -> str | None:
    """Point a missing vault at this new folder if it holds most of its notes, and return the old path."""
    with db.read() as tx:
        local = [] if at(tx, path) else [vault for vault in vaults.known(tx) if not vault.elsewhere]
        missing = [vault for vault in local if not Path(vault.path).is_dir()]
        notes = {vault: set(filter(is_note, vaults.stamps(tx, vault.id))) for vault in missing}
    present = survey(path).found.keys() if missing else set[str]()
    moved = max(missing, key=lambda vault: len(notes[vault] & present), default=None)
    if moved is None or 2 * len(notes[moved] & present) <= len(notes[moved]):
        return None
    with db.write() as tx:
        vaults.place(tx, moved.id, path)
    return moved.path


def attach(tx: Transaction, vault: VaultRow, actor: Actor) -> None:
    """Make the vault visible to every process, and only now add its notes to the shared graph."""
    if not vault.attached:
        vaults.change(tx, vault.id, attached=1)
        keys = sorted(passages.owners(tx, filters.in_vaults([vault.id])))
        extracting.enqueue(tx, keys, actor.channel, with_llm=False)
        audit.record(tx, actor, "attach vault", vault.id)


def remove(db: Database, vault: VaultRow, actor: Actor) -> None:
    """Delete the vault's index, in batches so that other writers can get in. Its files are not touched."""
    with db.write() as tx:
        vaults.change(tx, vault.id, attached=0, fingerprint="")
        files = vaults.all_files(tx, vault.id)
    for start in range(0, len(files), _BATCH_SIZE):
        with db.write() as tx:
            for row in files[start : start + _BATCH_SIZE]:
                storing.drop(tx, row)
    with db.write() as tx:
        vaults.delete(tx, vault.id)
        audit.record(tx, actor, "remove vault", vault.id)
