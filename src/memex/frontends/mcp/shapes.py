"""Results cut to what a model needs, within its token budget."""

from functools import partial
from typing import Any

from memex.api.knowledge_base import KnowledgeBase
from memex.api.support import count_tokens, fit, one_line_preview
from memex.domain.limits import check_budget
from memex.domain.records import Remembered
from memex.domain.reports import Status
from memex.domain.results import SearchResult
from memex.domain.wire import compact_json, to_wire

_CONCISE = (
    "uri",
    "type",
    "content",
    "score",
    "title",
    "source_uri",
    "at",
    "trust",
    "speaker",
    "version",
    "conflicts",
)
_FIELD_TOKENS = 200
_NAMESPACES_SHOWN = 40
_SHORTEST_READING = 16


def search_result(result: SearchResult, concise: bool, max_tokens: int) -> dict[str, Any]:
    shape = partial(_search_result, concise=concise)
    check_budget(max_tokens)
    return shape(fit(result, max_tokens, lambda candidate: compact_json(shape(candidate))))


def reading(
    kb: KnowledgeBase, uri: str, granularity: str | None, max_tokens: int, offset: int
) -> dict[str, Any]:
    found = kb.read(uri, granularity=granularity, max_tokens=max_tokens, offset=offset)
    shaped: dict[str, Any] = to_wire(found)
    repeated = ("preview", "statement", "title")
    shaped["provenance"] = _bounded(
        {k: v for k, v in shaped["provenance"].items() if k not in repeated and v is not None}
    )
    # The provenance and JSON's escapes count against the budget too.
    while (excess := count_tokens(compact_json(shaped)) - max_tokens) > 0 and len(
        shaped["content"]
    ) > _SHORTEST_READING:
        text = shaped["content"]
        length = max(
            _SHORTEST_READING, len(text) - max(8, len(text) * excess // count_tokens(compact_json(text)))
        )
        shaped |= {"content": text[:length], "truncated": True, "next_offset": offset + length}
    return shaped


def remembered(result: Remembered) -> dict[str, Any]:
    shaped: dict[str, Any] = to_wire(result)
    if result.may_contradict:
        shaped["may_contradict"] = [
            {"uri": fact.uri, "statement": one_line_preview(fact.statement, 300), "trust": fact.trust}
            for fact in result.may_contradict
        ]
    return shaped


def status(result: Status, project: str) -> dict[str, Any]:
    largest = sorted(result.namespaces.items(), key=lambda item: -item[1])[:_NAMESPACES_SHOWN]
    shaped: dict[str, Any] = to_wire(result) | {"namespaces": dict(largest), "project": project or "/"}
    if left_out := len(result.namespaces) - len(largest):
        shaped["namespaces_left_out"] = left_out
    return shaped


def _search_result(result: SearchResult, concise: bool) -> dict[str, Any]:
    shaped: dict[str, Any] = to_wire(result)
    if concise:
        for hit, full in zip(shaped["results"], result.results, strict=True):
            # In a long document the passage's address is the way to read on from the hit.
            kept = (*_CONCISE, *(("passage_uri", "section") if full.type in ("doc", "code") else ()))
            for key in [key for key, value in hit.items() if key not in kept or value is None]:
                del hit[key]
            hit["score"] = round(full.score, 3)
    shaped["results"] = list(map(_bounded, shaped["results"]))
    return shaped


def _bounded(record: dict[str, Any]) -> dict[str, Any]:
    """Metadata and lists can be far larger than any budget."""
    return {
        key: {"left_out": "too large; the memex command shows it"}
        if key != "why"
        and isinstance(value, dict | list)
        and count_tokens(compact_json(value)) > _FIELD_TOKENS
        else value
        for key, value in record.items()
    }
