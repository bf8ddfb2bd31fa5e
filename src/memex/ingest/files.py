"""Finding files and reading their bytes."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.text.decoding import decode

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_ALWAYS_IGNORED = [".*", "node_modules/", "__pycache__/"]
_IGNORE_FILES = (".gitignore", ".memexignore")


def read_bytes(path: Path, limit: int | None = None) -> bytes:
    with _open(path) as file:
        data = file.read(-1 if limit is None else limit + 1)
    if limit is not None:
        limits.check_size(str(path), len(data), limit)
    return data


@contextmanager
def opened(given: Any) -> Iterator[tuple[IO[bytes], str]]:
    """A path or a stream, as a file that can be read twice, with its name."""
    if isinstance(given, str | os.PathLike):
        with _open(Path(given)) as file:
            yield file if file.seekable() else io.BytesIO(file.read()), str(given)
    else:
        data = given.read()
        yield (
            io.BytesIO(data.encode() if isinstance(data, str) else data),
            str(getattr(given, "name", "the input")),
        )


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


def files_under(root: Path, problems: list[str]) -> Iterator[Path]:
    """Files in name order, without dot-files, what ignore files exclude, and links that lead outside."""
    from pathspec import GitIgnoreSpec

    real_root = root.resolve()

    def walk(folder: Path, rules: list[tuple[Path, GitIgnoreSpec]]) -> Iterator[Path]:
        try:
            children = sorted(folder.iterdir())
            inherited = _ignore_files_above(root) if folder is root else []
            for file in (*inherited, *(child for child in children if child.name in _IGNORE_FILES)):
                rules = [
                    (
                        file.parent.resolve(),
                        GitIgnoreSpec.from_lines(decode(read_bytes(file), str(file)).splitlines()),
                    ),
                    *rules,
                ]
        except (OSError, ValueError) as error:  # Without its ignore rules, none of a folder is safe to take.
            problems.append(f"the folder {folder}: {error}")
            return
        for child in children:
            if _is_ignored(real_root / child.relative_to(root), rules):
                continue
            if child.is_dir() and not child.is_symlink():
                yield from walk(child, rules)
            elif child.is_file() and child.resolve().is_relative_to(real_root):
                yield child

    return walk(root, [(real_root, GitIgnoreSpec.from_lines(_ALWAYS_IGNORED))])


def _ignore_files_above(root: Path) -> list[Path]:
    """Those between the top of the repository, if there is one, and the root; outermost first."""
    above = []
    for folder in () if (root / ".git").exists() else root.resolve().parents:
        above += [folder / name for name in _IGNORE_FILES if (folder / name).is_file()]
        if (folder / ".git").exists():
            return above[::-1]
    return []


def _is_ignored(path: Path, nearest_first: "list[tuple[Path, GitIgnoreSpec]]") -> bool:
    ending = "/" if path.is_dir() else ""
    for base, spec in nearest_first:
        if (verdict := spec.check_file(path.relative_to(base).as_posix() + ending).include) is not None:
            return verdict
    return False
