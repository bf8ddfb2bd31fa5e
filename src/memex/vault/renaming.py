"""Renaming or moving a note. The plan is made from the files themselves, never from the index."""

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

_NAMED_IN_A_WARNING = 5


def destination(old: str, new_name: str, may_move: bool) -> str:
    """A name alone keeps the folder. A path starts at the top of the vault, and `folder/` keeps the name."""
    name = limits.check_text("the new name", new_name, limits.LABEL_BYTES).strip()
    if "/" in name and not may_move:
        raise InvalidInputError("the note stays in its folder, so give a name without a slash")
    folder, slash, name = name.rpartition("/")
    name = name or title_of(old)
    name = name if is_note(name) else name + SUFFIX
    folders = (folder.removeprefix("./") if slash else folder_of(old)).split("/")
    return "/".join([*(each for each in folders if each not in ("", ".")), name])


class Rename:
    """A checked plan. The caller holds the vault's lock from here until `apply` returns."""

    def __init__(self, root: str, old: str, new: str) -> None:
        self._root = root
        # Ignored files are never edited, but Obsidian sees them, so they count when a link is resolved.
        self._everything, self._visible = survey(root, obey_rules=False), survey(root)
        self._editable = self._visible.stamps().keys() - self._visible.symlinks
        self._move = Move(self._everything.found, old, self._free_path(old, new))
        self._edits: list[FileEdit] = []
        self._ambiguous: list[LinkAt] = []
        self._unchecked = [*self._visible.unlisted, *self._visible.misnamed]
        self._left = self._mended = 0
        for path in sorted(self._everything.found):
            if is_note(path) or path.endswith(".canvas"):
                self._plan(path)
        self._require_writable()

    def report(self, with_diff: bool) -> Renamed:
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

    def _free_path(self, old: str, new: str) -> str:
        """`new`, with the folders that exist spelt as they are."""
        *folders, name = new.split("/")
        place = Path(self._root)
        for folder in folders:
            existing = _entries_like(place, folder)
            place /= folder if folder in existing else next(iter(existing), None) or check_name(folder)
            if place.is_symlink() or place.is_file() or folder in ("..", "node_modules") or folder[0] == ".":
                raise InvalidInputError(f"{folder!r} is not a folder of this vault's notes")
        path = (place / check_name(name)).relative_to(self._root).as_posix()
        if path == old:
            raise InvalidInputError(f"{old} has that name already")
        for taken in (f"{folder_of(path)}/{each}".lstrip("/") for each in _entries_like(place, name)):
            if taken != old:
                raise InvalidInputError(f"{taken} already exists; choose another name")
        if self._visible.ignores(path):
            raise InvalidInputError(f"{path} is excluded by .memexignore; choose another name")
        for link in self._everything.symlinks:
            if old == link or Path(self._root, link).resolve() == Path(self._root, old):
                raise InvalidInputError(f"{link} is a symbolic link that this rename could break")
        return path

    def _plan(self, path: str) -> None:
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
            self._left += rewritten.text != saved.text and not self._is_edited_elsewhere(path)
            return
        self._ambiguous += [LinkAt(source=move.moved(path), link=link) for link in rewritten.ambiguous]
        self._mended += rewritten.mended
        if rewritten.text == saved.text:
            return
        if not saved.is_unicode and not (move.new + "".join(rewritten.originals)).isascii():
            raise InvalidInputError(f"{path} links to it but is not UTF-8; save it as UTF-8, and try again")
        self._edits.append(FileEdit(path, data, saved.encode(rewritten.text), rewritten.originals))

    def _is_edited_elsewhere(self, path: str) -> bool:
        return Path(self._root, path).resolve().relative_to(self._root).as_posix() in self._editable

    def _require_writable(self) -> None:
        files = [Path(self._root, path) for path in (self._move.old, *(edit.path for edit in self._edits))]
        receiver = next(each for each in Path(self._root, self._move.new).parents if each.exists())
        for path in dict.fromkeys([*files, *(file.parent for file in files), receiver, Path(self._root)]):
            if not _is_writable(path):
                raise NotAllowedError(f"{path} is read-only, so nothing was renamed; make it writable first")

    def _require_no_new_links(self) -> None:
        """A note that the plan leaves alone may have gained a link, or a namesake may have appeared."""
        now = survey(self._root)
        planned = {edit.path for edit in self._edits}
        for path, signature in now.found.items():
            if path in planned or path in now.symlinks or signature == self._visible.found.get(path):
                continue
            text = as_saved(read_bytes(Path(self._root, path))).text if is_note(path) else ""
            is_namesake = path not in self._visible.found and self._move.is_namesake(path)
            if is_namesake or self._move.rewrite(path, text).text != text:
                raise journal.changed_meanwhile(path)

    def _warnings(self) -> list[str]:
        unchecked = ", ".join(self._unchecked[:_NAMED_IN_A_WARNING])
        return [
            f"{what}: {detail}"
            for what, detail in (
                ("ambiguous links that were left as they are", len(self._ambiguous)),
                ("ignored notes that still link to the old name", self._left),
                ("links that led nowhere and now lead to a note", self._mended),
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
    """The mode counts even for root. On Windows it does not: there a customised folder is "read-only"."""
    has_mode = os.name == "nt" or path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP)
    return bool(has_mode) and os.access(path, os.W_OK)


def _entries_like(folder: Path, name: str) -> list[str]:
    """Names that differ only in case or Unicode form are one name on many systems."""
    return (
        [each.name for each in folder.iterdir() if fold(each.name) == fold(name)] if folder.is_dir() else []
    )
