"""The built-in runner: a loop of tool calls on any provider's model.

The calls are JSON replies, not a provider's own tool calls, so that every model can make them.
"""

import json
import queue
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from memex.domain.errors import CutOffError, InvalidInputError, OutageError, ProviderError, UnreachableError
from memex.domain.untrusted import Object, object_in, objects_in, text_in
from memex.domain.vaults import Usage
from memex.graph.llm import parse_reply
from memex.models.chat import ChatModel
from memex.text.secrets import redact
from memex.text.tokens import count_tokens, one_line_preview
from memex.wiki import agent, claims, directory, sources, validation
from memex.wiki.agent import Task, Work
from memex.wiki.directory import INDEX, LOG, WikiContext, normalised
from memex.wiki.pages import is_page, is_raw

READING, WRITING = ("read", "glob", "grep", "search"), ("write", "edit")

_MAX_READ_CHARACTERS = 16_000
_MAX_LINES, _MAX_LINE_LENGTH = 60, 300


class _ToolError(Exception):
    """A mistake that the model is told of, and may correct."""


class Tools:
    """The built-in runner's tools. They edit texts in memory, so no path from a model reaches the disk."""

    def __init__(self, site: WikiContext, task: Task) -> None:
        self._site, self._task = site, task
        self._texts = task.pages.texts | {INDEX: task.index}
        self._read_only: dict[str, str] = {}

    @property
    def written(self) -> dict[str, str]:
        """The texts that the model has changed, by path."""
        before = self._task.pages.texts
        return {
            path: text for path, text in self._texts.items() if path != INDEX and text != before.get(path)
        }

    def call(self, call: Object) -> str:
        """Run a tool call, and return its result or error for the model.

        Reaching outside the wiki, or writing to raw/, raises instead, which ends the job.
        """
        tool, given = text_in(call, "tool").lower(), text_in(call, "path")
        old, text = (normalised(text_in(call, name)) for name in ("old", "text"))
        path = _wiki_path(given)
        if tool in WRITING and is_raw(path):
            raise directory.refusal_error([directory.read_only_message(path)])
        try:
            match tool:
                case "read":
                    offset = call.get("offset")
                    return self._read(path, max(offset, 0) if isinstance(offset, int) else 0)
                case "write":
                    return self._write(path, text)
                case "edit":
                    return self._edit(path, old, text)
                case "glob":
                    return _listing([f"wiki/{name}" for name in self._matching(path or text)])
                case "grep":
                    return _listing(list(self._grep(text, path)))
                case "search":
                    return self._search(text)
            raise _ToolError(f"there is no tool {tool[:40]!r}")
        except (_ToolError, InvalidInputError) as error:
            return f"Error: {error}"

    def _text(self, path: str) -> str:
        if path in self._texts:
            return self._texts[path]
        if path not in self._task.pages.names:
            raise _ToolError(f"wiki/{path} does not exist")
        if path not in self._read_only:  # A source keeps its secrets, but no provider is sent them.
            self._read_only[path] = redact(sources.text_of(self._site.folder, path))
        return self._read_only[path]

    def _read(self, path: str, offset: int) -> str:
        text, end = self._text(path), offset + _MAX_READ_CHARACTERS
        more = f"\n(More follows: read again with offset {end}.)" if end < len(text) else ""
        return text[offset:end] + more

    def _write(self, path: str, text: str) -> str:
        if not self._task.writes:
            raise _ToolError("this job can only read")
        if path in (INDEX, LOG):
            raise _ToolError(f"Memex writes {path} itself")
        if path not in self._texts and (problem := validation.name_problem(path)):
            raise _ToolError(problem)
        self._texts[path] = text if text.endswith("\n") else text + "\n"
        known = claims.uncited(self._task.pages.texts.get(path, ""))
        if is_page(path) and (uncited := [claim for claim in claims.uncited(text) if claim not in known]):
            return f"Saved, but cite a source for {claims.quoted(uncited)}, or take it out."
        return "Saved."

    def _edit(self, path: str, old: str, new: str) -> str:
        text = self._text(path)
        if not old or text.count(old) != 1:
            raise _ToolError(
                f"`old` must occur exactly once in wiki/{path}, but occurs {text.count(old)} times"
            )
        return self._write(path, text.replace(old, new))

    def _matching(self, pattern: str) -> list[str]:
        """Return the files that match a glob pattern, a file's path or a folder's."""
        pattern, names = _wiki_path(pattern), sorted({*self._task.pages.names, *self._texts})
        patterns = {pattern or "*", pattern.replace("**/", ""), f"{pattern}/*"}
        return [name for name in names if any(fnmatchcase(name, glob) for glob in patterns)]

    def _grep(self, words: str, within: str) -> Iterator[str]:
        """Yield the lines that hold any of the `|`-separated words.

        It takes no regular expression, since a model could write one that runs for ever.
        """
        if not (wanted := [word.strip().casefold() for word in words.split("|") if word.strip()]):
            raise _ToolError("`text` is empty")
        for path in self._matching(within):
            if within or (path in self._texts and path != INDEX):
                with suppress(InvalidInputError):
                    for line in self._text(path).splitlines():
                        if places := [at for word in wanted if (at := line.casefold().find(word)) >= 0]:
                            start = max(0, min(places) - _MAX_LINE_LENGTH // 2)
                            yield f"wiki/{path}: {line[start : start + _MAX_LINE_LENGTH]}"

    def _search(self, query: str) -> str:
        found = [
            f"wiki/{path}: {claims.excerpt(redact(self._texts.get(path, hit.content)), query)}"
            for hit in self._site.search(query)
            if (path := hit.source_uri or "") in self._task.pages.names
        ]
        return _listing(found)


def _wiki_path(given: str) -> str:
    """Return a path relative to `wiki/`, whether or not it names that folder. Raise if it is outside."""
    path = given.strip().replace("\\", "/").removeprefix("/workspace/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts or (parts and (path.startswith(("/", "~")) or re.match(r"[A-Za-z]:/", path))):
        raise directory.refusal_error([directory.outside_message(given)])
    return "/".join(parts[1:] if parts[:1] == ["wiki"] else parts)


def _listing(lines: list[str]) -> str:
    """Join lines into a tool's result, cut short if there are many."""
    shown = lines[:_MAX_LINES]
    if (more := len(lines) - _MAX_LINES) > 0:
        shown.append(f"({more:,} more: narrow it.)")
    return "\n".join(shown) or "Nothing found."


_FINISH = "finish"
_MAX_CALLS_PER_TURN = 20
_MAX_FAILURES_IN_A_ROW, _MAX_REFUSALS = 3, 3
# About four minutes in all, unless the provider names its own waits.
_OUTAGE_WAITS = (2, 4, 8, 15, 30, 60, 120)
# About 30,000 tokens. Beyond it the oldest results are left out.
_MAX_HISTORY_CHARACTERS = 100_000


class _Step(NamedTuple):
    """A call in the transcript. `sent` is what the model wrote in it, which it may have to repair."""

    label: str
    result: str
    sent: str = ""


def run(site: WikiContext, task: Task, model_name: str) -> Work:
    return _AgentLoop(site, task, site.models.chat(model_name)).run()


class _AgentLoop:
    """Asks the model for tool calls and runs them, until it finishes with work that passes the checks."""

    def __init__(self, site: WikiContext, task: Task, model: ChatModel) -> None:
        self._task, self._model, self._tools = task, model, Tools(site, task)
        self._max_turns, self._timeout = site.settings.wiki_turns, site.settings.wiki_timeout
        self._deadline = time.monotonic() + self._timeout
        self._instructions = "\n".join(
            [
                task.rules,
                agent.render_prompt("tools"),
                agent.render_prompt("writing-tools") if task.writes else "",
            ]
        )
        tools = (*READING, *WRITING) if task.writes else READING
        self._schema = _schema([*tools, _FINISH])
        self._history: list[_Step] = []
        self._used: Counter[str] = Counter()
        self._failures = self._refusals = 0

    def run(self) -> Work:
        try:
            return self._take_turns()
        finally:
            self._report()

    def _report(self) -> None:
        step = one_line_preview(redact(self._history[-1].label), 100) if self._history else ""
        self._task.report(Usage(**self._used, step=step))

    def _take_turns(self) -> Work:
        for turns_left in range(self._max_turns, 0, -1):
            all_succeeded = True
            for call in self._next_calls(turns_left):
                if text_in(call, "tool").lower() != _FINISH:
                    result = self._tools.call(call)
                    self._history.append(_Step(_call_label(call), result, _sent_in(call)))
                    all_succeeded &= not result.startswith("Error: ")
                elif not all_succeeded:
                    self._history.append(
                        _Step(_FINISH, "Error: a call before it failed; put that right first", _sent_in(call))
                    )
                elif self._is_accepted(call):
                    return Work(self._tools.written, text_in(call, "text"))
            self._report()
        raise directory.turn_limit_error(self._max_turns)

    def _is_accepted(self, finish: Object) -> bool:
        """Check the finished work, and tell the model what is wrong. Raise after too many refusals."""
        if problems := self._task.problems(self._tools.written, text_in(finish, "text")):
            self._used["refused"] += 1
            self._refusals += 1
            if self._refusals == _MAX_REFUSALS:
                raise directory.refusal_error(problems)
            self._history.append(
                _Step(
                    _FINISH,
                    "Error: put these right, then finish:\n" + "\n".join(problems[:20]),
                    _sent_in(finish),
                )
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
            self._used["refused"] += is_bad_reply
            if not is_bad_reply or self._failures == _MAX_FAILURES_IN_A_ROW:
                raise directory.JobError(f"the wiki is unchanged, because {error}") from None
            advice = " Send less at a time." if isinstance(error, CutOffError) else ""
            self._history.append(_Step("your reply", f"Error: {error}. Nothing was done.{advice}"))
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
            self._used.update(calls=1, input_tokens=count_tokens(self._instructions + text))
            threading.Thread(target=ask, name="memex-wiki-model", daemon=True).start()
        try:
            reply = replies.get(timeout=self._remaining())
        except queue.Empty:
            raise directory.timeout_error(self._timeout) from None
        if isinstance(reply, Exception):
            raise reply
        self._used["output_tokens"] += count_tokens(reply)
        return reply

    def _remaining(self) -> float:
        return max(0.0, self._deadline - time.monotonic())

    def _transcript(self, turns_left: int) -> str:
        """Return the prompt for one turn: the request, and the calls so far with their results."""
        steps, room = [], _MAX_HISTORY_CHARACTERS
        for label, result, sent in reversed(self._history):
            room -= len(result) + len(sent)
            if room >= 0:
                steps.append(f"<call>{label}</call>\n{sent}{_tagged('result', result)}")
            else:
                steps.append(f"<call>{label}</call>\n(No longer shown. Read it again if you need it.)\n")
        so_far = "\n".join(reversed(steps)).rstrip() or "None yet."
        return agent.render_prompt("turn", request=self._task.request, calls=so_far, left=turns_left)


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
    if words[0].lower() not in WRITING:
        words += [text_in(call, "text")[:200], f"from {call['offset']}"[:40] if call.get("offset") else ""]
    return " ".join(filter(None, words))


def _sent_in(call: Object) -> str:
    """Return the texts that a call writes or answers with, for the transcript."""
    if text_in(call, "tool").lower() in READING:
        return ""
    return "".join(_tagged(name, text) for name in ("old", "text") if (text := text_in(call, name)))


def _tagged(tag: str, text: str) -> str:
    """Return a text between tags that nothing in it can close."""
    return f"<{tag}>\n{text.replace(f'</{tag}>', f'</ {tag}>')}\n</{tag}>\n"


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
