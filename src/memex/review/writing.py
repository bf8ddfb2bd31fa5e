"""Stores a page with its citations."""

from difflib import unified_diff
from itertools import count

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.names import Address, id_in, page_address
from memex.domain.review import Submitted
from memex.domain.vocabulary import Actor
from memex.graph import finding
from memex.ingest import writer
from memex.ingest.drafts import make_draft
from memex.ingest.planning import Intent
from memex.review import pages, proofreading
from memex.storage import lookup, passages, sources, usage
from memex.storage import pages as stored
from memex.storage.database import Database, Transaction
from memex.storage.facts import FactRow
from memex.storage.pages import Cited
from memex.storage.proposals import Proposal
from memex.text.markdown import first_heading


def write(
    db: Database, tx: Transaction, proposal: Proposal, title: str | None, content: str, actor: Actor
) -> tuple[Submitted, list[str]]:
    """Store a page and its citations. Return the result, with warnings, and the ids of queued jobs."""
    limits.check_text("the page", content, limits.MEMORY_BYTES)
    offered, cited = _resolve_citations(tx, proposal, content)
    entity = None if proposal.other else finding.entity(tx, proposal.subject)
    draft = make_draft(
        content,
        "page",
        folder=proposal.folder,
        origin="agent-derived",
        title=title or (entity and (first_heading(content) or entity.name)) or None,
        uri=entity and stored.uri_for(entity.id),
    ).for_writer(actor)
    page = (
        lookup.source_at(tx, proposal.other) if proposal.other else sources.with_identity(tx, draft.identity)
    )
    page = page if page and (proposal.other or page.forgotten_at is None) else None
    before, old_citations = (
        (sources.content(tx, page.revision_id), stored.cited_by(tx, page.id)) if page else ("", [])
    )
    batch = writer.write(db, [draft], actor, Intent.INGEST, revises=page.id if page else None)
    outcome, source = batch.written[0]
    records, subject = pages.material(tx, offered), sources.latest_revision(tx, source).title or ""
    warnings = proofreading.warnings(content, records, cited, subject)
    if not cited:
        warnings.append("it cites nothing as [number], so it rests on every record of the item")
    cited = (
        cited | proofreading.drawn_on(content, records, subject)
        if cited
        else {citation.number for citation in offered}
    )
    stored.cite(tx, source.id, offered, cited)
    is_unchanged = outcome == "unchanged" and old_citations == stored.cited_by(tx, source.id)
    if not is_unchanged:
        usage.use(tx, [citation.owner_id for citation in offered if citation.number in cited])
    return Submitted(
        item_id=proposal.id,
        action="unchanged" if is_unchanged else "revised" if page else "created",
        uri=page_address(source.id),
        diff="\n".join(
            unified_diff(before.splitlines(), draft.text.splitlines(), "before", "after", lineterm="")
        ),
        citations=[citation.address for citation in offered if citation.number in cited],
        warnings=warnings,
    ), batch.job_ids


def _resolve_citations(tx: Transaction, proposal: Proposal, content: str) -> tuple[list[Cited], set[int]]:
    """Return the passages that a page may cite, and the numbers of those that it does cite.

    An address in the text may add a record that the item did not offer.
    """
    offered, cited = list(proposal.offered), proofreading.numbers_in(content) - {0}
    if unknown := sorted(cited - {citation.number for citation in offered}):
        raise InvalidInputError(f"the page cites [{unknown[0]}], which is not among the item's records")
    _require_current(tx, offered)
    unused = count(max((citation.number for citation in offered), default=0) + 1)
    for address in proofreading.addresses_in(content):
        kind, record_id, _ = Address.parse(address)
        matching = [
            citation.number
            for citation in offered
            if address == citation.address
            or (kind != "chunk" and record_id in (citation.owner_id, id_in(citation.address)[:36]))
        ]
        if not matching and (other := _citation_at(tx, address, next(unused))):
            _require_current(tx, [other])
            offered.append(other)
            matching = [other.number]
        cited.update(matching)
    if not offered:
        raise InvalidInputError("no record is left to write this page from; submit accept to forget it")
    return offered, cited


def _citation_at(tx: Transaction, address: str, number: int) -> Cited | None:
    """Return a citation of the passage at an address.

    Return None for an entity, a relation or another page: a page may link to those, but they are no evidence.
    """
    if finding.record(tx, address):
        return None
    found = lookup.resolve(tx, address)
    if isinstance(found, FactRow):
        keys = passages.keys_of_owner(tx, found.id)
    elif found.source.kind == "page":
        return None
    else:
        keys = passages.keys_of_revision(tx, found.revision.id)[(found.ordinal or 1) - 1 :]
    if not keys:
        raise InvalidInputError(f"the page cites {address}, which was forgotten")
    return pages.as_cited(tx, passages.entries(tx, keys[:1])[0], number)


def _require_current(tx: Transaction, cited: list[Cited]) -> None:
    for citation in cited:
        if change := stored.change_in(tx, citation):
            raise InvalidInputError(
                f"[{citation.number}] {citation.address} is no longer current ({change}); run compact again"
            )
