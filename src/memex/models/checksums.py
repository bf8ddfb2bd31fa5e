"""Checksums of a cached model's files. Damaged weights would load, and silently give wrong vectors."""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path

_FILE = "checksums.json"


def record(folder: Path) -> None:
    """Write the checksums of a folder's files.

    The files are synced first, or a power cut could empty one and leave it looking unchanged.
    """
    files = [path for path in folder.rglob("*") if path.is_file()]
    for path in files:
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    sums = {path.relative_to(folder).as_posix(): _checksum(path) for path in files}
    (folder / _FILE).write_text(json.dumps(sums), "utf-8")


def verify(folder: Path, every_file: bool) -> None:
    """Raise `ValueError` for a damaged file. Without `every_file`, skip those that were not modified."""
    built, sums = 0, {}
    with suppress(FileNotFoundError):
        built, sums = (folder / _FILE).stat().st_mtime_ns, json.loads((folder / _FILE).read_bytes())
    for name, expected in sums.items():
        path = folder / name
        if (every_file or path.stat().st_mtime_ns > built) and _checksum(path) != expected:
            raise ValueError(f"{name} is damaged")


def _checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while piece := file.read(2**20):
            value = zlib.crc32(piece, value)
    return value
