"""Finds the contradictions that a person or an agent must settle, and keeps their `contradicts` links."""

from collections.abc import Collection
from typing import NamedTuple

from memex.domain import times
from memex.domain.names import fact_address, id_in
from memex.domain.scope import Scope
from memex.domain.vocabulary import Actor
from memex.storage import audit, claims, filters, passages, reviews, statements, verdicts
from memex.storage.database import Database, Transaction
from memex.storage.passages import Entry

_CONFLICT_KINDS = ("episode", "fact")


class Pair(NamedTuple):
    """Two passages that may contradict each other."""

    newer: Entry
    older: Entry

    @property
    def addresses(self) -> tuple[str, str]:
        return self.newer.address, self.older.address


def link_all(db: Database, actor: Actor, dry_run: bool, merged: Collection[str] = ()) -> int:
    """Link the current records that contradict each other, and unlink those that no longer do.

    Return how many pairs are new. `merged` holds the addresses that a dry run would have merged away.
    """
    scope = Scope(now=times.now())
    with db.read() as tx:
        pairs, linked = find(tx, scope), statements.contradicting(tx)
        others = linked - {frozenset(pair.addresses) for pair in pairs}
        settled = [(one, other) for one, other in others if not still_clash(tx, one, other, scope)]
    gone = set(merged)
    new = [
        pair for pair in pairs if frozenset(pair.addresses) not in linked and gone.isdisjoint(pair.addresses)
    ]
    if (new or settled) and not dry_run:
        with db.write() as tx:
            for one, other in settled:
                statements.unlink(tx, one, other)
            for pair in link(tx, new):
                audit.record(tx, actor, "contradict", pair.addresses[0])
    return len(new)


def link(tx: Transaction, pairs: Collection[Pair]) -> list[Pair]:
    """Link each pair both ways and put it on the review list. Return the pairs that still existed."""
    existing = statements.begun(tx, {entry.key for pair in pairs for entry in pair}, times.now())
    linked = [pair for pair in pairs if existing.issuperset(entry.key for entry in pair)]
    for pair in linked:
        statements.link(tx, *pair.addresses)
        if not is_listed(tx, pair):
            reviews.ask(tx, reviews.CONTRADICTION, *pair.addresses)
    return linked


def is_listed(tx: Transaction, pair: Pair) -> bool:
    """Return whether the two records, or the relations that they state, are already on the review list."""
    ours, theirs = (
        {entry.address, *(fact_address(row["relation_id"]) for row in claims.endings(tx, [entry.key]))}
        for entry in pair
    )
    return any(theirs.intersection(others) for others in reviews.conflicts_of(tx, ours).values())


def still_clash(tx: Transaction, one: str, other: str, scope: Scope) -> bool:
    """Return whether two linked records still conflict: either may have been revised or ended since."""
    keys = [key for address in (one, other) for key in passages.keys_of_owner(tx, id_in(address))]
    return bool(find(tx, Scope(now=scope.now), among=keys))


def rivals_of(tx: Transaction, keys: Collection[int]) -> list[str]:
    """Return the addresses of both records in every conflict that involves one of these passages."""
    near = {row[side] for row in verdicts.touching(tx, keys) for side in ("key", "later_key")}
    pairs = find(tx, Scope(now=times.now()), among=near) if near else []
    return [
        address
        for pair in pairs
        if pair.newer.key in keys or pair.older.key in keys
        for address in pair.addresses
    ]


def find(tx: Transaction, scope: Scope, among: Collection[int] | None = None) -> list[Pair]:
    """Return the pairs of current memories and facts that may conflict, newest first.

    Turns are left out, since they only record what was said in a conversation.
    """
    unsettled = verdicts.unsettled(tx, scope.moment, among)
    current = passages.entries(tx, {key for keys in unsettled for key in keys}, filters.where(scope))
    by_key = {entry.key: entry for entry in current if entry.kind in _CONFLICT_KINDS}
    pairs = (
        Pair(by_key[later], by_key[key]) for later, key in unsettled if later in by_key and key in by_key
    )
    return list({pair.addresses: pair for pair in pairs}.values())
