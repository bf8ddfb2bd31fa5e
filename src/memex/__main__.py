"""The `memex` command."""

import atexit
import gc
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
    from memex.frontends.cli.app import run

    run(arguments)


if __name__ == "__main__":
    main()
