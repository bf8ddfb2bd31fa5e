"""The current branch of a conversation that is saved as a tree."""

from collections.abc import Mapping


def branch_to(leaf: str, parents: Mapping[str, str], times: Mapping[str, int | None]) -> dict[str, None]:
    """Return the messages from the root to `leaf`, in order. The newest leaf stands in for a missing one."""
    if leaf not in parents:
        inner = set(parents.values())
        leaves = [name for name in parents if name not in inner] or list(parents)
        leaf = max(reversed(leaves), key=lambda name: times[name] or 0, default="")
    branch: dict[str, None] = {}
    while leaf in parents and leaf not in branch:  # A damaged export may have a cycle.
        branch[leaf] = None
        leaf = parents[leaf]
    return dict.fromkeys(reversed(branch))
