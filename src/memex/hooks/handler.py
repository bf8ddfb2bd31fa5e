"""What a hook does with an event. It runs before every prompt, so each import waits until it is needed."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memex.domain import categories, hooks
from memex.domain.errors import NotFoundError
from memex.domain.hooks import HookEvent, HookSettings
from memex.domain.names import DEFAULT_KB, id_in
from memex.domain.setting_files import CAPTURE, DIARY, INJECT, MINE
from memex.editors.prompts import without_command
from memex.hooks import context_block, socket_client, spool
from memex.hooks.context_block import Recalled
from memex.hooks.conversation_notes import Conversation, current_branch
from memex.storage.sqlite import paths
from memex.text.tokens import count_tokens, ends_of

if TYPE_CHECKING:
    from memex.hooks.shared_files import Listing
    from memex.storage.database import Database, Transaction
    from memex.storage.postgres.client import Server

MAX_QUERY = 3000
SECONDS_BETWEEN_SYNCS = 300
# Shares of the time that is left: for a server to answer, and for storing what is spooled.
_SERVER_TIME_SHARE, _STORING_TIME_SHARE = 0.35, 0.6


class Hook:
    """Handles one event. Whatever it captures is written to the spool before anything slow begins."""

    def __init__(
        self,
        event: HookEvent,
        settings: HookSettings,
        deadline: float,
        store_spooled: Callable[[float], None],
    ) -> None:
        """`deadline` is a monotonic time.

        `store_spooled` loads the engine, and until such a time stores events and new shared files.
        """
        self._event, self._settings, self._deadline = event, settings, deadline
        self._store_spooled, self._at = store_spooled, time.time_ns() // 1000
        self._folder = hooks_folder_of(settings)
        self._spool = spool.Spool(self._folder, event.conversation)
        self._conversation = Conversation(self._folder, event.conversation)
        self._project = event.project
        self._actions = set(settings.values[f"on_{event.kind}"])
        self._footers: list[str] = []

    def run(self) -> list[Recalled]:
        """Handle the event, and return the items to give the agent."""
        kb_id = self._settings.kb
        if kb_id.lower() != DEFAULT_KB and not (self._settings.url or self._database_file()):
            raise _no_such_kb(kb_id)
        handlers = {"prompt": self._on_prompt, "post": self._on_post, "start": self._on_start}
        items = handlers.get(self._event.kind, self._on_save)()
        claimed = self._conversation.claim([item.uri for item in items]) if items else []
        return [item for item in items if item.uri in claimed]

    def as_block(self, items: list[Recalled]) -> str:
        return context_block.render(items, self._footers)

    def _on_prompt(self) -> list[Recalled]:
        """Capture a prompt, and return its reminders, after the brief if that is due."""
        event = self._event
        if event.compacted_at > self._conversation.compacted_at:
            self._conversation.note(compacted=True)
        is_brief_due = event.briefs_on_prompt and not self._conversation.is_briefed
        is_behind = is_brief_due and bool(self._spool.captured())
        prompt = without_command(self._capture_prompt())
        brief = self._brief(is_behind) if is_brief_due else []
        if INJECT not in self._actions or not prompt or not (event.can_inject or event.can_hold):
            return brief
        prompt = ends_of(prompt, MAX_QUERY)
        reminders = self._recall(prompt, brief)
        if event.can_inject:
            return brief + reminders
        if reminders or self._conversation.last("held").get("held"):
            self._conversation.note(held=[id_in(item.uri) for item in reminders])
        return []

    def _capture_prompt(self) -> str:
        """Redact and spool the parts of the prompt, and return its text without attachments."""
        turns = []
        for speaker, text, category in self._event.pieces:
            if text := self._conversation.redact(text, by_agent=bool(category) or hooks.is_agent(speaker)):
                turns.append((speaker, text, category))
        if turns and CAPTURE in self._actions and self._event.conversation:
            self._spool_turns(spool.PROMPT, turns=turns)
        return "\n\n".join(text for _, text, category in turns if category != categories.ATTACHMENT)

    def _on_post(self) -> list[Recalled]:
        """Capture a tool call's signals. Return fixes for its errors, and reminders held since the prompt."""
        from memex.hooks import tool_signals

        call, skipped, signals = self._event.call, self._settings.values["skip_tools"], []
        capturing = CAPTURE in self._actions and not (
            call and skipped and hooks.matches_any([call.name], skipped)
        )
        if call := call and self._conversation.redact_call(call):
            signals = tool_signals.signals_of(
                call, self._event.directory, self._conversation.call_notes(), capturing
            )
        elif self._event.text:
            signals = tool_signals.signals_in_text(self._event.text)
        is_behind = bool(signals and self._spool.waiting(spool.FIX))
        for signal in signals if capturing else ():
            label = spool.FIX if signal.stage in (categories.TRIED, categories.FIXED) else spool.SIGNAL
            self._spool.add(label, signal=signal._asdict(), folder=self._project, editor=self._event.editor)
        if INJECT not in self._actions or not self._event.can_inject:
            return []
        held = self._conversation.last("held").get("held", [])
        errors = [signal for signal in signals if signal.stage == categories.OPEN and signal.error]
        if not (held or errors) or not self._catch_up(is_behind):
            return []
        from memex.hooks import recall, reminders
        from memex.storage.conversations.recall import scope_of

        request = self._request()
        with self._open() as db:
            with db.read() as tx:
                where = scope_of(request | self._shared(tx))
                fixes = [
                    item
                    for error in errors
                    for item in recall.answer_error(tx, where, error.uri or "", error.error)
                ]
                waiting = reminders.with_ids(tx, where, held) if held else []
                due = reminders.with_gone_marked(tx, [*fixes, *waiting])
            if held:
                self._conversation.note(held=[])
            unseen = [item for item in due if item.uri not in request["shown"]]
            found = context_block.fit_in_order(unseen, request["tokens"])
        # Held reminders were already logged with their prompt.
        if given := [item for item in found if id_in(item.uri) not in held]:
            self._log("error", given)
        return found

    def _on_start(self) -> list[Recalled]:
        self._start_sync(SECONDS_BETWEEN_SYNCS)
        if self._event.compacted:
            self._conversation.note(compacted=True)
        return [] if self._event.briefs_on_prompt else self._brief(bool(self._spool.captured()))

    def _brief(self, is_behind: bool) -> list[Recalled]:
        """Return the brief. `is_behind` means that spooled events must be stored first."""
        if INJECT not in self._settings.values["on_start"]:
            return []
        if self._event.briefs_on_prompt:
            self._conversation.note(briefed=True)
        if not self._catch_up(is_behind):
            return []
        from memex.hooks import brief
        from memex.storage.conversations.recall import scope_of

        request = self._request()
        with self._open() as db:
            with db.read() as tx:
                where = scope_of(request | self._shared(tx))
                items, footers = brief.build_brief(tx, where, request["branch"], request["tokens"])
            if unseen := [item for item in items if item.uri not in request["shown"]]:
                self._footers = footers
                self._log("start", unseen, self._footers)
        return unseen

    def _on_save(self) -> list[Recalled]:
        """On a stop or compaction, spool the turns and the transcript, and have the spool stored."""
        event = self._event
        if event.kind == "compact" and event.conversation:
            self._conversation.note(compacted=True)
        if CAPTURE in self._actions:
            redact = self._conversation.redact
            said = (
                ("user", redact(event.prompt, by_agent=False)),
                ("assistant", redact(event.answer, by_agent=True)),
            )
            self._spool_turns(
                spool.TRANSCRIPT,
                turns=[turn for turn in said if turn[1]],
                text=redact(event.text, by_agent=False),
                transcript=event.transcript,
                skip=self._conversation.passed_over(event.transcript).get("size", 0),
                diary=DIARY in self._actions,
                ended=event.ended,
            )
        self._start_sync(0 if event.ended else SECONDS_BETWEEN_SYNCS)  # It stores the spool first.
        if self._spool.waiting() and not socket_client.ask(
            self._folder, self._time_left(_SERVER_TIME_SHARE), do="store"
        ):
            self._catch_up(is_behind=True)
        return []

    def _start_sync(self, seconds_apart: float) -> None:
        """Sync in a process of its own. While a server runs it syncs often, so that none is due here."""
        if paths.claim_sync(self._folder, seconds_apart):
            self._start_command("sync")

    def _start_command(self, name: str) -> None:
        from memex.domain.processes import start_detached

        place = self._settings.url or str(self._settings.folder)
        start_detached("-m", "memex", name, "--kb", self._settings.kb, db=place)

    def _spool_turns(self, label: str, **event: Any) -> None:
        thread, mine = self._event.conversation, MINE in self._actions
        event |= {"directory": str(self._event.directory), "editor": self._event.editor}
        self._spool.add(label, thread=thread, folder=self._project, mine=mine, **event)

    def _request(self) -> dict[str, Any]:
        """Return what a server, or else this process, needs to know to recall for this conversation."""
        return {
            "project": self._project,
            "home": str(self._event.home or ""),
            "branch": current_branch(self._event.directory),
            "thread": self._conversation.name,
            "since": self._conversation.compacted_at,
            "shown": self._conversation.shown,
            "editor": self._event.editor,
            "transcript": self._event.transcript,
            "tokens": self._settings.values["inject_tokens"],
        }

    def _recall(self, prompt: str, brief: list[Recalled]) -> list[Recalled]:
        """Return a prompt's reminders, from a running server or else from the database."""
        shown = [*self._conversation.shown, *(item.uri for item in brief)]
        request, is_behind = self._request() | {"prompt": prompt, "shown": shown}, self._spool.has_news()
        seconds = self._time_left(_SERVER_TIME_SHARE)
        if reply := socket_client.ask(self._folder, seconds, do="recall", behind=is_behind, **request):
            reminders = [Recalled(*item) for item in reply["items"]]
        elif self._catch_up(is_behind):
            from memex.hooks import recall

            with self._open() as db:
                with db.read() as tx:
                    request |= self._shared(tx)
                reminders = recall.answer_prompt(db, request)
        else:
            return []
        self._log("prompt", reminders)
        return reminders

    def _log(self, event: str, items: Sequence[Recalled], footers: Sequence[str] = ()) -> None:
        """Spool a log entry of what was given.

        Writing it to the database would cost as much as the recall did.
        """
        if not self._settings.values["capture"]:  # The log would show the project and the hours worked.
            return
        entry = {
            "at": self._at,
            "event": event,
            "thread": self._conversation.name,
            "folder": self._project,
            "items": [{"uri": item.uri, "chance": item.score, "why": item.why} for item in items],
            "tokens": count_tokens(context_block.render(items, footers)),
        }
        with suppress(OSError):  # A full disk must not cost the agent its reminders.
            self._spool.add(spool.RECALL, recall=entry)

    def _catch_up(self, is_behind: bool) -> bool:
        """Store the spool if `is_behind`, and new shared files. Return whether there is a database."""
        if self._has_older_format():  # A migration that the deadline cuts short would begin anew each time.
            self._start_command("status")
        if is_behind or self._has_new_shared_files():
            self._store_spooled(time.monotonic() + self._time_left(_STORING_TIME_SHARE))
            if vars(self).get("_postgres", True) is None:  # Storing has made it meanwhile.
                del self._postgres
        return self._has_database()

    @cached_property
    def _shared_files(self) -> "Listing | None":
        from memex.hooks import shared_files

        return shared_files.list_files(self._event.home) if self._event.home else None

    def _has_new_shared_files(self) -> bool:
        from memex.hooks import shared_files

        if not (self._shared_files and self._shared_files.files):
            return False
        if not self._has_database():
            return True
        with self._open() as db, db.read() as tx:
            return bool(shared_files.view_of(tx, self._shared_files).unread)

    def _shared(self, tx: "Transaction") -> dict[str, list[str]]:
        from memex.hooks import shared_files

        return shared_files.view_of(tx, self._shared_files).as_request()

    def _has_database(self) -> bool:
        if self._settings.url:
            return self._postgres is not None
        return bool((path := self._database_file()) and path.stat().st_size)

    def _has_older_format(self) -> bool:
        from memex.storage import schema

        if self._settings.url:
            found = entry.format if (entry := self._server.entry(self._settings.kb)) else 0
        else:
            from memex.storage.sqlite.database import stated_version

            found = stated_version(path) if (path := self._database_file()) else 0
        return 0 < found < len(schema.KNOWLEDGE_BASE)

    def _database_file(self) -> Path | None:
        return paths.database_file(self._settings.folder, self._settings.kb)

    @cached_property
    def _server(self) -> "Server":
        """PostgreSQL. A hook loads psycopg only if it must read and no server of Memex's answers it."""
        from memex.storage.postgres.client import Server

        seconds = self._time_left(_STORING_TIME_SHARE)
        return Server(self._settings.url or "", self._settings.folder, seconds, False)

    @cached_property
    def _postgres(self) -> "Database | None":
        from memex.storage.postgres.database import PostgresDatabase

        kb_id, server = self._settings.kb, self._server
        if entry := server.entry(kb_id):
            return PostgresDatabase(server, entry.name, entry.kb_id).brought_up_to_date(entry.format)
        if kb_id.lower() != DEFAULT_KB:
            raise _no_such_kb(kb_id)
        return None

    def _open(self) -> "AbstractContextManager[Database]":
        if self._settings.url and self._postgres:
            return nullcontext(self._postgres)
        from memex.storage.sqlite.database import KNOWLEDGE_BASE, SqliteDatabase

        seconds = self._time_left(_STORING_TIME_SHARE)
        return closing(SqliteDatabase(self._database_file() or Path(), KNOWLEDGE_BASE, None, seconds))

    def _time_left(self, share: float) -> float:
        """Return this share of the seconds until the deadline."""
        return max(self._deadline - time.monotonic(), 0.01) * share


def hooks_folder_of(settings: HookSettings) -> Path:
    return paths.hooks_folder(settings.folder, settings.kb)


def _no_such_kb(kb_id: str) -> NotFoundError:
    return NotFoundError(f"there is no knowledge base {kb_id!r}; make it with: memex kb create {kb_id}")
