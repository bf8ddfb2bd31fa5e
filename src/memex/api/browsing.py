"""What a person who browses a knowledge base needs besides the public classes. None of this is public.

Nothing here writes, and no call costs more as more is stored.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import NamedTuple, Unpack

from memex.api.knowledge_base import KnowledgeBase, context_of
from memex.domain import limits, times
from memex.domain.names import ENTITY_TYPES, TRUSTS, choose, id_in, source_address
from memex.domain.records import Entity, Reading, Source
from memex.domain.reports import Backlog
from memex.domain.results import Excerpt
from memex.domain.scope import Filters
from memex.domain.vaults import PresentNote
from memex.graph import resolution
from memex.graph.descriptions import Describer
from memex.language import entity_names
from memex.runtime import freshness, health, reads
from memex.search.request import make_scope
from memex.storage import filters
from memex.storage.files import vaults
from memex.storage.graph import entities, relations
from memex.storage.operations import health as figures
from memex.storage.records import facts, links, passages, sources
from memex.text.tokens import one_line_preview
from memex.vault import queries

MAX_TOTAL = 10_000
MAX_FACTS_COUNTED = 500
_MAX_COUNTED_IN_FOLDERS = 2000
LATEST_SOURCES = 1000
_LATEST_MENTIONS = 5000
_MAX_SUGGESTIONS = 6


class Count(NamedTuple):
    """A number of things. If `is_more`, counting stopped there."""

    number: int
    is_more: bool = False

    @classmethod
    def up_to(cls, most: int, number: int) -> "Count":
        return cls(min(number, most), number > most)

    def __str__(self) -> str:
        return f"{self.number:,}{'+' if self.is_more else ''}"


@dataclass(frozen=True, kw_only=True)
class Totals:
    """How much is stored. `kinds` and `trusts` are those of the latest sources."""

    sources: Count
    facts: Count
    passages: Count
    entities: Count
    relations: Count
    kinds: Counter[str]
    trusts: Counter[str]
    size: int
    last_write: datetime | None


class Mention(NamedTuple):
    """A passage that names an entity, with the id, kind, title and speaker of its record."""

    passage: Excerpt
    owner_id: str
    kind: str
    title: str | None
    speaker: str | None


class Browsing:
    """One knowledge base, as a browser reads it."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self._kb, self._context = kb, context_of(kb)

    def backlog(self) -> Backlog:
        with self._context.db.read() as tx:
            return health.backlog(self._context, tx)

    def totals(self) -> Totals:
        kinds, trusts, most = Counter[str](), Counter[str](), MAX_TOTAL
        with self._context.db.read() as tx:
            for kind, trust, number in figures.kinds_and_trusts(tx, LATEST_SOURCES):
                kinds[kind] += number
                trusts[TRUSTS[trust]] += number
            return Totals(
                sources=Count.up_to(most, figures.count_live(tx, "sources", most + 1)),
                facts=Count.up_to(most, figures.count_live(tx, "facts", most + 1)),
                passages=Count(passages.totals(tx)[0]),
                entities=Count.up_to(most, entities.count(tx, most + 1)),
                relations=Count.up_to(most, relations.count(tx, relations.holding_at(times.now()), most + 1)),
                kinds=kinds,
                trusts=trusts,
                size=self._context.db.size_in_bytes(),
                last_write=times.to_datetime(figures.last_write(tx)),
            )

    def folders(self) -> dict[str, Count]:
        """Return how many current sources lie directly in each folder. The root is the empty string.

        A small knowledge base is counted whole. In a large one, more folders mean less counting in each.
        """
        (scope, _), most = freshness.fresh_scope(self._context, {}), _MAX_COUNTED_IN_FOLDERS
        with self._context.db.read() as tx:
            names = figures.folder_names(tx)
            if figures.count_live(tx, "sources", most + 1) > most:
                most = next((bound for bound in (1000, 500, 100, 50) if bound * len(names) <= most), 10)
            totals = figures.count_in_folders(tx, scope, names, most + 1)
        return {folder: Count.up_to(most, total) for folder, total in totals.items()}

    def sources(self, *, limit: int, offset: int, **given: Unpack[Filters]) -> list[Source]:
        """Return the current sources within some filters, the latest stored first."""
        scope, _ = freshness.fresh_scope(self._context, given)
        with self._context.db.read() as tx:
            if scope.as_of is not None or scope.version:  # These may show an earlier revision.
                rows = sources.newest(tx, scope, limit, offset)
                return [reads.describe_source(tx, source, revision) for source, revision in rows]
            folders = figures.folder_names(tx, scope.folders) if scope.folders else []
            found = sources.stored_last(tx, scope, folders, limit, offset)
            return [reads.describe_source(tx, source, None) for source in found]

    def count_facts(self, as_of: date | None, folder: str | None) -> Count:
        """Count the facts in a folder that hold on a day, or else now."""
        scope, most = make_scope({"as_of": as_of, "folder": folder}), MAX_FACTS_COUNTED
        with self._context.db.read() as tx:
            remembered = facts.count(tx, scope, most + 1)
            where, room = reads.stated_relations(tx, scope, history=False), most + 1 - remembered
            stated = (
                relations.count_in_folders(tx, where, scope.folders, room)
                if scope.folders and not as_of
                else relations.count(tx, where, room)
            )
        return Count.up_to(most, remembered + stated)

    def first_fact_at(self, folder: str | None) -> datetime | None:
        """Return when the earliest fact in a folder began."""
        scope = make_scope({"folder": folder})
        with self._context.db.read() as tx:
            stated = relations.first_start(tx, reads.stated_relations(tx, scope, history=True))
            starts = [start for start in (facts.first_start(tx, scope), stated) if start is not None]
        return times.to_datetime(min(starts, default=None))

    def entities(self, name: str | None, type: str | None, *, limit: int, offset: int) -> list[Entity]:
        """Return the entities with this in their name and of this type, the most named of late first."""
        part = entity_names.key_of(limits.check_label("the name", name) or "")
        type = type and choose("entity type", type, ENTITY_TYPES)
        with self._context.db.read() as tx:
            rows = entities.named_lately(tx, part, type, _LATEST_MENTIONS, limit, offset)
            return Describer(tx, self._context.kb_id).entities(rows)

    def similar_entities(self, name: str) -> list[Entity]:
        """Return the entities that someone who typed this name may have meant."""
        with self._context.db.read() as tx:
            rows = resolution.similar_entities(tx, name[: entity_names.MAX_NAME_LENGTH], _MAX_SUGGESTIONS)
            return Describer(tx, self._context.kb_id).entities(rows)

    def mentions(self, entity_id: str, *, limit: int, offset: int) -> list[Mention]:
        """Return the current passages that name an entity, the latest stored first."""
        scope, _ = freshness.fresh_scope(self._context, {})
        with self._context.db.read() as tx:
            found = entities.mentioning(tx, entity_id, filters.where(scope), limit + offset)[offset:]
            entries = sorted(passages.entries(tx, [row["key"] for row in found]), reverse=True)
            return [
                Mention(excerpt, entry.owner_id, entry.kind, entry.title, entry.speaker)
                for entry, excerpt in zip(entries, reads.excerpts(tx, entries, scope.now), strict=True)
            ]

    def read(self, uri: str, max_tokens: int, offset: int) -> Reading:
        """Read a whole record from `offset`, as `KnowledgeBase.read` does, but a note as its file is now."""
        reading = self._kb.read(uri, granularity="document", max_tokens=max_tokens)
        note = self.note(reading.provenance.uri)
        if note and note.state != "indexed":
            return replace(reading, **reads.page_of(note.text, max_tokens, offset))
        return (
            self._kb.read(uri, granularity="document", max_tokens=max_tokens, offset=offset)
            if offset
            else reading
        )

    def text_of(self, uri: str) -> str:
        """Return the whole text of a source."""
        with self._context.db.read() as tx:
            return reads.read(tx, self._context.kb_id, uri, "document", None, 0).content

    def note(self, uri: str) -> PresentNote | None:
        """Return the note with this source address as its file is now, or None if it is no vault's note."""
        with self._context.db.read() as tx:
            return next(iter(queries.present_notes(tx, [id_in(uri)])), None)

    def as_they_are_now(self, sources: Sequence[Source]) -> list[Source]:
        """Return these sources with the present title and preview of each note, and without deleted notes."""
        with self._context.db.read() as tx:
            ids = [id_in(source.uri) for source in sources if source.kind == "note"]
            changed = {note.uri: note for note in queries.present_notes(tx, ids) if note.state != "indexed"}
        return [
            replace(source, title=note.title, preview=one_line_preview(note.text)) if note else source
            for source in sources
            if not (note := changed.get(source.uri)) or note.state != "deleted"
        ]

    def backlinks(self, uri: str) -> dict[str, str]:
        """Return the path of every note that links to this one, by its address."""
        with self._context.db.read() as tx:
            origins = links.origins_of(tx, source_address(id_in(uri)), links.WIKILINK)
            return queries.still_linking(tx, list(map(id_in, origins)), id_in(uri))

    def notes_linked(self, targets: Iterable[str], uri: str | None = None) -> dict[str, str | None]:
        """Return the address that each link leads to: None for an attachment, and no entry if it is broken.

        The links are those of the note at `uri`, or else of a text at the top of the first vault.
        """
        with self._context.db.read() as tx:
            origins = [(row.vault_id, row.path) for row in vaults.files_of(tx, [id_in(uri)] if uri else [])]
            origins += [(vault.id, "") for vault in vaults.get_all(tx)]
            return queries.addresses_of(tx, list(targets), *origins[0]) if origins else {}
