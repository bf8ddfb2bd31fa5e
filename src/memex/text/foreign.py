"""Tells English from other languages, quickly enough for a hook.

Text in another script is foreign. Text in Latin letters is judged by a logistic regression on the runs of
letters in its words, which `training/foreign.py` fits. Identifiers count for nothing, and names for little.
"""

import math
import os
import re
import unicodedata
from binascii import crc32
from collections import Counter
from functools import cache, lru_cache

from memex.text.patterns import Lazy
from memex.text.tokens import ends_of
from memex.text.words import composed

LATIN = "latin"
# The file has a signed byte for each bucket of letter runs, in this many steps to one unit of log-odds.
WEIGHTS_FILE = os.path.join(os.path.dirname(__file__), "foreign_weights.bin")  # noqa: PTH118, PTH120
BUCKETS, STEPS = 1 << 15, 32
BIAS = -1.0
# Log-odds above which a text is taken to be foreign, and above which it may be.
LIKELY, POSSIBLE = 1.0, -2.0

_MAX_READ = 2000
_MAX_RUN = 4
_NAME_WEIGHT = 0.3
# So that one odd word, such as `postgres`, does not make a text foreign.
_MAX_WORD_ODDS = 2.5
# A text is in another script if that takes this many bytes for each letter of its Latin words.
_MIN_SCRIPT_RATIO = 0.5
_PLAIN_WORD = Lazy(r"""(?<![^\s("'“„«‘¿¡*])[^\W\d_]+(?:['’-][^\W\d_]+){0,8}(?=[)"'”“»’.,:;!?…*]*(?!\S))""")
_OTHER_SCRIPT = Lazy("[^\0-\u036f\u1e00-\u2bff]{2,}")


def foreign_script(text: str, min_odds: float = LIKELY) -> str | None:
    """Return the script of a text that is not English, such as `latin` or `greek`, or else None.

    Text in Latin letters must have log-odds above `min_odds` of being foreign.
    """
    text = composed(ends_of(text, _MAX_READ))
    if text.isascii():
        words = shares(text)
    else:
        letters = "".join(filter(str.isalpha, "".join(_OTHER_SCRIPT.re.findall(text))))
        words = shares(_OTHER_SCRIPT.re.sub(" ", text))
        if len(letters.encode()) > _MIN_SCRIPT_RATIO * sum(len(word) for word, _ in words):
            return _commonest_script(letters)
    return LATIN if BIAS + sum(share * _odds(word) for word, share in words) > min_odds else None


def shares(text: str) -> list[tuple[str, float]]:
    """Return a text's plain words in lower case, each with its share in the verdict."""
    if text.isupper():
        text = text.lower()
    weighted = [
        (word.lower().replace("’", "'"), _NAME_WEIGHT if position and word[0].isupper() else 1.0)
        for position, word in enumerate(_PLAIN_WORD.re.findall(text))
        if word.islower() or not (re.search("[a-z][A-Z]", word) or (word.isupper() and len(word) > 1))
    ]
    spread = math.sqrt(max(sum(weight for _, weight in weighted), 1))
    return [(word, weight / spread) for word, weight in weighted]


def buckets(word: str) -> list[int]:
    """Return the buckets of a whole word and of each of its runs of letters."""
    spaced = f" {word} "
    runs = [spaced[at : at + size] for size in range(1, _MAX_RUN + 1) for at in range(len(spaced) - size + 1)]
    return [crc32(run.encode()) % BUCKETS for run in (*runs, word + ".")]


@lru_cache(maxsize=100_000)
def _odds(word: str) -> float:
    return min(sum(map(_weights().__getitem__, buckets(word))) / STEPS, _MAX_WORD_ODDS)


@cache
def _weights() -> memoryview:
    with open(WEIGHTS_FILE, "rb") as file:  # noqa: PTH123
        return memoryview(file.read()).cast("b")


def _commonest_script(letters: str) -> str:
    """Return the script of most of these letters. Those of Japanese count as one with Chinese."""
    names = Counter(unicodedata.name(letter, "CJK").split()[0].lower() for letter in letters[:100])
    script = names.most_common(1)[0][0]
    return "cjk" if script.startswith(("hiragana", "katakana")) else script
