"""Changing a wiki's files and its record together, all or none, whenever the process dies.

The old and new texts go into a journal, the files are replaced one by one, and the database commits last,
advancing a counter. A journal that is ahead of the counter is undone. The caller holds the `files` lock.
"""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memex.storage import durable, properties
from memex.storage.database import Transaction
from memex.wiki.errors import JobError
from memex.wiki.folder import Folder
from memex.wiki.site import Site

_COUNTER = "wiki_commits"


class Edit(NamedTuple):
    """None is no file. Bytes that are not UTF-8 are carried as surrogates."""

    path: str
    before: str | None
    after: str | None


def is_unfinished(folder: Folder) -> bool:
    return _file(folder).exists()


def read(folder: Folder, path: str) -> str | None:
    file = folder.pages / path
    if Path(os.path.realpath(file)) != file:
        raise JobError(f"{path} is, or lies under, a symbolic link, so the wiki is unchanged")
    return file.read_bytes().decode(errors="surrogateescape") if file.is_file() else None


def commit(site: Site, edits: Sequence[Edit], record: Callable[[Transaction], None]) -> None:
    folder = site.folder
    with site.db.read() as tx:
        number = properties.counter(tx, _COUNTER) + 1
    folder.replace(_file(folder), json.dumps([number, edits]).encode(), private=True)
    durable.flush(folder.work)
    try:
        for edit in edits:
            if read(folder, edit.path) != edit.before:
                raise JobError(f"{edit.path} was edited at that very moment, so the wiki is unchanged")
            _put(folder, edit.path, edit.after)
        _flush(folder, edits)
        with site.db.write() as tx:
            record(tx)
            properties.advance(tx, _COUNTER, 1)
    finally:
        recover(site)


def recover(site: Site) -> None:
    """Safe to interrupt and to run again. A file that a person has edited since stays as it is."""
    folder = site.folder
    if not is_unfinished(folder):
        return
    number, listed = json.loads(_file(folder).read_bytes())
    with site.db.read() as tx:
        edits = [Edit(*each) for each in listed] if number > properties.counter(tx, _COUNTER) else []
    for edit in edits:
        with suppress(JobError):
            if read(folder, edit.path) == edit.after:
                _put(folder, edit.path, edit.before)
    _flush(folder, edits)
    _file(folder).unlink()


def _put(folder: Folder, path: str, text: str | None) -> None:
    if text is not None:
        folder.replace(folder.pages / path, text.encode(errors="surrogateescape"))
        return
    (folder.pages / path).unlink(missing_ok=True)
    with suppress(OSError):  # Folders that it leaves empty go too.
        for parent in Path(path).parents[:-1]:
            (folder.pages / parent).rmdir()


def _flush(folder: Folder, edits: Sequence[Edit]) -> None:
    durable.flush(*(folder.pages / parent for edit in edits for parent in Path(edit.path).parents))


def _file(folder: Folder) -> Path:
    return folder.work / "journal.json"
