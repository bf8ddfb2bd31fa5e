"""Finds the entity or relation that a caller names."""

from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import Address, id_in
from memex.graph import naming
from memex.storage import entities, relations
from memex.storage.database import Transaction
from memex.storage.entities import EntityRow
from memex.storage.relations import RelationRow


def entity(tx: Transaction, reference: str) -> EntityRow:
    """Return the canonical entity with this address, id, name or alias."""
    found = list(entities.by_id(tx, {row.canonical_id for row in _entities_named(tx, reference)}).values())
    return _require_one(reference, [row for row in found if row.retired_at is None] or found)


def merged_entity(tx: Transaction, reference: str) -> EntityRow:
    """Return the named entity itself, and not the one that it was merged into."""
    rows = _entities_named(tx, reference)
    if merged := [row for row in rows if row.merged_into]:
        return _require_one(reference, merged)
    members = [member.name for row in rows for member in entities.members(tx, row.id) if member.merged_into]
    choices = f"; name one that was: {', '.join(members[:10])}" if members else ""
    raise InvalidInputError(f"{rows[0].name} was not merged into anything{choices}")


def record(tx: Transaction, address: str) -> EntityRow | RelationRow | None:
    """Return the entity or relation at an address or id, or None if it names something else."""
    text = limits.check_text("the address", address, limits.LABEL_BYTES).strip()
    kind, record_id = Address.parse(text)[:2] if Address.is_meant(text) else (None, text)
    if kind == "entity" or (kind is None and entities.by_id(tx, [record_id])):
        return entity(tx, record_id)
    return relations.by_id(tx, [record_id]).get(record_id) if kind in ("fact", None) else None


def _entities_named(tx: Transaction, reference: str) -> list[EntityRow]:
    """Return the entities with this id or name. If there are none, the error suggests close names."""
    text = limits.check_text("the entity", reference, limits.LABEL_BYTES).strip()
    key = naming.key_of(text)
    rows = list(entities.by_id(tx, [id_in(text)]).values()) or entities.named(tx, [key]).get(key)
    if rows:
        return rows
    beside = entities.keys_beside(tx, key)
    close = entities.named(
        tx, [other for other in beside if other.startswith(key) or naming.may_be_alike(key, other)]
    )
    names = " or ".join(rows[0].name for rows in close.values())
    hint = f"did you mean {names}?" if names else "see: memex entities"
    raise NotFoundError(f"there is no entity {text[:80]!r}; {hint}")


def _require_one(reference: str, rows: list[EntityRow]) -> EntityRow:
    if len(rows) > 1:
        listed = ", ".join(f"{row.id} ({row.type})" for row in rows[:5])
        raise InvalidInputError(f"{len(rows)} entities are called {reference!r}; give one's id: {listed}")
    return rows[0]
