"""Choose a wiki's agent, and what it may use."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.loose_json import object_in
from memex.domain.vocabulary import Actor, choose
from memex.models import naming
from memex.models.providers import services
from memex.storage import audit, properties
from memex.wiki.folder import Folder, text_of_file
from memex.wiki.site import Site
from memex.wiki.texts import as_is, legible

BUILT_IN, CLAUDE = "builtin", "claude"
READING_TOOLS, WRITING_TOOLS = ("Read", "Glob", "Grep"), ("Write", "Edit")
OPTIONAL_TOOLS = ("NotebookEdit", "WebFetch", "WebSearch")
KEY_FILE, LOGIN_FILE = "key", ".credentials.json"
# A login's refresh token works once, so whichever copy renews it first logs the other out.
NO_COPIED_LOGIN = (
    "a copy of .credentials.json would log you out of Claude Code; "
    "run claude setup-token, and give what it prints to: memex wiki login"
)

_TOOLS_FILE = "allowed-tools"
_CLAUDE_MODEL = re.compile(r"\w[\w.:@\[\]-]{0,199}", re.ASCII)
_MAX_INSTRUCTION_BYTES, _MAX_KEY_BYTES = 64 * limits.KIB, 16 * limits.KIB


class Choice(NamedTuple):
    """A wiki's runner and model. Either is None if it is not set."""

    runner: str | None
    model: str | None


def chosen(site: Site) -> Choice:
    """Return the wiki's runner and model. With an LLM and no other choice, that is the built-in runner."""
    with site.db.read() as tx:
        values = properties.get_all(tx)
    if values.get("wiki_runner") == CLAUDE:
        return Choice(CLAUDE, values.get("wiki_model"))
    return Choice(BUILT_IN if "llm" in values else None, values.get("llm"))


def configure(
    site: Site,
    actor: Actor,
    runner: str | None,
    model: str | None,
    tools: Sequence[str] | None,
    instructions: str | None,
) -> None:
    """Change the settings that are not None. An empty model unsets it. All are checked before any changes."""
    current = chosen(site).runner or BUILT_IN
    values: dict[str, str | None] = {"wiki_runner": choose("runner", runner or current, (BUILT_IN, CLAUDE))}
    if model is not None and values["wiki_runner"] == BUILT_IN:
        values["llm"] = naming.llm(limits.check_text("the model", model, 1000)).name if model else None
    elif model is not None:
        if model and not _CLAUDE_MODEL.fullmatch(model):
            raise InvalidInputError(f"{model[:80]!r} is not a model of Claude Code; write it like sonnet")
        values["wiki_model"] = model or None
    texts = {}
    if tools is not None:
        texts[site.folder.tools / _TOOLS_FILE] = "".join(f"{tool}\n" for tool in _optional_tools(tools))
    if instructions is not None:
        checked = instructions.strip() and limits.check_text(
            "the instructions", instructions, _MAX_INSTRUCTION_BYTES
        )
        texts[site.folder.instructions] = checked
    with site.folder.file_errors():
        for path, text in texts.items():
            site.folder.replace(path, text.encode())
    with site.db.write() as tx:
        properties.put(tx, **values)
        audit.record(tx, actor, "configure", "wiki")


def log_in(site: Site, actor: Actor, key: str) -> None:
    """Store the agent's credentials: a key or token for Claude Code, or the key of the LLM's provider."""
    key, choice = limits.check_text("the key", key, _MAX_KEY_BYTES).strip(), chosen(site)
    if choice.runner == CLAUDE:
        if object_in(key):
            raise InvalidInputError(f"{NO_COPIED_LOGIN} {site.folder.id}")
        if not re.fullmatch(r"[!-z|~]+", key):
            raise InvalidInputError("a key is one line of ASCII without spaces")
        with site.folder.locked("files"):
            site.folder.drop_credentials()
            site.folder.replace(site.folder.credentials / KEY_FILE, key.encode(), private=True)
    elif remote := services.parse(choice.model or ""):
        site.models.set_key(remote.provider, remote.url, key)
    else:
        raise InvalidInputError(no_runner(site.folder))
    with site.db.write() as tx:
        audit.record(tx, actor, "log in", "wiki")


def allowed_tools(folder: Folder) -> list[str]:
    """Return the optional tools that the owner has allowed. Any other name in the file is ignored."""
    named = re.findall(r"\w+", re.sub(r"#.*", "", _read_leniently(folder.tools / _TOOLS_FILE).lower()))
    return [tool for tool in OPTIONAL_TOOLS if tool.lower() in named]


def instructions(folder: Folder) -> str:
    """Return the owner's instructions for the agent. Raise if the file is not Unicode."""
    return text_of_file(folder.instructions)


def instructions_to_show(folder: Folder) -> str:
    """Return the instructions even if they are not Unicode, so that the wiki can still be managed."""
    return _read_leniently(folder.instructions)


def no_runner(folder: Folder) -> str:
    """Return the message that says how to set up a runner."""
    return (
        f"this wiki has no runner; set one up with: memex wiki config {folder.id} --model PROVIDER/MODEL, "
        f"or: memex wiki config {folder.id} --runner claude"
    )


def _read_leniently(file: Path) -> str:
    """Return a file's text with invalid bytes replaced, or nothing if it is missing."""
    return legible(as_is(file.read_bytes())) if file.is_file() else ""


def _optional_tools(tools: Sequence[str]) -> list[str]:
    """Return the optional tools among these. One that is always given is accepted; an unknown one raises."""
    named = {tool.lower() for tool in limits.check_labels("a tool", tools)}
    known = {tool.lower() for tool in (*READING_TOOLS, *WRITING_TOOLS, *OPTIONAL_TOOLS)}
    if unknown := sorted(named - known):
        raise InvalidInputError(
            f"a wiki's agent cannot have {unknown[0][:80]!r}; choose from {', '.join(OPTIONAL_TOOLS)}"
        )
    return [tool for tool in OPTIONAL_TOOLS if tool.lower() in named]
