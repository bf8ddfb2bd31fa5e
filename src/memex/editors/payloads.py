"""Reading the fields that the hook payloads of all editors share."""

import os
from collections.abc import Iterator
from pathlib import Path

from memex.domain.hooks import HookEvent
from memex.domain.loose_json import Object, object_in, storable, text_in
from memex.editors.events import USER, pieces_of
from memex.text.decoding import normalise_line_ends

# `memex doctor` sends this event to test a hook, which loads its settings and replies with its version.
PROBE = "MemexDoctor"
MAX_ID_LENGTH = 200
_MAX_BYTES_SEARCHED = 4 * 1024 * 1024

_NAME_FIELDS = ("hook_event_name", "hookEventName", "agent_action_name")
_OTHER_FIELDS = ("session_id", "prompt", "tool_name", "transcript_path")


def event_name(payload: Object) -> str:
    return text_in(payload, *_NAME_FIELDS)


def is_payload(parsed: Object) -> bool:
    """True if this JSON object has any field that marks a hook's payload."""
    return any(field in parsed for field in (*_NAME_FIELDS, *_OTHER_FIELDS))


def looks_cut_off(text: str) -> bool:
    """True if text that is not valid JSON names a payload's fields, and so is probably a truncated one."""
    return any(f'"{field}"' in text for field in (*_NAME_FIELDS, *_OTHER_FIELDS))


def resolve_path(directory: Path, given: str) -> str:
    """Return the absolute form of a path in a payload, or an empty string for none."""
    return str(directory / Path(given).expanduser()) if given else ""


def from_text(kind: str, text: str) -> HookEvent:
    """Make an event of plain text that was piped to a hook."""
    text = normalise_line_ends(storable(text)).strip()
    prompt = text if kind == "prompt" else ""
    return HookEvent(
        kind, Path.cwd(), text=text, prompt=prompt, pieces=tuple(pieces_of(USER, prompt)), can_inject=True
    )


def find_records(transcript: str, text: str) -> Iterator[Object]:
    """Yield the records near a log's end that contain `text`, newest first. No other line is parsed."""
    try:
        with Path(transcript).open("rb") as stream:
            stream.seek(max(stream.seek(0, os.SEEK_END) - _MAX_BYTES_SEARCHED, 0))
            data = stream.read()
    except OSError:
        return
    end = len(data)
    while text and (found := data.rfind(text.encode(), 0, end)) >= 0:
        end, line_end = data.rfind(b"\n", 0, found) + 1, data.find(b"\n", found)
        yield object_in(data[end : line_end if line_end >= 0 else None].decode(errors="replace"))
