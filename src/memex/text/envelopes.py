"""The stored form of a program's value, and the text by which a search finds it."""

import json
import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.untrusted import storable
from memex.text.secrets import redact

# Embedding more would hold up a write for seconds.
MAX_SEARCHED_LENGTH = 20_000

_TYPE = "$type"


def _read_datetime(parts: list[Any]) -> datetime:
    moment, zone = datetime.fromisoformat(parts[0]), parts[1]
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


# What JSON lacks is stored as {"$type": name, "of": ...}, with a function to write it and one to read it.
_TAGGED: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    tuple: (list, tuple),
    set: (list, set),
    frozenset: (list, frozenset),
    dict: (lambda fields: list(map(list, fields.items())), dict),
    float: (str, float),
    Decimal: (str, Decimal),
    UUID: (str, UUID),
    bytes: (lambda data: b64encode(data).decode(), b64decode),
    datetime: (lambda moment: [moment.isoformat(), getattr(moment.tzinfo, "key", None)], _read_datetime),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda span: [span.days, span.seconds, span.microseconds], lambda parts: timedelta(*parts)),
}
_READERS = {kind.__name__: read for kind, (_, read) in _TAGGED.items()}


def _tagged(item: Any) -> Any:
    """Return an item as plain JSON. One of a subclass, such as a named tuple, counts as one of its base."""
    if item is None or isinstance(item, str | int) or (isinstance(item, float) and math.isfinite(item)):
        return item
    if isinstance(item, list):
        return list(map(_tagged, item))
    if isinstance(item, dict) and _TYPE not in item and all(isinstance(name, str) for name in item):
        return {name: _tagged(member) for name, member in item.items()}
    for kind, (write, _) in _TAGGED.items():
        if isinstance(item, kind):
            return {_TYPE: kind.__name__, "of": _tagged(write(item))}
    raise InvalidInputError(f"a value cannot hold the type {type(item).__name__}; give its fields as a dict")


def _untagged(fields: dict[str, Any]) -> Any:
    return _READERS[fields[_TYPE]](fields["of"]) if _TYPE in fields else fields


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
            fields = _tagged(self._asdict())
            encoded = json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace").decode()
            limits.check_size("the value", len(encoded.encode()), limits.DOCUMENT_BYTES)
            is_exact = json.loads(encoded) == fields
        except InvalidInputError:
            raise
        except (ValueError, RecursionError) as error:
            raise InvalidInputError(f"the value cannot be stored: {error}") from None
        if not is_exact:
            raise InvalidInputError("the value has a character in two halves, which JSON would join")
        return encoded

    @classmethod
    def loads(cls, content: str) -> "Envelope":
        try:
            return cls(**json.loads(content, object_hook=_untagged))
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError):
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
    """Yield each text, number, date and the like after the name of its field."""
    unread = [("", value)]
    while unread:
        name, item = unread.pop()
        if isinstance(item, dict):
            unread += reversed(item.items())
        elif isinstance(item, list | tuple):
            unread += [(name, member) for member in reversed(item)]
        elif isinstance(item, set | frozenset):  # Sorted, since its order differs between processes.
            unread.append((name, sorted(item, key=repr)))
        elif not isinstance(item, bytes | None):
            yield f"{name}: {item}" if name else str(item)
