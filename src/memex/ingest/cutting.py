"""From a text to passages ready to store. It is slow for a large text, so it runs outside any lock."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from memex.domain.names import digest
from memex.storage.passages import PassageRow, embedded_text
from memex.text import chunking
from memex.text.chunking import Chunk
from memex.text.private_spans import split_at_tags
from memex.text.terms import index_terms


def cut(
    text: str,
    *,
    title: str | None = None,
    prefixes: Iterable[str | None] = (),
    code: bool = False,
    earlier: Iterable[str] = (),
) -> list[PassageRow]:
    """Cut a text into passages, each indexed under the prefixes and `title > section`.

    `earlier` has the passages of the previous revision, whose boundaries are kept where possible. This is
    slow for a large text, so call it outside any lock.
    """
    rows = []
    chunks = chunking.split(text, code=code, earlier=earlier)
    for ordinal, chunk in enumerate(_outside_private_spans(text, chunks), 1):
        path = dict.fromkeys([*prefixes, title, *chunk.section.split(" > ")])
        heading, body = " > ".join(filter(None, path)), text[chunk.start : chunk.end]
        embedded = embedded_text(heading, body)
        terms, length = index_terms(embedded)
        rows.append(
            PassageRow(
                ordinal=ordinal,
                start=chunk.start,
                length=length,
                embedded_hash=digest(embedded),
                section=chunk.section,
                heading=heading,
                text=body,
                terms=terms,
            )
        )
    return rows


def _outside_private_spans(text: str, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Leave out each chunk that lies wholly inside a private span.

    Having neither tag, it would pass for public.
    """
    spans, end = [], 0
    for kept, hidden in zip(*split_at_tags(text)[:2], strict=False):
        start = text.index(hidden, text.index(kept, end) + len(kept))
        spans.append((start, end := start + len(hidden)))
    for number, chunk in enumerate(chunks):
        before = bisect_right(spans, (chunk.start, len(text)))
        if not (number and before and chunk.end <= spans[before - 1][1]):  # A source needs a passage.
            yield chunk
