"""Commands for vaults."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from memex.domain.errors import InvalidInputError
from memex.domain.vaults import NoteExploration, Renamed, Vault, VaultLint, in_brief
from memex.frontends.cli import common
from memex.frontends.cli.common import Session
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import note, progress_bars, say, say_diff, table, warn
from memex.frontends.wording import count

_MAX_NAMED = 5

_Folder = Annotated[Path, Argument(help="A folder of markdown notes.", metavar="PATH")]
_Note = Annotated[str, Argument(help="A path in the vault, or a unique title.", metavar="NOTE")]


@common.offering_a_model
def add(cli: Session, path: _Folder, later: common.Async = False) -> None:
    """Attach a folder of notes and index it. Its files are only read."""
    with progress_bars() as progress, cli.without_file_warnings():
        added = cli.kb.vaults.add(path, wait=not later, progress=progress)
    cli.show(added, _say_added)


def ls(cli: Session) -> None:
    """List the vaults."""
    cli.show(cli.kb.vaults.list(), _list_vaults, "vaults")


def remove(cli: Session, path: _Folder) -> None:
    """Drop a vault's index. Its files stay as they are."""
    cli.kb.vaults.remove(path)
    cli.show({"removed": str(path)}, lambda _: say(f"Removed the index of {path}; its files are untouched"))


def explore(
    cli: Session,
    name: _Note,
    concise: Annotated[bool, Option("--concise", help="Leave the note's text out of the JSON.")] = False,
) -> None:
    """Show a note's outlinks, backlinks and similar notes."""
    found = cli.kb.vaults.explore(name, vault=_one_vault(cli))
    cli.show(in_brief(found) if concise else found, lambda _: say_note(found))


def rename(
    cli: Session,
    name: _Note,
    new: Annotated[str, Argument(help="A new name, or a path in the vault to move it to.", metavar="NEW")],
    dry_run: Annotated[bool, Option("--dry-run", help="Show the edits and make none.")] = False,
) -> None:
    """Rename or move a note, and rewrite every link to it."""
    cli.show(cli.kb.vaults.rename(name, new, vault=_one_vault(cli), move=True, dry_run=dry_run), _say_renamed)


def lint(cli: Session) -> None:
    """List broken links, orphans and ambiguous titles."""
    with cli.without_file_warnings():
        reports = cli.kb.vaults.lint(_one_vault(cli))
    cli.show(reports, _say_lints, "vaults")


def say_note(found: NoteExploration) -> None:
    shown = found.note
    say(" = ".join([shown.title, *shown.aliases]), bold=True)
    say(" ".join([f"{shown.vault}/{shown.path}", *(f"#{tag}" for tag in shown.tags)]), dim=True)
    outlinks = [
        (link.target, " or ".join(link.resolved_paths) or link.resolved_path or "(missing)")
        for link in found.outlinks
    ]
    _section("Outlinks", outlinks)
    _section("Backlinks", [(link.path,) for link in found.backlinks])
    _section("Similar", [(f"{other.distance:.3f}", other.path) for other in found.similar])
    note(found.info)
    note(found.warning)


def _one_vault(cli: Session) -> str | None:
    """Return the vault that --vault names, if any. Refuse several."""
    given: list[str] = cli.flags.get("vault", [])
    if len(given) > 1:
        raise InvalidInputError("this command takes one --vault")
    return next(iter(given), None)


def _section(heading: str, rows: Sequence[Sequence[str]]) -> None:
    if rows:
        say()
        say(f"{heading} ({len(rows):,})", bold=True)
        table((f"  {first}", *rest) for first, *rest in rows)


def _say_added(vault: Vault) -> None:
    for problem in vault.warnings:
        warn(f"Warning: {problem}")
    moved = f", moved from {vault.moved_from}" if vault.moved_from else ""
    say(f"Attached {vault.path}{moved}: {count(vault.notes, 'note')}")
    _say_left_out(vault.left_out)
    if vault.pending:
        say(f"{count(vault.pending, 'passage')} to embed; a server does it, or run: memex jobs run", dim=True)


def _say_left_out(paths: list[str]) -> None:
    """Count the files that are no notes, and name the first of each type."""
    by_type: dict[str, list[str]] = {}
    for path in paths:
        by_type.setdefault(Path(path).suffix.lower() or "other", []).append(path)
    if paths:
        say(f"Left out {count(len(paths), 'file')}, as only .md is indexed; memex ingest reads documents:")
    for suffix, files in sorted(by_type.items()):
        more = f" and {len(files) - _MAX_NAMED:,} more (see --json)" if len(files) > _MAX_NAMED else ""
        say(f"  {len(files):,} {suffix}: {', '.join(files[:_MAX_NAMED])}{more}", dim=True)


def _list_vaults(found: list[Vault]) -> None:
    if not found:
        say("No vaults. Attach one with: memex vault add PATH")
        return
    rows = (
        (
            f"{vault.elsewhere}:{vault.path}" if vault.elsewhere else vault.path,
            "missing" if vault.missing else "attached" if vault.attached else "only when named",
            *(f"{number:,}" for number in (vault.notes, vault.pending, len(vault.warnings))),
        )
        for vault in found
    )
    table(rows, ("path", "state", "notes", "to embed", "warnings"))


def _say_renamed(renamed: Renamed) -> None:
    files = count(renamed.updated_count, "file") if renamed.updated_count else "no file"
    if renamed.diff:
        say_diff(renamed.diff.split("\n"))
        warn(f"A dry run: nothing was changed. Links would be rewritten in {files}.")
    else:
        say(f"Renamed {renamed.old_path} to {renamed.new_path}, and rewrote links in {files}")
        for path in renamed.updated_files:
            say(f"  {path}", dim=True)
    for skipped in renamed.skipped_ambiguous:
        warn(f"Ambiguous, so skipped: {skipped.link} in {skipped.source}")
    note(renamed.warning)


def _say_lints(reports: list[VaultLint]) -> None:
    for report in reports:
        _say_lint(report)


def _say_lint(report: VaultLint) -> None:
    sections: dict[str, Sequence[Sequence[str]]] = {
        "Broken links": [(problem.source, problem.link) for problem in report.broken_links],
        "Ambiguous links": [(problem.source, problem.link) for problem in report.ambiguous_links],
        "Ambiguous titles": [(title, ", ".join(paths)) for title, paths in report.ambiguous_titles.items()],
        "Orphans": [(path,) for path in report.orphans],
        "Warnings": [(problem,) for problem in report.warnings],
    }
    say(report.vault + ("" if any(sections.values()) else ": nothing is amiss"))
    for heading, rows in sections.items():
        _section(heading, rows)
