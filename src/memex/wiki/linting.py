"""Find what is wrong with a wiki, without a model."""

from collections.abc import Iterator

from memex.domain.wikis import Finding, FindingKind
from memex.storage import wikis
from memex.vault.linting import LinkCheck
from memex.wiki import mending, sources
from memex.wiki.catalog import plain
from memex.wiki.pages import Pages, is_editable, slug
from memex.wiki.site import Site

UNREADABLE = "it is a symbolic link or not Unicode; save it as a plain file in UTF-8"

_Fault = tuple[FindingKind, str, str]


def repair(pages: Pages) -> tuple[dict[str, str], list[Finding]]:
    """Repair misspelt links and one-way related pages. Return the new texts, and what was repaired."""
    respelt, link_findings = mending.respell(pages, pages.paths())
    mirrored, related_findings = mending.mirror(pages.changed(respelt), pages.paths())
    return respelt | mirrored, link_findings + related_findings


def examine(site: Site, pages: Pages) -> list[Finding]:
    """Return the findings that a person or an agent must decide on."""
    found = [*_link_faults(pages), *_citation_faults(site, pages), *_duplicate_faults(pages)]
    unread = filter(is_editable, pages.names - pages.texts.keys())
    found += [("unreadable", path, UNREADABLE) for path in sorted(unread)]
    return [Finding(kind=kind, path=path, detail=detail) for kind, path, detail in found]


def _link_faults(pages: Pages) -> Iterator[_Fault]:
    paths = pages.paths()
    check = LinkCheck(pages.names, {path: pages.page(path).targets for path in paths})
    orphans = check.unreferenced()
    for path in paths:
        for target in check.broken(path):
            yield "broken_link", path, f"{target} does not exist"
        if path in orphans and len(paths) > 1:
            yield "orphan", path, "no page links to it"


def _citation_faults(site: Site, pages: Pages) -> Iterator[_Fault]:
    """Yield the pages that cite no source, or one that has since been edited or has a newer version."""
    listed = sources.listed(site.folder)
    latest = {path: uploads[-1] for uploads in sources.versions(listed).values() for path in uploads}
    with site.db.read() as tx:
        hashes = wikis.source_hashes(tx)
    edited = {
        path
        for path in listed
        if path in hashes and hashes[path] != sources.hash_of(site.folder.pages / path)
    }
    for path in pages.paths():
        if not (cited := pages.cited(pages.page(path))):
            yield "missing_citation", path, "it cites no source"
        for source in cited:
            if source in edited:
                yield "source_changed", path, f"{source} was edited after it was stored"
            elif latest.get(source, source) not in cited:
                yield "source_changed", path, f"{source} has a newer version, {latest[source]}"


def _duplicate_faults(pages: Pages) -> Iterator[_Fault]:
    """Yield the pages that have the same text or title as an earlier one."""
    first: dict[tuple[str, str], str] = {}
    for path in pages.paths():
        page = pages.page(path)
        keys = [("text", plain(page.body).casefold()), ("title", slug(page.title, 200))]
        originals = [(what, first.setdefault((what, value), path)) for what, value in keys if value]
        if details := [f"{original} has the same {what}" for what, original in originals if original != path]:
            yield "duplicate", path, details[0]
