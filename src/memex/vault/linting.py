"""Find broken links, ambiguous links and orphans, in a vault or a wiki."""

from collections.abc import Iterable, Mapping

from memex.domain.vaults import LinkAt, VaultLint
from memex.storage import vaults
from memex.storage.database import Transaction
from memex.storage.vaults import VaultRow
from memex.vault.paths import fold, is_note, title_of
from memex.vault.resolving import Resolver


class LinkCheck:
    """The links of some notes, each resolved once."""

    def __init__(self, paths: Iterable[str], targets: Mapping[str, Iterable[str]]) -> None:
        """`paths` are all the files that a link can lead to, and `targets` the links of each note."""
        resolver = Resolver(paths)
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


def lint(tx: Transaction, vault: VaultRow, warnings: list[str]) -> VaultLint:
    """Report a vault's broken and ambiguous links, repeated titles and orphans, from its index."""
    files = vaults.all_files(tx, vault.id)
    notes = [row for row in files if is_note(row.path)]
    stored = vaults.targets_of(tx, [row.source_id for row in notes if row.source_id])
    targets = {row.path: stored.get(row.source_id or "", []) for row in notes}
    check = LinkCheck((row.path for row in files), targets)
    isolated = check.isolated()
    by_title: dict[str, list[str]] = {}
    for row in notes:
        by_title.setdefault(fold(title_of(row.path)), []).append(row.path)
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
