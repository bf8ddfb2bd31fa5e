"""The part of the step to format 2 that portable SQL cannot do. Once released, it never changes."""

import json
from itertools import groupby, pairwise
from operator import itemgetter

from memex.domain import categories
from memex.domain.hooks import is_agent
from memex.storage.database import Row, Transaction
from memex.storage.operations import jobs
from memex.storage.records.passages import embedded_text
from memex.storage.search import postings
from memex.text.terms import index_terms

MAX_NARRATION = 600
_PASSAGES_PER_PAGE = 1000
# The job for the rest, which needs more than storage may import.
JOB_KIND = "upgrade"


def upgrade(tx: Transaction) -> None:
    """Renew the terms, move Memex's flags out of metadata, group turns into exchanges, and fill verdicts."""
    _renew_terms(tx)
    _move_flags(tx)
    turns = tx.rows(
        "SELECT s.id, s.speaker, t.conversation, t.place, length(r.content) AS size FROM turns t"
        " JOIN sources s ON s.id = t.source_id JOIN revisions r ON r.id = s.revision_id"
        " WHERE s.uri > 'turn:' AND s.uri < 'turn;' ORDER BY t.conversation, t.place"
    )
    for _, conversation in groupby(turns, itemgetter("conversation")):
        _group_into_exchanges(tx, list(conversation))
    _note_endings(tx)
    _mark_notes_to_read_again(tx)
    if tx.value("SELECT 1 FROM passages LIMIT 1"):
        fixes = tx.column("SELECT id FROM sources WHERE stage = :fixed", fixed=categories.FIXED)
        jobs.enqueue(tx, JOB_KIND, JOB_KIND, {"fixes": fixes})


def carry_job(export: Transaction, ours: Transaction) -> None:
    """Queue the job that the upgrade of an export left, now that its records are ours."""
    for job in jobs.unfinished(export, JOB_KIND, 1):
        jobs.enqueue(ours, JOB_KIND, JOB_KIND, json.loads(job.payload))


def _renew_terms(tx: Transaction) -> None:
    """Add the terms that format 1 lacked: words joined by an apostrophe, and pieces of foreign text."""
    sql = "SELECT key, heading, text, terms FROM passages WHERE key > :last ORDER BY key LIMIT :limit"
    update = "UPDATE passages SET terms = :terms WHERE key = :key"
    last, renewed = 0, 0
    while rows := tx.rows(sql, last=last, limit=_PASSAGES_PER_PAGE):
        last = rows[-1]["key"]
        for row in rows:
            terms, _ = index_terms(embedded_text(row["heading"], row["text"]))
            if terms != row["terms"]:
                renewed += tx.run(update, terms=terms, key=row["key"])
    if renewed:  # From scratch, since a database that stages an export has no index to amend.
        tx.rebuild_keyword_index()
        postings.rebuild(tx)


def _mark_notes_to_read_again(tx: Transaction) -> None:
    """Have the notes that may give their own date or title read again, since format 1 took the file's."""
    tx.run("UPDATE vaults SET fingerprint = ''")
    tx.run(
        "UPDATE vault_files SET stamp = '' WHERE source_id IN (SELECT s.id FROM sources s"
        " JOIN revisions r ON r.id = s.revision_id WHERE s.vault_id IS NOT NULL AND (s.uri LIKE '%19%'"
        " OR s.uri LIKE '%20%' OR r.content LIKE '---%' OR lower(substr(r.content, 1, 4000)) LIKE '%date%'"
        " OR substr(r.content, 1, 200) LIKE '%::%' OR replace(replace(s.uri, '___', ''), '%', '') <> s.uri))"
    )


def _note_endings(tx: Transaction) -> None:
    """Store a verdict for each relation that the graph had ended, until the job has judged it again."""
    stated = "FROM claims {0} JOIN relations {1} ON {1}.id = {0}.relation_id"
    tx.run(
        "INSERT INTO verdicts (key, later_key, judge, at, until, outcome, confidence, whole, challenges,"
        " predicate) SELECT c.key, COALESCE(ender.key, c.key), 'graph', r.valid_to, (SELECT min(a.at)"
        " FROM claims a WHERE a.key = c.key AND a.at >= r.valid_to AND a.relation_id <> r.id),"
        f" 'replaces', 1, CASE WHEN EXISTS (SELECT 1 {stated.format('k', 'n')} WHERE k.key = c.key"
        " AND k.at <= r.valid_to AND (k.complete = 0 OR n.ended_by IS NULL OR n.valid_to > r.valid_to))"
        f" THEN 0 ELSE 1 END, 0, r.predicate {stated.format('c', 'r')} JOIN passages p ON p.key = c.key"
        " JOIN claims ender ON ender.id = r.ended_by WHERE ender.key IS NULL"
        " OR (ender.key <> c.key AND ender.key IN (SELECT key FROM passages)) ON CONFLICT DO NOTHING"
    )


def _move_flags(tx: Transaction) -> None:
    """Move Memex's flags from metadata to columns.

    A key of the same name is left alone on any record that Memex did not write it to.
    """
    for source in tx.rows(
        "SELECT id, kind, metadata FROM sources WHERE metadata <> '{}' AND (kind = 'diary'"
        " OR (kind = 'message' AND uri > 'turn:' AND uri < 'turn;')"
        " OR (kind = 'episode' AND origin = 'agent-derived'))"
    ):
        metadata, columns = json.loads(source["metadata"]), {}
        if source["kind"] == "diary":
            columns["category"] = categories.OUTLINE if metadata.pop("automatic", None) is True else None
        elif source["kind"] == "message":
            metadata.pop("asks", None)
            metadata.pop("changed_by", None)  # The judge finds changes afresh.
        elif metadata.get("signal") in ("error", "commit", "install", "config", "signal"):
            category = metadata.pop("signal").replace("signal", categories.OUTPUT)
            columns = {"category": category, "stage": metadata.pop("stage", None)}
        tx.update("sources", source["id"], metadata=json.dumps(metadata, ensure_ascii=False), **columns)


def _group_into_exchanges(tx: Transaction, turns: list[Row]) -> None:
    """Give each turn of a conversation its category and exchange.

    Format 1 kept no tool calls, so narration is taken to be a short turn after which the agent went on
    speaking.
    """
    exchange_id, place, moved_by = turns[0]["id"], turns[0]["place"], 0
    for turn, following in pairwise([*turns, None]):
        assert turn
        category = categories.REQUEST if (turn["speaker"] or "").lower() == "user" else None
        if not is_agent(turn["speaker"]):
            exchange_id = turn["id"]
        elif following and is_agent(following["speaker"]) and turn["size"] < MAX_NARRATION:
            category = categories.NARRATION
            moved_by += turn["place"] > place  # Narration shares the place of the turn before it.
        else:
            category = categories.ANSWER
        tx.update("sources", turn["id"], category=category, exchange_id=exchange_id)
        if moved_by:
            moved = {"id": turn["id"], "place": turn["place"] - moved_by}
            tx.run("UPDATE turns SET place = :place WHERE source_id = :id", **moved)
            tx.run(
                "UPDATE passages SET place = :place"
                " WHERE revision_id IN (SELECT id FROM revisions WHERE source_id = :id)",
                **moved,
            )
