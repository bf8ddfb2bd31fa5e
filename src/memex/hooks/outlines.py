"""A conversation in a few lines, read from its turns as they stand. It holds no copy of any."""

from collections import Counter
from typing import NamedTuple

from memex.domain import categories
from memex.domain.hooks import is_agent
from memex.hooks.excerpts import clipped, excerpt
from memex.storage import recall
from memex.storage.database import Row, Transaction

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

    typed = [turn for turn in latest(categories.REQUEST, None) if not is_agent(turn["speaker"])]
    goals = [
        turn
        for turn in latest(categories.PLAN, categories.REQUEST, None)
        if turn in typed or turn["category"]
    ]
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
    )


def _without_key(todo: str) -> str:
    return todo.partition(" ")[2] if todo.startswith("#") else todo
