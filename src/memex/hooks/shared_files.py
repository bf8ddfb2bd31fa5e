"""Finds the files that a team shares in a working tree, and which stored texts they stand for.

A file is known by a hash of its bytes, so nothing is kept about a branch: every reader sees just what its
own working tree holds now. Hooks load this module, so its imports stay light.
"""

import os
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from memex.domain import hooks, limits
from memex.domain.errors import InvalidInputError
from memex.domain.filesystem import repository_root
from memex.domain.setting_files import PROJECT_FILE, SHARE_FOLDER
from memex.hooks.exclusions import Site
from memex.storage.database import Transaction
from memex.storage.files import shared
from memex.storage.files.shared import Content

MAX_FILES, MAX_FILE_BYTES = 1000, 64 * 1024
# The setting may name a folder of source code.
_MAX_ENTRIES = 10 * MAX_FILES


class SharedFile(NamedTuple):
    """`path` starts at the top of the repository. `key` is a hash of the project and the bytes."""

    path: str
    key: str
    data: bytes


class Listing(NamedTuple):
    """The shared files of a working tree. `problems` says what was left out."""

    top: Path
    project: str
    files: list[SharedFile]
    problems: list[str]


def list_files(directory: Path) -> Listing | None:
    """Read the shared files of the working tree around a directory.

    Return None if there is no folder of them, or the user has excluded the project.
    """
    if not (top := repository_root(directory.resolve())):
        return None
    try:
        settings = hooks.load(top).values
    except InvalidInputError:  # No hook works here either, and `status` says why.
        return None
    try:
        folder = checked_folder(top, settings[SHARE_FOLDER])
    except InvalidInputError as error:
        return Listing(top, "", [], [str(error)])
    if not os.path.isdir(folder):  # noqa: PTH112 (Path would raise for a name too long)
        return None
    site = Site.of(top)
    is_excluded = site.matches(settings["skip_projects"]) or any(
        hooks.read_capture_policy(path).stops_capture for path in site.project_files
    )
    if is_excluded or site.checkout.path != str(top) or not site.checkout.repository_id:
        return None
    return read_folder(top, folder, site.checkout.folder)


def checked_folder(top: Path, setting: str) -> Path:
    """Return the folder that the setting names. It may come from a stranger, so it must stay in the tree."""
    written = PureWindowsPath(setting.strip())  # It takes either slash, and knows drives.
    folder = Path(os.path.realpath(top.joinpath(*written.parts)))
    is_plain = not (written.anchor or ".." in written.parts or ":" in setting or setting.startswith("~"))
    inside = folder.relative_to(top).parts if is_plain and folder.is_relative_to(top) else ()
    if not inside or any(part.lower().rstrip(". ") == ".git" for part in inside):
        raise InvalidInputError(
            f"{setting[:80]!r} is not a folder inside {top}, so nothing is shared through it; "
            f"set {SHARE_FOLDER} in its {PROJECT_FILE} to one that is"
        )
    return folder


def read_folder(top: Path, folder: Path, project: str) -> Listing:
    """Read the markdown files in and under a folder, except a README."""
    listing = Listing(top, project, [], [])
    above = len(os.path.join(top, ""))  # noqa: PTH118
    entries = list(islice(_walk(folder, listing.problems), _MAX_ENTRIES))
    wanted = [
        entry for entry in entries if (name := entry.name.lower()).endswith(".md") and name != "readme.md"
    ]
    if len(wanted) > MAX_FILES or len(entries) == _MAX_ENTRIES:
        listing.problems.append(f"{folder} holds too many files, so at most {MAX_FILES:,} are read")
    for entry in wanted[:MAX_FILES]:
        path = entry.path[above:].replace(os.sep, "/").encode(errors="replace").decode()
        try:
            data = _read(entry, path)
        except InvalidInputError as error:
            listing.problems.append(str(error))
        else:
            key = blake2b(f"{project}\n".encode() + data, digest_size=16).hexdigest()
            listing.files.append(SharedFile(path, key, data))
    return listing


def _walk(folder: Path, problems: list[str]) -> Iterator[os.DirEntry[str]]:
    """Yield everything under a folder but dot-files, in order of name. No link is followed."""
    folders = [str(folder)]
    for current in folders:
        try:
            with os.scandir(current) as scan:
                entries = sorted(islice(scan, _MAX_ENTRIES), key=lambda entry: entry.name)
        except OSError as error:
            problems.append(f"cannot read {current}: {error.strerror}")
            continue
        for entry in entries:
            if not entry.name.startswith("."):
                yield entry
                # A Windows junction looks like a plain folder, but its real path differs.
                if entry.is_dir(follow_symlinks=False) and os.path.realpath(entry.path) == entry.path:
                    folders.append(entry.path)


def _read(entry: os.DirEntry[str], path: str) -> bytes:
    if not entry.is_file(follow_symlinks=False):
        raise InvalidInputError(f"{path} is not a plain file, so it is left out")
    try:
        with open(entry.path, "rb", buffering=0) as file:  # noqa: PTH123 (making a Path costs as much)
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInputError(f"{path} is over {limits.size_text(MAX_FILE_BYTES)}, so it is left out")
    return data


class View(NamedTuple):
    """What the files of one working tree stand for.

    `paths` has the path of each visible text by its id, and `moved` the ids of those that are stored with
    another. `replaced` are the user's own records of which an edited text was approved. `unread` are the
    files that have still to be stored.
    """

    paths: dict[str, str]
    moved: list[str]
    replaced: list[str]
    unread: list[SharedFile]
    problems: list[str]

    def as_request(self) -> dict[str, list[str]]:
        """Return the fields of a hook's request that say which shared texts it may be given."""
        return {"shared": list(self.paths), "replaced": self.replaced}


def view_of(tx: Transaction, listing: Listing | None) -> View:
    """Look up what each file of a listing holds."""
    view = View({}, [], [], [], list(listing.problems) if listing else [])
    if not (listing and listing.files):
        return view
    contents = shared.contents(tx, [file.key for file in listing.files])
    texts = shared.texts(tx, [content.source_id for content in contents.values()], listing.project)
    own = shared.unpruned(tx, [content.record_id for content in contents.values() if content.record_id])
    for file in listing.files:
        source_id, record_id, problem = contents.get(file.key, Content())
        if problem:
            view.problems.append(f"{file.path} {problem}")
        if text := texts.get(source_id):
            if view.paths.setdefault(source_id, file.path) == file.path != text["uri"]:
                view.moved.append(source_id)
            if text["trust"] and record_id:
                view.replaced.append(record_id)
        elif source_id or not (problem or record_id in own):
            view.unread.append(file)
    return view
