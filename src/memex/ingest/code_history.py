"""Finds the files and symbols that a checkout's history removed, and that its code no longer has.

Each commit is read once. Whatever cannot be read, or not in time, proves nothing.
"""

import json
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from memex.domain.errors import StorageError
from memex.domain.names import digest
from memex.domain.records import Progress
from memex.ingest import projects
from memex.ingest.git import Git, NoAnswerError
from memex.language.lexicon import TOOLS
from memex.storage.database import Database, Transaction
from memex.storage.files import removed_code
from memex.storage.files.removed_code import Removal
from memex.storage.operations import jobs

JOB_KIND = "check_code"
SEARCH_SECONDS, RECHECK_SECONDS, JOB_SECONDS = 2.0, 0.5, 60.0
MAX_COMMITS, MAX_FILE_BYTES, MAX_LINE_BYTES, MAX_TIPS = 10_000, 8 * 2**20, 400, 8
_MAX_QUEUED = 200
_TRUNKS = ("main", "master", "trunk", "develop")

_PROSE_SUFFIXES = ("md", "markdown", "mdx", "mdc", "rst", "adoc")
_CHANGELOGS = tuple(
    name + suffix for name in ("changelog", "changes", "history", "news", "readme") for suffix in ("", ".txt")
)
_NOT_PROSE = (
    *(f":(exclude,icase,glob)**/*.{suffix}" for suffix in _PROSE_SUFFIXES),
    *(f":(exclude,icase,glob)**/{name}" for name in _CHANGELOGS),
)
_WORD_BYTES = bytes(byte if re.match(rb"\w", bytes([byte])) else ord(" ") for byte in range(256))
_COMMIT = re.compile(rb"[0-9a-f]{40,64}")
# A name counts only where it is defined, so that one which the code merely used, a library's, never does.
_DECLARED = re.compile(
    rb"\s*(?:(?:export|default|declare|pub(?:\(\w+\))?|public|private|protected|internal|static|abstract|final"
    rb"|sealed|data|async|unsafe|const|override|suspend|open|local)\s+)*"
    rb"(?:def|defp|class|function\*?|func|fun|fn|struct|enum|interface|trait|type|module|record|#\s*define)"
    rb"\s+(?:\([^()]*\)\s*|self\.)?([A-Za-z_]\w{2,})"
    rb"(?:\s*(?:[(<\[{:=;]|$)|\s+(?:extends|implements|struct|interface|func|do)\b|(?<=[A-Z0-9])\s)"
)
# These forms are less sure, so the name must also look like code.
_ASSIGNED = re.compile(
    rb"\s*(?:(?:export|pub|public|private|static|final|readonly|const|let|var|val|mut)\s+)*"
    rb"(?:self\.|this\.)?([A-Za-z_]\w{3,})(?:\s*:[^=]{1,80})?\s:?=\s"
)
_METHOD = re.compile(
    rb"\s*(?!(?:return|new|else|await|throw|if|for|while|switch|with|match|case|go|defer)\b)"
    rb"(?:[\w:<>\[\],*&?]+\s+[*&]{0,2}){0,6}(?:\w+::)?([A-Za-z_]\w{3,})\s*\([^()\"']*\)(?::[^{=;]{1,80}|[\w\s,]{0,80})\{"
)
_IMPORTED = re.compile(rb"\b(?:require|import|import_module|importorskip)\s*\(")


class Checkout(NamedTuple):
    """`stamp` changes whenever HEAD or a trunk moves."""

    top: Path
    folder: str
    stamp: str


def queue_if_moved(db: Database, directory: Path, source: str) -> None:
    """Queue a check if HEAD has moved since the last. Git is not run, so a hook can afford this."""
    with db.read() as tx:
        checkout = _checkout_at(tx, directory)
        if (
            not checkout
            or checkout.stamp == removed_code.stamp(tx, checkout.folder)
            or _is_queued(tx, checkout)
        ):
            return
    with db.write() as tx:
        _queue(tx, checkout, source)


def run_job(db: Database, payload: dict[str, Any], _progress: Progress) -> dict[str, Any]:
    with db.read() as tx:
        checkout = _checkout_at(tx, Path(payload["directory"]))
    if not checkout or checkout.folder != payload["folder"]:
        return {"checked": False}
    return {"checked": _check(db, checkout, JOB_SECONDS)}


def check_here(db: Database) -> None:
    """Check the working directory's project, whether or not HEAD has moved."""
    with db.read() as tx:
        checkout = _checkout_at(tx, Path())
    if checkout:
        _check(db, checkout, JOB_SECONDS)


def before_search(db: Database, directory: Path, source: str, can_wait: bool) -> None:
    """If HEAD has moved here, check for a moment, or not at all, and leave the rest to a job."""
    with db.read() as tx:
        checkout = _checkout_at(tx, directory)
        if not checkout or checkout.stamp == removed_code.stamp(tx, checkout.folder):
            return
    with suppress(StorageError):
        with db.try_write():  # A search never waits for a writer.
            pass
        if not (can_wait and _check(db, checkout, SEARCH_SECONDS)):
            with db.try_write() as tx:
                _queue(tx, checkout, source)


def clear_if_back(db: Database, directory: Path, names: Collection[str]) -> bool:
    """Check again if any of these gone names is in the working tree, uncommitted. True if one was."""
    with db.read() as tx:
        if not names or not (checkout := _checkout_at(tx, directory)):
            return False
    with suppress(NoAnswerError, StorageError):
        git = Git(checkout.top, RECHECK_SECONDS)
        files = _working_files(git, names)
        wanted = {name.encode() for name in names}
        if not _path_names(checkout.top, files).isdisjoint(names) or any(
            not wanted.isdisjoint(words) for words in _words_in_files(git, files)
        ):
            _check(db, checkout, SEARCH_SECONDS)
            return True
    return False


def _checkout_at(tx: Transaction, directory: Path) -> Checkout | None:
    """Return the checkout around a directory, if it has a commit and its project has records."""
    with suppress(OSError, ValueError):
        if removed_code.has_records(tx) and directory.is_dir() and projects.repository_folder(directory):
            found = projects.checkout_of(directory)
            stamp = _stamp(Path(found.path), Path(found.git))
            if stamp and removed_code.has_records(tx, found.folder):
                return Checkout(Path(found.path), found.folder, stamp)
    return None


def _stamp(top: Path, shared: Path) -> str:
    """Sum up where HEAD and the trunks are, from git's files. Empty before the first commit."""
    own = top / ".git"
    if own.is_file():  # A worktree or a submodule.
        own = top / own.read_text("utf-8").removeprefix("gitdir:").strip()
    head = (own / "HEAD").read_text("utf-8").strip()
    refs = [head.removeprefix("ref: "), *(f"refs/heads/{trunk}" for trunk in _TRUNKS)]
    states = [(shared / ref).read_text("utf-8") for ref in refs if (shared / ref).is_file()]
    lists = (shared / "packed-refs", shared / "reftable/tables.list", own / "reftable/tables.list")
    states += [str(file.stat().st_mtime_ns) for file in lists if file.is_file()]
    return digest(json.dumps([str(top), head, *states])) if states or not head.startswith("ref:") else ""


def _payload(checkout: Checkout) -> dict[str, Any]:
    return {"folder": checkout.folder, "directory": str(checkout.top)}


def _is_queued(tx: Transaction, checkout: Checkout) -> bool:
    waiting = jobs.unfinished(tx, JOB_KIND, _MAX_QUEUED)
    return any(job.status == "queued" and json.loads(job.payload) == _payload(checkout) for job in waiting)


def _queue(tx: Transaction, checkout: Checkout, source: str) -> None:
    if not _is_queued(tx, checkout):
        jobs.enqueue(tx, JOB_KIND, source, _payload(checkout))


def _check(db: Database, checkout: Checkout, seconds: float) -> bool:
    """Bring a project's gone names up to date. False if there was more to do than time for it."""
    with db.read() as tx:
        known = removed_code.removals(tx, checkout.folder)
    git, added, dropped = Git(checkout.top, seconds), dict[str, Removal](), set[str]()
    hashes, is_done = None, False
    with suppress(NoAnswerError, OSError):
        commits = git.output("rev-list", "--no-merges", f"--max-count={MAX_COMMITS}", "HEAD", "--").split()
        dropped = known.keys() - commits
        unread = [commit for commit in commits if commit not in known]
        added = _read_commits(Git(checkout.top, git.seconds_left / 2), unread)
        hashes = _still_gone(git, [own for commit, own in (known | added).items() if commit not in dropped])
        is_done = len(added) == len(unread)
    with db.write() as tx:
        removed_code.change_removals(tx, checkout.folder, added, dropped)
        if hashes is not None or dropped:  # What another branch's commits proved must not stay.
            removed_code.replace_names(tx, checkout.folder, hashes or set())
        removed_code.put_stamp(tx, checkout.folder, checkout.stamp)
    return is_done or git.seconds_left > seconds / 2  # A git that fails at once would do so in a job too.


def _read_commits(git: Git, commits: Sequence[str]) -> dict[str, Removal]:
    """Return what each commit removed, for as many as there is time."""
    found: dict[str, Removal] = {}
    command = ["-c", "core.bigFileThreshold=1m", "diff-tree", "--stdin", "--always", "--root", "-r", "--raw"]
    command += ["--no-renames", "--diff-filter=DM", "--no-ext-diff", "--no-textconv", "--ignore-submodules"]
    # A partial clone lacks the old files' contents, but still has their names.
    for detail in (["--patch", "--unified=0"], []):
        if unread := [commit for commit in commits if commit not in found]:
            try:
                _parse(git.lines(*command, *detail, given=unread), found)
            except NoAnswerError:
                if len(found) > 1:  # The last is cut short. Were it the only one, it would never be passed.
                    found.popitem()
    return found


def _parse(lines: Iterable[bytes], found: dict[str, Removal]) -> None:
    removal, in_code = Removal(set(), set()), False
    for line in lines:
        if line.startswith(b"-"):
            if in_code and len(line) <= MAX_LINE_BYTES and (symbol := _defined_by(line[1:])):
                removal.symbols.add(removed_code.hashed(symbol))
        elif line.startswith(b"diff --git "):
            in_code = not _is_prose(line.decode(errors="replace").rstrip('"\n'))
        elif line.startswith(b":"):
            change, _, path = line.decode(errors="replace").rstrip("\n").partition("\t")
            if change.endswith("D") and not path.startswith('"'):
                removal.paths.add(path)
        elif commit := _COMMIT.match(line):
            removal = found[commit[0].decode()] = Removal(set(), set())


def _defined_by(line: bytes) -> str | None:
    """Return the symbol that a line of code defines, in any of the usual languages."""
    if match := _DECLARED.match(line):
        name = match[1].decode()
    elif match := _ASSIGNED.match(line) or (b"{" in line and _METHOD.match(line)) or None:
        name = match[1].decode()
        if not removed_code.is_code_like(name) or _IMPORTED.search(line):
            return None
    else:
        return None
    return None if name.lower() in TOOLS or name.startswith("__") else name


def _is_prose(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return name in _CHANGELOGS or ("." in name and name.rpartition(".")[2] in _PROSE_SUFFIXES)


def _still_gone(git: Git, removals: Sequence[Removal]) -> set[str]:
    """Return the hashes of the removed names that neither the working tree nor the trunk has."""
    paths = {path for removal in removals for path in removal.paths}
    symbols = {symbol for removal in removals for symbol in removal.symbols}
    if not (paths or symbols) or not (files := _working_files(git, paths)):
        return set()
    tips = _trunk_tips(git)
    on_trunk = {path for tip in tips for path in git.output("ls-tree", "-rz", "--name-only", tip).split("\0")}
    present = files | on_trunk
    missing = paths - present
    # A whole path is gone once nothing is there. Its ending is gone only if no other file has it.
    names = {path for path in missing if "/" in path}
    names |= _path_names(git.top, missing) - _path_names(git.top, present)
    # A file without a suffix may have given its name to a command, so it must pass as a symbol too.
    bare = {name for name in names if re.fullmatch(r"\w+", name)}
    symbols |= {removed_code.hashed(name) for name in bare if name.lower() not in TOOLS}
    if symbols:
        words = _words(" ".join(present).encode())
        for more in _words_in_files(git, files):
            words |= more
        options = ("-hI", "--no-color", "--no-textconv", "--no-recurse-submodules", "-F", "-e", "")
        for line in git.lines("grep", *options, *tips, "--", *_NOT_PROSE) if tips else ():
            words.update(line.translate(_WORD_BYTES).split())
        symbols -= {removed_code.hashed(word.decode()) for word in words}
    return symbols | set(map(removed_code.hashed, names - bare))


def _working_files(git: Git, also: Iterable[str]) -> set[str]:
    """Return the files on disk, tracked or not. Of the ignored ones, only those in `also` are looked for."""
    listed = git.output("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    found = set()
    for path in filter(None, {*listed, *also}):
        if git.seconds_left <= 0:
            raise NoAnswerError
        if os.path.lexists(f"{git.top}/{path}"):
            found.add(path)
    return found


def _trunk_tips(git: Git) -> list[str]:
    """Return the trunk's last commit. Where no branch is known as the trunk, any recent one may be it."""
    listing = ("for-each-ref", "--sort=-committerdate", "--format=%(refname) %(objectname) %(symref)")
    rows = [
        line.split(" ") for line in git.output(*listing, "refs/heads", "refs/remotes/origin").splitlines()
    ]
    tips = {ref: commit for ref, commit, _ in rows}
    defaults = [target.removeprefix("refs/remotes/origin/") for _, _, target in rows if target]
    found = [
        tip
        for name in (*defaults, *_TRUNKS)
        if (tip := tips.get(f"refs/heads/{name}") or tips.get(f"refs/remotes/origin/{name}"))
    ]
    return found[:1] or list(dict.fromkeys(tips.values()))[:MAX_TIPS]


def _path_names(top: Path, files: Iterable[str]) -> set[str]:
    """Return the ways to write these files and their folders: in full, from the root, and by any ending."""
    paths = set(files)
    for path in list(paths):
        while (path := path.rstrip("/").rpartition("/")[0]) and f"{path}/" not in paths:
            paths.add(f"{path}/")
    root = top.as_posix().removeprefix(top.drive)
    names = {f"{root}/{path}" for path in paths}
    for path in paths:
        segments = path.split("/")
        names.update("/".join(segments[start:]) for start in range(len(segments)))
    # A folder needs no closing slash if it has another, and so cannot be a plain word.
    return names | {name.rstrip("/") for name in names if "/" in name.rstrip("/")}


def _words_in_files(git: Git, files: Iterable[str]) -> Iterator[set[bytes]]:
    for path in files:
        if git.seconds_left <= 0:
            raise NoAnswerError
        with suppress(OSError):
            status = (git.top / path).lstat()
            if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES and not _is_prose(path):
                content = (git.top / path).read_bytes()
                yield set() if b"\0" in content[:8000] else _words(content)


def _words(text: bytes) -> set[bytes]:
    return set(text.translate(_WORD_BYTES).split())
