"""What a reader may see, as SQL conditions on the `entries` view, called `e`.

Nothing marks a page stale. That is read off the cited records, with SQL that takes `:now`, so no write can
forget to mark it, and undoing a change makes the page fresh again. Hooks load this module: keep it light.
"""

from collections.abc import Sequence
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING, Any

from memex.domain import categories, times
from memex.domain.names import PROJECTS, RULE_SCHEME, SHARED, is_in_a_project, share_a_project
from memex.storage import verdicts
from memex.storage.database import Condition, Transaction, moment_for
from memex.storage.verdicts import fact_is_outdated, is_outdated

if TYPE_CHECKING:
    from memex.domain.scope import Scope

FEW = 1000
EVERYTHING = Condition("1 = 1", {})
IN_NO_SCOPE = Condition("e.scope IS NULL", {})
SEARCHED = Condition("NOT COALESCE(e.category, '') IN :unsearched", {"unsearched": categories.UNSEARCHED})
# Of a source called `o`. An agent can give a source any uri, but no category.
IS_IMPORTED_RULE = (
    f"o.category = '{categories.PREFERENCE}' AND substr(o.uri, 1, {len(RULE_SCHEME)}) = '{RULE_SCHEME}'"
)
_BEGUN = f"(e.began_at IS NULL OR e.began_at <= {moment_for('e.began_at', 'moment')})"
_NOT_ENDED = f"(e.ended_at IS NULL OR e.ended_at > {moment_for('e.ended_at', 'moment')})"
# An edited document that keeps its own date overlaps the revision before it, which holds until the edit.
_NO_EARLIER_REVISION_HOLDS = (
    "(COALESCE(e.number, 1) = 1 OR NOT EXISTS (SELECT 1 FROM revisions o WHERE o.source_id = e.source_id"
    f" AND o.number < e.number AND o.at <= {moment_for('o.at', 'moment')}"
    f" AND o.ended_at > {moment_for('o.ended_at', 'moment')}))"
)
_CHANGED_FILE = "SELECT sf.source_id FROM source_files sf WHERE sf.path IN :file"
_OF_REVISIONS = "SELECT p.key FROM revisions r CROSS JOIN passages p ON p.revision_id = r.id WHERE "
_OF_FACTS = "SELECT p.key FROM facts f CROSS JOIN passages p ON p.fact_id = f.id WHERE "
_OF_ALL_FACTS = "SELECT key FROM passages WHERE fact_id IS NOT NULL"
_OF_CITING_FACTS = (
    "SELECT p.key FROM sources s CROSS JOIN evidence v ON v.source_id = s.id"
    " CROSS JOIN passages p ON p.fact_id = v.fact_id WHERE "
)
_OF_SOURCES = (
    "SELECT p.key FROM sources s CROSS JOIN revisions r ON r.source_id = s.id"
    " CROSS JOIN passages p ON p.revision_id = r.id WHERE "
)


def in_folders(column: str, folders: Sequence[str]) -> Condition:
    """Match these folders and all beneath them. The root matches only what is in no folder."""
    if not folders:
        return EVERYTHING
    # '0' follows '/', so the range holds just the paths that go on with a slash; LIKE would ignore case.
    tests = [
        f"{column} = :folder{n} OR ({column} > :folder{n} || '/' AND {column} < :folder{n} || '0')"
        if folder
        else f"{column} = ''"
        for n, folder in enumerate(folders)
    ]
    return Condition(f"({' OR '.join(tests)})", {f"folder{n}": folder for n, folder in enumerate(folders)})


def of_one_project(folder: str) -> Condition:
    """Match what lies in, above or beneath a folder, without leaving its project or entering one."""
    segments = folder.split("/")
    above = ["/".join(segments[:length]) for length in range(len(segments) + 1)]
    above = [other for other in above if share_a_project(folder, other)]
    beneath = in_folders("e.folder", [folder]) if folder else EVERYTHING
    in_a_project = f"(e.folder > '{PROJECTS}/' AND e.folder < '{PROJECTS}0')"
    side = in_a_project if is_in_a_project(folder) else f"NOT {in_a_project}"
    return _condition(f"(e.folder IN :above OR {beneath.sql}) AND {side}", above=above, **beneath.parameters)


def in_vaults(vault_ids: Sequence[str]) -> Condition:
    return _condition("e.vault_id IN :vaults", f"{_OF_SOURCES}s.vault_id IN :vaults", vaults=vault_ids)


def dated(start: int, end: int) -> Condition:
    """Match what is dated from `start` up to, but not including, `end`."""
    return _when(period_start=(">=", start), period_end=("<", end))


def by_name(scope: "Scope", any_time: bool = False) -> dict[str, Condition]:
    """Return the conditions of a scope, under the names that an explanation gives them.

    `any_time` leaves out those that choose the current revision, a version or a moment.
    """
    conditions = _visible(scope.moment, scope.open_vaults, scope.checked_out)
    conditions |= {} if any_time else _time_conditions(scope)
    if (scope.searched_only or scope.files or scope.branches) and not scope.categories:
        conditions["narration"] = SEARCHED
    if scope.unscoped_only:
        conditions["scope"] = IN_NO_SCOPE
    conditions |= _turn_conditions(scope)
    if scope.folders:
        conditions["folder"] = _in_folders(scope.folders)
    if scope.tags:
        conditions["tags"] = reduce(and_, (_tagged(f"tag{n}", tag) for n, tag in enumerate(scope.tags)))
    conditions |= _date_conditions(scope)
    if scope.vaults:
        conditions["vault"] = in_vaults(scope.vaults)
    if scope.kinds:
        conditions["kind"] = _of_kinds(scope.kinds)
    if scope.sources:
        conditions["source"] = _from_sources(scope.sources)
    for spec, value in scope.column_filters():
        test = f"{spec.column} {'=' if isinstance(value, str) else 'IN'} :{spec.name}"
        conditions[spec.name] = _condition(f"e.{test}", f"{_OF_SOURCES}s.{test}", **{spec.name: value})
    if scope.min_trust:
        conditions["min_trust"] = _condition("e.trust >= :min_trust", min_trust=scope.min_trust)
    if scope.trust is not None:
        conditions["trust"] = _condition("e.trust = :trust", trust=scope.trust)
    if scope.exclude_ids:
        excluded = scope.exclude_ids
        conditions["exclude_ids"] = _condition("NOT e.owner_id IN :exclude_ids", exclude_ids=excluded)
    return conditions


def where(scope: "Scope", any_time: bool = False) -> Condition:
    """Return all the conditions of a scope as one."""
    return reduce(and_, by_name(scope, any_time).values())


def with_history(scope: "Scope") -> Condition:
    """Match what is within a scope's filters, even if it has ended, has expired or is archived."""
    conditions = by_name(scope, any_time=scope.as_of is None and not scope.version)
    return reduce(and_, (test for name, test in conditions.items() if name not in ("expiry", "archived")))


def are_few(tx: Transaction, table: str, where: Condition) -> bool:
    """True if few enough rows meet the condition to sort them all."""
    return tx.count(f"{table} WHERE {where.sql}", FEW, **where.parameters) < FEW


def few_keys(tx: Transaction, where: Condition, with_facts: bool = False) -> str | None:
    """Return a shortlist of the condition that has few enough keys to sort them all, or None.

    Without one, a list is quicker read along the index of its order until enough rows meet the condition.
    Only `with_facts` does it keep its last part, which lists those of facts.
    """
    for sql in where.shortlists:
        for of_facts in () if with_facts else (_OF_FACTS, _OF_ALL_FACTS, _OF_CITING_FACTS):
            sql = sql.partition(f" UNION ALL {of_facts}")[0]
        if tx.count(f"({sql}) AS listed", FEW, **where.parameters) < FEW:
            return sql
    return None


def current(moment: int, open_vaults: Sequence[str] = (), checked_out: Sequence[str] = ()) -> Condition:
    """Match what a search without filters sees."""
    return reduce(and_, [*_visible(moment, open_vaults, checked_out).values(), _is_current(moment), SEARCHED])


def _visible(moment: int, open_vaults: Sequence[str], checked_out: Sequence[str]) -> dict[str, Condition]:
    """Return the conditions that hide what has expired, is archived, or is in files that the reader lacks."""
    return {
        "expiry": _condition(
            f"e.expires_at IS NULL OR e.expires_at > {moment_for('e.expires_at', 'moment')}", moment=moment
        ),
        "archived": _condition("e.archived_at IS NULL"),
        "unattached_vault": _condition(
            f"e.vault_id IS NULL OR e.vault_id = '{SHARED}' OR e.vault_id IN :open_vaults"
            " OR e.vault_id IN (SELECT id FROM vaults WHERE attached = 1)",
            open_vaults=open_vaults,
        ),
        "not_checked_out": _condition(
            f"e.vault_id IS NULL OR e.vault_id <> '{SHARED}' OR e.source_id IN :checked_out",
            checked_out=checked_out,
        ),
    }


def _turn_conditions(scope: "Scope") -> dict[str, Condition]:
    """Return the conditions on conversation, speaker, branch, file and category.

    A fact meets the first four through any turn that it cites.
    """
    tests = {
        name: Condition(sql, {name: values})
        for name, sql, values in (
            ("conversation", "s.thread IN :conversation", scope.conversations),
            ("speaker", "lower(s.speaker) IN :speaker OR s.speaker IN :speaker", scope.speakers),
            ("branch", "s.branch IN :branch", scope.branches),
            ("file", f"s.exchange_id IN ({_CHANGED_FILE})", scope.files),
        )
        if values
    }
    conditions = {
        name: _condition(
            f"e.source_id IN (SELECT s.id FROM sources s WHERE {sql}) OR e.fact_id IN"
            f" (SELECT v.fact_id FROM sources s JOIN evidence v ON v.source_id = s.id WHERE {sql})",
            f"{_OF_SOURCES}{sql} UNION ALL {_OF_CITING_FACTS}{sql}",
            **parameters,
        )
        for name, (sql, parameters, _) in tests.items()
    }
    if scope.categories:
        shortlist = f"{_OF_SOURCES}s.category IN :category UNION ALL {_OF_FACTS}f.category IN :category"
        conditions["category"] = _condition("e.category IN :category", shortlist, category=scope.categories)
    return conditions


def _of_kinds(kinds: Sequence[str]) -> Condition:
    shortlist = f"{_OF_SOURCES}s.kind IN :kind"
    if "fact" in kinds:
        shortlist += f" UNION ALL {_OF_ALL_FACTS}"
    return _condition("e.kind IN :kind", shortlist, kind=kinds)


def _from_sources(names: Sequence[str]) -> Condition:
    """Match sources by uri or id. The uri of a merged duplicate finds the source that it was merged into."""
    merged = "SELECT m.merged_into FROM sources m WHERE m.uri IN :source"
    return _condition(
        f"e.uri IN :source OR e.source_id IN :source OR e.source_id IN ({merged})",
        f"{_OF_SOURCES}s.uri IN :source OR s.id IN :source OR s.id IN ({merged})",
        source=names,
    )


def _in_folders(folders: Sequence[str]) -> Condition:
    of_sources, of_facts = (in_folders(f"{table}.folder", folders).sql for table in "sf")
    shortlist = f"{_OF_SOURCES}{of_sources} UNION ALL {_OF_FACTS}{of_facts}"
    return in_folders("e.folder", folders)._replace(shortlists=(shortlist,))


def _date_conditions(scope: "Scope") -> dict[str, Condition]:
    """Return the date bounds. They share one shortlist, since each alone may let most records through."""
    bounds = {"date_from": (">=", scope.date_from), "date_to": ("<=", scope.date_to)}
    given = {name: (operator, moment) for name, (operator, moment) in bounds.items() if moment is not None}
    shortlists = _when(**given).shortlists
    return {name: _when(**{name: bound})._replace(shortlists=shortlists) for name, bound in given.items()}


def _when(**bounds: tuple[str, int]) -> Condition:
    """Match by the date of a revision or a fact. Each bound is an operator and a time."""
    exact = " AND ".join(
        f"e.at {operator} {moment_for('e.at', name)}" for name, (operator, _) in bounds.items()
    )
    # An index can serve only plain bounds, so the shortlist's are a day wider.
    wider = " AND ".join(f"{{at}} {operator} :{name}_wider" for name, (operator, _) in bounds.items())
    of_revisions, of_facts = (wider.format(at=at) for at in ("r.at", "COALESCE(f.valid_from, f.created_at)"))
    parameters: dict[str, int] = {}
    for name, (operator, moment) in bounds.items():
        parameters |= {name: moment, f"{name}_wider": moment + (times.DAY if "<" in operator else -times.DAY)}
    return _condition(exact, f"{_OF_REVISIONS}{of_revisions} UNION ALL {_OF_FACTS}{of_facts}", **parameters)


def _tagged(name: str, tag: str) -> Condition:
    """Match a tag and those nested under it: `inbox` also matches `inbox/to-read`.

    A source also has the tags of the duplicates that were merged into it.
    """
    matches = f"(t.folded = :{name} OR (t.folded > :{name} || '/' AND t.folded < :{name} || '0'))"
    return _condition(
        f"EXISTS (SELECT 1 FROM source_tags t WHERE t.source_id = e.source_id AND {matches})"
        " OR EXISTS (SELECT 1 FROM sources m JOIN source_tags t ON t.source_id = m.id"
        f" WHERE m.merged_into = e.source_id AND m.forgotten_at IS NULL AND {matches})",
        f"{_OF_REVISIONS}r.source_id IN (SELECT t.source_id FROM source_tags t WHERE {matches} UNION ALL"
        " SELECT m.merged_into FROM source_tags t CROSS JOIN sources m ON m.id = t.source_id"
        f" WHERE {matches})",
        **{name: tag.casefold()},
    )


def _is_current(moment: int) -> Condition:
    """Match latest revisions and facts that have not ended.

    A fact must also have begun, whereas a source may be about a day still to come.
    """
    return _condition(
        f"{_NOT_ENDED} AND (e.revision_id = e.latest_revision_id OR (e.fact_id IS NOT NULL AND {_BEGUN}))",
        moment=moment,
    )


def _time_conditions(scope: "Scope") -> dict[str, Condition]:
    """Return the conditions that choose which revision is seen: the current one, or by time or version."""
    conditions = {}
    if scope.as_of is not None:
        conditions["as_of"] = _condition(
            f"{_BEGUN} AND {_NOT_ENDED} AND {_NO_EARLIER_REVISION_HOLDS}", moment=scope.moment
        )
    elif not scope.version:
        conditions["not_current"] = _is_current(scope.moment)
    if scope.version:
        begun = "" if scope.as_of is None else f" AND later.at <= {moment_for('later.at', 'moment')}"
        conditions["version"] = _condition(
            "e.version = :version AND NOT EXISTS (SELECT 1 FROM revisions later"
            " WHERE later.source_id = e.source_id AND later.number > e.number AND later.version = :version"
            f"{begun})",
            f"{_OF_REVISIONS}r.version = :version",
            version=scope.version,
            moment=scope.moment,
        )
    return conditions


def _condition(sql: str, shortlist: str | None = None, /, **parameters: Any) -> Condition:
    return Condition(f"({sql})", parameters, (shortlist,) if shortlist else ())


# A passage of a source that is not a vault's note.
FROM_STORED_SOURCE = Condition("e.fact_id IS NULL AND e.vault_id IS NULL", {})


def not_outdated(moment: int) -> Condition:
    """Match passages that no later statement has wholly replaced by this moment."""
    return Condition(f"NOT {verdicts.is_outdated('e.key')}", {"now": moment})


def trusted_above(trust: int) -> Condition:
    return Condition("e.trust > :above_trust", {"above_trust": trust})


def not_owned_by(owner_id: str) -> Condition:
    return Condition("e.owner_id <> :other_than", {"other_than": owner_id})


def under_folders(folders: Sequence[str]) -> Condition:
    return in_folders("e.folder", folders)


# The joins from a citation `c` to its record, and then how that record has changed, or NULL.
CITATION_JOINS = (
    "LEFT JOIN sources cs ON cs.id = c.owner_id LEFT JOIN revisions cr ON cr.id = cs.revision_id"
    " LEFT JOIN facts cf ON cf.id = c.owner_id"
)
_CITED_ENDING, _CITED_EXPIRY = "COALESCE(cr.ended_at, cf.ended_at)", "COALESCE(cs.expires_at, cf.valid_to)"
CITATION_CHANGE = (
    "CASE WHEN cs.id IS NULL AND cf.id IS NULL THEN 'deleted'"
    " WHEN COALESCE(cs.forgotten_at, cf.forgotten_at) IS NOT NULL THEN 'forgotten'"
    " WHEN COALESCE(cs.archived_at, cf.archived_at) IS NOT NULL"
    " AND COALESCE(cs.merged_into, cf.merged_into) IS NULL THEN 'archived'"
    " WHEN cr.content_hash <> c.content_hash THEN 'revised'"
    f" WHEN {_CITED_ENDING} <= {moment_for(_CITED_ENDING, 'now')}"
    f" OR {fact_is_outdated('cf.id')} THEN 'superseded'"
    f" WHEN {_CITED_EXPIRY} <= {moment_for(_CITED_EXPIRY, 'now')} THEN 'expired'"
    " WHEN EXISTS (SELECT 1 FROM passages cp WHERE cp.revision_id = cr.id AND cp.ordinal = c.ordinal"
    f" AND {is_outdated('cp.key')}) THEN 'superseded' END"
)


def page_is_stale(page_id: str) -> str:
    """Return SQL for whether anything that the page cites has changed."""
    changed = f"c.page_id = {page_id} AND c.cited = 1 AND {CITATION_CHANGE} IS NOT NULL"
    return f"EXISTS (SELECT 1 FROM citations c {CITATION_JOINS} WHERE {changed})"
