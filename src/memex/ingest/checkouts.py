"""The record of which directory on this machine is which project, so that the answer outlasts a change.

It is a file of JSON lines in MEMEX_HOME. Hooks run side by side, so a line is only ever appended, and the
last one counts.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memex.domain import line_files
from memex.domain.loose_json import text_in
from memex.domain.names import new_id
from memex.domain.setting_files import home_folder


class Checkout(NamedTuple):
    """A working directory as it was last seen. All but `path` and `folder` are empty outside a repository.

    `git` is the directory that its worktrees share, and `remote` the folder named after its remote.
    """

    path: str
    folder: str
    repository_id: str = ""
    git: str = ""
    remote: str = ""


def recorded(containing: str = "") -> list[Checkout]:
    """Return the checkouts that have this text as a field, or all. Oldest first."""
    lines = line_files.read(_file(), json.dumps(containing) if containing else "")
    found = (Checkout(*(text_in(line, field) for field in Checkout._fields)) for line in lines)
    return [checkout for checkout in found if checkout.path and checkout.folder]


def last_at(path: Path) -> Checkout | None:
    """Return the latest checkout that was recorded at this path."""
    return next((checkout for checkout in reversed(recorded(str(path))) if checkout.path == str(path)), None)


def last_of_each() -> list[Checkout]:
    """Return the latest state of each repository and each plain directory."""
    latest: dict[str, Checkout] = {}
    for checkout in recorded():
        latest.pop(checkout.path, None)  # A plain directory may have become a repository.
        latest[checkout.repository_id or checkout.path] = checkout
    return list(latest.values())


def record(checkout: Checkout) -> None:
    """Append a checkout to the file."""
    with suppress(OSError):  # With a read-only home, a project is still found by its remote or path.
        line_files.append(_file(), checkout._asdict())


def redirect(old: str, new: str) -> None:
    """Make the directories whose project was the folder `old`, or one beneath it, follow it to `new`."""
    for checkout in last_of_each():
        if f"{checkout.folder}/".startswith(f"{old}/"):
            # One that is gone gets an id, so that whatever takes its path does not inherit its project.
            is_gone = not (checkout.repository_id or Path(checkout.path).exists())
            repository_id = new_id() if is_gone else checkout.repository_id
            folder = new + checkout.folder.removeprefix(old)
            record(checkout._replace(folder=folder, repository_id=repository_id))


def _file() -> Path:
    return home_folder() / "projects.jsonl"
