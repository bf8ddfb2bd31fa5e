"""Raising and lowering a record's trust."""

from typing import Literal

from memex.domain.errors import InvalidInputError
from memex.domain.vocabulary import TRUSTS, Actor
from memex.graph import editing
from memex.ingest.reviving import revive
from memex.ingest.superseding import supersede
from memex.storage import audit, lookup, reviews
from memex.storage.database import Database
from memex.storage.facts import FactRow


def set_trust(
    db: Database, address: str, trust: int, actor: Actor, action: Literal["promote", "demote"]
) -> None:
    """Raise or lower a record's trust.

    A fact that now has the trust of one that it challenged supersedes it.
    """
    with db.write() as tx:
        record = lookup.owner_at(tx, address)
        if record.forgotten_at is not None:
            raise InvalidInputError(f"{address} was forgotten, so it has no trust to change")
        if record.trust == trust:
            return
        if (trust > record.trust) != (action == "promote"):
            raise InvalidInputError(
                f"{address} has {TRUSTS[record.trust]} trust, so you cannot {action} it to {TRUSTS[trust]}"
            )
        lookup.change(tx, record, trust=trust)
        if action == "promote":
            revive(tx, record, actor)
        editing.follow_owner(tx, record.id)
        audit.record(tx, actor, f"{action} to {TRUSTS[trust]}", lookup.address_of(record))
        if isinstance(record, FactRow):
            for holder in reviews.challenged_by(tx, lookup.address_of(record)):
                supersede(tx, lookup.owner_at(tx, holder), record, Actor(actor.channel, trust))
