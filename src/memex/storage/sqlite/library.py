"""A folder of knowledge bases: `kb/ID.db` for each, and `control.db` for what spans them."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotFoundError, StorageError
from memex.domain.names import check_kb_id, is_kb_id
from memex.domain.vocabulary import Actor
from memex.storage import audit
from memex.storage.database import Database, Transaction
from memex.storage.sqlite import migrations
from memex.storage.sqlite.database import SqliteDatabase

FirstRows = Callable[[Transaction], None]


class SqliteLibrary:
    """The files are the list of knowledge bases, so copying one in is enough to add it."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise InvalidInputError(
                f"{folder} is a file, but Memex keeps its databases in a folder; name a folder instead"
            )
        self._folder = folder

    def ids(self) -> list[str]:
        return sorted(path.stem for path in (self._folder / "kb").glob("*.db") if is_kb_id(path.stem))

    def find(self, kb_id: str) -> str | None:
        """The id as it was first spelled. Ids that differ only in case are the same."""
        folded = check_kb_id(kb_id).lower()
        return next((known for known in self.ids() if known.lower() == folded), None)

    def require(self, kb_id: str) -> str:
        if known := self.find(kb_id):
            return known
        if (self._folder / "control.db").exists():
            with self._control() as control:
                events = audit.events(control, kb_id.lower())
            if events and events[-1].action == "delete":
                raise NotFoundError(f"knowledge base {kb_id!r} was deleted at {times.rfc3339(events[-1].at)}")
        raise NotFoundError(f"there is no knowledge base {kb_id!r}; make it with: memex kb create {kb_id}")

    def open(self, kb_id: str, first_rows: FirstRows) -> Database:
        with self._file_errors():
            return SqliteDatabase(self._path(kb_id), migrations.KNOWLEDGE_BASE, first_rows)

    def create(self, kb_id: str, first_rows: FirstRows, actor: Actor) -> bool:
        """False if the id is taken. The control database's lock settles a race."""
        check_kb_id(kb_id)
        with self._control() as control:
            if self.find(kb_id):
                return False
            self.open(kb_id, first_rows).close()
            audit.record(control, actor, "create", kb_id.lower())
        return True

    def delete(self, kb_id: str, actor: Actor) -> None:
        path = self._path(self.require(kb_id))
        with self._control() as control:
            journals = [path.with_name(path.name + suffix) for suffix in ("-wal", "-shm")]
            for file in (path, *journals, *migrations.backups_of(path)):
                file.unlink(missing_ok=True)
            audit.record(control, actor, "delete", kb_id.lower())

    def _path(self, kb_id: str) -> Path:
        return self._folder / "kb" / f"{kb_id}.db"

    @contextmanager
    def _control(self) -> Iterator[Transaction]:
        with self._file_errors():
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / "kb").mkdir(mode=0o700, exist_ok=True)
            control = SqliteDatabase(self._folder / "control.db", migrations.CONTROL)
            with closing(control), control.write() as tx:
                yield tx

    @contextmanager
    def _file_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"cannot use {error.filename or self._folder}: {error.strerror}") from error
