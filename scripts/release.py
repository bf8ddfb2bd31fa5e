"""Bump the version, check, build and tag. Nothing is pushed or published.

python -m scripts.release VERSION CHECK...

VERSION is X.Y.Z, X.Y.ZrcN, major, minor or patch. Each CHECK is a target of the Makefile.
"""

import re
import subprocess
import sys
from pathlib import Path

from packaging.version import Version

VERSION_FILE = Path("src/memex/domain/version.py")

_NUMBER = r"(?:0|[1-9][0-9]*)"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:rc{_NUMBER})?")
_PARTS = ("major", "minor", "patch")


class RefusedError(Exception):
    pass


def release(wanted: str, checks: list[str]) -> str:
    """Returns the tag. If a check or the build fails, the branch is left as it was."""
    text = VERSION_FILE.read_text("utf-8")
    current = text.split('"')[1]
    version = next_version(Version(current), wanted)
    if changed := _git("status", "--porcelain"):
        raise RefusedError(f"commit or remove these changes first:\n{changed}")
    if _git("tag", "--list", tag := f"v{version}"):
        raise RefusedError(f"{tag} has been released already; choose a later version")
    start = _git("rev-parse", "HEAD")
    try:
        if version != current:
            VERSION_FILE.write_text(text.replace(current, version), "utf-8")
            _git("commit", "--message", f"Release {version}", "--", str(VERSION_FILE))
        for target in (*checks, "dist"):
            if subprocess.run(["make", target]).returncode:
                raise RefusedError(f"make {target} failed, so nothing was released")
        if changed := _git("status", "--porcelain"):
            raise RefusedError(f"these changed during the checks, so nothing was released:\n{changed}")
        _git("tag", "--annotate", "--message", f"Memex {version}", tag)
    except BaseException:
        _git("reset", "--soft", start)
        _git("checkout", start, "--", str(VERSION_FILE))
        raise
    return tag


def next_version(current: Version, wanted: str) -> str:
    """The current version itself may be released, as long as it has no tag."""
    if wanted in _PARTS:
        place = _PARTS.index(wanted)
        return ".".join(map(str, (*current.release[:place], current.release[place] + 1, 0, 0)[:3]))
    if not _VERSION.fullmatch(wanted):
        raise RefusedError(f"give VERSION=X.Y.Z, X.Y.ZrcN, major, minor or patch; it is now {current}")
    if Version(wanted) < current:
        raise RefusedError(f"{wanted} is older than the current version, {current}")
    return wanted


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RefusedError(f"git {arguments[0]} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout.rstrip()


if __name__ == "__main__":
    try:
        tagged = release(sys.argv[1], sys.argv[2:])
    except RefusedError as refusal:
        sys.exit(f"release: {refusal}")
    print(f"Tagged {tagged} and built dist/. To share it, push the branch and the tag, and upload dist/.")
