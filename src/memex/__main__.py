"""The `memex` command."""

import atexit
import gc
import os
import sys


def main() -> None:
    arguments = sys.argv[1:]
    # A hook has no time for the CLI's framework, whose usage errors would also block the agent.
    if arguments[:1] == ["hook"] and not {"-h", "--help"} & set(arguments):
        gc.disable()  # Imports set it off again and again, and the process is over in a moment.
        from memex.frontends.hooks.main import run as run_hook

        run_hook(arguments[1:])
    gc.set_threshold(50_000)  # At the usual 700, collecting takes a sixth of the time that imports do.
    atexit.register(gc.freeze)  # What is left need not be searched for cycles.
    if arguments[:1] == ["search"]:
        _search_briskly(arguments)
    from memex.frontends.cli.app import run

    run(arguments)


def _search_briskly(arguments: list[str]) -> None:
    """Run a search without what only pays in a longer process, which would add a tenth to its time."""
    gc.set_threshold(500_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    has_succeeded = False
    # This runs after the later ones, and all output is flushed by then. It spares freeing each object.
    atexit.register(lambda: os._exit(0) if has_succeeded else None)
    from memex.frontends.cli.app import run

    try:
        run(arguments)
    except SystemExit as ended:
        has_succeeded = ended.code == 0
        raise


if __name__ == "__main__":
    main()
