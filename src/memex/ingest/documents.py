"""Reading a document from a string, a file or a stream, and turning it into drafts to store."""

import io
import os
from pathlib import Path
from typing import IO, Any, NamedTuple

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError
from memex.domain.names import choose, digest
from memex.editors.transcripts import text_formats
from memex.ingest.drafts import Draft, make_draft
from memex.ingest.files import read_bytes
from memex.ingest.own_dates import own_time
from memex.ingest.readers.registry import READERS, InputFile, format_of, read_content
from memex.text import markdown
from memex.text.dates import parse_time
from memex.text.patterns import without_colours
from memex.text.secrets import redact
from memex.text.words import composed

KINDS = ("doc", "note", "code", "conversation")


class Document(NamedTuple):
    """A document that has been read. `lost_secrets` is true if redaction changed its text.

    `at`, `saved_at` and `unread` are those of its reader's `Content`.
    """

    text: str
    kind: str = "doc"
    title: str | None = None
    uri: str | None = None
    tags: tuple[str, ...] = ()
    lost_secrets: bool = False
    file: Path | None = None
    at: times.When | None = None
    unread: tuple[str, ...] = ()
    saved_at: times.When | None = None


def check_kind(kind: str | None) -> str | None:
    """Validate a kind of document. None means that the document's own kind is used."""
    return choose("kind", kind, KINDS) if kind else None


def refuse_file_name(text: object, may_look: bool) -> None:
    """Raise if a text is only a file's name. The disk is checked only if `may_look` is true."""
    if not isinstance(text, str) or "\n" in (name := text.strip()) or len(name) > limits.LABEL_BYTES:
        return
    suffix = _suffix_of(Path(name))
    is_file_name = " " not in name and suffix != "org" and READERS.has(suffix)  # example.org is a domain.
    if is_file_name or (may_look and os.path.isfile(name)):  # noqa: PTH113 (Path raises for a long name.)
        hint = f"give Path({name!r})" if may_look else "give the text that the file holds"
        raise InvalidInputError(f"{name!r} is a file's name, and a string is stored as it is; {hint}")


def without_secrets(document: Document) -> Document:
    """Return the document without secrets and private spans.

    This applies whoever gives the document, since agents will recall it.
    """
    text = limits.check_text("the document", document.text, limits.DOCUMENT_BYTES)
    cleaned, title = redact(text), document.title and redact(document.title, guess=False)
    if (cleaned, title) == (text, document.title):
        return document
    # A title or a tag may have come from text that was redacted.
    title = title and redact(title)
    if title and title in text and title not in cleaned:
        title = markdown.first_heading(cleaned) if document.kind != "code" else None
    before, after = composed(text), composed(cleaned)
    tags = tuple(tag for tag in document.tags if tag in after or tag not in before)
    return document._replace(text=cleaned, title=title, tags=tags, lost_secrets=True)


def drafts_of(
    document: Document, *, kind: str | None, uri: str | None, title: str | None, **details: Any
) -> list[Draft]:
    """Return a document's draft, or a draft for each turn of a conversation.

    The arguments override the document's own kind, URI and title.
    """
    kind, uri = check_kind(kind) or document.kind, uri or document.uri
    text = limits.check_text("the document", document.text, limits.DOCUMENT_BYTES)
    if kind == "conversation":
        return _message_drafts(text, uri or title, details)
    title = title or document.title or (None if kind == "code" else markdown.first_heading(text))
    details["tags"] = (*limits.check_labels("a tag", details.get("tags")), *document.tags)
    if kind != "code":
        stated, saved = parse_time("at", document.at), parse_time("at", document.saved_at)
        details["own_time"] = own_time(text, document.file, stated, saved)
    return [make_draft(text, kind, uri=uri, title=title, **details)]


def _message_drafts(text: str, thread: str | None, details: dict[str, Any]) -> list[Draft]:
    text = limits.check_text("the conversation", without_colours(text), limits.DOCUMENT_BYTES)
    turns = list(text_formats.plain_turns(io.StringIO(text)))
    if not turns:
        raise InvalidInputError("the conversation has speakers but nothing that they said")
    thread = thread or f"talk-{digest(turns[0].text)[:12]}"
    return [
        make_draft(
            limits.check_text("a turn", turn.text, limits.MEMORY_BYTES),
            "message",
            speaker=turn.speaker,
            thread=thread,
            uri=f"{thread}#{turn.key}",
            **(details if turn.at is None else details | {"at": times.to_datetime(turn.at)}),
        )
        for turn in turns
    ]


def read_file(path: Path, encoding: str | None, name: str | None = None, as_code: bool = False) -> Document:
    """Read a file as a document, or as code if `as_code` is set or its suffix has no reader.

    `name` is the title of a code file, by default its file name.
    """
    uri, data = path.resolve().as_uri(), read_bytes(path, limits.DOCUMENT_BYTES)
    file = InputFile(data, str(path), _suffix_of(path), encoding, as_code)
    text, title, tags, at, unread, saved_at = read_content(file)
    if as_code or (file.suffix and not READERS.has(format_of(file))):
        return Document(text, "code", name or path.name, uri, unread=unread)
    title = title or markdown.first_heading(text) or path.stem
    return Document(
        text, "doc", title, uri, tags, file=path.absolute(), at=at, unread=unread, saved_at=saved_at
    )


def read_stream(stream: IO[bytes], encoding: str | None, as_code: bool) -> Document:
    """Read a binary stream as a document. It has no suffix, so its format is detected from its content."""
    data = stream.read(limits.DOCUMENT_BYTES + 1)
    if not isinstance(data, bytes):
        raise InvalidInputError("a stream must be binary; open it with 'rb', or give its text")
    limits.check_size("the input", len(data), limits.DOCUMENT_BYTES)
    text, title, _, at, unread, saved_at = read_content(InputFile(data, "the input", "", encoding, as_code))
    return Document(text.removesuffix("\n"), title=title, at=at, unread=unread, saved_at=saved_at)


def _suffix_of(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")
