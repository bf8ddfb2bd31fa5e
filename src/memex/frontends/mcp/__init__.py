"""The Model Context Protocol server."""

from collections.abc import Sequence

from memex.domain.errors import InvalidInputError
from memex.domain.names import choose

# Each is a module here with `add_tools`, and perhaps with `INSTRUCTIONS` for when it is served alone.
TOOL_SETS = ("core", "graph", "vault", "journal", "wiki")
# In the `_meta` of a call that a relay repeats for another host.
FIRST_TRIED_AT = "memex/first-tried-at"


def check_tool_sets(tool_sets: Sequence[str]) -> list[str]:
    """Return the names without repeats, and refuse unknown or clashing ones."""
    names = list(dict.fromkeys(choose("tool set", name, TOOL_SETS) for name in tool_sets))
    if "core" in names and "vault" in names:
        raise InvalidInputError("the tool sets core and vault use the same names; choose one of them")
    return names
