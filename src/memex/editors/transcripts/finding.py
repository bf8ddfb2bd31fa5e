"""Transcripts on disk: in a file, a directory, a zip, or where the editors keep their own."""

import io
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NoReturn, cast

from memex.domain import agent_llm
from memex.domain.errors import InvalidInputError, NotFoundError, one_line
from memex.domain.setting_files import read_text
from memex.editors import catalog
from memex.editors.events import Transcript
from memex.editors.settings_files import Machine

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_SUFFIXES = (".jsonl", ".json", ".zst", ".zip", ".txt", ".md")
_DATABASE = ".db"


def in_memory(data: bytes, name: str) -> list[Transcript]:
    """It is not put in a temporary file, since it may hold secrets."""
    stream = io.BytesIO(data)
    return (
        _in_zip(stream, name)
        if data.startswith(b"PK") and zipfile.is_zipfile(stream)
        else [Transcript(name, len(data), lambda: nullcontext(io.BytesIO(data)))]
    )


def at(path: Path) -> list[Transcript]:
    if path.is_dir():
        return [each for file in _files_under(path, _SUFFIXES) for each in _in_file(file)]
    if _is_in_a_database(path):
        return _in_database(path.parent, path.name)
    if not path.exists():
        raise NotFoundError(f"{path} does not exist")
    return _in_file(path) if path.is_file() else in_memory(path.read_bytes(), str(path))


def exists(transcript: Path) -> bool:
    return transcript.is_file() or _is_in_a_database(transcript)


def _is_in_a_database(path: Path) -> bool:
    """True for DATABASE/ID, which names one conversation."""
    return path.parent.suffix == _DATABASE and path.parent.is_file()


def of_local_editors() -> list[Transcript]:
    places = [place for editor in catalog.editors() for place in editor.histories(Machine.this())]
    files = [file for folder, suffixes in places for file in _files_under(folder, suffixes)]
    return [transcript for file in files for transcript in _in_file(file)]


def _files_under(root: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    for path in [root] if root.is_file() else sorted(root.rglob("*")):
        parts = path.relative_to(root).parts
        wanted = path.suffix.lower() in suffixes and not {"tool-results", "node_modules", ".git"} & {*parts}
        if wanted and path.is_file():
            yield path


def _in_file(path: Path) -> list[Transcript]:
    size = path.stat().st_size
    if path.suffix.lower() == ".zip":
        return _in_zip(path, str(path))
    if path.suffix.lower() == ".zst":
        return [Transcript(str(path), size, partial(_unpacked, path))]
    path = path.resolve()
    if path.suffix == _DATABASE:
        return _in_database(path)
    directory = _project_of(path)
    if Path(directory).name == agent_llm.FOLDER:  # A call of Memex's own, left by a process that was killed.
        return []
    return [Transcript(str(path), size, lambda: path.open("rb"), path, directory)]


def _project_of(path: Path) -> str:
    """Return the directory that a conversation was held in, where only its file's place tells."""
    if path.name.startswith(".aider."):
        return str(path.parent)
    for folder in path.parents:
        if folder.name == ".specstory":
            return str(folder.parent)
        if folder.name == "chats":  # Gemini CLI notes it beside them.
            return read_text(folder.parent / ".project_root").strip()
    return ""


def _in_database(path: Path, conversation: str = "") -> list[Transcript]:
    def refuse(error: InvalidInputError) -> NoReturn:
        raise error

    try:
        return [found for editor in catalog.editors() for found in editor.transcripts_in(path, conversation)]
    except InvalidInputError as error:  # Reported when its turn comes, so that it stops no other file.
        return [Transcript(str(path), 0, partial(refuse, error))]


def _in_zip(archive: Path | IO[bytes], name: str) -> list[Transcript]:
    """An export's other files are settings and uploads."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [(PurePosixPath(each.filename), each) for each in opened.infolist()]
    except (zipfile.BadZipFile, OSError):
        return [Transcript(name, 0, partial(_member, archive, "", name))]  # Reported when its turn comes.
    members = [(path, each) for path, each in members if not path.name.startswith(".")]
    exported = [each for path, each in members if path.match("conversations*.json")]
    return [
        Transcript(f"{name}/{each.filename}", each.file_size, partial(_member, archive, each.filename, name))
        for each in exported
        or [each for path, each in members if path.suffix.lower() in (".jsonl", ".json", ".txt", ".md")]
    ]


@contextmanager
def _member(archive: Path | IO[bytes], member: str, name: str) -> Iterator[IO[bytes]]:
    from zlib import error as inflating_error

    try:
        with zipfile.ZipFile(archive) as opened, opened.open(member) as stream:
            yield io.BufferedReader(cast("io.RawIOBase", stream))
    except (zipfile.BadZipFile, inflating_error, RuntimeError, EOFError) as error:
        raise InvalidInputError(f"{name} is not a readable zip: {one_line(error)}") from None


@contextmanager
def _unpacked(path: Path) -> Iterator[IO[bytes]]:
    try:
        with zstd.open(path) as stream:
            yield cast("IO[bytes]", stream)
    except (zstd.ZstdError, EOFError) as error:
        raise InvalidInputError(f"{path} is not a readable zstd file: {one_line(error)}") from None
