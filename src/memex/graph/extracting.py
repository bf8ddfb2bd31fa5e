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
QUICK_PASSAGES = _PASSAGES_A_JOB = 256
_COUNTS = ("entities_created", "entities_updated", "relations_created", "relations_strengthened")
_EXCERPT = 400
# "Moved last week" corrects what was noted yesterday; "moved in 2019" does not.
_RECENT = 45 * times.DAY


class Occasion(NamedTuple):
    """Which observation of the passages this is, and when it was made if not at their own time."""

    number: int = 1
    at: int | None = None


class _Recorded(NamedTuple):
    counts: Counter[str]
    doubtful: list[tuple[str, str]]


def enqueue(
    tx: Transaction, keys: Sequence[int], source: str, with_llm: bool, occasions: Sequence[Occasion] = ()
) -> list[str]:
    """`occasions` has one for each key, unless all are being stated for the first time."""
    parts = (slice(start, start + _PASSAGES_A_JOB) for start in range(0, len(keys), _PASSAGES_A_JOB))
    details = {"llm": with_llm, "source": source}
    return [
        jobs.enqueue(
            tx, BY_RULES, source, {"keys": list(keys[part]), "occasions": occasions[part], **details}
        )
        for part in parts
    ]


def by_rules(db: Database, payload: dict[str, Any], _progress: Progress) -> dict[str, Any]:
    """Queues a job for each passage that the LLM should read too, and names them under `followed_by`."""
    occasions = [Occasion(*each) for each in payload["occasions"]] or repeat(Occasion())
    with db.read() as tx:
        stating = passages.stating(tx, payload["keys"])
    findings = {passage.key: reading.by_rules(passage) for passage in stating}
    runs = {passage.key: [key for key, _, _ in naming.runs_in(passage.text)] for passage in stating}
    stated = [
        (key, occasion) for key, occasion in zip(payload["keys"], occasions, strict=False) if key in findings
    ]
    with db.write() as tx:
        counts, doubtful = _record(tx, stated, findings, runs)
        result: dict[str, Any] = {name: counts[name] for name in _COUNTS}
        if len({passage.owner_id for passage in stating}) == 1 and stating[0].kind != "fact":
            result["episode_id"] = stating[0].owner_id
        follow_ups: list[dict[str, Any]] = []
        if payload["llm"] and "llm" in properties.get_all(tx):
            follow_ups = [{"key": key, "occasion": when} for key, when in stated if findings[key].uncovered]
            follow_ups += [{"pair": pair} for pair in doubtful]
        earlier = result if len(stating) == 1 else {}
        followed_by = [
            jobs.enqueue(tx, BY_LLM, payload["source"], each | {"earlier": earlier}) for each in follow_ups
        ]
    return result | ({"followed_by": followed_by} if followed_by else {})


def by_llm(db: Database, models: KbModels, payload: dict[str, Any], _progress: Progress) -> dict[str, Any]:
    """Reads one passage, or judges one doubtful pair. The result includes what the rules did before."""
    with db.read() as tx:
        name = properties.get_all(tx).get("llm")
    if not name:
        raise ProviderError("this knowledge base no longer has an LLM", permanent=True)
    model, counts = models.chat(name), Counter[str]()
    doubtful = [payload["pair"]] if "pair" in payload else []
    if "key" in payload:
        counts, doubtful = _read_with(db, model, payload["key"], Occasion(*payload["occasion"]))
    for pair in doubtful:
        _judge_with(db, model, pair)
    earlier: dict[str, Any] = payload["earlier"]
    return earlier | {name: earlier.get(name, 0) + counts[name] for name in _COUNTS}


def _read_with(db: Database, model: ChatModel, key: int, occasion: Occasion) -> _Recorded:
    with db.read() as tx:
        done = (key, occasion.number) in claims.already_extracted(tx, [key], by_llm=True)
        stating = [] if done else passages.stating(tx, [key])
    findings = {}
    for passage in stating:
        known = reading.by_rules(passage)
        found = llm.extract(model, redact(reading.statement_of(passage)), list(map(redact, known.uncovered)))
        findings[key] = Findings(
            assertions=reading.beyond(found, known.assertions), uncovered=known.uncovered
        )
    with db.write() as tx:
        return _record(tx, [(key, occasion) for key in findings], findings, None)


def _judge_with(db: Database, model: ChatModel, pair: Sequence[str]) -> None:
    """A pair that the model rejects, or fails on, stays on the review list."""
    with db.read() as tx:
        shown = {
            row.name: redact(entry.text[:_EXCERPT])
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


def _record(
    tx: Transaction,
    stated: Sequence[tuple[int, Occasion]],
    findings: dict[int, Findings],
    runs: dict[int, list[str]] | None,
) -> _Recorded:
    """`runs` are the keys by which each passage may mention a known entity; None for an LLM's findings."""
    done = claims.already_extracted(tx, findings, by_llm=runs is None)
    occasions = defaultdict(list)
    for key, occasion in stated:
        if (key, occasion.number) not in done:
            occasions[key].append(occasion)
    # Read again under the lock: a passage may have been forgotten, ended or promoted meanwhile.
    stating = passages.stating(tx, list(occasions))
    things = {
        key: [*(end for each in found.assertions for end in (each.subject, each.object)), *found.things]
        for key, found in findings.items()
    }
    keys = [naming.key_of(thing.name) for named in things.values() for thing in named]
    resolver = Resolver(tx, [*keys, *(key for each in (runs or {}).values() for key in each)])
    mentions: dict[tuple[str, int], str | None] = {}
    rows: list[ClaimRow] = []
    for passage in stating:
        named = {thing: resolver.resolve(thing) for thing in things[passage.key]}
        ids = {thing: row.id for thing, row in named.items()}
        for thing, entity_id in ids.items():
            mentions[entity_id, passage.key] = mentions.get((entity_id, passage.key)) or thing.description
        found = findings[passage.key]
        said = [each.about_a(named[each.object].type) for each in found.assertions]
        distinct = {(ids[each.subject], each.predicate, ids[each.object], each.mode): each for each in said}
        rows += [
            _claim(passage, each, (subject, target), occasion, complete=not found.uncovered)
            for occasion in occasions[passage.key]
            for (subject, _, target, _), each in distinct.items()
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
    return _Recorded(counts, doubtful)


def _keep_first_dates(tx: Transaction, owner_id: str, rows: list[ClaimRow]) -> None:
    """What a revision merely carries over was not said anew, so an edit elsewhere cannot revive it."""
    named = entities.by_id(tx, {end for row in rows for end in (row.holder_id, row.value_id)})
    earlier = {
        (each.holder_id, each.predicate, each.value_id, each.mode, each.until): each
        for each in reversed(claims.of_passages(tx, passages.keys_of_owner(tx, owner_id)))
    }
    for row in rows:
        holder, value = named[row.holder_id].canonical_id, named[row.value_id].canonical_id
        if row.observation == 1 and (same := earlier.get((holder, row.predicate, value, row.mode, row.at))):
            row.at, row.turn = same.at, same.turn


def _claim(
    passage: Stating, said: Assertion, ends: tuple[str, str], occasion: Occasion, complete: bool
) -> ClaimRow:
    of_object = predicates.traits(said.predicate).of_object
    told = passage.at if occasion.at is None else occasion.at
    at = told if said.at is None else said.at
    holder, value = reversed(ends) if of_object else ends
    return ClaimRow(
        id=new_id(),
        owner_id=passage.owner_id,
        key=passage.key,
        observation=occasion.number,
        extractor=said.extractor,
        holder_id=holder,
        slot=predicates.slot_of(said),
        value_id=value,
        family="" if of_object else naming.family_of(said.object.name),
        predicate=said.predicate,
        mode=said.mode,
        complete=complete,
        at=at,
        turn=(told if told - at <= _RECENT else at) + said.turn,
        until=passage.stated_end,
        trust=passage.trust,
        folder=passage.folder,
    )
