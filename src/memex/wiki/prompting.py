"""What an agent is told. The wording is in `prompts/`."""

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

_INLINE_CHARACTERS = 12_000
_RELATED, _FINDINGS = 12, 60
_PROBES, _PROBE_CHARACTERS = 12, 600


def prompt(name: str, **values: object) -> str:
    return Template(files(__package__).joinpath("prompts", f"{name}.md").read_text("utf-8")).substitute(
        values
    )


def rules(site: Site) -> str:
    given = re.sub(r"(?s)<!--(?:(?!<!--).)*?-->", "", options.instructions(site.folder)).strip()
    return prompt("rules", instructions=given or "None.", today=times.rfc3339(times.now())[:10])


def ingest(site: Site, pages: Pages, index: str, new: Sequence[str]) -> str:
    versions, lines = sources.versions(sources.listed(site.folder)), []
    for path in new:
        own = versions[sources.original_name(path)]
        earlier = own[: own.index(path)]
        lines.append(f"- wiki/{path}" + (f" (an earlier version: wiki/{earlier[-1]})" if earlier else ""))
    replaced = {path for each in new for path in versions[sources.original_name(each)]} - set(new)
    citing = [path for path in pages.paths() if replaced and replaced & set(pages.cited(pages.page(path)))]
    return prompt(
        "ingest",
        sources="\n".join(lines),
        citing="\n".join(f"- wiki/{path}" for path in citing) or "None.",
        state=_state(site, pages, index, _probes(site, new)),
    )


def query(site: Site, pages: Pages, index: str, question: str) -> str:
    return prompt("query", question=question, state=_state(site, pages, index, [question]))


def lint(site: Site, pages: Pages, index: str, findings: Sequence[Finding]) -> str:
    listed = "\n".join(f"- {each.kind}: wiki/{each.path}: {each.detail}" for each in findings[:_FINDINGS])
    return prompt("lint", findings=listed or "None.", state=_state(site, pages, index, []))


def _state(site: Site, pages: Pages, index: str, probes: Sequence[str]) -> str:
    related: dict[str, str] = {}
    ranked = sorted(
        (pair for probe in probes for pair in enumerate(site.search(probe))), key=lambda it: it[0]
    )
    for _, hit in ranked:
        if (path := hit.source_uri or "") in pages.texts and is_page(path) and len(related) < _RELATED:
            related.setdefault(path, f"- wiki/{path}: {one_line_preview(hit.content)}")
    return prompt(
        "state",
        schema=_inline(SCHEMA, pages.texts.get(SCHEMA, "")),
        index=_inline(INDEX, index),
        related="\n".join(related.values()) or "None.",
    )


def _inline(path: str, text: str) -> str:
    if len(text) <= _INLINE_CHARACTERS:
        return text.strip()
    shown = text[:_INLINE_CHARACTERS].rpartition("\n")[0]
    return f"{shown}\n\n(This is only its beginning. Search wiki/{path} for the rest.)"


def _probes(site: Site, paths: Sequence[str]) -> list[str]:
    """Stretches of the sources, evenly spread, to search the wiki with."""
    probes = []
    for path in paths[:_PROBES]:
        with suppress(InvalidInputError):
            text = sources.text_of(site.folder, path)
            step = max(_PROBE_CHARACTERS, len(text) // max(1, _PROBES // len(paths)) + 1)
            probes += [text[start : start + _PROBE_CHARACTERS] for start in range(0, len(text), step)]
    return [probe for probe in probes if probe.strip()]
