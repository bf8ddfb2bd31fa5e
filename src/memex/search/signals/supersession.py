"""Putting what is true now above what it replaced, and a correction above what it corrects."""

from collections import defaultdict

from memex.domain.names import fact_address
from memex.language.predicates import wordings_of
from memex.search.query import Query
from memex.search.ranking import Candidate, Pool, evidence_level
from memex.storage import verdicts
from memex.storage.database import Transaction
from memex.storage.graph import claims
from memex.storage.records import sources
from memex.storage.verdicts import Change
from memex.text.terms import words

_OUTDATED_KEEPS = 0.6
_JUST_ABOVE = 1.03
# A passage that is only partly changed yields to a successor that matches nearly as well.
_NEARLY_AS_WELL = 0.7
_ABOUT_AS_WELL = 0.88
_SHORT_TURN_WORDS = 20
_MATCHING_CORRECTION = 0.5
# Stems that ask for an earlier state of things.
_EARLIER = frozenset(("befor", "previous", "earlier", "former", "ever"))


def note_relations(tx: Transaction, pool: Pool) -> None:
    stated = defaultdict(list)
    for row in claims.endings(tx, pool.by_key):
        stated[row["key"]].append(row)
    for key, rows in stated.items():
        pool.by_key[key].relations = [fact_address(row["relation_id"]) for row in rows]
        pool.by_key[key].holding = [row["predicate"] for row in rows if not row["ended_by"]]


def prefer_current(tx: Transaction, query: Query, pool: Pool, moment: int, weight: float) -> None:
    """Mark what has been changed, and lift what changed it just above.

    Each lift starts from a passage's own score, so scores do not grow along a chain. `weight` scales the
    lift of what is only possibly a change. What is outdated loses score, unless the query asks for the past.
    """
    asks_for_the_past = not _EARLIER.isdisjoint(query.every_term)
    if query.periods or asks_for_the_past:
        weight = 0
    if weight:
        _prefer_later_of_equals(tx, pool, moment)
    if not (changes := verdicts.chains(tx, pool.by_key, moment)):
        return
    last_word = verdicts.LastWords(changes)
    matched = [(old, old.score) for old in pool.candidates if old.entry.key in changes]
    pool.include(key for old, _ in matched for key in last_word.successors(old.entry.key))
    scores = {key: candidate.score for key, candidate in pool.by_key.items()}
    for old, score in matched:
        change = changes[old.entry.key][0]
        for step, key in enumerate(last_word.successors(old.entry.key) if not change.challenges else ()):
            if not (new := pool.by_key.get(key)):
                continue
            needed = _share_needed(old, new, change)
            if (share := 1 if change.is_sure else weight) and scores[key] >= needed * score:
                target = scores[key] + share * (score * _JUST_ABOVE**step - scores[key])
                _lift(new, "replaces" if change.is_sure else "later", above=target)
                if not needed:
                    new.evidence["replaces"] = max(evidence_level(old), new.evidence.get("replaces", 0))
    for key in changes.keys() & pool.by_key.keys():
        old = pool.by_key[key]
        old.change, old.last_word = changes[key][0], last_word(key)
        if old.change.outdates and not asks_for_the_past:
            old.adjustments["outdated"] = -(1 - _OUTDATED_KEEPS) * old.score


def _prefer_later_of_equals(tx: Transaction, pool: Pool, moment: int) -> None:
    """Where the judge is unclear and no word of the query favours the earlier passage, lift the later."""
    unclear = verdicts.unclear(tx, pool.by_key, moment)
    scores = {key: pool.by_key[key].score for pair in unclear for key in pair}
    for key, later_key in unclear:
        old, new = pool.by_key[key], pool.by_key[later_key]
        if old.by_term.keys() <= new.by_term.keys() and scores[later_key] >= _ABOUT_AS_WELL * scores[key]:
            _lift(new, "later", above=scores[key])


def _share_needed(old: Candidate, new: Candidate, change: Change) -> float:
    """Return the share of the score of `old` that `new` needs to go first: 0 if it answers in its place."""
    if old.entry.kind == "message" and old.entry.length > _SHORT_TURN_WORDS and not change.is_sure:
        return _ABOUT_AS_WELL  # A long turn says much besides what may have changed.
    if change.whole:
        return 0
    only_in_old = old.by_term.keys() - new.by_term.keys()
    changed = only_in_old & _terms_of(wordings_of(change.predicate) if change.predicate else change.statement)
    if 2 * len(changed) > len(only_in_old):  # It leads only by the words of what was changed.
        return 0
    asks_what_holds = not changed and any(only_in_old & _terms_of(wordings_of(name)) for name in old.holding)
    return _ABOUT_AS_WELL if asks_what_holds else _NEARLY_AS_WELL


def _terms_of(text: str) -> set[str]:
    return {word.term for word in words(text)}


def prefer_corrections(tx: Transaction, pool: Pool) -> None:
    feedback = [hit for hit in pool.candidates if hit.entry.kind == "feedback" and evidence_level(hit) >= 1]
    others = [hit.score for hit in pool.candidates if hit.entry.kind != "feedback"] if feedback else []
    if not others:
        return
    leading = max(others)
    metadata = sources.metadata_of(tx, [hit.entry.owner_id for hit in feedback])
    for hit in feedback:
        if metadata[hit.entry.owner_id].get("correction") and hit.score >= _MATCHING_CORRECTION * leading:
            _lift(hit, "corrects", above=leading)


def _lift(candidate: Candidate, name: str, above: float) -> None:
    if (shortfall := above * _JUST_ABOVE - candidate.score) > 0:
        candidate.lifts[name] = candidate.lifts.get(name, 0) + shortfall
