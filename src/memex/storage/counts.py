"""How much a knowledge base holds."""

import json
from typing import Any

from memex.domain import times
from memex.domain.reports import Stats
from memex.domain.scope import Scope
from memex.domain.vocabulary import TRUSTS
from memex.storage import entities, filters, passages, properties, relations
from memex.storage.database import Transaction

_LIVE = "forgotten_at IS NULL AND archived_at IS NULL"
_ARCHIVED = "forgotten_at IS NULL AND archived_at IS NOT NULL"


def current_by(tx: Transaction, column: str, scope: Scope) -> dict[str, int]:
    """Count the sources and facts in scope by a column of `entries`."""
    where = filters.where(scope)
    return tx.tally(
        f"SELECT e.{column} AS name, count(*) AS total FROM entries e WHERE e.ordinal = 1 AND {where.sql}"
        f" GROUP BY e.{column} ORDER BY e.{column}",
        **where.parameters,
    )


def metadata_in(tx: Transaction, scope: Scope) -> list[dict[str, Any]]:
    """Return the metadata of each record in scope."""
    where = filters.where(scope)
    sql = f"SELECT e.metadata FROM entries e WHERE e.ordinal = 1 AND {where.sql}"
    return list(map(json.loads, tx.column(sql, **where.parameters)))


def stats(tx: Transaction, kb_id: str, size: int) -> Stats:
    def live_sources_by(column: str) -> dict[str, int]:
        return tx.tally(
            f"SELECT {column} AS name, count(*) AS total FROM sources WHERE {_LIVE}"
            f" GROUP BY {column} ORDER BY {column}"
        )

    def count(table: str, condition: str = "1 = 1") -> int:
        return int(tx.value(f"SELECT count(*) FROM {table} WHERE {condition}"))

    kinds, decayed_at = live_sources_by("kind"), properties.get_all(tx).get("last_decay_run")
    return Stats(
        kb_id=kb_id,
        sources_by_kind=kinds,
        sources_by_trust={TRUSTS[int(rank)]: total for rank, total in live_sources_by("trust").items()},
        total_episodes=kinds.get("episode", 0),
        total_revisions=count("revisions"),
        total_passages=passages.totals(tx)[0],
        total_facts=count("facts", _LIVE),
        total_entities=entities.count(tx),
        total_relations=relations.count(tx, relations.holding_at(times.now())),
        total_communities=count("communities"),
        total_forgotten=sum(count(table, "forgotten_at IS NOT NULL") for table in ("sources", "facts")),
        total_archived=sum(count(table, _ARCHIVED) for table in ("sources", "facts")),
        last_decay_run=times.to_datetime(int(decayed_at)) if decayed_at else None,
        db_size_bytes=size,
        last_ingestion=times.to_datetime(
            tx.value(
                "SELECT max(latest) FROM (SELECT max(created_at) AS latest FROM revisions"
                " UNION ALL SELECT max(created_at) FROM facts) AS writes"
            )
        ),
    )
