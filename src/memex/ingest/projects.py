"""The folder of a knowledge base that stands for a project on disk. Git's files are read; git is not run."""

import re
from pathlib import Path

from memex.domain.names import PROJECTS, digest

_REMOTE = r'(?m)^[ \t]*\[remote "([^"\n]+)"\][^\[]*?^[ \t]*url[ \t]*=[ \t]*"?([^"\s]+)'
_HOST_AND_PATH = r"(?:[\w+]+://)?(?:[^/]*@)?([\w-][\w.-]+)(?::\d+/|[:/]/?)(.+?)(?:\.git)?/{0,8}"


def project_folder(directory: Path) -> str:
    """One name for a repository, its subfolders, worktrees and clones. Home and the root are no project."""
    directory = directory.resolve()
    no_project = (Path.home().resolve(), Path(directory.anchor))
    for candidate in (directory, *directory.parents):
        if candidate not in no_project and (git := _common_git_directory(candidate)):
            return _remote_folder(git) or _local_folder(git.parent if git.name == ".git" else git)
    return "" if directory in no_project else _local_folder(directory)


def _common_git_directory(directory: Path) -> Path | None:
    git = directory / ".git"
    if pointer := _text_of(git).removeprefix("gitdir:").strip():  # A worktree or a submodule.
        git = directory / pointer
    return (git / _text_of(git / "commondir").strip()).resolve() if _text_of(git / "HEAD") else None


def _remote_folder(git: Path) -> str | None:
    remotes = dict(re.findall(_REMOTE, _text_of(git / "config")))
    url = remotes.get("origin") or next(iter(remotes.values()), "")
    match = None if not url or url.startswith((".", "file:")) else re.fullmatch(_HOST_AND_PATH, url)
    if not match:
        return None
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
