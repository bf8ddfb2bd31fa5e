"""The strength of whatever is at an address, from the signals that are stored."""

from memex.domain import strength, times
from memex.domain.strength import Strength
from memex.graph import finding
from memex.storage import claims, entities, filters, lookup, memories
from memex.storage.database import Transaction
from memex.storage.entities import EntityRow
from memex.storage.memories import Memory
from memex.storage.relations import RelationRow

_MAX_EVIDENCE = 200


def strength_at(tx: Transaction, address: str, half_life_days: float) -> Strength | None:
    """Return the strength of the record, entity or relation at an address, or None if it was forgotten."""
    now, derived = times.now(), finding.record(tx, address)
    signals = [memory.signals(now) for memory in behind(tx, address)]
    if not signals:
        return None
    weight = derived.weight if isinstance(derived, RelationRow) else 1.0
    return strength.explained(
        strength.pooled(signals) if derived else signals[0], now, half_life_days, weight
    )


def behind(tx: Transaction, address: str) -> list[Memory]:
    """Return the record at an address or, for an entity or relation, its evidence."""
    if derived := finding.record(tx, address):
        return evidence_of(tx, derived)
    return list(memories.by_id(tx, [lookup.owner_at(tx, address).id]).values())


def evidence_of(tx: Transaction, derived: EntityRow | RelationRow) -> list[Memory]:
    """Return the latest records that name an entity or state a relation, oldest first."""
    if isinstance(derived, EntityRow):
        rows = entities.mentioning(tx, derived.id, filters.EVERYTHING, _MAX_EVIDENCE)
        owners = {row["owner_id"] for row in rows}
    else:
        owners = {claim.owner_id for claim in claims.of_relation(tx, derived.id, _MAX_EVIDENCE)}
    return sorted(memories.by_id(tx, owners - {None}).values(), key=lambda memory: (memory.at, memory.key))
