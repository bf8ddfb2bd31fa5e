"""Whether a remark tells of a change to an earlier one, judged by its words where no parser would cope.

That is too loose to end a fact by. It only orders hits, and casts doubt in a factcheck.
"""

import re
from collections.abc import Collection, Iterator
from enum import IntEnum
from functools import cache, lru_cache
from itertools import dropwhile, pairwise, takewhile
from typing import NamedTuple

from memex.graph.rules import lexicon
from memex.graph.rules.sentences import asserted_part, sentences
from memex.graph.timeline import are_nested
from memex.storage.passages import Entry
from memex.text.patterns import Lazy
from memex.text.periods import is_date_word
from memex.text.terms import Word, words
from memex.text.words import STOP_WORDS, word_set

LONGEST_REMARK = 40

_SWITCHED = "changed|switched|moved|migrated|swapped|renamed|upgraded|downgraded|transferred|reassigned"
_ADJUSTED = (
    "bumped|upped|raised|lowered|increased|decreased|reduced|extended|shortened|updated|set|cut|rescheduled"
    "|postponed|pushed|slipped|shifted|reverted|relocated|promoted|(?:went|gone|rolled) (?:back|up|down)"
)
_NEW_VALUE = Lazy(
    rf"\b(?:{_SWITCHED}|{_ADJUSTED})\b(?P<what>[^,;]{{0,60}}?)(?: to | until |=)(?P<article>(?:the|an?) )?"
    r"|\b(?:changed|rescheduled|postponed)[,;:]"
)
_NEW_STATE = Lazy(
    r"(?<!for )(?<!right )(?<!ing )\bnow\b(?! \w{1,20}ing\b)"
    r"|\b(?:these days|nowadays|going forward|from here on|as of|instead|no longer"
    r"|anymore|(?:took|taken) over|(?:turned|switched) (?:on|off)|disabled|re-?enabled|quit|stopped"
    r"|cancell?ed|called off|unblocked|(?:a|the|our|my) new)\b"
)
# These bear on the whole remark, whichever sentence they stand in.
_RETRACTION = Lazy(
    r"\b(?:(?:scratch|strike) that|change of plans?|i meant|never ?mind|(?:forget|ignore) what i said"
    r"|on second thoughts?)\b|^(?:actually\b|(?:correction|update|edit|new \w{1,20}):)"
)
_GIVES_UP = Lazy(
    r"(?:\b(?:dropped|ditched|replaced|swapped|renamed|sold|closed|quit|abandoned|retired|uninstalled"
    r"|unpinned|ripped out|got rid of|gave up(?: on)?|done with|instead of|gone off|stopped(?: using)?"
    r"|no longer(?: (?:use|on|in|at|with))?"
    rf"|(?:{_SWITCHED})(?: \w{{1,20}}){{0,3}} (?:from|off(?: of)?))|, not)"
    r" (?:(?:the|my|our) )?"
)
_NO_CHANGE = Lazy(
    r"\b(?:also|too(?! \w)|as well|another|used to|still|temporarily|almost|nearly|never(?! ?mind))\b"
    rf"|(?:n't|\bnot|\bnobody|'ll|'d|\b(?:will|would|should|could|might|may|must))(?: \w{{1,20}}){{0,2}}"
    rf" (?:{_SWITCHED}|{_ADJUSTED}|dropped|replaced|stopped|quit|sold|cancell?ed|now)\b"
)
_PAUSE = Lazy(r"[,;:()=!]|\.(?= |$)| [-–—] ")
_ELSEWHERE = Lazy(r"\b(?:staging|prod(?=uction\b|\b)|dev(?=elopment\b|\b)|local(?=ly\b)|sandbox)")
_CAPITALISED = Lazy(r"(?<=[^.!?\s] )[A-Z]\w*")
_ONESELF = word_set("i i'm i've my")
# A question may hold these words, or a remark add them, without being about another thing.
_EMPTY_VERBS = word_set("use run go take need keep kept")
_LIGHT = "call name version number value time date due deadline price cost current account subscription"
_FILLERS = word_set(
    "new actually today yesterday finally so sorry oh next one two three four five six seven eight nine ten"
)


class Bearing(IntEnum):
    """What ties the news to the earlier remark."""

    NOTHING = 0
    ONE_WORD = 1
    SEVERAL_WORDS = 2
    VALUE_GIVEN_UP = 3


class _Earlier(NamedTuple):
    """`topic` holds those of its terms that were asked about, and `values` the others."""

    text: str
    words: list[Word]
    terms: set[str]
    topic: set[str]
    values: set[str]
    names: set[str]

    @property
    def is_of_oneself(self) -> bool:
        return self.words[0].text in _ONESELF


def bearing(later: Entry, earlier: Entry, asked: Collection[str]) -> Bearing:
    """`asked` holds the terms that say what the matter is, as those of a question do."""
    if not _may_replace(later, earlier) or not (told := _news_in(later.text)):
        return Bearing.NOTHING
    said = words(earlier.text)
    content = {word.term for word in said if word.text not in STOP_WORDS}
    if not (topic := content.intersection(asked)):
        return Bearing.NOTHING
    terms, names = {word.term for word in said}, _names_in(earlier.text)
    old = _Earlier(earlier.text.lower(), said, terms, topic, content - topic, names)
    if old.is_of_oneself and later.speaker != earlier.speaker:
        return Bearing.NOTHING
    return max(_bearing(sentence, old, _retracts(later.text), _names_in(later.text)) for sentence in told)


def _may_replace(later: Entry, earlier: Entry) -> bool:
    return (
        later.at > earlier.at
        and later.trust >= earlier.trust
        and max(later.length, earlier.length) <= LONGEST_REMARK
        and are_nested(later.folder, earlier.folder)
    )


def _retracts(text: str) -> bool:
    return bool(_RETRACTION.re.search(text.lower()))


@lru_cache(maxsize=256)
def _news_in(text: str) -> tuple[str, ...]:
    """Its sentences that tell of a change which has happened, in lower case."""
    text = text.lower().replace("’", "'")
    retracts = _retracts(text)

    def tells(part: str) -> bool:
        return retracts or any(each.re.search(part) for each in (_NEW_VALUE, _NEW_STATE, _GIVES_UP))

    if not tells(text):
        return ()
    # The new value may lie ahead: "was moved to next Friday".
    asserted = (asserted_part(each.replace(" to next ", " to ")) for each in sentences(text))
    return tuple(each for each in asserted if each and tells(each) and not _NO_CHANGE.re.search(each))


def _bearing(sentence: str, old: _Earlier, retracts: bool, names: set[str]) -> Bearing:
    """`names` are those that the whole later remark holds."""
    if not set(_ELSEWHERE.re.findall(sentence)) <= set(_ELSEWHERE.re.findall(old.text)):
        return Bearing.NOTHING
    if _gives_up_a_value(sentence, old):
        return Bearing.VALUE_GIVEN_UP
    phrases = [words(part) for part in _PAUSE.re.split(sentence)]
    said = [word for phrase in phrases for word in phrase]
    shared, change = old.topic.intersection(word.term for word in said), _change_of_value(sentence, old)
    # Someone who writes in lower case gives a name as "to bristol", but not as "to the garage".
    gives_a_name = retracts or bool(names - old.terms or (change and not change["article"]))
    if (
        _misses_the_topic(shared, old, is_plain_change=bool(change))
        or not (change or retracts or _tells_a_state(sentence, said, old))
        or any(_names_another_thing(phrase, old, shared) for phrase in phrases)
        or (old.is_of_oneself and _is_of_someone_else(said, old))
    ):
        return Bearing.NOTHING
    # The new value must be of the old one's sort.
    if _has_a_figure(old.values):
        is_alike = _has_a_figure({word.term for word in said})
    else:
        is_alike = gives_a_name or old.values.isdisjoint(old.names)
    if not is_alike:
        return Bearing.NOTHING
    return Bearing.SEVERAL_WORDS if len(shared) > 1 else Bearing.ONE_WORD


def _change_of_value(sentence: str, old: _Earlier) -> re.Match[str] | None:
    """Not one of something else, as in "pushed two commits to"."""
    for change in _NEW_VALUE.re.finditer(sentence):
        changed = takewhile(lambda word: word.text != "from", words(change["what"] or ""))
        if not any(_is_a_stranger(word, old) for word in changed):
            return change
    return None


def _misses_the_topic(shared: set[str], old: _Earlier, is_plain_change: bool) -> bool:
    missing = old.topic - shared
    if is_plain_change or len(shared) > 1:
        missing -= _light_terms()
    if is_plain_change and len(shared) > 1:
        missing -= {word.term for word in old.words if word.text in lexicon.THIRD_PERSON_FORMS}
    if len(shared) > 1 and len(missing) == 1:
        missing -= set(_modifiers(old, shared))  # "The API rate limit" may go on as "the rate limit".
    return bool(missing) or shared <= _EMPTY_VERBS


def _tells_a_state(sentence: str, said: list[Word], old: _Earlier) -> bool:
    """ "A new" is news only of the thing that it stands before."""
    cues = _NEW_STATE.re.findall(sentence)
    renewed = {after.term for word, after in pairwise(said) if word.text == "new"}
    is_renewed = "new" not in old.terms and not renewed.isdisjoint(old.topic | _light_terms())
    return any(is_renewed or not cue.endswith(" new") for cue in cues)


def _gives_up_a_value(sentence: str, old: _Earlier) -> bool:
    """As "we dropped Jest" does, unless the earlier remark lists more or someone else dropped it."""
    if "and" in old.terms:
        return False
    for cue in _GIVES_UP.re.finditer(sentence):
        # In "Omar is on call, not Lena", the subject is the new value.
        before = [] if cue[0].startswith(",") else words(_PAUSE.re.split(sentence[: cue.start()])[-1])
        after = words(_PAUSE.re.split(sentence[cue.end() :])[0])
        named = list(takewhile(lambda word: word.term in old.values or word.term in old.topic, after))
        rest = after[len(named) :]
        if any(
            word.term in old.values - _light_terms() and not is_date_word(word.text) for word in named
        ) and not any(_is_a_stranger(word, old) for word in (*_subject(before), *rest[:1], *_place(rest))):
            return True
    return False


def _subject(clause: list[Word]) -> Iterator[Word]:
    return takewhile(lambda word: not _is_a_verb(word) and word.text not in lexicon.BE, clause)


def _place(rest: list[Word]) -> list[Word]:
    """The place in "dropped it from the importer"."""
    is_placed = len(rest) > 1 and rest[0].text in ("from", "in") and not rest[1].text.startswith("favo")
    return list(dropwhile(lambda word: word.text in STOP_WORDS, rest))[:1] if is_placed else []


def _modifiers(old: _Earlier, shared: set[str]) -> Iterator[str]:
    """The word before a compound that is shared."""
    for word, first, second in zip(old.words, old.words[1:], old.words[2:], strict=False):
        if first.term in shared and second.term in shared:
            yield word.term


def _names_another_thing(phrase: list[Word], old: _Earlier, shared: set[str]) -> bool:
    """The launch party is not the launch, nor the write timeout the timeout."""
    # In "uses the small model", the word before is the value, so another one is no other thing.
    valued = {second.term for first, second in pairwise(old.words) if first.term in old.values}
    verbs = {second.term for first, second in pairwise(phrase) if first.text in ("i", "we")}
    verbs |= {word.term for word in phrase if word.text in lexicon.THIRD_PERSON_FORMS}
    for first, second in pairwise(phrase):
        if first.term in shared - verbs and _is_a_stranger(second, old) and not _is_a_verb(second):
            return True
        if second.term in shared - valued and not _is_a_verb(second) and _is_a_stranger(first, old):
            return True
    return False


def _is_of_someone_else(said: list[Word], old: _Earlier) -> bool:
    """ "My brother quit smoking" is, but not "the doctor changed my dose"."""
    subject = list(_subject(said))
    own = any(word.text in _ONESELF for word in said[1:])
    return not own and any(_is_a_stranger(word, old) for word in subject)


def _has_a_figure(terms: set[str]) -> bool:
    return any(map(is_date_word, terms))


def _names_in(text: str) -> set[str]:
    """The terms of its tools, and of its capitalised words that open no sentence."""
    capitalised = words(" ".join(_CAPITALISED.re.findall(text)))
    tools = (word for word in words(text) if word.text in lexicon.TOOLS)
    return {word.term for word in (*capitalised, *tools) if word.text not in STOP_WORDS}


def _is_a_verb(word: Word) -> bool:
    """In a form that is seldom a noun."""
    form = lexicon.VERBS[word.text].form if word.text in lexicon.VERBS else ""
    return form not in ("", "base") or word.text.endswith("ed") or word.text in ("goes", "got", "went")


def _is_a_stranger(word: Word, old: _Earlier) -> bool:
    """A word that may name a thing, and that the earlier remark lacks."""
    return not (
        word.term in old.terms
        or word.term in _light_terms()
        or is_date_word(word.text)
        or any(word.text in each for each in (STOP_WORDS, lexicon.PREPOSITIONS, lexicon.ADVERBS, _FILLERS))
        or (_is_a_verb(word) and not word.text.endswith(("s", "ing")))
    )


@cache
def _light_terms() -> frozenset[str]:
    return _EMPTY_VERBS.union(word.term for word in words(_LIGHT))
