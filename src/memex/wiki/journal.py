"""Changing a wiki's files and its record together, all or none, whenever the process dies.

The old and new bytes go into a journal, the files are replaced one by one, and the database commits last,
advancing a counter. A journal that is ahead of the counter is undone. The caller holds the `files` lock.
"""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memex.domain.errors import StorageError
from memex.storage import durable, properties
from memex.storage.database import Transaction
from memex.wiki import texts
from memex.wiki.errors import JobError
from memex.wiki.folder import Folder
from memex.wiki.site import Site

_COUNTER = "wiki_commits"
_FORMAT = 1
# It has a character for each byte, so JSON can carry any file.
_BYTES = "latin-1"


class Edit(NamedTuple):
    """Texts as `read` gives them. None is no file."""

    path: str
    before: str | None
    after: str | None


class _Step(NamedTuple):
    """A file's bytes before and after, decoded as `_BYTES`."""

    path: str
    before: str | None
    after: str | None


def is_unfinished(folder: Folder) -> bool:
    return _file(folder).exists()


def read(folder: Folder, path: str) -> str | None:
    return None if (data := _bytes_at(folder, path)) is None else texts.as_is(data)


def commit(site: Site, edits: Sequence[Edit], record: Callable[[Transaction], None]) -> None:
    folder = site.folder
    with site.db.read() as tx:
        number = properties.counter(tx, _COUNTER) + 1
    steps = [_step(folder, edit) for edit in edits]
    saved = {"format": _FORMAT, "commit": number, "steps": [step._asdict() for step in steps]}
    folder.replace(_file(folder), json.dumps(saved).encode(), private=True)
    durable.flush(folder.work)
    try:
        for step in steps:
            if not _swap(folder, step.path, step.before, step.after):
                raise _edited_just_now(step.path)
        _flush(folder, steps)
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
    saved = json.loads(_file(folder).read_bytes())
    if saved["format"] > _FORMAT:
        raise StorageError(f"a newer Memex left a change half done in {folder.root}; upgrade to end it")
    with site.db.read() as tx:
        is_committed = saved["commit"] <= properties.counter(tx, _COUNTER)
    steps = [] if is_committed else [_Step(**each) for each in saved["steps"]]
    for step in steps:
        with suppress(JobError):
            _swap(folder, step.path, step.after, step.before)
    _flush(folder, steps)
    _file(folder).unlink()


def _step(folder: Folder, edit: Edit) -> _Step:
    old = _bytes_at(folder, edit.path)
    if (None if old is None else texts.as_is(old)) != edit.before:
        raise _edited_just_now(edit.path)
    new = None if edit.after is None else texts.saved_like(old, edit.after)
    return _Step(edit.path, _carried(old), _carried(new))


def _swap(folder: Folder, path: str, old: str | None, new: str | None) -> bool:
    """False, and nothing is changed, unless the file is `old`."""
    if _carried(_bytes_at(folder, path)) != old:
        return False
    if new is not None:
        folder.replace(folder.pages / path, new.encode(_BYTES))
        return True
    (folder.pages / path).unlink(missing_ok=True)
    with suppress(OSError):  # Folders that it leaves empty go too.
        for parent in Path(path).parents[:-1]:
            (folder.pages / parent).rmdir()
    return True


def _bytes_at(folder: Folder, path: str) -> bytes | None:
    file = folder.pages / path
    if Path(os.path.realpath(file)) != file:
        raise JobError(f"{path} is, or lies under, a symbolic link, so the wiki is unchanged")
    return file.read_bytes() if file.is_file() else None


def _carried(data: bytes | None) -> str | None:
    return None if data is None else data.decode(_BYTES)


def _edited_just_now(path: str) -> JobError:
    return JobError(f"{path} was edited at that very moment, so the wiki is unchanged")


def _flush(folder: Folder, steps: Iterable[_Step]) -> None:
    durable.flush(*(folder.pages / parent for step in steps for parent in Path(step.path).parents))


def _file(folder: Folder) -> Path:
    return folder.work / "journal.json"
