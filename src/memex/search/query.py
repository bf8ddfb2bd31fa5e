"""What a query asks for, as terms. No query is a syntax error."""

import re
from typing import NamedTuple

from memex.text import terms
from memex.text.terms import Word
from memex.text.words import STOP_WORDS

_QUOTED = re.compile(r'["“]([^"“”]{1,400})["”]')
_LONGEST_PHRASE = 64


class Query(NamedTuple):
    """`words` are those that carry meaning. `exact` holds identifiers and quoted phrases."""

    text: str
    words: list[Word]
    exact: list[str]


def analyse(text: str, *, as_phrase: bool = False) -> Query:
    """With `as_phrase`, a query without identifiers or quotes is itself the phrase."""
    every_word = list({word.term: word for word in terms.words(text)}.values())
    meaningful = [word for word in every_word if not _is_stop_word(word, text)]
    exact = [*terms.identifiers(text), *map(_phrase, _QUOTED.findall(text))]
    if as_phrase and not any(exact):
        exact = [_phrase(text)]
    return Query(text, meaningful or every_word, [term for term in dict.fromkeys(exact) if term])


def _is_stop_word(word: Word, text: str) -> bool:
    """In a text that is not all capitals, IT, US and WHO are names."""
    if word.text not in STOP_WORDS:
        return False
    return len(word.text) == 1 or text.isupper() or not re.search(rf"\b{word.text.upper()}\b", text)


def _phrase(text: str) -> str:
    return " ".join(word.term for word in terms.words(text)[:_LONGEST_PHRASE])
