"""Write a wiki's index and log. Code writes both, not the agent, so neither is ever cut short or wrong."""

import re
from datetime import datetime
from itertools import groupby

from memex.text.private_spans import without_private_spans
from memex.text.secrets import REDACTED
from memex.vault.paths import folder_of
from memex.wiki.folder import ANSWERS, template
from memex.wiki.pages import Page, Pages, as_words, is_page, link_to

_MAX_SUMMARY_LENGTH, _MAX_SUBJECT_LENGTH = 160, 300
_MAX_LINKS_SHOWN = 8
_CITATION = re.compile(r" ?\(?(?:\[\[raw/[^\]]{0,1000}+\]\]|\[[^\[\]]*\]\([./]*raw/[^)]{0,1000}+\))\)?")
_CITED_PAGES = re.compile(r"(?: ?\[\[[^\[\]|]*\]\]){1,50}+(?=[.!?]|$)", re.MULTILINE)
_LINK = re.compile(r"!?\[\[(?:[^\[\]|]*\|)?([^\[\]]*)\]\]|!?\[([^\[\]]*)\]\([^)]{0,1000}+\)")
_LOG_ENTRY_START = re.compile(r"^(?=## \[\d{4}-)", re.MULTILINE)


def index(pages: Pages) -> str:
    """Return the text of the index: a line for each page, under the name of its folder."""
    parts = [template("index.md")]
    paths = sorted(filter(is_page, pages.names), key=lambda path: (folder_of(path), path))
    for folder, members in groupby(paths, folder_of):
        parts.append(f"\n## {as_words(folder) or 'Uncategorised'}\n\n")
        parts += [f"- {_index_line(pages, path)}\n" for path in members]
    return "".join(parts)


def plain(text: str) -> str:
    """Return markdown as one line of words: links become their labels, and citations are dropped."""
    return as_words(_LINK.sub(lambda link: link[1] or link[2] or "", _CITATION.sub("", text)))


def log_entry(at: datetime, kind: str, subject: str, lines: list[str]) -> str:
    """Return an entry to append to the log."""
    heading = f"## [{at:%Y-%m-%d %H:%M}] {kind} | {as_words(_shorten(subject, _MAX_SUBJECT_LENGTH))}"
    return f"\n{heading}\n\n" + "".join(f"- {line}\n" for line in lines)


def log_entries(log: str) -> list[str]:
    """Split the log into its entries, oldest first."""
    return [entry.strip() for entry in _LOG_ENTRY_START.split(log)[1:]]


def _index_line(pages: Pages, path: str) -> str:
    """Return a page's line in the index: its link, its summary, and the pages that it links to."""
    if path not in pages.texts:
        return link_to(path)
    page = pages.page(path)
    linked, summary = pages.linked(page), _summary(page)
    shown = [link_to(other) for other in linked[:_MAX_LINKS_SHOWN]]
    if len(linked) > _MAX_LINKS_SHOWN:
        shown.append(f"{len(linked) - _MAX_LINKS_SHOWN:,} more")
    line = link_to(path, page.title)
    if summary:
        line += f": {summary}"
    if shown:
        line += f" → {', '.join(shown)}"
    return line


def _summary(page: Page) -> str:
    """Return the first sentence of a page's prose."""
    prose = without_private_spans(page.body, REDACTED)[:4000]
    if folder_of(page.path) == ANSWERS:
        prose = _CITED_PAGES.sub("", prose)
    for paragraph in re.split(r"\n\s*\n|^#.*", prose, flags=re.MULTILINE):
        if (text := plain(paragraph).lstrip("-*> ")) and not text.startswith(("```", "~~~", "|")):
            return _shorten(re.split(r"(?<=[.!?]) (?=[A-Z])|(?<=。)", text)[0], _MAX_SUMMARY_LENGTH)
    return ""


def _shorten(text: str, length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"
