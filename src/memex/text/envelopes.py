"""The stored form of a program's JSON value, and the text by which a search finds it."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.untrusted import storable
from memex.text.secrets import redact

# Embedding more would hold up a write for seconds.
MAX_SEARCHED_LENGTH = 20_000


class Envelope(NamedTuple):
    """A value with its key. Without a `text`, the value's own words are searched.

    `at` sets each write apart, so that a merge of two copies sees a return to an earlier value.
    """

    key: str
    value: Any
    text: str | None
    at: int

    def dumps(self) -> str:
        """Return it as JSON, or raise `InvalidInputError` if that would not give back the same value."""
        try:
            encoded = json.dumps(self._asdict(), ensure_ascii=False, allow_nan=False)
            encoded = encoded.encode(errors="backslashreplace").decode()
            limits.check_size("the value", len(encoded.encode()), limits.DOCUMENT_BYTES)
            is_exact = self.loads(encoded) == self
        except InvalidInputError:
            raise
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidInputError(f"the value must be plain JSON: {error}") from None
        if not is_exact:
            raise InvalidInputError("the value must be plain JSON: use lists, not tuples, and text for keys")
        return encoded

    @classmethod
    def loads(cls, content: str) -> "Envelope":
        try:
            return cls(**json.loads(content))
        except (TypeError, ValueError):
            raise InvalidInputError(
                "this is a program's value, which only kb.values.put can change"
            ) from None

    def searched_text(self) -> str:
        """Return the beginning of what is to be searched, without its secrets."""
        lines, length = [], 0
        for line in _lines_of(self.value) if self.text is None else [self.text]:
            lines.append(line[: 2 * MAX_SEARCHED_LENGTH])
            if (length := length + len(line)) > 2 * MAX_SEARCHED_LENGTH:
                break
        # The last cut comes after redacting, since half a secret would not be recognised.
        return redact(storable("\n".join(lines)))[:MAX_SEARCHED_LENGTH].strip()


def _lines_of(value: Any) -> Iterator[str]:
    """Yield each text, number and truth value after the name of its field."""
    unread = [("", value)]
    while unread:
        name, item = unread.pop()
        if isinstance(item, dict):
            unread += reversed(item.items())
        elif isinstance(item, list):
            unread += [(name, member) for member in reversed(item)]
        elif item is not None:
            yield f"{name}: {item}" if name else str(item)
