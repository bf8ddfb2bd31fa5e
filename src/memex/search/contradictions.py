"""Live facts that a new one may be at odds with. The caller judges; nothing is ended here."""

import json

from memex.domain import times
from memex.domain.records import Fact
from memex.domain.scope import Scope
from memex.search.bm25 import Lexicon
from memex.search.query import meaningful_words
from memex.storage import facts, filters
from memex.storage.database import Transaction
from memex.storage.facts import FactRow
from memex.text.terms import fold

_CONSIDERED = 50
_REPORTED = 5
_LEAST_OVERLAP = 0.5
_OPENING = 2000


def may_contradict(tx: Transaction, fact: FactRow) -> list[Fact]:
    """Those about the same thing, or that share at least half of the shorter statement's words."""
    terms, topics = _terms(fact.statement), _topics(fact)
    sought = Lexicon(tx).rarest_present(sorted(terms | _terms(" ".join(topics))))
    scope = Scope(
        now=times.now(),
        kinds=("fact",),
        folders=(fact.folder, "") if fact.folder else (),
        exclude_ids=(fact.id,),
    )
    rows = tx.keyword_candidates(sought, filters.where(scope), _CONSIDERED) if sought else []
    rivals = []
    owners = dict.fromkeys(row["owner_id"] for row in rows)
    for other in filter(None, (facts.get(tx, owner) for owner in owners)):
        other_terms = _terms(other.statement)
        overlap = len(terms & other_terms) / max(1, min(len(terms), len(other_terms)))
        if overlap >= _LEAST_OVERLAP or topics & _topics(other):
            rivals.append(other)
    return [facts.describe(tx, rival) for rival in rivals[:_REPORTED]]


def _terms(text: str) -> set[str]:
    return {word.term for word in meaningful_words(text[:_OPENING])}


def _topics(fact: FactRow) -> set[str]:
    slots = (f"{relation['subject']} {relation['predicate']}" for relation in json.loads(fact.relations))
    return set(map(fold, [*json.loads(fact.about), *slots]))
