"""The `precise` profile's signals: a closer look at the turns, and the cross-encoder's verdicts.

The cross-encoder is slow, so it reads only the best candidates, and of a long turn only the best part.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import median_high

from memex.language.changes import in_third_person
from memex.search import fitted_weights
from memex.search.channels.semantic import SemanticChannel
from memex.search.query import Query
from memex.search.ranking import Candidate, Channel, Fusion, Pool, evidence_level, top_candidates
from memex.search.signals import conversation
from memex.storage.database import Transaction
from memex.storage.records import passages
from memex.text.terms import words

Rerank = Callable[[str, Sequence[str]], list[float]]

# How deep each channel looks for turns, and how many get the signals of their conversation.
TURN_DEPTH = 200
# The cross-encoder reads this many turns, or fewer passages of other kinds, which are read whole.
MAX_TURNS_READ, MAX_PASSAGES_READ = 36, 30
_TURN_CHARACTERS, _QUESTION_CHARACTERS = 350, 150
_LOGITS_PER_UNIT = 10
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\s*\n\s*")


def look_closer(tx: Transaction, pool: Pool, channels: Sequence[Channel], fusion: Fusion) -> None:
    """Bring in more turns, and measure their meaning by contrast with each other."""
    from memex.search.signals import contrast

    if not contrast.turns_with_meaning(pool.candidates) or not _is_worth_reading(pool, fusion):
        return
    deeper = {key for channel in channels for key in channel.find(pool.where, TURN_DEPTH)}
    pool.admit(entry for entry in passages.entries(tx, deeper - pool.by_key.keys()) if entry.place)
    turns = contrast.turns_with_meaning(pool.candidates)
    fusion.weigh(turns)
    for channel in channels:
        if isinstance(channel, SemanticChannel) and len(turns) >= contrast.MIN_TURNS:
            pool.score_also_by(contrast.Contrast(channel.similarities, turns).score)


def add_signals(query: Query, pool: Pool, fusion: Fusion, reranker: Rerank) -> None:
    """Score the best candidates with the cross-encoder.

    The signal counts from the worst of them, so that being read costs a document nothing.
    """
    if not _is_worth_reading(pool, fusion):
        return
    leaders = _affordable(top_candidates(pool.candidates, MAX_TURNS_READ))
    in_order = sorted(pool.candidates, key=lambda candidate: candidate.entry.ordinal)
    endings = {turn.entry.place: turn.entry.text for turn in in_order if turn.entry.place}
    logits = reranker(query.text, [_as_read(candidate, endings) for candidate in leaders])
    worst = min(logits)
    for candidate, logit in zip(leaders, logits, strict=True):
        signal = "reread_turn" if candidate.entry.place else "reread"
        candidate.signals[signal] = (logit - worst) / _LOGITS_PER_UNIT
    _add_turn_signals(pool.candidates, (median_high(logits) - worst) / _LOGITS_PER_UNIT)
    fusion.weigh_turns_by(fitted_weights.REREAD_TURNS)


def _is_worth_reading(pool: Pool, fusion: Fusion) -> bool:
    """False if nothing passes the floor, or if the best hit is not English, which is all the model knows."""
    if not any(evidence_level(candidate) >= 1 for candidate in pool.candidates):
        return False
    fusion.weigh(pool.candidates)
    return not top_candidates(pool.candidates, 1)[0].is_beyond_model


def _affordable(ranked: Sequence[Candidate]) -> list[Candidate]:
    costs = accumulate(MAX_PASSAGES_READ if hit.entry.place else MAX_TURNS_READ for hit in ranked)
    return [
        hit for hit, cost in zip(ranked, costs, strict=True) if cost <= MAX_PASSAGES_READ * MAX_TURNS_READ
    ]


def _add_turn_signals(candidates: Sequence[Candidate], median: float) -> None:
    """Mark the turns that were read, and give each turn its day's best lead over the median verdict."""
    turns = [(turn, conversation.day_of(turn.entry)) for turn in candidates if "length" in turn.signals]
    leads: dict[tuple[int, int], float] = {}
    for turn, day in turns:
        if "reread_turn" in turn.signals:
            turn.signals["shortlisted"] = 1.0
            leads[day] = max(leads.get(day, 0), turn.signals["reread_turn"] - median)
    for turn, day in turns:
        turn.signals["reread_thread"] = leads.get(day, 0)


def _as_read(candidate: Candidate, endings: Mapping[int, str]) -> str:
    """Return a passage as the model reads it. `endings` has the last known passage of each turn.

    The model learned from articles, so a person's "I" becomes their name, and a reply follows its question.
    """
    entry, question = candidate.entry, ""
    text, heading = entry.text, entry.speaker or entry.title
    if entry.place:
        text = _best_part(text, candidate.by_term)
        if entry.speaker and not conversation.is_role(entry.speaker):
            text, question = (
                in_third_person(text, entry.speaker),
                _last_question(endings.get(entry.place - 1)),
            )
    return f"{question}{heading}: {text}" if heading else text


def _last_question(text: str | None) -> str:
    questions = [sentence for sentence in _SENTENCE_END.split(text or "") if "?" in sentence]
    return f"{questions[-1].rpartition('?')[0][-_QUESTION_CHARACTERS:]}? " if questions else ""


def _best_part(text: str, weights: Mapping[str, float]) -> str:
    """Return the run of sentences that holds most of the query. Of equal ones, the first."""
    if len(text) <= _TURN_CHARACTERS:
        return text
    sentences = _SENTENCE_END.split(text)
    held = [weights.keys() & {word.term for word in words(sentence)} for sentence in sentences]
    best = max(
        _runs(sentences),
        key=lambda run: sum(weights[term] for term in sorted(set[str]().union(*held[run]))),
    )
    return " ".join(sentences[best])


def _runs(sentences: Sequence[str]) -> Iterator[slice]:
    """Yield, for each sentence, the longest run from it on that fits."""
    for start in range(len(sentences)):
        lengths = accumulate(len(sentence) + 1 for sentence in sentences[start:])
        yield slice(start, start + max(1, sum(length <= _TURN_CHARACTERS for length in lengths)))
