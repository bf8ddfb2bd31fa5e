"""`kb.journal`: conversations, their diaries, and what a prompt should be reminded of."""

import logging
import os
from dataclasses import replace
from typing import IO

from memex.api import distilling, freshness, mining, reading
from memex.api import web as web_fallback
from memex.api.attending import prompt_meaning
from memex.api.context import Context
from memex.domain import categories, limits, times
from memex.domain.errors import NotFoundError
from memex.domain.journal import Conversation, Diary, Distilled, Mined, Recall, Reminder, Weighed
from memex.domain.names import check_folder
from memex.domain.records import Progress, Source, no_progress
from memex.domain.scope import Filters
from memex.hooks import context_block, diaries, recall, signals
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

SECONDS_FOR_THE_SPOOL = 5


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
        found, encoding = mining.find_transcripts(transcript, encoding)
        mined = mining.mine_transcripts(
            self._context, found, folder, encoding, llm, progress, is_everything=transcript is None
        )
        pending, warning = freshness.run_import_jobs(self._context, wait, progress)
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
        freshness.run_write_jobs(context, batch.job_ids, keys, True, no_progress)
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
        work = freshness.resolve_filters(self._context, {"branch": branch, "file": file})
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
        freshness.store_spool(self._context, SECONDS_FOR_THE_SPOOL)
        named: Filters = {"conversation": limits.check_label("the conversation", conversation)}
        thread = next(iter(freshness.resolve_filters(self._context, named).conversations), None)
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
        vaults = [vault.id for vault in freshness.sync_vaults(self._context, by_meaning=True).vaults]
        where = stored.within(check_folder(folder), "", 0, times.now(), vaults)
        return where, prompt_meaning(self._context, prompt)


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
