"""Whether two values can fill one slot together. Grammar decides, so that it works for any subject.

"The port of X", "was built by" and a measure hold one value; "uses", "likes" and "a member of" hold many.
"""

from collections.abc import Sequence
from enum import IntEnum

from memex.graph import predicates
from memex.graph.rules import lexicon
from memex.review.clauses import Clause, is_past_form
from memex.review.tokens import Token, plain
from memex.search.currency import shared_opening
from memex.text.words import STOP_WORDS, word_set


class Rivalry(IntEnum):
    """A `LIKELY` rival speaks against a statement that nothing supports, but replaces no record."""

    NONE = 0
    LIKELY = 1
    CERTAIN = 2


def _terms(listed: str) -> frozenset[str]:
    return frozenset(plain(word).term for word in listed.split())


# Having, liking, knowing and taking part add up, and so does what can happen again.
_ADDS_UP = _terms(
    """
    have own include contain cover support accept allow offer provide expose handle sell buy bought
    like love enjoy admire hate dislike fear follow know speak spoke read learn study teach taught collect
    visit attend join meet met see saw seen watch hear heard try win won tour climb cross explore
    member fan friend user customer client supporter sponsor partner contributor reviewer maintainer alumnus
    graduate student patron colleague neighbour neighbor veteran mentor subscriber dependency part feature
    review test mention cite quote praise criticise criticize interview invite nominate award honour honor
    inspire influence endorse fund audit inspect examine translate show shown screen exhibit sold
    deploy ship release install use call contact affect hit attack help adopt sign spot discuss restart
    fix close merge open file photograph film record hire train treat coach back defeat beat
    damage interrupt delay block approve reject check scan update patch modify edit change rate rank list
    cousin sibling brother sister son daughter child parent uncle aunt niece nephew relative ally rival enemy
    recipient participant attendee guest advocate critic source cause symptom sign example kind type
    """
)
_DESCRIPTIONS = word_set(
    """
    good bad big small large old new fast slow hard easy high low long short late early busy free cheap
    nice fine great flaky ready safe simple quiet loud hot cold warm clean empty full broken very quite
    """
)
_DESCRIBING_ENDINGS = ("ed", "ing", "ful", "able", "ible", "ous", "less", "ive", "ent", "ant")
_SINGLING = word_set("favourite favorite preferred default main primary current official chosen")
_SORTS = {
    word: sort
    for sort, listed in {
        "day": "monday tuesday wednesday thursday friday saturday sunday",
        "month": "january february march april may june july august september october november december",
        "colour": "red orange yellow green blue purple pink brown black white grey gray",
        "frequency": "hourly daily nightly weekly monthly quarterly yearly annually",
    }.items()
    for word in listed.split()
} | lexicon.SORT_OF_TOOL
_NUMBER = "number"
_OPPOSITES = word_set(
    """
    disabled/enabled off/on false/true down/up closed/open private/public optional/required allowed/forbidden
    offline/online alive/dead free/paid asynchronous/synchronous
    """
)
_QUALIFIERS = lexicon.PREPOSITIONS - {"of"} | {"when", "while"}
_GOES_ON = lexicon.RELATIVES | lexicon.BE | lexicon.HAVE | lexicon.POSSESSIVES
_LONGEST_VALUE = 9
_VAGUE_SUBJECTS = word_set("it its he his she her they their this that there these those you your")


def rivalry(one: Clause, other: Clause) -> Rivalry | None:
    """None unless both give the same subject and verb different values."""
    if not one.subject or one.topic != other.topic or _is_vague(one.subject):
        return None
    ours, theirs = ([token.term for token in clause.rest] for clause in (one, other))
    opening = shared_opening(ours, theirs)
    ending = shared_opening(ours[opening:][::-1], theirs[opening:][::-1])
    values = [clause.rest[opening : len(clause.rest) - ending] for clause in (one, other)]
    if not all(values):
        return None
    if one.also or other.also or one.is_past != other.is_past or _differ_twice(*values):
        return Rivalry.NONE
    if all(value[0].among(lexicon.PREPOSITIONS) for value in values) and not _are_opposites(*values):
        return Rivalry.NONE
    if _reworded(*values) or not all(map(_is_a_value, values)):
        return Rivalry.NONE
    found = _by_grammar(one, one.rest[:opening], *values)
    if one.needs_context or other.needs_context:
        return min(found, Rivalry.LIKELY)
    announced = found is Rivalry.LIKELY and one.changed != other.changed
    return Rivalry.CERTAIN if announced else found


def _is_vague(subject: Sequence[Token]) -> bool:
    return subject[0].among(_VAGUE_SUBJECTS) and not any(token.named for token in subject)


def _reworded(ours: Sequence[Token], theirs: Sequence[Token]) -> bool:
    """As "Ghent, Flanders" and "Flanders in Ghent" are, or "A.M." and "A. M."."""
    spellings = {
        "".join(filter(str.isalnum, "".join(each.word for each in value))) for value in (ours, theirs)
    }
    one, other = ({each.term for each in value if each.word not in STOP_WORDS} for value in (ours, theirs))
    is_a_decimal = any("." in each.word and each.is_number for each in (*ours, *theirs))
    return (len(spellings) == 1 and not is_a_decimal) or (
        len(one | other) > 1 and (one <= other or other <= one)
    )


def _is_a_value(tokens: Sequence[Token]) -> bool:
    """Rather than the start of another clause."""
    goes_on = any(
        token.among(_GOES_ON) or (place and is_past_form(token)) for place, token in enumerate(tokens)
    )
    return len(tokens) <= _LONGEST_VALUE and not goes_on


def _differ_twice(ours: Sequence[Token], theirs: Sequence[Token]) -> bool:
    """As "30 s in staging" and "60 s in production" do, or two values behind different prepositions."""
    return any(token.among(_QUALIFIERS) for value in (ours, theirs) for token in value if len(value) > 1)


def _by_grammar(
    clause: Clause, shared: Sequence[Token], ours: Sequence[Token], theirs: Sequence[Token]
) -> Rivalry:
    assert clause.verb
    link = _link(shared)
    sorts = _sort(ours), _sort(theirs)
    same_sort = sorts[0] is not None and sorts[0] == sorts[1]
    lead_in = shared[len(link) :]
    named = all(any(token.named for token in (*lead_in, *value)) for value in (ours, theirs))
    if not shared and _are_opposites(ours, theirs):
        return Rivalry.CERTAIN if not clause.is_past else Rivalry.LIKELY
    if any(token.named for token in link) or sorts.count(_NUMBER) == 1:
        return Rivalry.NONE  # They differ in where or when it holds, or tell of different things.
    if not _ADDS_UP.isdisjoint(token.term for token in (clause.verb, *link[:2]) if not token.named):
        is_a_count = sorts[0] == _NUMBER and not shared and clause.verb.term == "have"
        if is_a_count and len(ours) == len(theirs) == 1 and not clause.is_past:
            return Rivalry.CERTAIN
        return Rivalry.LIKELY if same_sort and clause.verb.term == plain("use").term else Rivalry.NONE
    if _holds_one(clause, link, named, same_sort, (ours, theirs)):
        return Rivalry.CERTAIN
    if sorts[0] == _NUMBER:
        return _between_numbers(clause, lead_in, ours, theirs)
    return Rivalry.LIKELY if same_sort or (named and clause.is_copular and link) else Rivalry.NONE


def _holds_one(
    clause: Clause, link: Sequence[Token], named: bool, same_sort: bool, values: Sequence[Sequence[Token]]
) -> bool:
    assert clause.verb
    if link and link[-1].word == "of" and any(token.article == "the" for token in link):
        return True  # "... in the city of".
    predicate, inverted = predicates.normal_form(" ".join(token.word for token in (clause.verb, *link)))
    known = predicates.traits(predicate)
    if predicate == "works_at" and _has_one_person(values):
        return False  # An employer and a boss.
    if known.single and known.of_object == inverted and named and not clause.is_past:
        return True
    if not clause.is_copular or clause.verb.word == ":":
        return False
    if clause.is_passive and link:
        return clause.is_past and named and len(link) == 2 and link[1].word in ("by", "in")
    if clause.is_past:
        return False
    if link:
        is_a_status = link[0].article == "a" and link[-1].word == "of" and not _is_a_doer(link[-2:][0])
        return (named and is_a_status) or (same_sort and len(link) == 1)
    subject = clause.subject
    if subject[0].article != "the" or any(value[0].article == "a" for value in values):
        return False
    is_singled_out = any(token.word in _SINGLING or token.word in ("of", "that") for token in subject)
    return named or same_sort or (is_singled_out and not any(map(_describes, values)))


def _has_one_person(values: Sequence[Sequence[Token]]) -> bool:
    return sum(predicates.looks_like_a_person(" ".join(each.word for each in value)) for value in values) == 1


def _between_numbers(
    clause: Clause, label: Sequence[Token], ours: Sequence[Token], theirs: Sequence[Token]
) -> Rivalry:
    """A measure has one value at a time. A label's number, as in "port 80", may be one of several."""
    if [each.term for each in ours if not each.is_number] != [
        each.term for each in theirs if not each.is_number
    ]:
        return Rivalry.NONE  # A minute is sixty seconds.
    is_a_label = label and not clause.is_copular and label[-1].word not in ("every", "about", "around")
    is_a_time = not clause.is_copular and len(clause.rest) > 1 and clause.rest[0].word in ("at", "on")
    return Rivalry.LIKELY if clause.is_past or is_a_label or is_a_time else Rivalry.CERTAIN


def _link(shared: Sequence[Token]) -> Sequence[Token]:
    """The words between verb and value. An "of" within a name is not among them."""
    ends = [
        place + 1
        for place, token in enumerate(shared)
        if token.among(lexicon.PREPOSITIONS)
        and not (token.word == "of" and place and shared[place - 1].named)
    ]
    return shared[: max(ends, default=0)]


def _sort(value: Sequence[Token]) -> str | None:
    if value[0].is_number:
        return _NUMBER
    return _SORTS.get(value[0].word) or _SORTS.get(value[0].word.removesuffix("s"))


def _is_a_doer(noun: Token) -> bool:
    """A founder of one thing may found another."""
    return noun.word.endswith(("er", "or", "ist"))


def _describes(value: Sequence[Token]) -> bool:
    first = value[0]
    return not first.named and (first.word in _DESCRIPTIONS or first.word.endswith(_DESCRIBING_ENDINGS))


def _are_opposites(ours: Sequence[Token], theirs: Sequence[Token]) -> bool:
    short, long = sorted((" ".join(token.word for token in value) for value in (ours, theirs)), key=len)
    return "/".join(sorted((short, long))) in _OPPOSITES or long in (
        prefix + short for prefix in ("un", "in", "dis", "non-")
    )
