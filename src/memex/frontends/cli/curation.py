"""Commands that keep a knowledge base true and small: fact checks, pages, changes, pruning and trust."""

import sys
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated

import click

from memex.api.support import one_line_preview
from memex.domain import limits
from memex.domain.errors import InvalidInputError, MemexError
from memex.domain.names import KINDS, TRUSTS
from memex.domain.records import Replacement
from memex.domain.results import (
    ITEM_KINDS,
    Compaction,
    Factcheck,
    Item,
    Problem,
    Question,
    Submitted,
    Witness,
)
from memex.domain.scope import Filters
from memex.domain.upkeep import Change, Consolidated, Decayed, Pruned, Restored
from memex.frontends.cli import common, recall
from memex.frontends.cli.common import Session
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import (
    agrees,
    note,
    offer_more,
    paged,
    progress_bars,
    say,
    table,
    text_argument,
    warn,
)
from memex.frontends.wording import change_told, count, day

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
    llm: Annotated[
        bool, Option("--llm/--no-llm", help="Let the knowledge base's LLM judge, if it has one.")
    ] = True,
    web: common.Web = None,
) -> None:
    """Check a statement against what is stored."""
    text = text_argument(" ".join(statement), limits.QUERY_BYTES)
    cli.show(cli.kb.review.factcheck(text, llm=llm, web=web, **filters), _show_factcheck)


def compact(
    cli: Session,
    folder: common.Within = None,
    kinds: Annotated[list[str] | None, Option("--kind", metavar="KIND", **common.choices(ITEM_KINDS))] = None,
    limit: Annotated[int, Option(help="Most items to propose.", metavar="N")] = 10,
    lint: Annotated[bool, Option("--lint", help="Add what lint finds.")] = False,
    apply: Annotated[bool, Option("--apply", help="Let the knowledge base's LLM write the pages.")] = False,
    dry_run: common.DryRun = False,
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
    title: common.Title = None,
    keep: Annotated[
        str | None, Option(help="The number or address of the side that stays, or both.", metavar="SIDE")
    ] = None,
    accept: Annotated[
        bool | None, Option("--accept/--reject", help="Follow the advice, or let both stand.")
    ] = None,
    skip: Annotated[bool, Option("--skip", help="Do not propose it again.")] = False,
    reason: Annotated[str | None, Option(help="Why it is skipped.", metavar="TEXT")] = None,
    dry_run: common.DryRun = False,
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


def lint(cli: Session, folder: common.Within = None) -> None:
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


def list_changes(cli: Session, limit: common.Limit = 50, offset: common.Offset = 0) -> None:
    """List the statements that a later one has replaced, or may have."""

    def show(found: list[Replacement]) -> None:
        for change in found:
            say(one_line_preview(change.statement))
            say(f"  {change_told(change)}")
            say(f"  {change.confidence:.2f} · {change.uri}", dim=True)

    cli.show(cli.kb.review.changes(limit=limit, offset=offset), paged(show, limit, offset), "changes")


_By = Annotated[str | None, Option(help="The later record, if there are several.", metavar="URI")]


def confirm_change(cli: Session, uri: common.Uri, by: _By = None) -> None:
    """Confirm that a record was replaced. It leaves search, unless it also says something else."""
    done = cli.kb.review.confirm(cli.address(uri), by=by and cli.address(by))
    verb = "is superseded by" if done.retired else "is marked as replaced in part by"
    cli.show(done, lambda _: say(f"{done.item_id} {verb} {done.uri}"))


def deny_change(cli: Session, uri: common.Uri, by: _By = None) -> None:
    """Say that a record still holds beside what seemed to replace it."""
    done = cli.kb.review.confirm(cli.address(uri), False, by=by and cli.address(by))
    cli.show(done, lambda _: say(f"{done.item_id} still holds"))


_ANSWERS = {
    "change": "memex changes confirm|deny {0} --by {1}",
    "conflict": "memex inbox keep {0} {1} [--both], or the other way round",
    "rule": "memex approve {0}",
    "contradiction": "memex read {0}",
}
_Other = Annotated[str, Argument(help="The other record's address.", metavar="OTHER")]


def inbox(cli: Session, limit: common.Limit = 100) -> None:
    """List what waits for you: possible changes, conflicts, and rules to approve."""

    def show(found: list[Question]) -> None:
        for question in found:
            say(question.reason, bold=True)
            for record in question.records:
                say(f"  {day(record.at)}  {one_line_preview(record.content, 300)}")
            say("  " + _ANSWERS[question.kind].format(*(record.uri for record in question.records)), dim=True)
        if not found:
            say("Nothing waits for you.")

    cli.show(cli.kb.review.inbox(limit=limit), show, "inbox")


def keep(
    cli: Session,
    uri: common.Uri,
    other: _Other,
    both: Annotated[bool, Option("--both", help="Let both hold.")] = False,
) -> None:
    """Settle a conflict: the first record supersedes the other."""
    done = cli.kb.review.keep(cli.address(uri), cli.address(other), both=both)
    told = {"kept_both": "Both hold", "unchanged": "It was already settled"}
    cli.show(done, lambda _: say(told.get(done.action, f"{done.retired} is superseded by {done.uri}")))


def reopen(cli: Session, uri: common.Uri, later: _Other) -> None:
    """Undo the answer to a change or conflict. Name the earlier record first."""
    done = cli.kb.review.reopen(cli.address(uri), cli.address(later))
    cli.show(done, lambda _: say(f"Reopened {done.item_id}"))


MAX_ROWS = 20
MAX_PREVIEW_LENGTH = 50


def _inherit_dry_run(context: click.Context, _flag: object, given: bool) -> bool:
    """Return whether --dry-run was given here or earlier, as in `prune --dry-run restore`."""
    flags = context.obj.flags
    flags["dry_run"] = given or flags.get("dry_run", False)
    return bool(flags["dry_run"])


_DryRun = Annotated[
    bool, Option("--dry-run", help="Show what would change, and change nothing.", callback=_inherit_dry_run)
]


def decay(cli: Session, dry_run: _DryRun = False) -> None:
    """Bring each memory's strength and links up to date."""
    with progress_bars() as progress:
        report = cli.kb.upkeep.decay(dry_run=dry_run, progress=progress)
    cli.show(report, _say_decayed)


def prune(
    cli: Session,
    threshold: Annotated[
        float | None, Option(help="Archive what is weaker; by default 0.05.", metavar="STRENGTH")
    ] = None,
    dry_run: _DryRun = False,
    delete: Annotated[bool, Option("--delete", help="Then erase all that is archived, for good.")] = False,
    yes: common.Yes = False,
) -> None:
    """Archive what agents wrote that has grown weak, and what has expired."""
    upkeep = cli.kb.upkeep
    if delete and not (dry_run or yes):
        if not sys.stdin.isatty():
            raise InvalidInputError("--delete erases the archive for good; add --yes to confirm")
        to_erase = upkeep.prune(threshold, dry_run=True, delete=True).deleted
        if to_erase and not agrees(f"Erase {count(to_erase, 'record')} for good?"):
            raise InvalidInputError("nothing was changed; answer y, or pass --yes")
    cli.show(upkeep.prune(threshold, dry_run=dry_run, delete=delete), _say_pruned)


def archived(cli: Session, limit: common.Limit = 50, offset: common.Offset = 0) -> None:
    """List the archived memories."""
    cli.show(
        cli.kb.upkeep.archived(limit=limit, offset=offset), paged(_list_records, limit, offset), "archived"
    )


def restore(
    cli: Session,
    uri: Annotated[str | None, Argument(help="An archived or merged record.", metavar="URI")] = None,
    everything: Annotated[bool, Option("--all", help="Restore all that prune has archived.")] = False,
    dry_run: _DryRun = False,
) -> None:
    """Bring back what was archived or merged."""
    if everything == (uri is not None):
        raise click.BadParameter("give either an address or --all")
    cli.show(cli.kb.upkeep.restore(uri and cli.address(uri), dry_run=dry_run), _say_restored)


def consolidate(
    cli: Session,
    threshold: Annotated[
        float | None, Option(help="Merge what is this similar; by default 0.92.", metavar="SCORE")
    ] = None,
    dry_run: _DryRun = False,
) -> None:
    """Merge duplicate entities, and memories that say the same."""
    cli.show(cli.kb.upkeep.consolidate(threshold, dry_run=dry_run), _say_consolidated)


def _say_decayed(report: Decayed) -> None:
    stages = ", ".join(f"{stage} {number:,}" for stage, number in report.stages.items())
    verb = "Would update" if report.dry_run else "Updated"
    say(f"{verb} {report.updated:,} of {count(report.examined, 'record')} ({stages}).")
    if report.weak:
        _list_records(report.weakest[: report.weak])
        say(f"Under prune's threshold: {report.weak:,}. To see what would go, run: memex prune --dry-run")


def _say_pruned(report: Pruned) -> None:
    if report.archived:
        _list_records(
            sorted(report.archived, key=lambda change: change.type in ("relation", "entity"))[:MAX_ROWS]
        )
        _say_more(report.pruned)
        counts = Counter(change.type for change in report.archived)
        types = ", ".join(f"{name} {number:,}" for name, number in counts.items())
        say(
            f"{'Would archive' if report.dry_run else 'Archived'} {count(report.pruned, 'record')} ({types})."
        )
    else:
        say("Nothing to archive.")
    if report.spared:
        say(f"Weak, but kept for the facts that need them: {len(report.spared):,}.")
    if report.deleted:
        say(f"{'Would erase' if report.dry_run else 'Erased'} {count(report.deleted, 'record')} for good.")
    elif report.archived and not report.dry_run:
        say("To undo it, run: memex prune restore URI (or --all)", dim=True)


def _say_restored(report: Restored) -> None:
    verb = "Would restore" if report.dry_run else "Restored"
    say(f"{verb} {count(len(report.restored), 'record')}." if report.restored else "Nothing to restore.")


def _say_consolidated(report: Consolidated) -> None:
    for pair in report.pairs[:MAX_ROWS]:
        say(f"{pair.score:.2f}  {pair.merged_text}  {pair.merged}")
        say(f"into  {pair.survivor_text}  {pair.survivor}", dim=True)
    _say_more(report.merged)
    verb = "Would merge" if report.dry_run else "Merged"
    say(f"{verb} {count(report.merged, 'duplicate')}." if report.merged else "Nothing to merge.")
    if report.relations_fixed:
        say(f"Relations moved: {report.relations_fixed:,}, of which {report.relations_deduped:,} coincide.")
    if report.contradictions:
        say(f"Found {count(report.contradictions, 'contradiction')}; see: memex lint")
    if report.merged and not report.dry_run:
        say("To undo a merge, run: memex prune restore URI", dim=True)


def _list_records(changes: Sequence[Change]) -> None:
    has_strength = any(change.strength for change in changes)
    table(
        (
            (
                change.uri,
                f"{change.strength.value:.3f}" if change.strength else "",
                one_line_preview(change.text, MAX_PREVIEW_LENGTH),
                change.reason,
            )
            for change in changes
        ),
        header=("address", "strength" if has_strength else "", "text", "why"),
    )


def _say_more(total: int) -> None:
    if total > MAX_ROWS:
        say(f"... and {total - MAX_ROWS:,} more; --json lists them all", dim=True)


def list_by_trust(
    cli: Session,
    level: Annotated[str, Argument(metavar="TRUST", **common.choices(TRUSTS))] = "agent",
    limit: common.Limit = 50,
    offset: common.Offset = 0,
) -> None:
    """List the records of one trust, by default what agents wrote, without the turns of conversations."""
    filters: Filters = {"trust": level}
    kinds = [kind for kind in KINDS if kind != "message"]  # Thousands of turns would bury the rest.
    sources, facts = (
        cli.kb.ls(limit=limit, offset=offset, **filters | {"kind": kinds}),
        cli.kb.facts(limit=limit, offset=offset, **filters),
    )

    def as_prose(_: object) -> None:
        if sources:
            recall.list_sources(sources)
        if sources and facts:
            say()
        if facts:
            recall.list_facts(facts)
        if not sources and not facts:
            say(f"No records have {level} trust.")
        offer_more(max(len(sources), len(facts)), limit, offset)

    cli.show({"sources": sources, "facts": facts}, as_prose)


def promote(
    cli: Session,
    uri: common.Uri,
    to: Annotated[str, Option(metavar="TRUST", **common.choices(TRUSTS[1:]))] = "user",
) -> None:
    """Raise a record's trust."""
    cli.show(
        cli.kb.promote(cli.address(uri), to), lambda record: say(f"{record.uri} has {record.trust} trust")
    )


def demote(
    cli: Session,
    uri: common.Uri,
    to: Annotated[str, Option(metavar="TRUST", **common.choices(TRUSTS[:-1]))] = "agent",
) -> None:
    """Lower a record's trust."""
    cli.show(
        cli.kb.demote(cli.address(uri), to), lambda record: say(f"{record.uri} has {record.trust} trust")
    )
