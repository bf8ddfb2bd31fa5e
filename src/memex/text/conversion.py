"""Converts HTML to markdown."""

import codecs
import io
import re
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING

from memex.text.decoding import decode

if TYPE_CHECKING:
    from bs4 import BeautifulSoup

_HTML_START = re.compile(rb"(?i)(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)[\s>]")
# Browsers read each of these as its wider Windows form, and pages rely on that.
_WINDOWS_ENCODINGS = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "tis-620": "cp874",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
    "big5": "cp950",
    "gb2312": "gb18030",
    "gbk": "gb18030",
}
_PRIVATE_TAG = re.compile(r"(?i)<(?=/?private[\s>])")
_NOT_CONTENT = ["head", "title", "script", "style", "noscript", "template", "svg", "nav", "iframe"]
# markdownify takes these for inline elements, and would join their words to the next.
_BLOCKS = [
    *("address", "aside", "center", "details", "dialog", "fieldset", "figure", "footer", "form", "header"),
    *("hgroup", "legend", "main", "menu", "option", "search", "summary"),
]
_CONTROLS = ["button", "label", "select", "textarea"]
_META = re.compile(r"(?i)<meta\s[^<>]{0,300}?(?:date|published)[^<>]{0,300}>")
_DATE_PROPERTIES = (
    "[content]:is([name=date i], [name$='.date' i], [property$=published_time], [itemprop=datePublished])"
)
_URL = re.compile(r"(?i)https?:|mailto:")
_NOTE_ID = re.compile(r"(?:footnote|endnote|comment)-\w+$")
_NOTE_REFERENCE_ID = re.compile(r"(?:footnote|endnote|comment)-ref-")


def is_html(data: bytes) -> bool:
    return bool(_HTML_START.match(data))


def decode_page(data: bytes, name: str, encoding: str | None) -> str:
    """Decode a page by the encoding that the caller names, or else by the charset that it declares."""
    from bs4.dammit import EncodingDetector

    return decode(data, name, encoding or codec_for(EncodingDetector.find_declared_encoding(data, True)))


def decode_source(data: bytes, name: str, encoding: str | None) -> str:
    """Decode code by the named encoding, or else by its XML declaration or `coding` comment."""
    import tokenize

    from bs4.dammit import EncodingDetector

    if encoding or data.isascii():
        return decode(data, name, encoding)
    declared = EncodingDetector.find_declared_encoding(data)
    with suppress(SyntaxError):
        declared = declared or tokenize.detect_encoding(io.BytesIO(data).readline)[0]
    return decode(data, name, codec_for(declared))


def date_of_page(page: str) -> str | None:
    """Return the date of publication among a page's `meta` elements."""
    tags = " ".join(_META.findall(page))
    found = _parse(f"<head>{tags}</head>").select_one(_DATE_PROPERTIES) if tags else None
    return str(found["content"]) if found else None


def codec_for(charset: str | None) -> str | None:
    """Return the codec for a page's or a mail's charset, or None if it is unknown or a form of Unicode."""
    try:
        name = codecs.lookup(re.sub(r"^windows-(?=\d+$)", "cp", charset or "utf-8")).name
        b"    ".decode(name, "ignore")  # Some codecs, such as hex, are not of text.
    except (LookupError, ValueError):
        return None
    return None if name.startswith("utf") else _WINDOWS_ENCODINGS.get(name, name)


def html_to_markdown(page: str, *, local_links: bool = True) -> tuple[str, str | None]:
    """Return the readable part of a page as markdown, and its title.

    Without `local_links`, only a link to the web keeps its target.
    """
    soup = _parse(page)
    title = " ".join(soup.title.get_text().split()) if soup.title else None
    return _to_markdown(soup, local_links), title


def word_html_to_markdown(page: str) -> str:
    """Return mammoth's HTML of a Word document as markdown, with its notes as footnotes."""
    soup = _parse(page)
    labels: dict[str, str] = {}
    for link in soup("a", href=True):
        target = str(link["href"]).removeprefix("#")
        if _NOTE_REFERENCE_ID.match(target):
            link.clear()
        elif _NOTE_ID.match(target):
            link.string = labels.setdefault(target, f"[^{len(labels) + 1}]")
            if link.parent and link.parent.name == "sup":
                link.parent.name = "span"
    for paragraph in soup("p"):
        paragraph.append(" ")
        if paragraph.get_text().startswith("#"):  # The author's own sign makes no heading.
            paragraph.insert(0, "\\")
    for note in soup(["li", "dt"], id=_NOTE_ID):
        body = note.find_next_sibling("dd") if note.name == "dt" else note
        if body and note.parent:
            body.string = f"{labels.get(str(note['id']), '')}: {' '.join(body.get_text().split())}"
            body.name, note.parent.name = "p", "div"
        if note.name == "dt":
            note.clear()
    return _to_markdown(soup, local_links=False, table_infer_header=True)


def _parse(page: str) -> "BeautifulSoup":
    from bs4 import BeautifulSoup

    with warnings.catch_warnings(action="ignore"):
        # Escaped, <private> tags survive the conversion, and still mark what must be removed.
        return BeautifulSoup(_PRIVATE_TAG.sub("&lt;", page), "html.parser")


def _to_markdown(soup: "BeautifulSoup", local_links: bool, table_infer_header: bool = False) -> str:
    from bs4 import Declaration, ProcessingInstruction
    from markdownify import MarkdownConverter

    for element in soup(_NOT_CONTENT):
        if not element.decomposed and not element.find("body"):  # An unclosed head swallows the body.
            element.decompose()
    for node in list(soup.descendants):  # XHTML's first line, and the conditions that Word leaves.
        if isinstance(node, Declaration | ProcessingInstruction):
            node.extract()
    for image in soup("img"):
        image.name, image.string = "span", str(image.get("alt", ""))
    for block in soup(_BLOCKS):
        block.name = "div"
    for control in soup(_CONTROLS):
        control.append(" ")
    for link in () if local_links else soup("a"):
        if link.get("epub:type") == "noteref":
            link.string = f"[^{link.get_text()}]"
        if not _URL.match(str(link.get("href"))):
            link.name = "span"
    converter = MarkdownConverter(
        heading_style="atx",
        escape_underscores=False,
        escape_asterisks=False,
        sup_symbol="^",
        table_infer_header=table_infer_header,
    )
    try:
        return str(converter.convert_soup(soup)).strip()
    except RecursionError:  # Unclosed tags nest without end; the words matter more than the markup.
        return soup.get_text("\n").strip()
