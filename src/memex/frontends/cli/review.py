"""Commands that check statements, and keep pages and facts in order."""

from collections.abc import Sequence
from itertools import groupby
from typing import Annotated

from typer import Argument, Option

from memex.api.support import one_line_preview
from memex.domain import limits
from memex.domain.errors import MemexError
from memex.domain.records import Replacement
from memex.domain.review import ITEM_KINDS, Compaction, Factcheck, Item, Problem, Submitted, Witness
from memex.domain.scope import Filters
from memex.frontends.cli import options
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import note, paged, progress_bars, say, text_argument, warn
from memex.frontends.wording import change_told, day

MAX_PROBLEMS_SHOWN = 20
_PROBLEM_HEADINGS = {
    "contradiction": "Contradictions",
    "stale_page": "Stale pages",
    "missing_page": "Missing pages",
    "expired_fact": "Expired facts",
    "orphan_entity": "Orphan entities",
}


def factcheck(
    cli: Session,
    statement: Annotated[
        list[str], Argument(help="A statement, or - for standard input.", metavar="STATEMENT")
    ],
    filters: Filters,
    llm: Annotated[bool, Option(help="Let the knowledge base's LLM judge, if it has one.")] = True,
    web: options.Web = None,
) -> None:
    """Check a statement against what is stored."""
    text = text_argument(" ".join(statement), limits.QUERY_BYTES)
    cli.show(cli.kb.review.factcheck(text, llm=llm, web=web, **filters), _show_factcheck)


def compact(
    cli: Session,
    folder: options.Within = None,
    kinds: Annotated[
        list[str] | None, Option("--kind", metavar="KIND", **options.choices(ITEM_KINDS))
    ] = None,
    limit: Annotated[int, Option(help="Most items to propose.", metavar="N")] = 10,
    lint: Annotated[bool, Option("--lint", help="Add what lint finds.")] = False,
    apply: Annotated[bool, Option("--apply", help="Let the knowledge base's LLM write the pages.")] = False,
    dry_run: options.DryRun = False,
) -> None:
    """Propose pages to write, and conflicts and duplicates to settle."""
    proposed = cli.kb.review.compact(folder=folder, kinds=kinds, limit=limit, lint=lint)
    if apply:
        with progress_bars() as progress:
            proposed = cli.kb.review.apply(proposed, dry_run=dry_run, progress=progress)
    cli.show(proposed, _show_compaction)
    if any(done.action == "failed" for done in proposed.applied):
        raise MemexError("the LLM could not write every page; run this again, or answer with memex submit")


def submit(
    cli: Session,
    item_id: Annotated[str, Argument(help="An item's id, from compact.", metavar="ITEM")],
    content: Annotated[str | None, Option(help="The page, or - for standard input.", metavar="TEXT")] = None,
    title: options.Title = None,
    keep: Annotated[
        str | None, Option(help="The number or address of the side that stays, or both.", metavar="SIDE")
    ] = None,
    accept: Annotated[
        bool | None, Option("--accept/--reject", help="Follow the advice, or let both stand.")
    ] = None,
    skip: Annotated[bool, Option("--skip", help="Do not propose it again.")] = False,
    reason: Annotated[str | None, Option(help="Why it is skipped.", metavar="TEXT")] = None,
    dry_run: options.DryRun = False,
) -> None:
    """Answer an item of compact with a page or a decision."""
    done = cli.kb.review.submit(
        item_id,
        title=title,
        content=content and text_argument(content, limits.MEMORY_BYTES),
        keep=keep,
        accept=accept,
        skip=skip,
        reason=reason,
        dry_run=dry_run,
    )
    cli.show(done, _show_submitted)


def lint(cli: Session, folder: options.Within = None) -> None:
    """List contradictions, stale and missing pages, expired facts and orphan entities."""
    found = cli.kb.review.lint(folder=folder)
    cli.show(found, lambda _: _show_problems(found) if found else say("Nothing is amiss."), "problems")


def _show_factcheck(checked: Factcheck) -> None:
    judged = ", by the LLM" if checked.judge == "llm" else ""
    confidence = "" if checked.verdict == "no_match" else f" ({checked.confidence:.2f}{judged})"
    say(f"{checked.verdict.replace('_', ' ').capitalize()}{confidence}: {checked.reason}", bold=True)
    _show_evidence("For", checked.supporting)
    _show_evidence("Against", checked.contradicting)
    if checked.verdict == "uncertain":
        _show_evidence("Related", checked.related)
    if checked.web:
        say("\nFrom the web, not stored")
    for hit in checked.web:
        say(f"  {hit.title}: {hit.content}" if hit.title else f"  {hit.content}")
        say(f"    {hit.uri}", dim=True)
    note(checked.warning)


def _show_evidence(heading: str, records: Sequence[Witness]) -> None:
    if records:
        say(f"\n{heading}")
    for witness in records:
        say(f"  {' '.join(witness.content.split())}{' (outdated)' if witness.outdated else ''}")
        say(
            "    "
            + " · ".join(filter(None, (day(witness.at), witness.trust, witness.source_uri, witness.uri))),
            dim=True,
        )


def _show_compaction(proposed: Compaction) -> None:
    for done in proposed.applied:
        _show_submitted(done)
    for number, item in enumerate(proposed.items):
        if number or proposed.applied:
            say()
        _show_item(item)
    if not proposed.items and not proposed.applied:
        say("Nothing to do.")
    if proposed.problems:
        say()
        _show_problems(proposed.problems)
    if proposed.more:
        warn("More is waiting; raise --limit, or choose a --kind.")


def _show_item(item: Item) -> None:
    payload = item.payload
    say(f"{item.id}  {item.subject}", bold=True)
    if payload.page:
        say(f"  {payload.page}" + (f" is stale: {', '.join(payload.changes)}" if payload.changes else ""))
    for record in payload.records:
        heading = f"{record.title}: " if record.title else ""
        say(f"  [{record.number}] {heading}{' '.join(record.content.split())}")
        say("      " + " · ".join(filter(None, (day(record.at), record.trust, record.uri))), dim=True)
    if advised := next((record for record in payload.records if record.uri == payload.advice), None):
        say(f"  Advice: keep {advised.number}, as {payload.because}.")
    answers = (
        "--keep 1|2|both" if payload.because else "--content - < PAGE.md" if payload.records else "--accept"
    )
    if not payload.records:
        say(f"  {payload.task}")
    say(f"  memex submit {item.id} {answers}", dim=True)


def _show_submitted(done: Submitted) -> None:
    if done.dry_run and done.diff:
        say(done.diff)
    parts = [
        done.uri or done.item_id,
        done.citations and f"citing {len(done.citations)}",
        done.retired and f"in place of {done.retired}",
    ]
    action = "kept" if done.action == "resolved" and done.uri else done.action.replace("_", " ")
    say(
        f"{f'Dry run: {action}' if done.dry_run else action.capitalize()} "
        + ", ".join(str(part) for part in parts if part)
    )
    for warning in done.warnings:
        warn(f"  {warning}")


def _show_problems(problems: Sequence[Problem]) -> None:
    for number, (kind, group) in enumerate(groupby(problems, key=lambda problem: problem.kind)):
        found = list(group)
        if number:
            say()
        say(f"{_PROBLEM_HEADINGS[kind]} ({len(found):,})", bold=True)
        for problem in found[:MAX_PROBLEMS_SHOWN]:
            say(f"  {problem.text}" + (f" (skipped: {problem.skipped})" if problem.skipped else ""))
            say(f"    {' '.join(problem.uris)}", dim=True)
        if len(found) > MAX_PROBLEMS_SHOWN:
            say(f"  and {len(found) - MAX_PROBLEMS_SHOWN:,} more, which --json lists")


def list_changes(cli: Session, limit: options.Limit = 50, offset: options.Offset = 0) -> None:
    """List the statements that a later one has replaced, or may have."""

    def show(found: list[Replacement]) -> None:
        for change in found:
            say(one_line_preview(change.statement))
            say(f"  {change_told(change, change.sure)}")
            say(f"  {change.confidence:.2f} · {change.uri}", dim=True)

    cli.show(cli.kb.review.changes(limit=limit, offset=offset), paged(show, limit, offset), "changes")


_By = Annotated[str | None, Option(help="The later record, if there are several.", metavar="URI")]


def confirm_change(cli: Session, uri: options.Uri, by: _By = None) -> None:
    """Confirm that a record was replaced. It leaves search, unless it also says something else."""
    done = cli.kb.review.confirm(cli.address(uri), by=by and cli.address(by))
    verb = "is superseded by" if done.retired else "is marked as replaced in part by"
    cli.show(done, lambda _: say(f"{done.item_id} {verb} {done.uri}"))


def deny_change(cli: Session, uri: options.Uri, by: _By = None) -> None:
    """Say that a record still holds beside what seemed to replace it."""
    done = cli.kb.review.confirm(cli.address(uri), False, by=by and cli.address(by))
    cli.show(done, lambda _: say(f"{done.item_id} still holds"))
