"""Reads a page's citations, and checks its text against the records that it was written from."""

import re
from collections.abc import Iterator, Sequence

from memex.domain.names import ADDRESS
from memex.domain.review import Material
from memex.graph.rules.sentences import sentences
from memex.text.terms import names_in, words
from memex.text.tokens import one_line_preview
from memex.text.words import STOP_WORDS

_CODE = re.compile(r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`")
_MARKER = re.compile(r"\[\^?(\d{1,3}(?:\s*,\s*\d{1,3})*)\](?!\()")
_TRAILING_MARKERS = re.compile(r"([.!?])((?:[ \t]*\[\^?[\d, ]+\])+)")
_HEADING = re.compile(r"(?m)^ {0,3}#{1,6}\s.*")
_QUOTATION = re.compile(r'["“]([^"“”\n]{8,}?)["”]|^ {0,3}> ?(.{8,})', re.MULTILINE)
_MIN_OVERLAP = 0.5
_MIN_CLAIM_TERMS = 2
# A longer passage covers more than one entity, so a page may well leave most of it out.
_MAX_WORDS_TO_REPORT_OMITTED = 40
_MAX_WARNINGS_PER_KIND = 8


def numbers_in(text: str) -> set[int]:
    """Return the numbers that a text cites as [1] or [1, 2], outside code."""
    return {int(number) for marker in _MARKER.findall(_CODE.sub("", text)) for number in marker.split(",")}


def addresses_in(text: str) -> list[str]:
    return list(dict.fromkeys(match[0] for match in re.finditer(ADDRESS, text)))


def drawn_on(content: str, records: Sequence[Material], title: str) -> set[int]:
    """Return the numbers of the records that have at least half of their words in the page, cited or not."""
    said, subject = _terms(content), _terms(title)
    return {
        record.number
        for record in records
        if _overlap(_terms(record.content) - subject, said) >= _MIN_OVERLAP
    }


def warnings(content: str, records: Sequence[Material], cited: set[int], title: str) -> list[str]:
    """Return warnings of a page's omitted records, unsupported sentences and inexact quotations."""
    used = drawn_on(content, records, title)
    omitted = (
        f"omits [{record.number}]: {one_line_preview(record.content, 100)}"
        for record in records
        if record.number not in used
        and record.number not in cited
        and len(record.content.split()) <= _MAX_WORDS_TO_REPORT_OMITTED
    )
    found: list[str] = []
    for group in map(
        list, (omitted, _unsupported_sentences(content, records, title), _inexact_quotes(content, records))
    ):
        found += group[:_MAX_WARNINGS_PER_KIND]
        if len(group) > _MAX_WARNINGS_PER_KIND:
            found.append(f"and {len(group) - _MAX_WARNINGS_PER_KIND} more like that")
    return found


def _unsupported_sentences(content: str, records: Sequence[Material], title: str) -> Iterator[str]:
    """Yield a warning for each sentence with a name or number its records lack, or too few of their words."""
    subject = _terms(title)
    known = {
        record.number: _terms(
            f"{record.title or ''} {record.content} {record.at:%Y-%m-%d %Y %B} {record.at.day}"
        )
        for record in records
    }
    for sentence in sentences(_TRAILING_MARKERS.sub(r"\2\1", _HEADING.sub("", content))):
        cited_terms = [known[number] for number in numbers_in(sentence) if number in known] or known.values()
        supported, said = subject.union(*cited_terms), _terms(sentence) - subject
        unknown_names = _terms(sentence).intersection(names_in(_without_citations(sentence))) - supported
        if unknown_names or (len(said) >= _MIN_CLAIM_TERMS and _overlap(said, supported) < _MIN_OVERLAP):
            yield f"unsupported: {one_line_preview(sentence, 100)}"


def _inexact_quotes(content: str, records: Sequence[Material]) -> Iterator[str]:
    """Yield a warning for each quotation that is in no record. An ellipsis may stand for omitted words."""
    texts = [_normalise_quote(record.content) for record in records]
    for inline, block in _QUOTATION.findall(_CODE.sub("", content)):
        quotation = _normalise_quote(_without_citations(inline or block)).strip('"“” ')
        parts = [part.strip(" .,") for part in re.split(r"…|\.\.\.", quotation)]
        if not any(all(part in text for part in parts) for text in texts):
            yield f"inexact quote: {one_line_preview(quotation, 100)}"


def _normalise_quote(text: str) -> str:
    return " ".join(text.replace("’", "'").split())


def _without_citations(text: str) -> str:
    """Remove citation markers and addresses."""
    return _MARKER.sub("", re.sub(ADDRESS, "", text))


def _terms(text: str) -> set[str]:
    return {word.term for word in words(_without_citations(text)) if word.text not in STOP_WORDS}


def _overlap(terms: set[str], among: set[str]) -> float:
    """Return the fraction of `terms` that are in `among`, or 1 if there are no terms."""
    return len(terms & among) / len(terms) if terms else 1.0
