"""What is amiss with a vault's links."""

from memex.domain.vaults import LinkAt, VaultLint
from memex.storage import vaults
from memex.storage.database import Transaction
from memex.storage.vaults import VaultRow
from memex.vault.paths import fold, is_note, title_of
from memex.vault.resolving import Resolver


def lint(tx: Transaction, vault: VaultRow, warnings: list[str]) -> VaultLint:
    files = vaults.all_files(tx, vault.id)
    notes = [row for row in files if is_note(row.path)]
    resolver = Resolver(row.path for row in files)
    targets = vaults.targets_of(tx, [row.source_id for row in notes if row.source_id])
    broken, ambiguous, linked = [], [], set()
    by_title: dict[str, list[str]] = {}
    for row in notes:
        by_title.setdefault(fold(title_of(row.path)), []).append(row.path)
        for target in dict.fromkeys(targets.get(row.source_id or "", ())):
            paths = resolver.resolve(target, row.path)
            if not paths:
                broken.append(LinkAt(source=row.path, link=target))
            elif len(paths) > 1:
                ambiguous.append(LinkAt(source=row.path, link=target))
            if others := [path for path in paths if is_note(path) and path != row.path]:
                linked.update([row.path, *others])
    return VaultLint(
        vault=vault.path,
        broken_links=broken,
        ambiguous_links=ambiguous,
        ambiguous_titles={title_of(paths[0]): paths for paths in by_title.values() if len(paths) > 1},
        orphans=[row.path for row in notes if row.source_id and row.path not in linked],
        warnings=warnings,
    )
