"""Answers a hook's event from a knowledge base. A server does this if one is running."""

from memex.domain.loose_json import Object
from memex.hooks import context_block, recall, situation
from memex.hooks.context_block import Recalled
from memex.hooks.signals import Meaning
from memex.storage.database import Database
from memex.storage.recall import scope_of


def answer_prompt(db: Database, request: Object, meaning: Meaning | None = None) -> list[Recalled]:
    """Return the reminders for a prompt, within its token budget. `Hook._request` builds the request."""
    with db.read() as tx:
        fields = (request[name] for name in ("prompt", "thread", "branch", "editor", "transcript"))
        current = situation.observe(tx, *fields)
        reminders = recall.for_prompt(tx, scope_of(request), current, request["shown"], meaning=meaning)
    return context_block.fitting(reminders, request["tokens"])
