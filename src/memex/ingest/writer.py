"""The write path for sources. Text, keyword index and embedding jobs commit together."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from memex.domain import categories, times
from memex.domain.names import digest, new_id, source_address
from memex.domain.vocabulary import Actor
from memex.graph import editing, extracting
from memex.ingest import planning
from memex.ingest.backlog import Backlog
from memex.ingest.cutting import cut
from memex.ingest.drafts import Draft
from memex.ingest.permissions import may_change
from memex.ingest.planning import Intent, Outcome, Plan
from memex.ingest.reviving import revive
from memex.storage import audit, links, lookup, passages, sources
from memex.storage.database import Database, Transaction
from memex.storage.passages import PassageRow
from memex.storage.sources import RevisionRow, SourceRow
from memex.text.markdown import first_heading
from memex.text.tokens import one_line_preview


class Written(NamedTuple):
    """What became of one draft."""

    outcome: Outcome
    source: SourceRow


class Batch(NamedTuple):
    """What one `write` did. `extraction` is the id of its first job, which extracts relations."""

    written: list[Written]
    job_ids: list[str]
    extraction: str | None


def write(
    db: Database,
    drafts: Sequence[Draft],
    actor: Actor,
    intent: Intent,
    revises: str | None = None,
    bulk_with_llm: bool = False,
) -> Batch:
    """Store drafts in one transaction, with their keyword index and the jobs that they need.

    `revises` is the address of their source, if that is not to be found by identity.
    """
    drafts = [draft.for_writer(actor) for draft in drafts]
    with db.read() as tx:  # Plan once without the lock, so that the slow cutting is done before it.
        forecast = _Writer(tx, actor, intent, revises)
        prepared = [forecast.passages_for(draft, forecast.plan(draft)) for draft in drafts]
    with db.write() as tx:
        writer = _Writer(tx, actor, intent, revises)
        written = [writer.apply(draft, rows) for draft, rows in zip(drafts, prepared, strict=True)]
        writer.batch.store_passages(tx)
        job_ids = writer.batch.enqueue(tx, actor.channel, intent is not Intent.BULK or bulk_with_llm)
        return Batch(written, job_ids, next(iter(job_ids), None))


class _Writer:
    """Plans and writes drafts within one transaction."""

    def __init__(self, tx: Transaction, actor: Actor, intent: Intent, revises: str | None) -> None:
        self._tx, self._actor, self._intent, self._revises = tx, actor, intent, revises
        self._now = times.now()
        self.batch = Backlog()

    def plan(self, draft: Draft) -> Plan:
        return planning.plan(self._tx, draft, self._actor, self._intent, self._revises)

    def passages_for(self, draft: Draft, plan: Plan) -> list[PassageRow]:
        """Cut a draft into passages, if the plan is to store it."""
        if plan.outcome not in ("added", "revised"):
            return []
        earlier = passages.of_revision(self._tx, plan.source.revision_id) if plan.source else []
        draft = self._filled_in(draft, plan.source)
        rows = cut(
            draft.text,
            title=draft.title,
            prefixes=(draft.context, draft.speaker),
            code=draft.kind == "code",
            earlier=[passage.text for passage in earlier],
        )
        if draft.category in categories.UNSEARCHED:
            return [replace(row, embedded_hash="") for row in rows]
        return rows

    def apply(self, draft: Draft, prepared: list[PassageRow]) -> Written:
        """Write one draft. `prepared` has the passages that were cut for it before the lock was taken."""
        outcome, source = plan = self.plan(draft)
        if source is None or outcome == "revised":
            rows = prepared or self.passages_for(draft, plan)  # Another writer may have changed the plan.
            source = self._add_revision(source, self._filled_in(draft, source), rows)
        elif outcome == "unchanged" and self._intent is Intent.STORE:
            source = self._observe(source, draft)
        elif outcome == "unchanged" and self._intent is Intent.INGEST and self._actor.trust > source.trust:
            source = self._promote(source, draft)
        return Written(outcome, source)

    def _add_revision(self, source: SourceRow | None, draft: Draft, rows: list[PassageRow]) -> SourceRow:
        """Store a draft as the next revision of a source, or as a new source if there is none."""
        at = self._now if draft.at is None else draft.at
        earlier = sources.revisions(self._tx, source.id) if source else []
        number, revision_id = len(earlier) + 1, new_id()
        # An import may bring an old text late. It then joins the history, and the newer text stays current.
        may_be_late = self._intent is Intent.BULK and draft.at is not None
        newer = [other.at for other in earlier if may_be_late and other.at > at]
        if source is None:
            source = self._create(draft, revision_id)
        else:
            sources.end_revisions(self._tx, source.id, at, only_older=bool(newer))
            if not newer:
                source = self._revise(source, draft, revision_id)
        revision = RevisionRow(
            id=revision_id,
            source_id=source.id,
            number=number,
            at=at,
            ended_at=min(newer, default=None),
            created_at=self._now,
            trust=self._actor.trust if newer else source.trust,
            in_bulk=self._intent is Intent.BULK,
            title=draft.title,
            version=draft.version,
            context=draft.context,
            content_hash=digest(draft.text),
            preview=one_line_preview(draft.text),
        )
        self.batch.add_revision(self._tx, revision, draft.text, draft.tags, rows)
        if number == 1 or not sources.with_identity(self._tx, draft.identity):
            sources.claim_identity(self._tx, draft.identity, source.id)
        if number > 1:
            revive(self._tx, source, self._actor)
            for duplicate in lookup.duplicates_of(self._tx, source):  # It no longer says what they do.
                revive(self._tx, duplicate, self._actor)
            links.remove_for_text(self._tx, source_address(source.id), revised=True)
            editing.follow_owner(self._tx, source.id)
        audit.record(self._tx, self._actor, "store" if number == 1 else "revise", source_address(source.id))
        return source

    def _filled_in(self, draft: Draft, source: SourceRow | None) -> Draft:
        """Return the draft with its source's place and kind, and whatever else it leaves unsaid."""
        if source is None:
            return draft
        latest = sources.latest_revision(self._tx, source)
        return replace(
            draft,
            kind=source.kind,
            folder=source.folder,
            uri=source.uri,
            speaker=source.speaker,
            thread=source.thread,
            title=draft.title or self._kept_title(latest, draft),
            version=draft.version or latest.version,
            context=draft.context or latest.context,
        )

    def _kept_title(self, latest: RevisionRow, draft: Draft) -> str | None:
        """Return the title of a revision that gives none. One taken from the first heading follows it."""
        if latest.title and latest.title == first_heading(sources.content(self._tx, latest.id)):
            return first_heading(draft.text) or latest.title
        return latest.title

    def _create(self, draft: Draft, revision_id: str) -> SourceRow:
        source = SourceRow(
            id=new_id(),
            kind=draft.kind,
            uri=draft.uri,
            folder=draft.folder,
            speaker=draft.speaker,
            thread=draft.thread,
            library=draft.library,
            origin=draft.origin,
            trust=self._actor.trust,
            revision_id=revision_id,
            created_at=self._now,
            expires_at=draft.expires_at,
            branch=draft.branch,
            category=draft.category,
            stage=draft.stage,
            metadata=json.dumps(draft.metadata, ensure_ascii=False),
        )
        sources.add(self._tx, source)
        return source

    def _revise(self, source: SourceRow, draft: Draft, revision_id: str) -> SourceRow:
        """Make the new revision the source's current one."""
        return self._merge(
            source,
            draft,
            revision_id=revision_id,
            superseded_by=None,
            stage=draft.stage or source.stage,
            # An outline that someone rewrites is their diary.
            category=draft.category or (None if source.category == categories.OUTLINE else source.category),
            library=draft.library or source.library,
            origin=draft.origin or source.origin,
            expires_at=source.expires_at if self._revises else draft.expires_at,
        )

    def _observe(self, source: SourceRow, draft: Draft) -> SourceRow:
        """Count a repeat of a source, which may add tags and metadata and extend its life."""
        if may_change(self._actor, source):
            sources.add_tags(self._tx, source.id, draft.tags)
            expiries = (source.expires_at, draft.expires_at)  # A repeat can only lengthen a memory's life.
            expires_at = None if None in expiries else max(filter(None, expiries))
            source = self._merge(source, draft, expires_at=expires_at)
        sources.change(self._tx, source.id, observations=source.observations + 1, used_at=self._now)
        revive(self._tx, source, self._actor)
        editing.follow_owner(self._tx, source.id)
        observation = extracting.Occasion(
            source.observations + 1,
            self._now if draft.at is None and may_change(self._actor, source) else None,
        )
        self.batch.add_repeat(passages.keys_of_revision(self._tx, source.revision_id), observation)
        audit.record(self._tx, self._actor, "observe", source_address(source.id))
        return source

    def _promote(self, source: SourceRow, draft: Draft) -> SourceRow:
        """Raise a source's trust, because a person has given the same text that an agent did."""
        sources.add_tags(self._tx, source.id, draft.tags)
        source = self._merge(source, draft)
        revive(self._tx, source, self._actor)
        editing.follow_owner(self._tx, source.id)
        audit.record(self._tx, self._actor, "promote", source_address(source.id))
        return source

    def _merge(self, source: SourceRow, draft: Draft, **changes: Any) -> SourceRow:
        """Apply changes to a source, with the draft's metadata and the higher trust, and return it."""
        changes["trust"] = max(source.trust, self._actor.trust)
        changes["metadata"] = json.dumps(json.loads(source.metadata) | draft.metadata, ensure_ascii=False)
        sources.change(self._tx, source.id, **changes)
        return replace(source, **changes)
