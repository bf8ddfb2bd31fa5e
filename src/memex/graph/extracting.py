"""The jobs that turn passages into mentions and claims: first by rules, then by the LLM if there is one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

from memex.domain import times
from memex.domain.errors import ProviderError
from memex.domain.names import entity_address, new_id
from memex.domain.records import Progress
from memex.domain.vocabulary import AGENT, Actor
from memex.graph import editing, llm, naming, predicates, reading
from memex.graph.assertions import USER, Assertion, Findings
from memex.graph.deriving import follow_types, rederive
from memex.graph.resolving import Resolver
from memex.models.chat import ChatModel
from memex.models.kb_models import KbModels
from memex.storage import claims, entities, filters, jobs, passages, properties, reviews
from memex.storage.claims import ClaimRow
from memex.storage.database import Database, Transaction
from memex.storage.passages import Stating
from memex.text.secrets import redact

BY_RULES, BY_LLM = "extract", "extract-llm"
PASSAGES_PER_JOB = 256
# The rules read this many passages quickly enough for a caller to wait.
QUICK_PASSAGES = PASSAGES_PER_JOB
_COUNTS = ("entities_created", "entities_updated", "relations_created", "relations_strengthened")
MAX_EXCERPT_LENGTH = 400
# "Moved last week" corrects what was noted yesterday; "moved in 2019" does not.
MAX_CORRECTION_AGE = 45 * times.DAY


class Occasion(NamedTuple):
    """One time that a passage was stated: which time it is, and when, if not at the passage's own time."""

    number: int = 1
    at: int | None = None


class _StoredFindings(NamedTuple):
    """Counts of what changed, and the pairs of entities that may be one."""

    counts: Counter[str]
    doubtful: list[tuple[str, str]]


def enqueue(
    tx: Transaction, keys: Sequence[int], source: str, with_llm: bool, observations: Sequence[Occasion] = ()
) -> list[str]:
    """Queue the extraction of these passages, and return the jobs' ids.

    `observations` has one for each key, or is empty if all are stated for the first time.
    """
    parts = (slice(start, start + PASSAGES_PER_JOB) for start in range(0, len(keys), PASSAGES_PER_JOB))
    details = {"llm": with_llm, "source": source}
    return [
        jobs.enqueue(
            tx, BY_RULES, source, {"keys": list(keys[part]), "occasions": observations[part], **details}
        )
        for part in parts
    ]


def by_rules(db: Database, payload: dict[str, Any], _progress: Progress) -> dict[str, Any]:
    """Run an extraction job: store what the rules find in its passages.

    It queues a job for each passage that the LLM should read too, and returns their ids under `followed_by`.
    """
    observations = [Occasion(*pair) for pair in payload["occasions"]] or repeat(Occasion())
    with db.read() as tx:
        stating = passages.stating(tx, payload["keys"])
    findings = {passage.key: reading.by_rules(passage) for passage in stating}
    runs = {passage.key: [key for key, _, _ in naming.runs_in(passage.text)] for passage in stating}
    stated = [
        (key, observation)
        for key, observation in zip(payload["keys"], observations, strict=False)
        if key in findings
    ]
    with db.write() as tx:
        counts, doubtful = _store_findings(tx, stated, findings, runs)
        result: dict[str, Any] = {name: counts[name] for name in _COUNTS}
        if len({passage.owner_id for passage in stating}) == 1 and stating[0].kind != "fact":
            result["episode_id"] = stating[0].owner_id
        follow_ups: list[dict[str, Any]] = []
        if payload["llm"] and "llm" in properties.get_all(tx):
            follow_ups = [{"key": key, "occasion": when} for key, when in stated if findings[key].uncovered]
            follow_ups += [{"pair": pair} for pair in doubtful]
        earlier = result if len(stating) == 1 else {}
        followed_by = [
            jobs.enqueue(tx, BY_LLM, payload["source"], follow_up | {"earlier": earlier})
            for follow_up in follow_ups
        ]
    return result | ({"followed_by": followed_by} if followed_by else {})


def by_llm(db: Database, models: KbModels, payload: dict[str, Any], _progress: Progress) -> dict[str, Any]:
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
        counts, doubtful = _extract_with_llm(db, model, payload["key"], Occasion(*payload["occasion"]))
    for pair in doubtful:
        _merge_if_llm_agrees(db, model, pair)
    earlier: dict[str, Any] = payload["earlier"]
    return earlier | {name: earlier.get(name, 0) + counts[name] for name in _COUNTS}


def _extract_with_llm(db: Database, model: ChatModel, key: int, observation: Occasion) -> _StoredFindings:
    """Store the relations that the model finds in a passage beyond those of the rules."""
    with db.read() as tx:
        done = (key, observation.number) in claims.already_extracted(tx, [key], by_llm=True)
        stating = [] if done else passages.stating(tx, [key])
    findings = {}
    for passage in stating:
        known = reading.by_rules(passage)
        found = llm.extract(model, redact(reading.statement_of(passage)), list(map(redact, known.uncovered)))
        findings[key] = Findings(
            assertions=reading.beyond(found, known.assertions), uncovered=known.uncovered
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
                editing.merge(tx, rows[pair[0]], rows[pair[1]], Actor("llm", AGENT))


def _store_findings(
    tx: Transaction,
    stated: Sequence[tuple[int, Occasion]],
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
    stating = passages.stating(tx, list(observations))
    things = {
        key: [
            *(end for assertion in found.assertions for end in (assertion.subject, assertion.object)),
            *found.things,
        ]
        for key, found in findings.items()
    }
    keys = [naming.key_of(thing.name) for named in things.values() for thing in named]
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
        rows += [
            _claim_row(passage, assertion, (subject, target), observation, complete=not found.uncovered)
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
    passage: Stating, said: Assertion, ends: tuple[str, str], observation: Occasion, complete: bool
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
        family="" if of_object else naming.family_of(said.object.name),
        predicate=said.predicate,
        mode=said.mode,
        complete=complete,
        at=at,
        turn=(told if told - at <= MAX_CORRECTION_AGE else at) + said.turn,
        until=passage.stated_end,
        trust=passage.trust,
        folder=passage.folder,
    )
