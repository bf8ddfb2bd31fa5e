"""The table of built-in readers, and those of plain text, markdown, HTML and PDF."""

import io
import logging
import re
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from memex.domain import limits
from memex.domain.errors import InvalidInputError, one_line
from memex.ingest.readers import archives, markup
from memex.ingest.readers.registry import Content, InputFile, Reader, numbered, register_reader
from memex.text import conversion, markdown

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

# Their text is packed or encoded, so it cannot be edited in place, or read without a reader.
ENCODED_FORMATS = ("pdf", "docx", "xlsx", "pptx", "epub", "eml", "rtf")
# A scan may have its page number or a scanner's stamp as text.
MAX_STAMP_LENGTH = 30

# A first line that is underlined, or one that AsciiDoc marks.
_PLAIN_TITLE = re.compile(r"\s*+(?:[=#*-]{3,}+ *+\n)?(?:= (.+)|(.+)\n[=#*-]{3,}+ *+$)", re.MULTILINE)

log = logging.getLogger(__name__)


def _read_plain(file: InputFile) -> Content:
    """Return the text under its first line if that is marked as a title, since `#` is no heading here."""
    title = _PLAIN_TITLE.match(text := file.text())
    return Content(text, (title[1] or title[2]) if title and not markdown.front_matter(text) else file.stem)


def _read_markdown(file: InputFile) -> Content:
    """Return the text with its tags, and the title in its properties."""
    text = limits.check_text(file.name, file.text(), limits.DOCUMENT_BYTES)
    properties, _, tags = markdown.read_markup(text)
    if properties.problem:
        log.warning("%s: %s, so they are read as plain text", file.name, properties.problem)
    return Content(text, properties.title, tuple(tags))


def _read_html(file: InputFile) -> Content:
    page = conversion.decode_page(file.data, file.name, file.encoding)
    if file.as_code:
        return Content(page)
    text, title = conversion.html_to_markdown(page)
    return Content(text, title, at=conversion.date_of_page(page))


def _is_html_without_suffix(file: InputFile) -> bool:
    """True for a web page with no suffix. With one, such as `.php`, it is source code."""
    return not file.suffix and conversion.is_html(file.data)


def _read_pdf(file: InputFile) -> Content:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        reader = pypdf.PdfReader(io.BytesIO(file.data))
        texts = [page.extract_text().strip() for page in reader.pages]
        scans = [
            number
            for number, (page, text) in enumerate(zip(reader.pages, texts, strict=True), 1)
            if not text or (len(text) <= MAX_STAMP_LENGTH and _shows_a_picture(page))
        ]
        title = reader.metadata.title if reader.metadata else None
    except pypdf.errors.FileNotDecryptedError:
        raise InvalidInputError(f"{file.name} is locked with a password; save an unlocked copy") from None
    except Exception as error:  # A damaged file can fail anywhere in the parser.
        raise InvalidInputError(f"{file.name} is not a readable PDF: {one_line(error)}") from error
    if not any(texts):
        raise InvalidInputError(f"{file.name} has no text layer; if it is a scan, run OCR on it first")
    unread = numbered(scans, "page", " with little or no text, perhaps scanned")
    return Content(markdown.storable("\n\n".join(texts)), title, unread=unread, saved_at=_pdf_time(reader))


def _pdf_time(reader: "PdfReader") -> datetime | None:
    with suppress(ValueError, TypeError, AttributeError):  # A malformed date is no reason to refuse a file.
        if properties := reader.metadata:
            return properties.creation_date or properties.modification_date
    return None


def _shows_a_picture(page: "PageObject") -> bool:
    """True if a page has pictures and draws one. Pages may share their list of pictures."""
    contents = page.get_contents()
    return bool(
        len(page.images) and contents is not None and re.search(rb"\s(?:Do|BI)\b", contents.get_data())
    )


def _refuse_drawing(file: InputFile) -> Content:
    raise InvalidInputError(f"{file.name} is a drawing, not text")


def _unless_code(read: Reader) -> Reader:
    """Return a reader of a text format that gives the source instead, when that is asked for."""
    return lambda file: file.text() if file.as_code else read(file)


for suffix in ("txt", "text", "rst", "adoc", "tex", "log"):
    register_reader(suffix, _read_plain)
for suffix in ("md", "markdown", "mdx"):
    register_reader(suffix, _unless_code(_read_markdown))
for suffix in ("html", "htm", "xhtml"):
    register_reader(suffix, _read_html, detect=_is_html_without_suffix)
for suffix in ("svg", "excalidraw", "drawio", "tldr"):
    register_reader(suffix, _refuse_drawing)
register_reader("pdf", _read_pdf, detect=lambda file: file.data.startswith(b"%PDF-"))
register_reader("docx", archives.read_word, detect=partial(archives.has_part, "word/document.xml"))
register_reader("xlsx", archives.read_workbook, detect=partial(archives.has_part, "xl/workbook.xml"))
register_reader("pptx", archives.read_slides, detect=partial(archives.has_part, "ppt/presentation.xml"))
register_reader("epub", archives.read_book, detect=partial(archives.has_part, "META-INF/container.xml"))
register_reader("ipynb", _unless_code(markup.read_notebook), detect=markup.is_notebook)
register_reader("eml", _unless_code(markup.read_mail), detect=markup.is_mail)
register_reader("rtf", _unless_code(markup.read_rtf), detect=markup.is_rtf)
register_reader("org", _unless_code(markup.read_org))
register_reader("vtt", _unless_code(markup.read_subtitles), detect=markup.is_subtitles)
