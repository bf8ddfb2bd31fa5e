"""Mines transcripts: turns become messages, and what they settle becomes facts.

Turns are grouped into exchanges: a request, the work that followed, and its answer. A transcript is read on
from a bookmark.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path, PurePosixPath
from typing import IO, Any

from memex.domain import categories, limits, times
from memex.domain.errors import InvalidInputError
from memex.domain.filesystem import repository_root
from memex.domain.hooks import is_agent
from memex.domain.names import AGENT, Actor, digest, source_address
from memex.editors.events import (
    ASSISTANT,
    COMPLETED,
    DELETED,
    IN_PROGRESS,
    PENDING,
    USER,
    Action,
    Checkpoint,
    Event,
    Todo,
    Todos,
    Transcript,
    Turn,
)
from memex.editors.prompts import without_command
from memex.editors.transcripts import loader
from memex.hooks import conversation_notes, extraction
from memex.hooks.extraction import StoredTurn
from memex.ingest import removal, writer
from memex.ingest.drafts import Draft, identity_of, make_draft
from memex.ingest.writer import Intent, known_source
from memex.language import decisions
from memex.storage.conversations import history
from memex.storage.database import Database, Transaction
from memex.storage.records import erasures, sources
from memex.storage.records.sources import SourceRow
from memex.text.echoes import without_echoes
from memex.text.secrets import redact

# An agent's longer turn reports something, whatever follows it.
MAX_NARRATION = 600
MAX_TODOS, MAX_TODO_LENGTH = 100, 300

_TODO_MARKS = {PENDING: " ", IN_PROGRESS: "~", COMPLETED: "x"}
_TODO_STATES = {mark: state for state, mark in _TODO_MARKS.items()}
_TODO_LINE = re.compile(r"(?m)^- \[(.)\] (?:#(\S+) )?(.*)")


def may_be_narration(event: Event) -> bool:
    """True for a short turn of an agent's, which is narration if a tool call follows it."""
    return (
        isinstance(event, Turn)
        and not event.category
        and is_agent(event.speaker)
        and len(event.text) < MAX_NARRATION
    )


def with_categories(events: Sequence[Event]) -> list[Event]:
    """Return the events with each plain turn marked as a request, an answer or narration.

    Paths are made relative to the project in which the last turn was said.
    """
    marked: list[Event] = []
    directory = ""
    for event, following in pairwise([*events, None]):
        assert event
        if isinstance(event, Action):
            event = event._replace(files=_project_paths(event.files, directory))
        else:
            directory = event.directory or directory
        if isinstance(event, Turn) and not event.category:
            event = event._replace(category=_category(event, following))
        marked.append(event)
    return marked


def _category(turn: Turn, following: Event | None) -> str:
    if not is_agent(turn.speaker):
        return categories.REQUEST if turn.speaker.lower() == USER else ""
    is_work_next = isinstance(following, Action | Todos) and following.thread == turn.thread
    return categories.NARRATION if is_work_next and may_be_narration(turn) else categories.ANSWER


def _project_paths(paths: Iterable[str], directory: str) -> tuple[str, ...]:
    """Return the paths from the repository's root, without an editor's own files, such as its plans."""
    start = Path(directory.replace("\\", "/"))
    root = repository_root(start) or start
    kept = []
    for path in (PurePosixPath(start.as_posix(), path.replace("\\", "/")) for path in paths):
        if directory and path.is_relative_to(root.as_posix()):
            kept.append(path.relative_to(root.as_posix()).as_posix())
        elif not any(part.startswith(".") for part in path.parts[:-1]):
            kept.append(path.as_posix())
    return tuple(redact(path, guess=False)[:500] for path in kept)


def link_exchanges(
    tx: Transaction, steps: Iterable[tuple[Draft, SourceRow] | Action | None], exchange_id: str | None
) -> str | None:
    """Assign each stored turn, changed file and commit to its exchange. Return the id of the last, open one.

    An exchange has the id of its first turn. None among the `steps` ends the open exchange.
    """
    opener = sources.get(tx, exchange_id) if exchange_id else None
    for step in steps:
        if step is None:
            opener = None
        elif isinstance(step, Action):
            if opener and not opener.redacted and opener.thread == step.thread[:200]:
                sources.add_files(tx, opener.id, step.files)
                if step.commit:
                    sources.change(tx, opener.id, commit_hash=step.commit)
        elif step[0].category not in (categories.TODO, categories.TITLE, categories.SUMMARY):
            draft, source = step
            is_typed = not is_agent(draft.speaker) and draft.category != categories.ATTACHMENT
            if is_typed or not opener or opener.thread != source.thread:
                opener = source
            # A turn from a hook has no branch until the transcript gives it one.
            branch = source.branch or (None if source.redacted else draft.branch)
            if (source.exchange_id, source.branch) != (opener.id, branch):
                sources.change(tx, source.id, exchange_id=opener.id, branch=branch)
    return opener.id if opener else None


def as_turn(todos: Todos) -> Turn:
    """Return an empty turn with the time and place of a change to a to-do list, for routing it."""
    return Turn(todos.thread, ASSISTANT, "", at=todos.at, directory=todos.directory, branch=todos.branch)


class TodoLists:
    """Follows the agents' to-do lists through a batch. A conversation has one, revised as it changes."""

    def __init__(self) -> None:
        self._lists: dict[str, tuple[Todos, str]] = {}

    def apply(self, tx: Transaction, change: Todos, folder: str) -> None:
        """Update a conversation's list. Items with keys change the list; items without replace it."""
        items = change.items
        if any(item.key for item in items):
            by_key = {item.key: item for item in self._current(tx, change.thread) if item.key}
            for item in items:
                old = by_key.get(item.key, item)
                by_key[item.key] = Todo(item.text or old.text, item.state or old.state, item.key)
            items = tuple(by_key.values())
        kept = tuple(item for item in items if item.text.strip() and item.state != DELETED)
        self._lists[change.thread] = (change._replace(items=kept[-MAX_TODOS:]), folder)

    def drafts(self) -> list[Draft]:
        """Return a draft of each list that changed."""
        return [
            replace(
                make_draft(
                    "\n".join(["To-do list", *map(_todo_line, todos.items)]),
                    "message",
                    folder=folder,
                    at=times.to_datetime(todos.at),
                    speaker=ASSISTANT,
                    thread=thread[:200],
                    uri=f"todo:{thread[:200]}",
                    branch=todos.branch[:200] or None,
                ),
                category=categories.TODO,
            )
            for thread, (todos, folder) in self._lists.items()
        ]

    def _current(self, tx: Transaction, thread: str) -> Sequence[Todo]:
        if thread in self._lists:
            return self._lists[thread][0].items
        stored = history.latest_with_uri(tx, f"todo:{thread[:200]}")
        return todos_in(sources.content(tx, stored.revision_id)) if stored else []


def todos_in(stored: str) -> list[Todo]:
    """Return the items in the text of a stored to-do list."""
    return [
        Todo(text, _TODO_STATES.get(mark, PENDING), key) for mark, key, text in _TODO_LINE.findall(stored)
    ]


def _todo_line(item: Todo) -> str:
    key = f"#{''.join(item.key.split())} " if item.key else ""
    text = " ".join(redact(item.text).split())[:MAX_TODO_LENGTH]
    return f"- [{_TODO_MARKS.get(item.state, ' ')}] {key}{text}"


class TurnMatcher:
    """Joins a turn that came from a hook to the same turn in a transcript.

    A hook knows a turn only by its words, and a transcript by its id. The first turn of a transcript that has
    those words renames the record to its id; any later one is a turn of its own.
    """

    def __init__(self) -> None:
        self._unsaved: dict[str, Draft] = {}  # By the id of the source that is to be renamed.

    def choose(self, tx: Transaction, by_words: Draft, by_id: Draft) -> Draft:
        """Return the draft under which a transcript's turn is stored, or is already known."""
        if known_source(tx, by_id) or not (from_hook := known_source(tx, by_words)):
            return by_id
        if from_hook.forgotten_at is not None:  # What a person forgot stays out, however often it is said.
            return by_id if from_hook.forget_reason == history.TAKEN_BACK else by_words
        if from_hook.uri != by_words.uri:
            return by_id
        return by_words if self._unsaved.setdefault(from_hook.id, by_id).uri == by_id.uri else by_id

    def save(self, db: Database) -> None:
        """Rename the turns that `choose` has matched."""
        if self._unsaved:
            with db.write() as tx:
                for source_id, by_id in self._unsaved.items():
                    if (source := sources.get(tx, source_id)) and not source.redacted:
                        sources.claim_identity(tx, by_id.identity, source_id)
                        sources.change(tx, source_id, uri=by_id.uri)
            self._unsaved = {}


def take_back(db: Database, source_id: str, actor: Actor) -> None:
    """Forget a turn that the user rewound, with its facts. The same words may be stored again later."""
    with db.write() as tx:
        source = sources.get(tx, source_id)
        if source is None or source.forgotten_at is not None:
            return
        removal.forget(db, source_address(source_id), history.TAKEN_BACK, actor, erase=False)
        sources.keep_only_identity(tx, identity_of(source.folder, source.uri), source_id)


_BATCH_EVENTS = 400
_BATCH_CHARACTERS = 128 * limits.KIB
_BYTES_COMPARED = 512
# Four bytes a character at most, so a part is within the limit of a memory.
MAX_PART_LENGTH = limits.MEMORY_BYTES // 4
_SPEECH = (None, categories.REQUEST, categories.ANSWER, categories.CHAT)

FolderOf = Callable[[Turn, dict[str, Any]], str | None]
"""Returns a turn's folder, or None to leave it out. It may keep state for the transcript in the dict."""


class Miner:
    """Stores transcripts as messages and facts, and counts what it stored.

    All that it writes has agent trust, and so is redacted.
    """

    def __init__(
        self,
        db: Database,
        channel: str,
        folder_of: FolderOf,
        *,
        draw_facts: bool = True,
        llm: bool = True,
        editor: str = "",
    ) -> None:
        """`editor` is the writer of whatever does not come from an editor's own log."""
        self._db, self._folder_of, self._editor = db, folder_of, editor
        self._actor = Actor(channel, AGENT, editor)
        self._draw_facts, self._llm = draw_facts, llm
        self.outcomes: Counter[str] = Counter()
        self.memories: Counter[str] = Counter()
        self.threads: set[str] = set()
        self._matcher = TurnMatcher()
        # Whether the current transcript has had an excluded turn, which a summary might repeat.
        self._has_excluded_turn = False
        self._routing: dict[str, Any] = {}
        self._open_exchange: str | None = None
        self._redactor, self._thread = conversation_notes.load_redactor(), ""
        # What was mined under format 1 is read again up to this offset, for its files, plans and summaries.
        # A turn that was not stored then may have been said in a pause or deleted, so it is left out with
        # the rest of its exchange: that is a gap. So is the rest of a forgotten turn's exchange.
        self._reread_to, self._is_in_a_gap = 0, False

    def mine(
        self,
        transcript: Transcript,
        *,
        encoding: str | None = None,
        thread: str = "",
        skip: int = 0,
        until: float = float("inf"),
        on_batch: Callable[[int], None] = lambda _offset: None,
    ) -> bool:
        """Store a transcript's turns from its bookmark on. Return False if the time `until` came first.

        `thread` overrides the transcript's own, and the first `skip` bytes are left out. Raises
        `InvalidInputError` for a file that has no turns.
        """
        with transcript.open() as stream:
            place = self._bookmark(transcript, stream)
            has_turns = bool(place.known.get("has_turns"))
            reached = Checkpoint(max(place.offset, skip), place.known | {"skip": skip})
            self._has_excluded_turn = bool(skip or place.known.get("has_withheld"))
            self._reread_to = place.known.get("reread_to", 0)
            self._is_in_a_gap = bool(self._reread_to and reached.offset)
            self._open_exchange = place.known.get("exchange")
            self._routing = dict(place.known.get("routing", {}))
            self._redactor, self._thread = conversation_notes.load_redactor(place.known.get("secrets")), ""
            unnamed = f"talk-{digest(transcript.name)[:12]}"
            batch: list[Event] = []
            size, finished, damaged = 0, True, set[int]()
            for item in loader.read_events(stream, transcript, reached, encoding, damaged):
                if isinstance(item, Checkpoint):
                    reached = Checkpoint(item.offset, item.known | {"has_turns": has_turns})
                    if not (finished := time.monotonic() < until or item.offset >= transcript.size):
                        break
                else:
                    batch.append(item._replace(thread=thread or item.thread or unnamed))
                    if isinstance(item, Turn):
                        size, has_turns = size + len(item.text), True
                is_full = len(batch) >= _BATCH_EVENTS or size >= _BATCH_CHARACTERS
                if 0 < self._reread_to <= reached.offset:
                    self._commit(transcript, batch, reached)
                    batch, size = [], 0
                elif is_full and not may_be_narration(batch[-1]):  # Its category needs the next.
                    self._commit(transcript, batch, reached)
                    on_batch(stream.tell())
                    batch, size = [], 0
            if batch or reached.offset != place.offset:
                self._commit(transcript, batch, reached)
        self.outcomes["damaged"] += len(damaged)
        if finished and not has_turns and not reached.known.get("is_housekeeping"):
            raise InvalidInputError(
                f"{transcript.name} holds no turns: it is neither an editor's log, an export of chats, "
                "nor text with `## User` and `## Assistant` headings or lines like `Wren: text`"
            )
        return finished

    def add_hook_turn(self, turn: Turn, folder: str) -> None:
        """Store a turn that came from a hook. The same words in the transcript are later matched to it."""
        with self._db.read() as tx:
            self._open_exchange = history.last_exchange(tx, turn.thread[:200])
            if history.has_said(tx, turn.thread[:200], turn.speaker[:200], digest(turn.text)):
                return
            # The transcript may have shown secrets that the hook was never told.
            self._redactor = conversation_notes.load_redactor(history.bookmark(tx, _secrets_key(turn.thread)))
        if turn.speaker == USER:
            self._redactor.is_private = False  # The hook has taken out the tag that closes it.
        self._thread = ""
        self._store([turn], hook_folder=folder)

    def _commit(self, transcript: Transcript, batch: Sequence[Event], place: Checkpoint) -> None:
        """Store a batch of events, and then move the bookmark, so that a kill only repeats some work."""
        self._actor = self._actor._replace(name=place.known.get("format") or self._editor)
        self._store(batch)
        if place.offset >= self._reread_to:
            self._reread_to, self._is_in_a_gap = 0, False
        if transcript.path and place.offset:
            with transcript.open() as stream:
                seal = _fingerprint(stream, place.offset)
            known = place.known | {"has_withheld": self._has_excluded_turn, "exchange": self._open_exchange}
            known |= {"routing": self._routing, "reread_to": self._reread_to}
            known.pop("before", None)
            secrets = self._redactor.state()
            bookmark = {"offset": place.offset, "known": known | {"secrets": secrets}, "seal": seal}
            with self._db.write() as tx:
                if self._thread and (secrets or history.bookmark(tx, _secrets_key(self._thread))):
                    history.set_bookmark(tx, _secrets_key(self._thread), secrets)
                history.set_bookmark(tx, digest(transcript.path.as_uri()), bookmark)

    def _bookmark(self, transcript: Transcript, stream: IO[bytes]) -> Checkpoint:
        """Return the place from which to continue reading.

        For a file that was rewritten, that is its start.
        """
        place = Checkpoint(0, {"directory": transcript.directory})
        if transcript.path:
            with self._db.read() as tx:
                saved = history.bookmark(tx, digest(transcript.path.as_uri()))
            if saved and saved["seal"] == _fingerprint(stream, saved["offset"]):
                is_format_1 = "reread_to" not in saved["known"]
                again = Checkpoint(0, place.known | {"reread_to": saved["offset"]})
                place = again if is_format_1 else Checkpoint(saved["offset"], saved["known"])
            elif saved:
                place.known["before"] = saved["known"]
            stream.seek(0)
        return place

    def _store(self, events: Sequence[Event], hook_folder: str | None = None) -> None:
        """Store events. `hook_folder` is given for turns from a hook, whose folder is already decided."""
        # A turn may be said, taken back and said again within one batch.
        for _, run in groupby(with_categories(events), key=_is_abandoned):
            self._store_run(list(run), hook_folder)

    def _store_run(self, events: Sequence[Event], hook_folder: str | None) -> None:
        """Store a run of events, link them into exchanges, and mine their facts."""
        steps, abandoned = self._plan(events, hook_folder)
        self._matcher.save(self._db)
        for source_id in abandoned:
            take_back(self._db, source_id, self._actor)
        drafts = [step for step in steps if isinstance(step, Draft)]
        written = writer.write(self._db, drafts, self._actor, Intent.BULK).written if drafts else []
        for draft, (outcome, _) in zip(drafts, written, strict=True):
            self.outcomes[outcome] += draft.category not in (categories.TODO, categories.TITLE)
            self.threads.add(draft.thread or "")
        rows = iter(source for _, source in written)
        stored = [(step, next(rows)) if isinstance(step, Draft) else step for step in steps]
        if stored:
            with self._db.write() as tx:
                self._open_exchange = link_exchanges(tx, stored, self._open_exchange)
        if self._draw_facts:
            self._mine_facts(drafts, written)

    def _plan(
        self, events: Sequence[Event], hook_folder: str | None
    ) -> tuple[list[Draft | Action | None], list[str]]:
        """Return what to store, in order, and the ids of the turns that were taken back.

        None stands for a turn that is left out, and ends the open exchange.
        """
        steps: list[Draft | Action | None] = []
        abandoned, todo_lists = [], TodoLists()
        with self._db.read() as tx:
            for event in events:
                if isinstance(event, Action):
                    # Some transcripts do not name an action's tool, so it may be a skipped tool's.
                    action = Action(event.thread) if self._routing.get("skips_tools") else event
                    steps.append(None if self._redactor.is_private else action)
                    continue
                turn = event if isinstance(event, Turn) else as_turn(event)
                # Route before redacting: a barred turn is recognised by its original words.
                folder = self._folder_of(turn, self._routing) if hook_folder is None else hook_folder
                event = self._redacted(event)
                if folder is None:
                    self.outcomes["excluded"] += isinstance(event, Turn)
                    self._has_excluded_turn = True
                    steps.append(None)
                elif self._is_of_a_forgotten_conversation(tx, event, folder):
                    continue
                elif isinstance(event, Todos):
                    if not (self._redactor.is_private or self._is_in_a_gap):
                        todo_lists.apply(tx, event, folder)
                elif (
                    event.category not in (categories.SUMMARY, categories.TITLE)
                    or not self._has_excluded_turn
                ):
                    for draft in self._drafts(tx, event, folder, hook_folder is not None):
                        known = known_source(tx, draft)
                        self._has_excluded_turn |= bool(known and known.redacted)
                        if self._reread_to and draft.category in (*_SPEECH, categories.NARRATION):
                            continues_gap = self._is_in_a_gap and is_agent(draft.speaker)
                            self._is_in_a_gap = continues_gap or not known or bool(known.forgotten_at)
                        if not known and (self._is_in_a_gap or was_erased(tx, draft)):
                            self.outcomes["excluded" if self._is_in_a_gap else "forgotten"] += 1
                            self._has_excluded_turn = True
                            steps.append(None)
                        elif not turn.abandoned:
                            steps.append(draft)
                        elif known and known.trust == AGENT:
                            abandoned.append(known.id)
        return [*steps, *todo_lists.drafts()], abandoned

    def _is_of_a_forgotten_conversation(self, tx: Transaction, event: Turn | Todos, folder: str) -> bool:
        """True for a title, summary, plan, attachment or to-do list of what was forgotten.

        It may not have been stored by then, and so have left no record to say so.
        """
        if isinstance(event, Turn) and event.category in (*_SPEECH, categories.NARRATION, ""):
            return False
        since = history.kept_since(tx, folder, event.thread[:200])
        return bool(self._reread_to) if since is None else (event.at or 0) < since

    def _redacted(self, event: Turn | Todos) -> Turn | Todos:
        """Return the event without secrets. Excluded turns pass here too, as they may open a private span."""
        redactor = self._redactor
        if self._thread and event.thread != self._thread:
            redactor.start_another_thread()
        self._thread = event.thread
        if isinstance(event, Todos):
            items = (item._replace(text=redactor.without_repeats(item.text)) for item in event.items)
            return event._replace(items=tuple(items))
        self._has_excluded_turn |= "<private" in event.text.lower()
        if event.category in (categories.TITLE, categories.SUMMARY):
            return event._replace(text=redactor.without_repeats(redact(event.text)))
        by_agent = is_agent(event.speaker) or event.category == categories.ATTACHMENT
        return event._replace(text=redactor.clean(event.text, by_agent=by_agent))

    def _mine_facts(self, drafts: Sequence[Draft], written: Sequence[writer.Written]) -> None:
        """Find the statements that these turns make, and store them as facts."""
        found, new_ids, now = [], [], times.now()
        for draft, (outcome, source) in zip(drafts, written, strict=True):
            if source.forgotten_at is not None or draft.category not in _SPEECH:
                continue
            text = without_command(draft.text)
            turn = StoredTurn(
                source.id, draft.speaker or "", source.folder, draft.at or now, text, draft.category
            )
            found += [
                (turn, takeaway) for takeaway in decisions.takeaways(turn.content, turn.speaker, turn.at)
            ]
            if outcome != "unchanged" and self._llm:
                new_ids.append(source.id)
        if found or new_ids:
            with self._db.write() as tx:
                self.memories += extraction.store_mined(self._db, found, self._actor)
                extraction.enqueue_for_llm(tx, new_ids, self._actor)

    def _drafts(self, tx: Transaction, turn: Turn, folder: str, is_from_hook: bool) -> list[Draft]:
        """Return the drafts for a turn: one, unless it is too long for a single memory."""
        text, drafts = without_echoes(turn.text), []
        thread, speaker = turn.thread[:200], turn.speaker[:200]
        for start in range(0, len(text), MAX_PART_LENGTH):
            if not (part := text[start : start + MAX_PART_LENGTH].strip()):
                continue
            by_words = uri_by_words(thread, speaker, part)
            draft = make_draft(
                part,
                "message",
                folder=folder,
                at=times.to_datetime(turn.at),
                speaker=speaker,
                thread=thread,
                uri=by_words,
                branch=turn.branch[:200] or None,
            )
            draft = replace(draft, category=turn.category or None)
            if is_from_hook and history.has_said(tx, thread, speaker, digest(part)):
                continue
            if not is_from_hook:
                # An id stays the same when a resumed conversation replays the turn under another name.
                by_id = replace(draft, uri=f"turn:{digest(f'{turn.id or (by_words, turn.at)} {start}')}")
                formerly = replace(draft, uri=f"turn:{digest(f'{turn.former_id} {start}')}")
                is_old = turn.former_id and (known_source(tx, formerly) or was_erased(tx, formerly))
                draft = formerly if is_old else self._matcher.choose(tx, draft, by_id)
            drafts.append(draft)
        return drafts


def uri_by_words(thread: str, speaker: str, text: str) -> str:
    """Return the uri of a turn whose id in its transcript is not known."""
    return f"turn:{digest(f'{thread} {speaker} {text}')}"


def _secrets_key(thread: str) -> str:
    """Return the name of the bookmark that holds what a conversation's redactor knows."""
    return digest(f"secrets {thread}")


def was_erased(tx: Transaction, draft: Draft) -> bool:
    """True if the turn was deleted, or is an erased turn's copy in a forked conversation."""
    return erasures.has_any_hash(tx, [draft.identity, erasures.words_hash(draft.speaker, draft.text)])


def _is_abandoned(event: Event) -> bool:
    return isinstance(event, Turn) and event.abandoned


def _fingerprint(stream: IO[bytes], offset: int) -> str:
    """Return a hash of a file's first bytes and of those before `offset`, which shows if it was rewritten."""
    pieces = []
    for start in (0, max(offset - _BYTES_COMPARED, 0)):
        stream.seek(start)
        pieces.append(stream.read(min(offset, _BYTES_COMPARED)).hex())
    return digest(" ".join(pieces))
