"""Rename every note of a real vault and rename it back: python -m benchmarks.renames DATA

It works on a copy of DATA/obsidian-help. In between, every link must lead where it did. Afterwards, each word
that is not as it was is listed, and may differ only in the letter case of a link.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import memex
from memex.text.markdown import read_markup
from memex.vault.links import Resolver


def read_all(root: Path) -> dict[str, bytes]:
    return {
        file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()
    }


@cache
def targets_in(data: bytes) -> list[str]:
    return [link.target for link in read_markup(data.decode()).links]


def destinations(files: dict[str, bytes], called: dict[str, str]) -> dict[str, list[list[str]]]:
    """Where each link of each note leads, with paths as they are `called`."""
    resolver = Resolver(files)
    return {
        called.get(path, path): [
            [called.get(each, each) for each in resolver.resolve(target, path)] for target in targets_in(data)
        ]
        for path, data in files.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    os.environ["MEMEX_DISABLE_SEMANTIC"] = "1"
    with tempfile.TemporaryDirectory() as folder, memex.open(Path(folder, "db")) as mx:
        root, vaults = Path(folder, "vault"), mx.kb().vaults
        original = read_all(parser.parse_args().data / "obsidian-help")
        for path, data in original.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(data)
        expected, broken, seconds = destinations(original, {}), [], []
        for number, path in enumerate(sorted(original)):
            vaults.lint(root)
            start = time.perf_counter()
            new = vaults.rename(path, f"Moved (no. {number}) é", vault=root).new_path
            seconds.append(time.perf_counter() - start)
            broken += [path] * (destinations(read_all(root), {new: path}) != expected)
            vaults.rename(new, path.rpartition("/")[2], vault=root)
        restored = read_all(root)
    changed = [
        (path, was, now)
        for path, data in original.items()
        for was, now in zip(data.split(b" "), restored[path].split(b" "), strict=True)
        if was != now
    ]
    for path, was, now in changed:
        print(f"{path}: {was.decode()!r} became {now.decode()!r}")
    damaged = [path for path in restored if restored[path].lower() != original.get(path, b"").lower()]
    resolved = sum(bool(paths) for own in expected.values() for paths in own)
    print(
        f"{len(original)} notes with {resolved:,} resolved links, {statistics.median(seconds):.2f} s a rename"
    )
    print(f"renames that broke a link: {broken}; files that differ in more than case: {damaged}")
    print(f"words of links that changed case: {len(changed)}, in {len({each[0] for each in changed})} files")
    sys.exit(bool(broken or damaged or destinations(restored, {}) != expected))


if __name__ == "__main__":
    main()
