"""The job that judges new statements against older ones, and how a caller hears of and settles a verdict."""

from collections.abc import Callable, Collection, Sequence
from difflib import SequenceMatcher
from itertools import chain
from typing import TYPE_CHECKING, Any

from memex.curation.candidates import Finder, Pair
from memex.domain import times
from memex.domain.errors import ModelUnavailableError, ProviderError
from memex.domain.names import may_end
from memex.domain.records import Progress, Replacement
from memex.domain.scope import Scope
from memex.graph import edits
from memex.graph.derivation import rederive
from memex.graph.descriptions import replacement
from memex.language import changes
from memex.language.changes import Verdict
from memex.models.embedder import Embedder
from memex.models.kb_models import KbModels
from memex.storage import filters, verdicts
from memex.storage.database import Database, Row, Transaction
from memex.storage.graph import claims
from memex.storage.records import links, passages
from memex.storage.search import vectors

if TYPE_CHECKING:
    from memex.storage.indexes.similarity import Comparer

# Where the graph's rules found a change too, it is sure at this chance, and possible unless ruled out.
SURE_WITH_THE_GRAPH = 0.7
# Between two statements that share so much of their wording, even this chance breaks a tie in search.
MIN_SAME_WORDING, MIN_UNCLEAR = 0.5, 0.03


def judge(
    db: Database,
    models: KbModels,
    index: Callable[[], "Comparer"],
    payload: dict[str, Any],
    progress: Progress,
) -> dict[str, Any]:
    """Compare some passages with their neighbours, and store the verdicts. No lock is held meanwhile."""
    embedder = _embedder(db, models)
    with db.read() as tx:
        pairs, by_graph = _find(tx, Finder(tx, index(), embedder), payload)
    if not pairs:
        return {"compared": 0, "verdicts": 0}
    found = changes.compare_all(
        models.judge(progress), [pair.texts for pair in pairs], [pair.odds for pair in pairs]
    )
    # Each two passages get one verdict: that on the statements which are likeliest to differ.
    judged = sorted(
        ((pair, verdict) for pair, verdict in zip(pairs, found, strict=True) if verdict),
        key=lambda item: item[1].replaces,
    )
    best = {(pair.earlier.key, pair.later.key): (pair, verdict) for pair, verdict in judged}
    outcomes = [
        (pair, verdict, outcome)
        for keys, (pair, verdict) in sorted(best.items(), key=lambda item: (item[1][0].at, item[0]))
        if (outcome := _outcome(pair, verdict, keys in by_graph))
    ]
    if outcomes:
        with db.write() as tx:
            _store_all(tx, outcomes)
    return {"compared": len(pairs), "verdicts": len(outcomes)}


def _embedder(db: Database, models: KbModels) -> Embedder | None:
    """Return the model whose vectors are stored, for its scale of cosines. Without it, words find pairs."""
    with db.read() as tx:
        model = vectors.models(tx).answering
        is_in_use = vectors.exist(tx, model)
    try:
        return models.load(model) if is_in_use else None
    except (ModelUnavailableError, ProviderError):
        return None


def _find(
    tx: Transaction, finder: Finder, payload: dict[str, Any]
) -> tuple[list[Pair], set[tuple[int, int]]]:
    """Return the pairs that have no verdict yet, and the keys of those on which the graph has given one."""
    again, known = dict(payload["again"]), verdicts.touching(tx, payload["keys"])
    by_graph = {(row["key"], row["later_key"]) for row in known if row["judge"] == verdicts.GRAPH}
    judged = {(row["key"], row["later_key"], row["at"]) for row in known if row["judge"] != verdicts.GRAPH}
    required = [*by_graph, *payload.get("pairs", ())]
    pairs = [
        pair
        for new in passages.entries(tx, payload["keys"], filters.where(Scope(now=times.now()), any_time=True))
        for pair in finder.pairs(
            new, again.get(new.key), [min(keys) for keys in required if max(keys) == new.key]
        )
        if (pair.earlier.key, pair.later.key, pair.at) not in judged
    ]
    reconciled = links.reconciled_pairs(tx, {pair.later.owner_id for pair in pairs}) if pairs else set()
    open_pairs = [pair for pair in pairs if {pair.earlier.owner_id, pair.later.owner_id} not in reconciled]
    return open_pairs, by_graph


def _outcome(pair: Pair, verdict: Verdict, is_by_graph: bool) -> str | None:
    """Return what to store, if anything. Most pairs simply both hold, which needs no record."""
    if verdict.outcome == "replaces" and pair.is_simultaneous:
        return verdicts.CONFLICTS
    if is_by_graph and verdict.replaces < changes.RULED_OUT:
        return verdicts.HOLDS
    if verdict.outcome == "replaces" or is_by_graph:
        sure = SURE_WITH_THE_GRAPH if is_by_graph else changes.SURE
        return verdicts.REPLACES if verdict.replaces >= sure else verdicts.MAY_REPLACE
    if pair.is_simultaneous or verdict.outcome == "restates" or pair.earlier.kind == "message":
        return None
    sameness = SequenceMatcher(a=pair.statement.split(), b=pair.later_statement.split()).ratio()
    return verdicts.UNCLEAR if verdict.replaces >= MIN_UNCLEAR and sameness >= MIN_SAME_WORDING else None


def _store_all(tx: Transaction, outcomes: Sequence[tuple[Pair, Verdict, str]]) -> None:
    """Store verdicts, and let the graph follow them.

    Those that overrule its rules go first and together, so that a subject's history is replayed once for all.
    """
    for overrules in (True, False):
        batch = [found for found in outcomes if (found[2] in verdicts.OVERRULING) == overrules]
        for pair, verdict, outcome in batch:
            _store(tx, pair, verdict, outcome)
        if batch:
            edits.follow_verdicts(tx, {pair.later.key for pair, _, _ in batch})
        if batch and overrules:
            keys = {entry.key for pair, _, _ in batch for entry in (pair.earlier, pair.later)}
            rederive(tx, claims.of_passages(tx, keys))


def _store(tx: Transaction, pair: Pair, verdict: Verdict, outcome: str) -> None:
    """Store a verdict, and end what it replaces. Either side may have been forgotten or moved meanwhile."""
    both = {entry.key: entry for entry in passages.entries(tx, [pair.earlier.key, pair.later.key])}
    earlier, later = both.get(pair.earlier.key), both.get(pair.later.key)
    if not (earlier and later and may_end(later.folder, earlier.folder)):
        return
    if {earlier.owner_id, later.owner_id} in links.reconciled_pairs(tx, [later.owner_id]):
        return
    until = verdicts.expiry_of(tx, later.key)
    if outcome == verdicts.REPLACES and until is None:
        edits.end_by_verdict(tx, earlier, pair.statement, later, pair.at)
    row: Row = {"key": earlier.key, "later_key": later.key, "judge": verdicts.MODEL}
    confidence = verdict.confidence if outcome == verdicts.HOLDS else verdict.replaces
    row |= {"at": pair.at, "until": until, "outcome": outcome, "confidence": round(confidence, 3)}
    row |= {"statement": pair.statement, "later_statement": pair.later_statement}
    verdicts.add(tx, [row | {"whole": pair.is_whole and not _keeps_a_relation(tx, earlier.key)}])


def _keeps_a_relation(tx: Transaction, key: int) -> bool:
    """True for a sentence that gives several relations, of which one still holds."""
    stated = [row for row in claims.endings(tx, [key]) if row["predicate"] not in edits.OF_A_DECISION]
    return len({row["object_id"] for row in stated}) > 1 and not all(row["ended_by"] for row in stated)


def around(tx: Transaction, keys: Collection[int]) -> list[Replacement]:
    """Return what newly written passages replace or may replace, and what replaces them."""
    now = times.now()
    return _described(
        tx, [*chain(*verdicts.changes_by(tx, keys, now).values(), *verdicts.changes(tx, keys, now).values())]
    )


def latest(tx: Transaction, scope: Scope, limit: int, offset: int) -> list[Replacement]:
    """Return the changes to the records in a scope, the newest first."""
    keys = verdicts.latest_changed(tx, filters.where(scope), scope.moment, limit, offset)
    found = verdicts.changes(tx, keys, scope.moment)
    return [replacement(next(own for own in found[key] if own.has_successor)) for key in keys]


def _described(tx: Transaction, found: Sequence[verdicts.Change]) -> list[Replacement]:
    current = passages.owners(tx, filters.current(times.now()), [change.key for change in found])
    weightiest = {
        (change.address, change.later_address): change
        for change in reversed(found)
        if change.has_successor and change.key in current
    }
    return [
        replacement(change) for change in sorted(weightiest.values(), key=lambda change: -change.confidence)
    ]
