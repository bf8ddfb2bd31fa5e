"""An agent may change only what agents wrote. A person may change anything."""

from memex.domain.errors import NotAllowedError
from memex.domain.vocabulary import AGENT, TRUSTS, Actor
from memex.storage import lookup
from memex.storage.lookup import Owner


def may_change(actor: Actor, record: Owner) -> bool:
    return actor.trust > AGENT or record.trust == AGENT


def require_may_change(actor: Actor, record: Owner, verb: str) -> None:
    if not may_change(actor, record):
        raise NotAllowedError(
            f"{lookup.address_of(record)} has {TRUSTS[record.trust]} trust, so an agent cannot {verb} it; "
            "the user can, with the memex command"
        )
