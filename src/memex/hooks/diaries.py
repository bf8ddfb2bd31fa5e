"""One diary for each conversation, written by its agent or else automatically.

An automatic diary, or outline, stores only addresses, and its text is built from the current turns and facts.
So it holds no copy of what is later forgotten or erased.
"""

from dataclasses import replace

from memex.domain import categories, limits, times
from memex.domain.categories import DECISION, FACT, PREFERENCE, TASK
from memex.domain.errors import InvalidInputError
from memex.domain.names import AGENT, Actor, fact_address, source_address
from memex.domain.records import Conversation, Diary
from memex.domain.scope import Scope
from memex.hooks.brief import outline
from memex.ingest import writer
from memex.ingest.drafts import make_draft
from memex.ingest.writer import Intent
from memex.storage.conversations import history, recall
from memex.storage.database import Database, Transaction
from memex.storage.records import sources
from memex.storage.records.sources import RevisionRow, SourceRow
from memex.text.secrets import redact
from memex.text.tokens import one_line_preview

_HEADINGS = {DECISION: "Decisions", PREFERENCE: "Preferences", FACT: "Facts", TASK: "Tasks"}
_MAX_FACTS = 30
_TITLE_LENGTH = 70
_URI_PREFIX = "diary:"


def write(
    db: Database,
    actor: Actor,
    session_id: str,
    folder: str,
    *,
    title: str | None,
    summary: str | None,
    content: str | None,
    exchange_count: int,
) -> writer.WriteResult:
    """Create or revise a conversation's diary. A part that is not given stays as it was."""
    limits.check_count("the exchange count", exchange_count, 0, 2**31)
    with db.read() as tx:
        source = find(tx, session_id)
        earlier = describe(tx, source) if source and source.forgotten_at is None else None
    if earlier:
        title, exchange_count = title or earlier.title, exchange_count or earlier.exchange_count
        summary = earlier.summary if summary is None else summary
        content = earlier.content if content is None else content
    summary, content = (summary or "").strip(), (content or "").strip()
    if actor.trust == AGENT:  # First, since its length is stored.
        summary = redact(summary)
    if not (title or summary or content):
        raise InvalidInputError("a diary needs a title, a summary or content")
    draft = make_draft(
        "\n\n".join(filter(None, (summary, content))) or title,
        "diary",
        folder=folder,
        uri=_URI_PREFIX + session_id.strip(),
        title=title,
        thread=session_id,
        metadata={"summary_length": len(summary), "exchange_count": exchange_count},
    )
    return writer.write(db, [draft], actor, Intent.STORE, earlier.uri if earlier else None)


def update_outline(db: Database, channel: str, thread: str) -> None:
    """Update a conversation's automatic diary, unless someone wrote, vouched for or forgot it."""
    with db.read() as tx:
        turns, mined = recall.turns(tx, thread), history.mined_facts_of(tx, thread, _MAX_FACTS)
        source = find(tx, thread)
        is_automatic = not source or (source.trust == AGENT and source.category == categories.OUTLINE)
    if not turns or not is_automatic or (source and source.forgotten_at is not None):
        return
    lines = [f"{row['category']}: {fact_address(row['id'])}" for row in mined]
    draft = make_draft(
        "\n".join([f"Turns: {len(turns)}", *lines]),
        "diary",
        folder=turns[-1]["folder"],
        uri=_URI_PREFIX + thread,
        thread=thread,
        at=times.to_datetime(turns[-1]["at"]),
    )
    draft = replace(draft, category=categories.OUTLINE)
    writer.write(db, [draft], Actor(channel, AGENT), Intent.INGEST, source.id if source else None)


def find(tx: Transaction, session_id: str) -> SourceRow | None:
    """Return a conversation's latest diary, even a forgotten one."""
    return history.latest_with_uri(
        tx, _URI_PREFIX + limits.check_text("the session id", session_id, limits.KIB).strip()
    )


def describe(tx: Transaction, source: SourceRow) -> Diary:
    """Return a stored diary as a record.

    An outline's text is built from the conversation's turns and facts.
    """
    record, text = sources.describe(tx, source), sources.content(tx, source.revision_id)
    title = record.title
    count, length = record.metadata.get("exchange_count"), record.metadata.get("summary_length")
    session_id = source.thread or (source.uri or source.id).removeprefix(_URI_PREFIX)
    if source.category == categories.OUTLINE:
        overview = outline(tx, session_id)
        title = one_line_preview(overview.goal or overview.outcome, _TITLE_LENGTH) or None
        parts = {"Began with": overview.goal, "Ended with": overview.outcome}
        summary = "\n".join(f"{name}: {text}" for name, text in parts.items() if text)
        content, count = _facts_as_text(tx, session_id), overview.exchanges
    elif type(length) is int:
        summary, content = text[:length], "" if text == title else text[length:].strip()
    else:  # It was imported.
        summary, _, content = text.partition("\n\n")
    return Diary(
        uri=source_address(source.id),
        session_id=session_id,
        title=title,
        summary=summary,
        content=content,
        exchange_count=count if type(count) is int else 0,
        folder=source.folder,
        at=record.at,
    )


def conversations(tx: Transaction, scope: Scope, limit: int, offset: int) -> list[Conversation]:
    """Return a page of the conversations in a scope, the latest first, with a diary or without."""
    end = limit + offset
    found = sources.newest(tx, replace(scope, kinds=("diary",)), end, 0)
    since = _time_of(found[-1]) if len(found) == end else None  # No earlier one can be on this page.
    found += sources.newest(
        tx, replace(scope, kinds=("message",)), end, 0, history.ends_without_diary(tx, since)
    )
    return [
        as_conversation(tx, source) for source, _ in sorted(found, key=_time_of, reverse=True)[offset:end]
    ]


def _time_of(listed: tuple[SourceRow, RevisionRow | None]) -> int:
    return listed[1].at if listed[1] else listed[0].created_at


def as_conversation(tx: Transaction, source: SourceRow) -> Conversation:
    """Describe the conversation of a diary or of a last turn. What a diary says wins over what turns show."""
    is_written = source.kind == "diary" and source.category != categories.OUTLINE
    written = describe(tx, source) if is_written else None
    thread = source.thread or (source.uri or source.id).removeprefix(_URI_PREFIX)
    overview = outline(tx, thread)
    return Conversation(
        uri=source_address(source.id),
        id=thread,
        at=times.to_datetime(sources.latest_revision(tx, source).at),
        folder=source.folder,
        exchanges=(written and written.exchange_count) or overview.exchanges,
        goal=(written and written.title) or overview.goal,
        outcome=(written and written.summary) or overview.outcome,
        branch=overview.branch or None,
        commit=overview.commit or None,
        files=overview.files,
        open=overview.open,
    )


def as_text(tx: Transaction, diary: SourceRow) -> str:
    """Return an outline as text: the conversation in brief, its facts, and the address of each exchange."""
    conversation = as_conversation(tx, diary)
    parts = {
        "Conversation": conversation.id,
        "Goal": conversation.goal,
        "Outcome": conversation.outcome,
        "Branch": conversation.branch,
    }
    parts |= {
        "Commit": conversation.commit,
        "Files": ", ".join(conversation.files),
        "Open": "; ".join(conversation.open),
    }
    openers = [turn for turn in recall.turns(tx, conversation.id) if turn["id"] == turn["exchange_id"]]
    requests = [f"- {turn['preview']} ({source_address(turn['id'])})" for turn in openers]
    sections = (
        "\n".join(f"{name}: {text}" for name, text in parts.items() if text),
        _facts_as_text(tx, conversation.id),
        "\n".join(["Exchanges:", *requests]) if requests else "",
    )
    return "\n\n".join(filter(None, sections))


def _facts_as_text(tx: Transaction, thread: str) -> str:
    """Return the facts that were mined from a conversation, listed by category."""
    mined = history.mined_facts_of(tx, thread, _MAX_FACTS)
    return "\n\n".join(
        "\n".join([f"{heading}:", *lines])
        for category, heading in _HEADINGS.items()
        if (lines := [f"- {row['statement']}" for row in mined if row["category"] == category])
    )
