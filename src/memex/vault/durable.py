"""Writes that outlast a power cut."""

import os
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path


def write(file: Path, data: bytes, like: Path | None = None) -> None:
    """Durably, with the permissions, owner and extended attributes of the file that it will replace."""
    with file.open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    if like:
        status = like.stat()
        with suppress(OSError):  # Some file systems have no modes.
            shutil.copystat(like, file)
            os.utime(file)
            if sys.platform != "win32":
                os.chown(file, status.st_uid, status.st_gid)
                file.chmod(stat.S_IMODE(status.st_mode))


def flush(*folders: Path) -> None:
    """Make renames durable, where the system offers that."""
    for folder in set(folders):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
