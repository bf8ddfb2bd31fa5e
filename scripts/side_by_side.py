"""Run commands side by side, as `.ci/run` plans them on standard input. It needs no package.

A line of the plan is `SLOTS | make TARGET | TARGETS THAT MUST PASS FIRST`. The slots are how many
processes the command keeps busy, and it gets that number as WORKERS, for pytest's `-n`.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from typing import IO

# On a crowded machine some tests miss their deadlines, and Ollama's threads spin while they wait for a core.
MAX_SLOTS = 2


@dataclass
class Job:
    slots: int
    command: list[str]
    needs: list[str]
    state: str = "waiting"
    seconds: float = 0
    processor_seconds: float = 0

    @property
    def name(self) -> str:
        return self.command[1]

    def summary(self) -> str:
        return (
            f"{self.name:20}{self.state:9}{self.seconds:6.0f} s{self.processor_seconds:6.0f} s of processor"
        )


def parse(plan: str) -> list[Job]:
    rows = [line.split("|") for line in plan.splitlines() if line.strip() and not line.startswith("#")]
    jobs = [Job(int(slots), shlex.split(command), needs.split()) for slots, command, needs in rows]
    if unknown := {name for job in jobs for name in job.needs} - {job.name for job in jobs}:
        sys.exit(f"The plan has no line for: {', '.join(sorted(unknown))}")
    return jobs


def next_job(jobs: list[Job]) -> Job | None:
    """Return the first job that is ready and has room."""
    passed = {job.name for job in jobs if job.state == "passed"}
    taken = [job.slots for job in jobs if job.state == "running"]
    free = MAX_SLOTS - sum(taken)
    for job in jobs:
        if job.state == "waiting" and passed.issuperset(job.needs):
            if job.slots <= free:
                return job
            # Unless it can take over from one job, room is kept for it, or small ones would always overtake.
            if job.slots > max(taken, default=0):
                free = 0
    return None


def run(jobs: list[Job]) -> None:
    """Run each job whose needs pass, and print its output in one piece when it ends."""
    running: dict[int, tuple[Job, subprocess.Popen[bytes], IO[bytes], float]] = {}
    while True:
        while job := next_job(jobs):
            print(f"--- {job.name} starts", flush=True)
            log = tempfile.TemporaryFile()  # noqa: SIM115
            environment = os.environ | {"WORKERS": str(job.slots if job.slots > 1 else 0)}
            process = subprocess.Popen(
                job.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
            )
            job.state, running[process.pid] = "running", (job, process, log, time.monotonic())
        if not running:
            return
        pid, status, usage = os.wait4(-1, 0)
        if pid in running:
            job, process, log, began = running.pop(pid)
            process.returncode = os.waitstatus_to_exitcode(status)
            job.state = "FAILED" if process.returncode else "passed"
            job.seconds, job.processor_seconds = time.monotonic() - began, usage.ru_utime + usage.ru_stime
            with log:
                log.seek(0)
                print(f"\n=== {job.summary()}\n{log.read().decode(errors='replace')}", flush=True)


def main() -> None:
    jobs, began = parse(sys.stdin.read()), time.monotonic()
    run(jobs)
    for job in jobs:
        if job.state == "waiting":
            job.state = "NOT RUN"
        print(job.summary())
    processor_seconds = sum(job.processor_seconds for job in jobs)
    print(f"{'In all':29}{time.monotonic() - began:6.0f} s{processor_seconds:6.0f} s of processor")
    if failed := [job.name for job in jobs if job.state == "FAILED"]:
        sys.exit(f"FAILED: {', '.join(failed)}")
    if any(job.state != "passed" for job in jobs):
        sys.exit("Some of the plan could never start.")


if __name__ == "__main__":
    main()
