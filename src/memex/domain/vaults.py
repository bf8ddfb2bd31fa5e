"""What operations on vaults give back. A vault is named by its absolute path, a note by its path inside."""

from dataclasses import dataclass, field
from typing import Any

from memex.domain.wire import to_wire


@dataclass(frozen=True, kw_only=True)
class Vault:
    """One that is not `attached` was only named by a flag or setting. `pending` passages lack a vector.

    In a shared database, `elsewhere` names the other machine that has its files.
    """

    id: str
    path: str
    attached: bool
    notes: int
    pending: int
    missing: bool = False
    elsewhere: str | None = None
    moved_from: str | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Note:
    vault: str
    path: str
    title: str
    aliases: list[str]
    tags: list[str]
    content: str


@dataclass(frozen=True, kw_only=True)
class Outlink:
    """`resolved_paths` lists the files that an ambiguous link may mean, the likeliest first."""

    target: str
    resolved_path: str | None
    resolved_paths: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Backlink:
    path: str


@dataclass(frozen=True, kw_only=True)
class SimilarNote:
    """`distance` is one minus the cosine between the two notes."""

    vault: str
    path: str
    title: str
    distance: float


@dataclass(frozen=True, kw_only=True)
class Remarks:
    """`partial` means that indexing is still under way. `info` says how far it is, or what was not run."""

    partial: bool = False
    info: str | None = None
    warning: str | None = None


@dataclass(frozen=True, kw_only=True)
class NoteExploration(Remarks):
    note: Note
    outlinks: list[Outlink]
    backlinks: list[Backlink]
    similar: list[SimilarNote]


def in_brief(found: NoteExploration) -> dict[str, Any]:
    """As JSON, with no more of the note than its name."""
    named = {"vault": found.note.vault, "path": found.note.path, "title": found.note.title}
    return dict(to_wire(found), note=named)


@dataclass(frozen=True, kw_only=True)
class FoundNotes(Remarks):
    notes: list[Note]
    vaults_searched: list[str]


@dataclass(frozen=True, kw_only=True)
class LinkAt:
    """A link as it is written, and the note that holds it."""

    source: str
    link: str


@dataclass(frozen=True, kw_only=True)
class Renamed:
    """`updated_files` had links rewritten. Only a dry run has a `diff`."""

    old_path: str
    new_path: str
    updated_files: list[str]
    updated_count: int
    skipped_ambiguous: list[LinkAt] = field(default_factory=list)
    warning: str | None = None
    diff: str | None = None


@dataclass(frozen=True, kw_only=True)
class VaultLint:
    """An orphan has no link to or from another note."""

    vault: str
    broken_links: list[LinkAt]
    ambiguous_links: list[LinkAt]
    ambiguous_titles: dict[str, list[str]]
    orphans: list[str]
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Exported:
    """`kept` names the files that were edited since the last export, and so were left as they are."""

    path: str
    written: int
    unchanged: int
    removed: int
    kept: list[str] = field(default_factory=list)
