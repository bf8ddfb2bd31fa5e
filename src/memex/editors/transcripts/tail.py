"""The end of a live transcript, read cheaply enough for a hook."""

import os
from pathlib import Path

from memex.editors import catalog
from memex.editors.editor import Lines
from memex.editors.events import Event, Place
from memex.editors.transcripts.streams import json_lines


def last_events(editor: str, transcript: str, max_bytes: int, skip: int = 0) -> list[Event]:
    """Return the events in a log's last `max_bytes`, and past `skip`. One that cannot be read has none."""
    try:
        with Path(transcript).open("rb") as stream:

            def lines_from(offset: int) -> Lines:
                stream.seek(offset)
                return json_lines(stream, offset, set())  # The part of a line that it begins in is no JSON.

            start = max(stream.seek(0, os.SEEK_END) - max_bytes, skip)
            events = catalog.named(editor).read_log(lines_from, start, {})
            return [event for event in events if not isinstance(event, Place)]
    except OSError:
        return []
