"""Finding transcripts, detecting their format, and reading their events.

They may be in a file, a directory, a zip, or the editors' own folders. `_FORMATS` lists the formats.
"""

import codecs
import io
import re
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, NoReturn, cast

from memex.domain import limits, names, times
from memex.domain.errors import InvalidInputError, NotFoundError, one_line
from memex.domain.setting_files import read_text
from memex.domain.untrusted import storable
from memex.editors import catalog
from memex.editors.base import Lines
from memex.editors.events import Checkpoint, Event, Transcript
from memex.editors.settings_files import Machine
from memex.editors.transcripts import chat_apps, exports, slack, text_formats
from memex.editors.transcripts.logs import MAX_LINE_BYTES, json_lines, parse_line
from memex.text.decoding import decode
from memex.text.patterns import without_colours

if sys.version_info >= (3, 14):
    import compression.zstd as zstd
else:
    import backports.zstd as zstd

_TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".vtt")
_SUFFIXES = (".jsonl", ".json", ".zst", ".zip", *_TEXT_SUFFIXES)
_SUFFIXES_IN_A_ZIP = (".jsonl", ".json", *_TEXT_SUFFIXES)
_EXPORTED_NAMES = ("conversations*.json", "_chat.txt", "*WhatsApp*.txt")
# Opening a zip reads its whole list of files, but a folder of many small zips must not use up the handles.
_MIN_MEMBERS_TO_KEEP_OPEN = 100
_DATABASE = ".db"


def find_in_bytes(data: bytes, name: str) -> list[Transcript]:
    """Return the transcripts in these bytes. They may hold secrets, so no temporary file is written."""
    stream = io.BytesIO(data)
    return (
        slack.with_members(_in_zip(stream, name))
        if data.startswith(b"PK") and zipfile.is_zipfile(stream)
        else [Transcript(name, len(data), lambda: nullcontext(io.BytesIO(data)))]
    )


def find_at(path: Path) -> list[Transcript]:
    """Return the transcripts at a path: a file, a directory, a pipe, or DATABASE/ID."""
    if path.is_dir():
        return slack.with_members(
            [found for file in _files_under(path, _SUFFIXES) for found in _in_file(file)]
        )
    if _is_in_a_database(path):
        return _in_database(path.parent, path.name)
    if not path.exists():
        raise NotFoundError(f"{path} does not exist")
    return (
        slack.with_members(_in_file(path)) if path.is_file() else find_in_bytes(path.read_bytes(), str(path))
    )


def exists(transcript: Path) -> bool:
    return transcript.is_file() or _is_in_a_database(transcript)


def _is_in_a_database(path: Path) -> bool:
    """True for DATABASE/ID, which names one conversation."""
    return path.parent.suffix == _DATABASE and path.parent.is_file()


def find_in_editors() -> list[Transcript]:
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
    if (
        Path(directory).name == names.AGENT_LLM_FOLDER
    ):  # Memex's own call to an agent, left by a killed process.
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

    try:
        return [found for editor in catalog.editors() for found in editor.transcripts_in(path, conversation)]
    except InvalidInputError as error:
        return [_unreadable(str(path), error)]


def _unreadable(name: str, error: InvalidInputError) -> Transcript:
    """Return a transcript that raises when it is opened, so that the other files are still read."""

    def fail() -> NoReturn:
        raise error

    return Transcript(name, 0, fail)


def _in_zip(archive: Path | IO[bytes], name: str) -> list[Transcript]:
    """Return the chats in a zip, as its export names them, or else all files that may be transcripts.

    The other files of an export are settings and uploads.
    """
    try:
        opened = zipfile.ZipFile(archive)
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        return [_unreadable(name, _damaged_zip(name, error))]
    members = [(PurePosixPath(info.filename), info) for info in opened.infolist()]
    members = [(path, info) for path, info in members if not path.name.startswith(".")]
    exported = [info for path, info in members if any(map(path.match, _EXPORTED_NAMES))]
    found = exported or [info for path, info in members if path.suffix.lower() in _SUFFIXES_IN_A_ZIP]
    if len(found) < _MIN_MEMBERS_TO_KEEP_OPEN:
        opened.close()
    return [
        Transcript(
            f"{name}/{info.filename}", info.file_size, partial(_open_zip_member, archive, opened, info, name)
        )
        for info in sorted(found, key=lambda info: info.filename)
    ]


@contextmanager
def _open_zip_member(
    archive: Path | IO[bytes], shared: zipfile.ZipFile, member: zipfile.ZipInfo, name: str
) -> Iterator[IO[bytes]]:
    """Open a file in a zip. Only an agent's log or export is read piece by piece, and so has no limit."""
    from zlib import error as zlib_error

    path = PurePosixPath(member.filename)
    if not (path.suffix.lower() == ".jsonl" or path.match(_EXPORTED_NAMES[0])):
        limits.check_size(f"{name}/{path}, once unpacked,", member.file_size, limits.DOCUMENT_BYTES)
    try:
        with (
            nullcontext(shared) if shared.fp else zipfile.ZipFile(archive) as opened,
            opened.open(member) as stream,
        ):
            yield io.BufferedReader(cast("io.RawIOBase", stream))
    except (zipfile.BadZipFile, zlib_error, RuntimeError, EOFError) as error:
        raise _damaged_zip(name, error) from None


def _damaged_zip(name: str, error: Exception) -> InvalidInputError:
    return InvalidInputError(f"{name} is not a readable zip: {one_line(error)}")


@contextmanager
def _open_zstd(path: Path) -> Iterator[IO[bytes]]:
    try:
        with zstd.open(path) as stream:
            yield cast("IO[bytes]", stream)
    except (zstd.ZstdError, EOFError) as error:
        raise InvalidInputError(f"{path} is not a readable zstd file: {one_line(error)}") from None


_SAMPLE_BYTES, _SAMPLE_LINES = 16 * limits.KIB, 200
_EXPORT = "export"
_ARRAY = re.compile(rb"\[\s*(?:[{\]]|\Z)")
# Lines that end in a carriage return alone, which `readline` does not split at.
_LONE_RETURN = re.compile(rb"\A[^\n\r]*\r[^\n]+\Z")


class _File:
    """An open transcript in UTF-8, with all that a format needs to recognise and read it."""

    def __init__(
        self, stream: IO[bytes], found: Transcript, sample: bytes, checkpoint: Checkpoint, damaged: set[int]
    ) -> None:
        name, self.path, self.members = found.name, found.path, found.members
        self.stream, self.name, self.offset, self._damaged = stream, name, checkpoint.offset, damaged
        self.start = sample.removeprefix(codecs.BOM_UTF8).lstrip()
        self.stem = re.split(r"[/\\]", name)[-1].partition(".")[0]
        self.known: dict[str, Any] = dict(checkpoint.known)
        self.directory: str = self.known.get("directory", "")

    @cached_property
    def log_format(self) -> str | None:
        """The editor that wrote this file of JSON lines, or "export". None for any other file."""
        return self.known.get("format") or _detect_log_format(self.stream)

    @cached_property
    def opening(self) -> list[str]:
        """The first lines of a file that is not JSON. Only their layout counts, so any encoding will do."""
        is_json = self.start.startswith(b"{") or self.known.get("format")
        lines = [] if is_json else self.start.splitlines()[:_SAMPLE_LINES]
        return [line.decode(errors="ignore") for line in lines]

    @cached_property
    def chat_reader(self) -> chat_apps.Reader | None:
        return chat_apps.reader_for(self.opening)

    def whole_text(self) -> list[str]:
        """Return all the lines, without their ends, for a format in which later ones settle earlier ones."""
        data = self.stream.read(limits.DOCUMENT_BYTES + 1)
        limits.check_size(self.name, len(data), limits.DOCUMENT_BYTES)
        return without_colours(storable(decode(data, self.name))).split("\n")

    def lines_from(self, offset: int) -> Lines:
        return json_lines(self.stream, offset, self._damaged)

    def text_lines(self) -> Iterator[str]:
        for number, line in enumerate(iter(lambda: self.stream.readline(MAX_LINE_BYTES), b""), 1):
            try:
                text = line.decode().removeprefix("\ufeff")
            except UnicodeDecodeError:
                text = decode(line, f"{self.name}, line {number}")
            yield from io.StringIO(storable(text), newline=None)


class _Format(NamedTuple):
    matches: Callable[[_File], bool]
    read: Callable[[_File], Iterable[Event | Checkpoint]]


def read_events(
    stream: IO[bytes], found: Transcript, checkpoint: Checkpoint, encoding: str | None, damaged: set[int]
) -> Iterator[Event | Checkpoint]:
    """Yield the events after `checkpoint`, and add the offsets of unreadable lines to `damaged`.

    Only an editor's log yields checkpoints to resume from. Any other format is read whole each time.
    """
    name, sample = found.name, stream.read(_SAMPLE_BYTES)
    file = _File(stream, found, sample, checkpoint, damaged)
    if encoding or b"\0" in sample or _LONE_RETURN.search(sample) or _is_export_in_a_code_page(file, found):
        stream.seek(0)
        data = stream.read(limits.DOCUMENT_BYTES + 1)
        limits.check_size(f"{name}, which is not UTF-8 with line feeds,", len(data), limits.DOCUMENT_BYTES)
        recoded = io.BytesIO(decode(data, name, encoding).encode(errors="replace"))
        events = read_events(recoded, found, Checkpoint(0, checkpoint.known), None, damaged)
        yield from (event for event in events if not isinstance(event, Checkpoint))
        return
    detected = next(candidate for candidate in _FORMATS if candidate.matches(file))
    stream.seek(0)
    yield from detected.read(file)


def _is_export_in_a_code_page(file: _File, found: Transcript) -> bool:
    """True for a JSON export whose first character beyond ASCII is not UTF-8. Editors write only UTF-8."""
    is_export = _ARRAY.match(file.start) or (file.start[:1] == b"{" and file.log_format in (None, _EXPORT))
    if not is_export or found.size > limits.DOCUMENT_BYTES:
        return False
    file.stream.seek(0)
    for block in iter(partial(file.stream.read, limits.MIB), b""):
        if first := re.search(rb"[\x80-\xff]", block):
            rest = block[first.start() :] + file.stream.read(3)
            return rest[:4].decode(errors="replace").startswith("\ufffd") and rest[:3] != "\ufffd".encode()
    return False


def _detect_log_format(stream: IO[bytes]) -> str | None:
    """Tell a log's format from its first lines, or return None if they are not JSON objects.

    The default is Claude Code, whose log may begin with any kind of record.
    """
    stream.seek(0)
    default = None
    for _ in range(_SAMPLE_LINES):
        line = stream.readline(MAX_LINE_BYTES)
        if not line.startswith((b" ", b"\t")) and (record := parse_line(line)):
            if exports.is_exported(record):
                return _EXPORT
            if editor := next((editor for editor in catalog.editors() if editor.wrote_record(record)), None):
                return editor.name
            default = "claude-code"
    return default


def _read_json_document(file: _File) -> Iterable[Event]:
    return exports.read_document(file.stream, file.name, file.stem, file.known)


def _read_exported_lines(file: _File) -> Iterable[Event]:
    return exports.read_records((record for _, record in file.lines_from(0)), file.stem, file.known)


def _read_editor_log(file: _File) -> Iterable[Event | Checkpoint]:
    file.known["format"] = file.log_format
    return catalog.get_editor(file.known["format"]).read_log(file.lines_from, file.offset, file.known)


def _read_slack_day(file: _File) -> Iterator[Event | Checkpoint]:
    yield from slack.read_day(exports.elements_of(file.stream, file.name), file.name, file.members or {})
    yield Checkpoint(0, {"is_housekeeping": True})  # On some days people only come and go.


def _read_chat(file: _File) -> Iterable[Event]:
    """Read a chat of an app, or one with labels. One whose labels are not an agent's chat is plain text."""
    lines = file.whole_text()
    if file.chat_reader:
        moment = file.path.stat().st_mtime_ns // 1000 if file.path else times.now()
        saved = times.to_local(times.from_instant(moment)).replace(tzinfo=None)
        turns = list(file.chat_reader(chat_apps.ChatFile(file.name, lines, saved)))
    else:
        turns = list(text_formats.read_labelled(lines, file.stem))
    ended = (f"{line}\n" for line in lines)
    if not (turns or file.chat_reader):
        return text_formats.read_plain(ended, file.stem)
    return text_formats.with_plain_ids(turns, ended, file.stem)


# The first that matches reads the file. Text comes before the logs, since it may quote lines of JSON.
_FORMATS = (
    _Format(
        lambda file: bool(_ARRAY.match(file.start) and (file.members or slack.is_a_day(file.start))),
        _read_slack_day,
    ),
    _Format(lambda file: bool(_ARRAY.match(file.start)), _read_json_document),
    _Format(
        lambda file: file.start.startswith(text_formats.SPECSTORY_STARTS),
        lambda file: text_formats.read_specstory(file.text_lines(), file.stem, file.directory),
    ),
    _Format(
        lambda file: file.start.startswith(text_formats.AIDER_START.encode()),
        lambda file: text_formats.read_aider(file.text_lines(), file.directory),
    ),
    _Format(lambda file: bool(file.chat_reader) or text_formats.is_labelled(file.opening), _read_chat),
    _Format(lambda file: file.log_format == _EXPORT, _read_exported_lines),
    _Format(lambda file: file.log_format is not None, _read_editor_log),
    _Format(lambda file: file.start.startswith(b"{"), _read_json_document),
    _Format(lambda file: True, lambda file: text_formats.read_plain(file.text_lines(), file.stem)),
)
