"""Gathers examples of when a hook should speak, and fits the models of `SPEAKING` to them."""

import math
import random
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import memex
from benchmarks.conversations import PROJECT, Conversations, Prompt, conversation_of
from benchmarks.sets import Sets, read_lines
from memex.domain import times
from memex.hooks import recall
from memex.hooks.recall import MAX_PROMPT, Candidate, Models, Situation
from memex.runtime.conversations import prompt_meaning
from memex.search import fitted_weights
from memex.storage.conversations.recall import within
from memex.storage.database import Row
from memex.text.tokens import ends_of

# The share of prompts that nothing would help on which each model may speak, by itself and with a server.
NEEDLESS = {"states": (0.11, 0.09), "answers": (0.007, 0.007), "continues": (0.09, 0.076)}
# An exchange counts this much if only its conversation is one that helps.
SAME_CONVERSATION = 0.6
FIRST_DAYS = 6
_RIDGE, _NEWTON_STEPS, _SMALL = 10.0, 12, 10
# Model-written: a project's rule, a request that it should inform, and one that only shares a word.
_REMINDERS = Path(__file__).with_name("reminders.jsonl")
_PARAPHRASES = Path(__file__).parent.parent / "tests/search/paraphrases.jsonl"


class Case(NamedTuple):
    """One prompt's candidates, with how much each would help. A prompt of the replay has its `prompt`."""

    found: list[Candidate]
    labels: list[float]
    with_vectors: bool
    weights: dict[str, float]
    prompt: Prompt | None = None

    def is_judged_by(self, name: str) -> bool:
        return self.prompt is not None or any(name in candidate.models for candidate in self.found)


def cases(kb: memex.KnowledgeBase, situation: Situation, label: Callable[[Row], float]) -> Iterator[Case]:
    """Yield the case as a hook sees it alone, and as a server does."""
    where = within(PROJECT, "", 0, times.now())
    for meaning in (None, prompt_meaning(kb._context, situation.prompt)):
        with kb._context.db.read() as tx:
            found, query = recall.find_candidates(tx, where, situation, meaning)
        yield Case(found, [label(candidate.best) for candidate in found], bool(meaning), query.weights)


def of_replay(
    data: Conversations, kb: memex.KnowledgeBase, scratch: Path, names: Sequence[str]
) -> list[Case]:
    """Play these conversations into `kb`, and return the cases of each labelled prompt."""
    found = []
    for prompt in data.play(kb, scratch, names):

        def label(row: Row, helps: Sequence[str] = prompt.helps) -> float:
            origin = data.origin(row["at"])
            is_near = conversation_of(origin) in map(conversation_of, helps)
            return 1.0 if origin in helps else SAME_CONVERSATION * is_near

        found += [case._replace(prompt=prompt) for case in cases(kb, prompt.situation, label)]
    return found


def of_first_days(data: Conversations, sets: Sets, scratch: Path) -> list[Case]:
    """Play a few conversations at a time into an empty knowledge base, as for a new user."""
    names, found = sorted(set(map(conversation_of, data.helps))), list[Case]()
    for start in range(0, len(names), FIRST_DAYS):
        found += of_replay(data, sets.empty_kb(f"first-{start}"), scratch, names[start : start + FIRST_DAYS])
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
        return data.origin(row["at"]) if kb is replayed else (row["uri"] or "").partition("#")[0]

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
        # Every other one has words in all of its questions and memories, which say nothing of the subject.
        said, asking = ("We decided to use this: ", "What did we decide to use? ") if number % 2 else ("", "")
        records = [{"text": said + text, "uri": text, **as_turns} for _, text in own]
        # Some things are stored more than once.
        again = [(text, frame) for _, text in own[:4] for frame in ("As agreed: {}", "{} That still holds.")]
        records += [
            {"text": frame.format(text), "uri": f"{text}#{frame}", **as_turns} for text, frame in again
        ]
        kb = sets.kb(f"few-{number}", records)
        strays = [(question, []) for question, _ in chance.sample(rest, _SMALL)]
        asked = [
            (question.rstrip("?") if chance.random() < 0.3 else question, [text]) for question, text in own
        ]
        ask(kb, [(asking + question, relevant) for question, relevant in asked + strays], _SMALL)
    reminders = read_lines(_REMINDERS)
    for number, own in enumerate([reminders, *(reminders[start::6] for start in range(6)), reminders[::2]]):
        as_turns = {"kind": "message", "speaker": "user", "thread": "talk"} if number > 5 else {}
        records = [{"text": row["statement"], "uri": row["statement"], **as_turns} for row in own]
        asked = [(row["informs"], [row["statement"]]) for row in own]
        ask(sets.kb(f"rules-{number}", records), asked + [(row["near_miss"], []) for row in own], len(own))
    return found


def fit(replay: Sequence[Case], first_days: Sequence[Case], questions: Sequence[Case]) -> Models:
    """Fit the weights, and then the chances at which the models speak on their shares of `NEEDLESS`."""
    prompts = [*replay, *first_days]
    weights = {
        name: _both_ways(name, prompts if name == "continues" else [*prompts, *questions])
        for name in fitted_weights.SPEAKING
    }
    speaks_at = {}
    for name in weights:
        own = [case for case in (questions if name == "states" else replay) if case.is_judged_by(name)]
        alone, served = ([case for case in own if case.with_vectors == vectors] for vectors in (False, True))
        speaks_at[name] = _threshold(name, weights, alone), _threshold(name, weights, served)
    return Models(weights, speaks_at)


def _threshold(name: str, weights: Mapping[str, Mapping[str, tuple[float, float]]], own: list[Case]) -> float:
    """Find it by halving. What a prompt is given depends on what its conversation was told before."""
    only = Models(weights, {other: (1, 1) if other == name else (math.inf, math.inf) for other in weights})
    ranked = [[one for one in recall.judge(case.found, only) if one.needed == 1] for case in own]
    low, high = 0.0, 1.0
    while high - low > 0.002:
        middle, told, needless = (low + high) / 2, dict[str, set[str]](), []
        for case, candidates in zip(own, ranked, strict=True):
            for candidate in candidates:
                candidate.needed = middle
            known = told.setdefault(conversation_of(case.prompt.id), set()) if case.prompt else set()
            chosen = recall.choose(candidates, recall.MAX_ITEMS, known)
            known.update(candidate.id for candidate in chosen)
            if not (case.prompt.helps if case.prompt else any(case.labels)):
                needless.append(bool(chosen))
        low, high = (
            (middle, high)
            if statistics.mean(needless) > NEEDLESS[name][own[0].with_vectors]
            else (low, middle)
        )
    return round(high, 3)


def _both_ways(name: str, examples: Iterable[Case]) -> dict[str, tuple[float, float]]:
    """Fit a model without vectors and with them. Only `continues` gets credit for a near miss."""
    names = list(fitted_weights.SPEAKING[name])
    rows: dict[bool, list[list[float]]] = {False: [], True: []}
    for case in examples:
        for candidate, label in zip(case.found, case.labels, strict=True):
            if name in candidate.models and candidate.with_vectors == case.with_vectors:
                wanted = label if name == "continues" else float(label == 1)
                rows[case.with_vectors].append([*(candidate.signals[signal] for signal in names), wanted])
    alone, served = (_regress(np.array(own, float)) for own in rows.values())
    return dict(zip(names, zip(alone, served, strict=True), strict=True))


def _regress(table: np.ndarray) -> list[float]:
    """Fit a logistic regression to the last column, with a ridge on the others as scaled to one spread."""
    rows, labels = table[:, :-1], table[:, -1]
    ridge, weights = np.diag(_RIDGE * rows.var(axis=0) + 1e-6), np.zeros(rows.shape[1])
    for _ in range(_NEWTON_STEPS):
        chances = 1 / (1 + np.exp(-rows @ weights))
        curvature = (rows.T * (chances * (1 - chances))) @ rows + ridge
        weights -= np.linalg.solve(curvature, rows.T @ (chances - labels) + ridge @ weights)
    return list(weights.round(2).tolist())
