"""What is known of the files that teams share in their repositories. Hooks load this module: keep it light.

Each distinct text is one source of its project, with `SHARED` for its vault, and is never revised. It is
visible only to a reader whose checkout has a file with that text. A bookmark says what a file's bytes hold.
"""

import json
from collections.abc import Collection
from typing import NamedTuple

from memex.domain.names import SHARED, digest
from memex.storage.database import Row, Transaction

_FILE, _CHECKOUTS = "shared file ", "shared checkouts "


class Content(NamedTuple):
    """What a file holds: the text of a source, or else nothing but the user's own record, or a problem.

    `record_id` is the record of this knowledge base that the file was written from, if any.
    """

    source_id: str = ""
    record_id: str = ""
    problem: str = ""


def contents(tx: Transaction, file_keys: Collection[str]) -> dict[str, Content]:
    """Return what these files hold, for those that have been read."""
    rows = tx.tuples(
        "SELECT transcript, place FROM bookmarks WHERE transcript IN :names",
        names=[_FILE + key for key in file_keys],
    )
    return {name.removeprefix(_FILE): Content(*json.loads(place)) for name, place in rows}


def set_content(tx: Transaction, file_key: str, content: Content) -> None:
    _put(tx, _FILE + file_key, content)


def checkouts(tx: Transaction) -> list[str]:
    """Return this machine's working trees in which shared files were seen."""
    sql = "SELECT place FROM bookmarks WHERE transcript = :name"
    return list(json.loads(tx.value(sql, name=_CHECKOUTS + digest(tx.machine)) or "[]"))


def set_checkouts(tx: Transaction, tops: list[str]) -> None:
    _put(tx, _CHECKOUTS + digest(tx.machine), tops)


def texts(tx: Transaction, source_ids: Collection[str], folder: str) -> dict[str, Row]:
    """Return the `uri` and `trust` of those of these texts that the project has, by id."""
    rows = tx.rows(
        "SELECT id, uri, trust FROM sources WHERE id IN :ids AND folder || '' = :folder AND redacted = 0",
        ids=source_ids,
        folder=folder,
    )
    return {row["id"]: row for row in rows}


def unpruned(tx: Transaction, record_ids: Collection[str]) -> list[str]:
    """Return those of these sources and facts that exist, and that prune has not archived."""
    test = "id IN :ids AND (archived_at IS NULL OR merged_into IS NOT NULL)"
    sql = f"SELECT id FROM facts WHERE {test} UNION ALL SELECT id FROM sources WHERE {test}"
    return tx.column(sql, ids=record_ids) if record_ids else []


def with_text(tx: Transaction, folder: str, content_hashes: Collection[str]) -> list[Row]:
    """Return `id`, `metadata` and `content_hash` of the project's texts with these hashes, approved last."""
    return tx.rows(
        "SELECT s.id, s.metadata, r.content_hash FROM sources s"
        " CROSS JOIN revisions r ON r.id = s.revision_id WHERE s.vault_id = :shared"
        " AND s.folder || '' = :folder AND r.content_hash IN :hashes ORDER BY s.trust, s.id",
        shared=SHARED,
        folder=folder,
        hashes=content_hashes,
    )


def set_path(tx: Transaction, source_id: str, folder: str, path: str) -> None:
    """Give a text its file's path as its uri, and take that from the texts that the file had before."""
    tx.run(
        "UPDATE sources SET uri = NULL WHERE uri = :path AND vault_id = :shared AND folder = :folder",
        path=path,
        shared=SHARED,
        folder=folder,
    )
    tx.update("sources", source_id, uri=path)


def superseded_by(tx: Transaction, fact_ids: Collection[str]) -> list[str]:
    """Return the facts and sources that these facts have superseded."""
    test = "superseded_by IN :ids"
    sql = f"SELECT id FROM facts WHERE {test} UNION ALL SELECT id FROM sources WHERE {test}"
    return tx.column(sql, ids=fact_ids)


def _put(tx: Transaction, name: str, value: object) -> None:
    row = {"transcript": name, "place": json.dumps(value)}
    tx.insert("bookmarks", [row], "(transcript) DO UPDATE SET place = excluded.place")
