"""Bringing an export's records into a knowledge base. Into an empty one, that restores it exactly."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from memex.domain import times
from memex.domain.vocabulary import AGENT, Actor
from memex.graph import editing, extracting, naming, resolving
from memex.graph.deriving import rederive
from memex.ingest import writer
from memex.ingest.drafts import Draft, make_draft
from memex.ingest.planning import Intent
from memex.jobs import embedding
from memex.storage import (
    audit,
    claims,
    entities,
    passages,
    properties,
    sources,
    tables,
    turns,
    twins,
    verdicts,
)
from memex.storage.database import Database, Row, Transaction
from memex.transfer import endings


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
        erased, left_out = endings.carry_erasures(theirs, ours, actor)
        copier = _Copier(theirs, ours)
        # Before copying, so that no new record is forgotten along with these.
        forgotten = endings.carry_forgetting(db, theirs, ours, copier.sources | copier.facts, actor)
        copier.copy(unextracted, actor)
        later = list(copier.missing_revisions(actor))
    revised = forgotten | {
        source_id
        for source_id, draft, author in later
        if writer.write(db, [draft], author, Intent.BULK, revises=source_id).written[0].outcome == "revised"
    }
    matched = {*copier.sources.values(), *copier.facts.values()}
    unchanged = len(matched - revised - erased) + left_out
    return Merged(copier.added, len(revised | erased), unchanged, len(erased))


class _Copier:
    """Copies an export's new rows. `sources` and `facts` map the ids of their records to our copies."""

    def __init__(self, theirs: Transaction, ours: Transaction) -> None:
        self._theirs, self._ours = theirs, ours
        self._had_entities = bool(tables.greatest(ours, "entities", "created_at"))
        vaults = twins.of_vaults(theirs, ours)
        self.sources, self.facts = twins.of_sources(theirs, ours, vaults), twins.of_facts(theirs, ours)
        # What is here already, under its id here. Its rows are left out, and references to it are redirected.
        self._known = vaults | self.sources | self.facts | self._matching_revisions()
        self._keys: set[int] = set()
        self._claims: list[str] = []
        self._referred_to: set[str] = set()
        self._entities: list[Row] = []
        self.added = 0
        # Passage keys and conversations are numbered within a knowledge base, so theirs go after ours.
        self._key_offset = (
            properties.take_numbers(ours, "passage_keys", tables.greatest(theirs, "passages", "key")).start
            - 1
        )
        self._place_offset = turns.make_room(ours, tables.greatest(theirs, "turns", "place"))

    def copy(self, unextracted: Collection[int], actor: Actor) -> None:
        """Copy the new rows of every table, join the two graphs, and queue the jobs that the rows need."""
        for table in tables.EXPORTED:
            if table == "erasures":  # They have come already, if the caller may erase.
                continue
            if table == "entities" and self._known:
                self._leave_out_unused()
            for page in tables.pages(self._theirs, table):
                rows = [self._translated(row) for row in page if self._is_new(table, row)]
                self._track(table, rows)
                tables.insert_missing(self._ours, table, rows)
                if table == "passages":
                    passages.index(
                        self._ours, [row["key"] for row in rows], sum(row["length"] for row in rows)
                    )
        if self._had_entities:
            self._join_graphs(actor)
        if actor.trust > AGENT:
            endings.carry_supersessions(self._theirs, self._ours, self.sources, self.facts)
        waiting = [key + self._key_offset for key in unextracted if key in self._keys]
        keys = sorted(key + self._key_offset for key in self._keys)
        job_ids = extracting.enqueue(self._ours, waiting, actor.channel, with_llm=False)
        job_ids += embedding.enqueue(self._ours, keys, actor.channel)
        verdicts.follow_owners(self._ours, keys)
        verdicts.enqueue(self._ours, keys, actor.channel, after=job_ids)
        if self.added:
            audit.record(self._ours, actor, "import", "an export")

    def missing_revisions(self, actor: Actor) -> Iterator[tuple[str, Draft, Actor]]:
        """Yield each revision that only their copy has, with our source's id and its author."""
        for their_id, our_id in self.sources.items():
            source = sources.get(self._ours, our_id)
            if not source or source.forgotten_at is not None or source.vault_id:
                continue
            held = {revision.content_hash for revision in sources.revisions(self._ours, our_id)}
            for revision in sources.revisions(self._theirs, their_id):
                if revision.content_hash and revision.content_hash not in held:
                    text, at = sources.content(self._theirs, revision.id), times.to_datetime(revision.at)
                    draft = make_draft(
                        text, source.kind, at=at, title=revision.title, version=revision.version
                    )
                    yield our_id, draft, Actor(actor.channel, min(actor.trust, revision.trust))

    def _matching_revisions(self) -> dict[str, str]:
        """Map each of their revisions to ours with the same text, or else to our latest."""
        found = {}
        for their_id, our_id in self.sources.items():
            ours = {revision.content_hash: revision.id for revision in sources.revisions(self._ours, our_id)}
            for revision in sources.revisions(self._theirs, their_id):
                found[revision.id] = ours.get(revision.content_hash) or next(
                    reversed(ours.values()), revision.id
                )
        return found

    def _is_new(self, table: str, row: Row) -> bool:
        """True unless the row belongs to a record that we have, or to a passage that was left out."""
        if any(
            str(row[column]).rpartition("/")[2] in self._known for column in tables.EXPORTED[table].owners
        ):
            return False
        keys = [row[column] for column in tables.PASSAGE_COLUMNS if isinstance(row.get(column), int)]
        return table == "passages" or self._keys.issuperset(keys)

    def _translated(self, row: Row) -> Row:
        """Rewrite a row's keys and references in our numbering and ids."""
        for column, value in row.items():
            if column in tables.PASSAGE_COLUMNS and isinstance(value, int):
                row[column] = value + self._key_offset
            elif column == "place" and value:
                row[column] = value + self._place_offset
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
        elif table == "passages":
            self._keys.update(row["key"] - self._key_offset for row in rows)
        elif table == "mentions":
            self._referred_to.update(row["entity_id"] for row in rows)
        elif table == "claims":
            self._claims += [row["id"] for row in rows]
            self._referred_to.update(
                row[end] for row in rows for end in ("holder_id", "value_id", "relation_id")
            )
        elif table == "entities":
            present = set(tables.ids_among(self._ours, table, [row["id"] for row in rows]))
            self._entities += [row for row in rows if row["id"] not in present]

    def _leave_out_unused(self) -> None:
        """Skip the entities and relations that were mentioned only by records which we have already."""
        groups = {
            row["id"]: row["canonical_id"] for page in tables.pages(self._theirs, "entities") for row in page
        }
        groups |= {row["id"]: row["id"] for page in tables.pages(self._theirs, "relations") for row in page}
        used = {groups.get(row_id) for row_id in self._referred_to}
        self._known |= {row_id: row_id for row_id, group in groups.items() if group not in used}

    def _join_graphs(self, actor: Actor) -> None:
        """Merge each new entity into ours of the same name, so that its address still works."""
        ours, arrived = self._ours, {row["id"] for row in self._entities}
        entities.follow_merges(ours, arrived)
        for row in self._entities:
            new, key = entities.by_id(ours, [row["id"]])[row["id"]], naming.key_of(row["name"])
            namesakes = entities.named(ours, [key]).get(key, ())
            older = next(
                (
                    namesake
                    for namesake in namesakes
                    if namesake.id not in arrived and resolving.compatible(new, namesake)
                ),
                None,
            )
            if older and new.id == new.canonical_id != older.canonical_id:
                editing.merge(
                    ours, new, entities.by_id(ours, [older.canonical_id])[older.canonical_id], actor
                )
        rederive(ours, claims.with_id(ours, self._claims), whole_slots=True)
