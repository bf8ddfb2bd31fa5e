"""Gathers examples of when a hook should speak, and fits the two models of `SPEAKING` to them."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import memex
from benchmarks.conversations import PROJECT, Conversations, Prompt, conversation_of
from benchmarks.sets import Sets, read_lines
from memex.api.journal import meaning_of
from memex.domain import times
from memex.hooks import recall, signals
from memex.hooks.signals import Candidate
from memex.hooks.situation import MAX_PROMPT, Situation, ends_of
from memex.search import model
from memex.storage.database import Row
from memex.storage.recall import within

Models = dict[str, dict[str, float]]

# The share of prompts that nothing would help on which a hook may speak all the same.
NEEDLESS = 0.10
# An exchange counts this much if only its conversation is one that helps.
SAME_CONVERSATION = 0.6
_RIDGE, _NEWTON_STEPS, _SMALL = 10.0, 12, 10
_PARAPHRASES = Path(__file__).parent.parent / "tests/search/paraphrases.jsonl"


class Case(NamedTuple):
    """One prompt's candidates, with how much each would help. A prompt of the replay has its `prompt`."""

    found: list[Candidate]
    labels: list[float]
    with_vectors: bool
    weights: dict[str, float]
    prompt: Prompt | None = None


def cases(kb: memex.KnowledgeBase, situation: Situation, label: Callable[[Row], float]) -> Iterator[Case]:
    """Yield the case as a hook sees it alone, and as a server does."""
    where = within(PROJECT, "", 0, times.now())
    for meaning in (None, meaning_of(kb._context, situation.prompt)):
        with kb._context.db.read() as tx:
            found, query = signals.candidates(tx, where, situation, meaning)
        yield Case(found, [label(candidate.best) for candidate in found], bool(meaning), query.weights)


def of_replay(data: Conversations, kb: memex.KnowledgeBase, scratch: Path) -> list[Case]:
    """Play the conversations into `kb`, and return a case for each labelled prompt."""
    found = []
    for prompt in data.play(kb, scratch):

        def label(row: Row, helps: Sequence[str] = prompt.helps) -> float:
            origin = data.origin(row["at"])
            is_near = conversation_of(origin) in map(conversation_of, helps)
            return 1.0 if origin in helps else SAME_CONVERSATION * is_near

        found += [case._replace(prompt=prompt) for case in cases(kb, prompt.situation, label)]
    return found


def of_questions(data: Conversations, replayed: memex.KnowledgeBase, sets: Sets) -> list[Case]:
    """Return cases of direct questions, with and without an answer, for stored records of every sort.

    The work prompts among them come from conversations that no figure is taken on.
    """
    chance, found = random.Random(1), list[Case]()
    work = [row["prompt"] for row in data.exchanges if row["id"] not in data.helps]

    def ask(kb: memex.KnowledgeBase, questions: Iterable[tuple[str, Sequence[str]]], others: int) -> None:
        for text, relevant in [*questions, *((text, ()) for text in chance.sample(work, others))]:
            situation = Situation(ends_of(text, MAX_PROMPT))
            found.extend(cases(kb, situation, lambda row, wanted=relevant: float(name_of(kb, row) in wanted)))

    def name_of(kb: memex.KnowledgeBase, row: Row) -> str | None:
        return data.origin(row["at"]) if kb is replayed else row["uri"]

    ask(replayed, [(row["question"], row["relevant"] + row["stale"]) for row in data.questions], 0)
    rules = sets.kb("durable", [{"text": row["statement"], "uri": row["id"]} for row in data.durable])
    stated = {row["id"] for row in data.durable}
    answered = [row for row in data.questions if stated.intersection(row["relevant"])]
    ask(rules, [(row["question"], row["relevant"] + row["stale"]) for row in answered], 0)
    ask(rules, [(row["prompt"], [row["id"]]) for row in chance.sample(data.exchanges[: len(work)], 150)], 0)
    passages = chance.sample(sets.questions("xquad/en"), 150)
    ask(sets.kb("xquad/en"), [(question.text, question.relevant) for question in passages], 40)
    rows = read_lines(_PARAPHRASES)
    pairs = [(row["question"], row["memory"]) for row in rows if row["memory"]]
    texts = {record["uri"]: record["text"] for record in sets.records("updates")}
    pairs += [
        (question.text, texts[question.relevant[0]])
        for question in chance.sample(sets.questions("updates"), 110)
    ]
    chance.shuffle(pairs)
    for number, start in enumerate(range(0, len(pairs), _SMALL)):
        own, rest = pairs[start : start + _SMALL], pairs[:start] + pairs[start + _SMALL :]
        as_turns = {"kind": "message", "speaker": "user", "thread": "talk"} if number % 3 == 0 else {}
        kb = sets.kb(f"few-{number}", [{"text": text, "uri": text, **as_turns} for _, text in own])
        strays = [(question, []) for question, _ in chance.sample(rest, _SMALL)]
        asked = [
            (question.rstrip("?") if chance.random() < 0.3 else question, [text]) for question, text in own
        ]
        ask(kb, asked + strays, _SMALL)
    return found


def fit(replay: Sequence[Case], questions: Sequence[Case]) -> tuple[Models, float]:
    """Return the models, and the chance at which they speak on `NEEDLESS` of prompts that need nothing."""
    models = {
        "answers": _regress("answers", [*questions, *replay], lambda _: True),
        "continues": _regress("continues", replay, lambda candidate: candidate.is_exchange),
    }
    needless = [case for case in replay if case.prompt and not case.prompt.helps]
    best = [
        max((candidate.chance for candidate in recall.judge(case.found, models)), default=0)
        for case in needless
    ]
    return models, round(float(np.quantile(best, 1 - NEEDLESS)), 3)


def _regress(name: str, examples: Iterable[Case], counts: Callable[[Candidate], bool]) -> dict[str, float]:
    """Fit a logistic regression, with a ridge on the signals as scaled to one spread."""
    names = list(model.SPEAKING[name])
    pairs = [
        pair for case in examples for pair in zip(case.found, case.labels, strict=True) if counts(pair[0])
    ]
    rows = np.array([[candidate.signals[signal] for signal in names] for candidate, _ in pairs], float)
    labels = np.array([label for _, label in pairs])
    ridge, weights = np.diag(_RIDGE * rows.var(axis=0) + 1e-6), np.zeros(len(names))
    for _ in range(_NEWTON_STEPS):
        chances = 1 / (1 + np.exp(-rows @ weights))
        curvature = (rows.T * (chances * (1 - chances))) @ rows + ridge
        weights -= np.linalg.solve(curvature, rows.T @ (chances - labels) + ridge @ weights)
    return dict(zip(names, weights.round(2).tolist(), strict=True))
