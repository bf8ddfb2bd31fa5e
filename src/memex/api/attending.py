"""A long-running process answers hooks from its warm model, and stores what they spool."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from memex.api import spooled
from memex.api.context import Context
from memex.api.journal import meaning_of
from memex.domain.loose_json import Object
from memex.hooks import answering, socket_client, socket_server

_SLICE_SECONDS = 0.3


class Attendant:
    def __init__(self, context: Callable[[], Context]) -> None:
        self._context = context
        self._role: ExitStack | None = None
        self._lock = threading.Lock()
        self._stopped = False

    def attend(self) -> bool:
        """Take the role if it is free, and do a slice of its work. True if there is more."""
        context = self._context()
        folder = spooled.hooks_folder(context)
        with self._lock:
            if self._role and not (folder / socket_client.ADDRESS_FILE).exists():
                # Its knowledge base was deleted.
                self._role.close()
                self._role = None
            is_new = not self._role and not self._stopped
            if is_new:
                self._role = socket_server.listen(folder, self._answer)
        if not self._role:
            return False
        if is_new:
            meaning_of(context, "Load the model before a prompt waits for it")
        return spooled.store(context, time.monotonic() + _SLICE_SECONDS)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._role:
                self._role.close()

    def _answer(self, request: Object) -> Object:
        """Any request but a recall only asks whether someone is here to store the spool."""
        if request.get("do") != "recall":
            return {}
        context = self._context()
        context.keeper.look_again_soon()
        if request["behind"]:
            spooled.store(context, time.monotonic() + _SLICE_SECONDS)
        return {"items": answering.answer_prompt(context.db, request, meaning_of(context, request["prompt"]))}
