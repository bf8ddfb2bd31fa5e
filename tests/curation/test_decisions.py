import pytest

import memex
from tests.helpers import found, holding

OLD, NEW = "The mascot was designed by Pip.", "The mascot was designed by Bramble."
MANUAL = " ".join(f"Step {number} of the manual tightens bolt {number * 7}." for number in range(30))


def item(kb, kind):
    [only] = kb.review.compact(kinds=kind).items
    return only


@pytest.mark.parametrize("as_facts", [False, True])
@pytest.mark.parametrize(("answer", "stays"), [({"accept": True}, OLD), ({"keep": "1"}, NEW)])
def test_a_conflict_is_settled_and_can_be_reopened(kb, as_facts, answer, stays):
    for text, at, trust in ((OLD, "2024-01-01", "user"), (NEW, "2024-06-01", "agent")):
        kb.remember(text, valid_from=at, trust=trust) if as_facts else kb.store(text, at=at, trust=trust)
    conflict = item(kb, "conflict")
    assert conflict.payload.because == "it has the higher trust"
    assert kb.review.submit(conflict.id, dry_run=True, **answer).diff.startswith("-The mascot")
    assert len(found(kb, "mascot")) == 2
    done = kb.review.submit(conflict.id, **answer)
    assert (found(kb, "mascot"), kb.review.compact(kinds="conflict").items) == ([stays], [])
    assert kb.review.factcheck(stays).verdict == "verified"
    assert kb.review.submit(conflict.id, **answer).action == "unchanged"
    kb.restore(done.retired)
    assert sorted(found(kb, "mascot")) == [NEW, OLD]


def test_both_can_be_let_stand(kb):
    kb.import_records({"text": text, "at": "2024-01-01"} for text in (OLD, NEW))
    assert kb.review.factcheck(OLD).verdict == "uncertain"
    kb.review.submit(item(kb, "conflict").id, keep="both")
    assert kb.review.factcheck(OLD).verdict == "verified"
    assert [problem for problem in kb.review.lint() if problem.kind == "contradiction"] == []
    assert [hit.conflicts for hit in kb.search("mascot").results] == [[], []]


def test_trust_comes_first_and_an_agent_cannot_overrule_the_user(plain_kb):
    plain_kb.store("Ada lives in Ghent.", at="2024-01-01")
    plain_kb.store("Ada lives in Porto.", at="2024-06-01", trust="agent")
    conflict = item(plain_kb, "conflict")
    assert conflict.payload.advice == conflict.payload.records[1].uri
    for keep in ("1", "both"):
        with pytest.raises(memex.NotAllowedError):
            plain_kb.review.submit(conflict.id, keep=keep, trust="agent")
    plain_kb.review.submit(conflict.id, accept=True, trust="agent")
    assert holding(plain_kb) == {"Ada lives in Ghent"}
    assert plain_kb.review.compact(kinds="conflict").items == []


@pytest.mark.parametrize(("accept", "left"), [(True, 1), (False, 2)])
def test_similar_names(plain_kb, accept, left):
    plain_kb.store("Fernando Lund works on Heron.")
    plain_kb.store("Fernanda Lund works on Heron.")
    plain_kb.review.submit(item(plain_kb, "merge").id, accept=accept)
    assert (len(plain_kb.graph.entities("Lund")), plain_kb.review.compact(kinds="merge").items) == (left, [])


def test_copies_of_a_document(plain_kb):
    first = plain_kb.ingest(MANUAL, uri="a").uri
    plain_kb.ingest(MANUAL + " That is all.", uri="b")
    plain_kb.ingest(MANUAL[:300] + " Then paint it all green and leave it to dry. " * 9, uri="c")
    done = plain_kb.review.submit(item(plain_kb, "duplicate").id, keep=first)
    assert {each.source_uri for each in plain_kb.ls()} == {"a", "c"}
    plain_kb.restore(done.retired)
    plain_kb.review.submit(item(plain_kb, "duplicate").id, keep="both")
    assert (len(plain_kb.ls()), plain_kb.review.compact(kinds="duplicate").items) == (3, [])


def test_lint_asks_only_for_pages_about_what_is_described_and_has_no_note(plain_kb, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "birds.md").write_text("---\naliases: [Project Heron]\n---\nThey wade.")
    for tool in ("Redis", "Kafka", "Vim"):
        (notes / f"{tool}.md").write_text(f"Open `{tool}/main.md` in Settings, and press Enter in Settings.")
        plain_kb.store(f"Heron uses {tool}. Osprey uses {tool}.")
    plain_kb.vaults.add(notes)
    assert [found.text for found in plain_kb.review.lint()] == ["Osprey"]
    assert plain_kb.review.compact(kinds="page").items[0].subject == "Osprey"


def test_lint_suggests_only_a_few_pages_and_orphans(plain_kb):
    records = [
        {"text": f"Project P{n} uses {tool}."} for n in range(12) for tool in ("Redis", "Kafka", "Vim")
    ]
    plain_kb.import_records(records)
    plain_kb.remember("it was a fine day", about=[f"Room {n}" for n in range(12)])
    assert [found.kind for found in plain_kb.review.lint()] == ["missing_page"] * 10 + ["orphan_entity"] * 10


def test_lint_lists_expired_facts_and_orphans(plain_kb):
    plain_kb.remember("the gate is locked", valid_to="2021-01-01")
    plain_kb.remember("it was a fine day", about=["Dunwick"])
    plain_kb.store("Billing uses Redis. See `db/schema.sql` for `height_mm`.")
    assert [(each.kind, each.text) for each in plain_kb.review.lint()] == [
        ("expired_fact", "the gate is locked (until 2021-01-01)"),
        ("orphan_entity", "Dunwick"),
    ]
    assert plain_kb.review.lint(folder="elsewhere") == []
