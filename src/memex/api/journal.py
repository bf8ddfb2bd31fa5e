"""`kb.journal`: conversations, their diaries, and what a prompt should be reminded of."""

import logging
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

from memex.api import distilling, freshness, reading, spooled
from memex.api import web as web_fallback
from memex.api.context import Context
from memex.domain import categories, limits, times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.journal import Conversation, Diary, Distilled, Mined, Recall, Reminder, Weighed
from memex.domain.names import check_folder
from memex.domain.records import Progress, Source, no_progress
from memex.domain.scope import Filters
from memex.hooks import context_block, diaries, meaning, recall, signals
from memex.hooks.context_block import Recalled
from memex.hooks.signals import Meaning
from memex.hooks.situation import MAX_PROMPT, Situation
from memex.search.request import make_scope
from memex.storage import filters, lookup, passages, recall_log, sources, turns, usage
from memex.storage import recall as stored
from memex.storage.database import Condition, Transaction
from memex.storage.facts import FactRow
from memex.text.echoes import inert
from memex.text.secrets import redact
from memex.text.tokens import ends_of, one_line_preview

if TYPE_CHECKING:
    from memex.editors.events import Transcript

SECONDS_FOR_THE_SPOOL = 5
_Given = str | os.PathLike[str] | IO[bytes] | None

_LEFT_OUT = {
    "forgotten": "turns that were forgotten",
    "excluded": "turns said in a pause, or in a project that records nothing here",
    "damaged": "lines that are not JSON in UTF-8",
}


class Journal:
    def __init__(self, context: Context) -> None:
        self._context = context

    def mine(
        self,
        transcript: str | os.PathLike[str] | IO[bytes] | None = None,
        *,
        folder: str | None = None,
        encoding: str | None = None,
        llm: bool = True,
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> Mined:
        """Store a conversation's turns and what they settle. A second run adds only what is new.

        A string is the transcript's text, and a `Path` a file, directory or zip; None means the histories of
        this machine's editors. Without `folder`, a turn goes to the project that it was said in.
        """
        found, encoding = _transcripts(transcript, encoding)
        mined = _mine(self._context, found, folder, encoding, llm, progress, is_everything=transcript is None)
        pending, warning = self._context.settle_all(wait, progress)
        return replace(mined, pending=pending, warning=warning)

    def distil(self, *, limit: int = 5, progress: Progress = no_progress) -> Distilled:
        """Have the user's agent distil the latest conversations that it has not read, a call each."""
        return distilling.distil_latest(self._context, limit, progress)

    def turns_around(self, uri: str, *, reach: int = 3) -> list[Source]:
        """A message among the turns before and after it, but for forgotten ones. Empty for other records."""
        with self._context.db.read() as tx:
            near = reading.turns_near(tx, lookup.owner_at(tx, uri).id, limits.check_count("the reach", reach))
            return [sources.describe(tx, row) for row in near]

    def write_diary(
        self,
        session_id: str,
        *,
        title: str | None = None,
        summary: str | None = None,
        content: str | None = None,
        exchange_count: int = 0,
        folder: str = "",
        trust: str = "user",
    ) -> Diary:
        """A conversation has one diary. Writing again revises the parts given, where the diary lies."""
        context = self._context
        parts = {"title": title, "summary": summary, "content": content}
        batch = diaries.write(
            context.db, context.actor(trust), session_id, folder, exchange_count=exchange_count, **parts
        )
        source = batch.written[0].source
        with context.db.read() as tx:
            keys, diary = passages.keys_of_revision(tx, source.revision_id), diaries.describe(tx, source)
        context.settle(batch.job_ids, keys, True, no_progress)
        return diary

    def diaries(self, *, folder: str | None = None, limit: int = 10, offset: int = 0) -> list[Diary]:
        """Newest first."""
        scope = make_scope({"kind": "diary", "folder": folder})
        with self._context.db.read() as tx:
            return [
                diaries.describe(tx, row)
                for row, _ in sources.newest(tx, scope, *limits.check_page(limit, offset))
            ]

    def conversations(
        self,
        *,
        folder: str | None = None,
        branch: str | None = None,
        file: str | None = None,
        limit: int = 10,
        offset: int = 0,
    ) -> list[Conversation]:
        """The latest conversations, each with its goal, outcome, changed files and open to-dos."""
        scope = make_scope({"kind": "diary", "folder": folder})
        work = freshness.stored_scope(self._context, {"branch": branch, "file": file})
        with self._context.db.read() as tx:
            if work.branches or work.files:
                threads = turns.threads(tx, filters.where(work))
                scope = replace(scope, conversations=tuple(threads) or ("",))
            found = sources.newest(tx, scope, *limits.check_page(limit, offset))
            return [diaries.as_conversation(tx, diary) for diary, _ in found]

    def recalls(
        self, *, conversation: str | None = None, silent: bool = True, limit: int = 20, offset: int = 0
    ) -> list[Recall]:
        """What hooks gave to agents, newest first. `silent` includes the prompts that were given nothing."""
        spooled.store(self._context, time.monotonic() + SECONDS_FOR_THE_SPOOL)
        named: Filters = {"conversation": limits.check_label("the conversation", conversation)}
        thread = next(iter(freshness.stored_scope(self._context, named).conversations), None)
        with self._context.db.read() as tx:
            return [
                Recall(
                    at=times.to_datetime(row["at"]),
                    event=row["event"],
                    conversation=row["thread"],
                    folder=row["folder"],
                    prompt=row["prompt"],
                    items=[Reminder(preview=_preview(tx, item["uri"]), **item) for item in row["items"]],
                    tokens=row["tokens"],
                )
                for row in recall_log.latest(tx, thread, silent, *limits.check_page(limit, offset))
            ]

    def explain(self, prompt: str, *, folder: str = "", limit: int = 5) -> list[Weighed]:
        """The best candidates for a conversation's first prompt, and why a hook would give each or not."""
        prompt = redact(limits.check_text("the prompt", prompt, limits.QUERY_BYTES))
        where, nearness = self._reader(folder, prompt)
        with self._context.db.read() as tx:
            found, query = signals.candidates(tx, where, Situation(ends_of(prompt, MAX_PROMPT)), nearness)
            ranked = recall.judge(found)
            best = ranked[: limits.check_count("the limit", limit)]
            # Each is worded as a hook would give it. A remark that changed it would come before it.
            worded = [recall.as_items(tx, where, [candidate], query.weights)[-1:] for candidate in best]
        chosen = recall.choose(ranked, recall.MAX_ITEMS)
        return [
            Weighed(
                uri=item.uri,
                preview=one_line_preview(item.content),
                chance=round(candidate.chance, 3),
                why=recall.reasons(candidate),
                needs=candidate.needed,
                given=candidate in chosen,
            )
            for candidate, own in zip(best, worded, strict=True)
            for item in own
        ]

    def diary(self, session_id: str) -> Diary:
        with self._context.db.read() as tx:
            source = diaries.find(tx, session_id)
            if not source or source.forgotten_at is not None:
                raise NotFoundError(
                    f"there is no diary of {session_id[:80]!r}; list them with: memex diary ls"
                )
            return diaries.describe(tx, source)

    def context(self, query: str, *, folder: str = "", max_items: int = 5, web: bool | None = None) -> str:
        """The block that a prompt in the project `folder` would be given. Empty if nothing bears on it.

        `web` overrides the setting, which hooks ignore. If the web fails, that is logged as a warning.
        """
        query = redact(limits.check_text("the query", query, limits.QUERY_BYTES))
        limit = limits.check_count("max_items", max_items)
        where, nearness = self._reader(folder, query)
        with self._context.db.read() as tx:
            found = recall.for_prompt(tx, where, Situation(ends_of(query, MAX_PROMPT)), (), limit, nearness)
        usage.note_use(self._context.db, [item.uri for item in found])
        added, warning = web_fallback.results(self._context, query, len(found), web)
        if warning:
            logging.getLogger(__name__).warning(warning)
        found += [
            Recalled(inert(hit.uri), "web", "from the web, not the memory", hit.content, times.now(), 0)
            for hit in added
        ]
        fitting = context_block.fitting(found, self._context.settings.hooks["inject_tokens"])
        return context_block.render(fitting, [context_block.MORE] if len(fitting) < len(found) else [])

    def _reader(self, folder: str, prompt: str) -> tuple[Condition, Meaning | None]:
        """Return what a new conversation in this project may be given, and the prompt's meaning."""
        vaults = [vault.id for vault in freshness.catch_up(self._context, by_meaning=True).vaults]
        where = stored.within(check_folder(folder), "", 0, times.now(), vaults)
        return where, meaning_of(self._context, prompt)


def _preview(tx: Transaction, address: str) -> str:
    try:
        record = lookup.owner_at(tx, address)
    except NotFoundError:
        return ""
    if record.forgotten_at is not None:
        return ""
    if isinstance(record, FactRow):
        return one_line_preview(record.statement)
    if record.category == categories.OUTLINE:
        return diaries.as_conversation(tx, record).goal
    return sources.latest_revision(tx, record).preview


def meaning_of(context: Context, prompt: str) -> Meaning | None:
    if context.models.disabled:
        return None
    return meaning.of_prompt(context.db, context.models, context.engine.index, prompt)


def _mine(
    context: Context,
    found: "list[Transcript]",
    folder: str | None,
    encoding: str | None,
    llm: bool,
    progress: Progress,
    is_everything: bool,
) -> Mined:
    from memex.hooks.mining import Miner
    from memex.hooks.routing import Router

    chosen, skipped, done = None if folder is None else check_folder(folder), [], 0
    total = sum(transcript.size for transcript in found)
    router = Router(chosen, target=spooled.hooks_folder(context) if is_everything else None)
    folder_of = router.folder_of_foreign if context.remote else router.folder_of

    def report(offset: int) -> None:
        progress("Mining", min(done + offset, total), total)

    miner = Miner(context.db, context.channel, folder_of, llm=llm)
    for each in found:
        try:
            miner.mine(each, encoding=encoding, on_batch=report)
        except InvalidInputError as error:
            skipped.append(str(error) if each.name in str(error) else f"{each.name}: {error}")
        except OSError as error:
            skipped.append(f"cannot read {each.name}: {error.strerror}")
        done += each.size
        report(0)
    for thread in sorted(miner.threads):
        diaries.keep(context.db, context.channel, thread)
    if len(skipped) == len(found):
        raise InvalidInputError(skipped[0] if skipped else "no transcripts were found there")
    counted = [f"{why}: {miner.outcomes[name]:,}" for name, why in _LEFT_OUT.items() if miner.outcomes[name]]
    return Mined(
        transcripts=len(found) - len(skipped),
        turns=miner.outcomes["added"] + miner.outcomes["revised"],
        unchanged=miner.outcomes["unchanged"],
        memories=dict(miner.memories),
        skipped=skipped + counted,
        unplaced=router.unplaced,
    )


def _transcripts(given: _Given, encoding: str | None) -> "tuple[list[Transcript], str | None]":
    """With the encoding to read them in. Text has none."""
    from memex.editors.transcripts import finding

    if given is None:
        if not (found := finding.of_local_editors()):
            raise NotFoundError("no editor has a history here; name a PATH instead")
        return found, encoding
    if isinstance(given, os.PathLike):
        return finding.at(Path(given)), encoding
    data = given.read() if hasattr(given, "read") else given
    if not isinstance(data, bytes):
        data, encoding = limits.check_text("the transcript", data, limits.DOCUMENT_BYTES).encode(), None
    return finding.in_memory(data, "the transcript"), encoding
