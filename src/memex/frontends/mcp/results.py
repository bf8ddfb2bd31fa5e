"""Turning results into the JSON that tools return, cut to what a model needs and to its token budget."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from memex.api.support import count_tokens, excerpt, fit, fitting_length, one_line_preview
from memex.domain import categories, limits
from memex.domain.limits import check_budget
from memex.domain.records import Remembered, Replacement, Stored, compact_json, to_wire
from memex.domain.results import Compaction, Exploration, Factcheck, Feedback, Subgraph
from memex.domain.times import local_time
from memex.domain.vaults import in_brief

if TYPE_CHECKING:
    from memex.api.knowledge_base import KnowledgeBase
    from memex.domain.records import Conversation
    from memex.domain.reports import Status
    from memex.domain.results import Hit, SearchResult
    from memex.domain.upkeep import Consolidated
    from memex.domain.vaults import Note, NoteExploration, Renamed

_CONCISE_FIELDS = (
    "uri",
    "type",
    "content",
    "score",
    "title",
    "source_uri",
    "at",
    "trust",
    "speaker",
    "request",
    "version",
    "outdated",
    "possibly_changed",
    "changed_by",
    "gone",
    "stale",
    "conflicts",
)
# In a concise answer, turns among the leading hits are cut to more characters than those after them.
LEADING_HITS, LEADING_LENGTH, TRAILING_LENGTH = 3, 330, 90
CONCISE_TOKENS, MIN_HITS = 1000, 5
# A listing reads this many times its limit, since the narration among what it reads is then left out.
LISTING_OVERFETCH = 8
MAX_FILES = 6
MAX_FIELD_TOKENS = 200
MAX_IDS = 50
MAX_LINKS, MAX_ENTITY_LINKS = 200, 25
MAX_NAMESPACES = 40
MAX_PROBLEMS = 25
MIN_READING_LENGTH = 16
MAX_TOPICS = 100
MAX_CHANGES = 10
_INDEX_ADDRESS = re.compile(r"memo://(?:ns/(.+)/)?index")
MAX_INDEX_BYTES = 8000
MAX_INDEX_RECORDS = 100


def search_result(
    result: SearchResult, concise: bool, max_tokens: int, query: str = "", has_limit: bool = False
) -> dict[str, Any]:
    """Return the hits that fit the budget. `has_limit` means that the caller chose how many."""
    shape = partial(_search_result, concise=concise)
    check_budget(max_tokens)
    if concise:
        result = _with_short_turns(result, query, may_drop=not has_limit)
    return shape(fit(result, max_tokens, lambda candidate: compact_json(shape(candidate))))


def _with_short_turns(result: SearchResult, query: str, may_drop: bool) -> SearchResult:
    """Shorten the turns among the hits. With `may_drop`, also drop the last ones to save tokens."""
    hits = [_shorten_turn(hit, rank, query) for rank, hit in enumerate(result.results)]
    while may_drop and _tokens(_search_result(replace(result, results=hits), concise=True)) > CONCISE_TOKENS:
        turns = [hit for hit in hits[MIN_HITS:] if hit.type == "message"]
        if not turns:
            break
        hits.remove(turns[-1])
    return replace(result, results=hits)


def listing(kb: KnowledgeBase, filters: dict[str, Any], limit: int, max_tokens: int) -> dict[str, Any]:
    """Return the newest sources and facts in a scope. A turn that is only narration is left out."""
    found: list[dict[str, Any]] = [
        {
            "uri": fact.uri,
            "type": fact.category or "fact",
            "content": fact.statement,
            "at": fact.valid_from or fact.recorded_at,
        }
        for fact in kb.facts(limit=limit, **filters)
    ]
    for source in kb.ls(limit=min(LISTING_OVERFETCH * limit, limits.MAX_RESULTS), **filters):
        if source.category not in categories.UNSEARCHED or filters["category"]:
            is_short = source.category in (categories.TODO, categories.ERROR)
            text = (
                kb.history(source.uri).revisions[source.revision - 1].content if is_short else source.preview
            )
            found.append(
                {"uri": source.uri, "type": source.category or source.kind, "content": text, "at": source.at}
            )
    if not found:
        return {"results": [], "reason": "nothing is stored in this scope", "hint": "try a query instead"}
    found.sort(key=lambda record: record["at"], reverse=True)
    shown = [record | {"content": shortened(record["content"], MAX_FIELD_TOKENS)} for record in found[:limit]]
    kept = _count_that_fits(len(shown), lambda count: shown[:count], max_tokens)
    return {"results": shown[:kept]} | ({"truncated": True} if kept < len(found) else {})


def conversations(found: Sequence[Conversation], folder: str | None, max_tokens: int) -> dict[str, Any]:
    """Return the conversations that fit. Each names its folder only if it is not the one asked for."""
    if folder and not found:
        return {"conversations": [], "hint": f"none match in {folder}; the namespace / has every project's"}
    shaped = [
        with_short_lists(
            {
                name: value
                for name, value in to_wire(conversation).items()
                if value and (name, value) != ("folder", folder)
            },
            MAX_FILES,
        )
        for conversation in found
    ]
    kept = _count_that_fits(len(shaped), lambda count: shaped[:count], max_tokens)
    return {"conversations": shaped[:kept]} | ({"truncated": True} if kept < len(shaped) else {})


def reading(
    kb: KnowledgeBase, uri: str, granularity: str | None, max_tokens: int, offset: int
) -> dict[str, Any]:
    """Read an address, and cut its text so that the whole reply fits the budget."""
    found = kb.read(uri, granularity=granularity, max_tokens=max_tokens, offset=offset)
    shaped: dict[str, Any] = to_wire(found)
    shaped.pop("strength", None)
    repeated = ("preview", "statement", "title")
    citations = shaped["provenance"].pop("citations", [])
    shaped["provenance"] = bounded(
        {
            name: value
            for name, value in shaped["provenance"].items()
            if name not in repeated and value is not None
        }
    )
    if citations and not offset:
        shaped["provenance"]["citations"] = citations[:MAX_IDS]
    # The provenance and JSON's escapes count against the budget too.
    while (excess := _tokens(shaped) - max_tokens) > 0 and len(shaped["content"]) > MIN_READING_LENGTH:
        text = shaped["content"]
        length = max(MIN_READING_LENGTH, len(text) - max(8, len(text) * excess // _tokens(text)))
        shaped |= {"content": text[:length], "truncated": True, "next_offset": offset + length}
    return shaped


def indexed_namespace(uri: str) -> str | None:
    """Return the namespace in an index's address ("" for the whole index), or None for another address."""
    match = _INDEX_ADDRESS.fullmatch(uri)
    return unquote(match[1] or "") if match else None


def index(kb: KnowledgeBase, namespace: str, max_tokens: int = MAX_INDEX_BYTES) -> str:
    """Return one line for each of the newest records that fit."""
    records = [
        *(
            (fact.recorded_at, fact.uri, "fact", fact.statement)
            for fact in kb.facts(folder=namespace, kind="fact", limit=MAX_INDEX_RECORDS)
        ),
        *(
            (
                source.at,
                source.uri,
                "stale page" if source.stale else source.kind,
                source.title or source.preview,
            )
            for source in kb.ls(folder=namespace, limit=MAX_INDEX_RECORDS)
        ),
    ]
    lines = [
        f"{uri} {local_time(at)} {kind}: {one_line_preview(text, 80)}"
        for at, uri, kind, text in sorted(records, reverse=True)
    ]
    total = sum(kb.folders(folder=namespace).values())
    while True:
        rest = [f"{total - len(lines):,} more left out; use search."] if total > len(lines) else []
        text = "\n".join([*lines, *rest]) or "Nothing is stored here."
        if not lines or (len(text.encode()) <= MAX_INDEX_BYTES and count_tokens(text) <= max_tokens):
            return text
        lines.pop()


def written(result: Remembered | Stored) -> dict[str, Any]:
    """Return the result of a write, with short previews of the records that it may replace or contradict."""
    shaped: dict[str, Any] = to_wire(result)
    if result.changes:
        shaped["changes"] = list(map(_change, result.changes))
    if isinstance(result, Remembered) and result.may_contradict:
        shaped["may_contradict"] = [
            {"uri": fact.uri, "statement": one_line_preview(fact.statement, 300), "trust": fact.trust}
            for fact in result.may_contradict
        ]
    return shaped


def _change(change: Replacement) -> dict[str, Any]:
    earlier, later = (one_line_preview(text, 300) for text in (change.statement, change.later_statement))
    return {**to_wire(change), "statement": earlier, "later_statement": later}


def compaction(found: Compaction, max_tokens: int) -> dict[str, Any]:
    """Return the items that fit. None is cut short, since a page cannot be written from a part of one."""
    problems = found.problems[:MAX_PROBLEMS]
    left_out = (
        {"problems_left_out": len(found.problems) - len(problems)} if found.problems != problems else {}
    )

    def render(count: int) -> dict[str, Any]:
        more = found.more or count < len(found.items)
        return {**to_wire(Compaction(items=found.items[:count], more=more, problems=problems)), **left_out}

    return render(_count_that_fits(len(found.items), render, max_tokens))


def factcheck(checked: Factcheck, max_tokens: int) -> dict[str, Any]:
    """Return the verdict, with as much of each list of evidence as fits."""
    shaped: dict[str, Any] = to_wire(checked)
    del shaped["statement"]
    lists = [name for name in ("supporting", "contradicting", "related", "web") if name in shaped]
    for record in (record for name in lists for record in shaped[name]):
        record["content"] = shortened(record["content"], MAX_FIELD_TOKENS)

    def render(count: int) -> dict[str, Any]:
        kept = {name: shaped[name][:count] for name in lists}
        return shaped | kept | ({"truncated": True} if any(shaped[name][count:] for name in lists) else {})

    return render(_count_that_fits(max(len(shaped[name]) for name in lists), render, max_tokens))


def consolidation(done: Consolidated) -> dict[str, Any]:
    shaped: dict[str, Any] = to_wire(done)
    return shaped | first_changes("pairs", shaped["pairs"])


def first_changes(name: str, changes: list[Any]) -> dict[str, Any]:
    """Return the first few changes under `name`, marked as truncated if there are more."""
    return {name: changes[:MAX_CHANGES], **({"truncated": True} if len(changes) > MAX_CHANGES else {})}


def status(result: Status, project: str) -> dict[str, Any]:
    largest = sorted(result.namespaces.items(), key=lambda item: -item[1])[:MAX_NAMESPACES]
    shaped: dict[str, Any] = to_wire(result) | {"namespaces": dict(largest), "project": project or "/"}
    if left_out := len(result.namespaces) - len(largest):
        shaped["namespaces_left_out"] = left_out
    return shaped


def page(name: str, records: Sequence[object], offset: int, max_tokens: int) -> dict[str, Any]:
    """Return the records that fit under `name`, with the next offset if some did not."""
    shaped = list(map(bounded, records))
    kept = _count_that_fits(len(shaped), lambda count: shaped[:count], max_tokens)
    return {name: shaped[:kept]} | (
        {"truncated": True, "next_offset": offset + kept} if kept < len(shaped) else {}
    )


def feedback(found: Sequence[Feedback], max_tokens: int) -> dict[str, Any]:
    """Return the feedback that fits, shortened. The whole of each can be read at its address."""
    brief = [
        replace(
            entry,
            content=shortened(entry.content, MAX_FIELD_TOKENS),
            correction=entry.correction and shortened(entry.correction, MAX_FIELD_TOKENS),
        )
        for entry in found
    ]
    kept = _count_that_fits(len(brief), lambda count: brief[:count], max_tokens)
    return {"feedback": brief[:kept]} | ({"truncated": True} if kept < len(brief) else {})


def feedback_counts(kb_id: str, topics: dict[str, int]) -> dict[str, Any]:
    """Return the counts of the first topics, which are the largest."""
    shown = dict(islice(topics.items(), MAX_TOPICS))
    left_out = {"topics_left_out": len(topics) - len(shown)} if shown != topics else {}
    return {"kb_id": kb_id, "total_count": sum(topics.values()), "topic_counts": shown, **left_out}


def subgraph(found: Subgraph, as_text: bool, max_tokens: int) -> dict[str, Any]:
    """Return the nearest nodes that fit, with the edges among them."""

    def render(count: int) -> dict[str, Any]:
        ids = {node.id for node in found.nodes[:count]}
        edges = [edge for edge in found.edges if edge.source_id in ids and edge.target_id in ids]
        part = Subgraph(
            nodes=found.nodes[:count], edges=edges, truncated=found.truncated or count < len(found.nodes)
        )
        return {"text": part.as_text()} if as_text else {"subgraph": part}

    return render(_count_that_fits(len(found.nodes), render, max_tokens))


def exploration(found: Exploration, max_tokens: int) -> dict[str, Any]:
    """Return an entity with the neighbours and passages that fit, and the links of its note."""
    linked = note_exploration(found.note, None, MAX_ENTITY_LINKS) if found.note else {}
    if (entity := found.entity) is None:
        return linked
    passages = [
        to_wire(passage) | {"content": shortened(passage.content, MAX_FIELD_TOKENS // 2)}
        for passage in found.passages
    ]
    neighbours = [
        {
            "name": neighbour.entity.name,
            "type": neighbour.entity.type,
            "distance": neighbour.distance,
            "relation": neighbour.relation.summary,
            "uri": neighbour.relation.uri,
            "weight": neighbour.relation.weight,
            "since": neighbour.relation.valid_at,
            "evidence": neighbour.relation.evidence[:2],
        }
        | ({"conflicts": neighbour.relation.conflicts} if neighbour.relation.conflicts else {})
        for neighbour in found.neighbours
    ]

    def render(count: int) -> dict[str, Any]:
        shown = {"passages": passages[: (count + 1) // 2], "neighbours": neighbours[:count]}
        left_out = found.truncated or shown != {"passages": passages, "neighbours": neighbours}
        described = {
            "uri": entity.uri,
            "name": entity.name,
            "type": entity.type,
            "summary": entity.summary,
            "aliases": entity.aliases[:10],
        }
        return {"entity": described, **linked, **shown} | (
            {"truncated": True, "hint": "search finds the rest"} if left_out else {}
        )

    return render(_count_that_fits(max(len(neighbours), 2 * len(passages)), render, max_tokens))


def note(found: Note, max_tokens: int, *without: str) -> dict[str, Any]:
    """Return a note cut to the budget, leaving out the fields named in `without`."""
    shaped = {key: value for key, value in to_wire(found).items() if key not in without}
    length = fitting_length(found.content, max_tokens)
    rest = {"content": found.content[:length], "truncated": "read the file for the rest"}
    return with_short_lists(shaped, MAX_LINKS) | (rest if length < len(found.content) else {})


def note_exploration(
    found: NoteExploration, content_tokens: int | None, max_links: int = MAX_LINKS
) -> dict[str, Any]:
    whole = {"note": note(found.note, content_tokens)} if content_tokens else {}
    return with_short_lists(in_brief(found) | whole, max_links)


def renamed(result: Renamed) -> dict[str, Any]:
    return with_short_lists(to_wire(result), MAX_LINKS)


def with_short_lists(shaped: dict[str, Any], max_items: int) -> dict[str, Any]:
    """Cut each list among the values to `max_items`, and add a count of what was left out."""
    for key, items in list(shaped.items()):
        if isinstance(items, list) and len(items) > max_items:
            shaped |= {key: items[:max_items], f"{key}_left_out": len(items) - max_items}
    return shaped


def shortened(text: str, max_tokens: int) -> str:
    length = fitting_length(text, max_tokens)
    return text if length == len(text) else f"{text[:length]}… [cut short]"


def _count_that_fits(total: int, render: Callable[[int], object], max_tokens: int) -> int:
    """Return the largest count, up to `total`, for which `render(count)` fits the budget.

    It is at least one if there is any item, so that paging always moves on.
    """
    fitting = bisect_right(range(1, total + 1), max_tokens, key=lambda count: _tokens(render(count)))
    return max(fitting, min(total, 1))


def _shorten_turn(hit: Hit, rank: int, query: str) -> Hit:
    """Cut a turn to the sentences that bear on the query. The first hits get more room."""
    if hit.type != "message" or hit.category == categories.TODO:
        return hit
    is_leading = rank < LEADING_HITS
    weights = {word.lower()[:6]: 1.0 for word in query.split() if len(word) > 3}
    return replace(
        hit,
        content=excerpt(hit.content, LEADING_LENGTH if is_leading else TRAILING_LENGTH, weights),
        request=one_line_preview(hit.request, TRAILING_LENGTH) if hit.request and is_leading else None,
        source_uri=None if hit.category else hit.source_uri,
    )


def _search_result(result: SearchResult, concise: bool) -> dict[str, Any]:
    shaped: dict[str, Any] = to_wire(result)
    if concise:
        for hit, full in zip(shaped["results"], result.results, strict=True):
            # In a long document the passage's address is the way to read on from the hit.
            kept = (
                *_CONCISE_FIELDS,
                *(("passage_uri", "section") if full.type in ("doc", "code", "note") else ()),
            )
            for key in [key for key, value in hit.items() if key not in kept or value is None]:
                del hit[key]
            hit["score"] = round(full.score, 3)
    for hit, full in zip(shaped["results"], result.results, strict=True):
        if change := full.changed_by:
            later = one_line_preview(change.later_statement, 300)
            hit["changed_by"] = {"uri": change.later_uri, "statement": later, "at": to_wire(change.at)}
    shaped["results"] = list(map(bounded, shaped["results"]))
    return shaped


def bounded(record: object) -> dict[str, Any]:
    """Return a record as JSON, with long lists of ids cut and other large fields left out.

    Metadata and lists can be far larger than any budget.
    """
    shaped: dict[str, Any] = to_wire(record)
    for key, value in list(shaped.items()):
        if key in ("member_ids", "evidence"):
            shaped |= with_short_lists({key: value}, MAX_IDS)
        elif key != "why" and isinstance(value, dict | list) and _tokens(value) > MAX_FIELD_TOKENS:
            shaped[key] = {"left_out": "too large; the memex command shows it"}
    return shaped


def _tokens(value: object) -> int:
    return count_tokens(compact_json(value))
