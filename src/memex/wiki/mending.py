"""The repairs that need no judgement."""

from collections.abc import Iterable

from memex.domain.wikis import Finding
from memex.text.links import Link
from memex.vault.paths import bare, title_of
from memex.wiki.pages import Page, Pages, is_page, link_to, slug


def mirror(pages: Pages, among: Iterable[str]) -> tuple[dict[str, str], list[Finding]]:
    """New texts in which these pages have `## Related`, and each page named there names them in turn."""
    missing: dict[str, list[str]] = {}
    related: dict[str, set[str]] = {}
    findings = []
    for path in among:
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


def respell(pages: Pages, among: Iterable[str]) -> tuple[dict[str, str], list[Finding]]:
    """New texts in which a broken link leads to the one file that has its name or title, however spelt."""
    broken = {path: targets for path in among if (targets := set(pages.broken(pages.page(path))))}
    by_slug: dict[str, set[str]] = {}
    for path in pages.names if broken else ():
        titles = [pages.page(path).title] if is_page(path) and path in pages.texts else []
        for name in filter(None, (slug(each, 200) for each in (title_of(path), *titles))):
            by_slug.setdefault(name, set()).add(path)
    texts, findings = {}, []
    for path, targets in broken.items():
        text = pages.texts[path]
        for link in reversed(pages.page(path).links):
            meant = by_slug.get(slug(title_of(link.target), 200), set())
            if link.target in targets and link.form == "wiki" and len(meant) == 1:
                [found] = meant
                text = _led_to(text, link, found)
                detail = f"{link.target} now leads to {found}"
                findings.append(Finding(kind="broken_link", path=path, detail=detail, repaired=True))
                texts[path] = text
    return texts, findings


def _led_to(text: str, link: Link, path: str) -> str:
    """It reads as it did, except in a table, where a label's bar would split the cell."""
    in_a_table = text[text.rfind("\n", 0, link.start) + 1 :].lstrip().startswith("|")
    keeps_its_words = is_page(path) and text.startswith("]]", link.end) and not in_a_table
    target = (bare(path) if is_page(path) else path) + f"|{link.target}" * keeps_its_words
    return text[: link.start] + target + text[link.end :]


def _with_related(page: Page, links: list[str]) -> str:
    text = page.text
    if page.related_span:
        start, end = page.related_span
        head, tail = text[:end].rstrip(), text[end:]
        is_bare = "\n" not in head[start:]
    else:
        head, tail, is_bare = f"{text.rstrip()}\n\n## Related", "", True
    items = "".join(f"\n- {link}" for link in links)
    return head + "\n" * (is_bare and bool(links)) + items + ("\n\n" if tail else "\n") + tail
