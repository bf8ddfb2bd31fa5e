"""Fits the ranker, and writes the weights into search/fitted_weights.py: python -m benchmarks.fit DATA

The signals for messages and dates are fitted to LoCoMo, BEAM and the replay by softmax regression, once for
each profile. The others change which passages are looked at, so they are chosen by trying values in turn.
No test claim of SciFact is used.
"""

import re
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks import harness
from benchmarks.chains import ask_chains
from benchmarks.conversations import FOLDS
from benchmarks.folds import Part, parts
from benchmarks.sets import Sets, ask, mean, ndcg_at, recall_at
from memex.domain.settings import Profile
from memex.search import fitted_weights, ranking
from memex.search.ranking import Candidate, Fusion

Weights = dict[str, float]

# It marks the names of the weights in `REREAD_TURNS`.
_REREAD = "reread turns: "
_REGRESSED = {
    "default": [*fitted_weights.WEIGHTS["conversation"], *fitted_weights.WEIGHTS["dates"]],
    "precise": [_REREAD + name for group in fitted_weights.REREAD_TURNS.values() for name in group],
}
SOURCES = ("locomo", "beam", "replay")
_RIDGE = 3e-4
_NEWTON_STEPS = 12
# A link closes at most the whole gap, so its weight stops at 1.
_TRIED = {"title": (0.3, 0.5, 0.7), "linked": (0.8, 0.9, 1.0), "bridged": (0.8, 0.9, 1.0)}
_TRIED_FOR_REREAD = (0.03, 0.06, 0.12, 0.24)


class Example(NamedTuple):
    """One question, with a row for each judged turn: the channels' score, and then the signals."""

    signals: np.ndarray
    relevant: np.ndarray


@contextmanager
def weights_in_use(weights: Mapping[str, float]) -> Iterator[None]:
    with ExitStack() as stack:
        for prefix, table in (("", fitted_weights.WEIGHTS), (_REREAD, fitted_weights.REREAD_TURNS)):
            for group in table.values():
                given = {name: weights[prefix + name] for name in group if prefix + name in weights}
                stack.enter_context(patch.dict(group, given))
        yield


def examples(part: Part, profile: str) -> list[Example]:
    fusion, pools = Fusion(Profile(), ("keyword", "semantic")), []

    def keep(candidates: Sequence[Candidate], request: Any, select: Any = ranking.select) -> Any:
        pools.append([each for each in candidates if "length" in each.signals])
        return select(candidates, request)

    with patch.object(ranking, "select", keep):
        part.ask(profile)
    names = [name.removeprefix(_REREAD) for name in _REGRESSED[profile]]
    return [
        Example(
            np.array([[fusion.of_channels(turn), *(turn.signals.get(n, 0) for n in names)] for turn in pool]),
            relevant / relevant.sum(),
        )
        for question, pool in zip(part.questions, pools, strict=True)
        for labels in [[part.name_of(turn.entry.uri, turn.entry.at) for turn in pool]]
        if (relevant := np.array([label in question.relevant for label in labels])).any()
    ]


def regress(some: Sequence[Example], profile: str) -> Weights:
    return dict(zip(_REGRESSED[profile], _softmax_regression(some)[1:].tolist(), strict=True))


def held_out(sets: Sets, profile: str, sources: Sequence[str] = SOURCES) -> list[Weights]:
    """Return, for each fold, the profile's own weights as the other folds give them."""
    known = [(part.fold, examples(part, profile)) for source in sources for part in parts(sets, source)]
    return [
        regress([example for other, own in known if other != fold for example in own], profile)
        for fold in range(FOLDS)
    ]


def _softmax_regression(some: Sequence[Example]) -> np.ndarray:
    """Weights that give the relevant rows most of the probability, scaled so that the first is 1."""
    weights = np.zeros(some[0].signals.shape[1])
    for _ in range(_NEWTON_STEPS):
        gradient, curvature = _RIDGE * len(some) * weights, _RIDGE * len(some) * np.eye(len(weights))
        for rows, relevant in some:
            scores = rows @ weights
            chances = np.exp(scores - scores.max())
            chances /= chances.sum()
            expected = chances @ rows
            gradient += expected - relevant @ rows
            curvature += (rows.T * chances) @ rows - np.outer(expected, expected)
        step = np.linalg.solve(curvature, gradient)
        weights -= step / max(1, abs(step).max() / 3)  # A full first step overshoots.
    return weights / weights[0]


def _on_documents(sets: Sets, profile: str) -> float:
    claims = sets.questions("scifact", "questions-tuning.jsonl")[::5]
    return statistics.mean(
        [
            mean(ndcg_at(10), ask(sets.kb("scifact"), claims, profile=profile)),
            mean(recall_at(5), ask_chains(sets, 3, profile)[::2]),
            *(
                mean(recall_at(5), ask(sets.kb(name), sets.questions(name), profile=profile))
                for name in ("2wiki", "hotpotqa")
            ),
        ]
    )


def _best_value(name: str, values: Sequence[float], others: Weights, quality: Callable[[], float]) -> float:
    def tried(value: float) -> float:
        with weights_in_use(others | {name: value}):
            print(f"{name} {value}: {(figure := quality()):.4f}", flush=True)
        return round(figure, 4)

    return max(reversed(values), key=tried)  # Of equally good values, the largest.


def _with_weights(source: str, weights: Weights) -> str:
    """Return the text of fitted_weights.py with these weights in it."""
    for name, weight in weights.items():
        start = source.index("REREAD_TURNS = " if name.startswith(_REREAD) else "WEIGHTS = ")
        entry = rf'("{name.removeprefix(_REREAD)}": )-?[\d.]+'
        source = source[:start] + re.sub(entry, rf"\g<1>{round(weight, 2)}", source[start:], count=1)
    return source


def main() -> None:
    weights = Weights()
    with harness.sets_of(harness.parser(__doc__).parse_args()) as sets:
        every_part = [part for source in SOURCES for part in parts(sets, source)]
        for profile in _REGRESSED:  # The default's weights choose the turns that `precise` reads.
            with weights_in_use(weights):
                known = [example for part in every_part for example in examples(part, profile)]
            weights |= regress(known, profile)
        for name, values in _TRIED.items():
            weights[name] = _best_value(name, values, weights, lambda: _on_documents(sets, "default"))
        weights["reread"] = _best_value(
            "reread", _TRIED_FOR_REREAD, weights, lambda: _on_documents(sets, "precise")
        )
    source = Path(fitted_weights.__file__)
    source.write_text(text := _with_weights(source.read_text("utf-8"), weights), "utf-8")
    print(text)


if __name__ == "__main__":
    main()
