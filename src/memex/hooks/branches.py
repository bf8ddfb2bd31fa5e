"""The git branch that a conversation is on. Git's files are read; git is not run."""

from pathlib import Path

_TRUNKS = ("main", "master", "trunk", "develop", "HEAD")


def work_branch(name: str) -> str:
    """Return the name, or an empty string for a trunk, where conversations have no work in common."""
    return "" if name in _TRUNKS else name


def checked_out(directory: Path) -> str:
    """Return the branch that is checked out in a directory, or an empty string on a trunk or outside git."""
    for folder in (directory, *directory.parents):
        try:
            git = folder / ".git"
            if git.is_file():  # A worktree or a submodule.
                git = folder / git.read_text("utf-8").removeprefix("gitdir:").strip()
            return work_branch((git / "HEAD").read_text("utf-8").partition("refs/heads/")[2].strip())
        except (OSError, ValueError):
            continue
    return ""
