"""From a text to passages ready to store. It is slow for a large text, so it runs outside any lock."""

from collections.abc import Iterable

from memex.domain.names import digest
from memex.storage.passages import PassageRow, embedded_text
from memex.text import chunking
from memex.text.terms import index_terms


def cut(
    text: str,
    *,
    title: str | None = None,
    prefixes: Iterable[str | None] = (),
    code: bool = False,
    earlier: Iterable[str] = (),
) -> list[PassageRow]:
    """Each passage is indexed under the prefixes and `title > section`."""
    rows = []
    for ordinal, chunk in enumerate(chunking.split(text, code=code, earlier=earlier), 1):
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
