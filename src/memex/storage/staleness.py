"""Whether what a page cites still stands, as SQL that takes `:now`. Hooks load this, so it imports nothing.

Nothing marks a page stale. It is read off the cited records, so no write can forget to, and undoing a
change makes the page fresh again.
"""


def is_outdated(key: str) -> str:
    """Later statements have replaced all that the passage with this key says."""
    stated = f"SELECT 1 FROM claims k JOIN relations n ON n.id = k.relation_id WHERE k.key = {key}"
    holds = "k.complete = 0 OR n.ended_by IS NULL OR n.valid_to > :now"
    return f"(EXISTS ({stated}) AND NOT EXISTS ({stated} AND ({holds})))"


# Both call the citation `c`.
CITED = (
    "LEFT JOIN sources cs ON cs.id = c.owner_id LEFT JOIN revisions cr ON cr.id = cs.revision_id"
    " LEFT JOIN facts cf ON cf.id = c.owner_id"
)
CHANGE = (
    "CASE WHEN cs.id IS NULL AND cf.id IS NULL THEN 'deleted'"
    " WHEN COALESCE(cs.forgotten_at, cf.forgotten_at) IS NOT NULL THEN 'forgotten'"
    " WHEN COALESCE(cs.archived_at, cf.archived_at) IS NOT NULL"
    " AND COALESCE(cs.merged_into, cf.merged_into) IS NULL THEN 'archived'"
    " WHEN cr.content_hash <> c.content_hash THEN 'revised'"
    " WHEN COALESCE(cr.ended_at, cf.ended_at, cf.outdated_at) <= :now THEN 'superseded'"
    " WHEN COALESCE(cs.expires_at, cf.valid_to) <= :now THEN 'expired'"
    " WHEN EXISTS (SELECT 1 FROM passages cp WHERE cp.revision_id = cr.id AND cp.ordinal = c.ordinal"
    f" AND {is_outdated('cp.key')}) THEN 'superseded' END"
)


def is_stale(page_id: str) -> str:
    changed = f"c.page_id = {page_id} AND c.cited = 1 AND {CHANGE} IS NOT NULL"
    return f"EXISTS (SELECT 1 FROM citations c {CITED} WHERE {changed})"
