"""The records that operations on vaults and wikis return.

A vault is named by its absolute path, and a note by its path inside the vault. A wiki's paths are relative to
its `wiki/` folder.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from memex.domain.records import to_wire


@dataclass(frozen=True, kw_only=True)
class Vault:
    """A folder of notes.

    One that is not `attached` was only named by a flag or setting. `pending` counts passages without a
    vector. In a shared database, `elsewhere` names the other machine that has its files. `left_out` lists the
    files that are not markdown, and so not searched. It is `behind` while its index lacks some change.
    """

    id: str
    path: str
    attached: bool
    notes: int
    pending: int
    missing: bool = False
    behind: bool = False
    elsewhere: str | None = None
    moved_from: str | None = None
    warnings: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Note:
    vault: str
    path: str
    title: str
    aliases: list[str]
    tags: list[str]
    content: str


@dataclass(frozen=True, kw_only=True)
class PresentNote:
    """A note as its file is now, which may be ahead of the index.

    A deleted note has no text. One that is `unreadable`, as on a drive that is away, has the indexed text.
    """

    uri: str
    state: Literal["indexed", "edited", "deleted", "unreadable"]
    title: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Outlink:
    """A link from a note.

    For an ambiguous one, `resolved_paths` lists the possible files, likeliest first.
    """

    target: str
    resolved_path: str | None
    resolved_paths: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Backlink:
    path: str


@dataclass(frozen=True, kw_only=True)
class SimilarNote:
    """A note that is near another in meaning. `distance` is one minus their cosine."""

    vault: str
    path: str
    title: str
    distance: float


@dataclass(frozen=True, kw_only=True)
class Remarks:
    """Notices on a vault's result.

    `partial` means that indexing is still under way. `info` says how far it is, or what was not run.
    """

    partial: bool = False
    info: str | None = None
    warning: str | None = None


@dataclass(frozen=True, kw_only=True)
class NoteExploration(Remarks):
    note: Note
    outlinks: list[Outlink]
    backlinks: list[Backlink]
    similar: list[SimilarNote]


def in_brief(exploration: NoteExploration) -> dict[str, Any]:
    """Return an exploration as JSON, with only the vault, path and title of its note."""
    named = {"vault": exploration.note.vault, "path": exploration.note.path, "title": exploration.note.title}
    return dict(to_wire(exploration), note=named)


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
    """The result of renaming a note. `updated_files` had links rewritten. Only a dry run has a `diff`."""

    old_path: str
    new_path: str
    updated_files: list[str]
    updated_count: int
    skipped_ambiguous: list[LinkAt] = field(default_factory=list)
    warning: str | None = None
    diff: str | None = None


@dataclass(frozen=True, kw_only=True)
class VaultLint:
    """The problems of a vault. An orphan has no link to or from another note."""

    vault: str
    broken_links: list[LinkAt]
    ambiguous_links: list[LinkAt]
    ambiguous_titles: dict[str, list[str]]
    orphans: list[str]
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Exported:
    """The result of an export. `kept` names the files that were edited since the last, and so left alone."""

    path: str
    written: int
    unchanged: int
    removed: int
    kept: list[str] = field(default_factory=list)


JobKind = Literal["ingest", "query", "lint"]
JobState = Literal["queued", "running", "failed", "review", "completed", "reverted"]
FindingKind = Literal[
    "broken_link",
    "one_way_link",
    "no_related",
    "orphan",
    "missing_citation",
    "uncited_claim",
    "source_changed",
    "duplicate",
    "contradiction",
    "unreadable",
    "hand_written",
    "pending",
    "not_saved",
]

# The kind that all of a wiki's jobs have in the common queue.
WIKI_JOB_KIND = "wiki"


@dataclass(frozen=True, kw_only=True)
class Contradiction:
    """A disagreement between sources, which the page at `uri` flags until a person edits its file."""

    uri: str
    path: str
    text: str


@dataclass(frozen=True, kw_only=True)
class WikiInfo:
    """A wiki.

    `owner` is a uid, or None for the account that holds the files. `pending` sources await an ingest.
    """

    id: str
    name: str
    path: str
    owner: int | None
    runner: str | None
    model: str | None
    allowed_tools: list[str]
    instructions: str
    pages: int
    sources: int
    pending: list[str]
    created_at: datetime
    contradictions: list[Contradiction] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class WikiFile:
    path: str
    size: int
    modified_at: datetime


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something that a job noticed, for a person to read."""

    kind: FindingKind
    path: str
    detail: str
    repaired: bool = False


@dataclass(frozen=True, kw_only=True)
class PageChange:
    """A job's change to one page. A new page has no `before`. `sources` are those that caused it."""

    path: str
    before: str | None
    after: str
    sources: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What a job's agent has used so far. The built-in runner estimates its tokens.

    `refused` counts the replies and finished works that were sent back. `step` is what it did last.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    refused: int = 0
    step: str = ""


@dataclass(frozen=True, kw_only=True)
class WikiJob:
    """One job of a wiki's agent.

    `answer` is the answer to a query, or else the agent's report. `pages` are those that it changed.
    `usage` is there once an agent has run, for as long as the queue remembers the job.
    """

    number: int
    wiki: str
    kind: JobKind
    status: JobState
    created_at: datetime
    sources: list[str] = field(default_factory=list)
    question: str | None = None
    answer: str | None = None
    pages: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    error: str | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None
    stuck: bool = False
    usage: Usage | None = None

    @property
    def is_finished(self) -> bool:
        return self.status not in ("queued", "running")
