"""`kb.journal`: conversations, their diaries, and what a prompt should be reminded of."""

import logging
import os
from dataclasses import replace
from typing import IO

from memex.domain import categories, limits, times
from memex.domain.errors import NotFoundError
from memex.domain.names import check_folder
from memex.domain.records import (
    Brief,
    Conversation,
    Diary,
    Distilled,
    Mined,
    Progress,
    Recall,
    Reminder,
    Source,
    Weighed,
    no_progress,
)
from memex.domain.scope import Filters
from memex.hooks import context_block, diaries, recall
from memex.hooks.context_block import Recalled
from memex.hooks.recall import MAX_PROMPT, Meaning, Situation
from memex.runtime import conversations, freshness, reads
from memex.runtime.context import Context
from memex.runtime.conversations import prompt_meaning
from memex.storage import filters
from memex.storage.conversations import history
from memex.storage.conversations import recall as conversations_recall
from memex.storage.database import Condition, Transaction
from memex.storage.operations import usage
from memex.storage.records import lookup, passages, sources
from memex.storage.records.facts import FactRow
from memex.text.echoes import inert
from memex.text.secrets import redact
from memex.text.tokens import ends_of, one_line_preview

MAX_SPOOL_SECONDS = 5


class Journal:
    """The conversations in a knowledge base, and what hooks recall from it.

    Any method may raise `InvalidInputError` for a bad argument, and `StorageError` if the database fails.
    """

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
        """Store the turns of conversations and what they settle, and return counts.

        `transcript` is a transcript's text, a binary stream, or the `Path` of a file, directory or zip, in
        `encoding`; None means the histories of this machine's editors. Without `folder`, a turn goes to the
        project that it was said in. The knowledge base's LLM reads the turns too if `llm` is true. A second
        run adds only what is new. `wait` and `progress` are as for `KnowledgeBase.store`. Raises
        `NotFoundError` if there is no such file or history.
        """
        found, encoding = conversations.find_transcripts(transcript, encoding)
        mined = conversations.mine_transcripts(
            self._context, found, folder, encoding, llm, progress, is_everything=transcript is None
        )
        pending, warning = freshness.run_import_jobs(self._context, wait, progress)
        return replace(mined, pending=pending, warning=warning)

    def distil(self, *, limit: int = 5, progress: Progress = no_progress) -> Distilled:
        """Have the user's agent distil up to `limit` of the latest unread conversations, and return counts.

        Each takes one call, reported to `progress`. Raises `InvalidInputError` if no agent is chosen, and
        `ProviderError` if the first call fails.
        """
        return conversations.distil_latest(self._context, limit, progress)

    def turns_around(self, uri: str, *, reach: int = 3) -> list[Source]:
        """Return the message at `uri` among up to `reach` turns on each side, without forgotten ones.

        The list is empty for a record that is no message. Raises `NotFoundError` for an unknown address.
        """
        with self._context.db.read() as tx:
            near = reads.turns_near(tx, lookup.owner_at(tx, uri).id, limits.check_count("the reach", reach))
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
        """Write the one diary of the conversation `session_id` in `folder`, at `trust`, and return it.

        Its parts are `title`, `summary` and `content`, and `exchange_count` is how many prompts it had.
        Writing again revises the parts given, and leaves the diary in its folder.
        """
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
        """Return the diaries in or under `folder`, newest first, paged by `limit` and `offset`."""
        scope = freshness.check_filters(self._context, {"kind": "diary", "folder": folder})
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
        """Return the latest conversations, each with its goal, outcome, changed files and open to-dos.

        They can be limited to a `folder`, a git `branch` or those that changed a `file`, and are paged by
        `limit` and `offset`.
        """
        scope = freshness.check_filters(self._context, {"folder": folder})
        work = freshness.resolve_filters(self._context, {"branch": branch, "file": file})
        with self._context.db.read() as tx:
            if work.branches or work.files:
                threads = history.threads(tx, filters.where(work))
                scope = replace(scope, conversations=tuple(threads) or ("",))
            return diaries.conversations(tx, scope, *limits.check_page(limit, offset))

    def recalls(
        self, *, conversation: str | None = None, silent: bool = True, limit: int = 20, offset: int = 0
    ) -> list[Recall]:
        """Return what hooks gave to agents, newest first, paged by `limit` and `offset`.

        `conversation` keeps those of one. `silent` includes the prompts that were given nothing.
        """
        freshness.store_spool(self._context, MAX_SPOOL_SECONDS)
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
                for row in conversations_recall.latest_recalls(
                    tx, thread, silent, *limits.check_page(limit, offset)
                )
            ]

    def explain(self, prompt: str, *, folder: str = "", limit: int = 5) -> list[Weighed]:
        """Return up to `limit` candidates for `prompt`, and why a hook would give each or not.

        The prompt is taken as the first of a conversation in the project `folder`.
        """
        prompt = redact(limits.check_text("the prompt", prompt, limits.QUERY_BYTES))
        where, nearness = self._prepare_recall(folder, prompt)
        with self._context.db.read() as tx:
            found, query = recall.find_candidates(tx, where, Situation(ends_of(prompt, MAX_PROMPT)), nearness)
            ranked = recall.judge(found)
            best = ranked[: limits.check_count("the limit", limit)]
            # Each is worded as a hook would give it. A remark that changed it would come before it.
            worded = [recall.as_items(tx, where, [candidate], query.weights)[-1:] for candidate in best]
            given = recall.select(tx, where, ranked, query, prompt)
        return [
            Weighed(
                uri=item.uri,
                preview=one_line_preview(item.content),
                chance=round(candidate.chance, 3),
                why=recall.reasons(candidate),
                needs=candidate.needed,
                given=any(item.uri == reminder.uri for reminder in given),
            )
            for candidate, items in zip(best, worded, strict=True)
            for item in items
        ]

    def brief(self, folder: str = "", *, editor: str = "claude-code") -> Brief:
        """Return what a new conversation of `editor` in the project `folder` would start with.

        It logs nothing. The branch and settings are those of the project's directory, if this machine has it.
        """
        return conversations.next_brief(self._context, check_folder(folder), editor)

    def diary(self, session_id: str) -> Diary:
        """Return the diary of the conversation `session_id`, or raise `NotFoundError`."""
        with self._context.db.read() as tx:
            source = diaries.find(tx, session_id)
            if not source or source.forgotten_at is not None:
                raise NotFoundError(
                    f"there is no diary of {session_id[:80]!r}; list them with: memex diary ls"
                )
            return diaries.describe(tx, source)

    def context(self, query: str, *, folder: str = "", max_items: int = 5, web: bool | None = None) -> str:
        """Return the block that the prompt `query` would be given in the project `folder`.

        It has up to `max_items`, and is empty if nothing bears on the prompt. `web` overrides the setting,
        which hooks ignore. If the web fails, that is logged as a warning.
        """
        query = redact(limits.check_text("the query", query, limits.QUERY_BYTES))
        limit = limits.check_count("max_items", max_items)
        where, nearness = self._prepare_recall(folder, query)
        with self._context.db.read() as tx:
            found = recall.for_prompt(tx, where, Situation(ends_of(query, MAX_PROMPT)), (), limit, nearness)
        usage.try_record_use(self._context.db, [item.uri for item in found])
        added, warning = reads.web_results(self._context, query, len(found), web)
        if warning:
            logging.getLogger(__name__).warning(warning)
        found += [
            Recalled(inert(hit.uri), "web", "from the web, not the memory", hit.content, times.now(), 0)
            for hit in added
        ]
        fitting = context_block.fit_in_order(found, self._context.settings.hooks["inject_tokens"])
        return context_block.render(fitting, [context_block.MORE] if len(fitting) < len(found) else [])

    def _prepare_recall(self, folder: str, prompt: str) -> tuple[Condition, Meaning | None]:
        """Return a filter for what a new conversation in `folder` may be given, and the prompt's meaning."""
        vaults = [vault.id for vault in freshness.sync_vaults(self._context, by_meaning=True).vaults]
        view = freshness.sync_shared(self._context, by_meaning=True).get(folder := check_folder(folder))
        shared = view.as_request() if view else {}
        in_scope = bool(self._context.db.scope)
        where = conversations_recall.within(folder, "", 0, times.now(), vaults, in_scope=in_scope, **shared)
        return where, prompt_meaning(self._context, prompt)


def _preview(tx: Transaction, address: str) -> str:
    """Return one line of the record at an address, or nothing if it is gone."""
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
