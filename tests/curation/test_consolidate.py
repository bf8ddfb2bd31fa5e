import json

import pytest

from memex.curation.paraphrase import covers, wording
from tests.helpers import files_holding, found, holding

FIRST, SECOND = "The kiln is cleaned every night", "Note: the kiln gets cleaned each night."


@pytest.mark.parametrize(
    ("longer", "shorter"),
    [
        (FIRST, SECOND),
        ("The deploy script lives in the tools folder", "The deploy script is in the tools directory"),
        ("On Fridays, Wren waters the ferns", "Wren waters the ferns on Fridays"),
        ("We don't deploy on Fridays", "We do not deploy on Fridays!"),
        ("Der Server läuft in der Nacht.", "der Server läuft in der Nacht"),
        ("Backups run nightly", "The backups run every night"),
        ("We deploy to production on Fridays", "We deploy to prod on Fridays"),
    ],
)
def test_rewordings_are_the_same(longer, shorter):
    assert covers(wording(longer), wording(shorter))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Build 41 took 90 s", "Build 42 took 90 s"),
        ("The limit is 1.5", "The limit is 15"),
        ("The offset is -5", "The offset is 5"),
        ("The fee is $5", "The fee is €5"),
        ("The link carries 5 Mb", "The link carries 5 MB"),
        ("The shop has three red kilns in stock", "The shop has red kilns in stock"),
        ("Wren owns the billing service", "Tamsin owns the billing service"),
        ("Andrew owns the billing service", "Andrews owns the billing service"),
        ("We follow plan A for the launch", "We follow plan for the launch"),
        ("The parser is written in C++", "The parser is written in C#"),
        ("The nightly job is safe to rerun", "The nightly job is not safe to rerun"),
        ("The nightly job is safe to rerun", "The nightly job isn't safe to rerun"),
        ("The nightly job is safe to rerun", "The nightly job is unsafe to rerun"),
        ("The nightly job is safe to rerun", "The nightly job is rarely safe to rerun"),
        ("The nightly job is safe to rerun", "The nightly job was safe to rerun"),
        ("The nightly job is safe to rerun", "Is the nightly job safe to rerun?"),
        ("Der Server läuft in der Nacht", "Der Server läuft nicht in der Nacht"),
        ("服务器在夜间运行", "服务器不在夜间运行"),
        ("Wren jedzie jutro do Krakowa pociagiem", "Wren nie jedzie jutro do Krakowa pociagiem"),
        ("Vi skal bruge Redis for at gemme data", "Vi skal ikke bruge Redis for at gemme data"),
        ("Wren usa o servidor do banco", "Wren nunca usa o servidor do banco"),
        ("Wren drinkt koffie of thee thuis", "Wren drinkt geen koffie of thee thuis"),
        ("Schalte morgen den großen Ofen an", "Schalte morgen den großen Ofen"),
        ("Zuerst brennen wir, dann glasieren wir", "dann glasieren wir, Zuerst brennen wir"),
        ("Caching is enabled in production", "Caching is disabled in production"),
        ("Wren manages Tamsin", "Tamsin manages Wren"),
        ("Wren managed Tamsin", "Wren is managed by Tamsin"),
        ("Wren is a doctor", "Wren has a doctor"),
        ("The team prefers tabs over spaces", "The team prefers spaces over tabs"),
        ("The team prefers tabs to spaces", "The team prefers spaces to tabs"),
        ("Copy the data from staging to production", "Copy the data from production to staging"),
        ("The refund was paid to Wren", "The refund was paid for Wren"),
    ],
)
def test_what_differs_in_substance_is_not(one, other):
    assert not covers(wording(one), wording(other))
    assert not covers(wording(other), wording(one))


def test_the_survivor_keeps_all_provenance_and_the_merge_can_be_undone(plain_kb, note):
    first, second = note(FIRST, tags=["studio"]), note(SECOND, tags=["chores"])
    assert plain_kb.upkeep.consolidate(1).merged == 0
    planned = plain_kb.upkeep.consolidate(dry_run=True)
    assert len(plain_kb.ls()) == 2
    assert plain_kb.upkeep.consolidate().pairs == planned.pairs
    assert [(pair.survivor, pair.merged) for pair in planned.pairs] == [(second, first)]
    [survivor] = plain_kb.ls()
    assert (survivor.merged, survivor.tags, survivor.observations) == ([first], ["chores", "studio"], 2)
    assert found(plain_kb, "kiln", tags="studio") == [SECOND]
    assert (plain_kb.describe(first).merged_into, plain_kb.upkeep.strength(second).uses) == (second, 1)
    assert plain_kb.upkeep.consolidate().merged == plain_kb.upkeep.prune(delete=True).deleted == 0

    plain_kb.upkeep.restore(first)
    assert (plain_kb.describe(second).tags, plain_kb.upkeep.strength(second).uses) == (["chores"], 0)
    assert (plain_kb.upkeep.consolidate().merged, len(plain_kb.ls())) == (0, 2)


def test_a_later_duplicate_takes_over_the_earlier_ones(plain_kb, note):
    earlier = [note(FIRST), note(SECOND)]
    plain_kb.upkeep.consolidate()
    note("The kiln is cleaned nightly")
    plain_kb.upkeep.consolidate()
    assert [source.merged for source in plain_kb.ls()] == [earlier]


def test_merged_facts_share_their_evidence(plain_kb, note):
    for statement, source in ((FIRST, "The rota says so"), (SECOND, "Wren says so")):
        plain_kb.remember(statement, evidence=note(source))
    plain_kb.upkeep.consolidate()
    assert [len(fact.evidence) for fact in plain_kb.facts()] == [2]


def test_folders_lifetimes_and_days_keep_texts_apart(plain_kb, note):
    note(FIRST, folder="a")
    note(SECOND, folder="b")
    note(FIRST)
    note(SECOND, ttl="1d")
    note("We shipped yesterday", at="2026-01-01")
    note("We shipped yesterday", at="2026-02-01")
    assert plain_kb.upkeep.consolidate(0).merged == 0


def test_the_more_trusted_survives_and_an_agent_merges_only_what_agents_wrote(plain_kb, note):
    note(FIRST, trust="user")
    users, agents = note(SECOND, trust="user"), note("The kiln is cleaned nightly")
    pairs = plain_kb.upkeep.consolidate(trust="agent").pairs
    assert [(pair.survivor, pair.merged) for pair in pairs] == [(users, agents)]


def test_erasing_a_survivor_erases_its_duplicates(plain_kb, note, data):
    first, second = note(FIRST), note(SECOND)
    plain_kb.upkeep.consolidate()
    assert plain_kb.forget(second, redact=True).also == [first]
    assert files_holding(data, "kiln") == []


def test_revising_a_survivor_frees_its_duplicates(plain_kb, note):
    _, second = note(FIRST), note(SECOND)
    plain_kb.upkeep.consolidate()
    plain_kb.update(second, "Ferries leave from the north pier")
    assert found(plain_kb, "kiln") == [FIRST]


def test_entities_merge_with_their_edges_and_stay_apart_once_split(plain_kb):
    def relate(subject, target):
        relation = {"subject": subject, "predicate": "uses", "object": target}
        plain_kb.remember(f"{subject} and {target}", relations=[relation])

    for subject in ("Telemetrycollector", "Telemetricolector", "Fernando Quill", "Fernanda Quill", "Node 18"):
        relate(subject, "Redis")
    relate("Node 20", "Redis")
    before = holding(plain_kb)
    planned = plain_kb.upkeep.consolidate(0.9, dry_run=True)
    assert holding(plain_kb) == before
    done = plain_kb.upkeep.consolidate(0.9)
    assert (done.pairs, done.merged, done.relations_fixed, done.relations_deduped) == (planned.pairs, 1, 1, 1)
    assert before - holding(plain_kb) == {"Telemetricolector uses Redis"}
    plain_kb.upkeep.restore(done.pairs[0].merged)
    assert (plain_kb.upkeep.consolidate(0.9).merged, holding(plain_kb)) == (0, before)


@pytest.mark.parametrize(
    "names",
    [
        ("accumulatedToAgentFiles", "accumulatedToNonAgentFiles"),
        ("content_hash", "contextHash"),
        ("cmd/strategy/clean.go", "cmd/strategy/cleanup.go"),
        ("setPushSessionsConfig()", "getPushSessionsConfig()"),
        ("TestResumeWithLocalLogs", "TestResumeWithoutLocalLogs"),
        ("ArchivedSession", "ArchivedSessions"),
        ("testutil", "textutil"),
        ("Microservices", "Macroservices"),
        ("Interpersonal", "Intrapersonal"),
        ("Investigation", "Investigating"),
    ],
)
def test_names_of_different_things_merge_neither_when_written_nor_in_upkeep(plain_kb, names):
    for name in names:
        relation = {"subject": name, "predicate": "uses", "object": "Redis"}
        plain_kb.remember(f"{name} and Redis", relations=[relation])
    assert plain_kb.upkeep.consolidate().merged == 0
    assert {f"{name} uses Redis" for name in names} <= holding(plain_kb)


def test_the_same_request_in_two_exchanges_stays_two(plain_kb):
    for number, answer in enumerate(["I tested the parser", "I tested the kiln"]):
        turns = [("user", "Please add a unit test covering that last change"), ("assistant", answer)]
        lines = (
            {
                "type": role,
                "uuid": f"{role}{number}",
                "sessionId": f"talk{number}",
                "message": {"content": text},
            }
            for role, text in turns
        )
        plain_kb.journal.mine("\n".join(map(json.dumps, lines)))
    assert len(plain_kb.ls(kind="message")) == 4
    assert plain_kb.upkeep.consolidate().merged == 0


def test_with_a_model_the_cosine_decides_duplicates_and_related_links(kb):
    texts = (FIRST, SECOND, "The kiln is not cleaned every night", "Our puppy adores long walks")
    *_, puppy = (kb.store(text).uri for text in texts)
    dog = kb.store("The dog loves going for a stroll").uri
    [pair] = kb.upkeep.consolidate().pairs
    assert (pair.merged_text, 0.92 < pair.score < 1) == (FIRST, True)
    assert [link.target for link in kb.upkeep.links(dog)] == [puppy]
