"""Stored text on its way to a screen, where it must not be able to give commands or turn itself round."""

import json
import re
from typing import Any

# Control characters but for tab and newline, and the two that override the direction of text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")


def safe(text: object) -> str:
    return _CONTROLS.sub("\ufffd", str(text).replace("\r\n", "\n"))


def safe_json(value: Any) -> str:
    """Nothing is lost: the controls that JSON would let through are escaped too."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)
