"""Cuts the text of a source, a fact or a value into the passages that are indexed."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace

from memex.domain import categories
from memex.domain.names import digest
from memex.storage.database import Transaction
from memex.storage.records import lookup, sources
from memex.storage.records.passages import PassageRow, embedded_text
from memex.storage.records.sources import SourceRow
from memex.text import blobs, chunking
from memex.text.chunking import Chunk
from memex.text.envelopes import Envelope
from memex.text.secrets import split_at_tags
from memex.text.terms import fold, index_terms


def cut_passages(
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
    if not chunks and text.strip():  # It is all blob, and a record needs a passage.
        return cut_passages(blobs.PLACEHOLDER, title=title, prefixes=prefixes)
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


def cut_fact(statement: str, about: Iterable[str]) -> list[PassageRow]:
    """Cut a statement into passages, indexed under those of the names it is about that it does not say."""
    unnamed = [name for name in about if fold(name) not in fold(statement)]
    return cut_passages(statement, prefixes=[", ".join(unnamed)])


def cut_value(envelope: Envelope) -> list[PassageRow]:
    """Cut a program's value into passages. One with no text to search gets a passage that nothing finds."""
    if rows := cut_passages(envelope.searched_text()):
        return rows
    return [replace(row, terms="", length=0, embedded_hash="") for row in cut_passages("[not indexed]")]


def cut_again(tx: Transaction, record: lookup.Owner) -> list[PassageRow]:
    """Cut a stored record into passages once more, every revision of it."""
    if not isinstance(record, SourceRow):
        return [
            replace(row, fact_id=record.id) for row in cut_fact(record.statement, json.loads(record.about))
        ]
    if record.category == categories.VALUE:
        envelope = Envelope.loads(sources.content(tx, record.revision_id))
        return [replace(row, revision_id=record.revision_id) for row in cut_value(envelope)]
    rows = [
        replace(row, revision_id=revision.id)
        for revision in sources.revisions(tx, record.id)
        for row in cut_passages(
            sources.content(tx, revision.id),
            title=revision.title,
            prefixes=(revision.context, record.speaker),
            code=record.kind == "code",
        )
    ]
    return (
        [replace(row, embedded_hash="") for row in rows] if record.category in categories.UNSEARCHED else rows
    )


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
