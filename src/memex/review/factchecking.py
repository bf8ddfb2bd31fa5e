"""A verdict on a statement, from the records for and against it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from memex.domain.errors import InvalidInputError, ProviderError, StorageError
from memex.domain.results import Hit
from memex.domain.review import Factcheck, Verdict, Witness
from memex.domain.scope import Scope
from memex.domain.vocabulary import TRUSTS
from memex.models.chat import ChatModel
from memex.review import contradicting, judging, witnesses
from memex.review.clauses import Clause, clauses_of
from memex.review.comparing import Stance
from memex.review.witnesses import Testimony
from memex.storage import statements
from memex.storage.database import Database, Transaction

_MOST_CLAIMS = 12
_SHOWN = 5
_WORST_FIRST: tuple[Verdict, ...] = ("contradicted", "uncertain", "no_match", "verified")
_OF_A_DENIAL = {
    "verified": "what it denies is on record",
    "contradicted": "the records agree that it is not so",
}


class _Finding(NamedTuple):
    """`beaten` is the side that something later has replaced."""

    verdict: Verdict
    confidence: float
    reason: str
    pro: Sequence[Testimony] = ()
    contra: Sequence[Testimony] = ()
    beaten: Sequence[Testimony] = ()


def check(
    db: Database, statement: str, scope: Scope, hits: Sequence[Hit], model: ChatModel | None
) -> Factcheck:
    """A statement of several clauses is verified only if each is."""
    claims = clauses_of(statement.strip().rstrip("?")) or clauses_of(
        " ".join(statement.split()).strip("?`#-* ")
    )
    if not claims:
        raise InvalidInputError("there is no statement to check; give a sentence such as: Billing uses Redis")
    if len(claims) > _MOST_CLAIMS:
        raise InvalidInputError(f"that is over {_MOST_CLAIMS} statements; check them a few at a time")
    with db.read() as tx:
        found = witnesses.keys_of(tx, hits)
        heard = [witnesses.hear(tx, claim, scope, found) for claim in claims]
        findings = [_weigh(tx, claim, own, scope) for claim, own in zip(claims, heard, strict=True)]
    if scope.as_of is None:
        _link(db, findings)
    ranks = {key: rank for rank, key in reversed(list(enumerate(found)))}
    ranked = sorted(chain(*heard), key=lambda each: (-each.stance, ranks.get(each.entry.key, len(found))))
    checked = _report(statement, findings, ranked)
    if model is None or checked.verdict == "no_match":
        return checked
    try:
        return judging.judge(model, checked, scope.moment)
    except ProviderError as error:
        return replace(checked, warning=f"judged without the LLM: {error}")


def _weigh(tx: Transaction, claim: Clause, heard: list[Testimony], scope: Scope) -> _Finding:
    finding = _weigh_affirmed(tx, heard, scope)
    if not claim.negated:
        return finding
    if (
        finding.verdict == "contradicted"
        and all(each.stance is Stance.DOUBTS for each in finding.contra)
        and not finding.pro
    ):
        return _Finding("uncertain", 0.5, "a record gives another value, but both could hold")
    opposite: dict[Verdict, Verdict] = {"verified": "contradicted", "contradicted": "verified"}
    return finding._replace(
        verdict=opposite.get(finding.verdict, finding.verdict),
        reason=_OF_A_DENIAL.get(finding.verdict, finding.reason),
        pro=finding.contra,
        contra=finding.pro,
    )


def _weigh_affirmed(tx: Transaction, heard: list[Testimony], scope: Scope) -> _Finding:
    def having(*stances: Stance, ended: bool = False) -> list[Testimony]:
        chosen = (each for each in heard if each.stance in stances and bool(each.ended) == ended)
        return sorted(chosen, key=lambda each: each.rank, reverse=True)

    pro, contra = having(Stance.STATES), having(Stance.EXCLUDES, Stance.DENIES)
    former = having(Stance.STATES, ended=True)
    if not (pro or contra or former):
        pro, former = having(Stance.IMPLIES), having(Stance.IMPLIES, ended=True)
    if pro:
        reconciled = statements.reconciled(tx, [each.entry.owner_id for each in pro])
        contra = [
            each
            for each in contra
            if any(contradicting.could_clash(each.entry, other.entry, reconciled) for other in pro)
        ]
        finding = _between(pro, contra)
        if finding.verdict == "verified" and any(
            pro[0].entry.key in each.changes and not each.ended for each in heard
        ):
            return _Finding(
                "uncertain", 0.6, "it was stored, but a later record tells of a change", pro, contra
            )
        return finding
    if former:
        successors = contra or witnesses.successors_of(tx, former, scope)
        if former[0].ended == "revised" and not successors:
            return _Finding("uncertain", 0.6, "only an earlier revision said so", former)
        how = "has ended" if not successors else "was replaced"
        return _Finding("contradicted", 0.9, f"it held once, but {how}", former, successors)
    if contra:
        how = "denies it" if contra[0].stance is Stance.DENIES else "gives another value"
        return _Finding("contradicted", _sureness(contra), f"a record {how}", (), contra)
    if doubts := having(Stance.DOUBTS):
        return _Finding("contradicted", 0.55, "a record gives another value of the same sort", (), doubts)
    if any(not each.ended for each in heard):
        return _Finding("uncertain", 0.5, "records bear on it, but none settles it")
    return _Finding("no_match", 0.0, "nothing stored bears on it")


def _between(pro: list[Testimony], contra: list[Testimony]) -> _Finding:
    """Trust decides, then recency."""
    if not contra:
        return _Finding("verified", _sureness(pro), "a current record says so", pro)
    if pro[0].rank == contra[0].rank:
        return _Finding("uncertain", 0.5, "records of the same trust and time disagree", pro, contra)
    wins = pro[0].rank > contra[0].rank
    winner, losers = (pro[0], contra) if wins else (contra[0], pro)
    beaten = [each for each in losers if each.entry.at < winner.entry.at]
    if len(beaten) < len(losers):
        trust = TRUSTS[winner.entry.trust]
        reason = f"records disagree, and the one of {trust} trust says {'so' if wins else 'otherwise'}"
        return _Finding("verified" if wins else "contradicted", 0.6, reason, pro, contra, beaten)
    if wins:
        return _Finding("verified", 0.8, "the latest record says so", pro, contra, beaten)
    return _Finding("contradicted", 0.8, "it was stored, but a later record replaces it", pro, contra, beaten)


def _sureness(agreeing: Sequence[Testimony]) -> float:
    """Each further record halves the doubt."""
    doubt = (0.3 if agreeing[0].stance is Stance.IMPLIES else 0.15) - 0.05 * agreeing[0].entry.trust
    return round(1 - max(0.01, doubt / 2 ** (len({each.uri for each in agreeing}) - 1)), 2)


def _link(db: Database, findings: Sequence[_Finding]) -> None:
    pairs = [
        pair
        for finding in findings
        for one in finding.pro[:_SHOWN]
        for other in finding.contra[:_SHOWN]
        if not one.ended and not other.ended and (pair := contradicting.between(one.entry, other.entry))
    ]
    if pairs:
        with suppress(StorageError), db.note() as tx:  # A check never waits for a writer.
            contradicting.link(tx, pairs)


def _report(statement: str, findings: Sequence[_Finding], heard: Sequence[Testimony]) -> Factcheck:
    worst = min(findings, key=lambda each: (_WORST_FIRST.index(each.verdict), each.confidence))
    if worst.verdict == "no_match" and any(each.verdict == "verified" for each in findings):
        worst = _Finding("uncertain", 0.5, "only a part of it is on record")
    beaten = {each.entry.key for finding in findings for each in finding.beaten}

    def shown(side: Iterable[Testimony]) -> list[Witness]:
        listed = (each.shown(each.entry.key in beaten) for each in side)
        return list({(each.uri, each.content): each for each in listed}.values())[:_SHOWN]

    ordered = [worst, *(each for each in findings if each is not worst)]
    supporting = shown(each for finding in ordered for each in finding.pro)
    against = shown(each for finding in ordered for each in finding.contra)
    taken = {each.uri for each in (*supporting, *against)}
    return Factcheck(
        statement=statement,
        verdict=worst.verdict,
        confidence=worst.confidence,
        reason=worst.reason,
        supporting=supporting,
        contradicting=against,
        related=shown(each for each in heard if not each.ended and each.uri not in taken),
    )
