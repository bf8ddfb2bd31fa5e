"""Languages other than English, with the default model. The texts in languages.jsonl are model-written."""

import json
import shutil
from pathlib import Path

import pytest

import memex
from memex.frontends.cli import app
from memex.text.foreign import foreign_script
from memex.text.terms import index_terms
from tests.helpers import found, sql
from tests.hooks.editor import Session, repository
from tests.released.sample import HERE


def read(name):
    return list(map(json.loads, Path(__file__).with_name(name).read_text("utf-8").splitlines()))


WRITTEN, ENGLISH = read("languages.jsonl"), [row for row in read("paraphrases.jsonl") if row["memory"]]
LANGUAGES = sorted({row["language"] for row in WRITTEN})


def store_ten(kb, language, others=()):
    """Returns the ten memories by their questions, and questions on other subjects."""
    rows = [row for row in WRITTEN if row["language"] == language]
    kb.import_records({"text": row["memory"]} for row in [*rows[:10], *others])
    return {row["question"]: row["memory"] for row in rows[:10]}, [row["question"] for row in rows[10:]]


def assert_tells_apart(answer, related, unrelated):
    assert len([question for question, memory in related.items() if memory not in answer(question)]) <= 1
    assert len([question for question in unrelated if answer(question)]) <= 1


@pytest.mark.parametrize("language", LANGUAGES)
def test_ten_memories_answer_their_questions_and_no_others(plain_kb, language):
    assert_tells_apart(lambda question: found(plain_kb, question, limit=1), *store_ten(plain_kb, language))


@pytest.mark.parametrize(
    "language", [pytest.param(own, marks=[pytest.mark.long] * (own != "el")) for own in LANGUAGES]
)
def test_the_english_model_adds_no_noise_and_english_is_still_found_by_meaning(kb, language):
    assert_tells_apart(lambda question: found(kb, question, limit=1), *store_ten(kb, language, ENGLISH[:3]))
    assert found(kb, ENGLISH[0]["question"])[0] == ENGLISH[0]["memory"]


@pytest.mark.large_models
def test_the_multilingual_model_finds_by_meaning_and_adds_no_noise(mx):
    mx.pull_model("multilingual")
    kb = mx.create_kb("many", model="multilingual")
    related, unrelated = store_ten(kb, "fr")
    assert_tells_apart(lambda question: found(kb, question, limit=1), related, unrelated)
    assert "pneus" in found(kb, "Quand remplacer les roues de l'automobile ?")[0]
    assert kb.status().hint is None


@pytest.mark.parametrize("language", ["es", "th"])
def test_hooks_speak_only_on_the_subject(plain_kb, tmp_path, language):
    project = repository(tmp_path / "kiln")
    assert_tells_apart(lambda prompt: Session(project).prompt(prompt), *store_ten(plain_kb, language))


@pytest.mark.parametrize("language", ["ko"])
def test_earlier_conversations_come_back_only_on_their_subject(plain_kb, tmp_path, language):
    project, rows = repository(tmp_path / "kiln"), [row for row in WRITTEN if row["language"] == language]
    for first, second in zip(rows[:5], rows[5:10], strict=True):
        earlier = Session(project)
        for row in (first, second):
            earlier.prompt(row["question"])
            earlier.answer(row["memory"])
    talk = Session(project)
    for row in rows[10:]:
        assert talk.prompt(row["question"]) == ""
        talk.answer(row["memory"] or "OK")
    assert rows[2]["memory"] in Session(project).prompt(rows[2]["memory"][:-6])


def test_a_word_that_every_passage_has_is_found_in_another_form(plain_kb):
    memories = {f"Резервные копии базы лежат на сервере номер {number}" for number in range(3)}
    plain_kb.import_records({"text": text} for text in memories)
    assert set(found(plain_kb, "сервер")) == memories
    assert found(plain_kb, "из-за какого-то пустяка") == []


@pytest.mark.parametrize(
    ("text", "script"),
    [
        ("Die Sicherung läuft jede Nacht auf dem Server", "latin"),
        ("De vergadering is verplaatst naar donderdag", "latin"),
        ("Mkutano umehamishwa hadi Alhamisi asubuhi", "latin"),
        ("把 UserService 的 timeout 改成三十秒", "cjk"),
        ("הפגישה נדחתה ליום חמישי", "hebrew"),
        ("teh databse migraton faild agian", None),
        ("postgres pool timeout", None),
        ("redis", None),
        ("We met Zoë Müller and Đặng Thị Hương at the café in São Paulo", None),
        ("ERR_CONN_RESET v2.3.1 src/apps/web/x.ts getUserById", None),
        ("def load(cfg): return os.environ.get(cfg.var) or None", None),
        ("The sign on the door of the shop says Привет", None),
        ("p95 is 40 μs, and λ is 0.5 🎉🎉", None),
        ("", None),
    ],
)
def test_which_texts_are_foreign(text, script):
    assert foreign_script(text) == script


JOINED = {
    "architecture": "Le schéma de l'architecture est prêt",
    "d'architecture": "Le schéma de l'architecture est prêt",
    "utente": "La chiave dell’utente sta nel cassetto",
    "Brien": "This is O'Brien's desk",
    "O'Brien": "This is O'Brien's desk",
    "Türkiye": "Türkiye'nin haritası duvarda asılı",
    "Ankara'da": "The summit was held in Ankara",
}


def test_words_joined_by_an_apostrophe_are_found(plain_kb):
    plain_kb.import_records({"text": text} for text in JOINED.values())
    assert {query: found(plain_kb, query, mode="keyword")[0] for query in JOINED} == JOINED


def test_an_english_contraction_is_one_word():
    assert index_terms("We don't think they'll win") == ("we don't think they'll win", 5)


@pytest.mark.sqlite_only("is about the files")
def test_what_format_1_stored_gets_the_new_terms(data, no_model):
    shutil.unpack_archive(HERE / "format-1/folder.zip", data)
    text, terms = "Il faut relancer l’ordonnanceur chaque nuit", "il faut relanc l''ordonnanceur chaqu nuit"
    sql(
        data / "kb/default.db",
        f"UPDATE passages SET text = '{text}', terms = '{terms}' WHERE text = 'Did the clay arrive?';"
        " INSERT INTO passage_index (passage_index) VALUES ('rebuild')",
    )
    with memex.open() as mx:
        for query in ("ordonnanceur", "Quand relance-t-on les ordonnanceurs ?"):
            assert found(mx.kb(), query, limit=1) == [text]
        assert [check.state for check in mx.kb().doctor() if check.name == "Keyword index"] == ["ok"]


@pytest.mark.parametrize(
    ("variables", "model"),
    [
        ({"LANG": "de_DE.UTF-8"}, "multilingual"),
        ({"LANG": "en_US.UTF-8", "LANGUAGE": "ja:en"}, "multilingual"),
        ({"LANG": "de_DE.UTF-8", "LC_MESSAGES": "en_GB.UTF-8"}, "granite-small-r2"),
        ({"LANG": "de_DE.UTF-8", "LC_ALL": "C.UTF-8"}, "granite-small-r2"),
        ({"LANG": "de_DE.UTF-8", "MEMEX_MODEL": "granite-small-r2"}, "granite-small-r2"),
    ],
)
def test_init_chooses_the_model_by_the_locale(cli, monkeypatch, variables, model):
    for name in ("LANGUAGE", "LC_ALL", "LC_MESSAGES"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    cli("init", "--editor", "cursor")
    assert cli("status", "--json")["model"] == model


def test_init_leaves_the_model_of_a_knowledge_base_in_use(cli, monkeypatch):
    monkeypatch.setenv("LANGUAGE", "de")
    cli("store", "The kiln cools overnight")
    cli("init", "--editor", "cursor")
    assert cli("status", "--json")["model"] == "granite-small-r2"


def test_the_multilingual_model_is_offered_once_much_is_foreign(kb, tmp_path, capsys):
    offer = "(480 MB download), run: memex model use multilingual"
    kb.import_records({"text": row["memory"]} for row in [*ENGLISH[:2], *WRITTEN[:2]])
    assert kb.status().hint is None
    (file := tmp_path / "more.jsonl").write_text(json.dumps({"text": WRITTEN[2]["memory"]}))
    with pytest.raises(SystemExit):
        app.run(["import", str(file)])
    assert offer in capsys.readouterr().err
    assert offer in kb.status().hint
    assert [check.state for check in kb.doctor() if offer in check.detail] == ["note"]


def test_the_english_model_does_not_link_unrelated_foreign_memories(kb):
    texts = [row["memory"] for row in WRITTEN if row["language"] == "el"][:4]
    uris = [kb.store(text).uri for text in (*texts, f"{texts[0]} Σίγουρα.")]
    related = [link for link in kb.upkeep.links(uris[0]) if link.type == "related"]
    assert [{link.origin, link.target} for link in related] == [{uris[0], uris[-1]}]


def test_an_english_model_under_another_name_adds_no_noise(mx, kb):
    model = kb._context.models.load("granite-small-r2")
    memex.register_embedder("unlisted", lambda texts, query: model.embed_passages(texts))
    own = mx.create_kb("own", model="custom/unlisted")
    assert_tells_apart(lambda question: found(own, question, limit=1), *store_ten(own, "el"))
