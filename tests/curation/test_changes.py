"""One verdict, read by every way in. The judge is the real model."""

import json
import re
from dataclasses import replace
from datetime import date, timedelta
from uuid import uuid4

import pytest

import memex
from memex.language import changes
from memex.models import catalog
from memex.models.cache import ModelCache
from memex.models.onnx import runtime
from memex.models.tokenizer import PieceTokenizer, load_tokenizer
from tests.helpers import found, holding, run, run_json
from tests.hooks.editor import Session, repository

# The earlier statement, the later, a question that the earlier answers, and whether the later replaces it.
CASES = [
    (
        "We use Celery for background jobs.",
        "Celery is overkill, let's go with RQ.",
        "Do we use Celery for background jobs?",
        True,
    ),
    (
        "We use Jest for unit tests.",
        "We dropped Jest, we use Vitest now.",
        "What do we use for unit tests?",
        True,
    ),
    (
        "The request timeout is 30 seconds.",
        "The request timeout was raised to 60 seconds.",
        "What is the request timeout?",
        True,
    ),
    ("The billing flag is on.", "We turned the billing flag off.", "Is the billing flag on?", True),
    (
        "The API is hosted on Heroku.",
        "We migrated the API from Heroku to Fly.",
        "Where is the API hosted?",
        True,
    ),
    ("The standup is at 9:15.", "The standup was rescheduled to 10:00.", "When is the standup?", True),
    ("We lint with flake8.", "We replaced flake8 with ruff.", "Do we lint with flake8?", True),
    ("The cache TTL is 5 minutes.", "The cache TTL is 10 minutes.", "What is the cache TTL?", True),
    ("Billing uses Postgres.", "Billing now uses less memory.", "Does Billing use Postgres?", False),
    (
        "The upload limit is 20 files.",
        "Bumped the download limit to 50 files.",
        "What is the upload limit?",
        False,
    ),
    ("Heron uses Redis.", "Heron uses Kafka.", "Does Heron use Redis?", False),
    ("Heron uses Redis.", "Heron depends on Kafka.", "Does Heron use Redis?", False),
    ("Billing uses Redis.", "Billing also uses Kafka now.", "Does Billing use Redis?", False),
    (
        "We deploy on Debian.",
        "We looked at moving to Alpine and decided against it.",
        "Do we deploy on Debian?",
        False,
    ),
]
OLD, NEW, QUESTION, _ = CASES[2]


def stored(kb, old=OLD, new=NEW, **newer):
    return kb.store(old, at="2024-01-01").uri, kb.store(new, at="2024-06-01", **newer).uri


def is_marked(record):
    return record.outdated or record.possibly_changed


@pytest.mark.parametrize("later_arrives_first", [False, True])
@pytest.mark.parametrize(("old", "new", "question", "replaces"), CASES)
def test_every_way_in_gives_one_answer(
    kb, tmp_path, monkeypatch, old, new, question, replaces, later_arrives_first
):
    monkeypatch.setenv("MEMEX_HOOK_DEADLINE_MS", "60000")
    checkout = repository(tmp_path / "kiln", "git@example.com:demo/kiln.git")
    folder, dated = "projects/example.com/demo/kiln", [(old, "2024-01-01"), (new, "2024-06-01")]
    written = {
        text: kb.remember(text, valid_from=at, folder=folder)
        for text, at in (reversed(dated) if later_arrives_first else dated)
    }
    earlier, later = written[old].uri, written[new].uri
    told = written[old if later_arrives_first else new]
    hits = {hit.uri: hit for hit in kb.search(question).results}
    injected = Session(checkout).prompt(question)
    brief = Session(checkout).event("SessionStart", source="startup")
    conflicts = [problem.uris for problem in kb.review.lint() if problem.kind == "contradiction"]
    answers = {
        "the writer": [(change.uri, change.later_uri) for change in told.changes] == [(earlier, later)],
        "may_contradict": bool(told.may_contradict),
        "search's order": next(iter(hits)) == later,
        "search's mark": is_marked(hits[earlier]) and hits[earlier].changed_by.later_uri == later,
        "read": is_marked(kb.read(earlier).provenance),
        "a hook": not re.search(rf"\[\w+, 20[\d-]+\] {old}", injected),
        "the brief": f"] {old}" not in brief,
        "factcheck": kb.review.factcheck(old).verdict != "verified",
        "facts or lint": earlier not in [fact.uri for fact in kb.facts()] or conflicts == [[later, earlier]],
    }
    assert answers == dict.fromkeys(answers, replaces)
    assert (later if replaces else earlier) in injected
    assert brief.count(new) == 1
    kb.upkeep.consolidate()
    assert old in found(kb, old)
    assert not is_marked(kb.search(question, as_of="2024-03-01").results[0])


def test_the_judge_names_three_outcomes_and_no_other_language(kb):
    outcomes = [
        changes.compare(OLD, later).outcome
        for later in (NEW, "Requests time out after 30 seconds.", "The retry limit is 60.")
    ]
    assert outcomes == ["replaces", "restates", "both hold"]
    assert changes.compare("Wir nutzen Celery für die Aufgaben.", "Wir sind auf RQ umgestiegen.") is None
    assert changes.compare("Мы живём в Генте.", "Мы переехали в Осло.") is None


def test_numpy_runs_the_judge_as_onnx_runtime_does(kb, monkeypatch):
    pairs = [(new, old) for old, new, *_ in CASES[:3]]
    expected = kb._context.models.judge().chances(pairs)
    monkeypatch.setattr(runtime, "is_installed", lambda _: False)
    judge = ModelCache(replace(kb._context.settings, threads=7)).judge()
    assert judge.chances(pairs) == [pytest.approx(row, abs=0.1) for row in expected]


def test_the_judges_tokens_are_those_of_the_library(kb):
    kb._context.models.judge()
    file = ModelCache(kb._context.settings)._folder_of(catalog.JUDGE) / "tokenizer.json"
    ours, theirs = PieceTokenizer(file, 64), load_tokenizer(file, 64, special_tokens=True)
    texts = [text for case in CASES for text in case[:2]]
    texts += ["", " `kiln_v2.3.1`\t→ ﬁred at 1,240 °C", "Grüße, 潮汐 🜁🜂 naïve", "antidisestablishment " * 80]
    assert list(map(ours, texts)) == list(map(theirs, texts))
    assert ours("a [SEP] b").count(ours("")[-1]) == 1


def test_a_text_is_judged_by_its_statements():
    text = "Hi! The kiln runs at night. It takes nine hours.\n```\na b\n```\nHot yet? Wren mixes the glaze."
    assert changes.statements_in(text) == [
        "The kiln runs at night. It takes nine hours.",
        "Wren mixes the glaze.",
    ]
    parts = changes.statements_in(" ".join(f"w{number}" for number in range(100)))
    assert {word for part in parts for word in part.split()} == {f"w{number}" for number in range(100)}
    assert max(len(part.split()) for part in parts) == changes.MAX_STATEMENT_WORDS


def test_a_sure_verdict_ends_the_relation_until_its_statement_is_forgotten(kb):
    _, later = stored(kb, "Atlas uses Celery.", "Ripped Celery out of Atlas, it was overkill.")
    assert "Atlas uses Celery" not in holding(kb)
    kb.forget(later)
    assert "Atlas uses Celery" in holding(kb)
    assert not is_marked(kb.search("Celery").results[0])


def test_a_memory_that_says_more_is_changed_in_part(kb):
    earlier, later = stored(kb, f"{OLD} Wren mixes the glaze on Mondays.")
    first, second = kb.search(QUESTION).results
    assert (first.uri, second.outdated, second.changed_by.statement) == (later, False, OLD)
    assert kb.search("Who mixes the glaze?").results[0].uri == earlier
    assert kb.review.factcheck("Wren mixes the glaze on Mondays").verdict == "verified"
    assert kb.review.factcheck(OLD).verdict != "verified"
    assert kb.review.confirm(earlier).retired is None
    assert kb.search("Who mixes the glaze?").results[0].changed_by.sure


def test_a_filter_never_parts_the_earlier_from_the_later(kb):
    kb.store(OLD, at="2024-01-01", tags=["api"])
    kb.store(NEW, at="2024-06-01")
    [hit] = kb.search(QUESTION, tags=["api"]).results
    assert (hit.content, hit.changed_by.later_statement) == (OLD, NEW)


def test_one_call_confirms_and_only_that_hides(kb):
    earlier, _ = stored(kb)
    assert kb.review.confirm(earlier).retired == earlier
    assert found(kb, QUESTION) == [NEW]
    assert kb.review.changes() == []
    kb.restore(earlier)
    assert [is_marked(hit) for hit in kb.search(QUESTION).results] == [False, False]


def test_one_call_denies_for_good(kb, mx, tmp_path):
    earlier, _ = stored(kb)
    assert kb.review.confirm(earlier, False).action == "kept_both"
    kb.store(NEW, at="2024-06-01")
    kb.export(tmp_path / "all.jsonl")
    mx.create_kb("copy").import_records(tmp_path / "all.jsonl")
    for base in (kb, mx.kb("copy")):
        assert not is_marked(base.describe(earlier))
        assert base.review.factcheck(OLD).verdict == "verified"
    with pytest.raises(memex.InvalidInputError, match="nothing is held against"):
        kb.review.confirm(earlier)


def test_an_agent_neither_outranks_nor_overrules_the_user(kb):
    earlier, later = stored(kb, trust="agent")
    first = kb.search(OLD).results[0]
    assert (first.uri, first.outdated, first.possibly_changed) == (earlier, False, True)
    with pytest.raises(memex.NotAllowedError):
        kb.review.confirm(earlier, trust="agent")
    kb.promote(later)
    assert kb.search(OLD).results[0].uri == later
    with pytest.raises(memex.NotAllowedError):
        kb.review.confirm(earlier, False, trust="agent")


def test_a_verdict_stays_in_its_project_and_with_its_speaker(kb):
    kb.store(OLD, at="2024-01-01", folder="projects/a")
    assert [kb.store(NEW, folder=folder).changes for folder in ("projects/b", "")] == [[], []]
    turns = [
        ("Wren", "I live in Ghent."),
        ("Tern", "I just moved to Oslo."),
        ("Wren", "I just moved to Porto."),
    ]
    kb.import_records(
        {"text": text, "speaker": speaker, "thread": "chat", "at": f"2024-0{month}-01"}
        for month, (speaker, text) in enumerate(turns, 1)
    )
    assert [(change.statement, change.later_statement) for change in kb.review.changes()] == [
        (turns[0][1], turns[2][1])
    ]


@pytest.mark.parametrize(
    ("later", "is_judged"),
    [
        ("Wow, your pottery class sounds awesome!", False),
        ("Wow, I actually don't go to the pottery class anymore!", True),
        ("The pottery class is on Friday.", True),
    ],
)
def test_small_talk_is_judged_only_when_it_is_stored_on_purpose(kb, monkeypatch, later, is_judged):
    shown, earlier = [], "My pottery class on Tuesday is awesome."
    monkeypatch.setattr(
        changes, "compare_all", lambda _, pairs, _odds: [shown.append(pair) for pair in pairs]
    )
    turn = {"speaker": "Wren", "thread": "chat"}
    for folder, fields in (("projects/turns", turn), ("projects/memories", {})):
        kb.import_records(
            {"text": text, "at": f"2024-0{month}-01", "folder": folder, **fields}
            for month, text in enumerate((earlier, later), 1)
        )
    assert shown == [(earlier, later)] * (1 + is_judged)


def test_a_verdict_lapses_when_the_later_is_revised_expires_or_moves_away(kb):
    earlier, later = stored(kb, "We lint with flake8.", "We replaced flake8 with ruff.", folder="tools")
    kb.update(later, "The kiln is hot.")
    assert not is_marked(kb.describe(earlier))
    kb.remember("We replaced flake8 with pylint.", valid_from="2024-07-01", valid_to="2024-08-01")
    assert [
        is_marked(kb.search("lint with flake8", source=earlier, as_of=day).results[0])
        for day in ("2024-07-15", "2024-09-01")
    ] == [True, False]
    assert kb.store("We replaced flake8 with ruff.", folder="work").changes
    kb.move_folder("work", "projects/other")
    assert not is_marked(kb.describe(earlier))


def test_saying_it_again_turns_the_verdict_round(kb):
    old, new = "The billing flag is on.", "We turned the billing flag off."
    kb.store(old)
    later = kb.store(new).uri
    assert [change.uri for change in kb.store(old).changes] == [later]
    assert [(hit.content, is_marked(hit)) for hit in kb.search("billing flag").results] == [
        (old, False),
        (new, True),
    ]


def test_erasing_either_side_leaves_none_of_its_text(kb, tmp_path):
    _, later = stored(kb)
    kb.forget(later, redact=True)
    kb.export(tmp_path / "all.jsonl")
    assert "raised" not in (tmp_path / "all.jsonl").read_text()
    assert kb.review.changes() == []


def test_without_the_model_the_job_waits_and_the_graph_only_marks(mx, monkeypatch):
    monkeypatch.setenv("MEMEX_DISABLE_SEMANTIC", "1")
    with memex.open() as plain:
        kb = plain.kb()
        for text in (
            "Wren lives in Ghent",
            "We lint with flake8.",
            "Wren lives in Oslo",
            "We replaced flake8 with ruff.",
        ):
            kb.remember(text)
        assert [(hit.content, hit.outdated) for hit in kb.search("Where does Wren live?").results] == [
            ("Wren lives in Oslo", False),
            ("Wren lives in Ghent", True),
        ]
        assert len(kb.review.changes()) == 1
    mx.kb().jobs.run()
    assert len(mx.kb().review.changes()) == 2


def test_scores_do_not_compound_along_a_chain(plain_kb):
    days = (str(date(2025, 1, 1) + timedelta(number)) for number in range(200))
    plain_kb.import_records(
        {"text": f"Atlas's version is 1.{number}", "at": day} for number, day in enumerate(days)
    )
    plain_kb.store(how := "To bump the Atlas version, run make bump and tag the commit")
    assert how in found(plain_kb, "How do I bump the Atlas version?", limit=2)
    latest, asked, *_ = hits = plain_kb.search("Atlas 1.3").results
    assert (latest.content, asked.content) == ("Atlas's version is 1.199", "Atlas's version is 1.3")
    assert asked.changed_by.later_uri == latest.uri
    assert max(hit.score for hit in hits) < 3


def test_the_commands(kb):
    earlier = kb.store(OLD, at="2024-01-01").uri
    said = run("store", NEW).stdout
    assert f"{earlier}: {OLD}" in said
    assert f"memex changes confirm|deny {earlier}" in said
    assert f"by: {NEW}" in run("search", QUESTION).stdout
    assert [change["uri"] for change in run_json("changes")["changes"]] == [earlier]
    assert json.loads(run("changes", "deny", earlier, "--json").stdout)["action"] == "kept_both"


def merged(source, target, tmp_path):
    source.export(file := tmp_path / f"{uuid4()}.jsonl")
    target.import_records(file)
    return target


@pytest.mark.parametrize("has_the_later", [True, False])
def test_a_merge_brings_a_denial(kb, mx, tmp_path, has_the_later):
    earlier, copy = kb.store(OLD, at="2024-01-01").uri, mx.create_kb("copy")
    merged(kb, copy, tmp_path)
    kb.store(NEW, at="2024-06-01")
    if has_the_later:
        assert is_marked(merged(kb, copy, tmp_path).describe(earlier))
    kb.review.confirm(earlier, False)
    assert not is_marked(merged(kb, copy, tmp_path).describe(earlier))
    assert copy.review.factcheck(OLD).verdict == "verified"


def test_a_merge_brings_a_confirmation_until_it_is_undone(kb, mx, tmp_path):
    earlier, _ = stored(kb)
    copy = merged(kb, mx.create_kb("copy"), tmp_path)
    kb.review.confirm(earlier)
    assert found(merged(kb, copy, tmp_path), QUESTION) == [NEW]
    copy.restore(earlier)
    assert OLD in found(merged(kb, copy, tmp_path), QUESTION)


def test_editing_a_memory_does_not_make_its_other_sentences_news(kb):
    old, new = "We lint with flake8.", "We replaced flake8 with ruff."
    earlier, later = stored(kb, f"{OLD} {old} Wren mixes the glaze on Mondays.")
    other = kb.store(new, at="2024-06-02").uri
    kb.update(earlier, f"{OLD} {old} Wren mixes the glaze on Tuesdays.")
    assert not is_marked(kb.describe(later))
    assert not is_marked(kb.describe(other))
    assert [kb.review.factcheck(text).verdict == "verified" for text in (OLD, old, NEW)] == [
        False,
        False,
        True,
    ]


def test_the_chain_goes_on_where_the_later_is_superseded(kb):
    earlier, later = stored(kb, "We lint with flake8.", "We replaced flake8 with ruff.")
    latest = kb.remember("Pylint checks all the code.", supersedes=later).uri
    first, second = kb.search("lint with flake8").results
    assert (first.uri, second.uri, second.changed_by.later_uri) == (latest, earlier, latest)
    kb.restore(later)
    assert not is_marked(kb.describe(later))


def test_factcheck_follows_where_the_judge_has_overruled_the_graph(kb):
    earlier, _ = stored(kb, "Wren lives in Berlin", "Wren left Berlin for the weekend")
    assert not is_marked(kb.describe(earlier))
    assert kb.review.factcheck("Wren lives in Berlin").verdict == "verified"


@pytest.mark.parametrize(
    ("chance", "marks", "verdict"),
    [
        (0.05, (False, False), "verified"),
        (0.2, (False, True), "uncertain"),
        (0.75, (True, False), "contradicted"),
    ],
)
def test_the_judge_decides_how_sure_an_ending_by_the_graph_is(kb, monkeypatch, chance, marks, verdict):
    judged = changes.Verdict("replaces" if chance > changes.POSSIBLE else "both hold", 0.75, chance)
    monkeypatch.setattr(changes, "compare_all", lambda _judge, pairs, *_odds: [judged] * len(pairs))
    earlier = kb.describe(stored(kb, "Wren works at Acme", "Wren works at Globex")[0])
    assert (earlier.outdated, earlier.possibly_changed) == marks
    assert ("Wren works at Acme" in holding(kb)) == (not earlier.outdated)
    assert kb.review.factcheck("Wren works at Acme").verdict == verdict


def test_a_record_that_moves_away_while_it_is_judged_changes_nothing(kb, monkeypatch):
    def after_a_move(*arguments, compare_all=changes.compare_all):
        kb.move_folder("work", "projects/other")
        return compare_all(*arguments)

    earlier = kb.store("We lint with flake8.", at="2024-01-01").uri
    monkeypatch.setattr(changes, "compare_all", after_a_move)
    kb.store("We replaced flake8 with ruff.", folder="work")
    assert not is_marked(kb.describe(earlier))


def test_exploring_marks_what_may_have_changed(kb):
    stored(kb, "Wren lives in Ghent. The kiln is hot.", "Wren lives in Oslo")
    assert [passage.possibly_changed for passage in kb.graph.explore("Wren").passages] == [False, True]
    assert "possibly changed" in run("explore", "Wren").stdout


def test_an_unclear_pair_is_unmarked_and_only_orders_equal_matches(kb, monkeypatch):
    doubt = changes.Verdict("both hold", 0.8, replaces=0.2)
    monkeypatch.setattr(changes, "compare_all", lambda _judge, pairs, *_odds: [doubt] * len(pairs))
    earlier, later = stored(kb, "The club is known for club chess.", "The club is known for darts.")
    hits = kb.search("What is the club known for?").results
    assert [(hit.uri, is_marked(hit)) for hit in hits] == [(later, False), (earlier, False)]
    assert kb.search("Is the club known for chess?").results[0].uri == earlier
    assert (kb.review.changes(), kb.review.lint()) == ([], [])
