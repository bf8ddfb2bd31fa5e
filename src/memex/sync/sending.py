"""Writes this device's files, and replaces those that are lost, outdated or too small.

A kill at any point loses nothing. A file is recorded before it is written, and written again if it is not
there. An old one is removed only after those that replace it are on the disk.
"""

import io
import platform
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, StorageError
from memex.domain.records import Progress
from memex.ingest import export_format
from memex.storage.database import Database, Transaction
from memex.storage.operations import transfer
from memex.storage.sync import ledger, record_parts
from memex.storage.sync.ledger import TEXT_UNIT, WITHHELD, FileRow, Holding
from memex.sync import directory, receiving, versions
from memex.sync.directory import Contents, Directory, Header, Listed, headers
from memex.sync.encryption import Keys
from memex.sync.membership import Membership

# A file is built and merged under the write lock, so it is kept small. A record is usually two units.
MAX_UNITS_A_FILE, MAX_TEXT_A_FILE = 1000, 2 * limits.MIB
# A file is small below this many bytes. Of more than so many, the smallest half are joined.
SMALL_FILE_BYTES, MAX_SMALL_FILES = 64 * 1024, 24
_REMOVED_NAMES_KEPT = 10_000


class _Batch(NamedTuple):
    """What the next file is to hold."""

    holdings: list[Holding]
    units: dict[str, dict[str, list[Any]]]
    texts: dict[str, str]


class Sender:
    """Afterwards `changed` has the records, claims and entities whose changes it has sent."""

    def __init__(
        self,
        db: Database,
        member: Membership,
        keys: Keys,
        listed: Mapping[str, Listed],
        projects: list[dict[str, Any]],
    ) -> None:
        self._db, self._member, self._keys, self._listed = db, member, keys, listed
        self._projects, self._device = projects, member.as_device()
        self._directory = Directory(member.directory)
        self.changed = set[str]()

    def send(self, progress: Progress, checks_every_file: bool) -> None:
        self._directory.remove_drafts(self._member.device)
        with self._db.read() as tx:
            has_changes = ledger.has_changes(tx)
        while has_changes:
            with self._db.write() as tx:
                has_changes = self._device.stamp_changes(tx)
        with self._db.read() as tx:
            self.changed = set(ledger.waiting_owners(tx))
        adopted = self._adopt_retired_files()
        self._outdate_lost_files(checks_every_file)
        if self._write_files(progress) and self._outdate_for_compaction():
            self._write_files(progress)
        self._remove_replaced(adopted)

    def _own_files(self) -> list[FileRow]:
        with self._db.read() as tx:
            return ledger.files_of(tx, self._member.device)

    def _adopt_retired_files(self) -> list[Listed]:
        """Queue what the files of retired devices hold, and return those files."""
        adopted = []
        for file in (file for file in self._listed.values() if file.device in self._member.retired):
            with self._db.write() as tx:
                if ledger.state_of(tx, file.name) != "read" or not (contents := self._read(file)):
                    continue
                owners = {unit: receiving.local_id(tx, unit, parts) for unit, parts in contents.units.items()}
                owners |= {TEXT_UNIT + text_id: record_id for text_id, record_id in contents.texts.items()}
                ledger.queue(tx, (Holding(unit, owner_id) for unit, owner_id in owners.items() if owner_id))
            adopted.append(file)
        return adopted

    def _read(self, file: Listed) -> Contents | None:
        try:
            return file.read(self._keys)
        except InvalidInputError:
            return None

    def _outdate_lost_files(self, checks_every_file: bool) -> None:
        """Have the files written again that are gone or damaged. One is read only if it has been touched."""
        for file in (file for file in self._own_files() if file.state == "written"):
            listed = self._listed.get(file.name)
            if listed and listed.is_in_place and listed.stamp == file.stamp and not checks_every_file:
                continue
            with self._db.write() as tx:
                if listed and listed.is_in_place and self._read(listed._replace(paths=listed.paths[:1])):
                    ledger.set_written(tx, file.name, listed.stamp, listed.paths[0].stat().st_size)
                else:
                    ledger.set_file_state(tx, [file.name], "outdated")

    def _outdate_for_compaction(self) -> bool:
        """Have files replaced that are mostly out of date, or too many and too small. True if any are."""
        own = sorted((file for file in self._own_files() if file.latest), key=lambda file: file.size)
        chosen = [file.name for file in own if 2 * file.latest < file.units]
        small = [file for file in own if file.size < SMALL_FILE_BYTES and 2 * file.units < MAX_UNITS_A_FILE]
        if len(small) > MAX_SMALL_FILES:
            chosen += [file.name for file in small[: MAX_SMALL_FILES // 2]]
        if chosen:
            with self._db.write() as tx:
                ledger.set_file_state(tx, chosen, "outdated")
        return bool(chosen)

    def _write_files(self, progress: Progress) -> bool:
        """Write files until there is nothing left to say. Return whether there was anything."""
        total, has_written = 0, False
        while True:
            with self._db.read() as tx:
                left = ledger.count_unsent(tx)
                is_due = left or ledger.has_outdated_files(tx) or self._is_header_due(tx)
            if (total := max(total, left)) > MAX_UNITS_A_FILE:
                progress("Sending", total - left, total)
            if not is_due:
                return has_written
            has_written |= self._write_file()

    def _is_header_due(self, tx: Transaction) -> bool:
        """True if the latest file names one that is to go, or no longer says what the others must know."""
        last, files = headers(tx).get(self._member.device), ledger.files(tx)
        if not last or last.more or (last.projects, last.retired) != (self._projects, self._member.retired):
            return True
        return any(name not in files or files[name].state != "written" for name in last.files)

    def _write_file(self) -> bool:
        with self._db.write() as tx:
            # Values and versions must be of one moment, so nothing may change between stamping and reading.
            while self._device.stamp_changes(tx):
                pass
            ledger.queue_outdated(tx)
            batch = self._next_batch(tx)
            if not (batch.holdings or self._is_header_due(tx)):
                return False
            export, texts = io.BytesIO(), batch.texts
            selection = transfer.Selection(tx, set(texts.values()), texts.keys(), receiving.TEXT_TABLES)
            export_format.write(tx, export, selection)
            name, header = self._record_file(tx, batch.holdings)
        data = self._keys.seal(Contents(header, batch.units, texts, export.getvalue()).pack())
        try:
            stamp = self._directory.write(name, self._member.device, data)
        except StorageError:  # Or each try at a full drive would leave its rows, and its units count as sent.
            with self._db.write() as tx:
                ledger.queue_again(tx, [name])
                self._mark_removed(tx, [name])
            raise
        with self._db.write() as tx:
            ledger.set_written(tx, name, stamp, len(data))
        return True

    def _next_batch(self, tx: Transaction) -> _Batch:
        """Take the next units off the queue. A text goes with the state of its record."""
        taken = ledger.waiting(tx, MAX_UNITS_A_FILE)
        text_ids = [holding.unit.partition(TEXT_UNIT)[2] for holding in taken]
        sizes = record_parts.text_sizes(tx, text_ids)
        before = accumulate((sizes.get(text_id, 0) for text_id in text_ids), initial=0)
        taken = [holding for holding, size in zip(taken, before, strict=False) if size < MAX_TEXT_A_FILE]
        units = self._device.read_units(tx, {holding.owner_id for holding in taken})
        agreed, batch, withheld = versions.load(tx, units), _Batch([], {}, {}), []
        for holding, text_id in zip(taken, text_ids, strict=False):
            unit_id = holding.owner_id if text_id else holding.unit
            if not (unit := units.get(unit_id)) or unit_id not in agreed:
                continue
            if not versions.is_synced(unit, agreed[unit_id]):
                withheld.append(holding)
                continue
            if unit_id not in batch.units:
                batch.holdings.append(Holding(unit_id, holding.owner_id))
                batch.units[unit_id] = versions.for_sending(unit, agreed[unit_id])
            if holding.unit in unit.parts:
                batch.holdings.append(holding)
                batch.texts[text_id] = unit_id
        ledger.hold(tx, None, taken)
        ledger.hold(tx, WITHHELD, withheld)
        return batch

    def _record_file(self, tx: Transaction, holdings: list[Holding]) -> tuple[str, Header]:
        """Record a file that is about to be written, and return its name and header."""
        device, known = self._member.device, headers(tx)
        counter = max((header.counter for header in known.values()), default=0) + 1
        name = directory.new_name(counter, device)
        ledger.hold(tx, name, holdings)
        ledger.put_file(tx, FileRow(name, device, "written", units=len(holdings), latest=len(holdings)))
        own = [file for file in ledger.files(tx).values() if file.device == device and file.name != name]
        ledger.set_file_state(tx, [file.name for file in own if not file.latest], "replaced")
        header = Header(
            device=device,
            name=platform.node(),
            counter=counter,
            at=times.now(),
            files=[*sorted(file.name for file in own if file.latest and file.state == "written"), name],
            more=bool(ledger.waiting(tx, 1)),
            after={other.device: other.counter for other in known.values() if other.device != device},
            retired=self._member.retired,
            projects=self._projects,
        )
        ledger.put_header(tx, device, header._asdict())
        return name, header

    def _remove_replaced(self, adopted: list[Listed]) -> None:
        """Remove the files that are no longer needed, and any that the carrier has brought back."""
        own = {file.name: file for file in self._own_files()}
        replaced = [name for name, file in own.items() if file.state == "replaced"]
        for file in self._listed.values():
            if file.device == self._member.device and (file.name in replaced or file.name not in own):
                self._directory.remove(file)
        if replaced and not self._listed.keys() >= set(replaced):  # Some were written during this exchange.
            for file in (file for file in self._directory.files().values() if file.name in replaced):
                self._directory.remove(file)
        for file in adopted:
            self._directory.remove(file)
        if replaced:
            with self._db.write() as tx:
                self._mark_removed(tx, replaced)

    def _mark_removed(self, tx: Transaction, names: list[str]) -> None:
        oldest = max(headers(tx)[self._member.device].counter - _REMOVED_NAMES_KEPT, 0)
        ledger.mark_removed(tx, names, directory.new_name(oldest, ""))
