"""How long a hook keeps an agent waiting, and how much memory mining takes.

Each hook is the command that `memex init` writes, run as a whole process, in turn with `python -c pass`.
"""

import argparse
import json
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import memex
from benchmarks import large
from benchmarks.processes import MEMEX, run, scratch_home
from memex.ingest.projects import project_folder

MOST_RATIO, MOST_MEGABYTES = 5, 400

_Event = Callable[[], dict[str, object]]

_AREAS = "billing search ledger export login mailer catalog upload pricing audit inbox routing".split()  # noqa: SIM905
_PARTS = "worker gateway importer scheduler cache dashboard webhook queue".split()  # noqa: SIM905
_TOOLS = "Postgres Redis Kafka SQLite Nginx Celery Terraform Playwright Grafana RabbitMQ".split()  # noqa: SIM905
_FORMS = (
    "We decided to use {tool} for the {area} {part}, because ticket OPS-{n} showed timeouts under load.",
    "The {area} {part} retries {n} times before it reports to {tool}.",
    "`make {area}-{part}` failed with: TimeoutError: {tool} took {n} ms to answer",
    "Commit {n:07x}: Split the {area} {part} from its {tool} client",
    "Release {n} of the {area} {part} needs a newer {tool} and a longer timeout.",
)
_RULE = "Ceramic invoices are rounded to whole euros, because the accountants asked for that."
_ASKING = "How are ceramic invoices rounded?"
_PROMPTS = (
    "Why does the {area} {part} time out when it talks to {tool}?",
    "Add a retry to the {area} {part}, and check what we did about {tool} under load last time.",
    "Rename the helper in {area}/{part}.py and run the tests.",
)


def _filled(forms: tuple[str, ...], chance: random.Random) -> str:
    words = {"area": chance.choice(_AREAS), "part": chance.choice(_PARTS), "tool": chance.choice(_TOOLS)}
    return chance.choice(forms).format(n=chance.randrange(10, 10**6), **words)


def _fill(project: Path, count: int) -> None:
    """A third of the memories belong to the project, a third to another, and a third to none."""
    chance, folders = random.Random(1), (project_folder(project), "projects/example.com/other", "")
    records = ({"text": _filled(_FORMS, chance), "folder": folders[n % 3]} for n in range(count))
    with memex.open() as mx:
        mx.pull_model()
        mx.kb().import_records(records)
        mx.kb().remember(_RULE, folder=folders[0])
        mx.kb().jobs.run()


def _seconds(command: list[str], payload: dict[str, object] | None) -> tuple[float, bool]:
    started = time.perf_counter()
    done = subprocess.run(command, input=json.dumps(payload).encode(), capture_output=True, check=True)
    return time.perf_counter() - started, b"additionalContext" in done.stdout


@contextmanager
def _server(hooks: Path) -> Iterator[None]:
    with subprocess.Popen([MEMEX, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL):
        while not (hooks / "server").exists():
            time.sleep(0.1)
        with memex.open() as mx:  # A server that is busy with the earlier runs' events would slow both sides.
            mx.kb().jobs.run()
        time.sleep(8)  # For its model.
        yield


def time_hooks(project: Path, memories: int, rounds: int, questions: Sequence[str]) -> float:
    """`questions` are further prompts, about what the knowledge base held already."""
    _fill(project, memories)
    run(MEMEX, "init", "--editor", "claude-code")
    run(MEMEX, "config", "set", "limit", "10")  # So that the hook has a file of settings to parse.
    written = json.loads((Path.home() / ".claude/settings.json").read_text("utf-8"))
    hook, chance = shlex.split(written["hooks"]["Stop"][0]["hooks"][0]["command"]), random.Random(2)

    def prompt() -> dict[str, object]:
        text = chance.choice(questions) if questions and chance.random() < 0.5 else _filled(_PROMPTS, chance)
        return {"hook_event_name": "UserPromptSubmit", "prompt": text}

    def routine() -> dict[str, object]:
        call = {"tool_input": {"command": "pytest -q"}, "tool_response": {"stdout": "4 passed"}}
        return {"hook_event_name": "PostToolUse", "tool_name": "Bash", **call}

    def failure() -> dict[str, object]:
        error = _filled(
            ("Exit code 1\nConnectionError: {tool} refused the {area} {part} on try {n}",), chance
        )
        call = {"tool_input": {"command": "make migrate"}, "error": error}
        return {"hook_event_name": "PostToolUseFailure", "tool_name": "Bash", **call}

    def stating() -> dict[str, object]:
        return {"hook_event_name": "UserPromptSubmit", "prompt": _filled(_FORMS[:1], chance)}

    def measure(name: str, event: _Event, before: _Event | None = None) -> float:
        bare, whole, injected = [], [], 0
        for _ in range(rounds):
            place = {"session_id": os.urandom(8).hex(), "cwd": str(project)}
            if before:
                _seconds(hook, before() | place)
            bare.append(_seconds([sys.executable, "-c", "pass"], None)[0])
            took, spoke = _seconds(hook, event() | place)
            whole.append(took)
            injected += spoke
        base, median = statistics.median(bare), statistics.median(whole)
        ratio = f"{1000 * median:5.0f} ms / {1000 * base:.1f} ms = {median / base:.2f}"
        print(f"{name:26}{ratio}; fastest runs {min(whole) / min(bare):.2f}; {injected} of {rounds} injected")
        return median / base

    ratios = [measure("prompt, alone", prompt), measure("prompt, after a decision", prompt, stating)]
    ratios.append(measure("prompt, with a reminder", lambda: prompt() | {"prompt": _ASKING}))
    ratios.append(measure("capture, routine call", routine))
    ratios.append(measure("capture, an error", failure))
    with _server(Path(os.environ["MEMEX_HOME"]) / "hooks/default"):
        ratios.append(measure("prompt, warm", prompt))
    return max(ratios)


def _write_transcript(path: Path, megabytes: int, output_lines: int) -> None:
    chance = random.Random(3)
    with path.open("w", encoding="utf-8") as file:
        while file.tell() < megabytes * 10**6:
            output = "\n".join(_filled(_FORMS, chance) for _ in range(output_lines))
            for kind, content in (
                ("user", _filled((*_PROMPTS, _FORMS[0]), chance)),
                ("user", [{"type": "tool_result", "tool_use_id": "call", "content": output}]),
                (
                    "assistant",
                    [{"type": "text", "text": " ".join(_filled(_FORMS[1:], chance) for _ in range(3))}],
                ),
            ):
                line = {
                    "type": kind,
                    "uuid": str(file.tell()),
                    "sessionId": "long",
                    "message": {"content": content},
                }
                file.write(json.dumps(line) + "\n")


def measure_mining(scratch: Path, megabytes: int, output_lines: int) -> float:
    """The whole command, with the default model, embedding included."""
    _write_transcript(path := scratch / "long.jsonl", megabytes, output_lines)
    started = time.perf_counter()
    child = subprocess.Popen([MEMEX, "mine", str(path), "--db", str(scratch / "mined")])
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    peak = usage.ru_maxrss / (10**6 if sys.platform == "darwin" else 10**3)
    print(f"mining {megabytes} MB: {peak:.0f} MB at the peak, {time.perf_counter() - started:.0f} s")
    return peak


def _start_large(data: Path, size: int) -> list[str]:
    """Returns questions about it."""
    built = large.folders(data, "granite-small-r2", Path(".cache/bench"), [size])[size]
    shutil.copytree(built, os.environ["MEMEX_HOME"], dirs_exist_ok=True)
    return large.questions(data, 400)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("hooks", "mining"))
    parser.add_argument("--memories", type=int, default=1_000, help="generated, about a project")
    parser.add_argument("--data", type=Path, help="the folder of sets, to add a large knowledge base")
    parser.add_argument("--size", type=int, default=100_000, help="of that knowledge base")
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--output-lines", type=int, default=1000, help="of a tool, in each exchange")
    options, missed = parser.parse_args(), False
    with scratch_home() as scratch:
        (project := scratch / "project/.git").mkdir(parents=True)
        (project / "HEAD").write_text("ref: refs/heads/main\n")
        (project / "config").write_text('[remote "origin"]\n\turl = git@example.com:demo/kiln.git\n')
        os.environ |= {"HOME": str(scratch), "USERPROFILE": str(scratch)}  # Where `init` writes.
        if options.only != "hooks":  # First, as a child's peak starts from its parent's.
            missed |= measure_mining(scratch, options.megabytes, options.output_lines) > MOST_MEGABYTES
        if options.only != "mining":
            questions = _start_large(options.data, options.size) if options.data else []
            missed |= time_hooks(project.parent, options.memories, options.rounds, questions) > MOST_RATIO
    sys.exit(missed)


if __name__ == "__main__":
    main()
