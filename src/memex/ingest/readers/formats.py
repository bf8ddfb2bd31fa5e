"""The built-in readers: plain text, markdown, HTML and PDF."""

import logging

from memex.domain import limits
from memex.ingest.readers.registry import Content, InputFile, register_reader
from memex.text import conversion, markdown
from memex.text.decoding import decode
from memex.text.markdown import read_markup
from memex.text.words import composed

_MAX_TAGS = 500

log = logging.getLogger(__name__)


def _read_markdown(file: InputFile) -> Content:
    """Return the text with its tags, and its first heading or else the title in its properties."""
    text = limits.check_text(file.name, file.text(), limits.DOCUMENT_BYTES)
    if file.as_code:
        return Content(text)
    markup = read_markup(text)
    if markup.properties.problem:
        log.warning("%s: %s, so they are read as plain text", file.name, markup.properties.problem)
    title = next(filter(_fits_a_label, markup.properties.values.get("title", ())), None)
    tags = tuple(filter(_fits_a_label, map(composed, markup.tags[:_MAX_TAGS])))
    return Content(text, markdown.first_heading(text) or title, tags)


def _fits_a_label(text: str) -> bool:
    return len(text.encode()) <= limits.LABEL_BYTES


def _read_html(file: InputFile) -> Content:
    page = decode(file.data, file.name, file.encoding or conversion.declared_encoding(file.data))
    return Content(page) if file.as_code else Content(*conversion.html_to_markdown(page))


def _is_html_without_suffix(file: InputFile) -> bool:
    """True for a web page with no suffix. With one, such as `.php`, it is source code."""
    return not file.suffix and conversion.is_html(file.data)


def _read_pdf(file: InputFile) -> Content:
    return Content(*conversion.pdf_to_text(file.data, file.name))


for suffix in ("txt", "text", "rst", "adoc", "org", "tex", "log"):
    register_reader(suffix, InputFile.text)
for suffix in ("md", "markdown", "mdx"):
    register_reader(suffix, _read_markdown)
for suffix in ("html", "htm", "xhtml"):
    register_reader(suffix, _read_html, detect=_is_html_without_suffix)
register_reader("pdf", _read_pdf, detect=lambda file: file.data.startswith(conversion.PDF_SIGNATURE))
