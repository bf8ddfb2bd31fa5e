"""Ranking notes by exact terms, which may lie in different passages of one note."""

from collections import defaultdict
from collections.abc import Sequence

from memex.storage.database import Condition, Transaction
from memex.text import terms

_EVERY_PASSAGE = 2**31 - 1
# Reciprocal rank fusion. A small constant lets the first places stand out.
_DAMPING = 10


def rank(tx: Transaction, found: list[str] | None, keywords: Sequence[str], where: Condition) -> list[str]:
    """Ids of notes, best first. Keywords lift and add to what a query `found`; alone, all must match."""
    rankings = [_holding(tx, keyword, where) for keyword in keywords]
    if found is not None:
        return _fused([*rankings, found])
    common = set(rankings[0]).intersection(*rankings[1:])
    return _fused([[each for each in ranking if each in common] for ranking in rankings])


def _holding(tx: Transaction, keyword: str, where: Condition) -> list[str]:
    """An identifier such as `C++` must be there whole, and several words side by side."""
    whole = terms.EXACT + keyword.casefold()
    term = whole if whole in terms.identifiers(keyword) else " ".join(w.term for w in terms.words(keyword))
    rows = tx.keyword_candidates([term], where, _EVERY_PASSAGE) if term else []
    return list(dict.fromkeys(row["owner_id"] for row in rows))


def _fused(rankings: Sequence[Sequence[str]]) -> list[str]:
    scores: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for place, source_id in enumerate(ranking):
            scores[source_id] += 1 / (_DAMPING + place)
    return sorted(scores, key=lambda source_id: -scores[source_id])
