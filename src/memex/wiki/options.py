"""Which agent a wiki has, and what that may use."""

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
_INSTRUCTION_BYTES, _KEY_BYTES = 64 * limits.KIB, 16 * limits.KIB


class Choice(NamedTuple):
    """A wiki whose knowledge base has an LLM uses the built-in runner unless it is told otherwise."""

    runner: str | None
    model: str | None


def chosen(site: Site) -> Choice:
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
    """What is None stays as it is, and an empty model is none. All is checked before anything changes."""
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
        texts[site.folder.tools / _TOOLS_FILE] = "".join(f"{tool}\n" for tool in _optional(tools))
    if instructions is not None:
        checked = instructions.strip() and limits.check_text(
            "the instructions", instructions, _INSTRUCTION_BYTES
        )
        texts[site.folder.instructions] = checked
    with site.folder.file_errors():
        for path, text in texts.items():
            site.folder.replace(path, text.encode())
    with site.db.write() as tx:
        properties.put(tx, **values)
        audit.record(tx, actor, "configure", "wiki")


def log_in(site: Site, actor: Actor, key: str) -> None:
    """Claude Code takes a key or a token; an LLM, its provider's key."""
    key, choice = limits.check_text("the key", key, _KEY_BYTES).strip(), chosen(site)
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
    """Whatever else has been written into the file is never given."""
    named = re.findall(r"\w+", re.sub(r"#.*", "", _leniently(folder.tools / _TOOLS_FILE).lower()))
    return [tool for tool in OPTIONAL_TOOLS if tool.lower() in named]


def instructions(folder: Folder) -> str:
    return text_of_file(folder.instructions)


def instructions_to_show(folder: Folder) -> str:
    """A job refuses a file that is not Unicode, but its wiki can still be listed, mended and destroyed."""
    return _leniently(folder.instructions)


def no_runner(folder: Folder) -> str:
    return (
        f"this wiki has no runner; set one up with: memex wiki config {folder.id} --model PROVIDER/MODEL, "
        f"or: memex wiki config {folder.id} --runner claude"
    )


def _leniently(file: Path) -> str:
    return legible(as_is(file.read_bytes())) if file.is_file() else ""


def _optional(tools: Sequence[str]) -> list[str]:
    """Naming a tool that is always there does no harm."""
    named = {tool.lower() for tool in limits.check_labels("a tool", tools)}
    known = {tool.lower() for tool in (*READING_TOOLS, *WRITING_TOOLS, *OPTIONAL_TOOLS)}
    if unknown := sorted(named - known):
        raise InvalidInputError(
            f"a wiki's agent cannot have {unknown[0][:80]!r}; choose from {', '.join(OPTIONAL_TOOLS)}"
        )
    return [tool for tool in OPTIONAL_TOOLS if tool.lower() in named]
