"""Commands that report: status, statistics and the version."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from memex.api.support import why_not_capturing
from memex.domain import limits
from memex.domain.reports import LoggedQuery, Stats, Status
from memex.domain.times import rfc3339
from memex.domain.version import VERSION
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import note, say, table
from memex.frontends.wording import agent_usage, count


def status(cli: Session) -> None:
    """Show what is stored, what is pending and what failed."""
    state, why = cli.kb.status(), why_not_capturing(Path.cwd())
    cli.show(replace(state, not_capturing=why[0] if why else None), _say_status)


def stats(
    cli: Session,
    queries: Annotated[bool, Option("--queries", help="Show the recent searches instead.")] = False,
) -> None:
    """Show counts and sizes."""
    if queries:
        logged = cli.kb.recent_queries()
        cli.show(logged, lambda _: _list_queries(logged) if logged else say("No searches yet."), "queries")
    else:
        cli.show(cli.kb.stats(), _say_stats)


def version(cli: Session) -> None:
    """Show the version."""
    cli.show({"version": VERSION}, lambda _: say(f"memex {VERSION}"))


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items()) or "none"


def _say_status(state: Status) -> None:
    failure, waiting = state.last_failure, state.conflicts + state.doubtful_names
    held = [count(state.sources, "source"), count(state.passages, "passage"), count(state.facts, "fact")]
    table(
        [
            ("Knowledge base", state.kb_id),
            ("Holds", f"{', '.join(held)} in {count(len(state.namespaces), 'folder')}"),
            ("Graph", f"{count(state.entities, 'entity', 'entities')}, {count(state.relations, 'relation')}"),
            ("To review", f"{waiting} (see: memex entities review)") if waiting else (),
            ("Model", f"{state.model} ({state.model_state})"),
            ("Pending vectors", f"{state.pending_vectors:,}"),
            ("LLM", agent_usage(state.agent_llm)) if state.agent_llm else (),
            ("Jobs", _format_counts(state.jobs)),
            ("Spooled", f"{count(state.spooled, 'event')} from hooks, not stored yet")
            if state.spooled
            else (),
            ("Capture", f"none here: {state.not_capturing}") if state.not_capturing else (),
            ("Last failure", f"{rfc3339(failure.at)} {failure.error}") if failure else (),
        ]
    )
    note(state.hint)


def _say_stats(figures: Stats) -> None:
    table(
        [
            ("Knowledge base", figures.kb_id),
            ("Sources", _format_counts(figures.sources_by_kind)),
            ("Trust", _format_counts(figures.sources_by_trust)),
            ("Revisions", f"{figures.total_revisions:,}"),
            ("Passages", f"{figures.total_passages:,}"),
            ("Facts", f"{figures.total_facts:,}"),
            ("Entities", f"{figures.total_entities:,}"),
            ("Relations", f"{figures.total_relations:,}"),
            ("Communities", f"{figures.total_communities:,}"),
            ("Forgotten", f"{figures.total_forgotten:,}"),
            ("Archived", f"{figures.total_archived:,}"),
            ("Size", limits.size_text(figures.db_size_bytes)),
            ("Last write", rfc3339(figures.last_ingestion) if figures.last_ingestion else "never"),
            ("Last decay", rfc3339(figures.last_decay_run) if figures.last_decay_run else "never"),
        ]
    )


def _list_queries(queries: list[LoggedQuery]) -> None:
    table(
        (
            (rfc3339(entry.at), entry.channel, entry.hits, entry.milliseconds, entry.query)
            for entry in queries
        ),
        header=("when", "channel", "hits", "ms", "query"),
    )
