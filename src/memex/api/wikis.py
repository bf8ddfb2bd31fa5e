"""`mx.wikis`: making, listing and destroying wikis. Each is a knowledge base with a folder."""

import builtins
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Literal

from memex.api.context import Context
from memex.api.wiki import Wiki
from memex.domain import limits
from memex.domain.access import own_uid
from memex.domain.errors import AlreadyExistsError, InvalidInputError, MemexError, NotFoundError
from memex.domain.names import DEFAULT_KB, check_kb_id, new_id
from memex.domain.wikis import WikiInfo
from memex.storage import audit, properties
from memex.wiki import checking, sources
from memex.wiki.folder import Folder, Marker, remove
from memex.wiki.pages import Pages

if TYPE_CHECKING:
    from memex.api.memex import Memex

_SECONDS_FOR_A_JOB = 3
_HIGHEST_UID = 2**32 - 2


class Wikis:
    def __init__(self, mx: "Memex") -> None:
        self._mx, self._settings = mx, mx._settings

    def create(self, wiki_id: str, *, name: str | None = None, owner: int | None = None) -> Wiki:
        """It takes over the files that `keep_data` left under this id, if they were the same owner's."""
        folder, owner = self._folder(wiki_id), self._checked_owner(wiki_id, owner)
        first_rows = partial(
            self._mx._first_rows,
            name=limits.check_label("the name", name),
            wiki=(token := new_id()),
            wiki_owner=None if owner is None else str(owner),
        )
        taken = AlreadyExistsError(f"the id {wiki_id!r} is taken; choose another")
        if self._mx._library.find(wiki_id):
            raise taken
        with folder.locked("job", _SECONDS_FOR_A_JOB):
            if self._mx._library.find(wiki_id) or (folder.root.exists() and folder.marker().owner != owner):
                raise taken
            folder.scaffold(Marker(token, owner))
            if not self._mx._create(wiki_id, first_rows):
                raise taken
        context = self._mx._context(wiki_id)
        _adopt(context)
        return Wiki(context)

    def get(self, wiki_id: str) -> Wiki:
        self._require_known(wiki_id)
        return self._mx.kb(wiki_id).wiki

    def list(self) -> builtins.list[WikiInfo]:
        """Those whose files are on this machine."""
        here = [each for each in self._mx.list_kb_ids() if self._folder(each).root.is_dir()]
        return [Wiki(context).info() for each in here if (context := self._mx._context(each)).wiki]

    def destroy(self, wiki_id: str, *, keep_data: bool = False) -> None:
        """Erase a wiki with its credentials. `keep_data` leaves its pages and sources where they are."""
        known = self.get(wiki_id).id
        with self._leaving(known, "keep" if keep_data else "erase"):
            self._mx._delete(known, trash=False)

    def chown(self, wiki_id: str, uid: int) -> WikiInfo:
        """Give a wiki to a user of the shared daemon. The last owner's credentials do not go with it."""
        wiki, context = self.get(wiki_id), self._mx._context(wiki_id)
        folder, owner = wiki._queue.site.folder, self._checked_owner(wiki_id, uid)
        with folder.locked("job", _SECONDS_FOR_A_JOB):
            if owner != wiki.info().owner:
                folder.drop_credentials()
                self._mx._credentials.drop(self._mx._library.location(wiki.id))
            folder.mark(folder.marker()._replace(owner=owner))
            with context.db.write() as tx:
                properties.put(tx, wiki_owner=None if owner is None else str(owner))
                audit.record(tx, context.actor("user"), f"chown {uid}", "wiki")
        return wiki.info()

    @contextmanager
    def _leaving(self, kb_id: str, fate: Literal["erase", "keep", "trash"]) -> Iterator[None]:
        """Around the deletion of any knowledge base: a wiki's folder shares its fate."""
        known, queue = self._mx._library.find(kb_id), None
        if known and self._folder(known).root.exists():
            with suppress(MemexError):  # A damaged knowledge base can still be deleted, and its files stay.
                queue = self._mx._context(known).wiki
        if not queue:
            yield
            if not known and fate == "erase":
                self._folder(kb_id).empty_trash()
            return
        folder = queue.site.folder
        with folder.locked("job", _SECONDS_FOR_A_JOB), folder.locked("files"):
            marker = folder.marker()
            yield
            if fate == "trash":
                folder.move_to_trash(marker.token or "")
            elif fate == "keep":
                folder.drop_credentials()
                remove(folder.work)
                folder.mark(marker._replace(token=None))
            else:
                remove(folder.root)

    def _require_known(self, wiki_id: str) -> None:
        """The knowledge bases' own refusal would say to make one of those."""
        if not self._mx._library.find(wiki_id) and not self._folder(wiki_id).is_in_trash():
            raise NotFoundError(f"there is no wiki {wiki_id!r}; see: memex wiki list")

    def _require_room(self, kb_id: str, new_id: str) -> None:
        """A wiki that comes back from the trash must not land on files that another left."""
        folder = self._folder(new_id)
        if self._folder(kb_id).is_in_trash() and folder.root.exists() and not self._mx._library.find(new_id):
            raise InvalidInputError(f"{folder.root} exists; run: memex kb restore {kb_id} --as NEW_ID")

    def _folder(self, wiki_id: str) -> Folder:
        return Folder(self._settings.db_folder, check_kb_id(wiki_id))

    def _checked_owner(self, wiki_id: str, uid: int | None) -> int | None:
        """The account's own uid is not stored, so that its wikis stay its own on another machine."""
        if uid is None or limits.check_count("the uid", uid, 0, _HIGHEST_UID) == own_uid():
            return None
        if wiki_id.lower() in (DEFAULT_KB, self._settings.kb.lower()):
            raise AlreadyExistsError(f"the id {wiki_id!r} is kept for the server's own use; choose another")
        return uid


def _adopt(context: Context) -> None:
    """Of the sources that were there already, those that a page cites have been taken in."""
    if not context.wiki:
        raise NotFoundError(f"the wiki {context.kb_id!r} was destroyed as it was made")
    site, actor = context.wiki.site, context.actor("user")
    if listed := sources.listed(site.folder):
        waiting = checking.uncited(Pages.read(site.folder.pages), {}, listed)
        sources.register(site, waiting, actor)
        sources.register(site, listed, actor, ingested=True)
