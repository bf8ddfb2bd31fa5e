"""The command that syncs a knowledge base with other devices."""

from typing import Annotated

import click
from click import BadParameter

from memex.domain.reports import Synced, SyncStatus
from memex.frontends.cli import common
from memex.frontends.cli.common import Session
from memex.frontends.cli.parser import Argument, Option
from memex.frontends.cli.terminal import can_ask, note, progress_bars, say, table, warn
from memex.frontends.wording import count, sync_rows


def sync(
    cli: Session,
    directory: Annotated[
        str | None,
        Argument(
            help="One that Dropbox, Syncthing, git or a drive carries. Needed once.", metavar="DIRECTORY"
        ),
    ] = None,
    folders: Annotated[
        list[str] | None,
        Option("--folder", help="From now on, sync only this folder; repeat for several.", metavar="PATH"),
    ] = None,
    everything: Annotated[bool, Option("--all", help="From now on, sync every folder again.")] = False,
    retire: Annotated[
        str | None, Option(help="Take over the files of a device that is gone.", metavar="DEVICE")
    ] = None,
    leave: Annotated[bool, Option("--leave", help="Stop syncing here, and keep every record.")] = False,
    later: common.Async = False,
) -> None:
    """Keep this knowledge base the same on all your machines, through encrypted files.

    The passphrase is asked for once, or read from MEMEX_SYNC_PASSPHRASE.
    """
    if leave and (directory or folders or everything or retire):
        raise BadParameter("--leave takes nothing else")
    if folders and everything:
        raise BadParameter("give --folder or --all, not both")
    if leave:
        cli.show(cli.kb.sync.leave(), _say_left)
        return
    with progress_bars() as progress:
        synced = cli.kb.sync.run(
            directory,
            passphrase=_ask_for_passphrase if can_ask() else None,
            folders=[] if everything else folders or None,
            retire=retire,
            wait=not later,
            progress=progress,
        )
    cli.show(
        synced, lambda _: _say_synced(synced, is_detailed=bool(directory or retire or folders or everything))
    )


def _ask_for_passphrase(is_new: bool) -> str:
    if is_new:
        warn("Choose a long passphrase. Your other devices need it too, and nobody can recover it.")
    return str(click.prompt("Passphrase", hide_input=True, confirmation_prompt=is_new, err=True))


def _say_synced(synced: Synced, is_detailed: bool) -> None:
    if synced.sent or synced.received or synced.erased:
        erased = f", and erased {synced.erased:,} as another device had" if synced.erased else ""
        say(f"Sent {count(synced.sent, 'record')}, received {synced.received:,}{erased}")
    else:
        say("Nothing to send or receive")
    if synced.is_new_device:
        note("This knowledge base was copied, restored or retired, so it is now a new device")
    if is_detailed or synced.is_new_device:
        table(sync_rows(synced.status))
    else:
        for problem in synced.status.stuck:
            warn(f"Set aside, to be tried again: {problem}")
    note(synced.warning)


def _say_left(last: SyncStatus) -> None:
    say(f"No longer syncing through {last.directory}")
    say_what_is_left(last)


def say_what_is_left(last: SyncStatus) -> None:
    """Warn of what a device that has stopped syncing did not send, and of the files that it leaves."""
    if last.unsent:
        warn(f"Changes to as many as {count(last.unsent, 'record')} were not sent, erasures included")
    for device in (device for device in last.devices if device.is_this):
        note(
            f"So that later erasures reach its files, run on another device: memex sync --retire {device.id}"
        )
