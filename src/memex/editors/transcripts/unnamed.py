"""Ids for a conversation whose file gives none."""

from collections import Counter
from collections.abc import Iterable, Iterator

from memex.domain import limits
from memex.domain.names import digest
from memex.editors.events import Piece, Turn, title_of
from memex.text.secrets import redact


class TurnFactory:
    """Makes the turns of a conversation whose file has no ids.

    The ids of the thread and its turns are hashes of their text, so an edit elsewhere in the file changes
    none.
    """

    def __init__(self, file_name: str, thread: str = "", at: int | None = None, directory: str = "") -> None:
        self._file_name, self._directory, self._seen = file_name, directory, Counter[str]()
        self.thread, self.at = thread, at

    def turns(self, pieces: Iterable[Piece]) -> Iterator[Turn]:
        for speaker, text, category in pieces:
            text_hash = digest(redact(f"{speaker}: {text[: limits.MEMORY_BYTES]}"))[:12]
            self._seen[text_hash] += 1
            self.thread = self.thread or f"{self._file_name}-{text_hash}"
            turn_id = f"{self.thread}-{text_hash}-{self._seen[text_hash]}"
            yield Turn(self.thread, speaker, text, turn_id, self.at, self._directory, category=category)

    def title(self, title: str) -> Iterable[Turn]:
        """Return the title as a turn, unless the conversation has no other turns."""
        return title_of(Turn(self.thread, "", "", "", self.at, self._directory), title) if self._seen else ()
