"""Finding files and reading their bytes."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.ingest import ignoring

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

    def walk(folder: Path, outer: list[ignoring.Rule]) -> Iterator[Path]:
        real = real_root / folder.relative_to(root)
        try:
            children = sorted(folder.iterdir())
            rules = ignoring.rules_in(real, outer or ignoring.rules_above(real))
        except (OSError, ValueError) as error:  # Without its ignore rules, none of a folder is safe to take.
            problems.append(f"the folder {folder}: {error}")
            return
        for child in children:
            if reason := ignoring.why_left_out(real / child.name, rules):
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
    if path.is_file() and ignoring.is_key_file(path):
        raise InvalidInputError(f"{path}: {ignoring.HOLDS_KEYS}, which Memex never takes in")
