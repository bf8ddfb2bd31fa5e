"""Merges one file of another device into the knowledge base, in one transaction.

Erasures come first. New texts are then copied as an import copies them, and each part takes the higher of its
two versions. Files may come in any order and any number of times: whatever refers to something that is not
here yet is left out, and the file is merged again later.
"""

import io
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from memex.domain.names import USER, Actor, is_within
from memex.graph import edits
from memex.graph.extraction import Observation
from memex.ingest import cutting, export_format, placement, removal, scoping, writer
from memex.ingest.export_merge import Copier
from memex.storage import scopes
from memex.storage.database import Database, Row, Transaction
from memex.storage.operations import audit, transfer
from memex.storage.records import archive, erasures, folders, links, lookup, passages, sources
from memex.storage.records.erasures import Erasure
from memex.storage.records.lookup import Owner
from memex.storage.records.sources import SourceRow
from memex.storage.sync import ledger, record_parts
from memex.storage.sync.ledger import CLAIM_UNIT, ENTITY_UNIT, TEXT_UNIT
from memex.storage.sync.record_parts import (
    ARCHIVED,
    AUDIT,
    CHILDREN,
    CONTENT,
    CURRENT,
    DATES,
    ERASURES,
    FORGOTTEN,
    IDENTITIES,
    PLACE,
    REVIEWS,
    SCOPE,
    TEXT,
    kind_of,
)
from memex.sync import clashes, graph_decisions, versions
from memex.sync.clashes import ACTOR
from memex.sync.directory import Contents
from memex.sync.versions import LOWEST, UNKNOWN, Agreed, Agreements, Device, Incoming, Unit, Version, hash_of

# Marks the audit lines of an erasure that is only repeated here, since the first one's lines travel.
_REPEATING = Actor("repeated by sync", USER)
# The tables that a file's export has. All other rows travel as parts.
TEXT_TABLES = ("sources", "turns", "revisions", "facts", "passages")
_NUMBERS_ASIDE = 10**9


class Receiver:
    """Merges one file. Afterwards `changed` has the records that it changed, and `erased` those that went.

    `is_whole` is False if the file must be merged again. With `has_all_files`, nothing is missing that any
    device has written, so what still clashes was done on two devices at once, and is settled.
    """

    def __init__(self, db: Database, device: Device, has_all_files: bool) -> None:
        self._db, self._device, self._has_all_files = db, device, has_all_files
        self.changed, self.erased, self.is_whole = set[str](), set[str](), True
        self.has_changed_the_graph = False
        self._batch = writer.WriteBatch()
        self._forgotten: dict[bool, list[str]] = {True: [], False: []}

    def merge(self, tx: Transaction, contents: Contents) -> None:
        self._tx, self._settler = tx, clashes.Settler(tx, self._has_all_files)
        incoming = {
            unit_id: {name: (part[0], Version(*part[1:])) for name, part in parts.items()}
            for unit_id, parts in contents.units.items()
        }
        of_graph = {unit_id for unit_id in incoming if unit_id.startswith((CLAIM_UNIT, ENTITY_UNIT))}
        records = self._wanted({unit_id: incoming[unit_id] for unit_id in incoming.keys() - of_graph})
        self._erase(records)
        copied = self._copy_texts(contents, records)
        units, agreed = self._device.read_units(tx, records), versions.load(tx, records)
        applied, crossed = {}, []
        for record_id in sorted(records):
            unit = units.get(record_id) or Unit(record_id, {}, True)
            known = agreed[record_id] = agreed.get(record_id, {})
            if clashes.edit_crosses_archiving(known, records[record_id], self._device.id):
                crossed.append(record_id)
            applied[record_id] = self._apply_parts(unit, records[record_id], known)
        self._follow_all(units, applied, agreed, copied)
        for record_id in crossed:
            self._settler.uncover_edit(record_id)
        self.is_whole &= not self._settler.has_put_off
        for unit_id in sorted(of_graph):
            self._merge_graph_unit(unit_id, incoming[unit_id])

    def note_forgotten(self) -> None:
        """Tell the backups what was forgotten and brought back, once the transaction has committed."""
        for is_forgotten, record_ids in self._forgotten.items():
            if record_ids:
                self._db.note_forgotten(record_ids, undo=not is_forgotten)

    def _wanted(self, records: dict[str, Incoming]) -> dict[str, Incoming]:
        """Return the records that this device syncs, after giving versions to its own changes of them."""
        tx = self._tx
        units, known = self._device.read_units(tx, records), versions.load(tx, records)
        # A record may be on both sides before their first sync, as after an import. What is equal is agreed.
        equal = {
            record_id: {
                name: Agreed(hash_of(value), version)
                for name, (value, version) in records[record_id].items()
                if value is not None and value == unit.parts.get(name)
            }
            for record_id, unit in units.items()
            if record_id not in known and unit.is_within_folders
        }
        versions.save(tx, equal)
        self._device.stamp(tx, units)

        def is_wanted(record_id: str, parts: Incoming) -> bool:
            unit = units.get(record_id)
            if not self._device.folders or (unit and _erasures_in(parts)):
                return True
            if unit:
                return versions.is_synced(unit, known.get(record_id, {}))
            return PLACE in parts and is_within(parts[PLACE][0]["folder"], self._device.folders)

        return {
            record_id: parts
            for record_id, parts in records.items()
            # An erasure is kept even for a record that is not here, since that may still arrive.
            if is_wanted(record_id, parts) or (PLACE not in parts and _erasures_in(parts))
        }

    def _erase(self, records: Mapping[str, Incoming]) -> None:
        """Erase what was erased there.

        Of the records that go with it, such as a copy of its text, each device erases only those that it
        wrote. Another device may have written one since, on purpose.
        """
        tx = self._tx
        told = {erasure for parts in records.values() for erasure in _erasures_in(parts)}
        if not (new := removal.not_yet_erased(tx, told)):
            return
        while self._device.stamp_changes(tx):
            pass

        def is_own(record: Owner) -> bool:
            has_text = any(held.unit.startswith(TEXT_UNIT) for held in ledger.held_for(tx, [record.id]))
            return has_text or not ledger.versions(tx, [record.id])

        self.erased = set(removal.apply_erasures(tx, new, _REPEATING, is_final=True, may_follow=is_own))
        named = {erasure.record_id for erasure in new}
        audit.relabel(tx, _REPEATING.channel, ACTOR.channel, drop_for=named)
        ledger.outdate_files_with(tx, named | self.erased)
        self._forgotten[True] += self.erased

    def _copy_texts(self, contents: Contents, records: Mapping[str, Incoming]) -> set[str]:
        """Copy the records and revisions that are new here, and return the ids of those records."""
        tx, units = self._tx, self._device.read_units(self._tx, records)

        def takes_texts(record_id: str) -> bool:
            unit, parts = units.get(record_id), records[record_id]
            if not (unit and unit.is_erased):
                return True
            # The text of a redacted record is blank, and only that may be copied into one.
            return PLACE in parts and bool(_erasures_in(parts)) and not _is_deleted(unit)

        takers, held = (
            set(filter(takes_texts, records)),
            {name for unit in units.values() for name in unit.parts},
        )
        texts = {
            text_id: record_id
            for text_id, record_id in contents.texts.items()
            if record_id in takers and TEXT + text_id not in held
        }
        if not texts:
            return set()
        reader = export_format.Reader(io.BytesIO(contents.export), "its export")
        with transfer.staged(reader.version, reader.rows(), None) as theirs:
            wanted = {*texts, *texts.values()}
            left_out = {*contents.texts, *contents.texts.values()} - wanted
            continued = [record_id for record_id in texts.values() if record_id in units]
            record_parts.set_numbers_aside(theirs, continued, _NUMBERS_ASIDE)
            copier = Copier(theirs, tx, {left: left for left in left_out})
            copier.copy(TEXT_TABLES, ACTOR)
            record_parts.stand_in_for_current(tx, set(texts.values()))
            copier.queue_jobs(reader.unextracted, ACTOR.channel)
        return set(texts.values())

    def _apply_parts(self, unit: Unit, parts: Incoming, agreed: Agreements) -> dict[str, Any]:
        """Apply the parts that have a higher version, and return the former values of those that changed."""
        former, is_erased_there = {}, bool(_erasures_in(parts))
        winners = [
            name for name, (_, version) in parts.items() if version > agreed.get(name, UNKNOWN).version
        ]
        # A revision's dates depend on which one is current, and the rest on whether it is forgotten.
        winners.sort(key=lambda name: name not in (CURRENT, FORGOTTEN))
        lacks_current, is_closed = False, _is_deleted(unit) or (unit.is_erased and not is_erased_there)
        for name in winners:
            value, version = parts[name]
            if not record_parts.outlives_its_record(name):
                if is_closed:
                    continue
                if not unit.row or (lacks_current and name.startswith(DATES)):
                    self.is_whole = False
                    continue
            elif not (unit.parts or is_erased_there):
                continue
            old = unit.parts.get(name)
            if old == value or self._write(unit, name, old, value):
                agreed[name] = Agreed(hash_of(value), version)
                if old != value:
                    former[name] = old
                    unit.parts[name] = value
            else:
                self.is_whole, lacks_current = False, lacks_current or name == CURRENT
        return former

    def _write(self, unit: Unit, name: str, old: Any, new: Any) -> bool:
        """Give one part its new value. Return False if that needs something which is not here."""
        tx, kind, row = self._tx, kind_of(name), unit.row or {}
        if name.startswith(TEXT):
            return False
        if kind in (graph_decisions.PARDON, graph_decisions.VERDICT):
            return graph_decisions.apply_to_record(tx, name, old, new)
        export_format.check_values(record_parts.table_of(name, row), new or {})
        if name.startswith(DATES):
            return record_parts.write_dates(tx, row, name, new)
        if name == CONTENT:  # Its passages are cut again, like those of any text that has none.
            writer.remove_passages(tx, row["id"])
            record_parts.write_content(tx, row, new)
            return True
        if kind == IDENTITIES and new and (twin := sources.with_identity(tx, new["hash"])):
            if self._has_all_files:
                placement.share_identity(tx, new["hash"], ACTOR, twin, lookup.source_at(tx, row["id"]))
            return self._has_all_files
        if kind in CHILDREN:
            return record_parts.write_child(tx, kind, old, new)
        if name == CURRENT and new and "revision_id" in new:
            if not record_parts.has_revision(tx, new["revision_id"]):
                return False
        elif name == ARCHIVED and not new:
            archive.restore(tx, [row["id"]])
        elif name == SCOPE:  # It follows from the folder, once the scope is known here.
            scoping.follow_folders(tx, scopes.with_ids([row["id"]]), [new["scope"]] if new else [])
            return True
        record_parts.write_columns(tx, row, name, new)
        return True

    def _follow_all(
        self,
        units: Mapping[str, Unit],
        applied: Mapping[str, dict[str, Any]],
        agreed: dict[str, Agreements],
        copied: Collection[str],
    ) -> None:
        """Bring all that is derived from the changed records up to date, and store what is now agreed."""
        tx = self._tx
        self.changed = {*copied, *(record_id for record_id, former in applied.items() if former)}
        live = [units[record_id] for record_id in sorted(self.changed) if record_id in units]
        live = [unit for unit in live if unit.row]
        texts = [name.removeprefix(TEXT) for unit in live for name in unit.parts if name.startswith(TEXT)]
        searched = record_parts.with_passages(tx, texts)
        for unit in live:
            self._follow(
                unit, applied[unit.owner_id], agreed[unit.owner_id], unit.owner_id in copied, searched
            )
        self._batch.store_passages(tx)
        self._batch.enqueue(tx, ACTOR.channel, with_llm=False)
        moved = [record_id for record_id, former in applied.items() if former.get(PLACE)]
        placement.follow_moves(tx, moved)
        versions.follow_moves_and_erasures(tx, moved, ())
        self._follow_scopes(live)
        now = self._device.read_units(tx, applied)
        for record_id, unit in now.items():
            agreed[record_id] = versions.kept_after_erasure(unit, agreed[record_id])
            if record_id in copied:  # What came with its rows is no change of this device's.
                unknown = {name: value for name, value in unit.parts.items() if name not in agreed[record_id]}
                agreed[record_id] |= {name: Agreed(hash_of(value), LOWEST) for name, value in unknown.items()}
        versions.save(tx, agreed)
        for record_id, unit in now.items():
            self._settler.settle(unit, agreed[record_id])
        ledger.note_changes(tx, applied)
        if deleted := dict(_deleted_entities(now.values())):
            graph_decisions.delete_entities(tx, deleted)
            self.is_whole &= self._has_all_files

    def _follow(
        self, unit: Unit, former: Mapping[str, Any], agreed: Agreements, is_copied: bool, searched: set[str]
    ) -> None:
        """Update one record's revisions, passages and graph. `searched` has the texts that have passages."""
        tx, record = self._tx, lookup.owner_at(self._tx, unit.owner_id)
        address = lookup.address_of(record)
        texts = [name.removeprefix(TEXT) for name in unit.parts if name.startswith(TEXT)]
        if isinstance(record, SourceRow):
            self._order_revisions(record, texts, agreed)
            if former.get(PLACE):
                folders.move_source(tx, record, record.folder)
            if former.get(CURRENT) and former[CURRENT]["revision_id"] != record.revision_id:
                links.remove_for_text(tx, address, revised=True)
        if FORGOTTEN in former:
            self._forgotten[record.forgotten_at is not None].append(record.id)
        if record.forgotten_at is not None:
            if FORGOTTEN in former or searched.intersection(texts):
                removal.remove_from_search(tx, record)
        else:
            if missing := set(texts) - searched:
                rows = cutting.cut_again(tx, record)
                self._batch.add_passages(row for row in rows if (row.revision_id or row.fact_id) in missing)
            self._observe_again(record, unit, former)
            if not is_copied or len(texts) > 1:
                edits.follow_owner(tx, record.id)
        survivors = (record.merged_into, (former.get(ARCHIVED) or {}).get("merged_into"))
        archive.recount(tx, [*filter(None, survivors), *([record.id] if is_copied else [])])
        for name, old in former.items():
            if kind_of(name) == REVIEWS and any(
                row and row["declined_at"] for row in (old, unit.parts[name])
            ):
                graph_decisions.follow_both_hold(tx, old or unit.parts[name])

    def _order_revisions(self, source: SourceRow, revision_ids: list[str], agreed: Agreements) -> None:
        """Number the revisions as every device does."""
        tx = self._tx
        revision_ids.sort(
            key=lambda revision_id: (agreed.get(TEXT + revision_id, UNKNOWN).version, revision_id)
        )
        record_parts.renumber(tx, source.id, revision_ids)
        if len(revision_ids) > 1:
            scopes.assign_passages(tx, passages.keys_of_owner(tx, source.id), source.scope)

    def _observe_again(self, record: Owner, unit: Unit, former: Mapping[str, Any]) -> None:
        """Count each repeat that was made elsewhere, since it may strengthen or revive a relation."""
        lines = {name: row for name, row in unit.parts.items() if kind_of(name) == AUDIT and row}
        repeats = {name: row for name, row in lines.items() if row["action"] == "observe"}
        new = sorted((repeats[name] for name in repeats.keys() & former.keys()), key=lambda row: row["id"])
        if not new:
            return
        if record.observations <= len(repeats):  # Two devices have each counted only their own.
            lookup.change(self._tx, record, observations=len(repeats) + 1)
        if isinstance(record, SourceRow):
            keys = passages.keys_of_revision(self._tx, record.revision_id)
            revision = sources.latest_revision(self._tx, record)
            is_undated = revision.at == revision.created_at
        else:
            keys, is_undated = (
                passages.keys_of_owner(self._tx, record.id),
                record.valid_from == record.created_at,
            )
        for number, line in enumerate(new, len(repeats) - len(new) + 2):
            is_news = is_undated and line["trust"] >= record.trust
            self._batch.add_repeat(keys, Observation(number, line["at"] if is_news else None))

    def _follow_scopes(self, units: Collection[Unit]) -> None:
        """Put the records in the scopes of their folders, which may be new to one of the two devices."""
        if scopes.exist(self._tx):
            scoping.follow_folders(self._tx, scopes.with_ids([unit.owner_id for unit in units]))
            for scope in {unit.row["scope"] for unit in units if unit.row and unit.row["scope"]}:
                scoping.follow_folders(self._tx, scopes.not_yet_in(scope))

    def _merge_graph_unit(self, unit_id: str, parts: Incoming) -> None:
        """Merge a claim, or the decisions about an entity.

        The graph here may have other names and dates, so what is agreed is the value that results here.
        """
        tx, owner_id = self._tx, local_id(self._tx, unit_id, parts)
        if not owner_id or not self._is_graph_unit_wanted(unit_id, owner_id, parts):
            self.is_whole = False
            return
        self._device.stamp(tx, self._device.read_units(tx, [owner_id]))
        agreed, taken = versions.load(tx, [unit_id]).get(unit_id, {}), {}
        for name, (value, version) in parts.items():
            if version <= agreed.get(name, UNKNOWN).version:
                continue
            if name == graph_decisions.CLAIM:
                is_applied = graph_decisions.apply_claim(tx, owner_id, value)
            else:
                is_applied = graph_decisions.apply_to_entity(tx, owner_id, name, value, ACTOR)
            if is_applied:
                taken[name], self.has_changed_the_graph = version, True
            self.is_whole &= is_applied
        if unit := self._device.read_units(tx, [owner_id]).get(unit_id):
            agreed |= {
                name: Agreed(hash_of(unit.parts.get(name)), version) for name, version in taken.items()
            }
            versions.save(tx, {unit_id: agreed})

    def _is_graph_unit_wanted(self, unit_id: str, owner_id: str, parts: Incoming) -> bool:
        if unit_id.startswith(CLAIM_UNIT):
            return is_within(parts[graph_decisions.CLAIM][0]["folder"], self._device.folders)
        return all(unit.is_within_folders for unit in self._device.read_units(self._tx, [owner_id]).values())


def local_id(tx: Transaction, unit_id: str, parts: Mapping[str, Any]) -> str | None:
    """Return the id that a unit's record, claim or entity has here. An entity that is not here has none."""
    if not unit_id.startswith(ENTITY_UNIT):
        return unit_id.removeprefix(CLAIM_UNIT)
    entity = graph_decisions.find_entity(tx, parts[graph_decisions.NAME][0])
    return entity.id if entity else None


def _erasures_in(parts: Incoming) -> list[Erasure]:
    return [Erasure(**row) for name, (row, _) in parts.items() if kind_of(name) == ERASURES and row]


def _erasure_rows(unit: Unit) -> Iterator[Row]:
    return (row for name, row in unit.parts.items() if kind_of(name) == ERASURES and row)


def _is_deleted(unit: Unit) -> bool:
    return any(row["action"] == erasures.DELETE for row in _erasure_rows(unit))


def _deleted_entities(units: Collection[Unit]) -> Iterator[tuple[str, int]]:
    """Yield the hash of each entity that was deleted, with the time."""
    for row in (row for unit in units if not unit.row for row in _erasure_rows(unit)):
        if row["hash"].startswith(erasures.ENTITY_HASH):
            yield row["hash"], row["at"]
