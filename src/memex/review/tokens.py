"""A sentence as the words that two statements are compared by."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from memex.graph import naming
from memex.graph.rules import lexicon
from memex.text.terms import words
from memex.text.words import word_set

BE = "be"
_TOKEN = re.compile(
    r"(?<![\w.])-?\d+(?:[.,:/-]\d+)*(?=[a-zA-Z]{0,3}(?![\w.-]\w|\w))|n't\b|'(?:s|re|m)\b"
    r"|\w+?(?=n't\b)|\w+(?:[./@-]\w+)*[+#]*|[:=;,]"
)
_NUMBERS = "two three four five six seven eight nine ten eleven twelve"
_SPELLINGS = {
    "n't": "not",
    "ca": "can",
    "wo": "will",
    "'re": "are",
    "'m": "am",
    "=": ":",
    **{word: str(number) for number, word in enumerate(_NUMBERS.split(), 2)},
}
_UNITS = {"s": "second", "sec": "second", "ms": "millisecond", "min": "minute", "h": "hour", "hr": "hour"}
_FORMS = {**dict.fromkeys(lexicon.BE, BE), **dict.fromkeys(lexicon.HAVE, "have"), ":": BE}
_CONTRACTED = word_set("it he she that there")
_INDEFINITE = word_set("a an another some")
_DEFINITE = word_set("the our my")
_TOOLS = lexicon.TOOLS - lexicon.PLAIN_WORD_TOOLS


class Token(NamedTuple):
    """`word` is in lower case. `named` marks a capital or a digit; `article` is the one that stood before."""

    word: str
    term: str
    named: bool = False
    article: Literal["", "a", "the"] = ""

    @property
    def is_number(self) -> bool:
        return self.word.lstrip("-v")[:1].isdigit()

    def among(self, listed: frozenset[str]) -> bool:
        """The "Never" or "Of" of a title is no grammar."""
        return not self.named and self.word in listed


def tokens_of(sentence: str) -> list[Token]:
    found: list[Token] = []
    article: Literal["", "a", "the"] = ""
    text = re.sub(r"\b([Cc])annot\b", r"\1an not", sentence.replace("’", "'"))
    for place, written in enumerate(_TOKEN.findall(text)):
        word = _SPELLINGS.get(written.lower(), written.lower())
        if word == "'s" and found and found[-1].word in _CONTRACTED:
            word = "is"
        if word in _DEFINITE or (word in _INDEFINITE and (written.islower() or not place)):
            article = "the" if word in _DEFINITE else "a"
            continue
        if found and found[-1].is_number:
            word = _UNITS.get(word, word)
        capital = written != written.lower() and (place > 0 or not written.istitle()) and word != "i"
        named = capital or word in _TOOLS or any(map(str.isdigit, word))
        for term in _terms(word):
            found.append(Token(word, term, named, article))
            article = ""
    return found


def plain(word: str) -> Token:
    return Token(word, _terms(word)[0])


@lru_cache(maxsize=65_536)
def _terms(word: str) -> tuple[str, ...]:
    if word in _FORMS:
        return (_FORMS[word],)
    if not word.isalpha():
        return (re.sub(r"^v(?=\d)|,(?=\d{3})|(?<=\d\d)\.0$", "", word),)
    base = lexicon.VERBS[word].lemma if word in lexicon.VERBS else naming.key_of(word)
    return tuple(each.term for each in words(base)) or (word,)
