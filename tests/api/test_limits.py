"""Just past each limit comes a refusal that names it, before anything is written."""

import io

import pytest

import memex
from memex.domain import limits


def past(limit):
    return "a " * (limit // 2) + "a"


def nested(levels):
    return {"in": nested(levels - 1)} if levels else 1


def test_each_limit_is_named(no_model, mx):
    kb, memory, query = mx.kb(), past(limits.MEMORY_BYTES), past(limits.QUERY_BYTES)
    document, uri = past(limits.DOCUMENT_BYTES), kb.store("Atlas uses Kafka").uri
    calls = {
        "1 MiB": [
            lambda: kb.store(memory, trust="agent"),
            lambda: kb.update(uri, memory),
            lambda: kb.remember(memory),
            lambda: kb.ingest(memory, kind="note"),
            lambda: kb.ingest(f"Ida: {memory}", kind="conversation"),
            lambda: kb.feedback.record(memory),
            lambda: kb.import_records([{"text": memory}]),
            lambda: kb.journal.write_diary("talk", content=memory),
        ],
        "32 MiB": [
            lambda: kb.ingest(document, trust="agent"),
            lambda: kb.journal.mine(document),
            lambda: kb.import_records(io.StringIO(f"text\n{document}")),
        ],
        "16 KiB": [
            lambda: kb.search(query),
            lambda: kb.explain(query),
            lambda: kb.journal.context(query),
            lambda: kb.review.factcheck(query),
        ],
        "1,000": [
            lambda: kb.search("Atlas", limit=1001),
            lambda: kb.ls(limit=1001),
            lambda: kb.facts(limit=1001),
            lambda: kb.graph.entities(limit=1001),
            lambda: kb.graph.relations(limit=1001),
            lambda: kb.journal.diaries(limit=1001),
        ],
        "to 10,": [lambda: kb.search("Atlas", hops=11), lambda: kb.graph.traverse("Atlas", hops=11)],
        "64 KiB": [
            lambda: kb.store("Soup", metadata={"n": past(limits.METADATA_BYTES)}),
            lambda: kb.feedback.record("Soup", correction=past(limits.METADATA_BYTES)),
        ],
        "16 levels": [lambda: kb.store("Soup", metadata=nested(17))],
        "64": [lambda: mx.create_kb("k" * 65)],
    }
    for named, refused in calls.items():
        for call in refused:
            with pytest.raises(memex.InvalidInputError, match=named):
                call()
    assert (kb.stats().total_revisions, len(kb.facts()), mx.list_kb_ids()) == (1, 1, ["default"])
