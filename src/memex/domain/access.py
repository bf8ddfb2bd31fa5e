"""What a caller of a server may do, and the tokens that say so."""

import os
from dataclasses import dataclass
from datetime import datetime

from memex.domain.vocabulary import Trust


def own_uid() -> int | None:
    return os.geteuid() if hasattr(os, "geteuid") else None


@dataclass(frozen=True, kw_only=True)
class Grant:
    """`kbs` are ids in lower case, and None is all of them. `trust` is the most that its writes can have.

    `uid` is that of a caller on the shared daemon's socket, who reaches only the wikis that it owns.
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
        return self.kbs is None and self.uid is None

    @property
    def edits_files(self) -> bool:
        """True for the owner. Another token's holder has no say in the names of this machine's files."""
        return self.write and self.token_id is None and self.uid is None


@dataclass(frozen=True, kw_only=True)
class Token:
    """`kbs` is None for all of them. `secret` is given once, when the token is made."""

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
