"""The few queries of a hook. It has no time to import the row classes, so this module stands alone."""

from collections.abc import Collection

from memex.domain.names import PROJECTS
from memex.storage.database import Condition, Row, Transaction
from memex.storage.staleness import is_stale

_COLUMNS = (
    "e.key, e.owner_id, e.kind, e.at, e.text, e.terms, e.speaker, e.title, e.uri, e.metadata, e.vault_id,"
    " e.category, e.stage, e.changed_by"
)
_CURRENT = (
    "e.archived_at IS NULL AND"
    " (e.expires_at IS NULL OR e.expires_at > :now) AND (e.ended_at IS NULL OR e.ended_at > :now)"
    " AND (e.revision_id = e.latest_revision_id"
    " OR (e.fact_id IS NOT NULL AND COALESCE(e.began_at, 0) <= :now))"
)
# '0' follows '/', so each range holds just the paths that go on with a slash.
_IN_PROJECT = "(e.folder = :project OR (e.folder > :project || '/' AND e.folder < :project || '0'))"
_IN_NO_PROJECT = f"NOT (e.folder > '{PROJECTS}/' AND e.folder < '{PROJECTS}0')"
_STALE = (
    "EXISTS (SELECT 1 FROM takeaways t LEFT JOIN facts f ON f.id = t.fact_id WHERE t.source_id = {}"
    " AND (f.id IS NULL OR COALESCE(f.forgotten_at, f.ended_at, f.outdated_at) IS NOT NULL))"
)
# A diary that Memex kept only points to its conversation. A turn is left out if it merely asks, if its reader
# has just seen it, or if what it said was forgotten or replaced.
_TELLING = (
    "COALESCE(e.category, '') NOT IN ('outline', 'narration') AND (e.kind <> 'message' OR ("
    f"NOT {_STALE.format('e.source_id')} AND NOT (e.at > :since"
    " AND EXISTS (SELECT 1 FROM sources s WHERE s.id = e.source_id AND s.thread = :thread))))"
)
_HOLDS = "(c.complete = 0 OR r.ended_by IS NULL OR r.valid_to > :now)"


def within(project: str, thread: str, since: int, now: int, vaults: Collection[str] = ()) -> Condition:
    """What holds now, in this project or in none. `thread` is the reader's, seen by it `since` then.

    `vaults` are those that the reader may see besides the attached ones.
    """
    return Condition(
        f"({_IN_PROJECT} OR {_IN_NO_PROJECT}) AND {_CURRENT} AND {_TELLING}"
        " AND (e.vault_id IS NULL OR e.vault_id IN :vaults"
        " OR e.vault_id IN (SELECT id FROM vaults WHERE attached = 1))"
        f" AND (e.kind <> 'page' OR NOT {is_stale('e.source_id')})",
        {"project": project, "thread": thread, "since": since, "now": now, "vaults": vaults},
    )


def passages(tx: Transaction, where: Condition, keys: Collection[int]) -> list[Row]:
    """Without those of which every statement has been replaced."""
    claims = "SELECT 1 FROM claims c JOIN relations r ON r.id = c.relation_id WHERE c.key = e.key"
    return tx.rows(
        f"SELECT {_COLUMNS} FROM entries e WHERE e.key IN :keys AND {where.sql}"
        f" AND (NOT EXISTS ({claims}) OR EXISTS ({claims} AND {_HOLDS}))",
        keys=keys,
        **where.parameters,
    )


def vaults_elsewhere(tx: Transaction) -> list[str]:
    """Those whose files another machine has, and so only it can look at."""
    if not tx.shared:
        return []
    from memex.storage import vaults

    return [vault.id for vault in vaults.known(tx) if vault.elsewhere]


def files_of(tx: Transaction, note_ids: Collection[str]) -> list[Row]:
    """Each note's file as it was when it was read, under every place that its vault has had."""
    return tx.rows(
        "SELECT f.source_id, p.path AS root, f.path, f.stamp FROM vault_files f"
        " JOIN vault_places p ON p.vault_id = f.vault_id WHERE f.source_id IN :ids",
        ids=note_ids,
    )


def keys_of(tx: Transaction, owner_ids: Collection[str]) -> list[int]:
    """The first passage of each."""
    return tx.column(
        "SELECT p.key FROM sources s JOIN passages p ON p.revision_id = s.revision_id AND p.ordinal = 1"
        " WHERE s.id IN :ids UNION ALL SELECT key FROM passages WHERE fact_id IN :ids AND +ordinal = 1",
        ids=owner_ids,
    )


def stating(tx: Transaction, name: str, now: int, limit: int) -> list[int]:
    """The latest passages that state a relation of the entity with this key; for an ended one, its end."""
    member = (
        "SELECT m.id FROM entity_names n JOIN entities named ON named.id = n.entity_id JOIN entities m"
        " ON m.canonical_id = named.canonical_id WHERE n.key = :name AND named.retired_at IS NULL"
    )
    held, given = (
        f"SELECT key, relation_id FROM claims WHERE {side} IN ({member}) LIMIT 500"
        for side in ("holder_id", "value_id")
    )
    keys = tx.column(
        "SELECT CASE WHEN r.valid_to <= :now"
        " THEN (SELECT key FROM claims WHERE id = r.ended_by) ELSE c.key END"
        f" FROM (SELECT * FROM ({held}) AS held UNION ALL SELECT * FROM ({given}) AS given"
        " ORDER BY key DESC NULLS LAST LIMIT :limit) AS c JOIN relations r ON r.id = c.relation_id",
        name=name,
        now=now,
        limit=limit,
    )
    return [key for key in keys if key is not None]


def kept_turn(tx: Transaction, source_id: str) -> Row | None:
    return tx.row("SELECT changed_by FROM sources WHERE id = :id AND forgotten_at IS NULL", id=source_id)


def known_names(tx: Transaction, keys: Collection[str]) -> list[str]:
    return tx.column("SELECT DISTINCT key FROM entity_names WHERE key IN :keys", keys=keys)


def with_uri(tx: Transaction, where: Condition, uri: str) -> list[Row]:
    return passages(tx, where, keys_of(tx, tx.column("SELECT id FROM sources WHERE uri = :uri", uri=uri)))


def latest_facts(tx: Transaction, where: Condition, limit: int) -> list[Row]:
    """The project's own, without those that mining merely noticed."""
    ids = tx.column(
        "SELECT f.id FROM facts f WHERE f.folder = :project"
        " AND COALESCE(f.forgotten_at, f.ended_at, f.outdated_at) IS NULL"
        " AND NOT EXISTS (SELECT 1 FROM takeaways t WHERE t.fact_id = f.id AND t.category = 'fact')"
        " ORDER BY COALESCE(f.valid_from, f.created_at) DESC LIMIT :limit",
        project=where.parameters["project"],
        limit=limit,
    )
    return sorted(passages(tx, where, keys_of(tx, ids)), key=lambda row: (-row["at"], -row["key"]))


def drawn_in(tx: Transaction, where: Condition, thread: str, limit: int) -> list[Row]:
    """The latest facts that were mined from a conversation."""
    ids = tx.column(
        "SELECT t.fact_id FROM sources s JOIN takeaways t ON t.source_id = s.id WHERE s.thread = :thread"
        " ORDER BY t.fact_id DESC LIMIT :limit",
        thread=thread,
        limit=limit,
    )
    return sorted(passages(tx, where, keys_of(tx, ids)), key=lambda row: -row["key"])


def latest_diary(tx: Transaction, project: str, thread: str) -> Row | None:
    """That of this conversation if it has one, and else the project's last."""
    return tx.row(
        "SELECT s.id AS owner_id, s.kind, r.at, r.title, r.content AS text, s.category, s.thread"
        " FROM sources s JOIN revisions r ON r.id = s.revision_id"
        " WHERE s.uri > 'diary:' AND s.uri < 'diary;'"
        " AND s.folder || '' = :project AND COALESCE(s.forgotten_at, s.archived_at) IS NULL"
        " ORDER BY CASE WHEN s.thread = :thread THEN 0 ELSE 1 END, r.at DESC LIMIT 1",
        project=project,
        thread=thread,
    )


def turns(tx: Transaction, thread: str) -> list[Row]:
    """A conversation in order. A turn is `stale` if something that it said was forgotten or replaced."""
    return tx.rows(
        f"SELECT s.speaker, s.folder, r.at, r.preview, {_STALE.format('s.id')} AS stale"
        " FROM sources s JOIN revisions r ON r.id = s.revision_id"
        " WHERE s.thread = :thread AND s.kind = 'message' AND s.forgotten_at IS NULL"
        " AND COALESCE(s.category, 'answer') IN ('request', 'answer') ORDER BY r.at, s.id",
        thread=thread,
    )
