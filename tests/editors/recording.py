"""Records what each real editor sends and logs during the story, as samples. Run by `make editor-samples`.

A sample is a line for each hook's payload, after the lines that the editor had logged by then.
"""

import json
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from memex.editors import catalog
from memex.editors.settings_files import Machine, Servers
from memex.editors.setup import installer
from memex.editors.setup.installer import Launch
from tests.editors import story
from tests.editors.logs import OPENCODE_COLUMNS
from tests.editors.programs import PROGRAMS, write
from tests.editors.stand_in import StandInModel

SAMPLES = Path(__file__).with_name("samples")
# Stands for the folder that holds the home and the project.
ROOT = "/demo"
DATABASE = "home/.local/share/opencode/opencode.db"
_LOGS = (
    "home/.gemini/tmp/*/chats/*.jsonl",
    "home/.codex/sessions/*/*/*/*.jsonl",
    "home/.copilot/*/*/events.jsonl",
)
# Longer texts are the editors' own prompts, which are not ours to copy.
_MAX_TEXT, _KEPT_START = 300, 24
# The endings of bulky fields that no reader looks at.
_LEFT_OUT = ("tools", "usage", "limits", "_history", "passthrough", "Telemetry", "Snapshot", "Metrics")

_HOOK = """
import json, pathlib, sys
from memex.editors import catalog
root, payload = pathlib.Path(__file__).parent, json.load(sys.stdin)
catalog.event_of(catalog.named(sys.argv[-1]), payload, "")  # It may wait for the log.
sizes = {str(log): log.stat().st_size for pattern in %r for log in root.glob(pattern)}
with (root / "payloads").open("a") as payloads:
    payloads.write(json.dumps([sizes, payload]) + "\\n")
print("{}")
"""


def record(kind, root):
    os.environ["HOME"] = str(root / "home")
    write(root / "hook.py", _HOOK % (_LOGS,))
    with StandInModel() as model:
        program = kind(model, story.make_project(root / "kiln"))
        setup = catalog.get_editor(kind.name).setup(Machine.this(), program.project)
        files = [file for file in setup.for_user if not isinstance(file, Servers)]
        for change in installer.plan(
            setup, files, Launch([sys.executable, str(root / "hook.py")], {}), False
        ):
            write(change.path, change.after)
        story.play(program)
    lines = "".join(json.dumps(_shortened(line)) + "\n" for line in _lines(root))
    (SAMPLES / f"{kind.name}.recording").write_text(lines.replace(str(root), ROOT))


def _lines(root):
    if (root / DATABASE).exists():
        with closing(sqlite3.connect(root / DATABASE)) as database:
            for table, columns in OPENCODE_COLUMNS.items():
                for row in database.execute(f"SELECT {columns} FROM {table}"):
                    yield {"table": table, "row": [*row[:-1], json.loads(str(row[-1]))]}
    read_to = {}
    for sizes, payload in map(json.loads, (root / "payloads").read_text().splitlines()):
        for log, size in sizes.items():
            if not Path(log).exists():  # Gemini CLI begins a new chat before it resumes, and deletes it.
                continue
            start = read_to.get(log, 0)
            whole_lines = Path(log).read_bytes()[start:size].split(b"\n")[:-1]
            read_to[log] = start + sum(len(line) + 1 for line in whole_lines)
            yield from ({"log": log, "record": json.loads(line)} for line in whole_lines)
        yield {"payload": payload}


def _shortened(value):
    if isinstance(value, dict):
        return {name: _shortened(field) for name, field in value.items() if not name.endswith(_LEFT_OUT)}
    if isinstance(value, list):
        return [_shortened(item) for item in value]
    if (
        isinstance(value, str)
        and len(value) > _MAX_TEXT
        and not any(text in value for text in story.OWN_TEXTS)
    ):
        return f"{value[:_KEPT_START]}…"
    return value


if __name__ == "__main__":
    for program_kind in PROGRAMS:
        if program_kind.name in (sys.argv[1:] or [program_kind.name]):
            with tempfile.TemporaryDirectory() as folder:
                record(program_kind, Path(folder))
