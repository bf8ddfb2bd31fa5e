"""Decides whether a prompt is given anything, and what. Silence is the default."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from memex.domain.hooks import is_agent
from memex.domain.names import id_in
from memex.hooks import signals
from memex.hooks.context_block import Recalled
from memex.hooks.items import MAX_FIRST, MAX_FOLLOWING, exchange_item, item, with_gone_marked, with_its_change
from memex.hooks.signals import Candidate, Meaning
from memex.hooks.situation import Situation
from memex.search import model
from memex.storage import gone, recall, verdicts
from memex.storage.database import Condition, Transaction
from memex.text.terms import fold

MAX_ITEMS = 3
# An exchange needs room to read by itself, so a prompt gets few.
MAX_EXCHANGES = 2
# A further exchange needs only these shares: of the first one's score, and of its own threshold.
FOLLOWING_SHARE, MIN_FOLLOWING = 0.15, 0.25


class Models(NamedTuple):
    """Weights by model and signal, and the chance at which each model speaks."""

    weights: Mapping[str, Mapping[str, tuple[float, float]]] = model.SPEAKING
    speaks_at: Mapping[str, tuple[float, float]] = model.SPEAKS_AT


SHIPPED = Models()


def for_prompt(
    tx: Transaction,
    where: Condition,
    situation: Situation,
    shown: Collection[str] = (),
    limit: int = MAX_ITEMS,
    meaning: Meaning | None = None,
) -> list[Recalled]:
    """Return the reminders for a prompt, best first. What was `shown` already is not given again."""
    gathered, query = signals.candidates(tx, where, situation, meaning)
    already_shown = recall.exchanges_of(tx, [id_in(address) for address in shown]) if shown else ()
    chosen = choose(_gone_last(tx, judge(gathered)), limit, already_shown)
    items = without_repeats(as_items(tx, where, chosen, query.weights), situation.prompt, shown)
    return with_gone_marked(tx, items[:limit])


def judge(unranked: Iterable[Candidate], models: Models = SHIPPED) -> list[Candidate]:
    """Set each candidate's chance of helping, by the model that favours it, and return them best first."""
    for candidate in unranked:
        column, scores = int(candidate.with_vectors), []
        for name in candidate.models:
            weights = models.weights[name].items()
            parts = {signal: pair[column] * candidate.signals[signal] for signal, pair in weights}
            scores.append((1 / (1 + math.exp(-sum(parts.values()))), models.speaks_at[name][column], parts))
        candidate.chance, candidate.needed, candidate.why = max(scores, key=lambda score: score[0] / score[1])
    return sorted(
        unranked, key=lambda candidate: (-candidate.chance / candidate.needed, -candidate.best["at"])
    )


def _gone_last(tx: Transaction, ranked: Sequence[Candidate]) -> list[Candidate]:
    """Put a likely candidate that names code which is gone behind the other likely ones."""
    likely = [candidate for candidate in ranked if candidate.chance >= candidate.needed]
    names = gone.named_in(
        tx,
        [(candidate.best["kind"], candidate.best["folder"], candidate.best["text"]) for candidate in likely],
    )
    lowered = [candidate for candidate, gone_names in zip(likely, names, strict=True) if gone_names]
    return [
        *(candidate for candidate in likely if candidate not in lowered),
        *lowered,
        *ranked[len(likely) :],
    ]


def choose(ranked: Sequence[Candidate], limit: int, already_shown: Collection[str] = ()) -> list[Candidate]:
    """Return the likely statements and then, if the best exchange is likely, one from each conversation.

    The exchanges in `already_shown` are skipped.
    """
    statements = [
        candidate
        for candidate in ranked
        if not candidate.is_exchange and candidate.chance >= candidate.needed
    ]
    exchanges = [
        candidate for candidate in ranked if candidate.is_exchange and candidate.id not in already_shown
    ]
    by_thread: dict[str, Candidate] = {}
    if exchanges and exchanges[0].chance >= exchanges[0].needed:
        min_ratio = max(FOLLOWING_SHARE * exchanges[0].chance / exchanges[0].needed, MIN_FOLLOWING)
        for candidate in exchanges:
            if candidate.chance / candidate.needed >= min_ratio:
                by_thread.setdefault(candidate.best["thread"], candidate)
    return [*statements, *list(by_thread.values())[: max(MAX_EXCHANGES, limit - 1)]][:limit]


def as_items(
    tx: Transaction, where: Condition, chosen: Iterable[Candidate], weights: Mapping[str, float]
) -> list[Recalled]:
    """Turn candidates into items that make sense by themselves. A changed one follows its change."""
    items = list[Recalled]()
    for candidate in chosen:
        row, length = candidate.best, MAX_FOLLOWING if items else MAX_FIRST
        chance, why = round(candidate.chance, 3), reasons(candidate)
        turns = recall.exchange(tx, row["exchange_id"]) if row["exchange_id"] else []
        if len(turns) == 1 and not is_agent(row["speaker"]) and row["text"].endswith("?"):
            continue  # It was never answered.
        recalled = exchange_item(tx, row, turns, weights, length) if turns else item(row, weights, length)
        keys = [row["key"], *(recall.keys_of(tx, [turns[0]["id"]]) if turns else ())]
        changes = verdicts.chains(tx, keys, where.parameters["now"])
        items += with_its_change(tx, where, recalled._replace(score=chance, why=why), changes, keys)
    return items


def reasons(candidate: Candidate) -> dict[str, float]:
    """Return each signal's part in a candidate's score, without those that round to zero."""
    return {signal: round(part, 2) for signal, part in candidate.why.items() if abs(part) >= 0.005}


def without_repeats(items: Iterable[Recalled], prompt: str, shown: Collection[str]) -> list[Recalled]:
    """Drop what repeats the prompt, an earlier item, or what the conversation was already given."""
    asked, seen, kept = fold(prompt), list[str](), []
    for recalled in items:
        text = fold(recalled.content)
        if any(known in text or text in known for known in seen):
            continue
        seen.append(text)
        if recalled.uri not in shown and not (text in asked and recalled.type in ("fact", "message")):
            kept.append(recalled)
    return kept
