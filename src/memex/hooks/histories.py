"""Stores what is new in a history of messages that a program sends again and again.

It may send all of it, the latest turns or a window, and its turns mostly have no ids. So a turn is known by
its words and by which time they were said, and the history is lined up with the end of what is stored.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise

from memex.domain import categories, times
from memex.domain.names import AGENT, Actor, digest
from memex.editors.events import USER, Turn
from memex.hooks import conversation_notes, extraction
from memex.hooks.extraction import StoredTurn
from memex.hooks.mining import MAX_PART_LENGTH, link_exchanges
from memex.ingest import writer
from memex.ingest.drafts import Draft, identity_of, make_draft
from memex.ingest.removal import MIN_COPY_WORDS
from memex.ingest.writer import Intent
from memex.language import decisions
from memex.storage.conversations import history
from memex.storage.database import Database, Transaction
from memex.storage.records import erasures
from memex.storage.records.sources import SourceRow
from memex.text.secrets import REDACTED, ConversationRedactor, redact
from memex.text.terms import words

# So many turns may be said again word for word. More that begin alike are a history that is sent again.
TURNS_OF_AN_EXCHANGE = 2
# Lining up takes quadratic time where turns repeat, and only the end matters.
MAX_TURNS_COMPARED = 200


def add_new(
    db: Database, channel: str, folder: str, turns: Sequence[Turn]
) -> tuple[list[SourceRow], list[str]]:
    """Store the new turns of one conversation at agent trust, and return them with the ids of their jobs."""
    parts = [part for turn in turns for part in _within_limit(turn)]
    if not parts:
        return [], []
    actor, keys = Actor(channel, AGENT), [_key_of(part) for part in parts]
    conversation = history.conversation_name(folder, parts[0].thread)
    secrets_name = history.secrets_name(folder, digest(parts[0].thread))
    with db.read() as tx:
        known = _Known(tx, folder, keys)
        latest = history.last_turns(tx, conversation, len(parts))
        secrets = history.bookmark(tx.whole, secrets_name)
    new = _new_positions(parts, keys, known, [row["id"] for row in latest])
    redactor = conversation_notes.load_redactor(secrets)
    drafts = [_draft_of(parts[index], folder, known.next_uri(keys[index]), redactor) for index in new]
    if not drafts:
        return [], []
    with db.write() as tx:
        batch = None
        if history.last_turns(tx, conversation, 1) == latest[-1:]:
            if redactor.state() != (secrets or {}):
                history.set_bookmark(tx.whole, secrets_name, redactor.state())
            batch = writer.write(db, drafts, actor, Intent.BULK)
    if not batch:  # Another call has added to the conversation meanwhile.
        return add_new(db, channel, folder, turns)
    outcomes = zip(drafts, batch.written, strict=True)
    added = [(draft, row) for draft, (outcome, row) in outcomes if outcome == "added"]
    _link_and_mine(db, actor, added, latest[-1]["exchange_id"] if latest else None)
    return [row for _, row in added], batch.job_ids


def _within_limit(turn: Turn) -> list[Turn]:
    """Return a turn whole or, if it is too long for one memory, in parts."""
    if len(turn.text) <= MAX_PART_LENGTH:
        return [turn]
    return [
        turn._replace(text=turn.text[start : start + MAX_PART_LENGTH], id=turn.id and f"{turn.id} {start}")
        for start in range(0, len(turn.text), MAX_PART_LENGTH)
    ]


def _key_of(turn: Turn) -> str:
    """Return what a turn is known by. Its secrets are left out, since a hash would confirm a guess."""
    if turn.id:
        return digest(f"{turn.thread} id {turn.id}")
    return digest(f"{turn.thread} {turn.speaker} {' '.join(redact(turn.text).split())}")


def _uri(key: str, occurrence: int) -> str:
    return f"turn:{digest(f'{key} {occurrence}')}"


class _Known:
    """What a conversation has of the turns with these keys."""

    def __init__(self, tx: Transaction, folder: str, keys: Sequence[str]) -> None:
        self.counts = Counter[str]()
        self.forgotten: set[str] = set()
        self.deleted: set[str] = set()
        found: list[tuple[int, str, str]] = []
        sought, tried = set(keys), range(1, 3)
        while sought:
            hashes = {identity_of(folder, _uri(key, number)): key for key in sought for number in tried}
            rows = history.turns_by_identity(tx, hashes)
            found += [(row["place"], row["id"], hashes[row["hash"]]) for row in rows]
            deleted = set(erasures.hashes_among(tx, hashes, folder)) - {row["hash"] for row in rows}
            self.deleted.update(map(hashes.__getitem__, deleted))
            self.forgotten.update(hashes[row["hash"]] for row in rows if row["forgotten_at"] is not None)
            self.counts.update(hashes[known] for known in (*deleted, *(row["hash"] for row in rows)))
            sought = {key for key in sought if self.counts[key] == tried[-1]}
            tried = range(tried.stop, 4 * tried.stop)
        # The key of each stored turn by its id, in the order in which they were said.
        self.keys = {source_id: key for _, source_id, key in sorted(found)}

    def next_uri(self, key: str) -> str:
        """Count one more turn with this key, and return its uri."""
        self.counts[key] += 1
        return _uri(key, self.counts[key])


def _new_positions(turns: Sequence[Turn], keys: Sequence[str], known: _Known, latest: list[str]) -> list[int]:
    """Return the positions of the turns to store. `latest` has the ids of the conversation's last turns."""
    # A deleted turn has lost its place, so those with its words are left out on both sides.
    positions = [index for index, key in enumerate(keys) if key not in known.deleted]
    sent = [keys[index] for index in positions]
    ending = [key for key in map(known.keys.get, latest) if key not in known.deleted]
    overlap, resent = _overlap(ending, sent), 0
    if overlap < len(known.keys):
        stored = list(known.keys.values())
        resent = _end_of_resent(stored, sent, overlap)
        if not overlap and _is_old_exchange(turns, keys, stored):
            return []
    # What was forgotten comes back only if it is surely said anew.
    barred = set() if overlap and not resent else set(known.forgotten)
    new = []
    for number, index in enumerate(positions):
        key, has_id = keys[index], bool(turns[index].id)
        if key not in barred and not (known.counts[key] and (has_id or number < max(overlap, resent))):
            new.append(index)
            barred.update([key] if has_id else ())
    return new


def _is_old_exchange(turns: Sequence[Turn], keys: Sequence[str], stored: list[str]) -> bool:
    """True for a request with its answer that is stored already, and too long to recur by chance."""
    is_stored = any(pair == tuple(keys) for pair in pairwise(stored))
    return is_stored and any(len(words(turn.text)) >= MIN_COPY_WORDS for turn in turns)


def _overlap(ending: list[str | None], sent: list[str]) -> int:
    """Return how many of the first turns that were sent are the last that are stored."""
    counts = range(min(len(ending), len(sent)), 0, -1)
    return next((n for n in counts if ending[-n] == sent[0] and ending[-n:] == sent[:n]), 0)


def _end_of_resent(stored: list[str], sent: list[str], overlap: int) -> int:
    """Return where the known turns end in a history that was edited, trimmed or taken up again, or else 0.

    An `overlap` may be chance, so it gives way to a clearly longer match.
    """
    if len(sent) - overlap <= TURNS_OF_AN_EXCHANGE:
        return 0
    known = set(stored)
    last = max((number for number, key in enumerate(sent) if key in known), default=0)
    start = max(last - MAX_TURNS_COMPARED, 0)
    blocks = SequenceMatcher(a=stored, b=sent[start:], autojunk=False).get_matching_blocks()[:-1]
    longest = max((block.size for block in blocks), default=0)
    is_history = longest > overlap + TURNS_OF_AN_EXCHANGE if overlap else longest >= TURNS_OF_AN_EXCHANGE
    return start + blocks[-1].b + blocks[-1].size if is_history else 0


def _draft_of(turn: Turn, folder: str, uri: str, redactor: ConversationRedactor) -> Draft:
    """Return a turn without its secrets. One that is wholly private leaves a marker, to be known again."""
    is_users = turn.speaker == USER
    draft = make_draft(
        redactor.clean(turn.text, by_agent=not is_users).strip() or REDACTED,
        "message",
        folder=folder,
        at=times.to_datetime(turn.at),
        speaker=turn.speaker,
        thread=turn.thread,
        uri=uri,
    )
    return replace(draft, category=categories.REQUEST if is_users else categories.ANSWER)


def _link_and_mine(
    db: Database, actor: Actor, added: Sequence[tuple[Draft, SourceRow]], open_exchange: str | None
) -> None:
    """Join new turns to their exchanges, and store as facts the preferences, which hold for every prompt."""
    now = times.now()
    turns = [
        StoredTurn(row.id, draft.speaker or "", row.folder, draft.at or now, draft.text, draft.category)
        for draft, row in added
    ]
    found = [
        (turn, said)
        for turn in turns
        for said in decisions.takeaways(turn.content, turn.speaker, turn.at)
        if said.category == categories.PREFERENCE
    ]
    with db.write() as tx:
        link_exchanges(tx, added, open_exchange)
        extraction.store_mined(db, found, actor)
        extraction.enqueue_for_llm(tx, [turn.id for turn in turns], actor)
