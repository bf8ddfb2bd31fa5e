"""Writes facts: remembers a new one, counts a repeat, and ends what it supersedes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from memex.domain import categories, limits, times
from memex.domain.errors import InvalidInputError
from memex.domain.names import (
    AGENT,
    Actor,
    are_nested,
    check_folder,
    check_origin,
    choose,
    digest,
    fact_address,
    is_in_a_project,
    new_id,
)
from memex.graph import edits, resolution
from memex.graph.extraction import Observation
from memex.graph.timeline import FIRST_WEIGHT
from memex.ingest.cutting import cut_fact
from memex.ingest.drafts import folder_for
from memex.ingest.lifecycle import supersede, unarchive
from memex.ingest.writer import WriteBatch
from memex.language import decisions
from memex.storage import scopes, verdicts
from memex.storage.database import Database, Transaction
from memex.storage.graph import claims, entities
from memex.storage.graph.entities import EntityRow
from memex.storage.graph.relations import RelationRow
from memex.storage.operations import audit
from memex.storage.records import facts, lookup, passages
from memex.storage.records.facts import Evidence, FactRow
from memex.storage.records.lookup import Owner
from memex.text.dates import parse_time
from memex.text.secrets import REDACTED, names_a_secret, redact_json

_RELATION_PARTS = ("subject", "predicate", "object")


@dataclass(frozen=True, kw_only=True)
class Statement:
    """A fact that has been checked and is ready to write."""

    text: str
    folder: str
    about: tuple[str, ...]
    relations: list[dict[str, str]]
    valid_from: int | None
    valid_to: int | None
    origin: str | None
    category: str | None = None


class Recorded(NamedTuple):
    """The outcome of `remember`. `superseded` is the address of what ended, `conflict` of what did not."""

    fact: FactRow
    unchanged: bool
    superseded: str | None
    conflict: str | None
    job_ids: list[str]


def make_statement(
    text: str,
    *,
    folder: str | None,
    about: object,
    relations: Sequence[Mapping[str, str]],
    valid_from: object,
    valid_to: object,
    origin: str | None,
    category: str | None = None,
) -> Statement:
    """Check a statement. Without a `category`, its wording decides."""
    start, end = parse_time("valid_from", valid_from), parse_time("valid_to", valid_to)
    if end == start:  # From a day to the same day is that whole day.
        end = parse_time("valid_to", valid_to, end_of_day=True)
    if start is not None and end is not None and times.instant(end) < times.instant(start):
        raise InvalidInputError(
            f"the fact ends ({times.local_time(end)}) before it begins ({times.local_time(start)});"
            " check the dates"
        )
    limits.check_count("the number of relations", len(relations), 0)
    if not all(isinstance(relation, Mapping) for relation in relations):
        raise InvalidInputError("each relation must be a mapping with subject, predicate and object")
    text = limits.check_text("the statement", text, limits.MEMORY_BYTES)
    return Statement(
        text=text,
        category=choose("category", category, categories.STATEMENTS)
        if category
        else decisions.category_of(text),
        folder=check_folder(folder),
        about=limits.check_labels("about", about),
        relations=[
            {
                part: limits.check_text(f"a relation's {part}", relation.get(part, ""), limits.LABEL_BYTES)
                for part in _RELATION_PARTS
            }
            for relation in relations
        ],
        valid_from=start,
        valid_to=end,
        origin=check_origin(origin),
    )


def _without_secrets(relation: dict[str, str]) -> dict[str, str]:
    """Redact a relation. The object of "has_password" or "the password is" goes, whatever it looks like."""
    name = relation["subject"] if relation["predicate"].lower() == "is" else relation["predicate"]
    cleaned: dict[str, str] = redact_json(relation)
    return cleaned | {"object": REDACTED} if names_a_secret(name) else cleaned


def remember(
    db: Database,
    statement: Statement,
    actor: Actor,
    supersedes: str | None,
    evidence: str | None,
    llm: bool = True,
    batch: WriteBatch | None = None,
) -> Recorded:
    """Store a statement as a fact, or count it as another observation of the same fact.

    `supersedes` is the address of what it ends, and `evidence` that of a source which it cites. With a
    `batch`, the caller queues the jobs, in a transaction that it holds around this call.
    """
    if actor.trust == AGENT:
        cleaned = {name: redact_json(getattr(statement, name)) for name in ("text", "about")}
        cleaned["relations"] = list(map(_without_secrets, statement.relations))
        statement = replace(statement, **cleaned)
    statement = replace(statement, folder=folder_for(actor, db.scope, statement.folder))
    rows = cut_fact(statement.text, statement.about)
    with db.write() as tx:
        relation = resolution.find_record(tx, supersedes) if supersedes else None
        older = (
            _live_owner(tx, supersedes, "superseded")
            if supersedes and not isinstance(relation, RelationRow)
            else None
        )
        if isinstance(relation, RelationRow):
            _require_same_scope(tx, statement, entities.by_id(tx, [relation.subject_id])[relation.subject_id])
            _require_same_project(statement, claims.of_relation(tx, relation.id, 1)[0].folder)
        elif older:
            _require_same_scope(tx, statement, older)
            _require_same_project(statement, older.folder)
        cited = _evidence(tx, statement, evidence) if evidence else None
        fact = _same_fact(tx, statement, older)
        unchanged, caller_queues = fact is not None, batch is not None
        batch = batch or WriteBatch()
        if fact and audit.has_first_try(tx, actor, fact_address(fact.id)):
            batch.add_repeat(keys := passages.keys_of_owner(tx, fact.id), Observation(fact.observations))
        elif fact:
            fact = _observe(tx, fact, statement, actor, stands_alone=cited is None)
            again_now = statement.valid_from is None and actor.trust >= fact.trust
            keys = passages.keys_of_owner(tx, fact.id)
            batch.add_repeat(keys, Observation(fact.observations, times.now() if again_now else None))
        else:
            fact = _create(tx, statement, actor, stands_alone=cited is None)
            batch.add_fact(fact.id, rows)
            keys = batch.store_passages(tx)
        job_ids = [] if caller_queues else batch.enqueue(tx, actor.channel, llm)
        if cited:
            facts.add_evidence(tx, fact.id, cited)
        if isinstance(relation, RelationRow):
            edits.end_relation(tx, relation, actor, fact.valid_from or fact.created_at, by=(fact.id, keys[0]))
            address, ended = fact_address(relation.id), actor.trust >= relation.trust
        elif older:
            address, ended = lookup.address_of(older), supersede(tx, older, fact, actor)
        else:
            return Recorded(fact, unchanged, None, None, job_ids)
        return Recorded(fact, unchanged, address if ended else None, None if ended else address, job_ids)


def _require_same_project(statement: Statement, folder: str) -> None:
    """Refuse to leave another project with neither its fact nor what replaced it."""
    if (
        is_in_a_project(folder)
        and is_in_a_project(statement.folder)
        and not are_nested(folder, statement.folder)
    ):
        raise InvalidInputError(
            f"what this supersedes belongs to another project; to replace it there, name the folder {folder}"
        )


def _require_same_scope(tx: Transaction, statement: Statement, named: Owner | EntityRow) -> None:
    if named.scope != scopes.of_folder(tx, statement.folder):
        raise InvalidInputError("a fact can supersede and cite only what is in its own scope")


def _live_owner(tx: Transaction, address: str, role: str) -> Owner:
    """Return the source or fact at an address, refusing a forgotten one."""
    owner = lookup.owner_at(tx, address)
    if owner.forgotten_at is not None:
        raise InvalidInputError(f"{address} was forgotten, so it cannot be {role}")
    return owner


def _evidence(tx: Transaction, statement: Statement, address: str) -> Evidence:
    _require_same_scope(tx, statement, _live_owner(tx, address, "evidence"))
    place = lookup.resolve(tx, address)
    if isinstance(place, FactRow):
        raise InvalidInputError("evidence must be a source, a revision or a passage, not another fact")
    return Evidence(place.source.id, place.revision.id, place.ordinal or facts.WHOLE_REVISION)


def _same_fact(tx: Transaction, statement: Statement, older: Owner | None) -> FactRow | None:
    """Return the fact that a statement only repeats. Repeating a superseded fact makes a new one."""
    now, alike = times.now(), facts.with_statement(tx, hash_of(statement.text), statement.folder)
    outdated = verdicts.outdated_facts(tx, [fact.id for fact in alike], now)
    for fact in alike:
        if fact.valid_to != statement.valid_to or (older and older.id in (fact.id, fact.superseded_by)):
            continue
        if statement.valid_from is not None:
            if statement.valid_from == fact.valid_from:
                return fact
        elif fact.ended_at is None and times.instant(fact.valid_from or 0) <= now and fact.id not in outdated:
            return fact
    return None


def hash_of(text: str) -> str:
    """Hash a statement, ignoring spacing and a final stop. Case counts, as in Mb and MB."""
    return digest(" ".join(text.split()).removesuffix("."))


def _create(tx: Transaction, statement: Statement, actor: Actor, stands_alone: bool) -> FactRow:
    now = times.now()
    is_over = statement.valid_to is not None and times.instant(statement.valid_to) <= now
    fact = FactRow(
        id=new_id(),
        statement=statement.text,
        statement_hash=hash_of(statement.text),
        folder=statement.folder,
        scope=scopes.of_folder(tx, statement.folder),
        trust=actor.trust,
        origin=statement.origin,
        category=statement.category,
        weight=FIRST_WEIGHT,
        valid_from=now if statement.valid_from is None and not is_over else statement.valid_from,
        valid_to=statement.valid_to,
        created_at=now,
        stands_alone=stands_alone,
        about=json.dumps(statement.about, ensure_ascii=False),
        relations=json.dumps(statement.relations, ensure_ascii=False),
    )
    facts.add(tx, fact)
    audit.record(tx, actor, "remember", fact_address(fact.id))
    return fact


def _observe(
    tx: Transaction, fact: FactRow, statement: Statement, actor: Actor, stands_alone: bool
) -> FactRow:
    """Count a repeat, and return the updated fact. An actor with less trust adds only weight."""
    changes: dict[str, Any] = {
        "weight": 1 - (1 - fact.weight) * (1 - FIRST_WEIGHT),
        "observations": fact.observations + 1,
        "used_at": times.now(),
        "trust": max(fact.trust, actor.trust),
    }
    if actor.trust >= fact.trust:
        changes["category"] = statement.category if stands_alone else fact.category or statement.category
        changes["stands_alone"] = fact.stands_alone or stands_alone
        for name in ("about", "relations"):
            known = json.loads(getattr(fact, name))
            known += [item for item in getattr(statement, name) if item not in known]
            changes[name] = json.dumps(known, ensure_ascii=False)
    facts.change(tx, fact.id, **changes)
    unarchive(tx, fact, actor)
    edits.follow_owner(tx, fact.id)
    audit.record(tx, actor, "observe", fact_address(fact.id))
    return replace(fact, **changes)
