"""Scopes: a database as it looks from inside one folder, where nothing else exists.

A record carries the innermost scope that holds it, as a folder with a final slash, and so do the rows that
are derived from it. A scope exists for as long as a record carries it.

A `ScopedTransaction` opens each statement with a `WITH` clause that gives the tables' own names to the
scope's rows. So a query needs to know nothing of scopes, and cannot forget one. A table that is not listed
here looks empty. The target of an UPDATE or DELETE is still the whole table: it must name its rows by what a
read has given.
"""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from memex.domain.errors import NotAllowedError
from memex.domain.names import scopes_around
from memex.storage import filters, schema
from memex.storage.database import Condition, Database, Row, Transaction, Trigger

# These have a `scope` column.
MARKED = (
    "sources",
    "facts",
    "passages",
    "entries",
    "entities",
    "entity_names",
    "jobs",
    "queries",
    "proposals",
)
_OWNERS = ("sources", "facts")


class _Parent(NamedTuple):
    """A row is in a scope if the row of `table` is, whose `key` is in this `column`."""

    column: str
    table: str
    key: str = "id"


_OF_A_SOURCE, _OF_A_PASSAGE = _Parent("source_id", "sources"), _Parent("key", "passages", "key")
_PARENTS = {
    **dict.fromkeys(("revisions", "turns", "identities", "source_tags", "source_files"), (_OF_A_SOURCE,)),
    "takeaways": (_OF_A_SOURCE,),
    "evidence": (_OF_A_SOURCE, _Parent("fact_id", "facts")),
    "citations": (_Parent("page_id", "sources"),),
    "mentions": (_OF_A_PASSAGE,),
    "verdicts": (_OF_A_PASSAGE, _Parent("later_key", "passages", "key")),
    "claims": (_Parent("holder_id", "entities"),),
    "pardons": (_Parent("claim_id", "claims"),),
    "relations": (_Parent("subject_id", "entities"),),
    "unsettled": (_Parent("entity_id", "entities"),),
}
# A row is in a scope if all that these columns name by address is.
_ADDRESSES = {"links": ("origin", "target"), "reviews": ("subject", "other"), "audit": ("subject",)}
_ADDRESSED = (*_OWNERS, "entities", "relations")
# They hold the choice of models, and numbers to hand out.
SHARED = ("properties", "counters")
# Each comes after those that its rows are selected by.
_TABLES = tuple(dict.fromkeys([*MARKED, *_PARENTS, *schema.tables()]))
# Each has a column that ends with a folder, and a pattern for what stands before it, as in "secrets of ".
_NOTES = {
    **dict.fromkeys(("recalls", "proposals"), ("folder", "")),
    "properties": ("name", "(?:[a-z]+ )+"),
    "bookmarks": ("transcript", "secrets of "),
}

_IN_SCOPE = "scope >= :first_scope AND scope <= :last_scope"


def within(db: Database, scope: str) -> Database:
    """Return the database as it is for a scope, with the scopes nested in it."""
    return ScopedDatabase(db.whole, scope, f"{scope[:-1]}0")  # '0' follows '/'.


def alone(db: Database, scope: str | None) -> Database:
    """Return the records that may meet one another: those of just this scope, or for None those in none."""
    return ScopedDatabase(db.whole, scope, scope)


def alone_in(tx: Transaction, scope: str | None) -> Transaction:
    """Return what `alone` does, for a transaction that is open."""
    return ScopedTransaction(tx.whole, scope, scope) if scope or exist(tx) else tx.whole


def exist(tx: Transaction) -> bool:
    return any(tx.whole.value(f"SELECT 1 FROM {table} WHERE scope >= '' LIMIT 1") for table in _OWNERS)


def has_records(tx: Transaction, scope: str) -> bool:
    """True if any record carries just this scope."""
    sql = "SELECT 1 FROM {} WHERE scope = :scope LIMIT 1"
    return any(tx.whole.value(sql.format(table), scope=scope) for table in _OWNERS)


def of_folder(tx: Transaction, folder: str, declared: Collection[str] = ()) -> str | None:
    """Return the innermost scope that holds a folder. `declared` ones count although they have no record."""
    around = scopes_around(folder)
    return next((s for s in around if s == tx.scope or s in declared or has_records(tx, s)), None)


def of_passages(tx: Transaction, keys: Collection[int]) -> list[str | None]:
    return tx.column("SELECT DISTINCT scope FROM passages WHERE key IN :keys", keys=keys)


def in_use(tx: Transaction) -> list[str]:
    return tx.column(" UNION ".join(f"SELECT scope FROM {table} WHERE scope >= ''" for table in _OWNERS))


class Placed(NamedTuple):
    """A source or a fact, with the scope that it carries."""

    table: str
    id: str
    folder: str
    scope: str | None


def placed(tx: Transaction, where: Condition) -> list[Placed]:
    """Return the records whose own columns meet a condition. A vault's notes are never in a scope."""
    sql = f"SELECT '{{0}}', id, folder, scope FROM {{0}} WHERE {where.sql}"
    both = f"{sql.format('sources')} AND vault_id IS NULL UNION ALL {sql.format('facts')}"
    return list(map(Placed._make, tx.whole.tuples(both, **where.parameters)))


def with_ids(ids: Collection[str]) -> Condition:
    return Condition("id IN :ids", {"ids": ids})


def not_yet_in(scope: str) -> Condition:
    """Match the records that were put in a scope's folder before it was one."""
    outside = Condition("COALESCE(scope, '') < :scope", {"scope": scope})
    return filters.in_folders("folder", [scope.rstrip("/")]) & outside


def assign(tx: Transaction, record: Placed, keys: Collection[int], scope: str | None) -> None:
    """Put a record and its passages in a scope."""
    tx.whole.update(record.table, record.id, scope=scope)
    assign_passages(tx, keys, scope)


def assign_passages(tx: Transaction, keys: Collection[int], scope: str | None) -> None:
    tx.run("UPDATE passages SET scope = :scope WHERE key IN :keys", scope=scope, keys=keys)


def drop_notes(tx: Transaction, is_erased: Callable[[str], bool]) -> None:
    """Delete what would outlast the records of erased scopes. `is_erased` tests a folder."""
    tx = tx.whole
    tx.run("DELETE FROM takeaways WHERE NOT EXISTS (SELECT 1 FROM sources s WHERE s.id = source_id)")
    for table, (column, before_folder) in _NOTES.items():
        names = tx.column(f"SELECT DISTINCT {column} FROM {table}")
        gone = [
            name
            for name in names
            if (start := re.match(before_folder, name)) and is_erased(name[start.end() :])
        ]
        tx.run(f"DELETE FROM {table} WHERE {column} IN :gone", gone=gone)
    drop_logs_of_emptied(tx)


def drop_logs_of_emptied(tx: Transaction) -> bool:
    """Delete the jobs and proposals of scopes that have no record left. True if there were any."""
    deleted = 0
    for log in ("jobs", "proposals"):
        nested = f"o.scope >= {log}.scope AND o.scope < rtrim({log}.scope, '/') || '0'"
        in_use = " OR ".join(f"EXISTS (SELECT 1 FROM {table} o WHERE {nested})" for table in _OWNERS)
        deleted += tx.run(f"DELETE FROM {log} WHERE scope IS NOT NULL AND NOT ({in_use})")
    return bool(deleted)


@lru_cache(maxsize=1024)
def _confined(sql: str, tables_in: str, is_a_scope: bool) -> str:
    """Return a statement that reads only the rows of a scope, or else only those that are in none."""
    definitions: dict[str, str] = {}
    unread = [sql]
    while unread:
        for table in set(re.findall(r"\w+", unread.pop())).intersection(_TABLES) - definitions.keys():
            rows = _rows_of(table, is_a_scope, is_optional=f"LEFT JOIN {table} " in sql)
            if rows:
                definitions[table] = rows
                unread.append(rows)
    clause = ", ".join(
        f"{table} AS NOT MATERIALIZED ({definitions[table].replace('{all}', tables_in)})"
        for table in _TABLES
        if table in definitions
    )
    if not clause:
        return sql
    opening = re.match("WITH (?:RECURSIVE )?", sql)
    return f"{opening[0]}{clause}, {sql[opening.end() :]}" if opening else f"WITH {clause} {sql}"


def _rows_of(table: str, is_a_scope: bool, is_optional: bool) -> str | None:
    """Return the query for a table's visible rows, or None if all are. `{all}` stands for the schema."""
    rows = f"SELECT t.* FROM {{all}}.{table} t"
    if table in MARKED:
        return f"{rows} WHERE {_IN_SCOPE if is_a_scope else 'scope IS NULL'}"
    if table in _PARENTS:
        parents = list(_PARENTS[table])
        # A join lets the database start from either side, but SQLite would copy one that is optional.
        if is_a_scope and not is_optional:
            first = parents.pop(0)
            rows += f" JOIN {first.table} o ON o.{first.key} = t.{first.column}"
        tests = [f"EXISTS (SELECT 1 FROM {p.table} x WHERE x.{p.key} = t.{p.column})" for p in parents]
        return f"{rows} WHERE {' AND '.join(tests)}" if tests else rows
    if table in _ADDRESSES:
        return f"{rows} WHERE {' AND '.join(map(_names_a_visible_row, _ADDRESSES[table]))}"
    if table == "communities":
        return f"{rows} WHERE t.id IN (SELECT community_id FROM entities)"
    if table in SHARED or not is_a_scope:
        return None
    if table == "vectors":  # Hiding the model's index keeps a search from walking everyone's vectors.
        columns = "t.position, t.model || '' AS model, o.key, t.vector"
        return f"SELECT {columns} FROM passages o CROSS JOIN {{all}}.vectors t ON t.key = o.key"
    return f"{rows} WHERE 1 = 0"


def _names_a_visible_row(column: str) -> str:
    record_id = f"substr(t.{column}, length(t.{column}) - 35)"
    tests = (f"EXISTS (SELECT 1 FROM {table} x WHERE x.id = {record_id})" for table in _ADDRESSED)
    return f"({' OR '.join(tests)})"


class _Indexed(NamedTuple):
    """A passage's terms, with a space before and after."""

    key: int
    length: int
    terms: str


class ScopedTransaction(Transaction):
    """Sees the rows whose scope lies from `first` to `last`, or those in no scope if both are None.

    A scope's keywords are matched by reading its own passages, so the others' cost nothing and weigh nothing.
    """

    def __init__(self, whole: Transaction, first: str | None, last: str | None) -> None:
        self._whole, self.scope, self.shared = whole, first, whole.shared
        self._last = last
        self._bounds = {"first_scope": first, "last_scope": last}

    @property
    def whole(self) -> Transaction:
        return self._whole

    @property
    def machine(self) -> str:
        return self._whole.machine

    def rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        return self._whole.rows(self._confine(sql), **parameters, **self._bounds)

    def tuples(self, sql: str, /, **parameters: Any) -> list[tuple[Any, ...]]:
        return self._whole.tuples(self._confine(sql), **parameters, **self._bounds)

    def column(self, sql: str, /, **parameters: Any) -> list[Any]:
        return self._whole.column(self._confine(sql), **parameters, **self._bounds)

    def run(self, sql: str, /, **parameters: Any) -> int:
        return self._whole.run(self._confine(sql), **parameters, **self._bounds)

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]], on_conflict: str = "") -> None:
        if self.scope and table in MARKED:
            rows = [{**row, "scope": row.get("scope") or self.scope} for row in rows]
            if not all(map(self._holds, rows)):
                raise _outside(self.scope)
        self._whole.insert(table, rows, on_conflict)

    def update(self, table: str, row_id: str, /, **values: Any) -> None:
        if self.scope and "folder" in values and not f"{values['folder']}/".startswith(self.scope):
            raise _outside(self.scope)
        super().update(table, row_id, **values)

    def index_passages(self, keys: Sequence[int]) -> None:
        vars(self).pop("_passages", None)
        self._whole.index_passages(keys)

    def unindex_passages(self, keys: Sequence[int]) -> None:
        vars(self).pop("_passages", None)
        self._whole.unindex_passages(keys)

    def keyword_candidates(
        self, terms: Sequence[str | tuple[str, ...]], where: Condition, limit: int
    ) -> list[Row]:
        if not self.scope:
            return self._whole.keyword_candidates(terms, where & filters.IN_NO_SCOPE, limit)
        scores = self._scores([(term,) if isinstance(term, str) else term for term in terms])
        sql = f"SELECT e.key, e.owner_id FROM entries e WHERE e.key IN :found AND {where.sql}"
        rows = self.rows(sql, found=scores, **where.parameters)
        return sorted(rows, key=lambda row: (scores[row["key"]], row["key"]), reverse=True)[:limit]

    def count_passages_with(self, term: str | tuple[str, ...], after: int = 0) -> int:
        if not self.scope:
            return self._whole.count_passages_with(term, after)
        wanted = [f" {part} " for part in (term if isinstance(term, tuple) else [term])]
        return sum(key > after and all(map(terms.__contains__, wanted)) for key, _, terms in self._passages)

    def passages_with(self, terms: Sequence[str], after: int) -> list[Row]:
        if not self.scope:
            return self._whole.passages_with(terms, after)
        wanted = set(terms)
        return [
            {"key": key, "length": length, "terms": held.strip()}
            for key, length, held in self._passages
            if key > after and not wanted.isdisjoint(held.split())
        ]

    def keyword_index_is_sound(self) -> bool:
        raise _whole_only()

    def rebuild_keyword_index(self) -> None:
        raise _whole_only()

    def set_triggers(self, triggers: Sequence[Trigger]) -> None:
        raise _whole_only()

    def trigger_names(self) -> list[str]:
        raise _whole_only()

    def _confine(self, sql: str) -> str:
        return _confined(sql, self._whole.schema, bool(self.scope))

    def _holds(self, row: Mapping[str, Any]) -> bool:
        is_in_folder = not row.get("folder") or f"{row['folder']}/".startswith(row["scope"])
        return is_in_folder and bool(self.scope <= row["scope"] <= self._last)

    @cached_property
    def _passages(self) -> list[_Indexed]:
        rows = self.tuples("SELECT key, length, terms FROM passages")
        return [_Indexed(key, length, f" {terms} ") for key, length, terms in rows]

    def _scores(self, groups: Sequence[tuple[str, ...]]) -> dict[int, float]:
        """Score the passages that hold all terms of any group, as SQLite's bm25() would."""
        counts = {term: self.count_passages_with(term) for group in groups for term in group}
        total, scores = len(self._passages), {}
        weights = {term: max(math.log((total - n + 0.5) / (n + 0.5)), 1e-6) for term, n in counts.items()}
        mean_length = sum(passage.length for passage in self._passages) / max(total, 1) or 1
        for key, length, terms in self._passages:
            held = {term: terms.count(f" {term} ") for term in counts}
            if any(all(held[term] for term in group) for group in groups):
                damping = 0.3 + 0.9 * length / mean_length
                scores[key] = sum(weights[term] * n / (n + damping) for term, n in held.items())
        return scores


class ScopedDatabase(Database):
    """Opens `ScopedTransaction`s. What concerns the whole file is refused."""

    def __init__(self, whole: Database, first: str | None, last: str | None) -> None:
        self._whole, self.scope, self._last = whole, first, last
        self.read_only, self.file = whole.read_only, whole.file

    @property
    def whole(self) -> Database:
        return self._whole

    def read(self) -> AbstractContextManager[Transaction]:
        return self._scoped(self._whole.read())

    def write(self) -> AbstractContextManager[Transaction]:
        return self._scoped(self._whole.write())

    def try_write(self) -> AbstractContextManager[Transaction]:
        return self._scoped(self._whole.try_write())

    def note_forgotten(self, record_ids: Sequence[str], undo: bool = False) -> None:
        self._whole.note_forgotten(record_ids, undo)

    def require_sound(self) -> None:
        self._whole.require_sound()

    def is_known_damaged(self) -> bool:
        return self._whole.is_known_damaged()

    def is_current(self) -> bool:
        return self._whole.is_current()

    def size_in_bytes(self) -> int:
        """Return the size of the scope's text, since the file's would tell of the others."""
        with self.read() as tx:
            return int(tx.value("SELECT sum(octet_length(text)) FROM passages") or 0)

    def scrub(self) -> None:
        raise _whole_only()

    def copy_to(self, empty_file: Path) -> None:
        raise _whole_only()

    def damage(self) -> list[str]:
        raise _whole_only()

    def rebuild_indexes(self) -> None:
        raise _whole_only()

    def close(self) -> None:
        """Do nothing, since the connections are the whole database's."""

    @contextmanager
    def _scoped(self, opening: AbstractContextManager[Transaction]) -> Iterator[Transaction]:
        with opening as tx:
            yield ScopedTransaction(tx, self.scope, self._last) if self.scope else alone_in(tx, None)


def _outside(scope: str) -> NotAllowedError:
    return NotAllowedError(f"that lies outside the scope {scope.rstrip('/')}")


def _whole_only() -> NotAllowedError:
    return NotAllowedError("that works on a whole knowledge base, and not in a scope")
