"""Stores the events that hooks have spooled. Each step is safe to repeat, so a crash loses nothing."""

import json
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from memex.domain import categories, times
from memex.domain.categories import FIXED, OPEN, TRIED
from memex.domain.errors import BusyError, InvalidInputError, NotFoundError, StorageError
from memex.domain.names import AGENT, Actor, digest, id_in
from memex.domain.records import Reminder
from memex.editors.events import USER, Piece, Turn
from memex.editors.transcripts import loader, text_formats
from memex.hooks import diaries, exclusions, extraction
from memex.hooks import spool as hooks_spool
from memex.hooks.admission import Router
from memex.hooks.mining import Miner
from memex.hooks.spool import FORMAT, TRANSCRIPT, Spool
from memex.hooks.tool_signals import Signal
from memex.ingest import code_history, writer
from memex.ingest.drafts import make_draft
from memex.ingest.writer import Intent
from memex.storage.conversations import recall
from memex.storage.database import Database
from memex.storage.operations import usage
from memex.storage.records import sources
from memex.storage.sqlite.paths import CALL_NOTES, NOTES

CHANNEL = "hook"
# How long old files are kept, by pattern. A hook that is killed leaves a partial event.
_SECONDS_KEPT = {f"{NOTES}/*": 30 * 86_400, f"{CALL_NOTES}/*": 30 * 86_400, "spool/*.partial": 3600}


def drain(db: Database, hooks_folder: Path, until: float) -> bool:
    """Store spooled events until the monotonic time `until`.

    Return False if another process is storing them, or on a failure, which is logged.
    """
    from filelock import FileLock, Timeout

    spool = Spool(hooks_folder)
    try:
        with FileLock(
            hooks_folder / "spool.lock", timeout=max(until - time.monotonic(), 0), poll_interval=0.01
        ):
            _wait_for_write_lock(db, min(until, time.monotonic() + 0.5))
            # A long transcript must not keep the rest waiting.
            for name in sorted(spool.waiting(), key=lambda name: name.endswith(TRANSCRIPT)):
                _store_file(db, spool.folder / name, until)
                if time.monotonic() > until:
                    break
            _delete_old_files(hooks_folder)
    except Timeout:
        return False  # Another process is storing them.
    except (StorageError, NotFoundError, OSError) as error:
        hooks_spool.record_failure(hooks_folder, "capture", error)
        return False
    return True


def _delete_old_files(hooks_folder: Path) -> None:
    """Delete old notes and partial events."""
    places = [(hooks_folder, pattern, seconds) for pattern, seconds in _SECONDS_KEPT.items()]
    places.append((exclusions.exclusions_folder(), f"{NOTES}/*", _SECONDS_KEPT[f"{NOTES}/*"]))
    for folder, pattern, seconds in places:
        for file in folder.glob(pattern):
            with suppress(FileNotFoundError):
                if file.stat().st_mtime < time.time() - seconds:
                    file.unlink()


def _wait_for_write_lock(db: Database, until: float) -> None:
    """Wait until the database can be written, or raise `BusyError`. The caller cannot wait long."""
    while True:
        try:
            with db.try_write():
                return
        except BusyError:
            if time.monotonic() > until:
                raise
            time.sleep(0.01)


def _store_file(db: Database, path: Path, until: float) -> None:
    """Store one event and delete its file. One that cannot be stored is renamed to `.failed`."""
    try:
        event = json.loads(path.read_bytes())
        if event["format"] > FORMAT:
            return  # It waits for the newer release that spooled it.
        if "signal" in event:
            _store_signal(db, event)
        elif "recall" in event:
            _store_recall(db, event["recall"])
        elif not _store_turns(db, event, path.parent.parent, until):
            return
    except (StorageError, NotFoundError):
        raise
    except Exception as error:  # Set aside, so that it neither holds up the rest nor is lost.
        hooks_spool.record_failure(path.parent.parent, "capture", error)
        path.replace(path.with_suffix(".failed"))
    else:
        path.unlink()


def _store_recall(db: Database, entry: dict[str, Any]) -> None:
    """Log what a hook gave, and count it as used. An entry that could not be shown again raises."""
    reminders = [Reminder(preview="", **item) for item in entry["items"]]
    times.to_datetime(entry["at"])
    with db.write() as tx:
        if recall.log_recall(tx, **entry):
            usage.record_use(tx, [id_in(reminder.uri) for reminder in reminders])


def _store_signal(db: Database, event: dict[str, Any]) -> None:
    """Store a tool call's signal as a memory."""
    tag, text, uri, stage, _ = Signal(**event["signal"])
    details = {"folder": event["folder"], "tags": [tag]}
    # An undated text is one memory however often it recurs.
    at = times.to_datetime(event["at"]) if uri else None
    draft = make_draft(text, "episode", uri=uri, at=at, origin="agent-derived", **details)
    draft = replace(draft, category=tag if tag in categories.ALL else categories.OUTPUT, stage=stage or None)
    with db.read() as tx:
        known = sources.with_identity(tx, draft.identity)
    # Neither the same error again nor an unconfirmed step may overwrite a known fix.
    if known and (stage == OPEN or (stage == TRIED and known.stage == FIXED)):
        return
    writer.write(db, [draft], Actor(CHANNEL, AGENT, event.get("editor", "")), Intent.BULK)


def _store_turns(db: Database, event: dict[str, Any], hooks_folder: Path, until: float) -> bool:
    """Store a prompt, an answer or a transcript's new turns. Return False if time ran out first."""
    thread = event["thread"]
    router = Router(hook_folder=event["folder"], target=hooks_folder)
    miner = Miner(db, CHANNEL, router.folder_of, draw_facts=event["mine"], editor=event.get("editor", ""))
    # It may be unreadable, of an unknown format, or still empty. The event has the turns too.
    with suppress(InvalidInputError, OSError):
        if loader.exists(path := Path(event.get("transcript", ""))):
            for transcript in loader.find_at(path):
                if not miner.mine(transcript, thread=thread, skip=event["skip"], until=until):
                    return False
    pieces = (Piece(*piece) for piece in event.get("turns", ()))
    turns = [Turn(thread, speaker, text, category=category) for speaker, text, category in pieces]
    if text := event.get("text"):
        turns = list(text_formats.read_plain(text.splitlines(keepends=True), "talk")) or [
            Turn(f"talk-{digest(text)[:12]}", USER, text)
        ]
    for turn in turns:
        miner.add_hook_turn(
            turn._replace(thread=thread or turn.thread, at=turn.at or event["at"]), event["folder"]
        )
    if thread and event["mine"]:
        wait = extraction.WAIT_AFTER_END if event.get("ended") else extraction.QUIET_TIME
        extraction.schedule_distil(db, thread, CHANNEL, wait)
    if event.get("diary"):
        for conversation in [thread] if thread else miner.threads:
            diaries.update_outline(db, CHANNEL, conversation)
    if directory := event.get("directory"):
        code_history.queue_if_moved(db, Path(directory), CHANNEL)
    return True
