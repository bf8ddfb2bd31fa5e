"""Small stores of other memories, and files of rules. mem0 2.2.1 itself wrote samples/mem0."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import apsw

SESSION = "5f0c1a52-7b1e-4c57-9d0a-3e2f6a8b9c10"
MARCH_4 = {"created_at": "2026-03-04T09:30:00.000Z", "created_at_epoch": 1772616600000}
_OF_KILN = {"memory_session_id": "m1", "project": "kiln", **MARCH_4}
CLAUDE_MEM_EXPORT = {
    "exportedAt": "2026-03-09T10:00:00.000Z",
    "observations": [
        {
            "id": 1,
            **_OF_KILN,
            "type": "decision",
            "title": "The firing log moves to Postgres",
            "narrative": "SQLite locked up under two kilns. The password is hunter2plum",
            "text": None,
            "facts": json.dumps(["Writes are batched each minute"]),
            "concepts": json.dumps(["trade-off"]),
            "files_modified": json.dumps(["src/log.py"]),
        },
        {"id": 2, **_OF_KILN, "type": "sensitive", "title": "Dana's salary is under review"},
        {
            "id": 3,
            **_OF_KILN,
            "memory_session_id": "m2",
            "project": "wheel/spike",
            "text": "Bearings wear out",
        },
    ],
    "sessions": [{"id": 1, "content_session_id": SESSION, "memory_session_id": "m1", "project": "kiln"}],
    "summaries": [{"id": 1, **_OF_KILN, "request": "Fix the locks", "next_steps": "Drop the old file"}],
    "prompts": [{"id": 1, "content_session_id": SESSION, "prompt_text": "Why does the log lock?", **MARCH_4}],
}
MCP_LINES = [
    {"type": "entity", "name": "Wren", "entityType": "person", "observations": ["Lives in Oslo"]},
    {"type": "entity", "name": "Kilnworks", "entityType": "company", "observations": []},
    {"type": "entity", "name": "Tuesday retro", "entityType": "event", "observations": []},
    {"type": "relation", "from": "Wren", "to": "Kilnworks", "relationType": "works_at"},
    {"type": "relation", "from": "Wren", "to": "Glaze Lab", "relationType": "works_at"},
    {"type": "relation", "from": "Kilnworks", "to": "plum", "relationType": "has_password"},
]
MEM0_REPLY = {
    "results": [
        {
            "id": "08942171-2142-4e92-8adc-4d0bfc809cce",
            "memory": "We use npm",
            "metadata": {"topic": "tools"},
            "created_at": "2026-03-04T01:30:00-08:00",
            "updated_at": None,
            "user_id": "u2",
        }
    ],
    "relations": [{"source": "dana", "relationship": "mentors", "target": "wren"}],
}
NOTE = """---
title: Celadon Glaze
type: note
permalink: main/glazes/celadon-glaze
tags: glaze, green
created: 2026-03-04T09:30:00+00:00
---

# Celadon Glaze

A pale glaze, tested against [[Tenmoku]].

- [recipe] Uses 2% iron oxide #chemistry (since the
  spring tests)
- [ ] order more feldspar
- "pairs well with" [[Porcelain Body]] (thin walls)
- fired_in [[main/kilns/gas]]

<private>
- [price] The supplier charges 40 a bag
</private>

```
- [example] only code
```
"""
FEEDBACK = """---
name: Real databases: no mocks
description: Tests hit a real database
metadata:
  type: feedback
modified: 2026-03-04T09:30:00Z
---
Never mock the database in tests.
"""
RULES = """# CLAUDE.md

This file provides guidance to Claude Code (claude.ai/code) when working with code in this repository.

<!-- A note for people. -->

- Use pnpm, never npm.
- Keep functions short
  - and files too

## Releases

Never:

1. Push to main

Build with the token ghp_R8mQ2vX7kLp4Zc9TnB3yHd6WfJ1sAe5Ug0oK like this:

```sh
make release
```
"""
CURSOR_RULE = "---\ndescription:\nglobs: **/*.ts,**/*.tsx\nalwaysApply: false\n---\nExport no defaults.\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def claude_mem(path):
    """The database from which `CLAUDE_MEM_EXPORT` would come."""
    tables = {"sdk_sessions": "sessions", "session_summaries": "summaries", "user_prompts": "prompts"}
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(apsw.Connection(str(path))) as db:
        db.pragma("page_size", 1024)
        db.pragma("journal_mode", "wal")
        for table, name in (tables | {"observations": "observations"}).items():
            rows = CLAUDE_MEM_EXPORT[name]
            columns = list({column: None for row in rows for column in row})
            db.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            marks = ", ".join("?" * len(columns))
            db.executemany(
                f"INSERT INTO {table} VALUES ({marks})", [list(map(row.get, columns)) for row in rows]
            )
    return path


def mem0(folder):
    return Path(shutil.copytree(Path(__file__).with_name("samples") / "mem0", folder))


def mcp_memory(path):
    return write(path, "\n".join(map(json.dumps, MCP_LINES)))


def claude_project(directory):
    """Claude Code's own folder for the project in a directory."""
    return Path.home() / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(directory))
