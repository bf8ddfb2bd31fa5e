"""What the overview and the pages of conversations and recalls show. None of this is public, or writes."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

from memex.api.browsing import Browsing
from memex.api.knowledge_base import KnowledgeBase, context_of
from memex.domain import categories, times
from memex.domain.errors import NotFoundError
from memex.domain.names import is_in_a_project
from memex.domain.records import Event, Fact, Source
from memex.editors.events import COMPLETED
from memex.graph.descriptions import Describer
from memex.hooks import brief, diaries, mining
from memex.hooks.spool import Spool
from memex.ingest import projects
from memex.runtime import freshness, reads
from memex.storage.conversations import activity, history, recall
from memex.storage.database import Transaction
from memex.storage.operations import audit
from memex.storage.records import facts, lookup, sources

MAX_PROJECTS, MAX_FACTS_KEPT = 200, 100
_WRITES = ("store", "revise", "remember")


@dataclass(frozen=True)
class Write:
    """A record, and the audit line of its last text. A vault's note has none."""

    record: Source | Fact
    event: Event | None


@dataclass(frozen=True, kw_only=True)
class Transcript:
    """A conversation but for its turns.

    `summary` is its written diary. `todos` says of each whether it is done, and `kept` are its facts.
    """

    outline: brief.Outline
    diary: Source | None
    summary: str
    first: Write | None
    todos: list[tuple[str, bool]]
    kept: list[Fact]


class Activity:
    """What has been going on in one knowledge base."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self._kb, self._context = kb, context_of(kb)

    def projects(self) -> list[str]:
        """Return the folders of the projects that have records, by name."""
        known = {checkout.folder for checkout in projects.latest_checkouts()}
        with self._context.db.read() as tx:
            found = activity.project_folders(tx, MAX_PROJECTS)
        # A project may have records only in its subfolders.
        return sorted(
            {next((top for top in known if folder.startswith(f"{top}/")), folder) for folder in found}
        )

    def latest_project(self, among: list[str]) -> str:
        """Return the project that was written to last, or else the first, or "" if there is none."""
        with self._context.db.read() as tx:
            folders = [row["folder"] for row in activity.latest_writes(tx, None, 1)]
        written = (top for folder in folders for top in among if f"{folder}/".startswith(f"{top}/"))
        return next(written, next(filter(is_in_a_project, among), ""))

    def latest_writes(self, project: str, limit: int) -> list[Write]:
        """Return what was stored last in a project or globally, each note as its file is now."""
        with self._context.db.read() as tx:
            writes = [self._write(tx, row["id"]) for row in activity.latest_writes(tx, project, limit)]
        return self._with_present_notes(writes)

    def rules(self, project: str, limit: int) -> list[Write]:
        """Return the pinned records, preferences and decisions that hold in a project."""
        view = freshness.sync_shared(self._context).get(project)
        shared = view.as_request() if view else {}
        where = recall.within(project, "", 0, times.now(), in_scope=bool(self._kb.scope), **shared)
        with self._context.db.read() as tx:
            ids = activity.rules(tx, where, limit)
            writes = [self._write(tx, record_id) for record_id in ids]
        return self._with_present_notes(writes)

    def transcript(self, thread: str) -> Transcript:
        """Describe a conversation, or raise `NotFoundError` if it has neither a turn nor a diary."""
        with self._context.db.read() as tx:
            diary, opening = diaries.find(tx, thread), activity.turns(tx, thread, 1, 0)
            if not (diary or opening):
                raise NotFoundError(f"nothing of the conversation {thread[:80]!r} is stored")
            is_written = diary and diary.category != categories.OUTLINE and diary.forgotten_at is None
            todo = history.latest_with_uri(tx, f"todo:{thread}")
            listed = sources.content(tx, todo.revision_id) if todo and todo.forgotten_at is None else ""
            describer = Describer(tx, self._kb.id)
            kept = (facts.get(tx, fact_id) for fact_id in activity.facts_of(tx, thread, MAX_FACTS_KEPT))
            return Transcript(
                outline=brief.outline(tx, thread),
                diary=reads.describe_source(tx, diary, None) if diary else None,
                summary=sources.content(tx, diary.revision_id) if diary and is_written else "",
                first=self._write(tx, opening[0]["id"]) if opening else None,
                todos=[(item.text, item.state == COMPLETED) for item in mining.todos_in(listed)],
                kept=[describer.fact(fact) for fact in kept if fact],
            )

    def turns(self, thread: str, *, limit: int, offset: int) -> list[tuple[Source, str]]:
        """Return a page of a conversation's turns, each with its whole text unless it is forgotten."""
        with self._context.db.read() as tx:
            rows = activity.turns(tx, thread, limit, offset)
            turns = [reads.describe_source(tx, lookup.source_at(tx, row["id"]), None) for row in rows]
        return [
            (turn, "" if turn.forgotten else row["content"]) for turn, row in zip(turns, rows, strict=True)
        ]

    def stored_among(self, threads: set[str]) -> set[str]:
        """Return those of these conversations that have a turn."""
        with self._context.db.read() as tx:
            return {thread for thread in threads if activity.turns(tx, thread, 1, 0)}

    def tokens_by_day(self, thread: str | None) -> dict[date, int]:
        """Return how many tokens hooks gave on each day that has an entry in their log."""
        totals: Counter[date] = Counter()
        with self._context.db.read() as tx:
            for at, tokens in activity.tokens_given(tx, thread):
                totals[times.to_local(times.to_datetime(at)).date()] += tokens
        return totals

    def unstored(self) -> int:
        """Count the events that hooks have left and the new shared files, which browsing does not store."""
        if self._kb.scope:
            return 0
        unread = sum(len(view.unread) for view in freshness.sync_shared(self._context).values())
        return unread + len(Spool(freshness.hooks_folder(self._context)).waiting())

    def last_write(self, uri: str) -> Event | None:
        """Return the audit line of the last text of the record at an address."""
        with self._context.db.read() as tx:
            return _last_write(tx, uri)

    def _write(self, tx: Transaction, record_id: str) -> Write:
        row = lookup.owner_at(tx, record_id)
        event = _last_write(tx, lookup.address_of(row))
        if isinstance(row, facts.FactRow):
            return Write(Describer(tx, self._kb.id).fact(row), event)
        return Write(reads.describe_source(tx, row, None), event)

    def _with_present_notes(self, writes: list[Write]) -> list[Write]:
        indexed = [write.record for write in writes if isinstance(write.record, Source)]
        present = {source.uri: source for source in Browsing(self._kb).as_they_are_now(indexed)}
        return [
            Write(present.get(write.record.uri, write.record), write.event)
            for write in writes
            if isinstance(write.record, Fact) or write.record.uri in present
        ]


def _last_write(tx: Transaction, address: str) -> Event | None:
    return next((event for event in reversed(audit.events(tx, address)) if event.action in _WRITES), None)
