"""OpenCode. A plugin stands in for hooks, and its conversations are rows in a SQLite database."""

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
from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.editors.editor import Editor, LinesFrom, count_unknown, deleted_turns, note_turns
from memex.editors.events import (
    ASSISTANT,
    SUBAGENT,
    Action,
    Event,
    Piece,
    Place,
    Transcript,
    Turn,
    commit_in,
    listed_todos,
    moment,
    spoken,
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
_REFUSED = "with the following feedback: "
_UNTITLED = ("New session - ", "Child session - ")
_BYTES_A_MESSAGE = 2000


class OpenCode(Editor):
    name = "opencode"
    has_transcripts = True

    def setup(self, machine: Machine, project: Path) -> Setup:
        def files(folder: Path) -> list[SettingsFile]:
            commented = folder / "opencode.jsonc"
            settings = commented if commented.exists() else folder / "opencode.json"
            plugin = Plugin(folder / "plugins/memex.js", Path(__file__).with_name("opencode_plugin.js"))
            return [Servers(settings, "mcp", RELAXED, joined=True), plugin]

        home = machine.folder("XDG_CONFIG_HOME", ".config") / "opencode"  # On every system.
        user, local = files(home), files(project / ".opencode")
        return Setup(self.name, "OpenCode", [home], "opencode", user, local, "restart it")

    def hook_event(self, kind: str, payload: Object) -> HookEvent | None:
        if (response := object_in(payload.get("tool_response"))).get("output") == "(no output)":
            payload = payload | {"tool_response": response | {"output": ""}}
        event = super().hook_event(kind, payload | {"prompt": "\n\n".join(_typed(payload.get("parts")))})
        if event and (database := _live_database(Machine.this())):
            event = event._replace(transcript=str(database / Path(event.conversation).name))
        return event and event._replace(briefs_on_prompt=True)

    def histories(self, machine: Machine) -> Iterable[tuple[Path, tuple[str, ...]]]:
        return [(database, (".db",)) for database in _databases(machine)]

    def transcripts_in(self, database: Path, conversation: str = "") -> list[Transcript]:
        sql = (
            "SELECT id, (SELECT count(*) FROM message WHERE session_id = session.id) FROM session"
            " WHERE ?1 IN ('', id) ORDER BY time_created"
        )
        logs = ((database / name, count) for name, count in _query(database, sql, conversation) if count)
        return [
            Transcript(str(log), count * _BYTES_A_MESSAGE, partial(_as_log, log), log) for log, count in logs
        ]

    def open_end(
        self, transcript: Path, max_bytes: int, skip: int
    ) -> tuple[AbstractContextManager[IO[bytes]], int]:
        return _as_log(transcript, max_bytes // _BYTES_A_MESSAGE + 1), 0

    def wrote(self, record: Object) -> bool:
        return "opencode_session" in record

    def read_log(self, lines_from: LinesFrom, start: int, known: dict[str, Any]) -> Iterator[Event | Place]:
        """Read what `_as_log` gives. An undo deletes messages, so `known` holds the place, as a message."""
        lines = iter(lines_from(0))
        (place, header), (_, state) = next(lines, (0, {})), next(lines, (0, {}))
        session = object_in(header.get("opencode_session")) | {"title": state.get("title")}
        counts, present = known.get("turn_counts", {}), set(texts_in(state.get("ids")))
        blank = Turn(text_in(session, "id"), "", "", directory=text_in(session, "directory"))
        yield from deleted_turns(blank, counts, present)
        known["turn_counts"] = {name: count for name, count in counts.items() if name in present}
        # A redo may yet bring back what follows this message.
        undone_from = object_in(state.get("revert")).get("messageID")
        for _, message in takewhile(lambda line: _position(line[1])[1] != undone_from, lines):
            if (position := _position(message)) > known.get("last", []):
                events = list(events_of(message, session, known))
                yield from events
                note_turns(known, position[1], sum(isinstance(event, Turn) for event in events))
                known["last"] = position
                yield Place(place, known)
        if "last" in known:
            yield from titled(session, known["last"][0])
            yield Place(place, known)


EDITOR = OpenCode()


def _position(message: Object) -> list[Any]:
    info = object_in(message.get("info"))
    created = object_in(info.get("time")).get("created")
    return [created if type(created) is int else 0, text_in(info, "id")]


def titled(session: Object, at: Any) -> Iterable[Turn]:
    title, name = text_in(session, "title"), text_in(session, "id")
    if title.startswith(_UNTITLED) or session.get("parentID"):
        return ()
    return title_of(Turn(name, "", "", "", moment(at), text_in(session, "directory")), title)


def events_of(message: Object, session: Object, known: dict[str, Any]) -> Iterator[Event]:
    """Yield the events of one message, which is `info` and `parts` here as in `opencode export`."""
    info, parts = object_in(message.get("info")), objects_in(message.get("parts"))
    at, in_subagent = moment(object_in(info.get("time")).get("created")), bool(session.get("parentID"))
    blank = Turn(text_in(session, "id"), "", "", text_in(info, "id"), at, text_in(session, "directory"))
    for part in parts:
        if text_in(part, "type") not in _PART_TYPES:
            count_unknown(known, part.get("type"))
    calls = [part for part in parts if part.get("type") == "tool"]
    if info.get("role") == "user":
        pieces = [] if in_subagent else split_prompt(_typed(parts))
    elif info.get("summary") is True:
        pieces = [] if in_subagent else spoken(ASSISTANT, parts, categories.SUMMARY)
    else:
        pieces = spoken(SUBAGENT if in_subagent else ASSISTANT, parts)
    turns = list(turns_of(blank, [*pieces, *(piece for call in calls for piece in _replies(call))]))
    yield from turns[: len(pieces)]
    for call in calls:
        state = object_in(call.get("state"))
        yield _action(text_in(call, "tool"), state, blank.thread)
        if call.get("tool") == "todowrite" and not in_subagent:
            yield todos_of(blank, listed_todos(object_in(state.get("input")).get("todos"), "content"))
    yield from turns[len(pieces) :]


def _typed(parts: Any) -> list[str]:
    """Return the texts of a prompt. What OpenCode or a plugin adds to it is `synthetic`."""
    own = [
        part
        for part in objects_in(parts)
        if part.get("type") == "text" and not (part.get("synthetic") or part.get("ignored"))
    ]
    texts = dict.fromkeys(
        text_in(object_in(part.get("metadata")), "typed") or text_in(part, "text") for part in own
    )
    return [_unquoted(text) for text in texts]


def _unquoted(text: str) -> str:
    """Return a prompt without the quotes that `opencode run` puts around an argument with spaces."""
    words = without_command(text)
    is_quoted = len(words) > 2 and words[0] == words[-1] == '"' and '"' not in words[1:-1].replace('\\"', "")
    return text.removesuffix(words) + words[1:-1].replace('\\"', '"') if is_quoted else text


def _replies(call: Object) -> list[Piece]:
    state = object_in(call.get("state"))
    if (error := text_in(state, "error")).startswith("The user rejected"):
        return split_prompt(error.partition(_REFUSED)[2])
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
    """Return its databases. Each release channel has its own."""
    folder = machine.folder("XDG_DATA_HOME", ".local/share") / "opencode"
    named = machine.environ.get("OPENCODE_DB")
    return [
        path
        for path in ([folder / named] if named else sorted(folder.glob("opencode*.db")))
        if path.is_file()
    ]


def _live_database(machine: Machine) -> Path | None:
    def last_written(database: Path) -> float:
        return max(path.stat().st_mtime for path in (database, Path(f"{database}-wal")) if path.exists())

    return max(_databases(machine), key=last_written, default=None)


def _as_log(transcript: Path, max_messages: int = -1) -> AbstractContextManager[IO[bytes]]:
    """Return the conversation DATABASE/ID as lines: what never changes, what does, and each whole message."""
    database, name = transcript.parent, transcript.name
    sessions = _query(database, "SELECT directory, parent_id, title, revert FROM session WHERE id = ?", name)
    if not sessions:
        return nullcontext(io.BytesIO())
    [(directory, parent, title, revert)] = sessions
    newest = "SELECT id, data FROM message WHERE session_id = ?1 ORDER BY time_created DESC, id DESC LIMIT ?2"
    messages = {
        message_id: object_in(data) | {"id": message_id}
        for message_id, data in reversed(_query(database, newest, name, max_messages))
    }
    parts: dict[str, list[Object]] = {message_id: [] for message_id in messages}
    sql = f"SELECT message_id, data FROM part WHERE message_id IN (SELECT id FROM ({newest})) ORDER BY id"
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
            return connection.execute(sql, values).fetchall()
    except apsw.Error as error:
        raise InvalidInputError(
            f"{database} is not a readable database of OpenCode: {one_line(error)}"
        ) from None
