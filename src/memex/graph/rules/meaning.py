"""What a clause asserts, by the general patterns of English verbs and prepositions."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from memex.graph import predicates
from memex.graph.assertions import USER, Thing
from memex.graph.place_names import is_a_place
from memex.graph.rules import lexicon
from memex.graph.rules.clauses import Clause
from memex.graph.rules.nouns import Noun, thing_named
from memex.storage.claims import Mode
from memex.text.words import word_set

_MOVES = word_set("move switch migrate relocate transfer upgrade downgrade change reassign revert")
_DROPS = word_set("drop abandon ditch uninstall remove retire")
_PLACES_ITS_OBJECT = {
    "deploy": "runs_on",
    "host": "runs_on",
    "run": "runs_on",
    "store": "stores_in",
    "keep": "stores_in",
}
_COPULAS = word_set("be become remain")
_BEFORE_A_ROLE = word_set("work serve join take step hire")
_INCIDENTAL = word_set(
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
    subject: Noun
    wording: str
    object: Noun
    mode: Mode | None = None


def links_of(clause: Clause, subject: Noun) -> Iterator[Link]:
    links = list(_links_of(clause, subject))
    yield from links
    if links and "now" in clause.verb.adverbs:
        yield from (links[0]._replace(object=old, mode="deny") for old in clause.after("instead"))


def _links_of(clause: Clause, subject: Noun) -> Iterator[Link]:
    verb = clause.verb
    if verb.lemma in _COPULAS or (
        verb.passive and verb.lemma in ("call", "name") and subject.owner and clause.after("")
    ):
        yield from _copula(clause, subject, clause.after(""))
    elif verb.lemma in _BEFORE_A_ROLE and clause.after("as") and not clause.after("", "at", "for", "on"):
        resigns = any(preposition == "down" for preposition, _ in clause.complements)
        yield from (
            link._replace(mode="deny" if resigns else None)
            for link in _copula(clause, subject, clause.after("as"))
        )
    elif verb.lemma == "have":
        for held in clause.after(""):
            if held.role and held.owner and held.owner.firm:
                yield Link(subject, f"has {held.role}", held.owner, "set")
    elif verb.lemma in _MOVES and (
        clause.after("to", "onto", "into") or clause.after("from", "off", "off of")
    ):
        yield from _move(clause, subject)
    elif verb.lemma in ("join", "leave", "quit") and not verb.passive:
        objects = sum(
            not word for word, _ in clause.complements
        )  # "left the team a note", "joined it for lunch"
        for group in (
            clause.after("") if objects == 1 and not (verb.lemma == "join" and clause.after("for")) else ()
        ):
            yield from _belonging(subject, group, leaves=verb.lemma != "join")
    elif verb.lemma in _DROPS and not verb.passive:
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
        yield from (Link(heir, "owns", each) for heir in clause.after("to") for each in clause.after(""))
    elif verb.passive:
        yield from _passive(clause, subject)
    else:
        yield from _active(clause, subject)


def _active(clause: Clause, subject: Noun) -> Iterator[Link]:
    verb, direct = clause.verb, clause.after("")
    does = verb.word if verb.word not in lexicon.VERBS else lexicon.third_person(verb.lemma)
    places = [(word, nouns) for word, nouns in clause.complements if word and word not in _INCIDENTAL]
    if verb.lemma in _PLACES_ITS_OBJECT and subject.thing is USER and direct and direct[0].thing and places:
        yield from (
            Link(each, _PLACES_ITS_OBJECT[verb.lemma], place) for each in direct for place in places[0][1]
        )
        return
    is_known = predicates.normal_form(does)[0] in predicates.KNOWN
    is_clear = (
        not _any_firm(places[:1]) or verb.lemma == "use"
    )  # Else the name is in the place: "needs access to S3".
    named = [
        each
        for each in direct
        if each.firm or (each.thing and (each.has_a_name or (is_known and (each.determiner or is_clear))))
    ]
    if named and not (verb.lemma == "run" and places and places[0][0] in ("on", "in")):
        leads = verb.lemma == "run" and named[0].thing and named[0].thing.type == "organization"
        if [word for word, _ in places[:2]] == ["for", "for"] and len(places[0][1]) > 1:
            named.append(places[0][1][-1])  # "uses Linear for tickets and Notion for docs"
        yield from (Link(subject, "leads" if leads else does, each) for each in named)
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
            yield from (Link(subject, _with_place(does, word, each), each) for each in nouns)


def _with_place(does: str, preposition: str, place: Noun) -> str:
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


def _any_firm(places: list[tuple[str, list[Noun]]]) -> bool:
    return any(each.firm and not each.is_date for _, nouns in places for each in nouns)


def _passive(clause: Clause, subject: Noun) -> Iterator[Link]:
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
    places = [(word, nouns) for word, nouns in clause.complements if word != "by" and word not in _INCIDENTAL]
    dates = [(word, nouns) for word, nouns in places if nouns and nouns[0].is_date]
    first = [place for place in places if place not in dates][:1]
    if first and agents and clause.complements.index(first[0]) > clause.complements.index(("by", agents)):
        first = []
    for word, nouns in first + (dates[:1] if verb.past or not verb.finite else []):
        for each in nouns:
            wording = f"{done} {word}"
            if wording == "based in" and subject.thing and subject.thing.type == "person":
                wording = "lives_in"
            yield Link(subject, wording, each, "change" if done != verb.word else None)


def _is_a_person(noun: Noun) -> bool:
    """A guess: one or two capitalised words, with nothing that says otherwise."""
    thing = noun.thing
    if thing is None or thing.stated:
        return thing is not None and thing.type == "person"
    return (
        not noun.determiner
        and thing.type == "concept"
        and thing.name.istitle()
        and thing.name.replace(" ", "").isalpha()
    )


def _copula(clause: Clause, subject: Noun, complements: list[Noun]) -> Iterator[Link]:
    places = [(word, nouns) for word, nouns in clause.complements if word not in ("", "as") and nouns]
    for what in complements:
        if subject.role and subject.owner:
            if what.firm or (what.thing and subject.head in lexicon.ATTRIBUTES):
                role = " ".join([subject.role, *_setting_of(what, places)])
                yield Link(subject.owner, f"has {role}", what.as_a_name(), _definite(subject))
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
                yield Link(what.owner, f"has {what.role}", subject, _definite(what))
        elif (
            what.firm and not what.role and not what.is_date and subject.role and subject.determiner == "the"
        ):
            yield Link(subject.as_a_name(), "is", what, "set")
        elif (
            what.role
            and what.role.split()[0].lower() in lexicon.LANGUAGES
            and lexicon.TYPE_OF_NOUN.get(what.head) in ("project", "tool")
        ):
            yield Link(subject, "written_in", Noun(Thing(what.role.split()[0], "tool"), firm=True))
    if places and not (subject.role and subject.owner and complements):
        word, nouns = places[0]
        yield from (
            link
            for each in nouns
            for link in _placed(subject, complements[0] if complements else None, word, each)
        )


def _setting_of(value: Noun, places: list[tuple[str, list[Noun]]]) -> list[str]:
    """A timeout of "30 seconds in staging" leaves the one in production be."""
    is_a_number = value.thing is not None and value.thing.name[0].isdigit()
    return [
        f"{word} {place.thing.name if place.thing else place.role}"
        for word, (place, *_) in places[:1]
        if is_a_number and word in ("in", "on", "for") and not place.is_date and (place.thing or place.role)
    ]


def _definite(role: Noun) -> Mode | None:
    """A singular role, "the owner of", has one holder at a time; a plural need not."""
    return "add" if role.head.endswith("s") and not role.head.endswith(("ss", "us")) else "set"


def _placed(subject: Noun, what: Noun | None, preposition: str, place: Noun) -> Iterator[Link]:
    """As in "is on the red team", "is an engineer at Acme" or "is the lead for Atlas"."""
    place = _as_team(place, subject) if preposition == "on" else place
    if (
        not place.thing
        or place.is_date
        or preposition in _INCIDENTAL
        or (what and what.firm and not what.role)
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
        yield Link(place, f"has {what.role}", subject, _definite(what))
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
    elif preposition in ("in", "from") and place.firm and not place.role:
        yield Link(subject, "located_in" if preposition == "in" else "comes_from", place)


def _move(clause: Clause, subject: Noun) -> Iterator[Link]:
    movers = [each for each in clause.after("") if each.thing] or [subject]
    origins, goals = clause.after("from", "off", "off of"), clause.after("to", "onto", "into")
    for mover in movers:
        origins, goals = ([_as_team(each, mover) for each in places] for places in (origins, goals))
        wordings = [_way_of_being(clause.verb.lemma, mover, each) for each in (*goals, *origins)]
        wording = next((each for each in wordings if each), None)
        if wording is None:
            if clause.verb.lemma == "move" and mover.may_be_a_team and not _any_place((*goals, *origins)):
                continue  # "We moved to Sable" may speak of a tool, and must not end a home.
            relocates = clause.verb.lemma in ("move", "relocate", "transfer") and _is_a_person(mover)
            wording = "lives_in" if relocates else "based_in" if clause.verb.lemma == "relocate" else "uses"
        if mover.role and mover.owner and not mover.firm and mover.owner.thing is not USER:
            mover, wording = mover.owner, f"has {mover.role}"
        yield from (Link(mover, wording, each, "deny") for each in origins)
        single = wording.startswith(("has ", "is "))
        yield from (
            Link(mover, wording, each, "set" if single else None if origins else "change") for each in goals
        )


def _any_place(nouns: Iterable[Noun]) -> bool:
    things = (each.thing for each in nouns if each.thing)
    return any(each.type == "location" or is_a_place(each.name) for each in things)


def _as_team(place: Noun, person: Noun) -> Noun:
    if (
        _is_a_person(person)
        and place.thing
        and place.thing.name.lower() in lexicon.TEAM_NAMES
        and not place.determiner
    ):
        return Noun(thing_named(f"{place.thing.name.lower()} team"), firm=True)
    return place


def _way_of_being(lemma: str, mover: Noun, place: Noun) -> str | None:
    """What it means to have moved to or from this kind of thing, if its kind is plain."""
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


def _belonging(subject: Noun, group: Noun, leaves: bool) -> Iterator[Link]:
    if not group.thing or not group.firm:
        return
    if predicates.is_team(group.thing) or (group.role and group.thing.type == "organization"):
        wordings = ["member_of"]
    elif group.thing.type == "project":
        wordings = ["works_on"]
    else:  # A bare name may be a company, a project or a town, and whichever it was has ended.
        wordings = ["works_at", "works_on", "member_of", "lives_in"] if leaves else ["works_at"]
    yield from (Link(subject, wording, group, "deny" if leaves else None) for wording in wordings)
