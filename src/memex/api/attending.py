"""The hook server: a long-running process answers hooks from its loaded model, and stores what they spool."""

import threading
from collections.abc import Callable
from contextlib import ExitStack

from memex.api import freshness
from memex.api.context import Resources
from memex.domain.loose_json import Object
from memex.hooks import answering, meaning
from memex.hooks.signals import Meaning

# How long one step spends on the spool, before it lets other work run.
SPOOL_SECONDS_PER_STEP = 0.3


def prompt_meaning(resources: Resources, prompt: str) -> Meaning | None:
    """Start to embed a prompt, for recall by meaning. Return None if there is no model to do it."""
    if resources.models.disabled:
        return None
    return meaning.of_prompt(resources.db, resources.models, resources.engine.index, prompt)


class HookServer:
    """Answers the hooks of one knowledge base. Only one process at a time holds their socket."""

    def __init__(self, open_kb: Callable[[], Resources]) -> None:
        self._open_kb = open_kb
        self._listener: ExitStack | None = None
        self._lock = threading.Lock()
        self._stopped = False

    def step(self) -> bool:
        """Take the socket if it is free, and store part of the spool. Return True if more is waiting."""
        from memex.hooks import socket_client, socket_server

        resources = self._open_kb()
        folder = freshness.hooks_folder(resources)
        with self._lock:
            if self._listener and not (folder / socket_client.ADDRESS_FILE).exists():
                # Its knowledge base was deleted.
                self._listener.close()
                self._listener = None
            is_new = not self._listener and not self._stopped
            if is_new:
                self._listener = socket_server.listen(folder, self._answer)
        if not self._listener:
            return False
        if is_new:
            prompt_meaning(resources, "Load the model before a prompt waits for it")
        return freshness.store_spool(resources, SPOOL_SECONDS_PER_STEP)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._listener:
                self._listener.close()

    def _answer(self, request: Object) -> Object:
        """Answer a recall. Any other request only asks whether a server is here to store the spool."""
        if request.get("do") != "recall":
            return {}
        resources = self._open_kb()
        resources.keeper.look_again_soon()
        if request["behind"]:
            freshness.store_spool(resources, SPOOL_SECONDS_PER_STEP)
        nearness = prompt_meaning(resources, request["prompt"])
        return {"items": answering.answer_prompt(resources.db, request, nearness)}
