"""Assertions, which are what an extractor finds in a text, and the predicates that they use.

Each predicate has one normal form, and a slot that says which of its values can hold together.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from memex.language.lexicon import GIVEN_NAMES, TEAM_NAMES
from memex.storage.graph.claims import Mode
from memex.text.terms import WORD_RUN, split_camel_case


class Thing(NamedTuple):
    """A name in a text. `stated` is true if the text gives its type, and false if the verb suggested it."""

    name: str
    type: str = "concept"
    stated: bool = False
    description: str | None = None


USER = Thing("user", "person", stated=True)


class Assertion(NamedTuple):
    """A relation that a text states or denies.

    `at` is when it became true, if the text says. Within one text, a higher `turn` overrules a lower.
    `if_a_person` is the predicate to use instead if the object turns out to be a person.
    """

    subject: Thing
    predicate: str
    object: Thing
    mode: Mode = "add"
    at: int | None = None
    extractor: str = "rules"
    turn: int = 0
    if_a_person: str | None = None

    def for_object_type(self, object_type: str) -> "Assertion":
        """Return the assertion with the predicate that fits an object of this type."""
        return (
            self._replace(predicate=self.if_a_person)
            if self.if_a_person and object_type == "person"
            else self
        )


@dataclass
class Findings:
    """All that was found in a text. `uncovered` has the sentences that no assertion captures in full.

    `written` is the text without its code and output, if only that part can mention a known entity.
    """

    things: list[Thing] = field(default_factory=list)
    assertions: list[Assertion] = field(default_factory=list)
    uncovered: list[str] = field(default_factory=list)
    written: str | None = None


class Predicate(NamedTuple):
    """What is known of a predicate: its other wordings, its usual types, and how its values compete.

    A `single` predicate has one value at a time. Values compete in a slot, which belongs to the subject
    unless `of_object` is set: a service has one owner, but an owner many services. Predicates that share a
    `slot` end together: "dropped MySQL" ends `stores_in` as well as `uses`.
    """

    wordings: str = ""
    subject_type: str = "concept"
    object_type: str = "concept"
    single: bool = False
    slot: str = ""
    of_object: bool = False
    # Another version of the same thing replaces it: Node 20 for Node 18.
    versioned: bool = False


KNOWN = {
    "works_on": Predicate(
        "contributes_to assigned_to hacks_on focuses_on involved_in staffed_on", "person", "project"
    ),
    "works_at": Predicate(
        "works_for employed_by employed_at employee_of", "person", "organization", single=True
    ),
    "works_with": Predicate("collaborates_with pairs_with partners_with", "person", "person"),
    "member_of": Predicate("on_team in_team is_on", "person", "organization"),
    "reports_to": Predicate("reports_into answers_to has_manager has_boss", "person", "person", single=True),
    "manages": Predicate("supervises oversees", "person", of_object=True),
    "leads": Predicate("heads heads_up in_charge_of", "person", "project", single=True, of_object=True),
    "owns": Predicate("responsible_for takes_over", object_type="project", single=True, of_object=True),
    "maintains": Predicate("looks_after takes_care_of", "person", "project", of_object=True),
    "created": Predicate(
        "creates writes builds authors authored wrote built designs develops invents", of_object=True
    ),
    "lives_in": Predicate("resides_in", "person", "location", single=True, slot="place"),
    "based_in": Predicate("headquartered_in based_out_of", object_type="location", single=True, slot="place"),
    "located_in": Predicate("situated_in located_at found_in lies_in", object_type="location", slot="place"),
    "married_to": Predicate("", "person", "person", single=True),
    "uses": Predicate(
        "utilizes utilises leverages adopts built_on built_with built_using powered_by backed_by"
        " based_on made_with",
        "project",
        "tool",
        slot="tools",
        versioned=True,
    ),
    "depends_on": Predicate(
        "requires needs relies_on depends_upon dependent_on", "project", "tool", slot="tools", versioned=True
    ),
    "runs_on": Predicate(
        "runs_in runs_inside hosted_on hosted_in hosted_at deployed_on deployed_to deployed_in"
        " deploys_to deploys_on"
        " lives_on",
        "project",
        "tool",
        slot="tools",
        versioned=True,
    ),
    "written_in": Predicate("implemented_in coded_in built_in developed_in", "project", "tool", slot="tools"),
    "stores_in": Predicate(
        "persists_in persists_to saves_to saves_in keeps_in stored_in", "project", "tool", slot="tools"
    ),
    "connects_to": Predicate(
        "talks_to connects_with communicates_with connected_to speaks_to", "project", "tool", slot="tools"
    ),
    "calls": Predicate("invokes calls_into hits", "project", "project"),
    "listens_on": Predicate("listens_at binds_to exposed_on", "project"),
    "part_of": Predicate("belongs_to"),
    "replaces": Predicate("supersedes"),
    "prefers": Predicate("favors favours", "person"),
    "decided": Predicate("", "person"),
}
_WORDINGS = {wording: name for name, known in KNOWN.items() for wording in (name, *known.wordings.split())}
# Wordings that name the object first.
_INVERSES = {
    wording: name
    for name, wordings in {
        "owns": "owned_by has_owner",
        "leads": "led_by headed_by has_lead has_tech_lead has_team_lead has_technical_lead",
        "maintains": "maintained_by has_maintainer",
        "created": "created_by written_by authored_by has_author has_creator",
        "manages": "managed_by",
        "uses": "used_by powers backs",
        "depends_on": "required_by",
        "calls": "called_by",
        "runs_on": "hosts",
        "works_at": "employs",
        "member_of": "has_member",
        "replaces": "replaced_by",
    }.items()
    for wording in wordings.split()
}
_UNKNOWN = Predicate()
MAX_PREDICATE_LENGTH = 60


def traits(predicate: str) -> Predicate:
    """Return what is known of a predicate, or the defaults for an unknown one."""
    return KNOWN.get(predicate, _UNKNOWN)


def wordings_of(predicate: str) -> str:
    """Return all the ways to say a predicate, as one text."""
    return " ".join([predicate, traits(predicate).wordings]).replace("_", " ")


def slot_of(said: Assertion) -> str:
    """Return the slot in which an assertion competes with others.

    A guild or a committee does not compete with a team. Managing a person shares the slot of `reports_to`.
    """
    if said.predicate == "member_of" and said.object.stated and not is_team(said.object):
        return "groups"
    if said.predicate == "manages" and not (is_team(said.object) or said.object.name.lower() in TEAM_NAMES):
        return "reports_to"
    return traits(said.predicate).slot or said.predicate


@lru_cache(maxsize=4096)
def normal_form(wording: str) -> tuple[str, bool]:
    """Return the predicate's usual name in snake case, and whether subject and object change places."""
    words = re.findall(WORD_RUN, split_camel_case(wording).lower())
    snake = "_".join(words)[:MAX_PREDICATE_LENGTH] or "related_to"
    bare = re.sub(r"^(?:is|are|was|were)_(?:an?_|the_)?(?=.)", "", snake)
    for form in (snake, bare, re.sub(r"^([a-z]+?)(?:ing)?(?=_|$)", r"\1s", bare)):
        if form in _WORDINGS or form in _INVERSES:
            return _WORDINGS.get(form) or _INVERSES[form], form in _INVERSES
    return snake, False


def make_assertion(
    subject: Thing,
    wording: str,
    target: Thing,
    mode: Mode | None = None,
    at: int | None = None,
    extractor: str = "rules",
) -> Assertion:
    """Build an assertion in normal form, with types guessed from the predicate.

    Without a `mode` it is a plain statement.
    """
    predicate, inverted = normal_form(wording)
    if inverted:
        subject, target = target, subject
    if predicate in ("runs_on", "uses") and re.fullmatch(r"(?i)port \d+", target.name):
        predicate = "listens_on"
    # "Works for" may name a company or a boss, and a new boss does not end an employment.
    if_a_person = "reports_to" if re.fullmatch(r"(?i)work(?:s|ing)?[ _]?for", wording) else None
    if if_a_person and (target.type == "person" if target.stated else looks_like_a_person(target.name)):
        predicate = if_a_person
    known = traits(predicate)
    single = known.single or (predicate == "member_of" and is_team(target))
    if mode is None or (mode == "change" and single):
        mode = "set" if single else "add"
    subject, target = (
        _with_guessed_type(subject, known.subject_type),
        _with_guessed_type(target, known.object_type),
    )
    return Assertion(subject, predicate, target, mode, at, extractor, if_a_person=if_a_person)


def is_team(thing: Thing) -> bool:
    return not {"team", "squad"}.isdisjoint(thing.name.lower().split())


def looks_like_a_person(name: str) -> bool:
    first, *rest = name.lower().split() or [""]
    return len(rest) <= 1 and (first in GIVEN_NAMES or first.rstrip(".") in ("dr", "mr", "mrs", "ms", "prof"))


def _with_guessed_type(thing: Thing, guessed: str) -> Thing:
    return thing._replace(type=guessed) if thing.type == "concept" and not thing.stated else thing
