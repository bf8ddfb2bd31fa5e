"""Reading and printing text that comes from outside.

In JSON of no stable shape, whatever is missing or of another type counts as empty. Printed text must not be
able to send terminal commands or reverse its direction.
"""

import json
import re
from typing import Any

Object = dict[str, Any]


def object_in(value: Any) -> Object:
    """Return the value as a JSON object, or else an empty one. An object's JSON in a string is parsed."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return {}
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Object]:
    """Return the objects of a JSON array, or none if the value is not an array."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_in(holder: Object, *names: str) -> str:
    """Return the first of the named fields that holds text, made `storable`, or else an empty string."""
    for name in names:
        if isinstance(value := holder.get(name), str) and value:
            return storable(value)
    return ""


def storable(text: str) -> str:
    """Return the text without NUL or lone surrogates, which a database cannot store."""
    return (text if text.isascii() else text.encode(errors="replace").decode()).replace("\0", "")


# Control characters but for tab and newline, and the two that override the direction of text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")


def safe(text: object) -> str:
    """Return the text with each control character replaced, so that it cannot command a terminal."""
    return _CONTROLS.sub("\ufffd", str(text).replace("\r\n", "\n"))


def safe_json(value: Any) -> str:
    """Return indented JSON that is safe to print. Control characters are escaped, so nothing is lost."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)
