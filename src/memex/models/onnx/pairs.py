"""Running the classifier that compares two statements."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from memex.models.onnx.session import Hardware, Session
from memex.models.tokenizing import load_tokenizer

# Each text's share of a pair. Up to 128 tokens apart, DeBERTa's relative positions need no buckets.
MAX_TEXT_TOKENS = 64


def pair_tokenizer(file: Path) -> Callable[[str, str], list[int]]:
    """Return a function from two texts to their tokens, with a separator between them."""
    tokens = load_tokenizer(file, MAX_TEXT_TOKENS, special_tokens=True)
    return lambda first, second: tokens(first) + tokens(second)[1:]


class PairClassifier:
    """The model that compares two statements."""

    def __init__(self, folder: Path, hardware: Hardware) -> None:
        self._tokens = pair_tokenizer(folder / "tokenizer.json")
        self._session = Session(folder, hardware)

    def chances(self, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        """Return the probability of each class, for each pair of a premise and a hypothesis."""
        if not pairs:
            return []
        tokens = [self._tokens(*pair) for pair in pairs]
        logits = self._session.in_batches(lambda batch: self._session.run(batch)[0], tokens)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return [list(map(float, row / row.sum())) for row in odds]
