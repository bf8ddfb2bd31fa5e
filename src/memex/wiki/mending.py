"""Make the repairs to a wiki that need no judgement."""

from collections.abc import Iterable

from memex.domain.wikis import Finding
from memex.text.links import Link
from memex.vault.paths import bare, title_of
from memex.wiki.pages import Page, Pages, is_page, link_to, slug


def mirror(pages: Pages, paths: Iterable[str]) -> tuple[dict[str, str], list[Finding]]:
    """Give these pages a `## Related` section, and make each page named there link back.

    Return the new texts, and what was repaired.
    """
    missing: dict[str, list[str]] = {}
    related: dict[str, set[str]] = {}
    findings = []
    for path in paths:
        if not pages.page(path).related_span:
            missing.setdefault(path, [])
            findings.append(
                Finding(kind="no_related", path=path, detail="it has no such section", repaired=True)
            )
        for other in pages.related(pages.page(path)):
            if other not in related:
                related[other] = set(pages.related(pages.page(other)))
            if path not in related[other]:
                missing.setdefault(other, []).append(link_to(path, pages.page(path).title))
                detail = f"{other} does not link back"
                findings.append(Finding(kind="one_way_link", path=path, detail=detail, repaired=True))
    return {path: _with_related(pages.page(path), links) for path, links in missing.items()}, findings


def respell(pages: Pages, paths: Iterable[str]) -> tuple[dict[str, str], list[Finding]]:
    """Point each broken link at the one file that has its name or title, however that is spelt.

    Return the new texts, and what was repaired.
    """
    broken = {path: targets for path in paths if (targets := set(pages.broken(pages.page(path))))}
    by_slug: dict[str, set[str]] = {}
    for path in pages.names if broken else ():
        titles = [pages.page(path).title] if is_page(path) and path in pages.texts else []
        for name in filter(None, (slug(spelling, 200) for spelling in (title_of(path), *titles))):
            by_slug.setdefault(name, set()).add(path)
    texts, findings = {}, []
    for path, targets in broken.items():
        text = pages.texts[path]
        for link in reversed(pages.page(path).links):
            matches = by_slug.get(slug(title_of(link.target), 200), set())
            if link.target in targets and link.form == "wiki" and len(matches) == 1:
                [found] = matches
                text = _retarget(text, link, found)
                detail = f"{link.target} now leads to {found}"
                findings.append(Finding(kind="broken_link", path=path, detail=detail, repaired=True))
                texts[path] = text
    return texts, findings


def _retarget(text: str, link: Link, path: str) -> str:
    """Point a link at `path`.

    Its old target becomes its label, except in a table, where `|` splits the cell.
    """
    in_a_table = text[text.rfind("\n", 0, link.start) + 1 :].lstrip().startswith("|")
    target = bare(path) if is_page(path) else path
    if is_page(path) and text.startswith("]]", link.end) and not in_a_table:
        target += f"|{link.target}"
    return text[: link.start] + target + text[link.end :]


def _with_related(page: Page, links: list[str]) -> str:
    """Return a page's text with these links added under `## Related`, which is made if it is missing."""
    text = page.text
    if page.related_span:
        start, end = page.related_span
        head, tail = text[:end].rstrip(), text[end:]
        is_empty = "\n" not in head[start:]
    else:
        head, tail, is_empty = f"{text.rstrip()}\n\n## Related", "", True
    items = "".join(f"\n- {link}" for link in links)
    if is_empty and links:
        head += "\n"
    return head + items + ("\n\n" if tail else "\n") + tail
