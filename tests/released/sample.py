"""A fictional studio's memory, as a release stores it: python -m tests.released.sample

Run it once for each new format, on the code that is released with it. What it wrote never changes afterwards.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import memex
from memex.domain.records import to_wire
from memex.storage import schema
from memex.storage.search import postings, vector_index
from tests.conftest import MODELS
from tests.hooks.editor import hook
from tests.postgres import server
from tests.providers.server import ScriptedServer
from tests.wiki import agents

HERE = Path(__file__).parent
NOTES = {
    "Glazes.md": "---\ntags: [glaze]\n---\n# Glazes\n\nCeladon needs a reducing fire; see [[Firing]].\n",
    "Firing.md": "# Firing\n\nThe gas kiln takes nine hours to reach cone ten.\n",
}
PASSPHRASE = "a fictional passphrase"
PROMPT = "We decided to use stoneware for all the mugs"

_PAGE = "# Heron\n\nHeron uses Redis [1] and Kafka [2], and is written in Go [3].\n"
_TURNS = [("Wren", "Did the clay arrive?"), ("Tamsin", "Yes, forty bags came yesterday.")]
_NEW_YEAR_2025 = 1_735_689_600 * 10**9


def portrait(kb):
    """All that a knowledge base holds, as its users can read it."""
    sources, facts = kb.ls(limit=1000), kb.facts(history=True, limit=1000)
    uris = [each.uri for each in (*sources, *facts, *kb.upkeep.archived())]
    return to_wire(
        {
            "sources": {each.uri: each for each in sources if each.kind != "note"},
            "facts": {each.uri: each for each in facts},
            "texts": {uri: kb.history(uri).revisions for uri in uris if kb.describe(uri).folder != "notes"},
            "conversations": {each.uri: each for each in kb.journal.conversations()},
            "entities": {each.uri: each for each in kb.graph.entities(limit=1000)},
            "relations": {each.uri: each for each in kb.graph.relations(history=True, limit=1000)},
        }
    )


def write_notes(folder):
    folder.mkdir()
    for name, text in NOTES.items():
        (folder / name).write_bytes(text.encode())
        os.utime(folder / name, ns=(_NEW_YEAR_2025, _NEW_YEAR_2025))
    return folder


def _transcript():
    """An exchange in Claude Code's format, with narration, a changed file and a to-do list."""
    todos = {"todos": [{"content": "Test the new curve", "status": "pending"}]}
    lines = [
        ("user", "Slow the cooling curve down, please", {}),
        ("assistant", "Let me look at the curve:", {}),
        ("assistant", [{"type": "tool_use", "id": "call", "name": "TodoWrite", "input": todos}], {}),
        ("user", [{"type": "tool_result", "tool_use_id": "call"}], {"filePath": "/studio/curve.py"}),
        ("assistant", "Cooling now takes twelve hours.", {}),
    ]
    place = {"sessionId": "sunday", "cwd": "/studio", "gitBranch": "slow-cooling"}
    return "\n".join(
        json.dumps(
            place
            | {"type": role, "uuid": str(number), "timestamp": f"2024-12-01T09:0{number}:00Z"}
            | {"message": {"role": role, "content": content}, "toolUseResult": result}
        )
        for number, (role, content, result) in enumerate(lines)
    )


def _fill(mx, notes):
    kb = mx.kb()
    kb.store("No firing on Fridays", folder="studio/rules", tags=["kiln"], metadata={"by": "Wren"})
    kb.store("Привет, 東京: the sign is painted in two scripts", ttl="200y")
    kb.store("Wren is on the glazing team", at="2024-01-05")
    kb.store("Wren moved to the throwing team", at="2024-06-02")
    kb.store("We pack the mugs in newspaper.", at="2024-02-01")
    kb.store("No more newspaper for the mugs, we pack them in straw now.", at="2024-07-01")
    for version, limit in (("1", 10), ("2", 50)):
        kb.ingest(
            f"# Kiln manual\n\nThe limit is {limit} pots.", uri="manual.md", library="kiln", version=version
        )
    kb.ingest("def cool_down():\n    return ERR_TOO_HOT\n", uri="cool.py", kind="code")
    kb.import_records(
        {"speaker": who, "text": text, "thread": "post", "at": "2024-03-10"} for who, text in _TURNS
    )
    old = kb.remember("The shop opens at nine", valid_from="2024-01-01", evidence="manual.md")
    kb.remember("The shop opens at ten", valid_from="2024-09-01", supersedes=old.uri)
    kb.remember("The shop opens at noon", supersedes=kb.search("opens at ten").results[0].uri, trust="agent")
    kb.forget(kb.store("The spare key is under the mat", source="rumour").uri, reason="it was moved")
    kb.forget(kb.store("The alarm code is zebrawood").uri, redact=True)
    for text in (
        "Heron uses Redis.",
        "Heron depends on Kafka.",
        "Heron is written in Go.",
        "Egret uses Redis.",
    ):
        kb.store(text, folder="shop")
    kb.review.submit(
        next(each.id for each in kb.review.compact().items if each.subject == "Heron"), content=_PAGE
    )
    kb.graph.merge("Egret", "Heron")
    kb.feedback.record("Prices were in dollars", topic="units", correction="Give them in euros")
    kb.journal.write_diary("monday", summary="Glazed twelve bowls")
    kb.journal.mine(_transcript(), folder="studio/kiln")
    kb.pin(kb.remember("Always wear gloves at the kiln").uri)
    kb.mute(kb.store("The radio is broken").uri)
    kb.delete(kb.store("A note that was never meant").uri)
    kb.store("The wheel wobbled today", trust="agent", ttl="1s")
    time.sleep(1.1)
    kb.upkeep.run()
    kb.vaults.add(notes)
    kb.scoped("users", "Tamsin B.").chat.add(
        [{"role": "user", "content": "I collect teapots"}], conversation="a"
    )
    kb.values.put(("users", "Tamsin B."), "order", {"mugs": 6})
    kb.store("The new shelves came flat-packed", wait=False)
    mx.tokens.create("till", kbs=["default"])
    mx.create_kb("old", description="Last year's orders").store("Order 41 was six teapots")
    mx.delete_kb("old", trash=True)
    return kb


def _add_wiki(mx):
    with ScriptedServer() as model:
        wiki = mx.wikis.create("studio", name="Pottery studio")
        wiki.configure(model=model.llm)
        page = agents.page("Kiln", "The firing limit is 10 pots", wiki.upload("manual.md", agents.MANUAL))
        model.script(agents.calls(agents.call("write", "wiki/concepts/kiln.md", page), agents.finish()))
        assert wiki.ingest().status == "completed"


def _write_folder(scratch, target):
    with memex.open() as mx:
        kb = _fill(mx, scratch / "notes")
        _add_wiki(mx)
        kb.export(target / "export.jsonl")
        (scratch / "memex" / "portrait.json").write_text(json.dumps(portrait(kb)))
    event = {
        "hook_event_name": "UserPromptSubmit",
        "session_id": "tuesday",
        "cwd": "/studio",
        "prompt": PROMPT,
    }
    hook(event)
    shutil.make_archive(target / "folder", "zip", scratch / "memex")


def _write_sync(scratch, target):
    """The directory of two devices, of which the second has changed what the first wrote."""
    with memex.open(scratch / "memex") as first, memex.open(scratch / "second") as second:
        for mx in (first, second):
            mx.kb().sync.run(scratch / "synced", passphrase=PASSPHRASE)
        kb = second.kb()
        kb.update(kb.search("firing on Fridays").results[0].uri, "No firing on Fridays or Sundays")
        kb.sync.run()
        (scratch / "synced" / "portrait.json").write_text(json.dumps(portrait(kb)))
    shutil.make_archive(target / "sync", "zip", scratch / "synced")


def _write_postgres(scratch, target):
    (packed := scratch / "postgres").mkdir()
    with server.running(**server.CARELESS) as running:
        with memex.open(running.url) as mx:
            (packed / "portrait.json").write_text(json.dumps(portrait(_fill(mx, scratch / "notes"))))
        command = [
            server.PROGRAM / "bin" / "pg_dump",
            "--inserts",
            "--no-owner",
            "--no-comments",
            running.url,
        ]
        dump = subprocess.run(command, capture_output=True, check=True).stdout.decode()
    # Without psql's own commands, and the settings that an older server lacks.
    (packed / "dump.sql").write_bytes(
        re.sub(r"(?m)^(\\(un)?restrict|SET \w+_timeout) .*\n", "", dump).encode()
    )
    shutil.make_archive(target / "postgres", "zip", packed)


@contextmanager
def _anywhere():
    """No trace of this machine or this day, and blocks so small that the sample has packed ones."""
    clock, behind = time.time_ns, time.time_ns() - _NEW_YEAR_2025
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="studio-")))
        home = {"HOME": str(scratch), "MEMEX_HOME": str(scratch / "memex"), "MEMEX_MODELS": str(MODELS)}
        for patched in (
            patch.dict(os.environ, home | {"MEMEX_BACKUP_MIB": "0"}),
            patch("platform.node", return_value="studio"),
            patch("time.time_ns", lambda: clock() - behind),
            patch.object(postings, "MIN_BATCH", 16),
            patch.object(vector_index, "BLOCK", 16),
        ):
            stack.enter_context(patched)
        yield scratch


if __name__ == "__main__":
    (folder := HERE / f"format-{len(schema.KNOWLEDGE_BASE)}").mkdir(exist_ok=True)
    with _anywhere() as place:
        write_notes(place / "notes")
        _write_folder(place, folder)
        _write_sync(place, folder)
        _write_postgres(place, folder)
