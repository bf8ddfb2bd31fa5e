"""Ten times the input may cost about ten times the processor time and memory, and no more."""

import io
import json
import multiprocessing
import random
import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import memex
from stress import pumps
from stress.trial import Figures, require, scratch_home
from stress.words import sentence

# A cost that grows with the square gives 100.
_MOST_GROWTH = 25
# Below these, a figure is mostly noise, so a ratio starts from them.
_LEAST_SECONDS, _LEAST_MIB = 0.02, 1
_LEAST_PATTERN_SECONDS, _MOST_SECONDS = 0.0002, 60
# A bounded repetition looks quadratic in a short text, so longer ones have the last word.
_PUMPED_LENGTHS = (200, 2000, 3000)


def patterns() -> Figures:
    uses, texts, slow = list(pumps.uses()), 0, {}
    for use in uses:
        for pump in pumps.pumps(use.pattern):
            texts += 1
            if use.name not in slow and all(_grows_too_fast(use, pump, each) for each in _PUMPED_LENGTHS):
                slow[use.name] = pump
    require(not slow, f"these patterns take more than linear time: {slow}")
    return {"patterns": len(uses), "texts": texts}


def _grows_too_fast(use: pumps.Use, pump: pumps.Pump, length: int) -> bool:
    def seconds(length: int) -> float:
        text = pump.text(length)
        given = text if isinstance(use.pattern.pattern, str) else text.encode()
        began = time.thread_time()  # While a timer is set, the process's clock moves only in ticks.
        getattr(use.pattern, use.method)(given)
        return time.thread_time() - began

    with _bounded(f"{use.name} on {pump}"):
        large = seconds(10 * length) / _MOST_GROWTH
        return large > _LEAST_PATTERN_SECONDS and large > seconds(length)


@contextmanager
def _bounded(work: str) -> Iterator[None]:
    def give_up(*_: object) -> None:
        sys.exit(f"FAILED: {work} does not finish")  # A job would catch an ordinary error.

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _import(kb: memex.KnowledgeBase, lines: list[str]) -> None:
    kb.import_records(io.BytesIO("\n".join(["text", *lines]).encode()))


def _move(kb: memex.KnowledgeBase, lines: list[str]) -> None:
    kb.ingest("\n\n".join(lines))
    with memex.open("other") as mx:
        mx.kb().import_records(Path(kb.export("all.jsonl").path))


def _web_page(kb: memex.KnowledgeBase, lines: list[str]) -> None:
    Path("page.html").write_text("".join(f"<p>{line}</p>" for line in lines))
    kb.ingest(Path("page.html"))


def _transcript(kb: memex.KnowledgeBase, lines: list[str]) -> None:
    turns = (
        {"type": "user", "uuid": line, "sessionId": "talk", "message": {"content": f"We decided that {line}"}}
        for line in lines
    )
    kb.journal.mine("".join(json.dumps(turn) + "\n" for turn in turns))


def _vault(kb: memex.KnowledgeBase, lines: list[str]) -> None:
    (folder := Path(f"notes{len(lines)}")).mkdir()
    for number, line in enumerate(lines):
        (folder / f"{number}.md").write_text(f"{line} [[{number // 2}]]")
    kb.vaults.add(folder)


# Each with its usual number of sentences.
_WORK: dict[str, tuple[int, Callable[[memex.KnowledgeBase, list[str]], object]]] = {
    "a memory": (40, lambda kb, lines: kb.store(" ".join(lines), trust="agent")),
    "a document": (500, lambda kb, lines: kb.ingest("\n\n".join(lines))),
    "a document on one line": (500, lambda kb, lines: kb.ingest("".join(lines).replace(" ", ""))),
    "a web page": (500, _web_page),
    "an import": (150, _import),
    "a transcript": (100, _transcript),
    "a vault": (100, _vault),
    "an export and its import": (500, _move),
    "a query": (20, lambda kb, lines: kb.search(" ".join(lines))),
}


def sizes() -> Figures:
    """Without a model, whose cost for each passage would hide the rest."""
    figures: Figures = {}
    too_fast = []
    for name, (usual, _) in _WORK.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            (seconds, mib), (more_seconds, more_mib) = fresh.submit(_costs, name).result()
        of_time, of_memory = more_seconds / max(seconds, _LEAST_SECONDS), more_mib / max(mib, _LEAST_MIB)
        figures[f"{name}, {usual} sentences and ten times that"] = (
            f"time x{of_time:.1f} ({seconds:.2f} to {more_seconds:.2f} s),"
            f" memory x{of_memory:.1f} (+{mib:.1f} to +{more_mib:.1f} MiB)"
        )
        if max(of_time, of_memory) > _MOST_GROWTH:
            too_fast.append(name)
    require(not too_fast, f"{too_fast} grow too fast: {figures}")
    return figures


def _costs(name: str) -> list[tuple[float, float]]:
    """Seconds, and the rise in peak memory. A first small run does the imports."""
    (usual, work), costs, peaks = _WORK[name], [], []
    for count in (3, usual, 10 * usual):
        chance = random.Random(0)
        lines = [sentence(chance, f"g{number}") for number in range(count)]
        with scratch_home(MEMEX_DISABLE_SEMANTIC="1"), memex.open() as mx, _bounded(name):
            mx.kb().store(lines[0])
            began = time.process_time()
            work(mx.kb(), lines)
            peaks.append(_peak_mib())
            costs.append((time.process_time() - began, peaks[-1] - peaks[0]))
    return costs[1:]


def _peak_mib() -> float:
    """`getrusage` would give the parent's peak."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
