"""Decides whether a prompt or an error is given anything, and what. Silence is the default."""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from memex.domain import categories
from memex.domain.hooks import is_agent
from memex.domain.names import fact_address, id_in, source_address
from memex.hooks import signals
from memex.hooks.context_block import Recalled
from memex.hooks.excerpts import clipped, excerpt, file_names
from memex.hooks.signals import Candidate, Meaning
from memex.hooks.situation import Situation
from memex.search import model
from memex.storage import recall
from memex.storage.database import Condition, Row, Transaction
from memex.text.terms import fold

MAX_ITEMS = 3
# An exchange needs room to read by itself, so a prompt gets few.
MAX_EXCHANGES = 2
# Once a hook speaks, another exchange needs only these shares of the first one's chance and of its need.
FOLLOWING_SHARE, MIN_FOLLOWING = 0.15, 0.25
# In characters. The first exchange is told at more length than those after it.
MAX_FIRST, MAX_FOLLOWING, MAX_PASSAGE = 340, 250, 700
MAX_CHAIN_LENGTH = 5
# An error is a query of stray words, so a note about it has to be likelier than usual.
SURE_OF_AN_ERROR = 0.7
_NOTED = Condition(
    "e.kind IN ('fact', 'feedback', 'episode') AND NOT COALESCE(e.category, '') IN :tool_calls",
    {"tool_calls": categories.TOOL_CALLS},
)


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
    """Return what to give, best first. What was `shown` already is not given again."""
    found, query = signals.candidates(tx, where, situation, meaning)
    told = recall.exchanges_of(tx, [id_in(address) for address in shown]) if shown else ()
    chosen = choose(judge(found), limit, told)
    return without_repeats(as_items(tx, where, chosen, query.weights), situation.prompt, shown)[:limit]


def for_error(tx: Transaction, where: Condition, uri: str, error: str) -> list[Recalled]:
    """Return how this very error was fixed; failing that, what a person or an agent noted about it."""
    if fixes := [row for row in recall.with_uri(tx, where, uri) if row["stage"] == "fixed"]:
        return [item(row)._replace(why={"fix": 1}) for row in fixes]
    found, query = signals.candidates(tx, where & _NOTED, Situation(error))
    sure = [candidate for candidate in judge(found) if candidate.chance >= SURE_OF_AN_ERROR]
    return as_items(tx, where, sure[:2], query.weights)


def judge(found: Iterable[Candidate], models: Models = SHIPPED) -> list[Candidate]:
    """Give each candidate its chance of helping by the model that favours it, and return them best first."""
    for candidate in found:
        column, verdicts = int(candidate.with_vectors), []
        for name in candidate.models:
            weights = models.weights[name].items()
            parts = {signal: pair[column] * candidate.signals[signal] for signal, pair in weights}
            verdicts.append((1 / (1 + math.exp(-sum(parts.values()))), models.speaks_at[name][column], parts))
        candidate.chance, candidate.needed, candidate.why = max(verdicts, key=lambda own: own[0] / own[1])
    return sorted(found, key=lambda candidate: (-candidate.chance / candidate.needed, -candidate.best["at"]))


def choose(ranked: Sequence[Candidate], limit: int, told: Collection[str] = ()) -> list[Candidate]:
    """Return the likely statements and then, if the best is likely, one exchange from each conversation.

    An exchange that the reader was `told` of is passed over.
    """
    statements = [own for own in ranked if not own.is_exchange and own.chance >= own.needed]
    exchanges = [own for own in ranked if own.is_exchange and own.id not in told]
    by_thread: dict[str, Candidate] = {}
    if exchanges and exchanges[0].chance >= exchanges[0].needed:
        least = max(FOLLOWING_SHARE * exchanges[0].chance / exchanges[0].needed, MIN_FOLLOWING)
        for candidate in exchanges:
            if candidate.chance / candidate.needed >= least:
                by_thread.setdefault(candidate.best["thread"], candidate)
    return [*statements, *list(by_thread.values())[: max(MAX_EXCHANGES, limit - 1)]][:limit]


def as_items(
    tx: Transaction, where: Condition, chosen: Iterable[Candidate], weights: Mapping[str, float]
) -> list[Recalled]:
    """Word each candidate so that it reads by itself. What was changed follows the turn that changed it."""
    items = list[Recalled]()
    for candidate in chosen:
        row, length = candidate.best, MAX_FOLLOWING if items else MAX_FIRST
        chance, why = round(candidate.chance, 3), reasons(candidate)
        turns = recall.exchange(tx, row["exchange_id"]) if row["exchange_id"] else []
        if len(turns) == 1 and not is_agent(row["speaker"]) and row["text"].endswith("?"):
            continue  # It was never answered.
        own = _exchange_item(tx, row, turns, weights, length) if turns else item(row, weights, length)
        if change := last_change(tx, row["changed_by"] or (turns[0]["changed_by"] if turns else None)):
            later = with_ids(tx, where, [change])
            items += [turn._replace(score=chance, why=why) for turn in later]
            if not later or is_agent(row["speaker"]):
                continue
            own = own._replace(label=f"{own.label}, since changed")
        items.append(own._replace(score=chance, why=why))
    return items


def reasons(candidate: Candidate) -> dict[str, float]:
    return {signal: round(part, 2) for signal, part in candidate.why.items() if abs(part) >= 0.005}


def without_repeats(items: Iterable[Recalled], prompt: str, shown: Collection[str]) -> list[Recalled]:
    """Drop what repeats the prompt, an earlier item, or what the conversation was already given."""
    asked, seen, kept = fold(prompt), list[str](), []
    for own in items:
        text = fold(own.content)
        if any(known in text or text in known for known in seen):
            continue
        seen.append(text)
        if own.uri not in shown and not (text in asked and own.type in ("fact", "message")):
            kept.append(own)
    return kept


def with_ids(tx: Transaction, where: Condition, ids: Collection[str]) -> list[Recalled]:
    rows = signals.passages(tx, where, recall.keys_of(tx, ids))
    return [
        _exchange_item(tx, row, recall.exchange(tx, row["exchange_id"]), {}, MAX_FIRST)
        if row["exchange_id"]
        else item(row)
        for row in rows
    ]


def item(row: Row, weights: Mapping[str, float] | None = None, turn_length: int = MAX_FIRST) -> Recalled:
    """Word one passage."""
    kind, text, title = row["kind"], row["text"], row["title"]
    label = str(
        row["category"] or {"episode": "memory", "message": f"said by {row['speaker']}"}.get(kind, kind)
    )
    if kind == "feedback" and _is_correction(row["metadata"]):
        label = "correction"
    if kind == "message" and row["category"]:
        text = excerpt(text, turn_length, weights)
    elif len(text) > MAX_PASSAGE:
        text = _from_best_term(text, weights or {})
    address = (fact_address if kind == "fact" else source_address)(row["owner_id"])
    return Recalled(
        address, kind, label, f"{title}: {text}" if title and title not in text else text, row["at"]
    )


def last_change(tx: Transaction, changed_by: str | None) -> str | None:
    """Follow the notes that `changes.py` leaves, and return the id of the turn that has the last word."""
    last = None
    for _ in range(MAX_CHAIN_LENGTH):
        if not changed_by or not (turn := recall.kept_turn(tx, changed_by)):
            break
        last, changed_by = changed_by, turn["changed_by"]
    return last


def _exchange_item(
    tx: Transaction, match: Row, turns: list[Row], weights: Mapping[str, float], length: int
) -> Recalled:
    """Word an exchange as its request and outcome. The address is that of the outcome, if it has one."""
    opener = turns[0]
    answers = [turn for turn in turns if is_agent(turn["speaker"]) and len(turn["content"]) > 40]
    outcome = next(
        (turn for turn in answers if turn["id"] == match["owner_id"]), answers[-1] if answers else None
    )
    if outcome is None:
        text = excerpt(
            match["text"] if match["owner_id"] == opener["id"] else opener["content"], MAX_PASSAGE, weights
        )
        return Recalled(
            source_address(opener["id"]), "message", f"said by {opener['speaker']}", text, opener["at"]
        )
    request = ""
    if outcome["category"] == categories.PLAN or opener["category"] == categories.PLAN:
        plan = outcome if outcome["category"] == categories.PLAN else opener
        request = "Plan: " + clipped(
            plan["content"].lstrip("# ").removeprefix("Plan: ").partition("\n")[0], length // 2
        )
    elif not is_agent(opener["speaker"]) and len(opener["content"]) > 20:  # "Yes, do it" tells nothing.
        request = f'Asked: "{excerpt(opener["content"], length // 3, weights)}"'
    files = recall.changed_files(tx, [opener["id"]]).get(opener["id"], [])
    changed = f"Changed: {file_names(files, 2)}" if files else ""
    room = length - len(request) - len(changed) // 2
    text = " ".join(filter(None, (request, f"Agent: {excerpt(outcome['content'], room, weights)}", changed)))
    return Recalled(source_address(outcome["id"]), "message", "exchange", text, outcome["at"])


def _is_correction(metadata: str) -> bool:
    return bool(json.loads(metadata).get("correction"))


def _from_best_term(text: str, weights: Mapping[str, float]) -> str:
    """Start a long passage at the sentence that holds the weightiest term. Code in it stays as it is."""
    lower = text.lower()
    stems = (term.lstrip("=") for term in sorted(weights, key=weights.__getitem__, reverse=True))
    position = next((lower.find(stem) for stem in stems if stem in lower), 0)
    if position < MAX_PASSAGE // 2:
        return text
    earliest = position - MAX_PASSAGE // 3
    start = max(earliest, *(text.rfind(end, earliest, position) + 1 for end in (". ", "\n")))
    return "…" + text[start:].lstrip()
