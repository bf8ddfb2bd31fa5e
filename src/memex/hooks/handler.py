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
from memex.hooks.branches import checked_out
from memex.hooks.context_block import Recalled
from memex.hooks.conversation import Conversation
from memex.storage.sqlite import places
from memex.text.tokens import count_tokens, ends_of

if TYPE_CHECKING:
    from memex.storage.database import Database

MAX_QUERY = 3000
# Shares of the time that is left: for a server to answer, and for storing what is spooled.
_FOR_A_SERVER, _FOR_STORING = 0.35, 0.6


class Hook:
    """`deadline` is a monotonic time. Whatever is captured is in the spool before anything slow begins."""

    def __init__(
        self,
        event: HookEvent,
        settings: HookSettings,
        deadline: float,
        store_spooled: Callable[[float], None],
    ) -> None:
        """`store_spooled` loads the engine and stores events until the monotonic time that it is given."""
        self._event, self._settings, self._deadline = event, settings, deadline
        self._store_spooled, self._at = store_spooled, time.time_ns() // 1000
        self._folder = places.hooks_folder(settings.folder, settings.kb)
        self._spool = spool.Spool(self._folder, event.conversation)
        self._conversation = Conversation(self._folder, event.conversation)
        self._project = event.project
        self._actions = set(settings.values[f"on_{event.kind}"])
        self._footers: list[str] = []

    def run(self) -> list[Recalled]:
        """What to give the agent."""
        kb_id = self._settings.kb
        if kb_id.lower() != DEFAULT_KB and not (self._settings.url or self._file()):
            raise _no_such(kb_id)
        handlers = {"prompt": self._on_prompt, "post": self._on_post, "start": self._on_start}
        found = handlers.get(self._event.kind, self._on_save)()
        ours = self._conversation.claim([item.uri for item in found]) if found else []
        return [item for item in found if item.uri in ours]

    def as_block(self, items: list[Recalled]) -> str:
        return context_block.render(items, self._footers)

    def _on_prompt(self) -> list[Recalled]:
        event = self._event
        if event.compacted_at > self._conversation.compacted_at:
            self._conversation.note(compacted=True)
        is_brief_due = event.briefs_on_prompt and not self._conversation.is_briefed
        behind = is_brief_due and bool(self._spool.captured())
        prompt = without_command(self._hear_prompt())
        brief = self._brief(behind) if is_brief_due else []
        if INJECT not in self._actions or not prompt or not (event.can_inject or event.can_hold):
            return brief
        prompt = ends_of(prompt, MAX_QUERY)
        found = self._recall(prompt, brief)
        if event.can_inject:
            return brief + found
        if found or self._conversation.last("held").get("held"):
            self._conversation.note(held=[id_in(item.uri) for item in found])
        return []

    def _hear_prompt(self) -> str:
        """Spool all that is kept of the prompt, and return the part that says what the user wants."""
        turns = []
        for speaker, text, category in self._event.pieces:
            if text := self._conversation.redact(text, by_agent=bool(category) or hooks.is_agent(speaker)):
                turns.append((speaker, text, category))
        if turns and CAPTURE in self._actions and self._event.conversation:
            self._spool_turns(spool.PROMPT, turns=turns)
        return "\n\n".join(text for _, text, category in turns if category != categories.ATTACHMENT)

    def _on_post(self) -> list[Recalled]:
        from memex.hooks import calls

        call, skipped, signals = self._event.call, self._settings.values["skip_tools"], []
        capturing = CAPTURE in self._actions and not (
            call and skipped and hooks.matches([call.name], skipped)
        )
        if call := call and self._conversation.redact_call(call):
            signals = calls.signals_of(call, self._event.directory, self._conversation.trail(), capturing)
        elif self._event.text:
            signals = calls.signals_in_text(self._event.text)
        behind = bool(signals and self._spool.waiting(spool.FIX))
        for signal in signals if capturing else ():
            label = spool.FIX if signal.stage in (calls.TRIED, calls.FIXED) else spool.SIGNAL
            self._spool.add(label, signal=signal._asdict(), folder=self._project)
        if INJECT not in self._actions or not self._event.can_inject:
            return []
        held = self._conversation.last("held").get("held", [])
        errors = [signal for signal in signals if signal.stage == calls.OPEN and signal.error]
        if not (held or errors) or not self._catch_up(behind):
            return []
        from memex.hooks import items, known_errors
        from memex.storage.recall import scope_of

        request = self._request()
        with self._open() as db:
            with db.read() as tx:
                where = scope_of(request)
                fixes = [
                    item
                    for error in errors
                    for item in known_errors.answer(tx, where, error.uri or "", error.error)
                ]
                waiting = items.with_ids(tx, where, held) if held else []
                due = items.with_gone_marked(tx, [*fixes, *waiting])
            if held:
                self._conversation.note(held=[])
            unseen = [item for item in due if item.uri not in request["shown"]]
            found = context_block.fitting(unseen, request["tokens"])
        # What was held back for want of a way to inject it was logged with its prompt.
        if given := [item for item in found if id_in(item.uri) not in held]:
            self._log("error", given)
        return found

    def _on_start(self) -> list[Recalled]:
        if self._event.compacted:
            self._conversation.note(compacted=True)
        return [] if self._event.briefs_on_prompt else self._brief(bool(self._spool.captured()))

    def _brief(self, behind: bool) -> list[Recalled]:
        if INJECT not in self._settings.values["on_start"]:
            return []
        if self._event.briefs_on_prompt:
            self._conversation.note(briefed=True)
        if not self._catch_up(behind):
            return []
        from memex.hooks import brief
        from memex.storage.recall import scope_of

        request = self._request()
        with self._open() as db:
            with db.read() as tx:
                items, has_more = brief.brief(tx, scope_of(request), request["branch"], request["tokens"])
            if found := [item for item in items if item.uri not in request["shown"]]:
                self._footers = [context_block.MORE, brief.FOOTER] if has_more else [brief.FOOTER]
                self._log("start", found, self._footers)
        return found

    def _on_save(self) -> list[Recalled]:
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
        if self._spool.waiting() and not socket_client.ask(
            self._folder, self._time_left(_FOR_A_SERVER), do="store"
        ):
            self._catch_up(behind=True)
        return []

    def _spool_turns(self, label: str, **event: Any) -> None:
        thread, mine = self._event.conversation, MINE in self._actions
        directory = str(self._event.directory)
        self._spool.add(label, thread=thread, folder=self._project, directory=directory, mine=mine, **event)

    def _request(self) -> dict[str, Any]:
        """Describe the reader to whoever answers: a server, or else this process."""
        return {
            "project": self._project,
            "branch": checked_out(self._event.directory),
            "thread": self._conversation.name,
            "since": self._conversation.compacted_at,
            "shown": self._conversation.shown,
            "editor": self._event.editor,
            "transcript": self._event.transcript,
            "tokens": self._settings.values["inject_tokens"],
        }

    def _recall(self, prompt: str, brief: list[Recalled]) -> list[Recalled]:
        shown = [*self._conversation.shown, *(item.uri for item in brief)]
        request, behind = self._request() | {"prompt": prompt, "shown": shown}, self._spool.has_news()
        seconds = self._time_left(_FOR_A_SERVER)
        if reply := socket_client.ask(self._folder, seconds, do="recall", behind=behind, **request):
            found = [Recalled(*item) for item in reply["items"]]
        elif self._catch_up(behind):
            from memex.hooks import answering

            with self._open() as db:
                found = answering.answer_prompt(db, request)
        else:
            return []
        self._log("prompt", found)
        return found

    def _log(self, event: str, items: Sequence[Recalled], footers: Sequence[str] = ()) -> None:
        """Spool what was given. Writing it to the database would cost as much as finding it did."""
        if not self._settings.values["capture"]:  # Even a project's name and the hours worked in it stay out.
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

    def _catch_up(self, behind: bool) -> bool:
        """Store what is spooled, if the answer needs it. False if there is nothing to read."""
        if behind:
            self._store_spooled(time.monotonic() + self._time_left(_FOR_STORING))
        if self._settings.url:
            return self._on_server is not None
        return bool((path := self._file()) and path.stat().st_size)

    def _file(self) -> Path | None:
        return places.database_file(self._settings.folder, self._settings.kb)

    @cached_property
    def _on_server(self) -> "Database | None":
        """Only a hook that must read, and that no running Memex answers, pays for loading psycopg."""
        from memex.storage.postgres.database import PostgresDatabase
        from memex.storage.postgres.server import Server

        kb_id = self._settings.kb
        server = Server(self._settings.url or "", self._settings.folder, self._time_left(_FOR_STORING), False)
        if entry := server.entry(kb_id):
            return PostgresDatabase(server, entry.name, entry.kb_id).brought_up_to_date(entry.format)
        if kb_id.lower() != DEFAULT_KB:
            raise _no_such(kb_id)
        return None

    def _open(self) -> "AbstractContextManager[Database]":
        if self._settings.url and self._on_server:
            return nullcontext(self._on_server)
        from memex.storage.sqlite.database import SqliteDatabase
        from memex.storage.sqlite.migrations import KNOWLEDGE_BASE

        seconds = self._time_left(_FOR_STORING)
        return closing(SqliteDatabase(self._file() or Path(), KNOWLEDGE_BASE, None, seconds))

    def _time_left(self, share: float) -> float:
        return max(self._deadline - time.monotonic(), 0.01) * share


def _no_such(kb_id: str) -> NotFoundError:
    return NotFoundError(f"there is no knowledge base {kb_id!r}; make it with: memex kb create {kb_id}")
