"""Find the file that a link means, by Obsidian's rules."""

import posixpath
from collections.abc import Iterable

from memex.vault.paths import SUFFIX, fold, folder_of, name_of


class Resolver:
    """Finds the file that a link means, by Obsidian's rules."""

    def __init__(self, paths: Iterable[str]) -> None:
        """`paths` need only include the files that have the same name as a target to be resolved."""
        self._by_name: dict[str, list[tuple[str, str]]] = {}
        for path in paths:
            self._by_name.setdefault(name_of(path), []).append((fold(path), path))

    def resolve(self, target: str, source: str) -> list[str]:
        """Return the paths that a link in `source` could mean, likeliest first. A broken link has none."""
        if not target:
            return [source]
        wanted, named = fold(target).rstrip("/"), self._by_name.get(name_of(target), ())
        may_have_suffix = "." in wanted.rpartition("/")[2]
        for spelling in [wanted, wanted + SUFFIX] if may_have_suffix else [wanted + SUFFIX]:
            ending = "/" + spelling.rpartition("/")[2]
            if candidates := [(key, path) for key, path in named if f"/{key}".endswith(ending)]:
                return _prefer_exact_case(
                    target, _best_matches(spelling, fold(folder_of(source)), candidates)
                )
        return []


def is_relative(target: str) -> bool:
    return target.replace("\\", "/").startswith(("./", "../"))


def _best_matches(wanted: str, folder: str, candidates: list[tuple[str, str]]) -> list[str]:
    """Return the best matches for a link from `folder`, among pairs of a folded path and a path.

    An exact path wins, then files beneath that folder, then those nearest the top of the vault.
    """
    anchored = is_relative(wanted) or wanted.startswith("/")
    if is_relative(wanted):
        wanted = f"{folder}/{wanted}".lstrip("/")
    wanted = posixpath.normpath(wanted).lstrip("/")
    if (exact := sorted(path for key, path in candidates if key == wanted)) or anchored:
        return exact
    ending = [(key, path) for key, path in candidates if key.endswith(f"/{wanted}")]
    beneath = [(key, path) for key, path in ending if key.startswith(f"{folder}/")]
    ranked = sorted((path for _, path in beneath or ending), key=lambda path: (len(path), path))
    # Obsidian takes the shortest. One that is no deeper is longer only by chance, so it counts as ambiguous.
    return [path for path in ranked if path.count("/") <= ranked[0].count("/")]


def _prefer_exact_case(target: str, paths: list[str]) -> list[str]:
    """Among files that differ only in case, as they can on Linux, keep the one that the link spells."""
    if len(paths) > 1 and len(set(map(fold, paths))) == 1:
        ending = "/" + target.lstrip("./")
        return [path for path in paths if f"/{path}".endswith((ending, ending + SUFFIX))] or paths
    return paths
