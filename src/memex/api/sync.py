"""Syncing a knowledge base between devices."""

import os
from collections.abc import Callable, Sequence

from memex.domain import limits
from memex.domain.names import check_folder
from memex.domain.records import Progress, no_progress
from memex.domain.reports import Synced, SyncStatus
from memex.runtime.context import Context
from memex.runtime.instance import Runtime


class Sync:
    """Exchanges changes with other devices, through a directory that something else carries."""

    def __init__(self, context: Context, runtime: Runtime) -> None:
        self._context, self._runtime = context, runtime

    def run(
        self,
        directory: str | os.PathLike[str] | None = None,
        *,
        passphrase: str | Callable[[bool], str] | None = None,
        folders: Sequence[str] | None = None,
        retire: str | None = None,
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> Synced:
        """Send and receive changes, and return counts. The first run names the `directory`.

        `passphrase` is needed once, here or in `MEMEX_SYNC_PASSPHRASE`. A function is called only then, and
        told whether it is a new one. `folders` limits what is synced from now on, and an empty list lifts the
        limit. `retire` names a lost device, whose files this one takes over. Also takes `wait` and
        `progress`. Raises `NotAllowedError` for a wrong passphrase.
        """
        from memex.runtime import sync

        return sync.run(
            self._context,
            self._runtime.all_contexts,
            directory,
            passphrase=None if callable(passphrase) else passphrase,
            ask=passphrase if callable(passphrase) else None,
            folders=None
            if folders is None
            else list(map(check_folder, limits.check_labels("a folder", folders))),
            retire=retire,
            wait=wait,
            progress=progress,
        )

    def leave(self) -> SyncStatus:
        """Stop syncing and drop the key, and return the last state. The records and files all stay."""
        from memex.runtime import sync

        return sync.leave(self._context)
