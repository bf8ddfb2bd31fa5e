"""OpenCode: its settings, a plugin that acts as its hooks, and its conversations in a SQLite database."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

from memex.domain import categories
from memex.domain.errors import InvalidInputError, one_line
from memex.domain.hooks import HookEvent
from memex.domain.untrusted import Object, object_in, objects_in, text_in
from memex.editors.base import Editor, LinesFrom, count_unknown, deleted_turns, record_turn_count
from memex.editors.events import (
    ASSISTANT,
    SUBAGENT,
    Action,
    Checkpoint,
    Event,
    Piece,
    Transcript,
    Turn,
    commit_in,
    parse_timestamp,
    parse_todos,
    pieces_of,
    texts_in,
    title_of,
    todos_of,
    turns_of,
)
from memex.editors.prompts import question_and_reply, split_prompt, without_command
from memex.editors.settings_files import RELAXED, Machine, Plugin, Servers, SettingsFile, Setup
from memex.text.words import word_set

_PART_TYPES = word_set(
    """
    text tool reasoning file agent subtask compaction retry snapshot patch step-start step-finish
    """
)
_FEEDBACK_MARKER = "with the following feedback: "
_UNTITLED = ("New session - ", "Child session - ")
_BYTES_PER_MESSAGE = 2000


class OpenCode(Editor):
    name = "opencode"
    title = "OpenCode"
    mcp_names = ("opencode",)
    rule_files = ("AGENTS.md", "CLAUDE.md")
    loads_one_rule_file = True
    has_transcripts = True

    def setup(self, machine: Machine, project: Path) -> Setup:
        def files(folder: Path) -> list[SettingsFile]:
            jsonc = folder / "opencode.jsonc"
            settings = jsonc if jsonc.exists() else folder / "opencode.json"
            plugin = Plugin(folder / "plugins/memex.js", Path(__file__).with_name("opencode_plugin.js"))
            return [Servers(settings, "mcp", RELAXED, joined=True), plugin]

        home = machine.folder("XDG_CONFIG_HOME", ".config") / "opencode"  # On every system.
        user, local = files(home), files(project / ".opencode")
        return Setup(self.name, self.title, [home], "opencode", user, local, "restart it")

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        if (response := object_in(payload.get("tool_response"))).get("output") == "(no output)":
            payload = payload | {"tool_response": response | {"output": ""}}
        event = super().hook_event(
            kind, payload | {"prompt": "\n\n".join(_typed_texts(payload.get("parts")))}
        )
        if event and (database := _live_database(Machine.this())):
            event = event._replace(transcript=str(database / Path(event.conversation).name))
        return event and event._replace(briefs_on_prompt=True)

    def user_rule_files(self, machine: Machine) -> Iterable[Path]:
        return [machine.folder("XDG_CONFIG_HOME", ".config") / "opencode/AGENTS.md"]

    def history_folders(self, machine: Machine) -> Iterable[tuple[Path, tuple[str, ...]]]:
        return [(database, (".db",)) for database in _databases(machine)]

    def transcripts_in(self, database: Path, conversation: str = "") -> list[Transcript]:
        sql = (
            "SELECT id, (SELECT count(*) FROM message WHERE session_id = session.id) FROM session"
            " WHERE ?1 IN ('', id) ORDER BY time_created"
        )
        logs = ((database / name, count) for name, count in _query(database, sql, conversation) if count)
        return [
            Transcript(str(log), count * _BYTES_PER_MESSAGE, partial(_as_log, log), log)
            for log, count in logs
        ]

    def open_tail(
        self, transcript: Path, max_bytes: int, skip: int
    ) -> tuple[AbstractContextManager[IO[bytes]], int]:
        return _as_log(transcript, max_bytes // _BYTES_PER_MESSAGE + 1), 0

    def wrote_record(self, record: Object) -> bool:
        return "opencode_session" in record

    def read_log(
        self, lines_from: LinesFrom, start: int, known: dict[str, Any]
    ) -> Iterator[Event | Checkpoint]:
        """Yield the events in the lines that `_as_log` makes of a conversation.

        An undo deletes messages, which shifts offsets. So reading resumes after the message in
        `known["last"]`, and `start` is ignored.
        """
        lines = iter(lines_from(0))
        (offset, header), (_, state) = next(lines, (0, {})), next(lines, (0, {}))
        session = object_in(header.get("opencode_session")) | {"title": state.get("title")}
        counts, present = known.get("turn_counts", {}), set(texts_in(state.get("ids")))
        template = Turn(text_in(session, "id"), "", "", directory=text_in(session, "directory"))
        yield from deleted_turns(template, counts, present)
        known["turn_counts"] = {name: count for name, count in counts.items() if name in present}
        # A redo may yet bring back what follows this message.
        undone_from = object_in(state.get("revert")).get("messageID")
        for _, message in takewhile(lambda line: _position(line[1])[1] != undone_from, lines):
            if (position := _position(message)) > known.get("last", []):
                events = list(events_of(message, session, known))
                yield from events
                record_turn_count(known, position[1], sum(isinstance(event, Turn) for event in events))
                known["last"] = position
                yield Checkpoint(offset, known)
        if "last" in known:
            yield from title_turns(session, known["last"][0])
            yield Checkpoint(offset, known)


EDITOR = OpenCode()


def _position(message: Object) -> list[Any]:
    """Return a message's sort key: its time and its id."""
    info = object_in(message.get("info"))
    created = object_in(info.get("time")).get("created")
    return [created if type(created) is int else 0, text_in(info, "id")]


def title_turns(session: Object, at: Any) -> Iterable[Turn]:
    """Return a session's title as a turn, unless it is a placeholder or a sub-agent's."""
    title, name = text_in(session, "title"), text_in(session, "id")
    if title.startswith(_UNTITLED) or session.get("parentID"):
        return ()
    return title_of(Turn(name, "", "", "", parse_timestamp(at), text_in(session, "directory")), title)


def events_of(message: Object, session: Object, known: dict[str, Any]) -> Iterator[Event]:
    """Yield the events of one message, given as `info` and `parts`, as in `opencode export`."""
    info, parts = object_in(message.get("info")), objects_in(message.get("parts"))
    at, in_subagent = (
        parse_timestamp(object_in(info.get("time")).get("created")),
        bool(session.get("parentID")),
    )
    template = Turn(text_in(session, "id"), "", "", text_in(info, "id"), at, text_in(session, "directory"))
    for part in parts:
        if text_in(part, "type") not in _PART_TYPES:
            count_unknown(known, part.get("type"))
    calls = [part for part in parts if part.get("type") == "tool"]
    if info.get("role") == "user":
        pieces = [] if in_subagent else split_prompt(_typed_texts(parts))
    elif info.get("summary") is True:
        pieces = [] if in_subagent else pieces_of(ASSISTANT, parts, categories.SUMMARY)
    else:
        pieces = pieces_of(SUBAGENT if in_subagent else ASSISTANT, parts)
    turns = list(turns_of(template, [*pieces, *(piece for call in calls for piece in _user_replies(call))]))
    yield from turns[: len(pieces)]
    for call in calls:
        state = object_in(call.get("state"))
        yield _action(text_in(call, "tool"), state, template.thread)
        if call.get("tool") == "todowrite" and not in_subagent:
            yield todos_of(template, parse_todos(object_in(state.get("input")).get("todos"), "content"))
    yield from turns[len(pieces) :]


def _typed_texts(parts: Any) -> list[str]:
    """Return the texts that the user typed. What OpenCode or a plugin adds is marked `synthetic`."""
    typed_parts = [
        part
        for part in objects_in(parts)
        if part.get("type") == "text" and not (part.get("synthetic") or part.get("ignored"))
    ]
    texts = dict.fromkeys(
        text_in(object_in(part.get("metadata")), "typed") or text_in(part, "text") for part in typed_parts
    )
    return [_unquoted(text) for text in texts]


def _unquoted(text: str) -> str:
    """Return a prompt without the quotes that `opencode run` puts around an argument with spaces."""
    words = without_command(text)
    is_quoted = len(words) > 2 and words[0] == words[-1] == '"' and '"' not in words[1:-1].replace('\\"', "")
    return text.removesuffix(words) + words[1:-1].replace('\\"', '"') if is_quoted else text


def _user_replies(call: Object) -> list[Piece]:
    """Return the user's words in a tool call: answers to questions, or the reason for a refusal."""
    state = object_in(call.get("state"))
    if (error := text_in(state, "error")).startswith("The user rejected"):
        return split_prompt(error.partition(_FEEDBACK_MARKER)[2])
    answers = object_in(state.get("metadata")).get("answers")
    if call.get("tool") != "question" or not isinstance(answers, list):
        return []
    pairs = zip(objects_in(object_in(state.get("input")).get("questions")), answers, strict=False)
    return [
        piece for asked, answer in pairs for piece in question_and_reply(text_in(asked, "question"), answer)
    ]


def _action(tool: str, state: Object, thread: str) -> Action:
    if state.get("status") != "completed":
        return Action(thread)
    if tool == "bash":
        return Action(thread, commit=commit_in(text_in(state, "output")))
    edits = objects_in(object_in(state.get("metadata")).get("files")) if tool == "apply_patch" else []
    if tool in ("edit", "multiedit", "write"):
        edits = [object_in(state.get("input"))]
    return Action(thread, tuple(filter(None, (text_in(edit, "filePath") for edit in edits))))


def _databases(machine: Machine) -> list[Path]:
    """Return OpenCode's databases. Each release channel has its own."""
    folder = machine.folder("XDG_DATA_HOME", ".local/share") / "opencode"
    named = machine.environ.get("OPENCODE_DB")
    return [
        path
        for path in ([folder / named] if named else sorted(folder.glob("opencode*.db")))
        if path.is_file()
    ]


def _live_database(machine: Machine) -> Path | None:
    """Return the database that was written most recently."""

    def last_written(database: Path) -> float:
        return max(path.stat().st_mtime for path in (database, Path(f"{database}-wal")) if path.exists())

    return max(_databases(machine), key=last_written, default=None)


# As bytes, so that one broken character does not make a conversation unreadable.
_DATA = "CAST(data AS BLOB)"


def _as_log(transcript: Path, max_messages: int = -1) -> AbstractContextManager[IO[bytes]]:
    """Return the conversation at the path DATABASE/ID as JSON lines, so that it can be read like a log.

    The first line has the session's fixed fields, the second those that change, and each further line a
    finished message. `max_messages` keeps only the newest.
    """
    database, name = transcript.parent, transcript.name
    sessions = _query(database, "SELECT directory, parent_id, title, revert FROM session WHERE id = ?", name)
    if not sessions:
        return nullcontext(io.BytesIO())
    [(directory, parent, title, revert)] = sessions
    newest = (
        f"SELECT id, {_DATA} FROM message WHERE session_id = ?1 ORDER BY time_created DESC, id DESC LIMIT ?2"
    )
    messages = {
        message_id: object_in(data) | {"id": message_id}
        for message_id, data in reversed(_query(database, newest, name, max_messages))
    }
    parts: dict[str, list[Object]] = {message_id: [] for message_id in messages}
    sql = f"SELECT message_id, {_DATA} FROM part WHERE message_id IN (SELECT id FROM ({newest})) ORDER BY id"
    for message_id, data in _query(database, sql, name, max_messages):
        parts.setdefault(message_id, []).append(object_in(data))
    lines: list[Object] = [
        {"opencode_session": {"id": name, "directory": directory, "parentID": parent}},
        {"title": title, "revert": revert, "ids": list(messages)},
        *({"info": info, "parts": parts[message_id]} for message_id, info in messages.items()),
    ]
    while len(lines) > 2 and _is_being_written(lines[-1]):
        lines.pop()
    return nullcontext(io.BytesIO("".join(json.dumps(line) + "\n" for line in lines).encode()))


def _is_being_written(message: Object) -> bool:
    info = message["info"]
    return not (
        message["parts"] if info.get("role") == "user" else object_in(info.get("time")).get("completed")
    )


def _query(database: Path, sql: str, *values: str | int) -> list[Any]:
    import apsw

    try:
        with closing(apsw.Connection(str(database), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
            connection.set_busy_timeout(500)
            return [
                tuple(cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in row)
                for row in connection.execute(sql, values)
            ]
    except (apsw.Error, UnicodeDecodeError) as error:
        raise InvalidInputError(
            f"{database} is not a readable database of OpenCode: {one_line(error)}"
        ) from None
