"""Apply a job's changes to the wiki, and revert them."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.vocabulary import Actor
from memex.domain.wikis import PageChange
from memex.storage import audit, jobs, wikis
from memex.storage.database import Transaction
from memex.storage.wikis import WikiJobRow
from memex.wiki import catalog, checking, journal, merging, queueing
from memex.wiki.errors import JobError
from memex.wiki.folder import INDEX, LOG, template
from memex.wiki.journal import PageEdit
from memex.wiki.pages import Pages, as_words, is_page, link_to
from memex.wiki.site import Site
from memex.wiki.texts import as_text


def require_job(tx: Transaction, number: int) -> WikiJobRow:
    if isinstance(number, int) and 0 < number < 2**31 and (row := wikis.get(tx, number)):
        return row
    raise NotFoundError(f"this wiki has no job {number}; list them with: memex wiki status")


def apply(site: Site, number: int, actor: Actor) -> None:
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
        ingested = set(job_sources) - set(checking.uncited(after, written, job_sources))

        def record(tx: Transaction) -> None:
            wikis.put_changes(tx, row, merged)
            wikis.change(tx, row, phase="completed")
            wikis.mark_ingested(tx, ingested, True)
            audit.record(tx, actor, "apply", f"wiki job {number}")
            if row.kind == "ingest":
                queueing.count_ingest(tx, actor, review=bool(row.review))

        _commit(site, row, row.kind, after, edits, record)


def revert(site: Site, number: int, actor: Actor) -> None:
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
def _locked_job(site: Site, number: int) -> Iterator[tuple[WikiJobRow, list[PageChange]]]:
    """Lock the wiki's files, and yield a job with its changes.

    The vault's lock is held too, to keep a rename out and the index from seeing half of a change.
    """
    with site.folder.locked("files"), site.keeper.locked(str(site.folder.pages)):
        journal.recover(site)
        with site.db.read() as tx:
            row = require_job(tx, number)
            changes = wikis.changes(tx, row)
        yield row, changes


def _merge_edit(site: Site, row: WikiJobRow, path: str, base: str | None, wanted: str | None) -> PageEdit:
    """Return the edit from `base` to `wanted`, merged with the file as it is now. Raise on a conflict."""
    current = journal.read(site.folder, path)
    if current in (base, wanted):
        return PageEdit(path, current, wanted)
    is_text = current and as_text(current.encode(errors="surrogateescape"))
    if current and base and wanted and is_text and (merged := merging.merge(base, current, wanted)):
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
    site: Site,
    row: WikiJobRow,
    kind: str,
    after: Pages,
    edits: Sequence[PageEdit],
    record: Callable[[Transaction], None],
) -> None:
    """Commit the edits together with a new index, an entry in the log, and `record`."""
    edits = [edit for edit in edits if edit.before != edit.after]
    lines = [f"Job {row.number}", *map(_log_line, edits)]
    subject = ", ".join(json.loads(row.sources)) or row.question or "the whole wiki"
    entry = catalog.log_entry(times.to_datetime(times.now()), kind, subject, lines)
    index, log = (journal.read(site.folder, name) for name in (INDEX, LOG))
    generated = [
        PageEdit(INDEX, index, catalog.index(after)),
        PageEdit(LOG, log, (log or template("log.md")) + entry),
    ]
    journal.commit(site, [*edits, *(edit for edit in generated if edit.before != edit.after)], record)


def _log_line(edit: PageEdit) -> str:
    if edit.after is None:
        return f"Removed {as_words(edit.path)}"
    return f"{'Created' if edit.before is None else 'Updated'} {link_to(edit.path)}"
