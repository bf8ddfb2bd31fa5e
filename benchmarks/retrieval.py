"""Retrieval quality on public sets: python -m benchmarks.retrieval DATA

Searches go through the public API, with the relevance floor and cut-offs on. Each fold of conversations is
asked with weights that were fitted on the others.
"""

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

from benchmarks import chart, fit, floor, harness, peers
from benchmarks.chains import ask_chains
from benchmarks.conversations import FOLDS
from benchmarks.folds import parts
from benchmarks.sets import Answers, Sets, answered_in, ask, mean, ndcg_at, nothing, recall_at
from memex.language import changes
from memex.search import fitted_weights
from memex.search.signals import supersession
from memex.search.signals.hops import Hops

Figures = dict[str, float]

_BEFORE_THE_UPDATES = "2024-03-15"
# LoCoMo's name for the questions whose answer is spread over several sessions.
_SCATTERED = "multi-hop"
# The signals that each row of the ablation takes out, and the sets on which they have a say.
_ABLATIONS = {
    "neighbouring turns": (("words_nearby", "meaning_nearby", "answers"), ("locomo",)),
    "the thread's best turn": (("thread",), ("locomo",)),
    "the speaker": (("speaker",), ("locomo",)),
    "the form of a turn": (("asks", "opens_thread", "length", "names"), ("locomo",)),
    "who spoke in a chat": (("role", "user"), ("beam",)),
    "standing instructions": (("rule",), ("beam",)),
    "the length and age of a turn in a chat": (("long", "goes_on", "age"), ("beam",)),
    "dates": (tuple(fitted_weights.WEIGHTS["dates"]), ("locomo",)),
    "titles in the query": (("title",), ("multihop",)),
    "hops by title": (("linked",), ("multihop",)),
    "hops by shared name": (("bridged",), ("multihop", "chains", "scifact")),
    "verdicts": (("later",), ("updates",)),
}
# A weight of 0 would not do for these: one has none, and the other would still crowd out links by name.
_STEPS = {"later": (supersession, "prefer_current"), "linked": (Hops, "_by_title")}
_FLOORS = {
    "LoCoMo recall@5": 0.73,
    "LoCoMo recall@10": 0.80,
    "HotpotQA recall@5": 0.95,
    "Updates: the replacement is first": 0.95,
    "Updates: as of March, the original is": 0.95,
    "Off-topic questions that find nothing": 0.95,
}
_QUICK = ("locomo", "hotpotqa", "updates", "off_topic")
SETS = ("locomo", "beam", "replay", "scifact", "multihop", "chains", "updates", "off_topic", "small")


class Bench:
    def __init__(self, sets: Sets, fitted_on: Sequence[str] = fit.SOURCES) -> None:
        """With nothing to be `fitted_on`, the shipped weights are used, which saw every fold."""
        self._sets, self._off = sets, fit.Weights()
        shipped = [fit.Weights()] * FOLDS
        self._held_out = cache(
            lambda profile: fit.held_out(sets, profile, fitted_on) if fitted_on else shipped
        )

    def measure(self, names: tuple[str, ...], profile: str, without: tuple[str, ...] = ()) -> Figures:
        self._off = dict.fromkeys(without, 0.0)
        with fit.weights_in_use(self._off), ExitStack() as stack:
            for name in _STEPS.keys() & without:
                stack.enter_context(patch.object(*_STEPS[name], return_value=()))
            return {key: value for name in names for key, value in getattr(self, name)(profile).items()}

    def locomo(self, profile: str) -> Figures:
        answers = self._ask_by_folds("locomo", profile)
        scattered = [answer for answer in answers if answer[0].kind == _SCATTERED]
        return {f"LoCoMo recall@{k}": mean(recall_at(k), answers) for k in (5, 10)} | {
            "LoCoMo, scattered answers, recall@10": mean(recall_at(10), scattered)
        }

    def beam(self, profile: str) -> Figures:
        return {"BEAM recall@10": mean(recall_at(10), self._ask_by_folds("beam", profile))}

    def replay(self, profile: str) -> Figures:
        return {"Replay: answered in the top 5": mean(answered_in(5), self._ask_by_folds("replay", profile))}

    def scifact(self, profile: str) -> Figures:
        return {"SciFact nDCG@10": mean(ndcg_at(10), self._ask("scifact", profile))}

    def multihop(self, profile: str) -> Figures:
        return {"2Wiki recall@5": mean(recall_at(5), self._ask("2wiki", profile)), **self.hotpotqa(profile)}

    def hotpotqa(self, profile: str) -> Figures:
        return {"HotpotQA recall@5": mean(recall_at(5), self._ask("hotpotqa", profile))}

    def chains(self, profile: str) -> Figures:
        return {
            f"Chains of {hops} hops, recall@10": mean(recall_at(10), ask_chains(self._sets, hops, profile))
            for hops in (3, 4)
        }

    def updates(self, profile: str) -> Figures:
        then = [replace(each, relevant=each.outdated) for each in self._sets.questions("updates")]
        earlier = ask(self._sets.kb("updates"), then, profile=profile, as_of=_BEFORE_THE_UPDATES)
        return {
            "Updates: the replacement is first": mean(recall_at(1), self._ask("updates", profile)),
            "Updates: as of March, the original is": mean(recall_at(1), earlier),
        }

    def off_topic(self, profile: str) -> Figures:
        answers = floor.off_topic(self._sets, self._sets.conversations, profile)
        return {"Off-topic questions that find nothing": mean(nothing, answers)}

    def small(self, profile: str) -> Figures:
        paraphrased, strayed = floor.in_small_kbs(self._sets, profile)
        return {
            "Ten memories: a paraphrase is in the top 3": mean(recall_at(3), paraphrased),
            "Ten memories: unrelated questions that find nothing": mean(nothing, strayed),
        }

    def _ask_by_folds(self, source: str, profile: str) -> Answers:
        answers: Answers = []
        for part in parts(self._sets, source):
            weights = self._held_out("default")[part.fold] | self._held_out(profile)[part.fold]
            with fit.weights_in_use(weights | self._off):
                answers += part.ask(profile)
        return answers

    def _ask(self, name: str, profile: str) -> Answers:
        return ask(self._sets.kb(name), self._sets.questions(name), profile=profile)


def _import_for_floors(sets: Sets) -> None:
    """Spare the judge, which costs most: it gets a third of the updates, and one conversation."""
    sets.sample("updates", 3)
    with patch.object(changes, "compare_all", lambda _, pairs, *_odds: [None] * len(pairs)):
        for name in sets.conversations[1:]:
            sets.kb(name)


def _check(figures: Mapping[str, float]) -> None:
    harness.print_table(
        ("Measure", "Result", "Floor"), [(name, figures[name], least) for name, least in _FLOORS.items()]
    )
    if low := [name for name, least in _FLOORS.items() if figures[name] < least]:
        sys.exit(f"Under the floor: {', '.join(low)}")


def _ablate(bench: Bench, default: Figures) -> None:
    rows = [
        (signal, name, default[name], figure)
        for signal, (without, sets) in _ABLATIONS.items()
        for name, figure in bench.measure(sets, "default", without).items()
        if name not in ("LoCoMo recall@5", "Updates: as of March, the original is")
        and "scattered" not in name
    ]
    harness.print_table(("Signal", "Measure", "With it", "Without"), rows)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--check", action="store_true", help="only hold a quick subset to its floors")
    parser.add_argument(
        "--peers", nargs="*", choices=peers.PEERS, default=[], help="also run these on LoCoMo"
    )
    parser.add_argument("--chart", type=Path, help="draw LoCoMo's recall@10 in this SVG file")
    options = parser.parse_args()
    with harness.sets_of(options) as sets:
        if options.check:
            _import_for_floors(sets)
            return _check(Bench(sets, ["locomo"]).measure(_QUICK, "default"))
        bench = Bench(sets)
        default, precise = (bench.measure(SETS, profile) for profile in ("default", "precise"))
        harness.print_table(
            ("Measure", "Default", "Precise"), [(name, default[name], precise[name]) for name in default]
        )
        _ablate(bench, default)
        recalls = {"Memex, precise": precise, "Memex": default}
        for peer in options.peers:
            answers = peers.ask(peer, sets, options.cache)
            recalls[peer] = {f"LoCoMo recall@{k}": mean(recall_at(k), answers) for k in (5, 10)}
        rows = [(name, each["LoCoMo recall@5"], each["LoCoMo recall@10"]) for name, each in recalls.items()]
        if options.peers:
            harness.print_table(("LoCoMo", "Recall@5", "Recall@10"), rows)
        if options.chart:
            chart.draw_shares(options.chart, "LoCoMo recall@10", {name: at_ten for name, _, at_ten in rows})
    return None


if __name__ == "__main__":
    main()
