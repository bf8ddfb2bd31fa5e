"""Trains the adapter of the judge of changes: python -m training.judge

Each file in `changes/` is one source of model-written, model-labelled examples, and each line is one group:

    earlier     a statement
    replaces    later statements that each end it
    restates    later statements that say the same
    holds       later statements that look like a change, and are none
    leaves      later statements that do not end it, and may or may not restate it
    untouched   other earlier statements, which all of `replaces` leave true
    foreign     later statements, where they and `earlier` are not in English

A second round adds `changes/second_round`, which was written against the kinds of mistake that the first
made, and the pairs of unrelated statements that the model then takes for changes. One group in twenty is
kept back, to calibrate the confidence and to report on.
"""

import argparse
import json
import math
import random
import re
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from memex.domain.records import no_progress
from memex.models import catalog
from memex.models.cache import Download
from memex.models.onnx.runtime import pair_tokenizer

EXAMPLES = Path(__file__).with_name("changes")
RANK, BATCH_PAIRS, SEED = 16, 24, 1
STRANGERS_TRIED, MIN_CHANCE_TO_MISLEAD = 7000, 0.1
KEPT_BACK, SECOND_ROUND_SHARE = 20, 0.7
# The classes that each label allows: the base model's contradiction, entailment and neutral, and a new one.
LABELS = {
    "replaces": (1, 0, 0, 0),
    "restates": (0, 1, 0, 0),
    "holds": (0, 0, 1, 0),
    "leaves": (0, 1, 1, 0),
    "foreign": (0, 0, 0, 1),
}
CLASSIFIER = ("classifier.weight", "classifier.bias")

Group = dict
Tokenize = Callable[[str, str], list[int]]


class Pair(NamedTuple):
    earlier: str
    later: str
    label: str


class Adapted(torch.nn.Module):
    """DeBERTa with frozen weights, a low-rank update of each linear layer, and a classifier that learns."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.config = json.loads((folder / "config.json").read_bytes())
        stored = load_file(folder / "model.safetensors")
        self.frozen = {name.removeprefix("deberta."): tensor for name, tensor in stored.items()}
        self.learned = {
            name: torch.cat([self.frozen[name], 0 * self.frozen[name][:1]]).requires_grad_()
            for name in CLASSIFIER
        }
        for name, weight in self.frozen.items():
            if name.endswith(("_proj.weight", "dense.weight")):
                layer, (outputs, inputs) = name.removesuffix(".weight"), weight.shape
                self.learned[f"{layer}.down"] = (torch.randn(RANK, inputs) / inputs**0.5).requires_grad_()
                self.learned[f"{layer}.up"] = torch.zeros(outputs, RANK, requires_grad=True)

    def forward(self, batch: Sequence[list[int]]) -> Tensor:
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(tokens) for tokens in batch], batch_first=True)
        length, middle = ids.shape[1], self.config["position_buckets"]
        padding = torch.where(ids == 0, -1e9, 0.0)[:, None, None, :]
        distances = self.frozen["encoder.rel_embeddings.weight"][middle - length + 1 : middle + length]
        distances = self.norm(distances, "encoder.LayerNorm")
        hidden = self.norm(self.frozen["embeddings.word_embeddings.weight"][ids], "embeddings.LayerNorm")
        for number in range(layers := self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            asking = hidden[:, :1] if number == layers - 1 else hidden  # Only the first token is classified.
            attended = self.attend(asking, hidden, distances, padding, f"{layer}.attention.self")
            hidden = self.add_and_norm(asking, attended, f"{layer}.attention.output")
            widened = functional.gelu(self.linear(hidden, f"{layer}.intermediate.dense"))
            hidden = self.add_and_norm(hidden, widened, f"{layer}.output")
        pooled = functional.gelu(self.linear(hidden[:, 0], "pooler.dense"))
        return functional.linear(pooled, *map(self.learned.get, CLASSIFIER))

    def attend(self, asking: Tensor, heard: Tensor, distances: Tensor, padding: Tensor, layer: str) -> Tensor:
        def by_head(value: Tensor, part: str) -> Tensor:
            projected = self.linear(value, f"{layer}.{part}_proj")
            return projected.unflatten(-1, (self.config["num_attention_heads"], -1)).transpose(-2, -3)

        query, key, value = by_head(asking, "query"), by_head(heard, "key"), by_head(heard, "value")
        rows, length = asking.shape[1], heard.shape[1]
        apart = torch.arange(rows)[:, None] - torch.arange(length) + length - 1
        apart = apart.expand(*query.shape[:2], -1, -1)
        scores = query @ key.mT + (query @ by_head(distances, "key").mT).gather(-1, apart)
        scores = scores + (by_head(distances, "query") @ key.mT).gather(-2, apart)
        weights = (scores / math.sqrt(3 * query.shape[-1]) + padding).softmax(-1)
        return (weights @ value).transpose(1, 2).flatten(2)

    def linear(self, value: Tensor, layer: str) -> Tensor:
        rows = value.reshape(-1, value.shape[-1])
        plain = functional.linear(rows, self.frozen[f"{layer}.weight"], self.frozen[f"{layer}.bias"])
        narrow = functional.linear(rows, self.learned[f"{layer}.down"])
        return plain.addmm_(narrow, self.learned[f"{layer}.up"].T).unflatten(0, value.shape[:-1])

    def norm(self, value: Tensor, layer: str) -> Tensor:
        scale, shift = self.frozen[f"{layer}.weight"], self.frozen[f"{layer}.bias"]
        return functional.layer_norm(value, scale.shape, scale, shift, self.config["layer_norm_eps"])

    def add_and_norm(self, residual: Tensor, value: Tensor, block: str) -> Tensor:
        return self.norm(residual + self.linear(value, f"{block}.dense"), f"{block}.LayerNorm")


def written_pairs(group: Group) -> Iterator[Pair]:
    for label in LABELS:
        yield from (Pair(group["earlier"], later, label) for later in group.get(label, ()))


def varied_pairs(group: Group, english: Sequence[Group], chance: random.Random) -> Iterator[Pair]:
    """Yield a group's pairs and some that follow from them, worded a little differently each time."""

    def stranger() -> str:
        return chance.choice(list(written_pairs(chance.choice(english)))).later

    earlier, changes, pairs = group["earlier"], group.get("replaces"), list(written_pairs(group))
    if "foreign" in group:
        yield from pairs
        yield Pair(*chance.sample([earlier, stranger()], 2), "foreign")
        return
    if changes:
        pairs += [Pair(other, chance.choice(changes), "holds") for other in group["untouched"]]
    if group["untouched"] and chance.random() < 0.6:
        pairs.append(Pair(*chance.sample([earlier, chance.choice(group["untouched"])], 2), "holds"))
    # Turned round, these teach that an earlier statement may be messy too, and a later one may have no cue.
    if changes and group["holds"] and chance.random() < 0.4:
        pairs += [Pair(chance.choice(changes), earlier, "replaces")]
        pairs += [Pair(chance.choice(group["holds"]), earlier, "leaves")]
    if chance.random() < 0.4:
        pairs.append(Pair(chance.choice([earlier, stranger()]), stranger(), "leaves"))
    if chance.random() < 0.1:
        pairs.append(Pair(earlier, earlier, "restates"))
    for first, later, label in pairs:
        if len(later) < 100 and later[-1] in ".!?" and chance.random() < 0.08:
            later = " ".join(chance.sample([later, stranger()[:120].rsplit(" ", 1)[0] + "."], 2))
        yield Pair(hurried(first, chance), hurried(later, chance), label)


def hurried(text: str, chance: random.Random) -> str:
    text = text.removesuffix(".") if chance.random() < 0.25 else text
    return text.lower() if chance.random() < 0.08 else text


def batches(pairs: Sequence[Pair], tokenize: Tokenize) -> list[tuple[list[list[int]], Tensor]]:
    """Group pairs of like length, so that little of a batch is padding."""
    rows = sorted(
        ((tokenize(pair.later, pair.earlier), LABELS[pair.label]) for pair in pairs), key=lambda r: len(r[0])
    )
    parts = (rows[start : start + BATCH_PAIRS] for start in range(0, len(rows), BATCH_PAIRS))
    return [([row[0] for row in part], torch.tensor([row[1] for row in part]).bool()) for part in parts]


def loss_of(logits: Tensor, allowed: Tensor) -> Tensor:
    return -logits.log_softmax(-1).masked_fill(~allowed, -math.inf).logsumexp(-1).mean()


def epoch_of(groups: Sequence[Group], chance: random.Random) -> list[Pair]:
    english = [group for group in groups if "foreign" not in group]
    return [pair for group in groups for pair in varied_pairs(group, english, chance)]


@torch.no_grad()
def misleading(
    model: Adapted, groups: Sequence[Group], tokenize: Tokenize, chance: random.Random
) -> list[Pair]:
    """Return the random pairs with no long word in common that the model takes for changes."""

    def long_words(text: str) -> set[str]:
        return set(re.findall(r"\w{5,}", text.lower()))

    texts = [
        text
        for group in groups
        if "foreign" not in group
        for pair in written_pairs(group)
        for text in pair[:2]
    ]
    drawn = (Pair(*chance.sample(texts, 2), "leaves") for _ in range(STRANGERS_TRIED))
    pairs = [pair for pair in drawn if long_words(pair.earlier).isdisjoint(long_words(pair.later))]
    pairs.sort(key=lambda pair: len(tokenize(pair.later, pair.earlier)))  # As the batches are.
    chances = torch.cat([model(tokens).softmax(-1)[:, 0] for tokens, _ in batches(pairs, tokenize)])
    return [pair for pair, replaces in zip(pairs, chances, strict=True) if replaces > MIN_CHANCE_TO_MISLEAD]


def train(
    model: Adapted, epochs: Sequence[list[Pair]], tokenize: Tokenize, rate: float, chance: random.Random
) -> None:
    steps = []
    for pairs in epochs:
        epoch = batches(chance.sample(pairs, len(pairs)), tokenize)
        steps += chance.sample(epoch, len(epoch))
    optimizer = torch.optim.AdamW(model.learned.values(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 60, 1 - step / len(steps))
    )
    recent = 0.0
    for step, (tokens, allowed) in enumerate(steps, 1):
        loss = loss_of(model(tokens), allowed)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.learned.values(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        recent += loss.item() / 50
        if step % 50 == 0:
            print(f"step {step} of {len(steps)}: loss {recent:.3f}", flush=True)
            recent = 0.0


@torch.no_grad()
def answers(model: Adapted, groups: Sequence[Group], tokenize: Tokenize) -> tuple[Tensor, Tensor]:
    """Return the model's logits for the pairs of these groups, and the outcomes that their labels allow."""
    asked = batches([pair for group in groups for pair in written_pairs(group)], tokenize)
    return torch.cat([model(tokens) for tokens, _ in asked]), torch.cat([allowed for _, allowed in asked])


def report(name: str, logits: Tensor, allowed: Tensor) -> None:
    confidence, changed = logits.softmax(-1)[:, 0], allowed[:, 0]
    cells = [
        f"at {least}: {(confidence[changed] >= least).float().mean():.2f} found,"
        f" {(confidence[~changed] >= least).float().mean():.3f} false"
        for least in (0.5, 0.9)
    ]
    print(f"{name:24}{len(changed):5} pairs, loss {loss_of(logits, allowed):.3f}; {'; '.join(cells)}")


@torch.no_grad()
def calibrate(model: Adapted, kept_back: dict[str, list[Group]], tokenize: Tokenize) -> None:
    """Scale the classifier by the temperature that fits the kept-back groups best, and report on them."""
    results = {name: answers(model, groups, tokenize) for name, groups in kept_back.items()}
    logits, allowed = (torch.cat(part) for part in zip(*results.values(), strict=True))
    temperature = min((tenths / 10 for tenths in range(5, 31)), key=lambda t: loss_of(logits / t, allowed))
    for name, (source_logits, source_allowed) in {**results, "all": (logits, allowed)}.items():
        report(name, source_logits / temperature, source_allowed)
    for name in CLASSIFIER:
        model.learned[name] /= temperature


def read_groups(folder: Path, leave_out: str | None, kept_back: dict[str, list[Group]]) -> list[Group]:
    """Return a folder's groups for training, and add the others to `kept_back` under their source."""
    groups = []
    for file in sorted(folder.glob("*.jsonl")):
        for group in map(json.loads, file.read_text("utf-8").splitlines()):
            is_kept = file.stem == leave_out or zlib.crc32(group["earlier"].encode()) % KEPT_BACK == 0
            (kept_back[file.stem] if is_kept else groups).append(group)
    return groups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--leave-out", metavar="SOURCE", help="keep back one whole file, and report on it")
    parser.add_argument("--after", type=Path, metavar="FILE", help="an adapter to take for the first round's")
    parser.add_argument("--to", type=Path, default=catalog.JUDGE_ADAPTER, metavar="FILE")
    options, kept_back, chance = parser.parse_args(), defaultdict(list), random.Random(SEED)
    torch.manual_seed(SEED)
    with tempfile.TemporaryDirectory() as folder:
        Download(catalog.JUDGE, Path(folder), no_progress).fetch("model.safetensors")
        model, tokenize = Adapted(Path(folder)), pair_tokenizer(Path(folder, "tokenizer.json"))
        first = read_groups(EXAMPLES, options.leave_out, kept_back)
        if options.after:
            stored = load_file(options.after)
            model.learned = {name: tensor.float().requires_grad_() for name, tensor in stored.items()}
        else:
            train(model, [epoch_of(first, chance) for _ in range(2)], tokenize, 1e-3, chance)
            calibrate(model, kept_back, tokenize)
        second = read_groups(EXAMPLES / "second_round", options.leave_out, kept_back)
        pairs = epoch_of([*second, *chance.sample(first, len(first) // 4)], chance)
        before = {name: tensor.detach().clone() for name, tensor in model.learned.items()}
        train(model, [pairs + misleading(model, first + second, tokenize, chance)], tokenize, 5e-4, chance)
        # A blend of the two rounds forgets less of the first, and does better than either.
        model.learned = {name: before[name].lerp(model.learned[name], SECOND_ROUND_SHARE) for name in before}
        calibrate(model, kept_back, tokenize)
    save_file({name: tensor.detach().half() for name, tensor in model.learned.items()}, options.to)


if __name__ == "__main__":
    main()
