"""The catalog of knowledge bases, and the bearer tokens that give access to them.

A catalog is a folder of SQLite files, or a PostgreSQL server. Tokens are kept in its control database.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import TRUSTS, Actor, check_kb_id, trust_rank
from memex.domain.records import Event
from memex.domain.reports import Token
from memex.storage.database import Database, Row, Transaction
from memex.storage.operations import audit

# Writes the rows that a new knowledge base starts with.
FirstRows = Callable[[Transaction], None]


class Move(NamedTuple):
    """The locations of a knowledge base before and after."""

    origin: str
    destination: str


class Catalog(ABC):
    @abstractmethod
    def ids(self) -> list[str]: ...

    @abstractmethod
    def trashed_ids(self) -> list[str]: ...

    @abstractmethod
    def location(self, kb_id: str) -> str:
        """Return a string that tells this knowledge base from others of its id, elsewhere or in the trash.

        It holds no password.
        """

    @abstractmethod
    def open(self, kb_id: str, first_rows: FirstRows) -> Database:
        """Open a knowledge base. `first_rows` runs if it turns out to be empty."""

    @abstractmethod
    def open_control(self) -> Database:
        """Open the control database, which holds what spans knowledge bases: tokens and an audit log."""

    @abstractmethod
    def create(self, kb_id: str, first_rows: FirstRows, actor: Actor) -> bool:
        """Create a knowledge base. Return False if the id is taken."""

    @abstractmethod
    def delete(self, kb_id: str, actor: Actor) -> list[str]:
        """Erase the knowledge base, or else those of this id in the trash, and return their locations."""

    @abstractmethod
    def trash(self, kb_id: str, actor: Actor) -> Move: ...

    @abstractmethod
    def restore(self, kb_id: str, new_id: str | None, actor: Actor) -> Move:
        """Bring back the knowledge base of this id that was trashed last."""

    @abstractmethod
    def close(self) -> None:
        """Release any connections. Close the databases that it opened first."""

    @abstractmethod
    def _events(self, subject: str) -> list[Event]:
        """Return a subject's events from the control database, without creating that just to read it."""

    def trashed_schemas(self, kb_id: str) -> list[Database]:
        """Open the trashed knowledge bases of this id on a server. In a folder they are plain files."""
        return []

    def find(self, kb_id: str) -> str | None:
        """Return the id as it was first spelled, or None. Ids that differ only in case are the same."""
        folded = check_kb_id(kb_id).lower()
        return next((known for known in self.ids() if known.lower() == folded), None)

    def require(self, kb_id: str) -> str:
        """Return the id as it was first spelled, or raise `NotFoundError` saying what became of it."""
        if known := self.find(kb_id):
            return known
        if kb_id.lower() in map(str.lower, self.trashed_ids()):
            raise NotFoundError(
                f"knowledge base {kb_id!r} is in the trash; bring it back with: memex kb restore {kb_id}"
            )
        if (events := self._events(kb_id.lower())) and events[-1].action == "delete":
            raise NotFoundError(f"knowledge base {kb_id!r} was deleted at {times.local_time(events[-1].at)}")
        raise NotFoundError(f"there is no knowledge base {kb_id!r}; make it with: memex kb create {kb_id}")

    def _id_to_restore_as(self, kb_id: str, trashed_as: str | None, new_id: str | None) -> str:
        if not trashed_as:
            raise NotFoundError(f"there is no knowledge base {kb_id!r} in the trash; see: memex kb list")
        if taken := self.find(new_id or trashed_as):
            raise InvalidInputError(
                f"the knowledge base {taken!r} already exists; run: memex kb restore {kb_id} --as NEW_ID"
            )
        return new_id or trashed_as

    @staticmethod
    def _record_change(control: Transaction, actor: Actor, action: str, kb_id: str) -> None:
        """Log that the id now names another knowledge base or none, and withdraw tokens' access to it."""
        withdraw_token_access(control, kb_id)
        audit.record(control, actor, action, kb_id.lower())


def add_token(tx: Transaction, token: Token, secret_hash: str) -> None:
    row = {
        "id": token.id,
        "name": token.name,
        "hash": secret_hash,
        "scope": token.scope,
        "all_kbs": int(token.kbs is None),
        "may_write": int(token.write),
        "trust": trust_rank(token.trust),
        "created_at": times.from_datetime(token.created_at),
        "expires_at": token.expires_at and times.from_datetime(token.expires_at),
    }
    tx.insert("tokens", [row])
    tx.insert("token_kbs", [{"token_id": token.id, "kb_id": kb_id} for kb_id in token.kbs or ()])


def list_tokens(tx: Transaction) -> list[Token]:
    return [_to_token(tx, row) for row in tx.rows("SELECT * FROM tokens ORDER BY id DESC")]


def token_with_hash(tx: Transaction, secret_hash: str) -> Token | None:
    row = tx.row("SELECT * FROM tokens WHERE hash = :hash", hash=secret_hash)
    return _to_token(tx, row) if row else None


def revoke_token(tx: Transaction, token_id: str, at: int) -> None:
    tx.update("tokens", token_id, revoked_at=at)


def withdraw_token_access(tx: Transaction, kb_id: str) -> None:
    """Withdraw all tokens' access to an id.

    A token was made for one knowledge base, not for whichever takes that id next.
    """
    tx.run("DELETE FROM token_kbs WHERE kb_id = :kb_id", kb_id=kb_id.lower())


def _to_token(tx: Transaction, row: Row) -> Token:
    named = "SELECT kb_id FROM token_kbs WHERE token_id = :id ORDER BY kb_id"
    return Token(
        id=row["id"],
        name=row["name"],
        scope=row["scope"],
        kbs=None if row["all_kbs"] else tx.column(named, id=row["id"]),
        write=bool(row["may_write"]),
        trust=TRUSTS[row["trust"]],
        created_at=times.to_datetime(int(row["created_at"])),
        expires_at=times.to_datetime(row["expires_at"]),
        revoked_at=times.to_datetime(row["revoked_at"]),
    )
