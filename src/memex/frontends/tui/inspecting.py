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

_TOKENS_SHOWN = 4000
_RELATIONS_SHOWN = 20


def record(kb: KnowledgeBase, uri: str) -> Group:
    reading = kb.read(uri, max_tokens=_TOKENS_SHOWN)
    if isinstance(reading.provenance, Entity):
        return entity(kb, reading.provenance)
    rest = f"For the rest: memex read {uri}" * reading.truncated
    return _stack(
        plain(reading.title or "", "bold"),
        plain(reading.content.strip()),
        plain(rest, FAINT),
        plain(gone_told(reading.provenance), AMBER),
        _provenance(reading.provenance),
    )


def hit(kb: KnowledgeBase, found: Hit, bars: Sequence[Bar], explanation: Explanation | None) -> Group:
    chart = Table.grid(padding=(0, 1), expand=True)
    chart.add_column(no_wrap=True)
    chart.add_column(ratio=1)
    for bar in bars:
        colour = tint(bar.role)
        drawn = ProgressBar(1, bar.length, style="#282d3b", complete_style=colour, finished_style=colour)
        chart.add_row(plain(bar.name), drawn, plain(f"{bar.amount:+.3f}", FAINT))
    ran = [each for each in explanation.channels if each.ran] if explanation else []
    return _stack(
        plain(found.title or "", "bold"),
        plain(found.content.strip()),
        plain(change_told(found.changed_by, found.outdated) if found.changed_by else standing(found), AMBER),
        plain(gone_told(found), AMBER),
        _section(f"Why it scores {found.score:.3f}", chart),
        _provenance(kb.describe(found.uri)),
        _section(
            "Channels",
            fields((each.name, f"{each.candidates} found in {each.milliseconds:.1f} ms") for each in ran),
        ),
    )


def entity(kb: KnowledgeBase, found: Entity) -> Group:
    relations = kb.graph.relations(found.id, history=True, limit=_RELATIONS_SHOWN)
    return _stack(
        Text.assemble(plain(found.name, "bold"), (f"  {found.type}", tint(found.type))),
        plain(found.summary),
        _section("Relations", *map(_relation_line, relations)),
        mentions(kb, found.uri),
        fields([("Aliases", ", ".join(found.aliases)), ("Address", found.uri)]),
    )


def mentions(kb: KnowledgeBase, uri: str) -> RenderableType:
    passages = kb.graph.explore(uri, hops=0).passages
    rows = [(day(each.at), line(each.content).plain + " (outdated)" * each.outdated) for each in passages]
    return _section("Mentions", fields(rows)) if rows else Text()


def relation(kb: KnowledgeBase, found: Relation) -> Group:
    evidence = [line(kb.read(uri, max_tokens=_TOKENS_SHOWN).content, length=400) for uri in found.evidence]
    return _stack(
        plain(found.summary, "bold"), _section("Evidence", *evidence), _provenance(kb.describe(found.uri))
    )


def job(_: KnowledgeBase, found: Job) -> Group:
    details = [
        ("Attempts", f"{found.attempts} of {found.max_attempts}"),
        ("From", found.source),
        ("Created", found.created_at),
        ("Started", found.started_at),
        ("Completed", found.completed_at),
        *((name.replace("_", " ").capitalize(), value) for name, value in (found.result or {}).items()),
        ("Id", found.id),
    ]
    heading = Text.assemble(plain(found.kind, "bold"), (f"  {found.status}", tint(found.status)))
    return _stack(heading, plain(found.error or "", RED), fields(details))


def statistics(kb: KnowledgeBase) -> Group:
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


def _provenance(found: Source | Fact) -> RenderableType:
    own: list[tuple[str, object]]
    if isinstance(found, Fact):
        own = [
            ("Valid from", found.valid_from),
            ("Valid to", found.valid_to),
            ("Ended as", found.ended_because),
            ("Weight", f"{found.weight:.2f}"),
            ("Conflicts", ", ".join(found.conflicts)),
        ]
    else:
        own = [
            ("Kind", found.kind),
            ("Dated", found.at),
            ("Stale", ", ".join(f"[{each.number}] {each.change}" for each in found.citations if each.change)),
            ("Speaker", found.speaker),
            ("Conversation", found.thread),
            ("Branch", found.branch),
            ("Commit", found.commit),
            ("Changed", ", ".join(found.files)),
            ("Source", found.source_uri),
            ("Revision", found.revision if found.revision > 1 else None),
            ("Tags", ", ".join(found.tags)),
            ("Metadata", compact_json(found.metadata) if found.metadata else None),
        ]
    shared = [
        ("Category", found.category),
        ("Reminders", "pinned" if found.pinned else "muted" if found.muted else None),
        ("Trust", found.trust),
        ("Folder", found.folder),
        ("Address", found.uri),
    ]
    return _section("Provenance", fields([*own, *shared]))


def _relation_line(found: Relation) -> Text:
    if found.ended_because:
        return Text.assemble(
            ("○ ", AMBER), line(found.summary, FAINT), (f"  until {day(found.invalid_at)}", FAINT)
        )
    return Text.assemble(("● ", GREEN), line(found.summary), (f"  since {day(found.valid_at)}", FAINT))


def _section(title: str, *parts: RenderableType) -> RenderableType:
    return Group(plain(title, f"bold {ACCENT}"), *parts) if parts else Text()


def _stack(*parts: RenderableType) -> Group:
    """With a blank line after each, and without those that are empty."""
    return Group(*(each for part in parts if part for each in (part, Text())))
