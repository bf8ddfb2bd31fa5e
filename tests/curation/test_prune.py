import pytest

import memex
from memex.api.upkeep import run_if_due
from memex.curation import pruning
from tests.helpers import files_holding, found, holding

AGES = 50 * 365


def test_what_is_weak_leaves_search_and_comes_back_as_it_was(plain_kb, note, wait):
    uri = note("Billing uses Redis")

    def state():
        stats = plain_kb.stats()
        recalled = "Redis" in plain_kb.journal.context("Does Billing use Redis?")
        return (
            found(plain_kb, "Redis"),
            holding(plain_kb),
            stats.total_entities,
            stats.total_episodes,
            recalled,
        )

    before = state()
    wait(AGES)
    planned = plain_kb.upkeep.prune(dry_run=True)
    assert plain_kb.stats().total_archived == 0
    done = plain_kb.upkeep.prune()
    assert done.archived == planned.archived
    assert sorted(change.type for change in done.archived) == ["entity", "entity", "episode", "relation"]
    assert "idle for" in done.archived[-1].reason
    assert state() == ([], set(), 0, 0, False)
    assert "archived" in plain_kb.search("Redis").reason
    assert "archived" in plain_kb.explain("Redis", uri).explanation.verdict
    assert plain_kb.read(uri).provenance.archived_at
    assert [change.uri for change in plain_kb.upkeep.archived()] == [uri]
    assert plain_kb.upkeep.prune().pruned == 0

    assert plain_kb.upkeep.restore(uri).restored == [uri]
    assert plain_kb.upkeep.prune().pruned == 0
    assert state() == before
    assert [event.action for event in plain_kb.history(uri).events] == ["store", "archive", "unarchive"]


def test_it_spares_documents_and_what_people_wrote_unless_that_expired(plain_kb, note, wait):
    note("Billing uses Redis", trust="user")
    note("The kiln is in the shed", trust="curated")
    plain_kb.ingest("A guide to glazes", title="Glazes", trust="agent")
    expiring = note("The gate code is in the drawer", trust="user", ttl="1d")
    wait(AGES)
    assert plain_kb.upkeep.prune(1, trust="agent").pruned == 0
    assert [change.uri for change in plain_kb.upkeep.prune(1).archived] == [expiring]
    plain_kb.restore(expiring)
    assert found(plain_kb, "gate code")


def test_imported_history_starts_fresh(plain_kb):
    plain_kb.import_records([{"text": "The kiln is in the shed", "at": "2001-01-01"}], trust="agent")
    assert plain_kb.upkeep.prune().pruned == 0


def test_the_last_evidence_of_a_live_fact_stays(plain_kb, note, wait):
    first, last = note("The kiln cracked in March"), note("A second firing failed")
    for evidence in (first, last):
        plain_kb.remember("Pottery is on hold", evidence=evidence)
    wait(AGES)
    report = plain_kb.upkeep.prune(delete=True)
    assert [change.uri for change in report.spared] == [last]
    assert [source.uri for source in plain_kb.ls()] == [last]


def test_a_replacement_stays_while_what_it_replaced_does(plain_kb, note, wait):
    old = note("Billing listens on port 80")
    wait(1)
    note("Billing now listens on port 8080")
    wait(AGES)
    plain_kb.read(old)
    plain_kb.upkeep.prune()
    assert "8080" in found(plain_kb, "Which port does Billing listen on?")[0]


def test_the_joint_weight_of_twins_saves_them(plain_kb, note):
    note("Billing uses Redis", folder="a")
    note("Billing uses Redis", folder="b")
    note("Search uses Kafka")
    assert [change.text for change in plain_kb.upkeep.prune(0.6).archived if change.type == "relation"] == [
        "Search uses Kafka"
    ]
    note("Search uses Kafka")
    assert "Search uses Kafka" in holding(plain_kb)


def test_being_listed_puts_pruning_off(plain_kb, note, wait):
    listed, _ = note("The kiln is in the shed"), note("Ferries leave from the north pier")
    wait(AGES)
    plain_kb.search("kiln")
    plain_kb.upkeep.prune()
    assert [source.uri for source in plain_kb.ls()] == [listed]


@pytest.mark.parametrize("how", ["store", "update", "promote", "cite"])
def test_what_is_taken_up_again_leaves_the_archive(plain_kb, note, wait, how):
    uri = note("The kiln is in the shed")
    wait(AGES)
    plain_kb.upkeep.prune()
    plain_kb.import_records([{"text": "The kiln is in the shed"}], trust="agent")
    assert not plain_kb.ls()
    {
        "store": lambda: note("The kiln is in the shed"),
        "update": lambda: plain_kb.update(uri, "The kiln is in the barn"),
        "promote": lambda: plain_kb.promote(uri),
        "cite": lambda: plain_kb.remember("We own a kiln", evidence=uri),
    }[how]()
    assert [source.uri for source in plain_kb.ls()] == [uri]


def test_what_is_used_while_prune_is_planning_stays(plain_kb, note, wait, monkeypatch):
    uri, apply = note("Billing uses Redis"), pruning._apply
    wait(AGES)
    monkeypatch.setattr(pruning, "_apply", lambda *given: plain_kb.read(uri) and apply(*given))
    assert plain_kb.upkeep.prune().pruned == 0


def test_delete_erases_the_archive_and_only_a_person_may(plain_kb, note, wait, data):
    note("Quillfeather uses Redis")
    plain_kb.remember("Quillfeather is retired", evidence=note("Quillfeather went dark"), trust="agent")
    note("The kiln is in the shed", trust="user")
    wait(AGES)
    with pytest.raises(memex.NotAllowedError):
        plain_kb.upkeep.prune(delete=True, trust="agent")
    assert plain_kb.upkeep.prune(delete=True, dry_run=True).deleted == 3
    assert plain_kb.upkeep.prune(delete=True).deleted == 3
    assert (files_holding(data, "Quillfeather"), len(plain_kb.ls())) == ([], 1)


@pytest.mark.parametrize("threshold", [-0.1, 1.5, float("nan"), "low", True])
def test_a_bad_threshold_is_refused(plain_kb, threshold):
    for operation in (plain_kb.upkeep.prune, plain_kb.upkeep.consolidate):
        with pytest.raises(memex.InvalidInputError, match="from 0 to 1"):
            operation(threshold)


def test_a_round_runs_once_in_each_interval_and_only_when_switched_on(plain_kb, note, wait, monkeypatch):
    note("The kiln is in the shed")
    wait(AGES)
    assert run_if_due(plain_kb._context) is None
    monkeypatch.setenv("MEMEX_UPKEEP_HOURS", "24")
    monkeypatch.setenv("MEMEX_PRUNE_THRESHOLD", "0.1")
    with memex.open() as one, memex.open() as other:
        pruned = run_if_due(one.kb()._context).pruned
        assert (pruned.pruned, pruned.threshold, run_if_due(other.kb()._context)) == (1, 0.1, None)
        wait(1)
        assert run_if_due(other.kb()._context).pruned.pruned == 0


def test_the_archive_and_merges_survive_an_export(plain_kb, note, wait, mx, tmp_path):
    pruned = note("Billing uses Redis")
    wait(AGES)
    merged, survivor = note("The kiln is cleaned every night"), note("The kiln gets cleaned each night")
    plain_kb.upkeep.run()
    plain_kb.export(tmp_path / "all.jsonl")
    copy = mx.create_kb("copy")
    copy.import_records(tmp_path / "all.jsonl")
    assert [(source.uri, source.merged) for source in copy.ls()] == [(survivor, [merged])]
    assert pruned in copy.upkeep.restore().restored
    assert holding(copy) == {"Billing uses Redis"}


def test_what_a_page_rests_on_is_not_erased_and_its_archiving_shows(plain_kb, note, wait):
    for text in ("Heron uses Redis.", "Heron is owned by Ada Wick.", "Heron ships on Fridays."):
        note(text)
    [item] = plain_kb.review.compact(kinds="page").items
    page = plain_kb.review.submit(item.id, content="# Heron\n\nHeron uses Redis [1].").uri
    wait(AGES)
    assert plain_kb.upkeep.prune(delete=True).deleted == 0
    assert [each.change for each in plain_kb.describe(page).citations] == ["archived"]


def test_consolidate_links_contradictions_once(kb):
    for text in ("The retry limit is 3", "The retry limit is not 3"):
        kb.store(text, at="2025-01-01", trust="agent")
    reports = [kb.upkeep.consolidate(dry_run=dry_run) for dry_run in (True, False, False)]
    assert [report.contradictions for report in reports] == [1, 1, 0]
