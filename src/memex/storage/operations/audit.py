"""The audit log: who changed what, and through which channel."""

from collections.abc import Collection

from memex.domain import times
from memex.domain.names import TRUSTS, Actor, id_in, new_id
from memex.domain.records import Event
from memex.storage.database import Transaction

AN_EXPORT = "an export"
UNFORGET = "unforget"


def record(tx: Transaction, actor: Actor, action: str, subject: str) -> None:
    who = {"channel": _channel_of(actor), "trust": actor.trust}
    tx.insert("audit", [{"id": new_id(), "at": times.now(), "action": action, "subject": subject, **who}])


def _channel_of(actor: Actor) -> str:
    """Return the channel, followed by the writer's name, as in `mcp:codex`."""
    return f"{actor.channel}:{actor.name}" if actor.name else actor.channel


def has_first_try(tx: Transaction, actor: Actor, subject: str) -> bool:
    """True if a call is a retry, and its first try has already stated this record."""
    sql = (
        "SELECT 1 FROM audit WHERE subject = :subject AND channel = :channel AND at >= :at"
        " AND action IN ('store', 'revise', 'remember', 'observe') LIMIT 1"
    )
    at = actor.first_tried_at
    return at is not None and bool(tx.value(sql, subject=subject, channel=_channel_of(actor), at=at))


def last_time(tx: Transaction) -> int:
    """Return when the latest change was made, or 0."""
    return int(tx.value("SELECT at FROM audit ORDER BY id DESC LIMIT 1") or 0)


def has_imported_since(tx: Transaction, moment: int) -> bool:
    """True if an export was merged into this knowledge base after a moment."""
    sql = "SELECT 1 FROM audit WHERE subject = :subject AND at > :moment LIMIT 1"
    return bool(tx.value(sql, subject=AN_EXPORT, moment=moment))


def still_forgotten(tx: Transaction) -> set[str]:
    """Return the ids of the records that were forgotten, and not brought back since."""
    sql = "SELECT subject, action FROM audit WHERE action IN :actions ORDER BY at, id"
    last = dict(tx.tuples(sql, actions=("forget", UNFORGET)))
    return {id_in(subject) for subject, action in last.items() if action != UNFORGET}


def relabel(tx: Transaction, channel: str, new_channel: str, drop_for: Collection[str]) -> None:
    """Give a channel's lines to another, except those on some records, which are dropped."""
    for line_id, subject in tx.tuples(
        "SELECT id, subject FROM audit WHERE channel = :channel", channel=channel
    ):
        if id_in(subject) in drop_for:
            tx.run("DELETE FROM audit WHERE id = :id", id=line_id)
        else:
            tx.update("audit", line_id, channel=new_channel)


def remove_channel(tx: Transaction, channel: str) -> None:
    tx.run("DELETE FROM audit WHERE channel = :channel", channel=channel)


def events(tx: Transaction, subject: str) -> list[Event]:
    """Return what has happened to a subject, oldest first."""
    return [
        Event(
            at=times.to_datetime(row["at"]),
            action=row["action"],
            channel=row["channel"].partition(":")[0],
            writer=row["channel"].partition(":")[2] or None,
            trust=TRUSTS[row["trust"]],
            uri=subject,
        )
        for row in tx.rows("SELECT * FROM audit WHERE subject = :subject ORDER BY at, id", subject=subject)
    ]
