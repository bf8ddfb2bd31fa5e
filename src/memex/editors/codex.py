"""Codex: its settings, hook payloads and log. The log, called a rollout, is only ever appended to."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from memex.domain import categories
from memex.domain.hooks import HookEvent
from memex.domain.untrusted import Object, object_in, objects_in, storable, text_in
from memex.editors.base import MAX_PROMPTS_REWOUND, Editor, LinesFrom, count_unknown, find_records, line_at
from memex.editors.events import (
    ASSISTANT,
    OPENAI_TEXT_PARTS,
    SUBAGENT,
    USER,
    Action,
    Checkpoint,
    Event,
    Piece,
    Todo,
    Turn,
    commit_in,
    parse_timestamp,
    parse_todos,
    pieces_of,
    texts_in,
    todos_of,
    turns_of,
)
from memex.editors.prompts import question_and_reply, split_prompt
from memex.editors.settings_files import (
    TIMEOUT_SECONDS,
    Hooks,
    Machine,
    Servers,
    SettingsFile,
    Setup,
    hook_events,
)
from memex.text.patterns import Lazy
from memex.text.words import word_set

_SPEAKERS = {"user_message": USER, "UserMessage": USER, "agent_message": ASSISTANT, "AgentMessage": ASSISTANT}
# Codex starts a server with almost no variables. These say where models are, and how to reach them.
_FORWARDED_VARIABLES = (
    "OLLAMA_HOST",
    "HF_HOME",
    "XDG_CACHE_HOME",
    "HTTPS_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    # An agent that is the LLM would otherwise use another login than the user's usual one.
    "CODEX_HOME",
    "CLAUDE_CONFIG_DIR",
    "GEMINI_CLI_HOME",
)
_RECORD_TYPES = word_set(
    """
    session_meta turn_context response_item event_msg compacted world_state id_allocation token_usage_record
    dynamic_tools_updated security_risk_score realtime_item inter_agent_communication
    inter_agent_communication_metadata
    """
)
_ITEM_TYPES = word_set(
    """
    UserMessage AgentMessage Plan CommandExecution FileChange Reasoning HookPrompt ContextCompaction
    McpToolCall DynamicToolCall CollabAgentToolCall FunctionCallOutput SubAgentActivity WebSearch ImageView
    ImageGeneration EnteredReviewMode ExitedReviewMode
    """
)
_PLAN_APPROVAL = "Implement the plan."
_SUMMARY_MARKER = "to assist with your own analysis:\n"
_PATCH_SUCCESS = "Success. Updated the following files:\n"
_PLAN_CALL = "tools.update_plan("
_PLAN_STEP = Lazy(
    r"""\bstep["']?\s*:\s*(["'`])((?:\\.|(?!\1)[^\\]){1,1000})\1\s*,\s*["']?status["']?\s*:\s*["'](\w+)"""
)
_MAX_BUFFERED = 8


class Codex(Editor):
    name = "codex"
    title = "Codex"
    mcp_names = ("codex",)
    rule_files = ("AGENTS.override.md", "AGENTS.md")
    loads_one_rule_file = True
    has_transcripts = True

    def setup(self, machine: Machine, project: Path) -> Setup:
        events = hook_events("SessionStart UserPromptSubmit PostToolUse PreCompact Stop SessionEnd")

        def files(folder: Path) -> list[SettingsFile]:
            handler = {"type": "command", "timeout": TIMEOUT_SECONDS}
            hooks = Hooks(folder / "hooks.json", events, handler, nested=True, timeouts={"SessionEnd": 3})
            return [Servers(folder / "config.toml", "mcp_servers", passed_on=_FORWARDED_VARIABLES), hooks]

        home = machine.folder("CODEX_HOME", ".codex")
        user, local = files(home), files(project / ".codex")
        next_step = "start it, run /hooks and trust the memex hooks; until then it skips them"
        return Setup(self.name, self.title, [home], "codex", user, local, next_step, powershell=True)

    def sent_payload(self, payload: Object) -> bool:
        is_rollout = Path(text_in(payload, "transcript_path")).name.startswith("rollout-")
        return "turn_id" in payload or is_rollout or payload.get("transcript_path", "") is None

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        if kind == "post" and isinstance(output := payload.get("tool_response"), str):
            code = _exit_code(text_in(payload, "transcript_path"), text_in(payload, "tool_use_id"))
            if code is not None:
                payload = payload | {"tool_response": {"output": output, "exit_code": code}}
        return super().hook_event(kind, payload)

    def user_rule_files(self, machine: Machine) -> Iterable[Path]:
        return [machine.folder("CODEX_HOME", ".codex") / "AGENTS.md"]

    def history_folders(self, machine: Machine) -> Iterable[tuple[Path, tuple[str, ...]]]:
        home = machine.folder("CODEX_HOME", ".codex")
        return [(home / name, (".jsonl", ".zst")) for name in ("sessions", "archived_sessions")]

    def wrote_record(self, record: Object) -> bool:
        return "payload" in record and "type" in record

    def read_log(
        self, lines_from: LinesFrom, start: int, known: dict[str, Any]
    ) -> Iterator[Event | Checkpoint]:
        return _Reader(lines_from, known).read(start)


EDITOR = Codex()


def _exit_code(transcript: str, call_id: str) -> int | None:
    """Return a command's exit code. The payload has none, but the rollout has it before the hook runs."""
    for record in find_records(transcript, call_id):
        payload = object_in(record.get("payload"))
        item = object_in(payload.get("item")) or payload
        if call_id in (item.get("id"), item.get("call_id")) and type(item.get("exit_code")) is int:
            return int(item["exit_code"])
    return None


class _Reader:
    """Reads a rollout, resuming from the state in `known`.

    Codex logs each message twice: as an event that the user saw, and as an item that the model saw. Items
    include the editor's context, so they are only a fallback for a rollout without such events.
    """

    def __init__(self, lines_from: LinesFrom, known: dict[str, Any]) -> None:
        self._lines_from, self._known = lines_from, known

    def read(self, start: int) -> Iterator[Event | Checkpoint]:
        known = self._known
        buffered: list[tuple[Event, bool]] = []  # Held back until it is clear whether fallbacks are needed.
        for end, line in self._lines_from(start):
            self._update_state(line)
            events = [] if known.get("is_housekeeping") else list(self._events(line, start))
            buffered += [(event, False) for event in events]
            if known.get("has_events"):
                buffered = [(event, is_fallback) for event, is_fallback in buffered if not is_fallback]
            else:
                buffered += [(turn, True) for turn in self._fallback_turns(line)]
            # An event closely follows its item, so after a few fallbacks in a row none will come.
            while buffered and (not buffered[0][1] or len(buffered) > _MAX_BUFFERED):
                yield buffered.pop(0)[0]
            if not buffered:
                yield Checkpoint(end, known)
            start = end
        if buffered:
            yield from (event for event, _ in buffered)
            yield Checkpoint(start, known)

    def _update_state(self, line: Object) -> None:
        """Update `known` from a record: the thread, the directory, and the kind of rollout."""
        known, kind, payload = self._known, line.get("type"), object_in(line.get("payload"))
        if kind == "session_meta" and not known.get("thread"):  # A fork repeats its parent's later.
            parent = object_in(payload.get("source")).get("subagent")
            known["thread"] = text_in(payload, "id")
            known["branch"] = text_in(object_in(payload.get("git")), "branch")
            known["has_events"] = payload.get("history_mode") == "paginated"
            known["subagent"] = bool(parent)
            # Reviewers, compactors and the like quote the main conversation and its tools' output.
            known["is_housekeeping"] = bool(parent) and "thread_spawn" not in object_in(parent)
        if kind in ("session_meta", "turn_context"):
            known["directory"] = text_in(payload, "cwd") or known.get("directory", "")
        item_type = text_in(_item(line), "type")
        if kind == "event_msg" and item_type in _SPEAKERS:
            known["has_events"] = True
        if line and text_in(line, "type") not in _RECORD_TYPES:
            count_unknown(known, kind)
        elif payload.get("type") == "item_completed" and item_type not in _ITEM_TYPES:
            count_unknown(known, item_type)

    def _template(self, line: Object) -> Turn:
        """Return a turn with this record's time and place, and no speaker or text yet."""
        thread, directory, branch = (self._known.get(name, "") for name in ("thread", "directory", "branch"))
        return Turn(thread, "", "", "", parse_timestamp(line.get("timestamp")), directory, branch=branch)

    def _events(self, line: Object, start: int) -> Iterator[Event]:
        """Yield the turns, to-do list and action in the record that starts at `start`."""
        known, item = self._known, _item(line)
        kind, pieces = text_in(item, "type"), self._pieces(line)
        if kind == "thread_rolled_back":
            yield from self._rolled_back_turns(item.get("num_turns"), start)
        elif kind == "Plan":
            known["proposed_plan"] = start
        elif _SPEAKERS.get(kind) == USER:
            known["prompts"] = [*known.get("prompts", ()), start][-MAX_PROMPTS_REWOUND:]
            proposed = known.pop("proposed_plan", None)
            if proposed is not None and pieces == [Piece(USER, _PLAN_APPROVAL)]:
                pieces += pieces_of(
                    ASSISTANT, _item(line_at(self._lines_from, proposed)).get("text"), categories.PLAN
                )
        elif kind == "function_call" and item.get("name") == "request_user_input":
            known["asked"] = [text_in(item, "call_id"), start]
        elif (
            kind == "function_call_output"
            and (asked := known.get("asked"))
            and asked[0] == item.get("call_id")
        ):
            pieces = _user_replies(_item(line_at(self._lines_from, asked[1])), item)
        if pieces:
            yield from turns_of(self._template(line), pieces)
        if not known.get("subagent") and (todos := _todos(item)):
            yield todos_of(self._template(line), todos)
        if action := _action(item, known.get("thread", "")):
            yield action

    def _pieces(self, line: Object) -> list[Piece]:
        item = _item(line)
        if line.get("type") == "compacted" and not self._known.get("subagent"):
            lead, found, summary = text_in(item, "message").partition(_SUMMARY_MARKER)
            return pieces_of(ASSISTANT, summary if found else lead, categories.SUMMARY)
        speaker = _SPEAKERS.get(text_in(item, "type")) if line.get("type") == "event_msg" else None
        return self._message_pieces(speaker, item.get("message") or item.get("content"))

    def _fallback_turns(self, line: Object) -> Iterable[Turn]:
        """Return the turns in an item that the model saw, without its attachments."""
        item = _item(line)
        if (
            line.get("type") != "response_item"
            or item.get("type") != "message"
            or self._known.get("is_housekeeping")
        ):
            return ()
        pieces = self._message_pieces(item.get("role"), item.get("content"))
        return turns_of(
            self._template(line), [piece for piece in pieces if piece.category != categories.ATTACHMENT]
        )

    def _message_pieces(self, speaker: object, content: Any) -> list[Piece]:
        is_subagent = self._known.get("subagent")
        if speaker == ASSISTANT:
            return pieces_of(SUBAGENT if is_subagent else ASSISTANT, texts_in(content, OPENAI_TEXT_PARTS))
        return split_prompt(content, OPENAI_TEXT_PARTS) if speaker == USER and not is_subagent else []

    def _rolled_back_turns(self, count: Any, start: int) -> Iterator[Turn]:
        """Yield as abandoned the last `count` prompts, and all that was said after them."""
        prompts = self._known.get("prompts", [])
        if type(count) is not int or count < 1 or not prompts:
            return
        self._known["prompts"] = prompts[:-count]
        for end, line in self._lines_from(prompts[-count:][0]):
            if end > start:
                return
            yield from turns_of(self._template(line)._replace(abandoned=True), self._pieces(line))


def _item(line: Object) -> Object:
    """Return a record's payload, or the item inside it, as newer versions wrap it."""
    payload = object_in(line.get("payload"))
    return object_in(payload.get("item")) if payload.get("type") == "item_completed" else payload


def _user_replies(call: Object, result: Object) -> list[Piece]:
    """Return the questions of a `request_user_input` call, each with the user's answer."""
    answers = object_in(object_in(result.get("output")).get("answers"))
    return [
        piece
        for asked in objects_in(object_in(call.get("arguments")).get("questions"))
        for piece in question_and_reply(
            text_in(asked, "question"), object_in(answers.get(text_in(asked, "id"))).get("answers")
        )
    ]


def _todos(item: Object) -> tuple[Todo, ...]:
    if item.get("type") == "function_call" and item.get("name") == "update_plan":
        return parse_todos(object_in(item.get("arguments")).get("plan"), "step")
    if item.get("type") != "custom_tool_call" or _PLAN_CALL not in (code := text_in(item, "input")):
        return ()
    # Newer models call tools from JavaScript, and only that code is logged.
    steps = _PLAN_STEP.re.findall(code.rpartition(_PLAN_CALL)[2])
    return tuple(Todo(text.replace(f"\\{quote}", quote), state) for quote, text, state in steps)


def _action(item: Object, thread: str) -> Action | None:
    """Return an `Action` for a tool call, or for a result that changed files or made a commit."""
    kind = text_in(item, "type")
    if kind in ("FileChange", "patch_apply_end"):
        succeeded = item.get("status") == "completed" or item.get("success")
        return Action(thread, tuple(map(storable, object_in(item.get("changes")))) if succeeded else ())
    if kind in ("CommandExecution", "exec_command_end", "function_call_output", "custom_tool_call_output"):
        output = text_in(object_in(item.get("output")), "output") or text_in(
            item, "aggregated_output", "output"
        )
        patched = output.partition(_PATCH_SUCCESS)[2].split("\n") if kind == "custom_tool_call_output" else []
        files = tuple(line[2:] for line in patched if line[:2] in ("A ", "M ", "D "))
        commit = commit_in(output)
        return Action(thread, files, commit) if files or commit else None
    return Action(thread) if kind.endswith("_call") else None
