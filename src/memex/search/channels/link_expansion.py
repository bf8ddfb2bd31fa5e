"""Finds a record's links, and spreads the best hits' scores along them.

The links that a text gives are made when first needed, so that no write waits for them. `decay` stores them
later, in the order of the passages' keys, and a counter says how far it has come.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

from memex.domain import times
from memex.domain.names import ADDRESS, Address, id_in
from memex.domain.scope import Scope
from memex.domain.upkeep import MEMORY_KINDS, Link
from memex.search.ranking import PLAUSIBLE, Candidate, Fusion, Pool, evidence_level
from memex.storage import filters, properties
from memex.storage.curation import memories
from memex.storage.curation.memories import Memory
from memex.storage.database import Transaction
from memex.storage.records import links, passages, sources
from memex.storage.records.passages import Entry
from memex.storage.search import postings
from memex.text import terms
from memex.text.words import STOP_WORDS

# Given passage keys and a count, returns for each that has a vector the cosines of its nearest passages.
Nearest = Callable[[Transaction, Sequence[int], int], dict[int, dict[int, float]]]

LINKED_UP_TO = "linked_key"
MAX_RELATED = 10

MIN_OVERLAP = 0.3
MIN_CLAUSE_SHARE = 0.5
MAX_TERMS = 60
# The rarest words find candidates until they have named this many passages.
MAX_POSTINGS = 300
MAX_CANDIDATES = 30
MAX_STORED_LINKS = 30
MAX_RECENT_UNLINKED = 50
_CLAUSE = r"(?P<clause>[^\n]{3,200}?)(?:[.;!?](?:\s|$)|$)"
# A cause's clause describes a record that led to this one. A remedy's describes one that this led to.
_CAUSE = re.compile(
    r"(?im)\b(?:because|due to|caused by|as a result of|fixed(?! by)|fix for|solved(?! by)"
    rf"|resolved(?! by)|worked around):? (?={_CLAUSE})"
)
_REMEDY = re.compile(rf"(?im)\b(?:(?:fixed|solved|resolved) by|led to|resulted in):? (?={_CLAUSE})")
_HOW = re.compile(r"(?i) by \w+ing\b.*")


class Associations:
    """Finds the links of records, within one transaction."""

    def __init__(self, tx: Transaction, nearest: Nearest) -> None:
        self._tx, self._nearest = tx, nearest
        self._linked_up_to = properties.counter(tx, LINKED_UP_TO)
        self._total = passages.totals(tx)[0]
        self._frequency = cache(postings.term_counter(tx))
        self._where = filters.where(Scope(now=times.now()))

    def at(self, record: Memory) -> list[Link]:
        """Return a record's links in both directions, strongest first."""
        found = [*links.strongest_at(self._tx, record.address, MAX_STORED_LINKS)]
        found += links.implied_at(self._tx, record)
        found += self.of_texts([record]) if record.key > self._linked_up_to else []
        found += [link for link in self._recent_stated_links if record.address in (link.origin, link.target)]
        related: dict[str, Link] = {}
        others = []
        for link in dict.fromkeys(sorted(found, key=lambda link: (-link.weight, link.type))):
            if link.type == links.RELATED:
                related.setdefault(other_end(link, record.address), link)
            else:
                others.append(link)
        return sorted([*others, *list(related.values())[:MAX_RELATED]], key=lambda link: -link.weight)

    def of_texts(self, records: Sequence[Memory]) -> list[Link]:
        """Return the links that these memories' texts give: to related records, and those that they state."""
        records = [record for record in records if record.kind in MEMORY_KINDS]
        by_meaning = self._nearest(self._tx, [record.key for record in records], MAX_CANDIDATES)
        return [
            link
            for record in records
            for link in (
                *self._related_links(record, by_meaning.get(record.key)),
                *self._stated_links(record),
            )
        ]

    @cached_property
    def _recent_stated_links(self) -> list[Link]:
        """The links that the newest memories state, which show at both ends before they are stored."""
        latest = passages.first_after(self._tx, self._linked_up_to, MAX_RECENT_UNLINKED, newest=True)
        records = memories.by_id(self._tx, latest.values()).values()
        return [
            link for record in records if record.kind in MEMORY_KINDS for link in self._stated_links(record)
        ]

    def _related_links(self, record: Memory, cosines: dict[int, float] | None) -> list[Link]:
        """Link a record to those nearest in meaning, or in words if it has no vector."""
        if cosines is None:
            weights = self._weights(record.text)
            scored = [
                (_overlap(weights, self._weights(entry.text)), entry)
                for entry in self._passages_sharing_terms(weights, record)
            ]
            scored = [(score, entry) for score, entry in scored if score >= MIN_OVERLAP]
        else:
            near = passages.entries(self._tx, cosines, self._where)
            scored = [(min(cosines[entry.key], 1.0), entry) for entry in near if entry.owner_id != record.id]
        best: dict[str, float] = {}
        for score, entry in sorted(scored, reverse=True):
            best.setdefault(entry.address, score)
        return [_link(record.address, links.RELATED, *pair) for pair in list(best.items())[:MAX_RELATED]]

    def _stated_links(self, record: Memory) -> Iterator[Link]:
        """Yield links to the addresses in a record's text, and to the causes and remedies that it names."""
        for match in list(re.finditer(ADDRESS, record.text))[:MAX_STORED_LINKS]:
            named = Address.parse(match[0])
            revision = sources.revision(self._tx, named.id)
            for other in memories.by_id(self._tx, [revision.source_id if revision else named.id]).values():
                if other.id != record.id:
                    yield _link(record.address, links.REFERENCES, other.address, 1.0)
        for pattern in (_CAUSE, _REMEDY):
            for match in list(pattern.finditer(record.text))[:MAX_RELATED]:
                if described := self._record_described_by(_HOW.sub("", match["clause"]), record):
                    share, address = described
                    ends = (address, record.address) if pattern is _CAUSE else (record.address, address)
                    yield _link(ends[0], links.LEADS_TO, ends[1], share)

    def _record_described_by(self, clause: str, record: Memory) -> tuple[float, str] | None:
        """Return the share and address of the record in this folder that holds most of a clause."""
        wanted, found = self._weights(clause), []
        for entry in self._passages_sharing_terms(wanted, record):
            held = wanted.keys() & entry.terms.split()
            share = sum(wanted[term] for term in held) / sum(wanted.values())
            if entry.folder == record.folder and len(held) >= 2 and share >= MIN_CLAUSE_SHARE:
                found.append((round(share, 3), -abs(entry.at - record.at), entry.address))
        return (max(found)[0], max(found)[2]) if found else None

    def _passages_sharing_terms(self, weights: dict[str, float], record: Memory) -> list[Entry]:
        """Return other records' passages with the rarer of these terms, or else all three rarest."""
        shared = sorted((count, term) for term in weights if (count := self._frequency(term)) > 1)
        search_terms: list[str | tuple[str, ...]] = []
        room = MAX_POSTINGS
        for count, term in shared:
            if (room := room - count) >= 0:
                search_terms.append(term)
        if not shared:
            return []
        where = self._where & filters.not_owned_by(record.id)
        search_terms = search_terms or [tuple(term for _, term in shared[:3])]
        rows = self._tx.keyword_candidates(search_terms, where, MAX_CANDIDATES)
        return passages.entries(self._tx, [row["key"] for row in rows])

    def _weights(self, text: str) -> dict[str, float]:
        """Return a text's terms, each weighted by its rarity."""
        distinctive = dict.fromkeys(
            word.term for word in terms.words(text[:1000]) if word.text not in STOP_WORDS
        )
        return {
            term: math.log(2 + self._total / (self._frequency(term) + 1))
            for term in list(distinctive)[:MAX_TERMS]
        }


def other_end(link: Link, address: str) -> str:
    return link.target if link.origin == address else link.origin


def visible_links(tx: Transaction, found: Sequence[Link], address: str) -> list[Link]:
    """Leave out the links to records that were forgotten or archived."""
    live = {
        record.id
        for record in memories.by_id(tx, [id_in(other_end(link, address)) for link in found]).values()
        if record.archived_at is None
    }
    return [
        link for link in found if id_in(other_end(link, address)) in live or link.type == links.INSTANCE_OF
    ]


def _link(origin: str, kind: str, target: str, weight: float) -> Link:
    return Link(origin=origin, type=kind, target=target, weight=round(weight, 3))


def _overlap(ours: dict[str, float], theirs: dict[str, float]) -> float:
    """Return the weighted share of terms that two texts have in common, from 0 to 1."""
    shared = sum(weight for term, weight in ours.items() if term in theirs)
    return shared / math.sqrt(sum(ours.values()) * sum(theirs.values())) if shared else 0.0


MAX_HOPS = 2
MAX_SEEDS = 5
_DECAY_PER_HOP = 0.7
# Activation under this share of the best hit's goes no further.
MIN_ACTIVATION_SHARE = 0.2
# Being near in time or in one conversation says less than the other types do.
_LINK_TYPE_WEIGHTS = {links.BEFORE: 0.6, links.PART_OF: 0.6, links.CO_OCCURS: 0.8, links.INSTANCE_OF: 0.6}


def spread(tx: Transaction, pool: Pool, fusion: Fusion, associations: Associations) -> None:
    """Pass a fading share of the best hits' scores along their links.

    Only records in scope are reached or pass it on, and none rises past the hit that led to it.
    """
    sure = [candidate for candidate in pool.candidates if evidence_level(candidate) >= 1]
    frontier = _strongest(sure)
    min_activation = MIN_ACTIVATION_SHARE * max(frontier.values(), default=0)
    visited: set[str] = set()
    for _ in range(MAX_HOPS):
        visited |= frontier.keys()
        arriving: dict[str, tuple[float, str]] = {}
        for record in memories.by_id(tx, frontier).values():
            for link in associations.at(record):
                activation = (
                    frontier[record.id]
                    * _DECAY_PER_HOP
                    * link.weight
                    * _LINK_TYPE_WEIGHTS.get(link.type, 1.0)
                )
                if activation >= min_activation:
                    other = id_in(other_end(link, record.address))
                    arriving[other] = max(arriving.get(other, (0.0, "")), (activation, link.type))
        reached = _activate(tx, pool, fusion, arriving)
        frontier = _strongest([candidate for candidate in reached if candidate.entry.owner_id not in visited])


def _activate(
    tx: Transaction, pool: Pool, fusion: Fusion, arriving: dict[str, tuple[float, str]]
) -> list[Candidate]:
    """Lift each record to the activation that reaches it, adding it to the pool if needed."""
    present = {candidate.entry.owner_id for candidate in pool.candidates}
    added = pool.include(record.key for record in memories.by_id(tx, arriving.keys() - present).values())
    fusion.weigh_latecomers([pool.by_key[key] for key in added])
    reached = {
        candidate.entry.owner_id: candidate
        for candidate in sorted(pool.candidates, key=lambda candidate: candidate.score)
    }
    for owner_id, (activation, kind) in arriving.items():
        if candidate := reached.get(owner_id):
            candidate.evidence["link"] = PLAUSIBLE
            if (shortfall := activation - candidate.relevance) > 0:
                name = f"link:{kind}"
                candidate.lifts[name] = candidate.lifts.get(name, 0) + shortfall
    return [reached[owner_id] for owner_id in arriving if owner_id in reached]


def _strongest(candidates: list[Candidate]) -> dict[str, float]:
    """Return the relevance of the best few records, by id."""
    found: dict[str, float] = {}
    for candidate in sorted(candidates, key=lambda candidate: -candidate.relevance):
        if len(found) < MAX_SEEDS:
            found.setdefault(candidate.entry.owner_id, candidate.relevance)
    return found
