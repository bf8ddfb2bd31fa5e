"""Updates what format 1 stored: its statements and names are judged again, and conversations get diaries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from memex.domain import categories, times
from memex.domain.names import entity_address
from memex.domain.records import Progress
from memex.graph.derivation import rederive
from memex.graph.extraction import PASSAGES_PER_JOB, by_rules, is_from_an_agents_work, mention_keys, things_in
from memex.hooks import diaries, extraction, tool_signals
from memex.hooks.extraction import StoredTurn
from memex.ingest.drafts import identity_of
from memex.language import decisions
from memex.language.entity_names import key_of
from memex.storage import filters, verdicts
from memex.storage.conversations import history
from memex.storage.curation import reviews
from memex.storage.database import Database, Transaction
from memex.storage.graph import claims, entities
from memex.storage.records import facts, passages, sources
from memex.storage.records.passages import ExtractionInput

CHANNEL = "upgrade"


def upgrade(db: Database, payload: dict[str, Any], progress: Progress) -> dict[str, Any]:
    """Run the job that the migration to format 2 queues.

    It removes no text: a fact that the rules would no longer keep gets no category, and hooks skip it.
    """
    with db.write() as tx:
        for fact_id, statement in history.remembered_without_category(tx).items():
            facts.change(tx, fact_id, category=decisions.category_of(statement))
        _replay_endings(tx)
        _rename_fixes(tx, payload.get("fixes", ()))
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
    _drop_false_names(db)
    with db.write() as tx:
        keys = list(passages.owners(tx, filters.current(times.now()) & verdicts.JUDGED))
        return {"conversations": len(threads), "followed_by": verdicts.enqueue(tx, keys, CHANNEL)}


def _replay_endings(tx: Transaction) -> None:
    """Recompute which relations have ended.

    Format 1 let any stated change end a subject's only value. The judge of changes now decides that.
    """
    rederive(tx, claims.that_ended_others(tx), whole_slots=True)


def _rename_fixes(tx: Transaction, source_ids: Sequence[str]) -> None:
    """Give each fixed error the uri that its line has today, so that the error is answered when it recurs."""
    for source in filter(None, (sources.get(tx, source_id) for source_id in source_ids)):
        uri = tool_signals.uri_of(sources.content(tx, source.revision_id))
        if uri and source.forgotten_at is None:
            known = sources.with_identity(tx, identity := identity_of(source.folder, uri))
            if not known or (known.stage != categories.FIXED and known.forgotten_at is None):
                sources.claim_identity(tx, identity, source.id)
                sources.change(tx, source.id, uri=uri)


def _drop_false_names(db: Database) -> None:
    """Delete the entities and mentions that format 1 took from an agent's work, and today's rules would not.

    Such are headings, labels and the speakers' roles. An entity that has more than mentions stays as it is.
    """
    with db.read() as tx:
        keys = sorted(passages.owners(tx, filters.EVERYTHING))
    named, read = set[str](), set[int]()
    loose, false_mentions = dict[str, str](), defaultdict[str, list[int]](list)
    for batch in _passages(db, keys):
        turns = {passage.key: _names_of(passage) for passage in batch if is_from_an_agents_work(passage)}
        with db.read() as tx:
            mentioned = entities.mentioned_in(tx, turns)
            loose |= entities.only_mentioned(tx, set(chain(*mentioned.values())), keys[-1])
        for key, names in turns.items():
            named |= names.given
            for entity_id in mentioned.get(key, ()):
                if entity_id in loose and loose[entity_id] not in names.mentioned:
                    false_mentions[entity_id].append(key)
        read.update(turns)
    with db.read() as tx:
        others = entities.passages_naming(tx, [entity for entity, name in loose.items() if name not in named])
    for batch in _passages(db, [key for key in others if key not in read]):
        named.update(*(_names_of(passage).given for passage in batch))
    ids = list(loose)
    for start in range(0, len(ids), PASSAGES_PER_JOB):
        with db.write() as tx:  # Another process may have made use of one meanwhile.
            unused = entities.only_mentioned(tx, ids[start : start + PASSAGES_PER_JOB], keys[-1])
            for entity_id in filter(false_mentions.__contains__, unused):
                entities.remove_mentions_of(tx, entity_id, false_mentions[entity_id])
            false = entities.unmentioned(tx, unused) | {one for one in unused if unused[one] not in named}
            reviews.close_all(tx, *map(entity_address, false))
            entities.delete(tx, false)


def _passages(db: Database, keys: Sequence[int]) -> Iterator[list[ExtractionInput]]:
    """Yield the passages in batches, with no transaction open in between."""
    for start in range(0, len(keys), PASSAGES_PER_JOB):
        with db.read() as tx:
            batch = passages.for_extraction(tx, keys[start : start + PASSAGES_PER_JOB])
        yield batch


class _Names(NamedTuple):
    """The keys of the names that a passage gives, and of all that it mentions if they are known."""

    given: set[str]
    mentioned: set[str]


def _names_of(passage: ExtractionInput) -> _Names:
    if passage.category in categories.UNSEARCHED:
        return _Names(set(), set())
    found = by_rules(passage)
    given = {key_of(thing.name) for thing in things_in(found)}
    return _Names(given, given.union(mention_keys(passage, found)))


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
