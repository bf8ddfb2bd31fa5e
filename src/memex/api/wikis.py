"""`mx.wikis`: making, listing and destroying wikis. Each is a knowledge base with a folder."""

import builtins

from memex.api.context import Context
from memex.api.instance import WIKI_LOCK_SECONDS, Runtime
from memex.api.wiki import Wiki
from memex.domain import limits
from memex.domain.access import own_uid
from memex.domain.errors import AlreadyExistsError, NotFoundError
from memex.domain.names import DEFAULT_KB, new_id
from memex.domain.wikis import WikiInfo
from memex.storage import audit, properties
from memex.wiki import checking, sources
from memex.wiki.folder import Marker
from memex.wiki.pages import Pages

MAX_UID = 2**32 - 2


class Wikis:
    """The wikis in one place.

    Any method may raise `NotFoundError` for an unknown wiki, `InvalidInputError` for a bad argument, and
    `StorageError` if the database fails or the wiki is busy with a job.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def create(self, wiki_id: str, *, name: str | None = None, owner: int | None = None) -> Wiki:
        """Create the wiki `wiki_id`, with a `name` to show, and return it.

        `owner` is the uid of a user of the shared daemon. The wiki takes over the files that `keep_data` left
        under this id, if they were the same owner's. Raises `InvalidInputError` if the id is taken.
        """
        folder, owner = self._runtime.wiki_folder(wiki_id), self._checked_owner(wiki_id, owner)
        name, token = limits.check_label("the name", name), new_id()
        taken = AlreadyExistsError(f"the id {wiki_id!r} is taken; choose another")
        if self._runtime.library.find(wiki_id):
            raise taken
        with folder.locked("job", WIKI_LOCK_SECONDS):
            if self._runtime.library.find(wiki_id) or (
                folder.root.exists() and folder.marker().owner != owner
            ):
                raise taken
            folder.scaffold(Marker(token, owner))
            stored_owner = None if owner is None else str(owner)
            if not self._runtime.create(wiki_id, name=name, wiki=token, wiki_owner=stored_owner):
                raise taken
        context = self._runtime.context(wiki_id)
        _register_existing_sources(context)
        return Wiki(context)

    def get(self, wiki_id: str) -> Wiki:
        """Return the wiki `wiki_id`."""
        self._runtime.require_wiki_id(wiki_id)
        return Wiki(self._runtime.open(wiki_id))

    def list(self) -> builtins.list[WikiInfo]:
        """Return a description of each wiki whose files are on this machine."""
        runtime = self._runtime
        local_ids = [kb_id for kb_id in runtime.library.ids() if runtime.wiki_folder(kb_id).root.is_dir()]
        return [Wiki(context).info() for kb_id in local_ids if (context := runtime.context(kb_id)).wiki]

    def destroy(self, wiki_id: str, *, keep_data: bool = False) -> None:
        """Erase the wiki `wiki_id` with its credentials. `keep_data` leaves its pages and sources."""
        self._runtime.delete(self.get(wiki_id).id, "keep_files" if keep_data else "erase")

    def chown(self, wiki_id: str, uid: int) -> WikiInfo:
        """Give the wiki `wiki_id` to the user `uid` of the shared daemon, and return its description.

        The last owner's credentials do not go with it.
        """
        wiki, context = self.get(wiki_id), self._runtime.context(wiki_id)
        folder, owner = context.require_wiki().site.folder, self._checked_owner(wiki_id, uid)
        with folder.locked("job", WIKI_LOCK_SECONDS):
            if owner != wiki.info().owner:
                folder.drop_credentials()
                self._runtime.credentials.drop(self._runtime.library.location(wiki.id))
            folder.mark(folder.marker()._replace(owner=owner))
            with context.db.write() as tx:
                properties.put(tx, wiki_owner=None if owner is None else str(owner))
                audit.record(tx, context.actor("user"), f"chown {uid}", "wiki")
        return wiki.info()

    def _checked_owner(self, wiki_id: str, uid: int | None) -> int | None:
        """Check an owner's uid, and return what to store for it.

        The account's own uid is stored as None, so that its wikis stay its own on another machine.
        """
        if uid is None or limits.check_count("the uid", uid, 0, MAX_UID) == own_uid():
            return None
        if wiki_id.lower() in (DEFAULT_KB, self._runtime.settings.kb.lower()):
            raise AlreadyExistsError(f"the id {wiki_id!r} is kept for the server's own use; choose another")
        return uid


def _register_existing_sources(context: Context) -> None:
    """Register the sources that were in the folder already. Those that a page cites count as ingested."""
    if not context.wiki:
        raise NotFoundError(f"the wiki {context.kb_id!r} was destroyed as it was made")
    site, actor = context.wiki.site, context.actor("user")
    if listed := sources.listed(site.folder):
        waiting = checking.uncited(Pages.read(site.folder.pages), {}, listed)
        sources.register(site, waiting, actor)
        sources.register(site, listed, actor, ingested=True)
