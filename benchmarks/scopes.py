"""One user's search among few users and among many: python -m benchmarks.scopes

Five users' memories are written for real, and then copied in SQL. The copies' rows are interleaved, as if
all had been writing at once, and share their words and names, which is the worst case for a shared index.
It fails if search takes over twice as long among many, or finds anything else than it would alone.
"""

import argparse
import random
import statistics
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

import apsw

import memex
from benchmarks import harness, postgres
from benchmarks.processes import scratch_home
from memex.storage.operations import health, transfer
from memex.storage.search import postings, vector_index, vectors
from tests.postgres import inspecting, server

_ORIGINALS, _MEMORIES, _MOST_GROWTH = 5, 50, 2
_WORDS = {
    "person": ["Wren", "Dana", "Imre", "Noor", "Tomas", "Priya"],
    "firm": ["Acme", "Globex", "Initech", "Umbra Labs"],
    "city": ["Lisbon", "Oslo", "Kyoto", "Quito", "Tartu"],
    "food": ["ramen", "falafel", "pierogi", "green curry", "oysters"],
    "hobby": ["pottery", "bouldering", "chess", "birdwatching", "the cello"],
    "month": ["January", "March", "June", "October"],
}
_STATEMENTS = (
    "{person} works at {firm}.",
    "I live in {city}.",
    "{person} and I had {food} in {city} in {month} 2025.",
    "{person} has taken up {hobby}.",
    "I am allergic to {food}.",
    "My booking for {city} has the code TRIP-{number}.",
    "I spent {number} euros on lessons in {hobby}.",
    "{firm} opened an office in {city} with {number} desks.",
)
_QUESTIONS = (
    "Where does {person} work?",
    "Which town is my home?",
    "What did I eat in {city} in {month} 2025?",
    "What does {person} do for fun?",
    "Is it safe for me to order {food}?",
    'What is the "code" of my booking for {city}?',
    "How much did {hobby} cost?",
    '"opened an office" {firm}',
)
_MODES = ("auto", "keyword")
_NOT_COPIED = ("erasures", "proposals", "vaults", "vault_places", "vault_files", "note_links")


def _filled(pattern: str, rng: random.Random) -> str:
    return pattern.format(
        number=rng.randrange(10, 999), **{name: rng.choice(own) for name, own in _WORDS.items()}
    )


def _write(kb: memex.KnowledgeBase, original: int) -> None:
    rng, texts = random.Random(original), dict[str, None]()
    while len(texts) < _MEMORIES:
        texts[_filled(rng.choice(_STATEMENTS), rng)] = None
    for number, text in enumerate(texts):
        day = f"2026-{1 + number // 25:02}-{1 + number % 25:02}"
        if number % 5:
            kb.store(text, at=day)
        else:
            kb.remember(text, valid_from=day)


def _copied(table: str, column: str, copies: int) -> str:
    """Return SQL for a column of the copy with the number `n`."""
    if column in ("key", "later_key", "position") and table != "entity_names":
        return f"{column} * {copies} + n"
    if column in ("folder", "scope"):
        return f"replace({column}, '-0', '-' || n)"
    if column == "hash":
        return "hash || n"
    if column.endswith(("_id", "_by", "_into")) or column in ("id", "subject", "other", "target", "origin"):
        return f"substr({column}, 1, length({column}) - 8) || printf('%08x', n)"
    return column


def _multiply(originals: Path, folder: Path, users: int) -> Path:
    """Make a knowledge base of so many users, and return its file."""
    print(f"Making {users:,} users", file=sys.stderr)
    copies, file = users // _ORIGINALS, folder / "kb" / "default.db"
    with memex.open(folder) as mx:
        mx.kb()
    with closing(apsw.Connection(str(file))) as db:
        db.execute(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; PRAGMA cache_size = -1000000"
        ).fetchall()
        db.execute("ATTACH ? AS originals", (str(originals),))
        db.execute("REPLACE INTO properties SELECT * FROM originals.properties")
        numbers = (
            f"WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {copies})"
        )
        for table in (name for name in (*transfer.EXPORTED, "vectors") if name not in _NOT_COPIED):
            columns = [_copied(table, row[1], copies) for row in db.execute(f"PRAGMA table_info({table})")]
            rows = f"SELECT {', '.join(columns)} FROM originals.{table} CROSS JOIN numbers"
            db.execute(f"{numbers} INSERT INTO main.{table} {rows}")
    with memex.open(folder) as mx, mx.kb()._context.db.write() as tx:
        health.raise_counters(tx)
        health.correct_totals(tx)
        tx.rebuild_keyword_index()
        postings.rebuild(tx)
        vector_index.rebuild_codes(tx, vectors.models(tx).current)
    return file


def _found(result: memex.SearchResult) -> list[tuple[str, bool]]:
    return [(hit.content, hit.outdated) for hit in result.results]


def _measure(
    kbs: Mapping[int, memex.KnowledgeBase],
    alone: list[memex.KnowledgeBase],
    questions: int,
    clock: postgres.Clock,
) -> Iterator[tuple[str, float, float, float]]:
    """Yield each mode with its median among few and among many, and the share of answers as alone."""
    for mode in _MODES:
        rng, agreed, taken = random.Random(mode), 0, {users: list[float]() for users in kbs}
        for _ in range(questions):
            question, original = _filled(rng.choice(_QUESTIONS), rng), rng.randrange(_ORIGINALS)
            expected = _found(alone[original].search(question, mode=mode))
            for users in rng.sample(list(kbs), len(kbs)):
                user, start = f"u{original}-{rng.randrange(users // _ORIGINALS)}", clock()
                result = kbs[users].scoped("users", user).search(question, mode=mode)
                taken[users].append(clock() - start)
                agreed += _found(result) == expected
        few, many = map(statistics.median, taken.values())
        yield mode, few, many, agreed / questions / len(kbs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, nargs=2, default=(100, 10_000))
    parser.add_argument("--questions", type=int, default=200)
    parser.add_argument(
        "--processor-time", action="store_true", help="in place of elapsed, on a busy machine"
    )
    options, rows = parser.parse_args(), []
    with scratch_home() as home, ExitStack() as stack:
        mx = stack.enter_context(memex.open(home / "originals"))
        alone = [mx.create_kb(f"alone-{original}") for original in range(_ORIGINALS)]
        for original, kb in enumerate(alone):
            _write(kb, original)
            _write(mx.kb().scoped("users", f"u{original}-0"), original)
        originals = mx.kb().backup(home / "originals.db")
        files = {users: _multiply(originals, home / str(users), users) for users in options.users}
        kbs = {users: stack.enter_context(memex.open(home / str(users))).kb() for users in files}
        clock = time.process_time if options.processor_time else time.perf_counter
        rows += [("SQLite", *row) for row in _measure(kbs, alone, options.questions, clock)]

        given = stack.enter_context(server.given_or_throwaway(**postgres.SERVER))
        url = stack.enter_context(inspecting.new_database(given))
        shared = stack.enter_context(memex.open(url))
        kbs = {users: shared.create_kb(f"users-{users}") for users in files}
        for users, file in files.items():
            postgres.load(file, kbs[users])
        clock = postgres.processor_time(url) if options.processor_time else clock
        rows += [("PostgreSQL", *row) for row in _measure(kbs, alone, options.questions, clock)]
    harness.print_table(
        ("Database", "Mode", *(f"{users:,} users" for users in options.users), "Ratio", "Same hits as alone"),
        [
            (name, mode, f"{1000 * few:.1f} ms", f"{1000 * many:.1f} ms", f"{many / few:.2f}", agreed)
            for name, mode, few, many, agreed in rows
        ],
    )
    if any(many > _MOST_GROWTH * few or agreed < 1 for *_, few, many, agreed in rows):
        sys.exit("Out of bounds")


if __name__ == "__main__":
    main()
