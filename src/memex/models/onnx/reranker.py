"""Running a cross-encoder, which reads a query and a passage together."""

import json
from collections.abc import Sequence
from pathlib import Path

from memex.models.onnx.session import Hardware, Session
from memex.models.tokenizing import load_tokenizer

_QUERY_TOKENS = 128


class Reranker:
    def __init__(self, folder: Path, hardware: Hardware) -> None:
        self._max_tokens = json.loads((folder / "encoder.json").read_bytes())["max_tokens"]
        self._tokens = load_tokenizer(folder / "tokenizer.json", self._max_tokens, special_tokens=True)
        self._session = Session(folder, hardware)

    def score(self, query: str, passages: Sequence[str]) -> list[float]:
        """A logit for each passage: about -11 when it is unrelated, and above 0 when it answers."""
        first = _shortened(self._tokens(query), _QUERY_TOKENS)
        pairs = [_shortened(first + self._tokens(passage)[1:], self._max_tokens) for passage in passages]
        logits = self._session.in_batches(lambda batch: self._session.run(batch, len(first))[0], pairs)
        return [float(logit) for (logit,) in logits]


def _shortened(tokens: list[int], most: int) -> list[int]:
    """The closing separator stays."""
    return tokens[:-1][: most - 1] + tokens[-1:]
