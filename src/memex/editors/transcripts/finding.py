"""Finding transcripts in a file, a directory, a zip, or the editors' own folders."""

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
    import compression.zstd as zstd
else:
    import backports.zstd as zstd

_SUFFIXES = (".jsonl", ".json", ".zst", ".zip", ".txt", ".md")
_DATABASE = ".db"


def in_memory(data: bytes, name: str) -> list[Transcript]:
    """Return the transcripts in these bytes. They may hold secrets, so no temporary file is written."""
    stream = io.BytesIO(data)
    return (
        _in_zip(stream, name)
        if data.startswith(b"PK") and zipfile.is_zipfile(stream)
        else [Transcript(name, len(data), lambda: nullcontext(io.BytesIO(data)))]
    )


def at(path: Path) -> list[Transcript]:
    """Return the transcripts at a path: a file, a directory, a pipe, or DATABASE/ID."""
    if path.is_dir():
        return [transcript for file in _files_under(path, _SUFFIXES) for transcript in _in_file(file)]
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
    """Return the transcripts that the editors on this machine have saved."""
    histories = [
        history for editor in catalog.editors() for history in editor.history_folders(Machine.this())
    ]
    files = [file for folder, suffixes in histories for file in _files_under(folder, suffixes)]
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
        return [Transcript(str(path), size, partial(_open_zstd, path))]
    path = path.resolve()
    if path.suffix == _DATABASE:
        return _in_database(path)
    directory = _project_of(path)
    if Path(directory).name == agent_llm.FOLDER:  # Memex's own call to an agent, left by a killed process.
        return []
    return [Transcript(str(path), size, lambda: path.open("rb"), path, directory)]


def _project_of(path: Path) -> str:
    """Return a conversation's working directory, for the formats where the file's location gives it."""
    if path.name.startswith(".aider."):
        return str(path.parent)
    for folder in path.parents:
        if folder.name == ".specstory":
            return str(folder.parent)
        if folder.name == "chats":  # Gemini CLI notes it beside them.
            return read_text(folder.parent / ".project_root").strip()
    return ""


def _in_database(path: Path, conversation: str = "") -> list[Transcript]:
    """Return the conversations in an editor's database, or only the one named."""

    def fail(error: InvalidInputError) -> NoReturn:
        raise error

    try:
        return [found for editor in catalog.editors() for found in editor.transcripts_in(path, conversation)]
    except InvalidInputError as error:  # Raised when it is opened, so that the other files are still read.
        return [Transcript(str(path), 0, partial(fail, error))]


def _in_zip(archive: Path | IO[bytes], name: str) -> list[Transcript]:
    """Return a zip's `conversations*.json` files, or if it has none, all that may be transcripts.

    The other files of an export are settings and uploads.
    """
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [(PurePosixPath(info.filename), info) for info in opened.infolist()]
    except (zipfile.BadZipFile, OSError):
        return [Transcript(name, 0, partial(_open_zip_member, archive, "", name))]  # Opening it raises.
    members = [(path, info) for path, info in members if not path.name.startswith(".")]
    exported = [info for path, info in members if path.match("conversations*.json")]
    return [
        Transcript(
            f"{name}/{info.filename}", info.file_size, partial(_open_zip_member, archive, info.filename, name)
        )
        for info in exported
        or [info for path, info in members if path.suffix.lower() in (".jsonl", ".json", ".txt", ".md")]
    ]


@contextmanager
def _open_zip_member(archive: Path | IO[bytes], member: str, name: str) -> Iterator[IO[bytes]]:
    from zlib import error as zlib_error

    try:
        with zipfile.ZipFile(archive) as opened, opened.open(member) as stream:
            yield io.BufferedReader(cast("io.RawIOBase", stream))
    except (zipfile.BadZipFile, zlib_error, RuntimeError, EOFError) as error:
        raise InvalidInputError(f"{name} is not a readable zip: {one_line(error)}") from None


@contextmanager
def _open_zstd(path: Path) -> Iterator[IO[bytes]]:
    try:
        with zstd.open(path) as stream:
            yield cast("IO[bytes]", stream)
    except (zstd.ZstdError, EOFError) as error:
        raise InvalidInputError(f"{path} is not a readable zstd file: {one_line(error)}") from None
