"""What the operations share: describing a record for a report, and writing in short turns."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from memex.domain.strength import Strength
from memex.domain.upkeep import Change
from memex.storage.memories import Memory
from memex.text.tokens import one_line_preview

Item = TypeVar("Item")

_PREVIEW_LENGTH = 100
_BATCH_SIZE = 2000


def preview(memory: Memory) -> str:
    return one_line_preview(memory.title or memory.text, _PREVIEW_LENGTH)


def change_of(memory: Memory, reason: str, parts: Strength | None = None) -> Change:
    """Describe a memory for a report, with the reason for acting on it."""
    return Change(uri=memory.address, type=memory.kind, text=preview(memory), reason=reason, strength=parts)


def why_weak(parts: Strength) -> str:
    """Return the causes of a low strength, in words."""
    causes = [f"idle for {parts.idle_days:,.0f} days"]
    if parts.interference < 1:
        causes.append("crowded out by similar memories")
    if parts.gating < 1:
        causes.append("one of many alike on the same day")
    return ", ".join(causes)


def batches(items: Sequence[Item], size: int = _BATCH_SIZE) -> Iterator[Sequence[Item]]:
    """Split items into batches of one transaction each, so that other writers are not kept waiting."""
    return (items[start : start + size] for start in range(0, len(items), size))
