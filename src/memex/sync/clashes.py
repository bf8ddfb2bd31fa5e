"""Settles what two devices did at once, where it would show a fact twice or hide a record.

What is done here is a change like any other, so the devices agree on it in the end.
"""

from collections.abc import Collection

from memex.domain.names import USER, Actor
from memex.graph import edits
from memex.ingest import lifecycle, placement
from memex.storage.conversations import history
from memex.storage.database import Transaction
from memex.storage.records import erasures, lookup, sources
from memex.storage.records.facts import FactRow
from memex.storage.records.lookup import Owner
from memex.storage.records.sources import SourceRow
from memex.storage.sync.record_parts import ARCHIVED, CONTENT, CURRENT, DATES, TEXT
from memex.sync import versions
from memex.sync.versions import LOWEST, UNKNOWN, Agreements, Incoming, Unit, hash_of

ACTOR = Actor("sync", USER)


class Settler:
    """Settles clashes if it `has_all_files`. If not, a missing file may explain one, so it `has_put_off`."""

    def __init__(self, tx: Transaction, has_all_files: bool) -> None:
        self._tx, self._has_all_files = tx, has_all_files
        self.has_put_off = False

    def settle(self, unit: Unit, agreed: Agreements) -> None:
        """Settle the clashes of one record that has been merged."""
        record = lookup.by_id(self._tx, unit.owner_id) if unit.row else None
        if record is None:
            if unit.is_erased:  # Its duplicates, if another device merged them meanwhile, stand alone again.
                self._release(lookup.duplicates_of_deleted(self._tx, unit.owner_id))
            return
        tx, survivor = self._tx, record.merged_into and lookup.by_id(self._tx, record.merged_into)
        if isinstance(record, SourceRow):
            self._end_losing_revisions(record, unit)
            if record.exchange_id:
                history.follow_merged_opener(tx, record.exchange_id)
        if record.forgotten_at is not None:
            self._release(lookup.duplicates_of(tx, record))
        elif record.merged_into and (
            survivor.forgotten_at is not None if survivor else erasures.of_records(tx, [record.merged_into])
        ):
            self._release([record])
        elif circle := lookup.merged_in_a_circle(tx, record):
            self._release([min(circle, key=lambda member: member.id)])
        elif isinstance(record, FactRow):
            twin = self._twin_from_elsewhere(record, agreed)
            if twin and self._may_settle():
                placement.merge_facts(tx, record, twin)

    def _may_settle(self) -> bool:
        """True if a clash can be settled now. If not, the file is to be merged again."""
        self.has_put_off |= not self._has_all_files
        return self._has_all_files

    def _end_losing_revisions(self, source: SourceRow, unit: Unit) -> None:
        """End the revisions that lost to an edit made elsewhere. A missing file may have their true ends."""
        dates = {
            name.removeprefix(DATES): value for name, value in unit.parts.items() if name.startswith(DATES)
        }
        current = dates.pop(source.revision_id)
        losing = {revision_id: row["at"] for revision_id, row in dates.items() if row["ended_at"] is None}
        if losing and self._may_settle():
            for revision_id, at in losing.items():
                sources.end_revision(self._tx, revision_id, max(at, current["at"]))
            edits.follow_owner(self._tx, source.id)

    def uncover_edit(self, source_id: str) -> None:
        """Take a source out of the archive, where a device put it that had not seen its latest text."""
        tx, source = self._tx, sources.get(self._tx, source_id)
        if not source or source.archived_at is None or source.forgotten_at is not None:
            return
        lifecycle.unarchive(tx, source, ACTOR)
        twin = sources.get(tx, source.merged_into) if source.merged_into else None
        if twin and source.uri and (twin.folder, twin.uri) == (source.folder, source.uri):
            for identity in sources.identities_of(tx, twin.id):
                copies = (lookup.source_at(tx, copy.id) for copy in (source, twin))
                placement.share_identity(tx, identity, ACTOR, *copies)

    def _twin_from_elsewhere(self, fact: FactRow, agreed: Agreements) -> FactRow | None:
        """Return the same fact as another device stated it, unless either was ever archived or merged."""

        def start(row: FactRow) -> int | None:
            return None if row.valid_from == row.created_at else row.valid_from

        twins = [
            twin for twin in placement.twins_of(self._tx, fact, fact.folder) if start(twin) == start(fact)
        ]
        known = versions.load(self._tx, [twin.id for twin in twins]) if twins else {}
        for twin in twins:
            theirs = known.get(twin.id, {})
            authors = [parts.get(TEXT + row.id, UNKNOWN) for parts, row in ((agreed, fact), (theirs, twin))]
            if ARCHIVED not in {*agreed, *theirs} and len({text.version.device for text in authors}) == 2:
                return twin
        return None

    def _release(self, duplicates: Collection[Owner]) -> None:
        for duplicate in duplicates:
            if duplicate.forgotten_at is None and self._may_settle():
                lifecycle.unarchive(self._tx, duplicate, ACTOR)


def edit_crosses_archiving(ours: Agreements, theirs: Incoming, device_id: str) -> bool:
    """True if this device has edited a record and the other archived it, or the reverse, neither knowing."""

    def lead(name: str) -> str | None:
        """Return which side has the later value of a part, counting only this device's own changes."""
        here, (value, version) = ours.get(name, UNKNOWN), theirs.get(name, (None, LOWEST))
        if here.value_hash == hash_of(value):
            return None
        return "theirs" if version > here.version else "ours" if here.version.device == device_id else None

    return {lead(CONTENT if CONTENT in theirs else CURRENT), lead(ARCHIVED)} == {"ours", "theirs"}
