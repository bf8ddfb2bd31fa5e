"""Decides whether two texts say the same. A high cosine cannot: "enabled" and "disabled" have one.

So every word must have a match in the other text, except for fillers and one plain word of the longer.
In other languages, whose negations and fillers are not known, all words must match, in order.
"""

import math
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from memex.text import foreign, terms
from memex.text.words import word_set

_FILLERS = word_set(
    """
    a an the is are am be been being has have having do does gets get that which this it its 's of to for in
    at as and also just really very actually basically currently now please note remember fyi there here
    located situated happen happens occur occurs every each per ok okay
    """
)
# One of these may be left out, but not swapped for another: "is a doctor", "has a doctor".
_EXCLUSIVE_FILLERS = (
    word_set("to for in as"),
    word_set("to for at as"),
    word_set("is has"),
    word_set("are have"),
)
_IN_OTHER_LANGUAGES = word_set("a an in am also to per is as ok okay")
# These are words of other languages too, so they show a text to be English only if its spelling does.
_MOSTLY_ENGLISH = word_set("of do at for has have be are just it gets get been")
# These negate, hedge or qualify a statement, so none may be the one extra word.
_QUALIFIERS = word_set(
    """
    not no never none nobody nothing nowhere neither nor without except unless hardly barely rarely seldom
    scarcely almost nearly only sometimes usually often occasionally always mostly partly partially maybe
    perhaps probably possibly allegedly supposedly apparently formerly former previously once used old new
    stop stops stopped fail fails failed avoid avoids refuse refuses refused deny denies denied lack lacks
    false wrong wrongly incorrectly unable unlikely impossible non anti un ex off on up down out over under
    above below before after until since from by against if or but when while was were had did will would can
    could may might must should shall all some any few most more less least fewer again yet still instead
    i we you he she they me us him her them my our your his their zero one two three four five six seven
    eight nine ten eleven twelve twenty thirty forty fifty sixty hundred thousand million billion half twice
    double dozen first second third last next other yes
    """
)
_RELATIVE = word_set("today yesterday tomorrow tonight ago last next")
_SYNONYMS = {
    word: group.split()[0]
    for group in (
        "prefer prefers like likes favor favors favour favours",
        "live lives reside resides sits kept stored",
        "deploy deployment deployments",
        "config configuration",
        "database db",
        "repo repository",
        "folder directory dir",
        "production prod",
        "docs documentation",
        "need needs require requires",
        "start starts begin begins",
        "chose chosen picked selected",
        "night nightly",
        "day daily",
        "week weekly",
        "month monthly",
        "hour hourly",
        "i my",
        "we our",
    )
    for word in group.split()
}
_SPELLED_OUT = {"n't": " not", "'ll": " will", "'re": " are", "'ve": " have", "'m": " am", "'s": " 's"}
_CONTRACTION = re.compile(r"(?i)(?:can't|cannot|won't)\b|(?<=\w)(?:n't|'ll|'re|'ve|'m|'s)\b")
# A word with any marks inside it, or a symbol. Only quotes, brackets and stops are skipped. `terms.words`
# would not do: it drops the signs, symbols and case that tell -5 from 5, $5 from €5 and Mb from MB.
_TOKEN = re.compile(r"'s\b|[-.]{0,3}\w+(?:[-.,:/@]\w+)*|!=|[^\w\s.,;:!\"'`()\[\]“”‘—–。，-]")
_MIN_SHARED_WORDS = 3


class Wording(NamedTuple):
    """A text's words, ready for comparing.

    `order` holds the words that count, and `droppable` those that another text may lack. `names` are the
    capitalised words, which another text must have among its `spellings`.
    """

    order: tuple[str, ...]
    droppable: frozenset[str]
    fillers: frozenset[str]
    names: tuple[str, ...]
    spellings: tuple[str, ...]
    is_foreign: bool = False

    @property
    def is_relative(self) -> bool:
        """True if its meaning depends on the day, as with "yesterday"."""
        return not _RELATIVE.isdisjoint(self.spellings)

    def hashes(self) -> Iterator[int]:
        """Yield the hash of its words, and then the hash without each droppable word in turn."""
        whole = sum(map(hash, set(self.order)))
        yield whole
        yield from (whole - hash(word) for word in self.droppable)


def wording(text: str) -> Wording:
    """Split a text into the words that count and the fillers."""
    if foreign.foreign_script(text):
        words = tuple(token.casefold() if token.istitle() else token for token in _TOKEN.findall(text))
        return Wording(words, frozenset(), frozenset(), (), words, is_foreign=True)
    order: list[str] = []
    plain, fillers, names, spellings = set(), set(), [], []
    for token in _TOKEN.findall(_CONTRACTION.sub(_expand_contraction, text.replace("’", "'"))):
        lower = sys.intern(token.casefold())
        is_a_label = token.isupper() and (len(token) > 1 or bool(order))  # "plan A", "IT"
        if lower in _FILLERS and not is_a_label:
            fillers.add(lower)
            continue
        # Case tells Mb from MB, but a first capital may only open a sentence.
        order.append(_normal_form(lower if token.istitle() else token))
        spellings.append(lower)
        if token.istitle() and lower not in _SYNONYMS:
            names.append(lower)
        elif _is_plain(token) and lower not in _QUALIFIERS:
            plain.add(order[-1])
    english = fillers - _IN_OTHER_LANGUAGES
    if english and english <= _MOSTLY_ENGLISH and foreign.foreign_script(text, foreign.POSSIBLE):
        english.clear()
    may_drop = english and len(order) > _MIN_SHARED_WORDS
    droppable = frozenset(plain if may_drop else ())
    return Wording(tuple(order), droppable, frozenset(fillers), tuple(names), tuple(spellings))


def covers(longer: Wording, shorter: Wording) -> bool:
    """True if the first says all that the second does, with the same roles and no more than one more word."""
    if longer.is_foreign or shorter.is_foreign:
        return longer.spellings == shorter.spellings and longer.order == shorter.order
    extra = set(longer.order) - set(shorter.order)
    kept = [word for word in longer.order if word not in extra]
    if len(extra) > 1 or not extra <= longer.droppable or sorted(kept) != sorted(shorter.order):
        return False
    if not (set(longer.names) <= set(shorter.spellings) and set(shorter.names) <= set(longer.spellings)):
        return False
    ours, theirs = longer.fillers - shorter.fillers, shorter.fillers - longer.fillers
    if "been" not in ours | theirs and any(
        ours & rivals and theirs & rivals for rivals in _EXCLUSIVE_FILLERS
    ):
        return False
    return tuple(kept) == shorter.order or _is_rotation(kept, list(shorter.order))


def overlap(one: Wording, other: Wording) -> float:
    """Return the similarity of two texts by their words, for lack of vectors. A filler counts a tenth."""
    shared = len(set(one.order) & set(other.order)) + len(one.fillers & other.fillers) / 10
    sizes = [len(set(text.order)) + len(text.fillers) / 10 for text in (one, other)]
    return shared / math.sqrt(sizes[0] * sizes[1]) if shared else 0.0


def _is_rotation(ours: list[str], theirs: list[str]) -> bool:
    """True if the texts differ only by a short phrase moved from one end to the other.

    Any other change of order may swap two roles.
    """
    if len(ours) <= _MIN_SHARED_WORDS or "not" in ours:
        return False
    return any(ours[cut:] + ours[:cut] == theirs for cut in (1, 2, 3, -1, -2, -3))


def _is_plain(token: str) -> bool:
    return token.isascii() and token.isalpha() and token.islower()


@lru_cache(maxsize=100_000)
def _normal_form(token: str) -> str:
    """Return a plain word's stem. Numbers and identifiers stay whole, and a past tense stays one."""
    word = _SYNONYMS.get(token, token)
    if not _is_plain(word) or word in _QUALIFIERS:
        return word
    stem = terms.words(word)[0].term
    return stem + "ed" if word.endswith("ed") and stem != word else stem


def _expand_contraction(match: re.Match[str]) -> str:
    found = match[0].lower()
    return _SPELLED_OUT.get(found) or ("will not" if found == "won't" else "can not")
