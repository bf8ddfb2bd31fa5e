"""The write path. A text, its keyword index and the jobs that it still needs commit together.

Sources, facts and notes all cut their text with `cut_passages` and store it through a `WriteBatch`. `write`
does that for sources, after `plan_write` has decided whether each draft is new, a revision or a repeat.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cache, partial
from typing import Any, Literal, NamedTuple

from memex.domain import categories, limits, times
from memex.domain.errors import InvalidInputError
from memex.domain.names import TRUSTS, Actor, digest, new_id, source_address
from memex.domain.records import Imported, Progress
from memex.graph import edits, extraction
from memex.graph.extraction import Observation
from memex.ingest.cutting import cut_passages, cut_value
from memex.ingest.drafts import Draft, check_content
from memex.ingest.lifecycle import may_change, require_may_change, require_not_a_note, unarchive
from memex.jobs import embedding
from memex.storage import scopes, verdicts
from memex.storage.database import Database, Transaction
from memex.storage.files import vaults
from memex.storage.operations import audit
from memex.storage.records import folders, links, lookup, passages, sources
from memex.storage.records.passages import PassageRow
from memex.storage.records.sources import RevisionRow, SourceRow
from memex.storage.search import vectors
from memex.text.envelopes import Envelope
from memex.text.markdown import first_heading
from memex.text.tokens import one_line_preview


class WriteBatch:
    """Collects the passages of one transaction, since one insert and a few jobs cost less than many.

    Add revisions, facts and repeats, then call `store_passages`, and last `enqueue`.
    """

    def __init__(self) -> None:
        self._unstored: list[PassageRow] = []
        # The vectors that some unstored passages have already, by their position in that list.
        self._known_vectors: dict[int, bytes] = {}
        self._observed: list[tuple[int, Observation]] = []
        self._unmentioned: set[str] = set()

    def drop_findings(self, tx: Transaction, source_id: str) -> None:
        """Take a text that is about to be overwritten out of the graph.

        Its entities stay until the new text is read, so that those still named keep aliases and merges.
        """
        self._unmentioned |= edits.drop_findings(tx, source_id)

    def add_revision(
        self,
        tx: Transaction,
        revision: RevisionRow,
        text: str,
        tags: Sequence[str],
        rows: Iterable[PassageRow],
        *,
        overwrite: bool = False,
        known_vectors: Mapping[tuple[str, str], bytes | None] = {},
    ) -> None:
        """Store a revision and its source's tags, and keep its passages for `store_passages`.

        With `overwrite` it takes the place of the revision with the same id. `known_vectors` has the vectors
        of passages that need no new one, by section and text.
        """
        if overwrite:
            sources.overwrite_revision(tx, revision, text)
        else:
            sources.add_revision(tx, revision, text)
        sources.add_tags(tx, revision.source_id, tags)
        for row in rows:
            if vector := known_vectors.get((row.section, row.text)):
                self._known_vectors[len(self._unstored)] = vector
            self._unstored.append(replace(row, revision_id=revision.id))

    def add_fact(self, fact_id: str, rows: Iterable[PassageRow]) -> None:
        """Keep a new fact's passages for `store_passages`."""
        self._unstored += [replace(row, fact_id=fact_id) for row in rows]

    def add_passages(self, rows: Iterable[PassageRow]) -> None:
        """Keep passages that name their revision or fact already."""
        self._unstored += rows

    def add_repeat(self, keys: Iterable[int], observation: Observation) -> None:
        """Note that stored passages were stated again, which strengthens or revives their relations."""
        self._observed += [(key, observation) for key in keys]

    def store_passages(self, tx: Transaction) -> list[int]:
        """Store and index the passages that were added since the last call, and return their keys."""
        keys = list(passages.add(tx, self._unstored))
        if self._known_vectors:
            by_key = {keys[position]: vector for position, vector in self._known_vectors.items()}
            vectors.add(tx, vectors.models(tx).current, by_key)
        # A passage without this hash, such as an agent's narration, gets no vector, relation or verdict.
        self._observed += [
            (key, Observation()) for key, row in zip(keys, self._unstored, strict=True) if row.embedded_hash
        ]
        self._unstored, self._known_vectors = [], {}
        return keys

    def enqueue(self, tx: Transaction, channel: str, with_llm: bool, with_graph: bool = True) -> list[str]:
        """Queue the jobs for relations, vectors and verdicts, and return their ids in that order."""
        keys = [key for key, _ in self._observed]
        new = [key for key, observation in self._observed if observation.number == 1]
        again = {key: observation.at for key, observation in self._observed if observation.at is not None}
        job_ids = []
        if with_graph:
            observations = [] if new == keys else [observation for _, observation in self._observed]
            job_ids += extraction.enqueue(tx, keys, channel, with_llm, observations)
        if self._unmentioned:
            job_ids.append(extraction.enqueue_sweep(tx, self._unmentioned, channel, job_ids))
        job_ids += embedding.enqueue(tx, new, channel)
        for key, moment in again.items():
            verdicts.said_again(tx, [key], moment)
        return job_ids + verdicts.enqueue(tx, [*new, *again], channel, job_ids, again)


def remove_passages(tx: Transaction, owner_id: str) -> None:
    """Take a source's or fact's passages out of search, with all that the graph derived from them."""
    edits.drop_owner(tx, owner_id)
    passages.remove_of(tx, owner_id)


def known_vectors(tx: Transaction, source_id: str) -> dict[tuple[str, str], bytes | None]:
    """Return the vectors of a source's passages, as `WriteBatch.add_revision` takes them."""
    embedded = vaults.embedded_passages(tx, [source_id], vectors.models(tx).current)
    return {(passage.section, passage.text): passage.vector for passage in embedded}


Outcome = Literal["added", "revised", "unchanged", "forgotten", "refused"]


class Intent(Enum):
    """Why a draft is being written, which decides what a repeat or a forgotten source leads to."""

    STORE = auto()  # A repeat is another observation, and what was forgotten comes back.
    INGEST = auto()  # A repeat changes nothing; what was forgotten comes back.
    BULK = auto()  # A repeat changes nothing; what was forgotten stays so; a refusal stops nothing else.


class Plan(NamedTuple):
    outcome: Outcome
    source: SourceRow | None = None


def plan_write(tx: Transaction, draft: Draft, actor: Actor, intent: Intent, revises: str | None) -> Plan:
    """Decide whether a draft is new, a revision, a repeat, or not to be written.

    `revises` is the address of the draft's source, if that is not to be found by identity.
    """
    decided = (
        _plan_by_identity(tx, draft, intent) if revises is None else _plan_by_address(tx, draft, revises)
    )
    if decided.outcome == "revised" and decided.source:
        if intent is Intent.BULK and not may_change(actor, decided.source):
            return Plan("refused", decided.source)
        require_may_change(actor, decided.source, "revise")
    return decided


def known_source(tx: Transaction, draft: Draft) -> SourceRow | None:
    """Return the source with the draft's identity, even one that was erased before its folder moved."""
    if source := sources.with_identity(tx, draft.identity):
        return source
    if draft.time_key and (source := _stored_undated(tx, draft, draft.time_key)):
        return source
    formerly = (replace(draft, folder=name).identity for name in folders.former_names(tx, draft.folder))
    found = (sources.with_identity(tx, identity) for identity in formerly)
    return next((source for source in found if source and source.redacted), None)


def _stored_undated(tx: Transaction, draft: Draft, time_key: str) -> SourceRow | None:
    """Return the source that format 1 made of this record, when a date column was only metadata."""
    source = sources.with_identity(tx, replace(draft, written_at=None).identity)
    if source and (source.redacted or json.loads(source.metadata).get(time_key) == draft.metadata[time_key]):
        return source
    return None


def _plan_by_address(tx: Transaction, draft: Draft, address: str) -> Plan:
    source = lookup.source_at(tx, address)
    require_not_a_note(source, "revise")
    if source.forgotten_at is not None:
        raise InvalidInputError(f"{address} was forgotten, so it cannot be revised; store the text anew")
    check_content(draft.text, source.kind)
    latest = sources.latest_revision(tx, source)
    new_tags = {tag.casefold() for tag in draft.tags} - sources.folded_tags(tx, source.id)
    same = _has_same_text(draft, latest) and draft.title in (None, latest.title) and not new_tags
    return Plan("unchanged" if same else "revised", source)


def _plan_by_identity(tx: Transaction, draft: Draft, intent: Intent) -> Plan:
    source, bulk = known_source(tx, draft), intent is Intent.BULK
    if source is None or (source.folder != draft.folder and not bulk):  # Only an import follows a move.
        return Plan("added")
    if source.forgotten_at is not None:
        return Plan("forgotten", source) if bulk else Plan("added")
    repeats_latest = _has_same_text(draft, sources.latest_revision(tx, source))
    if repeats_latest and not (source.superseded_by and intent is Intent.STORE):
        return Plan("unchanged", source)
    if not draft.uri:  # The text is an earlier one of a source that has since been revised or superseded.
        return Plan("unchanged", source) if bulk else Plan("added")
    return Plan(
        "unchanged" if _given_before(draft, sources.revisions(tx, source.id), bulk) else "revised", source
    )


def _given_before(draft: Draft, revisions: list[RevisionRow], bulk: bool) -> bool:
    """True if the draft repeats an earlier revision because the same input is being given again.

    In any other case, going back to an earlier text is a new revision.
    """
    same_time = (draft.at, draft.written_at)  # Format 1 took a time without a zone for UTC.
    earlier = [revision for revision in revisions if draft.replaced_later or revision.at in same_time]
    if draft.version:
        earlier += [revision for revision in revisions if revision.version == draft.version][-1:]
    is_a_file = (draft.uri or "").startswith("file:")
    if bulk and not is_a_file:  # An import must not undo a correction, but a file always counts as current.
        earlier += [revision for revision in revisions if revision.in_bulk][-1:]
    return any(_has_same_text(draft, revision) for revision in earlier)


def _has_same_text(draft: Draft, revision: RevisionRow) -> bool:
    return draft.version in (None, revision.version) and digest(draft.text) == revision.content_hash


def _is_undated(revision: RevisionRow) -> bool:
    return revision.at == revision.created_at


class Written(NamedTuple):
    """What became of one draft."""

    outcome: Outcome
    source: SourceRow


class WriteResult(NamedTuple):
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
) -> WriteResult:
    """Store drafts in one transaction, with their keyword index and the jobs that they need.

    `revises` is the address of their source, if that is not to be found by identity.
    """
    drafts = [draft.for_writer(actor, db.scope) for draft in drafts]
    with db.read() as tx:  # Plan once without the lock, so that the slow cutting is done before it.
        forecast = _Writer(tx, actor, intent, revises)
        prepared = [forecast.passages_for(draft, forecast.plan(draft)) for draft in drafts]
    with db.write() as tx:
        writer = _Writer(tx, actor, intent, revises)
        written = [writer.apply(draft, rows) for draft, rows in zip(drafts, prepared, strict=True)]
        writer.batch.store_passages(tx)
        job_ids = writer.batch.enqueue(tx, actor.channel, intent is not Intent.BULK or bulk_with_llm)
        return WriteResult(written, job_ids, next(iter(job_ids), None))


class _Writer:
    """Plans and writes drafts within one transaction."""

    def __init__(self, tx: Transaction, actor: Actor, intent: Intent, revises: str | None) -> None:
        self._tx, self._actor, self._intent, self._revises = tx, actor, intent, revises
        self._now = times.now()
        self._scope_of = cache(partial(scopes.of_folder, tx))
        self.batch = WriteBatch()

    def plan(self, draft: Draft) -> Plan:
        return plan_write(self._tx, draft, self._actor, self._intent, self._revises)

    def passages_for(self, draft: Draft, plan: Plan) -> list[PassageRow]:
        """Cut a draft into passages, if the plan is to store it."""
        if plan.outcome not in ("added", "revised"):
            return []
        if plan.source and plan.source.category == categories.VALUE:
            return cut_value(Envelope.loads(draft.text))
        earlier = passages.of_revision(self._tx, plan.source.revision_id) if plan.source else []
        draft = self._filled_in(draft, plan.source)
        rows = cut_passages(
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
        elif outcome == "unchanged":
            self._correct_date(source, draft)
            if self._intent is Intent.INGEST and self._actor.trust > source.trust:
                source = self._promote(source, draft)
        return Written(outcome, source)

    def _add_revision(self, source: SourceRow | None, draft: Draft, rows: list[PassageRow]) -> SourceRow:
        """Store a draft as the next revision of a source, or as a new source if there is none."""
        at = next(moment for moment in (draft.at, draft.own_time, self._now) if moment is not None)
        earlier = sources.revisions(self._tx, source.id) if source else []
        number, revision_id = len(earlier) + 1, new_id()
        # An import may bring an old text late. It then joins the history, and the newer text stays current.
        may_be_late = self._intent is Intent.BULK and draft.at is not None
        dated = [other for other in earlier if not (draft.time_key and other.in_bulk and _is_undated(other))]
        newer = [other.at for other in dated if may_be_late and times.instant(other.at) > times.instant(at)]
        if source is None:
            source = self._create(draft, revision_id)
        else:
            # The document's own date has not moved on.
            is_an_edit = draft.at is None and at <= earlier[-1].at
            sources.end_revisions(
                self._tx, source.id, self._now if is_an_edit else at, only_older=bool(newer)
            )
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
            unarchive(self._tx, source, self._actor)
            for duplicate in lookup.duplicates_of(self._tx, source):  # It no longer says what they do.
                unarchive(self._tx, duplicate, self._actor)
            links.remove_for_text(self._tx, source_address(source.id), revised=True)
            edits.follow_owner(self._tx, source.id)
        audit.record(self._tx, self._actor, "store" if number == 1 else "revise", source_address(source.id))
        return source

    def _correct_date(self, source: SourceRow, draft: Draft) -> None:
        """Give its own date to a text that was stored with the time of storing, or whose file was renamed."""
        at = draft.at if draft.time_key else draft.own_time
        if at is None or not may_change(self._actor, source):
            return
        latest = sources.latest_revision(self._tx, source)
        is_renamed = self._revises and self._intent is Intent.BULK and draft.own_time == at != latest.at
        if not ((_is_undated(latest) or is_renamed) and _has_same_text(draft, latest)):
            return
        rows, known = [], {}
        if latest.number == 1:  # Relations and verdicts hang on the date, so they are derived again.
            rows = passages.of_revision(self._tx, latest.id)
            known = known_vectors(self._tx, source.id)
            remove_passages(self._tx, source.id)
        dated = replace(latest, at=at)
        self.batch.add_revision(self._tx, dated, draft.text, (), rows, overwrite=True, known_vectors=known)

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
            scope=self._scope_of(draft.folder),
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
        keys = passages.keys_of_revision(self._tx, source.revision_id)
        if audit.has_first_try(self._tx, self._actor, source_address(source.id)):
            self.batch.add_repeat(keys, extraction.Observation(source.observations))  # For a job to wait on.
            return source
        if may_change(self._actor, source):
            sources.add_tags(self._tx, source.id, draft.tags)
            expiries = (source.expires_at, draft.expires_at)  # A repeat can only lengthen a memory's life.
            expires_at = None if None in expiries else max(filter(None, expiries))
            source = self._merge(source, draft, expires_at=expires_at)
        sources.change(self._tx, source.id, observations=source.observations + 1, used_at=self._now)
        unarchive(self._tx, source, self._actor)
        edits.follow_owner(self._tx, source.id)
        observation = extraction.Observation(
            source.observations + 1,
            self._now if draft.at is None and may_change(self._actor, source) else None,
        )
        self.batch.add_repeat(keys, observation)
        audit.record(self._tx, self._actor, "observe", source_address(source.id))
        return source

    def _promote(self, source: SourceRow, draft: Draft) -> SourceRow:
        """Raise a source's trust, because a person has given the same text that an agent did."""
        sources.add_tags(self._tx, source.id, draft.tags)
        source = self._merge(source, draft)
        unarchive(self._tx, source, self._actor)
        edits.follow_owner(self._tx, source.id)
        audit.record(self._tx, self._actor, "promote", source_address(source.id))
        return source

    def _merge(self, source: SourceRow, draft: Draft, **changes: Any) -> SourceRow:
        """Apply changes to a source, with the draft's metadata and the higher trust, and return it."""
        changes["trust"] = max(source.trust, self._actor.trust)
        changes["metadata"] = json.dumps(json.loads(source.metadata) | draft.metadata, ensure_ascii=False)
        sources.change(self._tx, source.id, **changes)
        return replace(source, **changes)


MAX_BATCH_DRAFTS = 512
MAX_BATCH_CHARACTERS = limits.MIB


def write_all(
    db: Database, drafts: Iterable[Draft], total: int, actor: Actor, with_llm: bool, progress: Progress
) -> Imported:
    """Store many drafts in batches, so that other writers get their turn and a kill loses little.

    Progress is reported after each commit, so what it counts is safely stored.
    """
    outcomes: Counter[str] = Counter()
    skipped = []
    progress("Storing", 0, total)
    for batch in _batches(drafts):
        for outcome, source in write(db, batch, actor, Intent.BULK, bulk_with_llm=with_llm).written:
            outcomes[outcome] += 1
            name = source.uri or source_address(source.id)
            if outcome == "forgotten":
                skipped.append(f"{name} was forgotten, and an import does not bring it back")
            elif outcome == "refused":
                skipped.append(f"{name} has {TRUSTS[source.trust]} trust, so an agent cannot revise it")
        progress("Storing", min(outcomes.total(), total), total)
    progress("Storing", total, total)
    return Imported(
        added=outcomes["added"],
        revised=outcomes["revised"],
        unchanged=outcomes["unchanged"],
        pending=0,
        skipped=skipped,
    )


def _batches(drafts: Iterable[Draft]) -> Iterator[list[Draft]]:
    batch: list[Draft] = []
    size = 0
    for draft in drafts:
        batch.append(draft)
        size += len(draft.text)
        if len(batch) == MAX_BATCH_DRAFTS or size >= MAX_BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
