"""The limits on the size of input, and the checks that enforce them."""

import json
from collections.abc import Mapping
from typing import Any

from memex.domain.errors import InvalidInputError

KIB = 1024
MIB = 1024 * KIB

MEMORY_BYTES = MIB
DOCUMENT_BYTES = 32 * MIB
BODY_BYTES = 48 * MIB
QUERY_BYTES = 16 * KIB
LABEL_BYTES = 4 * KIB
METADATA_BYTES = 64 * KIB
MAX_METADATA_LEVELS = 16
MAX_RESULTS = 1000
MAX_QUERIES = 16
MAX_HOPS = 10
# A folder that has lost this many files and is now empty is probably a drive that is not mounted.
MIN_LOST_FOR_UNMOUNTED = 20


def size_text(size: int) -> str:
    """Return a number of bytes for people to read, as in "1.5 MiB"."""
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{round(size / unit, 1):g} {name}"
    return f"{size} bytes"


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InvalidInputError(f"{what} is over the limit of {size_text(limit)}; split it into parts")


def check_text(what: str, text: object, limit: int) -> str:
    """Return `text` if it is valid, non-blank text of at most `limit` bytes, and raise otherwise."""
    if not isinstance(text, str):
        raise InvalidInputError(f"{what} must be text, not {type(text).__name__}")
    check_size(what, len(text), limit)
    if not text or text.isspace():
        raise InvalidInputError(f"{what} is empty")
    if "\0" in text:
        raise InvalidInputError(f"{what} is binary (it holds NUL bytes); only text is accepted")
    try:
        check_size(what, len(text.encode()), limit)
    except UnicodeEncodeError:
        raise InvalidInputError(f"{what} is not valid Unicode; convert it to UTF-8") from None
    return text


def check_label(what: str, label: object) -> str | None:
    """Check and trim a short optional text, such as a title. Return None if it is blank."""
    if label is None or (isinstance(label, str) and not label.strip()):
        return None
    return check_text(what, label, LABEL_BYTES).strip()


def check_labels(what: str, labels: object) -> tuple[str, ...]:
    """Check one label or several, and return them without blanks and repeats."""
    listed = labels if isinstance(labels, list | tuple | set | frozenset) else [labels]
    checked = tuple(dict.fromkeys(filter(None, (check_label(what, label) for label in listed))))
    if len(checked) > MAX_RESULTS:
        raise InvalidInputError(f"more than the limit of {MAX_RESULTS:,} values for {what}")
    return checked


def check_count(what: str, count: int, lowest: int = 1, highest: int = MAX_RESULTS) -> int:
    if not isinstance(count, int) or isinstance(count, bool) or not lowest <= count <= highest:
        raise InvalidInputError(f"{what} must be a whole number from {lowest} to {highest:,}, not {count!r}")
    return count


def check_offset(offset: int) -> int:
    return check_count("the offset", offset, 0, 2**31)


def check_page(limit: int, offset: int) -> tuple[int, int]:
    return check_count("the limit", limit), check_offset(offset)


def check_budget(max_tokens: int | None) -> int | None:
    return None if max_tokens is None else check_count("max_tokens", max_tokens, 1, 2**31)


def check_metadata(metadata: object) -> dict[str, Any]:
    """Return a copy of the metadata, after checking that it is a JSON object within the limits."""
    if metadata is None or metadata == {}:
        return {}
    if not isinstance(metadata, Mapping):
        raise InvalidInputError(f"metadata must be a JSON object, not {type(metadata).__name__}")
    level: list[Any] = [metadata]
    for _ in range(MAX_METADATA_LEVELS):
        children = (
            child for item in level for child in (item.values() if isinstance(item, Mapping) else item)
        )
        level = [child for child in children if isinstance(child, Mapping | list | tuple)]
        check_size("metadata", len(level), METADATA_BYTES)
    if level:
        raise InvalidInputError(f"metadata is nested deeper than the limit of {MAX_METADATA_LEVELS} levels")
    try:
        encoded = json.dumps(dict(metadata), ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"metadata must be plain JSON: {error}") from None
    copy: dict[str, Any] = json.loads(check_text("metadata", encoded, METADATA_BYTES))
    return copy
