"""Putting what is true now above what it replaced, and a correction above what it corrects."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from operator import eq

from memex.domain.names import fact_address
from memex.graph.deriving import outdating
from memex.graph.predicates import wordings_of
from memex.graph.rules.bearing import LONGEST_REMARK, Bearing, bearing, terms_of_turns
from memex.graph.rules.lexicon import PREPOSITIONS
from memex.search.candidates import Candidate, Pool, best
from memex.search.query import Query
from memex.search.selection import sureness
from memex.storage import claims, passages, sources
from memex.storage.database import Transaction
from memex.text.terms import words

_OUTDATED_KEEPS = 0.6
_JUST_ABOVE = 1.03
# A passage that is only partly outdated yields to a successor that matches nearly as well.
_NEARLY_AS_WELL = 0.7
_MATCHING_CORRECTION = 0.5
# Stems that ask for an earlier state of things.
_EARLIER = frozenset(("befor", "previous", "earlier", "former"))
_PAST = frozenset(("did", "was", "were", "had", "origin"))
_STATEMENTS_COMPARED = 8
_TURNS_READ = 30
# The less that ties news to an answer, the more nearly as well it has to match.
_AS_WELL_FOR = {Bearing.NEW_STATE: 0.5, Bearing.NEW_VALUE: 0.4, Bearing.GIVEN_UP: 0.0}


def prefer_current(tx: Transaction, pool: Pool, moment: int) -> None:
    rows = claims.endings(tx, pool.by_key)
    stated = defaultdict(list)
    for row in rows:
        stated[row["key"]].append(fact_address(row["relation_id"]))
    for key, addresses in stated.items():
        pool.by_key[key].relations = addresses
    ended = outdating(rows, moment)
    for key in (key for key, outdated in ended.items() if outdated.at is not None):
        pool.by_key[key].adjustments["outdated"] = -(1 - _OUTDATED_KEEPS) * pool.by_key[key].score
    waiting = sorted(ended, key=lambda key: pool.by_key[key].entry.at)
    while waiting:  # Oldest first, and on to successors that were themselves replaced.
        old = pool.by_key[waiting.pop(0)]
        wholly_at, successors = ended[old.entry.key]
        if wholly_at is not None:
            old.adjustments.setdefault("outdated", 0.0)
            newly = outdating(claims.endings(tx, pool.include(successors)), moment)
            waiting += newly
            ended |= newly
        for new in (pool.by_key[key] for key in successors if key in pool.by_key):
            answers_instead = wholly_at is not None or _leads_by_wording(old, new, successors[new.entry.key])
            if answers_instead:
                new.evidence["replaces"] = max(sureness(old), new.evidence.get("replaces", 0))
            if answers_instead or new.score >= _NEARLY_AS_WELL * old.score:
                _lift(new, "replaces", above=old.score)
    for key in (key for key, outdated in ended.items() if outdated.at is not None):
        pool.by_key[key].evidence.pop("replaces", None)  # Or a long chain would crowd out what was asked for.


def _leads_by_wording(old: Candidate, new: Candidate, ended: str) -> bool:
    """Whether all that it has more of the query is its word for what has ended, as "lives" beside "moved"."""
    more = old.by_term.keys() - new.by_term.keys()
    return bool(more) and more <= {word.term for word in words(wordings_of(ended))}


def prefer_later(tx: Transaction, query: Query, pool: Pool, weight: float) -> None:
    """Of two short statements, the later goes first if it restates the other, or tells of a change to it.

    Both may be true, so neither is marked as outdated.
    """
    if query.periods or not _EARLIER.isdisjoint(query.every_term):
        return
    short = (candidate for candidate in pool.candidates if candidate.entry.length <= LONGEST_REMARK)
    short = (
        candidate for candidate in short if not (candidate.entry.exchange_id and "?" in candidate.entry.text)
    )
    statements = best(short, _STATEMENTS_COMPARED)
    asked = set(query.every_term)
    # News counts only for the best answer and for what has overtaken it.
    answers = best(statements, 1) if _PAST.isdisjoint(asked) else []
    for answer in answers:
        statements += _turns_after(tx, pool, answer, asked, besides=statements)
    statements.sort(key=lambda each: each.entry.at)
    matched = {each.entry.key: each.score for each in statements}
    for position, new in enumerate(statements):
        if "outdated" in new.adjustments:
            continue
        for old in statements[:position]:
            if new.entry.at == old.entry.at or new.entry.trust < old.entry.trust:
                continue
            is_an_answer = any(each is old for each in answers)
            if new.score < _NEARLY_AS_WELL * old.score or not _restates(new, old, asked):
                told = bearing(new.entry, old.entry, asked) if is_an_answer else None
                if not told or matched[new.entry.key] < _AS_WELL_FOR[told] * matched[old.entry.key]:
                    continue
                new.evidence["later"] = max(sureness(old), new.evidence.get("later", 0))
            rival = max(each.score for each in answers if each is not new) if is_an_answer else old.score
            _lift(new, "later", above=new.score + weight * (rival - new.score))
            answers += [new] * is_an_answer


def _turns_after(
    tx: Transaction, pool: Pool, answer: Candidate, asked: set[str], besides: Sequence[Candidate]
) -> list[Candidate]:
    """News of another home, job or partner, which may share no word with the question."""
    if not (sought := terms_of_turns(answer.entry.text, asked)):
        return []
    keys = {row["key"] for row in tx.keyword_candidates(sought, pool.where, _TURNS_READ)}
    entries = passages.entries(tx, keys - {each.entry.key for each in besides}, pool.where)
    told = [each for each in entries if bearing(each, answer.entry, asked) is Bearing.GIVEN_UP]
    pool.admit(told)
    return [pool.by_key[each.key] for each in told]


def _restates(new: Candidate, old: Candidate, asked: set[str]) -> bool:
    ours, theirs = (each.entry.terms.split()[: each.entry.length] for each in (new, old))
    opening = shared_opening(ours, theirs)
    ending = shared_opening(ours[opening:][::-1], theirs[opening:][::-1])
    added, dropped = ours[opening : len(ours) - ending], theirs[opening : len(theirs) - ending]
    if not added or not dropped or 2 * (opening + ending) < max(min(len(ours), len(theirs)), 3):
        return False
    if (added[0] in PREPOSITIONS) != (dropped[0] in PREPOSITIONS):
        return False  # "Is on leave" is no other value for "is Marta".
    # If they meet again within the difference, they differ in two places: most likely in their subjects too.
    in_two_places = dropped[0] in added[:-1] or added[0] in dropped[:-1]
    return not in_two_places and asked.intersection(dropped) <= set(ours)


def shared_opening(ours: Sequence[str], theirs: Sequence[str]) -> int:
    return sum(takewhile(bool, map(eq, ours, theirs)))


def prefer_corrections(tx: Transaction, pool: Pool) -> None:
    feedback = [each for each in pool.candidates if each.entry.kind == "feedback" and sureness(each) >= 1]
    others = [each.score for each in pool.candidates if each.entry.kind != "feedback"] if feedback else []
    if not others:
        return
    leading = max(others)
    metadata = sources.metadata_of(tx, [each.entry.owner_id for each in feedback])
    for each in feedback:
        if metadata[each.entry.owner_id].get("correction") and each.score >= _MATCHING_CORRECTION * leading:
            _lift(each, "corrects", above=leading)


def _lift(candidate: Candidate, name: str, above: float) -> None:
    if (shortfall := above * _JUST_ABOVE - candidate.score) > 0:
        candidate.lifts[name] = candidate.lifts.get(name, 0) + shortfall
