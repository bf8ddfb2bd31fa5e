import pytest

from tests.helpers import found, sql


@pytest.fixture(params=["on demand", "stored"])
def edges(request, plain_kb):
    """The links of one type at an address, before or after decay has stored them."""

    def at(uri, kind):
        if request.param == "stored":
            plain_kb.upkeep.decay()
        return {(link.origin, link.target) for link in plain_kb.upkeep.links(uri) if link.type == kind}

    return at


def test_a_memory_has_up_to_ten_related_ones(note, edges):
    apart = note("Ferries leave from the north pier")
    uris = [note(f"Glaze test tile {number} cracked in the kiln") for number in range(14)]
    assert (len(edges(uris[5], "related")), edges(apart, "related")) == (10, set())


def test_an_address_in_a_text_and_evidence_are_references(plain_kb, note, edges):
    target = note("Ferries leave from the north pier")
    origin, fact = (
        note(f"For the way there, see {target}."),
        plain_kb.remember("Go north", evidence=target).uri,
    )
    assert edges(target, "references") == {(origin, target), (fact, target)}


def test_a_replacement_supersedes_until_that_is_undone(plain_kb, note, edges):
    old, new = note("Billing listens on port 80"), note("Billing now listens on port 8080")
    assert edges(old, "supersedes") == edges(new, "supersedes") == {(new, old)}
    plain_kb.restore(old)
    assert edges(old, "supersedes") == set()
    fact = plain_kb.remember("Billing is gone", supersedes=new).uri
    assert edges(fact, "supersedes") == {(fact, new)}


def test_records_that_share_a_rare_name_co_occur(note, edges):
    one, other = note("Wren works on Atlas"), note("Atlas uses Kafka")
    assert edges(one, "co_occurs") == {(one, other)}


def test_turns_follow_each_other_and_are_part_of_their_diary(plain_kb, edges):
    plain_kb.import_records({"text": text, "speaker": "Wren", "thread": "t", "uri": text} for text in "abc")
    a, b, c = (plain_kb.describe(uri).uri for uri in "abc")
    diary = plain_kb.journal.write_diary("t", summary="Letters").uri
    assert edges(b, "temporal_before") == {(a, b), (b, c)}
    assert edges(diary, "episodic_part_of") == {(turn, diary) for turn in (a, b, c)}


def test_a_cause_leads_to_its_effect_and_an_error_to_its_fix(note, edges):
    cause, effect = note("The disk filled up overnight"), note("We lost orders because the disk filled up.")
    error, fix = note("ImportError: no module named yaml"), note("Fixed the yaml ImportError by adding it")
    step, captured = (
        note("Ran `npm install leftpad`"),
        note("`npm test` failed\nFixed by: `npm install leftpad`"),
    )
    assert edges(cause, "causal_leads_to") == {(cause, effect)}
    assert edges(fix, "causal_leads_to") == {(error, fix)}
    assert edges(step, "causal_leads_to") == {(captured, step)}


def test_links_go_with_a_forgotten_or_revised_text(plain_kb, note, data):
    one, two, _ = (note(f"Glaze test tile {number} cracked") for number in range(3))
    plain_kb.upkeep.decay()
    plain_kb.forget(one)
    plain_kb.update(two, "Ferries leave from the north pier")
    assert sql(data / "kb" / "default.db", "SELECT * FROM links") == []


@pytest.mark.parametrize("options", [{}, {"mode": "keyword"}, {"profile": "rrf"}])
def test_activation_fades_along_links_and_keeps_to_the_filters(plain_kb, note, options):
    third = note("Bring exact change", folder="trip")
    second = note(f"Ferries leave early; {third}", folder="trip")
    hidden = note("A private remark", folder="other")
    first = note(f"Island picnic plan: {second} {hidden}", folder="trip")
    assert len(found(plain_kb, "island picnic", folder="trip", **options)) == 1
    hits = plain_kb.search("island picnic", folder="trip", expand_graph=True, explain=True, **options).results
    assert [hit.uri for hit in hits] == [first, second, third]
    assert hits[2].why.adjustments["link:references"] == pytest.approx(hits[2].score, abs=0.02)
