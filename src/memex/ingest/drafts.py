"""A source as a caller hands it in, checked before anything is written."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from memex.domain import limits, times
from memex.domain.names import (
    AGENT,
    DOCUMENT_KINDS,
    KINDS,
    Actor,
    check_folder,
    check_origin,
    choose,
    digest,
    folder_in,
)
from memex.text.dates import read_time
from memex.text.secrets import redact, redact_json

_LABELS = ("uri", "title", "speaker", "thread", "library", "version", "context", "branch")
MAX_FOLLOWED_REPEATS = 2000


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A source that has been checked and is ready to write."""

    text: str
    kind: str
    folder: str
    tags: tuple[str, ...]
    metadata: dict[str, Any]
    at: int | None
    expires_at: int | None
    origin: str | None
    uri: str | None
    title: str | None
    speaker: str | None
    thread: str | None
    library: str | None
    version: str | None
    context: str | None
    branch: str | None = None
    category: str | None = None
    stage: str | None = None
    # Set when the same input goes on to give this source another text.
    replaced_later: bool = False
    # `at` as its words give it in any zone. Unlike `at`, it is the same wherever the input is read.
    written_at: int | None = None
    # The time that a document gives itself. It dates the text, but says nothing of which revision is newer.
    own_time: int | None = None
    # The key of `metadata` that `at` was read from.
    time_key: str | None = None
    # Which time the same input has this turn, if nothing else tells the repeats apart.
    occurrence: int = 1
    # Takes the folder's place in the identity, for a source that must be known wherever it was put.
    identity_folder: str | None = None

    @property
    def identity(self) -> str:
        """The hash by which the same source is known when it is given again."""
        parts = [self.uri] if self.uri else [self.text, self.thread, self.speaker, self.written_at]
        folder = self.folder if self.identity_folder is None else self.identity_folder
        return identity_of(folder, *parts, *([self.occurrence] if self.occurrence > 1 else []))

    def for_writer(self, actor: Actor, scope: str | None = None) -> "Draft":
        """Return the draft as this actor may store it in a scope. An agent's has its secrets removed."""
        folder = folder_for(actor, scope, self.folder)
        known_in = None if self.identity_folder is None else folder_in(scope, self.identity_folder)
        placed = (
            replace(self, folder=folder, identity_folder=known_in) if scope or folder != self.folder else self
        )
        if actor.trust > AGENT:
            return placed
        cleaned = {name: redact_json(getattr(self, name)) for name in ("text", "tags", "metadata", *_LABELS)}
        for name in ("uri", "thread", "branch"):  # Identities, which may hold random ids.
            cleaned[name] = getattr(self, name) and _redact_identity(getattr(self, name))
        return replace(placed, **cleaned)


@lru_cache(maxsize=256)  # The turns of a conversation share their folder, thread and branch.
def _redact_identity(name: str) -> str:
    return redact(name, guess=False)


def folder_for(actor: Actor, scope: str | None, folder: str) -> str:
    """Return the folder that a write goes to. An agent's loses its secrets, but never its scope."""
    folder = folder_in(scope, folder)
    if actor.trust > AGENT:
        return folder
    kept = len(scope or "")
    return folder[:kept] + _redact_identity(folder[kept:])


def identity_of(folder: str, *parts: str | int | None) -> str:
    """Hash a source's folder with its uri, or else with its text, thread, speaker and given time."""
    return digest(json.dumps([folder, *parts]))


def possible_times(at: int, is_a_turn: bool) -> Iterator[tuple[int | None, ...]]:
    """Yield how the identity of a source with this time may end, likeliest first.

    Only the hash says whether the time was given, in which zone, and which repeat of a turn it was.
    """
    exact = times.as_written(times.to_datetime(at))
    yield from ((None,), (exact,))
    yield from ((exact + quarters * 900 * times.SECOND,) for quarters in range(-12 * 4, 14 * 4 + 1))
    for occurrence in range(2, MAX_FOLLOWED_REPEATS if is_a_turn else 0):
        yield from ((None, occurrence), (exact, occurrence))


def check_kind(kind: object) -> str:
    """Check a source's kind. Only a vault holds notes, so a loose note becomes an episode."""
    kind = choose("kind", kind, KINDS)
    return "episode" if kind == "note" else kind


def check_content(text: object, kind: str) -> str:
    """Check a text against the size limit of its kind."""
    if kind in DOCUMENT_KINDS:
        return limits.check_text("the document", text, limits.DOCUMENT_BYTES)
    return limits.check_text("the text", text, limits.MEMORY_BYTES)


def make_draft(
    text: object,
    kind: object,
    *,
    folder: object = None,
    tags: object = None,
    metadata: object = None,
    at: object = None,
    expires_at: int | None = None,
    origin: str | None = None,
    own_time: int | None = None,
    **labels: object,
) -> Draft:
    """Check what a caller gave, and return it as a draft. Raises `InvalidInputError` if anything is wrong."""
    checked_kind = check_kind(kind)
    checked_labels: dict[str, Any] = {
        name: limits.check_label(f"the {name}", labels.get(name)) for name in _LABELS
    }
    moment = read_time("at", at)
    return Draft(
        text=check_content(text, checked_kind),
        kind=checked_kind,
        folder=check_folder(folder),
        tags=limits.check_labels("a tag", tags),
        metadata=limits.check_metadata(metadata),
        at=times.from_datetime(moment) if moment else None,
        written_at=times.as_written(moment) if moment else None,
        own_time=own_time,
        expires_at=expires_at,
        origin=check_origin(origin),
        **checked_labels,
    )
