"""Claude Code as a language model."""

import os

from memex.domain.loose_json import Object, object_in, text_in
from memex.models.agents.call import AgentFailedError, Answer, Call, total
from memex.models.agents.processes import Ended

_TOKEN_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


def ask(call: Call, text: str) -> Answer:
    """Ask Claude Code for one reply, with no tools and no saved session."""
    # Safe mode switches off hooks, MCP servers, plugins and CLAUDE.md, and keeps the login.
    arguments = ["-p", "--safe-mode", "--tools", "", "--no-session-persistence", "--max-turns", "1"]
    arguments += ["--output-format", "json", "--system-prompt-file", str(call.instructions)]
    variables: dict[str, str | None] = {"ENABLE_CLAUDEAI_MCP_SERVERS": "false"}
    if not os.environ.get("ANTHROPIC_BASE_URL"):
        variables["ANTHROPIC_API_KEY"] = None  # Headless, it would bill this key and not the subscription.
    ended = call.run([*arguments, "--model", call.model or "sonnet"], text, variables)
    result = result_of(ended)
    if not has_succeeded(ended, result):
        raise AgentFailedError(complaint(ended, result))
    return Answer(text_in(result, "result"), total(object_in(result.get("usage")), *_TOKEN_FIELDS))


def result_of(ended: Ended) -> Object:
    """Return the object that `claude -p --output-format json` printed last."""
    return object_in(ended.output.strip()) or object_in(ended.output.strip().rpartition("\n")[2])


def has_succeeded(ended: Ended, result: Object) -> bool:
    is_success = (result.get("type"), result.get("subtype")) == ("result", "success")
    return is_success and not ended.code and not result.get("is_error")


def complaint(ended: Ended, result: Object) -> str:
    """Return Claude Code's error message. It may hold a secret."""
    errors = result.get("errors")
    message = (
        "; ".join(map(str, errors)) if isinstance(errors, list) and errors else text_in(result, "result")
    )
    message = message or ended.errors.strip() or ended.output
    if "unknown option" in message:
        message += "; Memex needs Claude Code 2.1.169 or later, so run: claude update"
    return message
