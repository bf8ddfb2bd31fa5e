"""Finds the folder of a knowledge base that stands for a project on disk, without running git.

A project is named once, after its remote or else its path, and then keeps that name. A repository is
recognised by a random id in its git directory, which goes with it when it moves.

Which directory is which project is recorded in a file of JSON lines in MEMEX_HOME. Hooks run side by side, so
a line is only ever appended, and the last one counts. Hooks import this module, so it stays light.
"""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memex.domain import filesystem
from memex.domain.filesystem import create_once
from memex.domain.names import PROJECTS, digest, new_id
from memex.domain.setting_files import home_folder
from memex.domain.untrusted import text_in
from memex.ingest import project_twins


class Checkout(NamedTuple):
    """A working directory as it was last seen. All but `path` and `folder` are empty outside a repository.

    `git` is the directory that its worktrees share, and `remote` the folder named after its remote.
    """

    path: str
    folder: str
    repository_id: str = ""
    git: str = ""
    remote: str = ""


def recorded_checkouts(containing: str = "") -> list[Checkout]:
    """Return the checkouts that have this text as a field, or all. Oldest first."""
    lines = filesystem.read_json_lines(_file(), json.dumps(containing) if containing else "")
    found = (Checkout(*(text_in(line, field) for field in Checkout._fields)) for line in lines)
    return [checkout for checkout in found if checkout.path and checkout.folder]


def last_checkout_at(path: Path) -> Checkout | None:
    """Return the latest checkout that was recorded at this path."""
    return next(
        (checkout for checkout in reversed(recorded_checkouts(str(path))) if checkout.path == str(path)), None
    )


def latest_checkouts() -> list[Checkout]:
    """Return the latest state of each repository and each plain directory."""
    latest: dict[str, Checkout] = {}
    for checkout in recorded_checkouts():
        latest.pop(checkout.path, None)  # A plain directory may have become a repository.
        latest[checkout.repository_id or checkout.path] = checkout
    return list(latest.values())


def record_checkout(checkout: Checkout) -> None:
    """Append a checkout to the file."""
    with suppress(OSError):  # With a read-only home, a project is still found by its remote or path.
        filesystem.append_json_lines(_file(), checkout._asdict())


def redirect_checkouts(old: str, new: str) -> None:
    """Make the directories whose project was the folder `old`, or one beneath it, follow it to `new`."""
    for checkout in latest_checkouts():
        if f"{checkout.folder}/".startswith(f"{old}/"):
            # One that is gone gets an id, so that whatever takes its path does not inherit its project.
            is_gone = not (checkout.repository_id or Path(checkout.path).exists())
            repository_id = new_id() if is_gone else checkout.repository_id
            folder = new + checkout.folder.removeprefix(old)
            record_checkout(checkout._replace(folder=folder, repository_id=repository_id))


def _file() -> Path:
    return home_folder() / "projects.jsonl"


ID_FILE = "memex-id"

_REMOTE = r'(?m)^[ \t]*\[remote "([^"\n]+)"\][^\[]*?^[ \t]*url[ \t]*=[ \t]*"?([^"\s]+)'
_HOST_AND_PATH = r"(?:[\w+]+://)?(?:[^/]*@)?([\w-][\w.-]+)(?::\d+/|[:/]/?)(.+?)(?:\.git)?/{0,8}"


def project_folder(directory: Path) -> str:
    """Return the folder of the project that a directory is in, or was in before it was removed.

    A first sight is recorded, in `projects.jsonl` and a repository's `.git/memex-id`.
    """
    return checkout_of(directory).folder


def repository_folder(directory: Path) -> str | None:
    """Return the folder of the repository that a path is in, or None if it is in none."""
    found = _repository_around(directory.resolve())
    return _repository_checkout(*found).folder if found else None


def checkout_of(directory: Path) -> Checkout:
    """Find the project of a directory, and record it if it is new or has changed.

    A repository's subfolders, worktrees and clones are one project. Any other directory is one of its own.
    """
    directory = directory.resolve()
    if directory == Path(directory.anchor):  # Where desktop programs start, which is as good as home.
        directory = Path.home().resolve()
    is_gone = not os.path.isdir(directory)  # noqa: PTH112 (Path would raise for a name too long)
    if is_gone and (remembered := _before_removal(directory)):
        return remembered
    if found := _repository_around(directory):
        return _repository_checkout(*found)
    if is_gone and (found := _unpruned_worktree(directory)):
        return _repository_checkout(*found)
    return _plain_checkout(directory)


def is_orphaned(directory: Path) -> bool:
    """True if a directory is gone, and nothing tells which repository it belonged to."""
    if os.path.isdir(directory) or not directory.is_absolute():  # noqa: PTH112
        return False
    checkout = checkout_of(directory)
    return not checkout.repository_id and checkout.folder.startswith(_local_folder(Path(checkout.path)))


def former_paths(file: Path) -> list[Path]:
    """Return where a repository's file lay before the repository moved, or in a worktree since removed."""
    if not (found := _repository_around(file)):
        return []
    here = _repository_checkout(*found)
    roots = {checkout.path for checkout in recorded_checkouts(here.repository_id)}
    return [Path(root, file.relative_to(here.path)) for root in sorted(roots) if not Path(root).exists()]


def _repository_around(directory: Path) -> tuple[Path, Path] | None:
    """Return the top of the working tree, and the git directory that its worktrees share."""
    # A repository of dotfiles must not make one project of everything in the home folder.
    no_repository = (Path.home().resolve(), Path(directory.anchor))
    for candidate in (directory, *directory.parents):
        if candidate not in no_repository and (git := common_git_directory(candidate)):
            return candidate, git
    return None


def _repository_checkout(top: Path, git: Path) -> Checkout:
    """Return a repository's checkout, and record it if it is new or has changed."""
    repository_id, remote = _repository_id(git), _remote_folder(git)
    history = recorded_checkouts(repository_id)
    if history and _is_a_copy(git, history[-1]):
        (git / ID_FILE).unlink(missing_ok=True)
        repository_id, history = _repository_id(git), []
    found = Checkout(str(top), "", repository_id, str(git), remote)
    if not history or (history[-1].remote != remote and _has_left_its_clones(history[-1], remote)):
        folder = _first_folder(found)
    else:
        folder = history[-1].folder
    found = found._replace(folder=folder)
    # A new worktree is recorded, and so is a change of anything but the path.
    if found not in history or history[-1]._replace(path=found.path) != found:
        record_checkout(found)
    return found


def _first_folder(new: Checkout) -> str:
    """Name a repository: like its clones, its directory before or its twin, or after its remote or path."""
    others = [other for other in latest_checkouts() if other.repository_id != new.repository_id]
    if clones := [other.folder for other in others if new.remote and other.remote == new.remote]:
        return new.remote if new.remote in clones else clones[0]
    git, before = Path(new.git), last_checkout_at(Path(new.path))
    if before and before.repository_id in ("", digest(git.as_uri())):
        return before.folder  # It was seen before `git init`, or while it could not be given an id.
    if elsewhere := project_twins.folder_elsewhere(Path(new.path), new.repository_id, new.remote):
        return elsewhere
    name = new.remote or _local_folder(git.parent if git.name == ".git" else git)
    return _unless_taken(name, others)


def _plain_checkout(directory: Path) -> Checkout:
    """Return the checkout of a directory outside any repository, and record it if it is new."""
    if (known := last_checkout_at(directory)) and not known.repository_id:
        return known
    elsewhere = project_twins.folder_elsewhere(directory)
    found = Checkout(str(directory), elsewhere or _unless_taken(_local_folder(directory), latest_checkouts()))
    record_checkout(found)
    return found


def _unless_taken(name: str, others: Sequence[Checkout]) -> str:
    """Return the name, numbered if a project that has since moved or changed its remote has it."""
    taken, free, number = {other.folder for other in others}, name, 1
    while free in taken:
        number += 1
        free = f"{name}~{number}"
    return free


def _is_a_copy(git: Path, known: Checkout) -> bool:
    """True if the repository with this id is still where it was, so that this one did not move here."""
    if known.git == str(git) or _text_of(Path(known.git, ID_FILE)).strip() != known.repository_id:
        return False
    return not git.samefile(known.git) and os.access(git, os.W_OK)


def _has_left_its_clones(known: Checkout, remote: str) -> bool:
    """True if one of several clones was pointed at a repository of another name, as a template's clone is.

    Keeping the folder would then join two repositories. A fork or a new host keeps the name.
    """
    name = remote.rpartition("/")[2]
    others = [
        other
        for other in latest_checkouts()
        if other.folder == known.folder and other.git and other.repository_id != known.repository_id
        if _text_of(Path(other.git, "HEAD"))
    ]
    return bool(remote and others) and all(other.remote.rpartition("/")[2] != name for other in others)


def _before_removal(directory: Path) -> Checkout | None:
    """Return what was last at a path that is gone, or the removed repository or worktree that held it."""
    for candidate in (directory, *directory.parents):
        if common_git_directory(candidate):
            break
        if (known := last_checkout_at(candidate)) and (known.repository_id or candidate == directory):
            return recorded_checkouts(known.repository_id)[-1] if known.repository_id else known
    return None


def _unpruned_worktree(directory: Path) -> tuple[Path, Path] | None:
    """Find the repository that still lists a deleted directory among its worktrees."""
    with suppress(OSError):
        nearest = next(parent for parent in directory.parents if parent.is_dir())
        known = [Path(checkout.git) for checkout in latest_checkouts() if checkout.git]
        for git in (*known, *nearest.glob("*/.git")):
            for pointer in git.glob("worktrees/*/gitdir"):
                top = (pointer.parent / _text_of(pointer).strip()).resolve().parent
                if directory.is_relative_to(top):
                    return top, git.resolve()
    return None


def _repository_id(git: Path) -> str:
    """Read the repository's id, or give it one. One that cannot be written to is known by its path."""
    file = git / ID_FILE
    if not (found := _text_of(file).strip()):
        with suppress(OSError):
            create_once(file, os.urandom(16).hex().encode())
        found = _text_of(file).strip()
    return found[:32] or digest(git.as_uri())


def common_git_directory(directory: Path) -> Path | None:
    """Return the git directory that a working tree shares with its worktrees, or None if it has none."""
    git = directory / ".git"
    if pointer := _text_of(git).removeprefix("gitdir:").strip():  # A worktree or a submodule.
        git = directory / pointer
    return (git / _text_of(git / "commondir").strip()).resolve() if _text_of(git / "HEAD") else None


def _remote_folder(git: Path) -> str:
    """Return the folder named after the repository's remote, or "" if it has none on another host."""
    remotes = dict(re.findall(_REMOTE, _text_of(git / "config")))
    url = remotes.get("origin") or next(iter(remotes.values()), "")
    match = None if not url or url.startswith((".", "file:")) else re.fullmatch(_HOST_AND_PATH, url)
    if not match:
        return ""
    segments = f"{match[1]}/{match[2]}".lower().split("/")
    return "/".join([PROJECTS, *(segment for segment in segments if segment.strip("."))])


def _local_folder(directory: Path) -> str:
    name = re.sub(r"[^\w.-]", "-", directory.name)
    return f"{PROJECTS}/local/{name}-{digest(directory.as_uri())[:6]}"


def _text_of(path: Path) -> str:
    try:
        return path.read_text("utf-8", errors="replace")
    except OSError:
        return ""
