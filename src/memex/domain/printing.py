"""Makes stored text safe to print, so that it cannot send terminal commands or reverse its direction."""

import json
import re
from typing import Any

# Control characters but for tab and newline, and the two that override the direction of text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")


def safe(text: object) -> str:
    """Return the text with each control character replaced, so that it cannot command a terminal."""
    return _CONTROLS.sub("\ufffd", str(text).replace("\r\n", "\n"))


def safe_json(value: Any) -> str:
    """Return indented JSON that is safe to print. Control characters are escaped, so nothing is lost."""
    text = json.dumps(value, ensure_ascii=False, indent=2)
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)
