"""The state of a knowledge base."""

from contextlib import suppress
from datetime import datetime

from memex.api import backups, freshness
from memex.api.context import Resources
from memex.domain import agent_llm, times
from memex.domain.reports import AgentUsage, Failure, KnowledgeBaseInfo, Status
from memex.domain.scope import Scope
from memex.hooks import failures
from memex.hooks.spool import Spool
from memex.jobs import embedding
from memex.models import naming
from memex.storage import (
    agent_usage,
    counts,
    entities,
    jobs,
    measurements,
    passages,
    properties,
    refusals,
    relations,
    reviews,
    vectors,
)
from memex.storage.database import NO_LIMIT, Transaction

MAX_HOOK_FAILURE_AGE = 7 * times.DAY


def info(resources: Resources) -> KnowledgeBaseInfo:
    """Return the name, description and models of a knowledge base."""
    with resources.db.read() as tx:
        values = properties.get_all(tx)
        dim = measurements.stored_width(tx, values["model"])
    return KnowledgeBaseInfo(
        id=resources.kb_id,
        name=values.get("name", resources.kb_id),
        description=values.get("description"),
        model=values["model"],
        embed_config=naming.config(values["model"], dim),
        llm_config=naming.llm_config(values),
        created_at=times.to_datetime(int(values["created_at"])),
    )


def folders(tx: Transaction, scope: Scope) -> dict[str, int]:
    """Count the sources and facts that lie directly in each folder."""
    return {folder or "/": total for folder, total in counts.current_by(tx, "folder", scope).items()}


def status(resources: Resources) -> Status:
    """Return what is stored and what is pending, with a hint on the most pressing thing to do."""
    scope = Scope(now=times.now())
    with resources.db.read() as tx:
        kinds, model = counts.current_by(tx, "kind", scope), vectors.models(tx).current
        state, pending, queue = resources.models.state(model), embedding.pending(tx), jobs.count_by_status(tx)
        agent = _agent_usage(resources, tx)
        hint, waiting = None, reviews.count_waiting(tx)
        if resources.db.is_known_damaged():
            hint = str(refusals.damaged(resources.db.file))
        elif state == "disabled":
            hint = "search is keyword-only while the disable_semantic setting is on"
        elif state == "not downloaded":
            hint = f"search is keyword-only until the model is here; run: memex model pull {model}"
        elif queue.get("failed"):
            hint = "to try the failed jobs again, run: memex jobs retry"
        elif queue.get("queued", 0) > (agent.waiting if agent else 0):
            hint = "to do what is pending now, run: memex jobs run"
        return Status(
            kb_id=resources.kb_id,
            namespaces=folders(tx, scope),
            facts=kinds.pop("fact", 0),
            sources=sum(kinds.values()),
            pages=kinds.get("page", 0),
            passages=passages.totals(tx)[0],
            entities=entities.count(tx),
            relations=relations.count(tx, relations.holding_at(scope.now)),
            doubtful_names=waiting.pop(reviews.MERGE, 0),
            conflicts=sum(waiting.values()),
            model=model,
            model_state=state,
            pending_vectors=pending,
            jobs=queue,
            last_failure=max(
                filter(None, (jobs.last_failure(tx), _hook_failure(resources.kb_id))),
                key=lambda failure: failure.at,
                default=None,
            ),
            spooled=len(Spool(freshness.hooks_folder(resources)).captured()),
            agent_llm=agent,
            hint=hint,
        )


def _agent_usage(resources: Resources, tx: Transaction) -> AgentUsage | None:
    if not (name := properties.get_all(tx).get(agent_llm.PROPERTY)):
        return None
    used, unfinished = agent_usage.get(tx), jobs.unfinished(tx, agent_llm.JOB_KIND, NO_LIMIT)
    return AgentUsage(
        name=name,
        calls_today=used.calls_today,
        calls_a_day=resources.settings.agent_calls_a_day,
        tokens_today=used.tokens_today,
        calls=used.calls,
        tokens=used.tokens,
        waiting=sum(job.status == "queued" for job in unfinished),
    )


def _hook_failure(kb_id: str) -> Failure | None:
    """Return the last failure in the log of hooks and backups, if it is recent."""
    with suppress(ValueError):  # The log is a text file, which anyone may have edited.
        if logged := failures.last(kb_id):
            at, event, message = datetime.fromisoformat(logged[0]), *logged[1:]
            if times.now() - times.from_datetime(at) < MAX_HOOK_FAILURE_AGE:
                job = event if event == backups.CHANNEL else f"hook {event}"
                return Failure(at=at, job=job, error=f"{job}: {message}")
    return None
