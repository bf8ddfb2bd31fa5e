"""The words of a loose remark: which name things, which are verbs, and which say nothing."""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import takewhile
from typing import NamedTuple

from memex.graph.rules import lexicon
from memex.text.patterns import Lazy
from memex.text.periods import is_date_word
from memex.text.terms import Word, words
from memex.text.words import STOP_WORDS, word_set

_CAPITALISED = Lazy(r"(?<=[^.!?\s] )[A-Z]\w*")
ONESELF = word_set("i i'm i've my")
# A question may hold these words, or a remark add them, without being about another thing.
EMPTY_VERBS = word_set("use run go take need keep kept")
_LIGHT = (
    "call name version number value time date day long due deadline price cost current account subscription"
)
_FILLERS = word_set(
    "w new actually today yesterday finally so sorry oh next one two three four five six seven eight nine ten"
)


class Earlier(NamedTuple):
    """`topic` holds those of its terms that were asked about, and `values` the others."""

    text: str
    words: list[Word]
    terms: set[str]
    topic: set[str]
    values: set[str]
    names: set[str]

    @property
    def is_of_oneself(self) -> bool:
        return any(word.text in ONESELF for word in self.words[:1])


@lru_cache(maxsize=64)
def read_earlier(text: str, asked: frozenset[str]) -> Earlier:
    said = words(text)
    content = {word.term for word in said if word.text not in STOP_WORDS}
    terms = {word.term for word in said}
    return Earlier(text.lower(), said, terms, content & asked, content - asked, names_in(text))


def verbs_of(old: Earlier) -> set[str]:
    """Those that stand before its value. In "Bram owns the importer", the verb is all that is asked."""
    verbs = set()
    for before, word, after in zip(old.words, old.words[1:], old.words[2:], strict=False):
        opens_the_value = after.text in lexicon.PREPOSITIONS or after.term in old.values
        is_a_noun = before.text in lexicon.DEFINITE or before.text in lexicon.POSSESSIVES
        is_inflected = not is_a_noun and (word.text.endswith("s") or word.text in lexicon.VERBS)
        if opens_the_value and (is_inflected or before.text in lexicon.BE or before.text in ("i", "we")):
            verbs.add(word.term)
    return verbs


def subject_of(clause: list[Word]) -> Iterator[Word]:
    return takewhile(lambda word: not is_a_verb(word) and word.text not in lexicon.BE, clause)


def names_in(text: str) -> set[str]:
    """The terms of its tools, and of its capitalised words that open no sentence."""
    capitalised = words(" ".join(_CAPITALISED.re.findall(text)))
    tools = (word for word in words(text) if word.text in lexicon.TOOLS)
    return {word.term for word in (*capitalised, *tools) if word.text not in STOP_WORDS}


def is_a_verb(word: Word) -> bool:
    """In a form that is seldom a noun."""
    form = lexicon.VERBS[word.text].form if word.text in lexicon.VERBS else ""
    return form not in ("", "base") or word.text.endswith("ed") or word.text in ("goes", "got", "went")


def is_a_stranger(word: Word, old: Earlier) -> bool:
    """A word that may name a thing, and that the earlier remark lacks."""
    return word.term not in old.terms and may_name(word)


def may_name(word: Word) -> bool:
    return not (
        word.term in light_terms()
        or is_date_word(word.text)
        or any(word.text in each for each in (STOP_WORDS, lexicon.PREPOSITIONS, lexicon.ADVERBS, _FILLERS))
        or (is_a_verb(word) and not word.text.endswith(("s", "ing")))
    )


@cache
def light_terms() -> frozenset[str]:
    return EMPTY_VERBS.union(word.term for word in words(_LIGHT))
