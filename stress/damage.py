"""Damaged vectors, index files and models. Search still answers, and the doctor finds and repairs each."""

import random
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import apsw

from stress.trial import Figures, answer, command, require, scratch_home
from stress.words import sentence

_MEMORIES = 60
_MEANT, _QUERY = "The physician prescribed antibiotics", "a doctor gave medicine"


def vectors() -> Figures:
    figures: Figures = {}
    with scratch_home(MEMEX_MODEL="minilm") as data:
        _fill()
        for name, statement in {
            "vectors overwritten": "UPDATE vectors SET vector = randomblob(length(vector)) WHERE key < 9",
            "vectors cut short": "UPDATE vectors SET vector = substr(vector, 1, 7) WHERE key < 9",
            "totals overwritten": "UPDATE vector_totals SET total = randomblob(length(total))",
        }.items():
            figures[name] = _recover(name, partial(_run_sql, data / "kb" / "default.db", statement))
    for index in ("sqlite-vec", "chroma"):
        with scratch_home(MEMEX_MODEL="minilm", MEMEX_VECTOR_INDEX=index) as data:
            _fill()
            for harm in (_overwrite_the_middle, _cut_short):
                name = f"{index}: {harm.__name__.replace('_', ' ').strip()}"
                figures[name] = _recover(name, partial(_to_each, harm, data / "indexes", "*/*/*/**/*"))
    return figures


def model() -> Figures:
    with scratch_home(MEMEX_MODEL="minilm", MEMEX_MODELS="models"):
        _fill()
        return {
            name: _recover(name, partial(_to_each, harm, Path("models"), pattern))
            for name, harm, pattern in (
                ("weights overwritten", _overwrite_the_middle, "*/model.weights"),
                ("every file cut short", _cut_short, "*/*"),
            )
        }


def _fill() -> None:
    chance = random.Random(0)
    texts = [_MEANT, *(sentence(chance, f"d{number}") for number in range(_MEMORIES))]
    answer("import", "-", stdin="\n".join(["text", *texts]))
    _require_meaning("before any damage")


def _recover(name: str, harm: Callable[[], None]) -> str:
    harm()
    hits = answer("search", "antibiotics")["results"]
    require(_MEANT in [hit["content"] for hit in hits], f"{name}: keywords no longer find the text")
    done = command("doctor", "--repair")
    require(done.returncode == 0, f"{name}: the doctor could not repair it: {done.stdout}")
    _require_meaning(name)
    return "repaired by the doctor" if "repaired" in done.stdout.lower() else "rebuilt by the next search"


def _require_meaning(when: str) -> None:
    result = answer("search", _QUERY, "--mode", "semantic")
    found = [hit["content"] for hit in result["results"]]
    require(found[:1] == [_MEANT] and not result["degraded"], f"{when}: search by meaning gives {result}")


def _run_sql(file: Path, statement: str) -> None:
    with closing(apsw.Connection(str(file))) as connection:
        connection.execute(statement)


def _to_each(harm: Callable[[bytes], bytes], folder: Path, pattern: str) -> None:
    files = [path for path in folder.glob(pattern) if path.is_file()]
    require(files, f"{folder} has nothing to damage")
    for file in files:
        file.write_bytes(harm(file.read_bytes()))


def _overwrite_the_middle(data: bytes) -> bytes:
    start, end = len(data) // 50, len(data) // 2
    return data[:start] + random.Random(0).randbytes(end - start) + data[end:]


def _cut_short(data: bytes) -> bytes:
    return data[: len(data) // 2]
