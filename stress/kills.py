"""SIGKILL at random moments among eight writers, with hooks and upkeep at work on the same file."""

import itertools
import json
import multiprocessing
import os
import random
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import memex
from stress.trial import MEMEX, Figures, hook_payload, require, require_whole, scratch_home
from stress.words import sentence

_WRITERS = 8
_UPKEEP = _WRITERS
# If all of them loaded it, most kills would fall in that.
_WITH_THE_MODEL = (0, 1)
_MOST_SECONDS_BETWEEN_KILLS = 0.6
_PRELOADED = (
    "memex.api.memex",
    "memex.hooks.spool_import",
    "memex.language.parser",
    "filelock",
    "numpy",
)


def run(kills: int, seed: int) -> Figures:
    chance, over = random.Random(seed), threading.Event()
    with scratch_home(MEMEX_HOOK_DEADLINE_MS="60000", MEMEX_MODEL="minilm"), ThreadPoolExecutor(1) as pool:
        with memex.open() as mx:
            mx.pull_model()
        hooks = pool.submit(_run_hooks, random.Random(seed), over)
        try:
            figures = _kill_at_random(kills, chance)
        finally:
            over.set()
        prompts, figures["hooks killed"] = hooks.result()
        lines = [
            json.loads(line) for path in Path().glob("*.ledger") for line in path.read_text().split("\n")[:-1]
        ]
        _require_erased([line["text"] for line in lines if line["did"] == "erase"])
        with memex.open() as mx:
            while (kb := mx.kb()).status().spooled:
                pass
            figures["repaired"] = _verify(kb, lines, prompts)
    return figures | {"acknowledged": dict(Counter(line["did"] for line in lines), hook=len(prompts))}


def _kill_at_random(kills: int, chance: random.Random) -> Figures:
    """A fork server has done the imports, so that kills fall in the work and not before it."""
    forks, lives = multiprocessing.get_context("forkserver"), itertools.count()
    forks.set_forkserver_preload([__name__, *_PRELOADED])

    def start(role: int) -> multiprocessing.Process:
        process = forks.Process(target=_live, args=(role, f"w{next(lives)}", chance.random()))
        process.start()
        return process

    running, killed = [start(role) for role in range(_WRITERS + 1)], Counter[str]()
    try:
        while killed["writers killed"] < kills:
            time.sleep(chance.uniform(0, _MOST_SECONDS_BETWEEN_KILLS))
            require(all(each.is_alive() for each in running), "a process ended by itself; its error is above")
            role = chance.randrange(len(running))
            running[role].kill()
            running[role].join()
            running[role] = start(role)
            killed["upkeep killed" if role == _UPKEEP else "writers killed"] += 1
    finally:
        for each in running:
            each.kill()
            each.join()
    return dict(killed)


def _live(role: int, name: str, seed: float) -> None:
    """A line goes into the ledger only once its call has returned."""
    if role not in _WITH_THE_MODEL:
        os.environ["MEMEX_DISABLE_SEMANTIC"] = "1"
    with memex.open() as mx, Path(f"{name}.ledger").open("w", buffering=1) as ledger:
        work = _keep_up if role == _UPKEEP else _write
        for did, uri, text in work(mx.kb(), name, random.Random(seed)):
            ledger.write(json.dumps({"did": did, "uri": uri, "text": text}) + "\n")


def _write(kb: memex.KnowledgeBase, name: str, chance: random.Random) -> Iterator[tuple[str, str, str]]:
    labels, fact = (f"{name}x{number}" for number in itertools.count()), None
    while True:
        text, wait = sentence(chance, next(labels)), chance.random() < 0.5
        match chance.choice(["store", "store", "revise", "supersede", "import", "forget"]):
            case "store":
                yield "store", kb.store(text, trust="agent", wait=wait).uri, text
            case "revise":
                yield "revise", kb.ingest(text, uri=name, wait=wait).uri, text
            case "supersede":
                fact = kb.remember(text, folder=name, supersedes=fact, wait=wait).uri
                yield "supersede", fact, text
            case "import":
                batch = {label: sentence(chance, label) for label in itertools.islice(labels, 3)}
                kb.import_records([{"uri": uri, "text": text} for uri, text in batch.items()], wait=False)
                yield from (("import", *each) for each in batch.items())
            case "forget":
                yield "forget", kb.forget(kb.store(text, wait=wait).uri).uri, text


def _keep_up(kb: memex.KnowledgeBase, name: str, chance: random.Random) -> Iterator[tuple[str, str, str]]:
    for number in itertools.count():
        if chance.random() < 0.5:
            kb.store(sentence(chance, f"{name}x{number}"), ttl="1s", trust="agent", wait=False)
            kb.upkeep.run()
        else:  # Erasing rewrites the whole file beneath the writers.
            code = f"{name}code{number}z"
            yield "erase", kb.forget(kb.store(f"The safe uses {code}").uri, redact=True).uri, code


def _run_hooks(chance: random.Random, over: threading.Event) -> tuple[list[str], int]:
    """The prompts whose hooks ran to their end, and how many others were killed."""
    prompts, killed = [], 0
    while not over.wait(0.2):
        prompt = f"We decided that {sentence(chance, f'h{len(prompts) + killed}')}"
        patience = chance.uniform(0, 1) if chance.random() < 0.3 else None
        try:
            given = hook_payload("talk", prompt).encode()
            subprocess.run([*MEMEX, "hook"], input=given, capture_output=True, timeout=patience, check=True)
            prompts.append(prompt)
        except subprocess.TimeoutExpired:
            killed += 1
    return prompts, killed


def _require_erased(codes: list[str]) -> None:
    stored = b"".join(path.read_bytes() for path in Path(".memex").rglob("*") if path.is_file())
    left = [code for code in codes if code.encode() in stored]
    require(not left, f"erased text is still on the disk: {left}")


def _verify(kb: memex.KnowledgeBase, lines: list[dict[str, str]], prompts: list[str]) -> list[str]:
    require(lines, "nothing was written")
    kept = [(line["uri"], "" if line["did"] == "erase" else line["text"]) for line in lines]
    repaired = require_whole(kb, kept, may_repair=True)
    for line in lines:
        if line["did"] in ("store", "import", "forget"):
            label = line["text"].split()[-1].rstrip(".")
            found = any(label in hit.content for hit in kb.search(label, mode="keyword", limit=100).results)
            stands = line["did"] != "forget" and not kb.describe(line["uri"]).archived_at
            require(found == stands, f"search is wrong about {line}")
    for folder in {kb.describe(line["uri"]).folder for line in lines if line["did"] == "supersede"}:
        chain = kb.facts(folder=folder, history=True, limit=1000)
        last = [fact for fact in chain if fact.ended_because != "it was superseded"]
        require(len(last) == 1, f"a supersession in {folder} was half done: {last}")
    heard = {kb.read(each.uri).content for each in kb.ls(kind="message", limit=1000)}
    require(heard >= set(prompts), f"hooks lost {set(prompts) - heard}")
    return repaired
