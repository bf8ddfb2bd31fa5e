"""The steps of syncing: joining a directory, one run, retiring a device, leaving, and the state of it all."""

import logging
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from memex.domain import times
from memex.domain.errors import (
    BusyError,
    InvalidInputError,
    MemexError,
    NotAllowedError,
    StorageError,
    one_line,
)
from memex.domain.filesystem import make_private_folder
from memex.domain.names import is_within
from memex.domain.records import Progress, no_progress
from memex.domain.reports import SyncDevice, Synced, SyncStatus
from memex.graph import extraction
from memex.ingest import placement, project_twins, projects
from memex.ingest.project_twins import Fingerprint
from memex.jobs import embedding
from memex.models.providers.keys import Credentials
from memex.runtime import backups, freshness
from memex.runtime.context import AGENTS_JOBS, Context, Resources
from memex.storage import database, verdicts
from memex.storage.database import BUSY_SECONDS
from memex.storage.operations import jobs, transfer
from memex.storage.records import folders as folder_rows
from memex.storage.sqlite import paths
from memex.storage.sync import ledger
from memex.sync import directory, exchange
from memex.sync.directory import Directory, headers
from memex.sync.encryption import Keys
from memex.sync.exchange import Exchange
from memex.sync.membership import Membership

PASSPHRASE_VARIABLE = "MEMEX_SYNC_PASSPHRASE"
_SPOOL_SECONDS = 30
_CREDENTIAL = ("sync", "directory")

# Is told whether the passphrase is a new one, and returns it.
AskPassphrase = Callable[[bool], str]
# Lists the contexts of all knowledge bases, since a project has one name in all of them.
AllContexts = Callable[[], list[Context]]

log = logging.getLogger(__name__)


def _membership(resources: Resources) -> Membership | None:
    with resources.db.read() as tx:
        return Membership.load(tx)


def _require_membership(context: Context) -> Membership:
    if not (member := _membership(context)):
        raise InvalidInputError("this knowledge base syncs nowhere yet; name a place: memex sync DIRECTORY")
    return member


def _location(resources: Resources) -> tuple[str, int]:
    """Return where the database is, and its file's inode."""
    return resources.library.location(
        resources.kb_id
    ), resources.db.file.stat().st_ino if resources.db.file else 0


def _mark(resources: Resources) -> Path:
    return freshness.hooks_folder(resources) / paths.SYNC_MARK


def _touch_mark(resources: Resources) -> None:
    make_private_folder(_mark(resources).parent)
    _mark(resources).touch(mode=0o600)


@contextmanager
def _locked(context: Context, seconds: float = BUSY_SECONDS) -> Iterator[None]:
    from filelock import FileLock, Timeout

    if context.db.read_only:
        raise database.read_only_error()
    make_private_folder(folder := context.settings.db_folder / "locks")
    try:
        with FileLock(folder / f"sync-{context.kb_id.lower()}.lock", timeout=seconds):
            yield
    except Timeout:
        raise BusyError("another process is syncing this knowledge base; try again when it is done") from None


def _stored_keys(context: Context, member: Membership) -> Keys | None:
    """Return the keys. Those of a data folder that was copied or moved are under its former place."""
    credentials = Credentials(context.settings.home)
    for owner in (_location(context)[0], member.location):
        if stored := credentials.get(owner, *_CREDENTIAL):
            with suppress(ValueError):
                return Keys.from_text(stored)
    return None


def _store_keys(context: Context, keys: Keys | None) -> None:
    credentials, owner, text = (
        Credentials(context.settings.home),
        _location(context)[0],
        keys.as_text() if keys else None,
    )
    if credentials.get(owner, *_CREDENTIAL) != text:
        credentials.put(owner, *_CREDENTIAL, text)


def _keys_for(
    place: Path, stored: Keys | None, is_joined: bool, passphrase: str | None, ask: AskPassphrase | None
) -> Keys:
    """Return the keys that open the directory's files. Raises `NotAllowedError` for a wrong passphrase.

    A new, empty directory never gets the `stored` keys unasked, since a lost device may have them.
    """
    listed = Directory(str(place)).files().values() if os.path.isdir(place) else ()  # noqa: PTH112
    prefixes = list(filter(None, (file.prefix() for file in listed)))
    if prefixes and min(prefix.format for prefix in prefixes) > transfer.FORMAT:
        raise database.newer_format_error(place, prefixes[-1].format, transfer.FORMAT)
    passphrase = os.environ.get(PASSPHRASE_VARIABLE) if passphrase is None else passphrase
    if listed and not prefixes and not is_joined:
        raise InvalidInputError(
            f"the files in {place} are cut off or not downloaded yet, so no passphrase can be checked"
        )
    if passphrase is None and stored:
        # If only some files fit, it may be this device that was given the wrong passphrase.
        fits = [stored.fits(prefix) for prefix in prefixes] or [is_joined]
        if all(fits) or (any(fits) and not ask):
            return stored
    if passphrase is None and ask:
        passphrase = ask(not listed)
    if not passphrase or not passphrase.strip():
        raise InvalidInputError(
            f"sync needs a passphrase; type one at a terminal, or set {PASSPHRASE_VARIABLE}"
        )
    keys = Keys.from_passphrase(passphrase)
    if stored and keys.is_same_as(stored):
        keys = stored
    if prefixes and not any(map(keys.fits, prefixes)):
        raise NotAllowedError(f"that is not the passphrase of {place}, so nothing was changed")
    keys.choose_salt()
    return keys


def _check_place(context: Context, given: str | os.PathLike[str]) -> Path:
    if not os.fspath(given).strip():
        raise InvalidInputError("name the directory to sync through")
    place = Path(os.path.realpath(os.path.expanduser(given)))  # noqa: PTH111 (Path would raise for ~nobody)
    if os.path.exists(place) and not place.is_dir():  # noqa: PTH110 (Path would raise for a name too long)
        raise InvalidInputError(f"{place} is a file; name a directory")
    if not os.path.isdir(place.parent):  # noqa: PTH112
        raise InvalidInputError(f"{place.parent} is not there; check the path, or mount its drive")
    for private in (context.settings.home, context.settings.db_folder):
        if private.resolve().is_relative_to(place):
            raise InvalidInputError(
                f"{place} holds Memex's own data, which must not be carried; name a directory beside that"
            )
    return place.parent if directory.is_a_devices_folder(place) else place


def _other_user(context: Context, all_contexts: AllContexts, place: Path) -> str | None:
    """Return the id of another knowledge base that syncs through a directory."""
    for other in all_contexts():
        if other.kb_id != context.kb_id and (theirs := _membership(other)) and theirs.directory == str(place):
            return other.kb_id
    return None


def _join(
    context: Context, place: Path, keys: Keys, stored: Keys | None, folders: Collection[str] | None
) -> Membership:
    """Return the membership in a directory. It is new, unless the directory is the same or has moved.

    After a kill here, a background sync neither uses another directory's keys nor sends other folders.
    """
    member, is_same_key = _membership(context), not stored or keys.is_same_as(stored)
    try:
        place.mkdir(exist_ok=True)
    except OSError as error:
        raise StorageError(f"cannot make {place}: {error.strerror}") from None
    devices = {file.device for file in Directory(str(place)).files().values()}
    if not is_same_key:
        _store_keys(context, None)
    with context.db.write() as tx:
        if member and is_same_key and (member.directory == str(place) or member.device in devices):
            member.directory = str(place)
        else:
            if folders is None:
                folders = member.folders if member else []
            location, inode = _location(context)
            member = Membership(
                directory=str(place), device=directory.new_device_id(), location=location, inode=inode
            )
            member.folders = sorted(set(folders))
            ledger.clear(tx)
            ledger.watch(tx)
        member.save(tx)
    return member


def run(
    context: Context,
    all_contexts: AllContexts,
    given: str | os.PathLike[str] | None = None,
    *,
    passphrase: str | None = None,
    ask: AskPassphrase | None = None,
    folders: Collection[str] | None = None,
    retire: str | None = None,
    wait: bool = True,
    progress: Progress = no_progress,
    lock_seconds: float = BUSY_SECONDS,
) -> Synced:
    """Exchange changes with the directory, after joining it if it is `given`."""
    with _locked(context, lock_seconds):
        member = _require_membership(context) if given is None else _membership(context)
        keys = stored = _stored_keys(context, member) if member else None
        if given is not None or not keys:
            place = _check_place(context, _require_membership(context).directory if given is None else given)
            is_joined = bool(member and member.directory == str(place))
            if not is_joined and (other := _other_user(context, all_contexts, place)):  # The two would merge.
                raise InvalidInputError(
                    f"the knowledge base {other} syncs through {place}; give this one its own directory"
                )
            keys = _keys_for(place, stored, is_joined, passphrase, ask)
            if given is not None:
                member = _join(context, place, keys, stored, folders)
            _store_keys(context, keys)
        assert member
        _touch_mark(context)
        freshness.store_spool(context, _SPOOL_SECONDS)
        with _noting_failure(context):
            session = _exchange(context, member, keys, progress)
            if given is None:
                session.require_the_directory()
            session.check_identity(*_location(context))
            if folders is not None and set(folders) != set(member.folders):
                session.change_folders(folders)
            session.receive()
            own_projects = _align_projects(context, all_contexts, member, session)
            if retire is not None:
                session.retire(retire)
                session.receive()
            session.send(own_projects, checks_every_file=given is not None)
            _store_keys(context, keys)
    backups.finish_erasing(context)
    tally = session.tally
    failure = None
    if wait:  # Even if nothing came, since the last run may have been killed before its jobs.
        context.run_jobs(None, None, progress, [extraction.RULES_JOB, embedding.KIND, verdicts.JOB_KIND])
        with context.db.read() as tx:
            failure = jobs.last_failure(tx, but=AGENTS_JOBS) if tally.received else None
    warning = f"received, but not all is indexed yet: {failure.error}" if failure else None
    with context.db.read() as tx:
        if empty := [
            folder for folder in folders or () if folder and not folder_rows.has_records(tx, folder)
        ]:
            warning = (
                warning or f"{', '.join(empty)} holds nothing yet; list the folders with: memex ls --tree"
            )
    return Synced(
        sent=len(tally.sent),
        received=len(tally.received - tally.erased),
        erased=len(tally.erased),
        is_new_device=tally.is_new_device,
        status=describe(context, _require_membership(context)),
        warning=warning,
    )


def _exchange(context: Context, member: Membership, keys: Keys, progress: Progress) -> Exchange:
    extract = partial(context.run_jobs, None, None, no_progress, [extraction.RULES_JOB])
    has_judge = not context.models.disabled and context.models.has_judge()
    return Exchange(context.db, member, keys, extract, has_judge, progress)


def receive_before_erasing(context: Context) -> None:
    """Merge what other devices have sent, since one may have restored or edited what is archived here."""
    if not _membership(context):
        return
    try:
        with _locked(context):
            member = _require_membership(context)
            keys = _stored_keys(context, member) or _keys_for(Path(member.directory), None, True, None, None)
            session = _exchange(context, member, keys, no_progress)
            session.require_the_directory()
            session.check_identity(*_location(context))
            session.receive()
    except MemexError as error:
        raise StorageError(
            "nothing was erased, since the other devices' changes must be read first; run: memex sync"
        ) from error


@contextmanager
def _noting_failure(context: Context) -> Iterator[None]:
    """Keep the cause of a failure for `status`, until a run succeeds. Bad input is the caller's to see."""

    def note(error: str | None) -> None:
        if (member := _membership(context)) and member.error != error:
            with context.db.write() as tx:
                replace(member, error=error).save(tx)

    try:
        yield
    except MemexError as error:
        if not isinstance(error, InvalidInputError):
            with suppress(MemexError):
                note(one_line(error))
        raise
    note(None)


def _align_projects(
    context: Context, all_contexts: AllContexts, member: Membership, session: Exchange
) -> list[dict[str, Any]]:
    """Give each project here the name that all devices choose for it, and return those to tell them of."""
    with context.db.read() as tx:
        known = headers(tx)
        checkouts = [
            (found, folder_rows.has_records(tx, found.folder)) for found in projects.latest_checkouts()
        ]
    ignored = {member.device, *exchange.retired_devices(known.values(), member)}
    others = [Fingerprint(**told) for device in known.keys() - ignored for told in known[device].projects]
    to_tell, fingerprints = set[Fingerprint](), {}
    for checkout, is_used in checkouts:
        top, key = Path(checkout.path), checkout.repository_id or checkout.path
        if not (is_used or others) or not top.is_dir():
            continue
        before = Fingerprint(**member.projects[key]) if key in member.projects else None
        own = project_twins.fingerprint(top, checkout.folder, checkout.repository_id, checkout.remote, before)
        twins = project_twins.twins(own, top, others)
        # A name that nothing uses and nobody chose gives way to any other.
        rivals = [*twins, own] if is_used or own.moves or not twins else twins
        chosen = min(rivals, key=lambda project: project.precedence)
        for loser in {project.folder for project in (*twins, own)} - {chosen.folder}:
            _rename_project(all_contexts() if loser == own.folder else [context], loser, chosen.folder)
        if chosen.folder != own.folder and own.folder in member.folders:
            session.change_folders([chosen.folder if name == own.folder else name for name in member.folders])
            session.receive()
        own = own._replace(folder=chosen.folder, moves=chosen.moves)
        fingerprints[key] = own._asdict()
        if (is_used or own.moves) and is_within(own.folder, member.folders):
            to_tell.add(own)
    project_twins.learn(others)
    if fingerprints != member.projects:
        member.projects = fingerprints
        with context.db.write() as tx:
            member.save(tx)
    return [project._asdict() for project in sorted(to_tell)]


def _rename_project(contexts: list[Context], old: str, new: str) -> None:
    for context in contexts:
        with context.db.read() as tx:
            is_used = folder_rows.has_records(tx, old)
        if is_used and not new.startswith(f"{old}/"):
            placement.move_folder(context.db, old, new, context.actor("user")._replace(channel="sync"), False)
    projects.redirect_checkouts(old, new)


def leave(context: Context) -> SyncStatus:
    """Stop syncing, and drop the key. Return the state as it was. The directory is left as it is."""
    with _locked(context):
        last = describe(context, _require_membership(context))
        with context.db.write() as tx:
            ledger.clear(tx)
            Membership.drop(tx)
        _mark(context).unlink(missing_ok=True)
        _store_keys(context, None)
    return last


def resume_after_trash(context: Context, all_contexts: AllContexts) -> None:
    """Have a knowledge base that is back from the trash sync as the device that it was, under any id.

    If another has taken over its directory meanwhile, it stops syncing, or the two would merge for good.
    """
    if not (member := _membership(context)):
        return
    if other := _other_user(context, all_contexts, Path(member.directory)):
        leave(context)
        log.warning("%s no longer syncs, since %s now uses %s", context.kb_id, other, member.directory)
        return
    location = _location(context)[0]
    if Path(location).parent == Path(member.location).parent:  # Elsewhere it is a copy.
        with context.db.write() as tx:
            replace(member, location=location).save(tx)
    _touch_mark(context)


def describe(resources: Resources, member: Membership) -> SyncStatus:
    with resources.db.read() as tx:
        known, files, unsent = headers(tx), ledger.files(tx), ledger.count_unsent(tx)
    retired, missing = (
        exchange.retired_devices(known.values(), member),
        exchange.missing_files(known, files, member),
    )
    set_aside = [file for file in files.values() if file.problem and file.device not in retired]
    stuck = [f"memex-{file.device}/{file.name}: {file.problem}" for file in set_aside]
    with_problems = {file.device for file in set_aside}
    stuck += [
        f"memex-{device}: a file of this device has not arrived yet"
        for device in missing
        if device not in with_problems
    ]
    ran_at = None
    with suppress(OSError):
        ran_at = times.to_datetime(_mark(resources).stat().st_mtime_ns // 1000)
    return SyncStatus(
        directory=member.directory,
        folders=member.folders,
        last_run_at=ran_at,
        unsent=unsent,
        devices=[
            SyncDevice(
                id=header.device,
                name=header.name,
                is_this=header.device == member.device,
                last_sent_at=times.to_datetime(header.at),
            )
            for header in sorted(
                known.values(), key=lambda header: (header.device != member.device, -header.at)
            )
            if header.device not in retired
        ],
        stuck=[*([member.error] if member.error else []), *stuck],
    )
