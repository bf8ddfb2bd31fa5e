"""Answers a hook's event from a knowledge base, and logs the answer. A server does this if one is running."""

import time
from collections.abc import Sequence
from contextlib import suppress

from memex.domain.errors import MemexError
from memex.domain.loose_json import Object
from memex.domain.names import id_in
from memex.hooks import context_block, recall, situation
from memex.hooks.context_block import Recalled
from memex.hooks.signals import Meaning
from memex.storage import recall_log, usage
from memex.storage.database import Condition, Database
from memex.storage.recall import within
from memex.text.tokens import count_tokens


def scope_of(request: Object) -> Condition:
    return within(request["project"], request["thread"], request["since"], time.time_ns() // 1000)


def answer_prompt(db: Database, request: Object, meaning: Meaning | None = None) -> list[Recalled]:
    """Return what a prompt is given. `handler.py` makes the request."""
    with db.read() as tx:
        asked = (request[name] for name in ("prompt", "thread", "branch", "editor", "transcript"))
        now = situation.observe(tx, *asked)
        found = recall.for_prompt(tx, scope_of(request), now, request["shown"], meaning=meaning)
    items = context_block.fitting(found, request["tokens"])
    log(db, request, "prompt", items)
    return items


def log(
    db: Database, request: Object, event: str, items: Sequence[Recalled], footers: Sequence[str] = ()
) -> None:
    """Log what was given, and count it as used. A hook never waits for a writer."""
    with suppress(MemexError), db.note() as tx:
        if items:
            usage.use(tx, [id_in(item.uri) for item in items])
        if not request["is_logged"]:  # Even a project's name and the hours worked in it stay out.
            return
        recall_log.add(
            tx,
            at=request["at"],
            event=event,
            thread=request["thread"],
            folder=request["project"],
            items=[{"uri": item.uri, "chance": item.score, "why": item.why} for item in items],
            tokens=count_tokens(context_block.render(items, footers)),
        )
