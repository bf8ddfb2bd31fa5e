"""The inbox: the changes and conflicts that only a person can settle, and undoing their answer.

Only what a hook may state as true is asked about. A turn merely records what was said, so a possible change
to one is marked where it is shown, and needs no answer.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from memex.curation import conflicts
from memex.domain import times
from memex.domain.names import AGENT, TRUSTS, Actor
from memex.domain.results import Question
from memex.domain.scope import Scope
from memex.graph import edits
from memex.graph.derivation import rederive
from memex.ingest import lifecycle, removal
from memex.storage import filters, verdicts
from memex.storage.conversations import history
from memex.storage.curation import reviews
from memex.storage.curation.reviews import Proposal
from memex.storage.database import Transaction
from memex.storage.graph import claims
from memex.storage.operations import audit
from memex.storage.records import facts, lookup, passages
from memex.storage.records.facts import FactRow
from memex.storage.records.lookup import Owner

# One record may have verdicts from several later ones, and is asked about once.
_VERDICTS_A_QUESTION = 4
_REASONS = {
    "rule": "It came with the repository, and is no standing rule until you approve it",
    "contradiction": "The sources of this page disagree; settle it in the page's file",
}


def questions(tx: Transaction, scope: Scope, limit: int) -> list[Question]:
    """Return up to `limit` questions about the records in a scope, the conflicts first."""
    by_record: dict[str, Question] = {}
    for question in (*_challenges(tx, scope, limit), *_doubts(tx, scope, limit * _VERDICTS_A_QUESTION)):
        by_record.setdefault(question.records[0].uri, question)
    return sorted(list(by_record.values())[:limit], key=lambda question: question.kind != "conflict")


def _challenges(tx: Transaction, scope: Scope, limit: int) -> Iterator[Question]:
    for later, earlier in reviews.challenges(tx, limit):
        keys = passages.keys_of_owner(tx, lookup.owner_at(tx, earlier).id)
        for entry in passages.entries(tx, keys, filters.where(scope))[:1]:
            reason = f"An agent wants to replace what has {TRUSTS[entry.trust]} trust"
            yield _question(tx, "conflict", earlier, later, entry.folder, reason)


def _doubts(tx: Transaction, scope: Scope, limit: int) -> Iterator[Question]:
    for row in verdicts.waiting(tx, filters.where(scope), scope.moment, limit):
        earlier, later = (passages.entries(tx, [row[side]])[0] for side in ("key", "later_key"))
        if row["outcome"] == verdicts.CONFLICTS:
            reason = "They were stated at the same time, and cannot both be true"
            question = _question(tx, "conflict", earlier.address, later.address, earlier.folder, reason)
        else:
            reason = "A later statement may have changed it"
            if row["challenges"]:
                reason = "A later statement with less trust says otherwise"
            question = _question(tx, "change", earlier.address, later.address, earlier.folder, reason)
        statements = (row["statement"], row["later_statement"])
        sides = zip(question.records, statements, strict=True)
        yield replace(question, records=[replace(side, content=text or side.content) for side, text in sides])


def _question(
    tx: Transaction, kind: Literal["change", "conflict"], earlier: str, later: str, folder: str, reason: str
) -> Question:
    records = conflicts.sides_of(tx, Proposal("conflict", earlier, later))
    return Question(kind=kind, records=records, folder=folder, reason=reason)


def about_one(
    tx: Transaction, kind: Literal["rule", "contradiction"], address: str, text: str | None = None
) -> Question:
    """Return the question about a rule or a page. It shows `text`, or else all that the record says."""
    record, side = lookup.owner_at(tx, address), conflicts.sides_of(tx, Proposal(kind, address, address))[0]
    shown = replace(side, content=text or lifecycle.text_of(tx, record))
    return Question(kind=kind, records=[shown], folder=record.folder, reason=_REASONS[kind])


def reopen(tx: Transaction, earlier: Owner, later: Owner, actor: Actor) -> None:
    """Undo whatever was decided between two records, so that it waits again."""
    lifecycle.require_may_change(actor, earlier, "reopen")
    for loser, winner in ((earlier, later), (later, earlier)):
        if successor := _successor_from(tx, loser, winner):
            for record in lookup.superseded_by(tx, successor.id):
                if record.id == loser.id or lifecycle.text_of(tx, record) == lifecycle.text_of(tx, loser):
                    lifecycle.unsupersede(tx, record)
            # It was stored only to supersede in the name of a source.
            is_a_stand_in = successor.id != winner.id and not successor.stands_alone
            is_mined = successor.id in history.statements_from(tx, winner.id)
            if is_a_stand_in and not is_mined and not lookup.superseded_by(tx, successor.id):
                removal.forget_only(tx, [successor.id], "the decision was undone", actor)
    addresses = lookup.address_of(later), lookup.address_of(earlier)
    reviews.undecline(tx, *addresses)
    audit.record(tx, actor, "reopen", addresses[1])
    keys, later_keys = (passages.keys_of_owner(tx, record.id) for record in (earlier, later))
    if not (keys and later_keys):
        return
    was_confirmed = verdicts.reopen(tx, keys, later_keys)
    edits.follow_verdicts(tx, later_keys)
    if stated := claims.of_passages(tx, [*keys, *later_keys]):
        claims.redo_endings(tx, [claim.id for claim in stated])
        values = {
            (claim.holder_id, claim.value_id) for claim in stated if claim.key in keys and was_confirmed
        }
        endings = (claim for claim in stated if claim.extractor == "verdict" and claim.key in later_keys)
        claims.delete(tx, [claim.id for claim in endings if (claim.holder_id, claim.value_id) in values])
        rederive(tx, stated, whole_slots=True)
    is_a_challenge = isinstance(later, FactRow) and later.trust == AGENT < earlier.trust
    if is_a_challenge and not verdicts.unsettled(tx, times.now(), [*keys, *later_keys]):
        reviews.ask(tx, reviews.CONFLICT, *addresses)


def _successor_from(tx: Transaction, loser: Owner, winner: Owner) -> FactRow | None:
    """Return the fact that supersedes `loser`, if that is `winner` or cites it."""
    successor = facts.get(tx, loser.superseded_by) if loser.superseded_by else None
    if successor is None:
        return None
    cited = [evidence.source_id for evidence in facts.evidence_for(tx, [successor.id]).get(successor.id, [])]
    return successor if winner.id in (successor.id, *cited) else None
