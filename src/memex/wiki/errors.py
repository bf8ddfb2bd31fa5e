"""The errors of a wiki's jobs."""

from collections.abc import Sequence

from memex.domain.errors import InvalidInputError

_MAX_PROBLEMS_SHOWN = 3


class JobError(InvalidInputError):
    """A job's failure. The queue does not retry it, since another run of an agent costs money."""


def refused(problems: Sequence[str]) -> JobError:
    """Return the error for work that failed the checks."""
    more = len(problems) - _MAX_PROBLEMS_SHOWN
    listed = "; ".join(problems[:_MAX_PROBLEMS_SHOWN])
    if more > 0:
        listed += f"; and {more:,} more"
    return JobError(f"the agent's work was refused, and the wiki is unchanged: {listed}")


def outside(path: str) -> str:
    return f"it tried to reach {path[:200]}, which is outside the wiki"


def in_raw(path: str) -> str:
    return f"it tried to change {path[:200]}, but raw/ is read-only"


def timed_out(seconds: int) -> JobError:
    return JobError(f"the agent timed out after {seconds:,} s; see the wiki_timeout setting")


def out_of_turns(turns: int) -> JobError:
    return JobError(f"the agent reached its limit of {turns:,} turns; see the wiki_turns setting")
