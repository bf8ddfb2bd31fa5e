import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import memex
from memex.domain import settings
from memex.models.cache import ModelCache
from memex.models.onnx.runtime import Reranker
from memex.search.ranking import Candidate, Match
from memex.search.signals.contrast import Contrast
from tests.helpers import run_json

ANSWER, RIVAL = "Gull Point has 412 inhabitants in winter.", "People in Gull Point live on fishing."
QUERY = "How many people live in Gull Point?"


def test_the_cross_encoder_tells_an_answer_from_shared_words_whatever_is_read_beside_it(mx):
    mx.pull_model("reranker")
    reranker = ModelCache(settings.load()).reranker()
    answer, rival, unrelated = reranker.score(QUERY, [ANSWER, RIVAL, "word " * 2000])
    assert answer > rival > 0 > unrelated
    assert reranker.score(QUERY, [ANSWER]) == pytest.approx([answer], abs=0.05)


def test_precise_adds_the_cross_encoder_and_keeps_the_floor(kb):
    kb.import_records([{"text": ANSWER}, {"text": RIVAL}])
    result = kb.search(QUERY, profile="precise", explain=True)
    gains = {hit.content: hit.why.adjustments.get("reread", 0) for hit in result.results}
    assert (gains[ANSWER] > gains[RIVAL], result.degraded) == (True, False)
    assert result.explanation.channels[-1].name == "reranker"
    assert "reread" not in kb.search(QUERY, explain=True).results[0].why.adjustments
    assert kb.search("lentil soup recipe", profile="precise").results == []


def test_precise_answers_and_says_so_when_the_reranker_cannot_be_had(kb, request, tmp_path):
    kb.store(ANSWER)
    [embedder] = Path(os.environ["MEMEX_MODELS"]).glob("granite*.v3")
    request.getfixturevalue("offline")
    (tmp_path / "no-models").mkdir()
    (tmp_path / "no-models" / embedder.name).symlink_to(embedder)
    result = run_json("search", QUERY, "--profile", "precise")
    assert (result["results"][0]["content"], result["degraded"]) == (ANSWER, True)
    assert "not reranked" in result["reason"]


@pytest.fixture
def read(monkeypatch):
    """The texts that the cross-encoder is given. It favours those that hold a digit."""
    texts = []

    def score(_self, _query, passages):
        texts.extend(passages)
        return [5.0 if any(map(str.isdigit, passage)) else -5.0 for passage in passages]

    monkeypatch.setattr(Reranker, "score", score)
    return texts


def turns(*said, thread="dock"):
    return [{"speaker": who, "text": text, "thread": thread, "at": "2026-03-02"} for who, text in said]


def test_a_person_is_read_by_name_and_after_the_question_that_they_answer(kb, read):
    asked, reply = (
        "Lovely day. How many seals have you rescued? Do tell.",
        "I’ve got 3 in my pool, and I'm glad.",
    )
    kb.import_records(
        turns(("Wren", asked), ("Heron", reply)) + turns(("user", "I saw my seals."), thread="chat")
    )
    hit = kb.search("How many seals has Heron rescued?", profile="precise", explain=True).results[0]
    assert (
        "How many seals have you rescued? Heron: Heron has got 3 in Heron's pool, and Heron is glad." in read
    )
    assert "user: I saw my seals." in read
    assert hit.content == reply
    assert {"reread_turn", "shortlisted"} <= hit.why.adjustments.keys()
    parts = [*(channel.contribution for channel in hit.why.channels.values()), *hit.why.adjustments.values()]
    assert sum(parts) == pytest.approx(hit.score, abs=1e-3)


def test_a_long_turn_is_read_where_it_matches_and_a_document_whole(kb, read):
    filler = "The tide came in and went out again. " * 10
    kb.import_records([*turns(("assistant", f"{filler}{ANSWER} {filler}")), {"text": filler + RIVAL}])
    kb.search(QUERY, profile="precise")
    turn, document = sorted(read, key=len)
    assert (ANSWER in turn, len(turn) < len(filler), document) == (True, True, filler + RIVAL)


@pytest.mark.parametrize(("more", "count"), [({}, 30), ({"speaker": "Wren", "thread": "dock"}, 36)])
def test_more_turns_are_read_than_documents(kb, read, more, count):
    kb.import_records([{"text": f"Gull Point has {number} people.", **more} for number in range(45)])
    assert len(kb.search(QUERY, profile="precise").results) == 10
    assert len(read) == count


def test_a_reread_turn_does_not_bury_a_document_that_answers_better(kb):
    kb.import_records([{"text": ANSWER, "kind": "doc"}, *turns(("user", "Is Gull Point a nice place?"))])
    assert kb.search(QUERY, profile="precise").results[0].content == ANSWER


def test_contrast_discounts_what_many_turns_share_with_the_query():
    greeting, subject = np.eye(2, 64)
    rows = np.random.default_rng(0).normal(0, 0.05, (41, 64))
    rows[:20] += greeting
    rows[40] += subject
    query = greeting + 0.6 * subject
    found = [
        Candidate(SimpleNamespace(key=key, place=key + 1), {"semantic": Match(cosine, cosine / 2)})
        for key, cosine in enumerate(rows @ query)
    ]
    best = max(turn.strength("semantic") for turn in found)
    assert found[40].strength("semantic") < best
    Contrast(SimpleNamespace(query=query, vectors_of=lambda keys: (keys, rows[keys])), found).score(found)
    assert found[40].strength("semantic") == pytest.approx(best)
    assert max(turn.strength("semantic") for turn in found[:40]) < best / 2


def test_the_reranker_is_no_embedder(mx):
    with pytest.raises(memex.InvalidInputError, match="profile precise"):
        mx.create_kb("other", model="reranker")
