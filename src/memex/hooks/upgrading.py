"""Brings what format 1 mined up to date: its facts are judged again, and its conversations get diaries."""

from typing import Any

from memex.domain.records import Progress
from memex.hooks import changes, diaries, facts
from memex.hooks.facts import Said
from memex.language import decisions
from memex.storage import facts as stored_facts
from memex.storage import takeaways
from memex.storage.database import Database, Transaction

CHANNEL = "upgrade"


def upgrade(db: Database, _payload: dict[str, Any], progress: Progress) -> dict[str, Any]:
    """Run the job that `format_2.py` leaves. It removes nothing: hooks skip a fact without a category."""
    with db.write() as tx:
        for fact_id, statement in takeaways.remembered_without_category(tx).items():
            stored_facts.change(tx, fact_id, category=decisions.category_of(statement))
    with db.read() as tx:
        threads = takeaways.mined_threads(tx)
    for done, thread in enumerate(threads):
        progress("Upgrading conversations", done, len(threads))
        with db.write() as tx:
            ids = [turn_id for own in takeaways.speech_by_folder(tx, thread).values() for turn_id in own]
            turns = [Said(**row) for row in takeaways.live_turns(tx, ids)]
            for turn in turns:
                _judge_again(tx, turn)
            changes.note(tx, turns)
        diaries.keep(db, CHANNEL, thread)
    return {"conversations": len(threads)}


def _judge_again(tx: Transaction, turn: Said) -> None:
    """Give a category to each of a turn's facts that the rules still keep, or that an LLM worded."""
    if not (drawn := takeaways.drawn_without_category(tx, turn.id)):
        return
    kept = {own.statement: own.category for own in decisions.takeaways(turn.content, turn.speaker, turn.at)}
    for fact in drawn:
        is_quoted = facts.share_held(fact["statement"].split(": ", 1)[-1], turn.content) == 1
        if category := kept.get(fact["statement"]) if is_quoted else fact["category"]:
            stored_facts.change(tx, fact["id"], category=category)
