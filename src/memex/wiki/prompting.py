"""Build an agent's prompts. Their wording is in `prompts/`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from string import Template

from memex.domain import times
from memex.domain.errors import InvalidInputError
from memex.domain.wikis import Finding
from memex.text.tokens import one_line_preview
from memex.wiki import options, sources
from memex.wiki.folder import INDEX, SCHEMA
from memex.wiki.pages import Pages, is_page
from memex.wiki.site import Site

_MAX_INLINE_CHARACTERS = 12_000
_MAX_RELATED, _MAX_FINDINGS = 12, 60
_MAX_PROBES, _PROBE_CHARACTERS = 12, 600


def prompt(name: str, **values: object) -> str:
    """Return a file of `prompts/` with these values filled in."""
    return Template(files(__package__).joinpath("prompts", f"{name}.md").read_text("utf-8")).substitute(
        values
    )


def rules(site: Site) -> str:
    """Return the rules of every job, with the owner's instructions less their HTML comments."""
    given = re.sub(r"(?s)<!--(?:(?!<!--).)*?-->", "", options.instructions(site.folder)).strip()
    return prompt("rules", instructions=given or "None.", today=times.rfc3339(times.now())[:10])


def ingest(site: Site, pages: Pages, index: str, new: Sequence[str]) -> str:
    """Return the request to work `new` sources in. It names the pages that cite their other versions."""
    versions, lines = sources.versions(sources.listed(site.folder)), []
    for path in new:
        uploads = versions[sources.original_name(path)]
        earlier = uploads[: uploads.index(path)]
        lines.append(f"- wiki/{path}" + (f" (an earlier version: wiki/{earlier[-1]})" if earlier else ""))
    replaced = {path for source in new for path in versions[sources.original_name(source)]} - set(new)
    citing = [path for path in pages.paths() if replaced and replaced & set(pages.cited(pages.page(path)))]
    return prompt(
        "ingest",
        sources="\n".join(lines),
        citing="\n".join(f"- wiki/{path}" for path in citing) or "None.",
        state=_describe_wiki(site, pages, index, _probes(site, new)),
    )


def query(site: Site, pages: Pages, index: str, question: str) -> str:
    """Return the request to answer a question."""
    return prompt("query", question=question, state=_describe_wiki(site, pages, index, [question]))


def lint(site: Site, pages: Pages, index: str, findings: Sequence[Finding]) -> str:
    """Return the request to review the wiki, given what code has found."""
    listed = "\n".join(
        f"- {finding.kind}: wiki/{finding.path}: {finding.detail}" for finding in findings[:_MAX_FINDINGS]
    )
    return prompt("lint", findings=listed or "None.", state=_describe_wiki(site, pages, index, []))


def _describe_wiki(site: Site, pages: Pages, index: str, probes: Sequence[str]) -> str:
    """Describe the wiki: its schema, its index, and the pages that best match the `probes`."""
    related: dict[str, str] = {}
    ranked = sorted(
        (pair for probe in probes for pair in enumerate(site.search(probe))), key=lambda pair: pair[0]
    )
    for _, hit in ranked:
        if (path := hit.source_uri or "") in pages.texts and is_page(path) and len(related) < _MAX_RELATED:
            related.setdefault(path, f"- wiki/{path}: {one_line_preview(hit.content)}")
    return prompt(
        "state",
        schema=_inline(SCHEMA, pages.texts.get(SCHEMA, "")),
        index=_inline(INDEX, index),
        related="\n".join(related.values()) or "None.",
    )


def _inline(path: str, text: str) -> str:
    """Return a file's text for a prompt, or only its beginning if it is long."""
    if len(text) <= _MAX_INLINE_CHARACTERS:
        return text.strip()
    shown = text[:_MAX_INLINE_CHARACTERS].rpartition("\n")[0]
    return f"{shown}\n\n(This is only its beginning. Search wiki/{path} for the rest.)"


def _probes(site: Site, paths: Sequence[str]) -> list[str]:
    """Return evenly spread excerpts of the sources, to search the wiki with."""
    probes = []
    for path in paths[:_MAX_PROBES]:
        with suppress(InvalidInputError):
            text = sources.text_of(site.folder, path)
            step = max(_PROBE_CHARACTERS, len(text) // max(1, _MAX_PROBES // len(paths)) + 1)
            probes += [text[start : start + _PROBE_CHARACTERS] for start in range(0, len(text), step)]
    return [probe for probe in probes if probe.strip()]
