"""One exchange with the directory: settles which device this is, and reads what the others wrote.

A kill at any point loses nothing, since a file counts as read in the transaction that merges it.
"""

import logging
import platform
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from memex.domain.errors import BusyError, InvalidInputError, NotFoundError, one_line
from memex.domain.records import Progress
from memex.storage import verdicts
from memex.storage.database import Database
from memex.storage.operations import jobs
from memex.storage.sync import graph_parts, ledger
from memex.storage.sync.ledger import WITHHELD, FileRow
from memex.sync import directory
from memex.sync.directory import Directory, Header, Listed, headers
from memex.sync.encryption import Keys, LockedError, UnreadableError
from memex.sync.membership import Membership
from memex.sync.receiving import Receiver
from memex.sync.sending import Sender

_HAS_BEEN_READ = ("read", "partly read")

log = logging.getLogger(__name__)


@dataclass
class Tally:
    """What an exchange did. `sent`, `received` and `erased` have the ids of records."""

    sent: set[str] = field(default_factory=set)
    received: set[str] = field(default_factory=set)
    erased: set[str] = field(default_factory=set)
    is_new_device: bool = False


def retired_devices(known: Iterable[Header], member: Membership) -> set[str]:
    return {*member.retired, *(device for header in known for device in header.retired)}


def missing_files(known: dict[str, Header], files: dict[str, FileRow], member: Membership) -> list[str]:
    """Return the devices of which a file is known to exist that has not been read here."""
    done = {member.device, *retired_devices(known.values(), member)}
    lacking = {
        header.device
        for header in known.values()
        if header.more
        or not all(name in files and files[name].state in _HAS_BEEN_READ for name in header.files)
    }
    lacking |= {
        device
        for header in known.values()
        for device, counter in header.after.items()
        if device not in known or known[device].counter < counter
    }
    return sorted(lacking - done)


def _is_to_be_tried(file: Listed, row: FileRow | None) -> bool:
    return row is None or row.state == "set aside" or (row.state == "locked" and row.stamp != file.stamp)


class Exchange:
    """Call `receive` and then `send`, while holding the knowledge base's lock on syncing."""

    def __init__(
        self,
        db: Database,
        member: Membership,
        keys: Keys,
        extract: Callable[[], object],
        has_judge: bool,
        progress: Progress,
    ) -> None:
        """`extract` derives the graph of what has arrived. Some decisions also wait for the judge."""
        self._db, self._member, self._keys = db, member, keys
        self._extract, self._has_judge, self._progress = extract, has_judge, progress
        self._directory = Directory(member.directory)
        self._listed = self._directory.files()
        self.tally = Tally()

    def _files(self) -> dict[str, FileRow]:
        with self._db.read() as tx:
            return ledger.files(tx)

    def _own_files(self) -> list[FileRow]:
        with self._db.read() as tx:
            return ledger.files_of(tx, self._member.device)

    def require_the_directory(self) -> None:
        """Refuse a directory that has lost every file, like the mount point of a drive that is not there."""
        if not self._listed and any(file.stamp for file in self._own_files()):
            place = self._directory.path
            raise NotFoundError(
                f"{place} no longer holds any device's files; mount its drive, or fill it again: "
                f"memex sync {place}"
            )

    def check_identity(self, location: str, inode: int) -> None:
        """Become a new device if this database is a copy, or was restored or repaired."""
        member = self._member
        own = {name for name, file in self._listed.items() if file.device == member.device}
        with self._db.read() as tx:
            strangers = own - ledger.files(tx).keys()
            is_restored = bool(strangers - ledger.were_removed(tx, strangers))
            is_repaired = not ledger.is_watching(tx)
        is_here = member.is_at(location, inode)
        has_moved = (member.location, member.machine, member.inode) != (location, platform.node(), inode)
        member.location, member.machine, member.inode = location, platform.node(), inode
        if is_restored or is_repaired or not is_here:
            # The original of a copy may live on. A restored database has taken its original's place.
            self._become_new_device(retires_the_old=is_here, reads_all_again=is_repaired)
        elif has_moved:
            with self._db.write() as tx:
                member.save(tx)

    def _become_new_device(self, *, retires_the_old: bool, reads_all_again: bool = False) -> None:
        member, own = self._member, [file.name for file in self._own_files()]
        with self._db.write() as tx:
            ledger.queue_again(tx, [name for name in own if retires_the_old or name not in self._listed])
            ledger.drop_holdings(tx, own)
            ledger.drop_files(tx, [name for name in own if name not in self._listed])
            ledger.set_file_state(tx, own, "read")
            if reads_all_again:
                ledger.drop_files(tx, list(ledger.files(tx)))
                ledger.drop_versions(tx)  # Or a row that was lost would be sent as one that was removed.
                ledger.watch(tx)
            member.retired += [member.device] if retires_the_old else []
            member.device = directory.new_device_id()
            member.save(tx)
        self.tally.is_new_device = True

    def change_folders(self, folders: Collection[str]) -> None:
        """Sync these folders from now on, or all. Every file is read and written again."""
        self._member.folders = sorted(set(folders))
        own = [file.name for file in self._own_files()]
        with self._db.write() as tx:
            ledger.drop_files(tx, ledger.files(tx).keys() - own)
            ledger.set_file_state(tx, own, "outdated")
            ledger.queue_again(tx, [WITHHELD])
            ledger.watch(tx)
            self._member.save(tx)

    def receive(self) -> None:
        """Merge the new files of the other devices, and again those that had to wait for something."""
        files = self._files()
        others = [file for file in self._listed.values() if file.device != self._member.device]
        new = [file for file in others if _is_to_be_tried(file, files.get(file.name))]
        has_news = False
        for done, file in enumerate(new):
            self._progress("Receiving", done, len(new))
            has_news |= self._merge(file, has_all_files=False)
        if new:
            self._progress("Receiving", len(new), len(new))
        # What one of them brings may be what another waits for.
        while waiting := [file for file in self._files().values() if file.state == "partly read"]:
            is_complete = self._has_all_files()
            if not (has_news or is_complete):
                break
            has_news = False
            for file in (self._listed[file.name] for file in waiting if file.name in self._listed):
                has_news |= self._merge_again(file, is_complete)
            if not has_news:
                self._close(is_complete)
                break
        self._forget_vanished_files()
        with self._db.read() as tx:
            is_retired = self._member.device in retired_devices(headers(tx).values(), self._member)
        if is_retired:
            self._become_new_device(retires_the_old=False)

    def _has_all_files(self) -> bool:
        with self._db.read() as tx:
            return not missing_files(headers(tx), ledger.files(tx), self._member)

    def _is_extracted(self) -> bool:
        with self._db.read() as tx:
            return graph_parts.is_extracted(tx)

    def _merge_again(self, file: Listed, is_complete: bool) -> bool:
        self._extract()
        return self._merge(file, has_all_files=is_complete and self._is_extracted())

    def _close(self, is_complete: bool) -> None:
        """Stop waiting once nothing more is on its way. What is still missing is not synced, or is gone."""
        with self._db.read() as tx:
            is_judging = self._has_judge and jobs.unfinished(tx, verdicts.JOB_KIND, 1)
        if is_complete and self._is_extracted() and not is_judging:
            with self._db.write() as tx:
                waiting = [file.name for file in ledger.files(tx).values() if file.state == "partly read"]
                ledger.set_file_state(tx, waiting, "read")

    def _merge(self, file: Listed, has_all_files: bool) -> bool:
        """Merge a file, or set it aside. Return whether it was new, or changed anything."""
        receiver = Receiver(self._db, self._member.as_device(), has_all_files)
        try:
            contents = file.read(self._keys)
            with self._db.write() as tx:
                was_read = ledger.state_of(tx, file.name) in _HAS_BEEN_READ
                receiver.merge(tx, contents)
                state: ledger.FileState = "read" if receiver.is_whole else "partly read"
                ledger.put_file(tx, FileRow(file.name, file.device, state, file.stamp))
                latest = headers(tx).get(file.device)
                if not latest or latest.counter < contents.header.counter:
                    ledger.put_header(tx, file.device, contents.header._asdict())
        except BusyError:
            raise
        except Exception as error:  # Whatever is wrong with one file, the others must get through.
            log.debug("could not merge %s", file.name, exc_info=True)
            is_expected = isinstance(error, UnreadableError | LockedError)
            problem = one_line(error) if is_expected else f"it could not be merged: {one_line(error)}"
            with self._db.write() as tx:
                state = "locked" if isinstance(error, LockedError) else "set aside"
                ledger.put_file(tx, FileRow(file.name, file.device, state, file.stamp, problem))
            return False
        receiver.note_forgotten()
        self.tally.received |= receiver.changed
        self.tally.erased |= receiver.erased
        return not was_read or bool(receiver.changed) or receiver.has_changed_the_graph

    def _forget_vanished_files(self) -> None:
        """Drop the rows of files that their devices have replaced. One that is needed is only late."""
        with self._db.read() as tx:
            files, known = ledger.files(tx), headers(tx)
        needed = {name for header in known.values() for name in header.files}
        vanished = [
            file.name
            for file in files.values()
            if file.device != self._member.device and file.name not in self._listed
            if file.state != "read" or file.name not in needed
        ]
        if vanished:
            with self._db.write() as tx:
                ledger.drop_files(tx, vanished)

    def retire(self, name: str) -> str:
        """Take over the files of the device with this name or id, and return its id."""
        member = self._member
        with self._db.read() as tx:
            known = headers(tx)
        ids = {*known, *(file.device for file in self._listed.values())}
        ids |= {device for header in known.values() for device in header.after}
        ids -= retired_devices(known.values(), member)
        named = [device for device in sorted(ids) if device in known and known[device].name == name]
        named = [device for device in named if device != member.device] or named
        named = named or [device for device in sorted(ids) if len(name) >= 4 and device.startswith(name)]
        if len(named) != 1:
            problem = f"{len(named)} devices are called {name!r}" if named else f"no device is {name[:80]!r}"
            raise InvalidInputError(f"{problem}; give one of the ids that this shows: memex status")
        if named == [member.device]:
            raise InvalidInputError("that is this device; to stop syncing here, run: memex sync --leave")
        if member.folders:
            raise InvalidInputError(
                "this device syncs only some folders, so retire it from one that syncs all"
            )
        gone = [*named, *(known[named[0]].retired if named[0] in known else ())]
        member.retired += gone
        with self._db.write() as tx:
            member.as_device().queue_written_by(tx, gone)
            member.save(tx)
        return named[0]

    def send(self, projects: list[dict[str, Any]], checks_every_file: bool) -> None:
        """Write what has changed here. With `checks_every_file`, each own file is also read back."""
        sender = Sender(self._db, self._member, self._keys, self._listed, projects)
        sender.send(self._progress, checks_every_file)
        self.tally.sent |= sender.changed
