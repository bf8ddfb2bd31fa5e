"""What the panes show: the inspector's details, and the middle pane's lists.

These read the knowledge base, so none runs on the screen's thread.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from memex.api.knowledge_base import KnowledgeBase
from memex.domain import limits
from memex.domain.records import Entity, Fact, Job, Source, compact_json
from memex.domain.results import Explanation, Hit, Question, Relation
from memex.frontends import wording
from memex.frontends.actions import ANSWERS, Step
from memex.frontends.tui.widgets import ACCENT, AMBER, FAINT, GREEN, RED, fields, line, plain, tint
from memex.frontends.wording import Bar, change_told, day, gone_told, standing

_MAX_TOKENS_SHOWN = 4000
_MAX_RELATIONS_SHOWN = 20


def describe_record(kb: KnowledgeBase, uri: str) -> Group:
    reading = kb.read(uri, max_tokens=_MAX_TOKENS_SHOWN)
    if isinstance(reading.provenance, Entity):
        return describe_entity(kb, reading.provenance)
    rest = f"For the rest: memex read {uri}" if reading.truncated else ""
    return _stack(
        plain(reading.title or "", "bold"),
        plain(reading.content.strip()),
        plain(rest, FAINT),
        plain(gone_told(reading.provenance), AMBER),
        _provenance(reading.provenance),
    )


def describe_hit(kb: KnowledgeBase, hit: Hit, bars: Sequence[Bar], explanation: Explanation | None) -> Group:
    """Show a hit, with a bar for each part of its score."""
    chart = Table.grid(padding=(0, 1), expand=True)
    chart.add_column(no_wrap=True)
    chart.add_column(ratio=1)
    for bar in bars:
        colour = tint(bar.role)
        drawn = ProgressBar(1, bar.length, style="#282d3b", complete_style=colour, finished_style=colour)
        chart.add_row(plain(bar.name), drawn, plain(f"{bar.amount:+.3f}", FAINT))
    ran = [channel for channel in explanation.channels if channel.ran] if explanation else []
    return _stack(
        plain(hit.title or "", "bold"),
        plain(hit.content.strip()),
        plain(change_told(hit.changed_by) if hit.changed_by else standing(hit), AMBER),
        plain(gone_told(hit), AMBER),
        _section(f"Why it scores {hit.score:.3f}", chart),
        _provenance(kb.describe(hit.uri)),
        _section(
            "Channels",
            fields(
                (channel.name, f"{channel.candidates} found in {channel.milliseconds:.1f} ms")
                for channel in ran
            ),
        ),
    )


def describe_entity(kb: KnowledgeBase, entity: Entity) -> Group:
    relations = kb.graph.relations(entity.id, history=True, limit=_MAX_RELATIONS_SHOWN)
    return _stack(
        Text.assemble(plain(entity.name, "bold"), (f"  {entity.type}", tint(entity.type))),
        plain(entity.summary),
        _section("Relations", *map(_relation_line, relations)),
        _mentions(kb, entity.uri),
        fields([("Aliases", ", ".join(entity.aliases)), ("Address", entity.uri)]),
    )


def _mentions(kb: KnowledgeBase, uri: str) -> RenderableType:
    passages = kb.graph.explore(uri, hops=0).passages
    rows = [
        (
            day(passage.at),
            line(passage.content).plain + (f" ({standing(passage)})" if standing(passage) else ""),
        )
        for passage in passages
    ]
    return _section("Mentions", fields(rows)) if rows else Text()


def describe_relation(kb: KnowledgeBase, relation: Relation) -> Group:
    evidence = [
        line(kb.read(uri, max_tokens=_MAX_TOKENS_SHOWN).content, length=400) for uri in relation.evidence
    ]
    return _stack(
        plain(relation.summary, "bold"),
        _section("Evidence", *evidence),
        _provenance(kb.describe(relation.uri)),
    )


def describe_question(kb: KnowledgeBase, question: Question) -> Group:
    sides = [
        Text.assemble((f"{day(side.at)} · {side.trust}  ", FAINT), plain(side.content.strip()))
        for side in question.records
    ]
    return _stack(
        Group(plain(question.reason, AMBER), *sides), _provenance(kb.describe(question.records[0].uri))
    )


def describe_job(_: KnowledgeBase, job: Job) -> Group:
    details = [
        ("Attempts", f"{job.attempts} of {job.max_attempts}"),
        ("From", job.source),
        ("Created", job.created_at),
        ("Started", job.started_at),
        ("Completed", job.completed_at),
        *((name.replace("_", " ").capitalize(), value) for name, value in (job.result or {}).items()),
        ("Id", job.id),
    ]
    heading = Text.assemble(plain(job.kind, "bold"), (f"  {wording.job_state(job)}", tint(job.status)))
    return _stack(heading, plain(job.error or "", RED), fields(details))


def describe_kb(kb: KnowledgeBase) -> Group:
    info, status, stats = kb.info(), kb.status(), kb.stats()
    counts = {
        "Sources": status.sources,
        **{f"  {kind}": number for kind, number in stats.sources_by_kind.items()},
        "Passages": stats.total_passages,
        "Facts": stats.total_facts,
        "Entities": stats.total_entities,
        "Relations": stats.total_relations,
        "Communities": stats.total_communities,
        "Forgotten": stats.total_forgotten,
    }
    state = [
        ("Model", f"{status.model} ({status.model_state})"),
        ("LLM", info.llm_config and f"{info.llm_config.provider}/{info.llm_config.model}"),
        ("Pending", f"{status.pending_vectors:,} vectors"),
        ("Jobs", ", ".join(f"{number:,} {name}" for name, number in wording.job_counts(status).items())),
        ("Size", limits.size_text(stats.db_size_bytes)),
        ("Last write", stats.last_ingestion),
    ]
    return _stack(
        plain(info.name, "bold"),
        plain(info.description or ""),
        _section("Holds", fields((name, f"{number:,}") for name, number in counts.items())),
        _section("State", fields(state)),
        plain(status.last_failure.error if status.last_failure else "", RED),
        plain(status.hint or "", AMBER),
    )


def _provenance(record: Source | Fact) -> RenderableType:
    """Show where a source or fact came from, and how it stands."""
    specific: list[tuple[str, object]]
    if isinstance(record, Fact):
        specific = [
            ("Valid from", record.valid_from),
            ("Valid to", record.valid_to),
            ("Ended as", record.ended_because),
            ("Weight", f"{record.weight:.2f}"),
            ("Conflicts", ", ".join(record.conflicts)),
        ]
    else:
        specific = [
            ("Kind", record.kind),
            ("Dated", record.at),
            (
                "Stale",
                ", ".join(
                    f"[{citation.number}] {citation.change}"
                    for citation in record.citations
                    if citation.change
                ),
            ),
            ("Speaker", record.speaker),
            ("Conversation", record.thread),
            ("Branch", record.branch),
            ("Commit", record.commit),
            ("Changed", ", ".join(record.files)),
            ("Source", record.source_uri),
            ("Revision", record.revision if record.revision > 1 else None),
            ("Tags", ", ".join(record.tags)),
            ("Metadata", compact_json(record.metadata) if record.metadata else None),
        ]
    common = [
        ("Category", record.category),
        ("Reminders", _mark(record)),
        ("Trust", record.trust),
        ("Folder", record.folder),
        ("Address", record.uri),
    ]
    return _section("Provenance", fields([*specific, *common]))


def _mark(record: Source | Fact) -> str:
    return "pinned" if record.pinned else "muted" if record.muted else ""


def _relation_line(relation: Relation) -> Text:
    if relation.ended_because:
        return Text.assemble(
            ("○ ", AMBER), line(relation.summary, FAINT), (f"  until {day(relation.invalid_at)}", FAINT)
        )
    return Text.assemble(("● ", GREEN), line(relation.summary), (f"  since {day(relation.valid_at)}", FAINT))


def _section(title: str, *parts: RenderableType) -> RenderableType:
    return Group(plain(title, f"bold {ACCENT}"), *parts) if parts else Text()


def _stack(*parts: RenderableType) -> Group:
    """Stack the parts that are not empty, with a blank line after each."""
    return Group(*(item for part in parts if part for item in (part, Text())))


PAGE_SIZE = 100
_FILTER = re.compile(r"(?<!\S)(conversation|speaker|file|branch|category):(?!//)(\S+)")
_MAX_HITS = 50


class Row(NamedTuple):
    """An item of a list. `uri` is the address to act on or explore; a job has none.

    A question has `answers`: the key, the words and the step of each.
    """

    name: str
    label: Text
    inspect: Callable[[KnowledgeBase], RenderableType]
    uri: str | None = None
    answers: tuple[tuple[str, str, Step], ...] = ()


class Page(NamedTuple):
    """One fetch of a list, with any remark to show above it."""

    rows: list[Row]
    remark: str = ""


class Listing(NamedTuple):
    """A list that the middle pane can show.

    `fetch` takes the offset, and `empty` is shown if it has no rows.
    """

    title: str
    fetch: Callable[[KnowledgeBase, int], Page]
    empty: str


def search_listing(query: str) -> Listing:
    """List the hits for a query, in which a word such as `branch:main` is a filter.

    Filters alone list the newest facts and sources that meet them.
    """
    filters: Any = dict(_FILTER.findall(query))
    words = _FILTER.sub("", query).strip()

    def fetch(kb: KnowledgeBase, _: int) -> Page:
        if filters and not words:
            facts, sources = kb.facts(limit=_MAX_HITS // 2, **filters), kb.ls(limit=_MAX_HITS, **filters)
            return Page([*map(_fact_row, facts), *map(_source_row, sources)])
        result = kb.explain(words, limit=_MAX_HITS, **filters)
        rows = []
        for hit, bars in zip(result.results, wording.score_bars(result.results), strict=True):
            name = ": ".join(filter(None, (hit.title or hit.speaker, hit.content)))
            kind = standing(hit) or ("stale" if hit.stale else hit.type)
            kind = "gone" if hit.gone and kind == hit.type else kind
            label = _label(
                line(name, FAINT if hit.outdated else ""), kind, f"{hit.score:.2f}", day(hit.at), hit.folder
            )
            inspect = partial(describe_hit, hit=hit, bars=bars, explanation=result.explanation)
            rows.append(Row(name, label, inspect, hit.uri))
        return Page(rows, "; ".join(filter(None, (result.reason, result.hint))))

    return Listing(f"Search: {query}", fetch, "No results.")


def _source_row(source: Source) -> Row:
    name = ": ".join(filter(None, (source.speaker, source.title or source.preview)))
    kind = "stale" if source.stale else source.kind
    label = _label(line(name), kind, _mark(source), source.category or "", day(source.at), source.folder)
    return Row(name, label, partial(describe_record, uri=source.uri), source.uri)


def _fact_row(fact: Fact) -> Row:
    label = _label(
        line(fact.statement), "fact", _mark(fact), fact.category or "", day(fact.valid_from), fact.folder
    )
    return Row(fact.statement, label, partial(describe_record, uri=fact.uri), fact.uri)


def _entity_row(entity: Entity) -> Row:
    label = _label(line(entity.name), entity.type, entity.summary)
    return Row(entity.name, label, partial(describe_entity, entity=entity), entity.uri)


def _relation_row(relation: Relation) -> Row:
    ended = bool(relation.ended_because)
    span = f"until {day(relation.invalid_at)}" if ended else f"since {day(relation.valid_at)}"
    kind = "ended" if ended else "relation"
    label = _label(
        line(relation.summary, FAINT if ended else ""), kind, span, f"weight {relation.weight:.2f}"
    )
    return Row(relation.summary, label, partial(describe_relation, relation=relation), relation.uri)


def _question_row(question: Question) -> Row:
    first, *later = question.records
    answers = tuple(
        (key, words, Step(action, first.uri, later[0].uri if later else ""))
        for action, key, words in ANSWERS[question.kind]
    )
    label = _label(line(first.content), question.kind, *(side.content for side in later), question.folder)
    return Row(first.content, label, partial(describe_question, question=question), first.uri, answers)


def _job_row(job: Job) -> Row:
    heading = Text.assemble(plain(job.kind), "  ", line(job.error or "", AMBER))
    label = _label(heading, wording.job_state(job), day(job.created_at), job.source)
    return Row(job.kind, label, partial(describe_job, job=job))


def _label(heading: Text, kind: str, *details: str) -> Text:
    """Return a row's two lines: its heading, then its kind and details."""
    rest = line(" · ".join(filter(None, details)), FAINT)
    return Text.assemble(("▎", tint(kind)), heading, "\n", (f"▎{kind}", tint(kind)), (" · ", FAINT), rest)


EPISODES = Listing(
    "Episodes and other sources",
    lambda kb, offset: Page([*map(_source_row, kb.ls(limit=PAGE_SIZE, offset=offset))]),
    "Nothing is stored yet. Press i to store a memory.",
)
ENTITIES = Listing(
    "Entities",
    lambda kb, offset: Page(
        [*map(_entity_row, kb.graph.entities(by_mentions=True, limit=PAGE_SIZE, offset=offset))]
    ),
    "No entities yet. Names in what you store become entities.",
)
RELATIONS = Listing(
    "Relations",
    lambda kb, offset: Page(
        [*map(_relation_row, kb.graph.relations(history=True, limit=PAGE_SIZE, offset=offset))]
    ),
    'No relations yet. Press i and store "Heron works on Project Sonar".',
)
INBOX = Listing(
    "Inbox",
    lambda kb, offset: Page([*map(_question_row, kb.review.inbox(limit=offset + PAGE_SIZE)[offset:])]),
    "Nothing waits for you.",
)
JOBS = Listing(
    "Jobs",
    lambda kb, offset: Page([*map(_job_row, kb.jobs.list(limit=PAGE_SIZE, offset=offset))]),
    "No jobs. Each write queues its own.",
)
