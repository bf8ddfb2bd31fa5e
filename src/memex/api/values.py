"""`kb.values`: values under keys, for a program that must get back exactly what it put."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import Any
from urllib.parse import unquote

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError
from memex.domain.names import id_in, make_scope_name, source_address
from memex.domain.records import Value, no_progress
from memex.domain.scope import Scope
from memex.domain.untrusted import storable
from memex.ingest import removal
from memex.ingest import values as value_writer
from memex.runtime import freshness, reads
from memex.runtime.context import Context
from memex.storage.database import Row
from memex.storage.records import values
from memex.text.envelopes import Envelope
from memex.text.tokens import ends_of

_ROWS_PER_READ = 100


class Values:
    """Values under a `namespace` and a `key`. Nothing redacts, merges, replaces or prunes one.

    A value is JSON, which may also hold tuples, sets, bytes, dates, times, durations, decimals and UUIDs.

    A `namespace` is a tuple of labels, and the same folder as `scoped` makes of them. With `renew`, reading a
    value starts its time to live again.

    Any method may raise `InvalidInputError` for a bad argument, and `StorageError` if the database fails.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def put(
        self,
        namespace: Sequence[str],
        key: str,
        value: Any,
        *,
        text: str | None = None,
        ttl: str | timedelta | None = None,
        wait: bool = True,
    ) -> str:
        """Store `value` under `namespace` and `key`, in place of any that is there. Return its address.

        A search finds it by its own words or else by `text`, and not at all if that is empty. `ttl` and
        `wait` are as for `KnowledgeBase.store`.
        """
        context, folder = self._context, self._folder(namespace)
        if not isinstance(text, str | None):
            raise InvalidInputError(f"the text must be text, not {type(text).__name__}")
        segments = folder.split("/")[-len(namespace) :]
        hashed = {
            segment: label for segment, label in zip(segments, namespace, strict=False) if "~" in segment
        }
        envelope = Envelope(_check_key(key), value, text, times.now())
        lifetime = None if ttl is None else times.parse_duration(ttl)
        source_id, keys, job_ids = value_writer.put(
            context.db, context.actor("user"), folder, envelope, lifetime, hashed
        )
        if job_ids:
            freshness.run_write_jobs(context, job_ids, keys, wait, no_progress)
        return source_address(source_id)

    def get(self, namespace: Sequence[str], key: str, *, renew: bool = False) -> Value | None:
        """Return the value under `namespace` and `key`, or None. Also takes `renew`."""
        with self._context.db.read() as tx:
            source = value_writer.find(tx, self._folder(namespace), _check_key(key))
            rows = values.with_ids(tx, [source.id], times.now()) if source else {}
        return next(iter(self._returned(list(rows.values()), renew)), None)

    def delete(self, namespace: Sequence[str], key: str) -> bool:
        """Delete the value under `namespace` and `key`, and return whether there was one.

        It leaves backups and free space later, in the background. `KnowledgeBase.delete` does that at once.
        """
        with self._context.db.read() as tx:
            source = value_writer.find(tx, self._folder(namespace), _check_key(key))
        return bool(
            source and removal.delete_quickly(self._context.db, source.id, self._context.actor("user"))
        )

    def search(
        self,
        namespace: Sequence[str] = (),
        query: str | None = None,
        *,
        where: Callable[[Any], bool] | None = None,
        limit: int = 10,
        offset: int = 0,
        renew: bool = False,
    ) -> list[Value]:
        """Return the values in and beneath `namespace` that pass `where`, paged by `limit` and `offset`.

        Those nearest to `query` come first, with a score, and the rest oldest first. Also takes `renew`.
        """
        end = limits.check_offset(offset) + limits.check_count("the limit", limit, 0, 2**31)
        with self._context.db.read() as tx:
            ids = values.ids_under(tx, self._folder(namespace), times.now())
        if where:
            passing = (row["id"] for row in self._rows(ids) if where(Envelope.loads(row["content"]).value))
            ids = list(passing if query else islice(passing, end))
        scores = self._scores(query, ids, end) if query and ids and end else {}
        page = list(dict.fromkeys([*scores, *ids]))[offset:end]
        found = self._returned(list(self._rows(page)), renew)
        return [replace(value, score=scores.get(id_in(value.uri))) for value in found]

    def namespaces(self, namespace: Sequence[str] = ()) -> list[tuple[str, ...]]:
        """Return in order the namespaces that hold a value, in and beneath `namespace`."""
        with self._context.db.read() as tx:
            folders = values.folders_under(tx, self._folder(namespace), times.now())
        return sorted(self._namespace(folder, metadata) for folder, metadata in folders)

    def _scores(self, query: str, ids: list[str], count: int) -> dict[str, float]:
        """Return the scores of the best of these values, however far they are from the query."""
        if not (query := ends_of(storable(query), limits.QUERY_BYTES // 5).strip()):
            return {}
        scope, limit = Scope(now=times.now(), sources=tuple(ids)), min(count, limits.MAX_RESULTS)
        hits = reads.search_within(self._context, query, scope, limit=limit, cuts=False).results
        return {hit.id: hit.score for hit in hits}

    def _rows(self, ids: Sequence[str]) -> Iterator[Row]:
        for start in range(0, len(ids), _ROWS_PER_READ):
            batch = ids[start : start + _ROWS_PER_READ]
            with self._context.db.read() as tx:
                rows = values.with_ids(tx, batch, times.now())
            yield from filter(None, map(rows.get, batch))

    def _returned(self, rows: Sequence[Row], renew: bool) -> list[Value]:
        expiring = [row["id"] for row in rows if row["expires_at"] is not None]
        if renew and expiring and not self._context.db.read_only:
            value_writer.renew(self._context.db, expiring)
        return [
            Value(
                uri=source_address(row["id"]),
                namespace=self._namespace(row["folder"], row["metadata"]),
                key=envelope.key,
                value=envelope.value,
                created_at=times.to_datetime(row["created_at"]),
                updated_at=times.to_datetime(row["at"]),
            )
            for row in rows
            for envelope in [Envelope.loads(row["content"])]
        ]

    def _folder(self, namespace: Sequence[str]) -> str:
        if not isinstance(namespace, tuple | list) or not all(isinstance(label, str) for label in namespace):
            raise InvalidInputError("a namespace is a tuple of labels, as in ('users', 'wren')")
        scope = self._context.db.scope or ""
        return (make_scope_name(namespace, scope) if namespace else scope).rstrip("/")

    def _namespace(self, folder: str, metadata: str) -> tuple[str, ...]:
        hashed = json.loads(metadata).get("labels", {})
        segments = filter(None, folder[len(self._context.db.scope or "") :].split("/"))
        return tuple(hashed.get(segment) or unquote(segment, errors="surrogatepass") for segment in segments)


def _check_key(key: object) -> str:
    if not isinstance(key, str):
        raise InvalidInputError(f"the key must be text, not {type(key).__name__}")
    return key
