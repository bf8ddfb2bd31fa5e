"""How long a call waits for vaults to be indexed, and what it says when it did not wait."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import replace

from memex.api import erasing
from memex.api.context import AGENTS_JOBS, Context
from memex.domain.errors import StorageError
from memex.domain.records import Progress, no_progress
from memex.domain.scope import Filters, Scope
from memex.domain.vaults import Remarks
from memex.graph import extracting
from memex.jobs import embedding
from memex.search import filter_names
from memex.search.request import make_scope
from memex.storage import jobs, vaults, vectors, verdicts
from memex.storage.vaults import VaultRow
from memex.vault.keeping import CaughtUp

display: ContextVar[Callable[[], AbstractContextManager[Progress]]] = ContextVar(
    "display", default=lambda: nullcontext(no_progress)
)
"""Where a call that takes no `progress` shows that it is catching up. The command line sets it."""

_SERVER_SECONDS, _HOOK_SECONDS = 2.0, 0.3
# About ten seconds of embedding. More is left to `memex jobs run`, or to a server.
_PASSAGES_WORTH_A_WAIT = 256
_EVERY_PASSAGE = 10**7
_WARNINGS_SHOWN = 3


def catch_up(
    context: Context, chosen: Sequence[str] = (), *, by_meaning: bool = False, seconds: float | None = None
) -> CaughtUp:
    """Keywords and links first; then, for a call that goes `by_meaning`, vectors if they are few enough."""
    if context.patient:
        seconds = math.inf
    elif seconds is None:
        seconds = _SERVER_SECONDS if context.serving else _HOOK_SECONDS
    with display.get()() as progress:
        caught = context.keeper.catch_up(chosen, seconds, progress)
        if caught.has_changed and context.patient:
            erasing.finish_if_quick(context)
        if caught.vaults and not caught.behind and (context.patient or context.serving):
            _work_off(context, caught, by_meaning, progress)
        if by_meaning and context.patient:
            _judge_the_latest(context, progress)
    return caught


def stored_scope(context: Context, filters: Filters) -> Scope:
    """Check filters, and match the names in them to what is stored."""
    checked = make_scope(filters)
    if not (checked.conversations or checked.speakers or checked.files or checked.branches):
        return checked
    with context.db.read() as tx:
        return filter_names.as_stored(tx, checked, is_local=not context.remote)


def scope(context: Context, filters: Filters, by_meaning: bool = False) -> tuple[Scope, CaughtUp]:
    """Checked filters, over notes that are up to date."""
    checked = stored_scope(context, filters)
    caught = catch_up(context, checked.vaults, by_meaning=by_meaning)
    ids = tuple(vault.id for vault in caught.vaults)
    return replace(checked, vaults=ids if checked.vaults else (), open_vaults=ids), caught


def unfinished(context: Context, caught: CaughtUp) -> str | None:
    if not caught.behind:
        return None
    if context.db.read_only:
        return f"{', '.join(caught.behind)} has changed since it was indexed; to catch up, run: memex status"
    with context.db.read() as tx:
        notes = sum(vaults.count_notes(tx, vault.id) for vault in caught.vaults)
    return f"partial: still indexing {', '.join(caught.behind)} ({notes:,} notes so far); ask again shortly"


def unembedded(context: Context, among: Sequence[VaultRow]) -> int:
    with context.db.read() as tx:
        if context.models.disabled or not jobs.unfinished(tx, embedding.KIND, 1):
            return 0
        return sum(vaults.count_unembedded(tx, vault.id, vectors.models(tx).current) for vault in among)


def remarks(context: Context, caught: CaughtUp, by_meaning: bool) -> Remarks:
    """What an answer lacks, and which files could not be read."""
    with context.db.read() as tx:
        failure = jobs.last_failure(tx, but=AGENTS_JOBS)
        bad_files = [problem for vault in caught.vaults for problem in vaults.problems(tx, vault.id)]
    problems = [*map(str, caught.failures), *caught.problems, *bad_files]
    if (more := len(problems) - _WARNINGS_SHOWN) > 0:
        problems[_WARNINGS_SHOWN:] = [f"`memex vault lint` names {more:,} more"]
    warning, info = "; ".join(problems) or None, unfinished(context, caught)
    if by_meaning and not info and (pending := unembedded(context, caught.vaults)):
        cure = "they are being embedded" if context.serving else "run: memex jobs run"
        info = (
            f"partial: only keywords find {pending:,} passages so far; {failure.error if failure else cure}"
        )
    if by_meaning and not info and context.models.disabled:
        return Remarks(
            info="semantic search is disabled, so only keywords and links were used", warning=warning
        )
    return Remarks(partial=bool(info), info=info, warning=warning)


def _work_off(context: Context, caught: CaughtUp, by_meaning: bool, progress: Progress) -> None:
    most = _PASSAGES_WORTH_A_WAIT if context.patient else embedding.QUICK_PASSAGES
    if context.patient and not all(vault.attached for vault in caught.vaults):
        most = _EVERY_PASSAGE  # There was no `vault add` to embed it.
    with context.db.read() as tx:
        model = vectors.models(tx).current
        among = jobs.small_backlog(tx, [extracting.BY_RULES], 8 * min(most, _PASSAGES_WORTH_A_WAIT))
        to_embed = jobs.small_backlog(tx, [embedding.KIND], most) if by_meaning else []
    is_near = context.patient or context.models.is_local(model)
    if to_embed and is_near and context.models.state(model) == "ready":
        context.run_jobs([*among, *to_embed], None, progress)
    elif among:
        context.run_jobs(among, None, no_progress)


def _judge_the_latest(context: Context, progress: Progress) -> None:
    """Judge the few statements that hooks have stored with no server running, if the models are here."""
    with context.db.read() as tx:
        if not (waiting := jobs.small_backlog(tx, [verdicts.JOB_KIND], embedding.QUICK_PASSAGES)):
            return
        waiting += jobs.small_backlog(tx, [extracting.BY_RULES, embedding.KIND], _PASSAGES_WORTH_A_WAIT)
        model = vectors.models(tx).current
    if (
        context.models.has_judge()
        and context.models.is_local(model)
        and context.models.state(model) == "ready"
    ):
        with suppress(StorageError):
            context.run_jobs(waiting, None, progress)
