"""A wiki's agent: which it is, what it may use, and what it is told. The wording is in `prompts/`."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError
from memex.domain.names import Actor, choose
from memex.domain.untrusted import object_in
from memex.domain.vaults import Finding, Usage
from memex.models import catalog
from memex.models.providers import services
from memex.storage import properties
from memex.storage.operations import audit
from memex.wiki import claims, sources
from memex.wiki.directory import (
    INDEX,
    SCHEMA,
    Folder,
    WikiContext,
    decode_any,
    text_of_file,
    without_surrogates,
)
from memex.wiki.pages import Pages, is_page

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


class RunnerChoice(NamedTuple):
    """A wiki's runner and model. Either is None if it is not set."""

    runner: str | None
    model: str | None


def chosen_runner(site: WikiContext) -> RunnerChoice:
    """Return the wiki's runner and model. With an LLM and no other choice, that is the built-in runner."""
    with site.db.read() as tx:
        values = properties.get_all(tx)
    if values.get("wiki_runner") == CLAUDE:
        return RunnerChoice(CLAUDE, values.get("wiki_model"))
    return RunnerChoice(BUILT_IN if "llm" in values else None, values.get("llm"))


def configure(
    site: WikiContext,
    actor: Actor,
    runner: str | None,
    model: str | None,
    tools: Sequence[str] | None,
    instructions: str | None,
) -> None:
    """Change the settings that are not None. An empty model unsets it. All are checked before any changes."""
    current = chosen_runner(site).runner or BUILT_IN
    values: dict[str, str | None] = {"wiki_runner": choose("runner", runner or current, (BUILT_IN, CLAUDE))}
    if model is not None and values["wiki_runner"] == BUILT_IN:
        values["llm"] = catalog.parse_llm(limits.check_text("the model", model, 1000)).name if model else None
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


def log_in(site: WikiContext, actor: Actor, key: str) -> None:
    """Store the agent's credentials: a key or token for Claude Code, or the key of the LLM's provider."""
    key, choice = limits.check_text("the key", key, _MAX_KEY_BYTES).strip(), chosen_runner(site)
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
        raise InvalidInputError(no_runner_message(site.folder))
    with site.db.write() as tx:
        audit.record(tx, actor, "log in", "wiki")


def allowed_tools(folder: Folder) -> list[str]:
    """Return the optional tools that the owner has allowed. Any other name in the file is ignored."""
    named = re.findall(r"\w+", re.sub(r"#.*", "", _read_leniently(folder.tools / _TOOLS_FILE).lower()))
    return [tool for tool in OPTIONAL_TOOLS if tool.lower() in named]


def read_instructions(folder: Folder) -> str:
    """Return the owner's instructions for the agent. Raise if the file is not Unicode."""
    return text_of_file(folder.instructions)


def instructions_to_show(folder: Folder) -> str:
    """Return the instructions even if they are not Unicode, so that the wiki can still be managed."""
    return _read_leniently(folder.instructions)


def no_runner_message(folder: Folder) -> str:
    """Return the message that says how to set up a runner."""
    return (
        f"this wiki has no runner; set one up with: memex wiki config {folder.id} --model PROVIDER/MODEL, "
        f"or: memex wiki config {folder.id} --runner claude"
    )


def _read_leniently(file: Path) -> str:
    """Return a file's text with invalid bytes replaced, or nothing if it is missing."""
    return without_surrogates(decode_any(file.read_bytes())) if file.is_file() else ""


def _optional_tools(tools: Sequence[str]) -> list[str]:
    """Return the optional tools among these. One that is always given is accepted; an unknown one raises."""
    named = {tool.lower() for tool in limits.check_labels("a tool", tools)}
    known = {tool.lower() for tool in (*READING_TOOLS, *WRITING_TOOLS, *OPTIONAL_TOOLS)}
    if unknown := sorted(named - known):
        raise InvalidInputError(
            f"a wiki's agent cannot have {unknown[0][:80]!r}; choose from {', '.join(OPTIONAL_TOOLS)}"
        )
    return [tool for tool in OPTIONAL_TOOLS if tool.lower() in named]


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a runner is given.

    `writes` lets it edit pages, and `looks_outside` lets it use the optional tools and servers. `problems`
    returns what would be wrong with some written texts and an answer. `report` takes what it has used so far.
    """

    rules: str
    request: str
    pages: Pages
    index: str
    writes: bool
    looks_outside: bool
    problems: Callable[[Mapping[str, str], str], list[str]]
    report: Callable[[Usage], None]


@dataclass(frozen=True)
class Work:
    """What an agent wrote, by path, and its final reply."""

    written: dict[str, str]
    answer: str


_MAX_INLINE_CHARACTERS = 12_000
_MAX_RELATED, _MAX_FINDINGS = 12, 60
_MAX_PROBES, _PROBE_CHARACTERS = 12, 600


def render_prompt(name: str, **values: object) -> str:
    """Return a file of `prompts/` with these values filled in."""
    return Template(files(__package__).joinpath("prompts", f"{name}.md").read_text("utf-8")).substitute(
        values
    )


def rules_prompt(site: WikiContext, writes: bool) -> str:
    """Return the rules of a job, with the owner's instructions less their HTML comments."""
    given = re.sub(r"(?s)<!--(?:(?!<!--).)*?-->", "", read_instructions(site.folder)).strip()
    writing = render_prompt("writing") + "\n" if writes else ""
    return render_prompt(
        "rules", writing=writing, instructions=given or "None.", today=times.local_day(times.now())
    )


def ingest_prompt(site: WikiContext, pages: Pages, index: str, new: Sequence[str]) -> str:
    """Return the request to work `new` sources in. It names the pages that cite their other versions."""
    versions, lines = sources.versions(sources.list_sources(site.folder)), []
    for path in new:
        uploads = versions[sources.original_name(path)]
        earlier = uploads[: uploads.index(path)]
        lines.append(f"- wiki/{path}" + (f" (an earlier version: wiki/{earlier[-1]})" if earlier else ""))
    replaced = {path for source in new for path in versions[sources.original_name(source)]} - set(new)
    citing = [path for path in pages.paths() if replaced and replaced & set(pages.cited(pages.page(path)))]
    return render_prompt(
        "ingest",
        sources="\n".join(lines),
        citing="\n".join(f"- wiki/{path}" for path in citing) or "None.",
        state=_describe_wiki(site, pages, index, _probes(site, new)),
    )


def query_prompt(site: WikiContext, pages: Pages, index: str, question: str) -> str:
    """Return the request to answer a question."""
    return render_prompt("query", question=question, state=_describe_wiki(site, pages, index, [question]))


def lint_prompt(site: WikiContext, pages: Pages, index: str, findings: Sequence[Finding]) -> str:
    """Return the request to review the wiki, given what code has found."""
    listed = "\n".join(
        f"- {finding.kind}: wiki/{finding.path}: {finding.detail}" for finding in findings[:_MAX_FINDINGS]
    )
    return render_prompt("lint", findings=listed or "None.", state=_describe_wiki(site, pages, index, []))


def _describe_wiki(site: WikiContext, pages: Pages, index: str, probes: Sequence[str]) -> str:
    """Describe the wiki: its schema, its index, and the pages that best match the `probes`."""
    ranked = sorted(
        (pair for probe in probes for pair in enumerate(site.search(probe))), key=lambda pair: pair[0]
    )
    found = dict.fromkeys(hit.source_uri or "" for _, hit in ranked)
    related = [
        f"- wiki/{path}: {claims.excerpt(pages.texts[path], ' '.join(probes))}"
        for path in [path for path in found if path in pages.texts and is_page(path)][:_MAX_RELATED]
    ]
    return render_prompt(
        "state",
        schema=_inline(SCHEMA, pages.texts.get(SCHEMA, "")),
        index=_inline(INDEX, index),
        related="\n".join(related) or "None.",
    )


def _inline(path: str, text: str) -> str:
    """Return a file's text for a prompt, or only its beginning if it is long."""
    if len(text) <= _MAX_INLINE_CHARACTERS:
        return text.strip()
    shown = text[:_MAX_INLINE_CHARACTERS].rpartition("\n")[0]
    return f"{shown}\n\n(This is only its beginning. Search wiki/{path} for the rest.)"


def _probes(site: WikiContext, paths: Sequence[str]) -> list[str]:
    """Return evenly spread excerpts of the sources, to search the wiki with."""
    probes = []
    for path in paths[:_MAX_PROBES]:
        with suppress(InvalidInputError):
            text = sources.text_of(site.folder, path)
            step = max(_PROBE_CHARACTERS, len(text) // max(1, _MAX_PROBES // len(paths)) + 1)
            probes += [text[start : start + _PROBE_CHARACTERS] for start in range(0, len(text), step)]
    return [probe for probe in probes if probe.strip()]
