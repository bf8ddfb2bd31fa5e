"""Finds documents that are nearly the same text."""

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
# Two texts that share most of their shingles almost surely share one of their lowest few hashes.
_SKETCH_SIZE = 4
_MAX_CANDIDATES_PER_HASH = 3
_MIN_SIMILARITY = 0.8
_MAX_CHARACTERS_COMPARED = 200_000


def find(tx: Transaction, scope: Scope) -> Iterator[Proposal]:
    """Yield a proposal for each document that is a near copy of another.

    Candidates share one of the lowest hashes of their opening words (MinHash), and are then compared more
    fully. Two versions of a document are both wanted, and so is a copy in each of two projects.
    """
    first: dict[str, Row] = {}
    openings: dict[str, set[int]] = defaultdict(set)
    for row in proposals.document_openings(tx, filters.where(scope)):
        first.setdefault(row["source_id"], row)
        terms = row["terms"].split()[: row["length"]]
        openings[row["source_id"]] |= _shingles(terms)
    by_hash: dict[tuple[str | None, int], list[str]] = defaultdict(list)
    for source_id, row in first.items():
        buckets = [by_hash[row["version"], low] for low in heapq.nsmallest(_SKETCH_SIZE, openings[source_id])]
        for other in dict.fromkeys(
            earlier for bucket in buckets for earlier in bucket[-_MAX_CANDIDATES_PER_HASH:]
        ):
            if share_a_project(row["folder"], first[other]["folder"]) and _are_copies(tx, row, first[other]):
                yield Proposal("duplicate", source_address(source_id), source_address(other))
                break
        for bucket in buckets:
            bucket.append(source_id)


def _are_copies(tx: Transaction, one: Row, other: Row) -> bool:
    """Return whether two documents share most of their shingles (Jaccard similarity)."""
    ours, theirs = (
        _shingles(
            [word.term for word in words(sources.content(tx, row["revision_id"])[:_MAX_CHARACTERS_COMPARED])]
        )
        for row in (one, other)
    )
    return len(ours & theirs) >= _MIN_SIMILARITY * len(ours | theirs)


def _shingles(terms: Sequence[str]) -> set[int]:
    """Return the hashes of all runs of a few consecutive terms."""
    starts = range(max(1, len(terms) - _SHINGLE_WORDS + 1))
    return {crc32(" ".join(terms[start : start + _SHINGLE_WORDS]).encode()) for start in starts}
