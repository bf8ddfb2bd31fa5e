import io
import json
import shutil
import zipfile
from pathlib import Path

import pytest

import memex
from memex import InvalidInputError, NotAllowedError, NotFoundError
from memex.editors.transcripts import exports, loader, logs
from memex.ingest.projects import project_folder
from memex.language import decisions
from tests.helpers import files_holding
from tests.hooks.editor import SAMPLES, facts, hook, stored

TRANSCRIPTS = SAMPLES / "transcripts"
FIRST = [
    ("user", "Why does the kiln test fail?"),
    ("assistant", "The cooldown is 30 minutes but the test expects 45."),
]
SECOND = [
    ("user", "Keep the cooldown at 45 from now on."),
    ("assistant", "Done: the cooldown is now 45 minutes."),
]
SUMMARY = "Summary of earlier turns: the cooldown test was diagnosed."
TURNS = {
    "claude-code.jsonl": [*FIRST, ("assistant", SUMMARY), SECOND[0], ("user", "And use Celsius."), SECOND[1]],
    "claude-code-subagent.jsonl": [("subagent", "It is set in kiln/config.py.")],
    "codex-legacy.jsonl": [*FIRST, ("assistant", SUMMARY)],
    "codex-paginated.jsonl": [*FIRST, ("assistant", SUMMARY)],
    "gemini-cli.jsonl": FIRST + SECOND,
    "gemini-cli-legacy.json": FIRST,
    "chatgpt/conversations.json": FIRST,
    "chatgpt-sharded/conversations-000.json": SECOND,
    "claude-ai/conversations.json": [FIRST[0], ("user", "1 failed: assert 30 == 45"), FIRST[1]],
}


def turns(kb):
    rows = [row for row in reversed(kb.ls(kind="message", limit=1000)) if row.category != "title"]
    return [(row.speaker, kb.read(row.uri).content) for row in rows]


@pytest.mark.parametrize("name", TURNS)
def test_each_sample(plain_kb, name):
    assert plain_kb.journal.mine(TRANSCRIPTS / name).turns == len(TURNS[name])
    assert turns(plain_kb) == TURNS[name]
    messages = plain_kb.ls(kind="message")
    assert {(each.at.date().isoformat(), each.thread[:7]) for each in messages} == {("2026-09-14", "000000a")}
    as_saved_on_windows = (TRANSCRIPTS / name).read_text().replace("\n", "\r\n")
    for again in (
        TRANSCRIPTS / name,
        *(io.BytesIO(as_saved_on_windows.encode(e)) for e in ("utf-8-sig", "utf-16")),
        io.StringIO(as_saved_on_windows.replace("\n", "")),
    ):
        mined = plain_kb.journal.mine(again)
        assert (mined.turns, mined.memories) == (0, {})


@pytest.mark.parametrize("name", [name for name in TURNS if name.endswith(".jsonl")])
def test_a_log_read_as_it_grows_gives_the_same_turns(plain_kb, name):
    data, growing = (TRANSCRIPTS / name).read_bytes(), Path("growing.jsonl")
    ends = [place + 1 for place, byte in enumerate(data) if byte == 10]
    # Codex logs a prompt's two forms at once, so no reader comes between them.
    for end in (end for end in ends if b'"event_msg"' not in data[end : end + 90] or end == ends[-1]):
        growing.write_bytes(data[: end + 20])  # With half a line.
        try:
            plain_kb.journal.mine(growing)
        except InvalidInputError as error:
            assert "no turns" in str(error)  # noqa: PT017
    assert turns(plain_kb) == TURNS[name]


def test_only_a_new_turn_is_read(session, monkeypatch):
    talk = session()
    for number in range(150):
        talk.log("user", f"Turn {number}")
    talk.answer("First answer")
    parsed, parse = [], logs.parse_line
    monkeypatch.setattr(logs, "parse_line", lambda line: parsed.append(line) or parse(line))
    talk.answer("Second\u2028answer")
    assert len(parsed) == 1
    assert stored(kind="message")[-2:] == ["First answer", "Second\u2028answer"]


def test_a_hook_that_runs_out_of_time_is_carried_on_from(session, plain_kb, local):
    from memex.hooks.spool import TRANSCRIPT, Spool
    from memex.hooks.spool_import import drain

    talk, folder = session(), local / "hooks/default"
    for number in range(3):
        talk.log("user", f"Turn {number}")
    Spool(folder).add(TRANSCRIPT, thread="t", folder="", mine=True, transcript=str(talk.transcript), skip=0)
    drain(plain_kb._context.db, folder, until=0)
    assert (len(plain_kb.ls()), plain_kb.status().spooled) == (1, 1)
    assert stored() == ["Turn 0", "Turn 1", "Turn 2"]


def test_a_rewritten_or_resumed_log_is_read_again_without_repeats(session, plain_kb):
    talk = session()
    talk.log("user", "yes")
    talk.log("user", "yes")
    plain_kb.journal.mine(talk.transcript)
    talk.transcript.write_text(talk.transcript.read_text().replace(talk.id, "resumed"))
    talk.log("user", "and more")
    assert plain_kb.journal.mine(talk.transcript).turns == 1
    assert stored(kind="message") == ["yes", "yes", "and more"]


def test_codex_without_events_falls_back_on_what_the_model_saw(plain_kb):
    lines = (TRANSCRIPTS / "codex-legacy.jsonl").read_text().splitlines()
    plain_kb.journal.mine("\n".join(line for line in lines if "event_msg" not in line))
    assert turns(plain_kb) == [*FIRST, ("assistant", SUMMARY)]


def test_chatgpt_with_a_dangling_leaf_a_cycle_and_a_citation(plain_kb):
    [talk] = json.loads((TRANSCRIPTS / "chatgpt-sharded/conversations-000.json").read_text())
    root, asked, answered = talk["mapping"].values()
    root["parent"], talk["current_node"] = asked["id"], "gone"
    answered["message"]["content"]["parts"][0] += " [cite1]"
    answered["message"]["metadata"] = {
        "content_references": [{"matched_text": "[cite1]"}, {"matched_text": " "}]
    }
    plain_kb.journal.mine(json.dumps([talk]))
    assert turns(plain_kb) == SECOND


def test_an_export_larger_than_the_window_is_walked(plain_kb, monkeypatch):
    monkeypatch.setattr(exports, "_READ_BYTES", 7)
    for name in ("claude-ai/conversations.json", "gemini-cli-legacy.json"):
        assert plain_kb.journal.mine(TRANSCRIPTS / name).turns == len(TURNS[name])


def test_an_export_may_have_a_byte_order_mark_half_an_emoji_and_any_number(plain_kb):
    messages = [{"role": "user", "content": "Glaze \udc00 is due", "id": 2**70}]
    Path("chat.json").write_text(json.dumps(messages, indent=1), "utf-8-sig")
    plain_kb.journal.mine(Path("chat.json"))
    assert turns(plain_kb) == [("user", "Glaze ? is due")]


@pytest.mark.parametrize(
    ("rest", "complaint"),
    [
        (b'{"role": "user", "con', "not valid JSON, or is cut off"),
        (b"[" * 5000 + b"]" * 5001, "not valid JSON, or is cut off"),
        (b'{"role": "user", "content": "caf\xe9"}]', "not valid UTF-8"),
    ],
    ids=["cut off", "too deep", "not UTF-8"],
)
def test_a_damaged_export_is_read_up_to_the_damage(monkeypatch, rest, complaint):
    monkeypatch.setattr(exports, "_READ_BYTES", 7)
    stream = io.BytesIO(b'[{"role": "user", "content": "Fire at noon"},\n' + rest)
    events = exports.read_document(stream, "chat.json", "chat", {})
    assert next(events).text == "Fire at noon"
    with pytest.raises(InvalidInputError, match=complaint):
        next(events)


def test_plain_text(plain_kb, data):
    text = (
        "Notes\n[2026-03-10 09:00] Wren Ash: We shipped yesterday.\nDecision: ship on Mondays\n"
        "**Ida:** see <private>\nOtto: 5150x\n</private>\n```\nkey: value\n```\npassword:"
        " plum-7741\nAssistant:\nNoted."
    )
    assert plain_kb.journal.mine(text).turns == 3
    assert [speaker for speaker, _ in turns(plain_kb)] == ["Wren Ash", "Ida", "Assistant"]
    assert "Decision: ship on Mondays" in facts()
    assert files_holding(data, "5150x") == files_holding(data, "plum-7741") == []
    assert plain_kb.journal.mine(text + "\nIda: Thanks").turns == 1
    hook("Otto: I prefer stoneware", "stop")
    assert "I prefer stoneware" in facts()


def test_directories_zips_and_the_editors_own_histories(plain_kb, kiln, cli):
    with zipfile.ZipFile("export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(TRANSCRIPTS / "chatgpt/conversations.json", "x/conversations.json")
        archive.writestr("x/user.json", "{}")
    Path("cut.json").write_text('[{"mapping": {')
    Path("cut.zip").write_bytes(b"PK\3\4")
    Path("readme.md").write_text("Nothing is said here")
    mined = plain_kb.journal.mine(Path())
    assert (mined.transcripts, mined.turns) == (1, 2)
    assert [why.split()[1:4] for why in mined.skipped] == [
        ["is", "not", "valid"],
        ["is", "not", "a"],
        ["holds", "no", "turns:"],
    ]

    home = Path.home()
    for name, place in (
        ("claude-code.jsonl", ".claude/projects/x"),
        ("gemini-cli.jsonl", ".gemini/tmp/kiln/chats"),
    ):
        (home / place).mkdir(parents=True)
        shutil.copy(TRANSCRIPTS / name, home / place)
    (home / ".gemini/tmp/kiln/.project_root").write_text(str(kiln))
    (home / ".codex/sessions").mkdir(parents=True)
    (home / ".codex/sessions/rollout.jsonl.zst").write_bytes(
        loader.zstd.compress((TRANSCRIPTS / "codex-legacy.jsonl").read_bytes())
    )
    assert cli("mine", "--all", "--json")["turns"] == 13
    assert len(plain_kb.ls(folder=project_folder(kiln), kind="message")) == 4


@pytest.mark.parametrize(
    ("given", "cause"), [(b"", "no turns"), (b"\0\1\2" * 9, "binary"), (b"Ida: caf\x81", "line 1")]
)
def test_what_is_no_transcript_is_refused(plain_kb, given, cause):
    with pytest.raises(InvalidInputError, match=cause):
        plain_kb.journal.mine(io.BytesIO(given))


def test_a_memory_cites_its_turn_and_goes_with_it(plain_kb):
    plain_kb.journal.mine(TRANSCRIPTS / "claude-code.jsonl")
    [fact] = [each for each in plain_kb.facts() if each.origin]
    assert (fact.valid_from.isoformat(), fact.origin) == ("2026-09-14T09:00:10+00:00", "user-said")
    assert plain_kb.read(fact.evidence[0]).content == fact.statement == SECOND[0][1]
    assert plain_kb.forget(fact.evidence[0]).also == [fact.uri]
    again = plain_kb.journal.mine((TRANSCRIPTS / "claude-code.jsonl").read_text())
    assert (again.turns, again.memories, facts()) == (0, {}, [])


@pytest.mark.parametrize(
    ("said", "category"),
    [
        ("OK, let’s go with Postgres for the log.", "decision"),
        ("We're going with JWT for sessions.", "decision"),
        ("Use pnpm instead of npm.", "decision"),
        ("I'd rather keep functions short.", "preference"),
        ("Never force-push to main.", "preference"),
        ("We need to rotate the keys before the release.", "task"),
        ("TODO: profile the importer", "task"),
        ("Remember that staging resets nightly.", "fact"),
        ("Atlas uses Redis.", "fact"),
        ("We chose SQLite over Postgres; can you set it up?", "decision"),
        ("Use tabs in this project.", "decision"),
        ("ok lets go with postgres", "decision"),
        ("scrap yaml, were going with toml", "decision"),
        ("use celery for the background jobs", "decision"),
        ("dont add docstrings to tests", "preference"),
        ("dont commit anything yet", None),
        ("the flag lets use of the cache grow", None),
        ("switch to the release branch", None),
        ("use the debugger for this", None),
        ("We always get this error with make.", None),
        ("Let's use the debugger to see why.", None),
        ("Should we use Postgres?", None),
        ("Maybe we'll use Kafka.", None),
        ("If we decided to use Kafka, it would cost more.", None),
        ("Let's go with that.", None),
        ("Fix the parser and run the tests.", None),
        ("```\n# We decided to use tabs\n```", None),
        ("We deliberately keep the glaze list unsorted.", "decision"),
        ("let's cache the firing curves, because the kiln's API is slow", "decision"),
        ("We should log the kiln's id in every job.", "decision"),
        ("One more thing: we decided to ship on Mondays.", "decision"),
        ("I like Option C", None),
        ("let's store it in metadata", None),
        ("Let's use the old kiln for now.", None),
        ("Translate this to French: I prefer tea to coffee.", None),
        ("Proofread:\nWe decided to use Oracle for billing.", None),
        ("Draft a reply\n\nHi team,\nWe decided to use Oracle. I work at Globex.\nRegards, Tern", None),
        ("Can you answer Heron?\n\nFrom: Heron\nSubject: tabs\n\nI prefer tabs.", None),
        ("got a review comment: We should never mock the kiln.", None),
        ("heron commented on the pull request\nNever force-push to main.", None),
        ('The page says "we decided to use Oracle" at the top.', None),
        ("why this?\n\nkiln.py:12: we decided to use the fallback", None),
        ("> I prefer tea\n\nis that polite", None),
    ],
)
def test_rules(said, category):
    assert [each.category for each in decisions.takeaways(said, "user", 0)] == [category] * bool(category)


def test_an_agents_narration_is_not_a_decision():
    said = "Let's use grep to find it. I always check first. We decided to keep the old API."
    assert decisions.takeaways(said, "assistant", 0) == []


def test_an_llm_adds_only_what_the_turns_bear_out(plain_kb, chat_server):
    plain_kb.use_llm(chat_server.llm)
    items = [
        (2, "decision", "Go with Postgres for the firing log."),
        (2, "fact", "Wren owns a yacht."),
        (9, "task", "Postgres"),
    ]
    listed = [dict(zip(("turn", "category", "statement"), item, strict=True)) for item in items]
    chat_server.script(f"<think>hm</think>{json.dumps([*listed, 7])}")
    plain_kb.journal.mine(
        "Assistant: Postgres would suit the firing log.\nWren: Yes, go with that. token=plum-7741"
    )
    assert facts() == ["Go with Postgres for the firing log."]
    plain_kb.journal.mine("Ida: Something more", llm=False)
    assert len(chat_server.requests) == 1
    assert "plum-7741" not in str(chat_server.requests)


def test_a_diary_is_kept_until_someone_writes_it(session, plain_kb):
    talk = session()
    talk.prompt("We decided to fire at cone six.")
    talk.answer("Noted.")
    talk.prompt("Thanks")
    talk.answer("Bye.")
    [diary] = plain_kb.journal.diaries()
    assert (diary.session_id, diary.exchange_count) == (talk.id, 2)
    assert diary.summary == "Began with: We decided to fire at cone six.\nEnded with: Bye."
    assert diary.content == "Decisions:\n- We decided to fire at cone six."
    plain_kb.journal.write_diary(talk.id, summary="Two\n\nparagraphs")
    talk.answer("More.")
    revised = plain_kb.journal.diary(talk.id)
    assert (revised.uri, revised.summary, revised.content) == (diary.uri, "Two\n\nparagraphs", diary.content)
    with pytest.raises(NotAllowedError):
        plain_kb.journal.write_diary(talk.id, summary="An agent's", trust="agent")
    plain_kb.forget(talk.id)
    with pytest.raises(NotFoundError):
        plain_kb.journal.diary(talk.id)


def test_the_diary_and_context_commands(plain_kb, cli):
    flags = ("--title", "Glazes", "--content", "-", "--exchange-count", 3)
    cli("diary", "write", "s1", *flags, stdin=b"Cone six works")
    [diary] = cli("diary", "ls", "--json")["diaries"]
    parts = [diary[name] for name in ("title", "summary", "content", "exchange_count")]
    assert parts == ["Glazes", "", "Cone six works", 3]
    assert "Cone six works" in cli("diary", "show", "s1")
    assert "] Glazes: Cone six works (memo://" in cli("context", "Does cone six work?")
    assert plain_kb.journal.context("autumn leaves") == ""


def test_a_directory_of_another_system_is_not_taken_for_this_project(plain_kb, kiln, monkeypatch):
    monkeypatch.chdir(kiln)
    line = {"type": "user", "cwd": "Q:\\work\\glaze", "message": {"content": "Hello"}}
    plain_kb.journal.mine(json.dumps(line))
    assert plain_kb.ls()[0].folder.startswith("projects/local/glaze-")


def test_a_damaged_line_is_passed_over_and_counted(plain_kb):
    first, *rest = (TRANSCRIPTS / "gemini-cli.jsonl").read_text().splitlines()
    mined = plain_kb.journal.mine("\n".join([first, '{"cut": ', "", *rest]))
    assert (mined.turns, mined.skipped) == (4, ["lines that are not JSON in UTF-8: 1"])


def test_a_transcript_as_people_save_it_is_read_or_its_cause_is_named(plain_kb):
    talk, speakers = "Zoë: Kiln one is hot\nप्रिया: Kiln two is cold\n", {"Zoë", "प्रिया"}
    plain_kb.journal.mine(talk.replace("ë", "e\u0308"), folder="mined")
    plain_kb.ingest(talk, kind="conversation", folder="ingested")
    for folder in ("mined", "ingested"):
        assert {turn.speaker for turn in plain_kb.ls(folder=folder, kind="message")} == speakers
    with pytest.raises(memex.InvalidInputError, match=r"01/02/2026 09:00.* day first"):
        plain_kb.journal.mine("[01/02/2026 09:00] Wren: Hello")
    for date in ("3/10/26 9:00", "10. März 2026"):
        with pytest.raises(memex.InvalidInputError, match=f"{date}.* write it like"):
            plain_kb.journal.mine(f"[{date}] Wren: Hello")
    assert plain_kb.journal.mine("Subject: Kilns\nAttendees: Wren\n\n[09:00:12] Wren: Hello").turns == 1
    export = '[{"chat_messages": [{"sender": "human", "text": "Café at nine"}]}]'.encode("cp1252")
    with pytest.raises(memex.InvalidInputError, match="not valid UTF-8"):
        plain_kb.journal.mine(
            io.BytesIO(export.replace(b"Caf\xe9", "Встреча в кафе завтра утром".encode("cp1251")))
        )
    plain_kb.journal.mine(io.BytesIO(export), encoding="cp1252", folder="named")
    plain_kb.journal.mine("Zoë: \x1b[32mCafé at nine", encoding="cp1252", folder="named")
    plain_kb.journal.mine(io.BytesIO("Zoë: Thé at ten".encode("cp1252")), folder="western")
    assert [turn.speaker for turn in plain_kb.ls(folder="western", kind="message")] == ["Zoë"]
    assert [turn.preview for turn in plain_kb.ls(folder="named", kind="message")] == ["Café at nine"] * 2


def test_the_headers_of_a_private_key_are_no_speakers(plain_kb):
    key = "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\nplum\n-----END RSA PRIVATE KEY-----"
    plain_kb.journal.mine(f"Wren: Here it is\n{key}\nIda: Thanks")
    assert turns(plain_kb) == [("Wren", "Here it is\n[REDACTED]"), ("Ida", "Thanks")]


def test_a_stop_keeps_its_answer_if_the_transcript_cannot_be_read(session):
    session().event("Stop", last_assistant_message="The kiln is hot.", transcript_path="x" * 5000)
    assert stored(kind="message") == ["The kiln is hot."]
