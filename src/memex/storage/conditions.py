"""Conditions on the `entries` view, called `e`, that callers add to those of a scope."""

from collections.abc import Sequence

from memex.storage import filters, verdicts
from memex.storage.database import Condition

# A passage of a source that is not a vault's note.
FROM_STORED_SOURCE = Condition("e.fact_id IS NULL AND e.vault_id IS NULL", {})


def not_outdated(moment: int) -> Condition:
    """Match passages that no later statement has wholly replaced by this moment."""
    return Condition(f"NOT {verdicts.is_outdated('e.key')}", {"now": moment})


def trusted_above(trust: int) -> Condition:
    return Condition("e.trust > :above_trust", {"above_trust": trust})


def not_owned_by(owner_id: str) -> Condition:
    return Condition("e.owner_id <> :other_than", {"other_than": owner_id})


def under_folders(folders: Sequence[str]) -> Condition:
    return filters.in_folders("e.folder", folders)
