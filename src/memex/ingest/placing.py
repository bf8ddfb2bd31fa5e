"""Which folder a file goes to. One that was ingested before is revised where it lies, and not copied."""

from pathlib import Path

from memex.domain.names import check_folder, share_a_project
from memex.domain.vocabulary import Actor
from memex.ingest import moving, projects
from memex.ingest.drafts import identity_of
from memex.ingest.permissions import may_change
from memex.storage import sources
from memex.storage.database import Database


class Placer:
    """Chooses a file's folder, so that one which was ingested before is revised there and not copied.

    `folder` is the one that the caller named, and `default_folder` that of a new file if none is named. With
    `move`, a file that was ingested before goes where a new one would.
    """

    def __init__(self, db: Database, actor: Actor, folder: str, default_folder: str, move: bool) -> None:
        self._db, self._actor, self._moves = db, actor, move
        self._is_named, self._top = bool(folder), check_folder(folder or default_folder)

    def place(self, uri: str | None, path: Path | None, subfolder: str = "") -> str:
        """Return the file's folder. `subfolder` is its place beneath the directory that is being ingested."""
        subfolder = check_folder(subfolder)
        wanted = f"{self._top}/{subfolder}".strip("/")
        if not uri:
            return wanted
        if path and uri == path.resolve().as_uri():
            self._follow_repository(uri, path.resolve())
        with self._db.read() as tx:
            copies = sources.with_uri(tx, uri)
            erased_outside = not copies and sources.with_identity(tx, identity_of(subfolder, uri))
        live = [copy for copy in copies if copy.forgotten_at is None]
        if self._moves and live and wanted not in [copy.folder for copy in live]:
            self._move(live[-1], wanted, uri)
            return wanted
        if self._is_named:
            return wanted
        if erased_outside and erased_outside.redacted:  # Its erasure is known only in that folder.
            return subfolder
        held_in = [copy.folder for copy in live or copies]
        if not held_in or wanted in held_in:
            return wanted
        return next((folder for folder in held_in if share_a_project(folder, self._top)), held_in[0])

    def is_elsewhere(self, place: str) -> bool:
        """True if a file that was ingested before lies outside the project that a new one would go to."""
        return not self._is_named and not share_a_project(place, self._top)

    def _follow_repository(self, uri: str, path: Path) -> None:
        """Give its new uri to a file that was ingested before its repository moved."""
        for former in projects.former_paths(path):
            with self._db.read() as tx:
                copies = [] if sources.with_uri(tx, uri) else sources.with_uri(tx, former.as_uri())
            for copy in copies:
                self._move(copy, copy.folder, uri)

    def _move(self, source: sources.SourceRow, folder: str, uri: str) -> None:
        if may_change(self._actor, source):
            with self._db.write() as tx:
                moving.move_file(tx, source, folder, uri, self._actor)
