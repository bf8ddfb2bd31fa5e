"""Check an agent's work, make the repairs that need no judgement, and lint a wiki, all without a model.

An agent's work is refused only for new faults. One that a page already had is left to lint.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.vaults import Finding, FindingKind
from memex.storage.files import wikis
from memex.text.markdown import Link
from memex.text.secrets import REDACTED, redact
from memex.vault.links import LinkCheck, check_name, fold_path, title_of, without_suffix
from memex.wiki import sources
from memex.wiki.claims import Places
from memex.wiki.directory import SCHEMA, WikiContext
from memex.wiki.pages import Page, Pages, is_editable, is_page, link_to, plain_text, slug

_GAPS = re.compile(r"^\W{0,6}gaps?\b", re.IGNORECASE | re.MULTILINE)


def page_problems(before: Pages, after: Pages, written: Mapping[str, str], places: Places) -> list[str]:
    """Return what is wrong with the pages that an agent has written."""
    taken = {fold_path(path): path for path in before.names}
    problems = []
    for path, text in written.items():
        if path not in before.texts:
            if (existing := taken.setdefault(fold_path(path), path)) != path or path in before.names:
                problems.append(f"{path} would take the place of {existing}")
            problems += filter(None, [name_problem(path)])
        problems += [f"{path} {problem}" for problem in _text_problems(before, after, path, text, places)]
    return problems


def name_problem(path: str) -> str | None:
    """Return why a new file cannot have this path, or None if it can."""
    if not is_editable(path):
        return f"{path} is not a markdown page"
    try:
        words = [word for name in without_suffix(path).split("/") for word in check_name(name).split(".")]
    except InvalidInputError as error:
        return str(error)
    is_kebab = all(word and word == slug(word, 200) for word in words)
    return None if is_kebab or path == SCHEMA else f"{path} is not a kebab-case path"


def uncited_sources(after: Pages, written: Mapping[str, str], sources: Sequence[str]) -> list[str]:
    """Return the sources that no page cites. Written pages are read first, so the rest seldom need to be."""
    remaining = set(sources)
    for path in (*filter(is_page, written), *after.paths()):
        if not remaining:
            break
        remaining -= set(after.cited(after.page(path)))
    return [source for source in sources if source in remaining]


def answer_problems(pages: Pages, answer: str, places: Places) -> list[str]:
    """Return what is wrong with an answer. It must cite a page or name a gap, and have no broken link."""
    page = Page("answer", answer)
    if not answer.strip():
        return ["the answer is empty"]
    if len(answer.encode()) > limits.MEMORY_BYTES:
        return [f"the answer is over the limit of {limits.size_text(limits.MEMORY_BYTES)}"]
    if broken := pages.broken(page) + places.missing(pages, page):
        return [f"the answer cites {target}, which does not exist" for target in broken]
    if not (pages.reached(page) or _GAPS.search(answer)):
        return ["the answer cites no page and names no gap"]
    return []


def _text_problems(before: Pages, after: Pages, path: str, text: str, places: Places) -> Iterator[str]:
    """Yield what is newly wrong with one page, each as the end of a sentence that begins with its path."""
    old = before.texts.get(path)
    if len(text.encode()) > max(limits.MEMORY_BYTES, 2 * len((old or "").encode())):
        yield f"is over the limit of {limits.size_text(limits.MEMORY_BYTES)}"
        return
    known = set((old or "").splitlines())
    added = "\n".join(line for line in text.splitlines() if line not in known)
    if redact(added).count(REDACTED) > added.count(REDACTED):
        yield "holds what looks like a secret"
    page = after.page(path)
    if not _has_content(page) and (old is None or _has_content(before.page(path))):
        yield "is empty" if old is None else "was emptied"
    elif is_page(path):
        was_broken = [] if old is None else before.broken(before.page(path))
        for target in after.broken(page):
            if target not in was_broken:
                yield f"links to {target}, which does not exist"
        was_missing = [] if old is None else places.missing(before, before.page(path))
        for place in places.missing(after, page):
            if place not in was_missing:
                yield f"links to {place}, but that file has no such heading; name one that it has, or none"
        if old is None and not after.reached(page):
            yield "cites no source and links to no page"
        elif old is not None and before.cited(before.page(path)) and not after.cited(page):
            yield "lost all of its citations"


def _has_content(page: Page) -> bool:
    return any(map(str.isalnum, plain_text(re.sub(r"(?m)^#+ .*", "", page.body))))


def add_backlinks(pages: Pages, paths: Iterable[str]) -> tuple[dict[str, str], list[Finding]]:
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


def repair_links(pages: Pages, paths: Iterable[str]) -> tuple[dict[str, str], list[Finding]]:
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
    target = without_suffix(path) if is_page(path) else path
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


UNREADABLE = "it is a symbolic link or not Unicode; save it as a plain file in UTF-8"

_Fault = tuple[FindingKind, str, str]


def repair(pages: Pages) -> tuple[dict[str, str], list[Finding]]:
    """Repair misspelt links and one-way related pages. Return the new texts, and what was repaired."""
    respelt, link_findings = repair_links(pages, pages.paths())
    mirrored, related_findings = add_backlinks(pages.changed(respelt), pages.paths())
    return respelt | mirrored, link_findings + related_findings


def lint_wiki(site: WikiContext, pages: Pages, places: Places) -> list[Finding]:
    """Return the findings that a person or an agent must decide on."""
    found = [*_link_faults(pages, places), *_citation_faults(site, pages), *_duplicate_faults(pages)]
    unread = filter(is_editable, pages.names - pages.texts.keys())
    found += [("unreadable", path, UNREADABLE) for path in sorted(unread)]
    return [Finding(kind=kind, path=path, detail=detail) for kind, path, detail in found]


def _link_faults(pages: Pages, places: Places) -> Iterator[_Fault]:
    paths = pages.paths()
    check = LinkCheck(pages.names, {path: pages.page(path).targets for path in paths})
    orphans = check.unreferenced()
    for path in paths:
        for target in (*check.broken(path), *places.missing(pages, pages.page(path))):
            yield "broken_link", path, f"{target} does not exist"
        if path in orphans and len(paths) > 1:
            yield "orphan", path, "no page links to it"


def _citation_faults(site: WikiContext, pages: Pages) -> Iterator[_Fault]:
    """Yield the pages that cite no source, or one that has since been edited or has a newer version."""
    listed = sources.list_sources(site.folder)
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
        keys = [("text", plain_text(page.body).casefold()), ("title", slug(page.title, 200))]
        originals = [(what, first.setdefault((what, value), path)) for what, value in keys if value]
        if details := [f"{original} has the same {what}" for what, original in originals if original != path]:
            yield "duplicate", path, details[0]
