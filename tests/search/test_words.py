import pytest
from hypothesis import given
from hypothesis import strategies as st

import memex
from memex.domain import settings
from tests.helpers import found

CASES = {
    "won't start": "The server won’t start after a reboot",
    "pre-commit": "Run pre-commit before pushing",
    "OPS-0172": "Ticket OPS-0172 is closed",
    "3.11.4": "We pinned Python 3.11.4.",
    "load_config": "Call settings.load_config() first",
    "ERR_CONN_RESET": "The proxy logs ERR_CONN_RESET at night",
    "v2.3.1": "Released v2.3.1",
    "2.1.3": "Released v2.1.3",
    "C++": "The solver is written in C++",
    "C#": "The solver is written in C#",
    "apps/web/x.ts": "A bug in src/apps/web/x.ts:42",
    "get user by id": "Prefer getUserById here",
    "postgresql": "We run PostgreSQL",
    "GitHub": "It is on github",
    "Da Nang": "The office is in Đà Nẵng",
    "STRASSE": "Die Straße ist gesperrt",
    "привет": "Привет ✓ 東京",
    "数据库": "我们明天迁移数据库",
    "迁移": "我们明天迁移数据库",
    "猫": "私の猫はデータベースが好きです",
    "データベース": "私の猫はデータベースが好きです",
    "데이터베이스": "내일 데이터베이스를 옮깁니다",
    "ฐานข้อมูล": "เราจะย้ายฐานข้อมูลพรุ่งนี้",
    "किताब": "यह किताब अच्छी है",
    "migrations": "We are migrating on Tuesday",
    "to be or not to be": "To be, or not to be",
}
DISTRACTORS = [
    "The solver is written in C",
    "Ticket OPS-0173 is open",
    "We pinned Python 3.4.11",
    "Load the config by hand",
    "See apps/x/web.ts",
]


@pytest.mark.parametrize("fixture", ["plain_kb", "kb"])
def test_each_query_finds_its_text_first(request, fixture):
    kb = request.getfixturevalue(fixture)
    kb.import_records({"text": text} for text in [*CASES.values(), *DISTRACTORS])
    assert {query: next(iter(found(kb, query)), None) for query in CASES} == CASES


def test_exact_mode_takes_identifiers_and_phrases_whole(plain_kb):
    plain_kb.import_records(
        {"text": text} for text in ["Released v2.3.1", "Released v2.1.3", "a red fox", "the fox is red"]
    )
    assert found(plain_kb, "v2.3.1", mode="exact") == ["Released v2.3.1"]
    assert found(plain_kb, "Red Fox", mode="exact") == ["a red fox"]
    assert found(plain_kb, '"fox is red"')[0] == "the fox is red"


@pytest.mark.parametrize(
    "query",
    [
        '"',
        "*",
        "NOT",
        "a AND",
        "NEAR(a b)",
        "terms:x",
        "'; DROP TABLE sources; --",
        "(",
        "-",
        "\0x",
        '""',
        "^a",
    ],
)
def test_no_query_is_a_syntax_error(plain_kb, query):
    plain_kb.store("The cache lives in Redis")
    for mode in ("auto", "bm25", "exact"):
        assert found(plain_kb, query, mode=mode) == []


@given(
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1).filter(str.strip)
)
def test_any_text_can_be_stored_and_asked_for(plain_kb, text):
    uri = plain_kb.store(f"marker {text}").uri
    assert uri in [hit.uri for hit in plain_kb.search(f"marker {text}", limit=1000).results]


@pytest.mark.parametrize(
    ("query", "options", "cause"),
    [
        (" ", {}, "empty"),
        pytest.param("x" * 20_000, {}, "16 KiB", id="long"),
        ("x", {"limit": 1001}, "1,000"),
        ("x", {"limit": 0}, "from 1"),
        ("x", {"mode": "psychic"}, "unknown mode"),
        ("x", {"profile": "best"}, "unknown profile"),
        ("x", {"floder": "a"}, "unknown filter"),
        ("x", {"kind": "poem"}, "unknown kind"),
        ("x", {"date_from": "2026-02-01", "date_to": "2026-01-01"}, "after"),
    ],
)
def test_a_bad_request_names_its_cause(plain_kb, query, options, cause):
    with pytest.raises(memex.InvalidInputError, match=cause):
        plain_kb.search(query, **options)


def test_a_passage_that_awaits_its_vector_is_not_outranked_by_look_alikes(kb):
    kb.import_records({"text": f"Writer 2 filed ticket T2x{number}"} for number in range(7))
    kb.store("Writer 2 filed ticket T2x8", wait=False)
    with memex.Memex(
        settings.load(), channel="python", read_only=True
    ) as reader:  # Any other would embed it first.
        assert reader.kb().search("T2x8").results[0].content == "Writer 2 filed ticket T2x8"
    assert kb.status().pending_vectors == 1
