"""What a page claims, and on what evidence.

In order: its claims, those that cite nothing, those that bear on a query or support an answer, the places
that its citations point at, and the contradictions that it flags.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

from memex.domain.errors import InvalidInputError
from memex.domain.names import source_address
from memex.domain.vaults import Contradiction
from memex.storage import filters, properties
from memex.storage.files import vaults
from memex.text import markdown, terms
from memex.text.secrets import REDACTED, redact, without_private_spans
from memex.text.tokens import one_line_preview
from memex.text.words import STOP_WORDS
from memex.vault.links import is_note
from memex.wiki import sources
from memex.wiki.directory import RAW, Folder, WikiContext, decode_text
from memex.wiki.pages import (
    CITATION,
    FLAG,
    LINE_MARKS,
    Page,
    Pages,
    is_page,
    slug,
    without_cited_pages,
    words_of,
)

_HEADING = re.compile(r" {0,3}#{1,6}[ \t]+(.*)")
_SECTIONS_WITHOUT_CLAIMS = ("related", "sources", "gaps")
_ITEM = re.compile(r"\A[> \t]*+(?:[-*+] |\d+[.)] |\|)")
_TABLE_RULE = re.compile(r"[|: \t]*+-[|: \t-]*+")
_LINE_ENDS_A_CLAIM = re.compile(r"[.!?:。！？\]|][\"”’')*_]*$")
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?=[^\sa-z\[(])|(?<=[。！？])(?=[^\s\[(])")
_ANY_LINK = re.compile(r"!?\[\[[^\[\]]*\]\]|!?\[[^\[\]]*\]\([^)]{0,1000}+\)")
_MIN_CLAIM_LETTERS = 12


class Claim(NamedTuple):
    """A line of a page's prose, with any that it wraps onto. `lead_in` introduces its list or table."""

    text: str
    lead_in: str


def claims_in(text: str) -> list[Claim]:
    """Return a page's lines, less its properties, code, headings, comments, and lists of links and gaps."""
    start = front.end() if (front := markdown.front_matter(text)) else 0
    prose = "\n".join(text[first:end] for first, end in markdown.prose_spans(text, start))
    prose = re.sub(r"(?s)<!--(?:(?!<!--).)*?-->", "", without_private_spans(prose, REDACTED))
    found: list[tuple[list[str], str]] = []
    lead_in, is_skipped, is_wrapped = "", False, False
    for line in map(str.rstrip, prose.split("\n")):
        if heading := _HEADING.match(line):
            lead_in, is_skipped, is_wrapped = line, slug(heading[1]) in _SECTIONS_WITHOUT_CLAIMS, False
        elif is_skipped or not line.strip("> ") or _TABLE_RULE.fullmatch(line):
            is_wrapped = False
            if "|" in line and found and not is_skipped:  # The row above it names the columns.
                lead_in += found.pop()[0][-1]
        else:
            if is_wrapped and not _ITEM.match(line):
                found[-1][0].append(line)
            else:
                found.append(([line], lead_in if _ITEM.match(line) else ""))
            if not _ITEM.match(found[-1][0][0]):
                lead_in = line if words_of(line).rstrip("*_").endswith(":") else ""
            is_wrapped = not _LINE_ENDS_A_CLAIM.search(line)
    return [Claim("\n".join(lines), lead_in) for lines, lead_in in found]


def uncited(text: str) -> list[str]:
    """Return the claims that cite no source or page, as they are written."""
    return [
        claim.text
        for claim in claims_in(text)
        if _states_something(claim.text)
        and not re.search(rf"\b{RAW}/\S", claim.text + claim.lead_in)
        and without_cited_pages(claim.text) == claim.text
    ]


def _states_something(line: str) -> bool:
    """Return False for a flag, a lead-in, a question, or a label with its links."""
    words = _ANY_LINK.sub("", _ITEM.sub("", line, count=1) if _ITEM.match(line) else line)
    is_long = terms.length_in_letters("".join(filter(str.isalpha, words))) >= _MIN_CLAIM_LETTERS
    is_open = words.rstrip("*_ ").endswith((":", "?"))
    return (is_long or any(map(str.isdigit, words))) and not is_open and not FLAG.match(line)


def quoted(claims: list[str]) -> str:
    """Return the first few claims in quotation marks, and the number of the rest."""
    shown = [f'"{one_line_preview(redact(_words(claim)), 100)}"' for claim in claims[:3]]
    return ", ".join(shown) + (f" and {len(claims) - 3:,} more" if claims[3:] else "")


_MAX_EXCERPT_CHARACTERS = 480


def excerpt(text: str, query: str) -> str:
    """Return the sentences of a text that best match a query, in their order and without citations.

    If none matches, they are its first.
    """
    said = [part for claim in claims_in(text) for part in _SENTENCE_END.split(_words(claim.text)) if part]
    scores, chosen, room = _scores([*map(_terms, said)], _terms(query)), list[int](), _MAX_EXCERPT_CHARACTERS
    for number in sorted(range(len(said)), key=lambda number: -scores[number]):
        if chosen and (len(said[number]) > room or (scores[chosen[0]] and not scores[number])):
            break
        chosen.append(number)
        room -= len(said[number]) + 1
    return one_line_preview(
        " ".join(said[number] for number in sorted(chosen)) or text, _MAX_EXCERPT_CHARACTERS
    )


def supporting_sources(pages: Pages, answer: str) -> list[str]:
    """Return the sources that an answer cites, and those of the claims that it repeats from its pages."""
    whole = Page("answer", answer)
    found, evidence = pages.cited(whole), {path: _evidence(pages, path) for path in pages.linked(whole)}
    for claim in claims_in(answer):
        for sentence in _SENTENCE_END.split(claim.text):
            cited = pages.linked(Page("answer", sentence)) or pages.linked(Page("answer", claim.text))
            said = _terms(_words(without_cited_pages(sentence)))
            for path in cited or evidence:
                found += _sources_for(said, evidence.get(path, []), needed=1 if cited else 2)
    return list(dict.fromkeys(found))


def _evidence(pages: Pages, path: str) -> list[tuple[set[str], list[str]]]:
    """Return the terms and the sources of each stretch of a page that ends in a citation."""
    found = []
    for claim in claims_in(pages.texts[path]):
        ends = [citation.end() for citation in CITATION.finditer(claim.text)][:-1]
        for start, end in zip([0, *ends], [*ends, len(claim.text)], strict=True):
            stretch = claim.text[start:end]
            if cited := pages.cited(Page(path, stretch.strip())) or pages.cited(Page(path, claim.lead_in)):
                found.append((_terms(_words(stretch)), cited))
    return found


def _sources_for(said: set[str], evidence: list[tuple[set[str], list[str]]], needed: int) -> Iterator[str]:
    """Yield the sources of the claim that is most like a sentence, then of those that account for the rest.

    The first must share `needed` terms with it, and each other two more.
    """
    while evidence:
        scores = _scores([known for known, _ in evidence], said)
        known, cited = evidence[scores.index(max(scores))]
        if len(said & known) < needed:
            return
        yield from cited
        said, needed = said - known, 2


def _scores(texts: list[set[str]], wanted: set[str]) -> list[float]:
    """Score each text by the wanted terms that it has. One that many of them have counts for less."""
    holders = Counter(term for text in texts for term in text & wanted)
    return [sum(1 / holders[term] for term in sorted(text & wanted)) for text in texts]


def _words(claim: str) -> str:
    return words_of(LINE_MARKS.sub("", claim))


def _terms(text: str) -> set[str]:
    return {word.term for word in terms.words(text) if word.text not in STOP_WORDS}


_WIKI_FRAGMENT = re.compile(r"\s*#(.*?)(?:\\?\||\]\])")
_MARKDOWN_FRAGMENT = re.compile(r"#([^>]*(?=>)|(?:[^\s()]|\([^\s()]*\))*)")
_BLOCK_ID = re.compile(r"(?:^|\s)(\^[\w-]+)\s*$", re.MULTILINE)


class Places:
    """Checks the part of a link after `#`: a heading, a block's `^id`, or a PDF's `page=N`."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._known: dict[tuple[str, str | None], set[str]] = {}

    def missing(self, pages: Pages, page: Page) -> list[str]:
        """Return the page's links, as `file#place`, that lead to a file but to no place in it."""
        missing = []
        for link in markdown.read_markup(page.text).links if "#" in page.text else ():
            span = link.end, link.end + len(link.text)
            fragment = (_WIKI_FRAGMENT if link.form == "wiki" else _MARKDOWN_FRAGMENT).match(page.text, *span)
            if fragment and (path := pages.resolve(link.target, page.path)):
                place = (fragment[1] if link.form == "wiki" else unquote(fragment[1])).strip()
                known = self._in(path, page.text if path == page.path else pages.texts.get(path))
                # Obsidian names a heading within another as `#outer#inner`.
                if _key(place) not in known and not known.issuperset(map(_key, place.split("#"))):
                    missing.append(f"{link.target}#{place}")
        return list(dict.fromkeys(missing))

    def _in(self, path: str, text: str | None) -> set[str]:
        """Return the places in a page with this text, or else in the file."""
        if (known := self._known.get((path, text))) is None:
            self._known[path, text] = known = {"", "top"}  # In HTML, both mean the start of any file.
            with suppress(InvalidInputError):
                known.update(f"page{number + 1}" for number in range(sources.pdf_pages(self._folder, path)))
                text = sources.text_of(self._folder, path) if text is None else text
                # Other formats may mark no headings, so there any line may be one.
                headings = (
                    (block.heading for block in markdown.blocks(text)) if is_note(path) else text.split("\n")
                )
                known.update(map(_key, (*headings, *_BLOCK_ID.findall(text))))
        return known


def _key(place: str) -> str:
    """Return a place's letters and digits, which is all that Obsidian's and GitHub's spellings share."""
    return place if place.startswith("^") else slug(words_of(place[:1000]), 150).replace("-", "")


_MAX_PASSAGES = 5000


def contradictions(site: WikiContext) -> list[Contradiction]:
    """Return what the pages flag, by path.

    The keyword index says which pages to open. Their files say the rest, so a flag goes as soon as it is
    deleted.
    """
    with site.db.read() as tx:
        where = filters.in_vaults([properties.get_all(tx).get("wiki_vault", "")])
        holders = tx.keyword_candidates(
            [word.term for word in terms.words("contradiction")], where, _MAX_PASSAGES
        )
        rows = vaults.files_of(tx, {row["owner_id"] for row in holders})
    with site.folder.file_errors():
        return [
            Contradiction(uri=source_address(row.source_id), path=row.path, text=text)
            for row in sorted(rows, key=lambda row: row.path)
            if row.source_id and is_page(row.path) and (file := site.folder.pages / row.path).is_file()
            for text in Page(row.path, decode_text(file.read_bytes()) or "").contradictions
        ]
