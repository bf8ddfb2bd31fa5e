"""Stored records that cannot both be true, and the `contradicts` links between them."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from memex.domain import times
from memex.domain.names import are_nested, fact_address, id_in
from memex.domain.scope import Scope
from memex.domain.vocabulary import Actor
from memex.review.clauses import Clause, clauses_of
from memex.review.comparing import are_at_odds
from memex.storage import audit, claims, filters, passages, reviews, statements
from memex.storage.database import Database, Transaction
from memex.storage.passages import Entry

# A statement is compared with this many later ones of the same subject and verb, which keeps the work linear.
_NEIGHBOURS = 8
_MOST_RIVALS = 3


class Pair(NamedTuple):
    newer: Entry
    older: Entry

    @property
    def addresses(self) -> tuple[str, str]:
        return self.newer.address, self.older.address


def link_all(db: Database, actor: Actor, dry_run: bool, merged: Collection[str] = ()) -> int:
    """Link the current records that contradict each other, and unlink those that no longer do.

    Returns how many pairs are new. `merged` are the addresses that a dry run has only seemed to merge away.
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
    """Both ways, and on the review list. Returns those that were still there to link."""
    there = statements.begun(tx, {entry.key for pair in pairs for entry in pair}, times.now())
    linked = [pair for pair in pairs if there.issuperset(entry.key for entry in pair)]
    for pair in linked:
        statements.link(tx, *pair.addresses)
        if not is_listed(tx, pair):
            reviews.ask(tx, reviews.CONTRADICTION, *pair.addresses)
    return linked


def is_listed(tx: Transaction, pair: Pair) -> bool:
    """Whether the records, or the relations that they state, already wait for review."""
    ours, theirs = (
        {entry.address, *(fact_address(row["relation_id"]) for row in claims.endings(tx, [entry.key]))}
        for entry in pair
    )
    return any(theirs.intersection(others) for others in reviews.conflicts_of(tx, ours).values())


def still_clash(tx: Transaction, one: str, other: str, scope: Scope) -> bool:
    """Either may have been revised or ended since the two were linked."""
    keys = [key for address in (one, other) for key in passages.keys_of_owner(tx, id_in(address))]
    entries = passages.entries(tx, keys, filters.where(Scope(now=scope.now)))
    pair = between(*entries) if len(entries) == 2 else None
    return bool(pair and list(_standing(tx, [pair], scope.now)))


def find(tx: Transaction, scope: Scope, latest: int | None = None) -> list[Pair]:
    """Among the short memories and facts, or the `latest` of them. Newest first."""
    by_topic: dict[tuple[str, ...], deque[tuple[Entry, Clause]]] = defaultdict(
        lambda: deque(maxlen=_NEIGHBOURS)
    )
    by_words: dict[tuple[bool | str, ...], tuple[Entry, Clause]] = {}
    found: dict[tuple[int, int], Pair] = {}
    for entry in statements.short(tx, filters.where(scope), latest):
        for clause in (each for each in clauses_of(entry.text) if each.subject and not each.hedged):
            terms = tuple(token.term for token in clause.tokens)
            opposite = by_words.get((not clause.negated, *terms))
            later = (*filter(None, [opposite]), *reversed(by_topic[clause.topic]))
            rivals = (
                other for other, said in later if could_clash(entry, other, ()) and are_at_odds(clause, said)
            )
            found |= {(other.key, entry.key): Pair(other, entry) for other in islice(rivals, _MOST_RIVALS)}
            by_words.setdefault((clause.negated, *terms), (entry, clause))
            by_topic[clause.topic].append((entry, clause))
    return list(_standing(tx, found.values(), scope.moment))


def between(one: Entry, other: Entry) -> Pair | None:
    """The pair, if `find` would give it."""
    if not statements.is_short(one) or not statements.is_short(other) or not could_clash(one, other, ()):
        return None
    if any(are_at_odds(ours, theirs) for ours in clauses_of(one.text) for theirs in clauses_of(other.text)):
        return Pair(*sorted((one, other), key=lambda entry: (entry.at, entry.key), reverse=True))
    return None


def could_clash(one: Entry, other: Entry, reconciled: Collection[frozenset[str]]) -> bool:
    owners = frozenset((one.owner_id, other.owner_id))
    return len(owners) == 2 and owners not in reconciled and are_nested(one.folder, other.folder)


def _standing(tx: Transaction, pairs: Iterable[Pair], moment: int) -> Iterator[Pair]:
    """Without those of which the graph has ended a side, or that a person let stand."""
    pairs = list(pairs)
    entries = {entry for pair in pairs for entry in pair}
    ended = statements.outdated(tx, [entry.key for entry in entries], moment, wholly=False)
    reconciled = statements.reconciled(tx, [entry.owner_id for entry in entries])
    for pair in pairs:
        if ended.isdisjoint(entry.key for entry in pair) and could_clash(*pair, reconciled):
            yield pair
