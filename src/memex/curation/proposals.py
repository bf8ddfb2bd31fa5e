"""`compact` and `submit`: listing the work that is waiting, and carrying out the answer to an item.

An item carries all that is needed to do it, and its answer is applied in one transaction. Near copies of
documents are found here; the other kinds of work come from `pages` and `conflicts`.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, cast
from zlib import crc32

from memex.curation import conflicts, pages
from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import Actor, id_in, page_address, share_a_project, source_address
from memex.domain.results import ITEM_KINDS, Item, ItemKind, Payload, Submitted
from memex.domain.scope import Scope
from memex.graph import resolution
from memex.ingest import removal
from memex.storage import filters
from memex.storage.curation import reviews
from memex.storage.curation.reviews import Proposal
from memex.storage.database import Database, Row, Transaction, write_or_dry_run
from memex.storage.operations import audit
from memex.storage.records import lookup, passages, sources
from memex.text.secrets import redact
from memex.text.terms import words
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
        skipped = reviews.skipped_proposals(tx)
        waiting = (proposal for proposal in _waiting(tx, scope, kinds) if proposal.question not in skipped)
        found = list(islice(waiting, limit + 1))
        shown = [
            pages.with_material(tx, proposal, scope) if proposal.kind in ("page", "stale") else proposal
            for proposal in found[:limit]
        ]
        items, new = [_item(tx, proposal) for proposal in shown], reviews.new_proposals(tx, shown)
    if new:
        with db.write() as tx:
            reviews.add_proposals(tx, new)
    return items, len(found) > limit


def _waiting(tx: Transaction, scope: Scope, kinds: Collection[str]) -> Iterator[Proposal]:
    """Yield the proposals of these kinds, lazily and in the order of `ITEM_KINDS`."""
    copies = (
        proposal
        for proposal in _find_copies(tx, scope)
        if not reviews.is_declined(tx, proposal.subject, proposal.other)
    )
    of_kind = {
        "stale": pages.stale_proposals(tx, scope),
        "conflict": conflicts.conflict_proposals(tx, scope),
        "page": pages.page_proposals(tx, scope),
        "merge": conflicts.merge_proposals(tx, scope),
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
    records = pages.numbered_records(tx, proposal.offered)
    if not proposal.other:
        return resolution.find_entity(tx, proposal.subject).name, Payload(
            task=_TASKS["page"], records=records
        )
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
    both = conflicts.sides_of(tx, proposal)
    advised, because = conflicts.advise(proposal, both)
    names = (side.content if proposal.kind == "conflict" else side.title or side.content for side in both)
    return " / ".join(one_line_preview(name, 60) for name in names), Payload(
        task=_TASKS[proposal.kind], records=both, advice=advised.uri if advised else None, because=because
    )


_SHINGLE_WORDS = 3
# Two texts that share most of their shingles almost surely share one of their lowest few hashes.
_SKETCH_SIZE = 4
_MAX_CANDIDATES_PER_HASH = 3
_MIN_SIMILARITY = 0.8
_MAX_CHARACTERS_COMPARED = 200_000


def _find_copies(tx: Transaction, scope: Scope) -> Iterator[Proposal]:
    """Yield a proposal for each document that is a near copy of another.

    Candidates share one of the lowest hashes of their opening words (MinHash), and are then compared more
    fully. Two versions of a document are both wanted, and so is a copy in each of two projects.
    """
    first: dict[str, Row] = {}
    openings: dict[str, set[int]] = defaultdict(set)
    for row in reviews.document_openings(tx, filters.where(scope)):
        first.setdefault(row["source_id"], row)
        terms = row["terms"].split()[: row["length"]]
        openings[row["source_id"]] |= _shingles(terms)
    by_hash: dict[tuple[str | None, int], list[str]] = defaultdict(list)
    for source_id, row in first.items():
        buckets = [by_hash[row["version"], low] for low in heapq.nsmallest(_SKETCH_SIZE, openings[source_id])]
        for other in dict.fromkeys(
            earlier for bucket in buckets for earlier in bucket[-_MAX_CANDIDATES_PER_HASH:]
        ):
            if share_a_project(row["folder"], first[other]["folder"]) and _are_copies(tx, row, first[other]):
                yield Proposal("duplicate", source_address(source_id), source_address(other))
                break
        for bucket in buckets:
            bucket.append(source_id)


def _are_copies(tx: Transaction, one: Row, other: Row) -> bool:
    """Return whether two documents share most of their shingles (Jaccard similarity)."""
    ours, theirs = (
        _shingles(
            [word.term for word in words(sources.content(tx, row["revision_id"])[:_MAX_CHARACTERS_COMPARED])]
        )
        for row in (one, other)
    )
    return len(ours & theirs) >= _MIN_SIMILARITY * len(ours | theirs)


def _shingles(terms: Sequence[str]) -> set[int]:
    """Return the hashes of all runs of a few consecutive terms."""
    starts = range(max(1, len(terms) - _SHINGLE_WORDS + 1))
    return {crc32(" ".join(terms[start : start + _SHINGLE_WORDS]).encode()) for start in starts}


class Answer(NamedTuple):
    """What a caller submits for an item: a page, a decision, or a request to skip it."""

    title: str | None
    content: str | None
    keep: str | None
    accept: bool | None
    skip: bool
    reason: str | None


class Outcome(NamedTuple):
    """The result of an answer, with the jobs that it queued and the passages that those concern."""

    submitted: Submitted
    job_ids: list[str]
    keys: list[int]


def submit(db: Database, item_id: str, answer: Answer, actor: Actor, dry_run: bool) -> Outcome:
    """Check the answer to an item and carry it out. A dry run does the same, and rolls it back."""
    item_id = limits.check_text("the item's id", item_id, limits.LABEL_BYTES).strip()
    answer = answer._replace(keep=limits.check_label("keep", answer.keep))
    with write_or_dry_run(db, dry_run) as tx:
        if (proposal := reviews.get_proposal(tx, item_id)) is None:
            raise NotFoundError(f"there is no item {item_id[:80]!r}; compact lists them")
        submitted, job_ids = _carry_out(db, tx, proposal, answer, actor)
        keys = passages.keys_of_owner(tx, id_in(submitted.uri)) if submitted.uri else []
    if not dry_run:
        return Outcome(submitted, job_ids, keys)
    uri = None if submitted.action == "created" else submitted.uri
    return Outcome(replace(submitted, dry_run=True, uri=uri), [], [])


def _carry_out(
    db: Database, tx: Transaction, proposal: Proposal, answer: Answer, actor: Actor
) -> tuple[Submitted, list[str]]:
    """Skip the item, store or retire its page, or apply its decision. Also return the ids of queued jobs."""
    is_a_page = proposal.kind in ("page", "stale")
    decides = answer.keep is not None or answer.accept is not None
    if sum((answer.content is not None, decides, bool(answer.skip))) != 1:
        raise InvalidInputError(f"give either {'content' if is_a_page else 'keep or accept,'} or skip")
    reason = redact(limits.check_label("the reason", answer.reason) or "") or None
    if answer.skip:
        if proposal.question in reviews.skipped_proposals(tx):
            return Submitted(item_id=proposal.id, action="unchanged"), []
        reviews.skip_proposal(tx, proposal.id, reason)
        audit.record(tx, actor, "skip", proposal.subject)
        return Submitted(item_id=proposal.id, action="skipped"), []
    if is_a_page and answer.content is not None:
        return pages.store_page(db, tx, proposal, answer.title, answer.content, actor)
    if is_a_page and answer.accept and not proposal.offered:
        removal.forget(db, proposal.subject, reason or "all that it cited is gone", actor, False)
        return Submitted(item_id=proposal.id, action="resolved", retired=proposal.subject), []
    if is_a_page or answer.content is not None:
        wanted = "the page as content" if is_a_page else "keep or accept"
        raise InvalidInputError(f"a {proposal.kind} item takes {wanted}, or skip")
    return conflicts.decide(db, tx, proposal, answer.keep, answer.accept, actor)
