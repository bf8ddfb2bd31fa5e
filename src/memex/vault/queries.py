"""Find notes by path, title or exact keywords, and list a note's links, backlinks and similar notes."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from memex.domain import limits
from memex.domain.errors import InvalidInputError, MemexError, NotFoundError
from memex.domain.names import Address, id_in, source_address
from memex.domain.vaults import Backlink, Note, NoteExploration, Outlink, PresentNote, SimilarNote
from memex.storage import filters
from memex.storage.database import Condition, Transaction
from memex.storage.files import vaults
from memex.storage.files.vaults import FileRow, VaultRow
from memex.storage.records import links, sources
from memex.storage.records.passages import ScopedRanker
from memex.storage.search import vectors
from memex.text import terms
from memex.text.markdown import read_markup, read_properties
from memex.vault import scan
from memex.vault.links import SUFFIX, fold_path, is_note, name_of, resolver_for, title_of

if TYPE_CHECKING:
    from memex.storage.indexes.similarity import Comparer
    from memex.storage.search.vector_index import Vector

_MAX_SIMILAR = 5
_MAX_CANDIDATES = 30
_MAX_PATHS_SHOWN = 20


def matching_notes(tx: Transaction, vault: VaultRow, reference: str, literal: bool = False) -> list[FileRow]:
    """Return the notes that a reference could mean.

    It is tried as an address, then as a path with or without `.md`, then as a file's name, the end of a path
    or a title, in any case. If `literal`, symbolic links in an absolute path are not resolved.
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
    folded = tuple(f"/{fold_path(spelling)}" for spelling in spellings)
    return (
        [row for row in notes if row.path in spellings][:1]
        or [row for row in notes if f"/{fold_path(row.path)}" in folded and not is_title]
        or [row for row in notes if f"/{fold_path(row.path)}".endswith(folded)]
        or _notes_titled(tx, vault.id, wanted)
    )


def _notes_titled(tx: Transaction, vault_id: str, title: str) -> list[FileRow]:
    """Return the notes that have this title, or this name in Logseq, though their files have another."""
    titled = [(name, path) for path, name in vaults.titles(tx, vault_id).items()]
    named = [*titled, *vaults.pages_named(tx, vault_id, [name_of(title)])]
    return vaults.files_at(
        tx, vault_id, {path for name, path in named if fold_path(name) == fold_path(title)}
    )


def _title(tx: Transaction, row: FileRow) -> str:
    source = sources.get(tx, row.source_id or "")
    return (source and sources.latest_revision(tx, source).title) or title_of(row.path)


def find_note(
    tx: Transaction, searched: Sequence[VaultRow], reference: str, literal: bool = False
) -> tuple[VaultRow, FileRow]:
    """Return the one note that a reference means, and its vault. Raise if there is none, or several."""
    found = [(vault, row) for vault in searched for row in matching_notes(tx, vault, reference, literal)]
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


def describe_note(tx: Transaction, vault: VaultRow, row: FileRow) -> Note:
    """Return a note with its text, as it was last indexed."""
    if not (source := sources.get(tx, row.source_id or "")):
        raise InvalidInputError(row.problem or f"{row.path} is not indexed")
    return Note(
        vault=vault.path,
        path=row.path,
        title=_title(tx, row),
        aliases=json.loads(row.aliases),
        tags=json.loads(row.tags),
        content=sources.content(tx, source.revision_id),
    )


def present_notes(tx: Transaction, source_ids: Collection[str]) -> list[PresentNote]:
    """Return the notes among these sources as their files are now, without indexing anything."""
    by_id = {vault.id: vault for vault in vaults.get_all(tx)}
    return [_present_note(tx, by_id[row.vault_id], row) for row in vaults.files_of(tx, source_ids)]


def _present_note(tx: Transaction, vault: VaultRow, row: FileRow) -> PresentNote:
    indexed = describe_note(tx, vault, row)
    note = PresentNote(
        uri=source_address(row.source_id or ""), state="indexed", title=indexed.title, text=indexed.content
    )
    if vault.elsewhere:
        return note
    try:
        text = scan.read_note(vault.path, row.path)
    except (OSError, MemexError):
        return replace(note, state="unreadable")
    if text is None:
        return replace(note, state="deleted", text="")
    if text == note.text:
        return note
    return replace(note, state="edited", title=scan.note_title(row.path, read_properties(text)), text=text)


def addresses_of(tx: Transaction, targets: Sequence[str], vault_id: str, path: str) -> dict[str, str | None]:
    """Return the address of the note that each link from `path` leads to, or None for another file.

    A broken link is left out.
    """
    resolver, files = resolver_for(tx, vault_id, [*targets, path])
    address_at = {file.path: file.source_id and source_address(file.source_id) for file in files}
    return {
        target: address_at.get(paths[0]) for target in targets if (paths := resolver.resolve(target, path))
    }


def still_linking(tx: Transaction, source_ids: Collection[str], target_id: str) -> dict[str, str]:
    """Return the paths, by address, of those of these notes whose files still link to the target."""
    found = {}
    for row, note in zip(vaults.files_of(tx, source_ids), present_notes(tx, source_ids), strict=True):
        if note.state in ("edited", "deleted"):
            targets = [link.target for link in read_markup(note.text).links]
            if source_address(target_id) not in addresses_of(tx, targets, row.vault_id, row.path).values():
                continue
        found[note.uri] = row.path
    return found


class NoteExplorer:
    """Finds a note's neighbours. `comparer` is called only when vectors are needed, since it loads them."""

    def __init__(self, comparer: "Callable[[], Comparer]") -> None:
        self._comparer = comparer

    def explore(self, tx: Transaction, vault: VaultRow, row: FileRow, by_meaning: bool) -> NoteExploration:
        """Return a note with its links, its backlinks and, if `by_meaning`, similar unlinked notes."""
        note, source_id = describe_note(tx, vault, row), row.source_id or ""
        targets = vaults.targets_of(tx, [source_id]).get(source_id, [])
        resolver, named = resolver_for(tx, vault.id, targets)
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
            ScopedRanker(tx),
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
                title=_title(tx, row),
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


_ALL_PASSAGES = 2**31 - 1
# Smaller than the constant of search's rank fusion, so that the first places stand out.
_DAMPING = 10


def rank_by_keywords(
    tx: Transaction, found: list[str] | None, keywords: Sequence[str], where: Condition
) -> list[str]:
    """Return the ids of notes, best first.

    If a query has `found` some, the keywords reorder those and add to them. Without a query, a note must hold
    every keyword.
    """
    rankings = [_notes_with(tx, keyword, where) for keyword in keywords]
    if found is not None:
        return _fuse([*rankings, found])
    common = set(rankings[0]).intersection(*rankings[1:])
    return _fuse([[source_id for source_id in ranking if source_id in common] for ranking in rankings])


def _notes_with(tx: Transaction, keyword: str, where: Condition) -> list[str]:
    """Return the notes that hold a keyword, best first.

    An identifier such as `C++` must be there whole, and several words must be side by side.
    """
    whole = terms.EXACT + keyword.casefold()
    term = (
        whole if whole in terms.identifiers(keyword) else " ".join(word.term for word in terms.words(keyword))
    )
    rows = tx.keyword_candidates([term], where, _ALL_PASSAGES) if term else []
    return list(dict.fromkeys(row["owner_id"] for row in rows))


def _fuse(rankings: Sequence[Sequence[str]]) -> list[str]:
    """Merge rankings into one, by reciprocal rank fusion."""
    scores: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for place, source_id in enumerate(ranking):
            scores[source_id] += 1 / (_DAMPING + place)
    return sorted(scores, key=lambda source_id: -scores[source_id])
