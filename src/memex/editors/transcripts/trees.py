"""The current branch of a conversation that is saved as a tree."""

from collections.abc import Mapping


def branch_to(leaf: str, parents: Mapping[str, str], times: Mapping[str, int | None]) -> dict[str, None]:
    """Return the ids from the root to `leaf`, as ordered keys. If `leaf` is missing, use the newest leaf."""
    if leaf not in parents:
        inner = set(parents.values())
        leaves = [message_id for message_id in parents if message_id not in inner] or list(parents)
        leaf = max(reversed(leaves), key=lambda message_id: times[message_id] or 0, default="")
    branch: dict[str, None] = {}
    while leaf in parents and leaf not in branch:  # A damaged export may have a cycle.
        branch[leaf] = None
        leaf = parents[leaf]
    return dict.fromkeys(reversed(branch))
