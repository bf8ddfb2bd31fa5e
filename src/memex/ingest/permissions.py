"""An agent may change only what agents wrote. A person may change anything but a vault's notes."""

from memex.domain.errors import NotAllowedError
from memex.domain.vocabulary import AGENT, TRUSTS, Actor
from memex.storage import lookup
from memex.storage.lookup import Owner
from memex.storage.memories import Memory
from memex.storage.sources import SourceRow


def may_change(actor: Actor, record: Owner | Memory) -> bool:
    """True if the actor is a person, or an agent wrote the record."""
    return actor.trust > AGENT or record.trust == AGENT


def require_not_a_note(record: Owner, verb: str) -> None:
    """Raise `NotAllowedError` for a vault's note, which changes only through its file."""
    if isinstance(record, SourceRow) and record.vault_id:
        raise NotAllowedError(
            f"{record.uri} is a file in a vault, so Memex cannot {verb} it; "
            "edit or delete the file, or list it in .memexignore"
        )


def require_may_change(actor: Actor, record: Owner, verb: str) -> None:
    """Raise `NotAllowedError` unless the actor may change the record. `verb` is for the message."""
    require_not_a_note(record, verb)
    if not may_change(actor, record):
        raise NotAllowedError(
            f"{lookup.address_of(record)} has {TRUSTS[record.trust]} trust, so an agent cannot {verb} it; "
            "the user can, with the memex command"
        )
