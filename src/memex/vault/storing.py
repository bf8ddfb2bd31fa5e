"""Stores a vault's notes as sources. The file is the truth, so a note's one revision is overwritten."""

import json
from dataclasses import replace

from memex.domain import times
from memex.domain.names import new_id, source_address
from memex.domain.vocabulary import USER
from memex.ingest.backlog import Backlog, remove_passages
from memex.storage import erasures, links, reviews, sources, vaults, vectors
from memex.storage.database import Transaction
from memex.storage.sources import RevisionRow, SourceRow
from memex.storage.vaults import FileRow, VaultRow
from memex.text.tokens import one_line_preview
from memex.vault.paths import folder_of, name_of, title_of
from memex.vault.reading import Parsed
from memex.vault.resolving import Resolver

_CHANNEL = "vault"


class NoteWriter:
    """Writes notes in one transaction. `finish` adds their passages and jobs."""

    def __init__(self, tx: Transaction, vault: VaultRow) -> None:
        self._tx, self._vault, self._model = tx, vault, vectors.models(tx).current
        self._batch = Backlog()

    def write(self, row: FileRow, note: Parsed, at: int) -> None:
        """Store a note. One that was stored before keeps its address, and its unchanged passages' vectors."""
        tx, kept = self._tx, {}
        place = {"uri": row.path, "folder": folder_of(row.path)}
        if source := sources.get(tx, row.source_id) if row.source_id else None:
            embedded = vaults.embedded_passages(tx, [source.id], self._model)
            kept = {(passage.section, passage.text): passage.vector for passage in embedded}
            _clear_index(tx, source.id)
            sources.change(tx, source.id, superseded_by=None, **place)
        else:
            source = self._create(**place)
        revision = RevisionRow(
            id=source.revision_id,
            source_id=source.id,
            number=1,
            at=at,
            created_at=times.now(),
            title=title_of(row.path),
            version=None,
            context=None,
            content_hash=row.content_hash or "",
            preview=one_line_preview(note.text),
            trust=source.trust,
            in_bulk=True,
        )
        self._batch.add_revision(
            tx, revision, note.text, note.tags, note.passages, overwrite=True, known_vectors=kept
        )
        vaults.set_targets(tx, source.id, [(target, name_of(target)) for target in note.targets])
        listed = {"aliases": json.dumps(note.aliases), "tags": json.dumps(note.tags)}
        vaults.put_file(tx, replace(row, source_id=source.id, problem=note.problem, **listed))

    def finish(self) -> None:
        self._batch.store_passages(self._tx)
        # Every process sees the graph, so a vault that only this one has named stays out of it.
        self._batch.enqueue(self._tx, _CHANNEL, with_llm=False, with_graph=bool(self._vault.attached))

    def _create(self, uri: str, folder: str) -> SourceRow:
        source = SourceRow(
            id=new_id(),
            kind="note",
            uri=uri,
            folder=folder,
            vault_id=self._vault.id,
            speaker=None,
            thread=None,
            library=None,
            origin=None,
            trust=USER,
            revision_id=new_id(),
            created_at=times.now(),
            expires_at=None,
            metadata=vaults.note_metadata(self._vault.path),
        )
        sources.add(self._tx, source)
        return source


def drop(tx: Transaction, row: FileRow) -> None:
    """Remove a file from the index. Facts that cited it stay, since it may only have moved."""
    vaults.remove_file(tx, row)
    if row.source_id:
        _clear_index(tx, row.source_id)
        vaults.set_targets(tx, row.source_id, [])
        links.remove_touching(tx, source_address(row.source_id))
        reviews.close_all(tx, source_address(row.source_id))
        sources.delete(tx, row.source_id)
        erasures.mark_unscrubbed(tx, [row.source_id])


def resolve_links(tx: Transaction, vault_id: str, source_ids: list[str]) -> None:
    """Resolve these notes' links against the vault's files, and store them as edges."""
    targets = vaults.targets_of(tx, source_ids)
    named = vaults.files_named(
        tx, vault_id, {name_of(target) for note_targets in targets.values() for target in note_targets}
    )
    resolver, source_at = Resolver(row.path for row in named), {row.path: row.source_id for row in named}
    edges = [
        (source_address(row.source_id), source_address(other))
        for row in vaults.files_of(tx, source_ids)
        if row.source_id
        for target in dict.fromkeys(targets[row.source_id])
        for path in resolver.resolve(target, row.path)
        if (other := source_at[path]) and other != row.source_id
    ]
    links.replace_from(tx, list(map(source_address, source_ids)), links.WIKILINK, edges)


def _clear_index(tx: Transaction, source_id: str) -> None:
    remove_passages(tx, source_id)
    sources.remove_tags(tx, source_id)
    links.replace_from(tx, [source_address(source_id)], links.WIKILINK, [])
