"""Verdicts: what a later passage means for an earlier one. Every reader gets its answer here.

Hooks load this module, so it imports little.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from memex.domain import categories
from memex.domain.hooks import AGENT_SPEAKERS
from memex.domain.names import fact_address, source_address
from memex.storage.database import Condition, Row, Transaction, moment_for

JOB_KIND = "judge"
MODEL, GRAPH, CALLER = "model", "graph", "caller"
# `conflicts` is for two statements of the same time. `holds` is stored only where it overrules the graph.
REPLACES, MAY_REPLACE, CONFLICTS, HOLDS = "replaces", "may replace", "conflicts", "holds"
# Probably no change. It marks nothing, and only decides between nearly equal matches.
UNCLEAR = "unclear"
# Goes before the outcome of a verdict that someone has denied, which is kept so that this can be undone.
DENIED = "denied: "
IS_DENIED = f"(substr(outcome, 1, {len(DENIED)}) = '{DENIED}')"
_BETWEEN = (
    f"judge <> '{GRAPH}'"
    " AND ((key IN :keys AND later_key IN :others) OR (key IN :others AND later_key IN :keys))"
)
# With these, the graph's rules may not end the earlier passage's relations.
OVERRULING = (HOLDS, MAY_REPLACE)

# Memories, facts and people's turns make statements. Documents, tool output and agents' turns only describe.
JUDGED = Condition(
    "e.kind IN ('episode', 'fact', 'message') AND (e.category IS NULL OR e.category IN :stating)"
    " AND NOT lower(COALESCE(e.speaker, '')) IN :agents",
    {"stating": (*categories.STATEMENTS, categories.REQUEST, categories.CHAT), "agents": AGENT_SPEAKERS},
)
# So many possible changes in a row are followed. Outdated links between them do not count.
MAX_POSSIBLE_CHANGES = 4
_PASSAGES_A_JOB = 128
_IN_FORCE = (
    f"v.at <= {moment_for('v.at', 'now')} AND (v.until IS NULL OR v.until > {moment_for('v.until', 'now')})"
)
_CHANGES = f"v.outcome IN ('{REPLACES}', '{MAY_REPLACE}') AND {_IN_FORCE}"
IS_SURE = f"v.outcome = '{REPLACES}' AND v.challenges = 0"
_SELECT = (
    "SELECT v.key, v.later_key, v.judge, v.at, v.confidence, v.whole, v.challenges, v.predicate,"
    f" CASE WHEN {IS_SURE} THEN 1 ELSE 0 END, COALESCE(v.statement, p.text),"
    " COALESCE(v.later_statement, l.text), r.source_id, p.fact_id, lr.source_id, l.fact_id FROM {0}"
    " CROSS JOIN passages p ON p.key = v.key CROSS JOIN passages l ON l.key = v.later_key"
    " LEFT JOIN revisions r ON r.id = p.revision_id LEFT JOIN revisions lr ON lr.id = l.revision_id"
    f" WHERE {_CHANGES}"
)


class Change(NamedTuple):
    """A later passage replaces some of an earlier one, or may. One that `challenges` it has lower trust."""

    key: int
    later_key: int
    judge: str
    at: int
    confidence: float
    whole: int
    challenges: int
    predicate: str | None
    is_sure: int
    statement: str
    later_statement: str
    address: str
    later_address: str

    @property
    def outdates(self) -> bool:
        return bool(self.is_sure and self.whole)

    @property
    def has_successor(self) -> bool:
        """False for a relation that someone ended without saying what took its place."""
        return self.later_key != self.key


Changes = Mapping[int, Sequence[Change]]
"""By the earlier passage, the weightiest first."""


def is_outdated(key: str) -> str:
    """Return SQL, which takes `:now`, for whether all that the passage with this key says was replaced."""
    outdates = f"v.whole = 1 AND {IS_SURE} AND {_IN_FORCE}"
    return f"EXISTS (SELECT 1 FROM verdicts v WHERE v.key = {key} AND {outdates})"


def is_changed(key: str) -> str:
    """Return the like for whether any of it was, or may have been, by a passage of no lower trust."""
    return f"EXISTS (SELECT 1 FROM verdicts v WHERE v.key = {key} AND v.challenges = 0 AND {_CHANGES})"


def fact_is_outdated(fact_id: str) -> str:
    """Return the like for a fact."""
    return f"EXISTS (SELECT 1 FROM passages fp WHERE fp.fact_id = {fact_id} AND {is_outdated('fp.key')})"


def outdated_facts(tx: Transaction, fact_ids: Collection[str], moment: int) -> set[str]:
    sql = f"SELECT f.id FROM facts f WHERE f.id IN :ids AND {fact_is_outdated('f.id')}"
    return set(tx.column(sql, ids=fact_ids, now=moment)) if fact_ids else set()


def changes(tx: Transaction, keys: Collection[int], moment: int) -> Changes:
    """Return what has changed these passages as of a moment."""
    return _changes(tx, _SELECT.format("verdicts v") + " AND v.key IN :keys", keys=keys, now=moment)


def changes_by(tx: Transaction, later_keys: Collection[int], moment: int) -> Changes:
    """Return what these passages change."""
    sql = _SELECT.format("verdicts v") + " AND v.later_key IN :keys AND v.later_key <> v.key"
    return _changes(tx, sql, keys=later_keys, now=moment)


def unclear(tx: Transaction, keys: Collection[int], moment: int) -> list[tuple[int, int]]:
    """Return the earlier and the later key of the unclear pairs among these passages."""
    return tx.tuples(  # Without the "+ 0", SQLite would look up every pair of the keys.
        "SELECT v.key, v.later_key FROM verdicts v WHERE v.key IN :keys AND v.later_key + 0 IN :keys"
        f" AND v.outcome = '{UNCLEAR}' AND v.challenges = 0 AND {_IN_FORCE}",
        keys=keys,
        now=moment,
    )


def latest_changed(tx: Transaction, where: Condition, moment: int, limit: int, offset: int) -> list[int]:
    return tx.column(
        "SELECT v.key FROM verdicts v CROSS JOIN entries e ON e.key = v.key"
        f" WHERE {_CHANGES} AND v.later_key <> v.key AND {where.sql}"
        " GROUP BY v.key ORDER BY max(v.at) DESC, v.key DESC LIMIT :limit OFFSET :offset",
        **{**where.parameters, "now": moment, "limit": limit, "offset": offset},
    )


def changed_owners(tx: Transaction, moment: int) -> list[tuple[str, str]]:
    """Return the id of each record that was changed, with that of the record that changed it."""
    return tx.tuples(
        "SELECT DISTINCT e.owner_id, l.owner_id FROM verdicts v CROSS JOIN entries e ON e.key = v.key"
        f" CROSS JOIN entries l ON l.key = v.later_key WHERE {_CHANGES} AND v.later_key <> v.key",
        now=moment,
    )


def in_conflict_with(tx: Transaction, key: int) -> set[int]:
    """Return the passages of the same time that cannot be true with this one."""
    sql = "SELECT v.{1} FROM verdicts v WHERE v.{0} = :key AND v.outcome = :conflicts"
    sides = (sql.format("key", "later_key"), sql.format("later_key", "key"))
    return set(tx.column(" UNION ".join(sides), key=key, conflicts=CONFLICTS))


def overruling_pairs(tx: Transaction, keys: Collection[int]) -> set[frozenset[int]]:
    """Return the pairs with one of these passages in which the judge has overruled the graph."""
    return {
        frozenset((row["key"], row["later_key"]))
        for row in touching(tx, keys)
        if row["outcome"] in OVERRULING
    }


def chains(tx: Transaction, keys: Collection[int], moment: int) -> Changes:
    """Return what has changed these passages, what has changed that in turn, and so on."""
    sql = (
        "WITH RECURSIVE chain (key) AS (SELECT DISTINCT key FROM verdicts WHERE key IN :keys UNION"
        f" SELECT v.later_key FROM chain c CROSS JOIN verdicts v ON v.key = c.key WHERE {_CHANGES}) "
    )
    return _changes(
        tx, sql + _SELECT.format("chain c CROSS JOIN verdicts v ON v.key = c.key"), keys=keys, now=moment
    )


class LastWords:
    """Finds the change at the end of the chain from a passage, passing over successors that are outdated."""

    def __init__(self, found: Changes) -> None:
        self._found, self._known = found, dict[int, Change | None]()

    def __call__(self, key: int) -> Change | None:
        walked, last = dict[int, None](), None
        while key not in walked and key not in self._known:
            change = next((own for own in self._found.get(key, ()) if own.has_successor), None)
            if change is None or (last and not change.outdates):
                break
            walked[key], last, key = None, change, change.later_key
        else:
            is_passed_over = not last or any(change.outdates for change in self._found.get(key, ()))
            last = (self._known.get(key) if is_passed_over else None) or last
        self._known |= dict.fromkeys(walked, last)
        return last

    def successors(self, key: int) -> list[int]:
        """Return the passages that go before this one, each of which may have changed the one before it."""
        found = [key]
        while (
            len(found) <= MAX_POSSIBLE_CHANGES and (last := self(found[-1])) and last.later_key not in found
        ):
            if len(found) > 1 and self._found[found[-1]][0].challenges:
                break
            found.append(last.later_key)
        return found[1:]


def _changes(tx: Transaction, sql: str, **parameters: object) -> Changes:
    found: dict[int, dict[int, Change]] = {}
    rows = [
        Change._make([*row[:-4], _address(*row[-4:-2]), _address(*row[-2:])])
        for row in tx.tuples(sql, **parameters)
    ]
    # Of two verdicts on one pair, the graph's knows best which part of a passage has ended.
    rows.sort(
        key=lambda row: (
            row.outdates,
            row.is_sure,
            not row.challenges,
            row.at,
            row.judge == GRAPH,
            row.later_key,
        )
    )
    for change in reversed(rows):
        on_passage = found.setdefault(change.key, {})
        first = on_passage.setdefault(change.later_key, change)
        if first.judge == GRAPH != change.judge:  # Only the model's has the very sentences.
            on_passage[change.later_key] = first._replace(
                statement=change.statement, later_statement=change.later_statement
            )
    return {key: list(own.values()) for key, own in found.items()}


def _address(source_id: str | None, fact_id: str) -> str:
    return source_address(source_id) if source_id else fact_address(fact_id)


def enqueue(
    tx: Transaction,
    keys: Sequence[int],
    source: str,
    after: Sequence[str] = (),
    said_again: Mapping[int, int] = {},
) -> list[str]:
    """Queue those of these passages that make statements. `said_again` has the times of any repeats."""
    from memex.storage.operations import jobs

    sql = f"SELECT e.key FROM entries e WHERE e.key IN :keys AND {JUDGED.sql} ORDER BY e.key"
    keys, job_ids = tx.column(sql, keys=keys, **JUDGED.parameters) if keys else [], []
    for start in range(0, len(keys), _PASSAGES_A_JOB):
        part = keys[start : start + _PASSAGES_A_JOB]
        payload = {"keys": part, "again": [(key, said_again[key]) for key in part if key in said_again]}
        job_ids.append(jobs.enqueue(tx, JOB_KIND, source, payload, after))
    return job_ids


def expiry_of(tx: Transaction, key: int) -> int | None:
    """Return when a passage stops holding by its own account. What it replaced then holds again."""
    sql = "SELECT COALESCE(e.expires_at, f.valid_to) FROM entries e LEFT JOIN facts f ON f.id = e.fact_id"
    moment: int | None = tx.value(f"{sql} WHERE e.key = :key", key=key)
    return moment


def enqueue_pairs(tx: Transaction, pairs: Collection[tuple[int, int]], source: str) -> None:
    """Queue pairs of passages that were met side by side, and that the search for pairs may have missed."""
    from memex.storage.operations import jobs

    keys = {key for pair in pairs for key in pair}
    sql = f"SELECT e.key FROM entries e WHERE e.key IN :keys AND {JUDGED.sql}"
    stating = set(tx.column(sql, keys=keys, **JUDGED.parameters))
    known = [{row["key"], row["later_key"]} for row in touching(tx, keys)]
    new = sorted(pair for pair in pairs if stating.issuperset(pair) and set(pair) not in known)
    if new and not jobs.unfinished(tx, JOB_KIND, 1):  # Else they may be waiting already.
        jobs.enqueue(tx, JOB_KIND, source, {"keys": sorted(set(map(max, new))), "again": [], "pairs": new})


def add(tx: Transaction, rows: Sequence[Row]) -> None:
    blank = {"until": None, "challenges": 0, "predicate": None, "statement": None, "later_statement": None}
    tx.insert("verdicts", [blank | row for row in rows], "DO NOTHING")


def replace_graphs(tx: Transaction, keys: Collection[int], rows: Sequence[Row]) -> None:
    """Store the graph's verdicts on these passages, in place of those that it gave before."""
    tx.run("DELETE FROM verdicts WHERE key IN :keys AND judge = :judge", keys=keys, judge=GRAPH)
    add(tx, [row | {"judge": GRAPH, "outcome": REPLACES, "confidence": 1.0} for row in rows])


def touching(tx: Transaction, keys: Collection[int]) -> list[Row]:
    """Return every verdict with one of these passages on either side, and the folders of both sides."""
    return tx.rows(
        "SELECT v.key, v.later_key, v.judge, v.at, v.until, v.outcome, e.folder, l.folder AS later_folder"
        " FROM (SELECT * FROM verdicts WHERE key IN :keys"
        " UNION SELECT * FROM verdicts WHERE later_key IN :keys) AS v"
        " CROSS JOIN entries e ON e.key = v.key CROSS JOIN entries l ON l.key = v.later_key",
        keys=keys,
    )


def said_again(tx: Transaction, keys: Collection[int], moment: int) -> None:
    """End what the model found against these passages, since they have just been stated anew."""
    tx.run(
        "UPDATE verdicts SET until = :now WHERE key IN :keys AND judge <> :graph"
        f" AND at < {moment_for('at', 'now')} AND (until IS NULL OR until > :now)",
        keys=keys,
        graph=GRAPH,
        now=moment,
    )


def follow_owners(tx: Transaction, keys: Collection[int]) -> None:
    """Bring verdicts up to date after the owners of these passages were revised, or given another trust."""
    tx.run(
        "DELETE FROM verdicts WHERE judge <> :graph AND later_key IN (SELECT key FROM entries"
        " WHERE key IN :keys AND revision_id <> latest_revision_id)",
        keys=keys,
        graph=GRAPH,
    )
    trust = "(SELECT e.trust FROM entries e WHERE e.key = verdicts.{})"
    for side in ("key", "later_key"):  # Joined by OR, they would have every verdict read.
        tx.run(
            f"UPDATE verdicts SET challenges = CASE WHEN {trust.format('later_key')} < {trust.format('key')}"
            f" THEN 1 ELSE 0 END WHERE judge = :model AND {side} IN :keys",
            keys=keys,
            model=MODEL,
        )


def confirm(tx: Transaction, change: Change) -> None:
    tx.run(
        "UPDATE verdicts SET judge = :caller, outcome = :replaces, confidence = 1, challenges = 0"
        " WHERE key = :key AND later_key = :later AND judge = :model",
        key=change.key,
        later=change.later_key,
        caller=CALLER,
        model=MODEL,
        replaces=REPLACES,
    )


def continue_chain(tx: Transaction, keys: Collection[int], later_key: int, at: int) -> None:
    """Lead on to `later_key` from those of these superseded passages that had changed another."""
    sql = "SELECT DISTINCT later_key FROM verdicts o WHERE later_key IN :keys AND later_key <> key"
    sql += f" AND outcome IN :changing AND NOT {is_outdated('o.later_key')}"
    ends = tx.column(sql, keys=keys, changing=(REPLACES, MAY_REPLACE), now=at)
    row: Row = {"later_key": later_key, "judge": CALLER, "at": at, "outcome": REPLACES, "confidence": 1.0}
    add(tx, [row | {"key": key, "whole": True} for key in ends])


def remove(tx: Transaction, keys: Collection[int], others: Collection[int]) -> None:
    """Delete the verdicts between two sets of passages, either way round. The graph keeps its own."""
    tx.run(f"DELETE FROM verdicts WHERE {_BETWEEN}", keys=keys, others=others)


def remove_across_scopes(tx: Transaction, keys: Collection[int]) -> list[int]:
    """Delete the verdicts between these passages and those of other scopes, and return the later keys."""
    scope = "(SELECT COALESCE(p.scope, '') FROM passages p WHERE p.key = verdicts.{})"
    return tx.column(
        "DELETE FROM verdicts WHERE (key IN :keys OR later_key IN :keys)"
        f" AND {scope.format('key')} <> {scope.format('later_key')} RETURNING later_key",
        keys=keys,
    )


def unsettled(tx: Transaction, moment: int, among: Collection[int] | None = None) -> list[tuple[int, int]]:
    """Return the later and the earlier key of each pair that only a person or an agent can settle."""
    within = "" if among is None else " AND v.key IN :keys AND v.later_key IN :keys"
    return tx.tuples(
        "SELECT later_key, key FROM (SELECT DISTINCT v.later_key, v.key FROM verdicts v"
        f" WHERE v.outcome IN :clashing AND NOT ({IS_SURE}) AND {_IN_FORCE}{within}) AS pair"
        f" WHERE NOT {is_outdated('pair.key')} AND NOT {is_outdated('pair.later_key')} AND NOT EXISTS"
        f" (SELECT 1 FROM verdicts v WHERE v.key = pair.key AND v.later_key = pair.later_key AND {IS_SURE})"
        " ORDER BY later_key DESC, key DESC",
        clashing=(REPLACES, MAY_REPLACE, CONFLICTS),
        keys=among,
        now=moment,
    )


def waiting(tx: Transaction, where: Condition, moment: int, limit: int) -> list[Row]:
    """Return the latest unsettled verdicts on current memories and facts that meet the condition."""
    sure = f"SELECT 1 FROM verdicts v WHERE v.key = e.key AND v.later_key = l.key AND {IS_SURE}"
    return tx.rows(
        "SELECT v.key, v.later_key, v.outcome, v.challenges, v.statement, v.later_statement FROM verdicts v"
        " CROSS JOIN entries e ON e.key = v.key CROSS JOIN entries l ON l.key = v.later_key"
        f" WHERE v.outcome IN :clashing AND NOT ({IS_SURE}) AND {_IN_FORCE} AND v.later_key <> v.key"
        f" AND e.kind IN ('episode', 'fact') AND {where.sql} AND l.ended_at IS NULL AND l.archived_at IS NULL"
        f" AND NOT {is_outdated('e.key')} AND NOT {is_outdated('l.key')} AND NOT EXISTS ({sure})"
        " ORDER BY v.later_key DESC, v.key DESC LIMIT :limit",
        **{**where.parameters, "clashing": (REPLACES, MAY_REPLACE, CONFLICTS), "now": moment, "limit": limit},
    )


def deny(tx: Transaction, keys: Collection[int], others: Collection[int]) -> None:
    """Set aside the verdicts between two sets of passages, so that no reader heeds them."""
    sql = f"UPDATE verdicts SET outcome = '{DENIED}' || outcome WHERE {_BETWEEN} AND NOT {IS_DENIED}"
    tx.run(sql, keys=keys, others=others)


def undeny(tx: Transaction, keys: Collection[int], others: Collection[int]) -> None:
    sql = f"UPDATE verdicts SET outcome = substr(outcome, {len(DENIED) + 1}) WHERE {_BETWEEN} AND {IS_DENIED}"
    tx.run(sql, keys=keys, others=others)


def reopen(tx: Transaction, keys: Collection[int], others: Collection[int]) -> bool:
    """Undo the denial or confirmation of verdicts between two sets of passages. True if one was confirmed.

    The judge is not asked again, since among other neighbours it might be sure of what it had only doubted.
    """
    pair = {"keys": keys, "others": others}
    undeny(tx, keys, others)
    doubted = f"judge = '{MODEL}', outcome = '{MAY_REPLACE}', confidence = 0.5"
    # Those without a statement only lead a chain on.
    tx.run(f"DELETE FROM verdicts WHERE {_BETWEEN} AND judge = '{CALLER}' AND statement IS NULL", **pair)
    return bool(tx.run(f"UPDATE verdicts SET {doubted} WHERE {_BETWEEN} AND judge = '{CALLER}'", **pair))
