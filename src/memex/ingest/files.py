"""Finds the files to ingest, and reads their bytes.

Key files, dot-files, and what git or `.memexignore` ignores are left out.
"""

import io
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.filesystem import repository_root
from memex.ingest.projects import common_git_directory
from memex.text.decoding import decode
from memex.text.secrets import names_a_secret

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

HOLDS_KEYS = "it is a file of keys or passwords"

# Office keeps a `~$` file beside each document that is open.
_NEVER_DOCUMENTS = [".*", "~$*", "node_modules/", "__pycache__/"]
_GITIGNORE, _MEMEXIGNORE = ".gitignore", ".memexignore"
_KEY_FILES = (
    *("env", ".env[._-]*", "*.env", ".envrc", ".dev.vars", "*.secret", "*.secrets"),
    *("*.key", "*.pem", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx", "*.keytab"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "*.tfstate", "kubeconfig"),
    *(".netrc", "_netrc", ".pgpass", "pgpass.conf", ".npmrc", ".pypirc", "*htpasswd", ".git-credentials"),
    *("credentials", "credentials.json", "client_secret*.json", "service[-_]account*.json"),
    *("secrets.json", "secrets.yml", "secrets.yaml", "secrets.toml"),
)
_SAMPLES = (".example", ".sample", ".template", ".dist", ".md")
# What a copy, or the file of one environment, has after the usual name.
_VARIANT = re.compile(
    r"(?:[._-](?:bak|backup|old|orig|local|dev|development|prod|production|staging|test)|~)$"
)
MAX_LONE_SECRET_BYTES = 1024


class Rule(NamedTuple):
    """Ignore patterns that apply beneath `base`. What they exclude is reported only with a `reason`."""

    base: Path
    spec: "GitIgnoreSpec"
    reason: str


def is_key_file(path: Path) -> bool:
    """True if the file's name, or that of the file to which it links, says that it holds secrets."""
    names = {path.name.lower(), path.resolve().name.lower()}
    usual = (_VARIANT.sub("", name) for name in names if not name.endswith(_SAMPLES))
    return any(fnmatchcase(name, pattern) for name in usual for pattern in _KEY_FILES) or _is_lone_secret(
        path
    )


def _is_lone_secret(path: Path) -> bool:
    """True for a file of one word that only its name or folder labels, such as `secrets/db`."""
    if not (names_a_secret(path.stem) or path.absolute().parent.name.lower() == "secrets"):
        return False
    try:
        is_small = path.is_file() and path.stat().st_size <= MAX_LONE_SECRET_BYTES
        return is_small and len(path.read_bytes().split()) == 1
    except OSError:  # Reading it for ingestion will report the error.
        return False


def rules_above(root: Path) -> list[Rule]:
    """Return the rules that hold in `root` before its own files are read, the strongest first."""
    rules = [_rule(root, _NEVER_DOCUMENTS, "")]
    if top := repository_root(root):
        for folder in reversed(root.parents):
            if folder.is_relative_to(top):
                rules = rules_in(folder, rules)
    return rules


def rules_in(folder: Path, outer: list[Rule]) -> list[Rule]:
    """Return the rules of a folder, before those of the folders around it."""
    files = [folder / _MEMEXIGNORE, folder / _GITIGNORE]
    if git := common_git_directory(folder):
        files += [git / "info" / "exclude", _global_excludes(folder)]
    rules = [
        _rule(
            folder,
            decode(file.read_bytes(), str(file)).splitlines(),
            "" if file.name == _MEMEXIGNORE else "git ignores it",
        )
        for file in files
        if file.is_file()
    ]
    return [*rules, *outer]


def why_left_out(path: Path, rules: list[Rule]) -> str | None:
    """Return why a path is left out, or None if it is taken. An empty reason is not worth reporting."""
    is_folder = path.is_dir()
    if not is_folder and is_key_file(path):
        return HOLDS_KEYS
    for base, spec, reason in rules:
        is_ignored = spec.check_file(path.relative_to(base).as_posix() + ("/" if is_folder else "")).include
        if is_ignored is not None:
            return reason if is_ignored else None
    return None


def _rule(base: Path, lines: list[str], reason: str) -> Rule:
    from pathspec import GitIgnoreSpec

    return Rule(base, GitIgnoreSpec.from_lines(lines), reason)


def _global_excludes(repository: Path) -> Path:
    """Return the user's global ignore file. Git is asked, since its settings may include one another."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    command = ["git", "config", "--path", "--get", "core.excludesFile"]
    try:
        named = subprocess.run(command, cwd=repository, stdin=subprocess.DEVNULL, capture_output=True).stdout
    except FileNotFoundError:  # Git is not installed.
        return usual
    return repository / os.fsdecode(named.strip()) if named.strip() else usual


OPENING_BYTES = limits.MIB


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    """Read a file. Raises a `MemexError` if it is missing, unreadable or larger than `limit`."""
    with _open(path) as file:
        data = file.read(-1 if limit is None else limit + 1)
    if limit is not None:
        limits.check_size(str(path), len(data), limit)
    return data


@contextmanager
def opened(given: Any, check_opening: Callable[[bytes, str], None]) -> Iterator[tuple[IO[bytes], str]]:
    """Open a path or a stream as a file that can be read twice, and give it with its name.

    `check_opening` sees how a large one begins, and can refuse it before the rest is read.
    """
    is_path = isinstance(given, str | os.PathLike)
    name = str(given if is_path else getattr(given, "name", "the input"))
    with _open(Path(given)) if is_path else nullcontext(given) as file:
        if len(opening := _as_bytes(file.read(OPENING_BYTES))) >= OPENING_BYTES:
            check_opening(opening, name)
        if is_path and file.seekable():
            file.seek(0)
            yield file, name
        else:
            yield io.BytesIO(opening + _as_bytes(file.read())), name


def _as_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


@contextmanager
def _open(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        if path.parts[0] in ("http:", "https:"):
            raise InvalidInputError("Memex never fetches a URL; download it, and give the file") from None
        raise NotFoundError(f"{path} does not exist") from None
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None


def files_under(root: Path, problems: list[str], left_out: list[str]) -> Iterator[Path]:
    """Yield the files to ingest, in name order, without links that lead outside.

    `problems` gains the folders that cannot be read, and `left_out` the key files and what git ignores.
    """
    real_root = root.resolve()

    def walk(folder: Path, outer: list[Rule]) -> Iterator[Path]:
        real = real_root / folder.relative_to(root)
        try:
            children = sorted(folder.iterdir())
            rules = rules_in(real, outer or rules_above(real))
        except (OSError, ValueError) as error:  # Without its ignore rules, none of a folder is safe to take.
            problems.append(f"the folder {folder}: {error}")
            return
        for child in children:
            if reason := why_left_out(real / child.name, rules):
                left_out.append(f"{child}: {reason}")
            if reason is not None:
                continue
            if child.is_dir() and not child.is_symlink():
                yield from walk(child, rules)
            elif child.is_file() and child.resolve().is_relative_to(real_root):
                yield child

    return walk(root, [])


def refuse_key_file(path: Path) -> None:
    """Raise `InvalidInputError` for a file of keys or passwords."""
    if path.is_file() and is_key_file(path):
        raise InvalidInputError(f"{path}: {HOLDS_KEYS}, which Memex never takes in")
