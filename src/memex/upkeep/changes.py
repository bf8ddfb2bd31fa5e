"""What the operations share: describing a record for a report, and writing in short turns."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from memex.domain.strength import Strength
from memex.domain.upkeep import Change
from memex.storage.memories import Memory
from memex.text.tokens import one_line_preview

Item = TypeVar("Item")

_PREVIEW = 100
_BATCH = 2000


def preview(memory: Memory) -> str:
    return one_line_preview(memory.title or memory.text, _PREVIEW)


def change_of(memory: Memory, reason: str, strength: Strength | None = None) -> Change:
    return Change(
        uri=memory.address, type=memory.kind, text=preview(memory), reason=reason, strength=strength
    )


def why_weak(strength: Strength) -> str:
    causes = [f"idle for {strength.idle_days:,.0f} days"]
    causes += ["crowded out by similar memories"] * (strength.interference < 1)
    causes += ["part of a burst of routine"] * (strength.gating < 1)
    return ", ".join(causes)


def batches(items: Sequence[Item], size: int = _BATCH) -> Iterator[Sequence[Item]]:
    """One for each transaction, so that other writers get their turn."""
    return (items[start : start + size] for start in range(0, len(items), size))
