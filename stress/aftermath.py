"""What must hold after the kills: on both devices, in every backup, and for the hooks."""

import json
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import memex
from memex.api.knowledge_base import context_of
from memex.domain.records import no_progress
from memex.jobs import embedding
from memex.runtime import backups as runtime_backups
from memex.storage.sqlite import backups
from memex.storage.sync.record_parts import LOCAL
from stress import workload
from stress.trial import Figures, require, require_sound, require_whole
from stress.workload import DESK, Entry

_WRITES = ("store", "revise", "supersede", "import", "forget", "store at the desk")
_MAX_SYNC_ROUNDS = 6
_ABANDONED = "its worker died on every attempt"


def check(data: Path) -> Figures:
    entries = workload.entries()
    erased = [entry.text for entry in entries if entry.did == "erase"]
    _require_erased(data, erased)
    with memex.open() as mx, memex.open(DESK) as desk:
        while (kb := mx.kb()).status().spooled:
            pass
        _settle(kb, desk.kb())
        given_up = _retry_abandoned_jobs(kb) + _retry_abandoned_jobs(desk.kb())
        differing = sorted(_records(kb) ^ _records(desk.kb()), key=str)
        require(not differing, f"the devices differ in {len(differing)} rows, such as {differing[:2]}")
        require_whole(desk.kb(), _texts(entries))
    _require_erased(DESK, erased)
    copies = _require_sound_backups(data, entries)
    with memex.open() as mx:
        require_whole(mx.kb(), _texts(entries))
        _require_whole_writes(mx.kb(), entries)
        _require_heard(mx.kb(), {entry.text for entry in entries if entry.did == "hook"})
    del os.environ["MEMEX_DISABLE_SEMANTIC"]
    with memex.open() as mx:  # The judge's jobs stay queued, since they would take longer than all the rest.
        context_of(mx.kb()).run_jobs(None, None, no_progress, [embedding.KIND])
        given_up += _retry_abandoned_jobs(mx.kb())
        require(not mx.kb().status().pending_vectors, "some passages never get a vector")
        require_sound(mx.kb())
    done = Counter(entry.did for entry in entries)
    return {
        "acknowledged writes": sum(done[did] for did in _WRITES),
        "all that was acknowledged": {did: count for did, count in done.items() if did != "refused"},
        "refused as busy": dict(Counter(entry.uri for entry in entries if entry.did == "refused")),
        "backups checked": copies,
        "jobs that were killed on every attempt, and retried": given_up,
    }


def _texts(entries: list[Entry]) -> list[tuple[str, str]]:
    return [(entry.uri, entry.text) for entry in entries if entry.did in _WRITES]


def _require_erased(folder: Path, codes: list[str]) -> None:
    for file in (path for path in folder.rglob("*") if path.is_file()):
        stored = file.read_bytes()
        left = [code for code in codes if code.encode() in stored]
        require(not left, f"erased text is still in {file}: {left}")


def _settle(*devices: memex.KnowledgeBase) -> None:
    for _ in range(_MAX_SYNC_ROUNDS):
        runs = [kb.sync.run() for kb in devices]
        if not any(run.sent or run.received or run.status.stuck for run in runs):
            return
    require(False, f"the devices do not settle: {runs}")


def _retry_abandoned_jobs(kb: memex.KnowledgeBase) -> int:
    """Do as `status` advises for a job that the queue takes to be the cause of its workers' deaths."""
    failed = kb.jobs.list(status="failed")
    for job in failed:
        require(job.error == _ABANDONED, f"a job failed: {job}")
        kb.jobs.retry(job.id)
    return len(failed)


def _records(kb: memex.KnowledgeBase) -> set[tuple[tuple[str, object], ...]]:
    """Return the records and their revisions, without what each device keeps for itself."""
    with Path(kb.export("all.jsonl").path).open() as file:
        return {
            tuple((name, value) for name, value in line["row"].items() if name not in LOCAL)
            for line in map(json.loads, file)
            if line.get("table") in ("sources", "revisions", "facts")
        }


def _require_sound_backups(data: Path, entries: list[Entry]) -> int:
    """Open each backup as a knowledge base, and return how many there are.

    One that was acknowledged has every write of this device that had been before it began.
    """
    began = {entry.text: index for index, entry in enumerate(entries) if entry.did == "start a backup"}
    due = {Path(entry.uri).name: entries[: began[entry.text]] for entry in entries if entry.did == "backup"}
    # Or closing a copy would start a process to back that up.
    with runtime_backups.locked(data), mock.patch.dict(os.environ, MEMEX_BACKUP_MIB="0"):
        files = [*Path().glob("*.db"), *(backup.file for backup in backups.rolling(data / "kb/default.db"))]
        require(due.keys() < {file.name for file in files}, "a backup is missing")
        for file in files:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "kb").mkdir()
                shutil.copy(file, Path(folder, "kb/default.db"))
                with memex.open(folder) as mx:
                    _retry_abandoned_jobs(mx.kb())
                    require_sound(mx.kb())
                    stored = {value for row in _records(mx.kb()) for _, value in row}
            own = [entry for entry in due.get(file.name, []) if entry.did != "store at the desk"]
            lost = {text for _, text in _texts(own)} - stored
            require(not lost, f"{file} lacks {lost}")
    return len(files)


def _require_whole_writes(kb: memex.KnowledgeBase, entries: list[Entry]) -> None:
    """Search agrees with each write, and none that takes two steps was left after the first."""
    for did, uri, text in entries:
        if did in ("store", "import", "forget"):
            label = text.split()[-1].rstrip(".")
            found = any(text in hit.content for hit in kb.search(label, mode="keyword", limit=5).results)
            stands = did != "forget" and not kb.describe(uri).archived_at
            require(found == stands, f"search is wrong about {uri}: {text}")
    for folder in {kb.describe(entry.uri).folder for entry in entries if entry.did == "supersede"}:
        chain = kb.facts(folder=folder, history=True, limit=1000)
        last = [fact for fact in chain if fact.ended_because != "it was superseded"]
        require(len(last) == 1, f"a supersession in {folder} was half done: {last}")


def _require_heard(kb: memex.KnowledgeBase, said: set[str]) -> None:
    heard = Counter(kb.read(turn.uri).content for turn in kb.ls(kind="message", limit=1000))
    wrong = {text: heard[text] for text in said if heard[text] != 1}
    require(not wrong, f"hooks did not store these turns once each: {wrong}")
