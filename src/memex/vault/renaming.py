"""Rename or move a note. The plan is made from the files themselves, never from the index."""

import difflib
import os
import stat
from pathlib import Path

from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotAllowedError
from memex.domain.vaults import LinkAt, Renamed
from memex.ingest.files import read_bytes
from memex.storage.file_transaction import FileEdit
from memex.text.decoding import as_saved
from memex.vault import journal
from memex.vault.paths import SUFFIX, check_name, fold, folder_of, is_note, title_of
from memex.vault.rewriting import Move
from memex.vault.surveying import survey

_MAX_PATHS_IN_WARNING = 5


def destination(old: str, new_name: str, may_move: bool) -> str:
    """Return the new path of a note.

    A name alone keeps the folder. A path starts at the top of the vault, and `folder/` keeps the name.
    """
    name = limits.check_text("the new name", new_name, limits.LABEL_BYTES).strip()
    if "/" in name and not may_move:
        raise InvalidInputError("the note stays in its folder, so give a name without a slash")
    folder, slash, name = name.rpartition("/")
    name = name or title_of(old)
    name = name if is_note(name) else name + SUFFIX
    folders = (folder.removeprefix("./") if slash else folder_of(old)).split("/")
    return "/".join([*(segment for segment in folders if segment not in ("", ".")), name])


class Rename:
    """A rename that has been planned and checked. The caller holds the vault's lock until `apply` returns."""

    def __init__(self, root: str, old: str, new: str) -> None:
        self._root = root
        # Ignored files are never edited, but Obsidian sees them, so they count when a link is resolved.
        self._all_files, self._visible = survey(root, obey_rules=False), survey(root)
        self._editable = self._visible.stamps().keys() - self._visible.symlinks
        self._move = Move(self._all_files.found, old, self._check_destination(old, new))
        self._edits: list[FileEdit] = []
        self._ambiguous: list[LinkAt] = []
        self._unchecked = [*self._visible.unlisted, *self._visible.misnamed]
        self._ignored_with_links = self._repaired_links = 0
        for path in sorted(self._all_files.found):
            if is_note(path) or path.endswith(".canvas"):
                self._plan_edit(path)
        self._require_writable()

    def report(self, with_diff: bool) -> Renamed:
        """Describe what the rename changes, whether or not it has been applied."""
        move = self._move
        return Renamed(
            old_path=move.old,
            new_path=move.new,
            updated_files=sorted(move.moved(edit.path) for edit in self._edits),
            updated_count=len(self._edits),
            skipped_ambiguous=self._ambiguous,
            warning="; ".join(self._warnings()) or None,
            diff=self._diff() if with_diff else None,
        )

    def apply(self) -> None:
        journal.commit(self._root, self._move.old, self._move.new, self._edits, self._require_no_new_links)

    def _check_destination(self, old: str, new: str) -> str:
        """Return `new`, with existing folders spelt as on the disk. Raise if the note cannot go there."""
        *folders, name = new.split("/")
        directory = Path(self._root)
        for folder in folders:
            existing = _entries_named(directory, folder)
            directory /= folder if folder in existing else next(iter(existing), None) or check_name(folder)
            if (
                directory.is_symlink()
                or directory.is_file()
                or folder in ("..", "node_modules")
                or folder[0] == "."
            ):
                raise InvalidInputError(f"{folder!r} is not a folder of this vault's notes")
        path = (directory / check_name(name)).relative_to(self._root).as_posix()
        if path == old:
            raise InvalidInputError(f"{old} has that name already")
        for taken in (f"{folder_of(path)}/{entry}".lstrip("/") for entry in _entries_named(directory, name)):
            if taken != old:
                raise InvalidInputError(f"{taken} already exists; choose another name")
        if self._visible.ignores(path):
            raise InvalidInputError(f"{path} is excluded by .memexignore; choose another name")
        for link in self._all_files.symlinks:
            if old == link or Path(self._root, link).resolve() == Path(self._root, old):
                raise InvalidInputError(f"{link} is a symbolic link that this rename could break")
        return path

    def _plan_edit(self, path: str) -> None:
        """Add the edit that one file needs, or count why it gets none."""
        move = self._move
        try:
            data = read_bytes(Path(self._root, path))
        except InvalidInputError as error:
            if path in self._editable:
                raise NotAllowedError(f"{error}; it may hold a link, so nothing was renamed") from None
            return
        saved = as_saved(data)
        hides_links = (
            not saved.is_unicode and "[" in saved.text and ("\0" in saved.text or not move.old.isascii())
        )
        if hides_links and path in self._editable:
            self._unchecked.append(path)
        if path != move.old and not move.may_concern(saved.text):
            return
        rewritten = move.rewrite(path, saved.text)
        if path not in self._editable:
            if rewritten.text != saved.text and not self._is_edited_elsewhere(path):
                self._ignored_with_links += 1
            return
        self._ambiguous += [LinkAt(source=move.moved(path), link=link) for link in rewritten.ambiguous]
        self._repaired_links += rewritten.repaired
        if rewritten.text == saved.text:
            return
        if not saved.is_unicode and not (move.new + "".join(rewritten.originals)).isascii():
            raise InvalidInputError(f"{path} links to it but is not UTF-8; save it as UTF-8, and try again")
        self._edits.append(FileEdit(path, data, saved.encode(rewritten.text), rewritten.originals))

    def _is_edited_elsewhere(self, path: str) -> bool:
        """Return whether the path is a symbolic link to a file that is edited under its real path."""
        return Path(self._root, path).resolve().relative_to(self._root).as_posix() in self._editable

    def _require_writable(self) -> None:
        files = [Path(self._root, path) for path in (self._move.old, *(edit.path for edit in self._edits))]
        target_folder = next(parent for parent in Path(self._root, self._move.new).parents if parent.exists())
        for path in dict.fromkeys(
            [*files, *(file.parent for file in files), target_folder, Path(self._root)]
        ):
            if not _is_writable(path):
                raise NotAllowedError(f"{path} is read-only, so nothing was renamed; make it writable first")

    def _require_no_new_links(self) -> None:
        """Raise if a note has gained a link since planning, or a file of the same name has appeared."""
        now = survey(self._root)
        planned = {edit.path for edit in self._edits}
        for path, signature in now.found.items():
            if path in planned or path in now.symlinks or signature == self._visible.found.get(path):
                continue
            text = as_saved(read_bytes(Path(self._root, path))).text if is_note(path) else ""
            has_same_name = path not in self._visible.found and self._move.has_same_name(path)
            if has_same_name or self._move.rewrite(path, text).text != text:
                raise journal.changed_meanwhile(path)

    def _warnings(self) -> list[str]:
        unchecked = ", ".join(self._unchecked[:_MAX_PATHS_IN_WARNING])
        return [
            f"{what}: {detail}"
            for what, detail in (
                ("ambiguous links that were left as they are", len(self._ambiguous)),
                ("ignored notes that still link to the old name", self._ignored_with_links),
                ("links that led nowhere and now lead to a note", self._repaired_links),
                ("unreadable or not UTF-8, so links may have been missed", unchecked),
            )
            if detail
        ]

    def _diff(self) -> str:
        lines = [f"rename from {self._move.old}", f"rename to {self._move.new}"]
        for edit in self._edits:
            before, after = (
                as_saved(data or b"").text.encode(errors="replace").decode().splitlines()
                for data in (edit.before, edit.after)
            )
            names = f"a/{edit.path}", f"b/{self._move.moved(edit.path)}"
            lines += difflib.unified_diff(before, after, *names, n=0, lineterm="")
        return "\n".join(lines)


def _is_writable(path: Path) -> bool:
    """Return whether a path may be changed.

    Its mode counts even for root, but not on Windows, where any customised folder is marked read-only.
    """
    has_mode = os.name == "nt" or path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP)
    return bool(has_mode) and os.access(path, os.W_OK)


def _entries_named(folder: Path, name: str) -> list[str]:
    """Return the entries that differ from `name` at most in case or Unicode form, as many systems ignore."""
    return (
        [entry.name for entry in folder.iterdir() if fold(entry.name) == fold(name)]
        if folder.is_dir()
        else []
    )
