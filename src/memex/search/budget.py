"""Fitting a result into a token budget."""

from collections.abc import Callable
from dataclasses import replace

from memex.domain.results import SearchResult
from memex.text.tokens import count_tokens, fitting_length

MAX_OMITTED_ADDRESSES = 5
MIN_EXCERPT_TOKENS = 8


def plain_text(result: SearchResult) -> str:
    return "\n".join(f"{hit.title or ''} {hit.content}" for hit in result.results)


def fit(
    result: SearchResult, max_tokens: int, render: Callable[[SearchResult], str] = plain_text
) -> SearchResult:
    """Keep the leading hits that fit in `max_tokens` once rendered. If none does, cut the first short."""

    def spare(candidate: SearchResult) -> int:
        return max_tokens - count_tokens(render(candidate))

    def keeping(count: int, offered: int = MAX_OMITTED_ADDRESSES) -> SearchResult:
        left_out = result.results[count:]
        what = f"{len(left_out)} more left out" if left_out else "cut short"
        note = f"{what} to fit {max_tokens} tokens; raise max_tokens or read an address"
        return replace(
            result,
            results=result.results[:count],
            truncated=True,
            omitted=[hit.uri for hit in left_out[:offered]],
            hint=f"{result.hint}; {note}" if result.hint else note,
        )

    if not result.results or spare(result) >= 0:
        return result
    count = 0
    while count + 1 < len(result.results) and spare(keeping(count + 1)) >= 0:
        count += 1
    if count:
        return keeping(count)
    first = result.results[0]
    shortened = keeping(1, offered=1)
    room = spare(replace(shortened, results=[replace(first, content="…")]))
    while True:  # Rendering can lengthen text, as JSON does by escaping.
        length = fitting_length(first.content, max(room, MIN_EXCERPT_TOKENS))
        excerpt = first.content if length == len(first.content) else first.content[:length].rstrip() + "…"
        shortened = replace(shortened, results=[replace(first, content=excerpt)])
        if spare(shortened) >= 0 or room <= MIN_EXCERPT_TOKENS:
            return shortened
        room += spare(shortened)
