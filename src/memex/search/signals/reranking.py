"""The cross-encoder's signal. It is slow, so it reads only the best candidates."""

from collections.abc import Callable, Sequence

from memex.search.query import Query
from memex.search.ranking import Candidate, Fusion, Pool, evidence_level, top_candidates

Rerank = Callable[[str, Sequence[str]], list[float]]

MAX_RERANKED = 30
_CONTEXT_CHARACTERS = 300
_LOGITS_PER_UNIT = 10


def add_signals(query: Query, pool: Pool, fusion: Fusion, reranker: Rerank) -> None:
    """Score the best candidates with the cross-encoder.

    The signal counts from the worst of them, so that being read costs a passage nothing.
    """
    if not any(evidence_level(candidate) >= 1 for candidate in pool.candidates):
        return
    fusion.weigh(pool.candidates)
    leaders = top_candidates(pool.candidates, MAX_RERANKED)
    if leaders[0].is_beyond_model:  # The cross-encoder knows only English too.
        return
    by_place = {candidate.entry.place: candidate for candidate in pool.candidates if candidate.entry.place}
    logits = reranker(
        query.text,
        [_in_context(candidate, by_place.get((candidate.entry.place or 0) - 1)) for candidate in leaders],
    )
    worst = min(logits)
    for candidate, logit in zip(leaders, logits, strict=True):
        signal = "reread_turn" if candidate.entry.place else "reread"
        candidate.signals[signal] = (logit - worst) / _LOGITS_PER_UNIT


def _in_context(candidate: Candidate, before: Candidate | None) -> str:
    """Return a passage as the model reads it: after the end of the previous turn, and with its heading."""
    lead = f"{before.entry.text[-_CONTEXT_CHARACTERS:]} " if before else ""
    heading = candidate.entry.speaker or candidate.entry.title
    return f"{lead}{heading}: {candidate.entry.text}" if heading else lead + candidate.entry.text
