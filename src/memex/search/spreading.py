"""Spreading activation: the best hits pass a fading share of their score along their links."""

from memex.domain.names import id_in
from memex.search.associations import Associations, other_end
from memex.search.candidates import Candidate, Pool
from memex.search.fusion import Fusion
from memex.search.selection import PLAUSIBLE, sureness
from memex.storage import links, memories
from memex.storage.database import Transaction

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
    sure = [candidate for candidate in pool.candidates if sureness(candidate) >= 1]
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
