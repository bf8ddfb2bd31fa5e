"""Keeps each record in the scope of its folder, when a folder becomes a scope or a record moves.

What was derived from a record on one side of the wall is dropped, and derived again on the other.
"""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from memex.graph import edits, extraction
from memex.storage import scopes, verdicts
from memex.storage.database import Condition, Database, Transaction
from memex.storage.records import passages

_CHANNEL = "scope"


class Rederived(NamedTuple):
    """The passages that changed their scope, and the jobs that they need."""

    keys: list[int]
    job_ids: list[str]


def take_in(db: Database, scope: str) -> Rederived:
    """Make a scope of the records that were put in its folder before it was one."""
    with db.whole.read() as tx:
        if db.read_only or scopes.has_records(tx, scope) or not scopes.placed(tx, scopes.not_yet_in(scope)):
            return Rederived([], [])
    with db.whole.write() as tx:
        return follow_folders(tx, scopes.not_yet_in(scope), [scope])


def follow_folders(tx: Transaction, among: Condition, declared: Collection[str] = ()) -> Rederived:
    """Put some records in the innermost scopes that hold their folders, counting the `declared` scopes."""
    scope_of = cache(lambda folder: scopes.of_folder(tx, folder, declared))
    misplaced = [record for record in scopes.placed(tx, among) if scope_of(record.folder) != record.scope]
    whole, by_scope = tx.whole, dict[str | None, list[int]]()
    for record in misplaced:
        keys = passages.keys_of_owner(whole, record.id)
        edits.drop_owner(whole, record.id)
        scopes.assign(whole, record, keys, scope_of(record.folder))
        by_scope.setdefault(scope_of(record.folder), []).extend(keys)
    done = Rederived([], [])
    for scope, keys in by_scope.items():
        edits.follow_verdicts(whole, verdicts.remove_across_scopes(whole, keys))
        inside, keys = scopes.alone_in(tx, scope), passages.searched_among(whole, keys)
        job_ids = extraction.enqueue(inside, keys, _CHANNEL, with_llm=False)
        done.keys.extend(keys)
        done.job_ids.extend([*job_ids, *verdicts.enqueue(inside, keys, _CHANNEL, job_ids)])
    return done
