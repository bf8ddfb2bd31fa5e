"""Recognises a project that another device has under another path, and so perhaps under another name.

Sync tells each device of the others' projects. They are kept in a file in MEMEX_HOME, so that a directory
that is seen here for the first time gets the name that it has there.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memex.domain import filesystem
from memex.domain.names import PROJECTS
from memex.domain.setting_files import home_folder

_GIT_SECONDS = 2.0


class Fingerprint(NamedTuple):
    """What a project is known by, wherever it lies.

    `commit` is one that a repository had when sync first met it. A plain directory has only its path from the
    home folder, if it lies there. `moves` counts how often a person has given the project another folder.
    """

    folder: str
    name: str = ""
    repository_id: str = ""
    remote: str = ""
    first_commit: str = ""
    commit: str = ""
    from_home: str = ""
    moves: int = 0

    @property
    def precedence(self) -> tuple[int, bool, str]:
        """The lowest is the name that all devices take: the one chosen last, or else that after a remote."""
        return -self.moves, self.folder.startswith(f"{PROJECTS}/local/"), self.folder


def _file() -> Path:
    return home_folder() / "synced-projects.jsonl"


def known() -> list[Fingerprint]:
    """Return the other devices' projects, each under its latest name."""
    lines = (line for line in filesystem.read_json_lines(_file()) if line.keys() == set(Fingerprint._fields))
    found = (Fingerprint(**line) for line in lines)
    return list({project._replace(folder="", moves=0): project for project in found}.values())


def learn(projects: Iterable[Fingerprint]) -> None:
    if new := set(projects) - set(known()):
        filesystem.append_json_lines(_file(), *(project._asdict() for project in sorted(new)))


def fingerprint(
    top: Path, folder: str, repository_id: str, remote: str, before: Fingerprint | None = None
) -> Fingerprint:
    """Return a project's fingerprint. `before` is the one that it had at the last sync."""
    moves = before.moves + (before.folder != folder) if before else 0
    if repository_id:
        commits = (before.first_commit, before.commit) if before and before.commit else _commits(top)
        return Fingerprint(folder, top.name, repository_id, remote, *commits, moves=moves)
    home = Path.home().resolve()
    from_home = top.relative_to(home).as_posix() if top.is_relative_to(home) else ""
    return Fingerprint(folder, from_home=from_home, moves=moves)


def _commits(top: Path) -> tuple[str, str]:
    from memex.ingest.git import Git, NoAnswerError

    with suppress(NoAnswerError):
        git = Git(top, _GIT_SECONDS)
        first = git.output("rev-list", "--first-parent", "--max-parents=0", "HEAD", "--").strip()
        return first, git.output("rev-parse", "--verify", "HEAD").strip()
    return "", ""


def twins(own: Fingerprint, top: Path, others: Iterable[Fingerprint]) -> list[Fingerprint]:
    """Return those projects that are the same as this one, the one with the best name first."""
    return sorted((other for other in others if _is_same(own, top, other)), key=lambda twin: twin.precedence)


def folder_elsewhere(top: Path, repository_id: str = "", remote: str = "") -> str | None:
    """Return the folder that another device has for a project, if any."""
    others = known()
    same = twins(fingerprint(top, "", repository_id, remote), top, others) if others else []
    return same[0].folder if same else None


def _is_same(own: Fingerprint, top: Path, other: Fingerprint) -> bool:
    if any(
        getattr(own, key) == getattr(other, key) != "" for key in ("repository_id", "remote", "from_home")
    ):
        return True
    if not own.first_commit or own.first_commit != other.first_commit:
        return False
    # Projects that were made from one template share their first commit too.
    if own.remote and other.remote:
        return own.remote.rpartition("/")[2] == other.remote.rpartition("/")[2]
    return own.name == other.name or _has_commit(top, other.commit)


def _has_commit(top: Path, commit: str) -> bool:
    from memex.ingest.git import Git, NoAnswerError

    with suppress(NoAnswerError):
        return commit.isalnum() and not Git(top, _GIT_SECONDS).output(
            "cat-file", "-e", f"{commit}^{{commit}}"
        )
    return False
