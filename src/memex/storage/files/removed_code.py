"""The files and symbols that are gone from each project's code, and which of them a text names.

`ingest/code_history.py` fills the tables. Readers, hooks among them, only look names up.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from memex.domain.names import PROJECTS, digest, is_in_a_project
from memex.storage import filters, properties
from memex.storage.database import Transaction

# Documents and notes are checked against their own files, and pages against what they cite.
KINDS = ("fact", "episode", "message", "diary", "feedback")
MAX_NAMES, MAX_TEXT = 10, 100_000

_STAMP = "code of "
_TOKEN = r"://\S+|[\w./\\@+-]+"
_BACKTICKED = r"`(?:\w+(?:\.|::|#))*(\w+)(?:\([^`\n]{0,80}\))?`"
_CODE_LIKE = r"[A-Za-z0-9]_|_[A-Za-z]|[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}"


class Removal(NamedTuple):
    """The files that a commit deleted, and the hashes of the symbols whose definitions it took out."""

    paths: set[str]
    symbols: set[str]


def hashed(name: str) -> str:
    return digest(name)[:16]


def is_code_like(word: str) -> bool:
    """Return whether a word is in snake_case, camelCase or CamelCase, as no plain word is."""
    return bool(re.search(_CODE_LIKE, word))


def named_in(tx: Transaction, records: Sequence[tuple[str, str, str]]) -> list[list[str]]:
    """Return the gone names in each record, which is given as its kind, folder and text."""
    if not any(is_in_a_project(folder) for _, folder, _ in records) or not any_known(tx):
        return [[] for _ in records]
    mentions = [
        list(_mentions(text[:MAX_TEXT])) if kind in KINDS and is_in_a_project(folder) else []
        for kind, folder, text in records
    ]
    hashes = {name: hashed(name) for mentioned in mentions for readings in mentioned for name in readings}
    sql = "SELECT hash AS owner, folder AS item FROM gone_names WHERE hash IN :hashes"
    projects = tx.grouped(sql, hashes=set(hashes.values()))

    def is_gone(name: str, folder: str) -> bool:
        return any(f"{folder}/".startswith(f"{project}/") for project in projects.get(hashes[name], ()))

    found = []
    for (_, folder, _), mentioned in zip(records, mentions, strict=True):
        names = (next((name for name in readings if is_gone(name, folder)), "") for readings in mentioned)
        found.append(list(dict.fromkeys(filter(None, names)))[:MAX_NAMES])
    return found


def _mentions(text: str) -> Iterator[list[str]]:
    """Yield the readings of each mention, best first: `old_api.py` is a file before it is a symbol."""
    backticked = set(re.findall(_BACKTICKED, text))
    for token in dict.fromkeys(re.findall(_TOKEN, text)):
        if token.startswith("://"):
            continue
        name = token.replace("\\", "/").rstrip(".-").lstrip("@").removeprefix("./")
        if "/" in name:
            yield [name]
            continue
        file = [name] if "." in name else []
        symbols = [word for word in re.findall(r"\w+", name) if word in backticked or is_code_like(word)]
        yield from [[*file, symbol] for symbol in symbols] or [file]


def any_known(tx: Transaction) -> bool:
    return bool(tx.value("SELECT 1 FROM gone_names LIMIT 1"))


def kinds_and_folders(tx: Transaction, ids: Collection[str]) -> dict[str, tuple[str, str]]:
    rows = tx.rows(
        "SELECT id, kind, folder FROM sources WHERE id IN :ids"
        " UNION ALL SELECT id, 'fact', folder FROM facts WHERE id IN :ids",
        ids=ids,
    )
    return {row["id"]: (row["kind"], row["folder"]) for row in rows}


def has_records(tx: Transaction, folder: str = PROJECTS) -> bool:
    where = filters.in_folders("folder", [folder])
    return any(
        tx.value(f"SELECT 1 FROM {table} WHERE {where.sql} LIMIT 1", **where.parameters)
        for table in ("sources", "facts")
    )


def stamp(tx: Transaction, folder: str) -> str | None:
    """Return the state that the project's checkout had when it was last scanned."""
    found: str | None = tx.value("SELECT value FROM properties WHERE name = :name", name=_STAMP + folder)
    return found


def put_stamp(tx: Transaction, folder: str, value: str) -> None:
    properties.put(tx, **{_STAMP + folder: value})


def removals(tx: Transaction, folder: str) -> dict[str, Removal]:
    rows = tx.tuples("SELECT commit_hash, paths, symbols FROM removals WHERE folder = :folder", folder=folder)
    return {
        commit: Removal(set(json.loads(paths)), set(json.loads(symbols))) for commit, paths, symbols in rows
    }


def change_removals(
    tx: Transaction, folder: str, added: Mapping[str, Removal], dropped: Collection[str]
) -> None:
    sql = "DELETE FROM removals WHERE folder = :folder AND commit_hash IN :commits"
    tx.run(sql, folder=folder, commits=dropped)
    rows = [
        {
            "folder": folder,
            "commit_hash": commit,
            "paths": json.dumps(sorted(removal.paths)),
            "symbols": json.dumps(sorted(removal.symbols)),
        }
        for commit, removal in added.items()
    ]
    tx.insert("removals", rows, "DO NOTHING")


def replace_names(tx: Transaction, folder: str, hashes: set[str]) -> None:
    before = set(tx.column("SELECT hash FROM gone_names WHERE folder = :folder", folder=folder))
    tx.run(
        "DELETE FROM gone_names WHERE folder = :folder AND hash IN :back", folder=folder, back=before - hashes
    )
    tx.insert(
        "gone_names", [{"hash": new, "folder": folder} for new in sorted(hashes - before)], "DO NOTHING"
    )
