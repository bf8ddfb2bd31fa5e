"""Pages: the entity that each is about, and what it was written from."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from memex.domain import times
from memex.domain.records import Citation
from memex.storage.database import Condition, Row, Transaction
from memex.storage.staleness import CHANGE, CITED, is_stale
from memex.storage.verdicts import is_outdated

_URI = "page:"
_MENTIONS = (
    "FROM mentions x JOIN entities m ON m.id = x.entity_id JOIN entries e ON e.key = x.key"
    f" WHERE e.kind <> 'page' AND NOT {is_outdated('x.key')}"
)


class Cited(NamedTuple):
    """A passage as it was when it was offered. `content_hash` is its whole revision's; a fact has none."""

    number: int
    address: str
    owner_id: str
    ordinal: int
    content_hash: str


class PageRow(NamedTuple):
    id: str
    revision_id: str
    entity_id: str | None
    written_at: int
    stale: int


def uri_for(entity_id: str) -> str:
    return _URI + entity_id


def cite(tx: Transaction, page_id: str, shown: Sequence[Cited], cited: Collection[int]) -> None:
    """What the writer was merely shown, or cited earlier, is kept too: erasing it must reach the page."""
    tx.run("UPDATE citations SET cited = 0 WHERE page_id = :id", id=page_id)
    tx.insert(
        "citations",
        [each._asdict() | {"page_id": page_id, "cited": int(each.number in cited)} for each in shown],
        "(page_id, address) DO UPDATE SET number = excluded.number, cited = excluded.cited,"
        " content_hash = excluded.content_hash",
    )


def citations(tx: Transaction, page_id: str) -> list[Citation]:
    sql = (
        f"SELECT c.number, c.address AS uri, {CHANGE} AS change FROM citations c {CITED}"
        " WHERE c.page_id = :id AND c.cited = 1 ORDER BY c.number"
    )
    return [Citation(**row) for row in tx.rows(sql, id=page_id, now=times.now())]


def change_in(tx: Transaction, cited: Cited) -> str | None:
    """What has become of a passage since it was offered, if anything."""
    one = "SELECT :owner_id AS owner_id, :ordinal AS ordinal, :content_hash AS content_hash"
    change: str | None = tx.value(
        f"SELECT {CHANGE} FROM ({one}) AS c {CITED}", now=times.now(), **cited._asdict()
    )
    return change


def shown_to(tx: Transaction, page_id: str) -> set[str]:
    return set(tx.column("SELECT address FROM citations WHERE page_id = :id", id=page_id))


def cited_by(tx: Transaction, page_id: str) -> list[Cited]:
    sql = (
        f"SELECT {', '.join(Cited._fields)} FROM citations WHERE page_id = :id AND cited = 1 ORDER BY number"
    )
    return [Cited(**row) for row in tx.rows(sql, id=page_id)]


def stale_among(tx: Transaction, source_ids: Collection[str]) -> set[str]:
    sql = f"SELECT s.id FROM sources s WHERE s.id IN :ids AND {is_stale('s.id')}"
    return set(tx.column(sql, ids=source_ids, now=times.now()))


def written_from(tx: Transaction, owner_ids: Collection[str]) -> list[str]:
    """The ids of the pages, forgotten or not, that may hold these records' words."""
    return tx.column(
        "SELECT DISTINCT page_id FROM citations WHERE owner_id IN :ids ORDER BY 1", ids=owner_ids
    )


def current(tx: Transaction, where: Condition, now: int) -> list[PageRow]:
    """Oldest first, each with the entity that its own has since been merged into."""
    rows = tx.rows(
        "SELECT s.id, s.revision_id, m.canonical_id AS entity_id, r.created_at AS written_at,"
        f" {is_stale('s.id')} AS stale FROM sources s JOIN revisions r ON r.id = s.revision_id"
        " JOIN entries e ON e.revision_id = r.id AND e.ordinal = 1"
        f" LEFT JOIN entities m ON m.id = substr(s.uri, {len(_URI) + 1})"
        f" WHERE s.uri > '{_URI}' AND s.uri < 'page;' AND s.kind = 'page' AND {where.sql} ORDER BY r.id",
        now=now,
        **where.parameters,
    )
    return [PageRow(**row) for row in rows]


def well_known(tx: Transaction, where: Condition, now: int, least: int) -> list[Row]:
    """The `id` and `total` of entities that at least so many current passages name, most first."""
    return tx.rows(
        f"SELECT m.canonical_id AS id, count(DISTINCT e.text) AS total {_MENTIONS} AND m.retired_at IS NULL"
        f" AND {where.sql} GROUP BY m.canonical_id HAVING count(DISTINCT e.text) >= :least"
        " ORDER BY total DESC, m.canonical_id",
        now=now,
        least=least,
        **where.parameters,
    )


def naming(tx: Transaction, entity_id: str, where: Condition, now: int, since: int, limit: int) -> list[int]:
    """The current passages that name the entity and were written `since`: most trusted, then latest."""
    return tx.column(
        f"SELECT e.key {_MENTIONS} AND m.canonical_id = :entity AND {where.sql} AND COALESCE("
        "(SELECT created_at FROM revisions WHERE id = e.revision_id),"
        " (SELECT created_at FROM facts WHERE id = e.fact_id)) > :since"
        " GROUP BY e.key, e.trust, e.at ORDER BY e.trust DESC, e.at DESC, e.key LIMIT :limit",
        entity=entity_id,
        now=now,
        since=since,
        limit=limit,
        **where.parameters,
    )
