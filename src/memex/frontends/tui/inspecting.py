"""What the inspector shows. These read the knowledge base, so none runs on the screen's thread."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from memex.api.knowledge_base import KnowledgeBase
from memex.domain import limits
from memex.domain.graph import Relation
from memex.domain.records import Entity, Fact, Job, Source
from memex.domain.results import Explanation, Hit
from memex.domain.wire import compact_json
from memex.frontends.explaining import Bar
from memex.frontends.tui.text import ACCENT, AMBER, FAINT, GREEN, RED, fields, line, plain, tint
from memex.frontends.wording import change_told, day, gone_told, standing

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
        plain(change_told(hit.changed_by, hit.outdated) if hit.changed_by else standing(hit), AMBER),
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
        (day(passage.at), line(passage.content).plain + (" (outdated)" if passage.outdated else ""))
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
    heading = Text.assemble(plain(job.kind, "bold"), (f"  {job.status}", tint(job.status)))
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
        ("Jobs", ", ".join(f"{number:,} {name}" for name, number in status.jobs.items())),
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
        ("Reminders", "pinned" if record.pinned else "muted" if record.muted else None),
        ("Trust", record.trust),
        ("Folder", record.folder),
        ("Address", record.uri),
    ]
    return _section("Provenance", fields([*specific, *common]))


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
