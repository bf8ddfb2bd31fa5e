"""Commands that set Memex up in editors, handle their hooks, and check the set-up."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from memex.api.support import backup_checks, use_model_for_locale, why_not_capturing
from memex.domain import setting_files
from memex.domain.errors import InvalidInputError, MemexError
from memex.domain.filesystem import repository_root
from memex.domain.names import choose
from memex.domain.reports import Check
from memex.domain.times import local_time
from memex.editors import catalog
from memex.editors.settings_files import Machine, Setup
from memex.frontends.cli.common import Session
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import note, progress_bars, say, say_diff, table
from memex.frontends.wording import count

if TYPE_CHECKING:
    from memex.editors.setup.installer import Change

_EDITOR_NAMES = f"{', '.join(catalog.NAMES[:-1])} or {catalog.NAMES[-1]}"


def init(
    cli: Session,
    editor: Annotated[
        list[str] | None, Option(help=f"{_EDITOR_NAMES}. By default, all that are here.", metavar="NAME")
    ] = None,
    project: Annotated[bool, Option("--project", help="For this directory's project only.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the changes, and make none.")] = False,
    remove: Annotated[bool, Option("--remove", help="Take Memex out again. Memories stay.")] = False,
) -> None:
    """Add Memex's MCP server and hooks to your editors."""
    from memex.api.support import starter_text
    from memex.editors.setup import installer
    from memex.editors.setup.installer import Launch
    from memex.frontends.cli.files import offer_other_memories

    chosen, launch = _choose_editors(editor, project, remove), None if remove else Launch.of(cli.settings)
    if launch:
        launch.refuse_password()
    changes = [
        change
        for setup in chosen
        for change in installer.plan(
            setup, setup.for_project if project else setup.for_user, launch, sys.platform == "win32"
        )
    ]
    config = setting_files.config_path()
    if launch and not config.exists():
        changes.append(installer.Change("memex", config, None, starter_text()))
    steps = []
    if launch and not dry_run:
        setting_files.home_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        cli.kb.info()  # Fail before pointing an editor at a knowledge base that cannot be opened.
    files = []
    for change in (planned for planned in changes if launch or planned.before != planned.after):
        backup = None if dry_run else installer.apply(change, cli.settings.home / "backups")
        details = {"diff": change.diff} if dry_run else {"backup": backup and str(backup)}
        files.append(
            {"editor": change.editor, "path": str(change.path), "state": _file_state(change), **details}
        )
    if launch and not dry_run:
        changed = {change.editor for change in changes if change.before != change.after}
        steps += [f"{setup.title}: {setup.next_step}" for setup in chosen if setup.name in changed]
        if not chosen:
            steps.append(f"No editor was found. Name one with: memex init --editor NAME ({_EDITOR_NAMES})")
        if launch.is_temporary:
            steps.append(f"{launch.program[0]} is in a temporary folder; install Memex elsewhere")
        steps += _prepare_models(cli)
        steps += offer_other_memories(cli)
        if any(catalog.get_editor(setup.name).has_transcripts for setup in chosen):
            steps += ["To bring in earlier conversations, run: memex mine --all"]
        steps += ["To check the set-up, run: memex doctor"]
    cli.show({"dry_run": dry_run, "files": files, "next": steps}, _say_init)


def hook(
    cli: Session,
    event: Annotated[
        str | None, Argument(help="post, compact, prompt, start or stop.", metavar="EVENT")
    ] = None,
    agent: Annotated[str | None, Option(help="The editor that runs this hook.", metavar="NAME")] = None,
    home: Annotated[str | None, Option(help="In place of MEMEX_HOME.", metavar="DIR")] = None,
) -> None:
    """Handle an editor's event from standard input. With EVENT, plain text works too."""
    from memex.frontends.hooks.main import run

    flags = {"kb": cli.flags.get("kb"), "db": cli.flags.get("db"), "agent": agent, "home": home}
    run([*filter(None, [event]), *(f"--{name}={value}" for name, value in flags.items() if value)])


def _choose_editors(names: list[str] | None, project: bool, remove: bool) -> list[Setup]:
    """Return the editors that were named or, without names, those found on this machine."""
    root = repository_root(Path.cwd()) or Path.cwd()
    known = catalog.setups(Machine.this(), Path.cwd() if root == Path.home() else root)
    if not names:
        # An editor may have been set up by name, or uninstalled since.
        found = (setup for setup in known.values() if remove or setup.is_installed)
        return [setup for setup in found if setup.for_project or not project]
    given = [name.strip().lower().replace(" ", "-") for listed in names for name in listed.split(",")]
    named = [
        known[name]
        for name in dict.fromkeys(
            choose("editor", catalog.ALIASES.get(name, name), tuple(known)) for name in given
        )
    ]
    for setup in named:
        if project and not setup.for_project:
            raise InvalidInputError(f"{setup.title} has no settings for a project; leave out --project")
    return named


def _prepare_models(cli: Session) -> Iterator[str]:
    """Download the models and offer an LLM. Yield the steps that are left for the user."""
    from memex.frontends.cli import knowledge_bases

    note(use_model_for_locale(cli.kb))
    if cli.kb.status().model_state == "not downloaded":
        try:
            with progress_bars() as progress:
                cli.memex.pull_model(cli.kb.info().model, progress=progress)
        except MemexError as error:
            yield f"Recall is by keyword until you run: memex model pull ({error})"
    if cli.kb.status().model_state == "ready":
        try:
            with progress_bars() as progress:
                cli.memex.pull_model("judge", progress=progress)
        except MemexError as error:
            yield f"Few changes are noticed until you run: memex model pull judge ({error})"
    yield from knowledge_bases.offer_ollama(cli, cli.kb)
    yield from cli.kb.key_advice()


def _file_state(change: "Change") -> str:
    if change.before == change.after:
        return "unchanged"
    return "created" if change.before is None else "deleted" if change.after is None else "changed"


def _say_init(report: dict[str, Any]) -> None:
    if report["dry_run"]:
        say_diff(line for file in report["files"] for line in file["diff"].splitlines())
        changing = sum(file["state"] != "unchanged" for file in report["files"])
        say(f"{count(changing, 'file')} would change. Nothing was written.")
        return
    home = str(Path.home())
    table((file["editor"], file["state"], file["path"].replace(home, "~", 1)) for file in report["files"])
    if backups := [file["backup"] for file in report["files"] if file["backup"]]:
        say(f"Earlier versions are in {Path(backups[0]).parent}", dim=True)
    if not (report["files"] or report["next"]):
        say("There was nothing to remove.")
    if report["next"]:
        say("\nWhat is left to do:", bold=True)
    for step in report["next"]:
        say(f"- {step}")


def doctor(
    cli: Session,
    repair: Annotated[
        bool, Option("--repair", help="Salvage a damaged file, and rebuild what is wrong.")
    ] = False,
) -> None:
    """Check the database, its indexes, the model, the queue and each editor's set-up."""
    from memex.editors import catalog
    from memex.editors.settings_files import Machine
    from memex.editors.setup.checks import Checker
    from memex.editors.setup.installer import Launch

    checker = Checker(Launch.of(cli.settings))
    checks = list(_memex_checks(cli, repair))
    for setup in catalog.setups(Machine.this(), Path.cwd()).values():
        checks += checker.check(setup)
    cli.show(checks, lambda _: table((check.state, check.name, check.detail) for check in checks), "checks")
    if problems := [check.name for check in checks if check.state == "problem"]:
        raise MemexError(f"{count(len(problems), 'problem')}: {', '.join(problems)}")


def _memex_checks(cli: Session, repair: bool) -> Iterator[Check]:
    """Yield the checks of Memex itself, as opposed to those of the editors."""
    checks = []
    try:
        with progress_bars() as progress:
            checks = cli.memex.doctor(repair=repair, progress=progress)
        state = cli.kb.status()
    except MemexError as error:
        yield from checks
        if str(error) not in (check.detail for check in checks):
            yield Check("Knowledge base", "problem", str(error))
        return
    yield Check("Knowledge base", "ok", f"{state.kb_id}, with {count(state.sources, 'source')}")
    ready = state.model_state == "ready"
    model = Check("Model", "ok" if ready else "note", state.model if ready else str(state.hint))
    yield from (model if (check.name, check.state) == ("Model", "ok") else check for check in checks)
    yield from backup_checks(cli.kb)
    if why := why_not_capturing(Path.cwd()):
        reason, is_a_mistake = why
        name = "Capture" if cli.settings.hooks["hooks"] else "Hooks"
        yield Check(name, "problem" if is_a_mistake else "note", reason)
    if state.spooled:
        yield Check("Spool", "note", f"{count(state.spooled, 'event')} not stored yet; run: memex jobs run")
    if failure := state.last_failure:
        yield Check("Last failure", "note", f"{local_time(failure.at)} {failure.error}")
