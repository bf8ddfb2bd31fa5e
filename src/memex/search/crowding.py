"""Keeps the many turns of a long conversation from crowding out everything else."""

from collections import Counter
from collections.abc import Sequence

from memex.domain import categories
from memex.search import model
from memex.search.candidates import Candidate
from memex.search.selection import sureness
from memex.storage import turns

_MEMORY_MARGIN = 0.05
# The penalty for one conversation stops growing after this many better exchanges.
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
            candidate.lifts["memory"] = max(best_turn + _MEMORY_MARGIN * score - score, 0)


def spread_out(candidates: Sequence[Candidate]) -> None:
    """Lower a turn for each better one of its exchange or conversation. They tend to say the same."""
    penalties, exchanges, conversations = dict[str, float](), set[str](), Counter[int]()
    exchange_turns = [candidate for candidate in candidates if candidate.entry.exchange_id]
    successors = {candidate.last_word.later_key for candidate in exchange_turns if candidate.last_word}
    for candidate in sorted(exchange_turns, key=lambda candidate: -candidate.score):
        entry = candidate.entry
        if entry.owner_id not in penalties:
            conversation = turns.conversation_of(entry.place or 0)
            penalty = model.CROWDING["same_conversation"] * min(conversations[conversation], MAX_REPEATS)
            if entry.exchange_id in exchanges:
                penalty += model.CROWDING["same_exchange"]
            else:
                conversations[conversation] += 1
            penalties[entry.owner_id] = penalty
            exchanges.add(entry.exchange_id or "")
        if penalties[entry.owner_id] and not (candidate.lifts or candidate.entry.key in successors):
            candidate.adjustments["repeats"] = -penalties[entry.owner_id] * candidate.score
