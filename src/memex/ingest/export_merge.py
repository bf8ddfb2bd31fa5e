"""Merges an export into a knowledge base. Into an empty one, that restores it exactly.

`theirs` is the export, loaded into a scratch database, and `ours` the knowledge base. Twins are records that
both have. What was erased, forgotten or superseded there ends here too, and a denied change is withdrawn.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from memex.domain import categories, times
from memex.domain.names import AGENT, USER, Actor
from memex.graph import edits, extraction, resolution
from memex.graph.derivation import rederive
from memex.ingest import lifecycle, removal, scoping, values, writer
from memex.ingest.drafts import Draft, make_draft
from memex.ingest.writer import Intent
from memex.jobs import embedding
from memex.language import entity_names
from memex.storage import filters, properties, scopes, verdicts
from memex.storage.conversations import history
from memex.storage.curation import reviews
from memex.storage.database import Database, Row, Transaction
from memex.storage.graph import claims, entities
from memex.storage.operations import audit, transfer
from memex.storage.records import erasures, facts, lookup, passages, sources
from memex.storage.records.lookup import Owner
from memex.storage.schema import format_2
from memex.storage.sync import ledger
from memex.text.envelopes import Envelope

# Marks the audit lines of erasing in the export's scratch copy, which are not to be merged.
_IN_SCRATCH = Actor("scratch copy", USER)


def carry_erasures(theirs: Transaction, ours: Transaction, actor: Actor) -> tuple[set[str], int]:
    """Erase on each side what the other has erased, before anything is copied.

    Returns the ids of our records that went, and how many of theirs did. An agent's import erases nothing.
    """
    here, there = erasures.get_all(ours), erasures.get_all(theirs)
    # A record that the erasing side still holds was stored anew or is another one, so it is spared.
    shared = transfer.shared_ids(theirs, ours) if here != there else set()
    # Among devices an erasure is final. A record that came back here would come back on all of them.
    erase = partial(removal.apply_erasures, spared=shared, is_final=ledger.is_watching(ours))
    erased = erase(ours, there - here, actor) if actor.trust > AGENT else []
    left_out = []
    # They are deleted from the export, since we keep a marker of each record that we redacted.
    if unknown_there := [erasure._replace(action=erasures.DELETE) for erasure in here - there]:
        theirs.rebuild_keyword_index()
        left_out = erase(theirs, unknown_there, _IN_SCRATCH)
        audit.remove_channel(theirs, _IN_SCRATCH.channel)
    return set(erased), len(left_out)


def carry_forgetting(
    db: Database, theirs: Transaction, ours: Transaction, twin_ids: dict[str, str], actor: Actor
) -> set[str]:
    """Forget our records that were forgotten in the export, and return their ids.

    `twin_ids` maps their ids to ours.
    """
    reasons = {}
    for their_id, our_id in twin_ids.items() if actor.trust > AGENT else ():
        there = lookup.by_id(theirs, their_id)
        here = lookup.by_id(ours, our_id) if there and there.forgotten_at is not None else None
        if there and here and _should_forget(ours, here, there):
            reasons[our_id] = there.forget_reason or ""
    for our_id, reason in reasons.items():
        removal.forget(db, our_id, reason, actor, erase=False)
    return set(reasons)


def carry_supersessions(
    theirs: Transaction, ours: Transaction, twin_sources: dict[str, str], twin_facts: dict[str, str]
) -> None:
    """End our records that were superseded in the export. Call it after copying the successors."""
    for their_id, our_id in (twin_facts | twin_sources).items():
        there, here = lookup.by_id(theirs, their_id), lookup.by_id(ours, our_id)
        if not (there and here and there.superseded_by) or here.superseded_by or here.trust > there.trust:
            continue
        # A supersession may be dated far back, so what counts is when it was recorded.
        recorded = _last_done(theirs, there, "supersede")
        if _last_done(ours, here, "restore") > recorded:
            continue
        if isinstance(there, facts.FactRow):
            facts.change(ours, our_id, ended_at=there.ended_at)
        else:
            ended = sources.latest_revision(theirs, there).ended_at or times.now()
            if removal.is_stated_since(ours, here, max(ended, recorded)):
                continue
            sources.end_revisions(ours, our_id, ended)
        lookup.change(ours, here, superseded_by=twin_facts.get(there.superseded_by, there.superseded_by))
        edits.follow_owner(ours, our_id)


def _last_done(tx: Transaction, record: Owner, action: str) -> int:
    """Return when an action was last taken on a record, or 0."""
    events = audit.events(tx, lookup.address_of(record))
    return max((times.from_datetime(event.at) for event in events if event.action == action), default=0)


def carry_denials(theirs: Transaction, ours: Transaction, twin_ids: dict[str, str], actor: Actor) -> None:
    """Let each pair hold here that someone let hold in the export. Call it after copying."""
    for pair in reviews.all_let_stand(theirs):
        if twin_ids.keys().isdisjoint(pair):  # Then it was copied as it stood.
            continue
        later, earlier = (lookup.by_id(ours, twin_ids.get(their_id, their_id)) for their_id in pair)
        if not (later and earlier) or earlier.superseded_by:
            continue
        if not reviews.is_declined(ours, *(addresses := list(map(lookup.address_of, (later, earlier))))):
            lifecycle.let_both_hold(ours, *addresses)
        for key in passages.keys_of_owner(ours, later.id):
            edits.restore_stated(ours, earlier.id, actor, ended_by=key)


def _should_forget(ours: Transaction, here: Owner, there: Owner) -> bool:
    """True if our record is to be forgotten too: it is no more trusted, and was not stated since."""
    is_a_note = isinstance(here, sources.SourceRow) and here.vault_id
    stands = here.forgotten_at is None and not is_a_note
    return (
        stands
        and here.trust <= there.trust
        and not removal.is_stated_since(ours, here, there.forgotten_at or 0)
        and not removal.is_back_since(ours, here, there.forgotten_at or 0)
    )


class Merged(NamedTuple):
    added: int
    revised: int
    unchanged: int
    erased: int


def merge(db: Database, theirs: Transaction, unextracted: Collection[int], actor: Actor) -> Merged:
    """Merge an export, loaded as `theirs`, into the knowledge base.

    New records are copied in one transaction, with their ids. A record that both have gains the revisions
    that it lacks. `unextracted` has the keys of their passages whose relations were not yet extracted.
    """
    with db.write() as ours:
        erased, left_out = carry_erasures(theirs, ours, actor)
        vaults = transfer.match_vaults(theirs, ours)
        twin_sources = transfer.match_sources(theirs, ours, vaults)
        twin_facts = transfer.match_facts(theirs, ours)
        twins = twin_sources | twin_facts
        # Before copying, so that no new record is forgotten along with these.
        forgotten = carry_forgetting(db, theirs, ours, twins, actor)
        copier = Copier(theirs, ours, vaults | twins | _matching_revisions(theirs, ours, twin_sources))
        copier.copy(transfer.EXPORTED, actor)
        if actor.trust > AGENT:
            carry_supersessions(theirs, ours, twin_sources, twin_facts)
            carry_denials(theirs, ours, twins, actor)
        copier.queue_jobs(unextracted, actor.channel)
        if declared := {*scopes.in_use(theirs), *scopes.in_use(ours)}:
            scoping.follow_folders(ours, filters.EVERYTHING, declared)
        if copier.added:
            audit.record(ours, actor, "import", audit.AN_EXPORT)
            format_2.carry_job(theirs, ours)
        later = list(_missing_revisions(theirs, ours, twin_sources, actor))
        put = set(_carry_values(db, theirs, ours, twin_sources, actor))
    revised = (
        forgotten
        | put
        | {
            source_id
            for source_id, draft, author in later
            if writer.write(db, [draft], author, Intent.BULK, revises=source_id).written[0].outcome
            == "revised"
        }
    )
    unchanged = len(set(twins.values()) - revised - erased) + left_out
    return Merged(copier.added, len(revised | erased), unchanged, len(erased))


def _matching_revisions(theirs: Transaction, ours: Transaction, twin_ids: dict[str, str]) -> dict[str, str]:
    """Map each revision of their twins to ours with the same text, or else to our latest."""
    found = {}
    for their_id, our_id in twin_ids.items():
        held = {revision.content_hash: revision.id for revision in sources.revisions(ours, our_id)}
        for revision in sources.revisions(theirs, their_id):
            found[revision.id] = held.get(revision.content_hash) or next(reversed(held.values()), revision.id)
    return found


def _carry_values(
    db: Database, theirs: Transaction, ours: Transaction, twin_ids: dict[str, str], actor: Actor
) -> Iterator[str]:
    """Put each value that was put later in the export, and yield its id. A value keeps no history."""
    for their_id, our_id in twin_ids.items():
        there = sources.get(theirs, their_id)
        if not there or there.category != categories.VALUE or there.forgotten_at is not None:
            continue
        here, envelope = sources.get(ours, our_id), Envelope.loads(sources.content(theirs, there.revision_id))
        if not here or here.forgotten_at is not None or not lifecycle.may_change(actor, here):
            continue
        if sources.latest_revision(ours, here).at < envelope.at:
            kept = json.loads(there.metadata)
            values.put(db, actor, here.folder, envelope, kept.get("ttl"), kept.get("labels", {}))
            yield our_id


def _missing_revisions(
    theirs: Transaction, ours: Transaction, twin_ids: dict[str, str], actor: Actor
) -> Iterator[tuple[str, Draft, Actor]]:
    """Yield each revision that only their twin has, with our source's id and its author."""
    for their_id, our_id in twin_ids.items():
        source = sources.get(ours, our_id)
        if (
            not source
            or source.forgotten_at is not None
            or source.vault_id
            or source.category == categories.VALUE
        ):
            continue
        held = {revision.content_hash for revision in sources.revisions(ours, our_id)}
        for revision in sources.revisions(theirs, their_id):
            if revision.content_hash and revision.content_hash not in held:
                text, at = sources.content(theirs, revision.id), times.to_datetime(revision.at)
                draft = make_draft(text, source.kind, at=at, title=revision.title, version=revision.version)
                yield our_id, draft, Actor(actor.channel, min(actor.trust, revision.trust))


class Copier:
    """Copies an export's new rows, with their ids. `added` counts the records."""

    def __init__(self, theirs: Transaction, ours: Transaction, known: dict[str, str]) -> None:
        """`known` maps ids of theirs to ours. Their rows are left out, and references are redirected."""
        self._theirs, self._ours, self._known = theirs, ours, known
        self._had_entities = bool(transfer.max_value(ours, "entities", "created_at"))
        self._claims: list[str] = []
        self._referred_to: set[str] = set()
        self._entities: list[Row] = []
        self.added = 0
        # Passages and conversations are numbered within a knowledge base, so theirs get numbers of ours.
        new_keys = [key for key, owner_id in transfer.passage_owners(theirs) if owner_id not in known]
        self._keys = properties.renumber(ours, "passage_keys", new_keys)
        self._conversations = history.renumber_conversations(theirs, ours)

    def copy(self, tables: Iterable[str], actor: Actor) -> None:
        """Copy the new rows of these tables, and join the two graphs."""
        for table in tables:
            if table == "erasures":  # They have come already, if the caller may erase.
                continue
            if table == "entities" and self._known:
                self._leave_out_unused()
            for page in transfer.row_pages(self._theirs, table):
                rows = [self._translated(row) for row in page if self._is_new(table, row)]
                self._track(table, rows)
                transfer.insert_missing(self._ours, table, rows)
                if table == "passages":
                    passages.index(
                        self._ours, [row["key"] for row in rows], sum(row["length"] for row in rows)
                    )
        if self._had_entities:
            self._join_graphs(actor)

    def queue_jobs(self, unextracted: Iterable[int], channel: str) -> None:
        """Queue what the copied passages need. `unextracted` has their keys for those without relations."""
        waiting = [self._keys[key] for key in unextracted if key in self._keys]
        keys = list(self._keys.values())
        job_ids = extraction.enqueue(self._ours, waiting, channel, with_llm=False)
        job_ids += embedding.enqueue(self._ours, keys, channel)
        verdicts.follow_owners(self._ours, keys)
        verdicts.enqueue(self._ours, keys, channel, after=job_ids)

    def _is_new(self, table: str, row: Row) -> bool:
        """True unless the row belongs to a record that we have, or to a passage that was left out."""
        if any(
            str(row[column]).rpartition("/")[2] in self._known for column in transfer.EXPORTED[table].owners
        ):
            return False
        keys = [row[column] for column in transfer.PASSAGE_COLUMNS if isinstance(row.get(column), int)]
        return all(key in self._keys for key in keys)

    def _translated(self, row: Row) -> Row:
        """Rewrite a row's keys and references in our numbering and ids."""
        for column, value in row.items():
            if column in transfer.PASSAGE_COLUMNS and isinstance(value, int):
                row[column] = self._keys[value]
            elif column == "place" and value:
                row[column] = history.renumbered_place(value, self._conversations)
            elif isinstance(value, str) and (
                column.endswith(("_id", "_by", "_into")) or column in ("target", "other")
            ):
                prefix, slash, record_id = value.rpartition("/")
                row[column] = prefix + slash + self._known.get(record_id, record_id)
        return row

    def _track(self, table: str, rows: list[Row]) -> None:
        """Keep what later steps need to know of rows that are about to be written."""
        if table in ("sources", "facts"):
            self.added += len(rows)
        elif table == "mentions":
            self._referred_to.update(row["entity_id"] for row in rows)
        elif table == "claims":
            self._claims += [row["id"] for row in rows]
            self._referred_to.update(
                row[end] for row in rows for end in ("holder_id", "value_id", "relation_id")
            )
        elif table == "entities":
            present = set(transfer.ids_among(self._ours, table, [row["id"] for row in rows]))
            self._entities += [row for row in rows if row["id"] not in present]

    def _leave_out_unused(self) -> None:
        """Skip the entities and relations that were mentioned only by records which we have already."""
        groups = {
            row["id"]: row["canonical_id"]
            for page in transfer.row_pages(self._theirs, "entities")
            for row in page
        }
        groups |= {
            row["id"]: row["id"] for page in transfer.row_pages(self._theirs, "relations") for row in page
        }
        used = {groups.get(row_id) for row_id in self._referred_to}
        self._known |= {row_id: row_id for row_id, group in groups.items() if group not in used}

    def _join_graphs(self, actor: Actor) -> None:
        """Merge each new entity into ours of the same name, so that its address still works."""
        ours, arrived = self._ours, {row["id"] for row in self._entities}
        entities.follow_merges(ours, arrived)
        for row in self._entities:
            new, key = entities.by_id(ours, [row["id"]])[row["id"]], entity_names.key_of(row["name"])
            namesakes = entities.named(ours, [key]).get(key, ())
            older = next(
                (
                    namesake
                    for namesake in namesakes
                    if namesake.id not in arrived and resolution.compatible(new, namesake)
                ),
                None,
            )
            if older and new.id == new.canonical_id != older.canonical_id:
                edits.merge(ours, new, entities.by_id(ours, [older.canonical_id])[older.canonical_id], actor)
        rederive(ours, claims.with_id(ours, self._claims), whole_slots=True)
