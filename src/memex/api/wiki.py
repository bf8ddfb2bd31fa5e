"""`kb.wiki`, the pages that an agent maintains, and `mx.wikis`, which makes and destroys wikis.

A wiki is a knowledge base with a folder.
"""

import builtins
import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from memex.domain import limits, times
from memex.domain.errors import AlreadyExistsError, InvalidInputError, NotFoundError
from memex.domain.names import DEFAULT_KB, new_id
from memex.domain.records import Progress, no_progress
from memex.domain.reports import own_uid
from memex.domain.vaults import Contradiction, JobKind, PageChange, WikiFile, WikiInfo, WikiJob
from memex.ingest.files import read_bytes
from memex.runtime import freshness
from memex.runtime.context import Context
from memex.runtime.instance import WIKI_LOCK_SECONDS, Runtime
from memex.storage import properties
from memex.storage.files import wikis
from memex.storage.operations import audit, jobs
from memex.text.secrets import redact
from memex.wiki import agent, claims, directory, lifecycle, pages, pipeline, sources, validation
from memex.wiki.directory import LOG, RAW, JobError, Marker, files_in, without_surrogates
from memex.wiki.pages import Pages, is_page

if TYPE_CHECKING:
    from memex.wiki.worker import WikiQueue


class Wiki:
    """One wiki. A job that fails is returned with its `error`, and has changed nothing.

    With `wait=False` a job is only queued. With `review=True` its changes wait for `apply`. `trust` is the
    caller's: agent, user or curated. Any method may raise `NotFoundError` for an unknown job or file, or if
    the wiki's files are on another machine; `InvalidInputError` for a bad argument; and `StorageError` if the
    database fails.
    """

    id: str

    def __init__(self, context: Context) -> None:
        self._context, self._db, self.id = context, context.db, context.kb_id
        with self._db.read() as tx:
            if not wikis.owner(tx).is_wiki:
                raise NotFoundError(f"the knowledge base {self.id!r} is not a wiki; see: memex wiki list")

    def info(self) -> WikiInfo:
        """Return the wiki's name, path, owner, set-up, counts and flagged contradictions."""
        site = self._queue.site
        with self._db.read() as tx:
            values, owner = properties.get_all(tx), wikis.owner(tx).uid
        return WikiInfo(
            id=self.id,
            name=values.get("name", self.id),
            path=str(site.folder.root),
            owner=owner,
            **agent.chosen_runner(site)._asdict(),
            allowed_tools=agent.allowed_tools(site.folder),
            instructions=agent.instructions_to_show(site.folder),
            pages=sum(map(is_page, self._paths())),
            sources=len(sources.list_sources(site.folder)),
            pending=sources.pending(site),
            created_at=times.to_datetime(int(values["created_at"])),
            contradictions=self.contradictions(),
        )

    def contradictions(self) -> list[Contradiction]:
        """Return the contradictions that the pages flag. There are none to see from another machine."""
        if not self._context.wiki:
            return []
        freshness.sync_vaults(self._context)
        return claims.contradictions(self._queue.site)

    def configure(
        self,
        *,
        runner: str | None = None,
        model: str | None = None,
        allowed_tools: Sequence[str] | None = None,
        instructions: str | None = None,
    ) -> WikiInfo:
        """Change the wiki's set-up, and return its description. An argument of None changes nothing.

        `runner` is builtin, whose `model` is the knowledge base's LLM, or claude, which may also use the
        `allowed_tools`. `instructions` tell the agent how to keep the pages.
        """
        actor = self._context.actor("user")
        agent.configure(self._queue.site, actor, runner, model, allowed_tools, instructions)
        return self.info()

    def login(self, key: str) -> None:
        """Store `key` as the credentials of this wiki's runner, for this wiki alone."""
        agent.log_in(self._queue.site, self._context.actor("user"), key)

    def upload(self, filename: str, data: bytes, *, trust: str = "user") -> str:
        """Store `data` as the source `filename` without starting a job. Return its path, for `ingest`.

        At agent `trust`, a file that holds a secret raises `NotAllowedError`.
        """
        return sources.store(self._queue.site, filename, data, self._context.actor(trust))

    def ingest(
        self,
        *files: str | os.PathLike[str],
        uploaded: Sequence[str] = (),
        review: bool = False,
        wait: bool = True,
        trust: str = "user",
    ) -> WikiJob:
        """Store `files` or folders, work them and the `uploaded` paths into the pages, and return the job.

        With neither, it takes the pending sources, and raises `InvalidInputError` if there are none. Also
        takes `review`, `wait` and `trust`.
        """
        site = self._queue.site
        paths, stored = (
            list(limits.check_labels("a source", uploaded)),
            set(sources.list_sources(site.folder)),
        )
        if unknown := [path[:200] for path in paths if path not in stored]:
            raise NotFoundError(f"the wiki has no source {unknown[0]!r}; an upload gives its path, in {RAW}/")
        paths += [self.upload(name, data, trust=trust) for name, data in sources.local_files(files)]
        if not (paths := list(dict.fromkeys(paths)) or sources.pending(site)):
            raise InvalidInputError("no source is pending; name the files to ingest")
        return self._submit("ingest", wait, trust, sources=paths, review=review)

    def query(
        self,
        question: str,
        *,
        save: bool = False,
        review: bool = False,
        wait: bool = True,
        trust: str = "user",
    ) -> WikiJob:
        """Answer `question` from the wiki alone, and return the job, which holds the answer.

        `save` also files the answer as a page. Also takes `review`, `wait` and `trust`.
        """
        asked = redact(limits.check_text("the question", question, limits.QUERY_BYTES).strip())
        return self._submit("query", wait, trust, question=asked, save=save, review=review)

    def lint(self, *, review: bool = False, wait: bool = True, trust: str = "user") -> WikiJob:
        """Repair what is mechanical, report the rest, and return the job.

        It needs no runner, but does more with one. Takes `review`, `wait` and `trust`.
        """
        return self._submit("lint", wait, trust, review=review)

    def job(self, number: int) -> WikiJob:
        """Return the job with this `number`, as it is now."""
        with self._db.read() as tx:
            return wikis.describe(tx, lifecycle.require_job(tx, number), self.id)

    def jobs(self, *, limit: int = 50, offset: int = 0) -> list[WikiJob]:
        """Return the wiki's jobs, newest first, paged by `limit` and `offset`."""
        with self._db.read() as tx:
            rows = wikis.newest(tx, *limits.check_page(limit, offset))
            return [wikis.describe(tx, row, self.id) for row in rows]

    def wait(self, number: int, *, progress: Progress = no_progress) -> WikiJob:
        """Run the job `number` and those before it, or wait for whoever has them, and return the job.

        The indexing of the pages is reported to `progress`.
        """
        with self._db.read() as tx:
            row = lifecycle.require_job(tx, number)
        self._queue.catch_up(progress)
        self._queue.finish(row.id)
        self._queue.catch_up(progress)
        return self.job(number)

    def diff(self, number: int) -> list[PageChange]:
        """Return what the job `number` changed, or would change. The index and the log follow from that."""
        with self._db.read() as tx:
            return wikis.changes(tx, lifecycle.require_job(tx, number))

    def apply(self, number: int) -> WikiJob:
        """Apply the changes of the job `number`, which were held for review or reverted, and return the job.

        Raises `InvalidInputError`, and changes nothing, if they conflict with later edits.
        """
        lifecycle.apply(self._queue.site, number, self._context.actor("user"))
        self._queue.catch_up()
        return self.job(number)

    def revert(self, number: int) -> WikiJob:
        """Undo the job `number`, keep what was edited since, and return it. Its sources are pending again.

        Raises `InvalidInputError`, and changes nothing, if undoing it conflicts with later edits.
        """
        lifecycle.revert(self._queue.site, number, self._context.actor("user"))
        self._queue.catch_up()
        return self.job(number)

    def logs(self, *, tail: int = 20) -> list[str]:
        """Return the last `tail` entries of `_log.md`, oldest first."""
        text = without_surrogates(directory.read_file(self._queue.site.folder, LOG) or "")
        return pages.log_entries(text)[-limits.check_count("the tail", tail, 1, 2**31) :]

    def files(self) -> list[WikiFile]:
        """Return the path, size and time of each file among the wiki's pages."""
        found = []
        for path in self._paths():
            with suppress(FileNotFoundError):
                status = (self._queue.site.folder.pages / path).stat()
                modified = datetime.fromtimestamp(status.st_mtime, UTC)
                found.append(WikiFile(path=path, size=status.st_size, modified_at=modified))
        return found

    def read(self, path: str) -> bytes:
        """Return the bytes of the file at `path`. Only those that `files` lists can be reached."""
        if path not in self._paths():
            raise NotFoundError(f"the wiki has no file {path[:200]!r}")
        return read_bytes(self._queue.site.folder.pages / path)

    @property
    def _queue(self) -> "WikiQueue":
        return self._context.require_wiki()

    def _paths(self) -> list[str]:
        return files_in(self._queue.site.folder.pages)

    def _submit(self, kind: JobKind, wait: bool, trust: str, **request: Any) -> WikiJob:
        """Queue a job, and wait for it if asked. One that has no runner fails at once, before its turn."""
        queue, failure = self._queue, None
        try:
            if kind != "lint":
                pipeline.require_runner(queue.site)
        except JobError as error:
            failure = str(error)
        with self._db.write() as tx:
            number = lifecycle.submit(tx, kind, self._context.actor(trust), **request)
            if failure:
                jobs.fail(tx, lifecycle.require_job(tx, number).id, failure)
        if self._context.waiting.serving:
            queue.start_in_background()
        return self.wait(number) if wait else self.job(number)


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
    if listed := sources.list_sources(site.folder):
        waiting = validation.uncited_sources(Pages.read(site.folder.pages), {}, listed)
        sources.register(site, waiting, actor)
        sources.register(site, listed, actor, ingested=True)
