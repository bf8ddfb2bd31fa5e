"""The interface of what holds the knowledge bases: a folder of SQLite files, or a PostgreSQL server."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import check_kb_id
from memex.domain.records import Event
from memex.domain.vocabulary import Actor
from memex.storage import audit, tokens
from memex.storage.database import Database, Transaction

# Writes the rows that a new knowledge base starts with.
FirstRows = Callable[[Transaction], None]


class Move(NamedTuple):
    """The locations of a knowledge base before and after."""

    origin: str
    destination: str


class Library(ABC):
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
            raise NotFoundError(f"knowledge base {kb_id!r} was deleted at {times.rfc3339(events[-1].at)}")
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
        tokens.release_kb(control, kb_id)
        audit.record(control, actor, action, kb_id.lower())
