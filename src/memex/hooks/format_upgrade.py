"""Updates what format 1 stored: its statements are judged again, and conversations get diaries."""

from typing import Any

from memex.domain import times
from memex.domain.records import Progress
from memex.graph.derivation import rederive
from memex.hooks import diaries, extraction
from memex.hooks.extraction import StoredTurn
from memex.language import decisions
from memex.storage import filters, verdicts
from memex.storage.conversations import history
from memex.storage.database import Database, Transaction
from memex.storage.graph import claims
from memex.storage.records import facts, passages

CHANNEL = "upgrade"


def upgrade(db: Database, _payload: dict[str, Any], progress: Progress) -> dict[str, Any]:
    """Run the job that the migration to format 2 queues.

    It removes nothing: a fact that the rules would no longer keep gets no category, and hooks skip it.
    """
    with db.write() as tx:
        for fact_id, statement in history.remembered_without_category(tx).items():
            facts.change(tx, fact_id, category=decisions.category_of(statement))
        _replay_endings(tx)
    with db.read() as tx:
        threads = history.mined_threads(tx)
    for done, thread in enumerate(threads):
        progress("Upgrading conversations", done, len(threads))
        with db.write() as tx:
            ids = [
                turn_id
                for in_folder in history.speech_by_folder(tx, thread).values()
                for turn_id in in_folder
            ]
            turns = [StoredTurn(**row) for row in history.live_turns(tx, ids)]
            for turn in turns:
                _judge_again(tx, turn)
        diaries.update_outline(db, CHANNEL, thread)
    with db.write() as tx:
        keys = list(passages.owners(tx, filters.current(times.now()) & verdicts.JUDGED))
        return {"conversations": len(threads), "followed_by": verdicts.enqueue(tx, keys, CHANNEL)}


def _replay_endings(tx: Transaction) -> None:
    """Recompute which relations have ended.

    Format 1 let any stated change end a subject's only value. The judge of changes now decides that.
    """
    rederive(tx, claims.that_ended_others(tx), whole_slots=True)


def _judge_again(tx: Transaction, turn: StoredTurn) -> None:
    """Give a category to each of a turn's facts that the rules still keep, or that an LLM worded."""
    if not (mined := history.mined_without_category(tx, turn.id)):
        return
    kept = {
        takeaway.statement: takeaway.category
        for takeaway in decisions.takeaways(turn.content, turn.speaker, turn.at)
    }
    for fact in mined:
        is_quoted = extraction.word_share(fact["statement"].split(": ", 1)[-1], turn.content) == 1
        if category := kept.get(fact["statement"]) if is_quoted else fact["category"]:
            facts.change(tx, fact["id"], category=category)
