"""Removes Memex's own output from captured text, so that what it recalls is not stored again."""

import re

from memex.domain.names import ADDRESS
from memex.text.patterns import Lazy

OPENING, CLOSING = "<memex-memory>", "</memex-memory>"

# Gemini CLI wraps a block in a tag of its own. One that an editor cut short has no end.
_BLOCK = Lazy(
    rf"<hook_context>(?:(?!<hook_context>).)*?</hook_context>|{OPENING}(?![`\"' ]).*?(?:{CLOSING}|\Z)",
    re.DOTALL,
    needs=f"{OPENING}|<hook_context>",
)
# An editor's tags are named after a role or have a compound name, unlike HTML's.
_MARKER = Lazy(
    r"<(?=\s*(?:memex|/\s*(?:memex|\w+[-_:]|(?:system|user|assistant|human|developer|context|instructions)\b)))",
    re.IGNORECASE,
)
_CITING = Lazy(rf'{ADDRESS}|"memories": ?\[(?:\]|\s*{{\s*"type")', needs='memo://|"memories"')


def without_echoes(text: str) -> str:
    """Remove recall blocks, and paragraphs that cite an address, as every search result does."""
    if _BLOCK.may_match(text):
        text = _BLOCK.re.sub("", text)
    if _CITING.may_match(text):
        # A numbered hit runs on, indented, past blank lines.
        paragraphs = re.split(r"\n[ \t]*\n(?!\s)", text)
        text = "\n\n".join(part for part in paragraphs if not _CITING.re.search(part))
    return text.strip()


def inert(text: str) -> str:
    """Return the text as one line that cannot close the recall block or an editor's tag around it."""
    line = " ".join(text.split())
    line = line if line.isprintable() else "".join(character for character in line if character.isprintable())
    return _MARKER.re.sub("&lt;", line) if "<" in line else line
