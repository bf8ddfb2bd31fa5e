"""What an agent is told after an error: its own fix, or a note that names it, or nothing."""

from memex.hooks.calls import FIXED
from memex.hooks.context_block import Recalled
from memex.hooks.items import item, passages, with_changes
from memex.storage import recall
from memex.storage.database import Condition, Transaction
from memex.text import terms
from memex.text.words import STOP_WORDS, is_common

MAX_NOTES, MAX_NOTES_READ = 2, 8
# A note must hold this share of the diagnostic's uncommon words.
MIN_NOTE_SHARE = 0.6
# A single word identifies an error only if it is as long as EADDRINUSE, stemmed.
MIN_LONE_TERM = 9


def answer(tx: Transaction, where: Condition, uri: str, diagnostic: str) -> list[Recalled]:
    """Return how this same error was fixed or, failing that, what a person or an agent noted about it."""
    if fixes := [row for row in recall.with_uri(tx, where, uri) if row["stage"] == FIXED]:
        return [item(row)._replace(why={"fix": 1}) for row in fixes]
    words = (word for word in terms.words(diagnostic) if word.text not in STOP_WORDS and word.text != "error")
    distinctive = {word.term for word in words if not (is_common(word.text) or word.text.isdigit())}
    longest = sorted(sorted(distinctive), key=len, reverse=True)[:2]
    if not longest or (len(longest) == 1 and len(longest[0]) < MIN_LONE_TERM):
        return []
    matches = tx.keyword_candidates([tuple(longest)], where & recall.IS_REMARK, MAX_NOTES_READ)
    notes = [
        row
        for row in reversed(passages(tx, where, [row["key"] for row in matches]))
        if len(distinctive.intersection(row["terms"].split())) >= MIN_NOTE_SHARE * len(distinctive)
    ]
    weights = dict.fromkeys(longest, 1.0)
    items = with_changes(
        tx, where, notes[:MAX_NOTES], lambda row: item(row, weights)._replace(why={"note": 1})
    )
    return items[:MAX_NOTES]
