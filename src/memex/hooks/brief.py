"""Outlines of conversations, and the brief that an agent is given as a new one starts.

An outline is built from the current turns, and holds no copy of any. The brief has the standing rules, then
where the last conversations ended.
"""

import json
from collections import Counter
from typing import NamedTuple

from memex.domain import categories, times
from memex.domain.hooks import is_agent
from memex.domain.names import ALWAYS, ON_REQUEST, is_in_a_project, source_address
from memex.hooks import context_block
from memex.hooks.context_block import Recalled
from memex.hooks.reminders import clipped, excerpt, file_names, passage_item, with_gone_marked
from memex.storage import verdicts
from memex.storage.conversations import recall
from memex.storage.database import Condition, Row, Transaction
from memex.storage.verdicts import Changes
from memex.text.terms import fold

# A shorter turn, such as "yes" or "Done.", says nothing by itself.
MIN_INFORMATIVE_LENGTH = 20


class Outline(NamedTuple):
    """A conversation in brief.

    `files` are those it changed, most often first; `open` its unfinished to-dos.
    """

    goal: str
    last_request: str
    outcome: str
    branch: str
    commit: str
    files: list[str]
    open: list[str]
    exchanges: int
    began_at: int


def outline(tx: Transaction, thread: str, length: int = 200) -> Outline:
    """Outline a conversation from its turns. The outcome gets about `length` characters, the goal fewer."""
    turns = recall.turns(tx, thread)
    visible = [turn for turn in turns if not turn["withheld"]]

    def latest(*wanted: str | None) -> list[Row]:
        return [turn for turn in reversed(visible) if turn["category"] in wanted]

    def text_of(turn: Row) -> str:
        return recall.content(tx, turn["revision_id"])

    def heading(turn: Row) -> str:
        if turn["category"] != categories.PLAN:
            return clipped(text_of(turn), length * 2 // 3)
        return clipped(text_of(turn).lstrip("# ").partition("\n")[0], length * 2 // 3)

    speech = (categories.REQUEST, categories.CHAT, None)
    typed = [turn for turn in latest(*speech) if not is_agent(turn["speaker"])]
    goals = [turn for turn in latest(categories.PLAN, *speech) if turn in typed or turn["category"]]
    goals = [turn for turn in goals if len(turn["preview"]) >= MIN_INFORMATIVE_LENGTH] or goals
    answers = [turn for turn in latest(categories.ANSWER, None) if is_agent(turn["speaker"])]
    answers = [turn for turn in answers[:3] if len(turn["preview"]) >= MIN_INFORMATIVE_LENGTH] or answers
    changed = recall.changed_files(tx, [turn["id"] for turn in turns if turn["id"] == turn["exchange_id"]])
    files = Counter(path for paths in changed.values() for path in paths)
    todos = [line for turn in latest(categories.TODO)[:1] for line in text_of(turn).split("\n")]
    return Outline(
        goal=next(map(heading, latest(categories.TITLE) + goals[-1:]), ""),
        last_request=heading(goals[0]) if len(goals) > 1 else "",
        outcome=excerpt(text_of(answers[0]), length) if answers else "",
        branch=next((turn["branch"] for turn in reversed(turns) if turn["branch"]), ""),
        commit=next((turn["commit_hash"] for turn in reversed(turns) if turn["commit_hash"]), ""),
        files=[path for path, _ in files.most_common()],
        open=[_without_key(line[6:]) for line in todos if line.startswith(("- [ ] ", "- [~] "))],
        exchanges=sum(
            not is_agent(turn["speaker"]) and turn["category"] != categories.ATTACHMENT for turn in turns
        ),
        began_at=turns[0]["at"] if turns else 0,
    )


def _without_key(todo: str) -> str:
    return todo.partition(" ")[2] if todo.startswith("#") else todo


MAX_TOKENS = 600
FOOTER = (
    "When the user settles a lasting rule or decision, save it with Memex's remember tool, with the reason."
)
MAX_CONVERSATIONS, MAX_STATEMENTS, MAX_STATEMENT_LENGTH = 3, 30, 300
# Mined statements are guesses, so they get few places.
MAX_MINED = 4
# A file may have hundreds of rules, so only its first few come before what agents remembered.
MAX_RULES_READ, LEADING_RULES = 500, 6
TASK_DAYS = 14


def build_brief(
    tx: Transaction, where: Condition, branch: str, max_tokens: int
) -> tuple[list[Recalled], list[str]]:
    """Return the brief's items and closing lines. These say if a statement stored on purpose did not fit."""
    now = where.parameters["now"]
    rows = [
        row
        for row in recall.brief_statements(tx, where, MAX_STATEMENTS)
        if row["pinned_at"] or row["category"] != categories.TASK or now - row["at"] <= TASK_DAYS * times.DAY
    ]
    changes = verdicts.chains(tx, [row["key"] for row in rows], now)
    rows = [current for row in rows if (current := _with_later_change(tx, where, row, changes))]
    rows.sort(key=lambda row: (not row["pinned_at"], row["category"] != categories.PREFERENCE))
    by_person = _statement_items(tx, [row for row in rows if row["pinned_at"] or row["trust"]])
    # An agent's rule is not given beside the user's that it wants to replace.
    waiting = recall.challengers(tx, [row["owner_id"] for row in rows])
    others = [row for row in rows if not (row["pinned_at"] or row["trust"] or row["owner_id"] in waiting)]
    by_agent = _statement_items(tx, [row for row in others if not row["mined"]])
    mined = _statement_items(tx, [row for row in others if row["mined"]])[:MAX_MINED]
    diaries = recall.latest_diaries(tx, where, branch, MAX_CONVERSATIONS)
    conversations = [
        described
        for number, diary in enumerate(diaries)
        if (
            described := _conversation_item(tx, diary, where.parameters["thread"], in_full=number == 0)
        ).content
    ]
    conversations = with_gone_marked(tx, conversations)
    # Room is given out in this order, and whatever a person stored comes before all the rest.
    shared = _shared_items(tx, where, by_person)
    by_agent, mined = (_without(items, shared) for items in (by_agent, mined))
    rules = [*shared, *_without(_rule_items(tx, where), shared)]
    by_priority = [*by_person, *conversations[:1], *rules[:LEADING_RULES], *by_agent, *rules[LEADING_RULES:]]
    by_priority += [*mined[:2], *conversations[1:2], *mined[2:], *conversations[2:]]
    kept = context_block.fit_with_skips(by_priority, min(max_tokens, MAX_TOKENS), FOOTER)
    left_out = {entry.uri for entry in by_person + rules + by_agent} - {entry.uri for entry in kept}
    footers = [context_block.MORE, FOOTER] if left_out else [FOOTER]
    return sorted(kept, key=lambda entry: entry.type == "diary"), footers


def _shared_items(tx: Transaction, where: Condition, by_person: list[Recalled]) -> list[Recalled]:
    """Return the team's approved rules and decisions, except those that the user has stored too."""
    return _without(_statement_items(tx, recall.brief_shared(tx, where)[:MAX_STATEMENTS]), by_person)


def _without(items: list[Recalled], others: list[Recalled]) -> list[Recalled]:
    """Leave out the items that say just what one of the others does."""
    said = {fold(other.content) for other in others}
    return [item for item in items if fold(item.content) not in said] if said else items


def _rule_items(tx: Transaction, where: Condition) -> list[Recalled]:
    """Return imported rules: first those that always apply, and the project's before the user's."""

    def rank(row: Row) -> tuple[int, bool, int]:
        metadata = json.loads(row["metadata"])
        return metadata.get("reach", ALWAYS), not is_in_a_project(row["folder"]), metadata.get("position", 0)

    rows = sorted(recall.brief_rules(tx, where, MAX_RULES_READ), key=rank)
    rows = [row for row in rows if rank(row)[0] != ON_REQUEST][:MAX_STATEMENTS]
    changes = verdicts.chains(tx, [row["key"] for row in rows], where.parameters["now"]) if rows else {}
    return _statement_items(
        tx, [current for row in rows if (current := _with_later_change(tx, where, row, changes))]
    )


def _with_later_change(tx: Transaction, where: Condition, row: Row, changes: Changes) -> Row | None:
    """Return a statement's row, joined with any later change to it, or None to leave it out.

    The two are one item, so that the budget never keeps the old statement without the change.
    """
    change = next((link for link in changes.get(row["key"], ()) if not link.challenges), None)
    if change is None:
        return row
    last = verdicts.LastWords(changes)(row["key"])
    if not row["pinned_at"] and (change.outdates or row["mined"]):
        return None
    if not last or not recall.passages(tx, where, [last.later_key]):
        return row if row["pinned_at"] else None
    lead_in = "It replaced" if change.outdates else "It may have changed"
    later, original = (
        clipped(text, MAX_STATEMENT_LENGTH // 2 - 15) for text in (last.later_statement, row["text"])
    )
    joined = {"text": f"{later} ({lead_in}: {original})", "at": last.at}
    return row | joined | {"later": later, "earlier": (original, row["at"])}


def _statement_items(tx: Transaction, rows: list[Row]) -> list[Recalled]:
    """Return statements as items, but none that is already joined to what it changed.

    Of those with the same words only the first is kept. Those that name code which is gone come last, unless
    they are pinned.
    """
    joined = {row["later"] for row in rows if "later" in row}
    by_words: dict[str, Recalled] = {}
    for row in rows:
        if row["pinned_at"] or row["text"] not in joined:
            by_words.setdefault(fold(row["text"]), _statement_item(row))
    unmarked = list(by_words.values())
    return sorted(
        with_gone_marked(tx, unmarked), key=lambda entry: entry not in unmarked and "pinned" not in entry.why
    )


def _statement_item(row: Row) -> Recalled:
    recalled = passage_item(row)
    reason = "pinned" if row["pinned_at"] else "standing"
    content = recalled.content if row["pinned_at"] else clipped(recalled.content, MAX_STATEMENT_LENGTH)
    return recalled._replace(content=content, why={reason: 1}, earlier=row.get("earlier"))


def _conversation_item(tx: Transaction, diary: Row, current_thread: str, in_full: bool) -> Recalled:
    """Describe a conversation by its diary if someone wrote one, and else by its goal and outcome."""
    length = 220 if in_full else 130
    overview = outline(tx, diary["thread"], length)
    if diary["category"] == categories.OUTLINE:
        parts = {
            "Goal": overview.goal,
            "Last asked": overview.last_request if in_full else "",
            "Outcome": overview.outcome,
        }
    else:
        parts = {diary["title"] or "Diary": clipped(diary["content"], 3 * length)}
    todos = overview.open[: 5 if in_full else 2]
    parts["Files"] = file_names(overview.files, 5 if in_full else 2)
    parts["Commit"] = overview.commit
    parts["Open"] = "; ".join(clipped(todo, 80) for todo in todos)
    if len(overview.open) > len(todos):
        parts["Open"] += f"; {len(overview.open) - len(todos)} more"
    label = "this conversation" if diary["thread"] == current_thread else "earlier conversation"
    return Recalled(
        source_address(diary["id"]),
        "diary",
        f"{label} on {overview.branch}" if overview.branch else label,
        " | ".join(f"{name}: {text}" for name, text in parts.items() if text),
        diary["at"],
        why={"recent": 1},
        earlier=(parts.get("Goal", ""), overview.began_at),
    )
