"""Documents, from a string or a file, as drafts."""

import io
import logging
from pathlib import Path
from typing import Any, NamedTuple

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, one_line
from memex.domain.names import digest
from memex.domain.vocabulary import AGENT, Actor, choose
from memex.ingest.drafts import Draft, make_draft
from memex.ingest.files import read_bytes
from memex.ingest.transcripts import plain
from memex.text import html, markdown
from memex.text.decoding import decode
from memex.text.links import read_markup
from memex.text.patterns import without_colours
from memex.text.secrets import redact
from memex.text.words import composed

KINDS = ("doc", "note", "code", "conversation")

_MARKDOWN_SUFFIXES = {".md", ".markdown", ".mdx"}
_PROSE_SUFFIXES = {"", ".txt", ".text", ".rst", ".adoc", ".org", ".tex", ".log", *_MARKDOWN_SUFFIXES}
_MOST_TAGS = 500
_PAGE_SUFFIXES = {".html", ".htm", ".xhtml"}

log = logging.getLogger(__name__)


class Document(NamedTuple):
    text: str
    kind: str = "doc"
    title: str | None = None
    uri: str | None = None
    tags: tuple[str, ...] = ()


def drafts_of(
    document: Document, actor: Actor, *, kind: str | None, uri: str | None, title: str | None, **details: Any
) -> list[Draft]:
    """One draft, or one a turn for a conversation. What the caller says beats what the file says."""
    kind, uri = choose("kind", kind or document.kind, KINDS), uri or document.uri
    text = limits.check_text("the document", document.text, limits.DOCUMENT_BYTES)
    if kind == "conversation":
        return _messages(text, actor, uri or title, details)
    title = title or document.title or (None if kind == "code" else markdown.first_heading(text))
    details["tags"] = (*limits.check_labels("a tag", details.get("tags")), *document.tags)
    return [make_draft(text, kind, uri=uri, title=title, **details)]


def _messages(text: str, actor: Actor, thread: str | None, details: dict[str, Any]) -> list[Draft]:
    text = limits.check_text("the conversation", without_colours(text), limits.DOCUMENT_BYTES)
    # A secret may look like a turn, or run over several.
    turns = list(plain.turns_in(io.StringIO(redact(text) if actor.trust == AGENT else text)))
    if not turns:
        raise InvalidInputError("the conversation has speakers but nothing that they said")
    thread = thread or f"talk-{digest(turns[0].text)[:12]}"
    return [
        make_draft(
            turn.text,
            "message",
            speaker=turn.speaker,
            thread=thread,
            uri=f"{thread}#{turn.key}",
            **(details if turn.at is None else details | {"at": times.to_datetime(turn.at)}),
        )
        for turn in turns
    ]


def read_file(path: Path, encoding: str | None, name: str | None = None) -> Document:
    """`name` is the title of a code file, by default its file name."""
    data, suffix = read_bytes(path, limits.DOCUMENT_BYTES), path.suffix.lower()
    uri = path.resolve().as_uri()
    if suffix == ".pdf" or data.startswith(b"%PDF-"):
        text, title = pdf_text(data, path)
    elif suffix in _PAGE_SUFFIXES:
        text, title = html.to_markdown(decode(data, str(path), encoding or html.declared_encoding(data)))
    else:
        text, title = decode(data, str(path), encoding), None
    limits.check_text(str(path), text, limits.DOCUMENT_BYTES)
    if suffix in _PROSE_SUFFIXES | _PAGE_SUFFIXES | {".pdf"}:
        tags = _tags_of(text, path) if suffix in _MARKDOWN_SUFFIXES else ()
        return Document(text, "doc", title or markdown.first_heading(text) or path.stem, uri, tags)
    return Document(text, "code", name or path.name, uri)


def _tags_of(text: str, path: Path) -> tuple[str, ...]:
    """Those of its properties, then those in its text."""
    markup = read_markup(text)
    if markup.properties.problem:
        log.warning("%s: %s, so they are read as plain text", path, markup.properties.problem)
    tags = map(composed, markup.tags[:_MOST_TAGS])
    return tuple(tag for tag in tags if len(tag.encode()) <= limits.LABEL_BYTES)


def pdf_text(data: bytes, path: Path) -> tuple[str, str | None]:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        text = "\n\n".join(page.extract_text().strip() for page in reader.pages)
        title = reader.metadata.title if reader.metadata else None
    except pypdf.errors.FileNotDecryptedError:
        raise InvalidInputError(f"{path} is locked with a password; save an unlocked copy") from None
    except Exception as error:  # A damaged file can fail anywhere in the parser.
        raise InvalidInputError(f"{path} is not a readable PDF: {one_line(error)}") from error
    if not text.strip():
        raise InvalidInputError(f"{path} has no text layer; if it is a scan, run OCR on it first")

    def clean(extracted: str) -> str:
        return extracted.replace("\0", "").encode(errors="replace").decode()

    return clean(text), clean(title) if isinstance(title, str) else None
