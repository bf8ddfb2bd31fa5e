"""Which folders a knowledge base knows as vaults."""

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

_FILES_A_BATCH = 512


def real_path(path: str | os.PathLike[str]) -> str:
    """A vault's name on the wire: absolute, with `~` and symbolic links resolved."""
    given = os.fspath(path) if isinstance(path, os.PathLike) else path
    given = limits.check_text("the vault's path", given, limits.LABEL_BYTES)
    return os.path.realpath(os.path.expanduser(given))  # noqa: PTH111 (Path would raise for an unknown user)


def require_folder(path: str) -> None:
    if Path(path).exists() and not Path(path).is_dir():
        raise InvalidInputError(f"{path} is a file, but a vault is a folder of notes")
    if not Path(path).is_dir():
        raise NotFoundError(f"the vault folder {path} is missing; if it has moved, run: memex vault add PATH")


def at(tx: Transaction, path: str) -> VaultRow | None:
    """This machine's own. Another machine may have a vault at the same path."""
    return next((vault for vault in vaults.known(tx) if vault.path == path and not vault.elsewhere), None)


def elsewhere(tx: Transaction, path: str) -> list[VaultRow]:
    return [vault for vault in vaults.known(tx) if vault.path == path and vault.elsewhere]


def register(db: Database, path: str) -> VaultRow:
    require_folder(path)
    with db.write() as tx:
        return at(tx, path) or vaults.add(tx, path)


def follow_move(db: Database, path: str) -> str | None:
    """A new folder that holds most of the notes of a missing vault is that vault. Returns where it was."""
    with db.read() as tx:
        own = [] if at(tx, path) else [each for each in vaults.known(tx) if not each.elsewhere]
        missing = [each for each in own if not Path(each.path).is_dir()]
        notes = {each: set(filter(is_note, vaults.stamps(tx, each.id))) for each in missing}
    here = survey(path).found.keys() if missing else set[str]()
    moved = max(missing, key=lambda vault: len(notes[vault] & here), default=None)
    if moved is None or 2 * len(notes[moved] & here) <= len(notes[moved]):
        return None
    with db.write() as tx:
        vaults.place(tx, moved.id, path)
    return moved.path


def attach(tx: Transaction, vault: VaultRow, actor: Actor) -> None:
    """Only now do its notes join the graph, which every process sees."""
    if not vault.attached:
        vaults.change(tx, vault.id, attached=1)
        keys = sorted(passages.owners(tx, filters.in_vaults([vault.id])))
        extracting.enqueue(tx, keys, actor.channel, with_llm=False)
        audit.record(tx, actor, "attach vault", vault.id)


def remove(db: Database, vault: VaultRow, actor: Actor) -> None:
    """Drop the index, in batches so that other writers get their turn. The files are not touched."""
    with db.write() as tx:
        vaults.change(tx, vault.id, attached=0, fingerprint="")
        files = vaults.all_files(tx, vault.id)
    for start in range(0, len(files), _FILES_A_BATCH):
        with db.write() as tx:
            for row in files[start : start + _FILES_A_BATCH]:
                storing.drop(tx, row)
    with db.write() as tx:
        vaults.delete(tx, vault.id)
        audit.record(tx, actor, "remove vault", vault.id)
