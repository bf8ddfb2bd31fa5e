"""The command that checks a knowledge base, and each editor's set-up."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from memex.api.support import backup_checks, why_not_capturing
from memex.domain.errors import MemexError
from memex.domain.reports import Check
from memex.domain.times import rfc3339
from memex.frontends.cli.command import Session
from memex.frontends.cli.terminal import progress_bars, table
from memex.frontends.wording import count


def doctor(
    cli: Session,
    repair: Annotated[
        bool, Option("--repair", help="Salvage a damaged file, and rebuild what is wrong.")
    ] = False,
) -> None:
    """Check the database, its indexes, the model, the queue and each editor's set-up."""
    from memex.editors import catalog
    from memex.editors.settings_files import Machine
    from memex.editors.setup.checking import Checker
    from memex.editors.setup.launch import Launch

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
        yield Check("Last failure", "note", f"{rfc3339(failure.at)} {failure.error}")
