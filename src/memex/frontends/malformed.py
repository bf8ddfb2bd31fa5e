"""Describe Pydantic's errors about a request in one line, without its links."""

from collections.abc import Mapping, Sequence
from typing import Any

_MAX_PROBLEMS_SHOWN = 3


def describe(problems: Sequence[Mapping[str, Any]], skip: int = 0) -> str:
    """Return Pydantic's errors about a request as one line, without its links.

    `skip` leaves out the first parts of each location, where FastAPI puts `body` or `query`.
    """
    return "; ".join(_describe_problem(problem, skip) for problem in problems[:_MAX_PROBLEMS_SHOWN])


def _describe_problem(problem: Mapping[str, Any], skip: int) -> str:
    if problem["type"] == "json_invalid":
        return f"the body is not valid JSON: {problem['ctx']['error']}"
    place = ".".join(str(part)[:80] for part in problem["loc"][skip:]) or "the body"
    if problem["type"] == "extra_forbidden":
        return f"unknown parameter {place!r}"
    return f"{place} is missing" if problem["type"] == "missing" else f"{place}: {problem['msg']}"
