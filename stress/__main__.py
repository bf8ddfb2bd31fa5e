"""Run the stress scenarios and print their figures. It exits 1 if any broke a promise."""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial

from stress import damage, disk, growth, kills, soak
from stress.trial import FailedError, Figures


def scenarios(short: bool, seed: int) -> dict[str, Callable[[], Figures]]:
    return {
        "kills": partial(kills.run, *((16, 8) if short else (2000, 64)), seed),
        "full-disk": partial(disk.full, [0] if short else [0, 0, 100, 400, 1500]),
        "read-only": partial(disk.read_only, every_way=not short),
        "damaged-vectors": damage.vectors,
        "damaged-model": damage.model,
        "patterns": growth.patterns,
        "sizes": growth.sizes,
        "soak": partial(soak.run, 3 if short else 1800),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m stress", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(scenarios(False, 0))}; by default all")
    parser.add_argument("--short", action="store_true", help="only a little of the kills, disks and soak")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    known = scenarios(options.short, options.seed)
    for name in set(options.names) - known.keys():
        parser.error(f"there is no scenario {name!r}")
    failed = []
    for name in (name for name in known if name in (options.names or known)):  # `kills` must be first.
        began = time.monotonic()
        try:
            figures = known[name]()
        except FailedError as error:
            figures = {"FAILED": error}
            failed.append(name)
        print(f"{name} ({time.monotonic() - began:.0f} s)")
        print(*(f"  {label}: {value}" for label, value in figures.items()), sep="\n", flush=True)
    if failed:
        sys.exit(f"FAILED: {', '.join(failed)}")


if __name__ == "__main__":
    main()
