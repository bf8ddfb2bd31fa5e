"""Acting on the chosen rows: which key does what, what is asked first, and what is said afterwards.

The actions themselves are those of the web UI, in `frontends/actions.py`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from rich.console import Group
from textual.app import App

from memex.api.activity import Activity
from memex.api.knowledge_base import KnowledgeBase
from memex.domain.errors import InvalidInputError, MemexError, NotFoundError
from memex.domain.names import Address
from memex.domain.records import Fact, Source
from memex.domain.reports import Grant
from memex.frontends import actions
from memex.frontends.actions import Outcome, Record, Step
from memex.frontends.tui.views import Row
from memex.frontends.tui.widgets import FAINT, Choice, Form, Picker, Question, line, plain, typable
from memex.frontends.wording import count

OWNER = Grant(trust="user")
# Each key takes the first of its actions that suits any of the chosen records.
KEYS = {
    "c": {"correct": "Correct it"},
    "P": {"pin": "Pin it: it opens every brief", "unpin": "Unpin it"},
    "m": {"mute": "Mute it: hooks leave it out", "unmute": "Unmute it"},
    "+": {"promote": "Promote it to your own trust", "approve": "Approve it as a standing rule"},
    "S": {"share": "Share it: write it to a file in its repository"},
    "M": {"move": "Move it to another project"},
    "x": {"forget": "Forget or erase it"},
}
_MAX_NAMES_SHOWN = 6
_GLOBAL, _OTHER = "Global: every project", "Another folder…"


class Change(NamedTuple):
    """Work for the main screen to run off its thread. `done` begins the sentence that reports it."""

    run: Callable[[KnowledgeBase], Outcome]
    done: str


def taking(steps: list[Step], done: str = "") -> Change:
    """Return the change that takes these steps."""
    return Change(lambda kb: actions.perform(kb, OWNER, steps), done or actions.ACTIONS[steps[0].action].done)


def outcome_told(change: Change, outcome: Outcome) -> str:
    """Say how many records were changed, and why any others were not."""
    said = [f"{change.done} {count(len(outcome.done), 'record')}."] if outcome.done else []
    if outcome.undo:
        said.append("Press u to undo.")
    if outcome.failed:
        causes = "; ".join(list(dict.fromkeys(outcome.failed.values()))[:3])
        said.append(f"{count(len(outcome.failed), 'record')} could not be changed: {causes}")
    return " ".join(said)


class Selection:
    """The records behind some rows. A relation stands for the memories that state it."""

    def __init__(
        self, kb: KnowledgeBase, rows: Sequence[Row], app: App[None], start: Callable[[Change], object]
    ) -> None:
        """Read the records, and whatever a dialog about them will show. `start` runs a change."""
        self._kb, self._app, self._start = kb, app, start
        named = {row.uri: row.name for row in rows if row.uri}
        self._entities = {uri: name for uri, name in named.items() if Address.parse(uri).kind == "entity"}
        stated = (record for uri in named if uri not in self._entities for record in actions.stating(kb, uri))
        self._records = list({record.uri: record for record in stated}.values())
        self._projects = Activity(kb).projects()
        self._text = _text_of(kb, self._records[0]) if len(self._records) == 1 else None

    async def act(self, key: str) -> None:
        """Do what a key stands for, after asking whatever that needs. `a` lists the keys that apply."""
        if key == "a":
            offered = {key: KEYS[key][action] for key in KEYS if (action := self._action_for(key))}
            if offered:
                menu = Choice("Act on", self._names(self._records), offered)
                await self._app.push_screen(menu, self._chosen_in_menu)
                return
        if not (action := self._action_for(key)):
            raise InvalidInputError(self._why_not(key))
        records = [record for record in self._records if action in actions.offered(record, OWNER)]
        ask = {"correct": self._correct, "move": self._move, "forget": self._forget}.get(action)
        if ask:
            await ask(records)
        else:
            self._take(action, records)

    async def _chosen_in_menu(self, key: str | None) -> None:
        if key:
            await self.act(key)

    def _action_for(self, key: str) -> str | None:
        offered = {action for record in self._records for action in actions.offered(record, OWNER)}
        if self._entities:
            offered.add("forget")
        if self._text is None:
            offered.discard("correct")
        return next((action for action in KEYS.get(key, ()) if action in offered), None)

    def _why_not(self, key: str) -> str:
        if key == "c" and len(self._records) > 1:
            return f"That is {len(self._records):,} memories; choose one to correct it"
        if key in "cMx" and any(
            isinstance(record, Source) and record.kind == "note" for record in self._records
        ):
            return "That is a note: edit, move or delete its file"
        if key == "S":
            return "Only a current memory or fact of a project can be shared; M moves one there"
        return "That does not apply here; a lists what does" if key in KEYS else "Nothing can be done to that"

    def _take(self, action: str, records: list[Record], value: str | None = "") -> None:
        if value is not None:
            self._start(taking([Step(action, record.uri, value) for record in records]))

    async def _correct(self, records: list[Record]) -> None:
        question = Question("What is true", answer=self._text or "", multiline=True)

        def correct(text: str) -> Change | None:
            """Run inside the form, which keeps what was typed if it is refused."""
            if text == typable(question.answer).strip():
                return None
            change = taking([Step("correct", records[0].uri, text)])
            if (outcome := change.run(self._kb)).failed:
                raise InvalidInputError("; ".join(outcome.failed.values()))
            return change._replace(run=lambda _: outcome)

        def corrected(change: Change | None) -> None:
            if change:
                self._start(change)

        await self._app.push_screen(Form[Change | None]("Correct", [question], correct), corrected)

    async def _move(self, records: list[Record]) -> None:
        def picked(place: str | None) -> None:
            if place == _OTHER:
                form = Form("Move to", [Question("Folder", "As in work/api")], lambda folder: folder or None)
                self._app.push_screen(form, partial(self._take, "move", records))
            else:
                self._take("move", records, "" if place == _GLOBAL else place)

        await self._app.push_screen(Picker("Move to", [*self._projects, _GLOBAL, _OTHER]), picked)

    async def _forget(self, records: list[Record]) -> None:
        def forget(kb: KnowledgeBase) -> Outcome:
            outcome = actions.perform(kb, OWNER, [Step("forget", record.uri) for record in records])
            return _for_each(kb.forget, list(self._entities), outcome)

        def erase(kb: KnowledgeBase) -> Outcome:
            return _for_each(kb.delete, [*(record.uri for record in records), *self._entities], Outcome())

        def answered(key: str | None) -> None:
            if key:
                self._start(Change(forget, "Forgot") if key == "y" else Change(erase, "Erased"))

        choices = {"y": "Forget: it leaves search, and its history stays", "E": "Erase for good"}
        await self._app.push_screen(Choice("Delete this?", self._names(records), choices), answered)

    def _names(self, records: list[Record]) -> Group:
        """Return a line for each of the first few records and entities, and the number of the rest."""
        names = [*map(_name_of, records), *self._entities.values()]
        shown = [line(name, length=200 if len(names) == 1 else 68) for name in names[:_MAX_NAMES_SHOWN]]
        if rest := len(names) - len(shown):
            shown.append(plain(f"and {rest:,} more", FAINT))
        return Group(*shown)


def _for_each(operation: Callable[[str], object], uris: list[str], outcome: Outcome) -> Outcome:
    """Run an operation that has no undoing on each address, and add the results to `outcome`."""
    for uri in uris:
        try:
            with suppress(NotFoundError):  # It went with one before it.
                operation(uri)
            outcome.done.append(uri)
        except MemexError as error:
            outcome.failed[uri] = str(error)
    return outcome


def _name_of(record: Record) -> str:
    return record.statement if isinstance(record, Fact) else record.title or record.preview


def _text_of(kb: KnowledgeBase, record: Record) -> str:
    """Return all that a record now says. `read` may leave out the end of it."""
    if isinstance(record, Fact):
        return record.statement
    revisions = kb.history(record.uri).revisions
    return next((revision.content for revision in revisions if revision.number == record.revision), "")
