"""What the rules, and the caller, say about one passage."""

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
    """All passages have mentions. Memories, facts and feedback have relations; messages, dated events."""
    found, passage = Findings(), passage._replace(text=_as_typed(passage.text))
    speaker = (
        Thing(passage.speaker[: naming.LONGEST_NAME], "person", stated=True) if passage.speaker else None
    )
    if passage.kind in _STATING_KINDS:
        signalled, prose = signals.read(statement_of(passage), passage.folder)
        found = statements.read(prose, passage.at, as_change=_correction(passage) is not None)
        found.assertions += [*signalled.assertions, *_mistakes(passage, found.assertions)]
        found.things += signalled.things
        found.assertions += events.dated(found.uncovered, speaker or USER, passage.at)
    elif passage.kind == "message":
        found.assertions = events.dated_in(passage.text, speaker or USER, passage.at)
    elif passage.kind == "note":
        found.assertions = linking.links_in(passage.title or "", passage.text)
    if passage.kind == "fact" and passage.ordinal == 1:
        _add_what_the_caller_said(found, passage)
    titled = passage.ordinal == 1 and passage.title and naming.could_be_a_name(passage.title)
    found.things += [Thing(passage.title)] if passage.title and titled else []
    found.things += [speaker] if speaker else []
    found.things += mentions.read(passage.text, code=passage.kind == "code", known=_names_in(found))
    return found


def statement_of(passage: Stating) -> str:
    """Feedback asserts its correction, not the mistake that it quotes."""
    correction = _correction(passage)
    if correction is None:
        return _as_typed(passage.text)
    return _as_typed(correction) if passage.ordinal == 1 else ""


def beyond(assertions: Sequence[Assertion], known: Sequence[Assertion]) -> list[Assertion]:
    """Those between things that a better source has not already related."""
    related = set(map(_pair, known))
    return [each for each in assertions if _pair(each) not in related]


def _as_typed(text: str) -> str:
    """Without private spans, and what copying from a terminal, a web page or macOS leaves in it."""
    return composed(without_colours(without_private_spans(text, REDACTED))).replace("\xa0", " ")


def _correction(passage: Stating) -> str | None:
    correction = (
        json.loads(passage.metadata or "{}").get("correction") if passage.kind == "feedback" else None
    )
    return correction if isinstance(correction, str) else None


def _mistakes(passage: Stating, corrections: Sequence[Assertion]) -> list[Assertion]:
    """What feedback quotes ends if its correction gives the same subject and predicate another object."""
    if not (correction := _correction(passage)):
        return []
    corrected = {(naming.key_of(each.subject.name), each.predicate) for each in corrections}
    quoted = re.sub(
        r"(?i)^.{0,40}?\b(?:said|says|claimed|wrote|told me)(?: that)? ", "", passage.text.partition("\n")[0]
    )
    return [
        each._replace(mode="deny")
        for each in beyond(
            statements.read(quoted.replace(correction, ""), passage.at).assertions, corrections
        )
        if (naming.key_of(each.subject.name), each.predicate) in corrected
    ]


def _add_what_the_caller_said(found: Findings, passage: Stating) -> None:
    """The caller's wording wins, but the rules still know types and whether a change was stated."""
    by_pair = {_pair(each): each for each in found.assertions}
    typed = {
        naming.key_of(thing.name): thing for each in found.assertions for thing in (each.subject, each.object)
    }

    def thing(name: str) -> Thing:
        name = " ".join(name.split())[: naming.LONGEST_NAME]
        return typed.get(naming.key_of(name)) or thing_named(name)

    given = []
    for relation in json.loads(passage.relations or "[]"):
        said = predicates.assertion(
            thing(relation["subject"]), relation["predicate"], thing(relation["object"]), extractor="caller"
        )
        twin = by_pair.get(_pair(said))
        if twin and twin.mode == "deny":  # The caller's wording may be the denial itself, as in "left".
            continue
        changes = twin.turn > 0 if twin else statements.announces_change(passage.text)
        said = said._replace(mode="change") if changes and said.mode == "add" else said
        given.append(said._replace(turn=int(changes)))
    if given:
        found.assertions, found.uncovered = given + beyond(found.assertions, given), []
    found.things += map(thing, json.loads(passage.about or "[]"))


def _pair(said: Assertion) -> frozenset[str]:
    return frozenset((naming.key_of(said.subject.name), naming.key_of(said.object.name)))


def _names_in(found: Findings) -> list[str]:
    ends = (end for each in found.assertions for end in (each.subject, each.object))
    return [thing.name for thing in (*found.things, *ends) if thing.type != "event" and not thing.description]
