"""What a page cites, and where it strays from the records that it was written from."""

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
_ENOUGH = 0.5
_SHORTEST_CLAIM = 2
# A longer passage tells of more than its entity, so a page may well leave most of it out.
_LONGEST_FACT = 40
_MOST_OF_A_KIND = 8


def numbers_in(text: str) -> set[int]:
    return {int(number) for marker in _MARKER.findall(_CODE.sub("", text)) for number in marker.split(",")}


def addresses_in(text: str) -> list[str]:
    return list(dict.fromkeys(match[0] for match in re.finditer(ADDRESS, text)))


def drawn_on(content: str, records: Sequence[Material], title: str) -> set[int]:
    """The records of which most words are in the page, whether it says so or not."""
    said, subject = _terms(content), _terms(title)
    return {each.number for each in records if _share(_terms(each.content) - subject, said) >= _ENOUGH}


def warnings(content: str, records: Sequence[Material], cited: set[int], title: str) -> list[str]:
    used = drawn_on(content, records, title)
    omitted = (
        f"omits [{each.number}]: {one_line_preview(each.content, 100)}"
        for each in records
        if each.number not in used and each.number not in cited and len(each.content.split()) <= _LONGEST_FACT
    )
    found: list[str] = []
    for kind in map(list, (omitted, _unsupported(content, records, title), _inexact(content, records))):
        found += kind[:_MOST_OF_A_KIND]
        found += [f"and {len(kind) - _MOST_OF_A_KIND} more like that"] * (len(kind) > _MOST_OF_A_KIND)
    return found


def _unsupported(content: str, records: Sequence[Material], title: str) -> Iterator[str]:
    """A sentence with a name or number that its records lack, or with too few of their words."""
    subject = _terms(title)
    known = {
        each.number: _terms(f"{each.title or ''} {each.content} {each.at:%Y-%m-%d %Y %B} {each.at.day}")
        for each in records
    }
    for sentence in sentences(_TRAILING_MARKERS.sub(r"\2\1", _HEADING.sub("", content))):
        own = [known[number] for number in numbers_in(sentence) if number in known] or known.values()
        backing, said = subject.union(*own), _terms(sentence) - subject
        strangers = _terms(sentence).intersection(names_in(_bare(sentence))) - backing
        if strangers or (len(said) >= _SHORTEST_CLAIM and _share(said, backing) < _ENOUGH):
            yield f"unsupported: {one_line_preview(sentence, 100)}"


def _inexact(content: str, records: Sequence[Material]) -> Iterator[str]:
    texts = [_spaced(each.content) for each in records]
    for inline, block in _QUOTATION.findall(_CODE.sub("", content)):
        quotation = _spaced(_bare(inline or block)).strip('"“” ')
        parts = [part.strip(" .,") for part in re.split(r"…|\.\.\.", quotation)]
        if not any(all(part in text for part in parts) for text in texts):
            yield f"inexact quote: {one_line_preview(quotation, 100)}"


def _spaced(text: str) -> str:
    return " ".join(text.replace("’", "'").split())


def _bare(text: str) -> str:
    return _MARKER.sub("", re.sub(ADDRESS, "", text))


def _terms(text: str) -> set[str]:
    return {word.term for word in words(_bare(text)) if word.text not in STOP_WORDS}


def _share(terms: set[str], among: set[str]) -> float:
    return len(terms & among) / len(terms) if terms else 1.0
