"""What the rest of Memex asks of the place that holds the knowledge bases: a folder, or a server."""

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
        """Tells this knowledge base from any of the same id elsewhere, or in the trash. It is no secret."""

    @abstractmethod
    def open(self, kb_id: str, first_rows: FirstRows) -> Database:
        """`first_rows` is for one that turns out to be empty."""

    @abstractmethod
    def open_control(self) -> Database:
        """The database of what spans knowledge bases."""

    @abstractmethod
    def create(self, kb_id: str, first_rows: FirstRows, actor: Actor) -> bool:
        """False if the id is taken."""

    @abstractmethod
    def delete(self, kb_id: str, actor: Actor) -> list[str]:
        """Erase the knowledge base, or else those of this id in the trash. Returns their locations."""

    @abstractmethod
    def trash(self, kb_id: str, actor: Actor) -> Move: ...

    @abstractmethod
    def restore(self, kb_id: str, new_id: str | None, actor: Actor) -> Move:
        """Bring back the one of this id that was trashed last."""

    @abstractmethod
    def close(self) -> None:
        """After the databases that it opened."""

    @abstractmethod
    def _events(self, subject: str) -> list[Event]:
        """From the control database's audit, which is not made for this."""

    def trashed_schemas(self, kb_id: str) -> list[Database]:
        """Open those of this id in a server's trash. A folder's are files, like its backups."""
        return []

    def find(self, kb_id: str) -> str | None:
        """The id as it was first spelled. Ids that differ only in case are the same."""
        folded = check_kb_id(kb_id).lower()
        return next((known for known in self.ids() if known.lower() == folded), None)

    def require(self, kb_id: str) -> str:
        if known := self.find(kb_id):
            return known
        if kb_id.lower() in map(str.lower, self.trashed_ids()):
            raise NotFoundError(
                f"knowledge base {kb_id!r} is in the trash; bring it back with: memex kb restore {kb_id}"
            )
        if (events := self._events(kb_id.lower())) and events[-1].action == "delete":
            raise NotFoundError(f"knowledge base {kb_id!r} was deleted at {times.rfc3339(events[-1].at)}")
        raise NotFoundError(f"there is no knowledge base {kb_id!r}; make it with: memex kb create {kb_id}")

    def _id_on_return(self, kb_id: str, trashed_as: str | None, new_id: str | None) -> str:
        if not trashed_as:
            raise NotFoundError(f"there is no knowledge base {kb_id!r} in the trash; see: memex kb list")
        if taken := self.find(new_id or trashed_as):
            raise InvalidInputError(
                f"the knowledge base {taken!r} already exists; run: memex kb restore {kb_id} --as NEW_ID"
            )
        return new_id or trashed_as

    @staticmethod
    def _record(control: Transaction, actor: Actor, action: str, kb_id: str) -> None:
        """The id now names another knowledge base than before, or none."""
        tokens.release_kb(control, kb_id)
        audit.record(control, actor, action, kb_id.lower())
