"""Fits the weights that tell news from small talk: python -m training.news DATA

The news is what replaces a statement in the judge's examples, and the lines of `chatty_news.txt`, all
model-written. The small talk is every sentence of LoCoMo, but for its first conversation, which is kept back.
"""

import argparse
import json
import random
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.sets import read_lines
from memex.language import news
from memex.language.changes import statements_in

HERE = Path(__file__).parent
# The chatty lines are few, and without them a friendly tone would count against news.
CHATTY_COPIES, SHARE_WITH_SMALL_TALK = 10, 0.3
MIN_USES_IN_EACH_TALK, MIN_USES_OF_A_WORD, MIN_USES_OF_A_PAIR = 3, 12, 25
RIDGE, NEWTON_STEPS, MIN_WEIGHT = 3, 7, 0.05


def written_news() -> list[str]:
    groups = [group for file in sorted(HERE.glob("changes/**/*.jsonl")) for group in read_lines(file)]
    chatty = (HERE / "chatty_news.txt").read_text("utf-8").splitlines()
    return sorted({later for group in groups for later in group.get("replaces", ())}) + CHATTY_COPIES * chatty


def common_cues(told: Sequence[str], talks: Sequence[Sequence[str]]) -> list[str]:
    """Return the cues that news often has, and the words of every talk. That leaves out a talk's subjects."""
    in_news, *in_talks = (
        Counter(cue for text in texts for cue in news.cues(text)) for texts in (told, *talks)
    )
    return sorted(
        cue
        for cue in in_news | in_talks[0]
        if in_news[cue] >= (MIN_USES_OF_A_PAIR if " " in cue else MIN_USES_OF_A_WORD)
        or (" " not in cue and all(uses[cue] >= MIN_USES_IN_EACH_TALK for uses in in_talks))
    )


def fit(cues: Sequence[str], told: Sequence[str], small_talk: Sequence[str]) -> np.ndarray:
    columns = {cue: column for column, cue in enumerate(cues)}
    rows = np.zeros((len(told) + len(small_talk), len(cues)))
    for row, text in zip(rows, (*told, *small_talk), strict=True):
        row[[columns[cue] for cue in news.cues(text) if cue in columns]] = 1
    labels, weights = np.arange(len(rows)) < len(told), np.zeros(len(cues))
    for _ in range(NEWTON_STEPS):
        chances = 1 / (1 + np.exp(-rows @ weights))
        curvature = (rows.T * chances * (1 - chances)) @ rows + RIDGE * np.eye(len(cues))
        weights -= np.linalg.solve(curvature, rows.T @ (chances - labels) + RIDGE * weights)
    return weights


def share_passed(texts: Iterable[str]) -> float:
    return statistics.mean(any(map(news.may_be_news, statements_in(text))) for text in texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, chance = parser.parse_args().data, random.Random(1)
    kept_back, *talks = (
        [statement for row in read_lines(file) for statement in statements_in(row["text"])]
        for file in sorted(data.glob("locomo/*/records.jsonl"))
    )
    told, small_talk = written_news(), [sentence for talk in talks for sentence in talk]
    cues = common_cues(told, talks)
    told = [
        f"{text} {chance.choice(small_talk)}" if chance.random() < SHARE_WITH_SMALL_TALK else text
        for text in told
    ]
    weights = zip(cues, fit(cues, told, small_talk).round(2).tolist(), strict=True)
    kept = {cue: weight for cue, weight in weights if abs(weight) >= MIN_WEIGHT}
    news.WEIGHTS_FILE.write_text(json.dumps(kept, indent=0) + "\n", "utf-8")
    print(f"Sentences of the conversation kept back that pass: {share_passed(kept_back):.3f}")
    for name in ("memora", "memorycode"):
        changes = [row["later"] for row in read_lines(data / "changes" / f"{name}.jsonl") if row["changed"]]
        print(f"Changes in {name} that pass: {share_passed(changes):.3f}")


if __name__ == "__main__":
    main()
