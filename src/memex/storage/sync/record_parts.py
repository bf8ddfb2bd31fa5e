"""A record as named parts, each of which two devices can change without touching the others.

A part is a group of columns, the dates of a revision, or one row of another table, such as a tag. Its value
is JSON, and None once it is gone.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from memex.domain import categories
from memex.domain.names import digest, fact_address, id_in, source_address
from memex.storage.database import Row, Transaction
from memex.storage.operations.usage import OWNER_TABLES
from memex.storage.records.facts import FactRow
from memex.storage.records.sources import SourceRow

Parts = dict[str, Any]

CURRENT, PLACE, SCOPE, FORGOTTEN, ARCHIVED = "current", "place", "scope", "forgotten", "archived"
# Each is followed by the id of a revision. A fact has the first too, under its own id.
TEXT, DATES = "text:", "dates:"
# A program's value has no history: its one revision is overwritten, so its text is a part like any other.
CONTENT = "content"
_CONTENT_COLUMNS = ("created_at", "content_hash", "preview", "content")

# Columns that only make sense together. Any that is not named here or below is among the "details".
_GROUPS = {
    CURRENT: ("revision_id", "superseded_by", "ended_at"),
    PLACE: ("folder", "uri"),
    SCOPE: ("scope",),
    FORGOTTEN: ("forgotten_at", "forget_reason"),
    ARCHIVED: ("archived_at", "merged_into"),
    "trust": ("trust",),
    "mark": ("pinned_at", "muted_at"),
    "use": ("uses", "used_at"),
    "count": ("observations", "weight"),
    "metadata": ("metadata",),
}
# These never change, or only by an erasure, which each device carries out itself.
_FIXED = ("id", "kind", "created_at", "statement", "statement_hash", "redacted", "vault_id")
# Each device works these out for itself.
LOCAL = ("listed_at", "merged_uses", "members", "interference", "dopamine", "sedation")


def sent_columns(table: str) -> list[str]:
    """Return the columns of sources or facts that are in some part."""
    fields = (SourceRow if table == "sources" else FactRow).__dataclass_fields__
    return [name for name in fields if name not in (*_FIXED, *LOCAL)]


@cache
def _groups(table: str) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for column in sent_columns(table):
        groups[next((name for name, group in _GROUPS.items() if column in group), "details")].append(column)
    return dict(groups)


class Child(NamedTuple):
    """A table whose rows are parts of the record in their `owner` column.

    `key` tells one of a record's rows from another. A row waits for the record that its `needs` column names.
    `only` selects the rows, with `{row}` before each column.
    """

    owner: str
    key: tuple[str, ...]
    needs: str | None = None
    only: str = "1 = 1"

    @property
    def is_by_address(self) -> bool:
        return not self.owner.endswith("_id")


IDENTITIES, AUDIT, ERASURES, REVIEWS = "identities", "audit", "erasures", "reviews"
CHILDREN = {
    IDENTITIES: Child("source_id", ("hash",)),
    "source_tags": Child("source_id", ("folded",)),
    "source_files": Child("source_id", ("path",)),
    "takeaways": Child("source_id", ("statement_hash",)),
    "citations": Child("page_id", ("address",)),
    "evidence": Child("fact_id", ("revision_id", "ordinal"), needs="revision_id"),
    REVIEWS: Child("subject", ("other", "kind"), needs="other", only="{row}kind <> 'clash'"),
    "links": Child("origin", ("type", "target"), needs="target", only="{row}type = 'contradicts'"),
    AUDIT: Child("subject", ("id",), only="{row}subject LIKE 'memo://%'"),
    ERASURES: Child("record_id", ("action", "hash")),
}


def kind_of(part: str) -> str:
    """Return what a part's name says before any colon, such as its table."""
    return part.partition(":")[0]


def table_of(part: str, row: Row) -> str:
    """Return the table whose columns a part of this record has."""
    if (kind := kind_of(part)) in CHILDREN:
        return kind
    if part == CONTENT or part.startswith(DATES):
        return "revisions"
    return "sources" if "revision_id" in row else "facts"


def outlives_its_record(part: str) -> bool:
    return kind_of(part) in (AUDIT, ERASURES)


def read(tx: Transaction, record_ids: Collection[str]) -> tuple[dict[str, Row], dict[str, Parts]]:
    """Return the rows of these records, and their parts. A deleted one has parts but no row; a note, neither.

    The parts of a revision come in the order of the revisions.
    """
    rows, found, notes = dict[str, Row](), defaultdict[str, Parts](dict), set()
    for table in OWNER_TABLES:
        for row in tx.rows(f"SELECT * FROM {table} WHERE id IN :ids", ids=record_ids):
            if row.get("vault_id"):
                notes.add(row["id"])
                continue
            rows[row["id"]], parts = row, found[row["id"]]
            for name, columns in _groups(table).items():
                if any(row[column] is not None for column in columns):
                    parts[name] = {column: row[column] for column in columns}
            if table == "facts":
                parts[TEXT + row["id"]] = row["created_at"]
    for revision_id, source_id, at, ended_at, created_at in tx.tuples(
        "SELECT id, source_id, at, ended_at, created_at FROM revisions"
        " WHERE source_id IN :ids ORDER BY number",
        ids=list(rows),
    ):
        parts = found[source_id]
        if revision_id == parts[CURRENT]["revision_id"]:
            parts[CURRENT]["ended_at"], ended_at = ended_at, None
        parts[TEXT + revision_id], parts[DATES + revision_id] = created_at, {"at": at, "ended_at": ended_at}
    if values := [row["revision_id"] for row in rows.values() if row["category"] == categories.VALUE]:
        for revision in tx.rows("SELECT * FROM revisions WHERE id IN :ids", ids=values):
            parts = found[revision["source_id"]]
            parts[TEXT + revision["id"]] = 0
            parts[CONTENT] = {column: revision[column] for column in _CONTENT_COLUMNS}
    erased = tx.column("SELECT DISTINCT record_id FROM erasures WHERE record_id IN :ids", ids=record_ids)
    deleted = set(erased) - rows.keys() - notes
    for table, child in CHILDREN.items():
        owners = [*rows, *(deleted if outlives_its_record(table) else ())]
        for row in _child_rows(tx, table, owners):
            record_id = id_in(row[child.owner])
            # An import spares a record that was stated again since its erasure, and that is then void.
            if table != ERASURES or record_id in deleted or rows[record_id]["redacted"]:
                found[record_id][_child_name(table, row)] = row
    return rows, dict(found)


def _child_rows(tx: Transaction, table: str, record_ids: Collection[str]) -> list[Row]:
    child, owners = CHILDREN[table], record_ids
    if child.is_by_address:
        owners = [address(record_id) for record_id in owners for address in (source_address, fact_address)]
    sql = f"SELECT * FROM {table} WHERE {child.owner} IN :owners AND {child.only.format(row='')}"
    return tx.rows(sql, owners=owners) if owners else []


def _child_name(table: str, row: Row) -> str:
    return f"{table}:{digest(json.dumps([row[column] for column in CHILDREN[table].key]))[:12]}"


def write_columns(tx: Transaction, row: Row, part: str, value: Mapping[str, Any] | None) -> None:
    """Give a record's group of columns a value. The end of a source is that of its current revision."""
    table = table_of(part, row)
    values = {column: (value or {}).get(column) for column in _groups(table)[part]}
    tx.update(table, row["id"], **values)
    if part == CURRENT and value and table == "sources":
        tx.update("revisions", value["revision_id"], ended_at=value["ended_at"])
    row |= values


def write_content(tx: Transaction, row: Row, value: Mapping[str, Any]) -> None:
    tx.update("revisions", row["revision_id"], **{column: value[column] for column in _CONTENT_COLUMNS})


def write_dates(tx: Transaction, row: Row, part: str, value: Mapping[str, Any]) -> bool:
    """Give a revision its dates. Return False if it is not here."""
    revision_id = part.removeprefix(DATES)
    ending = "" if revision_id == row["revision_id"] else ", ended_at = :ended_at"
    return bool(tx.run(f"UPDATE revisions SET at = :at{ending} WHERE id = :id", id=revision_id, **value))


def write_child(tx: Transaction, table: str, old: Row | None, new: Row | None) -> bool:
    """Replace, add or remove a row. Return False, and change nothing, if what it needs is not here."""
    child = CHILDREN[table]
    if new and child.needs and not _is_here(tx, new[child.needs]):
        return False
    if old:
        columns = (child.owner, *child.key)
        same = " AND ".join(f"{column} = :{column}" for column in columns)
        tx.run(f"DELETE FROM {table} WHERE {same}", **{column: old[column] for column in columns})
    if new:
        tx.insert(table, [new], "DO NOTHING")
    return True


def _is_here(tx: Transaction, reference: str) -> bool:
    """True for the id of a stored revision, or the address of a record that is not forgotten."""
    if reference == id_in(reference):
        return has_revision(tx, reference)
    sql = "SELECT 1 FROM {} WHERE id = :id AND forgotten_at IS NULL"
    return any(tx.value(sql.format(table), id=id_in(reference)) for table in OWNER_TABLES)


def has_revision(tx: Transaction, revision_id: str) -> bool:
    return bool(tx.value("SELECT 1 FROM revisions WHERE id = :id", id=revision_id))


def stand_in_for_current(tx: Transaction, source_ids: Collection[str]) -> None:
    """Give each source whose current revision is still on its way the last one that is here."""
    tx.run(
        "UPDATE sources SET revision_id = (SELECT r.id FROM revisions r WHERE r.source_id = sources.id"
        " ORDER BY r.number DESC LIMIT 1) WHERE id IN :ids"
        " AND NOT EXISTS (SELECT 1 FROM revisions r WHERE r.id = sources.revision_id)",
        ids=source_ids,
    )


def set_numbers_aside(tx: Transaction, source_ids: Collection[str], above: int) -> None:
    """Number these sources' revisions from `above` on, so that they collide with no others."""
    sql = "UPDATE revisions SET number = number + :above WHERE source_id IN :ids"
    tx.run(sql, ids=source_ids, above=above)


def renumber(tx: Transaction, source_id: str, revision_ids: Sequence[str]) -> None:
    """Number a source's revisions in this order."""
    numbers = dict(tx.tuples("SELECT id, number FROM revisions WHERE source_id = :id", id=source_id))
    wrong = {revision: n for n, revision in enumerate(revision_ids, 1) if numbers[revision] != n}
    for sign in (-1, 1):  # In two steps, since no two may have one number meanwhile.
        for revision_id, number in wrong.items():
            tx.update("revisions", revision_id, number=sign * number)


def with_passages(tx: Transaction, text_ids: Collection[str]) -> set[str]:
    """Return those of these revisions and facts that have passages."""
    sql = "SELECT {0} FROM passages WHERE {0} IN :ids"
    return set(tx.column(" UNION ".join(map(sql.format, ("revision_id", "fact_id"))), ids=text_ids))


def text_sizes(tx: Transaction, text_ids: Collection[str]) -> dict[str, int]:
    sql = "SELECT id, length(content) FROM revisions WHERE id IN :ids"
    return dict(
        tx.tuples(f"{sql} UNION ALL SELECT id, length(statement) FROM facts WHERE id IN :ids", ids=text_ids)
    )
