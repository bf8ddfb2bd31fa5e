"""What the recording of OpenCode does not show. The rows are modelled on its source."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.editors.logs import insert, mined_facts, said

RABBIT, NATS = "We decided to use RabbitMQ for the queue.", "We decided to use NATS for the queue."
DATABASE = Path("opencode.db")


def session(name="s1", parent=None):
    insert(DATABASE, "session", name, parent, "", "New session - 2026", None, 1)


def message(name, *parts, session="s1"):
    """Ids that begin with `a` are the assistant's, and each ends with its place."""
    at = 1_790_000_000_000 + int(name[1:])
    info = {"role": "assistant" if name.startswith("a") else "user", "time": {"created": at, "completed": at}}
    insert(DATABASE, "message", name, session, at, info)
    for number, part in enumerate(parts):
        data = {"type": "text", "text": part} if isinstance(part, str) else part
        insert(DATABASE, "part", f"{name}.{number}", name, data)


def test_an_undone_turn_is_not_current(plain_kb):
    session()
    message("u1", RABBIT)
    message("a2", "Wiring it.")
    plain_kb.journal.mine(DATABASE)
    with closing(sqlite3.connect(DATABASE, isolation_level=None)) as database:
        database.execute("DELETE FROM message")
    message("u3", NATS)
    plain_kb.journal.mine(DATABASE)
    assert (said(plain_kb), mined_facts(plain_kb)) == ([("user", NATS)], [NATS])


def test_files_templates_and_a_parents_prompt_are_not_the_users(plain_kb):
    session()
    session("s2", parent="s1")
    message("u1", "Read this", {"type": "text", "text": RABBIT, "synthetic": True})
    message("u2", {"type": "text", "text": RABBIT, "metadata": {"typed": '/review "the queue"'}})
    message("u3", RABBIT, session="s2")
    message("a4", "Found it.", session="s2")
    plain_kb.journal.mine(DATABASE)
    assert [text for speaker, text in said(plain_kb) if speaker == "user"] == [
        "Read this",
        "/review the queue",
    ]
    assert mined_facts(plain_kb) == []


def test_answers_and_refusals_are_the_users(plain_kb):
    answered = {"input": {"questions": [{"question": "Which?"}]}, "metadata": {"answers": [[NATS]]}}
    refused = {"error": "The user rejected permission to use this tool with the following feedback: Use uv"}
    session()
    message("a1", {"type": "tool", "tool": "question", "state": answered}, {"type": "tool", "state": refused})
    plain_kb.journal.mine(DATABASE)
    assert [text for speaker, text in said(plain_kb) if speaker == "user"] == [NATS, "Use uv"]


def test_a_database_that_cannot_be_read_is_named(cli):
    DATABASE.write_text("No database at all. " * 20)
    assert "is not a readable database of OpenCode" in cli("mine", DATABASE, code=1)


@pytest.mark.parametrize("name", ["opencode.json", "opencode.jsonc"])
def test_init_adds_a_server_and_a_plugin_and_takes_them_out(cli, name):
    folder = Path.home() / ".config/opencode"
    folder.mkdir(parents=True)
    (folder / name).write_text(before := '{\n  "theme": "kiln"\n}\n')
    cli("init", "--editor", "opencode")
    assert json.loads((folder / name).read_text())["mcp"]["memex"]["command"][-1] == "mcp"
    assert '"hook", "--agent", "opencode"' in (folder / "plugins/memex.js").read_text()
    cli("init", "--editor", "opencode", "--remove")
    assert ((folder / name).read_text(), list(folder.glob("plugins/*"))) == (before, [])


def test_init_leaves_a_plugin_that_the_user_wrote(cli):
    plugin = Path.home() / ".config/opencode/plugins/memex.js"
    plugin.parent.mkdir(parents=True)
    plugin.write_text("export const Mine = () => ({})")
    assert "did not write" in cli("init", "--editor", "opencode", code=1)
    assert "Mine" in plugin.read_text()


def test_a_broken_character_loses_no_turn(plain_kb):
    session()
    message("u1", "The kiln is hot~")
    DATABASE.write_bytes(DATABASE.read_bytes().replace(b"hot~", b"hot\xff"))
    plain_kb.journal.mine(DATABASE)
    assert said(plain_kb) == [("user", "The kiln is hot\ufffd")]
