"""A bubblewrap sandbox that needs no root. It holds the system's programs and one staged wiki."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from memex.domain.errors import one_line
from memex.wiki.folder import RAW

WORKSPACE = "/workspace"

_PROGRAMS = "/run/memex/bin"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# What it takes to load a program and to reach a host by its name over TLS.
_OF_ETC = (
    "alternatives ca-certificates gai.conf host.conf hosts ld.so.cache localtime nsswitch.conf "
    "pki/ca-trust pki/tls/certs resolv.conf ssl/cert.pem ssl/certs ssl/openssl.cnf"
)
SEARCH_PATH = f"{_PROGRAMS}:/usr/local/bin:/usr/bin:/bin"


def obstacle() -> str | None:
    """Why there can be no sandbox here."""
    if not sys.platform.startswith("linux"):
        return "it needs Linux"
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    try:
        trial = subprocess.run([*_bare(), "/bin/sh", "-c", ":"], capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start: {one_line(error)}"
    return f"bubblewrap does not start: {trial.stderr.strip()[:200]}" if trial.returncode else None


def command(
    program: Path,
    workspace: Path,
    raw: Path,
    *,
    writes: bool,
    readable: Sequence[str],
    hidden: Sequence[Path],
) -> list[str]:
    """What starts `program` inside. `hidden` folders stay out even if they lie among the system's."""
    arguments = _bare()
    for folder in {each.resolve() for each in hidden}:
        if folder.is_dir() and any(Path(system) in folder.parents for system in _SYSTEM):
            arguments += ["--tmpfs", str(folder)]
    mounts, start = _brought_in(program.resolve())
    for outside, place in (*mounts.items(), *((each, each) for each in readable)):
        arguments += ["--ro-bind-try", outside, place]
    arguments += ["--bind", str(workspace), WORKSPACE]
    arguments += ["--bind" if writes else "--ro-bind", str(workspace / "wiki"), f"{WORKSPACE}/wiki"]
    arguments += ["--ro-bind", str(raw), f"{WORKSPACE}/wiki/{RAW}"]
    return [*arguments, "--remount-ro", "/", "--chdir", WORKSPACE, "--", start]


def _bare() -> list[str]:
    """The network stays, since the agent calls its provider."""
    arguments = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--share-net", "--unshare-user"]
    arguments += ["--die-with-parent", "--cap-drop", "ALL"]
    for path in map(Path, _SYSTEM):
        is_link = path.is_symlink()
        arguments += ["--symlink", str(path.readlink())] if is_link else ["--ro-bind-try", str(path)]
        arguments.append(str(path))
    for name in _OF_ETC.split():
        arguments += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    return [*arguments, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]


def _package(program: Path) -> Path | None:
    """The npm package that a program is part of."""
    for folder in program.parents:
        scope = folder.parent
        if (scope.parent if scope.name.startswith("@") else scope).name == "node_modules":
            return folder
    return None


def _brought_in(program: Path) -> tuple[dict[str, str], str]:
    """What to mount where, and the program's path inside. Nothing else of the user's home comes along."""
    if not (package := _package(program)):
        return {str(program): f"{_PROGRAMS}/{program.name}"}, f"{_PROGRAMS}/{program.name}"
    mounts = {str(package): f"{_PROGRAMS}/package"}
    if node := shutil.which("node"):
        mounts[str(Path(node).resolve())] = f"{_PROGRAMS}/node"
    return mounts, f"{_PROGRAMS}/package/{program.relative_to(package)}"
