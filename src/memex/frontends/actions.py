"""What a person can do to a record in the web and terminal UIs, who may do it, and how to undo it.

Each action is an operation of the API. It returns the steps that undo it, which are actions too and are held
to the same rights, so that no front end has to keep any state.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from memex.api.knowledge_base import KnowledgeBase
from memex.domain import categories, times
from memex.domain.errors import InvalidInputError, MemexError, NotAllowedError
from memex.domain.names import SHARED, is_in_a_project
from memex.domain.records import Fact, Source
from memex.domain.reports import Grant

Record = Source | Fact


class Step(NamedTuple):
    """One action on one record. `value` is a text, a folder, a trust level or another record's address."""

    action: str
    uri: str
    value: str = ""


@dataclass
class Outcome:
    """The addresses that were acted on, why each of the others failed, and the steps that undo it all."""

    done: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    undo: list[Step] = field(default_factory=list)


def _correct(kb: KnowledgeBase, record: Record, text: str, trust: str) -> list[Step]:
    started, corrected = times.to_datetime(times.now()), kb.correct(record.uri, text, trust=trust)
    if isinstance(record, Source) and isinstance(corrected, Source):
        if corrected.revision == record.revision:
            return []
        revert = Step("revert", record.uri, str(record.revision))
        return (
            [revert]
            if corrected.trust == record.trust
            else [revert, Step("demote", record.uri, record.trust)]
        )
    if corrected.uri == record.uri:
        return []
    reopen = Step("reopen", record.uri, corrected.uri)
    is_new = isinstance(corrected, Fact) and corrected.recorded_at >= started
    return [Step("forget", corrected.uri), reopen] if is_new else [reopen]


def _revert(kb: KnowledgeBase, record: Record, number: str, trust: str) -> list[Step]:
    """Make an earlier revision's text and date those of a new one."""
    for revision in kb.history(record.uri).revisions:
        if str(revision.number) == number:
            kb.update(record.uri, revision.content, title=revision.title, at=revision.at, trust=trust)
            return []
    raise InvalidInputError(f"it has no revision {number[:20]!r}")


def _forget(kb: KnowledgeBase, record: Record, reason: str, trust: str) -> list[Step]:
    if record.forgotten:  # It went with one that was selected before it.
        return []
    kb.forget(record.uri, reason=reason, trust=trust)
    return [Step("restore", record.uri)]


def _restore(kb: KnowledgeBase, record: Record, _: str, trust: str) -> list[Step]:
    if not record.forgotten:  # It came back with another.
        return []
    kb.restore(record.uri, trust=trust)
    return [Step("forget", record.uri, record.forgotten.reason)]


def _erase(kb: KnowledgeBase, record: Record, _: str, trust: str) -> list[Step]:
    if not (record.forgotten and record.forgotten.redacted):
        kb.forget(record.uri, redact=True, trust=trust)
    return []


def _marking(mark: Literal["pin", "mute"], undo: bool) -> "Run":
    def run(kb: KnowledgeBase, record: Record, _: str, __: str) -> list[Step]:
        (kb.pin if mark == "pin" else kb.mute)(record.uri, undo=undo)
        return [Step("pin" if record.pinned else "mute" if record.muted else f"un{mark}", record.uri)]

    return run


def _promote(kb: KnowledgeBase, record: Record, level: str, _: str) -> list[Step]:
    if not level and record.trust != "agent":
        return []
    kb.promote(record.uri, level or "user")
    # With its new trust, a fact supersedes what it had only challenged.
    rivals = record.conflicts if isinstance(record, Fact) else []
    ended = [rival for rival in rivals if kb.describe(rival).superseded_by == record.uri]
    return [Step("demote", record.uri, record.trust), *(Step("reopen", rival, record.uri) for rival in ended)]


def _demote(kb: KnowledgeBase, record: Record, level: str, _: str) -> list[Step]:
    kb.demote(record.uri, level or "agent")
    return [Step("promote", record.uri, record.trust)]


def _move(kb: KnowledgeBase, record: Record, folder: str, _: str) -> list[Step]:
    return (
        [Step("move", record.uri, record.folder)]
        if kb.move(record.uri, folder).folder != record.folder
        else []
    )


def _share(kb: KnowledgeBase, record: Record, _: str, __: str) -> list[Step]:
    shared = kb.share(record.uri)
    if shared.outcome in ("edited", "unchanged"):
        raise InvalidInputError(f"it is shared already, as {shared.path}")
    # What an update wrote over is in git, if anywhere.
    return [Step("unshare", record.uri)] if shared.outcome == "written" else []


def _unshare(kb: KnowledgeBase, record: Record, _: str, __: str) -> list[Step]:
    kb.share(record.uri, undo=True)
    return [Step("share", record.uri)]


def _deciding(verdict: Literal["approve", "decline"], undo: bool) -> "Run":
    def run(kb: KnowledgeBase, record: Record, _: str, __: str) -> list[Step]:
        (kb.review.approve if verdict == "approve" else kb.review.decline)(record.uri, undo=undo)
        before = "approve" if record.trust != "agent" else "decline" if record.muted else "unapprove"
        return [Step(before, record.uri)]

    return run


def _settling(replaced: bool) -> "Run":
    def run(kb: KnowledgeBase, record: Record, later: str, trust: str) -> list[Step]:
        kb.review.confirm(record.uri, replaced, by=later, trust=trust)
        return [Step("reopen", record.uri, later)]

    return run


def _keeping(side: Literal["earlier", "later", "both"]) -> "Run":
    def run(kb: KnowledgeBase, record: Record, later: str, trust: str) -> list[Step]:
        kept, other = (later, record.uri) if side == "later" else (record.uri, later)
        if kb.review.keep(kept, other, both=side == "both", trust=trust).action == "unchanged":
            raise InvalidInputError("it was already settled")
        return [Step("reopen", record.uri, later)]

    return run


def _reopen(kb: KnowledgeBase, record: Record, later: str, trust: str) -> list[Step]:
    kb.review.reopen(record.uri, later, trust=trust)
    return []


Run = Callable[[KnowledgeBase, Record, str, str], list[Step]]


class Action(NamedTuple):
    """`done` says what happened. It `needs` the right to write, user trust too, or the owner in person."""

    run: Run
    done: str
    needs: Literal["write", "user", "owner"]


ACTIONS = {
    "correct": Action(_correct, "Corrected", "write"),
    "revert": Action(_revert, "Reverted", "write"),
    "pin": Action(_marking("pin", undo=False), "Pinned", "user"),
    "unpin": Action(_marking("pin", undo=True), "Unpinned", "user"),
    "mute": Action(_marking("mute", undo=False), "Muted", "user"),
    "unmute": Action(_marking("mute", undo=True), "Unmuted", "user"),
    "promote": Action(_promote, "Promoted", "owner"),
    "demote": Action(_demote, "Demoted", "user"),
    "share": Action(_share, "Wrote a file for you to commit, with", "owner"),
    "unshare": Action(_unshare, "Removed the shared file of", "owner"),
    "approve": Action(_deciding("approve", undo=False), "Approved", "owner"),
    "decline": Action(_deciding("decline", undo=False), "Declined", "owner"),
    "unapprove": Action(_deciding("approve", undo=True), "Took back the approval of", "owner"),
    "move": Action(_move, "Moved", "user"),
    "forget": Action(_forget, "Forgot", "write"),
    "restore": Action(_restore, "Brought back", "write"),
    "erase": Action(_erase, "Erased", "owner"),
    "confirm": Action(_settling(replaced=True), "Confirmed the change to", "write"),
    "deny": Action(_settling(replaced=False), "Kept", "write"),
    "keep-earlier": Action(_keeping("earlier"), "Kept", "write"),
    "keep-later": Action(_keeping("later"), "Replaced", "write"),
    "keep-both": Action(_keeping("both"), "Kept", "write"),
    "reopen": Action(_reopen, "Reopened", "write"),
}


# The answers to each kind of question in the inbox: the action, its key and its words.
ANSWERS = {
    "change": [("confirm", "y", "Yes, replace it"), ("deny", "n", "No, both hold")],
    "conflict": [
        ("keep-earlier", "1", "The first"),
        ("keep-later", "2", "The second"),
        ("keep-both", "b", "Both"),
    ],
    "rule": [("approve", "y", "Approve"), ("decline", "n", "Decline")],
    "contradiction": [],
}


def allowed(grant: Grant) -> set[str]:
    """Return the names of the actions that a caller may try."""
    is_a_person = grant.write and grant.trust != "agent"
    has = {"write": grant.write, "user": is_a_person, "owner": is_a_person and grant.edits_files}
    return {name for name, action in ACTIONS.items() if has[action.needs]}


def offered(record: Record, grant: Grant) -> list[str]:
    """Return the actions that make sense for a source or a stored fact, and that the caller may take."""
    if record.forgotten:
        names = [] if record.forgotten.redacted else ["restore", "erase"]
    else:
        is_a_note = isinstance(record, Source) and record.kind == "note"
        is_shared = isinstance(record, Source) and is_a_note and record.metadata.get("source") == SHARED
        is_a_statement = isinstance(record, Fact) or record.kind == "episode"
        sensible = {
            "approve" if record.trust == "agent" else "unapprove": is_shared,
            "correct": not (is_a_note or record.superseded_by or record.category == categories.OUTLINE),
            "unpin" if record.pinned else "pin": record.category not in categories.UNSEARCHED,
            "unmute" if record.muted else "mute": True,
            "promote": record.trust == "agent" and record.category != categories.OUTLINE and not is_shared,
            "share": is_a_statement and is_in_a_project(record.folder) and not record.superseded_by,
            "move": not is_a_note,
            "forget": not is_a_note,
            "erase": not is_a_note,
        }
        names = [name for name, makes_sense in sensible.items() if makes_sense]
    may_change = grant.trust != "agent" or record.trust == "agent"
    return [name for name in names if may_change and name in allowed(grant)]


def stating(kb: KnowledgeBase, uri: str) -> list[Record]:
    """Return the record at an address, or for a relation the memories that state it."""
    record = kb.describe(uri)
    if isinstance(record, Source):
        return [kb.describe(record.uri)]  # An address may name an earlier revision.
    return (
        [record] if kb.history(record.uri).revisions else [kb.describe(stated) for stated in record.evidence]
    )


def require_allowed(grant: Grant, steps: Iterable[Step]) -> None:
    """Raise `InvalidInputError` for an unknown action, and `NotAllowedError` for one beyond the grant."""
    for step in steps:
        if step.action not in ACTIONS:
            raise InvalidInputError(f"unknown action {step.action[:80]!r}; choose from {', '.join(ACTIONS)}")
        if step.action not in allowed(grant):
            needs = ACTIONS[step.action].needs
            raise NotAllowedError(_REFUSALS[needs if grant.write else "write"].format(step.action))


_REFUSALS = {
    "write": "this token can only read; one made with --write can {}",
    "user": "it takes a token with user trust to {}",
    "owner": "only the owner can {}, signed in by the printed link, or with the memex command",
}


def perform(kb: KnowledgeBase, grant: Grant, steps: list[Step]) -> Outcome:
    """Take each step. One that fails stops no other, but nothing is done if the grant forbids any."""
    require_allowed(grant, steps)
    outcome, targets = Outcome(), dict[Step, None]()
    for step in steps:  # First, since forgetting one memory takes its relations away.
        try:
            records = stating(kb, step.uri)
            if step.action == "correct" and len(records) > 1:
                raise InvalidInputError("several memories state it; open each to correct it")
            targets |= {step._replace(uri=record.uri): None for record in records}
        except MemexError as error:
            outcome.failed[step.uri] = str(error)
    for action, uri, value in targets:
        try:
            outcome.undo[:0] = ACTIONS[action].run(kb, kb.describe(uri), value, grant.trust)
            outcome.done.append(uri)
        except MemexError as error:
            outcome.failed[uri] = str(error)
    return outcome
