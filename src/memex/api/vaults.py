"""`kb.vaults`: folders of markdown that the user owns."""

import builtins
import logging
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, MemexError, NotFoundError
from memex.domain.names import source_address
from memex.domain.records import Progress, no_progress
from memex.domain.scope import Scope
from memex.domain.vaults import FoundNotes, NoteExploration, Renamed, Vault, VaultLint
from memex.ingest import removal
from memex.runtime import backups, freshness, reads
from memex.runtime.context import Context
from memex.storage import filters
from memex.storage.files import vaults
from memex.storage.files.vaults import VaultRow
from memex.storage.operations import audit
from memex.storage.records import erasures
from memex.vault import links, logseq, queries, rename, sync
from memex.vault.queries import rank_by_keywords
from memex.vault.sync import SyncResult, no_vault_error

Folder = str | os.PathLike[str]

# Every page is cut from one ranking of this length, which is what makes pages stable.
RANKING_LENGTH = 200
# Backlinks from half an index would mislead, so they are worth a longer wait than a search.
MAX_SECONDS_FOR_LINKS = 20.0

log = logging.getLogger(__name__)


class Vaults:
    """The vaults of a knowledge base. A call that reads notes first indexes those that have changed.

    `vault` is a folder; without it, all vaults are meant. A `note` is given by its path, with or without
    `.md`, or by a title that only it has. Any method may raise `NotFoundError` for an unknown folder or note,
    `InvalidInputError` for a bad argument or if there is no vault, and `StorageError` if the database fails.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._vault_sync = context, context.vault_sync

    def add(self, path: Folder, *, wait: bool = True, progress: Progress = no_progress) -> Vault:
        """Attach and index the folder at `path`, reporting to `progress`, and return the vault.

        With `wait=False` it returns once keywords and links are ready.
        """
        db, root = self._context.db, sync.real_path(path)
        if not Path(root).exists():
            raise NotFoundError(f"there is no folder {root}")
        sync.require_folder(root)
        moved_from = sync.follow_move(db, root)
        with self._vault_sync.locked(root):
            vault = sync.register(db, root)
            with db.write() as tx:
                sync.attach(tx, vault, self._context.actor("user"))
        synced = self._vault_sync.catch_up([root], math.inf, progress)
        failure = freshness.run_import_jobs(self._context, wait, progress).warning
        added = self._describe(synced.vaults[-1], [*synced.problems, *filter(None, [failure])])
        return replace(added, moved_from=moved_from)

    def list(self) -> builtins.list[Vault]:
        """Return every vault that has an index here, attached or not."""
        behind = freshness.sync_vaults(self._context).behind
        with self._context.db.read() as tx:
            known = vaults.get_all(tx)
        return [replace(self._describe(vault, []), behind=vault.path in behind) for vault in known]

    def visible(self) -> builtins.list[str]:
        """Return the paths of the vaults that this process searches."""
        return self._vault_sync.visible()

    def remove(self, path: Folder) -> None:
        """Erase the index of the vault at `path`, in backups too. Its files are not touched."""
        root = sync.real_path(path)
        with self._vault_sync.locked(root):
            with self._context.db.read() as tx:
                vault = sync.local_vault(tx, root) or next(iter(sync.remote_vaults(tx, root)), None)
            if vault is None:
                raise NotFoundError(f"{root} is not a vault here; see: memex vault ls")
            sync.remove(self._context.db, vault, self._context.actor("user"))
        with self._context.db.write() as tx:
            if removal.clear_logs(tx):
                erasures.mark_unscrubbed(tx, [vault.id])
        backups.finish_erasing(self._context)

    def search(
        self,
        query: str | None = None,
        *,
        keywords: Sequence[str] = (),
        vault: Folder | None = None,
        limit: int = 5,
        page: int = 1,
    ) -> FoundNotes:
        """Return the notes in `vault` that bear on `query`, lifted by any `keywords`, best first.

        Without `query`, return those that hold all the keywords. A `page`, counted from 1, has `limit` notes.
        """
        words = limits.check_labels("a keyword", keywords)
        limits.check_count("the number of keywords", len(words), 0, 64)
        start = limits.check_count("the limit", limit) * (limits.check_count("the page", page) - 1)
        query = query if query and not query.isspace() else None
        if not (query or words):
            raise InvalidInputError("give a query in natural language, or keywords, or both")
        synced = self._sync(vault, by_meaning=bool(query))
        by_id = {searched.id: searched for searched in synced.vaults}
        scope = Scope(now=times.now(), vaults=tuple(by_id), open_vaults=tuple(by_id))
        mode, depth = "keyword" if self._context.models.disabled else "auto", max(RANKING_LENGTH, limit)
        found = reads.search_within(self._context, query, scope, limit=depth, mode=mode) if query else None
        with self._context.db.read() as tx:
            ranked = rank_by_keywords(
                tx, [hit.id for hit in found.results] if found else None, words, filters.where(scope)
            )
            shown = ranked[start : start + limit]
            rows = {row.source_id: row for row in vaults.files_of(tx, shown)}
            notes = [
                queries.describe_note(tx, by_id[rows[note_id].vault_id], rows[note_id])
                for note_id in shown
                if note_id in rows
            ]
        state = freshness.vault_remarks(self._context, synced, by_meaning=bool(query))
        if found and found.degraded and not state.info:
            state = replace(state, info=found.reason)
        return FoundNotes(
            notes=notes, vaults_searched=[searched.path for searched in synced.vaults], **vars(state)
        )

    def explore(self, note: str, *, vault: Folder | None = None) -> NoteExploration:
        """Return a `note` of `vault` with its outlinks, backlinks, and similar notes not linked with it."""
        synced = self._sync(vault, by_meaning=True, seconds=MAX_SECONDS_FOR_LINKS)
        with self._context.db.read() as tx:
            vault_row, row = queries.find_note(
                tx, synced.vaults, note, not self._context.permissions.local_paths
            )
            found = self._context.explorer.explore(tx, vault_row, row, not self._context.models.disabled)
        state = freshness.vault_remarks(self._context, synced, by_meaning=True)
        return replace(found, partial=state.partial, info=state.info, warning=row.problem)

    def rename(
        self,
        note: str,
        new_name: str,
        *,
        vault: Folder | None = None,
        move: bool = False,
        dry_run: bool = False,
    ) -> Renamed:
        """Rename a `note` of `vault` to `new_name` and rewrite every link to it, all or nothing.

        Returns a report of the edits. With `move`, a name with a slash is a path from the top of the vault.
        `dry_run` only gives the diff. Raises `InvalidInputError` if the name is taken, and `NotAllowedError`
        if a file cannot be read or written.
        """
        synced = self._sync(vault, seconds=math.inf)
        with self._context.db.read() as tx:
            vault_row, row = queries.find_note(
                tx, synced.vaults, note, not self._context.permissions.local_paths
            )
        if vault_row.elsewhere:
            raise InvalidInputError(
                f"the files of {vault_row.path} are on {vault_row.elsewhere}; rename the note there"
            )
        with self._vault_sync.locked(vault_row.path):
            self._vault_sync.index(vault_row.path)
            plan = rename.Rename(vault_row.path, row.path, rename.destination(row.path, new_name, move))
            report = plan.report(with_diff=dry_run)
            if not dry_run:
                plan.apply()
                self._index_rename(vault_row, report)
        return report

    def lint(self, vault: Folder | None = None) -> builtins.list[VaultLint]:
        """Return each `vault`'s broken and ambiguous links, shared titles, orphans and unreadable files."""
        reports = []
        for row in self._sync(vault, seconds=math.inf).vaults:
            problems = self._vault_sync.catch_up([row.path]).problems
            with self._context.db.read() as tx:
                reports.append(links.lint_vault(tx, row, [*problems, *vaults.problems(tx, row.id)]))
        return reports

    def _sync(self, vault: Folder | None, **options: Any) -> SyncResult:
        """Index what has changed in one vault or in all. Raise if there is none that can be read."""
        synced = freshness.sync_vaults(self._context, [os.fspath(vault)] if vault else [], **options)
        if not synced.vaults or len(synced.failures) >= len(self.visible()) > 0:
            raise next(iter(synced.failures), no_vault_error())
        return synced

    def _index_rename(self, vault: VaultRow, renamed: Renamed) -> None:
        """Index and audit a rename. The files are renamed already, so a failure here is only logged."""
        try:
            self._vault_sync.index(vault.path, moves={renamed.new_path: renamed.old_path})
            with self._context.db.write() as tx:
                actor = self._context.actor(self._context.permissions.file_trust)
                for row in vaults.files_at(tx, vault.id, [renamed.new_path]):
                    audit.record(tx, actor, "rename", source_address(row.source_id or vault.id))
        except MemexError as error:
            log.warning("the next call will index the rename: %s", error)

    def _describe(self, vault: VaultRow, problems: Sequence[str]) -> Vault:
        with self._context.db.read() as tx:
            notes, bad_files = vaults.count_notes(tx, vault.id), vaults.problems(tx, vault.id)
            unread = vaults.unread_paths(tx, vault.id)
        return Vault(
            id=vault.id,
            path=vault.path,
            attached=bool(vault.attached),
            notes=notes,
            pending=freshness.count_unembedded_in(self._context, [vault]),
            missing=not vault.elsewhere and not Path(vault.path).is_dir(),
            elsewhere=vault.elsewhere,
            warnings=[*problems, *bad_files],
            left_out=[path for path in unread if not path.startswith(logseq.SETTINGS_FOLDER)],
        )
