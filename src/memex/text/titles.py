"""Titles as other texts name them: without a qualifier in brackets, and without stop words."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

from memex.text import terms
from memex.text.words import STOP_WORDS

_QUALIFIER = re.compile(r"(?<=\S) \([^()]*\)$")
_LONGEST = 6


@lru_cache(maxsize=4096)
def phrase_of(title: str) -> tuple[str, ...]:
    return tuple(word.term for word in terms.words(_QUALIFIER.sub("", title)))


def key_of(title: str) -> str:
    return " ".join(_telling(phrase_of(title))[:_LONGEST])


def keys_in(text_terms: Iterable[str]) -> set[str]:
    """The key of every title that a text could be naming."""
    telling = _telling(text_terms)
    return {
        " ".join(telling[start : start + length])
        for start in range(len(telling))
        for length in range(1, _LONGEST + 1)
    }


def _telling(some_terms: Iterable[str]) -> list[str]:
    stop_terms = _stop_terms()
    return [term for term in some_terms if term not in stop_terms]


@cache
def _stop_terms() -> frozenset[str]:
    return frozenset(word.term for word in terms.words(" ".join(STOP_WORDS)))
