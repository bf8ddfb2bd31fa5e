"""Converts web pages to markdown, and PDFs to text."""

import codecs
import io
import logging
import re
import warnings

from memex.domain.errors import InvalidInputError, one_line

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


def is_html(data: bytes) -> bool:
    return bool(_HTML_START.match(data))


def declared_encoding(page: bytes) -> str | None:
    """Return the charset that a page declares, or None if it is unknown or a form of Unicode."""
    from bs4.dammit import EncodingDetector

    label = EncodingDetector.find_declared_encoding(page, is_html=True) or "utf-8"
    try:
        name = codecs.lookup(re.sub(r"^windows-(?=\d+$)", "cp", label)).name
    except (LookupError, ValueError):
        return None
    return None if name.startswith("utf") else _WINDOWS_ENCODINGS.get(name, name)


def html_to_markdown(page: str) -> tuple[str, str | None]:
    """Return the readable part of a page as markdown, and its title."""
    from bs4 import BeautifulSoup, Declaration, ProcessingInstruction
    from markdownify import MarkdownConverter

    with warnings.catch_warnings(action="ignore"):
        # Escaped, <private> tags survive the conversion, and still mark what must be removed.
        soup = BeautifulSoup(_PRIVATE_TAG.sub("&lt;", page), "html.parser")
    title = " ".join(soup.title.get_text().split()) if soup.title else None
    for element in soup(_NOT_CONTENT):
        if not element.decomposed and not element.find("body"):  # An unclosed head swallows the body.
            element.decompose()
    for node in list(soup.descendants):  # XHTML's first line, and the conditions that Word leaves.
        if isinstance(node, Declaration | ProcessingInstruction):
            node.extract()
    for image in soup("img"):
        image.replace_with(str(image.get("alt", "")))
    converter = MarkdownConverter(heading_style="atx", escape_underscores=False, escape_asterisks=False)
    try:
        return str(converter.convert_soup(soup)).strip(), title
    except RecursionError:  # Unclosed tags nest without end; the words matter more than the markup.
        return soup.get_text("\n").strip(), title


PDF_SIGNATURE = b"%PDF-"


def pdf_to_text(data: bytes, name: str) -> tuple[str, str | None]:
    """Return a PDF's text and its title."""
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        text = "\n\n".join(page.extract_text().strip() for page in reader.pages)
        title = reader.metadata.title if reader.metadata else None
    except pypdf.errors.FileNotDecryptedError:
        raise InvalidInputError(f"{name} is locked with a password; save an unlocked copy") from None
    except Exception as error:  # A damaged file can fail anywhere in the parser.
        raise InvalidInputError(f"{name} is not a readable PDF: {one_line(error)}") from error
    if not text.strip():
        raise InvalidInputError(f"{name} has no text layer; if it is a scan, run OCR on it first")

    def clean(extracted: str) -> str:
        return extracted.replace("\0", "").encode(errors="replace").decode()

    return clean(text), clean(title) if isinstance(title, str) else None
