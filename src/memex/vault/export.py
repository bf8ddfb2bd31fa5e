"""Export a knowledge base as an Obsidian vault: a note for each source, fact and entity.

The folder may hold files of the user's own, which are never overwritten.
"""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from memex.domain.errors import InvalidInputError
from memex.domain.names import digest, id_in
from memex.domain.records import Entity, Fact, Source
from memex.domain.scope import Scope
from memex.domain.times import local_day, local_time
from memex.domain.vaults import Exported
from memex.graph.descriptions import Describer
from memex.ingest.export_format import with_provenance
from memex.storage import durable, filters
from memex.storage.database import NO_LIMIT, Transaction
from memex.storage.graph import entities, relations
from memex.storage.graph.entities import EntityRow
from memex.storage.records import facts, passages, sources
from memex.text.markdown import fence_for
from memex.vault.links import (
    SUFFIX,
    fold_path,
    is_note,
    name_of,
    safe_name,
    title_of,
    without_controls,
    without_suffix,
)

_MAX_FOLDER_DEPTH = 16
_NOT_IN_A_TAG = re.compile(r"[\s,#]+")


class Exporter:
    def __init__(self, tx: Transaction, kb_id: str, scope: Scope, neighbours: Iterable[str]) -> None:
        """Read the records in scope, and choose a path for each.

        `neighbours` are the paths of the notes around the export, whose short links must stay unambiguous.
        """
        self._tx, self._describer = tx, Describer(tx, kb_id)
        self._where = filters.where(scope)
        self._valid_now = relations.holding_at(scope.now) & relations.with_evidence(self._where)
        self._sources = [sources.describe(tx, *pair) for pair in sources.newest(tx, scope, NO_LIMIT, 0)]
        self._facts = [
            self._describer.fact(row) for row in facts.newest(tx, scope, NO_LIMIT, 0, history=True)
        ]
        self._mentions = {record.uri: self._mentioned_entities(id_in(record.uri)) for record in self._records}
        mentioned = {entity_id for ids in self._mentions.values() for entity_id in ids}
        self._entities: list[EntityRow] = list(entities.by_id(tx, mentioned).values())
        self._paths: dict[str, str] = {}
        self._taken: set[str] = set()
        # Notes first, so that they keep their paths; then oldest first, so that no older file is renamed.
        for record in sorted(
            self._records, key=lambda record: (not _is_vault_note(record), id_in(record.uri))
        ):
            self._assign_path(id_in(record.uri), _preferred_path(record))
        titles = set(map(name_of, [*self._paths.values(), *neighbours]))
        for row in sorted(self._entities, key=lambda row: row.id):
            name = safe_name(row.name)
            self._assign_path(
                row.id, f"Entities/{name} (entity)" if name_of(name) in titles else f"Entities/{name}"
            )

    def files(self) -> Iterator[tuple[str, str]]:
        """Yield the path and the text of each file."""
        for source in self._sources:
            yield self._paths[id_in(source.uri)], self._render_source(source)
        for fact in self._facts:
            yield self._paths[id_in(fact.uri)], self._render_fact(fact)
        for entity in self._describer.entities(self._entities):
            yield self._paths[entity.id], self._render_entity(entity)

    @property
    def _records(self) -> list[Source | Fact]:
        return [*self._sources, *self._facts]

    def _mentioned_entities(self, owner_id: str) -> list[str]:
        """Return the ids of the entities that a source or fact mentions."""
        mentioned = entities.mentioned_in(self._tx, passages.keys_of_owner(self._tx, owner_id))
        return sorted({entity_id for ids in mentioned.values() for entity_id in ids})

    def _assign_path(self, record_id: str, preferred: str) -> None:
        """Give a record its path. If the preferred one is taken, add the end of the record's id."""
        path = preferred if fold_path(preferred) not in self._taken else f"{preferred} {record_id[-8:]}"
        self._taken.add(fold_path(path))
        self._paths[record_id] = path + SUFFIX

    def _links(self, *ids_or_addresses: str | None) -> list[str]:
        """Return a wikilink to each of these records that is part of the export."""
        paths = (self._paths.get(id_in(reference or "")) for reference in ids_or_addresses)
        return [f"[[{path.removesuffix(SUFFIX)}|{title_of(path)}]]" for path in paths if path]

    def _common_properties(self, record: Source | Fact) -> dict[str, Any]:
        """Return the properties that sources and facts both have."""
        return {
            "trust": record.trust,
            "origin": record.origin,
            "folder": record.folder,
            "superseded_by": self._links(record.superseded_by),
            "entities": self._links(*self._mentions[record.uri]),
        }

    def _render_source(self, source: Source) -> str:
        row = sources.get(self._tx, id_in(source.uri))
        text = sources.content(self._tx, row.revision_id) if row else ""
        if source.kind == "code":
            fence = fence_for(text)
            text = f"{fence}\n{text.rstrip()}\n{fence}"
        properties = {
            "kind": source.kind,
            "title": source.title,
            "at": local_time(source.at),
            "stale": source.stale or None,
            "citations": [f"[{citation.number}] {citation.uri}" for citation in source.citations],
            "source": source.source_uri,
            "speaker": source.speaker,
            "thread": source.thread,
            "library": source.library,
            "version": source.version,
            "expires": source.expires_at and local_time(source.expires_at),
            "metadata": None if _is_vault_note(source) else source.metadata,
            "tags": [_NOT_IN_A_TAG.sub("-", tag).strip("-") for tag in source.tags],
        }
        return with_provenance(source.uri, properties | self._common_properties(source), text)

    def _render_fact(self, fact: Fact) -> str:
        cited = facts.evidence_for(self._tx, [id_in(fact.uri)]).get(id_in(fact.uri), [])
        properties = {
            "kind": "fact",
            "valid_from": local_time(fact.valid_from or fact.recorded_at),
            "valid_to": fact.valid_to and local_time(fact.valid_to),
            "evidence": self._links(*dict.fromkeys(passage.source_id for passage in cited)),
        }
        return with_provenance(fact.uri, properties | self._common_properties(fact), fact.statement)

    def _render_entity(self, entity: Entity) -> str:
        edges = relations.strongest_of(self._tx, entity.id, self._valid_now, NO_LIMIT)
        lines = [
            f"- {edge.predicate.replace('_', ' ')} {link}, since {local_day(edge.valid_from)}"
            for edge in edges
            if edge.subject_id == entity.id
            for link in self._links(edge.object_id)
        ]
        properties = {"kind": "entity", "type": entity.type, "title": entity.name, "aliases": entity.aliases}
        summary = entities.descriptions(self._tx, [entity.id], self._where).get(entity.id, "")
        return with_provenance(entity.uri, properties, "\n\n".join(filter(None, (summary, "\n".join(lines)))))


def _is_vault_note(record: Source | Fact) -> bool:
    return isinstance(record, Source) and record.kind == "note"


def _preferred_path(record: Source | Fact) -> str:
    """Return the path that a record gets unless it is taken, without `.md`."""
    folders = [safe_name(segment) for segment in record.folder.split("/") if segment][:_MAX_FOLDER_DEPTH]
    if isinstance(record, Fact):
        return posixpath.join("Facts", *folders, safe_name(record.statement))
    if _is_vault_note(record):  # A note keeps its path, so that the links between notes still work.
        return without_controls(without_suffix(record.source_uri or ""))
    file = unquote(record.source_uri or "")
    name = title_of(file) if file.startswith("file:") and is_note(file) else record.title
    return posixpath.join(*folders, safe_name(name or f"{local_day(record.at)} {record.preview}"))


_MANIFEST = ".memex-export.json"


def write_export(root: Path, owner: str, files: Iterable[tuple[str, str]]) -> Exported:
    """Write the files, and remove those that an earlier export by `owner` wrote and this one lacks.

    A file is replaced or removed only if it is exactly as that export left it.
    """
    if root.exists() and not root.is_dir():
        raise InvalidInputError(f"{root} is a file; name a folder to export into")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    manifest = _read_manifest(root)
    earlier, written = manifest.get(owner, {}), {}
    outcomes, kept = Counter[str](), []
    try:
        for path, text in files:
            present = _digest_at(root, path)
            if present == digest(text):
                outcomes["unchanged"] += 1
            elif present is None or present == earlier.get(path):
                _replace(root / path, text)
                outcomes["written"] += 1
            else:
                kept.append(path)
                continue
            written[path] = digest(text)
        for path in earlier.keys() - written.keys() - set(kept):
            if _digest_at(root, path) == earlier.pop(path):
                (root / path).unlink()
                outcomes["removed"] += 1
    finally:
        _replace(root / _MANIFEST, json.dumps(manifest | {owner: earlier | written}, indent=1))
    return Exported(
        path=str(root),
        written=outcomes["written"],
        unchanged=outcomes["unchanged"],
        removed=outcomes["removed"],
        kept=kept,
    )


def _read_manifest(root: Path) -> dict[str, dict[str, str]]:
    """Return each owner's files with their digests. Without a readable manifest, no file is ours."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        return {
            owner: dict(digests) for owner, digests in json.loads((root / _MANIFEST).read_bytes()).items()
        }
    return {}


def _digest_at(root: Path, path: str) -> str | None:
    """Return the digest of the file at a path, or None if one can be made there.

    For anything else in the way, return a word that matches no digest.
    """
    file = root / path
    if file.is_symlink() or not file.resolve().is_relative_to(root):
        return "elsewhere"
    if any(parent.is_file() for parent in file.parents):
        return "blocked"
    try:
        return digest(file.read_bytes().decode())
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError):
        return "unreadable"


def _replace(file: Path, text: str) -> None:
    """Replace a file without waiting for the disk, which would take most of a large export's time."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with durable.replacing(file) as draft:
        draft.write_bytes(text.encode())
