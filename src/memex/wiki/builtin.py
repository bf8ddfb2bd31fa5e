"""The built-in runner: a loop of tool calls on any provider's model.

The calls are JSON replies, not a provider's own tool calls, so that every model can make them.
"""

import json
import queue
import threading
import time
from contextlib import suppress
from typing import Any

from memex.domain.errors import CutOffError, OutageError, ProviderError, UnreachableError
from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.graph.llm import parse_reply
from memex.models.chat import ChatModel
from memex.wiki import errors, prompting
from memex.wiki.site import Site
from memex.wiki.task import Task, Work
from memex.wiki.tools import READING, WRITING, Tools

_FINISH = "finish"
_MAX_CALLS_PER_TURN = 20
_MAX_FAILURES_IN_A_ROW, _MAX_REFUSALS = 3, 3
# About four minutes in all, unless the provider names its own waits.
_OUTAGE_WAITS = (2, 4, 8, 15, 30, 60, 120)
# About 30,000 tokens. Beyond it the oldest results are left out.
_MAX_HISTORY_CHARACTERS = 100_000


def run(site: Site, task: Task, model_name: str) -> Work:
    return _AgentLoop(site, task, site.models.chat(model_name)).run()


class _AgentLoop:
    """Asks the model for tool calls and runs them, until it finishes with work that passes the checks."""

    def __init__(self, site: Site, task: Task, model: ChatModel) -> None:
        self._task, self._model, self._tools = task, model, Tools(site, task)
        self._max_turns, self._timeout = site.settings.wiki_turns, site.settings.wiki_timeout
        self._deadline = time.monotonic() + self._timeout
        self._instructions = f"{task.rules}\n{prompting.prompt('tools')}"
        tools = (*READING, *WRITING) if task.writes else READING
        self._schema = _schema([*tools, _FINISH])
        self._history: list[tuple[str, str]] = []
        self._failures = self._refusals = 0

    def run(self) -> Work:
        for turns_left in range(self._max_turns, 0, -1):
            all_succeeded = True
            for call in self._next_calls(turns_left):
                if text_in(call, "tool").lower() != _FINISH:
                    self._history.append((_call_label(call), result := self._tools.call(call)))
                    all_succeeded &= not result.startswith("Error: ")
                elif not all_succeeded:
                    self._history.append((_FINISH, "Error: a call before it failed; put that right first"))
                elif self._is_accepted(answer := text_in(call, "text")):
                    return Work(self._tools.written, answer)
        raise errors.out_of_turns(self._max_turns)

    def _is_accepted(self, answer: str) -> bool:
        """Check the finished work, and tell the model what is wrong. Raise after too many refusals."""
        if problems := self._task.problems(self._tools.written, answer):
            self._refusals += 1
            if self._refusals == _MAX_REFUSALS:
                raise errors.refused(problems)
            self._history.append(
                (_FINISH, "Error: put these right, then finish:\n" + "\n".join(problems[:20]))
            )
        return not problems

    def _next_calls(self, turns_left: int) -> list[Object]:
        """Ask the model for its next calls.

        A reply that was cut off, or is no list of calls, gives none, and the model is told why.
        """
        try:
            calls = _parse_calls(self._ask_with_retries(self._transcript(turns_left)))
        except ProviderError as error:
            self._failures += 1
            is_bad_reply = isinstance(error, CutOffError) or not (
                error.permanent or isinstance(error, OutageError)
            )
            if not is_bad_reply or self._failures == _MAX_FAILURES_IN_A_ROW:
                raise errors.JobError(f"the wiki is unchanged, because {error}") from None
            advice = " Send less at a time." if isinstance(error, CutOffError) else ""
            self._history.append(("your reply", f"Error: {error}. Nothing was done.{advice}"))
            return []
        self._failures = 0
        return calls

    def _ask_with_retries(self, text: str) -> str:
        """Ask, and retry through an outage. That costs no turn, and the model is not told of it."""
        for usual_wait in _OUTAGE_WAITS:
            try:
                return self._ask(text)
            except OutageError as error:
                wait = error.retry_after or usual_wait
                # A provider that has never answered is probably not running, so do not wait for it.
                is_absent = isinstance(error, UnreachableError) and not self._history
                if is_absent or wait >= self._remaining():
                    raise
                time.sleep(wait)
        return self._ask(text)

    def _ask(self, text: str) -> str:
        """Ask the model once.

        It runs on a thread, since the provider's timeout may be longer than the job's.
        """
        replies: queue.SimpleQueue[str | Exception] = queue.SimpleQueue()

        def ask() -> None:
            try:
                replies.put(self._model.complete(self._instructions, text, self._schema))
            except Exception as error:
                replies.put(error)

        if self._remaining():
            threading.Thread(target=ask, name="memex-wiki-model", daemon=True).start()
        try:
            reply = replies.get(timeout=self._remaining())
        except queue.Empty:
            raise errors.timed_out(self._timeout) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _remaining(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def _transcript(self, turns_left: int) -> str:
        """Return the prompt for one turn: the request, and the calls so far with their results."""
        steps, room = [], _MAX_HISTORY_CHARACTERS
        for label, result in reversed(self._history):
            room -= len(result)
            shown = result if room >= 0 else "(No longer shown. Call it again if you need it.)"
            steps.append(
                f"<call>{label}</call>\n<result>\n{shown.replace('</result>', '</ result>')}\n</result>"
            )
        so_far = "\n\n".join(reversed(steps)) or "None yet."
        return prompting.prompt("turn", request=self._task.request, calls=so_far, left=turns_left)


def _parse_calls(reply: str) -> list[Object]:
    """Parse the tool calls in a model's reply. Raise if there are none, or too many."""
    value: Any = object_in(reply.strip())
    if not value:  # A page may hold a code fence, so the outermost braces are tried before any fence.
        with suppress(ValueError, RecursionError):
            after_thinking = reply.rpartition("</think>")[2]
            value = json.loads(after_thinking[after_thinking.index("{") : after_thinking.rindex("}") + 1])
    value = value or parse_reply(reply)
    calls = objects_in(value.get("calls", [value]) if isinstance(value, dict) else value)
    if not any("tool" in call for call in calls):
        raise ProviderError("the model's reply holds no tool call")
    if len(calls) > _MAX_CALLS_PER_TURN:
        raise ProviderError(f"the model's reply holds more than {_MAX_CALLS_PER_TURN} tool calls")
    return calls


def _call_label(call: Object) -> str:
    """Return a short form of a call for the transcript, without the text that it writes."""
    words = [text_in(call, name)[:200] for name in ("tool", "path")]
    if words[0] not in WRITING:
        words += [text_in(call, "text")[:200], f"from {call['offset']}"[:40] if call.get("offset") else ""]
    return " ".join(filter(None, words))


def _schema(tools: list[str]) -> dict[str, Any]:
    """Return the JSON schema of a reply that calls these tools."""

    def strict_object(**properties: object) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": properties,
            "required": [*properties],
            "additionalProperties": False,
        }

    text = {"type": "string"}
    call = strict_object(
        tool=text | {"enum": tools}, path=text, old=text, text=text, offset={"type": "integer"}
    )
    return strict_object(calls={"type": "array", "items": call})
