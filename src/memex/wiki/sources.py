"""Raw sources: stored once under their upload time, searchable at once, and never changed."""

import hashlib
import logging
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, NotAllowedError, NotFoundError
from memex.domain.names import AGENT, Actor, digest
from memex.ingest import documents, files, writer
from memex.ingest.readers.formats import ENCODED_FORMATS
from memex.ingest.readers.registry import InputFile, format_of, read_content
from memex.ingest.writer import Intent
from memex.storage import durable
from memex.storage.files import wikis
from memex.storage.operations import audit
from memex.text.decoding import as_saved, decode
from memex.text.secrets import redact
from memex.vault.links import is_note
from memex.vault.scan import errors_naming
from memex.wiki.directory import RAW, Folder, WikiContext, files_in
from memex.wiki.pages import slug

_STAMP = re.compile(rf"^{RAW}/(\d{{8}}-\d{{6}})(?:\.(\d+))?-")

log = logging.getLogger(__name__)


def local_files(paths: Iterable[str | os.PathLike[str]]) -> Iterator[tuple[str, bytes]]:
    """Return the name and bytes of each file, and of each file in a folder. All are checked first.

    Files of one name would count as versions of one source, so their folders become part of the name.
    """
    found: dict[Path, str] = {}
    for path in map(Path, paths):
        problems: list[str] = []
        left_out: list[str] = []
        files.refuse_key_file(path)
        inside = list(files.files_under(path, problems, left_out)) if path.is_dir() else [path]
        for why in left_out:
            log.warning("Skipped: %s", why)
        if problems or not inside:
            raise InvalidInputError(next(iter(problems), f"{path} holds no files"))
        for file in inside:
            if file == path or file.stat().st_size:
                found[file.absolute()] = "-".join(file.relative_to(path).parts) or file.name
    for path in found:
        if not path.exists():
            raise NotFoundError(f"{path} does not exist")
        if path.is_file():
            _check_size(str(path), path.stat().st_size)
    uses = Counter(found.values())
    names = {path: name if uses[name] == 1 else f"{path.parent.name}-{name}" for path, name in found.items()}
    return (
        (os.fsencode(name).decode(errors="replace"), files.read_bytes(path, limits.DOCUMENT_BYTES))
        for path, name in names.items()
    )


def store(site: WikiContext, filename: str, data: bytes, actor: Actor) -> str:
    """Store a source, and return its path.

    Bytes that were last stored under that name are not stored again.
    """
    folder, name = site.folder, _safe_name(filename)
    if not isinstance(data, bytes):
        raise InvalidInputError(f"a source must be bytes, not {type(data).__name__}")
    _check_size(filename, len(data))
    if actor.trust == AGENT:
        data = _without_secrets(name, data)
    with folder.locked("files"):
        path = next(reversed(versions(list_sources(folder)).get(name, ())), None)
        if not (path and (folder.pages / path).read_bytes() == data):
            path = _new_path(folder, name)
            folder.replace(folder.pages / path, data)
            (folder.pages / path).chmod(stat.S_IMODE((folder.pages / path).stat().st_mode) & 0o444)
            durable.flush(folder.raw)
            with site.db.write() as tx:
                audit.record(tx, actor, "upload", path)
    register(site, [path], actor)
    return path


def register(site: WikiContext, paths: Iterable[str], actor: Actor, ingested: bool = False) -> None:
    """Record the hash of each new source, and index it for search. The vault already indexes markdown."""
    with site.db.read() as tx:
        known = wikis.source_hashes(tx)
    for path in (path for path in paths if path not in known):
        if not is_note(path):
            _make_searchable(site, path, actor)
        with site.db.write() as tx:
            wikis.put_source(tx, path, hash_of(site.folder.pages / path), ingested)


def list_sources(folder: Folder) -> list[str]:
    """Return the paths of all sources, oldest first."""
    return sorted((f"{RAW}/{path}" for path in files_in(folder.raw)), key=_upload_order)


def pending(site: WikiContext) -> list[str]:
    """Return the sources that have not been ingested yet."""
    with site.db.read() as tx:
        done = wikis.ingested(tx)
    return [path for path in list_sources(site.folder) if path not in done]


def versions(paths: Iterable[str]) -> dict[str, list[str]]:
    """Group sources by the name that they were uploaded under.

    Those of one name are versions of one source.
    """
    by_name: dict[str, list[str]] = {}
    for path in paths:
        by_name.setdefault(original_name(path), []).append(path)
    return by_name


def original_name(path: str) -> str:
    """Return a source's name without its folder and upload time."""
    return _STAMP.sub("", path).removeprefix(f"{RAW}/")


def text_of(folder: Folder, path: str) -> str:
    """Return a source's text, as the reader of its format extracts it."""
    with errors_naming(folder.pages / path, path):
        return documents.read_file(folder.pages / path, None).text


def pdf_pages(folder: Folder, path: str) -> int:
    """Return how many pages a source has, or 0 if it is no readable PDF."""
    with suppress(Exception):  # A damaged file can fail anywhere in the parser.
        if path.lower().endswith(".pdf"):
            import pypdf

            return len(pypdf.PdfReader(folder.pages / path).pages)
    return 0


def hash_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _make_searchable(site: WikiContext, path: str, actor: Actor) -> None:
    """Index a source's text. A source may be of any type, so one without text only gets a warning."""
    try:
        with errors_naming(file := site.folder.pages / path, path):
            document = documents.read_file(file, None, original_name(path))
            document = documents.without_secrets(document)
            drafts = documents.drafts_of(document, kind=None, uri=path, title=None, folder=RAW)
            writer.write(site.db, drafts, actor, Intent.BULK)
        for what in document.unread:
            log.warning("Not read in %s: %s", path, what)
    except InvalidInputError as error:
        log.warning("a source is stored, but search cannot read it: %s", error)


def _check_size(name: str, size: int) -> None:
    limits.check_size(name, size, limits.DOCUMENT_BYTES)
    if not size:
        raise InvalidInputError(f"{name} is empty")


def _safe_name(filename: str) -> str:
    """Return the last part of a file's name, in a form that a link can hold."""
    last = re.split(r"[/\\]", limits.check_text("the file's name", filename, limits.LABEL_BYTES).strip())[-1]
    stem, dot, suffix = redact(last, guess=False).rpartition(".")
    if not (stem and suffix.isascii() and suffix.isalnum() and len(suffix) <= 10):
        stem, dot, suffix = stem + dot + suffix, "", ""
    short, whole = slug(stem), slug(stem, limits.LABEL_BYTES)
    if short != whole:  # Long names may differ only at their ends.
        short += f"-{digest(whole)[:6]}"
    return f"{short or 'source'}{dot}{suffix.lower()}"


def _new_path(folder: Folder, name: str) -> str:
    """Return a free path for an upload, which begins with the time."""
    stamp, number = f"{times.to_datetime(times.now()):%Y%m%d-%H%M%S}", 1
    path = f"{RAW}/{stamp}-{name}"
    while os.path.lexists(folder.pages / path):
        number += 1
        path = f"{RAW}/{stamp}.{number}-{name}"
    return path


def _upload_order(path: str) -> tuple[str, int, str]:
    """Return a key that sorts sources by their upload time."""
    stamp = _STAMP.match(path)
    return (stamp[1], int(stamp[2] or 1), path) if stamp else ("", 0, path)


def copy_without_secrets(folder: Folder, path: str, into: Path) -> str:
    """Copy a file for an agent to read, and return its path.

    A file of an encoded format becomes text, unless it is a PDF without secrets, which agents can read.
    """
    file = _input_file(path, (folder.pages / path).read_bytes())
    data, is_pdf = file.data, format_of(file) == "pdf"
    # Reading a PDF is slow, so an empty file notes that it was found clean.
    found_clean = folder.work / "clean" / hash_of(folder.pages / path)
    if not (is_pdf and found_clean.exists()):
        text = _encoded_text(file)
        if is_pdf and redact(text) == text:
            found_clean.parent.mkdir(exist_ok=True)
            found_clean.touch()
        elif text:
            path, data = f"{path}.txt", redact(text).encode()
        else:
            data = _redacted_in_place(file)
    (into / path).write_bytes(data)
    return path


def _without_secrets(name: str, data: bytes) -> bytes:
    """Redact the secrets in a text file. An encoded one cannot be edited, so it is refused instead."""
    if not (text := _encoded_text(file := _input_file(name, data))):
        return _redacted_in_place(file)
    if redact(text) != text:
        raise NotAllowedError(f"{name} holds what looks like a secret, so only the user can add it")
    return data


def _input_file(name: str, data: bytes) -> InputFile:
    return InputFile(data, name, Path(name).suffix.lower().removeprefix("."), None, as_code=False)


def _encoded_text(file: InputFile) -> str:
    """Return a file's text if its format is an encoded one and it can be read, or else nothing."""
    with suppress(InvalidInputError):
        if format_of(file) in ENCODED_FORMATS:
            return read_content(file).text
    return ""


def _redacted_in_place(file: InputFile) -> bytes:
    """Redact a text file, and keep its encoding. A binary file stays as it is."""
    saved = as_saved(file.data)
    with suppress(InvalidInputError):
        if not file.data.startswith(b"%PDF-"):  # A PDF may be all ASCII, and an edit would break it.
            decode(file.data, file.name, None if saved.is_unicode else "latin-1")
            return saved.encode(redact(saved.text))
    return file.data
