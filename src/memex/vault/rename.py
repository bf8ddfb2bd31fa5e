"""Rename or move a note, so that each link leads where it did and no other byte changes.

`Rename` plans from the files themselves, never from the index, and `Move` rewrites each text. The edits are
applied as a file transaction, which commits when the note itself moves.
"""

import difflib
import json
import logging
import os
import posixpath
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotAllowedError, StorageError
from memex.domain.vaults import LinkAt, Renamed
from memex.ingest.files import read_bytes
from memex.storage import durable
from memex.storage.file_transaction import FileEdit, FileTransaction, Plan, Step, hash_at
from memex.text.decoding import as_saved
from memex.text.markdown import Link, Properties, encoded_characters, format_target, read_markup
from memex.vault import logseq
from memex.vault.links import (
    SUFFIX,
    Resolver,
    check_name,
    fold_path,
    folder_of,
    is_note,
    is_relative,
    name_of,
    title_of,
    without_suffix,
)
from memex.vault.scan import scan_vault

_CANVAS_FILE = re.compile(r'("file"\s*:\s*)("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")')
_QUOTING = re.compile(r"""[\\'"]""")
_UNICODE_ESCAPE = re.compile(r"\\[uUx][0-9a-fA-F]{2}")


class Rewritten(NamedTuple):
    """A file's text after a move.

    `originals` gives the old spelling of each new link target. `ambiguous` links were left as they are.
    `repaired` counts the broken links that the move makes work.
    """

    text: str
    originals: dict[str, str]
    ambiguous: list[str]
    repaired: int


class Move:
    """The move of one note from `old` to `new`, in a vault that has these `paths`."""

    def __init__(self, paths: Iterable[str], old: str, new: str) -> None:
        self.old, self.new = old, new
        paths = list(paths)
        self._before, self._after = (
            Resolver(files, _page_names(files)) for files in (paths, list(map(self.moved, paths)))
        )
        self._names = set(map(name_of, (old, new, *dict(_page_names([old, new])))))

    def moved(self, path: str) -> str:
        """Return where a file is after the move."""
        return self.new if path == self.old else path

    def has_same_name(self, path_or_target: str) -> bool:
        """Return whether a file or link has the note's old name or its new one."""
        return name_of(path_or_target) in self._names

    def may_concern(self, text: str) -> bool:
        """Return False if the text cannot link to the note. It is quick, and spares most notes the parser."""
        forms = [fold_path(_QUOTING.sub("", form)) for form in {text, unquote(text)}]
        return any(_QUOTING.sub("", name) in form for form in forms for name in self._names) or bool(
            _UNICODE_ESCAPE.search(text)
        )

    def rewrite(self, path: str, text: str) -> Rewritten:
        """Update the links in a note or canvas. Raise if the new text would not parse to the same links."""
        if not is_note(path):
            return Rewritten(_CANVAS_FILE.sub(self._rewrite_card, text), {}, [], 0)
        markup = read_markup(text)
        targets, ambiguous, repaired = [], [], 0
        for link in markup.links:
            meant = self._before.resolve(link.target, path)
            reached = self._after.resolve(link.target, self.moved(path))
            targets.append(
                self._new_target(link, path, meant[0]) if link.target and len(meant) == 1 else link.target
            )
            if len(meant) > 1 and (self.old in meant or reached[:1] != meant[:1]):
                ambiguous.append(link.text)
            if reached and not meant:
                repaired += 1
        encoding = encoded_characters(text, markup.links)
        spellings = {
            link: format_target(target, link, text, encoding)
            for link, target in zip(markup.links, targets, strict=True)
            if target != link.target
        }
        result = _replace_targets(text, spellings)
        reparsed = read_markup(result) if spellings else markup
        if [link.target for link in reparsed.links] != targets or (
            reparsed.properties.problem and not markup.properties.problem
        ):
            raise InvalidInputError(f"{self.new} would break the markup around a link in {path}")
        originals = {new: text[link.start : link.end] for link, new in spellings.items()}
        return Rewritten(result, originals, ambiguous, repaired)

    def _new_target(self, link: Link, source: str, meant: str) -> str:
        """Return the target, as like the old one as possible, that leads to `meant` and to no other file."""
        if self.old != source and not self.has_same_name(link.target):
            return link.target
        if self.old not in (source, meant) and self._after.resolve(link.target, source) == [meant]:
            return link.target
        for target in self._spellings(link, source, meant):
            if self._after.resolve(target, self.moved(source)) == [self.moved(meant)]:
                return target
        raise InvalidInputError(f"no link from {source} could tell {self.moved(meant)} from its namesakes")

    def _spellings(self, link: Link, source: str, meant: str) -> Iterator[str]:
        """Yield ways to write a link to `meant` after the move, those most like the present link first."""
        target, destination = link.target, self.moved(meant)
        if fold_path(target) in (fold_path(name) for name, _ in _page_names([meant])):
            yield from (target, logseq.page_name(destination))
        folder = folder_of(self.moved(source))
        whole = destination if is_note(target) else without_suffix(destination)
        relative = posixpath.relpath(f"/{whole}", f"/{folder}")
        dotted = relative if is_relative(relative) else f"./{relative}"
        prefix = target[: max(target.rfind("/"), target.rfind("\\")) + 1]
        same_name = meant.rpartition("/")[2] == destination.rpartition("/")[2]
        # Other programs read a markdown link as a relative path, so a link that works as one must stay one.
        is_path = is_relative(target) or (
            link.form != "wiki"
            and without_suffix(fold_path(posixpath.join(folder_of(source), target)))
            == without_suffix(fold_path(meant))
        )
        if not is_path or (folder, folder_of(destination)) == (folder_of(source), folder_of(meant)):
            yield target if same_name else prefix + whole.rpartition("/")[2]
        if is_path:
            yield from (dotted,) if target.startswith("./") else (relative, dotted)
        yield f"/{whole}" if target.startswith("/") else whole
        yield destination

    def _rewrite_card(self, match: re.Match[str]) -> str:
        """Update the `file` of a canvas card if it is the moved note."""
        is_the_note = fold_path(json.loads(match[2], strict=False)) == fold_path(self.old)
        return match[1] + json.dumps(self.new, ensure_ascii=False) if is_the_note else match[0]


def _page_names(paths: Iterable[str]) -> list[tuple[str, str]]:
    """Pair the notes with the names that Logseq reads off their paths. A `title::` stays through a move."""
    return [
        (name, path) for path in paths if is_note(path) for name in logseq.other_names(path, Properties())
    ]


def restore_targets(text: str, originals: Mapping[str, str]) -> str:
    """Give links their old targets back, to undo a rewrite in a note that has been edited since."""
    written = {link: text[link.start : link.end] for link in read_markup(text).links}
    return _replace_targets(
        text, {link: originals[target] for link, target in written.items() if target in originals}
    )


def _replace_targets(text: str, spellings: Mapping[Link, str]) -> str:
    pieces, position = [], 0
    for link, spelling in spellings.items():
        pieces += [text[position : link.start], spelling]
        position = link.end
    return "".join(pieces) + text[position:]


_JOURNAL = ".memex-rename"

log = logging.getLogger(__name__)


def is_unfinished(root: str) -> bool:
    """Return whether a rename is under way in this vault, or was interrupted."""
    return os.path.lexists(f"{root}/{_JOURNAL}")


def conflict_error(path: str) -> InvalidInputError:
    return InvalidInputError(f"{path} changed during the rename, so nothing was renamed; try again")


def commit_rename(
    root: str, old: str, new: str, edits: Sequence[FileEdit], last_check: Callable[[], None]
) -> None:
    """Apply the edits and move the note from `old` to `new`, unless `last_check` raises."""
    transaction = _RenameTransaction(Path(root), Path(root, _JOURNAL))

    def move_note(plan: Plan) -> None:
        last_check()
        transaction.require_untouched(plan)
        source, target = Path(root, old), Path(root, new)
        target.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(target) and (_exists_as_spelt(target) or not target.samefile(source)):
            raise conflict_error(new)
        source.rename(target)
        durable.flush(source.parent, target.parent)

    with _folder_lock(root):
        transaction.recover()
        try:
            absent = [str(folder) for folder in PurePosixPath(new).parents if not Path(root, folder).exists()]
            transaction.run(edits, {"old": old, "new": new, "new_folders": absent}, move_note)
        except OSError as error:
            place = f" at {error.filename2 or error.filename}" if error.filename else ""
            raise StorageError(f"the rename failed{place} ({error.strerror}), so it was undone") from error


def recover(root: str) -> None:
    """Finish or undo the rename of a process that died."""
    with _folder_lock(root):
        if outcome := _RenameTransaction(Path(root), Path(root, _JOURNAL)).recover():
            log.warning("an interrupted rename in %s was %s", root, outcome)


class _RenameTransaction(FileTransaction):
    """Its plan's details are the note's `old` and `new` paths, and the `new_folders` that the move makes."""

    operation, place = "rename", "vault"

    def is_committed(self, plan: Plan) -> bool:
        old, new = self.root / plan.details["old"], self.root / plan.details["new"]
        return _exists_as_spelt(new) and not _exists_as_spelt(old)

    def conflict(self, path: str) -> InvalidInputError:
        return conflict_error(path)

    def is_trusted(self, plan: Plan) -> bool:
        """Accept only a plan that edits the vault's visible files, since a vault may come from a stranger."""
        details = plan.details
        paths = (details["old"], details["new"], *details["new_folders"], *(step.path for step in plan.steps))
        inside = [(self.root / path).resolve().relative_to(self.root) for path in paths]
        return (
            all(step.before and step.after for step in plan.steps)
            and not any(part.startswith(".") for path in inside for part in path.parts)
            and not any(map(Path.is_symlink, (self.journal, *self.journal.iterdir())))
        )

    def recover(self) -> Literal["finished", "undone"] | None:
        try:
            return super().recover()
        except OSError as error:
            raise StorageError(
                f"a rename in {self.root} is half done and cannot be undone yet ({error}); "
                f"the original files are in {_JOURNAL}, and the next call tries again"
            ) from error

    def finish(self, plan: Plan) -> None:
        """Apply the edits that are left. There are some only if someone else has moved the note since."""
        for number, step in enumerate(plan.steps):
            if self.staged(number).exists():
                path = plan.details["new"] if step.path == plan.details["old"] else step.path
                with suppress(InvalidInputError):
                    self.swap(number, step._replace(path=path))

    def undo(self, plan: Plan) -> None:
        super().undo(plan)
        for folder in plan.details["new_folders"]:
            with suppress(OSError):
                (self.root / folder).rmdir()

    def undo_step(self, number: int, step: Step) -> None:
        """Put the old file back. If someone has edited the new one, restore only its links."""
        file = self.locate(step.path)
        if hash_at(file) == step.after:
            super().undo_step(number, step)
        elif file.exists() and self.backup(number).exists():
            saved = as_saved(file.read_bytes())
            restored = saved.encode(restore_targets(saved.text, step.originals))
            durable.replace(file, restored, drafts=self.journal)
            self.backup(number).unlink()


def _exists_as_spelt(file: Path) -> bool:
    """Return whether the file exists in exactly this case, which `exists` cannot tell on macOS or Windows."""
    name = normalize("NFC", file.name)
    return file.exists() and any(normalize("NFC", entry.name) == name for entry in file.parent.iterdir())


@contextmanager
def _folder_lock(root: str) -> Iterator[None]:
    """Lock the folder itself. The vault's usual lock is in MEMEX_HOME, and a process may have another."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(root, os.O_RDONLY)
    try:
        with suppress(OSError):  # Network file systems may not lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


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
        self._all_files, self._visible = scan_vault(root, obey_rules=False), scan_vault(root)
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
        commit_rename(self._root, self._move.old, self._move.new, self._edits, self._require_no_new_links)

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
        now = scan_vault(self._root)
        planned = {edit.path for edit in self._edits}
        for path, signature in now.found.items():
            if path in planned or path in now.symlinks or signature == self._visible.found.get(path):
                continue
            text = as_saved(read_bytes(Path(self._root, path))).text if is_note(path) else ""
            has_same_name = path not in self._visible.found and self._move.has_same_name(path)
            if has_same_name or self._move.rewrite(path, text).text != text:
                raise conflict_error(path)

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
        [entry.name for entry in folder.iterdir() if fold_path(entry.name) == fold_path(name)]
        if folder.is_dir()
        else []
    )
