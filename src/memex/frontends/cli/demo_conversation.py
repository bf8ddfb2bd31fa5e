"""The demo's two conversations. Only their words are scripted: each event goes to a real `memex hook`."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from memex.domain.untrusted import object_in, text_in
from memex.frontends.cli.common import DEMO_KB


class Exchange(NamedTuple):
    prompt: str
    answer: str
    changed_file: str


EXCHANGES = (
    Exchange(
        "High tide at Gullhaven shows an hour late. Why?",
        "The harbour feed sends local time and we read it as UTC, so summer time made each tide an hour late."
        " I gave Gullhaven its time zone in harbours.toml.",
        "harbours.toml",
    ),
    Exchange(
        "Good. From now on, always add a regression test with a bug fix.",
        "Added test_summer_time, which covers the night when the clocks change.",
        "tests/test_feed.py",
    ),
)
LATER_PROMPTS = (
    "I'm adding Cape Cormorant. Does the harbour feed send UTC or local time?",
    "Make the logo on the welcome screen bigger.",
)


class Given(NamedTuple):
    """What a hook gave the agent for a prompt or, if there is none, as the conversation started."""

    prompt: str | None
    context: str


def play(db: str, scratch: Path) -> list[Given]:
    """Hold one conversation as Claude Code and start the next as Codex. Return what Codex was given.

    The hooks use the demo's knowledge base in `db`, and keep all else in the empty folder `scratch`.
    """
    project = scratch / "lanternfish"
    (project / ".git").mkdir(parents=True)
    (project / ".git/HEAD").write_text("ref: refs/heads/main\n", "utf-8")
    (project / ".git/config").write_text('[remote "origin"]\nurl = git@example.com:lanternfish\n', "utf-8")
    first, second = (_Editor(name, db, project) for name in ("claude-code", "codex"))
    for exchange in EXCHANGES:
        first.send("UserPromptSubmit", prompt=exchange.prompt)
        first.log("user", exchange.prompt)
        first.log("user", [], toolUseResult={"filePath": str(project / exchange.changed_file)})
        first.log("assistant", exchange.answer)
        first.send("Stop", last_assistant_message=exchange.answer)
    given = [Given(None, second.send("SessionStart", source="startup"))]
    given += [Given(prompt, second.send("UserPromptSubmit", prompt=prompt)) for prompt in LATER_PROMPTS]
    second.send("SessionEnd")  # This stores the spool, which the caller would do by the user's settings.
    return given


class _Editor:
    """Plays an editor's part in one conversation: it keeps the transcript, and runs the hook."""

    def __init__(self, name: str, db: str, project: Path) -> None:
        self._project, self._id = project, str(uuid4())
        self._transcript = project.with_name(f"{self._id}.jsonl")
        self._command = [sys.executable, "-P", "-m", "memex", "hook", "--agent", name]
        # None of the user's settings, such as a pause, may reach the hook.
        self._variables = {key: value for key, value in os.environ.items() if not key.startswith("MEMEX_")}
        self._variables |= {
            "MEMEX_HOME": str(project.with_name("home")),
            "MEMEX_DB": db,
            "MEMEX_KB": DEMO_KB,
            "MEMEX_HOOK_DEADLINE_MS": "60000",
            "MEMEX_BACKUP_MIB": "0",
        }

    def send(self, event: str, **fields: str) -> str:
        """Run the hook on an event, and return what it gives the agent."""
        payload = {"hook_event_name": event, "session_id": self._id, "cwd": str(self._project), **fields}
        payload["transcript_path"] = str(self._transcript)
        hook = subprocess.run(
            self._command, input=json.dumps(payload).encode(), env=self._variables, stdout=subprocess.PIPE
        )
        return text_in(object_in(json.loads(hook.stdout).get("hookSpecificOutput")), "additionalContext")

    def log(self, role: str, content: object, **fields: Any) -> None:
        """Add a record to the transcript, in Claude Code's format."""
        record = {"type": role, "uuid": str(uuid4()), "sessionId": self._id, "cwd": str(self._project)}
        fields |= {"timestamp": datetime.now(UTC).isoformat(), "message": {"role": role, "content": content}}
        with self._transcript.open("a", encoding="utf-8") as transcript:
            transcript.write(json.dumps(record | fields) + "\n")
