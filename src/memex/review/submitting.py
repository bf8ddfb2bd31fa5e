"""Checks the answer to an item, and carries it out in one transaction."""

from dataclasses import replace
from typing import NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import id_in
from memex.domain.review import Submitted
from memex.domain.vocabulary import Actor
from memex.ingest import retiring
from memex.review import deciding, writing
from memex.storage import audit, passages, proposals
from memex.storage.database import Database, Transaction
from memex.storage.proposals import Proposal
from memex.storage.rehearsing import write_or_rehearse
from memex.text.secrets import redact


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
    with write_or_rehearse(db, dry_run) as tx:
        if (proposal := proposals.get(tx, item_id)) is None:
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
        if proposal.question in proposals.skipped(tx):
            return Submitted(item_id=proposal.id, action="unchanged"), []
        proposals.skip(tx, proposal.id, reason)
        audit.record(tx, actor, "skip", proposal.subject)
        return Submitted(item_id=proposal.id, action="skipped"), []
    if is_a_page and answer.content is not None:
        return writing.write(db, tx, proposal, answer.title, answer.content, actor)
    if is_a_page and answer.accept and not proposal.offered:
        retiring.forget(db, proposal.subject, reason or "all that it cited is gone", actor, False)
        return Submitted(item_id=proposal.id, action="resolved", retired=proposal.subject), []
    if is_a_page or answer.content is not None:
        wanted = "the page as content" if is_a_page else "keep or accept"
        raise InvalidInputError(f"a {proposal.kind} item takes {wanted}, or skip")
    return deciding.decide(db, tx, proposal, answer.keep, answer.accept, actor)
