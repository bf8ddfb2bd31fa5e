"""Which file a link means, by Obsidian's rules."""

import posixpath
from collections.abc import Iterable

from memex.vault.paths import SUFFIX, fold, folder_of, name_of


class Resolver:
    def __init__(self, paths: Iterable[str]) -> None:
        """It needs only the files that are named like the targets that it will be asked about."""
        self._by_name: dict[str, list[tuple[str, str]]] = {}
        for path in paths:
            self._by_name.setdefault(name_of(path), []).append((fold(path), path))

    def resolve(self, target: str, source: str) -> list[str]:
        """No path for a broken link, and several, the likeliest first, for an ambiguous one."""
        if not target:
            return [source]
        wanted, named = fold(target).rstrip("/"), self._by_name.get(name_of(target), ())
        for spelling in (wanted, wanted + SUFFIX)["." not in wanted.rpartition("/")[2] :]:
            ending = "/" + spelling.rpartition("/")[2]
            if candidates := [each for each in named if f"/{each[0]}".endswith(ending)]:
                return _spelt_alike(target, _nearest(spelling, fold(folder_of(source)), candidates))
        return []


def is_relative(target: str) -> bool:
    return target.replace("\\", "/").startswith(("./", "../"))


def _nearest(wanted: str, folder: str, candidates: list[tuple[str, str]]) -> list[str]:
    anchored = is_relative(wanted) or wanted.startswith("/")
    wanted = posixpath.normpath(f"{folder}/{wanted}".lstrip("/") if is_relative(wanted) else wanted).lstrip(
        "/"
    )
    if (exact := sorted(path for key, path in candidates if key == wanted)) or anchored:
        return exact
    ending = [(key, path) for key, path in candidates if key.endswith(f"/{wanted}")]
    beneath = [(key, path) for key, path in ending if key.startswith(f"{folder}/")]
    ranked = sorted((path for _, path in beneath or ending), key=lambda path: (len(path), path))
    # Obsidian takes the shortest, but a rival that lies no deeper loses only by the spelling of a folder.
    return [path for path in ranked if path.count("/") <= ranked[0].count("/")]


def _spelt_alike(target: str, paths: list[str]) -> list[str]:
    """Of files that differ only in case, as they can on Linux, a link means the one that it spells."""
    if len(paths) > 1 and len(set(map(fold, paths))) == 1:
        ending = "/" + target.lstrip("./")
        return [path for path in paths if f"/{path}".endswith((ending, ending + SUFFIX))] or paths
    return paths
