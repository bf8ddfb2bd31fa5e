"""A snapshot of a wiki's pages, what they link to and cite, and the index and log that list them.

Code writes the index and the log, not the agent, so neither is ever cut short or wrong.
"""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property
from itertools import groupby
from pathlib import Path
from unicodedata import category, normalize

from memex.text import markdown
from memex.text.markdown import Link, read_markup
from memex.text.patterns import without_colours
from memex.text.secrets import REDACTED, redact, without_private_spans
from memex.vault.links import Resolver, folder_of, is_note, title_of, without_controls, without_suffix
from memex.vault.scan import scan_vault
from memex.wiki.directory import ANSWERS, INDEX, LOG, RAW, SCHEMA, decode_text, template

_NOTEBOOK = ".ipynb"
_HEADING = re.compile(r"^(#{1,2})[ \t]+((?:.*[^ \t#\n])?)", re.MULTILINE)
# A stored source, named in prose or in code marks instead of a link.
_NAMED_SOURCE = re.compile(rf"(?<![\w-]){RAW}/\d{{8}}-\d{{6}}[.-][^\s\[\]()<>|#`'\",;:*]*[^\W_]")

# `> **Contradiction:**`, however a model or a person varies its marks, or Obsidian's callout.
FLAG = re.compile(
    r"^[> \t]*+(?:[-*+] )?(?:\[!contradiction\][+-]?|\[!\w+\][+-]? contradiction\b:?"
    r"|[^\w\n#]{0,6}contradiction(?:[*_]{0,3}:[*_]{0,3}|[*_]{2}))",
    re.IGNORECASE | re.MULTILINE,
)
LINE_MARKS = re.compile(r"^[> \t]*+(?:[-*+] )?", re.MULTILINE)
_MAX_FLAG_CHARACTERS = 2000

# What opens a tag, an image or a link.
_MARKUP = re.compile(r"<(?=[A-Za-z/!?])|\[(?!REDACTED\](?![(\[]))")


def is_raw(path: str) -> bool:
    """Return whether a path is under `raw/`, where the sources are."""
    return path.partition("/")[0].lower() == RAW


def is_page(path: str) -> bool:
    """Return whether a path is a note other than a source, the schema, the index or the log."""
    return is_note(path) and not is_raw(path) and path not in (SCHEMA, INDEX, LOG)


def is_editable(path: str) -> bool:
    """Return whether an agent may write this path: a page, the schema or a notebook."""
    return is_page(path) or path == SCHEMA or (path.endswith(_NOTEBOOK) and not is_raw(path))


def escape_markdown(text: str) -> str:
    """Return one line of markdown that shows the text, and holds no HTML, image, link or control code."""
    public = without_private_spans(text, REDACTED)  # With its tags escaped, a span would pass for public.
    line = " ".join(without_controls(without_colours(public)).split())
    return _MARKUP.sub(lambda mark: "&lt;" if mark[0] == "<" else "&#91;", line)


def link_to(path: str, label: str | None = None) -> str:
    """Return a wikilink to a path, or plain words if no link to it would be safe."""
    if "<" in path or without_controls(path) != path:
        return escape_markdown(label or path)
    shown = label and escape_markdown(re.sub(r"[\[\]|]", " ", label))
    return f"[[{path if is_raw(path) else without_suffix(path)}{f'|{shown}' if shown else ''}]]"


def slug(text: str, length: int = 60) -> str:
    """Return the text in kebab-case, in any script."""
    letters = (char if category(char)[0] in "LNM" else " " for char in normalize("NFC", text[:1000].lower()))
    kebab = "-".join("".join(letters).split())
    return kebab.encode()[: 3 * length].decode(errors="ignore")[:length].strip("-")


class Page:
    """One page's text, parsed on demand."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text

    @cached_property
    def links(self) -> list[Link]:
        return [link for link in read_markup(self.text).links if link.target]

    @cached_property
    def targets(self) -> list[str]:
        """The targets of its links, then the sources that it names without a link."""
        linked = [link.target for link in self.links]
        edges = [0, *(edge for link in self.links for edge in (link.start, link.end)), len(self.text)]
        between = zip(edges[::2], edges[1::2], strict=True)
        named = [name for start, end in between for name in _NAMED_SOURCE.findall(self.text, start, end)]
        return list(dict.fromkeys(linked + named))

    @cached_property
    def title(self) -> str:
        return next((name for _, level, name in self._headings if level == 1 and name), title_of(self.path))

    @cached_property
    def related_span(self) -> tuple[int, int] | None:
        """The start and end of its `## Related` section, if it has one."""
        ends = [start for start, _, _ in self._headings[1:]] + [len(self.text)]
        sections = zip(self._headings, ends, strict=False)
        spans = [(at, end) for (at, level, name), end in sections if (level, name.lower()) == (2, "related")]
        return spans[-1] if spans else None

    @cached_property
    def body(self) -> str:
        """Its text without its properties, its title and its `## Related` section."""
        start, end = self.related_span or (len(self.text), len(self.text))
        text = self.text[self._prose_start : start] + self.text[end:]
        return re.sub(r"\A\s*#[ \t].*", "", text).strip()

    @cached_property
    def contradictions(self) -> list[str]:
        """The words of each contradiction that it flags, outside code."""
        if not FLAG.search(text := without_private_spans(self.text, REDACTED)):
            return []
        flags = [flag for span in markdown.prose_spans(text, 0) for flag in FLAG.finditer(text, *span)]
        found = []
        for flag, limit in zip(flags, [*(flag.start() for flag in flags[1:]), len(text)], strict=False):
            following = text[flag.end() : min(limit, flag.end() + _MAX_FLAG_CHARACTERS)]
            first, *rest = re.split(r"\n[ \t]*\n", re.split(r"\n#{1,6} ", following)[0])
            # A flag that cites nothing is only a heading for the claims beneath it.
            flagged = first if f"{RAW}/" in first else "\n".join([first, *rest[:1]])
            found.append(redact(words_of(LINE_MARKS.sub("", flagged))))
        return found

    @cached_property
    def _prose_start(self) -> int:
        return properties.end() if (properties := markdown.front_matter(self.text)) else 0

    @cached_property
    def _headings(self) -> list[tuple[int, int, str]]:
        """The offset, level and text of each heading of level 1 or 2, outside code."""
        spans = markdown.prose_spans(self.text, self._prose_start)
        found = (heading for start, end in spans for heading in _HEADING.finditer(self.text, start, end))
        return [(heading.start(), len(heading[1]), heading[2]) for heading in found]


class Pages:
    """A snapshot of a wiki.

    `names` are all the files that a link can lead to, `texts` those an agent may edit.
    """

    def __init__(self, names: Iterable[str], texts: Mapping[str, str]) -> None:
        self.names, self.texts = {*names, *texts}, dict(texts)
        self._parsed: dict[str, Page] = {}

    @classmethod
    def read(cls, folder: Path) -> "Pages":
        """Read a wiki from the disk. Symbolic links and files that are not Unicode get a name but no text."""
        listing = scan_vault(str(folder), obey_rules=False)
        editable = filter(is_editable, listing.found.keys() - set(listing.symlinks))
        texts = {path: decode_text((folder / path).read_bytes()) for path in sorted(editable)}
        return cls(listing.found, {path: text for path, text in texts.items() if text is not None})

    def changed(self, texts: Mapping[str, str | None]) -> "Pages":
        """Return a copy with these texts. None removes a page."""
        kept = {path: text for path, text in {**self.texts, **texts}.items() if text is not None}
        result = Pages(self.names - texts.keys(), kept)
        result._parsed = {path: page for path, page in self._parsed.items() if path not in texts}
        return result

    def paths(self) -> list[str]:
        return sorted(filter(is_page, self.texts))

    def page(self, path: str) -> Page:
        if path not in self._parsed:
            self._parsed[path] = Page(path, self.texts[path])
        return self._parsed[path]

    def resolve(self, target: str, source: str) -> str | None:
        """Return the file that a link in `source` most likely means, or None if it is broken."""
        found = self._resolver.resolve(target, source)
        return found[0] if found else None

    def reached(self, page: Page, targets: Iterable[str] | None = None) -> list[str]:
        """Return the other files that a page's links, or just these `targets`, lead to."""
        found = (self.resolve(target, page.path) for target in (page.targets if targets is None else targets))
        return [path for path in dict.fromkeys(found) if path and path != page.path]

    def broken(self, page: Page) -> list[str]:
        """Return the targets of a page's broken links."""
        return [target for target in page.targets if not self.resolve(target, page.path)]

    def cited(self, page: Page) -> list[str]:
        """Return the sources that a page cites."""
        return list(filter(is_raw, self.reached(page)))

    def linked(self, page: Page) -> list[str]:
        """Return the other pages that a page links to."""
        return [path for path in self.reached(page) if is_page(path) and path in self.texts]

    def related(self, page: Page) -> list[str]:
        """Return the pages that a page lists under `## Related`."""
        start, end = page.related_span or (0, 0)
        reached = self.reached(page, [link.target for link in page.links if start <= link.start < end])
        return [path for path in reached if is_page(path) and path in self.texts]

    @cached_property
    def _resolver(self) -> Resolver:
        return Resolver(self.names)


_MAX_SUMMARY_LENGTH, _MAX_SUBJECT_LENGTH = 160, 300
_MAX_LINKS_SHOWN = 8
_SOURCE_LINK = r"(?:\[\[raw/[^\]]{0,1000}+\]\]|\[[^\[\]]*\]\([./]*raw/[^)]{0,1000}+\))"
_SOURCE_LINKS = rf"{_SOURCE_LINK}(?:[,;]? ?{_SOURCE_LINK}){{0,50}}+"
CITATION = re.compile(rf" ?(?:\({_SOURCE_LINKS}\)|{_SOURCE_LINKS})")
_CITED_PAGES = re.compile(r"(?: ?\[\[[^\[\]|]*\]\]){1,50}+(?=[.!?]|$)", re.MULTILINE)
_LINK = re.compile(r"!?\[\[(?:[^\[\]|]*\|)?([^\[\]]*)\]\]|!?\[([^\[\]]*)\]\([^)]{0,1000}+\)")
_LOG_ENTRY_START = re.compile(r"^(?=## \[\d{4}-)", re.MULTILINE)


def render_index(pages: Pages) -> str:
    """Return the text of the index: a line for each page, under the name of its folder."""
    parts = [template("index.md")]
    paths = sorted(filter(is_page, pages.names), key=lambda path: (folder_of(path), path))
    for folder, members in groupby(paths, folder_of):
        parts.append(f"\n## {escape_markdown(folder) or 'Uncategorised'}\n\n")
        parts += [f"- {_index_line(pages, path)}\n" for path in members]
    return "".join(parts)


def words_of(text: str) -> str:
    """Return markdown as one line of words: links become their labels, and citations are dropped."""
    return " ".join(_LINK.sub(lambda link: link[1] or link[2] or "", CITATION.sub("", text)).split())


def plain_text(text: str) -> str:
    """Return `words_of` a text in a form that is safe to write into markdown."""
    return escape_markdown(words_of(text))


def without_cited_pages(text: str) -> str:
    """Remove the links that end a sentence as its evidence, as they do in an answer."""
    return _CITED_PAGES.sub("", text)


def log_entry(at: datetime, kind: str, subject: str, lines: list[str]) -> str:
    """Return an entry to append to the log."""
    heading = f"## [{at:%Y-%m-%d %H:%M}] {kind} | {escape_markdown(_shorten(subject, _MAX_SUBJECT_LENGTH))}"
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
    if page.contradictions:
        line += " (flags a contradiction)"
    if shown:
        line += f" → {', '.join(shown)}"
    return line


def _summary(page: Page) -> str:
    """Return the first sentence of a page's prose."""
    prose = without_private_spans(page.body, REDACTED)[:4000]
    if folder_of(page.path) == ANSWERS:
        prose = without_cited_pages(prose)
    for paragraph in re.split(r"\n\s*\n|^#.*", prose, flags=re.MULTILINE):
        if (text := plain_text(paragraph).lstrip("-*> ")) and not text.startswith(("```", "~~~", "|")):
            return _shorten(re.split(r"(?<=[.!?]) (?=[A-Z])|(?<=。)", text)[0], _MAX_SUMMARY_LENGTH)
    return ""


def _shorten(text: str, length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"
