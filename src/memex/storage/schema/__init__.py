"""The tables, written once for every database.

Script N takes format N - 1 to N, and a released one never changes.
Columns are TEXT, INTEGER, REAL or BLOB, as SQLite has them. An adapter puts in its own types.
"""

import re
from pathlib import Path

KNOWLEDGE_BASE = ("kb_1.sql",)
CONTROL = ("control_1.sql",)


def text_of(script: str) -> str:
    return Path(__file__).with_name(script).read_text("utf-8")


def tables() -> list[str]:
    """Those of a knowledge base, each after any that it refers to."""
    return re.findall(r"^CREATE TABLE (\w+)", "\n".join(map(text_of, KNOWLEDGE_BASE)), re.MULTILINE)
