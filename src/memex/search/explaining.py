"""Why a search answered as it did."""

from collections.abc import Sequence

from memex.domain import times
from memex.domain.scope import Scope
from memex.search.candidates import Candidate, Channel
from memex.search.selection import Selection, sureness
from memex.storage import filters, lookup, passages
from memex.storage.database import Transaction

_UNFILTERED_DEPTH = 100
_FILTER_PHRASES = {
    "expiry": "it has expired",
    "archived": "it is archived; memex prune restore brings it back",
    "unattached_vault": "its vault is not attached",
    "not_current": "it is not current: it has ended, was replaced or has not begun",
    "narration": "it is narration or an outline, which only the category filter finds",
    "as_of": "it was not current at that time",
}


def excluded_matches(tx: Transaction, scope: Scope, channels: Sequence[Channel]) -> dict[str, int]:
    """Count, for each filter, the relevant passages of an unfiltered search that it hides."""
    keys = {key for channel in channels for key in channel.find(filters.EVERYTHING, _UNFILTERED_DEPTH)}
    candidates = [Candidate(entry) for entry in passages.entries(tx, sorted(keys))]
    for channel in channels:
        channel.score(candidates)
    return passages.excluded_by(
        tx, scope, [candidate.entry.key for candidate in candidates if sureness(candidate) >= 1]
    )


def verdict(tx: Transaction, address: str, scope: Scope, selection: Selection) -> str:
    """Say where one record stands in the result, or at which step it dropped out."""
    owner = lookup.owner_at(tx, address)

    def is_target(candidate: Candidate) -> bool:
        return owner.id in (candidate.entry.owner_id, candidate.repeats and candidate.repeats.owner_id)

    if owner.forgotten_at is not None:
        reason = f": {owner.forget_reason}" if owner.forget_reason else ""
        return f"It was forgotten at {times.rfc3339(owner.forgotten_at)}{reason}."
    for rank, hit in enumerate(selection.hits, 1):
        if is_target(hit):
            return f"It is hit {rank}, with a score of {hit.score:.3f}."
    keys = passages.keys_of_owner(tx, owner.id)
    if not passages.owners(tx, filters.where(scope), keys):
        hidden = passages.excluded_by(tx, scope, keys)
        names = [name for name, count in hidden.items() if count == len(keys)] or list(hidden)
        causes = (_FILTER_PHRASES.get(name, f"of the {name} filter") for name in names)
        return f"It is left out because {' and '.join(causes)}."
    for cut, phrase in (
        ("limit", "ranks below the limit; ask for more hits"),
        ("gap", "scores too far below the best hit"),
        ("floor", "is under the relevance floor"),
    ):
        for candidate in filter(is_target, selection.cut[cut]):
            signals = ", ".join(f"{name} {match.raw:.3f}" for name, match in candidate.matches.items())
            return f"With a score of {candidate.score:.3f} ({signals}) it {phrase}."
    return "No channel found it: it is not among the best matches by words or by meaning."


def why_nothing(tx: Transaction, excluded: dict[str, int]) -> tuple[str, str]:
    """Return the reason for an empty result, and a hint."""
    if not passages.totals(tx)[0]:
        return "the knowledge base is empty", "store or ingest something first"
    if chosen := [
        name for name in excluded if name not in ("expiry", "not_current", "archived", "narration")
    ]:
        return f"every match is hidden by a filter ({', '.join(chosen)})", "widen or drop the filters"
    if "narration" in excluded:
        return "the only matches are an agent's narration", "search with the category narration"
    if "archived" in excluded:
        return "the only matches are archived", "the user can list them with: memex prune ls"
    if excluded:
        return "every match has ended, expired or been replaced", "search as of another date"
    return (
        "nothing stored is relevant to this query",
        "try other words, or a name or identifier from the text",
    )
