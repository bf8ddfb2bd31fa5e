"""Sources, their identities, tags and revisions.

An identity is a hash by which the same source is recognised when it is written again.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from memex.domain import times
from memex.domain.names import RULE_SCHEME, TRUSTS, fact_address, page_address, source_address
from memex.domain.records import Retirement, Source
from memex.domain.scope import Scope
from memex.storage import filters
from memex.storage.curation import pages
from memex.storage.database import Condition, Transaction


@dataclass(kw_only=True)
class OwnerRow:
    """The columns that sources and facts share. Either one owns passages."""

    id: str
    folder: str
    trust: int
    origin: str | None
    created_at: int
    observations: int = 1
    uses: int = 0
    superseded_by: str | None = None
    forgotten_at: int | None = None
    forget_reason: str | None = None
    redacted: int = 0
    used_at: int | None = None
    listed_at: int | None = None
    archived_at: int | None = None
    merged_into: str | None = None
    merged_uses: int = 0
    members: int = 0
    interference: float = 0.0
    dopamine: float = 0.0
    sedation: float = 0.0
    category: str | None = None
    pinned_at: int | None = None
    muted_at: int | None = None
    scope: str | None = None

    def shared_fields(self) -> dict[str, Any]:
        """Return the fields that the public `Source` and `Fact` both take from these columns."""
        retirement = None
        if self.forgotten_at is not None:
            at = times.to_datetime(self.forgotten_at)
            retirement = Retirement(at=at, reason=self.forget_reason or "", redacted=bool(self.redacted))
        return {
            "folder": self.folder,
            "trust": TRUSTS[self.trust],
            "origin": self.origin,
            "superseded_by": self.superseded_by and fact_address(self.superseded_by),
            "forgotten": retirement,
            "archived_at": times.to_datetime(self.archived_at),
            "category": self.category,
            "pinned": self.pinned_at is not None,
            "muted": self.muted_at is not None,
        }


@dataclass(kw_only=True)
class SourceRow(OwnerRow):
    kind: str
    uri: str | None
    speaker: str | None
    thread: str | None
    library: str | None
    revision_id: str
    expires_at: int | None
    metadata: str
    vault_id: str | None = None
    exchange_id: str | None = None
    branch: str | None = None
    commit_hash: str | None = None
    stage: str | None = None


@dataclass(kw_only=True)
class RevisionRow:
    """A revision without its content, which can be large."""

    id: str
    source_id: str
    number: int
    at: int
    created_at: int
    title: str | None
    version: str | None
    context: str | None
    content_hash: str
    preview: str
    trust: int
    in_bulk: int
    ended_at: int | None = None


_SELECT_REVISIONS = f"SELECT {', '.join(RevisionRow.__dataclass_fields__)} FROM revisions"


def get(tx: Transaction, source_id: str) -> SourceRow | None:
    row = tx.row("SELECT * FROM sources WHERE id = :id", id=source_id)
    return SourceRow(**row) if row else None


def with_identity(tx: Transaction, identity: str) -> SourceRow | None:
    row = tx.row(
        "SELECT s.* FROM identities i JOIN sources s ON s.id = i.source_id WHERE i.hash = :hash",
        hash=identity,
    )
    return SourceRow(**row) if row else None


def with_uri(tx: Transaction, uri: str) -> list[SourceRow]:
    """Return the sources with this uri in any folder. Forgotten ones are included, and notes are not."""
    rows = tx.rows("SELECT * FROM sources WHERE uri = :uri AND vault_id IS NULL ORDER BY id", uri=uri)
    return [SourceRow(**row) for row in rows]


def imported_rules(tx: Transaction, folders: Collection[str], tag: str | None = None) -> list[SourceRow]:
    """Return the rules in these folders that came from files and are not forgotten, or those with a tag."""
    tagged = " AND id IN (SELECT source_id FROM source_tags WHERE folded = :tag)" if tag else ""
    rows = tx.rows(
        f"SELECT * FROM sources o WHERE {filters.IS_IMPORTED_RULE} AND folder IN :folders"
        f" AND forgotten_at IS NULL{tagged} ORDER BY id",
        folders=folders,
        tag=tag,
    )
    return [SourceRow(**row) for row in rows]


def copies_of(tx: Transaction, source: SourceRow) -> list[SourceRow]:
    """Return the sources of its folder that are not forgotten and have its uri, or else its text and turn."""
    if source.uri:
        rows = tx.rows("SELECT * FROM sources WHERE uri = :uri", uri=source.uri)
    else:
        rows = tx.rows(
            "SELECT s.* FROM sources s JOIN revisions r ON r.id = s.revision_id"
            " WHERE s.folder = :folder AND s.id > :id AND r.content_hash = :hash",
            folder=source.folder,
            id=source.id,
            hash=latest_revision(tx, source).content_hash,
        )
    place = (source.folder, source.thread, source.speaker)
    live = (SourceRow(**row) for row in rows if row["forgotten_at"] is None)
    return [row for row in live if (row.folder, row.thread, row.speaker) == place]


def in_thread(tx: Transaction, thread: str) -> list[SourceRow]:
    rows = tx.rows("SELECT * FROM sources WHERE thread = :thread ORDER BY id", thread=thread)
    return [SourceRow(**row) for row in rows]


def forgotten_in(tx: Transaction, folder: str) -> list[SourceRow]:
    """Return the folder's forgotten sources that still have their text."""
    sql = "SELECT * FROM sources WHERE folder = :folder AND forgotten_at IS NOT NULL AND redacted = 0"
    return [SourceRow(**row) for row in tx.rows(sql, folder=folder)]


def from_file(tx: Transaction, name: str) -> list[str]:
    """Return the ids of the sources that were ingested from a file whose path ends with this name."""
    return tx.column(
        "SELECT id FROM sources WHERE uri > 'file:' AND uri < 'file;' AND forgotten_at IS NULL"
        " AND substr(uri, length(uri) - length(:ending) + 1) = :ending",
        ending="/" + quote(name),
    )


def files_under(tx: Transaction, prefix: str) -> list[tuple[SourceRow, str, bool]]:
    """Return the documents whose uris begin with `prefix`, which ends with a slash.

    Each comes with the hash of its latest text, and whether that has ended. Forgotten ones are included.
    """
    rows = tx.rows(
        "SELECT s.*, r.content_hash, r.ended_at FROM sources s JOIN revisions r ON r.id = s.revision_id"
        " WHERE s.uri > :first AND s.uri < :last AND s.vault_id IS NULL AND s.kind <> 'message'"
        " ORDER BY s.id",
        first=prefix,
        last=prefix[:-1] + "0",  # '0' follows '/'.
    )
    texts = [(row.pop("content_hash"), row.pop("ended_at") is not None) for row in rows]
    return [(SourceRow(**row), *text) for row, text in zip(rows, texts, strict=True)]


def retired_at(tx: Transaction, source: SourceRow) -> int | None:
    """Return when a source was retired because its file was gone or dropped it, or None if it is not."""
    may_be = (source.uri or "").startswith(("file:", RULE_SCHEME)) and not source.superseded_by
    return latest_revision(tx, source).ended_at if may_be else None


def add(tx: Transaction, source: SourceRow) -> None:
    tx.insert("sources", [vars(source)])


def change(tx: Transaction, source_id: str, **values: Any) -> None:
    tx.update("sources", source_id, **values)


def identities_of(tx: Transaction, source_id: str) -> list[str]:
    return tx.column("SELECT hash FROM identities WHERE source_id = :id", id=source_id)


def claim_identity(tx: Transaction, identity: str, source_id: str) -> None:
    """Give an identity to this source, taking it from any other."""
    tx.run(
        "INSERT INTO identities (hash, source_id) VALUES (:hash, :id)"
        " ON CONFLICT (hash) DO UPDATE SET source_id = :id",
        hash=identity,
        id=source_id,
    )


def keep_only_identity(tx: Transaction, identity: str, source_id: str) -> None:
    tx.run("DELETE FROM identities WHERE source_id = :id AND hash <> :hash", hash=identity, id=source_id)


def add_tags(tx: Transaction, source_id: str, tags: Sequence[str]) -> None:
    for tag in tags:
        tx.run(
            "INSERT INTO source_tags (source_id, folded, tag) VALUES (:id, :folded, :tag)"
            " ON CONFLICT DO NOTHING",
            id=source_id,
            folded=tag.casefold(),
            tag=tag,
        )


def remove_tags(tx: Transaction, source_id: str, starting: str = "") -> None:
    sql = "DELETE FROM source_tags WHERE source_id = :id AND substr(folded, 1, length(:start)) = :start"
    tx.run(sql, id=source_id, start=starting)


def folded_tags(tx: Transaction, source_id: str) -> set[str]:
    return set(tx.column("SELECT folded FROM source_tags WHERE source_id = :id", id=source_id))


def add_files(tx: Transaction, source_id: str, paths: Collection[str]) -> None:
    tx.insert("source_files", [{"source_id": source_id, "path": path} for path in paths], "DO NOTHING")


def metadata_of(tx: Transaction, source_ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    rows = tx.rows("SELECT id, metadata FROM sources WHERE id IN :ids", ids=source_ids)
    return {row["id"]: json.loads(row["metadata"]) for row in rows}


def revision(tx: Transaction, revision_id: str) -> RevisionRow | None:
    row = tx.row(f"{_SELECT_REVISIONS} WHERE id = :id", id=revision_id)
    return RevisionRow(**row) if row else None


def latest_revision(tx: Transaction, source: SourceRow) -> RevisionRow:
    return RevisionRow(**tx.rows(f"{_SELECT_REVISIONS} WHERE id = :id", id=source.revision_id)[0])


def revisions(tx: Transaction, source_id: str) -> list[RevisionRow]:
    rows = tx.rows(f"{_SELECT_REVISIONS} WHERE source_id = :id ORDER BY number", id=source_id)
    return [RevisionRow(**row) for row in rows]


def content(tx: Transaction, revision_id: str) -> str:
    return str(tx.value("SELECT content FROM revisions WHERE id = :id", id=revision_id))


def add_revision(tx: Transaction, row: RevisionRow, text: str) -> None:
    tx.insert("revisions", [vars(row) | {"content": text}])


def overwrite_revision(tx: Transaction, row: RevisionRow, text: str) -> None:
    """Store a revision in place of any with the same id, to which facts may point."""
    values = vars(row) | {"content": text}
    assignments = ", ".join(f"{name} = excluded.{name}" for name in values if name not in ("id", "source_id"))
    tx.insert("revisions", [values], f"(id) DO UPDATE SET {assignments}")


def end_revisions(tx: Transaction, source_id: str, at: int, only_older: bool = False) -> None:
    """End the revisions that are still current at this time. `only_older` spares those that begin later."""
    tx.run(
        "UPDATE revisions SET ended_at = :at WHERE source_id = :id AND (ended_at IS NULL OR ended_at > :at)"
        + (" AND at <= :at" if only_older else ""),
        id=source_id,
        at=at,
    )


def end_revision(tx: Transaction, revision_id: str, at: int) -> None:
    tx.update("revisions", revision_id, ended_at=at)


def reopen_revision(tx: Transaction, revision_id: str) -> None:
    tx.update("revisions", revision_id, ended_at=None)


def erase_text(tx: Transaction, source_id: str) -> None:
    """Blank all that a caller wrote, except the folder. Dates and the identity's hash stay."""
    labels = dict.fromkeys(("uri", "speaker", "thread", "library", "branch", "commit_hash"))
    change(tx, source_id, redacted=1, metadata="{}", **labels)
    remove_tags(tx, source_id)
    tx.run("DELETE FROM source_files WHERE source_id = :id", id=source_id)
    tx.run(
        "UPDATE revisions SET content = '', content_hash = '', preview = '', title = NULL, version = NULL,"
        " context = NULL WHERE source_id = :id",
        id=source_id,
    )


def delete(tx: Transaction, source_id: str) -> None:
    for table in ("evidence", "source_tags", "identities", "revisions"):
        tx.run(f"DELETE FROM {table} WHERE source_id = :id", id=source_id)
    tx.run("DELETE FROM sources WHERE id = :id", id=source_id)


def newest(
    tx: Transaction, scope: Scope, limit: int, offset: int
) -> list[tuple[SourceRow, RevisionRow | None]]:
    """List the sources in scope, latest first, each with the revision that the scope sees."""
    where, joined = filters.where(scope), "revisions r CROSS JOIN entries e ON e.revision_id = r.id"
    if few := filters.few_keys(tx, where):
        joined = f"entries e CROSS JOIN revisions r ON r.id = e.revision_id AND e.key IN ({few})"
    rows = tx.rows(
        f"SELECT s.*, n.seen FROM (SELECT r.source_id, r.at, r.id AS seen FROM {joined}"
        f" WHERE e.ordinal = 1 AND {where.sql} ORDER BY r.at DESC, r.id DESC LIMIT :limit OFFSET :offset)"
        " AS n CROSS JOIN sources s ON s.id = n.source_id ORDER BY n.at DESC, n.seen DESC",
        limit=limit,
        offset=offset,
        **where.parameters,
    )
    seen = [revision(tx, row.pop("seen")) for row in rows]
    return [(SourceRow(**row), shown) for row, shown in zip(rows, seen, strict=True)]


def stored_last(
    tx: Transaction, scope: Scope, folders: Sequence[str], limit: int, offset: int
) -> list[SourceRow]:
    """List the current sources in scope, the latest stored first. `folders` are all those that it covers.

    Unlike the order of dates, this is that of the indexes of folders and kinds, so it costs only a page.
    """
    where = filters.where(scope)
    joined = "sources o CROSS JOIN entries e ON e.revision_id = o.revision_id"
    # Each test is one walk of an index. Adding '' to a column keeps its index out of the plan.
    tests: list[Condition] = [filters.EVERYTHING]
    if few := filters.few_keys(tx, where):
        joined = f"entries e CROSS JOIN sources o ON o.id = e.source_id AND e.key IN ({few})"
    elif scope.folders:
        of_kind = " AND o.kind || '' IN :kind" if scope.kinds else ""
        tests = [Condition(f"o.folder = :walked{of_kind}", {"walked": folder}) for folder in folders]
    elif scope.kinds:
        tests = [Condition("o.kind = :walked", {"walked": kind}) for kind in scope.kinds]
    sql = f"SELECT o.id FROM {joined} WHERE e.ordinal = 1 AND {{}} ORDER BY o.id DESC LIMIT :limit"
    ids = [
        source_id
        for both in (test & where for test in tests)
        for source_id in tx.column(sql.replace("{}", both.sql), limit=limit + offset, **both.parameters)
    ]
    page = sorted(ids, reverse=True)[offset : offset + limit]
    rows = tx.rows("SELECT * FROM sources WHERE id IN :ids ORDER BY id DESC", ids=page)
    return [SourceRow(**row) for row in rows]


def describe(tx: Transaction, source: SourceRow, shown: RevisionRow | None = None) -> Source:
    """Return the public record of a source, at the given revision or else the latest."""
    shown, shared = shown or latest_revision(tx, source), source.shared_fields()
    if shown.id != source.revision_id:
        shared["trust"] = TRUSTS[shown.trust]
    citations = pages.citations(tx, source.id) if source.kind == "page" else []
    merged = tx.tally(
        "SELECT id AS name, observations AS total FROM sources"
        " WHERE merged_into = :id AND forgotten_at IS NULL ORDER BY id",
        id=source.id,
    )
    tags = "SELECT min(tag) FROM source_tags WHERE source_id IN :ids GROUP BY folded ORDER BY folded"
    return Source(
        uri=(page_address if source.kind == "page" else source_address)(source.id),
        citations=citations,
        stale=any(citation.change for citation in citations),
        kind=source.kind,
        title=shown.title,
        source_uri=source.uri,
        tags=tx.column(tags, ids=[source.id, *merged]),
        at=times.to_datetime(shown.at),
        revision=shown.number,
        preview=shown.preview if source.forgotten_at is None else "",
        observations=source.observations + sum(merged.values()),
        merged=list(map(source_address, merged)),
        merged_into=source.merged_into and source_address(source.merged_into),
        created_at=times.to_datetime(source.created_at),
        metadata=json.loads(source.metadata),
        speaker=source.speaker,
        thread=source.thread,
        branch=source.branch,
        commit=tx.value("SELECT commit_hash FROM sources WHERE id = :id", id=source.exchange_id),
        files=tx.column(
            "SELECT path FROM source_files WHERE source_id = :id ORDER BY 1", id=source.exchange_id
        ),
        library=source.library,
        version=shown.version,
        expires_at=times.to_datetime(source.expires_at),
        retired_at=times.to_datetime(retired_at(tx, source)),
        **shared,
    )
