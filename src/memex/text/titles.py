"""Titles as other texts name them: without a qualifier in brackets, and without stop words."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

from memex.text import terms
from memex.text.words import STOP_WORDS

_QUALIFIER = re.compile(r"(?<=\S) \([^()]*\)$")
_MAX_TITLE_TERMS = 6


@lru_cache(maxsize=4096)
def phrase_of(title: str) -> tuple[str, ...]:
    """Return a title's terms, without a closing qualifier in brackets, as in "Mercury (planet)"."""
    return tuple(word.term for word in terms.words(_QUALIFIER.sub("", title)))


def key_of(title: str) -> str:
    """Return the key by which a title is looked up: its first few terms, without stop words."""
    return " ".join(_without_stop_terms(phrase_of(title))[:_MAX_TITLE_TERMS])


def keys_in(text_terms: Iterable[str]) -> set[str]:
    """Return the key of every title that a text with these terms could be naming."""
    kept = _without_stop_terms(text_terms)
    return {
        " ".join(kept[start : start + length])
        for start in range(len(kept))
        for length in range(1, _MAX_TITLE_TERMS + 1)
    }


def _without_stop_terms(some_terms: Iterable[str]) -> list[str]:
    stop_terms = _stop_terms()
    return [term for term in some_terms if term not in stop_terms]


@cache
def _stop_terms() -> frozenset[str]:
    return frozenset(word.term for word in terms.words(" ".join(STOP_WORDS)))
