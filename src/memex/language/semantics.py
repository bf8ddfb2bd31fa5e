"""Finds what a clause asserts: relations, decisions and preferences.

The rules follow the general patterns of English verbs and prepositions.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from memex.language import entity_names, lexicon, predicates
from memex.language.clauses import Clause
from memex.language.lexicon import is_a_place
from memex.language.phrases import Noun, thing_named
from memex.language.predicates import USER, Assertion, Thing
from memex.storage.graph.claims import Mode
from memex.text.dates import WEEKDAYS
from memex.text.words import word_set

_MOVE_VERBS = word_set("move switch migrate relocate transfer upgrade downgrade change reassign revert")
_DROP_VERBS = word_set("drop abandon ditch uninstall remove retire")
_PLACEMENT_VERBS = {
    "deploy": "runs_on",
    "host": "runs_on",
    "run": "runs_on",
    "store": "stores_in",
    "keep": "stores_in",
}
_COPULAS = word_set("be become remain")
_ROLE_VERBS = word_set("work serve join take step hire")
_INCIDENTAL_PREPOSITIONS = word_set(
    "except instead without than like since until during after before per between including"
)
_ROLES = {
    "member": "member_of",
    "part": "part_of",
    "employee": "works_at",
    "contributor": "works_on",
    "dependency": "required_by",
}


class Link(NamedTuple):
    """A relation between two noun phrases, still in the sentence's own wording."""

    subject: Noun
    wording: str
    object: Noun
    mode: Mode | None = None


def links_of(clause: Clause, subject: Noun) -> Iterator[Link]:
    """Yield the relations that a clause states of one of its subjects. "Now X instead of Y" also denies Y."""
    links = list(_links_by_verb(clause, subject))
    yield from links
    if links and "now" in clause.verb.adverbs:
        yield from (links[0]._replace(object=old, mode="deny") for old in clause.after("instead"))


def _links_by_verb(clause: Clause, subject: Noun) -> Iterator[Link]:
    """Choose the rule that fits the clause's verb, and yield its relations."""
    verb = clause.verb
    if verb.lemma in _COPULAS or (
        verb.passive and verb.lemma in ("call", "name") and subject.owner and clause.after("")
    ):
        yield from _copula_links(clause, subject, clause.after(""))
    elif verb.lemma in _ROLE_VERBS and clause.after("as") and not clause.after("", "at", "for", "on"):
        resigns = any(preposition == "down" for preposition, _ in clause.complements)
        yield from (
            link._replace(mode="deny" if resigns else None)
            for link in _copula_links(clause, subject, clause.after("as"))
        )
    elif verb.lemma == "have":
        for held in clause.after(""):
            if held.role and held.owner and held.owner.is_name:
                yield Link(subject, f"has {held.role}", held.owner, "set")
    elif verb.lemma in _MOVE_VERBS and (
        clause.after("to", "onto", "into") or clause.after("from", "off", "off of")
    ):
        yield from _move_links(clause, subject)
    elif verb.lemma in ("join", "leave", "quit") and not verb.passive:
        objects = sum(
            not word for word, _ in clause.complements
        )  # "left the team a note", "joined it for lunch"
        for group in (
            clause.after("") if objects == 1 and not (verb.lemma == "join" and clause.after("for")) else ()
        ):
            yield from _membership_links(subject, group, leaves=verb.lemma != "join")
    elif verb.lemma in _DROP_VERBS and not verb.passive:
        for holder in clause.after("from") or [subject]:
            yield from (
                Link(holder, "uses", dropped, "deny") for dropped in clause.after("") if not dropped.role
            )
    elif verb.lemma in ("replace", "swap") and clause.after("") and clause.after("with", "by", "for"):
        for old in clause.after(""):
            for new in clause.after("with", "by", "for"):
                yield from (
                    Link(new, "replaces", old),
                    Link(subject, "uses", new, "add"),
                    Link(subject, "uses", old, "deny"),
                )
    elif verb.lemma == "hand" and not verb.passive and clause.after("to"):
        yield from (Link(heir, "owns", noun) for heir in clause.after("to") for noun in clause.after(""))
    elif verb.passive:
        yield from _passive_links(clause, subject)
    else:
        yield from _active_links(clause, subject)


def _active_links(clause: Clause, subject: Noun) -> Iterator[Link]:
    """Yield the relations of an active verb: to its object, or else to its first prepositional phrase."""
    verb, direct = clause.verb, clause.after("")
    does = verb.word if verb.word not in lexicon.VERBS else lexicon.third_person(verb.lemma)
    places = [
        (word, nouns) for word, nouns in clause.complements if word and word not in _INCIDENTAL_PREPOSITIONS
    ]
    if verb.lemma in _PLACEMENT_VERBS and subject.thing is USER and direct and direct[0].thing and places:
        yield from (
            Link(noun, _PLACEMENT_VERBS[verb.lemma], place) for noun in direct for place in places[0][1]
        )
        return
    is_known = predicates.normal_form(does)[0] in predicates.KNOWN
    is_clear = (
        not _any_name(places[:1]) or verb.lemma == "use"
    )  # Else the name is in the place: "needs access to S3".
    named = [
        noun
        for noun in direct
        if noun.is_name
        or (noun.thing and (noun.contains_a_name or (is_known and (noun.determiner or is_clear))))
    ]
    if named and not (verb.lemma == "run" and places and places[0][0] in ("on", "in")):
        leads = verb.lemma == "run" and named[0].thing and named[0].thing.type == "organization"
        if [word for word, _ in places[:2]] == ["for", "for"] and len(places[0][1]) > 1:
            named.append(places[0][1][-1])  # "uses Linear for tickets and Notion for docs"
        yield from (Link(subject, "leads" if leads else does, noun) for noun in named)
    elif places:
        word, nouns = places[0]
        if not nouns and len(places) > 1:
            word, nouns = places[1]
        if (
            not direct
            or word not in ("for", "of", "with", "as", "by", "about")
            or (verb.lemma, word) == ("take", "of")
        ):
            if direct and len(nouns) > 1 and [other for other, _ in places[1:2]] == [word]:
                nouns = [*nouns[:-1], *places[1][1]]  # "stores uploads in S3 and metadata in Postgres"
            yield from (Link(subject, _wording_with_place(does, word, noun), noun) for noun in nouns)


def _wording_with_place(does: str, preposition: str, place: Noun) -> str:
    """Return the predicate's wording for a verb with a preposition, such as "works at"."""
    if (
        does in ("works", "sits")
        and preposition in ("on", "in", "for")
        and place.thing
        and predicates.is_team(place.thing)
    ):
        return "member_of"
    if (does, preposition) == ("lives", "in") and place.thing and place.thing.type in ("tool", "project"):
        return "stores_in"
    return f"{does} {preposition}"


def _any_name(places: list[tuple[str, list[Noun]]]) -> bool:
    return any(noun.is_name and not noun.is_date for _, nouns in places for noun in nouns)


def _passive_links(clause: Clause, subject: Noun) -> Iterator[Link]:
    """Yield the relations of a passive verb: to its agent, its first place, and its date."""
    verb = clause.verb
    if clause.after(""):  # "Was given an award by": what follows concerns the award.
        return
    agents = clause.after("by")
    for agent in agents:
        if verb.word in lexicon.VERBS and verb.lemma not in ("power", "back", "employ"):
            yield Link(agent, lexicon.third_person(verb.lemma), subject)
        else:
            yield Link(subject, f"{verb.word} by", agent)
    done = {"rewritten": "written", "rebuilt": "built"}.get(verb.word, verb.word)
    places = [
        (word, nouns)
        for word, nouns in clause.complements
        if word != "by" and word not in _INCIDENTAL_PREPOSITIONS
    ]
    dates = [(word, nouns) for word, nouns in places if nouns and nouns[0].is_date]
    first = [place for place in places if place not in dates][:1]
    if first and agents and clause.complements.index(first[0]) > clause.complements.index(("by", agents)):
        first = []
    for word, nouns in first + (dates[:1] if verb.past or not verb.finite else []):
        for noun in nouns:
            wording = f"{done} {word}"
            if wording == "based in" and subject.thing and subject.thing.type == "person":
                wording = "lives_in"
            yield Link(subject, wording, noun, "change" if done != verb.word else None)


def _is_a_person(noun: Noun) -> bool:
    """Guess whether a noun is a person: capitalised words, with nothing that says otherwise."""
    thing = noun.thing
    if thing is None or thing.stated:
        return thing is not None and thing.type == "person"
    return (
        not noun.determiner
        and thing.type == "concept"
        and thing.name.istitle()
        and thing.name.replace(" ", "").isalpha()
    )


def _copula_links(clause: Clause, subject: Noun, complements: list[Noun]) -> Iterator[Link]:
    """Yield the relations of "X is Y", such as "Dana is the owner of Billing"."""
    places = [(word, nouns) for word, nouns in clause.complements if word not in ("", "as") and nouns]
    for what in complements:
        if subject.role and subject.owner:
            if what.is_name or (what.thing and subject.head in lexicon.ATTRIBUTES):
                role = " ".join([subject.role, *_setting_of(what, places)])
                yield Link(subject.owner, f"has {role}", what.as_a_name(), _mode_for_role(subject))
        elif (
            what.role
            and what.owner
            and what.owner.thing
            and (what.determiner != "our" or what.head == "manager")
        ):
            if what.head in _ROLES:
                is_team = (
                    what.head == "part" and predicates.is_team(what.owner.thing) and _is_a_person(subject)
                )
                yield Link(subject, "member_of" if is_team else _ROLES[what.head], what.owner)
            elif what.determiner in lexicon.INDEFINITE:
                yield Link(what.owner, f"has {what.head}", subject, "add")
            else:
                yield Link(what.owner, f"has {what.role}", subject, _mode_for_role(what))
        elif (
            what.is_name
            and not what.role
            and not what.is_date
            and subject.role
            and subject.determiner == "the"
        ):
            yield Link(subject.as_a_name(), "is", what, "set")
        elif (
            what.role
            and what.role.split()[0].lower() in lexicon.LANGUAGES
            and lexicon.TYPE_OF_NOUN.get(what.head) in ("project", "tool")
        ):
            yield Link(subject, "written_in", Noun(Thing(what.role.split()[0], "tool"), is_name=True))
    if places and not (subject.role and subject.owner and complements):
        word, nouns = places[0]
        yield from (
            link
            for noun in nouns
            for link in _place_links(subject, complements[0] if complements else None, word, noun)
        )


def _setting_of(value: Noun, places: list[tuple[str, list[Noun]]]) -> list[str]:
    """Return the words that limit a number to one setting, as in "30 seconds in staging".

    They become part of the predicate, so that the value in production does not end.
    """
    is_a_number = value.thing is not None and value.thing.name[0].isdigit()
    return [
        f"{word} {place.thing.name if place.thing else place.role}"
        for word, (place, *_) in places[:1]
        if is_a_number and word in ("in", "on", "for") and not place.is_date and (place.thing or place.role)
    ]


def _mode_for_role(role: Noun) -> Mode | None:
    """Return `set` for a singular role, which has one holder at a time, and `add` for a plural."""
    return "add" if role.head.endswith("s") and not role.head.endswith(("ss", "us")) else "set"


def _place_links(subject: Noun, what: Noun | None, preposition: str, place: Noun) -> Iterator[Link]:
    """Yield the relation of "is on the red team", "is an engineer at Acme" or "is the lead for Atlas"."""
    place = _as_team(place, subject) if preposition == "on" else place
    if (
        not place.thing
        or place.is_date
        or preposition in _INCIDENTAL_PREPOSITIONS
        or (what and what.is_name and not what.role)
    ):
        return
    kind = lexicon.TYPE_OF_NOUN.get(what.head) if what else None
    if what and not what.determiner and not kind:
        if " " not in what.role:
            yield Link(subject, f"{what.role} {preposition}", place)
    elif (
        what
        and what.determiner == "the"
        and preposition in ("for", "on")
        and (kind == "person" or not predicates.is_team(place.thing))
    ):
        yield Link(place, f"has {what.role}", subject, _mode_for_role(what))
    elif predicates.is_team(place.thing) and preposition in ("on", "in", "with", "from"):
        yield Link(subject, "member_of", place)
    elif place.is_value or place.thing.name[0].isdigit():
        yield from [] if what else [Link(subject.as_a_name(), f"is {preposition}", place, "set")]
    elif preposition == "at" or (kind == "person" and preposition in ("for", "from", "with")):
        yield Link(
            subject,
            "works_at" if kind == "person" or (not what and _is_a_person(subject)) else "located_in",
            place,
        )
    elif preposition == "on":
        yield Link(subject, "runs_on" if place.thing.type == "tool" else "works_on", place)
    elif preposition in ("in", "from") and place.is_name and not place.role:
        yield Link(subject, "located_in" if preposition == "in" else "comes_from", place)


def _move_links(clause: Clause, subject: Noun) -> Iterator[Link]:
    """Yield the relations of "moved from X to Y": a denial of X, and a statement of Y."""
    movers = [noun for noun in clause.after("") if noun.thing] or [subject]
    origins, goals = clause.after("from", "off", "off of"), clause.after("to", "onto", "into")
    for mover in movers:
        origins, goals = ([_as_team(noun, mover) for noun in places] for places in (origins, goals))
        wordings = [_predicate_for_move(clause.verb.lemma, mover, noun) for noun in (*goals, *origins)]
        wording = next((wording for wording in wordings if wording), None)
        if wording is None:
            if clause.verb.lemma == "move" and mover.may_be_a_team and not _any_place((*goals, *origins)):
                continue  # "We moved to Sable" may speak of a tool, and must not end a home.
            relocates = clause.verb.lemma in ("move", "relocate", "transfer") and _is_a_person(mover)
            wording = "lives_in" if relocates else "based_in" if clause.verb.lemma == "relocate" else "uses"
        if mover.role and mover.owner and not mover.is_name and mover.owner.thing is not USER:
            mover, wording = mover.owner, f"has {mover.role}"
        yield from (Link(mover, wording, origin, "deny") for origin in origins)
        single = wording.startswith(("has ", "is "))
        yield from (
            Link(mover, wording, goal, "set" if single else None if origins else "change") for goal in goals
        )


def _any_place(nouns: Iterable[Noun]) -> bool:
    things = (noun.thing for noun in nouns if noun.thing)
    return any(thing.type == "location" or is_a_place(thing.name) for thing in things)


def _as_team(place: Noun, person: Noun) -> Noun:
    """Read a bare name such as "Payments" as a team, if it is a person who is on it or moves to it."""
    if (
        _is_a_person(person)
        and place.thing
        and place.thing.name.lower() in lexicon.TEAM_NAMES
        and not place.determiner
    ):
        return Noun(thing_named(f"{place.thing.name.lower()} team"), is_name=True)
    return place


def _predicate_for_move(lemma: str, mover: Noun, place: Noun) -> str | None:
    """Return the predicate that a move to or from this thing changes, or None if that is unclear."""
    thing = place.thing
    if thing is None:
        return None
    words = thing.name.lower().split()
    if predicates.is_team(thing):
        return "member_of" if mover.thing is None or mover.thing.type != "project" else "owned_by"
    if words[0] == "port":
        return "listens_on"
    if place.is_value or thing.name[0].isdigit():
        return "is at"
    if not lexicon.HOSTS.isdisjoint(words) and mover.thing is not USER:
        return "runs_on"
    if thing.type == "project" and _is_a_person(mover) and lemma != "migrate":
        return "works_on"
    return {"tool": "uses", "organization": "works_at"}.get(thing.type)


def _membership_links(subject: Noun, group: Noun, leaves: bool) -> Iterator[Link]:
    """Yield the relations that joining a group begins, or that leaving it ends."""
    if not group.thing or not group.is_name:
        return
    if predicates.is_team(group.thing) or (group.role and group.thing.type == "organization"):
        wordings = ["member_of"]
    elif group.thing.type == "project":
        wordings = ["works_on"]
    else:  # A bare name may be a company, a project or a town, and whichever it was has ended.
        wordings = ["works_at", "works_on", "member_of", "lives_in"] if leaves else ["works_at"]
    yield from (Link(subject, wording, group, "deny" if leaves else None) for wording in wordings)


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


def labelled_choice(sentence: str) -> list[Assertion]:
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
        choice_assertions(
            USER, PREFERS if match[1].lower() == "preference" else DECIDED, what, [], None, None
        )
    )


def choice_predicate(clause: Clause, following: Clause | None) -> str | None:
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


def choice_assertions(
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
    concept = Thing(name[: entity_names.MAX_NAME_LENGTH], stated=True, description=kind.lower())
    if not chosen or _AGAINST.match(words):
        yield predicates.make_assertion(who, predicate, concept, mode, at)
        return
    for thing in chosen:
        yield predicates.make_assertion(who, predicate, thing, mode, at)
        if mode != "deny":
            yield predicates.make_assertion(concept, "about", thing, None, at)
