"""Finding the source or fact that an address names."""

from typing import NamedTuple

from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.limits import LABEL_BYTES, check_text
from memex.domain.names import Address, fact_address, source_address
from memex.storage.database import Transaction
from memex.storage.graph import relations
from memex.storage.records import archive, facts, passages, sources
from memex.storage.records.facts import FactRow
from memex.storage.records.sources import RevisionRow, SourceRow

Owner = SourceRow | FactRow


class Place(NamedTuple):
    """A revision of a source, and perhaps one passage of it."""

    source: SourceRow
    revision: RevisionRow
    ordinal: int | None


def resolve(tx: Transaction, text: str) -> Place | FactRow:
    """Return what `text` names. It is an address, a record's id, or the uri of exactly one source."""
    text = check_text("the address", text, LABEL_BYTES).strip()
    address = Address.parse(text) if Address.is_meant(text) else _address_named(tx, text)
    found = facts.get(tx, address.id) if address.kind == "fact" else _place(tx, address)
    if found is None and (address.kind == "entity" or relations.by_id(tx, [address.id])):
        raise InvalidInputError(f"{address} is derived from stored text; name its evidence instead")
    if found is None:
        raise NotFoundError(
            f"nothing is at {address} in this knowledge base; search or ls to find an address"
        )
    return found


def owner_at(tx: Transaction, text: str) -> Owner:
    """Return the fact that `text` names, or the source of which it names any part."""
    found = resolve(tx, text)
    return found.source if isinstance(found, Place) else found


def by_id(tx: Transaction, record_id: str) -> Owner | None:
    return sources.get(tx, record_id) or facts.get(tx, record_id)


def source_at(tx: Transaction, text: str) -> SourceRow:
    """Return the source that `text` names, for revising it. A fact is refused."""
    owner = owner_at(tx, text)
    if isinstance(owner, FactRow):
        raise InvalidInputError("a fact is replaced, not revised; remember the new one with supersedes")
    return owner


def address_of(owner: Owner) -> str:
    return fact_address(owner.id) if isinstance(owner, FactRow) else source_address(owner.id)


def duplicates_of(tx: Transaction, owner: Owner) -> list[Owner]:
    """Return the records that were merged into this one."""
    table = "facts" if isinstance(owner, FactRow) else "sources"
    return [owner_at(tx, record_id) for record_id in archive.merged_into(tx, table, owner.id)]


def forgotten_because(tx: Transaction, reason: str) -> list[Owner]:
    """Return the records that were forgotten for this reason, and still have their text."""
    sql = "SELECT id FROM {} WHERE forget_reason = :reason AND redacted = 0 ORDER BY id"
    ids = [found for table in ("sources", "facts") for found in tx.column(sql.format(table), reason=reason)]
    return [owner_at(tx, record_id) for record_id in ids]


def superseded_by(tx: Transaction, fact_id: str) -> list[Owner]:
    sql = "SELECT id FROM {} WHERE superseded_by = :id ORDER BY id"
    ids = [found for table in ("sources", "facts") for found in tx.column(sql.format(table), id=fact_id)]
    return [owner_at(tx, record_id) for record_id in ids]


def duplicates_of_deleted(tx: Transaction, record_id: str) -> list[Owner]:
    """Return the records that are still merged into one that is gone."""
    ids = (found for table in ("sources", "facts") for found in archive.merged_into(tx, table, record_id))
    return [owner_at(tx, duplicate_id) for duplicate_id in ids]


def merged_in_a_circle(tx: Transaction, owner: Owner) -> list[Owner]:
    """Return the records whose merges lead round to this one again. Two devices can make such a circle."""
    chain, following = {owner.id: owner}, owner.merged_into
    while following and following not in chain and (survivor := by_id(tx, following)):
        chain[following], following = survivor, survivor.merged_into
    return list(chain.values()) if following == owner.id else []


def change(tx: Transaction, owner: Owner, **values: object) -> None:
    (facts if isinstance(owner, FactRow) else sources).change(tx, owner.id, **values)


def _address_named(tx: Transaction, name: str) -> Address:
    """Return the address for an id or uri. A forgotten source counts only if no other has the uri."""
    if facts.get(tx, name):
        return Address("fact", name)
    named = tx.rows(
        "SELECT id, forgotten_at FROM sources WHERE id = :name OR uri = :name ORDER BY id", name=name
    )
    candidates = [row["id"] for row in named if row["forgotten_at"] is None] or [
        row["id"] for row in named[-1:]
    ]
    if not candidates:
        raise NotFoundError(
            f"{name[:80]!r} is no address, id or source uri here; search or ls to find an address"
        )
    if len(candidates) > 1:
        listed = ", ".join(map(source_address, candidates[:5]))
        raise InvalidInputError(f"{len(candidates)} sources have the uri {name!r}; name one: {listed}")
    return Address("source", candidates[0])


def _place(tx: Transaction, address: Address) -> Place | None:
    if address.kind in ("source", "page"):
        source = sources.get(tx, address.id)
        return Place(source, sources.latest_revision(tx, source), None) if source else None
    revision = sources.revision(tx, address.id)
    source = sources.get(tx, revision.source_id) if revision else None
    if not revision or not source:
        return None
    has_passages = address.passage is not None and source.forgotten_at is None
    if has_passages and not 1 <= (address.passage or 0) <= len(passages.keys_of_revision(tx, revision.id)):
        return None
    return Place(source, revision, address.passage)
