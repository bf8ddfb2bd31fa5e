"""Turns become messages, and what they settle becomes facts. A transcript is read on from its bookmark."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import IO

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError
from memex.domain.names import digest, source_address
from memex.domain.vocabulary import AGENT, Actor
from memex.hooks import changes, facts, wording
from memex.hooks.facts import Said
from memex.ingest import retiring, writer
from memex.ingest.drafts import Draft, make_draft
from memex.ingest.planning import Intent
from memex.ingest.transcripts import formats
from memex.ingest.transcripts.finding import Transcript
from memex.ingest.transcripts.turns import Place, Turn
from memex.storage import sources, takeaways
from memex.storage.database import Database, Transaction
from memex.text.echoes import without_echoes
from memex.text.secrets import redact

_BATCH_TURNS = 100
_BATCH_CHARACTERS = 128 * limits.KIB
_BYTES_COMPARED = 512
# Four bytes a character at most, so a part is within the limit of a memory.
_PART = limits.MEMORY_BYTES // 4

FolderOf = Callable[[Turn], str | None]
"""Where a turn belongs; None for a project that records nothing."""


class Miner:
    """Keeps count over any number of transcripts. All that it writes has agent trust, and so no secrets."""

    def __init__(
        self, db: Database, channel: str, folder_of: FolderOf, *, draw_facts: bool = True, llm: bool = True
    ) -> None:
        self._db, self._actor, self._folder_of = db, Actor(channel, AGENT), folder_of
        self._draw_facts, self._llm = draw_facts, llm
        self.outcomes: Counter[str] = Counter()
        self.memories: Counter[str] = Counter()
        self.threads: set[str] = set()

    def mine(
        self,
        transcript: Transcript,
        *,
        encoding: str | None = None,
        thread: str = "",
        skip: int = 0,
        until: float = float("inf"),
        on_batch: Callable[[int], None] = lambda _offset: None,
    ) -> bool:
        """False if the time `until` came first. `thread` overrides the transcript's; `skip` is in bytes.

        Raises `InvalidInputError` for a file that has no turns.
        """
        with transcript.open() as stream:
            place = self._bookmark(transcript, stream)
            has_turns = bool(place.known.get("has_turns"))
            reached = Place(max(place.offset, skip), place.known | {"skip": skip})
            batch: list[Turn] = []
            size, finished, damaged = 0, True, set[int]()
            for item in formats.read(stream, transcript.name, reached, encoding, damaged):
                if isinstance(item, Turn):
                    batch.append(
                        item._replace(thread=thread or item.thread or f"talk-{digest(transcript.name)[:12]}")
                    )
                    size, has_turns = size + len(item.text), True
                else:
                    reached = Place(item.offset, item.known | {"has_turns": has_turns})
                    if not (finished := time.monotonic() < until or item.offset >= transcript.size):
                        break
                if len(batch) >= _BATCH_TURNS or size >= _BATCH_CHARACTERS:
                    self._commit(transcript, batch, reached)
                    on_batch(stream.tell())
                    batch, size = [], 0
            if batch or reached.offset != place.offset:
                self._commit(transcript, batch, reached)
        self.outcomes["damaged"] += len(damaged)
        if finished and not has_turns:
            raise InvalidInputError(
                f"{transcript.name} holds no turns: it is neither an editor's log, an export of chats, "
                "nor lines like `Wren: text`"
            )
        return finished

    def hear(self, turn: Turn) -> None:
        """Keep a turn that a hook was told. It and the same words in the transcript are one turn."""
        self._store([turn], heard=True)

    def _commit(self, transcript: Transcript, batch: Sequence[Turn], place: Place) -> None:
        """The bookmark comes last, so a kill only repeats some work."""
        self._store(batch, heard=False)
        if transcript.path and place.offset:
            with transcript.open() as stream:
                seal = _seal(stream, place.offset)
            with self._db.write() as tx:
                takeaways.set_bookmark(tx, digest(transcript.path.as_uri()), place._asdict() | {"seal": seal})

    def _bookmark(self, transcript: Transcript, stream: IO[bytes]) -> Place:
        """The start, for a file that was rewritten since."""
        place = Place(0, {"directory": transcript.directory})
        if transcript.path:
            with self._db.read() as tx:
                saved = takeaways.bookmark(tx, digest(transcript.path.as_uri()))
            if saved and saved["seal"] == _seal(stream, saved["offset"]):
                place = Place(saved["offset"], saved["known"])
            stream.seek(0)
        return place

    def _store(self, turns: Sequence[Turn], heard: bool) -> None:
        drafts, abandoned = [], []
        with self._db.read() as tx:
            for turn in turns:
                for draft in self._drafts(tx, turn, heard):
                    if not turn.abandoned:
                        drafts.append(draft)
                    elif source := sources.with_identity(tx, draft.identity):
                        abandoned += [source.id] * (source.trust == AGENT)
        for source_id in abandoned:
            retiring.forget(
                self._db, source_address(source_id), "it was taken back", self._actor, erase=False
            )
        if not drafts:
            return
        found, changing, new_ids, now = [], [], [], times.now()
        written = writer.write(self._db, drafts, self._actor, Intent.BULK).written
        for draft, (outcome, source) in zip(drafts, written, strict=True):
            self.outcomes[outcome] += 1
            self.threads.add(draft.thread or "")
            if self._draw_facts and source.forgotten_at is None:
                said = Said(source.id, draft.speaker or "", source.folder, draft.at or now, draft.text)
                found += [(said, each) for each in wording.takeaways(said.content, said.speaker, said.at)]
                changing += [said] * changes.tells_of_one(said.content, said.speaker)
                new_ids += [source.id] * (outcome != "unchanged" and self._llm)
        if found or changing or new_ids:
            with self._db.write() as tx:
                self.memories += facts.keep(self._db, found, self._actor)
                changes.note(tx, changing)
                facts.enqueue_for_llm(tx, new_ids, self._actor)

    def _drafts(self, tx: Transaction, turn: Turn, heard: bool) -> list[Draft]:
        if (folder := self._folder_of(turn)) is None:
            self.outcomes["excluded"] += 1
            return []
        text, drafts = without_echoes(redact(turn.text)), []
        thread, speaker = turn.thread[:200], turn.speaker[:200]
        for start in range(0, len(text), _PART):
            if not (part := text[start : start + _PART].strip()):
                continue
            by_words = f"turn:{digest(f'{thread} {speaker} {part}')}"
            asks = wording.only_asks(part) and not changes.tells_of_one(part, speaker)
            draft = make_draft(
                part,
                "message",
                folder=folder,
                at=times.to_datetime(turn.at),
                speaker=speaker,
                thread=thread,
                uri=by_words,
                metadata={"asks": True} if asks else {},
            )
            if heard and takeaways.has_said(tx, thread, speaker, digest(part)):
                continue
            if not heard and not sources.with_identity(tx, draft.identity):
                # An id stays the same when a resumed conversation replays the turn under another name.
                draft = replace(draft, uri=f"turn:{digest(f'{turn.id or (by_words, turn.at)} {start}')}")
            drafts.append(draft)
        return drafts


def _seal(stream: IO[bytes], offset: int) -> str:
    """A hash of the first bytes and of those before `offset`."""
    pieces = []
    for start in (0, max(offset - _BYTES_COMPARED, 0)):
        stream.seek(start)
        pieces.append(stream.read(min(offset, _BYTES_COMPARED)).hex())
    return digest(" ".join(pieces))
