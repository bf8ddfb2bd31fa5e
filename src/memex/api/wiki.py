"""`kb.wiki`: the pages that an agent maintains from a knowledge base's sources."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from memex.api.context import Context
from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.records import Progress, no_progress
from memex.domain.wikis import JobKind, PageChange, WikiFile, WikiInfo, WikiJob
from memex.ingest.files import read_bytes
from memex.storage import jobs, properties, wikis
from memex.text.secrets import redact
from memex.wiki import applying, catalog, journal, options, queueing, running, sources
from memex.wiki.errors import JobError
from memex.wiki.folder import LOG, RAW, files_in
from memex.wiki.pages import is_page
from memex.wiki.texts import legible

if TYPE_CHECKING:
    from memex.api.wiki_queue import WikiQueue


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
        """Return the wiki's name, path, owner, set-up and counts."""
        site = self._queue.site
        with self._db.read() as tx:
            values, owner = properties.get_all(tx), wikis.owner(tx).uid
        return WikiInfo(
            id=self.id,
            name=values.get("name", self.id),
            path=str(site.folder.root),
            owner=owner,
            **options.chosen(site)._asdict(),
            allowed_tools=options.allowed_tools(site.folder),
            instructions=options.instructions_to_show(site.folder),
            pages=sum(map(is_page, self._paths())),
            sources=len(sources.listed(site.folder)),
            pending=sources.pending(site),
            created_at=times.to_datetime(int(values["created_at"])),
        )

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
        options.configure(self._queue.site, actor, runner, model, allowed_tools, instructions)
        return self.info()

    def login(self, key: str) -> None:
        """Store `key` as the credentials of this wiki's runner, for this wiki alone."""
        options.log_in(self._queue.site, self._context.actor("user"), key)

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
        paths, stored = list(limits.check_labels("a source", uploaded)), set(sources.listed(site.folder))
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
            return wikis.describe(tx, applying.require_job(tx, number), self.id)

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
            row = applying.require_job(tx, number)
        self._queue.catch_up(progress)
        self._queue.finish(row.id)
        self._queue.catch_up(progress)
        return self.job(number)

    def diff(self, number: int) -> list[PageChange]:
        """Return what the job `number` changed, or would change. The index and the log follow from that."""
        with self._db.read() as tx:
            return wikis.changes(tx, applying.require_job(tx, number))

    def apply(self, number: int) -> WikiJob:
        """Apply the changes of the job `number`, which were held for review or reverted, and return the job.

        Raises `InvalidInputError`, and changes nothing, if they conflict with later edits.
        """
        applying.apply(self._queue.site, number, self._context.actor("user"))
        self._queue.catch_up()
        return self.job(number)

    def revert(self, number: int) -> WikiJob:
        """Undo the job `number`, keep what was edited since, and return it. Its sources are pending again.

        Raises `InvalidInputError`, and changes nothing, if undoing it conflicts with later edits.
        """
        applying.revert(self._queue.site, number, self._context.actor("user"))
        self._queue.catch_up()
        return self.job(number)

    def logs(self, *, tail: int = 20) -> list[str]:
        """Return the last `tail` entries of `_log.md`, oldest first."""
        text = legible(journal.read(self._queue.site.folder, LOG) or "")
        return catalog.log_entries(text)[-limits.check_count("the tail", tail, 1, 2**31) :]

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
                running.require_runner(queue.site)
        except JobError as error:
            failure = str(error)
        with self._db.write() as tx:
            number = queueing.submit(tx, kind, self._context.actor(trust), **request)
            if failure:
                jobs.fail(tx, applying.require_job(tx, number).id, failure)
        if self._context.waiting.serving:
            queue.start_in_background()
        return self.wait(number) if wait else self.job(number)
