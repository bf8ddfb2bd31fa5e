"""Read a vault's files from the disk: parse one note, and list the folder.

Vaults are listed before every read, so a listing must cost little more than the system calls.
"""

import hashlib
import marshal
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError, MemexError, NotFoundError
from memex.ingest.cutting import cut_passages
from memex.ingest.files import read_bytes
from memex.storage.records.passages import PassageRow
from memex.text.decoding import decode
from memex.text.markdown import Properties, read_markup
from memex.vault import logseq

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_ENCODING_ADVICE = re.compile(r", or name its encoding.*")


class ParsedNote(NamedTuple):
    """A note's text and its parts. `targets` are its links as written; Logseq links to it by `names`."""

    text: str
    title: str
    names: list[str]
    aliases: list[str]
    tags: list[str]
    targets: list[str]
    passages: list[PassageRow]
    problem: str | None


def read_text(file: Path, path: str) -> str:
    """Return the text of a file, which errors call `path`."""
    with errors_naming(file, path):
        return decode(read_bytes(file, limits.DOCUMENT_BYTES), path)


def read_note(root: str, path: str) -> str | None:
    """Return a note's text, or None if a listing of the vault would no longer have it.

    Raises `OSError` if the vault's folder is missing.
    """
    Path(root).stat()
    file = Path(os.path.realpath(Path(root, path)))
    if not (file.is_relative_to(root) and file.is_file()):
        return None
    listing, folder = VaultScan(), ""
    for segment in re.findall("[^/]+/?", path):
        if Path(root, folder, IGNORE_FILE).exists():
            _add_rules(listing, root, folder)
        if listing.ignores(folder := folder + segment):
            return None
    return read_text(file, path)


@contextmanager
def errors_naming(file: Path, path: str) -> Iterator[None]:
    """Reword errors to call the file `path`, and to leave out `--encoding`, which these commands lack."""
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(_ENCODING_ADVICE.sub("", str(error).replace(str(file), path))) from None


def note_title(path: str, properties: Properties) -> str:
    return properties.title or logseq.page_name(path)


def parse_note(path: str, text: str, earlier: list[str], journal_title: str) -> ParsedNote:
    """Split a note into its properties, links and passages.

    `earlier` are the passages that it had before. An empty note gets one passage, so that its title finds it.
    `journal_title` is Logseq's date format for the names of daily notes.
    """
    markup, name = read_markup(text), logseq.page_name(path)
    problem, title = markup.properties.problem, note_title(path, markup.properties)
    return ParsedNote(
        text=text,
        title=title,
        names=logseq.other_names(path, markup.properties, journal_title),
        aliases=markup.properties.aliases,
        tags=markup.tags,
        targets=[link.target for link in markup.links if link.target],
        passages=cut_passages(text, title=title, prefixes=[name], earlier=earlier)
        or cut_passages(title.strip() or path),
        problem=problem and f"{path}: {problem}, so they are read as plain text",
    )


IGNORE_FILE = ".memexignore"
# The stamp of a file that changed too recently to trust its times, so it is read again next time.
UNSURE_STAMP = "?"

_NOTE_ENDINGS = (".md", ".MD", ".Md", ".mD")
_SECOND = 10**9

Signature = tuple[int, ...]
"""A note's mtime, ctime and size. It is empty for an attachment, of which only the name matters."""


@dataclass
class VaultScan:
    """A listing of a vault's files.

    `found` includes the files that `rules` ignore. `unlisted` holds the folders that could not be read, whose
    notes must not be taken for deleted, and `misnamed` the files whose names are not Unicode.
    """

    began: int = field(default_factory=time.time_ns)
    found: dict[str, Signature] = field(default_factory=dict)
    symlinks: list[str] = field(default_factory=list)
    rules: "dict[str, GitIgnoreSpec]" = field(default_factory=dict)
    rule_texts: list[tuple[str, str]] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)
    misnamed: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the listing. While it stays the same, no file needs to be compared with the index."""
        listing = marshal.dumps((self.found, self.rule_texts, self.unlisted), 2)
        return hashlib.blake2b(listing, digest_size=16).hexdigest()

    def stamps(self) -> dict[str, str]:
        """Return the files that no rule ignores, each with a stamp that changes when the file does."""
        return {
            path: UNSURE_STAMP if self._just_changed(signature) else " ".join(map(str, signature))
            for path, signature in self.found.items()
            if not (self.rules and self.ignores(path))
        }

    def ignores(self, path: str) -> bool:
        """Return whether the nearest matching rule ignores a path. A folder's path ends with a slash."""
        for base, spec in reversed(self.rules.items()):
            if path.startswith(base) and (verdict := _match_rules(spec, path[len(base) :])) is not None:
                return verdict
        return False

    def _just_changed(self, signature: Signature) -> bool:
        """Return whether a file changed so recently that another edit could leave the same stamp."""
        if not signature:
            return False
        # A time in whole seconds suggests a coarse file system, such as FAT.
        tick = 2 * _SECOND if signature[0] % _SECOND == 0 else _SECOND // 50
        return abs(self.began - signature[0]) < tick


def scan_vault(root: str, obey_rules: bool = True) -> VaultScan:
    """List a vault, without dot-files, `node_modules`, Logseq's backups, and links to folders or outside."""
    result, folders = VaultScan(), [""]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(f"{root}/{folder}") as scan:
                entries = list(scan)
            if obey_rules and IGNORE_FILE in [entry.name for entry in entries]:
                _add_rules(result, root, folder)
        except (OSError, MemexError) as error:  # A folder whose rules cannot be read is left out whole.
            cause = error.strerror if isinstance(error, OSError) else error
            if not folder:
                raise NotFoundError(f"the vault {root} cannot be read: {cause}") from None
            result.unlisted.append(folder)
            result.problems.append(f"the folder {folder} cannot be read: {cause}")
        else:
            folders += _add_entries(result, root, folder, entries)
    return result


def _add_entries(result: VaultScan, root: str, folder: str, entries: list[os.DirEntry[str]]) -> list[str]:
    """Add a folder's files to the listing, and return its subfolders."""
    found, subfolders = result.found, []
    for entry in entries:
        name = entry.name
        if name[0] == "." or not (name.isascii() or _is_unicode(folder + name, result)):
            continue
        if not entry.is_file(follow_symlinks=False):
            if entry.is_dir(follow_symlinks=False):
                subfolder = f"{folder}{name}/"
                holds_no_notes = name == "node_modules" or subfolder in logseq.BACKUP_FOLDERS
                if not (holds_no_notes or _is_junction(entry) or result.ignores(subfolder)):
                    subfolders.append(subfolder)
                continue
            target = Path(os.path.realpath(entry.path))
            if not (target.is_relative_to(root) and target.is_file()):
                continue
            result.symlinks.append(folder + name)
        if not name.endswith(_NOTE_ENDINGS):
            found[folder + name] = ()
            continue
        try:
            status = entry.stat()
            found[folder + name] = (status.st_mtime_ns, status.st_ctime_ns, status.st_size)
        except FileNotFoundError:
            continue
        except OSError:  # Reading it will fail too, and say why.
            found[folder + name] = (0, 0, 0)
    return subfolders


def _is_junction(entry: os.DirEntry[str]) -> bool:
    """Return whether this is a Windows junction: a link to a folder that looks like a plain folder."""
    if sys.platform == "win32":
        return entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    return False


def _match_rules(spec: "GitIgnoreSpec", path: str) -> bool | None:
    """Return whether the rules ignore a path, or None if none matches.

    Folders are matched here: pathspec matches files as git does, but would exclude a folder that a later rule
    includes again.
    """
    if not path.endswith("/"):
        return spec.check_file(path).include
    on_folders = (rule for rule in reversed(spec.patterns) if not str(rule.pattern).rstrip().endswith("/**"))
    return next(
        (rule.include for rule in on_folders if rule.include is not None and rule.match_file(path)), None
    )


def _is_unicode(path: str, result: VaultScan) -> bool:
    """Return whether a path is valid Unicode, and record it in the listing if not."""
    if (shown := path.encode(errors="replace").decode()) != path:
        result.misnamed.append(shown)
        result.problems.append(f"{shown} is left out: its name is not valid Unicode")
    return shown == path


def _add_rules(result: VaultScan, root: str, folder: str) -> None:
    from pathspec import GitIgnoreSpec

    text = read_text(Path(root, folder, IGNORE_FILE), folder + IGNORE_FILE)
    try:
        result.rules[folder] = GitIgnoreSpec.from_lines(text.splitlines())
    except ValueError as error:
        raise NotFoundError(f"{folder}{IGNORE_FILE}: {error}") from None
    result.rule_texts.append((folder, text))
