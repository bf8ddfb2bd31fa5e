"""What a vault costs to index, check and edit: python -m benchmarks.vault DATA

The notes are SciFact abstracts, each with three links and a tag. The bare embedder is timed on random
samples of the same passages between the index's own batches, so that both meet the same load.
"""

import argparse
import asyncio
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import memex
from memex.runtime import freshness
from memex.storage.records import passages
from memex.storage.search import vectors
from memex.vault.links import safe_name

LINKS_A_NOTE, NOTES_A_FOLDER, GROWTH = 3, 100, 10
SAMPLE, BATCHES_A_SAMPLE, ROUNDS, SEARCHES = 64, 2, 41, 20
EDITS: dict[str, Callable[[str], str]] = {
    "reworded": lambda paragraph: f"Now {paragraph.partition(' ')[2]}",
    "lengthened": lambda paragraph: f"{paragraph} This was checked again.",
}


def make_vault(root: Path, data: Path, count: int) -> list[Path]:
    records = map(json.loads, (data / "scifact" / "records.jsonl").read_text("utf-8").splitlines())
    chosen, chance = list(islice(cycle(records), count)), random.Random(0)
    titles = [f"{safe_name(record['title'])} {number}" for number, record in enumerate(chosen)]
    files = [root / f"shelf {n // NOTES_A_FOLDER}" / f"{title}.md" for n, title in enumerate(titles)]
    for number, (record, file) in enumerate(zip(chosen, files, strict=True)):
        sentences = record["text"].split(". ")
        body = ".\n\n".join(". ".join(sentences[start : start + 3]) for start in range(0, len(sentences), 3))
        links = ", ".join(f"[[{title}]]" for title in chance.sample(titles, LINKS_A_NOTE))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{body}\n\nSee also {links}. #topic/t{number % 40}\n", "utf-8")
    time.sleep(0.05)  # A file changed within the last tick of the clock is always read again.
    return files


def seconds(action: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    action()
    return clock() - start


def bare_walk(folder: str) -> None:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                bare_walk(entry.path)
            else:
                entry.stat()


@contextmanager
def scratch_kb(semantic: bool) -> Iterator[memex.KnowledgeBase]:
    os.environ["MEMEX_DISABLE_SEMANTIC"] = str(not semantic)
    with tempfile.TemporaryDirectory() as folder, memex.open(folder) as mx:
        if semantic:
            mx.pull_model()
        yield mx.kb()


def check_for_changes(kb: memex.KnowledgeBase, root: Path) -> tuple[float, float]:
    """The median processor times of the check that opens every call and of a bare walk, taken in turn."""
    actions = (lambda: freshness.sync_vaults(kb._context), lambda: bare_walk(str(root)))
    pairs = [[seconds(action, time.process_time) for action in actions] for _ in range(ROUNDS)]
    check, walk = map(statistics.median, zip(*pairs, strict=True))
    return check, walk


def whole_index(root: Path, files: list[Path]) -> None:
    with scratch_kb(semantic=True) as kb:
        ready = seconds(lambda: kb.vaults.add(root, wait=False))
        assert kb.vaults.search(keywords=["cells"]).notes
        with kb._context.db.read() as tx:
            model = vectors.models(tx).current
            texts = list(passages.texts_to_embed(tx, vectors.lacking(tx, model)).values())
        embedder, chance = kb._context.models.load(model), random.Random(0)
        sampled, bare_seconds, batches = [], [], set()

        def sample_the_embedder(_stage: str, done: int, _total: int) -> None:
            if done not in batches and len(batches) % BATCHES_A_SAMPLE == 1:
                sampled.extend(sample := chance.sample(texts, min(SAMPLE, len(texts))))
                bare_seconds.append(seconds(lambda: embedder.embed_passages(sample)))
            batches.add(done)

        rest = seconds(lambda: kb.jobs.run(progress=sample_the_embedder)) - sum(bare_seconds)
        assert kb.status().pending_vectors == 0
        bare = sum(bare_seconds) * sum(map(len, texts)) / sum(map(len, sampled))
        print(f"{len(files):,} notes, {len(texts):,} passages; the bare embedder would take {bare:.0f} s")
        print(f"keywords and links ready: {ready:.1f} s, {ready / bare:.3f} of that")
        print(f"whole index: {ready + rest:.0f} s, {bare / (ready + rest):.0%} of the bare throughput")

        for name, edit in EDITS.items():
            counts = Counter(
                embedded_after(kb, root, file, edit, chance) for file in chance.sample(files, 50)
            )
            print(
                f"passages embedded for one {name} paragraph, and how often: {dict(sorted(counts.items()))}"
            )


def embedded_after(
    kb: memex.KnowledgeBase, root: Path, file: Path, edit: Callable[[str], str], chance: random.Random
) -> int:
    paragraphs = file.read_text("utf-8").split("\n\n")
    chosen = chance.randrange(len(paragraphs))
    paragraphs[chosen] = edit(paragraphs[chosen])
    file.write_text("\n\n".join(paragraphs), "utf-8")
    pending = kb.vaults.add(root, wait=False).pending
    kb.jobs.run()
    return pending


def without_vectors(root: Path, count: int) -> tuple[float, ...]:
    with scratch_kb(semantic=False) as kb:
        cpu = time.process_time()
        ready = seconds(lambda: kb.vaults.add(root, wait=False))
        ready_cpu = time.process_time() - cpu
        graph = seconds(kb.jobs.run)
        graph_cpu = time.process_time() - cpu - ready_cpu
        check, walk = check_for_changes(kb, root)
    print(
        f"{count:,} notes without vectors: ready in {ready:.1f} s, graph in {graph:.1f} s more; "
        f"check {1000 * check:.1f} ms, {check / walk:.2f} times a bare walk"
    )
    return ready_cpu, graph_cpu, check


async def searches_during_the_first_index(root: Path) -> None:
    from mcp import Client, StdioServerParameters

    with tempfile.TemporaryDirectory() as folder:
        arguments = ["-m", "memex", "mcp", "--tools", "vault", "--vault", str(root), "--db", folder]
        env = os.environ | {"MEMEX_DISABLE_SEMANTIC": "0"}
        async with Client(StdioServerParameters(command=sys.executable, args=arguments, env=env)) as client:
            waits, answers = [], []
            for _ in range(SEARCHES):
                start = time.perf_counter()
                reply = await client.call_tool("search", {"query": "how do cells repair their DNA?"})
                waits.append(time.perf_counter() - start)
                answers.append(reply.structured_content)
                await asyncio.sleep(2)
    print(f"{SEARCHES} searches from a server's start: median {statistics.median(waits):.2f} s, ", end="")
    print(
        f"longest {max(waits):.1f} s; {sum('partial' in each for each in answers)} marked partial, ", end=""
    )
    print(f"{sum(str(root) in each for each in answers)} with hits; the last said: {answers[-1].get('info')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--notes", type=int, default=3800)
    parser.add_argument("--only", choices=("growth", "server", "index"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small"), Path(folder, "large")
        files = make_vault(small, options.data, options.notes)
        if options.only in (None, "growth"):
            make_vault(large, options.data, GROWTH * options.notes)
            costs = without_vectors(small, options.notes), without_vectors(large, GROWTH * options.notes)
            ready, graph, check = (more / less for less, more in zip(*costs, strict=True))
            print(f"{GROWTH} times the notes: {ready:.1f} times the processor time until ready, ", end="")
            print(f"{graph:.1f} for the graph, and a check {check:.1f} times as long")
        if options.only in (None, "server"):
            asyncio.run(searches_during_the_first_index(small.resolve()))
        if options.only in (None, "index"):
            whole_index(small, files)


if __name__ == "__main__":
    main()
