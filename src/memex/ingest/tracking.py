"""Follows the files of a folder that is ingested again: which were renamed, and which are gone.

A file is gone only if this machine had it, and now lists the place where it lay without finding it. Its
record is then retired: its last revision ends, so `--as-of` and `--version` still find it.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import Actor, digest, source_address
from memex.ingest import writer
from memex.ingest.documents import Document, drafts_of
from memex.ingest.lifecycle import may_change, retire, sightings_name
from memex.ingest.own_dates import own_time
from memex.ingest.placement import Placer
from memex.storage.conversations import history
from memex.storage.database import Database, Transaction
from memex.storage.operations import audit
from memex.storage.records import sources
from memex.storage.records.sources import SourceRow
from memex.text.words import composed

# A file that was renamed and edited has more than this share of its sentences in common with the old one.
MIN_SHARED_TEXT = 0.5
_SENTENCE_END = re.compile(r"\n|(?<=[.!?]) ")


class _Known(NamedTuple):
    """A file that was ingested before."""

    source: SourceRow
    path: Path
    content_hash: str
    is_live: bool


class _Text(NamedTuple):
    """What is kept of a file's text for comparing it: its hash, and the length of each sentence by hash."""

    content_hash: str
    sentences: dict[int, int]


class FolderTracker:
    """One run over a folder. Call `follow_renames` before its files are written, and `retire` after."""

    def __init__(self, db: Database, actor: Actor, placer: Placer, root: Path, paths: Iterable[Path]) -> None:
        self._db, self._actor, self._placer, self._root = db, actor, placer, root.resolve()
        self._listed = {path.resolve(): path for path in paths}
        self._names_in, self._mount_of = cache(_names_in), cache(_mount_of)
        self.renamed: dict[str, str] = {}

    def follow_renames(self, read: Callable[[Path], Document]) -> None:
        """Give each new file the record that it had under another name or in another place."""
        known = self._known_files()
        new = sorted(self._listed.keys() - {file.path for file in known})
        names = {path.name for path in new}
        inside = [file for file in self._missing_under_root(known) if self._was_here(file)] if new else []
        outside = [file for file in known if file.path.name in names and self._has_left_its_place(file)]
        if not (inside or outside):
            return
        texts, titled = {}, {}
        for path in new:
            try:
                document = read(self._listed[path])
            except (InvalidInputError, NotFoundError):  # Ingesting it will say why.
                continue
            texts[path], titled[path] = _text_of(document.text), document._replace(text="")
        pairs = self._in_a_moved_folder(outside, texts, known)
        # A file whose own folder is missing or empty may be on a drive that is not mounted.
        taken_out = [file for file in outside if self._names_in(file.path.parent)]
        for candidates, by_name in ((inside, True), (inside, False), (taken_out, True)):
            pairs |= _with_the_same_text(candidates, texts, pairs, by_name)
        pairs |= self._with_much_the_same_text(inside, texts, pairs)
        for path, file in sorted(pairs.items()):
            self._rename(file, path)
            if file.source.forgotten_at is None:
                self.renamed[str(file.path)] = str(path)
                if texts[path].content_hash == file.content_hash:
                    self._follow_name(file, titled[path])

    def retire(self) -> tuple[dict[str, str], int]:
        """Retire the files that are gone, and note that this machine has the others.

        Returns the address of each retired file by its path, and how many missing ones were kept.
        """
        known = self._known_files(self._root)
        missing = [file for file in self._missing_under_root(known) if file.is_live]
        gone = [file for file in missing if self._was_here(file)]
        lost = Counter(file.path.parent for file in gone)
        unmounted = {
            folder
            for folder, count in lost.items()
            if count >= limits.MIN_LOST_FOR_UNMOUNTED and self._names_in(folder) == frozenset()
        }
        gone = [file for file in gone if file.path.parent not in unmounted]
        with self._db.write() as tx:
            restored = sum(_sightings(tx, file) == {} for file in missing)
            for file in gone:
                retire(tx, file.source, self._actor)
            for file in known:
                if file.path in self._listed:
                    self._note_sighting(tx, file)
        retired = {str(file.path): source_address(file.source.id) for file in gone}
        return retired, len(missing) - len(gone) - restored

    def _known_files(self, folder: Path | None = None) -> list[_Known]:
        """Return the files that were ingested from under a folder, or from anywhere."""
        from urllib.request import url2pathname

        prefix = (folder.as_uri() if folder else "file:").removesuffix("/") + "/"
        with self._db.read() as tx:
            rows = sources.files_under(tx, prefix)
        return [
            _Known(source, path, content_hash, source.forgotten_at is None and not has_ended)
            for source, content_hash, has_ended in rows
            if (path := Path(url2pathname(urlsplit(source.uri or "").path))).is_absolute()
            and path.as_uri() == source.uri
        ]

    def _missing_under_root(self, known: Sequence[_Known]) -> list[_Known]:
        """Return the records that this run would have revised, had their files still been there."""
        return [
            file
            for file in known
            if file.path not in self._listed
            and file.path.is_relative_to(self._root)
            and self._is_missing(file.path)
            and may_change(self._actor, file.source)
            and self._placer.would_revise(file.source, self._subfolder(file.path))
        ]

    def _has_left_its_place(self, file: _Known) -> bool:
        """True for a missing file from outside the folder, whose record may come to where this run writes."""
        return (
            not file.path.is_relative_to(self._root)
            and self._placer.covers(file.source.folder)
            and may_change(self._actor, file.source)
            and self._is_missing(file.path)
            and self._was_here(file)
        )

    def _is_missing(self, path: Path) -> bool:
        """True if a listing shows that the path, or a folder above it, is not there."""
        if (names := self._names_in(path.parent)) is None:
            return path.parent != path and self._is_missing(path.parent)
        return path.name not in names

    def _was_here(self, file: _Known) -> bool:
        """True if this machine had the file, on the drive that is now mounted there."""
        with self._db.read() as tx:
            if (seen := _sightings(tx, file)) is None:  # It was ingested by itself, or by another copy.
                return not tx.shared and not audit.has_imported_since(tx.whole, file.source.created_at)
            return seen.get(tx.machine) == self._mount_of(file.path.parent)

    def _note_sighting(self, tx: Transaction, file: _Known) -> None:
        seen, mount = _sightings(tx, file) or {}, self._mount_of(file.path.parent)
        if seen.get(tx.machine) != mount:
            history.set_bookmark(tx, sightings_name(file.source.id), seen | {tx.machine: mount})

    def _in_a_moved_folder(
        self, outside: Sequence[_Known], texts: Mapping[Path, _Text], known: Sequence[_Known]
    ) -> dict[Path, _Known]:
        """Pair files by their place in a folder that is missing, if most of its texts are here."""
        by_old_root: dict[Path, dict[Path, _Known]] = defaultdict(dict)
        for file in outside:
            for old_root in file.path.parents:
                if not self._is_missing(old_root):
                    break
                if (path := self._root / file.path.relative_to(old_root)) in texts:
                    by_old_root[old_root][path] = file
        if not by_old_root:
            return {}
        same = {
            old_root: sum(texts[path].content_hash == file.content_hash for path, file in pairs.items())
            for old_root, pairs in by_old_root.items()
        }
        likeliest = max(same, key=lambda old_root: same[old_root])
        held = {file.path for file in known if file.is_live and file.path.is_relative_to(likeliest)}
        return by_old_root[likeliest] if 2 * same[likeliest] > len(held) else {}

    def _with_much_the_same_text(
        self, candidates: Sequence[_Known], texts: Mapping[Path, _Text], paired: Mapping[Path, _Known]
    ) -> dict[Path, _Known]:
        """Pair the files that were edited as well.

        A sentence that several files share, as a template's, counts for none.
        """
        taken = {file.source.id for file in paired.values()}
        files = [file for file in candidates if file.is_live and file.source.id not in taken]
        new = {path: text.sentences for path, text in texts.items() if path not in paired}
        with self._db.read() as tx:
            old = [_text_of(sources.content(tx, file.source.revision_id)).sentences for file in files if new]
        in_old, in_new = (Counter(key for text in side for key in text) for side in (old, new.values()))
        holder = {key: path for path, text in new.items() for key in text if in_new[key] == in_old[key] == 1}
        pairs = {}
        for file, sentences in zip(files, old, strict=False):
            shared = Counter[Path]()
            for key in sentences.keys() & holder.keys():
                shared[holder[key]] += sentences[key]
            for path, length in shared.most_common(1):
                if length > MIN_SHARED_TEXT * max(sum(sentences.values()), sum(new[path].values())):
                    pairs[path] = file
        return pairs

    def _rename(self, file: _Known, path: Path) -> None:
        was_inside = file.path.is_relative_to(self._root)
        subfolders = self._subfolder(file.path if was_inside else path), self._subfolder(path)
        self._placer.rename(file.source, path.as_uri(), *subfolders)

    def _follow_name(self, file: _Known, document: Document) -> None:
        """Take a file's title and date from its new name, if it had them from the old one."""
        with self._db.read() as tx:
            latest = sources.latest_revision(tx, file.source)
            text = sources.content(tx, file.source.revision_id)
        was_titled = latest.title == file.path.stem or file.path.as_posix().endswith(f"/{latest.title}")
        was_dated = own_time(text, file.path) == latest.at != own_time(text, document.file)
        if was_titled or was_dated:
            title = None if was_titled else latest.title
            drafts = drafts_of(document._replace(text=text), kind=None, uri=None, title=title)
            writer.write(self._db, drafts, self._actor, writer.Intent.BULK, revises=file.source.id)

    def _subfolder(self, path: Path) -> str:
        return composed("/".join(path.parent.relative_to(self._root).parts))


def _with_the_same_text(
    candidates: Sequence[_Known], texts: Mapping[Path, _Text], paired: Mapping[Path, _Known], by_name: bool
) -> dict[Path, _Known]:
    """Pair the files that are not yet `paired` and have the same text, and if `by_name` the same name."""
    taken, waiting = {file.source.id for file in paired.values()}, defaultdict(list)
    for file in sorted(candidates, key=lambda file: file.is_live):  # The last is taken first.
        if file.source.id not in taken:
            waiting[file.content_hash, by_name and file.path.name].append(file)
    return {
        path: twins.pop()
        for path, text in texts.items()
        if path not in paired and (twins := waiting.get((text.content_hash, by_name and path.name)))
    }


def _text_of(text: str) -> _Text:
    sentences = filter(None, map(str.strip, _SENTENCE_END.split(text)))
    return _Text(digest(text), {hash(sentence): len(sentence) for sentence in sentences})


def _sightings(tx: Transaction, file: _Known) -> dict[str, str] | None:
    """Return the machines that have had the file, each with its drive. Exports do not carry them."""
    seen: dict[str, str] | None = history.bookmark(tx.whole, sightings_name(file.source.id))
    return seen


def _names_in(folder: Path) -> frozenset[str] | None:
    """Return the names in a folder, or None if it cannot be listed."""
    try:
        return frozenset(entry.name for entry in folder.iterdir())
    except (OSError, ValueError):
        return None


def _mount_of(folder: Path) -> str:
    """Return a hash of the place where the folder's drive is mounted."""
    mount = next((place for place in (folder, *folder.parents) if os.path.ismount(place)), folder.anchor)
    return digest(Path(mount).as_uri())[:16]
