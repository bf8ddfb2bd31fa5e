"""Writes the logs that tests mine, and reads back what was stored."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

OPENCODE_COLUMNS = {
    "session": "id, parent_id, directory, title, revert, time_created",
    "message": "id, session_id, time_created, data",
    "part": "id, message_id, data",
}
_SPEECH = ("request", "answer")


def append(records, name="log.jsonl"):
    with Path(name).open("a", encoding="utf-8") as log:
        log.writelines(json.dumps(record) + "\n" for record in records)
    return Path(name)


def insert(path, table, *row):
    """Add a row to a database like OpenCode's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({OPENCODE_COLUMNS[table]})")
        values = [json.dumps(value) if isinstance(value, dict) else value for value in row]
        database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", values)


def said(kb, *categories):
    """The live turns, oldest first, as (speaker, text). By default, requests and answers."""
    rows = [row for row in kb.ls(kind="message", limit=1000) if row.category in (categories or _SPEECH)]
    return [(row.speaker, kb.read(row.uri).content) for row in sorted(rows, key=lambda row: row.uri)]


def mined_facts(kb):
    return [fact.statement for fact in kb.facts() if fact.origin]
