"""Writes a program's values. Each is a source whose text is an `Envelope`, kept exactly and without history.

Its passages are cut from the envelope's searched text. They get vectors, but no relations and no verdicts.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any

from memex.domain import categories, times
from memex.domain.names import Actor, digest, new_id, source_address
from memex.ingest import cutting, writer
from memex.ingest.drafts import identity_of
from memex.storage import scopes
from memex.storage.database import Database, Transaction
from memex.storage.operations import audit
from memex.storage.records import sources, values
from memex.storage.records.sources import RevisionRow, SourceRow
from memex.text.envelopes import Envelope
from memex.text.tokens import one_line_preview


def _uri_of(key: str) -> str:
    return f"value:{digest(json.dumps(key))}"


def find(tx: Transaction, folder: str, key: str) -> SourceRow | None:
    """Return the source of a key, even an expired one, unless it was forgotten."""
    source = sources.with_identity(tx, identity_of(folder, _uri_of(key)))
    is_here = source and source.folder == folder and source.category == categories.VALUE
    return source if source and is_here and source.forgotten_at is None else None


def put(
    db: Database, actor: Actor, folder: str, envelope: Envelope, ttl: int | None, labels: Mapping[str, str]
) -> tuple[str, list[int], list[str]]:
    """Store a value in place of any under its key. Return its id, its passages' keys and their jobs.

    `labels` spells out those segments of the folder that are hashes.
    """
    content, batch = envelope.dumps(), writer.WriteBatch()
    rows = cutting.cut_value(envelope)
    metadata = {name: given for name, given in (("ttl", ttl), ("labels", labels)) if given}
    state: dict[str, Any] = {"expires_at": ttl and envelope.at + ttl, "metadata": json.dumps(metadata)}
    with db.write() as tx:
        old = find(tx, folder, envelope.key)
        if old and (old.expires_at is None or old.expires_at > envelope.at):
            state["created_at"] = old.created_at
        state = {"created_at": envelope.at, "archived_at": None, "superseded_by": None} | state
        source, vectors = old or _create(tx, actor, folder, envelope), {}
        if old:
            vectors = writer.known_vectors(tx, old.id)
            writer.remove_passages(tx, old.id)
        sources.change(tx, source.id, **state)
        revision = RevisionRow(
            id=source.revision_id,
            source_id=source.id,
            number=sources.latest_revision(tx, old).number if old else 1,
            at=envelope.at,
            created_at=envelope.at,
            title=None,
            version=None,
            context=None,
            content_hash=digest(content),
            preview=one_line_preview(rows[0].text),
            trust=source.trust,
            in_bulk=0,
        )
        batch.add_revision(tx, revision, content, (), rows, overwrite=True, known_vectors=vectors)
        keys = batch.store_passages(tx)
        audit.record(tx, actor, "revise" if old else "store", source_address(source.id))
        return source.id, keys, batch.enqueue(tx, actor.channel, with_llm=False, with_graph=False)


def _create(tx: Transaction, actor: Actor, folder: str, envelope: Envelope) -> SourceRow:
    source = SourceRow(
        id=new_id(),
        kind="doc",
        category=categories.VALUE,
        uri=_uri_of(envelope.key),
        folder=folder,
        scope=scopes.of_folder(tx, folder),
        speaker=None,
        thread=None,
        library=None,
        origin=None,
        trust=actor.trust,
        revision_id=new_id(),
        created_at=envelope.at,
        expires_at=None,
        metadata="{}",
    )
    sources.add(tx, source)
    sources.claim_identity(tx, identity_of(folder, source.uri), source.id)
    return source


def renew(db: Database, ids: Collection[str]) -> None:
    """Start the time to live of these values again."""
    with db.write() as tx:
        for row in values.with_ids(tx, ids, now := times.now()).values():
            if ttl := json.loads(row["metadata"]).get("ttl"):
                sources.change(tx, row["id"], expires_at=now + ttl)
