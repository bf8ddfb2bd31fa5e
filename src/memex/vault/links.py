"""The paths of notes, the file that a link means by Obsidian's rules, and the lint of links."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping

from memex.domain.errors import InvalidInputError
from memex.domain.vaults import LinkAt, VaultLint
from memex.storage.database import Transaction
from memex.storage.files import vaults
from memex.storage.files.vaults import FileRow, VaultRow

SUFFIX = ".md"

_MAX_NAME_BYTES = 255
_SPACES = {0xA0: " ", 0x202F: " "}
# `#|^[]` and `%%` would break a link. The rest are not allowed in a file name on some systems.
_FORBIDDEN = re.compile(r'[#|^\[\]]|%%|[:\\/*?"<>\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]')
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_DEVICE = re.compile(r"(?i)(?:con|prn|aux|nul|com[1-9]|lpt[1-9])(?:\.|$)")


def fold_path(path: str) -> str:
    """Normalise a path, so that two paths are equal if Obsidian takes them for the same."""
    if not path.isascii():
        path = unicodedata.normalize("NFC", path.translate(_SPACES))
    return path.lower().replace("\\", "/")


def is_note(path: str) -> bool:
    return path[-3:].lower() == SUFFIX


def without_suffix(path: str) -> str:
    """Remove `.md`. Any other ending is part of the name, as in `v1.2 plan`."""
    return path[:-3] if is_note(path) else path


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def title_of(path: str) -> str:
    return without_suffix(path.rpartition("/")[2])


def name_of(path_or_target: str) -> str:
    """Return the normalised file name without `.md`, which a file shares with every link that may mean it."""
    name = fold_path(path_or_target).rstrip("/").rpartition("/")[2]
    while is_note(name):
        name = without_suffix(name)
    return name


def check_name(name: str) -> str:
    """Return the name of a file or folder that Memex is about to make, or raise if it is not allowed."""
    if found := _FORBIDDEN.search(name):
        why = f"it holds {found[0]!r}, which breaks links or is not allowed on every system"
    elif not without_suffix(name).strip():
        why = "it is empty"
    elif name[0] in ". " or without_suffix(name)[-1] in ". ":
        why = "it begins or ends with a dot or a space"
    elif _DEVICE.match(name):
        why = "Windows reserves it for a device"
    elif len(name.encode()) > _MAX_NAME_BYTES:
        why = f"it is over the limit of {_MAX_NAME_BYTES} bytes"
    else:
        return name
    raise InvalidInputError(f"{without_suffix(name)[:80]!r} cannot be a name: {why}")


def without_controls(path: str) -> str:
    """Return the path with a space for each code that a terminal would obey."""
    return _CONTROLS.sub(" ", path)


def safe_name(text: str, length: int = 60) -> str:
    """Make a valid file name from any text. Even at four bytes a character it leaves room for a suffix."""
    name = " ".join(_FORBIDDEN.sub(" ", re.sub("[`$]", "", text[: 4 * length])).split())[:length].strip(". ")
    return f"_{name}" if _DEVICE.match(name) else name or "Untitled"


class Resolver:
    """Finds the file that a link means, by Obsidian's rules."""

    def __init__(self, paths: Iterable[str], pages: Iterable[tuple[str, str]] = ()) -> None:
        """`paths` need only include the files that have the same name as a target to be resolved.

        `pages` pairs Logseq's names for notes with their paths. They count where no file matches.
        """
        self._by_page: dict[str, set[str]] = {}
        for page, path in pages:
            self._by_page.setdefault(fold_path(page), set()).add(path)
        self._by_name: dict[str, list[tuple[str, str]]] = {}
        for path in paths:
            self._by_name.setdefault(name_of(path), []).append((fold_path(path), path))

    def resolve(self, target: str, source: str) -> list[str]:
        """Return the paths that a link in `source` could mean, likeliest first. A broken link has none."""
        if not target:
            return [source]
        return self._files_meant(target, source) or sorted(self._by_page.get(fold_path(target), ()))

    def _files_meant(self, target: str, source: str) -> list[str]:
        wanted, named = fold_path(target).rstrip("/"), self._by_name.get(name_of(target), ())
        may_have_suffix = "." in wanted.rpartition("/")[2]
        for spelling in [wanted, wanted + SUFFIX] if may_have_suffix else [wanted + SUFFIX]:
            ending = "/" + spelling.rpartition("/")[2]
            if candidates := [(key, path) for key, path in named if f"/{key}".endswith(ending)]:
                return _prefer_exact_case(
                    target, _best_matches(spelling, fold_path(folder_of(source)), candidates)
                )
        return []


def resolver_for(tx: Transaction, vault_id: str, targets: Iterable[str]) -> tuple[Resolver, list[FileRow]]:
    """Return a resolver for these targets from a vault's index, and the files that they may lead to."""
    names = set(map(name_of, targets))
    files, pages = vaults.files_named(tx, vault_id, names), vaults.pages_named(tx, vault_id, names)
    resolver = Resolver((row.path for row in files), pages)
    return resolver, [*files, *vaults.files_at(tx, vault_id, {path for _, path in pages})]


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
    if len(paths) > 1 and len(set(map(fold_path, paths))) == 1:
        ending = "/" + target.lstrip("./")
        return [path for path in paths if f"/{path}".endswith((ending, ending + SUFFIX))] or paths
    return paths


class LinkCheck:
    """The links of some notes, each resolved once."""

    def __init__(
        self,
        paths: Iterable[str],
        targets: Mapping[str, Iterable[str]],
        pages: Iterable[tuple[str, str]] = (),
    ) -> None:
        """`paths` are all the files that a link can lead to, and `targets` the links of each note."""
        resolver = Resolver(paths, pages)
        self._resolved = {
            source: {target: resolver.resolve(target, source) for target in links}
            for source, links in targets.items()
        }

    def broken(self, source: str) -> list[str]:
        """Return the note's links that lead to no file."""
        return [target for target, paths in self._resolved[source].items() if not paths]

    def ambiguous(self, source: str) -> list[str]:
        """Return the note's links that could mean several files."""
        return [target for target, paths in self._resolved[source].items() if len(paths) > 1]

    def isolated(self) -> set[str]:
        """Return the notes that have no link to or from another note, counting all that a link could mean."""
        connected = set()
        for source, links in self._resolved.items():
            for paths in links.values():
                if others := [path for path in paths if is_note(path) and path != source]:
                    connected.update([source, *others])
        return self._resolved.keys() - connected

    def unreferenced(self) -> set[str]:
        """Return the notes that no other links to, counting only the likeliest meaning of a link."""
        return self._resolved.keys() - {
            paths[0]
            for source, links in self._resolved.items()
            for paths in links.values()
            if paths and paths[0] != source
        }


def lint_vault(tx: Transaction, vault: VaultRow, warnings: list[str]) -> VaultLint:
    """Report a vault's broken and ambiguous links, repeated titles and orphans, from its index."""
    files = vaults.all_files(tx, vault.id)
    notes = [row for row in files if is_note(row.path)]
    stored = vaults.targets_of(tx, [row.source_id for row in notes if row.source_id])
    targets = {row.path: stored.get(row.source_id or "", []) for row in notes}
    pages = vaults.pages_named(tx, vault.id, {name_of(link) for links in stored.values() for link in links})
    check = LinkCheck((row.path for row in files), targets, pages)
    isolated = check.isolated()
    by_title: dict[str, list[str]] = {}
    for row in notes:
        by_title.setdefault(fold_path(title_of(row.path)), []).append(row.path)
    return VaultLint(
        vault=vault.path,
        broken_links=[LinkAt(source=path, link=link) for path in targets for link in check.broken(path)],
        ambiguous_links=[
            LinkAt(source=path, link=link) for path in targets for link in check.ambiguous(path)
        ],
        ambiguous_titles={title_of(paths[0]): paths for paths in by_title.values() if len(paths) > 1},
        orphans=[row.path for row in notes if row.source_id and row.path in isolated],
        warnings=warnings,
    )
