"""What one clause says about another."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise

from memex.graph.rules import lexicon
from memex.review.clauses import Clause
from memex.review.slots import Rivalry, rivalry
from memex.review.tokens import Token
from memex.text.words import word_set

_TURNS = word_set("from than without except unlike before until against former formerly previously")
_GRAMMAR = lexicon.PREPOSITIONS | word_set("and 's that")
_LONGEST_GAP = 6


class Stance(IntEnum):
    """From the least to the most telling. `IMPLIES` is said of a longer name, or within a longer clause."""

    SILENT = 0
    BESIDE = 1
    DOUBTS = 2
    IMPLIES = 3
    EXCLUDES = 4
    DENIES = 5
    STATES = 6


def stance(claim: Clause, said: Clause) -> Stance:
    """What `said` makes of the claim, were the claim not negated."""
    if claim.is_passive != said.is_passive:
        turned = _stance(claim.in_the_passive(), said.in_the_passive())
        return max(turned, _stance(claim, said))
    return _stance(claim, said)


def are_at_odds(one: Clause, other: Clause) -> bool:
    """Whether two stored clauses cannot both be true. What failed once may well pass later."""
    if one.hedged or other.hedged or (one.negated and other.negated):
        return False
    if one.negated or other.negated:
        denial, plain = (one, other) if one.negated else (other, one)
        is_an_event = plain.is_past and not plain.is_passive
        return not is_an_event and stance(denial, plain) is Stance.STATES
    return stance(one, other) is Stance.EXCLUDES


def _stance(claim: Clause, said: Clause) -> Stance:
    if contained := _containment(claim, said):
        if said.hedged and not claim.hedged:
            return Stance.BESIDE
        if said.negated:  # "Not on Sundays" denies less than "not".
            return Stance.DENIES if len(said.tokens) == len(claim.tokens) else Stance.BESIDE
        is_over = said.is_past and not claim.is_past and not said.is_passive
        return Stance.BESIDE if is_over else contained
    found = rivalry(claim, said)
    if found is None:
        return Stance.SILENT
    if said.negated or said.hedged or claim.hedged:
        return Stance.BESIDE
    return (Stance.BESIDE, Stance.DOUBTS, Stance.EXCLUDES)[Rivalry(found)]


def _containment(claim: Clause, said: Clause) -> Stance:
    """Whether the claim's words stand in the clause, in order, with nothing between that turns them."""
    ours, theirs = claim.tokens, said.tokens
    if [token.term for token in ours] == [token.term for token in theirs]:
        return Stance.STATES
    for start, token in enumerate(theirs):
        if token.term == ours[0].term and (places := _places(ours, theirs, start)):
            if start and (theirs[start - 1].among(lexicon.PREPOSITIONS) or theirs[start - 1].word in _TURNS):
                continue  # "A friend of Ada lives in Ghent."
            after = theirs[places[-1] + 1 : places[-1] + 2]
            if after and after[0].word == "'s":
                continue
            longer_name = bool(after) and after[0].named and ours[-1].named and not ours[-1].is_number
            return Stance.STATES if claim.topic == said.topic and not longer_name else Stance.IMPLIES
    return Stance.SILENT


def _places(ours: Sequence[Token], theirs: Sequence[Token], start: int) -> list[int]:
    places = [start]
    for before, token in pairwise(ours):
        ahead = theirs[places[-1] + 1 : places[-1] + 2 + _LONGEST_GAP]
        gap = next((count for count, each in enumerate(ahead) if each.term == token.term), None)
        if gap is None or (gap and not _is_harmless(ahead[:gap], before, token)):
            return []
        places.append(places[-1] + 1 + gap)
    return places


def _is_harmless(gap: Sequence[Token], before: Token, after: Token) -> bool:
    if any(each.word in _TURNS or each.word in lexicon.MODALS or each.word == "'s" for each in gap):
        return False
    if gap[0].is_number and not before.among(_GRAMMAR):
        return False  # "Heron 2" is not Heron.
    # "Lives in Ghent with Ada" does not say "lives in Ada"; nor is New Ghent Ghent.
    return not gap[-1].among(lexicon.PREPOSITIONS) and not (
        gap[-1].named and after.named and not before.named
    )
