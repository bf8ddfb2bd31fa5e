"""Decisions and preferences."""

import re
from collections.abc import Iterator, Sequence

from memex.graph import naming, predicates
from memex.graph.assertions import USER, Assertion, Thing
from memex.graph.rules import lexicon
from memex.graph.rules.clauses import Clause
from memex.graph.rules.nouns import Noun
from memex.storage.claims import Mode
from memex.text.relative_dates import WEEKDAYS

DECIDED, PREFERS = "decided", "prefers"

# Each verb of deciding, with the prepositions of which it needs one.
_DECIDING = {
    "decide": "",
    "choose": "",
    "pick": "",
    "select": "",
    "opt": "for to",
    "settle": "on",
    "go": "with",
}
_DECIDING |= {"agree": "on to", "standardize": "on", "standardise": "on"}
_HABITS = ("selects", "picks", "chooses", "goes")
_IS_A_CLAUSE = re.compile(r"(?i)(?:i|we|it|they)\b|(?:[\w-]+ ){1,3}(?:is|are|will|must|should)\b")
_LABELLED = re.compile(r"(?i)(decision|decided|preference)\s*:\s*(.+)")
_REASON = re.compile(r"[;:(]|\.(?:\s|$)|,? (?:because|since|but|so|as it|which)\b|, and\b")
_AGAINST = re.compile(r"(?:not|never|to (?:not|never|drop|stop|remove|avoid|ditch))\b")


def labelled(sentence: str) -> list[Assertion]:
    """As in "Decision: ship on Mondays"."""
    match = _LABELLED.match(sentence)
    if not match:
        return []
    what, (first, _, rest) = match[2], match[2].partition(" ")
    verb = lexicon.VERBS.get(first.lower())
    if _IS_A_CLAUSE.match(what):
        what = f"that {what}"
    elif verb and verb.form == "base" and rest and not rest.startswith("of "):
        what = f"to {first.lower()} {rest}"
    return list(
        assertions(USER, PREFERS if match[1].lower() == "preference" else DECIDED, what, [], None, None)
    )


def made_in(clause: Clause, following: Clause | None) -> str | None:
    """The predicate, if the clause states a choice."""
    verb = clause.verb
    if verb.passive or not verb.finite or verb.word in _HABITS:
        return None
    if verb.lemma in ("prefer", "favor", "favour"):
        return PREFERS
    if verb.lemma not in _DECIDING:
        return None
    infinitive = "to" if following and following.verb.unreal else ""
    preposition = clause.complements[0][0] if clause.complements else infinitive
    needed = _DECIDING[verb.lemma].split()
    return DECIDED if preposition not in ("up", "against") and (not needed or preposition in needed) else None


def things_chosen(predicate: str, clause: Clause, following: Clause | None) -> list[Thing]:
    """The first names after the verb, or after the "to use" or "using" that follows it."""
    goes_on = following and (following.verb.unreal or not following.verb.finite)
    groups = [
        nouns for _, nouns in (*clause.complements, *(following.complements if following and goes_on else ()))
    ]
    if predicate == PREFERS:
        return [each.thing for nouns in groups[:1] for each in nouns if each.thing]
    named = ([each.thing for each in nouns if each.thing and _is_chosen(each)] for nouns in groups[:2])
    return next(filter(None, named), [])


def _is_chosen(noun: Noun) -> bool:
    """A day says when, not what."""
    is_a_day = noun.is_date or (noun.thing and noun.thing.name.lower().removesuffix("s") in WEEKDAYS)
    return noun.firm and not is_a_day


def assertions(
    who: Thing, predicate: str, what: str, chosen: Sequence[Thing], mode: Mode | None, at: int | None
) -> Iterator[Assertion]:
    """The choice becomes a concept that says what it is. What it names as chosen is linked to both."""
    words = re.sub(r"^(?:on|with|for) ", "", " ".join(_REASON.split(what.replace("`", ""))[0].split()))
    if not words:
        return
    kind, joint = ("Preference", "for ") if predicate == PREFERS else ("Decision", "on ")
    name = f"{kind} {'' if re.match('(?:to|that|not) ', words) else joint}{words}"
    concept = Thing(name[: naming.LONGEST_NAME], stated=True, description=kind.lower())
    if not chosen or _AGAINST.match(words):
        yield predicates.assertion(who, predicate, concept, mode, at)
        return
    for thing in chosen:
        yield predicates.assertion(who, predicate, thing, mode, at)
        if mode != "deny":
            yield predicates.assertion(concept, "about", thing, None, at)
