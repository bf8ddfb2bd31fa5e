"""What an agent is told as a conversation starts: the standing rules, then where the last ones left off."""

from memex.domain import categories
from memex.domain.names import source_address
from memex.hooks import context_block
from memex.hooks.context_block import Recalled
from memex.hooks.excerpts import clipped, file_names
from memex.hooks.items import item, with_gone_marked
from memex.hooks.outlines import outline
from memex.storage import recall, verdicts
from memex.storage.database import Condition, Row, Transaction
from memex.storage.verdicts import Changes

MAX_TOKENS = 600
FOOTER = (
    "When the user settles a lasting rule or decision, save it with Memex's remember tool, with the reason."
)
MAX_CONVERSATIONS, MAX_STATEMENTS, MAX_STATEMENT = 3, 30, 300
# Mined statements are guesses, so they get few places.
MAX_MINED = 4
TASK_DAYS = 14
_DAY = 86_400_000_000


def brief(tx: Transaction, where: Condition, branch: str, max_tokens: int) -> tuple[list[Recalled], bool]:
    """Return the items of the brief, and whether something that a person stored had no room."""
    now = where.parameters["now"]
    rows = [
        row
        for row in recall.standing(tx, where, MAX_STATEMENTS)
        if row["pinned_at"] or row["category"] != categories.TASK or now - row["at"] <= TASK_DAYS * _DAY
    ]
    changes = verdicts.chains(tx, [row["key"] for row in rows], now)
    rows = [told for row in rows if (told := _as_it_stands(tx, where, row, changes))]
    rows.sort(key=lambda row: (not row["pinned_at"], row["category"] != categories.PREFERENCE))
    persons = _statements(tx, [row for row in rows if row["pinned_at"] or row["trust"]])
    others = [row for row in rows if not (row["pinned_at"] or row["trust"])]
    agents = _statements(tx, [row for row in others if not row["mined"]])
    mined = _statements(tx, [row for row in others if row["mined"]])[:MAX_MINED]
    diaries = recall.latest_diaries(tx, where, branch, MAX_CONVERSATIONS)
    conversations = [
        found
        for number, diary in enumerate(diaries)
        if (found := _conversation(tx, diary, where.parameters["thread"], in_full=number == 0)).content
    ]
    conversations = with_gone_marked(tx, conversations)
    # Room is given out in this order, and whatever a person stored comes before all the rest.
    claims = [*persons, *conversations[:1], *agents, *mined[:2], *conversations[1:2]]
    claims += [*mined[2:], *conversations[2:]]
    kept = context_block.each_that_fits(claims, min(max_tokens, MAX_TOKENS), FOOTER)
    return sorted(kept, key=lambda own: own.type == "diary"), not {own.uri for own in kept} >= {
        own.uri for own in persons + agents
    }


def _as_it_stands(tx: Transaction, where: Condition, row: Row, changes: Changes) -> Row | None:
    """Return a statement with what may have changed it, in one item so that both or neither find room."""
    change = next((own for own in changes.get(row["key"], ()) if not own.challenges), None)
    if change is None:
        return row
    last = verdicts.LastWords(changes)(row["key"])
    if not row["pinned_at"] and (change.outdates or row["mined"]):
        return None
    if not last or not recall.passages(tx, where, [last.later_key]):
        return row if row["pinned_at"] else None
    earlier = "It replaced" if change.outdates else "It may have changed"
    later, said = (clipped(text, MAX_STATEMENT // 2 - 15) for text in (last.later_statement, row["text"]))
    return row | {"text": f"{later} ({earlier}: {said})", "at": last.at}


def _statements(tx: Transaction, rows: list[Row]) -> list[Recalled]:
    """Word statements. Those that name code which is gone come last, unless they are pinned."""
    plain = [_statement(row) for row in rows]
    return sorted(with_gone_marked(tx, plain), key=lambda own: own not in plain and "pinned" not in own.why)


def _statement(row: Row) -> Recalled:
    own = item(row)
    reason = "pinned" if row["pinned_at"] else "standing"
    content = own.content if row["pinned_at"] else clipped(own.content, MAX_STATEMENT)
    return own._replace(content=content, why={reason: 1})


def _conversation(tx: Transaction, diary: Row, own_thread: str, in_full: bool) -> Recalled:
    """Word a conversation by its diary if someone wrote one, and else by its goal and outcome."""
    length = 220 if in_full else 130
    found = outline(tx, diary["thread"], length)
    if diary["category"] == categories.OUTLINE:
        told = {
            "Goal": found.goal,
            "Last asked": found.last_request if in_full else "",
            "Outcome": found.outcome,
        }
    else:
        told = {diary["title"] or "Diary": clipped(diary["content"], 3 * length)}
    todos = found.open[: 5 if in_full else 2]
    told["Files"] = file_names(found.files, 5 if in_full else 2)
    told["Commit"] = found.commit
    told["Open"] = "; ".join(clipped(todo, 80) for todo in todos)
    if len(found.open) > len(todos):
        told["Open"] += f"; {len(found.open) - len(todos)} more"
    label = "this conversation" if diary["thread"] == own_thread else "earlier conversation"
    return Recalled(
        source_address(diary["id"]),
        "diary",
        f"{label} on {found.branch}" if found.branch else label,
        " | ".join(f"{name}: {text}" for name, text in told.items() if text),
        diary["at"],
        why={"recent": 1},
    )
