"""Keeps the many turns of a long conversation from crowding out everything else."""

from collections import Counter
from collections.abc import Sequence

from memex.domain import categories
from memex.search import model
from memex.search.candidates import Candidate
from memex.search.selection import sureness
from memex.storage import turns

_JUST_ABOVE = 0.05
# Further turns of one conversation lose no more than so many would.
MAX_REPEATS = 4


def prefer_memories(candidates: Sequence[Candidate]) -> None:
    """Lift a memory that someone chose to keep above the raw turns, if it matches nearly as well."""
    best_turn = max((candidate.score for candidate in candidates if candidate.entry.place), default=0)
    for candidate in candidates:
        entry, score = candidate.entry, candidate.score
        is_memory = entry.category in categories.STATEMENTS or (
            entry.kind == "episode" and not entry.category
        )
        if is_memory and sureness(candidate) >= 1 and score >= model.CROWDING["memory"] * best_turn:
            candidate.lifts["memory"] = max(best_turn + _JUST_ABOVE * score - score, 0)


def spread_out(candidates: Sequence[Candidate]) -> None:
    """Lower a turn for each better one of its exchange or conversation. They tend to say the same."""
    owners, exchanges, conversations = dict[str, float](), set[str](), Counter[int]()
    said = [candidate for candidate in candidates if candidate.entry.exchange_id]
    successors = {candidate.last_word.later_key for candidate in said if candidate.last_word}
    for candidate in sorted(said, key=lambda candidate: -candidate.score):
        entry = candidate.entry
        if entry.owner_id not in owners:
            conversation = turns.conversation_of(entry.place or 0)
            share = model.CROWDING["same_conversation"] * min(conversations[conversation], MAX_REPEATS)
            owners[entry.owner_id] = share + model.CROWDING["same_exchange"] * (
                entry.exchange_id in exchanges
            )
            conversations[conversation] += entry.exchange_id not in exchanges
            exchanges.add(entry.exchange_id or "")
        if owners[entry.owner_id] and not (candidate.lifts or candidate.entry.key in successors):
            candidate.adjustments["repeats"] = -owners[entry.owner_id] * candidate.score
