"""Rank notes by exact keywords, which may lie in different passages of one note."""

from collections import defaultdict
from collections.abc import Sequence

from memex.storage.database import Condition, Transaction
from memex.text import terms

_ALL_PASSAGES = 2**31 - 1
# Smaller than the constant of search's rank fusion, so that the first places stand out.
_DAMPING = 10


def rank(tx: Transaction, found: list[str] | None, keywords: Sequence[str], where: Condition) -> list[str]:
    """Return the ids of notes, best first.

    If a query has `found` some, the keywords reorder those and add to them. Without a query, a note must hold
    every keyword.
    """
    rankings = [_notes_with(tx, keyword, where) for keyword in keywords]
    if found is not None:
        return _fuse([*rankings, found])
    common = set(rankings[0]).intersection(*rankings[1:])
    return _fuse([[source_id for source_id in ranking if source_id in common] for ranking in rankings])


def _notes_with(tx: Transaction, keyword: str, where: Condition) -> list[str]:
    """Return the notes that hold a keyword, best first.

    An identifier such as `C++` must be there whole, and several words must be side by side.
    """
    whole = terms.EXACT + keyword.casefold()
    term = (
        whole if whole in terms.identifiers(keyword) else " ".join(word.term for word in terms.words(keyword))
    )
    rows = tx.keyword_candidates([term], where, _ALL_PASSAGES) if term else []
    return list(dict.fromkeys(row["owner_id"] for row in rows))


def _fuse(rankings: Sequence[Sequence[str]]) -> list[str]:
    """Merge rankings into one, by reciprocal rank fusion."""
    scores: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for place, source_id in enumerate(ranking):
            scores[source_id] += 1 / (_DAMPING + place)
    return sorted(scores, key=lambda source_id: -scores[source_id])
