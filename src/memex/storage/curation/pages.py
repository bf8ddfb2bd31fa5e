"""Generated pages: the entity that each is about, and the passages that it was written from."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from memex.domain import times
from memex.domain.records import Citation
from memex.storage.database import Condition, Transaction
from memex.storage.filters import CITATION_CHANGE, CITATION_JOINS, page_is_stale
from memex.storage.verdicts import is_outdated

_URI_PREFIX = "page:"
_CURRENT = (
    "JOIN entities m ON m.id = x.entity_id JOIN entries e ON e.key = x.key"
    f" WHERE e.kind <> 'page' AND NOT {is_outdated('x.key')}"
)
_MENTIONS = f"FROM mentions x {_CURRENT}"


class Cited(NamedTuple):
    """A passage as it was shown to a page's writer.

    `content_hash` is that of its whole revision, and a fact has none.
    """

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
    return _URI_PREFIX + entity_id


def cite(tx: Transaction, page_id: str, shown: Sequence[Cited], cited: Collection[int]) -> None:
    """Record the passages shown to a page's writer, and which of their numbers the page cites.

    Those only shown, or cited by an earlier revision, are kept too: erasing one must reach the page.
    """
    tx.run("UPDATE citations SET cited = 0 WHERE page_id = :id", id=page_id)
    tx.insert(
        "citations",
        [
            passage._asdict() | {"page_id": page_id, "cited": int(passage.number in cited)}
            for passage in shown
        ],
        "(page_id, address) DO UPDATE SET number = excluded.number, cited = excluded.cited,"
        " content_hash = excluded.content_hash",
    )


def citations(tx: Transaction, page_id: str) -> list[Citation]:
    """Return a page's citations, each with how its passage has changed since, if it has."""
    sql = (
        f"SELECT c.number, c.address AS uri, {CITATION_CHANGE} AS change FROM citations c {CITATION_JOINS}"
        " WHERE c.page_id = :id AND c.cited = 1 ORDER BY c.number"
    )
    return [Citation(**row) for row in tx.rows(sql, id=page_id, now=times.now())]


def change_in(tx: Transaction, cited: Cited) -> str | None:
    """Return how a passage has changed since it was shown, such as "revised", or None."""
    one = "SELECT :owner_id AS owner_id, :ordinal AS ordinal, :content_hash AS content_hash"
    change: str | None = tx.value(
        f"SELECT {CITATION_CHANGE} FROM ({one}) AS c {CITATION_JOINS}", now=times.now(), **cited._asdict()
    )
    return change


def shown_to(tx: Transaction, page_id: str) -> set[str]:
    """Return the addresses of all passages that were ever shown to the page's writer."""
    return set(tx.column("SELECT address FROM citations WHERE page_id = :id", id=page_id))


def cited_by(tx: Transaction, page_id: str) -> list[Cited]:
    sql = (
        f"SELECT {', '.join(Cited._fields)} FROM citations WHERE page_id = :id AND cited = 1 ORDER BY number"
    )
    return [Cited(**row) for row in tx.rows(sql, id=page_id)]


def stale_among(tx: Transaction, source_ids: Collection[str]) -> set[str]:
    sql = f"SELECT s.id FROM sources s WHERE s.id IN :ids AND {page_is_stale('s.id')}"
    return set(tx.column(sql, ids=source_ids, now=times.now()))


def written_from(tx: Transaction, owner_ids: Collection[str]) -> list[str]:
    """Return the ids of the pages, forgotten or not, that may hold these records' words."""
    return tx.column(
        "SELECT DISTINCT page_id FROM citations WHERE owner_id IN :ids ORDER BY 1", ids=owner_ids
    )


def current(tx: Transaction, where: Condition, now: int) -> list[PageRow]:
    """Return the pages in scope, oldest first. Each names the canonical entity of its subject."""
    rows = tx.rows(
        "SELECT s.id, s.revision_id, m.canonical_id AS entity_id, r.created_at AS written_at,"
        f" {page_is_stale('s.id')} AS stale FROM sources s JOIN revisions r ON r.id = s.revision_id"
        " JOIN entries e ON e.revision_id = r.id AND e.ordinal = 1"
        f" LEFT JOIN entities m ON m.id = substr(s.uri, {len(_URI_PREFIX) + 1})"
        f" WHERE s.uri > '{_URI_PREFIX}' AND s.uri < 'page;' AND s.kind = 'page'"
        f" AND {where.sql} ORDER BY r.id",
        now=now,
        **where.parameters,
    )
    return [PageRow(**row) for row in rows]


def often_mentioned(
    tx: Transaction, where: Condition, now: int, after: int, min_passages: int, among: Collection[str] | None
) -> list[str]:
    """Return the entities that enough current passages mention, most first, of all or only `among` these."""
    chosen = "" if among is None else " AND m.canonical_id IN :among"
    return tx.column(
        f"SELECT m.canonical_id AS id, count(DISTINCT e.text) AS total {_MENTIONS} AND m.retired_at IS NULL"
        f"{chosen} AND x.key > :after AND {where.sql}"
        " GROUP BY m.canonical_id HAVING count(DISTINCT e.text) >= :min_passages"
        " ORDER BY total DESC, m.canonical_id",
        now=now,
        min_passages=min_passages,
        among=among,
        after=after,
        **where.parameters,
    )


def much_described(tx: Transaction, where: Condition, now: int, after: int, min_records: int) -> list[str]:
    """Return the entities whose relations enough current records state, most first."""
    ends = " UNION ALL ".join(
        f"SELECT {end} AS entity_id, key FROM claims WHERE key > :after AND relation_id || '' <> ''"
        for end in ("holder_id", "value_id")
    )
    return tx.column(
        f"SELECT m.canonical_id FROM ({ends}) AS x {_CURRENT} AND m.retired_at IS NULL AND {where.sql}"
        " GROUP BY m.canonical_id HAVING count(DISTINCT e.owner_id) >= :min_records"
        " ORDER BY count(DISTINCT e.owner_id) DESC, m.canonical_id",
        now=now,
        min_records=min_records,
        after=after,
        **where.parameters,
    )


def passages_mentioning(
    tx: Transaction, entity_id: str, where: Condition, now: int, since: int, limit: int
) -> list[int]:
    """Return current passages written after `since` that mention the entity, by trust and then date."""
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
