"""Which records a search or listing may see."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from memex.domain.times import When


class Filters(TypedDict, total=False):
    """Where a filter takes several values, any one of them will do; but all `tags` must be there."""

    folder: str | Sequence[str] | None
    kind: str | Sequence[str] | None
    source: str | Sequence[str] | None
    library: str | None
    version: str | None
    tags: str | Sequence[str] | None
    date_from: When | None
    date_to: When | None
    min_trust: str | None
    trust: str | None
    as_of: When | None
    exclude_ids: Sequence[str] | None
    vault: str | os.PathLike[str] | Sequence[str] | None
    conversation: str | Sequence[str] | None
    speaker: str | Sequence[str] | None
    file: str | Sequence[str] | None
    branch: str | Sequence[str] | None
    category: str | Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class Scope:
    """Checked filters. Several folders, kinds or sources widen; several tags narrow.

    `vaults` are paths as checked, and ids once they have been looked up. Notes of a vault that is not
    attached are seen only if its id is among the `open_vaults`. Conversations, files and branches are
    likewise as typed, and then as they are stored.
    """

    now: int
    as_of: int | None = None
    folders: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    library: str | None = None
    version: str | None = None
    tags: tuple[str, ...] = ()
    date_from: int | None = None
    date_to: int | None = None
    min_trust: int = 0
    trust: int | None = None
    exclude_ids: tuple[str, ...] = ()
    vaults: tuple[str, ...] = ()
    open_vaults: tuple[str, ...] = ()
    conversations: tuple[str, ...] = ()
    speakers: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    branches: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    # Set for a search: narration and outlines are listed, but found only by naming their category.
    searched_only: bool = False

    @property
    def moment(self) -> int:
        return self.now if self.as_of is None else self.as_of
