from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

import memex
from memex.domain import times
from tests.helpers import found

WREN = ("users", "wren")
SECRET = {
    "text": "I live in Lisbon",
    "login": "password: tq7-Vx93-plum <private>x</private>\0\ud800",
    "n": 1.0,
}


def values_of(kb, *arguments, **options):
    return [value.value for value in kb.values.search(*arguments, **options)]


def test_upkeep_neither_alters_nor_hides_a_value(plain_kb, monkeypatch):
    kept = [SECRET, SECRET, {"text": "I moved to Porto"}, {"text": "word " * 300_000}, None]
    for number, value in enumerate(kept):
        plain_kb.values.put(WREN, str(number), value, ttl="20y")
    later = times.now() + 3000 * times.DAY
    monkeypatch.setattr(times, "now", lambda: later)
    plain_kb.upkeep.run()
    plain_kb.upkeep.prune(threshold=1.0)
    assert repr(values_of(plain_kb, WREN)) == repr(kept)
    assert [text for text in found(plain_kb, "Lisbon") if "tq7" not in text] == [
        found(plain_kb, "Lisbon")[0]
    ] * 2
    assert {check.state for check in plain_kb.doctor()} <= {"ok", "note"}


def test_a_put_replaces_and_a_deleted_key_can_be_used_again(plain_kb):
    uri = plain_kb.values.put(WREN, "k", "ramen")
    first = plain_kb.values.get(WREN, "k")
    assert plain_kb.values.put(WREN, "k", "dal", text="") == uri
    second = plain_kb.values.get(WREN, "k")
    assert (second.value, second.created_at) == ("dal", first.created_at)
    assert (found(plain_kb, ["ramen", "dal", "indexed"]), len(plain_kb.history(uri).revisions)) == ([], 1)
    assert [plain_kb.values.delete(WREN, "k") for _ in range(2)] == [True, False]
    plain_kb.forget(plain_kb.values.put(WREN, "k", "ramen"))
    assert plain_kb.values.get(WREN, "k") is None
    plain_kb.values.put(WREN, "k", "ramen")
    assert values_of(plain_kb) == ["ramen"]


def test_what_json_lacks_comes_back_as_it_was_put(plain_kb):
    value = {
        "trip": ("Lisbon", [(1, 2.0)], {3}, frozenset({"Oriel"})),
        "when": [
            datetime(2026, 10, 25, 1, 30, fold=1, tzinfo=ZoneInfo("Europe/Lisbon")),
            datetime(2026, 1, 5, 9, 0, 0, 7, tzinfo=UTC),
            datetime.fromisoformat("2026-01-05T09:00"),
            date(2026, 1, 5),
            time(9, 30),
            timedelta(days=-1, microseconds=1),
        ],
        "keys": {1: "one", (2, None): {"$type": "set", "of": []}},
        "more": [UUID(int=1), Decimal("1.50"), b"\0\xff", float("nan"), float("-inf")],
    }
    plain_kb.values.put(WREN, "k", value)
    assert repr(plain_kb.values.get(WREN, "k").value) == repr(value)
    assert found(plain_kb, "Lisbon") == found(plain_kb, "Oriel") != []


def test_what_would_come_back_changed_is_refused(plain_kb):
    uri = plain_kb.values.put(WREN, "k", 1)
    endless = []
    endless.append(endless)
    for value in ({"a": object()}, endless, "\ud83d" + "\udc26", "x" * 2**25):
        with pytest.raises(memex.InvalidInputError, match=r"type object|be stored|two halves|over the limit"):
            plain_kb.values.put(WREN, "k", value)
    with pytest.raises(memex.InvalidInputError, match=r"only kb\.values\.put"):
        plain_kb.update(uri, "2")
    with pytest.raises(memex.InvalidInputError, match="tuple of labels"):
        plain_kb.values.get("users", "k")
    assert values_of(plain_kb) == [1]


def test_a_namespace_is_the_scope_of_the_same_name(plain_kb):
    long = "w/" * 100
    plain_kb.values.put((*WREN, long), "k", "outer")
    wren, ash = plain_kb.scoped(*WREN), plain_kb.scoped("users", "ash")
    ash.values.put(WREN, "k", "inner")
    assert (wren.values.namespaces(), values_of(wren, (), "inner")) == ([(long,)], ["outer"])
    assert (ash.values.namespaces(), ash.values.get((*WREN, long), "k")) == ([WREN], None)
    wren.erase()
    assert plain_kb.values.namespaces() == [("users", "ash", *WREN)]


def test_a_copy_follows_the_changes_of_a_value(plain_kb, mx):
    copy = mx.create_kb("copy")
    for value in (SECRET, {"text": "dal"}, SECRET):
        plain_kb.values.put(WREN, "k", value)
        copy.import_records(plain_kb.export("values.jsonl").path)
        assert values_of(copy) == [value]
    assert found(copy, "Lisbon") == found(plain_kb, "Lisbon")
    copy.values.put(WREN, "k", "last")
    copy.import_records("values.jsonl")
    assert values_of(copy) == ["last"]
