"""Spreading activation: the best hits pass a fading share of their score along their links."""

from memex.domain.names import id_in
from memex.search.associations import Associations, other_end
from memex.search.candidates import Candidate, Pool
from memex.search.fusion import Fusion
from memex.search.selection import PLAUSIBLE, sureness
from memex.storage import links, memories
from memex.storage.database import Transaction

_HOPS = 2
_SEEDS = 5
_FADE = 0.7
# Activation under this share of the best hit's goes no further.
_FAINTEST = 0.2
# Being near in time or in one conversation says less than the other types do.
_CONDUCTANCE = {links.BEFORE: 0.6, links.PART_OF: 0.6, links.CO_OCCURS: 0.8, links.INSTANCE_OF: 0.6}


def spread(tx: Transaction, pool: Pool, fusion: Fusion, associations: Associations) -> None:
    """Only records in scope are reached, or pass activation on. None rises past the hit that led to it."""
    sure = [each for each in pool.candidates if sureness(each) >= 1]
    frontier = _strongest(sure)
    faintest = _FAINTEST * max(frontier.values(), default=0)
    visited: set[str] = set()
    for _ in range(_HOPS):
        visited |= frontier.keys()
        arriving: dict[str, tuple[float, str]] = {}
        for record in memories.by_id(tx, frontier).values():
            for link in associations.at(record):
                activation = frontier[record.id] * _FADE * link.weight * _CONDUCTANCE.get(link.type, 1.0)
                if activation >= faintest:
                    other = id_in(other_end(link, record.address))
                    arriving[other] = max(arriving.get(other, (0.0, "")), (activation, link.type))
        reached = _activate(tx, pool, fusion, arriving)
        frontier = _strongest([each for each in reached if each.entry.owner_id not in visited])


def _activate(
    tx: Transaction, pool: Pool, fusion: Fusion, arriving: dict[str, tuple[float, str]]
) -> list[Candidate]:
    present = {each.entry.owner_id for each in pool.candidates}
    added = pool.include(record.key for record in memories.by_id(tx, arriving.keys() - present).values())
    fusion.weigh_latecomers([pool.by_key[key] for key in added])
    reached = {each.entry.owner_id: each for each in sorted(pool.candidates, key=lambda each: each.score)}
    for owner_id, (activation, kind) in arriving.items():
        if candidate := reached.get(owner_id):
            candidate.evidence["link"] = PLAUSIBLE
            if (shortfall := activation - candidate.relevance) > 0:
                name = f"link:{kind}"
                candidate.lifts[name] = candidate.lifts.get(name, 0) + shortfall
    return [reached[owner_id] for owner_id in arriving if owner_id in reached]


def _strongest(candidates: list[Candidate]) -> dict[str, float]:
    found: dict[str, float] = {}
    for each in sorted(candidates, key=lambda each: -each.relevance):
        if len(found) < _SEEDS:
            found.setdefault(each.entry.owner_id, each.relevance)
    return found
