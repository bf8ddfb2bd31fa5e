"""Resolves names to entities: those in a text, and those that a caller types.

A name in a text is matched by key, then by close spelling. Doubtful pairs are left for review.
"""

from collections.abc import Iterable

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import Address, id_in, new_id
from memex.language import entity_names
from memex.language.predicates import Thing
from memex.storage.database import Transaction
from memex.storage.graph import entities, relations
from memex.storage.graph.entities import EntityRow
from memex.storage.graph.relations import RelationRow

# On each side of a mistyped name, in the order of keys.
_KEYS_COMPARED = 200
_MIN_LIKENESS = 0.6


def compatible(one: Thing | EntityRow, other: EntityRow) -> bool:
    """True if two things of one name may be the same.

    Only stated types keep them apart, as with Mercury the planet and Mercury the company. So do scopes.
    """
    if isinstance(one, EntityRow) and one.scope != other.scope:
        return False
    stated = one.stated if isinstance(one, Thing) else one.type_stated
    return not (stated and other.type_stated) or _types_agree(one.type, other.type)


def _types_agree(one: str, other: str) -> bool:
    """A project of one's own and a tool are often told of in the same words, so those two agree."""
    return one == other or {one, other} == {"project", "tool"}


class Resolver:
    """Resolves the names of one batch with one look-up, and writes the new entities together."""

    def __init__(self, tx: Transaction, keys: Iterable[str]) -> None:
        self._tx, self._now = tx, times.now()
        self._named = entities.named(tx, set(keys))
        self.created: dict[str, tuple[str, EntityRow]] = {}
        self.updated: set[str] = set()
        # The entities that turned out to be people, or not to be.
        self.retyped: set[str] = set()

    def known(self, key: str) -> EntityRow | None:
        """Return the entity with this key, for a passage that merely contains the words.

        Returns None if it is retired, or if several entities share the key.
        """
        if not (rows := self._named.get(key)) or rows[0].retired_at is not None:
            return None
        return rows[0] if all(row.canonical_id == rows[0].canonical_id for row in rows) else None

    def resolve(self, thing: Thing) -> EntityRow:
        """Return the entity for a name, creating it or improving its type and spelling as needed."""
        key = entity_names.key_of(thing.name)
        namesakes = [row for row in self._named.get(key, ()) if compatible(thing, row)]
        if not namesakes:
            return self._create(key, thing)
        row = next((row for row in namesakes if row.type == thing.type), namesakes[0])
        changes: dict[str, object] = {}
        if thing.type != "concept" and not row.type_stated and (thing.stated or row.type == "concept"):
            if (row.type == "person") != (thing.type == "person") and row.id not in self.created:
                self.retyped.add(row.id)
            row.type, row.type_stated = thing.type, int(thing.stated)
            changes |= {"type": row.type, "type_stated": row.type_stated}
        if row.name.islower() and thing.name.lower() == row.name != thing.name:
            row.name = changes["name"] = thing.name
        if row.id not in self.created:
            self.updated |= {row.id, row.canonical_id}
            if changes:
                entities.change(self._tx, row.id, **changes)
        return row

    def save(self) -> None:
        """Store the new entities, and mark the known ones as mentioned now."""
        entities.add(self._tx, list(self.created.values()))
        entities.touch(self._tx, self.updated, self._now)

    def merge_close_spellings(self, ids: Iterable[str]) -> list[tuple[str, str]]:
        """Merge each new entity into an older one that it misspells. Returns the doubtful pairs."""
        doubtful: list[tuple[str, str]] = []
        for key, row in (self.created[entity_id] for entity_id in ids if entity_id in self.created):
            if row.type == "event" or len(row.name) > entity_names.MAX_NAME_LENGTH // 3:
                continue
            beside = {
                other
                for other in entities.nearby_keys(self._tx, key)
                if entity_names.may_be_alike(key, other)
            }
            older = [
                other
                for rows in (entities.named(self._tx, beside) if beside else {}).values()
                for other in rows
            ]
            for other in older:  # Ids are in the order of creation.
                if other.id > row.id or other.retired_at or not compatible(row, other):
                    continue
                verdict = entity_names.likeness(row.name, other.name)
                if verdict == "same" and "person" in (row.type, other.type):
                    verdict = "doubtful"  # Anderson and Andersen are two people more often than a typo.
                if verdict == "same":
                    row.canonical_id, row.merged_into = other.canonical_id, other.id
                    entities.change(self._tx, row.id, canonical_id=row.canonical_id, merged_into=other.id)
                    doubtful = [pair for pair in doubtful if pair[0] != row.id]
                    break
                if verdict == "doubtful" and (
                    "concept" in (row.type, other.type) or _types_agree(row.type, other.type)
                ):
                    doubtful.append((row.id, other.canonical_id))
        return doubtful

    def _create(self, key: str, thing: Thing) -> EntityRow:
        entity_id = new_id()
        row = EntityRow(
            id=entity_id,
            canonical_id=entity_id,
            name=thing.name,
            type=thing.type,
            type_stated=int(thing.stated),
            created_at=self._now,
            updated_at=self._now,
            scope=self._tx.scope,
        )
        self._named.setdefault(key, []).append(row)
        self.created[entity_id] = key, row
        return row


def find_entity(tx: Transaction, reference: str) -> EntityRow:
    """Return the canonical entity with this address, id, name or alias."""
    found = list(entities.by_id(tx, {row.canonical_id for row in _entities_named(tx, reference)}).values())
    return _require_one(reference, [row for row in found if row.retired_at is None] or found)


def find_merged_entity(tx: Transaction, reference: str) -> EntityRow:
    """Return the named entity itself, and not the one that it was merged into."""
    rows = _entities_named(tx, reference)
    if merged := [row for row in rows if row.merged_into]:
        return _require_one(reference, merged)
    members = [member.name for row in rows for member in entities.members(tx, row.id) if member.merged_into]
    choices = f"; name one that was: {', '.join(members[:10])}" if members else ""
    raise InvalidInputError(f"{rows[0].name} was not merged into anything{choices}")


def find_record(tx: Transaction, address: str) -> EntityRow | RelationRow | None:
    """Return the entity or relation at an address or id, or None if it names something else."""
    text = limits.check_text("the address", address, limits.LABEL_BYTES).strip()
    kind, record_id = Address.parse(text)[:2] if Address.is_meant(text) else (None, text)
    if kind == "entity" or (kind is None and entities.by_id(tx, [record_id])):
        return find_entity(tx, record_id)
    return relations.by_id(tx, [record_id]).get(record_id) if kind in ("fact", None) else None


def _entities_named(tx: Transaction, reference: str) -> list[EntityRow]:
    """Return the entities with this id or name. If there are none, the error suggests close names."""
    text = limits.check_text("the entity", reference, limits.LABEL_BYTES).strip()
    key = entity_names.key_of(text)
    rows = list(entities.by_id(tx, [id_in(text)]).values()) or entities.named(tx, [key]).get(key)
    if rows:  # A name means the caller's own entity before that of a nested scope.
        return [row for row in rows if row.scope == tx.scope] or rows
    beside = entities.nearby_keys(tx, key)
    close = entities.named(
        tx, [other for other in beside if other.startswith(key) or entity_names.may_be_alike(key, other)]
    )
    names = " or ".join(rows[0].name for rows in close.values())
    hint = f"did you mean {names}?" if names else "see: memex entities"
    raise NotFoundError(f"there is no entity {text[:80]!r}; {hint}")


def similar_entities(tx: Transaction, name: str, limit: int) -> list[EntityRow]:
    """Return the canonical entities that a mistyped, partial or shared name may mean, likeliest first."""
    from rapidfuzz.distance import OSA

    key = entity_names.key_of(name)
    likeness = {
        other: max(OSA.normalized_similarity(key, other), _MIN_LIKENESS if key in other else 0)
        for other in (key, *entities.nearby_keys(tx, key, _KEYS_COMPARED))
    }
    close = sorted(
        (other for other in likeness if likeness[other] >= _MIN_LIKENESS), key=likeness.__getitem__
    )
    named = entities.named(tx, close)
    ids = dict.fromkeys(row.canonical_id for other in reversed(close) for row in named.get(other, ()))
    rows = entities.by_id(tx, ids)
    return [rows[entity_id] for entity_id in ids if rows[entity_id].retired_at is None][:limit]


def _require_one(reference: str, rows: list[EntityRow]) -> EntityRow:
    if len(rows) > 1:
        listed = ", ".join(
            f"{row.id} ({row.type}{f' in {row.scope}' if row.scope else ''})" for row in rows[:5]
        )
        raise InvalidInputError(f"{len(rows)} entities are called {reference!r}; give one's id: {listed}")
    return rows[0]
