"""What a wiki's jobs did. The queue forgets old jobs, so their record is kept here."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from memex.domain import times
from memex.domain.vaults import Finding, JobKind, JobState, PageChange, Usage, WikiJob
from memex.storage import properties
from memex.storage.database import Transaction
from memex.storage.operations import jobs

# Open until the agent has finished, and staged until its changes are in the files.
Phase = Literal["open", "staged", "review", "completed", "reverted"]


@dataclass(kw_only=True)
class WikiJobRow:
    """A wiki's job. `id` is that of its job in the queue. `sources` and `findings` are JSON."""

    id: str
    number: int
    kind: JobKind
    created_at: int
    phase: Phase = "open"
    sources: str = "[]"
    question: str | None = None
    save: int = 0
    review: int = 0
    answer: str | None = None
    findings: str = "[]"
    completed_at: int | None = None


class Owner(NamedTuple):
    """Whether a knowledge base is a wiki, and whose. `uid` is None for the account that has the files."""

    is_wiki: bool
    uid: int | None


def owner(tx: Transaction) -> Owner:
    values = properties.get_all(tx)
    return Owner("wiki" in values, int(values["wiki_owner"]) if "wiki_owner" in values else None)


def get(tx: Transaction, number: int) -> WikiJobRow | None:
    return next(iter(_select(tx, "WHERE number = :number", number=number)), None)


def newest(tx: Transaction, limit: int, offset: int) -> list[WikiJobRow]:
    return _select(tx, "ORDER BY number DESC LIMIT :limit OFFSET :offset", limit=limit, offset=offset)


def add(tx: Transaction, row: WikiJobRow) -> None:
    tx.insert("wiki_jobs", [vars(row)])


def change(tx: Transaction, row: WikiJobRow, **values: Any) -> None:
    tx.update("wiki_jobs", row.id, **values)


def describe(tx: Transaction, row: WikiJobRow, wiki: str) -> WikiJob:
    queued = jobs.get(tx, row.id)
    status: JobState
    if queued and queued.status in ("queued", "running"):
        status = queued.status
    else:
        status = "failed" if row.phase in ("open", "staged") else row.phase
    paths = tx.column("SELECT path FROM wiki_changes WHERE job_id = :id", id=row.id)
    return WikiJob(
        number=row.number,
        wiki=wiki,
        kind=row.kind,
        status=status,
        created_at=times.to_datetime(row.created_at),
        sources=json.loads(row.sources),
        question=row.question,
        answer=row.answer,
        pages=sorted(paths),
        findings=[Finding(**finding) for finding in json.loads(row.findings)],
        error=queued.error if queued and status == "failed" else None,
        started_at=times.to_datetime(queued.started_at if queued else None),
        completed_at=times.to_datetime(queued.completed_at if queued else row.completed_at),
        stuck=bool(queued and queued.is_stuck),
        usage=Usage(**used) if (used := usage_of(tx, row.id)) else None,
    )


def put_usage(tx: Transaction, row: WikiJobRow, usage: Usage) -> None:
    """Keep what a job has used as its result in the queue, where other processes can follow it."""
    tx.update("jobs", row.id, result=json.dumps(asdict(usage)))


def usage_of(tx: Transaction, job_id: str) -> dict[str, Any]:
    return dict(json.loads(tx.value("SELECT result FROM jobs WHERE id = :id", id=job_id) or "{}"))


def changes(tx: Transaction, row: WikiJobRow) -> list[PageChange]:
    found = tx.rows("SELECT * FROM wiki_changes WHERE job_id = :id", id=row.id)
    return [_to_page_change(changed) for changed in sorted(found, key=lambda changed: changed["path"])]


def put_changes(tx: Transaction, row: WikiJobRow, made: Sequence[PageChange]) -> None:
    tx.run("DELETE FROM wiki_changes WHERE job_id = :id", id=row.id)
    rows = [
        {
            "path": page.path,
            "old_text": page.before,
            "new_text": page.after,
            "sources": json.dumps(page.sources),
        }
        for page in made
    ]
    tx.insert("wiki_changes", [values | {"job_id": row.id} for values in rows])


def applied_to(tx: Transaction, paths: Collection[str]) -> list[tuple[int, PageChange]]:
    """Return the changes to these pages that are in force, oldest first, each with its job's number."""
    rows = tx.rows(
        "SELECT j.number, c.* FROM wiki_changes c JOIN wiki_jobs j ON j.id = c.job_id"
        " WHERE j.phase = 'completed' AND c.path IN :paths ORDER BY j.number",
        paths=list(paths),
    )
    return [(row["number"], _to_page_change(row)) for row in rows]


def put_source(tx: Transaction, path: str, content_hash: str, ingested: bool = False) -> None:
    row = {"path": path, "content_hash": content_hash, "ingested": int(ingested)}
    replacing = "(path) DO UPDATE SET content_hash = excluded.content_hash, ingested = excluded.ingested"
    tx.insert("wiki_sources", [row], replacing)


def source_hashes(tx: Transaction) -> dict[str, str]:
    return {row["path"]: row["content_hash"] for row in tx.rows("SELECT * FROM wiki_sources")}


def ingested(tx: Transaction) -> set[str]:
    return set(tx.column("SELECT path FROM wiki_sources WHERE ingested = 1"))


def mark_ingested(tx: Transaction, paths: Collection[str], done: bool) -> None:
    tx.run("UPDATE wiki_sources SET ingested = :done WHERE path IN :paths", done=int(done), paths=list(paths))


def _to_page_change(row: dict[str, Any]) -> PageChange:
    sources = json.loads(row["sources"])
    return PageChange(path=row["path"], before=row["old_text"], after=row["new_text"], sources=sources)


def _select(tx: Transaction, tail: str, **parameters: Any) -> list[WikiJobRow]:
    return [WikiJobRow(**row) for row in tx.rows(f"SELECT * FROM wiki_jobs {tail}", **parameters)]
