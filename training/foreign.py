"""Fits the weights that tell English from other languages: python -m training.foreign CATALOGS DATA

The foreign examples are the translations in the gettext catalogs under CATALOGS. The English ones are their
originals, Python's own source, the installed packages' descriptions and some of the benchmarks' sets, with
typing mistakes added. Each example is a few words long, as a query is.
"""

import argparse
import gettext
import json
import lzma
import random
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.sets import read_lines
from memex.text import foreign
from memex.text.words import STOP_WORDS

ENGLISH_SETS = ("locomo/*", "scifact", "2wiki", "beam/*")
PER_LANGUAGE, PER_ENGLISH_SOURCE, MAX_WORDS = 2500, 20_000, 10
TYPO_SHARE, KEYWORDS_SHARE = 0.04, 0.3
ROUNDS, RATE, DECAY = 100, 0.03, 1.5e-4


def from_catalogs(folder: Path) -> tuple[list[str], dict[str, list[str]]]:
    """Return the English messages, and each language's translations if it is written in Latin letters."""
    english, translated = set(), defaultdict(set)
    for path in sorted(folder.rglob("*.mo")):
        with path.open("rb") as file:
            messages = gettext.GNUTranslations(file)._catalog
        for original, text in messages.items():
            if original and isinstance(original, str):
                english.add(original)
                words = text.split()
                is_translated = 2 * len(set(words) - set(original.split())) > len(words)
                if is_translated and max(filter(str.isalpha, text), default="") < "\u2000":
                    translated[path.parents[1].name.split("_")[0]].add(text)
    latin = {
        language: sorted(text for text in texts if not any("\u0370" < letter < "\u1e00" for letter in text))
        for language, texts in translated.items()
        if language != "en"
    }
    return sorted(english), {language: texts for language, texts in latin.items() if len(texts) > 200}


def english_sources(data: Path) -> Iterator[list[str]]:
    for pattern in ENGLISH_SETS:
        yield [
            row["text"] for path in sorted(data.glob(f"{pattern}/records.jsonl")) for row in read_lines(path)
        ]
    for folder, pattern in (("stdlib", "*.py"), ("purelib", "*.dist-info/METADATA")):
        files = sorted(Path(sysconfig.get_path(folder)).glob(pattern))
        yield [line for path in files for line in path.read_text("utf-8").splitlines() if len(line) > 20]
    with lzma.open(data / "replay/exchanges.jsonl.xz") as file:
        yield [line for row in map(json.loads, file) for line in row["reply"].splitlines() if line]


def snippets(texts: Sequence[str], count: int, chance: random.Random, is_english: bool) -> Iterator[str]:
    for text in chance.choices(texts, k=count):
        words, length = text[:2000].split(), chance.randint(1, MAX_WORDS)
        words = words[chance.randint(0, max(len(words) - length, 0)) :][:length]
        if is_english and chance.random() < KEYWORDS_SHARE:
            words = [word for word in words if word.lower() not in STOP_WORDS]
        yield " ".join(mistyped(word, chance) if chance.random() < TYPO_SHARE else word for word in words)


def mistyped(word: str, chance: random.Random) -> str:
    """Drop a letter, or swap it with the next."""
    at = chance.randrange(len(word))
    return word[:at] + word[at + 1 : at + 2] + chance.choice(("", word[at])) + word[at + 2 :]


def fit(examples: Sequence[tuple[str, bool]]) -> np.ndarray:
    """Fit by Adam, through each word's sum of weights."""
    vocabulary: dict[str, int] = {}
    uses = [
        (number, vocabulary.setdefault(word, len(vocabulary)), share)
        for number, (text, _) in enumerate(examples)
        for word, share in foreign.shares(text)
    ]
    example, word, share = map(np.array, zip(*uses, strict=True))
    runs = [(number, bucket) for text, number in vocabulary.items() for bucket in foreign.buckets(text)]
    owner, bucket = np.array(runs).T
    labels = np.array([is_foreign for _, is_foreign in examples])
    weights, first, second = np.zeros((3, foreign.BUCKETS))
    for _ in range(ROUNDS):
        odds = np.bincount(example, share * np.bincount(owner, weights[bucket])[word], len(labels))
        errors = 1 / (1 + np.exp(-odds - foreign.BIAS)) - labels
        slope = np.bincount(bucket, np.bincount(word, share * errors[example])[owner], len(weights))
        slope = slope + DECAY * len(labels) * weights
        first, second = 0.9 * first + 0.1 * slope, 0.99 * second + 0.01 * slope**2
        weights -= RATE * first / (np.sqrt(second) + 1e-8)
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogs", type=Path)
    parser.add_argument("data", type=Path)
    options, chance = parser.parse_args(), random.Random(1)
    originals, languages = from_catalogs(options.catalogs)
    examples = [
        (text, False)
        for texts in (originals, *english_sources(options.data))
        for text in snippets(texts, PER_ENGLISH_SOURCE, chance, True)
    ]
    examples += [
        (text, True) for texts in languages.values() for text in snippets(texts, PER_LANGUAGE, chance, False)
    ]
    steps = np.clip(np.round(fit(examples) * foreign.STEPS), -127, 127)
    Path(foreign.WEIGHTS_FILE).write_bytes(steps.astype(np.int8).tobytes())
    print(f"Fitted on {len(examples):,} examples, in English and {', '.join(sorted(languages))}")


if __name__ == "__main__":
    main()
