"""What a hook does with an event. It runs before every prompt, so each import waits until it is needed."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memex.domain import hooks
from memex.domain.errors import NotFoundError
from memex.domain.hooks import CAPTURE, DIARY, INJECT, MINE, HookEvent, HookSettings
from memex.domain.names import DEFAULT_KB, id_in
from memex.hooks import context_block, socket_client, spool
from memex.hooks.context_block import Recalled
from memex.hooks.conversation import Conversation
from memex.hooks.failures import ANY_KB
from memex.hooks.failures import record as record_failure
from memex.ingest.projects import project_folder
from memex.storage.sqlite import places

if TYPE_CHECKING:
    from memex.storage.database import Condition, Database, Transaction

__all__ = ["ANY_KB", "Hook", "Recalled", "record_failure"]

MOST_ITEMS = 5
_LONGEST_QUERY = 3000
# Shares of the time that is left: for a server to answer, and for storing what is spooled.
_FOR_A_SERVER, _FOR_STORING = 0.35, 0.6
# A prompt with none of these rarely states anything that the next prompt could need.
_STATING = (
    "decid|decision|chose|agreed|prefer|let's|we'll|we're|we will|we use|always|never|from now|going forward"
    "|remember|instead|switch|todo|lets "
)


class Hook:
    """`deadline` is a monotonic time. Whatever is captured is in the spool before anything slow begins."""

    def __init__(self, event: HookEvent, settings: HookSettings, deadline: float) -> None:
        self._event, self._settings, self._deadline = event, settings, deadline
        self._folder = places.hooks_folder(settings.folder, settings.kb)
        self._spool = spool.Spool(self._folder)
        self._conversation = Conversation(self._folder, event.conversation)
        self._project = project_folder(event.directory)
        self._actions = set(settings.values[f"on_{event.kind}"])
        if settings.paused or settings.excludes(event.directory, self._project):
            self._actions &= {INJECT}
        self._left_out = self._has_read = False

    def run(self) -> list[Recalled]:
        """What to give the agent."""
        kb_id = self._settings.kb
        if kb_id.lower() != DEFAULT_KB and not (self._settings.url or self._file()):
            raise _no_such(kb_id)
        if self._event.transcript and self._event.kind != "post":
            self._pass_over_a_pause()
        handlers = {"prompt": self._on_prompt, "post": self._on_post, "start": self._on_start}
        found = handlers.get(self._event.kind, self._on_save)()
        fitting = context_block.fitting(found, self._settings.values["inject_tokens"])
        self._left_out = len(fitting) < len(found)
        ours = self._conversation.claim([each.uri for each in fitting]) if fitting else []
        if ours and self._has_read:  # A server notes what it recalls.
            from memex.storage.usage import note_use

            with self._open() as db:
                note_use(db, ours)
        return [each for each in fitting if each.uri in ours]

    def as_block(self, items: list[Recalled]) -> str:
        return context_block.render(items, self._left_out)

    def _on_prompt(self) -> list[Recalled]:
        prompt, behind = self._conversation.redact(self._event.prompt, by_agent=False), self._is_behind()
        if CAPTURE in self._actions and self._event.conversation and prompt and not prompt.startswith("/"):
            states = any(cue in prompt.lower().replace("’", "'") for cue in _STATING.split("|"))
            self._spool_turns(spool.STATEMENT if states else spool.QUESTION, turns=[("user", prompt)])
        if INJECT not in self._actions or not prompt:
            return []
        if not self._event.can_inject and not self._event.can_hold:
            return []
        if len(prompt) > _LONGEST_QUERY:
            prompt = f"{prompt[: _LONGEST_QUERY // 2]}\n{prompt[-_LONGEST_QUERY // 2 :]}"
        found = self._recall(prompt, behind)
        if self._event.can_inject:
            return found
        if found or self._conversation.last("held").get("held"):
            self._conversation.note(held=[id_in(each.uri) for each in found])
        return []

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
        errors = [each for each in signals if each.stage == calls.OPEN]
        if not (held or errors) or not self._catch_up(behind):
            return []
        from memex.hooks import recall

        with self._reading() as (tx, where):
            found = [
                each for error in errors for each in recall.for_error(tx, where, error.uri or "", error.error)
            ]
            if held:
                self._conversation.note(held=[])
                found += recall.with_ids(tx, where, held)
        return [each for each in found if each.uri not in self._conversation.shown]

    def _on_start(self) -> list[Recalled]:
        if self._event.compacted:
            self._conversation.note(compacted=True)
        if INJECT not in self._actions or not self._catch_up(bool(self._spool.waiting())):
            return []
        from memex.hooks import recall

        with self._reading() as (tx, where):
            return [each for each in recall.brief(tx, where) if each.uri not in self._conversation.shown]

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
            )
        if self._spool.waiting() and not socket_client.ask(
            self._folder, self._time_left(_FOR_A_SERVER), do="store"
        ):
            self._catch_up(behind=True)
        return []

    def _pass_over_a_pause(self) -> None:
        """What was said in one must never be read. A transcript lags, so the first event after it counts."""
        transcript, paused = self._event.transcript, self._settings.paused
        if paused or self._conversation.passed_over(transcript).get("paused"):
            size = Path(transcript).stat().st_size if Path(transcript).is_file() else 0
            self._conversation.note(passed=transcript, size=size, paused=paused)

    def _spool_turns(self, label: str, **event: Any) -> None:
        thread, mine = self._event.conversation, MINE in self._actions
        self._spool.add(label, thread=thread, folder=self._project, mine=mine, **event)

    def _is_behind(self) -> bool:
        return bool(self._spool.waiting(spool.FIX, spool.SIGNAL, spool.STATEMENT, spool.TRANSCRIPT))

    def _recall(self, prompt: str, behind: bool) -> list[Recalled]:
        shown, conversation = self._conversation.shown, self._conversation
        scope = [self._project, conversation.name, conversation.compacted_at]
        request = {"prompt": prompt, "scope": scope, "shown": shown, "behind": behind}
        if reply := socket_client.ask(self._folder, self._time_left(_FOR_A_SERVER), do="recall", **request):
            return [Recalled(*each) for each in reply["items"]]
        if not self._catch_up(behind):
            return []
        from memex.hooks import recall

        with self._reading() as (tx, where):
            return recall.choose(recall.for_prompt(tx, where, prompt), prompt, shown, MOST_ITEMS)

    def _catch_up(self, behind: bool) -> bool:
        """Store what is spooled, if the answer needs it. False if there is nothing to read."""
        if behind:
            from memex.api.memex import store_spooled

            store_spooled(self._settings, time.monotonic() + self._time_left(_FOR_STORING))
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

    @contextmanager
    def _reading(self) -> "Iterator[tuple[Transaction, Condition]]":
        from memex.storage.recall import within

        name, since, self._has_read = self._conversation.name, self._conversation.compacted_at, True
        with self._open() as db, db.read() as tx:
            yield tx, within(self._project, name, since, time.time_ns() // 1000)

    def _time_left(self, share: float) -> float:
        return max(self._deadline - time.monotonic(), 0.01) * share


def _no_such(kb_id: str) -> NotFoundError:
    return NotFoundError(f"there is no knowledge base {kb_id!r}; make it with: memex kb create {kb_id}")
