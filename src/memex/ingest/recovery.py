"""Rebuilds whole records from the rows that were saved from a damaged database.

A text is stored twice, in its revision and in its passages, so either can be rebuilt from the other.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from memex.domain import times
from memex.domain.names import AGENT, Actor, digest, fact_address, trust_rank
from memex.graph import edits
from memex.graph.timeline import FIRST_WEIGHT
from memex.ingest import fact_writer, removal
from memex.ingest.cutting import cut_again
from memex.ingest.drafts import identity_of
from memex.ingest.writer import remove_passages
from memex.storage.database import Row, Transaction
from memex.storage.operations import audit, health
from memex.storage.records import erasures, facts, lookup, passages, sources
from memex.storage.records.facts import FactRow
from memex.storage.records.sources import RevisionRow, SourceRow
from memex.storage.search import postings, vector_index, vectors
from memex.text.tokens import one_line_preview

# For a record whose folder is lost. It counts as a project, so that no other project is told of the record.
UNKNOWN_FOLDER = "projects/recovered"

# What could still be read of lost rows, by table and then by id.
Remnants = Mapping[str, Mapping[str, Row]]


class Recovery(NamedTuple):
    """Counts of records. The `partial` ones have their text, but lost details such as a title or metadata."""

    saved: int
    partial: int
    lost: int


def rebuild_rows(tx: Transaction, remnants: Remnants) -> set[str]:
    """Write the lost revisions, sources and facts whose text is still there, and return the records' ids."""
    health.raise_counters(tx)
    rebuilt = _rebuild_revisions(tx, remnants.get("revisions", {}))
    rebuilt |= _rebuild_sources(tx, remnants.get("sources", {}))
    rebuilt |= _rebuild_facts(tx, remnants.get("facts", {}))
    health.fix_latest_revisions(tx)
    health.mark_notes_changed(tx)
    return rebuilt


def reconcile(tx: Transaction, lost_passages: bool, forgotten: Collection[str], actor: Actor) -> None:
    """Rebuild the indexes, remove again what was erased or forgotten, and make the rest searchable."""
    health.drop_dangling_references(tx)
    _rebuild_indexes(tx)
    removal.apply_erasures(tx, erasures.get_all(tx), actor, spared=health.record_ids(tx))
    still_listed, unlisted = health.listing_mismatches(tx)
    # Where no passage was lost, a record has none only because it was forgotten.
    gone = {*forgotten, *audit.still_forgotten(tx), *(() if lost_passages else unlisted)}
    removal.forget_only(tx, gone, "it was forgotten before a repair", actor)
    for record_id in still_listed:
        remove_passages(tx, record_id)
    for record_id in health.partly_listed(tx) if lost_passages else ():
        _cut_again(tx, record_id)
    for source_id in health.without_identity(tx):
        _claim_identity(tx, source_id)
    for entity_id in health.unmentioned_entities(tx):
        edits.delete_entity(tx, entity_id)


def count(tx: Transaction, rebuilt: set[str], remnants: Remnants) -> Recovery:
    """Count the records that were saved, partly rebuilt and lost."""
    present = health.record_ids(tx)
    known = {
        *health.audited_ids(tx, "store", "remember"),
        *remnants.get("sources", ()),
        *remnants.get("facts", ()),
    }
    deleted = {erasure.record_id for erasure in erasures.get_all(tx)} | health.audited_ids(tx, "delete")
    return Recovery(len(present), len(rebuilt & present), len(known - present - deleted))


def _rebuild_revisions(tx: Transaction, remnants: Mapping[str, Row]) -> set[str]:
    owners, rebuilt = health.sources_without_revision(tx), set()
    lost = health.ownerless_passages(tx, "revision_id", "revisions")
    # A forgotten source has no passages, but it must stay, or an import would bring it back.
    lost |= {key: [] for key, source in owners.items() if source["forgotten_at"] and key not in lost}
    for revision_id, pieces in lost.items():
        known, source = remnants.get(revision_id, {}), owners.get(revision_id, {})
        if not (source_id := known.get("source_id") or source.get("id")):
            continue
        text, made_at = _joined(pieces), _time_of(revision_id)
        numbers = [revision.number for revision in sources.revisions(tx, source_id)]
        revision = RevisionRow(
            id=revision_id,
            source_id=source_id,
            number=known["number"]
            if known.get("number") not in (None, *numbers)
            else max(numbers, default=0) + 1,
            at=known.get("at", made_at),
            created_at=made_at,
            title=None,
            version=known.get("version"),
            context=None,
            content_hash=digest(text) if text else "",
            preview=one_line_preview(text),
            trust=source.get("trust", AGENT),
            in_bulk=0,
        )
        sources.add_revision(tx, revision, text)
        rebuilt.add(source_id)
    return rebuilt


def _rebuild_sources(tx: Transaction, remnants: Mapping[str, Row]) -> set[str]:
    for source_id in (lost := health.lost_source_ids(tx)):
        latest = sources.revisions(tx, source_id)[-1]
        pieces = passages.of_revision(tx, latest.id)
        scope = pieces[0].scope if pieces else None
        source = SourceRow(
            id=source_id,
            kind="episode",
            uri=None,
            folder=(scope or UNKNOWN_FOLDER).rstrip("/"),
            scope=scope,
            speaker=None,
            thread=None,
            library=None,
            origin=None,
            trust=latest.trust,
            revision_id=latest.id,
            created_at=_time_of(source_id),
            expires_at=None,
            redacted=int(not latest.content_hash),
            metadata="{}",
        )
        source = replace(source, **remnants.get(source_id, {}))
        if source.kind == "message" and pieces:
            source.speaker = pieces[0].heading.partition(" > ")[0] or None
        sources.add(tx, source)
    return set(lost)


def _rebuild_facts(tx: Transaction, remnants: Mapping[str, Row]) -> set[str]:
    lost = health.ownerless_passages(tx, "fact_id", "facts")
    for fact_id, pieces in lost.items():
        text, events = _joined(pieces), audit.events(tx, fact_address(fact_id))
        fact = FactRow(
            id=fact_id,
            statement=text,
            statement_hash=fact_writer.hash_of(text),
            folder=(pieces[0]["scope"] or UNKNOWN_FOLDER).rstrip("/"),
            scope=pieces[0]["scope"],
            trust=trust_rank(events[0].trust) if events else AGENT,
            origin=None,
            weight=FIRST_WEIGHT,
            valid_from=_time_of(fact_id),
            valid_to=None,
            created_at=_time_of(fact_id),
            stands_alone=int(not facts.evidence_for(tx, [fact_id])),
            about="[]",
            relations="[]",
        )
        fact = replace(fact, **remnants.get(fact_id, {}))
        fact.ended_at = _time_of(fact.superseded_by) if fact.superseded_by else None
        facts.add(tx, fact)
    return set(lost)


def _rebuild_indexes(tx: Transaction) -> None:
    tx.rebuild_keyword_index()
    postings.rebuild(tx)
    health.correct_totals(tx)
    health.drop_stray_graph_rows(tx)
    health.drop_vectors(tx, health.bad_vectors(tx, vectors.models(tx).current))
    for model in filter(None, vectors.models(tx)):
        vector_index.rebuild_codes(tx, model)


def _cut_again(tx: Transaction, record_id: str) -> None:
    """Replace a record's passages by new ones cut from its text."""
    remove_passages(tx, record_id)
    if record := lookup.by_id(tx, record_id):
        passages.add(tx, cut_again(tx, record))


def _claim_identity(tx: Transaction, source_id: str) -> None:
    """Give a source its identity again, without which a repeated import would make a second copy."""
    if source := sources.get(tx, source_id):
        first = sources.revisions(tx, source_id)[0]
        given_time = None if first.at == first.created_at else times.as_written(times.to_datetime(first.at))
        text = sources.content(tx, first.id)
        parts = [source.uri] if source.uri else [text, source.thread, source.speaker, given_time]
        identity = identity_of(source.folder, *parts)
        if not sources.with_identity(tx, identity):
            sources.claim_identity(tx, identity, source_id)


def _joined(pieces: list[Row]) -> str:
    """Return the text that passages were cut from. Line ends stand in for the spacing between them."""
    text, end = "", 0
    for piece in pieces:
        gap = piece["start"] - end
        text += ("\n" * min(gap, 2) if text else "") + piece["text"][max(0, -gap) :]
        end = max(end, piece["start"] + len(piece["text"]))
    return text


def _time_of(record_id: str) -> int:
    """Return when a UUIDv7 was made."""
    try:
        return min(int(record_id[:13].replace("-", ""), 16) * 1000, times.now())
    except ValueError:
        return times.now()
