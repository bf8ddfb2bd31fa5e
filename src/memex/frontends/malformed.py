"""Pydantic's findings about a request, in one line and without its links."""

from collections.abc import Mapping, Sequence
from typing import Any

_PROBLEMS_SHOWN = 3


def describe(problems: Sequence[Mapping[str, Any]], skip: int = 0) -> str:
    """`skip` leaves out the first parts of each place, where FastAPI puts `body` or `query`."""
    return "; ".join(_problem(each, skip) for each in problems[:_PROBLEMS_SHOWN])


def _problem(problem: Mapping[str, Any], skip: int) -> str:
    if problem["type"] == "json_invalid":
        return f"the body is not valid JSON: {problem['ctx']['error']}"
    place = ".".join(str(part)[:80] for part in problem["loc"][skip:]) or "the body"
    if problem["type"] == "extra_forbidden":
        return f"unknown parameter {place!r}"
    return f"{place} is missing" if problem["type"] == "missing" else f"{place}: {problem['msg']}"
