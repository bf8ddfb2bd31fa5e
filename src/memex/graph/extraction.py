"""Turns passages into mentions and claims.

A job reads each passage by the rules. If there is an LLM, a second job gives it what the rules missed.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from memex.domain import categories, times
from memex.domain.errors import ProviderError
from memex.domain.hooks import is_agent
from memex.domain.names import (
    AGENT,
    ENTITY_TYPES,
    GIVEN_GRAPH,
    LINKS_TO,
    LLM_JOB_KIND,
    RULES_JOB_KIND,
    Actor,
    entity_address,
    new_id,
)
from memex.domain.records import Progress
from memex.domain.untrusted import object_in, objects_in, text_in
from memex.graph import edits, llm
from memex.graph.derivation import follow_types, rederive
from memex.graph.resolution import Resolver
from memex.language import decisions, entity_names, parser, predicates, recognizers
from memex.language.phrases import thing_named
from memex.language.predicates import USER, Assertion, Findings, Thing
from memex.models.chat import ChatModel
from memex.models.kb_models import KbModels
from memex.storage import filters, properties
from memex.storage.curation import reviews
from memex.storage.database import Database, Transaction
from memex.storage.graph import claims, entities
from memex.storage.graph.claims import ClaimRow
from memex.storage.operations import jobs
from memex.storage.records import passages
from memex.storage.records.passages import ExtractionInput
from memex.text.markdown import read_markup
from memex.text.patterns import without_colours
from memex.text.secrets import REDACTED, redact, without_private_spans
from memex.text.words import composed

_ATTACHMENT = re.compile(
    r"(?i)\.(?:png|jpe?g|gif|svg|webp|avif|bmp|pdf|mp[34]|m4a|wav|ogg|webm|mov|canvas|base)$"
)


def links_in(title: str, passage: str) -> list[Assertion]:
    """Return a `links_to` assertion for each link in a note, even to a missing note, as Obsidian does."""
    targets = (link.target.rpartition("/")[2] for link in read_markup(passage).links)
    names = (re.sub(r"(?i)\.md$", "", target) for target in targets if not _ATTACHMENT.search(target))
    return [
        Assertion(Thing(title), "links_to", Thing(name))
        for name in dict.fromkeys(names)
        if entity_names.could_be_a_name(title) and entity_names.could_be_a_name(name)
    ]


_REDACTED_NAME = re.compile(r"(?<![A-Z])REDACTED\b")
_STATING_KINDS = ("episode", "fact", "feedback")
_USER_ROLES, _PROGRAM_ROLES = (USER.name, "human"), ("system", "tool")


def is_from_an_agents_work(passage: ExtractionInput) -> bool:
    """True for a turn of a conversation with an agent, and for what hooks keep of its tool calls."""
    if passage.kind != "message" or passage.category == categories.CHAT:
        return passage.category in categories.TOOL_CALLS
    return is_agent(passage.speaker) or (passage.speaker or "").lower() in (*_USER_ROLES, *_PROGRAM_ROLES)


def by_rules(passage: ExtractionInput) -> Findings:
    """Return the names and assertions in a passage, without any model.

    Every passage gives names. Memories, facts and feedback give relations too, people's messages give dated
    events, notes give their links, and a conversation with an agent gives its clean statements.
    """
    found, passage = Findings(), passage._replace(text=_clean_text(passage.text))
    if is_from_an_agents_work(passage):
        return _read_agents_work(passage)
    speaker = (
        Thing(passage.speaker[: entity_names.MAX_NAME_LENGTH], "person", stated=True)
        if passage.speaker
        else None
    )
    if passage.kind in _STATING_KINDS:
        signalled, prose = recognizers.find_work_traces(statement_of(passage), passage.folder)
        found = parser.read_statements(prose, passage.at, as_change=_correction(passage) is not None)
        found.assertions += [*signalled.assertions, *_denials_of_mistakes(passage, found.assertions)]
        found.things += signalled.things
        found.assertions += recognizers.dated_events_in_sentences(
            found.uncovered, speaker or USER, passage.at
        )
    elif passage.kind == "message":
        found.assertions = recognizers.find_dated_events(passage.text, speaker or USER, passage.at)
    elif passage.kind == "note":
        found.assertions = links_in(PurePosixPath(passage.uri or "").stem, passage.text)  # As links name it.
    if passage.kind == "fact" and passage.ordinal == 1:
        _add_given_relations(found, passage)
    elif passage.ordinal == 1 and GIVEN_GRAPH in (passage.metadata or ""):
        _add_imported_graph(found, passage)
    if passage.ordinal == 1 and passage.title and entity_names.could_be_a_name(passage.title):
        found.things.append(Thing(passage.title))
    if speaker:
        found.things.append(speaker)
    found.things += recognizers.find_mentions(
        passage.text, code=passage.kind == "code", known=_names_in(found)
    )
    return found


def _read_agents_work(passage: ExtractionInput) -> Findings:
    """Return the findings in a turn or a tool call. Its speaker is a role, which names nobody."""
    from memex.language import agent_turns  # Its patterns are slow to compile.

    lines = agent_turns.written_lines(passage.text, continued=passage.ordinal > 1)
    found = Findings()
    if passage.kind != "message":
        found = recognizers.find_work_traces(passage.text, passage.folder)[0]
    elif is_agent(passage.speaker):
        if passage.category in (None, categories.ANSWER, categories.SUMMARY):
            found.assertions += agent_turns.statements_in(lines, passage.section, by_user=False)
    elif _is_typed(passage) and passage.ordinal == 1:  # The rest of a long prompt was pasted.
        found.assertions = _typed_assertions(passage)
    if passage.ordinal == 1 and GIVEN_GRAPH in (passage.metadata or ""):
        _add_imported_graph(found, passage)
    found.things += agent_turns.names_in(lines)
    found.written = "\n".join(line.text for line in lines)
    return found


def _is_typed(passage: ExtractionInput) -> bool:
    return (passage.speaker or "").lower() in _USER_ROLES and passage.category in (None, categories.REQUEST)


def _typed_assertions(passage: ExtractionInput) -> list[Assertion]:
    """Return the clean statements and dated events that the user typed, less those that a mined fact gives.

    Those must count once, and end when the fact does.
    """
    from memex.language import agent_turns

    typed = decisions.without_asking_tails(decisions.typed_part(passage.text))
    lines = agent_turns.written_lines(typed, continued=False)
    stated = list(agent_turns.statements_in(lines, "", by_user=True))
    for fact in (
        decisions.takeaways(passage.text, USER.name, passage.at) if stated and passage.category else ()
    ):
        stated = not_already_related(stated, parser.read_statements(fact.statement, passage.at).assertions)
    return stated + recognizers.find_dated_events(typed, USER, passage.at)


def mention_keys(passage: ExtractionInput, found: Findings) -> list[str]:
    """Return the keys by which a passage may mention a known entity."""
    text = _clean_text(passage.text) if found.written is None else found.written
    return [key for key, _, _ in entity_names.runs_in(text)]


def statement_of(passage: ExtractionInput) -> str:
    """Return the text that a passage asserts. For feedback that is the correction, not the mistake."""
    correction = _correction(passage)
    if correction is None:
        return _clean_text(passage.text)
    return _clean_text(correction) if passage.ordinal == 1 else ""


def not_already_related(assertions: Sequence[Assertion], known: Sequence[Assertion]) -> list[Assertion]:
    """Return the assertions between things that `known`, a better source, does not relate already."""
    related = set(map(_end_keys, known))
    return [assertion for assertion in assertions if _end_keys(assertion) not in related]


def _clean_text(text: str) -> str:
    """Remove private spans, and what copying from a terminal, a web page or macOS leaves in a text."""
    return composed(without_colours(without_private_spans(text, REDACTED))).replace("\xa0", " ")


def _correction(passage: ExtractionInput) -> str | None:
    correction = (
        json.loads(passage.metadata or "{}").get("correction") if passage.kind == "feedback" else None
    )
    return correction if isinstance(correction, str) else None


def _denials_of_mistakes(passage: ExtractionInput, corrections: Sequence[Assertion]) -> list[Assertion]:
    """Deny what feedback quotes, if the correction gives its subject and predicate another object."""
    if not (correction := _correction(passage)):
        return []
    corrected = {
        (entity_names.key_of(assertion.subject.name), assertion.predicate) for assertion in corrections
    }
    quoted = re.sub(
        r"(?i)^.{0,40}?\b(?:said|says|claimed|wrote|told me)(?: that)? ", "", passage.text.partition("\n")[0]
    )
    return [
        assertion._replace(mode="deny")
        for assertion in not_already_related(
            parser.read_statements(quoted.replace(correction, ""), passage.at).assertions, corrections
        )
        if (entity_names.key_of(assertion.subject.name), assertion.predicate) in corrected
    ]


def _add_given_relations(found: Findings, passage: ExtractionInput) -> None:
    """Add the relations and names that were given with a fact.

    The caller's wording wins, but the rules still supply types, and whether a change was stated.
    """
    by_pair = {_end_keys(assertion): assertion for assertion in found.assertions}
    typed = {
        entity_names.key_of(thing.name): thing
        for assertion in found.assertions
        for thing in (assertion.subject, assertion.object)
    }

    def thing(name: str) -> Thing:
        name = " ".join(name.split())[: entity_names.MAX_NAME_LENGTH]
        return typed.get(entity_names.key_of(name)) or thing_named(name)

    given = []
    for relation in json.loads(passage.relations or "[]"):
        said = predicates.make_assertion(
            thing(relation["subject"]), relation["predicate"], thing(relation["object"]), extractor="caller"
        )
        by_the_rules = by_pair.get(_end_keys(said))
        if (
            by_the_rules and by_the_rules.mode == "deny"
        ):  # The caller's wording may be the denial itself, as in "left".
            continue
        changes = by_the_rules.turn > 0 if by_the_rules else parser.announces_change(passage.text)
        said = said._replace(mode="change") if changes and said.mode == "add" else said
        given.append(said._replace(turn=int(changes)))
    if given:
        found.assertions, found.uncovered = given + not_already_related(found.assertions, given), []
    found.things += map(thing, json.loads(passage.about or "[]"))


def _add_imported_graph(found: Findings, passage: ExtractionInput) -> None:
    """Add the entities and relations that a source had in another memory.

    They all held there at once, so none ends another, even where Memex expects a single value.
    """
    graph = object_in(object_in(passage.metadata).get(GIVEN_GRAPH))
    types = {text_in(row, "name"): text_in(row, "type").lower() for row in objects_in(graph.get("entities"))}

    def thing(name: str) -> Thing:
        kind = types.get(name, "")
        named = thing_named(" ".join(name.split()), kind.replace("_", " "))._replace(description=None)
        return named._replace(type=kind, stated=True) if kind in ENTITY_TYPES else named

    listed = (
        [text_in(row, part) for part in ("subject", "predicate", "object")]
        for row in objects_in(graph.get("relations"))
    )
    given = [
        predicates.make_assertion(thing(subject), predicate, thing(target), "add", extractor="caller")
        for subject, predicate, target in listed
        if subject.strip() and target.strip()
    ]
    if any(assertion.predicate != LINKS_TO for assertion in given):  # The text only spells that relation out.
        found.assertions, found.uncovered = [], []
    found.assertions += given
    found.things += map(thing, filter(str.strip, types))


def _without_redacted_names(found: Findings) -> Findings:
    """Leave out each thing whose name is a removed secret, and what is said of it. It may lack a bracket."""

    def is_named(thing: Thing) -> bool:
        return thing.type == "event" or not _REDACTED_NAME.search(thing.name)

    assertions = [said for said in found.assertions if is_named(said.subject) and is_named(said.object)]
    return replace(found, assertions=assertions, things=list(filter(is_named, found.things)))


def things_in(found: Findings) -> list[Thing]:
    """Return all that the findings name, the ends of their assertions first."""
    return [*(end for said in found.assertions for end in (said.subject, said.object)), *found.things]


def _end_keys(said: Assertion) -> frozenset[str]:
    return frozenset((entity_names.key_of(said.subject.name), entity_names.key_of(said.object.name)))


def _names_in(found: Findings) -> list[str]:
    return [thing.name for thing in things_in(found) if thing.type != "event" and not thing.description]


RULES_JOB, LLM_JOB = RULES_JOB_KIND, LLM_JOB_KIND
PASSAGES_PER_JOB = 256
# The rules read this many passages quickly enough for a caller to wait.
QUICK_PASSAGES = PASSAGES_PER_JOB
_COUNTS = ("entities_created", "entities_updated", "relations_created", "relations_strengthened")
MAX_EXCERPT_LENGTH = 400
# "Moved last week" corrects what was noted yesterday; "moved in 2019" does not.
MAX_CORRECTION_AGE = 45 * times.DAY


class Observation(NamedTuple):
    """One time that a passage was stated: which time it is, and when, if not at the passage's own time."""

    number: int = 1
    at: int | None = None


class _StoredFindings(NamedTuple):
    """Counts of what changed, and the pairs of entities that may be one."""

    counts: Counter[str]
    doubtful: list[tuple[str, str]]


def enqueue(
    tx: Transaction,
    keys: Sequence[int],
    source: str,
    with_llm: bool,
    observations: Sequence[Observation] = (),
) -> list[str]:
    """Queue the extraction of these passages, and return the jobs' ids.

    `observations` has one for each key, or is empty if all are stated for the first time.
    """
    parts = (slice(start, start + PASSAGES_PER_JOB) for start in range(0, len(keys), PASSAGES_PER_JOB))
    details = {"llm": with_llm, "source": source}
    return [
        jobs.enqueue(
            tx, RULES_JOB, source, {"keys": list(keys[part]), "occasions": observations[part], **details}
        )
        for part in parts
    ]


def enqueue_sweep(tx: Transaction, entity_ids: Collection[str], source: str, after: Sequence[str]) -> str:
    """Queue the deletion of these entities, unless the jobs `after` find them mentioned again."""
    payload = {"keys": [], "occasions": [], "llm": False, "unmentioned": sorted(entity_ids)}
    return jobs.enqueue(tx, RULES_JOB, source, payload, after)


def run_rules_job(db: Database, payload: dict[str, Any], _progress: Progress) -> dict[str, Any]:
    """Run an extraction job: store what the rules find in its passages.

    It queues a job for each passage that the LLM should read too, and returns their ids under `followed_by`.
    """
    observations = [Observation(*pair) for pair in payload["occasions"]] or repeat(Observation())
    with db.read() as tx:
        stating = passages.for_extraction(tx, payload["keys"])
    findings = {passage.key: by_rules(passage) for passage in stating}
    runs = {passage.key: mention_keys(passage, findings[passage.key]) for passage in stating}
    stated = [
        (key, observation)
        for key, observation in zip(payload["keys"], observations, strict=False)
        if key in findings
    ]
    with db.write() as tx:
        counts, doubtful = _store_findings(tx, stated, findings, runs)
        edits.drop_unmentioned(tx, payload.get("unmentioned", ()))
        result: dict[str, Any] = {name: counts[name] for name in _COUNTS}
        if len({passage.owner_id for passage in stating}) == 1 and stating[0].kind != "fact":
            result["episode_id"] = stating[0].owner_id
        follow_ups: list[dict[str, Any]] = []
        if payload["llm"] and "llm" in properties.get_all(tx):
            follow_ups = [{"key": key, "occasion": when} for key, when in stated if findings[key].uncovered]
            follow_ups += [{"pair": pair} for pair in doubtful]
        earlier = result if len(stating) == 1 else {}
        followed_by = [
            jobs.enqueue(tx, LLM_JOB, payload["source"], follow_up | {"earlier": earlier})
            for follow_up in follow_ups
        ]
    return result | ({"followed_by": followed_by} if followed_by else {})


def run_llm_job(
    db: Database, models: KbModels, payload: dict[str, Any], _progress: Progress
) -> dict[str, Any]:
    """Run an LLM job: read one passage, or judge whether two entities are one.

    The counts that it returns include those of the rules' job before it.
    """
    with db.read() as tx:
        name = properties.get_all(tx).get("llm")
    if not name:
        raise ProviderError("this knowledge base no longer has an LLM", permanent=True)
    model, counts = models.chat(name), Counter[str]()
    doubtful = [payload["pair"]] if "pair" in payload else []
    if "key" in payload:
        counts, doubtful = _extract_with_llm(db, model, payload["key"], Observation(*payload["occasion"]))
    for pair in doubtful:
        _merge_if_llm_agrees(db, model, pair)
    earlier: dict[str, Any] = payload["earlier"]
    return earlier | {name: earlier.get(name, 0) + counts[name] for name in _COUNTS}


def _extract_with_llm(db: Database, model: ChatModel, key: int, observation: Observation) -> _StoredFindings:
    """Store the relations that the model finds in a passage beyond those of the rules."""
    with db.read() as tx:
        done = (key, observation.number) in claims.already_extracted(tx, [key], by_llm=True)
        stating = [] if done else passages.for_extraction(tx, [key])
    findings = {}
    for passage in stating:
        known = by_rules(passage)
        found = llm.extract(model, redact(statement_of(passage)), list(map(redact, known.uncovered)))
        findings[key] = Findings(
            assertions=not_already_related(found, known.assertions), uncovered=known.uncovered
        )
    with db.write() as tx:
        return _store_findings(tx, [(key, observation) for key in findings], findings, None)


def _merge_if_llm_agrees(db: Database, model: ChatModel, pair: Sequence[str]) -> None:
    """Merge two entities if the model says that they are one. Otherwise they stay listed for review."""
    with db.read() as tx:
        shown = {
            row.name: redact(entry.text[:MAX_EXCERPT_LENGTH])
            for row in entities.by_id(tx, pair).values()
            for found in entities.mentioning(tx, row.id, filters.EVERYTHING, 1)
            for entry in passages.entries(tx, [found["key"]])
        }
    if len(shown) == 2 and llm.are_the_same(model, shown):
        with db.write() as tx:
            rows = entities.by_id(tx, pair)
            if reviews.is_waiting(tx, *map(entity_address, pair)) and not any(
                row.merged_into for row in rows.values()
            ):
                edits.merge(tx, rows[pair[0]], rows[pair[1]], Actor("llm", AGENT))


def _store_findings(
    tx: Transaction,
    stated: Sequence[tuple[int, Observation]],
    findings: dict[int, Findings],
    runs: dict[int, list[str]] | None,
) -> _StoredFindings:
    """Resolve the names in the findings, store mentions and claims, and update the relations.

    `runs` has, for each passage, the keys by which it may mention a known entity. It is None for an LLM's
    findings.
    """
    done = claims.already_extracted(tx, findings, by_llm=runs is None)
    observations = defaultdict(list)
    for key, observation in stated:
        if (key, observation.number) not in done:
            observations[key].append(observation)
    # Read again under the lock: a passage may have been forgotten, ended or promoted meanwhile.
    stating = passages.for_extraction(tx, list(observations))
    findings = {key: _without_redacted_names(found) for key, found in findings.items()}
    things = {key: things_in(found) for key, found in findings.items()}
    keys = [entity_names.key_of(thing.name) for named in things.values() for thing in named]
    resolver = Resolver(tx, [*keys, *(key for run_keys in (runs or {}).values() for key in run_keys)])
    mentions: dict[tuple[str, int], str | None] = {}
    rows: list[ClaimRow] = []
    for passage in stating:
        named = {thing: resolver.resolve(thing) for thing in things[passage.key]}
        ids = {thing: row.id for thing, row in named.items()}
        for thing, entity_id in ids.items():
            mentions[entity_id, passage.key] = mentions.get((entity_id, passage.key)) or thing.description
        found = findings[passage.key]
        said = [assertion.for_object_type(named[assertion.object].type) for assertion in found.assertions]
        distinct = {
            (ids[assertion.subject], assertion.predicate, ids[assertion.object], assertion.mode): assertion
            for assertion in said
        }
        complete = not found.uncovered and not is_from_an_agents_work(passage)
        rows += [
            _claim_row(passage, assertion, (subject, target), observation, complete)
            for observation in observations[passage.key]
            for (subject, _, target, _), assertion in distinct.items()
            if subject != target
        ]
    for passage in stating if runs else ():
        for row in filter(None, map(resolver.known, (runs or {})[passage.key])):
            if row.name != USER.name:
                mentions.setdefault((row.id, passage.key), None)
    resolver.save()
    for owner_id in {passage.owner_id for passage in stating if (passage.number or 1) > 1}:
        _keep_first_dates(tx, owner_id, [row for row in rows if row.owner_id == owner_id])
    doubtful = resolver.merge_close_spellings(
        dict.fromkeys(end for row in rows for end in (row.holder_id, row.value_id))
    )
    for newer, older in doubtful:
        reviews.ask(tx, reviews.MERGE, entity_address(newer), entity_address(older))
    entities.add_mentions(tx, mentions)
    follow_types(tx, resolver.retyped)
    claims.add(tx, rows)
    counts = rederive(tx, claims.with_id(tx, [row.id for row in rows])) if rows else Counter()
    counts.update(entities_created=len(resolver.created), entities_updated=len(resolver.updated))
    return _StoredFindings(counts, doubtful)


def _keep_first_dates(tx: Transaction, owner_id: str, rows: list[ClaimRow]) -> None:
    """Give the claims that a new revision only carries over their original dates.

    Otherwise an edit elsewhere in the text would revive a relation that has ended.
    """
    named = entities.by_id(tx, {end for row in rows for end in (row.holder_id, row.value_id)})
    earlier = {
        (claim.holder_id, claim.predicate, claim.value_id, claim.mode, claim.until): claim
        for claim in reversed(claims.of_passages(tx, passages.keys_of_owner(tx, owner_id)))
    }
    for row in rows:
        holder, value = named[row.holder_id].canonical_id, named[row.value_id].canonical_id
        if row.observation == 1 and (same := earlier.get((holder, row.predicate, value, row.mode, row.at))):
            row.at, row.turn = same.at, same.turn


def _claim_row(
    passage: ExtractionInput, said: Assertion, ends: tuple[str, str], observation: Observation, complete: bool
) -> ClaimRow:
    of_object = predicates.traits(said.predicate).of_object
    told = passage.at if observation.at is None else observation.at
    at = told if said.at is None else said.at
    holder, value = reversed(ends) if of_object else ends
    return ClaimRow(
        id=new_id(),
        owner_id=passage.owner_id,
        key=passage.key,
        observation=observation.number,
        extractor=said.extractor,
        holder_id=holder,
        slot=predicates.slot_of(said),
        value_id=value,
        family="" if of_object else entity_names.family_of(said.object.name),
        predicate=said.predicate,
        mode=said.mode,
        complete=complete,
        at=at,
        turn=times.instant(told if told - at <= MAX_CORRECTION_AGE else at) + said.turn,
        until=passage.stated_end,
        trust=passage.trust,
        folder=passage.folder,
    )
