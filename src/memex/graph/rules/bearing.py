"""Whether news bears on an earlier remark, judged by their words where no parser would cope.

That is too loose to end a fact by. It only orders hits, and casts doubt in a factcheck.
"""

import re
from collections.abc import Collection, Iterator
from enum import IntEnum
from itertools import chain, dropwhile, pairwise, takewhile

from memex.domain.names import are_nested
from memex.graph.place_names import is_a_place
from memex.graph.rules import lexicon, news, sorts
from memex.graph.rules.remarks import (
    EMPTY_VERBS,
    ONESELF,
    Earlier,
    is_a_stranger,
    is_a_verb,
    light_terms,
    may_name,
    names_in,
    read_earlier,
    subject_of,
    verbs_of,
)
from memex.storage.passages import Entry
from memex.text.patterns import Lazy
from memex.text.periods import is_date_word
from memex.text.terms import Word, words
from memex.text.words import STOP_WORDS, word_set

LONGEST_REMARK = 40

_PAUSE = Lazy(r"[,;:()=!]|\.(?= |$)| [-–—] ")
_ELSEWHERE = Lazy(r"\b(?:staging|prod(?=uction\b|\b)|dev(?=elopment\b|\b)|local(?=ly\b)|sandbox)")
_MOVED = Lazy(r"moved|relocated")
_IS_AT = Lazy(r"(?:\bis|\bare|'s|'re)(?: now)? (?:in|at|on) ")
_WHAT_IT_IS = Lazy(r"\b(?:is|am|i'm) (?:an?|our|my) ")
_PLACING = word_set("kept stored located held hosted meets meet sits")
_BUILDING = word_set("stored hosted built written deployed powered handled")
_A_HOME = Lazy(r"\b(?:apartment|flat|house|neighbou?rhood|unpack\w{0,3})\b")


class Bearing(IntEnum):
    """What the news makes of the earlier value. A new state may hold beside it, unlike a new value."""

    NOTHING = 0
    NEW_STATE = 1
    NEW_VALUE = 2
    GIVEN_UP = 3


def bearing(later: Entry, earlier: Entry, asked: Collection[str]) -> Bearing:
    """`asked` holds the terms that say what the matter is, as those of a question do."""
    if not _may_replace(later, earlier):
        return Bearing.NOTHING
    old = read_earlier(earlier.text, frozenset(asked))
    if old.is_of_oneself and later.speaker != earlier.speaker:
        return Bearing.NOTHING
    # Most remarks fail here, which spares reading them.
    if (old.topic | old.values).isdisjoint(later.terms.split()) and not any(_states(old.text, old.topic)):
        return Bearing.NOTHING
    found = (
        _bearing(sentence, old, news.is_a_retraction(later.text), names_in(later.text))
        for sentence in news.news_in(later.text)
    )
    return max(found, default=Bearing.NOTHING)


def terms_of_turns(earlier: str, asked: Collection[str]) -> list[tuple[str, ...]]:
    """For a keyword search: the terms of news that would end the state which is asked about."""
    return [(word.term,) for turn, _ in _states(earlier.lower(), asked) for word in words(turn.sought)]


def _states(earlier: str, asked: Collection[str]) -> Iterator[tuple[news.Turn, re.Match[str]]]:
    for turn in news.TURNS:
        state = turn.state.re.search(earlier)
        if state and any(word.term in asked and word.text not in STOP_WORDS for word in words(state[0])):
            yield turn, state


def _may_replace(later: Entry, earlier: Entry) -> bool:
    return (
        later.at > earlier.at
        and later.trust >= earlier.trust
        and max(later.length, earlier.length) <= LONGEST_REMARK
        and are_nested(later.folder, earlier.folder)
    )


def _bearing(sentence: str, old: Earlier, retracts: bool, names: set[str]) -> Bearing:
    """`names` are those that the whole later remark holds."""
    if not set(_ELSEWHERE.re.findall(sentence)) <= set(_ELSEWHERE.re.findall(old.text)):
        return Bearing.NOTHING
    if _gives_up_a_value(sentence, old) or _turns_a_life(sentence, old):
        return Bearing.GIVEN_UP
    phrases = [words(part) for part in _PAUSE.re.split(sentence)]
    said = [word for phrase in phrases for word in phrase]
    shared, change = old.topic.intersection(word.term for word in said), _change_of_value(sentence, old)
    is_alike = sorts.gives_another_of_a_sort(sentence[change.end() :] if change else sentence, old.text)
    flipped = _flipped(sentence, old)
    implied = flipped | (verbs_of(old) if is_alike else _verbs_implied(sentence, old, change))
    if (
        _misses_the_topic(shared, old, implied, is_plain_change=bool(change) or is_alike)
        or not (change or retracts or flipped or _tells_a_state(sentence, said, old))
        or any(_names_another_thing(phrase, old, shared) for phrase in phrases)
        or (old.is_of_oneself and _is_of_someone_else(said, old))
    ):
        return Bearing.NOTHING
    is_whole = len(shared) > 1 or old.is_of_oneself
    if is_alike or flipped or (is_whole and news.ENDING.re.search(sentence)):
        return Bearing.NEW_VALUE
    # Someone who writes in lower case gives a name as "to bristol", but not as "to the garage".
    gives_a_name = retracts or bool(implied or names - old.terms or (change and not change["article"]))
    if not _could_be_its_value(sentence, old, change, gives_a_name):
        return Bearing.NOTHING
    if change or _is_renewed(said, old) or (retracts and len(shared) > 1):
        return Bearing.NEW_VALUE
    # "Atlas now supports refunds" shares only its subject with what Atlas is.
    is_anew = retracts or (gives_a_name and any(word.text in lexicon.BE for word in said))
    return Bearing.NEW_STATE if is_whole or is_anew else Bearing.NOTHING


def _could_be_its_value(
    sentence: str, old: Earlier, change: re.Match[str] | None, gives_a_name: bool
) -> bool:
    if sorts.are_unlike(sentence, old.text):
        return False
    if _has_a_figure(old.values):
        return _has_a_figure({word.term for word in words(sentence)})
    if change and sorts.opens_with_a_figure(sentence[change.end() :]):
        return False
    if change and _MOVED.re.match(change[0]) and _WHAT_IT_IS.re.search(old.text):
        return False
    return gives_a_name or old.values.isdisjoint(old.names)


def _flipped(sentence: str, old: Earlier) -> set[str]:
    """The terms of the state that it reverses, unless only "for" some purpose."""
    states = (flip.state.re.search(old.text) for flip in news.FLIPS if flip.told.re.search(sentence))
    return {word.term for state in states if state and " for " not in sentence for word in words(state[0])}


def _verbs_implied(sentence: str, old: Earlier, change: re.Match[str] | None) -> set[str]:
    """ "Moved it to" and "it is at" say where it is kept, and "switched it to" what it is built on."""
    is_placed = _MOVED.re.match(change[0]) if change else _IS_AT.re.search(sentence)
    implied = _PLACING if is_placed else frozenset[str]()
    if change and not change["article"]:
        implied |= _BUILDING
    return {word.term for word in old.words if word.text in implied}


def _turns_a_life(sentence: str, old: Earlier) -> bool:
    """As "just moved to lisbon" does to where the same person lives. Without a subject, it is oneself."""
    for turn, state in _states(old.text, old.topic):
        if not (told := turn.told.re.search(sentence)):
            continue
        subject = words(_PAUSE.re.split(sentence[: told.start()])[-1])
        others = {word.term for word in subject if may_name(word)}
        holder = {word.term for word in words(old.text[: state.start()]) if may_name(word)}
        is_the_same = holder <= others <= old.terms if holder or others else old.is_of_oneself
        # People move to tools and teams too, and the embedding does not tell those from towns.
        place = told.groupdict().get("place")
        is_plain = not place or is_a_place(place) or _A_HOME.re.search(sentence)
        is_known = any(word.term in old.values for word in words(place or sentence[told.end() :])[:1])
        if is_the_same and is_plain and not is_known:
            return True
    return False


def _change_of_value(sentence: str, old: Earlier) -> re.Match[str] | None:
    """Not one of something else, as in "pushed two commits to"."""
    loose = (
        change
        for change in news.TO_A_VALUE.re.finditer(sentence)
        if sorts.gives_another_of_a_sort(" ".join(sentence[change.end() :].split()[:2]), old.text)
    )
    for change in chain(news.NEW_VALUE.re.finditer(sentence), loose):
        changed = takewhile(lambda word: word.text != "from", words(change["what"] or ""))
        if not any(is_a_stranger(word, old) for word in changed):
            return change
    return None


def _misses_the_topic(shared: set[str], old: Earlier, implied: set[str], is_plain_change: bool) -> bool:
    missing = old.topic - shared - implied
    if is_plain_change or len(shared) > 1:
        missing -= light_terms()
    if is_plain_change and len(shared) > 1:
        missing -= verbs_of(old) & {
            word.term for word in old.words if word.text in lexicon.THIRD_PERSON_FORMS
        }
    if len(shared) > 1 and len(missing) == 1:
        missing -= set(_modifiers(old, shared))  # "The API rate limit" may go on as "the rate limit".
    return bool(missing) or shared <= EMPTY_VERBS


def _tells_a_state(sentence: str, said: list[Word], old: Earlier) -> bool:
    """What has stopped must be the matter itself, in the same phrase."""
    return any(
        _is_renewed(said, old)
        if cue.endswith(" new")
        else not news.ENDING.re.match(cue) or any(word.term in old.topic for word in words(phrase))
        for phrase in _PAUSE.re.split(sentence)
        for cue in news.NEW_STATE.re.findall(phrase)
    )


def _is_renewed(said: list[Word], old: Earlier) -> bool:
    """ "A new" is news only of the thing that it stands before."""
    renewed = {after.term for word, after in pairwise(said) if word.text == "new"}
    return "new" not in old.terms and not renewed.isdisjoint(old.topic | light_terms())


def _gives_up_a_value(sentence: str, old: Earlier) -> bool:
    """As "we dropped Jest" does, unless the earlier remark lists more or someone else dropped it."""
    if "and" in old.terms:
        return False
    for cue in news.GIVES_UP.re.finditer(sentence):
        # In "Omar is on call, not Lena", the subject is the new value.
        names_the_new = cue[0].startswith((",", "took", "tak"))
        before = [] if names_the_new else words(_PAUSE.re.split(sentence[: cue.start()])[-1])
        after = words(_PAUSE.re.split(sentence[cue.end() :])[0])
        named = list(takewhile(lambda word: word.term in old.values or word.term in old.topic, after))
        rest = after[len(named) :]
        around = (
            *subject_of(before),
            *rest[:1],
            *_place(rest),
            *(words(cue[0])[2:] if names_the_new else ()),
        )
        if _holds_a_value(named, old) and not any(is_a_stranger(word, old) for word in around):
            return True
    gone = news.IS_GONE.re.search(sentence)
    named = words(_PAUSE.re.split(sentence[: gone.start()])[-1]) if gone else []
    return _holds_a_value(named, old) and not any(is_a_stranger(word, old) for word in named)


def _holds_a_value(named: list[Word], old: Earlier) -> bool:
    return any(word.term in old.values - light_terms() and not is_date_word(word.text) for word in named)


def _place(rest: list[Word]) -> list[Word]:
    """The place in "dropped it from the importer"."""
    is_placed = (
        len(rest) > 1 and rest[0].text in ("from", "in", "at", "on") and not rest[1].text.startswith("favo")
    )
    return list(dropwhile(lambda word: word.text in STOP_WORDS, rest))[:1] if is_placed else []


def _modifiers(old: Earlier, shared: set[str]) -> Iterator[str]:
    """The word before a compound that is shared."""
    for word, first, second in zip(old.words, old.words[1:], old.words[2:], strict=False):
        if first.term in shared and second.term in shared:
            yield word.term


def _names_another_thing(phrase: list[Word], old: Earlier, shared: set[str]) -> bool:
    """The launch party is not the launch, nor the write timeout the timeout."""
    # In "uses the small model", the word before is the value, so another one is no other thing.
    valued = {second.term for first, second in pairwise(old.words) if first.term in old.values}
    verbs = {second.term for first, second in pairwise(phrase) if first.text in ("i", "we")}
    verbs |= {word.term for word in phrase if word.text in lexicon.THIRD_PERSON_FORMS}
    for first, second in pairwise(phrase):
        if first.term in shared - verbs and is_a_stranger(second, old) and not is_a_verb(second):
            return True
        if second.term in shared - valued and not is_a_verb(second) and is_a_stranger(first, old):
            return True
    return False


def _is_of_someone_else(said: list[Word], old: Earlier) -> bool:
    """ "My brother quit smoking" is, but not "the doctor changed my dose"."""
    subject = list(subject_of(said))
    own = said[0].text in ONESELF - {"my"} or any(word.text in ONESELF for word in said[1:])
    return not own and any(is_a_stranger(word, old) for word in subject)


def _has_a_figure(terms: set[str]) -> bool:
    return any(map(is_date_word, terms))
