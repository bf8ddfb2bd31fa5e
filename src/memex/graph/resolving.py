"""Resolves names to entities: by key, then by close spelling. Doubtful pairs are left for review."""

from collections.abc import Iterable

from memex.domain import times
from memex.domain.names import new_id
from memex.graph import naming
from memex.graph.assertions import Thing
from memex.storage import entities
from memex.storage.database import Transaction
from memex.storage.entities import EntityRow


def compatible(one: Thing | EntityRow, other: EntityRow) -> bool:
    """True if two things of one name may be the same.

    Only stated types keep them apart, as with Mercury the planet and Mercury the company.
    """
    stated = one.stated if isinstance(one, Thing) else one.type_stated
    return not (stated and other.type_stated) or _types_agree(one.type, other.type)


def _types_agree(one: str, other: str) -> bool:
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
        key = naming.key_of(thing.name)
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
            if row.type == "event" or len(row.name) > naming.LONGEST_NAME // 3:
                continue
            beside = {
                other for other in entities.keys_beside(self._tx, key) if naming.may_be_alike(key, other)
            }
            older = [
                other
                for rows in (entities.named(self._tx, beside) if beside else {}).values()
                for other in rows
            ]
            for other in older:
                if other.id > row.id or other.retired_at or not compatible(row, other):
                    continue
                verdict = naming.likeness(row.name, other.name)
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
        )
        self._named.setdefault(key, []).append(row)
        self.created[entity_id] = key, row
        return row
