"""A replay that resumes in the middle of a slot's history gives what one from its start would."""

import random
import zlib
from contextlib import suppress

import pytest

import memex
from memex.graph import timeline
from memex.graph.derivation import rederive
from memex.models.cache import ModelCache
from memex.storage.graph import claims
from tests.helpers import holding

TEXTS = [
    f"{service} {verb} {tool}"
    for service in ("Atlas", "Sonar")
    for verb in ("uses", "now uses", "no longer uses", "switched to")
    for tool in ("Redis", "Valkey", "Node 18", "Node 20")
]
TEXTS += [
    f"Atlas's editor is {editor}{when}" for editor in ("Vim", "Helix") for when in ("", " since last week")
] * 3
TEXTS += ["Atlas is an engineer"]
DERIVED = (
    "SELECT * FROM relations ORDER BY id",
    "SELECT id, relation_id FROM claims ORDER BY id",
    "SELECT kind, subject, other FROM reviews ORDER BY 1, 2, 3",
    "SELECT * FROM verdicts ORDER BY key, later_key, at",
)


def change_something(kb, chance, uris):
    text, day = chance.choice(TEXTS), f"2026-01-{chance.randint(1, 20):02}"
    details = {"trust": chance.choice(["user", "user", "agent"]), "folder": chance.choice(["", "", "a", "b"])}
    relations = [each.uri for each in kb.graph.relations(history=True)]
    actions = [lambda: uris.append(kb.store(text, at=day, **details).uri)] * 6
    actions += [lambda: uris.append(kb.remember(text, valid_from=day, **details).uri)] * 3
    actions += [
        lambda: kb.update(chance.choice(uris), text, at=day),
        lambda: kb.forget(chance.choice(uris + relations)),
        lambda: kb.restore(chance.choice(uris + relations)),
        lambda: kb.promote(chance.choice(uris)),
        lambda: kb.graph.merge(*chance.choice([("Sonar", "Atlas"), ("Valkey", "Redis")])),
        lambda: kb.graph.unmerge(chance.choice(["Sonar", "Valkey"])),
    ]
    with suppress(memex.InvalidInputError, memex.NotFoundError):
        chance.choice(actions)()


@pytest.mark.parametrize("seed", range(2))
def test_a_full_replay_finds_nothing_to_change(plain_kb, seed):
    chance, uris = random.Random(seed), [plain_kb.store(TEXTS[0]).uri]
    for _ in range(40):
        change_something(plain_kb, chance, uris)
        with plain_kb._context.db.write() as tx:
            before = list(map(tx.rows, DERIVED))
            rederive(tx, claims.with_id(tx, tx.column("SELECT id FROM claims")), whole_slots=True)
            assert list(map(tx.rows, DERIVED)) == before


def test_a_new_value_does_not_replay_those_that_ended_long_ago(plain_kb, monkeypatch):
    plain_kb.import_records(
        {"text": f"Billing now listens on port {8000 + day}", "at": f"2026-01-{day:02}"}
        for day in range(1, 31)
    )
    replayed, replay = [], timeline.replay
    monkeypatch.setattr(
        timeline, "replay", lambda group, *rest: replayed.extend(group) or replay(group, *rest)
    )
    plain_kb.store("Billing now listens on port 9000")
    assert (len(replayed), holding(plain_kb)) == (2, {"Billing listens on port 9000"})


class WhimsicalJudge:
    """Finds a change sure, possible or ruled out, by the pair's checksum."""

    def chances(self, pairs):
        chosen = ((0.99, 0.6, 0.01)[zlib.crc32(repr(pair).encode()) % 3] for pair in pairs)
        return [[replaces, 0, 1 - replaces, 0] for replaces in chosen]


@pytest.fixture
def judged_kb(kb, monkeypatch):
    monkeypatch.setattr(ModelCache, "judge", lambda *_: WhimsicalJudge())
    return kb


@pytest.mark.parametrize("seed", range(2))
def test_a_full_replay_finds_nothing_to_change_after_the_judge(judged_kb, seed):
    chance = random.Random(seed)
    for _ in range(3):
        judged_kb.import_records(
            {"text": text, "at": f"2026-01-{chance.randint(1, 20):02}"} for text in chance.sample(TEXTS, 10)
        )
        with judged_kb._context.db.write() as tx:
            before = list(map(tx.rows, DERIVED))
            rederive(tx, claims.with_id(tx, tx.column("SELECT id FROM claims")), whole_slots=True)
            assert list(map(tx.rows, DERIVED)) == before
    assert {"replaces", "may replace"} <= {verdict["outcome"] for verdict in before[-1]}


@pytest.mark.parametrize("order", [1, -1])
def test_a_history_is_not_replayed_for_each_verdict(judged_kb, monkeypatch, order):
    replayed, replay = [], timeline.replay
    monkeypatch.setattr(
        timeline, "replay", lambda group, *rest: replayed.extend(group) or replay(group, *rest)
    )
    days = range(1, 31)[::order]
    judged_kb.import_records(
        {"text": f"Billing now listens on port {8000 + day}", "at": f"2026-01-{day:02}"} for day in days
    )
    assert len(days) < len(replayed) <= 5 * len(days)


@pytest.mark.parametrize("order", [1, -1])
def test_a_person_is_one_in_every_folder_whenever_that_is_learnt(plain_kb, order):
    records = [
        {"text": "Tobin's editor is Vim", "folder": "shop", "at": "2026-01-01"},
        {"text": "Tobin's editor is Helix", "folder": "cli", "at": "2026-02-01"},
        {"text": "Tobin is an engineer"},
    ]
    for record in records[::order]:
        plain_kb.store(**record)
    assert holding(plain_kb) == {"Tobin has editor Helix"}


def test_a_fact_of_several_passages_outlives_the_relations_of_one(plain_kb):
    fact = plain_kb.remember("Dana is on the payments team\n\n# Desk\n\nHer desk wobbles a lot.")
    plain_kb.remember("Dana moved to the search team")
    assert plain_kb.describe(fact.uri).valid_to is None


def test_a_conflict_outlasts_a_later_statement_on_its_slot(plain_kb):
    plain_kb.store("Atlas uses Redis")
    plain_kb.store("Atlas no longer uses Redis", trust="agent")
    plain_kb.store("Atlas is built on Redis", trust="agent")
    assert [review.kind for review in plain_kb.graph.reviews()] == ["conflict"]
