"""Records as JSON, the same for every front end."""

import json
from dataclasses import MISSING, fields, is_dataclass
from datetime import datetime
from typing import Any

from memex.domain.times import rfc3339


def to_wire(value: Any) -> Any:
    """Convert records to plain JSON values. A field that has a default is left out while it is empty."""
    if is_dataclass(value):
        return {
            field.name: to_wire(item)
            for field in fields(value)
            if (item := getattr(value, field.name))
            or (field.default is MISSING and field.default_factory is MISSING)
        }
    if isinstance(value, dict):
        return {key: to_wire(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_wire(item) for item in value]
    return rfc3339(value) if isinstance(value, datetime) else value


def compact_json(value: Any) -> str:
    return json.dumps(to_wire(value), ensure_ascii=False, separators=(",", ":"))
