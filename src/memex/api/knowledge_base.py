"""`KnowledgeBase`: the operations on one knowledge base."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Unpack
from uuid import UUID

from memex.api.confinement import confined, part
from memex.domain import limits, times
from memex.domain.deferred import Deferred
from memex.domain.errors import MemexError, NotAllowedError
from memex.domain.names import AGENT, check_folder, make_scope_name, trust_rank
from memex.domain.records import (
    Fact,
    Forgotten,
    History,
    Imported,
    Moved,
    OtherMemory,
    Progress,
    Reading,
    Remembered,
    Shared,
    Source,
    Stored,
    no_progress,
)
from memex.domain.reports import Check, KnowledgeBaseInfo, LoggedQuery, Stats, Status
from memex.domain.results import SearchResult
from memex.domain.scope import Filters
from memex.domain.times import When
from memex.domain.vaults import Exported
from memex.jobs import embedding
from memex.models import catalog
from memex.runtime import freshness, reads
from memex.runtime.context import Context
from memex.runtime.instance import Runtime
from memex.search.request import check_graph_options
from memex.storage.operations import usage
from memex.storage.records import sources

if TYPE_CHECKING:
    from memex.api.chat import Chat
    from memex.api.graph import Graph
    from memex.api.journal import Journal
    from memex.api.review import FeedbackLog, Review
    from memex.api.sync import Sync
    from memex.api.upkeep import Jobs, Upkeep
    from memex.api.values import Values
    from memex.api.vaults import Vaults
    from memex.api.wiki import Wiki
    from memex.ingest import drafts, fact_writer, lifecycle, placement, writer
    from memex.runtime import config, exports, health, sharing, writes
else:
    drafts, writer = Deferred("ingest.drafts"), Deferred("ingest.writer")
    fact_writer = Deferred("ingest.fact_writer")
    lifecycle, placement = Deferred("ingest.lifecycle"), Deferred("ingest.placement")
    config, health = Deferred("runtime.config"), Deferred("runtime.health")
    exports, sharing = Deferred("runtime.exports"), Deferred("runtime.sharing")
    writes = Deferred("runtime.writes")


class KnowledgeBase:
    """One knowledge base. Get it from `Memex.kb`. It is safe to share between threads.

    A write is committed, and found by keyword, before any model runs. With `wait=False` it returns then, and
    leaves its vectors to the queue. `trust` is the writer's: agent, user or curated. `progress` is called
    with a stage, the amount done and the total. `uri` takes an address, an id or a source's own uri.
    `filters` are the keys of `Filters`, such as `folder`, `kind`, `tags` and `as_of`.

    Any method may raise `InvalidInputError` for a bad argument, `NotFoundError` for an unknown record or
    file, `NotAllowedError` if `trust` is too low for the change, and `StorageError` if the database fails.
    """

    id: str
    scope: str | None
    graph: "Graph" = part("graph.Graph")
    feedback: "FeedbackLog" = part("review.FeedbackLog")
    jobs: "Jobs" = part("upkeep.Jobs")
    vaults: "Vaults" = part("vaults.Vaults")
    journal: "Journal" = part("journal.Journal")
    chat: "Chat" = part("chat.Chat")
    values: "Values" = part("values.Values")
    review: "Review" = part("review.Review")
    upkeep: "Upkeep" = part("upkeep.Upkeep")
    sync: "Sync" = part("sync.Sync")

    def __init__(self, context: Context, runtime: Runtime) -> None:
        self._runtime = runtime
        self._attach(context)

    def _attach(self, context: Context) -> None:
        self._context, self._parts = context, dict[str, Any]()
        self.id = context.kb_id
        self.scope = context.db.scope and context.db.scope.rstrip("/")

    @property
    def wiki(self) -> "Wiki":
        """The wiki of a knowledge base that `Memex.wikis` made. Any other raises `NotFoundError`."""
        from memex.api.wiki import Wiki

        return Wiki(self._context)

    def scoped(self, *segments: str | int | UUID) -> "KnowledgeBase":
        """Return a knowledge base that sees and changes only one folder, such as `scoped("users", user_id)`.

        Each of the `segments` is escaped, and every `folder` lies inside them. What concerns the whole
        knowledge base, such as its models, raises `NotAllowedError` there.
        """
        return in_scope(self, make_scope_name(segments, self._context.db.scope))

    def erase(self) -> int:
        """Erase this scope for good, with those nested in it, and return how many records it had."""
        return writes.erase_scope(self._context, self._context.actor("user"))

    def store(
        self,
        text: str,
        *,
        folder: str = "",
        tags: Sequence[str] = (),
        at: When | None = None,
        ttl: str | timedelta | None = None,
        source: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        trust: str = "user",
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> Stored:
        """Store `text` as a memory in `folder`, with `tags` and `metadata`, and return its address and state.

        `at` is when it happened, `source` labels where it came from, and `ttl`, such as "30d", hides it after
        that long. Also takes `trust`, `wait` and `progress`.
        """
        label = limits.check_label("the source", source)
        draft = drafts.make_draft(
            text,
            "episode",
            folder=folder,
            tags=tags,
            at=at,
            expires_at=None if ttl is None else times.now() + times.parse_duration(ttl),
            metadata=limits.check_metadata(metadata) | ({"source": label} if label else {}),
        )
        return writes.write(
            self._context,
            [draft],
            self._context.actor(trust),
            writer.Intent.STORE,
            wait=wait,
            progress=progress,
        )

    def ingest(
        self,
        content: str | os.PathLike[str] | IO[bytes],
        *,
        uri: str | None = None,
        title: str | None = None,
        kind: str | None = None,
        library: str | None = None,
        version: str | None = None,
        folder: str = "",
        default_folder: str = "",
        move: bool = False,
        tags: Sequence[str] = (),
        at: When | None = None,
        origin: str | None = None,
        context: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        revises: str | None = None,
        encoding: str | None = None,
        trust: str = "user",
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> Stored:
        """Store a document without its secrets and private spans, and return its address and state.

        `content` is its text, or a `Path` or binary stream in `encoding`. New text for the same `uri`, or for
        the record that it `revises`, is a new revision. `kind` is doc, code, note or conversation. Without
        `folder`, a file that was ingested before is revised where it lies, and a new one goes to
        `default_folder`; with `move`, both go to the folder given. `context` is indexed before every passage.
        `title`, `tags`, `metadata`, the time `at`, the `origin` (web, user-said or agent-derived) and the
        `library` and `version` that it documents are kept with it. Also takes `trust`, `wait` and `progress`.
        """
        details = {"library": library, "version": version, "tags": tags, "at": at, "origin": origin}
        return writes.ingest(
            self._context,
            content,
            self._context.actor(trust),
            writes.Destination(uri, folder, default_folder, move, revises),
            details | {"title": title, "context": context, "metadata": metadata},
            kind=kind,
            encoding=encoding,
            wait=wait,
            progress=progress,
        )

    def ingest_folder(
        self,
        path: str | os.PathLike[str],
        *,
        kind: str | None = None,
        library: str | None = None,
        version: str | None = None,
        folder: str = "",
        default_folder: str = "",
        move: bool = False,
        tags: Sequence[str] = (),
        encoding: str | None = None,
        trust: str = "user",
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> Imported:
        """Ingest every file under `path`, and return counts. Subdirectories become folders in `folder`.

        A file that was renamed keeps its record, and one that is gone is retired until it or `restore` brings
        it back.
        `kind`, `library`, `version`, `default_folder`, `move`, `tags`, `encoding`, `trust`, `wait` and
        `progress` are as for `ingest`. Unreadable files are skipped; if all are, raises `InvalidInputError`.
        """
        return writes.ingest_folder(
            self._context,
            Path(path),
            self._context.actor(trust),
            kind=kind,
            library=library,
            version=version,
            folder=folder,
            default_folder=default_folder,
            move=move,
            tags=tags,
            encoding=encoding,
            wait=wait,
            progress=progress,
        )

    def import_records(
        self,
        records: "writes.Records",
        *,
        folder: str = "",
        tags: Sequence[str] = (),
        encoding: str | None = None,
        llm: bool = False,
        trust: str = "user",
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> Imported:
        """Store `records`: mappings, a JSON Lines, JSON or CSV file in `encoding`, or an export.

        Returns counts; a second run adds nothing. `folder` and `tags` apply to all, and are refused for an
        export. The knowledge base's LLM reads them only if `llm` is true. Also takes `trust`, `wait` and
        `progress`. The path of another product's memory is recognised, and stored at agent trust. That of a
        CLAUDE.md, an AGENTS.md or Cursor's rules makes them the project's rules.
        """
        actor = self._context.actor(trust)
        return writes.import_records(
            self._context, records, actor, folder, tags, encoding, llm, wait, progress
        )

    def other_memories(self) -> list[OtherMemory]:
        """Return the stores that other products keep on this machine, with counts, for `import_records`."""
        from memex.runtime import imports

        return imports.find_stores(self._context) if self._context.permissions.local_paths else []

    def update(
        self,
        uri: str,
        text: str,
        *,
        title: str | None = None,
        tags: Sequence[str] = (),
        at: When | None = None,
        trust: str = "user",
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> Stored:
        """Make `text` the new revision of the source at `uri`, and return its address and state.

        The earlier revisions stay. `title`, `tags`, `at`, `trust`, `wait` and `progress` are as for `ingest`.
        """
        draft = drafts.make_draft(text, "doc", title=title, tags=tags, at=at)
        actor = self._context.actor(trust)
        return writes.write(
            self._context, [draft], actor, writer.Intent.INGEST, wait=wait, revises=uri, progress=progress
        )

    def remember(
        self,
        statement: str,
        *,
        folder: str = "",
        about: Sequence[str] = (),
        relations: Sequence[Mapping[str, str]] = (),
        valid_from: When | None = None,
        valid_to: When | None = None,
        supersedes: str | None = None,
        evidence: str | None = None,
        origin: str | None = None,
        category: str | None = None,
        pin: bool = False,
        trust: str = "user",
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> Remembered:
        """Store `statement` as a fact in `folder`. Return its address, and the facts that it may contradict.

        `about` names its entities, and `relations` are mappings of subject, predicate and object. It holds
        from `valid_from`, by default now, to `valid_to`. `supersedes` is an older fact or memory, which ends
        where this begins. `evidence` is the source that shows it, and `origin` is as for `ingest`. `category`
        is decision, preference, fact or task. `pin` puts it first in every brief, which only the user may do.
        Also takes `trust`, `wait` and `progress`.
        """
        actor = self._context.actor(trust)
        if pin and actor.trust == AGENT:
            raise NotAllowedError("only the user can pin a memory, with: memex remember --pin")
        checked = fact_writer.make_statement(
            statement,
            folder=folder,
            about=about,
            relations=relations,
            valid_from=valid_from,
            valid_to=valid_to,
            origin=origin,
            category=category,
        )
        remembered = writes.remember(self._context, checked, actor, supersedes, evidence, wait, progress)
        if pin:
            lifecycle.mark(self._context.db, remembered.uri, "pin", actor)
        return remembered

    def pin(self, uri: str, *, undo: bool = False) -> Source | Fact:
        """Put the record at `uri` first in every brief of its project, or with `undo` stop. Return it."""
        lifecycle.mark(self._context.db, uri, "unpin" if undo else "pin", self._context.actor("user"))
        return self.describe(uri)

    def mute(self, uri: str, *, undo: bool = False) -> Source | Fact:
        """Stop hooks, but not search, from giving the record at `uri`, or with `undo` let them. Return it."""
        lifecycle.mark(self._context.db, uri, "unmute" if undo else "mute", self._context.actor("user"))
        return self.describe(uri)

    def share(
        self, uri: str, *, directory: str | os.PathLike[str] | None = None, undo: bool = False
    ) -> Shared:
        """Write the decision or rule at `uri` as a file in its repository, and say where. Commits nothing.

        `directory` is a checkout to write in. By default it is the one that you work in, or else one that
        Memex has seen; a global record needs it. A file that someone has edited is left alone.
        `undo` removes the file.
        """
        return (sharing.unshare if undo else sharing.share)(self._context, uri, directory)

    def forget(self, uri: str, *, reason: str = "", redact: bool = False, trust: str = "user") -> Forgotten:
        """Take the record at `uri` out of search, and return what was forgotten. Also takes `trust`.

        Its address still answers, with the `reason`. `redact` also erases its text for good.
        """
        return writes.forget(self._context, uri, reason, self._context.actor(trust), erase=redact)

    def delete(self, uri: str) -> Forgotten:
        """Erase the record at `uri` and its address for good, and return what was erased."""
        return writes.delete(self._context, uri, self._context.actor("user"))

    def move_folder(self, old: str, new: str, *, dry_run: bool = False) -> Moved:
        """Move the records in and under the folder `old` to `new`. Return counts; `dry_run` only counts.

        They keep their addresses and identities. If both are projects' folders, this machine's directories
        that belonged to `old` now belong to `new`.
        """
        return writes.move_folder(self._context, old, new, dry_run)

    def move(self, uri: str, folder: str) -> Source | Fact:
        """Move the record at `uri` to `folder`, where "" is global, and return it.

        The facts that rest only on it go along. So does a turn's exchange, and a diary's conversation.
        """
        placement.move_record(self._context.db, uri, check_folder(folder), self._context.actor("user"))
        return self.describe(uri)

    def correct(self, uri: str, text: str, *, trust: str = "user") -> Source | Fact:
        """Revise the source or supersede the fact at `uri` with `text`, at `trust`. Return the result."""
        return self.describe(writes.correct(self._context, uri, text, self._context.actor(trust)))

    def restore(self, uri: str, *, trust: str = "user") -> Source | Fact:
        """Undo the forgetting or ending of the record at `uri`, and return it. Also takes `trust`.

        What ended it holds too, until you forget that. Raises `InvalidInputError` if nothing ended it.
        """
        writes.restore(self._context, uri, self._context.actor(trust))
        return self.describe(uri)

    def promote(self, uri: str, to: str = "user") -> Source | Fact:
        """Raise the trust of the record at `uri` to the level `to`, and return the record.

        A fact that was in conflict only for lack of trust now supersedes the other.
        """
        lifecycle.set_trust(self._context.db, uri, trust_rank(to), self._context.actor("user"), "promote")
        return self.describe(uri)

    def demote(self, uri: str, to: str = "agent") -> Source | Fact:
        """Lower the trust of the record at `uri` to the level `to`, and return the record."""
        lifecycle.set_trust(self._context.db, uri, trust_rank(to), self._context.actor("user"), "demote")
        return self.describe(uri)

    def search(
        self,
        query: str | Sequence[str],
        *,
        limit: int | None = None,
        mode: str = "auto",
        profile: str | None = None,
        granularity: str = "document",
        max_tokens: int | None = None,
        explain: bool = False,
        expand_graph: bool = False,
        hops: int | None = None,
        graph_scorer: str | None = None,
        edge_types: str | Sequence[str] | None = None,
        min_weight: float | None = None,
        expand_communities: bool = False,
        web: bool | None = None,
        **filters: Unpack[Filters],
    ) -> SearchResult:
        """Return the records within `filters` that bear on `query`, best first; none if it is unrelated.

        `query` is one text or several. `limit` and `max_tokens` bound the result. `mode` is auto, hybrid,
        keyword, exact, semantic or graph, and `profile` names a ranking. `granularity` is document, chunk,
        fact, entity, page or all. `explain` shows how each score came about. `expand_graph` adds what the
        best hits link to. `web` overrides the setting. Giving `hops`, `graph_scorer`, `edge_types`,
        `min_weight` or `expand_communities`, as for `graph.traverse`, also brings in all that the walk
        reaches.
        """
        return reads.search(
            self._context,
            query,
            filters,
            limit=limit,
            mode=mode,
            profile=profile,
            granularity=granularity,
            max_tokens=max_tokens,
            explain=explain,
            web=web,
            expand_graph=expand_graph,
            graph=check_graph_options(hops, graph_scorer, edge_types, min_weight, expand_communities),
        )

    def explain(
        self,
        query: str,
        uri: str | None = None,
        *,
        limit: int | None = None,
        mode: str = "auto",
        profile: str | None = None,
        **filters: Unpack[Filters],
    ) -> SearchResult:
        """Return an explained `search` for `query`, with its `limit`, `mode`, `profile` and `filters`.

        With `uri`, its `explanation.verdict` says why that record was found or not.
        """
        return reads.search(
            self._context, query, filters, limit=limit, mode=mode, profile=profile, explain=True, target=uri
        )

    def read(
        self, uri: str, *, granularity: str | None = None, max_tokens: int | None = None, offset: int = 0
    ) -> Reading:
        """Return the text at `uri` with its provenance, from the character `offset` and up to `max_tokens`.

        `granularity` is chunk, section or document. Reading counts as a use of the record.
        """
        freshness.sync_vaults(self._context)
        return reads.read_and_count(self._context, uri, granularity, max_tokens, offset)

    def describe(self, uri: str) -> Source | Fact:
        """Return the provenance of the record at `uri`. Unlike reading it, this does not count as a use."""
        with self._context.db.read() as tx:
            return reads.describe(tx, self.id, uri)

    def history(self, uri: str) -> History:
        """Return every revision of the record at `uri`, even a forgotten one, and who changed it."""
        with self._context.db.read() as tx:
            return reads.history(tx, uri)

    def ls(self, *, limit: int = 50, offset: int = 0, **filters: Unpack[Filters]) -> list[Source]:
        """Return the current sources within `filters`, newest first, paged by `limit` and `offset`."""
        scope, _ = freshness.fresh_scope(self._context, filters)
        with self._context.db.read() as tx:
            rows = sources.newest(tx, scope, *limits.check_page(limit, offset))
            return [reads.describe_source(tx, source, revision) for source, revision in rows]

    def facts(
        self, *, history: bool = False, limit: int = 50, offset: int = 0, **filters: Unpack[Filters]
    ) -> list[Fact]:
        """Return the facts within `filters`, newest first, paged by `limit` and `offset`.

        They are those that hold now, or `as_of` a time. `history` adds those that do not.
        """
        scope, _ = freshness.fresh_scope(self._context, filters)
        return reads.list_facts(self._context, scope, history, *limits.check_page(limit, offset))

    def folders(self, **filters: Unpack[Filters]) -> dict[str, int]:
        """Return how many sources and facts within `filters` lie directly in each folder. `/` is the root."""
        scope, _ = freshness.fresh_scope(self._context, filters)
        with self._context.db.read() as tx:
            return health.folders(tx, scope)

    def export(
        self, path: str | os.PathLike[str], *, format: str = "jsonl", **filters: Unpack[Filters]
    ) -> Exported:
        """Write what is within `filters` to `path`, and return counts. No file but an export is overwritten.

        `format` is jsonl, a file that `import_records` restores, or markdown, an Obsidian vault. With a
        filter, jsonl leaves out forgotten records and vaults' notes, and its reader derives the graph anew.
        """
        return exports.write_export(self._context, path, format, filters)

    def backup(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Copy the database, even while others write to it, and return the copy's path.

        `path` is a new file or a folder, by default Memex's own folder of backups.
        """
        return exports.back_up(self._context, path)

    def doctor(self, *, repair: bool = False, progress: Progress = no_progress) -> list[Check]:
        """Check the database, indexes, model and queue, and return the findings. Also takes `progress`.

        `repair` mends what is wrong, a damaged file included.
        """
        try:
            return health.examine(self._runtime, self.id, repair, progress)
        finally:
            if repair:  # The file may be another now.
                with suppress(MemexError):
                    self._attach(self._runtime.context(self.id))

    def use_model(
        self, name: str, *, base_url: str | None = None, wait: bool = True, progress: Progress = no_progress
    ) -> None:
        """Embed everything again with the model `name`, at `base_url` if given.

        The old vectors answer until the new are complete. Raises `ModelUnavailableError` or `ProviderError`
        if the model cannot be had. Also takes `wait` and `progress`.
        """
        model = self._context.models.pull(catalog.embedder_name(name, base_url), progress)
        with self._context.db.write() as tx:
            embedding.change_model(tx, model.name, self._context.actor("user"))
        if wait:
            self.jobs.run(progress=progress)

    def use_llm(self, name: str | None, *, base_url: str | None = None) -> None:
        """Choose the LLM `name`: `provider/model` with an optional `base_url`, your agent, or None."""
        config.use_llm(self._context, name, base_url)

    def key_advice(self) -> list[str]:
        """Return a line on how to store each needed key that would otherwise come from the environment."""
        return config.key_advice(self._context)

    def set_key(self, provider: str, key: str | None, *, base_url: str | None = None) -> str:
        """Store this knowledge base's `key` for `provider`, or remove it if None. Return its base URL.

        A key is sent to only one `base_url`: by default the one in use, or else the provider's own.
        """
        return config.set_key(self._context, provider, key, base_url)

    def info(self) -> KnowledgeBaseInfo:
        """Return the name, description and models of the knowledge base."""
        return health.info(self._context)

    def status(self) -> Status:
        """Return what is stored, what is still to be done, and the last failure."""
        freshness.sync_vaults(self._context)
        return health.status(self._context)

    def stats(self) -> Stats:
        """Return the counts of memories, entities, relations and communities, and the database's size."""
        return health.stats(self._context)

    def recent_queries(self, *, limit: int = 50) -> list[LoggedQuery]:
        """Return up to `limit` searches from the query log, newest first."""
        with self._context.db.read() as tx:
            return usage.recent_queries(tx, limits.check_count("the limit", limit))


def context_of(kb: KnowledgeBase) -> Context:
    """Return the context behind a knowledge base, for `api` only. An attribute would make it public."""
    return kb._context


def in_scope(kb: KnowledgeBase, scope: str) -> KnowledgeBase:
    """Return the knowledge base of a scope whose name is escaped already, for `api` only."""
    scoped: KnowledgeBase = confined(KnowledgeBase)(kb._context.within(scope), kb._runtime)
    return scoped
