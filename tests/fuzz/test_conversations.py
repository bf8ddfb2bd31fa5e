"""Whatever an editor sends or a chat was saved as, it is read or refused with a reason."""

import io
import json
import re
from functools import partial
from pathlib import Path

import pytest

from memex.domain.errors import MemexError
from memex.editors.transcripts.loader import zstd
from memex.hooks.spool import Spool
from memex.storage.sqlite import paths
from tests.editors import recording
from tests.editors.logs import insert
from tests.editors.test_chats_of_people import SLACK
from tests.editors.test_saved_chats import MESSAGES
from tests.fuzz import mutating
from tests.fuzz.mutating import chances, refusal_or_success
from tests.hooks.editor import SAMPLES, Session, hook
from tests.ingest import samples as documents
from tests.vault.files import write

CHATS = {
    "WhatsApp Chat with Ida.txt": "14/03/2026, 09:05 - Ida: We fire on Fridays\nat ten\n"
    "3/04/2026, 9:06 PM - Wren: <Media omitted>\n15/04/2026, 21:07 - Wren: Good\n",
    "_chat.txt": "[14.03.26, 09:05:09] Ida: We fire on Fridays\n[15.03.26, 12:00:00 a.m.] Wren: Good\n",
    "2026-03-04 23.30.00 Kiln club/meeting_saved_chat.txt": "23:50:00 From Wren to Everyone:\n\tIt is hot\n"
    "2026-03-05 00:10:00 From Ida To Everyone:\n\tGood\n",
    "GMT20260304-100000_Recording.txt": "00:20:00\tWren Ash:\tIt is hot\n00:40:00\tIda:\tGood\n",
    "GMT20260304-100000_Recording.transcript.vtt": documents.FILES["vtt"].decode(),
    "copied.txt": "Wednesday, March 4th\nWren Ash  1:32 PM\nIt is hot\n1:33\nLoad it\n3 replies\n\n"
    "Yesterday\nida.berg  9:05 AM\nGood\n\nFebruary 28th, 2026\nWren Ash [11:59 PM]\nDone\n",
    "labelled.md": "# Kilns\n\n## User (10:02)\nWe decided to ship\n\n---\n\n## Assistant\n```\nOK\n```\n",
    "plain.txt": "User: We decided to ship on 4 March 2026\nAssistant: Good\n> And glaze?\nLater\n",
    ".specstory/history/kiln.md": (recording.SAMPLES / "specstory.md").read_text("utf-8"),
    ".aider.chat.history.md": (recording.SAMPLES / "aider.md").read_text("utf-8"),
}
OPENCODE_EXPORT = {
    "info": {"id": "s1", "title": "The kiln", "directory": "", "time": {"updated": 1_790_000_000_000}},
    "messages": [
        {
            "info": {"id": role, "role": role, "time": {"created": 1_790_000_000_000, "completed": 1}},
            "parts": [{"id": "p1", "type": "text", "text": "We decided to fire on Fridays."}],
        }
        for role in ("user", "assistant")
    ],
}


def spoilt(chance, value):
    return mutating.spoilt_json(chance, value, partial(mutating.text, chance, "editors", "hooks"))


def recorded(editor, root):
    lines = (recording.SAMPLES / f"{editor}.recording").read_text("utf-8")
    return list(map(json.loads, lines.replace(recording.ROOT, root.as_posix()).splitlines()))


def mine_beside_a_sound_chat(kb, folder, given):
    """What cannot be read must not keep the rest of its folder from being mined."""
    write(folder, {"zz.md": f"User: This is {folder.name}\nAssistant: Yes\n"})
    with refusal_or_success(given, may_refuse=False):
        mined = kb.journal.mine(folder, wait=False)
        assert mined.turns >= 2
        assert not mined.warning


@pytest.fixture
def answer(no_model, monkeypatch):
    """Sends a hook a payload, which it must answer with no error but Memex's own."""
    monkeypatch.setenv("MEMEX_HOOK_DEADLINE_MS", "60000")
    failures = []
    monkeypatch.setattr("memex.hooks.spool.record_failure", lambda _kb, _event, error: failures.append(error))

    def send(payload, *arguments):
        with refusal_or_success(payload):
            assert isinstance(hook(json.dumps(payload), *arguments), dict)
            for error in failures:
                if not isinstance(error, MemexError):
                    raise error

    return send


def test_any_hook_payload_is_answered_and_none_crashes(answer):
    samples = sorted(SAMPLES.glob("hooks/*/*.json"))
    for chance in chances(1):
        answer(spoilt(chance, json.loads(chance.choice(samples).read_text("utf-8"))))


@pytest.mark.parametrize("editor", ["codex", "copilot-cli", "gemini-cli", "opencode"])
def test_any_payload_of_a_recorded_editor_is_answered(answer, editor, tmp_path):
    payloads = [line["payload"] for line in recorded(editor, tmp_path) if "payload" in line]
    for payload in payloads:  # A hook would wait for the editor to write its log.
        payload.pop("transcript_path", None), payload.pop("transcriptPath", None)
    for chance in chances(0.1):
        answer(spoilt(chance, chance.choice(payloads)), "--agent", editor)


def test_a_spoilt_event_holds_up_no_other(mx, plain_kb, local, tmp_path, monkeypatch):
    with monkeypatch.context() as unstored:
        unstored.setenv("MEMEX_HOOK_DEADLINE_MS", "60000")
        unstored.setattr("memex.hooks.spool_import.drain", lambda *_: False)
        talk = Session(tmp_path)
        talk.prompt("We decided to fire on Fridays.")
        talk.event(
            "PostToolUseFailure", tool_name="Bash", tool_input={"command": "make"}, error="KeyError: 7"
        )
        talk.answer()
    spool = Spool(paths.hooks_folder(local, "default"))
    events = {name: json.loads((spool.folder / name).read_text()) for name in spool.waiting()}
    for chance in chances(0.1):
        written = {name: mutating.saved(chance, json.dumps(spoilt(chance, events[name]))) for name in events}
        write(spool.folder, written)
        with refusal_or_success(written, may_refuse=False):
            mx.kb().journal.recalls(), mx.kb().journal.conversations(), mx.kb().ls()
            # Only one that seems to be of a newer format is left.
            assert all(json.loads(written[name])["format"] > 1 for name in spool.waiting())


def test_any_transcript_is_mined_or_refused(plain_kb):
    files = sorted(SAMPLES.glob("transcripts/**/*.json*"))
    lines = [file.read_text("utf-8").splitlines() for file in files if file.suffix == ".jsonl"]
    samples = [list(map(json.loads, sample)) for sample in lines]
    samples += [[json.loads(file.read_text("utf-8"))] for file in files if file.suffix == ".json"]
    samples += [MESSAGES, [MESSAGES], [{"title": "Kilns", "messages": MESSAGES}], [OPENCODE_EXPORT]]
    for chance in chances(0.5):
        whole = "\n".join(json.dumps(spoilt(chance, value)) for value in chance.choice(samples))
        data = mutating.saved(chance, mutating.text(chance, "editors") if chance.random() < 0.15 else whole)
        with refusal_or_success(data):
            plain_kb.journal.mine(io.BytesIO(data), wait=False)


@pytest.mark.parametrize("editor", ["codex", "copilot-cli", "gemini-cli"])
def test_any_log_of_a_recorded_editor_is_mined_or_skipped(plain_kb, editor, tmp_path):
    lines = [line for line in recorded(editor, tmp_path) if "log" in line]
    records = [line["record"] for line in lines if line["log"] == lines[0]["log"]]
    for number, chance in enumerate(chances(0.04)):
        whole = "".join(
            json.dumps(spoilt(chance, record) if chance.random() < 0.5 else record) + "\n"
            for record in records
        )
        name, data = "log.jsonl", mutating.saved(chance, whole)
        if chance.random() < 0.2:
            name, data = "log.jsonl.zst", mutating.spoilt_bytes(chance, zstd.compress(data))
        write(folder := Path(f"logs{number}"), {name: data})
        mine_beside_a_sound_chat(plain_kb, folder, data)


def test_any_database_of_opencode_is_mined_or_refused(plain_kb, tmp_path):
    rows = [(line["table"], line["row"]) for line in recorded("opencode", tmp_path) if "table" in line]
    for number, chance in enumerate(chances(0.04)):
        path = Path(f"opencode{number}.db")
        for table, row in rows:
            cells = [spoilt(chance, cell) if chance.random() < 0.05 else cell for cell in row[:-1]]
            cells.append(spoilt(chance, row[-1]) if chance.random() < 0.5 else row[-1])
            insert(path, table, *map(as_cell, cells))
        if chance.random() < 0.3:
            path.write_bytes(mutating.spoilt_pages(chance, path.read_bytes()))
        with refusal_or_success(path.absolute()):
            plain_kb.journal.mine(path, wait=False)


def as_cell(value):
    fits = value.isprintable() if isinstance(value, str) else value is None or isinstance(value, float)
    return value if fits or (isinstance(value, int) and value < 2**63) else json.dumps(value)


@pytest.mark.parametrize("name", CHATS)
def test_any_saved_chat_is_mined_or_skipped(plain_kb, name):
    for number, chance in enumerate(chances(0.045)):
        data = mutating.saved(chance, mutating.spoilt_text(chance, CHATS[name], "editors"))
        dated = re.sub(r"\d\d", lambda digits, c=chance: c.choice([digits[0]] * 9 + ["00", "99"]), name)
        write(folder := Path(f"chats{number}"), {dated: data})
        mine_beside_a_sound_chat(plain_kb, folder, (dated, data))


def test_any_export_of_slack_is_mined_or_skipped(plain_kb):
    for number, chance in enumerate(chances(0.15)):
        files = {name: mutating.saved(chance, json.dumps(spoilt(chance, SLACK[name]))) for name in SLACK}
        if chance.random() < 0.5:
            packed = documents.zipped(files)
            files = {
                "export.zip": chance.choice([mutating.spoilt_bytes, mutating.spoilt_pages])(chance, packed)
            }
        write(folder := Path(f"slack{number}"), files)
        mine_beside_a_sound_chat(plain_kb, folder, files)


def test_any_messages_of_a_program_are_added_or_refused(plain_kb):
    messages = [
        *MESSAGES,
        {"type": "human", "data": {"content": "I prefer stoneware", "at": "2026-03-04", "turn_id": "t1"}},
        {"role": "model", "parts": [{"text": "Noted", "thought": False}]},
        ["user", "Thanks"],
    ]
    for chance in chances(0.1):
        with refusal_or_success(given := spoilt(chance, messages)):
            plain_kb.chat.add(given, conversation=str(chance.random()), wait=False)
            plain_kb.chat.context(given)
