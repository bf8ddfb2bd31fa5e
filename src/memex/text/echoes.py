"""Memex's own words, which must not be captured again: recall would feed itself."""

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
# An editor's wrappers have a role or a compound for a name, which sets them apart from HTML's tags.
_MARKER = Lazy(
    r"<(?=\s*(?:memex|/\s*(?:memex|\w+[-_:]|(?:system|user|assistant|human|developer|context|instructions)\b)))",
    re.IGNORECASE,
)
_CITING = Lazy(rf'{ADDRESS}|"memories": ?\[(?:\]|\s*{{\s*"type")', needs='memo://|"memories"')


def without_echoes(text: str) -> str:
    """Without recall blocks, and without paragraphs that cite an address, as every search result does."""
    if _BLOCK.may_match(text):
        text = _BLOCK.re.sub("", text)
    if _CITING.may_match(text):
        # A numbered hit runs on, indented, past blank lines.
        paragraphs = re.split(r"\n[ \t]*\n(?!\s)", text)
        text = "\n\n".join(part for part in paragraphs if not _CITING.re.search(part))
    return text.strip()


def inert(text: str) -> str:
    """One line that can close neither the block nor any tag that an editor puts around it."""
    line = " ".join(text.split())
    line = line if line.isprintable() else "".join(each for each in line if each.isprintable())
    return _MARKER.re.sub("&lt;", line) if "<" in line else line
