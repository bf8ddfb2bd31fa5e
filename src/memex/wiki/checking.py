"""Check an agent's pages and answers. A fault that a page already had is left to lint."""

import re
from collections.abc import Iterator, Mapping, Sequence

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.text.secrets import REDACTED, redact
from memex.vault.paths import bare, check_name, fold
from memex.wiki.catalog import plain
from memex.wiki.folder import SCHEMA
from memex.wiki.pages import Page, Pages, is_editable, is_page, slug

_GAPS = re.compile(r"^\W{0,6}gaps?\b", re.IGNORECASE | re.MULTILINE)


def of_pages(before: Pages, after: Pages, written: Mapping[str, str]) -> list[str]:
    """Return what is wrong with the pages that an agent has written."""
    taken = {fold(path): path for path in before.names}
    problems = []
    for path, text in written.items():
        if path not in before.texts:
            if (existing := taken.setdefault(fold(path), path)) != path or path in before.names:
                problems.append(f"{path} would take the place of {existing}")
            problems += filter(None, [name_problem(path)])
        problems += [f"{path} {problem}" for problem in _text_problems(before, after, path, text)]
    return problems


def name_problem(path: str) -> str | None:
    """Return why a new file cannot have this path, or None if it can."""
    if not is_editable(path):
        return f"{path} is not a markdown page"
    try:
        words = [word for name in bare(path).split("/") for word in check_name(name).split(".")]
    except InvalidInputError as error:
        return str(error)
    is_kebab = all(word and word == slug(word, 200) for word in words)
    return None if is_kebab or path == SCHEMA else f"{path} is not a kebab-case path"


def uncited(after: Pages, written: Mapping[str, str], sources: Sequence[str]) -> list[str]:
    """Return the sources that no page cites. Written pages are read first, so the rest seldom need to be."""
    remaining = set(sources)
    for path in (*filter(is_page, written), *after.paths()):
        if not remaining:
            break
        remaining -= set(after.cited(after.page(path)))
    return [source for source in sources if source in remaining]


def of_answer(pages: Pages, answer: str) -> list[str]:
    """Return what is wrong with an answer. It must cite a page or name a gap, and have no broken link."""
    page = Page("answer", answer)
    if not answer.strip():
        return ["the answer is empty"]
    if len(answer.encode()) > limits.MEMORY_BYTES:
        return [f"the answer is over the limit of {limits.size_text(limits.MEMORY_BYTES)}"]
    if broken := pages.broken(page):
        return [f"the answer cites {target}, which does not exist" for target in broken]
    if not (pages.reached(page) or _GAPS.search(answer)):
        return ["the answer cites no page and names no gap"]
    return []


def _text_problems(before: Pages, after: Pages, path: str, text: str) -> Iterator[str]:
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
        if old is None and not after.reached(page):
            yield "cites no source and links to no page"
        elif old is not None and before.cited(before.page(path)) and not after.cited(page):
            yield "lost all of its citations"


def _has_content(page: Page) -> bool:
    return any(map(str.isalnum, plain(re.sub(r"(?m)^#+ .*", "", page.body))))
