import pytest

import memex
from tests.helpers import found, on_postgres, sql

LOSE_THE_INDEX = "INSERT INTO passage_index (passage_index) VALUES ('delete-all')"
ZERO_A_VECTOR = "UPDATE vectors SET vector = zeroblob(length(vector)) WHERE key = 1"
ON_POSTGRES = {
    LOSE_THE_INDEX: "DROP INDEX passage_index",
    ZERO_A_VECTOR: "UPDATE vectors SET vector = decode(repeat('00', length(vector)), 'hex') WHERE key = 1",
}


def states(kb, **options):
    return {check.name: check.state for check in kb.doctor(**options) if check.state != "ok"}


@pytest.mark.parametrize(
    ("harm", "part"),
    [
        (LOSE_THE_INDEX, "Keyword index"),
        ("UPDATE counters SET value = 0 WHERE name = 'words'", "Keyword index"),
        ("DELETE FROM vectors WHERE key = 1", "Vectors"),
        ("UPDATE vectors SET vector = substr(vector, 1, 2) WHERE key = 1", "Vectors"),
        (ZERO_A_VECTOR, "Vectors"),
        ("DELETE FROM relations", "Graph"),
        ("DELETE FROM entity_names; DELETE FROM entities", "Graph"),
        ("UPDATE jobs SET status = 'failed', error = 'no luck', failed_at = 1", "Queue"),
    ],
)
def test_harm_to_what_is_derived_is_found_and_repaired(kb, data, harm, part):
    kb.import_records(
        {"text": text} for text in ("The mechanic uses Kafka", "Atlas uses Redis", "Soup again")
    )
    relations = sorted(each.summary for each in kb.graph.relations())
    assert states(kb) == {}
    sql(data / "kb" / "default.db", ON_POSTGRES.get(harm, harm) if on_postgres() else harm)
    assert states(kb) == {part: "problem"}
    assert states(kb, repair=True) == {part: "repaired"}
    assert states(kb) == {}
    for mode in ("keyword", "semantic"):
        assert found(kb, "The mechanic uses Kafka", mode=mode)[0] == "The mechanic uses Kafka"
    assert sorted(each.summary for each in kb.graph.relations()) == relations


def test_lost_text_is_reported_and_no_repair_claims_otherwise(plain_kb, data):
    plain_kb.store("Soup again")
    sql(data / "kb" / "default.db", "DELETE FROM sources")
    assert states(plain_kb, repair=True) == {"Database": "problem"}


def test_a_garbled_vector_hides_no_other_record(kb, caplog):
    kb.import_records({"text": text} for text in ("Soup again", "Atlas uses Redis"))
    with kb._context.db.write() as tx:
        tx.run("UPDATE vectors SET vector = :garbled WHERE key = 1", garbled=b"\xff\x7b" * 384)
    with memex.open() as mx:  # The writer has the sound vector in memory.
        assert found(mx.kb(), "Redis")[0] == "Atlas uses Redis"
    assert "doctor --repair" in caplog.text
