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
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# What it takes to load a program and to reach a host by its name over TLS.
_ETC_FILES = (
    "alternatives ca-certificates gai.conf host.conf hosts ld.so.cache localtime nsswitch.conf "
    "pki/ca-trust pki/tls/certs resolv.conf ssl/cert.pem ssl/certs ssl/openssl.cnf"
)
SEARCH_PATH = f"{_PROGRAMS}:/usr/local/bin:/usr/bin:/bin"


def obstacle() -> str | None:
    """Return why there can be no sandbox here, or None if there can."""
    if not sys.platform.startswith("linux"):
        return "it needs Linux"
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    try:
        trial = subprocess.run(
            [*_base_command(), "/bin/sh", "-c", ":"], capture_output=True, text=True, timeout=30
        )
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
    """Return the command that starts `program` in the sandbox.

    `readable` files are mounted too. `hidden` folders stay out even if they lie under a system folder.
    """
    arguments = _base_command()
    for folder in {path.resolve() for path in hidden}:
        if folder.is_dir() and any(Path(system) in folder.parents for system in _SYSTEM_FOLDERS):
            arguments += ["--tmpfs", str(folder)]
    mounts, start = _program_mounts(program.resolve())
    for outside, place in (*mounts.items(), *((path, path) for path in readable)):
        arguments += ["--ro-bind-try", outside, place]
    arguments += ["--bind", str(workspace), WORKSPACE]
    arguments += ["--bind" if writes else "--ro-bind", str(workspace / "wiki"), f"{WORKSPACE}/wiki"]
    arguments += ["--ro-bind", str(raw), f"{WORKSPACE}/wiki/{RAW}"]
    return [*arguments, "--remount-ro", "/", "--chdir", WORKSPACE, "--", start]


def _base_command() -> list[str]:
    """Return the command for a sandbox with just the system's files. It has the network, for the provider."""
    arguments = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--share-net", "--unshare-user"]
    arguments += ["--die-with-parent", "--cap-drop", "ALL"]
    for path in map(Path, _SYSTEM_FOLDERS):
        is_link = path.is_symlink()
        arguments += ["--symlink", str(path.readlink())] if is_link else ["--ro-bind-try", str(path)]
        arguments.append(str(path))
    for name in _ETC_FILES.split():
        arguments += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    return [*arguments, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]


def _npm_package(program: Path) -> Path | None:
    """Return the npm package that a program is part of, if any."""
    for folder in program.parents:
        scope = folder.parent
        if (scope.parent if scope.name.startswith("@") else scope).name == "node_modules":
            return folder
    return None


def _program_mounts(program: Path) -> tuple[dict[str, str], str]:
    """Return what to mount where for a program, and its path inside.

    No more of the user's home is mounted.
    """
    if not (package := _npm_package(program)):
        return {str(program): f"{_PROGRAMS}/{program.name}"}, f"{_PROGRAMS}/{program.name}"
    mounts = {str(package): f"{_PROGRAMS}/package"}
    if node := shutil.which("node"):
        mounts[str(Path(node).resolve())] = f"{_PROGRAMS}/node"
    return mounts, f"{_PROGRAMS}/package/{program.relative_to(package)}"
