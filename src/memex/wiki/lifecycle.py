"""Queue a wiki's jobs, apply their changes, and revert them.

What a person wrote is kept: edits made during a job, and hand-written lines that an agent dropped.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from rapidfuzz.distance import Indel

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import Actor
from memex.domain.vaults import WIKI_JOB_KIND, JobKind, PageChange
from memex.storage import properties
from memex.storage.database import Transaction
from memex.storage.files import wikis
from memex.storage.files.wikis import WikiJobRow
from memex.storage.operations import audit, jobs
from memex.wiki import directory, pages, validation
from memex.wiki.directory import INDEX, LOG, RAW, JobError, PageEdit, WikiContext, decode_text, template
from memex.wiki.pages import Page, Pages, escape_markdown, is_page, link_to, plain_text

_INGESTS_BETWEEN_LINTS = 10


def submit(
    tx: Transaction,
    kind: JobKind,
    actor: Actor,
    *,
    sources: Sequence[str] = (),
    question: str | None = None,
    save: bool = False,
    review: bool = False,
) -> int:
    """Queue a job, and return its number."""
    number = properties.advance(tx, "wiki_jobs", 1)
    row = WikiJobRow(
        id=jobs.enqueue(tx, WIKI_JOB_KIND, actor.channel, {"number": number}),
        number=number,
        kind=kind,
        created_at=times.now(),
        sources=json.dumps(list(sources)),
        question=question,
        save=int(save),
        review=int(review),
    )
    wikis.add(tx, row)
    audit.record(tx, actor, kind, f"wiki job {number}")
    return number


def count_ingest(tx: Transaction, actor: Actor, review: bool) -> None:
    """Count an ingest, and queue a lint after every tenth. The lint is held for review if the ingest was."""
    if properties.advance(tx, "wiki_ingests", 1) % _INGESTS_BETWEEN_LINTS == 0:
        submit(tx, "lint", actor, review=review)


_Hunk = tuple[int, int, list[str]]
"""A start, an end, and the lines that replace those between them."""


def merge(base: str, ours: str, theirs: str) -> str | None:
    """Apply both sets of edits to `base`. Return None if they change the same line."""
    lines = _lines(base)
    hunks = _hunks(lines, _lines(ours))
    hunks += [hunk for hunk in _hunks(lines, _lines(theirs)) if hunk not in hunks]
    merged: list[str] = []
    done = 0
    for start, end, replacement in sorted(hunks, key=lambda hunk: hunk[:2]):
        if start < done:
            return None
        merged += lines[done:start] + replacement
        done = end
    return "".join(merged + lines[done:])


def lines_by_jobs(history: Iterable[PageChange]) -> set[str]:
    """Return the lines that jobs have put into a page.

    Every other line is a person's, even one that a job has added to.
    """
    found: set[str] = set()
    for change in history:
        old, new = _stripped_lines(change.before or ""), _stripped_lines(change.after)
        extended = [
            words for line in old - new - found if not _cites_source(line) and (words := plain_text(line))
        ]
        added = {line: plain_text(line) for line in new - old}
        found |= {
            line for line, new_words in added.items() if not any(words in new_words for words in extended)
        }
    return found


def keep_hand_written(before: Page, after: str, by_jobs: set[str]) -> tuple[str, int]:
    """Put back the hand-written lines that `after` lacks. Return the text, and how many those were.

    A line that cites a source is a claim, which a newer source may correct. A line that was added to counts
    as kept.
    """
    old, new, remaining = _lines(before.text), _lines(after), plain_text(after)
    kept, restored, done = list[str](), 0, 0

    def is_lost(line: str) -> bool:
        may_change = line.strip() in by_jobs or _cites_source(line) or line.strip().lower() == "## related"
        return not may_change and plain_text(line) not in remaining

    for start, end, replacement in _hunks(old, new):
        lost = {number for number in range(start, end) if is_lost(old[number])}
        put_back = [
            line for number, line in enumerate(old[start:end], start) if number in lost or not line.strip()
        ]
        kept += old[done:start] + replacement + (_with_blank_line(put_back, replacement) if lost else [])
        restored, done = restored + len(lost), end
    return ("".join(kept + old[done:]), restored) if restored else (after, 0)


def _cites_source(line: str) -> bool:
    return bool(re.search(rf"\b{RAW}/\S+", line))


def _with_blank_line(lines: list[str], preceding: list[str]) -> list[str]:
    """Return the lines, after a blank one if they would run on from `preceding`."""
    return ["\n", *lines] if preceding and preceding[-1].strip() and lines[0].strip() else lines


def _lines(text: str) -> list[str]:
    """Split a text into lines that all end with a line break, so that any can follow another."""
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


def _stripped_lines(text: str) -> set[str]:
    return {line.strip() for line in _lines(text)}


def _hunks(old: list[str], new: list[str]) -> list[_Hunk]:
    """Return the edits that turn `old` into `new`."""
    hunks, done_old, done_new = [], 0, 0
    for block in Indel.opcodes(old, new).as_matching_blocks():
        if block.a > done_old or block.b > done_new:
            hunks.append((done_old, block.a, new[done_new : block.b]))
        done_old, done_new = block.a + block.size, block.b + block.size
    return hunks


def require_job(tx: Transaction, number: int) -> WikiJobRow:
    if isinstance(number, int) and 0 < number < 2**31 and (row := wikis.get(tx, number)):
        return row
    raise NotFoundError(f"this wiki has no job {number}; list them with: memex wiki status")


def apply(site: WikiContext, number: int, actor: Actor) -> None:
    """Write a job's changes, merged with any edits made since. If they conflict, write nothing."""
    with _locked_job(site, number) as (row, changes):
        if row.phase not in ("staged", "review", "reverted"):
            what = "is applied already" if row.phase == "completed" else "has no changes to apply"
            raise InvalidInputError(f"job {number} {what}")
        edits = [_merge_edit(site, row, change.path, change.before, change.after) for change in changes]
        before = Pages.read(site.folder.pages)
        after = before.changed({edit.path: edit.after for edit in edits})
        _require_targets(before, after, edits)
        merged = [
            replace(change, before=edit.before, after=edit.after or "")
            for change, edit in zip(changes, edits, strict=True)
        ]
        job_sources = json.loads(row.sources)
        written = {change.path: change.after for change in merged}
        ingested = set(job_sources) - set(validation.uncited_sources(after, written, job_sources))

        def record(tx: Transaction) -> None:
            wikis.put_changes(tx, row, merged)
            wikis.change(tx, row, phase="completed")
            wikis.mark_ingested(tx, ingested, True)
            audit.record(tx, actor, "apply", f"wiki job {number}")
            if row.kind == "ingest":
                count_ingest(tx, actor, review=bool(row.review))

        _commit(site, row, row.kind, after, edits, record)


def revert(site: WikiContext, number: int, actor: Actor) -> None:
    """Undo a job, keeping later edits.

    Changes held for review are set aside, and a queued job is cancelled.
    """
    with site.db.write() as tx:
        if (queued := jobs.get(tx, require_job(tx, number).id)) and queued.status == "queued":
            jobs.fail(tx, queued.id, "it was cancelled")
            audit.record(tx, actor, "cancel", f"wiki job {number}")
            return
        if queued and queued.status == "running":
            raise InvalidInputError(f"job {number} is running; revert it when it has ended")
    with _locked_job(site, number) as (row, changes):
        if row.phase not in ("completed", "review") or not changes:
            what = "is reverted already" if row.phase == "reverted" else "changed nothing"
            raise InvalidInputError(f"job {number} {what}")

        def record(tx: Transaction) -> None:
            wikis.change(tx, row, phase="reverted")
            audit.record(tx, actor, "revert", f"wiki job {number}")
            if row.phase == "completed":
                wikis.mark_ingested(tx, json.loads(row.sources), False)

        if row.phase == "review":
            with site.db.write() as tx:
                record(tx)
            return
        edits = [_merge_edit(site, row, change.path, change.after, change.before) for change in changes]
        after = Pages.read(site.folder.pages).changed({edit.path: edit.after for edit in edits})
        _commit(site, row, "revert", after, edits, record)


@contextmanager
def _locked_job(site: WikiContext, number: int) -> Iterator[tuple[WikiJobRow, list[PageChange]]]:
    """Lock the wiki's files, and yield a job with its changes.

    The vault's lock is held too, to keep a rename out and the index from seeing half of a change.
    """
    with site.folder.locked("files"), site.vault_sync.locked(str(site.folder.pages)):
        directory.recover(site)
        with site.db.read() as tx:
            row = require_job(tx, number)
            changes = wikis.changes(tx, row)
        yield row, changes


def _merge_edit(
    site: WikiContext, row: WikiJobRow, path: str, base: str | None, wanted: str | None
) -> PageEdit:
    """Return the edit from `base` to `wanted`, merged with the file as it is now. Raise on a conflict."""
    current = directory.read_file(site.folder, path)
    if current in (base, wanted):
        return PageEdit(path, current, wanted)
    is_text = current and decode_text(current.encode(errors="surrogateescape"))
    if current and base and wanted and is_text and (merged := merge(base, current, wanted)):
        return PageEdit(path, current, merged)
    with site.db.read() as tx:
        later = [number for number, _ in wikis.applied_to(tx, [path]) if number > row.number]
    if row.phase != "completed":
        hint = "run the job again"
    else:
        hint = f"revert job {later[-1]} first" if later else "undo that edit first, or edit the page by hand"
    raise JobError(
        f"{path} was edited since job {row.number} saw it, and that edit would be lost, "
        f"so the wiki is unchanged; {hint}"
    )


def _require_targets(before: Pages, after: Pages, edits: Sequence[PageEdit]) -> None:
    """Raise if an edit adds a link to a page that has gone since the job ran."""
    for path in (edit.path for edit in edits if is_page(edit.path)):
        already_broken = before.broken(before.page(path)) if path in before.texts else []
        if gone := [target for target in after.broken(after.page(path)) if target not in already_broken]:
            raise JobError(f"{path} links to {gone[0]}, which is gone, so the wiki is unchanged")


def _commit(
    site: WikiContext,
    row: WikiJobRow,
    kind: str,
    after: Pages,
    edits: Sequence[PageEdit],
    record: Callable[[Transaction], None],
) -> None:
    """Commit the edits together with a new index, an entry in the log, and `record`."""
    edits = [edit for edit in edits if edit.before != edit.after]
    lines = [f"Job {row.number}", *map(_log_line, edits)]
    lines += [
        f"Contradiction in {link_to(edit.path)}: {escape_markdown(text)}"
        for edit in edits
        if is_page(edit.path) and edit.path in after.texts
        for text in after.page(edit.path).contradictions
        if text not in Page(edit.path, edit.before or "").contradictions
    ]
    subject = ", ".join(json.loads(row.sources)) or row.question or "the whole wiki"
    entry = pages.log_entry(times.to_datetime(times.now()), kind, subject, lines)
    index, log = (directory.read_file(site.folder, name) for name in (INDEX, LOG))
    generated = [
        PageEdit(INDEX, index, pages.render_index(after)),
        PageEdit(LOG, log, (log or template("log.md")) + entry),
    ]
    directory.commit(site, [*edits, *(edit for edit in generated if edit.before != edit.after)], record)


def _log_line(edit: PageEdit) -> str:
    if edit.after is None:
        return f"Removed {escape_markdown(edit.path)}"
    return f"{'Created' if edit.before is None else 'Updated'} {link_to(edit.path)}"
