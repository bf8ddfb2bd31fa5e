"""SIGKILL at random moments among many writers, with hooks, sync, backups and upkeep on the same file.

Every process is forked from this one after it has done each kind of work once. So a kill costs little, and
falls in the work and not in the imports.
"""

import fcntl
import gc
import itertools
import multiprocessing
import os
import random
import struct
import time
from collections import Counter
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from unittest import mock

import memex
from stress import aftermath, workload
from stress.trial import Figures, answer, processor_seconds, require, scratch_home
from stress.workload import CARRIED, DESK, LEDGER, Work

_MODELS = ("minilm", "judge")
# If more writers loaded the model, most of the time would go into that.
_WITH_THE_MODEL = 1
# The kills keep step with the ledger, so a run does the same work on any machine. This is about two writes.
_LEDGER_BYTES_A_KILL = 300
# So many kills may wait for a writer to have the lock.
_MAX_KILLS_OWED = 8
_TICK, _MAX_SECONDS_STALLED = 0.01, 300
# How many writers are killed between two starts of each other kind of work.
_KILLS_BETWEEN = {
    workload.converse: 5,
    workload.sync: 20,
    workload.work_at_the_desk: 30,
    workload.back_up: 70,
    workload.erase: 70,
    workload.keep_up: 150,
}
# SQLite's writer locks this byte of the `-shm` file.
_WRITE_LOCK_BYTE, _FLOCK = 120, struct.Struct("hhqqi")


def run(kills: int, writers: int, seed: int) -> Figures:
    """Call this before any scenario that loads a model here, since a fork does not copy its threads."""
    variables = {"MEMEX_HOOK_DEADLINE_MS": "60000", "MEMEX_MODEL": _MODELS[0], "MEMEX_DISABLE_SEMANTIC": "1"}
    # Stretching the passphrase would take a fifth of a short run.
    with scratch_home(**variables) as data, mock.patch("memex.sync.encryption.SCRYPT_COST", 16):
        _prepare()
        killer = _Killer(data / "kb" / "default.db-shm", random.Random(seed))
        try:
            killer.run(kills, writers)
        finally:
            for process in (running := multiprocessing.active_children()):
                process.kill()
            for process in running:
                process.join()
        return {"writers": writers, **killer.figures, **aftermath.check(data)}


def _prepare() -> None:
    """Join two devices, and do each kind of work once, which imports and compiles all that it needs."""
    with memex.open() as mx:
        missing = [model.name for model in mx.list_models() if model.name in _MODELS and not model.downloaded]
    for name in missing:
        answer("model", "pull", name)
    for device in (None, DESK):
        with memex.open(device) as mx:
            mx.kb().sync.run(CARRIED, passphrase="seven seals on a slipway")
    chance = random.Random(0)
    workload.perform(lambda *given: itertools.islice(workload.write(*given), 12), "first", chance)
    for number, work in enumerate(_KILLS_BETWEEN):
        workload.perform(work, f"first{number}", chance)
    import onnxruntime  # noqa: F401

    gc.freeze()


@dataclass
class _Errand:
    """Work that ends by itself. Every second run is killed, within the processor time that the last took."""

    work: Work
    process: BaseProcess | None = None
    due: int = 0
    spent_seconds: float = 0
    allowed_seconds: float | None = None


class _Killer:
    def __init__(self, lock_file: Path, chance: random.Random) -> None:
        self._lock_file, self._chance, self._lives = lock_file, chance, itertools.count()
        self._writers: list[BaseProcess] = []
        self._errands = [_Errand(work) for work in _KILLS_BETWEEN]
        self._kills, self._kills_in_writes, self._errands_killed = 0, 0, Counter[str]()

    @property
    def figures(self) -> Figures:
        return {
            "writers killed": self._kills,
            "of them, found holding the write lock": self._kills_in_writes,
            "others killed": dict(self._errands_killed),
        }

    def run(self, kills: int, writers: int) -> None:
        """Go on until the writers have had their kills, and each errand at least one."""
        self._writers = [self._start_writer(number) for number in range(writers)]
        size, grown_at = (first_size := LEDGER.stat().st_size), time.monotonic()
        while self._kills < kills or len(self._errands_killed) < len(self._errands):
            time.sleep(self._chance.uniform(0, 2 * _TICK))
            for errand in self._errands:
                is_spared = errand.work.__name__ not in self._errands_killed
                self._tend(errand, is_due=self._kills >= errand.due if self._kills < kills else is_spared)
            if size < (size := LEDGER.stat().st_size):
                grown_at = time.monotonic()
            require(time.monotonic() - grown_at < _MAX_SECONDS_STALLED, "nothing is written any more")
            if (owed := min(kills, (size - first_size) // _LEDGER_BYTES_A_KILL) - self._kills) > 0:
                self._kill_writers(owed)

    def _start(self, work: Work, with_model: bool = False) -> BaseProcess:
        name, chance = f"p{next(self._lives)}", random.Random(self._chance.random())

        def live() -> None:
            if work is workload.write:
                os.nice(5)  # Or the kills and the errands would fall behind.
            if with_model:
                del os.environ["MEMEX_DISABLE_SEMANTIC"]
            workload.perform(work, name, chance)

        process = multiprocessing.get_context("fork").Process(target=live)
        process.start()
        return process

    def _start_writer(self, number: int) -> BaseProcess:
        return self._start(workload.write, with_model=number < _WITH_THE_MODEL)

    def _kill_writers(self, owed: int) -> None:
        """Most writers wait for the lock at any moment, so one that has it goes first."""
        for number, writer in enumerate(self._writers):
            if writer.exitcode is not None:
                require(writer.exitcode == 0, "a writer crashed; its error is above")
                self._writers[number] = self._start_writer(number)  # It was refused, as the ledger says.
        holder = self._lock_holder()
        holders = [number for number, writer in enumerate(self._writers) if writer.pid == holder]
        others = [number for number in range(len(self._writers)) if number not in holders]
        others = self._chance.sample(others, min(max(len(holders), owed - _MAX_KILLS_OWED), len(others)))
        doomed = [*holders, *others][:owed]
        for number in doomed:
            self._writers[number].kill()
        for number in doomed:
            self._writers[number] = self._start_writer(number)
        self._kills += len(doomed)
        self._kills_in_writes += len(holders)

    def _lock_holder(self) -> int | None:
        with self._lock_file.open("rb") as file:
            asked = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, _WRITE_LOCK_BYTE, 1, 0)
            kind, *_, pid = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, asked))
        return None if kind == fcntl.F_UNLCK else int(pid)

    def _tend(self, errand: _Errand, is_due: bool) -> None:
        if not (process := errand.process):
            if is_due:
                errand.process = self._start(errand.work)
                errand.due, errand.spent_seconds = self._kills + _KILLS_BETWEEN[errand.work], 0
        elif process.exitcode is not None:
            require(process.exitcode == 0, f"{errand.work.__name__} crashed; its error is above")
            errand.process, errand.allowed_seconds = None, self._chance.uniform(0, errand.spent_seconds)
        else:
            errand.spent_seconds = processor_seconds(process.pid)
            if errand.allowed_seconds is not None and errand.spent_seconds >= errand.allowed_seconds:
                process.kill()
                process.join()
                errand.process = errand.allowed_seconds = None
                self._errands_killed[errand.work.__name__] += 1
