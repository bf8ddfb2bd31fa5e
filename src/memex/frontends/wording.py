"""How every front end words things for a person: dates, counts, marks, scores and bad requests."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from memex.api.support import one_line_preview
from memex.domain.deferred import Deferred
from memex.domain.records import Event, Fact, Job, Replacement, Source
from memex.domain.results import Excerpt, Hit
from memex.domain.times import local_day, local_time
from memex.domain.vaults import Usage, WikiJob

if TYPE_CHECKING:
    from memex.domain.reports import AgentUsage, Backlog, SyncStatus
    from memex.editors import catalog
else:
    catalog = Deferred("editors.catalog")

MAX_PROBLEMS_SHOWN = 5
# A wiki keeps each source under its time of upload.
_UPLOADED = r"raw/\d{8}-\d{6}(?:\.\d+)?-"


def cited_name(target: str) -> str | None:
    """Return the name under which a wiki's source was given, or None if a link's target is no source."""
    found = re.match(_UPLOADED, target)
    return target[found.end() :] if found else None


def with_short_citations(text: str) -> str:
    """Return a wiki's page for reading, with `[kiln.pdf]` for `[[raw/20260301-093000-kiln.pdf#page=2]]`."""
    return re.sub(rf"\[\[{_UPLOADED}([^\[\]|#\n]{{1,300}}+)[^\[\]\n]{{0,1000}}\]\]", r"[\1]", text)


def day(moment: datetime | None) -> str:
    return local_day(moment) if moment else ""


def usage_told(usage: Usage) -> str:
    """Say what a wiki's job has used."""
    tokens = f"about {usage.input_tokens:,} tokens in and {usage.output_tokens:,} out"
    refused = f", {count(usage.refused, 'attempt')} refused" if usage.refused else ""
    return f"{count(usage.calls, 'call')}, {tokens}{refused}"


def count(number: int, one: str, many: str | None = None) -> str:
    """Return a number with its noun, as in "1 note" or "2,000 notes"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def agent_usage(used: "AgentUsage") -> str:
    """Say in one line how much an agent has been used, today and in all."""
    today = (
        f"{used.calls_today:,} of {count(used.calls_a_day, 'call')} and {count(used.tokens_today, 'token')}"
    )
    in_all = f"{count(used.calls, 'call')} and {count(used.tokens, 'token')}"
    return f"{used.name}: {today} today, {in_all} in all; {count(used.waiting, 'conversation')} waiting"


def sync_rows(state: "SyncStatus") -> list[tuple[str, str]]:
    """Return the labels and lines that tell where a knowledge base syncs, with whom, and what is stuck."""
    only = f", only {', '.join(folder or '/' for folder in state.folders)}" if state.folders else ""
    rows = [("Sync", state.directory + only)]
    if state.last_run_at:
        unsent = f"; up to {count(state.unsent, 'record')} to send" if state.unsent else ""
        rows.append(("Last sync", local_time(state.last_run_at) + unsent))
    for device in state.devices:
        sent = f"{device.name} ({device.id}), last sent {local_time(device.last_sent_at)}"
        rows.append(("This device" if device.is_this else "Device", sent))
    rows += [("Stuck", problem) for problem in state.stuck[:MAX_PROBLEMS_SHOWN]]
    if (more := len(state.stuck) - MAX_PROBLEMS_SHOWN) > 0:
        rows.append(("Stuck", f"and {more:,} more"))
    return rows


def job_state(job: Job | WikiJob) -> str:
    return "stuck" if job.stuck else job.status


def job_counts(backlog: "Backlog") -> dict[str, int]:
    """Count the jobs in each state, with the stuck apart from the running."""
    running = backlog.jobs.get("running", 0) - backlog.stuck_jobs
    counts = backlog.jobs | {"running": running, "stuck": backlog.stuck_jobs}
    return {state: number for state, number in counts.items() if number > 0}


def standing(record: Hit | Source | Fact | Excerpt) -> str:
    """Return the mark of a record that something later has changed, or nothing."""
    if record.outdated:
        return "outdated"
    if not isinstance(record, Excerpt) and record.changed_by and record.changed_by.sure:
        return "partly outdated"
    return "possibly changed" if record.possibly_changed else ""


_PEOPLE = {"cli": "you, at the command line", "web": "you, in the web UI", "tui": "you, in the terminal UI"}
_PROGRAMS = {
    "python": "a Python program",
    "cli": "an import at the command line",
    "hook": "an editor's hook",
    "mcp": "an MCP client",
    "http": "a program, over HTTP",
}


def writer_told(event: Event) -> str:
    """Say which editor, token or person made a change."""
    if event.writer:
        return catalog.get_editor(event.writer).title if event.writer in catalog.NAMES else event.writer
    person = _PEOPLE.get(event.channel) if event.trust != "agent" else None
    return person or _PROGRAMS.get(event.channel, f"a program, through {event.channel}")


def gone_told(record: Hit | Source | Fact) -> str:
    """Say which of the files and symbols that a record names its project no longer has, or nothing."""
    return f"Gone from the code: {', '.join(record.gone)}" if record.gone else ""


def change_told(change: Replacement) -> str:
    """Say in one line what changed a statement."""
    verb = "May have changed" if not change.sure else "Replaced" if change.whole else "Replaced in part"
    later = one_line_preview(change.later_statement, 200)
    return f"{verb} on {day(change.at)}{' by' if change.sure else ''}: {later}"


_MIN_AMOUNT_SHOWN = 0.0005
_SCORE_MEANINGS = {
    "keyword": "It holds words of the query",
    "exact": "It holds an identifier or quoted phrase of the query",
    "semantic": "It is near the query in meaning",
    "facts": "A matching fact rests on it",
    "graph": "The graph leads to it",
    "words_nearby": "The turns around it hold query words that it lacks",
    "meaning_nearby": "How much nearer in meaning the turns around it are",
    "thread": "How much better the best turn of its thread matches",
    "answers": "It follows a question that matches",
    "asks": "It is itself a question",
    "opens_thread": "It opens its thread",
    "speaker": "The query names who said it",
    "length": "A longer turn says more",
    "names": "It holds a proper name or a quotation",
    "role": "The query asks for the words of whoever said it",
    "user": "The user said it",
    "rule": "It is a standing instruction",
    "long": "It is much longer than a remark",
    "goes_on": "It is a later part of a long turn",
    "age": "How much older it is than the newest turn that matches",
    "memory": "It was stored on purpose, and the best other matches are raw turns",
    "repeats": "A better hit is from the same exchange or conversation",
    "date": "It is from, or speaks of, the time that the query names",
    "tells_time": "The query asks about a time, and it gives one",
    "title": "The query names its title",
    "linked": "A better hit names its title",
    "bridged": "It shares a rare name with a better hit",
    "reread": "The reranker's verdict",
    "reread_turn": "The reranker's verdict on a turn",
    "shortlisted": "The reranker read it, so a poor verdict counts against it",
    "reread_thread": "The reranker's best verdict in its thread",
    "strength": "How well it has lasted, by its age and use",
    "use": "How often it has been used",
    "replaces": "It replaced a statement that matches",
    "later": "It may have changed a statement that matches",
    "corrects": "It is a correction of what matches",
    "gone": "It names a file or symbol that the code no longer has",
    "outdated": "Something later has replaced what it states",
}

# The signals by which a hook decides whether to speak, and the reasons that need no model.
SPEAKING_SIGNALS = {
    "base": "where every candidate starts",
    "covers": "it holds much of the prompt",
    "covers_question": "it holds much of a question",
    "words": "it shares rare words with the prompt",
    "behind": "another record matches better",
    "meaning": "it is near in meaning",
    "length": "its length",
    "size": "how much is stored",
    "question": "the prompt is a question",
    "prompt_length": "the length of the prompt",
    "context": "it matches the conversation so far",
    "conversation": "its conversation matches best",
    "conversation_size": "much of its conversation matches",
    "branch": "it was on this branch",
    "on_a_branch": "this conversation is on a branch of its own",
    "ahead": "it stands out from the other matches",
    "branch_words": "it matches the branch's name",
    "files": "its conversation changed the same files",
    "changed_files": "its work is in the code",
    "age": "its age",
    "summary": "it is a summary",
    "plan": "it is an approved plan",
    "repeats": "it is the same request, made before",
    "opening": "the conversation has just begun",
    "pinned": "it is pinned",
    "standing": "it is a standing rule or fact",
    "recent": "it is one of the last conversations",
    "note": "it names this error",
    "fix": "it fixed this error before",
}


class Bar(NamedTuple):
    """One part of a hit's score.

    `role` is a channel's name, or `lift` or `drag` for a signal that raises or lowers the score. `length` is
    a share of the longest bar of the search.
    """

    name: str
    role: str
    amount: float
    length: float
    meaning: str


def score_bars(hits: Sequence[Hit]) -> list[list[Bar]]:
    """Return for each hit the parts that add up to its score: channels first, all on one scale."""
    parts = [_score_parts(hit) for hit in hits]
    longest = max((abs(amount) for hit_parts in parts for _, _, amount in hit_parts), default=1)
    return [
        [
            Bar(name.replace("_", " "), role, amount, abs(amount) / longest, _SCORE_MEANINGS.get(name, ""))
            for name, role, amount in hit_parts
        ]
        for hit_parts in parts
    ]


def matched_terms(hit: Hit) -> list[str]:
    """Return the query's terms that a hit holds."""
    channels = hit.why.channels if hit.why else {}
    return [term for name in ("keyword", "exact") if name in channels for term in channels[name].terms]


def _score_parts(hit: Hit) -> list[tuple[str, str, float]]:
    """Return the name, role and amount of each part of a hit's score that is large enough to show."""
    if not hit.why:
        return []
    channels = [(name, name, signal.contribution) for name, signal in hit.why.channels.items()]
    signals = [
        (name, "lift" if amount > 0 else "drag", amount) for name, amount in hit.why.adjustments.items()
    ]
    signals.sort(key=lambda part: -part[2])
    return [part for part in (*channels, *signals) if abs(part[2]) >= _MIN_AMOUNT_SHOWN]


_MAX_PROBLEMS_SHOWN = 3


def describe_request_errors(problems: Sequence[Mapping[str, Any]], skip: int = 0) -> str:
    """Return Pydantic's errors about a request as one line, without its links.

    `skip` leaves out the first parts of each location, where FastAPI puts `body` or `query`.
    """
    return "; ".join(_describe_problem(problem, skip) for problem in problems[:_MAX_PROBLEMS_SHOWN])


def _describe_problem(problem: Mapping[str, Any], skip: int) -> str:
    if problem["type"] == "json_invalid":
        return f"the body is not valid JSON: {problem['ctx']['error']}"
    place = ".".join(str(part)[:80] for part in problem["loc"][skip:]) or "the body"
    if problem["type"] == "extra_forbidden":
        return f"unknown parameter {place!r}"
    return f"{place} is missing" if problem["type"] == "missing" else f"{place}: {problem['msg']}"
