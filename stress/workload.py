"""What the processes of the `kills` scenario do, and the ledger of what Memex has acknowledged to them."""

import itertools
import json
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import memex
from memex.api.knowledge_base import context_of
from memex.domain.errors import BusyError
from memex.frontends.hooks.main import Run
from memex.runtime import backups
from stress.trial import hook_payload
from stress.words import sentence

LEDGER = Path("ledger")
# The data folder of a second device, and the directory through which the two sync.
DESK, CARRIED = Path("desk"), Path("carried")
# With few, the run would mostly measure how long one subject's history takes to replay.
_TEAMS = 50
# A label with digits is several terms, each of which many records have.
_AS_LETTERS = str.maketrans("0123456789", "bcfhjkmnqv")


class Entry(NamedTuple):
    """A call that has returned, or was refused since the database stayed locked."""

    did: str
    uri: str = ""
    text: str = ""


Work = Callable[[str, random.Random], Iterator[Entry]]


def perform(work: Work, name: str, chance: random.Random) -> None:
    """Do some work. A line goes into the ledger only once its call has returned."""
    with LEDGER.open("ab", buffering=0) as ledger:
        try:
            for entry in work(name, chance):
                # A kill can cut a write short, so each begins its own line.
                ledger.write(f"\n{json.dumps(entry)}".encode())
        except BusyError:
            ledger.write(f"\n{json.dumps(Entry('refused', work.__name__))}".encode())


def entries() -> list[Entry]:
    return [Entry(*json.loads(line)) for line in LEDGER.read_text().splitlines() if line.endswith('"]')]


def _statement(chance: random.Random, label: str) -> str:
    return sentence(chance, label, team=str(chance.randrange(_TEAMS)))


def write(name: str, chance: random.Random) -> Iterator[Entry]:
    """Write without a pause, and without end."""
    labels, fact = (f"{name}x{number}".translate(_AS_LETTERS) for number in itertools.count()), None
    with memex.open() as mx:
        kb = mx.kb()
        while True:
            text, wait = _statement(chance, next(labels)), chance.random() < 0.5
            match chance.choice(["store", "store", "revise", "supersede", "import", "forget"]):
                case "store":
                    yield Entry("store", kb.store(text, trust="agent", wait=wait).uri, text)
                case "revise":
                    yield Entry("revise", kb.ingest(text, uri=name, wait=wait).uri, text)
                case "supersede":
                    fact = kb.remember(text, folder=name, supersedes=fact, wait=wait).uri
                    yield Entry("supersede", fact, text)
                case "import":
                    batch = {label: _statement(chance, label) for label in itertools.islice(labels, 3)}
                    kb.import_records([{"uri": uri, "text": text} for uri, text in batch.items()], wait=False)
                    yield from (Entry("import", *record) for record in batch.items())
                case "forget":
                    yield Entry("forget", kb.forget(kb.store(text, wait=wait).uri).uri, text)


def converse(name: str, chance: random.Random) -> Iterator[Entry]:
    """Send the hooks a prompt and a stop. The answer is only in the transcript."""
    prompt, answer = f"We decided that {_statement(chance, name)}", f"That is noted as {name}."
    transcript = Path(f"{name}.jsonl").absolute()
    payload = json.loads(hook_payload(name, prompt)) | {"transcript_path": str(transcript)}
    Run([], lambda: json.dumps(payload)).work()
    yield Entry("hook", text=prompt)
    with transcript.open("w") as file:
        for role, text in (("user", prompt), ("assistant", answer)):
            message = {"role": role, "content": [{"type": "text", "text": text}]}
            print(json.dumps({"type": role, "uuid": name + role, "message": message}), file=file)
    del payload["prompt"]
    Run([], lambda: json.dumps(payload | {"hook_event_name": "Stop"})).work()
    yield Entry("hook", text=answer)


def sync(_name: str, _chance: random.Random) -> Iterator[Entry]:
    with memex.open() as mx:
        mx.kb().sync.run(wait=False)
    yield Entry("sync")


def work_at_the_desk(name: str, chance: random.Random) -> Iterator[Entry]:
    """Write on the second device, and sync it."""
    with memex.open(DESK) as mx:
        text = _statement(chance, name)
        yield Entry("store at the desk", mx.kb().store(text).uri, text)
        mx.kb().sync.run(wait=False)
    yield Entry("sync")


def back_up(name: str, _chance: random.Random) -> Iterator[Entry]:
    """Take a rolling backup, and one by hand. That must hold what the ledger has before `name`."""
    with memex.open() as mx:
        yield Entry("start a backup", text=name)
        yield Entry("backup", str(mx.kb().backup(f"{name}.db")), name)
        yield Entry("rolling backup", str(backups.take(context_of(mx.kb()))))


def keep_up(name: str, chance: random.Random) -> Iterator[Entry]:
    with memex.open() as mx:
        mx.kb().store(_statement(chance, name), ttl="1s", trust="agent", wait=False)
        mx.kb().upkeep.run()
    yield Entry("upkeep")


def erase(name: str, _chance: random.Random) -> Iterator[Entry]:
    """Erasing rewrites the whole file beneath the writers, and each rolling backup."""
    with memex.open() as mx:
        kb, code = mx.kb(), f"{name}codez"
        yield Entry("erase", kb.forget(kb.store(f"The safe uses {code}").uri, redact=True).uri, code)
