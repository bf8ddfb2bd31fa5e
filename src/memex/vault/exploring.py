"""Find a note by its path or title, with its links, backlinks and similar notes."""

import json
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import Address, id_in, source_address
from memex.domain.vaults import Backlink, Note, NoteExploration, Outlink, SimilarNote
from memex.storage import filters, links, sources, vaults, vectors
from memex.storage.database import Transaction
from memex.storage.scoping import Scoping
from memex.storage.vaults import FileRow, VaultRow
from memex.vault.paths import SUFFIX, fold, is_note, name_of, title_of
from memex.vault.resolving import Resolver

if TYPE_CHECKING:
    from memex.storage.indexes.comparing import Comparer
    from memex.storage.vector_index import Vector

_MAX_SIMILAR = 5
_MAX_CANDIDATES = 30
_MAX_PATHS_SHOWN = 20


def notes_called(tx: Transaction, vault: VaultRow, reference: str, literal: bool = False) -> list[FileRow]:
    """Return the notes that a reference could mean.

    It is tried as an address, then as a path with or without `.md`, then as a title or the end of a path in
    any case. If `literal`, symbolic links in an absolute path are not resolved.
    """
    wanted = limits.check_text("the note", reference, limits.LABEL_BYTES)
    if Address.is_meant(wanted):
        return [row for row in vaults.files_of(tx, [Address.parse(wanted).id]) if row.vault_id == vault.id]
    path = Path(wanted)
    if path.is_absolute() and (path := path if literal else path.resolve()).is_relative_to(vault.path):
        wanted = "/" + path.relative_to(vault.path).as_posix()
    is_title = "/" not in wanted and not is_note(wanted)
    wanted = wanted.removeprefix("./").lstrip("/")
    notes = [row for row in vaults.files_named(tx, vault.id, [name_of(wanted)]) if is_note(row.path)]
    spellings = (wanted, wanted + SUFFIX)
    folded = tuple(f"/{fold(spelling)}" for spelling in spellings)
    return (
        [row for row in notes if row.path in spellings][:1]
        or [row for row in notes if f"/{fold(row.path)}" in folded and not is_title]
        or [row for row in notes if f"/{fold(row.path)}".endswith(folded)]
    )


def find(
    tx: Transaction, searched: Sequence[VaultRow], reference: str, literal: bool = False
) -> tuple[VaultRow, FileRow]:
    """Return the one note that a reference means, and its vault. Raise if there is none, or several."""
    found = [(vault, row) for vault in searched for row in notes_called(tx, vault, reference, literal)]
    if not found:
        raise NotFoundError(
            f"note not found: {reference[:200]!r} is no path or title in "
            f"{' or '.join(vault.path for vault in searched)}; search to find its path"
        )
    if len(found) > 1:
        paths = [f"{vault.path}/{row.path}" if len(searched) > 1 else row.path for vault, row in found]
        raise InvalidInputError(
            f"the title {reference!r} is ambiguous; give one path: {', '.join(paths[:_MAX_PATHS_SHOWN])}"
        )
    return found[0]


def describe(tx: Transaction, vault: VaultRow, row: FileRow) -> Note:
    """Return a note with its text, as it was last indexed."""
    if not (source := sources.get(tx, row.source_id or "")):
        raise InvalidInputError(row.problem or f"{row.path} is not indexed")
    return Note(
        vault=vault.path,
        path=row.path,
        title=title_of(row.path),
        aliases=json.loads(row.aliases),
        tags=json.loads(row.tags),
        content=sources.content(tx, source.revision_id),
    )


class Explorer:
    """Finds a note's neighbours. `comparer` is called only when vectors are needed, since it loads them."""

    def __init__(self, comparer: "Callable[[], Comparer]") -> None:
        self._comparer = comparer

    def explore(self, tx: Transaction, vault: VaultRow, row: FileRow, by_meaning: bool) -> NoteExploration:
        """Return a note with its links, its backlinks and, if `by_meaning`, similar unlinked notes."""
        note, source_id = describe(tx, vault, row), row.source_id or ""
        targets = vaults.targets_of(tx, [source_id]).get(source_id, [])
        named = vaults.files_named(tx, vault.id, set(map(name_of, targets)))
        resolver = Resolver(file.path for file in named)
        resolved = {target: resolver.resolve(target, row.path) for target in targets}
        linking = vaults.files_of(
            tx, list(map(id_in, links.origins_of(tx, source_address(source_id), links.WIKILINK)))
        )
        reached = {path for paths in resolved.values() for path in paths}
        linked_to = [file for file in named if file.path in reached]
        linked = {file.source_id for file in (row, *linking, *linked_to)}
        return NoteExploration(
            note=note,
            outlinks=[
                Outlink(
                    target=target,
                    resolved_path=next(iter(paths), None),
                    resolved_paths=paths if len(paths) > 1 else [],
                )
                for target, paths in resolved.items()
            ],
            backlinks=[Backlink(path=file.path) for file in linking],
            similar=self._similar(tx, vault, source_id, linked) if by_meaning else [],
        )

    def _similar(
        self, tx: Transaction, vault: VaultRow, source_id: str, linked: Collection[str | None]
    ) -> list[SimilarNote]:
        """Return the notes nearest in meaning, other than those `linked`.

        The nearest passages give the candidates, which are then compared whole. It uses stored vectors, so no
        model has to run.
        """
        model = vectors.models(tx).answering
        if (note_vector := _note_vectors(tx, [source_id], model).get(source_id)) is None:
            return []
        similarities, scoping, depth = (
            self._comparer().compare(tx, model, note_vector),
            Scoping(tx),
            8 * _MAX_CANDIDATES,
        )
        while True:
            owners = scoping.best(similarities.best, filters.in_vaults([vault.id]), depth)
            candidates = [
                candidate for candidate in dict.fromkeys(owners.values()) if candidate not in linked
            ][:_MAX_CANDIDATES]
            if len(candidates) == _MAX_CANDIDATES or len(owners) < depth:
                break
            depth *= 8
        cosines = {
            candidate: float(vector @ note_vector)
            for candidate, vector in _note_vectors(tx, candidates, model).items()
        }
        similar = [
            SimilarNote(
                vault=vault.path,
                path=row.path,
                title=title_of(row.path),
                distance=round(max(0.0, 1 - cosines[row.source_id or ""]), 4),
            )
            for row in vaults.files_of(tx, list(cosines))
        ]
        return sorted(similar, key=lambda note: note.distance)[:_MAX_SIMILAR]


def _note_vectors(tx: Transaction, source_ids: Collection[str], model: str) -> "dict[str, Vector]":
    """Return each note's mean passage vector, weighted by length so that properties count for little."""
    import numpy as np

    sums: dict[str, Vector] = {}
    for passage in vaults.embedded_passages(tx, source_ids, model):
        weighted = np.frombuffer(passage.vector, "<f2").astype(np.float32) * np.float32(len(passage.text))
        sums[passage.source_id] = (
            sums[passage.source_id] + weighted if passage.source_id in sums else weighted
        )
    return {source_id: total / (np.linalg.norm(total) or 1) for source_id, total in sums.items()}
