"""Finds decisions and preferences in clauses."""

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
_DECISION_VERBS = {
    "decide": "",
    "choose": "",
    "pick": "",
    "select": "",
    "opt": "for to",
    "settle": "on",
    "go": "with",
}
_DECISION_VERBS |= {"agree": "on to", "standardize": "on", "standardise": "on"}
_HABITUAL_FORMS = ("selects", "picks", "chooses", "goes")
_IS_A_CLAUSE = re.compile(r"(?i)(?:i|we|it|they)\b|(?:[\w-]+ ){1,3}(?:is|are|will|must|should)\b")
_LABELLED = re.compile(r"(?i)(decision|decided|preference)\s*:\s*(.+)")
_REASON = re.compile(r"[;:(]|\.(?:\s|$)|,? (?:because|since|but|so|as it|which)\b|, and\b")
_AGAINST = re.compile(r"(?:not|never|to (?:not|never|drop|stop|remove|avoid|ditch))\b")


def labelled(sentence: str) -> list[Assertion]:
    """Return the assertions of a labelled choice, such as "Decision: ship on Mondays"."""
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
    """Return `decided` or `prefers` if the clause states a choice, and otherwise None."""
    verb = clause.verb
    if verb.passive or not verb.finite or verb.word in _HABITUAL_FORMS:
        return None
    if verb.lemma in ("prefer", "favor", "favour"):
        return PREFERS
    if verb.lemma not in _DECISION_VERBS:
        return None
    infinitive = "to" if following and following.verb.unreal else ""
    preposition = clause.complements[0][0] if clause.complements else infinitive
    needed = _DECISION_VERBS[verb.lemma].split()
    return DECIDED if preposition not in ("up", "against") and (not needed or preposition in needed) else None


def things_chosen(predicate: str, clause: Clause, following: Clause | None) -> list[Thing]:
    """Return the first names after the verb, or after the "to use" or "using" that follows it."""
    continues = following and (following.verb.unreal or not following.verb.finite)
    groups = [
        nouns
        for _, nouns in (*clause.complements, *(following.complements if following and continues else ()))
    ]
    if predicate == PREFERS:
        return [noun.thing for nouns in groups[:1] for noun in nouns if noun.thing]
    named = ([noun.thing for noun in nouns if noun.thing and _is_chosen(noun)] for nouns in groups[:2])
    return next(filter(None, named), [])


def _is_chosen(noun: Noun) -> bool:
    """True for a name that is not a day, since a day says when and not what."""
    is_a_day = noun.is_date or (noun.thing and noun.thing.name.lower().removesuffix("s") in WEEKDAYS)
    return noun.is_name and not is_a_day


def assertions(
    who: Thing, predicate: str, what: str, chosen: Sequence[Thing], mode: Mode | None, at: int | None
) -> Iterator[Assertion]:
    """Yield the assertions of a choice.

    The choice becomes a concept named after its words. Each thing chosen is linked to that concept and to
    whoever chose it. If nothing is named, or the choice is against it, the chooser is linked to the concept.
    """
    words = re.sub(r"^(?:on|with|for) ", "", " ".join(_REASON.split(what.replace("`", ""))[0].split()))
    if not words:
        return
    kind, connective = ("Preference", "for ") if predicate == PREFERS else ("Decision", "on ")
    name = f"{kind} {'' if re.match('(?:to|that|not) ', words) else connective}{words}"
    concept = Thing(name[: naming.LONGEST_NAME], stated=True, description=kind.lower())
    if not chosen or _AGAINST.match(words):
        yield predicates.assertion(who, predicate, concept, mode, at)
        return
    for thing in chosen:
        yield predicates.assertion(who, predicate, thing, mode, at)
        if mode != "deny":
            yield predicates.assertion(concept, "about", thing, None, at)
