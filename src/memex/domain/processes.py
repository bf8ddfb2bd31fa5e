"""Starting Memex in a process that outlives this one. Hooks load this module, so its imports wait."""

import os
import sys


def start_detached(*arguments: str, db: str) -> None:
    """Run Python with these arguments in the background, with `db` as the place of the data."""
    import subprocess
    import threading

    process = subprocess.Popen(
        # -P keeps a folder named memex in the working directory from being imported.
        [sys.executable, "-P", *arguments],
        env=os.environ | {"MEMEX_DB": db, "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
    )
    threading.Thread(target=process.wait, daemon=True).start()  # Or a server would collect zombies.
