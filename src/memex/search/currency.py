"""Putting what is true now above what it replaced, and a correction above what it corrects."""

from collections import defaultdict

from memex.domain.names import fact_address
from memex.graph.deriving import outdating
from memex.search.candidates import Candidate, Pool
from memex.search.selection import sureness
from memex.storage import claims, sources
from memex.storage.database import Transaction

_OUTDATED_KEEPS = 0.6
_JUST_ABOVE = 1.03
# A passage that is only partly outdated yields to a successor that matches nearly as well.
_NEARLY_AS_WELL = 0.7
_MATCHING_CORRECTION = 0.5


def prefer_current(tx: Transaction, pool: Pool, moment: int) -> None:
    rows = claims.endings(tx, pool.by_key)
    stated = defaultdict(list)
    for row in rows:
        stated[row["key"]].append(fact_address(row["relation_id"]))
    for key, addresses in stated.items():
        pool.by_key[key].relations = addresses
    ended = outdating(rows, moment)
    for key in (key for key, outdated in ended.items() if outdated.at is not None):
        pool.by_key[key].adjustments["outdated"] = -(1 - _OUTDATED_KEEPS) * pool.by_key[key].score
    waiting = sorted(ended, key=lambda key: pool.by_key[key].entry.at)
    while waiting:  # Oldest first, and on to successors that were themselves replaced.
        old = pool.by_key[waiting.pop(0)]
        wholly_at, successors = ended[old.entry.key]
        if wholly_at is not None:
            old.adjustments.setdefault("outdated", 0.0)
            newly = outdating(claims.endings(tx, pool.include(successors)), moment)
            waiting += newly
            ended |= newly
        for new in (pool.by_key[key] for key in successors if key in pool.by_key):
            if wholly_at is not None:
                new.evidence["replaces"] = max(sureness(old), new.evidence.get("replaces", 0))
            if wholly_at is not None or new.score >= _NEARLY_AS_WELL * old.score:
                _lift(new, "replaces", above=old.score)


def prefer_corrections(tx: Transaction, pool: Pool) -> None:
    feedback = [each for each in pool.candidates if each.entry.kind == "feedback" and sureness(each) >= 1]
    others = [each.score for each in pool.candidates if each.entry.kind != "feedback"]
    if not feedback or not others:
        return
    metadata = sources.metadata_of(tx, [each.entry.owner_id for each in feedback])
    for each in feedback:
        if metadata[each.entry.owner_id].get("correction") and each.score >= _MATCHING_CORRECTION * max(
            others
        ):
            _lift(each, "corrects", above=max(others))


def _lift(candidate: Candidate, name: str, above: float) -> None:
    if (shortfall := above * _JUST_ABOVE - candidate.score) > 0:
        candidate.lifts[name] = candidate.lifts.get(name, 0) + shortfall
