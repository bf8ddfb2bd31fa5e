"""Running Claude Code, Codex or Gemini CLI for one answer, with its tools, hooks and history switched off.

None of a program's processes outlives the call, or the worker that made it.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from memex.domain import limits
from memex.domain.untrusted import Object, object_in, objects_in, text_in
from memex.text.secrets import redact

# How long to keep killing a process group. It may never empty, since zombies stay in it until reaped.
_KILL_SECONDS = 0.2
# A shell that kills the group when its input closes, as it does when this process ends, even by SIGKILL.
_WATCHDOG = 'read _; kill -s KILL -- "-$0"'


class ProcessResult(NamedTuple):
    code: int
    output: str
    errors: str


def run_process(
    command: Sequence[str], input_text: str, cwd: Path, environment: Mapping[str, str], seconds: int
) -> ProcessResult:
    """Run a command and kill whatever it leaves running. Raise `subprocess.TimeoutExpired` after `seconds`.

    Its streams are files, since a pipe would stay open for as long as any descendant lived.
    """
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        stdin.write(input_text.encode())
        stdin.seek(0)
        process = subprocess.Popen(
            command, stdin=stdin, stdout=out, stderr=err, cwd=cwd, env=environment, start_new_session=True
        )
        with _killed_afterwards(process):
            code = process.wait(seconds)
        return ProcessResult(code, _read_tail(out), _read_tail(err))


@contextmanager
def _killed_afterwards(process: "subprocess.Popen[bytes]") -> Iterator[None]:
    """Kill a process and its descendants when the block ends, or on POSIX, when this process dies."""
    if sys.platform == "win32":
        try:
            yield
        finally:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
            process.wait()
        return
    watchdog = None
    try:
        command, devnull = ["/bin/sh", "-c", _WATCHDOG, str(process.pid)], subprocess.DEVNULL
        watchdog = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=devnull, stderr=devnull, env={}, start_new_session=True
        )
        yield
    finally:
        deadline = time.monotonic() + _KILL_SECONDS
        with suppress(ProcessLookupError, PermissionError):
            while time.monotonic() < deadline:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                time.sleep(0.01)
        if watchdog:
            watchdog.kill()
            watchdog.communicate()


def _read_tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - limits.DOCUMENT_BYTES))
    return file.read().decode(errors="replace")


# Inherited, these would make a program act as part of the session or the IDE that started Memex.
_SESSION_VARIABLES = ("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "GEMINI_CLI_IDE_")
# Switch off Memex's hooks, and the colours and backtraces that would bury an error's message.
_QUIET_VARIABLES = {"MEMEX_HOOKS": "off", "NO_COLOR": "1", "RUST_BACKTRACE": "0"}


class Answer(NamedTuple):
    """An agent's reply. `tokens` counts input and output, as the program reports them."""

    text: str
    tokens: int


class AgentFailedError(Exception):
    """The program gave no answer. The message is what it printed."""


@dataclass(frozen=True)
class Call:
    """One call to an agent's program.

    `folder` is private, and starts with only the `instructions` file. An empty `model` means the default.
    """

    program: str
    model: str
    folder: Path
    instructions: Path
    seconds: int

    def run(
        self, arguments: Sequence[str], stdin: str = "", variables: Mapping[str, str | None] | None = None
    ) -> ProcessResult:
        """Run the program with the user's login and without Memex's hooks. A variable of None is unset."""
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(_SESSION_VARIABLES)
        }
        wanted = inherited | _QUIET_VARIABLES | dict(variables or {})
        environment = {name: value for name, value in wanted.items() if value is not None}
        try:
            return run_process([self.program, *arguments], stdin, self.folder, environment, self.seconds)
        except subprocess.TimeoutExpired:
            raise AgentFailedError(f"it did not answer within {self.seconds} s") from None


def _sum_fields(counts: Object, *names: str) -> int:
    """Return the sum of these fields, skipping any that is not an integer."""
    return sum(count for name in names if type(count := counts.get(name)) is int)


def error_excerpt(output: str) -> str:
    """Return the end of what a failed program printed, on one line and without secrets."""
    return " ".join(redact(output[-4000:]).split())[-300:]


_TOKEN_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


def ask_claude_code(call: Call, text: str) -> Answer:
    """Ask Claude Code for one reply, with no tools and no saved session."""
    # Safe mode switches off hooks, MCP servers, plugins and CLAUDE.md, and keeps the login.
    arguments = ["-p", "--safe-mode", "--tools", "", "--no-session-persistence", "--max-turns", "1"]
    arguments += ["--output-format", "json", "--system-prompt-file", str(call.instructions)]
    variables: dict[str, str | None] = {"ENABLE_CLAUDEAI_MCP_SERVERS": "false"}
    if not os.environ.get("ANTHROPIC_BASE_URL"):
        variables["ANTHROPIC_API_KEY"] = None  # Headless, it would bill this key and not the subscription.
    ended = call.run([*arguments, "--model", call.model or "sonnet"], text, variables)
    result = claude_result(ended)
    if not claude_succeeded(ended, result):
        raise AgentFailedError(claude_error(ended, result))
    return Answer(text_in(result, "result"), _sum_fields(object_in(result.get("usage")), *_TOKEN_FIELDS))


def claude_result(ended: ProcessResult) -> Object:
    """Return the object that `claude -p --output-format json` printed last."""
    return object_in(ended.output.strip()) or object_in(ended.output.strip().rpartition("\n")[2])


def claude_succeeded(ended: ProcessResult, result: Object) -> bool:
    is_success = (result.get("type"), result.get("subtype")) == ("result", "success")
    return is_success and not ended.code and not result.get("is_error")


def claude_error(ended: ProcessResult, result: Object) -> str:
    """Return Claude Code's error message. It may hold a secret."""
    errors = result.get("errors")
    message = (
        "; ".join(map(str, errors)) if isinstance(errors, list) and errors else text_in(result, "result")
    )
    message = message or ended.errors.strip() or ended.output
    if "unknown option" in message:
        message += "; Memex needs Claude Code 2.1.169 or later, so run: claude update"
    return message


_FEATURES_OFF = (
    *("hooks", "plugins", "apps", "memories", "goals", "tool_suggest", "model_catalog_lookup"),
    *("shell_tool", "unified_exec", "shell_snapshot", "view_image", "image_generation", "sleep_tool"),
    *("browser_use", "computer_use", "code_mode", "code_mode_only", "code_mode_host", "multi_agent_v2"),
    "unbounded_connection_retries",
)
_CODEX_SETTINGS = (
    "agents.enabled=false",
    "approval_policy=never",
    "include_environment_context=false",
    "include_permissions_instructions=false",
    "model_reasoning_effort=low",
    "notify=[]",
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "tools.experimental_request_user_input.enabled=false",
    "tools.update_plan.enabled=false",
    "web_search=disabled",
)
# The rest of its tools come with the model's entry in the catalog, and no setting removes them.
_WITHOUT_TOOLS: dict[str, Any] = {
    "tool_mode": None,
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}


def ask_codex(call: Call, text: str) -> Answer:
    """Ask Codex for one reply, with no tools and no saved session.

    The user's config.toml stays in force, since it says which provider may receive the text.
    """
    arguments = ["exec", "--ephemeral", "--skip-git-repo-check", "--sandbox", "read-only", "--json"]
    arguments += _features_off(call)
    arguments += [f"--config={setting}" for setting in (*_CODEX_SETTINGS, *_codex_call_settings(call))]
    if call.model:
        arguments += ["--model", call.model]
    ended = call.run([*arguments, "-"], text)
    events = [object_in(line) for line in ended.output.split("\n")]
    last = {text_in(event, "type"): event for event in events}
    if ended.code or "turn.completed" not in last:
        failure = object_in(last.get("turn.failed", {}).get("error")) or last.get("error", {})
        raise AgentFailedError(text_in(failure, "message") or ended.errors)
    items = [object_in(event.get("item")) for event in events if event.get("type") == "item.completed"]
    messages = [text_in(item, "text") for item in items if item.get("type") == "agent_message"]
    usage = object_in(last["turn.completed"].get("usage"))
    return Answer(messages[-1] if messages else "", _sum_fields(usage, "input_tokens", "output_tokens"))


def _features_off(call: Call) -> list[str]:
    """Return the flags that switch features off. Codex refuses the name of one that its version lacks."""
    listed = call.run(["features", "list"])
    if listed.code:
        raise AgentFailedError(listed.errors)
    known = {line.partition(" ")[0] for line in listed.output.splitlines()}
    return [f"--disable={feature}" for feature in _FEATURES_OFF if feature in known]


def _codex_call_settings(call: Call) -> list[str]:
    """Return the settings that replace Codex's instructions and catalog, and switch off each MCP server."""
    models = objects_in(object_in(_json_from(call, "debug", "models")).get("models"))
    catalog = call.folder / "models.json"
    catalog.write_text(json.dumps({"models": [model | _WITHOUT_TOOLS for model in models]}), "utf-8")
    servers = objects_in(_json_from(call, "mcp", "list", "--json", "--disable=plugins", "--disable=apps"))
    # One table, since a dotted key cannot name a server that has a dot in its name.
    switched_off = [f"'{text_in(server, 'name')}'={{enabled=false}}" for server in servers]
    return [
        f"model_instructions_file={call.instructions}",
        f"model_catalog_json={catalog}",
        f"mcp_servers={{{','.join(switched_off)}}}",
    ]


def _json_from(call: Call, *arguments: str) -> Any:
    ended = call.run(arguments)
    try:
        return json.loads(ended.output)
    except ValueError:
        raise AgentFailedError(ended.errors) from None


# A workspace's settings beat the user's.
_GEMINI_SETTINGS = {
    "hooksConfig": {"enabled": False},
    # Google refuses the empty list that Gemini CLI sends without any tool. This one only sets a label.
    "tools": {"core": ["update_topic", "UpdateTopicTool"], "discoveryCommand": ""},
    "general": {"topicUpdateNarration": True},
    "skills": {"enabled": False},
    "experimental": {"enableAgents": False},
    "context": {"includeDirectoryTree": False},
    "ide": {"enabled": False},
}


def ask_gemini_cli(call: Call, text: str) -> Answer:
    """Ask Gemini CLI for one reply, without its tools. `text` must be JSON, so that `@` can be escaped."""
    (call.folder / ".gemini").mkdir()
    (call.folder / ".gemini/settings.json").write_text(json.dumps(_GEMINI_SETTINGS), "utf-8")
    variables = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_SYSTEM_MD": str(call.instructions)}
    # After an error it leaves the whole request in the temporary folder.
    variables |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(call.folder))
    arguments = ["--output-format", "json", "--approval-mode", "default", "--extensions", "none"]
    # Without a model, it would make one more call to choose one.
    arguments += ["--allowed-mcp-server-names", "memex-allows-none", "--model", call.model or "flash"]
    try:
        ended = call.run(arguments, text.replace("@", "\\u0040"), variables)  # It attaches any @file.
    finally:
        _remove_transcripts(call.folder)
    result = _last_object(ended.output) or _last_object(ended.errors)
    if ended.code or "response" not in result:
        raise AgentFailedError(text_in(object_in(result.get("error")), "message") or ended.errors)
    models = object_in(object_in(result.get("stats")).get("models")).values()
    tokens = sum(_sum_fields(object_in(object_in(model).get("tokens")), "total") for model in models)
    return Answer(text_in(result, "response"), tokens)


def _last_object(printed: str) -> Object:
    """Return the last JSON object in the output. It spans several lines, and may follow warnings."""
    return object_in(printed[f"\n{printed}".rfind("\n{") :].strip())


def _remove_transcripts(folder: Path) -> None:
    """Delete the chats that Gemini CLI saved for this folder. It has no setting to save none."""
    home = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home())
    for marker in home.glob(".gemini/tmp/*/.project_root"):
        with suppress(OSError, ValueError):
            if folder.samefile(marker.read_text("utf-8").strip()):
                shutil.rmtree(marker.parent / "chats")
