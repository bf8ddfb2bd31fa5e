"""What hooks say and keep on a developer's real conversations: python -m benchmarks.replay DATA

The conversations are played in order. Each prompt is judged by models that were fitted without its fold of
whole conversations, threshold included. `--write` fits them on all, and writes them into
search/fitted_weights.py.
"""

import json
import re
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import memex
from benchmarks import conversations, harness, speaking
from benchmarks.conversations import FOLDS, PROJECT, Conversations, Prompt, conversation_of
from benchmarks.speaking import Case
from memex.domain import times
from memex.domain.names import id_in
from memex.domain.records import compact_json
from memex.domain.setting_files import HOOK_KEYS
from memex.frontends.mcp import results
from memex.hooks import context_block, recall
from memex.hooks.recall import Models
from memex.search import fitted_weights
from memex.storage.conversations.recall import exchanges_of, within
from memex.text.tokens import count_tokens


class Given(NamedTuple):
    prompt: Prompt
    block: str
    origins: list[str | None]

    @property
    def is_on_target(self) -> bool:
        """Whether an item comes from a conversation that would help."""
        return not set(map(conversation_of, self.prompt.helps)).isdisjoint(map(conversation_of, self.origins))


def fold_of(case: Case) -> int:
    assert case.prompt
    return conversations.fold_of(case.prompt.id)


def without_fold(cases: Sequence[Case], fold: int) -> list[Case]:
    return [case for case in cases if fold_of(case) != fold]


def give(
    data: Conversations,
    kb: memex.KnowledgeBase,
    replay: Sequence[Case],
    fitted: Sequence[Models],
) -> list[Given]:
    """Answer each prompt with the models of its fold. As in a hook, nothing is given twice."""
    given, shown = [], dict[str, list[str]]()
    where, budget = within(PROJECT, "", 0, times.now()), HOOK_KEYS["inject_tokens"].default
    with kb._context.db.read() as tx:
        for case in replay:
            assert case.prompt
            seen = shown.setdefault(conversation_of(case.prompt.id), [])
            told = exchanges_of(tx, list(map(id_in, seen)))
            chosen = recall.choose(recall.judge(case.found, fitted[fold_of(case)]), recall.MAX_ITEMS, told)
            worded = recall.as_items(tx, where, chosen, case.weights)
            items = recall.without_repeats(worded, case.prompt.situation.prompt, seen)[: recall.MAX_ITEMS]
            items = context_block.fit_in_order(items, budget)
            seen += [item.uri for item in items]
            given.append(
                Given(case.prompt, context_block.render(items), [data.origin(item.at) for item in items])
            )
    return given


def score(given: Sequence[Given]) -> dict[str, float]:
    return {
        "Speaks": statistics.mean(bool(one.block) for one in given),
        "Precision": statistics.mean(one.is_on_target for one in given if one.block),
        "Coverage": statistics.mean(one.is_on_target for one in given if one.prompt.helps),
        "Speaks needlessly": statistics.mean(bool(one.block) for one in given if not one.prompt.helps),
        "Most items": max(len(one.origins) for one in given),
        "Characters a prompt": round(statistics.mean(len(one.block) for one in given)),
    }


def score_memory(data: Conversations, kb: memex.KnowledgeBase) -> dict[str, float]:
    tokens = []
    for row in data.questions:
        answer = results.search_result(
            kb.search(row["question"]), True, kb._context.settings.max_tokens, row["question"]
        )
        tokens.append(count_tokens(compact_json(answer)))
    durable = {row["id"] for row in data.durable}
    facts = kb.facts(history=True, limit=1000)
    kept = [data.origin(fact.valid_from) for fact in facts if fact.origin == "user-said"]
    return {
        "Tokens in a default MCP answer": round(statistics.mean(tokens)),
        "Kept statements that are lasting": statistics.mean(float(origin in durable) for origin in kept),
        "Lasting statements that are kept": len(durable.intersection(kept)) / len(durable),
    }


def write(models: Models) -> None:
    source = Path(fitted_weights.__file__)
    head, mark, text = source.read_text("utf-8").partition("SPEAKING = ")
    pairs = (pair for own in (*models.weights.values(), models.speaks_at) for pair in own.values())
    source.write_text(head + mark + re.sub(r'(?s)(?<=": )\(.*?\)', lambda _: str(next(pairs)), text), "utf-8")


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--write", action="store_true", help="fit on everything, and write the weights")
    parser.add_argument("--log", type=Path, help="write each prompt and what it was given to this file")
    options = parser.parse_args()
    data = Conversations(options.data / "replay")
    with harness.sets_of(options) as sets, tempfile.TemporaryDirectory() as scratch:
        kb = sets.empty_kb("replay")
        replay = speaking.of_replay(data, kb, Path(scratch), list(data.events))
        first_days = speaking.of_first_days(data, sets, Path(scratch))
        questions = speaking.of_questions(data, kb, sets)
        fitted = [
            speaking.fit(without_fold(replay, fold), without_fold(first_days, fold), questions)
            for fold in range(FOLDS)
        ]
        served, alone = (
            give(data, kb, [case for case in replay if case.with_vectors == vectors], fitted)
            for vectors in (True, False)
        )
        rows = [(name, figure, score(alone)[name]) for name, figure in score(served).items()]
        harness.print_table(("Measure", "With a server", "Without"), rows)
        harness.print_table(("Measure", "Result"), list(score_memory(data, kb).items()))
    if options.log:
        lines = (
            {"id": one.prompt.id, "prompt": one.prompt.situation.prompt, "given": one.block} for one in served
        )
        options.log.write_text("".join(json.dumps(line) + "\n" for line in lines), "utf-8")
    if options.write:
        write(speaking.fit(replay, first_days, questions))


if __name__ == "__main__":
    main()
