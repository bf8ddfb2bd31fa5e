"""Writes the logs that tests mine, and reads back what was stored."""

import json
from pathlib import Path


def append(records, name="log.jsonl"):
    with Path(name).open("a", encoding="utf-8") as log:
        log.writelines(json.dumps(record) + "\n" for record in records)
    return Path(name)


def said(kb, *categories):
    """The live turns, oldest first, as (speaker, text). By default, requests and answers."""
    rows = [row for row in kb.ls(kind="message", limit=1000) if row.category in (categories or _SPEECH)]
    return [(row.speaker, kb.read(row.uri).content) for row in sorted(rows, key=lambda row: row.uri)]


def mined_facts(kb):
    return [fact.statement for fact in kb.facts() if fact.origin]


_SPEECH = ("request", "answer")
