"""Gives a version to each change that was made here, and decides which of two versions wins.

Every part of a unit has its own version, so two devices that change different parts both keep their change.
A part counts as changed when its value differs from the one that was last agreed. So what was received is not
sent on, and no clock decides what is sent.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from memex.domain import times
from memex.domain.names import digest, is_within
from memex.storage.database import Row, Transaction
from memex.storage.sync import ledger, record_parts
from memex.storage.sync.ledger import TEXT_UNIT, Holding
from memex.storage.sync.record_parts import AUDIT, CURRENT, ERASURES, PLACE, TEXT, Parts, kind_of
from memex.sync import graph_decisions

BATCH_SIZE = 500


class Version(NamedTuple):
    """The higher one wins. Any version of an erased record beats all from before its erasure.

    `moment` is the time of the change, or else just after that of the version which it replaces. So a change
    beats all that its device had seen, however wrong the clocks, and they only decide between two changes of
    which neither knew the other.
    """

    is_erased: int
    moment: int
    device: str


class Agreed(NamedTuple):
    """A hash of a part's value, with the version of that value."""

    value_hash: str
    version: Version


def hash_of(value: object) -> str:
    return "" if value is None else digest(json.dumps(value, sort_keys=True))[:12]


# It stands for a value that arrived without its version.
LOWEST = Version(0, 0, "")
UNKNOWN = Agreed(hash_of(None), LOWEST)
Agreements = dict[str, Agreed]
# The parts of a unit as a file has them, each with its value and version.
Incoming = dict[str, tuple[Any, Version]]


def load(tx: Transaction, unit_ids: Collection[str]) -> dict[str, Agreements]:
    return {
        unit_id: {name: Agreed(stored[0], Version(*stored[1:])) for name, stored in parts.items()}
        for unit_id, parts in ledger.versions(tx, unit_ids).items()
    }


def save(tx: Transaction, by_unit: Mapping[str, Agreements]) -> None:
    ledger.put_versions(
        tx,
        {
            unit_id: {name: [agreed.value_hash, *agreed.version] for name, agreed in parts.items()}
            for unit_id, parts in by_unit.items()
        },
    )


class Unit(NamedTuple):
    """A unit as it is here now. `row` is that of a record, unless it was deleted."""

    owner_id: str
    parts: Parts
    is_within_folders: bool
    row: Row | None = None

    @property
    def is_erased(self) -> bool:
        return any(kind_of(name) == ERASURES for name in self.parts)


class Device(NamedTuple):
    """This device. If it has `folders`, it syncs nothing else."""

    id: str
    folders: tuple[str, ...]

    def read_units(self, tx: Transaction, owner_ids: Collection[str]) -> dict[str, Unit]:
        """Return the units of these records, claims and entities."""
        rows, parts = record_parts.read(tx, owner_ids)
        for record_id, name, value in graph_decisions.parts_of_records(tx, rows.keys()):
            parts[record_id][name] = value
        units = {}
        for record_id, found in parts.items():
            row = rows.get(record_id)
            is_within_folders = is_within(row["folder"], self.folders) if row else not self.folders
            units[record_id] = Unit(record_id, found, is_within_folders, row)
        others = set(owner_ids) - units.keys()
        return units | {
            found[0]: Unit(*found[1:]) for found in graph_decisions.units(tx, others, self.folders)
        }

    def stamp_changes(self, tx: Transaction) -> bool:
        """Give versions to a batch of what has changed, and queue it. Return whether there may be more."""
        changed = ledger.take_changes(tx, BATCH_SIZE)
        if changed:
            self.stamp(tx, self.read_units(tx, changed))
        return len(changed) == BATCH_SIZE

    def stamp(self, tx: Transaction, units: Mapping[str, Unit]) -> None:
        """Give a version to each part of these units that differs from what was agreed, and queue them."""
        known, changed, holdings, moved, erased = load(tx, units), {}, [], [], []
        for unit_id, unit in units.items():
            agreed = known.get(unit_id, {})
            if not is_synced(unit, agreed) or not (names := _changed_parts(unit, agreed)):
                continue
            if not agreed and names == [graph_decisions.NAME]:  # Nothing was decided about that entity.
                continue
            changed[unit_id] = self._with_new_versions(unit, agreed, names)
            holdings.append(Holding(unit_id, unit.owner_id))
            holdings += [Holding(name, unit_id) for name in names if name.startswith(TEXT_UNIT)]
            if PLACE in names and agreed:
                moved.append(unit_id)
            if any(kind_of(name) == ERASURES for name in names):
                erased.append(unit_id)
        save(tx, changed)
        ledger.queue(tx, holdings)
        follow_moves_and_erasures(tx, moved, erased)

    def queue_written_by(self, tx: Transaction, device_ids: Collection[str]) -> None:
        """Queue what these devices wrote, as it is here, since their files may be lost."""
        ledger.note_everything(tx)
        while ids := ledger.take_changes(tx, BATCH_SIZE):
            self.stamp(tx, units := self.read_units(tx, ids))
            for unit_id, agreed in load(tx, units).items():
                if names := [name for name, known in agreed.items() if known.version.device in device_ids]:
                    texts = [Holding(name, unit_id) for name in names if name.startswith(TEXT_UNIT)]
                    ledger.queue(tx, [Holding(unit_id, units[unit_id].owner_id), *texts])

    def _with_new_versions(self, unit: Unit, agreed: Agreements, names: list[str]) -> Agreements:
        lines = (value["at"] for name, value in unit.parts.items() if kind_of(name) == AUDIT)
        changed_at = max(lines, default=None) or times.now()
        last_text = max(
            (old.version.moment for name, old in agreed.items() if name.startswith(TEXT)), default=0
        )
        result, is_erased = kept_after_erasure(unit, agreed), int(unit.is_erased)
        for name in names:
            value, earliest = unit.parts.get(name), agreed.get(name, UNKNOWN).version.moment + 1
            if name.startswith(TEXT):  # These versions put the revisions in order.
                last_text = max(unit.parts[name], last_text + 1)
                version = Version(0, last_text, self.id)
            elif name == CURRENT and value and TEXT + value.get("revision_id", "") in names:
                written_at = unit.parts[TEXT + value["revision_id"]]
                version = Version(is_erased, max(written_at, earliest), self.id)
            else:
                version = Version(is_erased, max(changed_at, earliest), self.id)
            result[name] = Agreed(hash_of(value), version)
        return result


def is_synced(unit: Unit, agreed: Agreements) -> bool:
    """True if a unit is within the folders, or is the erasure of what once was."""
    return unit.is_within_folders or (unit.is_erased and bool(agreed))


def kept_after_erasure(unit: Unit, agreed: Agreements) -> Agreements:
    """Return the agreements, without those on the parts that a deleted record no longer has."""
    is_deleted = unit.is_erased and not unit.row
    return {
        name: old for name, old in agreed.items() if not is_deleted or record_parts.outlives_its_record(name)
    }


def follow_moves_and_erasures(tx: Transaction, moved: Collection[str], erased: Collection[str]) -> None:
    """Have this device's files follow its records.

    A moved record's text is sent again, for a device that syncs its new folder and skipped the old one.
    """
    if moved:
        ledger.queue_held_texts(tx, moved)
    if erased:
        ledger.outdate_files_with(tx, erased)


def _changed_parts(unit: Unit, agreed: Agreements) -> list[str]:
    """Return the names of the parts that need a new version. After an erasure, nearly all do."""
    is_erased, names = unit.is_erased, []
    for name in {**unit.parts, **kept_after_erasure(unit, agreed)}:
        old = agreed.get(name, UNKNOWN)
        if name.startswith(TEXT):
            is_changed = name not in agreed
        else:
            is_stale = is_erased and not old.version.is_erased and kind_of(name) != AUDIT
            is_changed = is_stale or old.value_hash != hash_of(unit.parts.get(name))
        if is_changed:
            names.append(name)
    return names


def for_sending(unit: Unit, agreed: Agreements) -> dict[str, list[Any]]:
    """Return each part's value, followed by its version."""
    return {name: [unit.parts.get(name), *known.version] for name, known in agreed.items()}
