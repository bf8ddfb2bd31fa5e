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
_MAX_ASSESSED_LENGTH = 1000
# The salience of a fact that is no decision, and of wording unlike all before it.
_FACT_SALIENCE, _NOVELTY_SALIENCE = 0.5, 0.4
# An older memory interferes less than a newer one, which may well have replaced this.
_OLDER_FACTOR = 0.5
_OTHER_NAME_FACTOR = 0.5
_PROBES, _POSTINGS = 4, 5
_MIN_PATTERN_SPAN = 7 * times.DAY


class Assessed(NamedTuple):
    """Each memory's assessment, and the memory that represents each member of a pattern. Both are by id."""

    assessments: dict[str, Assessment]
    schemas: dict[str, Memory]


@dataclass(slots=True, eq=False)
class _Group:
    """The memories of one folder that have the same words, numbers aside.

    Each `to_` field is the highest similarity to such another group.
    """

    words: frozenset[str]
    names: frozenset[str]
    memories: list[Memory] = field(default_factory=list)
    norm: float = 0.0
    max_uses: int = 0
    to_older: float = 0.0
    to_newer: float = 0.0
    to_more_used: float = 0.0


def assess(all_memories: Sequence[Memory]) -> Assessed:
    """Compute each memory's interference, salience and burst penalty. The memories come oldest first.

    It takes linear time. Archived memories take part, so that a prune does not change what the next one sees.
    """
    groups: dict[str, dict[frozenset[str], _Group]] = defaultdict(dict)
    burst_keys: dict[str, tuple[object, ...]] = {}
    for memory in all_memories:
        if memory.kind in MEMORY_KINDS and not memory.merged_into:
            wording = _terms_of(memory.text)
            words = frozenset(wording)
            if not (group := groups[memory.folder].get(words)):
                names = frozenset(
                    _terms_of(" ".join(_CAPITALISED.findall(memory.text[:_MAX_ASSESSED_LENGTH])))
                )
                group = groups[memory.folder][words] = _Group(words, names)
            group.memories.append(memory)
            group.max_uses = max(group.max_uses, memory.uses)
            burst_keys[memory.id] = (memory.folder, memory.at // times.DAY, *wording[:2])
    bursts = Counter(burst_keys.values())
    burst_of = {memory_id: bursts[burst_key] for memory_id, burst_key in burst_keys.items()}
    result = Assessed({}, {})
    for in_folder in groups.values():
        _compare(
            sorted(in_folder.values(), key=lambda group: (group.memories[-1].at, group.memories[-1].key))
        )
        for group in in_folder.values():
            result.assessments.update(_assess_group(group, burst_of))
            if _is_a_pattern(group):
                result.schemas.update((member.id, group.memories[-1]) for member in group.memories[:-1])
    return result


def _terms_of(text: str) -> list[str]:
    """Return a text's terms without stop words, and with every number as 0."""
    return [
        word.term
        for word in terms.words(_NUMBERED.sub(_NUMBER, text[:_MAX_ASSESSED_LENGTH]))
        if word.text not in STOP_WORDS
    ]


def _compare(oldest_first: list[_Group]) -> None:
    """Set each group's similarities, against the latest few that share one of its rarest words."""
    counts = Counter(word for group in oldest_first for word in group.words)
    weights = {word: math.log(1 + len(oldest_first) / count) ** 2 for word, count in counts.items()}
    latest: dict[str, deque[_Group]] = defaultdict(lambda: deque(maxlen=_POSTINGS))
    for group in oldest_first:
        group.norm = math.sqrt(math.fsum(map(weights.__getitem__, group.words)))
        probes = sorted((counts[word], word) for word in group.words if word in latest)[:_PROBES]
        for older in {older for _, word in probes for older in latest[word]}:
            shared = math.fsum(map(weights.__getitem__, group.words & older.words))
            similarity = shared / (group.norm * older.norm)
            older.to_newer = max(older.to_newer, similarity * _overlap_factor(group, older))
            similarity *= _overlap_factor(older, group)
            group.to_older = max(group.to_older, similarity)
            if older.max_uses > group.max_uses:
                group.to_more_used = max(group.to_more_used, similarity)
        for word in group.words:
            latest[word].append(group)


def _overlap_factor(group: _Group, other: _Group) -> float:
    """Return how far one group can replace another. The same sentence about another name counts less."""
    return 1.0 if other.names <= group.words else _OTHER_NAME_FACTOR


def _is_a_pattern(group: _Group) -> bool:
    """True if the same words were stored often enough, and over a long enough time."""
    first, last = group.memories[0], group.memories[-1]
    return (
        bool(group.words) and len(group.memories) > SCHEMA_MEMBERS and last.at - first.at >= _MIN_PATTERN_SPAN
    )


def _assess_group(group: _Group, burst_of: dict[str, int]) -> Iterator[tuple[str, Assessment]]:
    """Yield the id and the assessment of each memory in a group."""
    last = group.memories[-1]  # It has the newest values, so only it counts as novel.
    for memory in group.memories:
        sedation = _ramp(burst_of[memory.id], 2, 8)
        novelty = 1 - _ramp(group.to_older, 0.3, 0.7) if memory is last and len(group.words) > 2 else 0
        salience = _salience(memory)
        if memory is last and _is_a_pattern(group):
            yield memory.id, Assessment(len(group.memories) - 1, 0.0, salience, 0.0)
            continue
        by_newer = _ramp(group.to_newer, 0.4, 0.9) if memory is last else 1.0
        by_more_used = 1.0 if group.max_uses > memory.uses else _ramp(group.to_more_used, 0.4, 0.9)
        if memory is not last and len(group.memories) > SCHEMA_MEMBERS:  # What is said so often is routine.
            salience *= 1 - sedation
        interference = max(by_newer, _OLDER_FACTOR * by_more_used)
        dopamine = max(salience, _NOVELTY_SALIENCE * novelty * (1 - sedation))
        yield memory.id, Assessment(0, round(interference, 2), round(dopamine, 2), round(sedation, 2))


def _salience(memory: Memory) -> float:
    is_settled = memory.kind == "feedback" or memory.category in ("decision", "preference")
    if is_settled or _SALIENT.search(memory.text.replace("’", "'")):
        return 1.0
    return _FACT_SALIENCE if memory.kind == "fact" and memory.category != "task" else 0.0


def _ramp(number: float, low: float, high: float) -> float:
    """Scale a number to 0 at `low` and 1 at `high`, and clamp it."""
    return min(max((number - low) / (high - low), 0.0), 1.0)
