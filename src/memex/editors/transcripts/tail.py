"""The end of a live transcript, read cheaply enough for a hook."""

from pathlib import Path
from typing import Any

from memex.domain.errors import InvalidInputError
from memex.editors import catalog
from memex.editors.events import Event, Place, Turn
from memex.editors.transcripts.streams import json_lines


def last_events(
    editor: str, transcript: str, max_bytes: int, skip: int = 0, known: dict[str, Any] | None = None
) -> list[Event]:
    """Return the events in a log's last `max_bytes` and after `skip`, or none if it cannot be read.

    `known` is updated with the reader's final state, such as the `branch`.
    """
    known = {} if known is None else known
    reader = catalog.named(editor)
    try:
        opened, start = reader.open_tail(Path(transcript), max_bytes, skip)
        with opened as stream:
            # `start` may fall inside a line. The rest of that line is not JSON, and is skipped.
            items = reader.read_log(lambda offset: json_lines(stream, offset, set()), start, known)
            events = [event for event in items if not isinstance(event, Place)]
    except (OSError, InvalidInputError):
        return []
    # A reader may yield a turn, and later yield it again as abandoned.
    undone = {turn._replace(abandoned=False) for turn in events if isinstance(turn, Turn) and turn.abandoned}
    return [event for event in events if event not in undone]
