"""Whether a draft is new, a revision, a repeat, or not to be written."""

from dataclasses import replace
from enum import Enum, auto
from typing import Literal, NamedTuple

from memex.domain.errors import InvalidInputError
from memex.domain.names import digest
from memex.domain.vocabulary import Actor
from memex.ingest.drafts import Draft, check_content
from memex.ingest.permissions import may_change, require_may_change, require_not_a_note
from memex.storage import folders, lookup, sources
from memex.storage.database import Transaction
from memex.storage.sources import RevisionRow, SourceRow

Outcome = Literal["added", "revised", "unchanged", "forgotten", "refused"]


class Intent(Enum):
    """Why a draft is being written, which decides what a repeat or a forgotten source leads to."""

    STORE = auto()  # A repeat is another observation, and what was forgotten comes back.
    INGEST = auto()  # A repeat changes nothing; what was forgotten comes back.
    BULK = auto()  # A repeat changes nothing; what was forgotten stays so; a refusal stops nothing else.


class Plan(NamedTuple):
    outcome: Outcome
    source: SourceRow | None = None


def plan(tx: Transaction, draft: Draft, actor: Actor, intent: Intent, revises: str | None) -> Plan:
    """Decide whether a draft is new, a revision, a repeat, or not to be written.

    `revises` is the address of the draft's source, if that is not to be found by identity.
    """
    decided = (
        _plan_by_identity(tx, draft, intent) if revises is None else _plan_by_address(tx, draft, revises)
    )
    if decided.outcome == "revised" and decided.source:
        if intent is Intent.BULK and not may_change(actor, decided.source):
            return Plan("refused", decided.source)
        require_may_change(actor, decided.source, "revise")
    return decided


def known_source(tx: Transaction, draft: Draft) -> SourceRow | None:
    """Return the source with the draft's identity, even one that was erased before its folder moved."""
    if source := sources.with_identity(tx, draft.identity):
        return source
    formerly = (replace(draft, folder=name).identity for name in folders.former_names(tx, draft.folder))
    found = (sources.with_identity(tx, identity) for identity in formerly)
    return next((source for source in found if source and source.redacted), None)


def _plan_by_address(tx: Transaction, draft: Draft, address: str) -> Plan:
    source = lookup.source_at(tx, address)
    require_not_a_note(source, "revise")
    if source.forgotten_at is not None:
        raise InvalidInputError(f"{address} was forgotten, so it cannot be revised; store the text anew")
    check_content(draft.text, source.kind)
    latest = sources.latest_revision(tx, source)
    new_tags = {tag.casefold() for tag in draft.tags} - sources.folded_tags(tx, source.id)
    same = _has_same_text(draft, latest) and draft.title in (None, latest.title) and not new_tags
    return Plan("unchanged" if same else "revised", source)


def _plan_by_identity(tx: Transaction, draft: Draft, intent: Intent) -> Plan:
    source, bulk = known_source(tx, draft), intent is Intent.BULK
    if source is None or (source.folder != draft.folder and not bulk):  # Only an import follows a move.
        return Plan("added")
    if source.forgotten_at is not None:
        return Plan("forgotten", source) if bulk else Plan("added")
    repeats_latest = _has_same_text(draft, sources.latest_revision(tx, source))
    if repeats_latest and not (source.superseded_by and intent is Intent.STORE):
        return Plan("unchanged", source)
    if not draft.uri:  # The text is an earlier one of a source that has since been revised or superseded.
        return Plan("unchanged", source) if bulk else Plan("added")
    return Plan(
        "unchanged" if _given_before(draft, sources.revisions(tx, source.id), bulk) else "revised", source
    )


def _given_before(draft: Draft, revisions: list[RevisionRow], bulk: bool) -> bool:
    """True if the draft repeats an earlier revision because the same input is being given again.

    In any other case, going back to an earlier text is a new revision.
    """
    earlier = [revision for revision in revisions if draft.replaced_later or revision.at == draft.at]
    if draft.version:
        earlier += [revision for revision in revisions if revision.version == draft.version][-1:]
    is_a_file = (draft.uri or "").startswith("file:")
    if bulk and not is_a_file:  # An import must not undo a correction, but a file always counts as current.
        earlier += [revision for revision in revisions if revision.in_bulk][-1:]
    return any(_has_same_text(draft, revision) for revision in earlier)


def _has_same_text(draft: Draft, revision: RevisionRow) -> bool:
    return draft.version in (None, revision.version) and digest(draft.text) == revision.content_hash
