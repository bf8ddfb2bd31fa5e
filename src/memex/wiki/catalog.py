"""The index and the log. Code writes both, so neither is ever cut short or wrong."""

import re
from datetime import datetime
from itertools import groupby

from memex.text.private_spans import without_private_spans
from memex.text.secrets import REDACTED
from memex.vault.paths import folder_of
from memex.wiki.folder import ANSWERS, template
from memex.wiki.pages import Page, Pages, as_words, is_page, link_to

_SUMMARY_CHARACTERS, _SUBJECT_CHARACTERS = 160, 300
_CONNECTIONS = 8
_CITATION = re.compile(r" ?\(?(?:\[\[raw/[^\]]{0,1000}+\]\]|\[[^\[\]]*\]\([./]*raw/[^)]{0,1000}+\))\)?")
_CITED_PAGES = re.compile(r"(?: ?\[\[[^\[\]|]*\]\]){1,50}+(?=[.!?]|$)", re.MULTILINE)
_LINK = re.compile(r"!?\[\[(?:[^\[\]|]*\|)?([^\[\]]*)\]\]|!?\[([^\[\]]*)\]\([^)]{0,1000}+\)")
_ENTRY = re.compile(r"^(?=## \[\d{4}-)", re.MULTILINE)


def index(pages: Pages) -> str:
    """A line a page, under the name of its folder."""
    parts = [template("index.md")]
    paths = sorted(filter(is_page, pages.names), key=lambda path: (folder_of(path), path))
    for category, members in groupby(paths, folder_of):
        parts.append(f"\n## {as_words(category) or 'Uncategorised'}\n\n")
        parts += [f"- {_entry(pages, path)}\n" for path in members]
    return "".join(parts)


def plain(text: str) -> str:
    """Its words alone: links give way to their labels, and citations go."""
    return as_words(_LINK.sub(lambda link: link[1] or link[2] or "", _CITATION.sub("", text)))


def log_entry(at: datetime, kind: str, subject: str, lines: list[str]) -> str:
    heading = f"## [{at:%Y-%m-%d %H:%M}] {kind} | {as_words(_shortened(subject, _SUBJECT_CHARACTERS))}"
    return f"\n{heading}\n\n" + "".join(f"- {line}\n" for line in lines)


def log_entries(log: str) -> list[str]:
    return [entry.strip() for entry in _ENTRY.split(log)[1:]]


def _entry(pages: Pages, path: str) -> str:
    if path not in pages.texts:
        return link_to(path)
    page = pages.page(path)
    linked, summary = pages.linked(page), _summary(page)
    shown = [link_to(each) for each in linked[:_CONNECTIONS]]
    if len(linked) > _CONNECTIONS:
        shown.append(f"{len(linked) - _CONNECTIONS:,} more")
    return link_to(path, page.title) + f": {summary}" * bool(summary) + f" → {', '.join(shown)}" * bool(shown)


def _summary(page: Page) -> str:
    """The first sentence of its prose."""
    prose = without_private_spans(page.body, REDACTED)[:4000]
    if folder_of(page.path) == ANSWERS:
        prose = _CITED_PAGES.sub("", prose)
    for paragraph in re.split(r"\n\s*\n|^#.*", prose, flags=re.MULTILINE):
        if (text := plain(paragraph).lstrip("-*> ")) and not text.startswith(("```", "~~~", "|")):
            return _shortened(re.split(r"(?<=[.!?]) (?=[A-Z])|(?<=。)", text)[0], _SUMMARY_CHARACTERS)
    return ""


def _shortened(text: str, length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"
