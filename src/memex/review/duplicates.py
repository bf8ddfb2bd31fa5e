"""Documents that are nearly the same text."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from zlib import crc32

from memex.domain.names import share_a_project, source_address
from memex.domain.scope import Scope
from memex.storage import filters, proposals, sources
from memex.storage.database import Row, Transaction
from memex.storage.proposals import Proposal
from memex.text.terms import words

_SHINGLE_WORDS = 3
# Two texts that share most of their shingles almost surely share one of their lowest few.
_SKETCH = 4
_NEIGHBOURS = 3
_LEAST_SHARED = 0.8
_CHARACTERS_COMPARED = 200_000


def find(tx: Transaction, scope: Scope) -> Iterator[Proposal]:
    """Two versions of a document are both wanted, and so is a copy in each of two projects."""
    first: dict[str, Row] = {}
    openings: dict[str, set[int]] = defaultdict(set)
    for row in proposals.document_openings(tx, filters.where(scope)):
        first.setdefault(row["source_id"], row)
        terms = row["terms"].split()[: row["length"]]
        openings[row["source_id"]] |= _shingles(terms)
    alike: dict[tuple[str | None, int], list[str]] = defaultdict(list)
    for source_id, row in first.items():
        buckets = [alike[row["version"], low] for low in heapq.nsmallest(_SKETCH, openings[source_id])]
        for other in dict.fromkeys(each for bucket in buckets for each in bucket[-_NEIGHBOURS:]):
            if share_a_project(row["folder"], first[other]["folder"]) and _are_copies(tx, row, first[other]):
                yield Proposal("duplicate", source_address(source_id), source_address(other))
                break
        for bucket in buckets:
            bucket.append(source_id)


def _are_copies(tx: Transaction, one: Row, other: Row) -> bool:
    ours, theirs = (
        _shingles(
            [word.term for word in words(sources.content(tx, row["revision_id"])[:_CHARACTERS_COMPARED])]
        )
        for row in (one, other)
    )
    return len(ours & theirs) >= _LEAST_SHARED * len(ours | theirs)


def _shingles(terms: Sequence[str]) -> set[int]:
    starts = range(max(1, len(terms) - _SHINGLE_WORDS + 1))
    return {crc32(" ".join(terms[start : start + _SHINGLE_WORDS]).encode()) for start in starts}
