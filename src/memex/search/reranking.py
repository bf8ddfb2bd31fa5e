"""The cross-encoder's signal. It is slow, so it reads only the best candidates."""

from collections.abc import Callable, Sequence

from memex.search.candidates import Candidate, Pool, best
from memex.search.fusion import Fusion
from memex.search.query import Query
from memex.search.selection import sureness

Judge = Callable[[str, Sequence[str]], list[float]]

_REREAD = 30
_CONTEXT_CHARACTERS = 300
_LOGITS_A_UNIT = 10


def add_signals(query: Query, pool: Pool, fusion: Fusion, judge: Judge) -> None:
    """Measured from the worst of those that it reads, so that being read costs a passage nothing."""
    if not any(sureness(each) >= 1 for each in pool.candidates):
        return
    fusion.weigh(pool.candidates)
    reread = best(pool.candidates, _REREAD)
    by_place = {each.entry.place: each for each in pool.candidates if each.entry.place}
    logits = judge(
        query.text, [_in_context(each, by_place.get((each.entry.place or 0) - 1)) for each in reread]
    )
    worst = min(logits)
    for candidate, logit in zip(reread, logits, strict=True):
        signal = "reread_turn" if candidate.entry.place else "reread"
        candidate.signals[signal] = (logit - worst) / _LOGITS_A_UNIT


def _in_context(candidate: Candidate, before: Candidate | None) -> str:
    lead = f"{before.entry.text[-_CONTEXT_CHARACTERS:]} " if before else ""
    heading = candidate.entry.speaker or candidate.entry.title
    return f"{lead}{heading}: {candidate.entry.text}" if heading else lead + candidate.entry.text
