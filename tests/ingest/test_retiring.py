import pytest

import memex
from tests.helpers import files_holding, found, sql


def test_a_forgotten_memory_leaves_search_vectors_and_the_facts_that_rested_only_on_it(kb, data):
    gone, other = kb.store("The mechanic fixed the car's brakes", at="2020-01-01"), kb.store("A receipt")
    only = kb.remember("The car is safe", evidence=gone.uri)
    for evidence in (gone.uri, other.uri):
        kb.remember("The garage was paid", evidence=evidence)
    kb.remember("The garage is in town")
    kb.remember("The garage is in town", evidence=gone.uri)

    assert kb.forget(gone.uri, reason="wrong car").also == [only.uri]
    assert {fact.statement for fact in kb.facts(history=True)} == {
        "The garage was paid",
        "The garage is in town",
    }
    for options in ({}, {"as_of": "2021-01-01"}, {"mode": "semantic"}):
        assert not any("brakes" in text for text in found(kb, "mechanic brakes", **options))
    assert sql(data / "kb" / "default.db", "SELECT count(vector) FROM vectors") == [(3,)]


def test_its_address_still_answers_and_its_history_stays(plain_kb):
    uri = plain_kb.store("Old news").uri
    passage = plain_kb.search("news").results[0].passage_uri
    plain_kb.forget(uri, reason="stale")
    for address in (uri, passage):
        reading = plain_kb.read(address)
        assert (reading.content, reading.provenance.preview, reading.provenance.forgotten.reason) == (
            "",
            "",
            "stale",
        )
    assert plain_kb.history(uri).revisions[0].content == "Old news"
    with pytest.raises(memex.InvalidInputError, match="forgotten"):
        plain_kb.update(uri, "New news")


@pytest.mark.parametrize("redact", [False, True])
def test_an_import_does_not_bring_it_back_but_a_store_does(plain_kb, redact):
    plain_kb.forget(plain_kb.store("Old news").uri, redact=redact)
    report = plain_kb.import_records([{"text": "Old news"}])
    assert (report.added, len(report.skipped), found(plain_kb, "news")) == (0, 1, [])
    assert not plain_kb.store("Old news").unchanged
    assert found(plain_kb, "news") == ["Old news"]


@pytest.mark.parametrize(
    "erase",
    [lambda kb, uri: kb.forget(uri, redact=True), lambda kb, uri: kb.delete(uri)],
    ids=["redact", "delete"],
)
def test_erased_text_is_in_no_file_even_while_another_connection_is_open(kb, data, erase):
    kb.import_records(({"text": f"Filler {n} about zebras"} for n in range(600)), wait=False)
    labels = dict.fromkeys(("uri", "title", "context", "library", "version"), "zebrawood")
    doc = kb.ingest(
        "The safe is behind the zebrawood panel. " * 200,
        tags=["zebrawood"],
        metadata={"a": "zebrawood"},
        wait=False,
        **labels,
    )
    kb.update(doc.uri, "Still zebrawood", wait=False)
    kb.remember("The panel is zebrawood", evidence=doc.uri, about=["zebrawood"])
    with memex.open() as other:
        assert found(other.kb(), "zebrawood")
        kb.forget(doc.uri, reason="mentions zebrawood")
        assert files_holding(data, "zebrawood")
        erase(kb, doc.uri)
        assert files_holding(data, "zebrawood") == []
        assert found(other.kb(), "filler 77", mode="keyword")[0] == "Filler 77 about zebras"


def test_only_a_person_erases(plain_kb):
    uri = plain_kb.store("An agent's memory", trust="agent").uri
    with pytest.raises(memex.NotAllowedError):
        plain_kb.forget(uri, redact=True, trust="agent")


def test_an_agent_cannot_remove_a_users_fact_through_its_evidence(plain_kb):
    evidence = plain_kb.store("Heard in a meeting", trust="agent")
    plain_kb.remember("The launch is in May", evidence=evidence.uri)
    assert plain_kb.forget(evidence.uri, trust="agent").also == []
    assert found(plain_kb, "launch") == ["The launch is in May"]


def test_a_deleted_record_has_no_address_and_can_be_imported_again(plain_kb):
    uri = plain_kb.store("Old news").uri
    plain_kb.delete(uri)
    with pytest.raises(memex.NotFoundError):
        plain_kb.read(uri)
    assert plain_kb.import_records([{"text": "Old news"}]).added == 1


def test_erasing_a_hit_erases_the_memory_and_the_fact_that_it_stood_for(plain_kb, data):
    plain_kb.store("The door code is zebrafish")
    plain_kb.remember("The door code is zebrafish")
    [hit] = plain_kb.search("door code").results
    assert len(plain_kb.forget(hit.uri, redact=True).also) == 1
    assert files_holding(data, "zebrafish") == []


def test_a_conversation_is_forgotten_by_its_thread(plain_kb, data):
    stored = plain_kb.ingest("Otter: Hi all\nHeron: The code is narwhal", kind="conversation")
    plain_kb.forget(stored.thread, redact=True)
    assert (plain_kb.ls(), files_holding(data, "narwhal")) == ([], [])


@pytest.mark.parametrize("erase", [lambda kb, uri: kb.forget(uri, redact=True), memex.KnowledgeBase.delete])
def test_erasing_reaches_the_repeats_that_were_forgotten_before(plain_kb, data, erase):
    text = "The door code is zebrafish"
    first, other = plain_kb.store(text, at="2026-01-01"), plain_kb.store("The gate code is plum")
    plain_kb.remember(text)
    for each in (first, other):
        plain_kb.forget(each.uri, reason="no more zebrafish" * (each is first))
    erase(plain_kb, plain_kb.store(text).uri)
    assert files_holding(data, "zebrafish") == []
    assert plain_kb.history(other.uri).revisions[0].content == "The gate code is plum"
    assert plain_kb.import_records([{"text": text, "at": "2026-01-01"}]).added == 0
