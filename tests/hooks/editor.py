"""A stand-in for Claude Code: it keeps a transcript, and sends hooks the payloads that the real one would."""

import json
import uuid
from datetime import UTC, datetime
from pathlib import Path

import memex
from memex.frontends.hooks.main import Run

SAMPLES = Path(__file__).with_name("samples")


def repository(path, remote=None):
    (path / ".git").mkdir(parents=True)
    (path / ".git/HEAD").write_text("ref: refs/heads/main\n")
    (path / ".git/config").write_text(f'[remote "origin"]\n\turl = {remote}\n' if remote else "")
    return path


def hook(given, *arguments):
    """The reply of a hook run in this process."""
    run = Run(arguments, lambda: given if isinstance(given, str) else json.dumps(given))
    run.work()
    return run.reply


def context_in(reply):
    return reply.get("additional_context") or reply.get("hookSpecificOutput", {}).get("additionalContext", "")


def stored(**filters):
    with memex.open() as mx:
        kb = mx.kb()
        return [kb.read(each.uri).content for each in reversed(kb.ls(limit=1000, **filters))]


def facts():
    with memex.open() as mx:
        return [fact.statement for fact in mx.kb().facts() if fact.origin]


def failure():
    with memex.open() as mx:
        last = mx.kb().status().last_failure
    return last and last.error


class Session:
    def __init__(self, directory, send=hook):
        self.branch = "main"
        self.directory, self.id, self._send = directory, str(uuid.uuid4()), send
        self.transcript = Path.home() / ".claude/projects/demo" / f"{self.id}.jsonl"
        self.transcript.parent.mkdir(parents=True, exist_ok=True)

    def event(self, name, **fields):
        base = {"session_id": self.id, "transcript_path": str(self.transcript), "cwd": str(self.directory)}
        return context_in(self._send(base | {"hook_event_name": name} | fields))

    def log(self, kind, content, **fields):
        line = {"type": kind, "uuid": str(uuid.uuid4()), "sessionId": self.id, "cwd": str(self.directory)}
        line["gitBranch"] = self.branch
        line |= {"timestamp": datetime.now(UTC).isoformat(), "message": {"role": kind, "content": content}}
        with self.transcript.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line | fields, ensure_ascii=False) + "\n")

    def prompt(self, text):
        given = self.event("UserPromptSubmit", prompt=text)
        self.log("user", text)
        return given

    def answer(self, text="Done."):
        self.log("assistant", [{"type": "text", "text": text}])
        return self.event("Stop", last_assistant_message=text)

    def works(self, tool, output="", narration="", **given):
        """Log a tool call with its result, after the agent's words about it."""
        if narration:
            self.log("assistant", [{"type": "text", "text": narration}])
        call, result = str(uuid.uuid4()), {"filePath": given.get("file_path"), "stdout": output}
        self.log("assistant", [{"type": "tool_use", "id": call, "name": tool, "input": given}])
        self.log(
            "user", [{"type": "tool_result", "tool_use_id": call, "content": output}], toolUseResult=result
        )

    def runs(self, command, output=""):
        response = {"stdout": output, "stderr": "", "interrupted": False}
        return self.event(
            "PostToolUse", tool_name="Bash", tool_input={"command": command}, tool_response=response
        )

    def fails(self, command, output):
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        return self.event("PostToolUseFailure", **call, error=f"Exit code 1\n{output}")

    def edits(self, path, old, new):
        change = {"file_path": str(self.directory / path), "old_string": old, "new_string": new}
        return self.event("PostToolUse", tool_name="Edit", tool_input=change, tool_response={})
