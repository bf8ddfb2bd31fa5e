"""The commands that keep a knowledge base small."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import typer
from typer import Argument, Option

from memex.api.support import one_line_preview
from memex.domain.errors import InvalidInputError
from memex.domain.upkeep import Change, Consolidated, Decayed, Pruned, Restored
from memex.frontends.cli import options
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import agrees, paged, progress_bars, say, table
from memex.frontends.wording import count

MAX_ROWS = 20
MAX_PREVIEW_LENGTH = 50


def _inherit_dry_run(context: typer.Context, given: bool) -> bool:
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
    yes: options.Yes = False,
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


def archived(cli: Session, limit: options.Limit = 50, offset: options.Offset = 0) -> None:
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
        raise typer.BadParameter("give either an address or --all")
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
