"""What a query may rely on, whichever database answers it."""

import pytest

from memex.storage import properties

TEXTS = [
    "a",
    "B",
    "a/b",
    "a-b",
    "a0",
    "é",
    "Z",
    "",
    "NULL",
    'say "hi"',
    "back\\slash",
    "{a,b}",
    ":name",
    "東",
]


@pytest.fixture
def db(plain_kb):
    return plain_kb._context.db


def test_text_sorts_by_its_bytes_and_lists_hold_any_text(db):
    with db.write() as tx:
        tx.insert("counters", [{"name": text, "value": 2**62} for text in TEXTS])
        found = tx.column("SELECT name FROM counters WHERE name IN :names ORDER BY name", names=TEXTS)
        assert found == sorted(TEXTS, key=str.encode)
        assert tx.value("SELECT value FROM counters WHERE name = ':name'") == 2**62
        rest = "SELECT name FROM counters WHERE value = :value AND name NOT IN :names"
        assert tx.column(rest, value=2**62, names=set(TEXTS) - {"B"}) == ["B"]
        assert tx.column("SELECT name FROM counters WHERE value IN :values", values=[]) == []


def test_numbers_and_absent_values_keep_their_types(db):
    with db.write() as tx:
        tx.insert("counters", [{"name": f"n{value}", "value": value} for value in (1, 3)])
        row = tx.row(
            "SELECT sum(value) AS total, avg(value) AS mean, :large * :large AS square FROM counters"
            " WHERE name IN ('n1', 'n3') AND (:absent IS NULL OR name = :absent) AND :given IS NOT NULL",
            large=2**30,
            absent=None,
            given="text",
        )
    assert [(value, type(value)) for value in row.values()] == [(4, int), (2.0, float), (2**60, int)]


def test_a_nul_character_fails_neither_a_write_nor_a_lookup(db):
    with db.write() as tx:
        properties.put(tx, note="before\0after")
        assert properties.get_all(tx)["note"] in ("before\0after", "before\ufffdafter")
        assert tx.column("SELECT name FROM properties WHERE value IN :values", values=["no\0such"]) == []


def test_an_inner_write_that_fails_is_undone_alone(db):
    def fail():
        with db.write() as inner:
            properties.put(inner, inner="1")
            raise KeyError

    with db.write() as tx:
        properties.put(tx, outer="1")
        with pytest.raises(KeyError):
            fail()
    with db.read() as tx:
        assert {"inner", "outer"} & properties.get_all(tx).keys() == {"outer"}


def test_a_read_keeps_its_snapshot(db):
    with db.read() as reading:
        before = properties.get_all(reading)
        with db.write() as tx:
            properties.put(tx, later="1")
        assert properties.get_all(reading) == before
