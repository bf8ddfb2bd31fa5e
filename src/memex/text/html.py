"""Web pages as markdown."""

import re
import warnings

_CHARSET = re.compile(rb"<meta[^>]{0,200}charset\s*=\s*[\"']?([\w-]{1,30})", re.IGNORECASE)
# As browsers do, since such pages are full of Windows's quotes and dashes.
_READ_AS_CP1252 = ("iso-8859-1", "latin1", "ascii", "us-ascii")
_NOT_CONTENT = ["head", "title", "script", "style", "noscript", "template", "svg", "nav", "iframe"]


def declared_encoding(page: bytes) -> str | None:
    """The page's own charset, unless the bytes are UTF-8: editors convert a page and leave its tag."""
    match = _CHARSET.search(page[:4096])
    try:
        page.decode()
    except UnicodeDecodeError:
        if match and not (name := match[1].decode().lower()).startswith("utf"):
            return "cp1252" if name in _READ_AS_CP1252 else name
    return None


def to_markdown(page: str) -> tuple[str, str | None]:
    """The readable part of a page, and its title."""
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    with warnings.catch_warnings(action="ignore"):
        soup = BeautifulSoup(page, "html.parser")
    title = " ".join(soup.title.get_text().split()) if soup.title else None
    for element in soup(_NOT_CONTENT):
        if not element.decomposed and not element.find("body"):  # An unclosed head swallows the body.
            element.decompose()
    for image in soup("img"):
        image.replace_with(str(image.get("alt", "")))
    converter = MarkdownConverter(heading_style="atx", escape_underscores=False, escape_asterisks=False)
    try:
        return str(converter.convert_soup(soup)).strip(), title
    except RecursionError:  # Unclosed tags nest without end; the words matter more than the markup.
        return soup.get_text("\n").strip(), title
