"""Ids for a conversation whose file gives none."""

from collections import Counter
from collections.abc import Iterable, Iterator

from memex.domain import limits
from memex.domain.names import digest
from memex.editors.events import Piece, Turn, title_of
from memex.text.secrets import redact


class UnnamedConversation:
    """Names itself and its turns by their words, so that an edit elsewhere in the file shifts no id."""

    def __init__(self, file_name: str, thread: str = "", at: int | None = None, directory: str = "") -> None:
        self._file_name, self._directory, self._seen = file_name, directory, Counter[str]()
        self.thread, self.at = thread, at

    def turns(self, pieces: Iterable[Piece]) -> Iterator[Turn]:
        for speaker, text, category in pieces:
            words = digest(redact(f"{speaker}: {text[: limits.MEMORY_BYTES]}"))[:12]
            self._seen[words] += 1
            self.thread = self.thread or f"{self._file_name}-{words}"
            name = f"{self.thread}-{words}-{self._seen[words]}"
            yield Turn(self.thread, speaker, text, name, self.at, self._directory, category=category)

    def title(self, title: str) -> Iterable[Turn]:
        return title_of(Turn(self.thread, "", "", "", self.at, self._directory), title) if self._seen else ()
