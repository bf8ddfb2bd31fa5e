"""Finds the names in any text: capitalised runs, identifiers and backticks."""

import re
from collections.abc import Iterable

from memex.graph import naming
from memex.graph.assertions import Thing
from memex.graph.rules import lexicon
from memex.graph.rules.nouns import thing_named
from memex.text.relative_dates import MONTHS, WEEKDAYS
from memex.text.secrets import REDACTED
from memex.text.words import EVERYDAY_WORDS, STOP_WORDS, word_set

_CAPITALISED = r"[A-ZÀ-ÖØ-ÞĀ-ĐА-Я][\w+#]*(?:[-.]\w+)*"
_NAME = re.compile(
    rf"(?<![\w`./-]){_CAPITALISED}(?: (?:(?:of|de|van|von) )?{_CAPITALISED}){{0,5}}(?:"
    rf" v?\d{{1,2}}(?:\.\d+)*\b(?![,:]\d))?"
)
_BACKTICKS = re.compile(r"(?<!`)`([^`\n]{2,60})`(?!`)")
_IDENTIFIER = re.compile(
    r"(?<![\w/.:-])(?:[a-z][a-z\d]*(?:_[a-z\d]+|[A-Z][a-z\d]+)+|(?:[\w.-]+/)+[\w-]+\.[a-z]{1,5})(?![\w/])"
)
_DEFINED = re.compile(r"\b(?:def|class|function|func|fn|struct|interface|enum|trait) +(\w{3,80})")
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?:\n\"“(*#>|-])\s{0,4}$")
_NOT_NAMES = frozenset((*MONTHS, *WEEKDAYS, "fri", "tue", "thur", "ok"))
_GREETINGS = word_set(
    "hey hi hello bye dear thanks cheers wow oh aw yeah yep sorry congrats awesome cool okay"
)
MAX_MENTIONS = 40


def read(text: str, code: bool, known: Iterable[str]) -> list[Thing]:
    """Return the names in a text: capitalised runs, identifiers and backticks, or in code what it defines.

    Names that are only part of one in `known` are left out.
    """
    text = text.replace(REDACTED, "")
    if code:
        names = _DEFINED.findall(text)
    else:
        names = [
            *_BACKTICKS.findall(text),
            *_IDENTIFIER.findall(text),
            *filter(None, map(_capitalised_name, _NAME.finditer(text))),
        ]
    covered = "\n".join(known)
    fresh = [
        name
        for name in dict.fromkeys(map(str.strip, names))
        if name not in covered and naming.could_be_a_name(name)
    ]
    return list(map(thing_named, fresh[:MAX_MENTIONS]))


def _capitalised_name(match: re.Match[str]) -> str | None:
    """Return a capitalised run as a name, less a word that only opens the sentence. None if it is no name."""
    words = match[0].split()
    if _OPENS_A_SENTENCE.search(match.string, max(0, match.start() - 4), match.start()) or not match.start():
        # A capital here may only open the sentence.
        first = words[0].lower()
        if (
            first in STOP_WORDS
            or first in EVERYDAY_WORDS
            or first in lexicon.ADVERBS
            or first in _GREETINGS
            or (first in lexicon.VERBS and len(words) > 1)
        ):
            words = words[1:]
        elif len(words) == 1 and words[0].istitle() and words[0].isalpha() and first not in lexicon.TOOLS:
            return None
    if words[1:] == ["I"] and match.string[max(0, match.start() - 2) : match.start()].strip() in ".!?":
        return None  # "Wish I", not "Elizabeth I".
    if (
        not words
        or not words[0][0].isupper()
        or words[0].lower().removesuffix("s") in _NOT_NAMES
        or len(words[0]) == len(words) == 1
    ):
        return None
    return " ".join(words)
