"""The signals that a memory gets from its wording and from its neighbours. It takes linear time.

Archived memories take part, so that a prune does not change what the next one sees.
"""

import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from memex.domain import times
from memex.domain.strength import SCHEMA_MEMBERS
from memex.domain.upkeep import MEMORY_KINDS
from memex.storage.memories import Assessment, Memory
from memex.text import terms
from memex.text.words import STOP_WORDS

_SALIENT = re.compile(
    r"(?i)\b(?:decided|decision|chose|agreed|settled on|from now on|going forward|switched to"
    r"|we(?:'ll| will) (?:use|go with)|let's (?:use|go with)|prefers?|always|never|must"
    r"|correction|corrected|i was wrong|that(?:'s| is| was) (?:wrong|incorrect)|turn(?:s|ed) out"
    r"|(?:fixed|solved|resolved)\b[^\n]{0,80}\bby|root cause|the fix (?:is|was)|workaround)\b"
    r"|^(?:no|actually),"
)
_NUMBERED = re.compile(r"\b[^\W\d]*\d[\w.:-]*")
_CAPITALISED = re.compile(r"\b[A-ZÀ-ÞΑ-ΩА-Я]\w+")
_NUMBER = "0"
_READ = 1000
# Of a fact that is no decision, and of wording unlike all before it.
_STATED, _NOVEL = 0.5, 0.4
# An older memory interferes less than a newer one, which may well have replaced this.
_FROM_AN_OLDER = 0.5
_ABOUT_ANOTHER = 0.5
_PROBES, _POSTINGS = 4, 5
_SCHEMA_SPAN = 7 * times.DAY


class Assessed(NamedTuple):
    """Both by id. `schemas` gives the memory that stands for each member of a cluster."""

    assessments: dict[str, Assessment]
    schemas: dict[str, Memory]


@dataclass(slots=True, eq=False)
class _Shape:
    """Memories of one folder that have the same words, but for numbers. The rest are similarities."""

    words: frozenset[str]
    names: frozenset[str]
    memories: list[Memory] = field(default_factory=list)
    norm: float = 0.0
    most_uses: int = 0
    to_older: float = 0.0
    to_newer: float = 0.0
    to_more_used: float = 0.0


def assess(every: Sequence[Memory]) -> Assessed:
    """`every` is oldest first."""
    shapes: dict[str, dict[frozenset[str], _Shape]] = defaultdict(dict)
    occasions: dict[str, tuple[object, ...]] = {}
    for memory in every:
        if memory.kind in MEMORY_KINDS and not memory.merged_into:
            wording = _wording(memory.text)
            words = frozenset(wording)
            if not (shape := shapes[memory.folder].get(words)):
                names = frozenset(_wording(" ".join(_CAPITALISED.findall(memory.text[:_READ]))))
                shape = shapes[memory.folder][words] = _Shape(words, names)
            shape.memories.append(memory)
            shape.most_uses = max(shape.most_uses, memory.uses)
            occasions[memory.id] = (memory.folder, memory.at // times.DAY, *wording[:2])
    bursts = Counter(occasions.values())
    burst_of = {memory_id: bursts[occasion] for memory_id, occasion in occasions.items()}
    result = Assessed({}, {})
    for in_folder in shapes.values():
        _compare(sorted(in_folder.values(), key=lambda each: (each.memories[-1].at, each.memories[-1].key)))
        for shape in in_folder.values():
            result.assessments.update(_assess(shape, burst_of))
            if _is_a_pattern(shape):
                result.schemas.update((member.id, shape.memories[-1]) for member in shape.memories[:-1])
    return result


def _wording(text: str) -> list[str]:
    return [
        word.term for word in terms.words(_NUMBERED.sub(_NUMBER, text[:_READ])) if word.text not in STOP_WORDS
    ]


def _compare(oldest_first: list[_Shape]) -> None:
    """Each shape meets the latest few that share one of its rarest words."""
    counts = Counter(word for shape in oldest_first for word in shape.words)
    weights = {word: math.log(1 + len(oldest_first) / count) ** 2 for word, count in counts.items()}
    latest: dict[str, deque[_Shape]] = defaultdict(lambda: deque(maxlen=_POSTINGS))
    for shape in oldest_first:
        shape.norm = math.sqrt(math.fsum(map(weights.__getitem__, shape.words)))
        probes = sorted((counts[word], word) for word in shape.words if word in latest)[:_PROBES]
        for older in {older for _, word in probes for older in latest[word]}:
            shared = math.fsum(map(weights.__getitem__, shape.words & older.words))
            similarity = shared / (shape.norm * older.norm)
            older.to_newer = max(older.to_newer, similarity * _standing_in(shape, older))
            similarity *= _standing_in(older, shape)
            shape.to_older = max(shape.to_older, similarity)
            if older.most_uses > shape.most_uses:
                shape.to_more_used = max(shape.to_more_used, similarity)
        for word in shape.words:
            latest[word].append(shape)


def _standing_in(shape: _Shape, other: _Shape) -> float:
    """The same sentence about another name is another piece of knowledge."""
    return 1.0 if other.names <= shape.words else _ABOUT_ANOTHER


def _is_a_pattern(shape: _Shape) -> bool:
    first, last = shape.memories[0], shape.memories[-1]
    return bool(shape.words) and len(shape.memories) > SCHEMA_MEMBERS and last.at - first.at >= _SCHEMA_SPAN


def _assess(shape: _Shape, burst_of: dict[str, int]) -> Iterator[tuple[str, Assessment]]:
    last = shape.memories[-1]  # It has the newest values, so a wording's novelty is its own.
    for memory in shape.memories:
        sedation = _between(burst_of[memory.id], 2, 8)
        novelty = 1 - _between(shape.to_older, 0.3, 0.7) if memory is last and len(shape.words) > 2 else 0
        salience = _salience(memory)
        if memory is last and _is_a_pattern(shape):
            yield memory.id, Assessment(len(shape.memories) - 1, 0.0, salience, 0.0)
            continue
        by_newer = _between(shape.to_newer, 0.4, 0.9) if memory is last else 1.0
        by_more_used = 1.0 if shape.most_uses > memory.uses else _between(shape.to_more_used, 0.4, 0.9)
        if memory is not last and len(shape.memories) > SCHEMA_MEMBERS:  # What is said so often is routine.
            salience *= 1 - sedation
        interference = max(by_newer, _FROM_AN_OLDER * by_more_used)
        dopamine = max(salience, _NOVEL * novelty * (1 - sedation))
        yield memory.id, Assessment(0, round(interference, 2), round(dopamine, 2), round(sedation, 2))


def _salience(memory: Memory) -> float:
    is_settled = memory.kind == "feedback" or memory.category in ("decision", "preference")
    if is_settled or _SALIENT.search(memory.text.replace("’", "'")):
        return 1.0
    return _STATED if memory.kind == "fact" and memory.category != "task" else 0.0


def _between(number: float, low: float, high: float) -> float:
    return min(max((number - low) / (high - low), 0.0), 1.0)
