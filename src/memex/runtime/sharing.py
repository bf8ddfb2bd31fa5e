"""Writes one of the user's decisions or rules into its repository, as a file for the team to review."""

import getpass
import os
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from memex.domain import categories, hooks, times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import SHARED, digest, is_in_a_project
from memex.domain.records import Shared, ShareOutcome
from memex.domain.setting_files import SHARE_FOLDER
from memex.hooks import shared_files
from memex.hooks.shared_files import SharedFile
from memex.ingest import lifecycle, projects
from memex.language.lexicon import TOOLS
from memex.runtime.context import Context
from memex.storage import durable, verdicts
from memex.storage.conversations import history
from memex.storage.database import Transaction
from memex.storage.files import shared
from memex.storage.operations import audit
from memex.storage.records import lookup, sources
from memex.storage.records.facts import FactRow
from memex.storage.records.lookup import Owner
from memex.text import shared_notes
from memex.text.decoding import decode
from memex.text.shared_notes import Machine, SharedNote
from memex.text.words import is_common

MAX_LENGTH = 4000
# What lies under these is the same on any machine of its kind.
_SYSTEM_FOLDERS = ("bin", "dev", "etc", "lib", "proc", "sbin", "sys", "usr")


def share(context: Context, uri: str, directory: str | os.PathLike[str] | None) -> Shared:
    """Write a record's file, or bring it up to date unless someone has edited it."""
    with context.db.read() as tx:
        record = lookup.owner_at(tx, uri)
        _require_shareable(tx, record)
        written = _with_its_end(record, lifecycle.text_of(tx, record))
        lineage = _lineage(tx, record)
    top = _working_tree(context, record, directory)
    folder = shared_files.checked_folder(top, hooks.load(top).values[SHARE_FOLDER])
    try:
        # One process at a time, so that two cannot both find that there is no file yet.
        with context.db.write() as tx:
            note, day = versions(tx, record, top)[0]
            content = shared_notes.render(note, day).encode()
            files = shared_files.read_folder(top, folder, "").files
            path, outcome = _existing_file(tx, files, note, lineage, top)
            file = top / path if path else _create(folder, shared_notes.file_stem(note.text), content)
            replaced = (
                digest(text_of(next(old for old in files if old.path == path)))
                if outcome == "updated"
                else None
            )
            if replaced:
                durable.replace(file, content)
            if outcome in ("written", "updated"):
                history.set_bookmark(tx, _replaced_by(file, content), replaced)
                audit.record(tx, context.actor("user"), "share", lookup.address_of(record))
    except OSError as error:
        raise InvalidInputError(f"cannot write in {folder}: {error.strerror}") from None
    return Shared(
        uri=lookup.address_of(record),
        repository=str(top),
        path=file.relative_to(top).as_posix(),
        text=note.text,
        outcome=outcome,
        redacted=note.text != written.strip(),
    )


def unshare(context: Context, uri: str, directory: str | os.PathLike[str] | None) -> Shared:
    """Remove the file that sharing a record wrote, or put back the version that it wrote over.

    A file that someone has edited is left alone, and a text that was since forgotten is not put back.
    """
    with context.db.write() as tx:
        record = lookup.owner_at(tx, uri)
        address, top = lookup.address_of(record), _working_tree(context, record, directory)
        folder = shared_files.checked_folder(top, hooks.load(top).values[SHARE_FOLDER])
        written = {shared_notes.render(note, day): note.text for note, day in versions(tx, record, top)}
        files = shared_files.read_folder(top, folder, "").files
        if not (file := next((file for file in files if file.data in map(str.encode, written)), None)):
            raise NotFoundError(f"{folder} has no file as it was written for {address}")
        replaced = history.bookmark(tx, _replaced_by(top / file.path, file.data))
        earlier = (
            version
            for older in _lineage(tx, record)
            if older.forgotten_at is None
            for version in versions(tx, older, top)
        )
        before = next(
            (version for version in earlier if digest(shared_notes.render(*version)) == replaced), None
        )
        try:
            if before:
                durable.replace(top / file.path, shared_notes.render(*before).encode())
            else:
                (top / file.path).unlink()
        except OSError as error:
            raise InvalidInputError(f"cannot change {file.path}: {error.strerror}") from None
        audit.record(tx, context.actor("user"), "unshare", address)
    return Shared(
        uri=address,
        repository=str(top),
        path=file.path,
        text=before[0].text if before else written[file.data.decode()],
        outcome="updated" if before else "removed",
        redacted=False,
    )


def _replaced_by(file: Path, content: bytes) -> str:
    """Return the name of the bookmark with the hash of what this content was written over."""
    return digest(f"shared {file} {content.decode()}")


def _require_shareable(tx: Transaction, record: Owner) -> None:
    """Raise `InvalidInputError` unless the record is a short statement that still holds."""
    address, now = lookup.address_of(record), times.now()
    if isinstance(record, FactRow):
        end, is_outdated = record.end, bool(verdicts.outdated_facts(tx, [record.id], now))
    elif record.vault_id == SHARED:
        raise InvalidInputError(f"{address} comes from a shared file already")
    elif record.kind != "episode" or record.thread or record.category not in (None, *categories.STATEMENTS):
        raise InvalidInputError(
            f"{address} is no decision or rule, and conversations and documents are never shared; "
            "state what was decided with memex remember, and share that"
        )
    else:
        end, is_outdated = sources.latest_revision(tx, record).ended_at or record.expires_at, False
    if record.forgotten_at is not None:
        raise InvalidInputError(f"{address} was forgotten, so it cannot be shared")
    if record.superseded_by or is_outdated or (end is not None and times.instant(end) <= now):
        raise InvalidInputError(f"{address} no longer holds; share what replaced it")
    if len(lifecycle.text_of(tx, record)) > MAX_LENGTH:
        raise InvalidInputError(f"{address} is over {MAX_LENGTH:,} characters; share a shorter statement")


def _with_its_end(record: Owner, text: str) -> str:
    end = record.valid_to if isinstance(record, FactRow) else record.expires_at
    return text if end is None else f"{text.strip()}\n\nThis holds until {times.local_day(end)}."


def versions(tx: Transaction, record: Owner, top: Path) -> list[tuple[SharedNote, str]]:
    """Return the note and the day that sharing a record writes, and then those of its earlier revisions."""
    if isinstance(record, FactRow):
        texts = [(record.statement, record.valid_from or record.created_at)]
    else:
        revisions = sorted(sources.revisions(tx, record.id), key=lambda row: row.id != record.revision_id)
        texts = [(sources.content(tx, revision.id), revision.at) for revision in revisions]
    machine = _machine(top)
    return [
        (SharedNote(shareable, record.category, record.id), times.local_day(at))
        for text, at in texts
        if len(text) <= MAX_LENGTH
        for shareable in [shared_notes.for_teammates(_with_its_end(record, text), machine)]
    ]


def _lineage(tx: Transaction, record: Owner) -> list[Owner]:
    """Return a record, and then those that it has superseded, the latest first."""
    ids, latest = [record.id], [record.id]
    while latest := [older for older in shared.superseded_by(tx, latest) if older not in ids]:
        ids += latest
    return list(filter(None, (lookup.by_id(tx, record_id) for record_id in ids)))


def _existing_file(
    tx: Transaction, files: list[SharedFile], note: SharedNote, lineage: list[Owner], top: Path
) -> tuple[str | None, ShareOutcome]:
    """Return the path of the file that stands for a note, if there is one, and what to do with it."""
    notes = {}
    for file in files:
        with suppress(InvalidInputError):
            notes[file.path] = shared_notes.parse(text_of(file))
    for path, theirs in notes.items():
        if theirs.text == note.text:
            return path, "unchanged"
    for record in lineage:
        # By its bytes, since the properties may be broken or in conflict.
        for file in (file for file in files if record.id.encode() in file.data):
            if file.path not in notes or notes[file.path].problem:
                return file.path, "edited"
            if notes[file.path].record_id == record.id:
                as_written = [shared_notes.render(*version) for version in versions(tx, record, top)]
                return file.path, "updated" if text_of(file) in as_written else "edited"
    return None, "written"


def _create(folder: Path, stem: str, content: bytes) -> Path:
    """Write a new file, under a name that no other has in any letter case."""
    folder.mkdir(parents=True, exist_ok=True)
    taken = {entry.name.casefold() for entry in folder.iterdir()}
    names = (f"{stem}-{number}.md" if number > 1 else f"{stem}.md" for number in count(1))
    file = folder / next(name for name in names if name.casefold() not in taken)
    durable.replace(file, content)
    return file


def text_of(file: SharedFile) -> str:
    """Return a file's text. The message of an `InvalidInputError` follows its path."""
    try:
        return decode(file.data, file.path)
    except InvalidInputError:
        raise InvalidInputError("is not text in UTF-8, so it is left out") from None


def _working_tree(context: Context, record: Owner, directory: str | os.PathLike[str] | None) -> Path:
    """Return the top of the working tree to write in: the one named, the caller's own, or the main one."""
    address, is_global = lookup.address_of(record), not is_in_a_project(record.folder)
    if directory is not None:
        named = Path(directory).expanduser()
        if not (os.path.isdir(named) and projects.repository_folder(named)):  # noqa: PTH112 (it may be too long)
            raise InvalidInputError(f"{named} is not in a git repository; name a checkout of the project")
        if not (is_global or _belongs(record, named)):
            raise InvalidInputError(f"{address} is of {record.folder}, but {named} is another project")
        return Path(projects.checkout_of(named).path)
    if is_global:
        raise InvalidInputError(f"{address} is of no project; in its repository, run: memex share {address}")
    recorded = [
        Path(checkout.path)
        for checkout in reversed(projects.recorded_checkouts())
        if checkout.repository_id and f"{record.folder}/".startswith(f"{checkout.folder}/")
    ]
    recorded.sort(key=lambda top: not (top / ".git").is_dir())
    for candidate in filter(None, (context.working_directory(), *recorded)):
        if candidate.is_dir() and _belongs(record, candidate):
            return Path(projects.checkout_of(candidate).path)
    raise NotFoundError(
        f"no git checkout of {record.folder} is known on this machine; in one, run: memex share {address}"
    )


def _belongs(record: Owner, directory: Path) -> bool:
    project = projects.repository_folder(directory)
    return bool(project) and f"{record.folder}/".startswith(f"{project}/")


def _machine(top: Path) -> Machine:
    """Describe this machine. A name that is also a word, as in "never run as root", gives no one away."""
    project, names = (
        projects.repository_folder(top),
        {Path.home().name, platform.node(), platform.node().partition(".")[0]},
    )
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names.add(getpass.getuser())
    trees = {checkout.path for checkout in projects.recorded_checkouts(project or "") if checkout.git}
    return Machine({str(top), *trees}, str(Path.home()), _distinctive(names), _is_local)


def _distinctive(names: Iterable[str]) -> list[str]:
    return [
        name
        for name in names
        if len(name) > 1 and not (is_common(name) or name in TOOLS or name in ("root", "localhost"))
    ]


def _is_local(path: str) -> bool:
    """True for a path on a drive, in anyone's home, or in a folder that this machine has."""
    if not path.startswith("/") or re.match(r"/(?:home|Users|Volumes|media|mnt)/.", path):
        return True
    first, _, rest = path[1:].partition("/")
    return bool(rest) and first not in _SYSTEM_FOLDERS and os.path.lexists(f"/{first}/{rest.split('/')[0]}")
