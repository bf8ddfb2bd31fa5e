"""What a caller of a server may do, and the tokens that say so."""

import os
from dataclasses import dataclass
from datetime import datetime

from memex.domain.vocabulary import Trust


def own_uid() -> int | None:
    """Return this process's user id, or None on Windows."""
    return os.geteuid() if hasattr(os, "geteuid") else None


@dataclass(frozen=True, kw_only=True)
class Grant:
    """What a caller may do.

    `kbs` are the ids that it may reach, in lower case, or None for all. `trust` is the highest that its
    writes can have. `uid` is set for a caller on the shared daemon's socket, who reaches only the wikis that
    it owns.
    """

    kbs: frozenset[str] | None = None
    write: bool = True
    trust: Trust = "agent"
    token_id: str | None = None
    uid: int | None = None

    def reaches(self, kb_id: str) -> bool:
        return self.kbs is None or kb_id.lower() in self.kbs

    @property
    def is_for_all(self) -> bool:
        """True if it reaches every knowledge base and wiki."""
        return self.kbs is None and self.uid is None

    @property
    def edits_files(self) -> bool:
        """True for the owner only. The holder of any other token may not name files on this machine."""
        return self.write and self.token_id is None and self.uid is None


@dataclass(frozen=True, kw_only=True)
class Token:
    """An access token. `kbs` is None for all of them. `secret` is set only when the token is created."""

    id: str
    name: str
    kbs: list[str] | None
    write: bool
    trust: Trust
    created_at: datetime
    expires_at: datetime | None = None
    revoked_at: datetime | None = None
    secret: str | None = None

    def is_live(self, now: datetime) -> bool:
        return not self.revoked_at and (self.expires_at is None or now < self.expires_at)
