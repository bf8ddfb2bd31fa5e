"""Reads the memories that other programs keep as rows or JSON: claude-mem, mem0 and the MCP memory server.

Every reader of another memory gives a `Store` of `Memory` records. A field that is missing, or of another
type, counts as empty, since these formats change from version to version.
"""

import io
import json
import pickle
import pickletools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta, timezone
from itertools import chain
from typing import Any

from memex.domain import categories, limits
from memex.domain.errors import InvalidInputError, one_line
from memex.domain.names import GIVEN_GRAPH, digest
from memex.domain.untrusted import Object, object_in, objects_in, storable, text_in
from memex.editors.events import USER, parse_timestamp
from memex.editors.prompts import split_prompt
from memex.storage.sqlite.foreign import ForeignDatabase
from memex.text.echoes import without_echoes
from memex.text.secrets import REDACTED, names_a_secret, redact

CLAUDE_MEM, MEM0, MCP_MEMORY = "claude-mem", "mem0", "mcp-memory"


@dataclass(frozen=True, kw_only=True)
class Memory:
    """One record of another memory. Its `uri` is the same each time that it is read.

    It belongs to the project at `directory`, or else to the one called `project`, or else to the global
    `folder`. A prompt has no uri, and is known by its words in its `conversation`.
    """

    text: str
    uri: str = ""
    kind: str = "episode"
    at: int | None = None
    expires_at: int | None = None
    title: str | None = None
    category: str | None = None
    tags: Sequence[str] = ()
    metadata: Object = field(default_factory=dict)
    directory: str = ""
    project: str = ""
    folder: str = ""
    conversation: str = ""


@dataclass(frozen=True)
class Store:
    """What one product's files hold. `skipped` says what was left out, and why."""

    product: str
    memories: list[Memory]
    skipped: list[str] = field(default_factory=list)


def uri_of_text(product: str, text: str) -> str:
    """Return a uri for a record without an id. Secrets go first, or the hash would let one be guessed."""
    return f"{product}:{digest(redact(text))}"


def graph_of(types: Mapping[str, str], relations: Iterable[Sequence[str]] = ()) -> Object:
    """Return the metadata that puts entities, with their types, and relations into the graph."""
    entities = [{"name": name, "type": kind} for name, kind in types.items()]
    listed = [dict(zip(("subject", "predicate", "object"), parts, strict=True)) for parts in relations]
    return {GIVEN_GRAPH: {"entities": entities, "relations": listed}}


def relation_memory(
    product: str, subject: str, predicate: str, target: str, types: Mapping[str, str], remark: str = ""
) -> Memory:
    """Return a relation as a sentence. The object of "has_password" goes, whatever it looks like."""
    target = REDACTED if names_a_secret(subject if predicate.lower() == "is" else predicate) else target
    text = " ".join(filter(None, (subject, predicate.replace("_", " "), target, remark)))
    ends = {name: types.get(name, "") for name in (subject, target) if name != REDACTED}
    graph = graph_of(ends, [(subject, predicate, target)] if target != REDACTED else [])
    return Memory(text=text, uri=uri_of_text(product, text), metadata=graph)


def product_of(record: object) -> str | None:
    """Return the product that a file comes from if this is its first JSON value, or None for any other."""
    if not isinstance(record, dict) or any(str(key).strip().lower() == "text" for key in record):
        return None
    has_entities = isinstance(record.get("entities"), list) and isinstance(record.get("relations"), list)
    if (
        record.get("type") in ("entity", "relation")
        or record.keys() & {"entityType", "relationType"}
        or has_entities
    ):
        return MCP_MEMORY
    if isinstance(record.get("observations"), list) and record.keys() & {
        "exportedAt",
        "summaries",
        "prompts",
    }:
        return CLAUDE_MEM
    rows = record.get("results", record.get("memories", [record]))
    is_mem0 = record.get("results") == [] or any(
        row.keys() & {"memory", "new_memory"} for row in objects_in(rows)
    )
    return MEM0 if is_mem0 else None


def read_json(product: str, located: Iterable[tuple[str, Any]]) -> Store:
    """Read a product's JSON values, each given with its place for messages."""
    if product == MCP_MEMORY:
        return _read_mcp_memory(located)
    values = []
    for place, value in located:
        if product_of(value) != product:
            raise InvalidInputError(f"{place}: this is no record of {product}, unlike the first")
        values.append(value)

    def listed(name: str) -> list[Object]:
        return [row for value in values for row in objects_in(value.get(name))]

    if product == CLAUDE_MEM:
        return _read_claude_mem(*map(listed, ("sessions", "observations", "summaries", "prompts")))
    return _read_mem0([*values, *listed("results"), *listed("memories")], listed("relations"))


def read_database(db: ForeignDatabase) -> Store | None:
    """Read claude-mem's database, or mem0's history or vector store. Return None for any other."""
    if "project" in db.columns("observations") and db.columns("sdk_sessions"):
        tables = ("sdk_sessions", "observations", "session_summaries", "user_prompts")
        return _read_claude_mem(*map(db.rows, tables))
    if "new_memory" in db.columns("history"):
        return _read_mem0(db.rows("history"))
    if "point" in db.columns("points"):
        return _read_mem0(_payload_of(row.get("point", b"")) for row in db.rows("points", blobs=("point",)))
    return None


def _texts(value: Any) -> list[str]:
    """Return the texts of a list, which may itself be written as JSON, or of a single text."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    listed = value if isinstance(value, list) else [value]
    return [text for item in listed if isinstance(item, str) and (text := storable(item).strip())]


def _time_of(row: Object, *names: str) -> int | None:
    """Return the first of these fields that holds a time."""
    given = (row[name] for name in names if isinstance(row.get(name), str | int | float | date))
    return next((moment for moment in map(parse_timestamp, given) if moment is not None), None)


def _id_of(row: Object, name: str = "id") -> str:
    return storable(str(row[name]))[:200] if isinstance(row.get(name), str | int) else ""


# The first of each are the names since version 8.
_EDITOR_SESSION = ("content_session_id", "claude_session_id")
_OWN_SESSION = ("memory_session_id", "sdk_session_id")
_SUMMARY_PARTS = ("request", "investigated", "learned", "completed", "next_steps", "notes")
MAX_FILES, MAX_TITLE_LENGTH = 50, 200


def _read_claude_mem(
    sessions: Iterable[Object],
    observations: Iterable[Object],
    summaries: Iterable[Object],
    prompts: Iterable[Object],
) -> Store:
    """Observations and summaries become documents, and prompts become the user's turns."""
    by_id = {
        name: session
        for session in sessions
        for name in (text_in(session, *_EDITOR_SESSION), text_in(session, *_OWN_SESSION))
        if name
    }

    def placed(row: Object, text: str) -> Memory:
        session = by_id.get(text_in(row, *_OWN_SESSION, *_EDITOR_SESSION), {})
        return Memory(
            text=text,
            at=_time_of(row, "created_at_epoch", "created_at"),
            # In a worktree, it is `repository/worktree`.
            project=text_in(session | row, "merged_into_project", "project").partition("/")[0].strip(),
            conversation=text_in(session | row, *_EDITOR_SESSION)[:200],
        )

    def document(row: Object, sort: str, title: str, parts: Iterable[str]) -> Memory:
        memory = placed(row, "\n\n".join(dict.fromkeys(filter(None, map(str.strip, parts)))))
        files = {
            name: _texts(row.get(name))[:MAX_FILES]
            for name in ("files_read", "files_modified", "files_edited")
        }
        # Ids start again in a new database, so the time is part of the uri.
        known_by = f"{_id_of(row) or digest(redact(memory.text))}-{memory.at}"
        return replace(
            memory,
            uri=f"{CLAUDE_MEM}:{sort}/{known_by}",
            kind="doc",
            title=" ".join(redact(title).split())[:MAX_TITLE_LENGTH] or None,
            category=categories.DECISION if row.get("type") == "decision" else None,
            tags=[text_in(row, "type") or sort, *_texts(row.get("concepts"))],
            metadata={name: paths for name, paths in files.items() if paths},
        )

    memories, sensitive = [], 0
    for row in observations:
        if row.get("type") == "sensitive":
            sensitive += 1
            continue
        title, facts = text_in(row, "title"), "\n".join(f"- {fact}" for fact in _texts(row.get("facts")))
        parts = [title, *(text_in(row, name) for name in ("subtitle", "narrative", "text")), facts]
        memories.append(document(row, "observation", title, parts))
    for row in summaries:
        parts = [
            f"{name.replace('_', ' ').capitalize()}: {text}"
            for name in _SUMMARY_PARTS
            if (text := text_in(row, name).strip())
        ]
        memories.append(document(row, "summary", text_in(row, "request"), parts))
    for row in prompts:
        pieces = split_prompt(text_in(row, "prompt_text"))
        typed = (
            without_echoes(piece.text).strip()
            for piece in pieces
            if piece.speaker == USER and not piece.category
        )
        memories += [
            replace(placed(row, text), kind="message", category=categories.REQUEST) for text in typed
        ]
    skipped = [f"observations that {CLAUDE_MEM} marked as sensitive: {sensitive:,}"] if sensitive else []
    return Store(CLAUDE_MEM, [memory for memory in memories if memory.text], skipped)


# Fields that have a place of their own in a record, or that only mem0's search needs.
_MEM0_OWN_FIELDS = frozenset(
    {"id", "memory_id", "memory", "data", "old_memory", "new_memory", "event", "is_deleted", "metadata"}
    | {"hash", "score", "text_lemmatized", "created_at", "updated_at", "categories", "expiration_date"}
)


def _read_mem0(rows: Iterable[Object], relations: Iterable[Object] = ()) -> Store:
    """Read memories, or the history of their changes, whose earlier texts become earlier revisions."""
    by_uri: dict[str, list[Memory]] = {}
    for row in rows:
        text = text_in(row, "memory", "data", "new_memory").strip()
        own_id = _id_of(row, "memory_id") or _id_of(row)
        uri = f"{MEM0}:{own_id}" if own_id else uri_of_text(MEM0, f"{_id_of(row, 'user_id')} {text}")
        if row.get("event") == "DELETE" or row.get("is_deleted") in (True, "1"):
            by_uri.pop(uri, None)
        elif text and "linked_memory_ids" not in row:  # Those rows are mem0's index of names.
            by_uri.setdefault(uri, []).append(_mem0_memory(row, text, uri))
    memories = [
        memory for texts in by_uri.values() for memory in sorted(texts, key=lambda text: text.at or 0)
    ]
    for row in relations:
        parts = text_in(row, "source"), text_in(row, "relationship"), text_in(row, "target", "destination")
        if all(map(str.strip, parts)):
            memories.append(replace(relation_memory(MEM0, *parts, {}), folder=MEM0))
    return Store(MEM0, memories)


def _mem0_memory(row: Object, text: str, uri: str) -> Memory:
    fields = object_in(row.get("metadata")) | row
    metadata: Object = {}
    for name, value in fields.items():
        if isinstance(name, str) and name not in _MEM0_OWN_FIELDS and value is not None:
            with suppress(InvalidInputError):  # A field that is not plain JSON must not cost the memory.
                metadata |= limits.check_metadata(
                    {name: value.isoformat() if isinstance(value, date) else value}
                )
    owner = _id_of(row, "user_id") or _id_of(row, "agent_id")
    return Memory(
        text=text,
        uri=uri,
        at=_time_of(row, "updated_at", "created_at"),
        expires_at=_time_of(row, "expiration_date"),
        tags=_texts(row.get("categories")),
        metadata=metadata,
        project=text_in(fields, "project").strip(),
        folder=f"{MEM0}/{as_segment(owner)}",
    )


def as_segment(name: str) -> str:
    """Return a name as one segment of a folder."""
    return name.replace("/", "-").strip(". \t\n")[:200]


def joined_mem0(stores: Sequence[Store], *, only_first: bool = False) -> Store:
    """Join mem0's history, which has the earlier texts, with the vector stores after it, which have the rest.

    With `only_first`, they add no memories of their own.
    """
    texts: dict[str, list[Memory]] = {}
    for memory in stores[0].memories:
        texts.setdefault(memory.uri, []).append(memory)
    for full in chain.from_iterable(store.memories for store in stores[1:]):
        if full.uri in texts or not only_first:
            known = [replace(full, text=memory.text, at=memory.at) for memory in texts.get(full.uri, ())]
            is_in_history = any(memory.text == full.text for memory in known)
            texts[full.uri] = known if is_in_history else [*known, full]
    return Store(MEM0, list(chain.from_iterable(texts.values())))


class _Inert:
    """Stands in for a class that a pickle names. It only keeps the state that it is given."""

    state: Any = None

    def __init__(self, *_arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.state = state


class _PointUnpickler(pickle.Unpickler):
    """Builds plain values and dates, and nothing else: a pickle could otherwise run any code."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] in ("qdrant_client", "uuid"):
            return _Inert
        dates = {kind.__name__: kind for kind in (date, datetime, timedelta, timezone)}
        if module == "datetime" and name in dates:
            return dates[name]
        raise pickle.UnpicklingError(f"it would call {module[:80]}.{name[:80]}")


MAX_PICKLED_TUPLES = 200


def _payload_of(pickled: Any) -> Object:
    """Return the payload and id of a point, which Qdrant's local mode stores as a pickle."""
    try:
        limits.check_size("it", len(pickled), limits.DOCUMENT_BYTES)
        # The unpickler believes any size or place that it is told, and hashes nested tuples by recursion.
        tuples = 0
        for opcode, argument, _ in pickletools.genops(pickled):
            tuples += "TUPLE" in opcode.name
            if tuples > MAX_PICKLED_TUPLES or (
                opcode.name.endswith("PUT") and (argument or 0) > len(pickled)
            ):
                raise pickle.UnpicklingError("it is not shaped like a point")
        point = _PointUnpickler(io.BytesIO(pickled)).load().state["__dict__"]
        point_id = point["id"]
        if isinstance(point_id, _Inert):
            from uuid import UUID

            point_id = str(UUID(int=point_id.state["int"]))
        return {**(point.get("payload") or {}), "id": point_id}
    except Exception as error:  # A damaged pickle raises nearly anything.
        raise InvalidInputError(f"a record is damaged or unsafe to read: {one_line(error)}") from None


def _read_mcp_memory(located: Iterable[tuple[str, Any]]) -> Store:
    """Each observation and each relation becomes a memory that names its entities."""
    entities: list[tuple[str, str, list[str]]] = []
    relations: list[tuple[str, str, str]] = []
    for place, value in located:
        line = object_in(value)
        # What the tool read_graph returns has both lists in one object.
        for row in (
            [line]
            if "entities" not in line
            else objects_in(line["entities"]) + objects_in(line.get("relations"))
        ):
            name, subject, predicate, target = (
                " ".join(text_in(row, key).split()) for key in ("name", "from", "relationType", "to")
            )
            if name:
                entities.append((name, text_in(row, "entityType").strip(), _texts(row.get("observations"))))
            elif subject and target:
                relations.append((subject, predicate or "relates to", target))
            else:
                raise InvalidInputError(f"{place}: this is neither an entity with a name nor a relation")
    types = {name: kind for name, kind, _ in entities}
    related = {name for subject, _, target in relations for name in (subject, target)}
    memories = []
    for name, kind, observations in entities:
        # With its entity's name, "Lives in Oslo" stands alone, and is not taken for news about someone else.
        texts = [f"{name}: {observation}" for observation in observations]
        if not texts and name not in related:
            texts = [f"{name} ({kind.replace('_', ' ')})" if kind else name]
        graph = graph_of({name: kind})
        memories += [Memory(text=text, uri=uri_of_text(MCP_MEMORY, text), metadata=graph) for text in texts]
    memories += [relation_memory(MCP_MEMORY, *relation, types) for relation in relations]
    return Store(MCP_MEMORY, memories)
