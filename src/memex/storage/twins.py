"""Matching the records that two knowledge bases share.

Each mapping takes ids in `theirs` to ids in `ours`.
"""

from memex.storage import tables
from memex.storage.database import Transaction


def of_vaults(theirs: Transaction, ours: Transaction) -> dict[str, str]:
    """Match vaults by id, or by their path on one machine."""
    places = "SELECT vault_id, machine, path FROM vault_places"
    known = {(row["machine"], row["path"]): row["vault_id"] for row in ours.rows(places)}
    at_one_place = {
        row["vault_id"]: known[place]
        for row in theirs.rows(places)
        if (place := (row["machine"], row["path"])) in known
    }
    return at_one_place | _match_by_id(theirs, ours, "vaults")


def of_sources(theirs: Transaction, ours: Transaction, vaults: dict[str, str]) -> dict[str, str]:
    """Match sources by id or identity, and notes by vault and path.

    Every note of a shared vault counts as matched, since the vault's files decide what it holds.
    """
    found = {}
    for rows in tables.pages(theirs, "identities"):
        owners = {row["hash"]: row["source_id"] for row in rows}
        for row in ours.rows("SELECT * FROM identities WHERE hash IN :hashes", hashes=owners):
            found[owners[row["hash"]]] = row["source_id"]
    notes = "SELECT id, vault_id, uri FROM sources WHERE vault_id IN :vaults"
    known = {(row["vault_id"], row["uri"]): row["id"] for row in ours.rows(notes, vaults=vaults.values())}
    for row in theirs.rows(notes, vaults=vaults):
        found[row["id"]] = known.get((vaults[row["vault_id"]], row["uri"]), row["id"])
    return _prefer_same_id(found, _match_by_id(theirs, ours, "sources"))


def of_facts(theirs: Transaction, ours: Transaction) -> dict[str, str]:
    """Match facts by id, or by statement, folder and start."""
    found = {}
    for rows in tables.pages(theirs, "facts"):
        same = {(row["statement_hash"], row["folder"], row["valid_from"]): row["id"] for row in rows}
        for row in ours.rows(
            "SELECT id, statement_hash, folder, valid_from FROM facts WHERE statement_hash IN :hashes",
            hashes=[statement for statement, *_ in same],
        ):
            if twin := same.get((row["statement_hash"], row["folder"], row["valid_from"])):
                found[twin] = row["id"]
    return _prefer_same_id(found, _match_by_id(theirs, ours, "facts"))


def shared_ids(theirs: Transaction, ours: Transaction) -> set[str]:
    return {*_match_by_id(theirs, ours, "sources"), *_match_by_id(theirs, ours, "facts")}


def _prefer_same_id(alike: dict[str, str], same: dict[str, str]) -> dict[str, str]:
    """Combine matches by content with matches by id.

    If they have our record under its own id, a second one with the same content is another record, as when a
    text was forgotten and then stored anew.
    """
    return {theirs: ours for theirs, ours in alike.items() if ours not in same} | same


def _match_by_id(theirs: Transaction, ours: Transaction, table: str) -> dict[str, str]:
    return {
        row_id: row_id for row_id in tables.ids_among(ours, table, theirs.column(f"SELECT id FROM {table}"))
    }
