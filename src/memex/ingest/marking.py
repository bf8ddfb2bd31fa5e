"""Pinning a record into the brief, and muting one so that no hook gives it. Search heeds neither."""

from typing import Literal

from memex.domain import categories, times
from memex.domain.errors import InvalidInputError
from memex.domain.vocabulary import Actor
from memex.graph import finding
from memex.storage import audit, lookup
from memex.storage.database import Database

Mark = Literal["pin", "unpin", "mute", "unmute"]


def mark(db: Database, address: str, action: Mark, actor: Actor) -> None:
    """Set or clear a record's pin or mute. Setting one clears the other.

    A pinned record is always in the brief, and no hook gives a muted one. Search ignores both.
    """
    with db.write() as tx:
        if finding.record(tx, address):
            raise InvalidInputError(f"hooks give no entity or relation; {action} the memory that states it")
        record = lookup.owner_at(tx, address)
        if record.forgotten_at is not None:
            raise InvalidInputError(f"{address} was forgotten, so no hook gives it")
        if action == "pin" and record.category in categories.UNSEARCHED:
            raise InvalidInputError(
                f"hooks give no {record.category} by itself; pin a request or an answer of its conversation"
            )
        columns: dict[Mark, dict[str, int | None]] = {
            "pin": {"pinned_at": times.now(), "muted_at": None},
            "mute": {"muted_at": times.now(), "pinned_at": None},
            "unpin": {"pinned_at": None},
            "unmute": {"muted_at": None},
        }
        lookup.change(tx, record, **columns[action])
        audit.record(tx, actor, action, lookup.address_of(record))
