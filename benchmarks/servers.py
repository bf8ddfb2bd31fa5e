"""`memex search` with and without a server, and the memory of four servers: python -m benchmarks.servers DATA

It imports one LoCoMo conversation. Memory is measured on Linux only.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import memex
from benchmarks import harness
from benchmarks.processes import MEMEX, McpServer, medians, run, scratch_home, seconds
from benchmarks.sets import Sets

_CITIES = ("Lisbon", "Oslo", "Quito", "Accra", "Hanoi")


def _use(server: McpServer, question: str, city: str) -> None:
    """Search, and store a statement that the judge has to compare with an earlier one."""
    server.ask("tools/call", {"name": "search", "arguments": {"query": question}})
    server.ask("tools/call", {"name": "remember", "arguments": {"statement": f"Wren now lives in {city}"}})


def _memory(data: Path, questions: Sequence[str], cities: Sequence[str]) -> tuple[float, ...]:
    """Return the PSS and RSS of as many servers as there are cities, together."""
    with ExitStack() as running:
        servers = [running.enter_context(closing(McpServer(data))) for _ in cities]
        for server, question, city in zip(servers, questions, cities, strict=False):
            _use(server, question, city)
        return tuple(map(sum, zip(*(server.shared_megabytes() for server in servers), strict=True)))


def _processor_seconds(action: Callable[..., object], *arguments: object) -> float:
    """Return the processor time of the processes that an action runs."""
    import resource

    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    action(*arguments)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _run_from(source: Path, *arguments: object) -> None:
    command, variables = [MEMEX, *map(str, arguments)], os.environ | {"PYTHONPATH": str(source)}
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True, env=variables)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--starts", type=int, default=21, help="of each whole process")
    parser.add_argument("--baseline", type=Path, help="the src folder of another commit, to compare with")
    parser.add_argument("--processor-time", action="store_true", help="for a busy machine, on Linux")
    options, rows = parser.parse_args(), []
    timer = _processor_seconds if options.processor_time else seconds
    with scratch_home() as home:
        os.environ["MEMEX_MODEL"] = options.model
        with memex.open(data := home / "data") as mx:
            sets = Sets(mx, options.data, options.model)
            records = sets.records(sets.conversations[0])
            questions = [question.text for question in sets.questions(sets.conversations[0])]
        # In processes of their own, since a library that this one has loaded would lower the servers' PSS.
        (file := home / "records.jsonl").write_text("\n".join(map(json.dumps, records)), "utf-8")
        run(MEMEX, "import", file, "--db", data)
        run(MEMEX, "remember", "Wren lives in Riga", "--db", data)
        run(MEMEX, "jobs", "run", "--db", data)

        def search(number: int) -> float:
            return timer(run, MEMEX, "search", questions[number], "--db", data)

        def start_python(_: int) -> float:
            return timer(run, sys.executable, "-c", "pass")

        timers = {"alone": search, "python": start_python}
        if source := options.baseline:
            _run_from(source, "import", file, "--db", old := home / "old")
            timers["baseline"] = lambda n: timer(_run_from, source, "search", questions[n], "--db", old)
        taken = medians(options.starts, timers)
        rows.append(
            ("A search with no server, against Python's start", "ms", taken["alone"], taken["python"])
        )
        if source:
            rows.append(("The same, against the baseline", "ms", taken["alone"], taken["baseline"]))

        with closing(McpServer(data)) as server:
            server.ask("tools/call", {"name": "search", "arguments": {"query": questions[-1]}})

            def served(number: int) -> float:
                before = server.processor_seconds() if options.processor_time else 0
                return search(number) + (server.processor_seconds() - before if before else 0)

            taken = medians(options.starts, {"served": served, "python": start_python})
        rows.append(("A search with a server, against Python's start", "ms", *taken.values()))
        if sys.platform == "linux":
            one, four = _memory(data, questions, _CITIES[:1]), _memory(data, questions, _CITIES[1:])
            for name, alone, together in zip(("PSS", "RSS"), one, four, strict=True):
                rows.append((f"Four servers, against one: {name}", "MB", together, alone))
    harness.print_ratios(rows)


if __name__ == "__main__":
    main()
