"""Adds a program's messages, and chooses what its assistant should know before the next reply.

Hooks speak only when they are sure, since nobody asked. Here the caller has asked, and what people say of
themselves often shares no word with a request: "I'm vegetarian" for "suggest a dinner". So their statements
are ranked without a floor, and a small memory is given whole.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from operator import itemgetter

from memex.domain import times
from memex.domain.hooks import is_agent
from memex.domain.names import Address, folder_in, id_in, source_address
from memex.domain.records import Added, no_progress
from memex.domain.results import Hit
from memex.editors.events import USER, Turn
from memex.hooks import context_block, histories, prompt_vectors, reminders
from memex.hooks.context_block import Recalled
from memex.hooks.recall import Meaning
from memex.language.changes import statements_in
from memex.runtime import freshness, reads
from memex.runtime.context import Context
from memex.search.query import meaningful_words
from memex.storage import verdicts
from memex.storage.conversations import recall
from memex.storage.database import Condition, Row, Transaction
from memex.storage.operations import usage
from memex.storage.records import passages
from memex.text.secrets import REDACTED, redact
from memex.text.terms import fold
from memex.text.tokens import ends_of

MAX_QUERY_LENGTH = 2000
# A request this short, such as "and for dessert?", needs the turns before it.
MAX_FOLLOW_UP_WORDS, TURNS_BEFORE = 6, 2
MAX_CANDIDATES, MAX_STANDING = 80, 10
# Preferences and pins get this much room, where the hits of a search and the nearest statements get 1 each.
SHARE_OF_STANDING = 0.4
LENGTH_OF_A_LABEL = 50
# A long text is a little near to everything, and takes the room of several short ones.
COST_OF_LENGTH = 0.3
# An assistant's turns are long and seldom news, so only the best few are given.
MAX_RANK_OF_AN_ANSWER = 5


def add(context: Context, turns: Sequence[Turn], wait: bool) -> Added:
    """Store the turns that are new, and run their jobs."""
    folder = folder_in(context.db.scope, "")
    rows, job_ids = histories.add_new(context.db, context.channel, folder, turns)
    with context.db.read() as tx:
        keys = recall.keys_of(tx, [row.id for row in rows])
    pending, warning = freshness.run_write_jobs(context, job_ids, keys, wait, no_progress)
    return Added(uris=[source_address(row.id) for row in rows], pending=pending, warning=warning)


def choose(context: Context, turns: Sequence[Turn], max_tokens: int, are_in_prompt: bool) -> list[Recalled]:
    """Return the items that fit `max_tokens` for a reply to these turns, oldest first.

    If the turns `are_in_prompt`, and no mere query, they are not given again.
    """
    if not (queries := _queries(turns)):
        return []
    scope, _ = freshness.fresh_scope(context, {}, by_meaning=True)
    scope = replace(scope, unscoped_only=not context.db.scope)
    hits = reads.search_within(context, queries, scope, limit=MAX_CANDIDATES).results
    nearness = prompt_vectors.nearness_to_prompt(
        context.db, context.models, context.engine.index, queries[-1], MAX_CANDIDATES
    )
    where = recall.within("", "", 0, scope.now, scope.open_vaults, in_scope=bool(context.db.scope))
    in_prompt = {fold(redact(turn.text)) for turn in turns if are_in_prompt}
    weights = {word.term: 1.0 for word in meaningful_words(queries[0])}
    with context.db.read() as tx:
        rankings = (
            (_keys_of(tx, hits), 1.0),
            (_nearest_statements(tx, where, nearness), 1.0),
            (passages.latest(tx, recall.IS_STANDING & where, MAX_STANDING), SHARE_OF_STANDING),
        )
        rows = _merged([(_worth_giving(tx, where, keys, in_prompt), share) for keys, share in rankings])
        to_item = partial(_as_item, weights=weights)
        items = reminders.with_changes(tx, where, rows, to_item, to_item)
    chosen = context_block.fit_without_addresses(_without_repeats(items), max_tokens)
    usage.try_record_use(context.db, [item.uri for item in chosen])
    return sorted(chosen, key=_order_of_saying)


def _queries(turns: Sequence[Turn]) -> list[str]:
    """Return the user's last words and, if they are few, the same with the turns before them."""
    last = max((index for index, turn in enumerate(turns) if turn.speaker == USER), default=len(turns) - 1)
    recent = turns[max(last - TURNS_BEFORE, 0) : last + 1]
    texts = [ends_of(redact(turn.text), MAX_QUERY_LENGTH) for turn in reversed(recent)]
    is_follow_up = len(texts) > 1 and len(texts[0].split()) <= MAX_FOLLOW_UP_WORDS
    return [query for query in ([texts[0], "\n".join(texts)] if is_follow_up else texts[:1]) if query.strip()]


def _keys_of(tx: Transaction, hits: Sequence[Hit]) -> list[int]:
    """Return the key of each hit's passage. An assistant's turn must be among the very best."""
    keys: list[int | None] = []
    for rank, hit in enumerate(hits):
        if hit.type == "fact" or not hit.passage_uri:
            keys += recall.keys_of(tx, [hit.id])
        elif rank < MAX_RANK_OF_AN_ANSWER or not is_agent(hit.speaker):
            address = Address.parse(hit.passage_uri)
            keys.append(passages.key_at(tx, address.id, address.passage or 1))
    return list(filter(None, keys))


def _nearest_statements(tx: Transaction, where: Condition, nearness: Meaning | None) -> list[int]:
    """Rank what people have stated by its meaning or, without a model, by its age."""
    stated = where & verdicts.JUDGED
    latest = passages.latest(tx, stated, MAX_CANDIDATES)
    if not nearness or not (near := nearness(tx, stated, latest)):
        return latest
    scores = {
        entry.key: near.get(entry.key, 0) - COST_OF_LENGTH * math.log1p(entry.length)
        for entry in passages.entries(tx, {*latest, *near})
    }
    return sorted(scores, key=lambda key: -scores[key])


def _worth_giving(tx: Transaction, where: Condition, keys: Sequence[int], in_prompt: set[str]) -> list[Row]:
    """Read passages in order, without bare questions and replies, stale answers, or what the prompt has."""
    rows = {row["key"]: row for row in reminders.read_passages(tx, where, keys)}
    asked = recall.keys_of(
        tx, [row["exchange_id"] or "" for row in rows.values() if is_agent(row["speaker"])]
    )
    changed = verdicts.changes(tx, asked, where.parameters["now"])
    stale = set(passages.owners(tx, where, list(changed)).values())
    return [
        row
        for row in filter(None, map(rows.get, keys))
        if (row["kind"] != "message" or statements_in(row["text"].replace(REDACTED, "")))
        and not (is_agent(row["speaker"]) and row["exchange_id"] in stale)
        and fold(row["text"]) not in in_prompt
    ]


def _as_item(row: Row, weights: dict[str, float]) -> Recalled:
    """Return a passage as an item. A turn is labelled with its speaker, and keeps its lists and headings."""
    is_turn = row["kind"] == "message"
    return reminders.passage_item(row | {"category": None} if is_turn else row, weights)


def _merged(rankings: Sequence[tuple[list[Row], float]]) -> list[Row]:
    """Join rankings so that each has its share of the room, wherever that ends. A record comes once."""
    placed: list[tuple[float, Row]] = []
    for rows, share in rankings:
        sizes = (min(len(row["text"]), reminders.MAX_PASSAGE) + LENGTH_OF_A_LABEL for row in rows)
        placed += zip((start / share for start in accumulate(sizes, initial=0)), rows, strict=False)
    first: dict[str, Row] = {}
    for _, row in sorted(placed, key=itemgetter(0)):
        first.setdefault(row["owner_id"], row)
    return list(first.values())


def _without_repeats(items: Sequence[Recalled]) -> list[Recalled]:
    """Keep the latest of the items that have the same words, in the place of the first."""
    latest: dict[str, Recalled] = {}
    for item in items:
        words = fold(item.content)
        latest[words] = max(item, latest.get(words, item), key=_order_of_saying)
    return list(latest.values())


def _order_of_saying(item: Recalled) -> tuple[int, str]:
    return times.instant(item.at), id_in(item.uri)
