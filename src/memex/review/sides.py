"""Describes the two sides of a decision, whatever kind of record each is, and advises which to keep."""

from collections.abc import Iterator

from memex.domain import times
from memex.domain.names import id_in
from memex.domain.review import Material
from memex.domain.scope import Scope
from memex.domain.vocabulary import TRUSTS, trust_rank
from memex.graph import finding
from memex.graph.describing import Describer
from memex.review import contradicting
from memex.storage import claims, conditions, entities, filters, lookup, passages, reviews, sources
from memex.storage.database import NO_LIMIT, Transaction
from memex.storage.entities import EntityRow
from memex.storage.facts import FactRow
from memex.storage.proposals import Proposal
from memex.storage.relations import RelationRow
from memex.text.tokens import one_line_preview

_MAX_EXCERPT_LENGTH = 600


def conflicts(tx: Transaction, scope: Scope) -> Iterator[Proposal]:
    """Yield the conflicts on the review list, and then those that are not on it yet."""
    found = contradicting.find(tx, scope)
    for row in reviews.waiting(tx, NO_LIMIT, 0):
        both = row["subject"], row["other"]
        is_open = row["kind"] != reviews.CONTRADICTION or contradicting.still_clash(tx, *both, scope)
        if row["kind"] != reviews.MERGE and is_open and any(_is_in_folders(tx, uri, scope) for uri in both):
            yield Proposal("conflict", *both)
    for pair in found:
        if not contradicting.is_listed(tx, pair):
            yield Proposal("conflict", *pair.addresses)


def merges(tx: Transaction, scope: Scope) -> Iterator[Proposal]:
    """Yield the pairs of entities on the review list that may be one thing."""
    for row in reviews.waiting(tx, NO_LIMIT, 0):
        if row["kind"] == reviews.MERGE and _is_in_folders(tx, row["subject"], scope):
            yield Proposal("merge", row["subject"], row["other"])


def of(tx: Transaction, proposal: Proposal) -> list[Material]:
    """Return a proposal's two records, numbered 1 and 2."""
    return [
        _describe_side(tx, number, uri) for number, uri in enumerate((proposal.subject, proposal.other), 1)
    ]


def advice(proposal: Proposal, sides: list[Material]) -> tuple[Material | None, str]:
    """Return the side that should be kept, or None if neither leads, and the reason.

    Higher trust wins, then the later time. Of two names or two equal copies, the one known first wins.
    """
    one, other = sides
    if proposal.kind == "merge":
        return other, "it was known first"
    if one.trust != other.trust:
        return max(sides, key=lambda side: trust_rank(side.trust or "agent")), "it has the higher trust"
    if one.at != other.at:
        return max(sides, key=lambda side: side.at), "it is the later"
    return (
        (other, "it was stored first") if proposal.kind == "duplicate" else (None, "trust and time are equal")
    )


def _describe_side(tx: Transaction, number: int, uri: str) -> Material:
    """Describe an entity, relation, fact or source by an excerpt, its time and its trust."""
    record = finding.record(tx, uri) or lookup.owner_at(tx, uri)
    title = None
    if isinstance(record, EntityRow):
        keys = [row["key"] for row in entities.mentioning(tx, record.id, filters.EVERYTHING, 2)]
        text, at, title = (
            " ".join(entry.text for entry in passages.entries(tx, keys)),
            record.created_at,
            record.name,
        )
    elif isinstance(record, RelationRow):
        text, at = Describer(tx, "").relations([record])[0].summary, record.valid_from
    elif isinstance(record, FactRow):
        text, at = record.statement, record.valid_from or record.created_at
    else:
        revision = sources.latest_revision(tx, record)
        text, at, title = sources.content(tx, revision.id), revision.at, revision.title or record.uri
    return Material(
        number=number,
        uri=uri,
        content=one_line_preview(text, _MAX_EXCERPT_LENGTH),
        at=times.to_datetime(at),
        trust=None if isinstance(record, EntityRow) else TRUSTS[record.trust],
        title=title,
    )


def _is_in_folders(tx: Transaction, uri: str, scope: Scope) -> bool:
    """Return whether a record, or a passage that mentions or states it, is in the scope's folders."""
    if not scope.folders:
        return True
    where, record = conditions.under_folders(scope.folders), finding.record(tx, uri)
    if isinstance(record, EntityRow):
        return bool(entities.mentioning(tx, record.id, where, 1))
    if record:
        return bool(claims.evidence_in_scope(tx, record.id, where, 1))
    return bool(passages.owners(tx, where, passages.keys_of_owner(tx, id_in(uri))))
