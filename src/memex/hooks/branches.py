"""The git branch that a conversation is on. Git's files are read; git is not run."""

from pathlib import Path

from memex.domain.filesystem import repository_root

_TRUNKS = ("main", "master", "trunk", "develop", "HEAD")


def work_branch(name: str) -> str:
    """Return the name, or an empty string for a trunk, where conversations have no work in common."""
    return "" if name in _TRUNKS else name


def checked_out(directory: Path) -> str:
    """Return the branch that is checked out in a directory, or an empty string on a trunk or outside git."""
    if not (root := repository_root(directory)):
        return ""
    git = root / ".git"
    try:
        if git.is_file():  # A worktree or a submodule.
            git = root / git.read_text("utf-8").removeprefix("gitdir:").strip()
        return work_branch((git / "HEAD").read_text("utf-8").partition("refs/heads/")[2].strip())
    except (OSError, ValueError):
        return ""
