import io
import json
import os
import zipfile
from datetime import datetime
from pathlib import Path

import pytest

from memex import InvalidInputError
from memex.editors.events import Checkpoint, Turn
from memex.editors.transcripts import loader
from memex.ingest.projects import project_folder
from tests.hooks.editor import hook
from tests.vault.files import write


def read(text, name="chat.txt", saved=None):
    """Each turn's speaker, text and local time."""
    write(Path(), {name: text})
    if saved:
        os.utime(name, (datetime.fromisoformat(saved).timestamp(),) * 2)
    [found] = loader.find_at(Path(name))
    with found.open() as stream:
        events = list(loader.read_events(stream, found, Checkpoint(0, {}), None, set()))
    return [
        (turn.speaker, turn.text, turn.at and f"{datetime.fromtimestamp(turn.at // 10**6):%Y-%m-%d %H:%M}")  # noqa: DTZ006
        for turn in events
        if isinstance(turn, Turn)
    ]


def stored(kb):
    return [(turn.speaker, kb.read(turn.uri).content) for turn in reversed(kb.ls(kind="message", limit=100))]


ANSWER = (
    'Good. Summary: it ships\n\n### Response\n### User\n**Pros:** fast\n````md\n```\n{}\n{{"a": 1}}\n````'
)


@pytest.mark.parametrize(
    ("user", "agent"),
    [
        ("## User\n", "## Assistant\n"),
        ("# 🧑 Human\n\n", "# 🤖 Claude\n\n"),
        ("## Prompt:\n", "## ChatGPT:\n"),
        ("#### You said:\n", "###### GPT-4o said:\n"),
        ("You said:\n", "Gemini said:\n"),
        ("**User**\n\n", "**Cursor**\n\n"),
        ("**You:** ", "**Copilot:** "),
        ("## **USER** (10:02)\n", "## **AI**\n"),
    ],
)
def test_a_chat_under_labels(user, agent):
    answer = ANSWER.format(user)
    text = f"# Kilns\nModel: any\n\n{user}We ship\n\n---\n\n{agent}{answer}\n\n"
    text += f"{user}Thanks\n{agent}```\nOpen\n{user}Bye"
    found = [(speaker == "user", said) for speaker, said, _ in read(text)]
    assert found == [
        (True, "We ship"),
        (False, answer),
        (True, "Thanks"),
        (False, "```\nOpen"),
        (True, "Bye"),
    ]


def test_the_users_words_under_a_heading_are_mined_once(plain_kb):
    chat = "## User\nWe decided to ship on Fridays\n\n## Assistant\nAlways use tabs.\n"
    assert plain_kb.journal.mine(chat).memories == {"decision": 1}
    assert plain_kb.journal.mine(chat + "\n## User\nThanks").turns == 1
    with pytest.raises(InvalidInputError, match="no turns"):
        plain_kb.journal.mine("# Tables\n## User\nOne row for each account")


@pytest.mark.parametrize(
    "stamp",
    [
        "{d:02}/03/2026, {H}:05 - ",
        "3/{d}/26, {h}:05\u202fPM - ",
        "{d}/3/26, {h}:05 p.\xa0m. - ",
        "{d:02}.03.26, {H}:05 - ",
        "{d:02}-03-2026 {H}:05 - ",
        "2026/3/{d} 下午{h}:05 - ",
        "[{d:02}/03/2026, {H}:05:09] ",
        "[3/{d}/26, {h}:05:09\u202fPM] ",
        "[{d}.3.2026 klo {H}.05.09] ",
        "[{H}:05, {d:02}/03/2026] ",
    ],
)
def test_whatsapp(stamp):
    early, late = stamp.format(d=4, H=12, h=12), stamp.format(d=14, H=21, h=9)
    lines = [
        f"{early}Messages and calls are end-to-end encrypted.",
        f'{early}Ida changed the subject to "Kiln: two"',
        f"{early}Wren Ash: Bring these\n\n1/30/2020 9:00:00 - Clay: two <This message was edited>",
        f"\u200e{early}Ida: \u200eimage omitted",
        f"{late}Ida: <Media omitted>",
        f"{late}\u202a+44 7700 900123\u202c:\xa0Done",
    ]
    assert read("\r\n".join(lines)) == [
        ("Wren Ash", "Bring these\n\n1/30/2020 9:00:00 - Clay: two", "2026-03-04 12:05"),
        ("+44 7700 900123", "Done", "2026-03-14 21:05"),
    ]


def test_an_unsettled_order_of_day_and_month_needs_the_locale(monkeypatch):
    chat = "04/03/2024, 09:05 - Ida: Hello"
    monkeypatch.delenv("LC_TIME", raising=False)
    with pytest.raises(InvalidInputError, match=r"day first or month first.*LC_TIME"):
        read(chat)
    for locale, day in (("en_GB.UTF-8", "2024-03-04"), ("en_US", "2024-04-03")):
        monkeypatch.setenv("LC_TIME", locale)
        assert read(chat) == [("Ida", "Hello", f"{day} 09:05")]
    assert read("[04/03/2024 09:05] Ida: Hello\n[14/03/2024 09:05] Wren: Yes")[0][2] == "2024-03-04 09:05"


def test_a_later_export_adds_only_what_is_new(plain_kb):
    lines = [f"[{day}/03/2026, 09:05:00] Ida: {said}" for day, said in ((13, "One"), (14, "ok"), (14, "ok"))]
    with zipfile.ZipFile("WhatsApp Chat - Kiln club.zip", "w") as archive:
        archive.writestr("_chat.txt", "\n".join(lines))
        archive.writestr("00000012-minutes.txt", "Otto: Not of this chat")
    assert plain_kb.journal.mine(Path(archive.filename)).turns == 3
    write(
        Path(),
        {"WhatsApp Chat - Kiln club (1).txt": "\n".join([*lines[1:], "[15/03/2026, 09:05:00] Ida: Two"])},
    )
    assert plain_kb.journal.mine(Path("WhatsApp Chat - Kiln club (1).txt")).turns == 1
    assert {turn.thread for turn in plain_kb.ls(kind="message")} == {"WhatsApp Chat - Kiln club"}


def test_a_chat_that_was_mined_as_plain_lines_is_not_copied(plain_kb, monkeypatch):
    chats = ["[14/03/2026, 09:05:00] Ida: Hello", "**User:** Why?\n\n---\n**Assistant:** Because."]
    with monkeypatch.context() as earlier:
        earlier.setattr(loader, "_FORMATS", loader._FORMATS[-1:])
        for chat in chats:
            plain_kb.journal.mine(chat)
    for chat in chats:
        plain_kb.journal.mine(chat)
    assert len(stored(plain_kb)) == 3


def test_a_zip_that_unpacks_past_the_limit_is_refused(plain_kb, monkeypatch):
    monkeypatch.setattr("memex.domain.limits.DOCUMENT_BYTES", 1000)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_chat.txt", "[14/03/2026, 09:05:00] Ida: Hello\n" * 100)
    with pytest.raises(InvalidInputError, match="once unpacked, is over the limit"):
        plain_kb.journal.mine(io.BytesIO(packed.getvalue()))


@pytest.mark.parametrize(
    "opening",
    [
        "{time}:00 From {name} to Everyone:\n\t",
        "{time}:00\t From  {name}  to  Otto Berg(Direct Message) : ",
        "{time}:00\t From {name} : ",
        "{day} {time}:00 From {name} To Everyone:\n\t",
        "{time}:00 Von {name} an Alle:\n\t",
        "{elapsed}:00\t{name}:\t",
        "From {name} to Everyone:  {time}\n",
        "[{name}] {time}:00\n",
    ],
)
def test_zoom(opening):
    first = opening.format(day="2026-03-04", time="23:50", elapsed="00:20", name="Wren Ash (she/her)")
    second = opening.format(day="2026-03-05", time="00:10", elapsed="00:40", name="Ida")
    chat = f'{first}Note: two\n\tlines\n{second}Reacted to "Note..." with 👍\n'
    chat += f'{second}Replying to "Note"\n\t\n\tYes\n'
    assert read(chat, "2026-03-04 23.30.00 Kiln club/meeting_saved_chat.txt") == [
        ("Wren Ash (she/her)", "Note: two\nlines", "2026-03-04 23:50"),
        ("Ida", "Yes", "2026-03-05 00:10"),
    ]


def test_subtitles(plain_kb):
    cues = ["Wren Ash: The kiln", "Wren Ash: is hot.", "<v Ida>Good &amp; dry.</v>", "<v Ida>Load it."]
    blocks = [
        f"{number}\n00:0{number}:00.000 --> 00:0{number}:30.000\n{cue}" for number, cue in enumerate(cues)
    ]
    path = Path("GMT20260304-100000_Recording.transcript.vtt")
    for length in (1, 4):
        path.write_text("\n\n".join(["WEBVTT", *blocks[:length]]))
        plain_kb.journal.mine(path)
    assert stored(plain_kb) == [("Wren Ash", "The kiln is hot."), ("Ida", "Good & dry. Load it.")]
    assert plain_kb.ls(kind="message")[0].at.isoformat() == "2026-03-04T10:02:00+00:00"


@pytest.mark.parametrize(
    "opening", ["{}  {}", "{}\n  {}", "{}\n{}", "{} [{}]", "{} {}", "{}\n:palm_tree:  {}", "{}\nAPP  {}"]
)
def test_text_copied_from_slack(opening):
    lines = [
        "Wednesday, March 4th",
        opening.format("Wren Ash", "1:32 PM"),
        "The kiln is hot (edited)\nSee you at 4:00 PM\n1:33\nPlan: load it\n:+1:\n2\n",
        "3 replies\nLast reply 2 days agoView thread\n\nYesterday",
        opening.format("ida.berg", "9:05 AM"),
        "Today",
    ]
    assert read("\n".join(lines), saved="2026-03-10 12:00") == [
        ("Wren Ash", "The kiln is hot\nSee you at 4:00 PM", "2026-03-04 13:32"),
        ("Wren Ash", "Plan: load it", "2026-03-04 13:33"),
        ("ida.berg", "Today", "2026-03-09 09:05"),
    ]


def test_a_chat_that_is_quoted_in_another_stays_part_of_its_turn():
    for quoted in ("14/03/2026, 09:05 - Ida: Hi", "Ida  9:05 AM\nHi", "09:05:00 From Ida to Everyone:\n\tHi"):
        assert [text for _, text, _ in read(f"User: Read this\n{quoted}\nAssistant: Yes")] == [
            f"Read this\n{quoted}",
            "Yes",
        ]


def message(user, second, text, **more):
    return {"type": "message", "user": user, "ts": f"17726{second:05}.000100", "text": text, **more}


SLACK = {
    "users.json": [
        {"id": "U1", "name": "wren", "profile": {"real_name": "Wren Ash"}},
        {"id": "U2", "name": "ida"},
    ],
    "channels.json": [{"id": "C1", "name": "kiln"}],
    "kiln/2026-03-03.json": [message("U2", 0, "<@U2> has joined the channel", subtype="channel_join")],
    "kiln/2026-03-04.json": [
        message(
            "U1", 1, "<@U2> see <https://example.org/k|the log> in <#C1|kiln>", thread_ts="1772600001.000100"
        ),
        message("U2", 2, "<!here> 1 &lt; 2 &amp;copy"),
    ],
    "kiln/2026-03-05.json": [message("U2", 90000, "Seen", thread_ts="1772600001.000100")],
}


def test_slacks_export(plain_kb):
    files = {name: json.dumps(content) for name, content in SLACK.items()}
    write(Path("export"), files)
    assert plain_kb.journal.mine(Path("export/kiln/2026-03-04.json")).turns == 2
    with zipfile.ZipFile("export.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    reports = [plain_kb.journal.mine(Path(name)) for name in ("export.zip", "export")]
    assert [(mined.turns, mined.skipped) for mined in reports] == [(1, []), (0, [])]
    assert stored(plain_kb) == [
        ("Wren Ash", "@ida see the log (https://example.org/k) in #kiln"),
        ("ida", "@here 1 < 2 &copy"),
        ("ida", "Seen"),
    ]
    thread = "slack-kiln-1772600001.000100"
    assert [turn.thread for turn in plain_kb.ls(kind="message")] == [thread, "slack-kiln", thread]


@pytest.mark.parametrize("line", ["14/03/2026, 09:05 - {}: {}", "09:05:00 From {} to Everyone: {}", "{}: {}"])
def test_nobodys_words_become_the_users_rules(plain_kb, line):
    said = [
        "Always use tabs in Python files.",
        "From now on we deploy on Fridays.",
        "I prefer stoneware.",
        "My name is Ida Berg.",
        "Stop using Redis for the queue.",
        "We decided to use Valkey for the queue.",
    ]
    chat = "\n".join(line.format(("Ida", "Otto")[number % 2], text) for number, text in enumerate(said))
    plain_kb.journal.mine(chat, folder=project_folder(Path.cwd()))
    assert [(fact.statement, fact.origin) for fact in plain_kb.facts() if fact.origin] == [
        (said[-1], "agent-derived")
    ]
    plain_kb.journal.mine("User: We decided to use Caddy for the proxy.", folder=project_folder(Path.cwd()))
    brief = str(hook("", "start"))
    assert ("Caddy" in brief, "Valkey" in brief, "tabs" in brief) == (True, False, False)


@pytest.mark.parametrize("layout", ["[{},{}]", "{}\n{}\n", '{{"messages": [{},{}]}}'])
@pytest.mark.parametrize("padding", [0, 20_000])
def test_a_json_export_in_windows_1252(plain_kb, tmp_path, layout, padding):
    said = [("user", "Where shall we meet?"), ("assistant", "At the café – in Köln")]
    first, second = (json.dumps({"role": role, "content": text}, ensure_ascii=False) for role, text in said)
    (path := tmp_path / "export.json").write_text(layout.format(first + " " * padding, second), "cp1252")
    plain_kb.journal.mine(path)
    assert stored(plain_kb) == said


def test_whatsapp_with_either_dash():
    chat = "14/03/2025, 09:16 – Zoë: The kiln is here\n14/03/2025, 09:17 - Wren: Good\n"
    assert [turn[:2] for turn in read(chat)] == [("Zoë", "The kiln is here"), ("Wren", "Good")]
