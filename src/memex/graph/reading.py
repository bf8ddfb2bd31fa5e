"""Collects what the rules, and the caller, say about one passage."""

import json
import re
from collections.abc import Sequence

from memex.graph import linking, naming, predicates
from memex.graph.assertions import USER, Assertion, Findings, Thing
from memex.graph.rules import events, mentions, signals, statements
from memex.graph.rules.nouns import thing_named
from memex.storage.passages import Stating
from memex.text.patterns import without_colours
from memex.text.private_spans import without_private_spans
from memex.text.secrets import REDACTED
from memex.text.words import composed

_STATING_KINDS = ("episode", "fact", "feedback")


def by_rules(passage: Stating) -> Findings:
    """Return the names and assertions in a passage, without any model.

    Every passage gives names. Memories, facts and feedback give relations too, messages give dated events,
    and notes give their links.
    """
    found, passage = Findings(), passage._replace(text=_clean_text(passage.text))
    speaker = (
        Thing(passage.speaker[: naming.LONGEST_NAME], "person", stated=True) if passage.speaker else None
    )
    if passage.kind in _STATING_KINDS:
        signalled, prose = signals.read(statement_of(passage), passage.folder)
        found = statements.read(prose, passage.at, as_change=_correction(passage) is not None)
        found.assertions += [*signalled.assertions, *_denials_of_mistakes(passage, found.assertions)]
        found.things += signalled.things
        found.assertions += events.dated(found.uncovered, speaker or USER, passage.at)
    elif passage.kind == "message":
        found.assertions = events.dated_in(passage.text, speaker or USER, passage.at)
    elif passage.kind == "note":
        found.assertions = linking.links_in(passage.title or "", passage.text)
    if passage.kind == "fact" and passage.ordinal == 1:
        _add_given_relations(found, passage)
    if passage.ordinal == 1 and passage.title and naming.could_be_a_name(passage.title):
        found.things.append(Thing(passage.title))
    if speaker:
        found.things.append(speaker)
    found.things += mentions.read(passage.text, code=passage.kind == "code", known=_names_in(found))
    return found


def statement_of(passage: Stating) -> str:
    """Return the text that a passage asserts. For feedback that is the correction, not the mistake."""
    correction = _correction(passage)
    if correction is None:
        return _clean_text(passage.text)
    return _clean_text(correction) if passage.ordinal == 1 else ""


def beyond(assertions: Sequence[Assertion], known: Sequence[Assertion]) -> list[Assertion]:
    """Return the assertions between things that `known`, a better source, does not relate already."""
    related = set(map(_end_keys, known))
    return [assertion for assertion in assertions if _end_keys(assertion) not in related]


def _clean_text(text: str) -> str:
    """Remove private spans, and what copying from a terminal, a web page or macOS leaves in a text."""
    return composed(without_colours(without_private_spans(text, REDACTED))).replace("\xa0", " ")


def _correction(passage: Stating) -> str | None:
    correction = (
        json.loads(passage.metadata or "{}").get("correction") if passage.kind == "feedback" else None
    )
    return correction if isinstance(correction, str) else None


def _denials_of_mistakes(passage: Stating, corrections: Sequence[Assertion]) -> list[Assertion]:
    """Deny what feedback quotes, if the correction gives its subject and predicate another object."""
    if not (correction := _correction(passage)):
        return []
    corrected = {(naming.key_of(assertion.subject.name), assertion.predicate) for assertion in corrections}
    quoted = re.sub(
        r"(?i)^.{0,40}?\b(?:said|says|claimed|wrote|told me)(?: that)? ", "", passage.text.partition("\n")[0]
    )
    return [
        assertion._replace(mode="deny")
        for assertion in beyond(
            statements.read(quoted.replace(correction, ""), passage.at).assertions, corrections
        )
        if (naming.key_of(assertion.subject.name), assertion.predicate) in corrected
    ]


def _add_given_relations(found: Findings, passage: Stating) -> None:
    """Add the relations and names that were given with a fact.

    The caller's wording wins, but the rules still supply types, and whether a change was stated.
    """
    by_pair = {_end_keys(assertion): assertion for assertion in found.assertions}
    typed = {
        naming.key_of(thing.name): thing
        for assertion in found.assertions
        for thing in (assertion.subject, assertion.object)
    }

    def thing(name: str) -> Thing:
        name = " ".join(name.split())[: naming.LONGEST_NAME]
        return typed.get(naming.key_of(name)) or thing_named(name)

    given = []
    for relation in json.loads(passage.relations or "[]"):
        said = predicates.assertion(
            thing(relation["subject"]), relation["predicate"], thing(relation["object"]), extractor="caller"
        )
        by_the_rules = by_pair.get(_end_keys(said))
        if (
            by_the_rules and by_the_rules.mode == "deny"
        ):  # The caller's wording may be the denial itself, as in "left".
            continue
        changes = by_the_rules.turn > 0 if by_the_rules else statements.announces_change(passage.text)
        said = said._replace(mode="change") if changes and said.mode == "add" else said
        given.append(said._replace(turn=int(changes)))
    if given:
        found.assertions, found.uncovered = given + beyond(found.assertions, given), []
    found.things += map(thing, json.loads(passage.about or "[]"))


def _end_keys(said: Assertion) -> frozenset[str]:
    return frozenset((naming.key_of(said.subject.name), naming.key_of(said.object.name)))


def _names_in(found: Findings) -> list[str]:
    ends = (end for assertion in found.assertions for end in (assertion.subject, assertion.object))
    return [thing.name for thing in (*found.things, *ends) if thing.type != "event" and not thing.description]
