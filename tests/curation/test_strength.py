import math

import pytest

from tests.helpers import found


def test_time_halves_it_and_uses_slow_that(plain_kb, note, wait):
    idle, used = note("The kiln is in the shed"), note("Ferries leave from the north pier")
    plain_kb.read(used)
    wait(60)
    assert plain_kb.upkeep.strength(idle).value == pytest.approx(0.5, abs=1e-3)
    assert plain_kb.upkeep.strength(used).value == pytest.approx(2 ** (-1 / (1 + math.log(2))), abs=1e-3)


def test_reads_repeats_citations_and_injections_are_uses_but_searches_are_not(plain_kb, note):
    uri = note("The kiln thermostat sticks in winter")
    uses = []
    for action in (
        lambda: plain_kb.search("kiln thermostat"),
        lambda: plain_kb.read(uri),
        lambda: note("The kiln thermostat sticks in winter"),
        lambda: plain_kb.remember("Pottery is seasonal", evidence=uri),
        lambda: plain_kb.journal.context("why does the kiln thermostat stick?"),
    ):
        action()
        uses.append(plain_kb.upkeep.strength(uri).uses)
    assert uses == [0, 1, 2, 3, 4]


def test_decay_does_not_compound_and_its_dry_run_stores_nothing(plain_kb, note, wait):
    uri, _ = note("Build 41 took 90 s"), note("Build 42 took 95 s")
    wait(30)
    before = plain_kb.upkeep.strength(uri)
    assert plain_kb.upkeep.decay(dry_run=True).updated == 2
    assert (plain_kb.upkeep.strength(uri), plain_kb.stats().last_decay_run) == (before, None)
    assert plain_kb.upkeep.decay().updated == 2
    once, again = plain_kb.upkeep.strength(uri), plain_kb.upkeep.decay()
    assert (again.updated, again.linked, plain_kb.upkeep.strength(uri)) == (0, 0, once)
    assert plain_kb.stats().last_decay_run


def test_a_newer_or_more_used_likeness_interferes(plain_kb, note):
    old, new = note("Build 41 took 90 s"), note("Build 42 took 95 s")
    apart = note("Ferries leave from the north pier")

    def factors():
        plain_kb.upkeep.decay()
        return [plain_kb.upkeep.strength(uri).interference for uri in (old, new, apart)]

    assert factors() == [0.3, 1, 1]
    plain_kb.read(old)
    assert factors() == [0.65, 0.65, 1]


def test_a_trace_matures_when_it_is_needed_again_and_then_fades_more_slowly(plain_kb, note, wait):
    crammed, spaced = note("The kiln is in the shed"), note("Ferries leave from the north pier")
    plain_kb.read(crammed)
    wait(8)
    plain_kb.read(spaced)
    trace, memory = map(plain_kb.upkeep.strength, (crammed, spaced))
    assert (trace.stage, memory.stage) == ("trace", "memory")
    assert memory.half_life_days == pytest.approx(3 * trace.half_life_days, abs=0.5)


def test_a_schema_stands_for_its_cluster_and_outlives_it(plain_kb, note, wait):
    uris = []
    for number in range(6):
        uris.append(note(f"Nightly backup {number} took {number + 20} minutes"))
        wait(3)
    assert plain_kb.upkeep.decay().stages["schema"] == 1
    wait(400)
    plain_kb.upkeep.prune()
    assert [source.uri for source in plain_kb.ls()] == uris[-1:]
    cited = {link.origin for link in plain_kb.upkeep.links(uris[-1]) if link.type == "semantic_instance_of"}
    assert cited == set(uris[:-1])


def test_salience_strengthens_and_a_burst_weakens(plain_kb, note, wait):
    salient = [
        note("We decided on tabs"),
        note("`make` failed with: no rule\nFixed by: editing Makefile"),
        plain_kb.feedback.record("Too wordy", correction="Be brief", trust="agent").uri,
    ]
    novel = note("Ferries leave from the north pier")
    burst = [note(f"Ran lint on {part}") for part in "abcdefghij"]
    plain_kb.upkeep.decay()
    wait(100)
    strength = plain_kb.upkeep.strength
    assert [strength(uri).dopamine for uri in (*salient, novel, burst[3])] == [1, 1, 1, 0.4, 0]
    assert strength(burst[3]).gating == 0.5
    assert strength(salient[0]).value > strength(novel).value > strength(burst[3]).value


def test_relations_and_entities_have_the_strength_of_their_evidence(plain_kb, note, wait):
    note("Billing uses Redis")
    [relation], entity = plain_kb.graph.relations(), plain_kb.graph.entity("Redis")
    wait(60)
    assert plain_kb.upkeep.strength(entity.uri).value == pytest.approx(0.5, abs=1e-3)
    assert plain_kb.read(relation.uri).strength.value == pytest.approx(0.25, abs=1e-3)
    assert plain_kb.upkeep.strength(entity.uri).value == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("profile", ["default", "blend", "recency"])
def test_strength_breaks_a_tie(plain_kb, note, wait, profile):
    older, _ = note("kiln shelf one", folder="a"), note("kiln shelf one", folder="b")
    wait(40)
    plain_kb.read(older)
    assert plain_kb.search("kiln shelf", profile=profile).results[0].uri == older


def test_only_the_ageing_profiles_let_strength_outweigh_relevance(plain_kb, note, wait):
    note("Kiln glaze recipe")
    wait(200)
    note("The kiln glaze recipe is on a shelf by the door")
    assert found(plain_kb, "kiln glaze recipe")[0] == "Kiln glaze recipe"
    assert found(plain_kb, "kiln glaze recipe", profile="recency")[0] != "Kiln glaze recipe"


def test_the_same_sentence_about_another_name_does_not_interfere(plain_kb, note):
    first, _ = (
        note(f"The yearly support contract with {name} ends in week 12") for name in ("Quill", "Tarn")
    )
    plain_kb.upkeep.decay()
    assert plain_kb.upkeep.strength(first).interference == 1


def test_sentences_without_spaces_are_not_alike_for_holding_a_number(plain_kb, note):
    uris = [note(text) for text in ("我们在3月买了新窑", "会议改到5点开始", "釉薬は2袋だけ残っています")]
    plain_kb.upkeep.decay()
    assert [plain_kb.upkeep.strength(uri).interference for uri in uris] == [1, 1, 1]
