"""Searching with the caller's defaults, and logging the query."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from memex.api import freshness
from memex.api import web as web_fallback
from memex.api.context import Context
from memex.domain import limits, times
from memex.domain.errors import StorageError
from memex.domain.names import page_address
from memex.domain.results import Hit, SearchResult
from memex.domain.scope import SEARCH_GRANULARITIES, Filters, Scope
from memex.domain.vocabulary import choose
from memex.ingest import code_history
from memex.search import budget
from memex.search.request import GraphOptions, Request, check_mode, check_queries
from memex.storage import pages, query_log, usage
from memex.text.secrets import redact

MAX_LOGGED_QUERY_LENGTH = 500
MAX_WIKI_HITS = 10
MAX_WIKI_QUERY_LENGTH = 2000


def search(
    context: Context,
    query: str | Sequence[str],
    filters: Filters,
    *,
    mode: str,
    max_tokens: int | None = None,
    web: bool | None = False,
    **options: Any,
) -> SearchResult:
    """Sync the vaults, search, and add web results if wanted. `reason` names any vault that is behind."""
    limits.check_budget(max_tokens)
    scope, synced = freshness.fresh_scope(
        context, filters, by_meaning=check_mode(mode) not in ("keyword", "exact")
    )
    result = within(context, query, scope, mode=mode, **options)
    if remarks := [*filter(None, [freshness.indexing_notice(context, synced)]), *map(str, synced.failures)]:
        result = replace(result, degraded=True, reason="; ".join(filter(None, [*remarks, result.reason])))
    added, warning = web_fallback.results(context, check_queries(query)[0], len(result.results), web)
    result = replace(result, results=[*result.results, *added], warning=warning)
    return result if max_tokens is None else budget.fit(result, max_tokens)


def within(
    context: Context,
    query: str | Sequence[str],
    scope: Scope,
    *,
    limit: int | None,
    mode: str = "auto",
    profile: str | None = None,
    granularity: str = "document",
    explain: bool = False,
    target: str | None = None,
    graph: GraphOptions | None = None,
    expand_graph: bool = False,
    logged: bool = True,
) -> SearchResult:
    """Search within a checked scope. If `logged`, record the query and which records it listed."""
    started, settings = time.perf_counter(), context.settings
    granularity = choose("granularity", granularity, SEARCH_GRANULARITIES)
    scope = replace(scope, searched_only=True)
    request = Request(
        queries=check_queries(query),
        scope=replace(scope, kinds=(granularity,)) if granularity in ("fact", "page") else scope,
        mode=check_mode(mode),
        profile_name=profile or settings.profile,
        profile=settings.profile_named(profile or settings.profile),
        limit=limits.check_count("the limit", settings.limit if limit is None else limit),
        granularity=granularity,
        graph=graph or GraphOptions(),
        explain=explain,
        expand_graph=expand_graph,
        target=target,
    )
    result = _mark_pages(context, _checked_against_code(context, request))
    if not logged:
        return result
    asked = redact(" | ".join(request.queries))[:MAX_LOGGED_QUERY_LENGTH]
    milliseconds = round(1000 * (time.perf_counter() - started), 1)
    with suppress(StorageError), context.db.try_write() as tx:  # A search never waits for a writer.
        usage.listed(tx, [hit.id for hit in result.results])
        if settings.query_log:
            query_log.add(
                tx,
                settings.query_log,
                query=asked,
                channel=context.channel,
                hits=len(result.results),
                milliseconds=milliseconds,
            )
    return result


def _checked_against_code(context: Context, request: Request) -> SearchResult:
    """Search, after noting which names are gone from the code here if the caller can wait."""
    if context.permissions.local_paths and not context.db.read_only:
        code_history.before_search(context.db, context.channel, can_wait=context.waiting.interactive)
    result = context.engine.search(request)
    names = {name for hit in result.results for name in hit.gone}
    if names and context.waiting.interactive and code_history.clear_if_back(context.db, names):
        return context.engine.search(request)
    return result


def search_for_wiki(context: Context, text: str) -> list[Hit]:
    """Return the pages and sources that bear on a text, for a wiki's agent. The query is not logged."""
    scope, query = Scope(now=times.now()), text[:MAX_WIKI_QUERY_LENGTH]
    return within(context, query, scope, limit=MAX_WIKI_HITS, logged=False).results


def _mark_pages(context: Context, result: SearchResult) -> SearchResult:
    """Give each hit that is a page its page's address, and say whether it is stale."""
    if not (ids := [hit.id for hit in result.results if hit.type == "page"]):
        return result
    with context.db.read() as tx:
        stale = pages.stale_among(tx, ids)
    marked = [
        replace(hit, uri=page_address(hit.id), stale=hit.id in stale) if hit.type == "page" else hit
        for hit in result.results
    ]
    return replace(result, results=marked)
