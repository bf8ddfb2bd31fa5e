"""Conversations with agents: mining saved ones, distilling them, and serving the hooks of live ones.

A long-running process answers hooks from its loaded model, and stores what they spool.
"""

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING

from memex.domain import hooks, limits, names, times
from memex.domain.errors import InvalidInputError, NotFoundError, ProviderError
from memex.domain.names import check_folder, choose
from memex.domain.records import Brief, BriefItem, Distilled, Mined, Progress
from memex.domain.setting_files import INJECT
from memex.domain.untrusted import Object
from memex.editors import catalog
from memex.hooks import brief, context_block, diaries, extraction, prompt_vectors, recall, shared_files
from memex.hooks.conversation_notes import current_branch
from memex.hooks.recall import Meaning
from memex.ingest import projects
from memex.runtime import freshness, shared_index
from memex.runtime.context import Context, Resources
from memex.storage import properties
from memex.storage.conversations.recall import scope_of
from memex.storage.operations import jobs
from memex.storage.records import lookup
from memex.text.tokens import count_tokens

if TYPE_CHECKING:
    from memex.editors.events import Transcript

_SKIP_REASONS = {
    "forgotten": "turns that were forgotten",
    "excluded": "turns said in a pause, or in a project that records nothing here",
    "damaged": "lines that are not JSON in UTF-8",
}


def find_transcripts(
    given: str | os.PathLike[str] | IO[bytes] | None, encoding: str | None
) -> "tuple[list[Transcript], str | None]":
    """Return the transcripts at a path, in a stream or text, or for None in the editors' histories.

    The encoding to read them in is returned too. It is None for text that was given as a string.
    """
    from memex.editors.transcripts import loader

    if given is None:
        if not (found := loader.find_in_editors()):
            raise NotFoundError("no editor has a history here; name a PATH instead")
        return found, encoding
    if isinstance(given, os.PathLike):
        return loader.find_at(Path(given)), encoding
    data = given.read() if hasattr(given, "read") else given
    if not isinstance(data, bytes):
        data, encoding = limits.check_text("the transcript", data, limits.DOCUMENT_BYTES).encode(), None
    return loader.find_in_bytes(data, "the transcript"), encoding


def mine_transcripts(
    context: Context,
    transcripts: "list[Transcript]",
    folder: str | None,
    encoding: str | None,
    llm: bool,
    progress: Progress,
    is_everything: bool,
) -> Mined:
    """Store the turns of the transcripts and update their diaries. One that cannot be read is skipped.

    `is_everything` says that they are all the editors' histories, of which only this knowledge base's
    projects are stored.
    """
    from memex.hooks.admission import Router
    from memex.hooks.mining import Miner

    chosen, skipped, done = None if folder is None else check_folder(folder), [], 0
    total = sum(transcript.size for transcript in transcripts)
    router = Router(chosen, target=freshness.hooks_folder(context) if is_everything else None)
    folder_of = router.folder_of if context.permissions.local_paths else router.folder_of_foreign

    def report(offset: int) -> None:
        progress("Mining", min(done + offset, total), total)

    miner = Miner(context.db, context.channel, folder_of, llm=llm, editor=context.actor("agent").name)
    for transcript in transcripts:
        try:
            miner.mine(transcript, encoding=encoding, on_batch=report)
        except InvalidInputError as error:
            skipped.append(str(error) if transcript.name in str(error) else f"{transcript.name}: {error}")
        except OSError as error:
            skipped.append(f"cannot read {transcript.name}: {error.strerror}")
        done += transcript.size
        report(0)
    for thread in sorted(miner.threads):
        diaries.update_outline(context.db, context.channel, thread)
    if len(skipped) == len(transcripts):
        raise InvalidInputError(skipped[0] if skipped else "no transcripts were found there")
    counted = [
        f"{why}: {miner.outcomes[name]:,}" for name, why in _SKIP_REASONS.items() if miner.outcomes[name]
    ]
    return Mined(
        transcripts=len(transcripts) - len(skipped),
        turns=miner.outcomes["added"] + miner.outcomes["revised"],
        unchanged=miner.outcomes["unchanged"],
        memories=dict(miner.memories),
        skipped=skipped + counted,
        unplaced=router.unplaced,
    )


def distil_latest(context: Context, limit: int, progress: Progress) -> Distilled:
    """Distil one conversation after another, so that a failure or the daily cap leaves no backlog."""
    with context.db.read() as tx:
        if names.AGENT_LLM_PROPERTY not in properties.get_all(tx):
            agents = ", ".join(names.AGENT_PROGRAMS)
            raise InvalidInputError(f"choose your agent ({agents}) first, with: memex kb llm AGENT")
        threads = extraction.latest_undistilled(tx, limits.check_count("the limit", limit))
    done, memories, warning = 0, Counter[str](), None
    for thread in threads:
        progress("Distilling", done, len(threads))
        job_id = extraction.schedule_distil(context.db, thread, context.channel, wait=0) or ""
        context.distiller.finish([job_id])
        with context.db.read() as tx:
            job = jobs.get(tx, job_id)
        result = job.describe(context.kb_id).result if job else None
        if result is None:
            warning = job.error if job else None
            break
        done += 1
        memories.update(result.get("memories", {}))
    if warning and not done:
        raise ProviderError(warning)
    settled = freshness.run_import_jobs(context, True, progress)
    return Distilled(conversations=done, memories=dict(memories), warning=warning or settled.warning)


# How long one step spends on the spool, before it lets other work run.
SPOOL_SECONDS_PER_STEP = 0.3


def prompt_meaning(resources: Resources, prompt: str) -> Meaning | None:
    """Start to embed a prompt, for recall by meaning. Return None if there is no model to do it."""
    if resources.models.disabled:
        return None
    return prompt_vectors.nearness_to_prompt(resources.db, resources.models, resources.engine.index, prompt)


class HookServer:
    """Answers the hooks of one knowledge base. Only one process at a time holds their socket."""

    def __init__(self, open_kb: Callable[[], Resources]) -> None:
        self._open_kb = open_kb
        self._listener: ExitStack | None = None
        self._lock = threading.Lock()
        self._stopped = False

    def step(self) -> bool:
        """Take the socket if it is free, and store part of the spool. Return True if more is waiting."""
        from memex.hooks import socket_client, socket_server

        resources = self._open_kb()
        folder = freshness.hooks_folder(resources)
        with self._lock:
            if self._listener and not (folder / socket_client.ADDRESS_FILE).exists():
                # Its knowledge base was deleted.
                self._listener.close()
                self._listener = None
            is_new = not self._listener and not self._stopped
            if is_new:
                self._listener = socket_server.listen(folder, self._answer)
        if not self._listener:
            return False
        if is_new:
            prompt_meaning(resources, "Load the model before a prompt waits for it")
        return freshness.store_spool(resources, SPOOL_SECONDS_PER_STEP)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._listener:
                self._listener.close()

    def _answer(self, request: Object) -> Object:
        """Answer a recall. Any other request only asks whether a server is here to store the spool."""
        if request.get("do") != "recall":
            return {}
        resources = self._open_kb()
        resources.vault_sync.look_again_soon()
        if request["behind"]:
            freshness.store_spool(resources, SPOOL_SECONDS_PER_STEP)
        nearness = prompt_meaning(resources, request["prompt"])
        listing = shared_files.list_files(Path(home)) if (home := request.get("home")) else None
        view = shared_index.catch_up(resources, listing, time.monotonic() + SPOOL_SECONDS_PER_STEP)
        return {"items": recall.answer_prompt(resources.db, request | view.as_request(), nearness)}


def next_brief(context: Context, folder: str, editor: str) -> Brief:
    """Build the brief as the hook would in the project's latest directory."""
    editor = choose("editor", editor, catalog.NAMES)
    in_scope = bool(context.db.scope)  # A scope knows nothing of this machine's directories.
    folder = names.folder_in(context.db.scope, folder)
    checkouts = [] if in_scope else projects.latest_checkouts()
    known = [Path(checkout.path) for checkout in checkouts if checkout.folder == folder]
    directory = next((path for path in reversed(known) if path.is_dir()), None)
    values = hooks.load(directory).values if directory else context.settings.hooks
    if not (values["hooks"] and INJECT in values["on_start"]):
        setting = "on_start lacks inject" if values["hooks"] else "hooks is off"
        return Brief(text="", tokens=0, items=[], withheld=f"the setting {setting}")
    branch = current_branch(directory) if directory else ""
    shared = shared_index.catch_up(
        context, shared_files.list_files(directory) if directory else None, math.inf
    )
    where = scope_of(
        {"project": folder, "thread": "", "since": 0, "editor": editor} | shared.as_request(), in_scope
    )
    with context.db.read() as tx:
        items, footers = brief.build_brief(tx, where, branch, values["inject_tokens"])
        threads = {item.uri: lookup.source_at(tx, item.uri).thread for item in items if item.type == "diary"}
    text = context_block.render(items, footers)
    shown = [
        BriefItem(
            uri=item.uri,
            label=item.label,
            content=item.content,
            at=times.to_datetime(item.at),
            conversation=threads.get(item.uri),
        )
        for item in items
    ]
    return Brief(text=text, tokens=count_tokens(text), items=shown, branch=branch or None)
