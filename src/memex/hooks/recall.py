"""Decides whether a prompt or an error is given anything, and what. Silence is the default."""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from memex.domain import categories
from memex.domain.hooks import is_agent
from memex.domain.names import fact_address, source_address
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
# Exchanges are long, so a prompt gets few, and one from each conversation.
MAX_EXCHANGES = 2
# Once a hook speaks, a further item needs only this share of the first one's chance.
FOLLOWING_SHARE = 0.15
MAX_REQUEST, MAX_OUTCOME, MAX_PASSAGE = 90, 170, 700
MAX_CHAIN_LENGTH = 5
# An error is a query of stray words, so a note about it has to be likelier than usual.
SURE_OF_AN_ERROR = 0.7
_NOTED = Condition(
    "e.kind IN ('fact', 'feedback', 'episode') AND NOT COALESCE(e.category, '') IN :tool_calls",
    {"tool_calls": categories.TOOL_CALLS},
)


def for_prompt(
    tx: Transaction,
    where: Condition,
    situation: Situation,
    shown: Collection[str] = (),
    limit: int = MAX_ITEMS,
    meaning: Meaning | None = None,
) -> list[Recalled]:
    """Return what to give, best first. What was `shown` already is not given again, nor replaced by less."""
    found, query = signals.candidates(tx, where, situation, meaning)
    chosen = choose(judge(found), limit)
    return without_repeats(as_items(tx, where, chosen, query.weights), situation.prompt, shown)[:limit]


def for_error(tx: Transaction, where: Condition, uri: str, error: str) -> list[Recalled]:
    """Return how this very error was fixed; failing that, what a person or an agent noted about it."""
    if fixes := [row for row in recall.with_uri(tx, where, uri) if row["stage"] == "fixed"]:
        return [item(row)._replace(why={"fix": 1}) for row in fixes]
    found, query = signals.candidates(tx, where & _NOTED, Situation(error))
    sure = [candidate for candidate in judge(found) if candidate.chance >= SURE_OF_AN_ERROR]
    return as_items(tx, where, sure[:2], query.weights)


def judge(
    found: Iterable[Candidate], models: Mapping[str, Mapping[str, float]] = model.SPEAKING
) -> list[Candidate]:
    """Give each candidate its chance of helping by the model that favours it, and return them best first."""
    for candidate in found:
        parts = [
            {signal: weight * candidate.signals[signal] for signal, weight in weights.items()}
            for name, weights in models.items()
            if candidate.is_exchange or name == "answers"
        ]
        candidate.why = max(parts, key=lambda own: sum(own.values()))
        candidate.chance = 1 / (1 + math.exp(-sum(candidate.why.values())))
    return sorted(found, key=lambda candidate: (-candidate.chance, -candidate.best["at"]))


def choose(ranked: Sequence[Candidate], limit: int, speaks_at: float = model.SPEAKS_AT) -> list[Candidate]:
    """Return the candidates to give: none, unless the best is likely enough to help."""
    if not ranked or ranked[0].chance < speaks_at:
        return []
    chosen: list[Candidate] = []
    threads = set[str]()
    for candidate in ranked:
        if not candidate.is_exchange:
            if candidate.chance >= speaks_at:
                chosen.append(candidate)
        elif (
            candidate.chance >= FOLLOWING_SHARE * ranked[0].chance
            and candidate.best["thread"] not in threads
            and len(threads) < max(MAX_EXCHANGES, limit - 1)
        ):
            threads.add(candidate.best["thread"])
            chosen.append(candidate)
    return sorted(chosen, key=lambda candidate: candidate.is_exchange)[:limit]  # Statements go first.


def as_items(
    tx: Transaction, where: Condition, chosen: Iterable[Candidate], weights: Mapping[str, float]
) -> list[Recalled]:
    """Word each candidate so that it reads by itself. What was changed follows the turn that changed it."""
    items = []
    for candidate in chosen:
        row = candidate.best
        chance, why = round(candidate.chance, 3), reasons(candidate)
        turns = recall.exchange(tx, row["exchange_id"]) if row["exchange_id"] else []
        own = _exchange_item(tx, row, turns, weights) if turns else item(row, weights)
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
        _exchange_item(tx, row, recall.exchange(tx, row["exchange_id"]), {})
        if row["exchange_id"]
        else item(row)
        for row in rows
    ]


def item(row: Row, weights: Mapping[str, float] | None = None) -> Recalled:
    """Word one passage."""
    kind, text, title = row["kind"], row["text"], row["title"]
    label = str(
        row["category"] or {"episode": "memory", "message": f"said by {row['speaker']}"}.get(kind, kind)
    )
    if kind == "feedback" and _is_correction(row["metadata"]):
        label = "correction"
    if kind == "message" and row["category"]:
        text = excerpt(text, MAX_REQUEST + MAX_OUTCOME, weights)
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


def _exchange_item(tx: Transaction, match: Row, turns: list[Row], weights: Mapping[str, float]) -> Recalled:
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
            plan["content"].lstrip("# ").removeprefix("Plan: ").partition("\n")[0], MAX_REQUEST
        )
    elif not is_agent(opener["speaker"]) and len(opener["content"]) > 20:  # "Yes, do it" tells nothing.
        request = f'Asked: "{excerpt(opener["content"], MAX_REQUEST, weights)}"'
    files = recall.changed_files(tx, [opener["id"]]).get(opener["id"], [])
    changed = f"Changed: {file_names(files, 2)}" if files else ""
    room = MAX_REQUEST + MAX_OUTCOME - len(request) - len(changed) // 2
    told = excerpt(match["text"] if outcome["id"] == match["owner_id"] else outcome["content"], room, weights)
    text = " ".join(filter(None, (request, f"Agent: {told}", changed)))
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
