"""What the signals add to the time of a search: python -m benchmarks.search_cost DATA

The default profile and a plain fusion of words and meaning take each LoCoMo question in turn.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import memex
from benchmarks import harness
from benchmarks.sets import Sets

_PLAIN = "[profiles.plain]\n" + "".join(
    f"{name} = 0\n" for name in ("exact", "facts", "graph", "conversation", "dates", "hops", "later")
)


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["MEMEX_HOME"] = home
        Path(home, "config.toml").write_text(_PLAIN)
        with memex.open(home) as mx:
            sets = Sets(mx, options.data, options.model)
            conversation = sets.conversations[-1]
            kb, seconds = sets.kb(conversation), dict[str, list[float]](default=[], plain=[])
            for number, question in enumerate(sets.questions(conversation) * 2):
                for profile in sorted(seconds, reverse=bool(number % 2)):
                    start = time.perf_counter()
                    kb.search(question.text, profile=profile)
                    seconds[profile].append(time.perf_counter() - start)
    default, plain = map(statistics.median, seconds.values())
    print(
        f"Median: default {default * 1000:.1f} ms, plain {plain * 1000:.1f} ms, ratio {default / plain:.2f}"
    )


if __name__ == "__main__":
    main()
