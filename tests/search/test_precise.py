import os
from pathlib import Path

import pytest

import memex
from memex.domain import settings
from memex.models.cache import ModelCache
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


def test_the_reranker_is_no_embedder(mx):
    with pytest.raises(memex.InvalidInputError, match="profile precise"):
        mx.create_kb("other", model="reranker")
