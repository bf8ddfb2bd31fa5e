"""The tables, written once for every database.

Script N takes format N - 1 to N, and a released one never changes.
Columns are TEXT, INTEGER, REAL or BLOB, as SQLite has them. An adapter puts in its own types.
"""

import re
from pathlib import Path

from memex.storage.database import Transaction

KNOWLEDGE_BASE = ("kb_1.sql", "kb_2.sql")
CONTROL = ("control_1.sql", "control_2.sql")


def text_of(script: str) -> str:
    return Path(__file__).with_name(script).read_text("utf-8")


def finish(script: str, tx: Transaction) -> None:
    """Run the part of a script's migration that is written in Python, if it has one."""
    if script == "kb_2.sql":
        from memex.storage.schema import format_2

        format_2.upgrade(tx)


def tables() -> list[str]:
    """Return the tables of a knowledge base, each after any that it refers to."""
    return re.findall(r"^CREATE TABLE (\w+)", "\n".join(map(text_of, KNOWLEDGE_BASE)), re.MULTILINE)
