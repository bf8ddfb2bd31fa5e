"""Write generated files into a folder where the user may have files of their own."""

import json
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from memex.domain.errors import InvalidInputError
from memex.domain.names import digest
from memex.domain.vaults import Exported
from memex.storage import durable

_MANIFEST = ".memex-export.json"


def publish(root: Path, owner: str, files: Iterable[tuple[str, str]]) -> Exported:
    """Write the files, and remove those that an earlier export by `owner` wrote and this one lacks.

    A file is replaced or removed only if it is exactly as that export left it.
    """
    if root.exists() and not root.is_dir():
        raise InvalidInputError(f"{root} is a file; name a folder to export into")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    manifest = _read_manifest(root)
    earlier, written = manifest.get(owner, {}), {}
    outcomes, kept = Counter[str](), []
    try:
        for path, text in files:
            present = _digest_at(root, path)
            if present == digest(text):
                outcomes["unchanged"] += 1
            elif present is None or present == earlier.get(path):
                _replace(root / path, text)
                outcomes["written"] += 1
            else:
                kept.append(path)
                continue
            written[path] = digest(text)
        for path in earlier.keys() - written.keys() - set(kept):
            if _digest_at(root, path) == earlier.pop(path):
                (root / path).unlink()
                outcomes["removed"] += 1
    finally:
        _replace(root / _MANIFEST, json.dumps(manifest | {owner: earlier | written}, indent=1))
    return Exported(
        path=str(root),
        written=outcomes["written"],
        unchanged=outcomes["unchanged"],
        removed=outcomes["removed"],
        kept=kept,
    )


def _read_manifest(root: Path) -> dict[str, dict[str, str]]:
    """Return each owner's files with their digests. Without a readable manifest, no file is ours."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        return {
            owner: dict(digests) for owner, digests in json.loads((root / _MANIFEST).read_bytes()).items()
        }
    return {}


def _digest_at(root: Path, path: str) -> str | None:
    """Return the digest of the file at a path, or None if one can be made there.

    For anything else in the way, return a word that matches no digest.
    """
    file = root / path
    if file.is_symlink() or not file.resolve().is_relative_to(root):
        return "elsewhere"
    if any(parent.is_file() for parent in file.parents):
        return "blocked"
    try:
        return digest(file.read_bytes().decode())
    except FileNotFoundError:
        return None
    except (OSError, UnicodeDecodeError):
        return "unreadable"


def _replace(file: Path, text: str) -> None:
    """Replace a file without waiting for the disk, which would take most of a large export's time."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with durable.replacing(file) as draft:
        draft.write_bytes(text.encode())
