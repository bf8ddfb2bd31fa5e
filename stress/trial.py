"""A scratch home, the commands that run in it, and the checks that every scenario ends with."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import memex

MEMEX = [sys.executable, "-m", "memex"]
ROOT = Path(__file__).parent.parent
MODELS = Path(os.environ.get("MEMEX_MODELS") or ROOT / ".cache" / "models").absolute()
_INHERITED = (
    "PATH",
    "LANG",
    "TMPDIR",
    "HF_",
    "ORT_",
    "SSL_",
    "REQUESTS_",
    "HTTP",
    "http",
    "NO_PROXY",
    "no_proxy",
)

Figures = dict[str, object]


class FailedError(Exception):
    """A promise was broken."""


def require(condition: object, promise: str) -> None:
    if not condition:
        raise FailedError(promise)


@contextmanager
def scratch_home(**variables: str) -> Iterator[Path]:
    """This process and its children see no setting, key or editor of the real user. Gives MEMEX_HOME."""
    with tempfile.TemporaryDirectory(prefix="memex-stress-") as home:
        kept = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
        ours = {"HOME": home, "MEMEX_MODELS": str(MODELS), "MEMEX_THREADS": "1"}
        ours["OPENBLAS_NUM_THREADS"] = "1"
        ours["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "src")])
        before = Path.cwd()
        os.chdir(home)
        try:
            with mock.patch.dict(os.environ, kept | ours | variables, clear=True):
                yield Path(home, ".memex")
        finally:
            os.chdir(before)


def command(
    *arguments: object, stdin: str = "", prefix: Sequence[str] = ()
) -> subprocess.CompletedProcess[str]:
    line = [*prefix, *MEMEX, *map(str, arguments)]
    done = subprocess.run(line, input=stdin, capture_output=True, text=True, timeout=600)
    require("Traceback" not in done.stderr, f"memex {arguments[0]} crashed: {done.stderr}")
    return done


def answer(*arguments: object, **options: Any) -> Any:
    done = command(*arguments, "--json", **options)
    require(done.returncode == 0, f"memex {arguments[0]} failed: {done.stderr}")
    return json.loads(done.stdout)


def hook_payload(conversation: str, prompt: str) -> str:
    event = {"hook_event_name": "UserPromptSubmit", "session_id": conversation, "prompt": prompt}
    return json.dumps(event | {"cwd": str(Path.cwd()), "transcript_path": str(Path.cwd() / "none.jsonl")})


def require_whole(kb: memex.KnowledgeBase, texts: Iterable[tuple[str, str]]) -> None:
    """Each address still has its text, and the doctor is content once the jobs are done."""
    lost = [text for uri, text in texts if text not in _texts_at(kb, uri)]
    require(not lost, f"{len(lost)} acknowledged writes are lost, such as {lost[:1]}")
    kb.jobs.run()
    require_sound(kb)


def require_sound(kb: memex.KnowledgeBase) -> None:
    problems = [check for check in kb.doctor() if check.state == "problem"]
    require(not problems, f"the doctor found {problems}")


def processor_seconds(pid: int | None) -> float:
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def _texts_at(kb: memex.KnowledgeBase, uri: str) -> list[str]:
    try:
        return [each.content for each in kb.history(uri).revisions]
    except memex.NotFoundError:
        return []
