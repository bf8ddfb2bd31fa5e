"""The lists that the middle pane can show."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from rich.console import RenderableType
from rich.text import Text

from memex.api.knowledge_base import KnowledgeBase
from memex.domain.graph import Relation
from memex.domain.records import Entity, Fact, Job, Source
from memex.frontends import explaining
from memex.frontends.tui import inspecting
from memex.frontends.tui.text import AMBER, FAINT, line, plain, tint
from memex.frontends.wording import day

PAGE_SIZE = 100
_FILTER = re.compile(r"(?<!\S)(conversation|speaker|file|branch|category):(?!//)(\S+)")
_MAX_HITS = 50


class Row(NamedTuple):
    """An item of a list. `uri` is the address to forget or explore; a job has none."""

    name: str
    label: Text
    inspect: Callable[[KnowledgeBase], RenderableType]
    uri: str | None = None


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


def search(query: str) -> Listing:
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
        for hit, bars in zip(result.results, explaining.bars(result.results), strict=True):
            name = ": ".join(filter(None, (hit.title or hit.speaker, hit.content)))
            kind = "outdated" if hit.outdated else "stale" if hit.stale else hit.type
            kind = "gone" if hit.gone and kind == hit.type else kind
            label = _label(
                line(name, FAINT if hit.outdated else ""), kind, f"{hit.score:.2f}", day(hit.at), hit.folder
            )
            inspect = partial(inspecting.describe_hit, hit=hit, bars=bars, explanation=result.explanation)
            rows.append(Row(name, label, inspect, hit.uri))
        return Page(rows, "; ".join(filter(None, (result.reason, result.hint))))

    return Listing(f"Search: {query}", fetch, "No results.")


def _source_row(source: Source) -> Row:
    name = ": ".join(filter(None, (source.speaker, source.title or source.preview)))
    kind = "stale" if source.stale else source.kind
    label = _label(line(name), kind, source.category or "", day(source.at), source.folder)
    return Row(name, label, partial(inspecting.describe_record, uri=source.uri), source.uri)


def _fact_row(fact: Fact) -> Row:
    label = _label(line(fact.statement), "fact", fact.category or "", day(fact.valid_from), fact.folder)
    return Row(fact.statement, label, partial(inspecting.describe_record, uri=fact.uri), fact.uri)


def _entity_row(entity: Entity) -> Row:
    label = _label(line(entity.name), entity.type, entity.summary)
    return Row(entity.name, label, partial(inspecting.describe_entity, entity=entity), entity.uri)


def _relation_row(relation: Relation) -> Row:
    ended = bool(relation.ended_because)
    span = f"until {day(relation.invalid_at)}" if ended else f"since {day(relation.valid_at)}"
    kind = "ended" if ended else "relation"
    label = _label(
        line(relation.summary, FAINT if ended else ""), kind, span, f"weight {relation.weight:.2f}"
    )
    return Row(
        relation.summary, label, partial(inspecting.describe_relation, relation=relation), relation.uri
    )


def _job_row(job: Job) -> Row:
    heading = Text.assemble(plain(job.kind), "  ", line(job.error or "", AMBER))
    label = _label(heading, job.status, day(job.created_at), job.source)
    return Row(job.kind, label, partial(inspecting.describe_job, job=job))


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
JOBS = Listing(
    "Jobs",
    lambda kb, offset: Page([*map(_job_row, kb.jobs.list(limit=PAGE_SIZE, offset=offset))]),
    "No jobs. Each write queues its own.",
)
