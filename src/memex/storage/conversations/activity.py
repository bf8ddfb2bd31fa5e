"""What has been going on: the projects, their latest writes and rules, and whole conversations.

Each query walks an index for a bounded number of rows, so none costs more as more is stored.
"""

from itertools import product
from operator import itemgetter

from memex.domain import categories
from memex.domain.names import PROJECTS
from memex.storage import filters
from memex.storage.conversations import recall
from memex.storage.database import Condition, Row, Transaction

# How many of the newest revisions and facts are looked at, whatever their folder.
_WINDOW = 1000
# A conversation shows as what was asked in it, and a tool's output is no one's write.
_UNSHOWN = (
    *categories.UNSEARCHED,
    *categories.TOOL_CALLS,
    categories.ANSWER,
    categories.SUMMARY,
    categories.PLAN,
    categories.TODO,
    categories.ATTACHMENT,
    categories.TITLE,
)
_SHOWN = (
    "COALESCE(o.forgotten_at, o.archived_at) IS NULL AND o.superseded_by IS NULL"
    " AND NOT COALESCE(o.category, '') IN :unshown"
)
_SHOWN_SOURCE = (
    f"{_SHOWN} AND (o.vault_id IS NULL OR o.vault_id IN (SELECT id FROM vaults WHERE attached = 1))"
)
_STANDING = (categories.PREFERENCE, categories.DECISION)
_GLOBAL = f"NOT (o.folder > '{PROJECTS}/' AND o.folder < '{PROJECTS}0')"
_BENEATH = "(o.folder > :project || '/' AND o.folder < :project || '0')"
_OF_SOURCE = "o.revision_id AS written, o.id, o.folder, o.kind, o.thread"
_OF_FACT = "o.id AS written, o.id, o.folder, 'fact' AS kind, NULL AS thread"


def project_folders(tx: Transaction, limit: int) -> list[str]:
    """Return the topmost folders of projects that hold a record, leaping over what lies beneath each."""
    found: set[str] = set()
    for table in ("sources", "facts"):
        sql = f"SELECT folder FROM {table} WHERE folder {{}} :after AND folder < '{PROJECTS}0'"
        sql += " AND forgotten_at IS NULL ORDER BY folder LIMIT 1"
        folder = tx.value(sql.format(">"), after=f"{PROJECTS}/")
        while folder and len(found) < limit:
            if top := next((top for top in found if folder.startswith(f"{top}/")), None):
                folder = tx.value(sql.format(">="), after=f"{top}0")  # '0' follows '/'.
            else:
                found.add(folder)
                folder = tx.value(sql.format(">"), after=folder)
    return sorted(folder for folder in found if not any(folder.startswith(f"{top}/") for top in found))


def latest_writes(tx: Transaction, project: str | None, limit: int) -> list[Row]:
    """Return the `id` and `folder` of what was written last, whatever its date, and one turn a conversation.

    These are the records of a project and the global ones, or with None those of every project.
    """
    ours = f"NOT ({_GLOBAL})" if project is None else f"(o.folder = :project OR {_BENEATH} OR {_GLOBAL})"
    newest = f"ORDER BY id DESC LIMIT {_WINDOW}"
    rounds = [
        [
            f"SELECT {_OF_SOURCE} FROM (SELECT id, source_id FROM revisions {newest}) AS r CROSS JOIN"
            f" sources o ON o.id = r.source_id WHERE o.revision_id = r.id AND {ours} AND {_SHOWN_SOURCE}",
            f"SELECT {_OF_FACT} FROM (SELECT * FROM facts {newest}) AS o WHERE {ours} AND {_SHOWN}",
        ]
    ]
    if project is not None:  # One that has lain idle is outside the window.
        first, *rest = (
            f"SELECT {columns} FROM {table} o WHERE {place} AND {shown} ORDER BY o.id DESC LIMIT {20 * limit}"
            for place in ("o.folder = :project", _BENEATH)
            for columns, table, shown in ((_OF_SOURCE, "sources", _SHOWN_SOURCE), (_OF_FACT, "facts", _SHOWN))
        )
        rounds = [[*rounds[0], first], rest]  # The rest must sort what they find, so they are a last resort.
    latest: dict[str, Row] = {}
    for queries in rounds:
        if len(latest) < limit:
            rows = [row for sql in queries for row in tx.rows(sql, project=project, unshown=_UNSHOWN)]
            for row in sorted(rows, key=itemgetter("written"), reverse=True):
                latest.setdefault((row["kind"] == "message" and row["thread"]) or row["id"], row)
    return sorted(latest.values(), key=itemgetter("written"), reverse=True)[:limit]


def rules(tx: Transaction, where: Condition, limit: int) -> list[str]:
    """Return the ids of what stands under a hook's condition: pinned records, preferences, then decisions."""
    live = "COALESCE(o.forgotten_at, o.archived_at, o.muted_at) IS NULL AND o.superseded_by IS NULL"
    ours = f"(o.folder = :project OR {_BENEATH} OR {_GLOBAL})" + ("" if tx.scope else " AND o.scope IS NULL")
    tests = ("o.pinned_at IS NOT NULL", *(f"o.category = '{name}'" for name in _STANDING))
    ids = [row["owner_id"] for row in recall.brief_shared(tx, where)]
    for table, test in product(("sources", "facts"), tests):
        order = "o.id || ''" if test == tests[0] else "o.id"  # The few pinned ones have their own index.
        sql = f"SELECT o.id FROM {table} o WHERE {test} AND {live} AND {ours}"
        sql += f" ORDER BY {order} DESC LIMIT :limit"
        ids += tx.column(sql, project=where.parameters["project"], limit=2 * limit)
    rows = recall.passages(tx, where & filters.not_outdated(where.parameters["now"]), recall.keys_of(tx, ids))
    rows.sort(
        key=lambda row: (
            not row["pinned_at"],
            row["category"] == categories.DECISION,
            -row["trust"],
            -row["at"],
        )
    )
    return [row["owner_id"] for row in rows[:limit]]


def turns(tx: Transaction, thread: str, limit: int, offset: int) -> list[Row]:
    """Return the `id` and `content` of a conversation's turns, in order and without its title and to-dos."""
    return tx.rows(
        "SELECT s.id, r.content FROM sources s JOIN revisions r ON r.id = s.revision_id"
        f" WHERE s.thread = :thread AND s.kind || '' = 'message' AND {recall.own_turns(tx)}"
        " AND s.redacted = 0 AND s.merged_into IS NULL AND NOT COALESCE(s.category, '') IN :apart"
        " ORDER BY r.at, s.id LIMIT :limit OFFSET :offset",
        thread=thread,
        apart=(categories.TITLE, categories.TODO),
        limit=limit,
        offset=offset,
    )


def facts_of(tx: Transaction, thread: str, limit: int) -> list[str]:
    """Return the ids of the facts that cite a conversation and are not forgotten, oldest first."""
    return tx.column(
        "SELECT DISTINCT f.id FROM sources s CROSS JOIN evidence v ON v.source_id = s.id"
        " CROSS JOIN facts f ON f.id = v.fact_id WHERE s.thread = :thread AND f.forgotten_at IS NULL"
        " AND NOT EXISTS (SELECT 1 FROM evidence u JOIN sources o ON o.id = u.source_id"
        " WHERE u.fact_id = f.merged_into AND o.thread || '' = :thread)"
        f" AND {recall.own_turns(tx)} ORDER BY f.id LIMIT :limit",
        thread=thread,
        limit=limit,
    )


def tokens_given(tx: Transaction, thread: str | None) -> list[tuple[int, int]]:
    """Return the time and tokens of every entry in the log of recalls, which keeps only the latest."""
    sql = "SELECT at, tokens FROM recalls WHERE :thread IS NULL OR thread = :thread ORDER BY id"
    return tx.tuples(sql, thread=thread)
