"""Lists the work that is waiting, as items that carry all that is needed to do it."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import cast

from memex.domain.names import page_address
from memex.domain.review import ITEM_KINDS, Item, ItemKind, Payload
from memex.domain.scope import Scope
from memex.graph import finding
from memex.review import duplicates, pages, sides
from memex.storage import lookup, proposals, reviews, sources
from memex.storage.database import Database, Transaction
from memex.storage.proposals import Proposal
from memex.text.tokens import one_line_preview

_HOW_TO_WRITE = "from these records alone, citing each claim as [number]; submit it as content"
_TASKS = {
    "page": f"Write a markdown page {_HOW_TO_WRITE}.",
    "revise": f"Bring the page up to date {_HOW_TO_WRITE}.",
    "retire": "Nothing that the page was written from is left; submit accept to forget it.",
    "conflict": "Both cannot be true. Submit keep: the uri of the one that is, or both.",
    "merge": "If both name one thing, submit accept true; if not, accept false.",
    "duplicate": "If one copy is enough, submit keep: its uri. If not, keep both.",
}


def propose(db: Database, scope: Scope, kinds: Collection[str], limit: int) -> tuple[list[Item], bool]:
    """Return up to `limit` items of waiting work, and whether there are more.

    The proposals are stored so that they can be answered later. The same work always has the same id.
    """
    with db.read() as tx:
        skipped = proposals.skipped(tx)
        waiting = (proposal for proposal in _waiting(tx, scope, kinds) if proposal.question not in skipped)
        found = list(islice(waiting, limit + 1))
        shown = [
            pages.with_material(tx, proposal, scope) if proposal.kind in ("page", "stale") else proposal
            for proposal in found[:limit]
        ]
        items, new = [_item(tx, proposal) for proposal in shown], proposals.unknown(tx, shown)
    if new:
        with db.write() as tx:
            proposals.add(tx, new)
    return items, len(found) > limit


def _waiting(tx: Transaction, scope: Scope, kinds: Collection[str]) -> Iterator[Proposal]:
    """Yield the proposals of these kinds, lazily and in the order of `ITEM_KINDS`."""
    copies = (
        proposal
        for proposal in duplicates.find(tx, scope)
        if not reviews.is_declined(tx, proposal.subject, proposal.other)
    )
    of_kind = {
        "stale": pages.stale(tx, scope),
        "conflict": sides.conflicts(tx, scope),
        "page": pages.wanted(tx, scope),
        "merge": sides.merges(tx, scope),
        "duplicate": copies,
    }
    return (proposal for kind in ITEM_KINDS if kind in kinds for proposal in of_kind[kind])


def _item(tx: Transaction, proposal: Proposal) -> Item:
    subject, payload = (
        _page_payload(tx, proposal) if proposal.kind in ("page", "stale") else _decision_payload(tx, proposal)
    )
    return Item(id=proposal.id, kind=cast(ItemKind, proposal.kind), subject=subject, payload=payload)


def _page_payload(tx: Transaction, proposal: Proposal) -> tuple[str, Payload]:
    """Return the subject and payload of an item that asks for a page to be written, revised or retired."""
    records = pages.material(tx, proposal.offered)
    if not proposal.other:
        return finding.entity(tx, proposal.subject).name, Payload(task=_TASKS["page"], records=records)
    source = lookup.source_at(tx, proposal.other)
    page = sources.describe(tx, source)
    return page.title or page.preview, Payload(
        task=_TASKS["revise" if records else "retire"],
        records=records,
        page=page_address(source.id),
        content=sources.content(tx, source.revision_id),
        changes=[f"[{citation.number}] {citation.change}" for citation in page.citations if citation.change],
    )


def _decision_payload(tx: Transaction, proposal: Proposal) -> tuple[str, Payload]:
    """Return the subject and payload of an item that asks for a choice between two sides."""
    both = sides.of(tx, proposal)
    advised, because = sides.advice(proposal, both)
    names = (side.content if proposal.kind == "conflict" else side.title or side.content for side in both)
    return " / ".join(one_line_preview(name, 60) for name in names), Payload(
        task=_TASKS[proposal.kind], records=both, advice=advised.uri if advised else None, because=because
    )
