import random
from datetime import date
from types import MappingProxyType

import pytest

import memex
from memex.domain import times

pytestmark = pytest.mark.frameworks

LABELS = ["a", "A", "a/b", "a%2Fb", " ", "*", "ü🐦", "x" * 150]
KEYS = ["k", "K", "", " k ", "../k", "\0", "memo://source/1", "k" * 5000]
TEXTS = [
    "I live in Lisbon",
    "I moved to Porto",
    "password: tq7-Vx93-plum",
    "<private>x</private>",
    "\0\ud800",
    "",
]
FILTERS = [
    None,
    {},
    {"text": TEXTS[0]},
    {"day": date(2026, 1, 5)},
    {"n": {"$gt": 1, "$lte": "3"}},
    {"n": {"$ne": 2}, "absent": None},
    {"n": {"$gte": 1}, "inner": {"tags": ["x", {"$eq": 1}]}},
    {"inner": {"tags": []}},
    {"n": {"$lt": 2.5}, "text": {"inner": 1}},
]


@pytest.fixture
def make_store():
    from memex.integrations.langgraph import MemexStore

    return MemexStore


def random_op(chance):
    from langgraph.store import base

    def labels(least):
        return tuple(chance.choices(LABELS, [12, 2, 2, 1, 1, 1, 1, 1], k=chance.randint(least, 2)))

    place = labels(1), chance.choices(KEYS, [8, 2, 1, 1, 1, 1, 1, 1])[0]
    value = {"text": chance.choice(TEXTS), "n": chance.choice([0, 1, 2.0, 3, 10**20, True])}
    value["inner"] = chance.choice([None, {"tags": ["x", 1]}, {"tags": ("x", 1)}, {"tags": []}])
    value["day"] = chance.choice([date(2026, 1, 5), "2026-01-05"])
    conditions = [
        base.MatchCondition(side, labels(1)) for side in ("prefix", "suffix") if chance.random() < 0.3
    ]
    page = chance.choice([(100, 0), (100, 0), (2, 0), (3, 2), (0, 0)])
    ops = [
        base.PutOp(*place, value, index=chance.choice([None, False, ["text"], ["absent"]])),
        base.PutOp(*place, None),
        base.GetOp(*place),
        base.SearchOp(labels(0), chance.choice(FILTERS), *page),
        base.SearchOp(labels(0), chance.choice(FILTERS), 1000, query=chance.choice(TEXTS)),
        base.ListNamespacesOp(tuple(conditions), chance.choice([None, 1, 2]), *page),
    ]
    return chance.choices(ops, [6, 2, 3, 3, 1, 2])[0]


def comparable(op, result):
    """Times differ, and the reference ranks nothing. `repr` tells 1 from 1.0 and True."""
    items = result if isinstance(result, list) else [result]
    shown = [repr((item.namespace, item.key, item.value) if hasattr(item, "key") else item) for item in items]
    return sorted(shown) if getattr(op, "query", None) else shown


@pytest.mark.parametrize("seed", range(4))
def test_random_operations_give_the_answers_of_langgraphs_own_store(make_store, plain_kb, seed):
    from langgraph.store.base import PutOp
    from langgraph.store.memory import InMemoryStore

    chance, reference = random.Random(seed), InMemoryStore()
    store = make_store(plain_kb.scoped("users", "wren") if seed % 2 else plain_kb)
    make_store(plain_kb.scoped("users", "ash") if seed % 2 else plain_kb).put(("a",), "k", {"n": 9})
    if not seed % 2:
        reference.put(("a",), "k", {"n": 9})
    ages, answered = {(("a",), "k"): 0} if not seed % 2 else {}, 0
    for _ in range(150):
        ops = [random_op(chance) for _ in range(chance.choice([1, 1, 3]))]
        expected = []
        for op in ops:
            # The reference lists a namespace that was emptied or merely read, which no lasting store does.
            order = dict.fromkeys(namespace for namespace, _ in ages)
            held = {namespace: reference._data[namespace] for namespace in order}
            reference._data.clear()
            reference._data.update(held)
            expected += [None] if isinstance(op, PutOp) else reference.batch([op])
        puts = {(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}
        reference.batch(puts.values())
        ages = {place: 0 for place in [*ages, *puts] if place not in puts or puts[place].value is not None}
        assert list(map(comparable, ops, store.batch(ops))) == list(map(comparable, ops, expected)), ops
        answered += sum(map(bool, expected))
    assert answered > 30


def test_a_search_ranks_by_meaning_within_the_filter(make_store, kb):
    store = make_store(kb)
    store.put(("wren",), "unindexed", {"text": "Dinner is at eight", "n": 1}, index=False)
    store.put(("wren",), "car", {"text": "My car needs new tyres", "note": "food", "n": 1}, index=["text"])
    store.put(("wren", "likes"), "food", MappingProxyType({"text": "I love ramen", "n": 1}))
    store.put(("wren",), "filtered", {"text": "Dinner should be warm", "n": "many"})
    store.put(("ash",), "other", {"text": "I cook dinner", "n": 1})
    found = store.search(("wren",), query="What should I eat for dinner?", filter={"n": {"$lt": 2}})
    assert [item.key for item in found] == ["food", "car", "unindexed"]
    assert found[0].score > found[1].score
    assert found[2].score is None


@pytest.mark.anyio
async def test_a_value_expires_unless_it_is_read(make_store, plain_kb, monkeypatch):
    store, start = make_store(plain_kb, ttl={"default_ttl": 10}), times.now()
    for key in ("read", "peeked"):
        await store.aput((key,), "k", {})
    await store.aput(("lasting",), "k", {}, ttl=None)
    monkeypatch.setattr(times, "now", lambda: start + 8 * 60 * times.SECOND)
    assert await store.aget(("read",), "k")
    assert await store.asearch(("peeked",), refresh_ttl=False)
    monkeypatch.setattr(times, "now", lambda: start + 16 * 60 * times.SECOND)
    assert await store.alist_namespaces() == [("lasting",), ("read",)]


def test_dates_are_ordered_and_bad_input_is_refused(make_store, plain_kb):
    from langgraph.store.base import InvalidNamespaceError, PutOp

    store = make_store(plain_kb)
    for day in ("2026-01-05", "2026-03-02"):
        store.put(("a",), day, {"day": day, "date": date.fromisoformat(day)})
    assert [item.key for item in store.search((), filter={"date": {"$lt": date(2026, 2, 1)}})] == [
        "2026-01-05"
    ]
    assert [item.key for item in store.search((), filter={"day": {"$gt": "2026-02"}})] == ["2026-03-02"]
    with pytest.raises(memex.InvalidInputError, match="unknown operator"):
        store.search((), filter={"day": {"$in": []}})
    with pytest.raises(InvalidNamespaceError):
        store.batch([PutOp(("b",), "k", {}), PutOp(("a.b",), "k", {})])
    assert store.list_namespaces() == [("a",)]
