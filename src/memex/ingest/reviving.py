"""What is said again, revised or vouched for leaves the archive."""

from memex.domain.vocabulary import Actor
from memex.storage import archive, audit, lookup
from memex.storage.database import Transaction
from memex.storage.lookup import Owner


def revive(tx: Transaction, record: Owner, actor: Actor) -> None:
    """Take a record out of the archive, because it was stated again, revised or promoted."""
    if record.archived_at is not None:
        archive.take(tx, [record.id])
        audit.record(tx, actor, "unarchive", lookup.address_of(record))
