"""`kb.review` and `kb.feedback`: checking statements, deciding conflicts, and taking corrections."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from memex.curation import changes, conflicts, factcheck, inbox, lint, pages, proposals
from memex.domain import limits
from memex.domain.errors import InvalidInputError, MemexError, ModelUnavailableError
from memex.domain.names import are_nested, check_folder, choose, id_in
from memex.domain.records import Progress, Replacement, SharedText, Source, no_progress
from memex.domain.results import (
    ITEM_KINDS,
    Compaction,
    Factcheck,
    Feedback,
    Item,
    Problem,
    Question,
    Submitted,
)
from memex.domain.scope import Filters
from memex.domain.vaults import Contradiction
from memex.ingest.drafts import make_draft
from memex.ingest.writer import Intent
from memex.models.chat import ChatModel
from memex.runtime import freshness, reads, shared_index, writes
from memex.runtime.context import Context
from memex.search.request import make_scope
from memex.storage import properties, scopes
from memex.storage.curation.reviews import Proposal
from memex.storage.operations import health
from memex.storage.records import lookup, passages, sources

if TYPE_CHECKING:
    from memex.models.onnx.runtime import PairClassifier

MAX_HITS_TO_CHECK = 8


class Review:
    """The review of a knowledge base. `filters` are those of `KnowledgeBase.search`.

    Any method may raise `InvalidInputError` for a bad argument, and `StorageError` if the database fails.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def factcheck(
        self, statement: str, *, llm: bool = True, web: bool | None = None, **filters: Unpack[Filters]
    ) -> Factcheck:
        """Return whether the records within `filters` bear out `statement`, now or `as_of` a time.

        The knowledge base's LLM judges, if it has one and `llm` is true. `web` overrides the setting.
        """
        context = self._context
        limits.check_text("the statement", statement, limits.QUERY_BYTES)
        scope, _ = freshness.fresh_scope(context, filters, by_meaning=True)
        hits = reads.search_within(context, statement, scope, limit=MAX_HITS_TO_CHECK, granularity="chunk")
        unjudged: list[str] = []

        def judge() -> "PairClassifier | None":
            if context.models.disabled or not (context.waiting.interactive or context.models.has_judge()):
                return None
            try:
                with freshness.progress_display.get()() as progress:
                    return context.models.judge(progress)
            except ModelUnavailableError as error:
                unjudged.append(f"compared by words alone: {error}")
                return None

        model = self._llm() if llm else None
        checked = factcheck.check(context.db, statement, scope, hits.results, judge, model)
        local = len(checked.supporting) + len(checked.contradicting) + len(checked.related)
        added, failure = reads.web_results(context, statement, local, web)
        warnings = (checked.warning, hits.reason if hits.degraded and hits.hint else None, *unjudged, failure)
        return replace(checked, web=added, warning="; ".join(filter(None, warnings)) or None)

    def changes(self, *, limit: int = 50, offset: int = 0, **filters: Unpack[Filters]) -> list[Replacement]:
        """List the statements that a later one has replaced or may have, the newest change first.

        `limit` and `offset` page through them, and `filters` apply to the earlier statement.
        """
        scope, _ = freshness.fresh_scope(self._context, filters, by_meaning=True)
        with self._context.db.read() as tx:
            return changes.latest(tx, scope, *limits.check_page(limit, offset))

    def confirm(
        self, uri: str, replaced: bool = True, *, by: str | None = None, trust: str = "user"
    ) -> Submitted:
        """Confirm that the record at `uri` was replaced or, if `replaced` is false, say that both hold.

        A confirmed record is superseded, unless it also says something else. `by` is the address of the later
        record, where several bear on it. Raises `InvalidInputError` if none does, and `NotAllowedError` if
        the record that would give way has more than the caller's `trust`.
        """
        context = self._context
        with context.db.write() as tx:
            done, job_ids = conflicts.settle_change(context.db, tx, uri, by, replaced, context.actor(trust))
        return self._after_jobs(done, job_ids)

    def inbox(self, *, folder: str | None = None, limit: int = 100) -> list[Question]:
        """Return up to `limit` of the questions in `folder` that wait for a person. It records nothing.

        Answer a change with `confirm`, a conflict with `keep` and a rule with `approve`. A contradiction goes
        when its page no longer flags it.
        """
        limits.check_count("the limit", limit)
        scope, _ = freshness.fresh_scope(self._context, {"folder": folder}, by_meaning=True)
        flags = self._flagged(folder)
        shared = [] if self._context.db.scope else self.unapproved()
        rules = [rule for rule in shared if are_nested(rule.folder, check_folder(folder))]
        with self._context.db.read() as tx:
            found = [inbox.about_one(tx, "rule", rule.uri) for rule in rules[:limit]]
            found += inbox.questions(tx, scope, limit)
            found += [inbox.about_one(tx, "contradiction", flag.uri, flag.text) for flag in flags[:limit]]
        return found[:limit]

    def keep(self, uri: str, other: str, *, both: bool = False, trust: str = "user") -> Submitted:
        """Settle a conflict at `trust`: the record at `uri` supersedes the `other`, or else `both` hold."""
        context = self._context
        with context.db.write() as tx:
            kept, rival = (lookup.owner_at(tx, address) for address in (uri, other))
            if kept.id == rival.id:
                raise InvalidInputError("that is one record twice; name both sides of the conflict")
            later, earlier = map(lookup.address_of, sorted((kept, rival), key=lambda row: row.id)[::-1])
            choice = "both" if both else lookup.address_of(kept)
            done, job_ids = conflicts.decide(
                context.db, tx, Proposal("conflict", later, earlier), choice, None, context.actor(trust)
            )
        return self._after_jobs(done, job_ids)

    def reopen(self, uri: str, later: str, *, trust: str = "user") -> Submitted:
        """Undo, at `trust`, the answer to a question about the record at `uri` and a `later` one."""
        context = self._context
        with context.db.write() as tx:
            both = lookup.owner_at(tx, uri), lookup.owner_at(tx, later)
            inbox.reopen(tx, *both, context.actor(trust))
        return Submitted(item_id=lookup.address_of(both[0]), action="revised")

    def _after_jobs(self, done: Submitted, job_ids: Sequence[str]) -> Submitted:
        """Run the jobs that a decision has queued, and add their warning to its result."""
        outcome = freshness.run_write_jobs(self._context, job_ids, (), True, no_progress) if job_ids else None
        return replace(done, warnings=[outcome.warning]) if outcome and outcome.warning else done

    def _flagged(self, folder: str | None) -> list[Contradiction]:
        """Return the contradictions that the pages in a folder flag, if this is a wiki."""
        if not (wiki := self._context.wiki):
            return []
        from memex.wiki import claims

        within = f"{check_folder(folder or '')}/".lstrip("/")
        return [flagged for flagged in claims.contradictions(wiki.site) if flagged.path.startswith(within)]

    def unapproved(self) -> list[SharedText]:
        """Return the texts that teammates have shared and that you have neither approved nor declined."""
        views = freshness.sync_shared(self._context)
        with self._context.db.read() as tx:
            return shared_index.waiting(tx, views)

    def approve(self, uri: str, *, undo: bool = False) -> SharedText:
        """Make the shared text at `uri`, or in the file of that path, a standing rule, and return it.

        It gets user trust, until its file is edited. With `undo` it waits again.
        """
        return shared_index.decide(self._context, uri, "undecide" if undo else "approve")

    def decline(self, uri: str, *, undo: bool = False) -> SharedText:
        """Stop the shared text at `uri` from waiting, and hooks from giving it. Return it.

        Search still finds it, at agent trust. With `undo` it waits again.
        """
        return shared_index.decide(self._context, uri, "undecide" if undo else "decline")

    def compact(
        self,
        *,
        folder: str | None = None,
        kinds: str | Sequence[str] | None = None,
        limit: int = 10,
        lint: bool = False,
    ) -> Compaction:
        """Return up to `limit` items of proposed work in `folder`, the most pressing first.

        Each holds all that is needed to `submit` it. `kinds` chooses among stale, conflict, page, merge and
        duplicate. `lint` adds the problems that `lint` finds.
        """
        wanted = [choose("kind", kind, ITEM_KINDS) for kind in limits.check_labels("a kind", kinds)]
        scope, _ = freshness.fresh_scope(self._context, {"folder": folder})
        db = self._context.db
        with db.read() as tx:  # A page must not retell one scope's records in another.
            own = scopes.of_folder(tx, scope.folders[0]) if scope.folders else db.scope
        items, more = proposals.propose(
            scopes.alone(db, own), scope, wanted or ITEM_KINDS, limits.check_count("the limit", limit)
        )
        return Compaction(items=items, more=more, problems=self.lint(folder=folder) if lint else [])

    def apply(
        self, proposed: Compaction, *, dry_run: bool = False, progress: Progress = no_progress
    ) -> Compaction:
        """Have the knowledge base's LLM draft the pages that `compact` has `proposed`, at agent trust.

        Returns the proposal with the pages under `applied`; decisions stay in `items`. `dry_run` stores
        nothing, and `progress` counts the pages. Raises `InvalidInputError` if there is no LLM.
        """
        if not (model := self._llm()):
            raise InvalidInputError(
                "this knowledge base has no LLM to draft pages; choose one with: memex kb llm PROVIDER/MODEL"
            )
        pages = [item for item in proposed.items if item.kind in ("page", "stale") and item.payload.records]
        applied: list[Submitted] = []
        for item in pages:
            progress("Drafting", len(applied), len(pages))
            applied.append(self._draft(model, item, dry_run))
            progress("Drafting", len(applied), len(pages))
        return replace(
            proposed, items=[item for item in proposed.items if item not in pages], applied=applied
        )

    def submit(
        self,
        item_id: str,
        *,
        title: str | None = None,
        content: str | None = None,
        keep: str | None = None,
        accept: bool | None = None,
        skip: bool = False,
        reason: str | None = None,
        dry_run: bool = False,
        trust: str = "user",
    ) -> Submitted:
        """Answer the item `item_id` at `trust`, and return what was done, or with `dry_run` would be.

        Give a page's `content` and perhaps its `title`; a decision; or `skip`, with a `reason`. To decide,
        `keep` is the address or number of the side that stays, or "both"; or `accept` follows the advice, and
        if false lets both stand. Raises `NotFoundError` for an unknown item, and `NotAllowedError` if the
        side that would give way has more trust.
        """
        context = self._context
        answer = proposals.Answer(title, content, keep, accept, skip, reason)
        freshness.sync_vaults(context)
        done, job_ids, keys = proposals.submit(context.db, item_id, answer, context.actor(trust), dry_run)
        warning = (
            freshness.run_write_jobs(context, job_ids, keys, True, no_progress).warning if job_ids else None
        )
        return replace(done, warnings=[*done.warnings, warning]) if warning else done

    def lint(self, *, folder: str | None = None, latest: int | None = None) -> list[Problem]:
        """Return contradictions, stale and missing pages, orphan entities and expired facts in `folder`.

        With `latest`, missing pages and orphans are sought only in so many of the newest passages.
        """
        scope, _ = freshness.fresh_scope(self._context, {"folder": folder})
        with self._context.db.read() as tx:
            after = (
                0
                if latest is None
                else passages.key_before(tx, limits.check_count("latest", latest, 1, 2**31))
            )
            problems = lint.find_problems(tx, scope, after)
        return [
            Problem(kind="contradiction", uris=[flagged.uri], text=f"{flagged.path}: {flagged.text}")
            for flagged in self._flagged(folder)
        ] + problems

    def pages(self, *, folder: str | None = None, limit: int = 50, offset: int = 0) -> list[Source]:
        """Return the pages in `folder`, newest first, paged by `limit` and `offset`.

        Each has its `citations`, and says whether it is `stale`.
        """
        scope, _ = freshness.fresh_scope(self._context, {"folder": folder, "kind": "page"})
        with self._context.db.read() as tx:
            rows = sources.newest(tx, scope, *limits.check_page(limit, offset))
            return [sources.describe(tx, source, revision) for source, revision in rows]

    def _llm(self) -> ChatModel | None:
        with self._context.db.read() as tx:
            name = properties.get_all(tx).get("llm")
        return self._context.models.chat(name) if name else None

    def _draft(self, model: ChatModel, item: Item, dry_run: bool) -> Submitted:
        try:
            return self.submit(item.id, content=pages.draft_page(model, item), dry_run=dry_run, trust="agent")
        except MemexError as error:
            return Submitted(
                item_id=item.id, action="failed", dry_run=dry_run, warnings=[f"{item.subject}: {error}"]
            )


_CORRECTION_PREFIX = "\nCorrection: "
_DEFAULT_TOPIC = "general"


class FeedbackLog:
    """The feedback in a knowledge base.

    Any method may raise `InvalidInputError` for a bad argument, and `StorageError` if the database fails.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def record(
        self,
        content: str,
        *,
        topic: str | None = None,
        correction: str | None = None,
        folder: str = "",
        trust: str = "user",
        progress: Progress = no_progress,
    ) -> Feedback:
        """Store the feedback `content` on a `topic` in `folder`, and return it.

        `correction` says what is true instead. It ranks above what it corrects, and its statements replace
        those that they contradict. `trust` and `progress` are as for `KnowledgeBase.store`.
        """
        topic = limits.check_label("the topic", topic) or _DEFAULT_TOPIC
        text = limits.check_text("the feedback", content, limits.MEMORY_BYTES)
        metadata = {"topic": topic, "source": self._context.channel}
        if correction and str(correction).strip():
            limits.check_text("the correction", correction, limits.METADATA_BYTES)  # It is kept there too.
            text, metadata["correction"] = text + _CORRECTION_PREFIX + correction, correction
        draft = make_draft(text, "feedback", folder=folder, tags=[topic], context=topic, metadata=metadata)
        actor = self._context.actor(trust)
        return self._describe(
            writes.write(self._context, [draft], actor, Intent.STORE, wait=True, progress=progress).uri
        )

    def search(self, query: str, *, topic: str | None = None, limit: int = 10) -> list[Feedback]:
        """Return the feedback that bears on `query`, on one `topic` or any, best first and up to `limit`."""
        filters: Filters = {"kind": "feedback", "tags": topic}
        return [
            self._describe(hit.uri)
            for hit in reads.search(
                self._context, query, filters, limit=limit, mode="auto", profile=None
            ).results
        ]

    def topics(self) -> dict[str, int]:
        """Return how much feedback there is on each topic, the most first."""
        with self._context.db.read() as tx:
            found = health.metadata_in(tx, make_scope({"kind": "feedback"}))
        return dict(Counter(str(metadata.get("topic", _DEFAULT_TOPIC)) for metadata in found).most_common())

    def _describe(self, address: str) -> Feedback:
        with self._context.db.read() as tx:
            row = lookup.source_at(tx, address)
            source, text = sources.describe(tx, row), sources.content(tx, row.revision_id)
        correction = source.metadata.get("correction")
        return Feedback(
            id=id_in(source.uri),
            kb_id=self._context.kb_id,
            uri=source.uri,
            topic=str(source.metadata.get("topic", _DEFAULT_TOPIC)),
            content=text.removesuffix(f"{_CORRECTION_PREFIX}{correction}"),
            correction=correction,
            source=str(source.metadata.get("source", "import")),
            created_at=source.created_at,
        )
