"""Analyses a query into terms, phrases and periods. Any text is a valid query."""

import re
from functools import cache
from typing import NamedTuple

from memex.text import terms
from memex.text.dates import Period, is_date_word, periods_in, relative_periods
from memex.text.terms import Word
from memex.text.words import EVERYDAY_WORDS, STOP_WORDS

_QUOTED = re.compile(r'["“]([^"“”]{1,400})["”]')
_ASKS_WHEN = re.compile(
    r"(?:^|[.?!] )when\b|\bhow (?:long|many (?:days|weeks|months|years))\b"
    r"|\b(?:what|which) (?:date|day|month|year)\b",
    re.IGNORECASE,
)
MAX_PHRASE_WORDS = 64
MAX_PERIODS = 2


class Query(NamedTuple):
    """An analysed query. `words` are those that carry meaning; `exact` has identifiers and quoted phrases."""

    text: str
    words: list[Word]
    exact: list[str]
    every_term: list[str]
    periods: list[Period]
    # The phrases such as "yesterday" that `periods` come from.
    relative: frozenset[str]
    asks_when: bool

    @property
    def is_only_a_time(self) -> bool:
        """True if it names nothing but a time, as in "What happened yesterday?"."""
        said = " ".join(self.relative).split()
        return all(
            word.term in everyday_terms() or is_date_word(word.text) or word.text in said
            for word in self.words
        )


def analyse(text: str, moment: int, *, as_phrase: bool = False) -> Query:
    """Analyse a query.

    Relative dates count from `moment`. With `as_phrase`, a query without identifiers or quotes is itself the
    phrase.
    """
    exact = [*terms.identifiers(text), *map(_phrase, _QUOTED.findall(text))]
    if as_phrase and not any(exact):
        exact = [_phrase(text)]
    periods = periods_in(text, moment)[:MAX_PERIODS]
    relative = relative_periods(_QUOTED.sub(" ", text), moment)
    if not periods and "tomorrow" in relative and "tomorrow" in text:  # With a capital, it may be a title.
        periods = [relative["tomorrow"]]
    return Query(
        text=text,
        words=meaningful_words(text),
        exact=[term for term in dict.fromkeys(exact) if term],
        every_term=[word.term for word in terms.words(text)],
        periods=periods,
        relative=frozenset(phrase for phrase, period in relative.items() if period in periods),
        asks_when=bool(_ASKS_WHEN.search(text)),
    )


def meaningful_words(text: str) -> list[Word]:
    """Return a text's distinct words without stop words, unless it has no others."""
    every_word = list({word.term: word for word in terms.words(text)}.values())
    return [word for word in every_word if not _is_stop_word(word, text)] or every_word


def _is_stop_word(word: Word, text: str) -> bool:
    """True for a stop word, unless its capitals make it a name, as with IT, US and WHO."""
    if word.text not in STOP_WORDS:
        return False
    return len(word.text) == 1 or text.isupper() or not re.search(rf"\b{word.text.upper()}\b", text)


@cache
def everyday_terms() -> frozenset[str]:
    return frozenset(word.term for word in terms.words(" ".join(EVERYDAY_WORDS)))


def _phrase(text: str) -> str:
    return " ".join(word.term for word in terms.words(text)[:MAX_PHRASE_WORDS])
