"""Packed postings and shortlists must give what a scan would. Their sizes are small here."""

import random

import pytest

from memex.search.bm25 import Lexicon, Matches, Scorer
from memex.search.request import make_scope
from memex.storage import filters
from memex.storage.records import passages
from memex.storage.search import postings
from tests.helpers import files_holding, found

WORDS = ["kiln", "glaze", "slip", "cone", "wheel", "bisque", "grog", "clay", "oxide", "shelf"]


@pytest.fixture
def kb(plain_kb, monkeypatch):
    monkeypatch.setattr(postings, "BLOCK", 64)
    monkeypatch.setattr(postings, "MIN_BATCH", 25)
    chance = random.Random(0)
    for batch in range(12):
        records = [
            {
                "text": " ".join(chance.choices(WORDS, range(1, 11), k=chance.randint(2, 12))) + f" lot{n}x",
                "uri": f"r{n}",
                "folder": "rare/corner" if n % 40 == 0 else "usual",
                "tags": ["Star/gold"] * (n % 30 == 0),
                "at": f"2024-{1 + batch:02}-{1 + n % 20:02}",
            }
            for n in range(20 * batch, 20 * batch + 19)
        ]
        plain_kb.import_records(records, wait=False)
    plain_kb.remember("The kiln needs clay", folder="rare", valid_from="2024-03-02")
    return plain_kb


def scanned(tx, terms):
    scorer, rows = (
        Scorer(Lexicon(tx), Lexicon(tx).weights(terms)),
        tx.rows("SELECT key, terms, length FROM passages"),
    )
    scores = {row["key"]: sum(scorer.by_term(row["terms"], row["length"]).values()) for row in rows}
    return {key: score for key, score in scores.items() if score}


def test_packed_and_loose_passages_score_as_a_scan_does_after_deletions(kb):
    for hit in kb.search("kiln", limit=15, kind="episode").results:
        kb.delete(hit.uri)
    with kb._context.db.read() as tx:
        assert postings.BLOCK < postings.packed_up_to(tx) < tx.value("SELECT max(key) FROM passages")
        assert postings.are_sound(tx)
        for terms in (["kiln"], ["clay", "grog", "kiln"], ["absent"]):
            scores, matches = scanned(tx, terms), Matches(tx, Lexicon(tx), terms)
            for count, among in ((7, None), (1000, None), (7, set(range(0, 300, 3)))):
                allowed = [score for key, score in scores.items() if among is None or key in among]
                best = [scores[key] for key in matches.best(count, among)]
                assert best == pytest.approx(sorted(allowed, reverse=True)[:count])
        assert Lexicon(tx).count("kiln") == len(scanned(tx, ["kiln"]))


@pytest.mark.parametrize(
    "chosen",
    [
        {"folder": "rare"},
        {"tags": ["star"]},
        {"kind": "fact"},
        {"source": ["r3", "r200"]},
        {"date_from": "2024-03-01", "date_to": "2024-03-05"},
        {"folder": "usual", "tags": ["star/gold"], "date_from": "2024-02-01"},
        {"as_of": "2024-01-04"},
    ],
    ids=str,
)
def test_a_narrow_filter_gets_its_best_however_far_down_they_lie(kb, chosen, monkeypatch):
    monkeypatch.setattr(passages, "_MAX_CHECKED", 1)
    monkeypatch.setattr(passages, "_MAX_GROWTH", 2)
    where = filters.where(make_scope(chosen))
    with kb._context.db.read() as tx:
        every = sorted(passages.owners(tx, filters.EVERYTHING), reverse=True)
        meeting = sorted(passages.owners(tx, where), reverse=True)

        def newest(count, among):
            return [key for key in every if among is None or key in among][:count]

        assert meeting
        assert set(passages.shortlist(tx, where) or every) >= set(meeting)
        assert list(passages.ScopedRanker(tx).best(newest, where, 3)) == meeting[:3]


def test_an_erased_word_leaves_no_posting(kb, data):
    kb.delete(kb.search("lot3x").results[0].uri)
    assert files_holding(data, "lot3x") == []


def test_doctor_mends_lost_postings(kb):
    before = found(kb, "kiln")
    with kb._context.db.write() as tx:
        tx.run("DELETE FROM postings WHERE term = 'kiln'")
    assert [each.name for each in kb.doctor(repair=True) if each.state == "repaired"] == ["Keyword index"]
    assert found(kb, "kiln") == before
