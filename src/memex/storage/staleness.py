"""SQL for whether what a page cites still stands. It takes the parameter `:now`.

Nothing marks a page stale. It is read off the cited records, so no write can forget to mark it, and undoing a
change makes the page fresh again.
"""

from memex.storage.verdicts import fact_is_outdated, is_outdated

# The joins from a citation `c` to its record, and then how that record has changed, or NULL.
CITATION_JOINS = (
    "LEFT JOIN sources cs ON cs.id = c.owner_id LEFT JOIN revisions cr ON cr.id = cs.revision_id"
    " LEFT JOIN facts cf ON cf.id = c.owner_id"
)
CITATION_CHANGE = (
    "CASE WHEN cs.id IS NULL AND cf.id IS NULL THEN 'deleted'"
    " WHEN COALESCE(cs.forgotten_at, cf.forgotten_at) IS NOT NULL THEN 'forgotten'"
    " WHEN COALESCE(cs.archived_at, cf.archived_at) IS NOT NULL"
    " AND COALESCE(cs.merged_into, cf.merged_into) IS NULL THEN 'archived'"
    " WHEN cr.content_hash <> c.content_hash THEN 'revised'"
    f" WHEN COALESCE(cr.ended_at, cf.ended_at) <= :now OR {fact_is_outdated('cf.id')} THEN 'superseded'"
    " WHEN COALESCE(cs.expires_at, cf.valid_to) <= :now THEN 'expired'"
    " WHEN EXISTS (SELECT 1 FROM passages cp WHERE cp.revision_id = cr.id AND cp.ordinal = c.ordinal"
    f" AND {is_outdated('cp.key')}) THEN 'superseded' END"
)


def is_stale(page_id: str) -> str:
    """Return SQL for whether anything that the page cites has changed."""
    changed = f"c.page_id = {page_id} AND c.cited = 1 AND {CITATION_CHANGE} IS NOT NULL"
    return f"EXISTS (SELECT 1 FROM citations c {CITATION_JOINS} WHERE {changed})"
