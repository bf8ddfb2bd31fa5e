"""Running a cross-encoder, which reads a query and a passage together."""

import json
from collections.abc import Sequence
from pathlib import Path

from memex.models.onnx.session import Hardware, Session
from memex.models.tokenizing import load_tokenizer

_MAX_QUERY_TOKENS = 128


class Reranker:
    """A cross-encoder, which reads a query and a passage together."""

    def __init__(self, folder: Path, hardware: Hardware) -> None:
        self._max_tokens = json.loads((folder / "encoder.json").read_bytes())["max_tokens"]
        self._tokens = load_tokenizer(folder / "tokenizer.json", self._max_tokens, special_tokens=True)
        self._session = Session(folder, hardware)

    def score(self, query: str, passages: Sequence[str]) -> list[float]:
        """Return a logit for each passage: about -11 if it is unrelated, and above 0 if it answers."""
        first = _truncate(self._tokens(query), _MAX_QUERY_TOKENS)
        pairs = [_truncate(first + self._tokens(passage)[1:], self._max_tokens) for passage in passages]
        logits = self._session.in_batches(lambda batch: self._session.run(batch, len(first))[0], pairs)
        return [float(logit) for (logit,) in logits]


def _truncate(tokens: list[int], max_tokens: int) -> list[int]:
    """Cut tokens to `max_tokens`, keeping the closing separator."""
    return tokens[:-1][: max_tokens - 1] + tokens[-1:]
