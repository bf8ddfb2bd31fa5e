"""The queries of a hook, and the log of what hooks gave to agents.

The queries return plain rows, since a hook has no time to import the row classes. The log holds only
addresses and numbers, so erasing a record leaves no text in it.
"""

import json
import time
from collections.abc import Collection, Sequence

from memex.domain import categories
from memex.domain.names import LOADED_BY, PROJECTS, fact_address, id_in, is_in_a_project, scopes_around
from memex.domain.untrusted import Object
from memex.storage import filters
from memex.storage.database import Condition, Row, Transaction, moment_for
from memex.storage.filters import page_is_stale
from memex.storage.verdicts import fact_is_outdated, is_changed

_COLUMNS = (
    "e.key, e.owner_id, e.kind, e.category, e.stage, e.trust, e.at, e.text, e.terms, e.length, e.speaker,"
    " e.title, e.uri, e.metadata, e.vault_id, e.thread, e.exchange_id, e.branch, e.pinned_at, e.folder"
)
# '0' follows '/', so each range holds just the paths that go on with a slash.
_IN_PROJECT = "({0} = :project OR ({0} > :project || '/' AND {0} < :project || '0'))"
_IN_NO_PROJECT = f"NOT ({{0}} > '{PROJECTS}/' AND {{0}} < '{PROJECTS}0')"
_IS_GLOBAL = f"({_IN_NO_PROJECT.format('{0}.folder')} AND {{0}}.scope IS NULL)"
_NOT_HIDDEN = "COALESCE({0}.forgotten_at, {0}.archived_at, {0}.muted_at) IS NULL"
# A conversation keeps its archived turns, but not the second copy of one.
IS_TOLD = "s.forgotten_at IS NULL AND s.merged_into IS NULL"
# A fact that was mined from the turn has been forgotten, replaced or muted.
_HAS_RETRACTED_FACT = (
    "EXISTS (SELECT 1 FROM takeaways t LEFT JOIN facts f ON f.id = t.fact_id WHERE t.source_id = {0}"
    " AND (f.id IS NULL OR COALESCE(f.forgotten_at, f.ended_at, f.muted_at) IS NOT NULL"
    f" OR {fact_is_outdated('f.id')}))"
)
# An exchange is recalled whole, so a muted turn or a forgotten request hides all of it.
_EXCHANGE_IS_WITHDRAWN = (
    "EXISTS (SELECT 1 FROM sources w WHERE w.exchange_id = {0}"
    " AND (w.muted_at IS NOT NULL OR (w.forgotten_at IS NOT NULL AND w.id = w.exchange_id)))"
)
# No one stated this fact on purpose, or vouched for it.
IS_MINED = "({0}.stands_alone = 0 AND {0}.trust = 0 AND {0}.id IN (SELECT fact_id FROM takeaways))"
# A fact that was mined in format 1, and has not passed today's rules for mining.
_IS_UNCHECKED = (
    f"e.category IS NULL AND EXISTS (SELECT 1 FROM facts j WHERE j.id = e.fact_id AND {IS_MINED.format('j')})"
)
# Something that a person or an agent wrote down, as opposed to captured tool output.
IS_REMARK = Condition(
    "e.kind IN ('fact', 'feedback', 'episode') AND NOT COALESCE(e.category, '') IN :tool_calls",
    {"tool_calls": categories.TOOL_CALLS},
)
# What holds whatever is asked: a preference, or what the user has pinned.
IS_STANDING = Condition(f"(e.pinned_at IS NOT NULL OR e.category = '{categories.PREFERENCE}')", {})
_READER_HAS_SEEN = "COALESCE(e.thread, '') = :thread AND :thread <> '' AND e.at > :since"


def own_turns(tx: Transaction) -> str:
    """Return SQL that keeps a source `s` out of the reader's conversation, if only its thread is the same."""
    if tx.scope:
        return "s.scope = :first_scope"  # A scoped transaction supplies it.
    return f"(s.scope IS NULL OR NOT {_IN_NO_PROJECT.format('s.folder')})"


def _recalled_in(project: str) -> Condition:
    """Match the records of a folder and the global ones. A scope's are recalled only from inside it.

    Folders such as `users/ada` and `users/ben` are kept apart as projects are.
    """
    is_inside = "(e.scope IS NULL OR e.scope IN :scopes)"
    sql = f"(({_IN_PROJECT.format('e.folder')} AND {is_inside}) OR {_IS_GLOBAL.format('e')})"
    if "/" not in project or is_in_a_project(project):
        return Condition(sql, {"scopes": scopes_around(project)})
    beside = "e.folder > :top || '/' AND e.folder < :top || '0' AND NOT " + _IN_PROJECT.format("e.folder")
    return Condition(
        f"(e.folder || '/' IN :scopes OR ({sql} AND NOT ({beside})))",
        {"scopes": scopes_around(project), "top": project.partition("/")[0]},
    )


def within(
    project: str,
    thread: str,
    since: int,
    now: int,
    vaults: Sequence[str] = (),
    shared: Sequence[str] = (),
    replaced: Sequence[str] = (),
    in_scope: bool = False,
) -> Condition:
    """Match what a hook may inject: what a search sees in this project or in none, unless it is muted.

    Messages of the reader's own `thread` after `since` are left out, since it has seen them. `vaults` are ids
    of vaults to include besides the attached ones. A reader that is `in_scope` may be given all that it sees.
    `shared` are the texts of its shared files, and `replaced` the records that gave way to them.
    """
    visible = filters.current(now, vaults, shared) & (
        filters.EVERYTHING if in_scope else _recalled_in(project)
    )
    return visible & Condition(
        f"e.muted_at IS NULL AND (e.kind <> 'page' OR NOT {page_is_stale('e.source_id')})"
        " AND NOT e.owner_id IN :replaced"
        f" AND (e.kind <> 'fact' OR e.pinned_at IS NOT NULL OR NOT ({_IS_UNCHECKED}))"
        f" AND (e.kind <> 'message' OR NOT (({_READER_HAS_SEEN})"
        f" OR {_EXCHANGE_IS_WITHDRAWN.format('e.exchange_id')}"
        f" OR {_HAS_RETRACTED_FACT.format('COALESCE(e.exchange_id, e.source_id)')}"
        f" OR {_HAS_RETRACTED_FACT.format('e.source_id')}))",
        {"project": project, "thread": thread, "since": since, "now": now, "replaced": replaced},
    )


def scope_of(request: Object, in_scope: bool = False) -> Condition:
    """Match what a hook may inject now in answer to this request. That is no rule which its editor loads."""
    shared = {name: request.get(name, ()) for name in ("shared", "replaced")}
    where = within(
        request["project"],
        request["thread"],
        request["since"],
        time.time_ns() // 1000,
        in_scope=in_scope,
        **shared,
    )
    return where & Condition(
        "(COALESCE(e.category, '') <> 'preference' OR NOT EXISTS"
        " (SELECT 1 FROM source_tags t WHERE t.source_id = e.source_id AND t.folded = :loaded_by))",
        {"loaded_by": LOADED_BY + request["editor"]},
    )


def passages(tx: Transaction, where: Condition, keys: Collection[int]) -> list[Row]:
    """Return those of these passages that meet the condition."""
    if not keys:  # Preparing the statement takes a millisecond.
        return []
    return tx.rows(
        f"SELECT {_COLUMNS} FROM entries e WHERE e.key IN :keys AND {where.sql} ORDER BY e.key",
        keys=keys,
        **where.parameters,
    )


def vaults_elsewhere(tx: Transaction) -> list[str]:
    """Return the ids of the vaults whose files are on another machine, and so cannot be checked here."""
    if not tx.shared:
        return []
    from memex.storage.files import vaults

    return [vault.id for vault in vaults.get_all(tx) if vault.elsewhere]


def note_files(tx: Transaction, note_ids: Collection[str]) -> list[Row]:
    """Return each note's file as it was last read, once for each root folder that its vault has had."""
    return tx.rows(
        "SELECT f.source_id, p.path AS root, f.path, f.stamp FROM vault_files f"
        " JOIN vault_places p ON p.vault_id = f.vault_id WHERE f.source_id IN :ids",
        ids=note_ids,
    )


def keys_of(tx: Transaction, owner_ids: Collection[str]) -> list[int]:
    """Return the key of the first passage of each source or fact."""
    return tx.column(
        "SELECT p.key FROM sources s JOIN passages p ON p.revision_id = s.revision_id AND p.ordinal = 1"
        " WHERE s.id IN :ids UNION ALL SELECT key FROM passages WHERE fact_id IN :ids AND +ordinal = 1",
        ids=owner_ids,
    )


def passages_about(tx: Transaction, name: str, now: int, limit: int) -> list[int]:
    """Return the latest passages that state a relation of the entity with this name key.

    For a relation that has ended, return the passage that ended it.
    """
    member = (
        "SELECT m.id FROM entity_names n JOIN entities named ON named.id = n.entity_id JOIN entities m"
        " ON m.canonical_id = named.canonical_id WHERE n.key = :name AND named.retired_at IS NULL"
    )
    held, given = (
        f"SELECT key, relation_id FROM claims WHERE {side} IN ({member}) LIMIT 500"
        for side in ("holder_id", "value_id")
    )
    keys = tx.column(
        f"SELECT CASE WHEN r.valid_to <= {moment_for('r.valid_to', 'now')}"
        " THEN (SELECT key FROM claims WHERE id = r.ended_by) ELSE c.key END"
        f" FROM (SELECT * FROM ({held}) AS held UNION ALL SELECT * FROM ({given}) AS given"
        " ORDER BY key DESC NULLS LAST LIMIT :limit) AS c JOIN relations r ON r.id = c.relation_id",
        name=name,
        now=now,
        limit=limit,
    )
    return [key for key in keys if key is not None]


def known_names(tx: Transaction, keys: Collection[str]) -> list[str]:
    """Return those of these name keys that belong to an entity."""
    return tx.column("SELECT DISTINCT key FROM entity_names WHERE key IN :keys", keys=keys)


def with_uri(tx: Transaction, where: Condition, uri: str) -> list[Row]:
    """Return the first passage of each source with this uri that meets the condition."""
    ids = tx.column("SELECT id FROM sources WHERE uri = :uri", uri=uri)
    return passages(tx, where, keys_of(tx, ids)) if ids else []


def changed_files(tx: Transaction, exchange_ids: Collection[str]) -> dict[str, list[str]]:
    sql = "SELECT source_id AS owner, path AS item FROM source_files WHERE source_id IN :ids ORDER BY 1, 2"
    return tx.grouped(sql, ids=exchange_ids)


def exchange(tx: Transaction, exchange_id: str) -> list[Row]:
    """Return an exchange's request, plans and answers, in order."""
    return tx.rows(
        "SELECT s.id, s.speaker, s.category, r.at, r.content FROM sources s"
        " JOIN revisions r ON r.id = s.revision_id WHERE s.exchange_id = :id"
        " AND COALESCE(s.category, '') <> 'narration' AND COALESCE(s.forgotten_at, s.archived_at) IS NULL"
        " ORDER BY r.at, s.id",
        id=exchange_id,
    )


def exchanges_of(tx: Transaction, source_ids: Collection[str]) -> list[str]:
    """Return the exchange of each turn, or its own id if it is in none."""
    return tx.column("SELECT COALESCE(exchange_id, id) FROM sources WHERE id IN :ids", ids=source_ids)


def latest_turns(tx: Transaction, thread: str, limit: int) -> list[Row]:
    """Return a conversation's last requests, plans and answers, in order."""
    return tx.rows(
        "SELECT s.speaker, s.exchange_id, r.at, r.content FROM (SELECT * FROM sources s"
        f" WHERE thread = :thread AND {own_turns(tx)}"
        f" AND category || '' IN ('request', 'plan', 'answer') AND {IS_TOLD}"
        " ORDER BY id DESC LIMIT :limit) AS s JOIN revisions r ON r.id = s.revision_id ORDER BY s.id",
        thread=thread,
        limit=limit,
    )


def turns(tx: Transaction, thread: str) -> list[Row]:
    """Return a conversation in order, without its narration.

    A turn marked `withheld` must not be repeated, since it was muted or has been replaced.
    """
    return tx.rows(
        "SELECT s.id, s.revision_id, s.speaker, s.folder, s.category, s.branch, s.exchange_id, s.commit_hash,"
        " r.at, r.preview, (s.muted_at IS NOT NULL OR (s.category = 'request' AND EXISTS"
        f" (SELECT 1 FROM passages p WHERE p.revision_id = r.id AND {is_changed('p.key')}))"
        " OR EXISTS (SELECT 1 FROM sources m WHERE m.exchange_id = s.exchange_id AND m.muted_at IS NOT NULL)"
        f" OR {_HAS_RETRACTED_FACT.format('s.id')}) AS withheld"
        " FROM sources s JOIN revisions r ON r.id = s.revision_id"
        f" WHERE s.thread = :thread AND s.kind = 'message' AND {IS_TOLD}"
        f" AND COALESCE(s.category, '') <> 'narration' AND {own_turns(tx)} ORDER BY r.at, s.id",
        thread=thread,
        now=time.time_ns() // 1000,
    )


def challengers(tx: Transaction, owner_ids: Sequence[str]) -> set[str]:
    """Return the ids of those facts that wait for a person to let them supersede another of these records."""
    sql = "SELECT subject, other FROM reviews WHERE subject IN :facts AND kind = 'conflict'"
    sql += " AND declined_at IS NULL"
    pairs = tx.tuples(sql, facts=list(map(fact_address, owner_ids)))
    return {id_in(challenger) for challenger, challenged in pairs if id_in(challenged) in owner_ids}


def content(tx: Transaction, revision_id: str) -> str:
    return str(tx.value("SELECT content FROM revisions WHERE id = :id", id=revision_id))


def latest_diaries(tx: Transaction, where: Condition, branch: str, limit: int) -> list[Row]:
    """Return the project's diaries: the reader's own, then those on its branch, then the newest.

    Those of chats between people are left out.
    """
    on_branch = "EXISTS (SELECT 1 FROM sources b WHERE b.thread = s.thread AND b.branch || '' = :branch)"
    return tx.rows(
        "SELECT s.id, s.category, s.thread, r.at, r.title, r.content FROM sources s"
        " JOIN revisions r ON r.id = s.revision_id WHERE s.uri > 'diary:' AND s.uri < 'diary;'"
        f" AND s.folder || '' = :project AND {_NOT_HIDDEN.format('s')}"
        " AND NOT EXISTS (SELECT 1 FROM sources c WHERE c.thread = s.thread AND c.category || '' = 'chat')"
        " ORDER BY CASE WHEN s.thread = :thread THEN 0"
        f" WHEN :branch <> '' AND {on_branch} THEN 1 ELSE 2 END, r.at DESC LIMIT :limit",
        project=where.parameters["project"],
        thread=where.parameters["thread"],
        branch=branch,
        limit=limit,
    )


def last_outcomes(tx: Transaction, threads: Collection[str], limit: int) -> list[int]:
    """Return the first passage of each of the latest answers and plans in these conversations."""
    return tx.column(
        "SELECT p.key FROM sources s JOIN passages p ON p.revision_id = s.revision_id AND p.ordinal = 1"
        f" WHERE s.thread IN :threads AND s.category || '' IN ('plan', 'answer') AND {IS_TOLD}"
        " ORDER BY p.key DESC LIMIT :limit",
        threads=threads,
        limit=limit,
    )


def brief_statements(tx: Transaction, where: Condition, limit: int) -> list[Row]:
    """Return the statements for the brief that opens a conversation, newest first.

    These are the project's facts and what a person stored in it, and from outside any project only
    preferences and what is pinned. A fact that no one stated on purpose is marked `mined`.
    """
    ours, common = _IN_PROJECT.format("o.folder"), _IS_GLOBAL.format("o")
    # These tests only keep hidden rows from using up the limit: `where` decides what is visible.
    live = f"{_NOT_HIDDEN.format('o')} AND o.superseded_by IS NULL"
    facts = f"FROM facts o WHERE {live} AND o.ended_at IS NULL AND NOT {fact_is_outdated('o.id')} AND"
    is_mined = IS_MINED.format("o")
    wanted = f"({ours} OR ({common} AND o.category = 'preference'))"
    ids: list[str] = []
    selected: set[str] = set()
    for selection in (
        f"{facts} o.pinned_at IS NOT NULL AND ({ours} OR {common})",
        "FROM (SELECT id FROM sources WHERE pinned_at IS NOT NULL) AS pinned CROSS JOIN sources o"
        f" ON o.id = pinned.id WHERE {live} AND ({ours} OR {common})",
        f"FROM sources o WHERE {ours} AND {live} AND o.kind || '' = 'episode' AND o.trust > 0"
        " AND EXISTS (SELECT 1 FROM revisions r WHERE r.id = o.revision_id AND r.in_bulk = 0)",
        f"{facts} {wanted} AND o.trust > 0",
        f"{facts} {wanted} AND o.trust = 0 AND NOT {is_mined}",
        f"{facts} {wanted} AND {is_mined} AND o.category IN ('preference', 'decision', 'task')"
        # What only other people said in a chat is not for the agent to follow.
        " AND EXISTS (SELECT 1 FROM takeaways t JOIN sources s ON s.id = t.source_id"
        " WHERE t.fact_id = o.id AND COALESCE(s.category, '') <> 'chat')",
    ):
        # Ordered by the bare id, SQLite would walk all records to find the few that are wanted.
        sql = f"SELECT o.id {selection} ORDER BY o.id || '' DESC LIMIT :limit"
        selected = set(
            tx.column(sql, project=where.parameters["project"], now=where.parameters["now"], limit=limit)
        )
        ids += selected
    mined = selected  # The last selection is that of the mined facts.
    rows = [row | {"mined": row["owner_id"] in mined} for row in passages(tx, where, keys_of(tx, ids))]
    return sorted(rows, key=lambda row: (-row["at"], -row["key"]))


def brief_rules(tx: Transaction, where: Condition, limit: int) -> list[Row]:
    """Return the rules that were imported from files, for this project or for all, as they were written."""
    keys = tx.column(
        "SELECT e.key FROM sources o CROSS JOIN entries e ON e.revision_id = o.revision_id"
        f" WHERE {filters.IS_IMPORTED_RULE} AND e.ordinal = 1 AND o.pinned_at IS NULL AND {where.sql}"
        " ORDER BY e.key LIMIT :limit",
        limit=limit,
        **where.parameters,
    )
    return [row | {"mined": False} for row in passages(tx, where, keys)]


def brief_shared(tx: Transaction, where: Condition) -> list[Row]:
    """Return the texts of the reader's shared files that the user has approved, newest first."""
    if not (ids := where.parameters["checked_out"]):
        return []
    approved = tx.column(
        "SELECT id FROM sources WHERE id IN :ids AND trust > 0 AND pinned_at IS NULL", ids=ids
    )
    return sorted(passages(tx, where, keys_of(tx, approved)), key=lambda row: -row["at"])


MAX_ENTRIES = 2000
# A hook and its editor's transcript date one prompt within this many microseconds of each other.
_SAME_PROMPT_MICROSECONDS = 3_000_000


def log_recall(
    tx: Transaction, *, at: int, event: str, thread: str, folder: str, items: Sequence[object], tokens: int
) -> bool:
    """Add an entry, and drop the oldest beyond `MAX_ENTRIES`. Return False if it was there already."""
    row = {"id": f"{at:017} {event}", "at": at, "event": event, "thread": thread, "folder": folder}
    if tx.value("SELECT 1 FROM recalls WHERE id = :id", id=row["id"]):
        return False
    tx.insert("recalls", [row | {"items": json.dumps(items), "tokens": tokens}])
    tx.run(
        "DELETE FROM recalls WHERE id <= (SELECT id FROM recalls ORDER BY id DESC LIMIT 1 OFFSET :kept)",
        kept=MAX_ENTRIES,
    )
    return True


def latest_recalls(tx: Transaction, thread: str | None, silent: bool, limit: int, offset: int) -> list[Row]:
    """Return entries, newest first. `silent` includes those that gave the agent nothing.

    Each `prompt` is read from its stored turn, so it is None if that was not captured.
    """
    rows = tx.rows(
        "SELECT * FROM recalls WHERE (:thread IS NULL OR thread = :thread) AND tokens >= :min_tokens"
        " ORDER BY id DESC LIMIT :limit OFFSET :offset",
        thread=thread,
        min_tokens=0 if silent else 1,
        limit=limit,
        offset=offset,
    )
    return [row | {"items": json.loads(row["items"]), "prompt": _prompt_of(tx, row)} for row in rows]


def _prompt_of(tx: Transaction, entry: Row) -> str | None:
    if entry["event"] != "prompt":
        return None
    preview: str | None = tx.value(
        "SELECT CASE WHEN s.forgotten_at IS NULL THEN r.preview END FROM sources s"
        " JOIN revisions r ON r.id = s.revision_id WHERE s.thread = :thread AND s.id = s.exchange_id"
        " AND abs(r.at - :at) < :near ORDER BY abs(r.at - :at) LIMIT 1",
        thread=entry["thread"],
        at=entry["at"],
        near=_SAME_PROMPT_MICROSECONDS,
    )
    return preview
