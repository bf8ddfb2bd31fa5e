"""Compares the names of entities: which are the same, which may be, and which are not."""

import re
from functools import lru_cache
from typing import Literal

from memex.language.lexicon import SORT_OF_TOOL
from memex.text.terms import fold, name_words, split_camel_case
from memex.text.words import EVERYDAY_WORDS, STOP_WORDS, word_set

MAX_NAME_LENGTH = 120
# The ending of a family whose members differ only by a version number.
NUMBERED = " N"

# "Project Atlas", "the Atlas project" and "Atlas" are one name. A team keeps its word: it is not its service.
_CLASSIFIERS = word_set("project service repo repository library package inc ltd corp")
_SHORT_FORMS = {
    "postgresql": "postgres",
    "k8s": "kubernetes",
    "mongo": "mongodb",
    "golang": "go",
    "nodejs": "node",
    "reactjs": "react",
    "vuejs": "vue",
    "js": "javascript",
    "ts": "typescript",
}
_NUMBER = re.compile(r"\d+(?:[.:/-]\d+)*")
# An identifier, a path, a file, a call or an expression.
_CODE = re.compile(r"[_/\\=\[(<]|::|\w\.[A-Za-z]|(?<!\w)[a-z]{2,}[A-Z]")
MAX_RUN_WORDS = 4
MIN_TYPO_LENGTH = 8
MIN_DOUBTFUL_RATIO = 80


@lru_cache(maxsize=65_536)
def key_of(name: str) -> str:
    """Return the key by which a name is looked up.

    It has no case, accents, spaces, punctuation, article or classifier such as "project".
    """
    words = name_words(name)
    if len(words) > 1 and words[0] == "the":
        del words[0]
    if " " in name.strip():  # In an identifier such as auth-service, every part counts.
        words = _without_classifier(words)
    return _join_key(words) or fold(name)


def family_of(name: str) -> str:
    """Return what "Node 18" shares with "Node 20", or MySQL with Postgres. It is empty for most names."""
    match = re.fullmatch(r"(.*[^\W\d_])[ :=]+v?\d+(?:\.[\dx]+)*", name)
    return key_of(match[1]) + NUMBERED if match else SORT_OF_TOOL.get(name.lower(), "")


def could_be_a_name(text: str) -> bool:
    return len(text) <= MAX_NAME_LENGTH and any(word not in STOP_WORDS for word in name_words(text))


def runs_in(text: str) -> list[tuple[str, int, int]]:
    """Return the key of each short run of words that could be a name, with its first and last position."""
    words, runs = name_words(text), []
    for start, first in enumerate(words):
        if first in STOP_WORDS:
            continue
        if first not in EVERYDAY_WORDS and len(first) > 1 and not first.isdigit():
            runs.append((_SHORT_FORMS.get(first, first), start, start))
        for end in range(start + 1, min(start + MAX_RUN_WORDS, len(words))):
            if words[end] not in STOP_WORDS:
                run = words[start : end + 1]
                runs.append((_join_key(run), start, end))
                if first in ("project", "team") or run[-1] in _CLASSIFIERS:
                    runs.append((_join_key(_without_classifier(run)), start, end))
    return runs


def likeness(one: str, other: str) -> Literal["same", "doubtful", "apart"]:
    """Tell whether one name is a misspelling of the other, by the words that they do not share.

    Names that differ in a number are always apart.
    """
    from rapidfuzz import fuzz
    from rapidfuzz.distance import OSA

    if _CODE.search(one) or _CODE.search(other):  # In code, another letter names another thing.
        return "apart"
    first, second = differing_words(one, other)
    if _NUMBER.findall(first) != _NUMBER.findall(second) or len(first) < 4 or first == second.rstrip("+#"):
        return "apart"
    # Another first or last letter usually makes another word: Fernando and Fernanda.
    is_a_typo = (first[0], first[-1]) == (second[0], second[-1])
    # So does a letter exchanged near the start: microservices and macroservices.
    if len(first) == len(second) and sorted(first[:4]) != sorted(second[:4]):
        is_a_typo = is_a_typo and sorted(first) == sorted(second)
    if first + "s" == second:
        # In camel case, a plural names a list of the type that the singular names.
        if any(split_camel_case(name) != name for name in (one, other)):
            return "apart"
        is_a_typo = True
    if len(first) >= MIN_TYPO_LENGTH and is_a_typo and OSA.distance(first, second) == 1:
        return "same"
    return "doubtful" if fuzz.ratio(first, second) >= MIN_DOUBTFUL_RATIO else "apart"


def differing_words(one: str, other: str) -> list[str]:
    """Return the letters of the words that each name has alone, the shorter first."""
    ours, theirs = (name_words(split_camel_case(name)) for name in (one, other))
    rests = (
        "".join(word for word in words if word not in shared)
        for words, shared in ((ours, theirs), (theirs, ours))
    )
    return sorted(rests, key=len)


def may_be_alike(key: str, other: str) -> bool:
    """True if two keys are close enough for `likeness` to be worth fetching their names."""
    from rapidfuzz import fuzz

    is_close = bool(fuzz.ratio(key, other, score_cutoff=MIN_DOUBTFUL_RATIO))
    return is_close and _NUMBER.findall(key) == _NUMBER.findall(other)


def _without_classifier(words: list[str]) -> list[str]:
    if len(words) < 2:
        return words
    if words[0] == "team":
        return [*words[1:], "team"]
    if words[0] == "project":
        return words[1:]
    return words[:-1] if words[-1] in _CLASSIFIERS else words


def _join_key(words: list[str]) -> str:
    key = words[0] if words else ""
    for word in words[1:]:
        key += f" {word}" if key[-1].isdigit() and word[0].isdigit() else word
    return _SHORT_FORMS.get(key, key)
