"""Match the names that people type in filters to the conversations, branches and files that are stored."""

import os.path
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from memex.domain.errors import InvalidInputError
from memex.domain.filesystem import repository_root
from memex.domain.hooks import AGENT_SPEAKERS
from memex.domain.names import Address, id_in
from memex.domain.scope import Scope
from memex.storage import sources, turns
from memex.storage.database import Transaction

MIN_ID_PREFIX, MAX_IDS_SHOWN = 4, 3


def as_stored(tx: Transaction, scope: Scope, is_local: bool) -> Scope:
    """Return the scope with each name as it is stored. One that matches nothing stays, and so finds nothing.

    `is_local` says that the caller's paths are on this machine.
    """
    speakers = scope.speakers + (AGENT_SPEAKERS if "agent" in scope.speakers else ())
    paths = turns.changed_paths(tx) if scope.files else []
    files = [_from_repository_root(name) if is_local and name not in paths else name for name in scope.files]
    return replace(
        scope,
        speakers=speakers,
        conversations=tuple(_conversation(tx, name) for name in scope.conversations),
        branches=_matching(scope.branches, turns.branches(tx), _is_branch) if scope.branches else (),
        files=_matching(files, paths, _is_file),
    )


def _conversation(tx: Transaction, name: str) -> str:
    """Return the conversation named by an id, the start of one, or the address of its diary or a turn."""
    if Address.is_meant(name):
        source = sources.get(tx, id_in(name))
        return (source and source.thread) or name
    for spelling in (name, name.lower()):
        ids = turns.threads_starting(tx, spelling, MAX_IDS_SHOWN)
        if spelling in ids:
            return spelling
        if ids and len(name) >= MIN_ID_PREFIX:
            if len(ids) > 1:
                raise InvalidInputError(
                    f"several conversations begin with {name!r}, such as {', '.join(ids)}"
                )
            return ids[0]
    return name


def _matching(
    names: Sequence[str], stored: Sequence[str], matches: Callable[[str, str], bool]
) -> tuple[str, ...]:
    """Return the stored values that match each name. Case is ignored unless something matches with it."""
    found: list[str] = []
    for name in names:
        found += (
            [value for value in stored if matches(name, value)]
            or [value for value in stored if matches(name.casefold(), value.casefold())]
            or [name]
        )
    return tuple(found)


def _is_branch(name: str, branch: str) -> bool:
    return name.removeprefix("refs/heads/") == branch


def _is_file(name: str, path: str) -> bool:
    """True if `name` is this file or a directory above it. `./` stands for the repository's root."""
    if name in (".", "./."):
        return True
    if name.startswith("./"):
        return f"./{path}/".startswith(f"{name}/")
    if f"/{name.strip('/')}/" in f"/{path}/":
        return True
    # An absolute path from another machine has a root that is unknown here.
    return bool(PureWindowsPath(name).root) and name.endswith(f"/{path}")


def _from_repository_root(name: str) -> str:
    """Rewrite an absolute path, or one that starts with `..`, as `./` and its path in its repository."""
    if Path(name).is_absolute() or name.partition("/")[0] == "..":
        path = Path(os.path.normpath(Path(name).absolute()))
        if root := repository_root(path):
            return f"./{path.relative_to(root).as_posix()}"
    return name
