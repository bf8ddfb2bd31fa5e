"""Reading JSON of no stable shape: whatever is missing, or of another type, counts as empty."""

import json
from typing import Any

Object = dict[str, Any]


def object_in(value: Any) -> Object:
    """Some programs put an object's JSON in a string."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return {}
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Object]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_in(holder: Object, *names: str) -> str:
    """The first of these fields that holds text, without what a database cannot store."""
    found = next((value for name in names if isinstance(value := holder.get(name), str) and value), "")
    return storable(found)


def storable(text: str) -> str:
    return (text if text.isascii() else text.encode(errors="replace").decode()).replace("\0", "")
