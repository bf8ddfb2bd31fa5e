"""Loading a model's tokenizer, with version 0 or 1 of the tokenizers library.

Both are supported because the sentence-transformers extra cannot be installed beside version 1.
"""

import json
import threading
import unicodedata
from array import array
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import tokenizers

_MAX_SHORT_LENGTH, _MAX_TOKEN_LENGTH = 500, 16
_UNKNOWN_PENALTY = 10


def load_tokenizer(file: Path, max_tokens: int, *, special_tokens: bool) -> Callable[[str], list[int]]:
    """Return a function from a text to at most `max_tokens` token ids."""
    return _prepare(tokenizers.Tokenizer.from_file(str(file)), max_tokens, special_tokens)


def load_in_steps(file: Path, max_tokens: int) -> Callable[[str], list[int]]:
    """Like `load_tokenizer`, but a first text that is short is tokenized with only the tokens in it.

    A command often has just its query to embed, and compiling all tokens takes longer than the search does.
    """
    unused = [json.loads(file.read_bytes())]
    if not _is_plain_byte_level(unused[0]):
        return load_tokenizer(file, max_tokens, special_tokens=True)
    whole, lock = cache(lambda: load_tokenizer(file, max_tokens, special_tokens=True)), threading.Lock()

    def tokens(text: str) -> list[int]:
        with lock:
            described = unused.pop() if unused else None
            if described and len(text) <= _MAX_SHORT_LENGTH and text.isascii() and text.isprintable():
                tokenize = _prepare(_only_for(text, described), max_tokens, special_tokens=True)
            else:
                tokenize = whole()
        return tokenize(text)

    return tokens


def _is_plain_byte_level(described: dict[str, Any]) -> bool:
    """True if every token of a printable ASCII text is a piece of that text, with Ġ for a space."""
    model, splitter = described["model"], described.get("pre_tokenizer") or {}
    return (
        (model.get("type"), splitter.get("type")) == ("BPE", "ByteLevel")
        and described.get("normalizer") in (None, {"type": "NFC"})
        and splitter.get("add_prefix_space") is False
        and not any(value for name, value in model.items() if name not in ("type", "vocab", "merges"))
        and all(isinstance(pair, list) for pair in model["merges"][:1])
    )


def _only_for(text: str, described: dict[str, Any]) -> Any:
    """Return a tokenizer without the tokens and merges that cannot occur in a text. The ids stay the same."""
    model, spelled = described["model"], text.replace(" ", "Ġ")
    vocab = {token: number for token, number in model["vocab"].items() if token in spelled or len(token) == 1}
    merges = [[left, right] for left, right in model["merges"] if left in vocab and left + right in vocab]
    vocab |= {added["content"]: added["id"] for added in described["added_tokens"]}
    smaller = described | {"model": model | {"vocab": vocab, "merges": merges}}
    return tokenizers.Tokenizer.from_str(json.dumps(smaller))


class PieceTokenizer:
    """SentencePiece's unigram tokenizer, as the judge uses it.

    The library's gives the same tokens, but holds 150 MB for them in every server, where this holds 40.
    """

    def __init__(self, file: Path, max_tokens: int) -> None:
        model = json.loads(file.read_bytes())["model"]
        self._ids = {piece: number for number, (piece, _) in enumerate(model["vocab"])}
        self._scores = array("d", (score for _, score in model["vocab"]))
        self._opening, self._closing, self._unknown = self._ids["[CLS]"], self._ids["[SEP]"], model["unk_id"]
        for special in ("[PAD]", "[CLS]", "[SEP]", "[UNK]"):  # In a text they are only text.
            del self._ids[special]
        self._scores[self._unknown] = min(self._scores) - _UNKNOWN_PENALTY
        self._max_tokens, self._longest = max_tokens, max(map(len, self._ids))
        self._pieces = lru_cache(maxsize=8192)(self._likeliest_pieces)

    def __call__(self, text: str) -> list[int]:
        """Return at most `max_tokens` ids, with those that open and close a text."""
        words = unicodedata.normalize("NFKC", text[: self._max_tokens * _MAX_TOKEN_LENGTH]).split()
        ids = [number for word in words for number in self._pieces(f"▁{word}")]
        return [self._opening, *ids[: self._max_tokens - 2], self._closing]

    def _likeliest_pieces(self, word: str) -> tuple[int, ...]:
        """Split a word by Viterbi's method. A run of unknown characters is one piece."""
        best: list[tuple[float, tuple[int, ...]]] = [(0, ())]
        for end in range(1, len(word) + 1):
            starts = range(max(end - self._longest, 0), end)
            lasts = {start: self._ids[piece] for start in starts if (piece := word[start:end]) in self._ids}
            lasts.setdefault(end - 1, self._unknown)
            totals = {start: best[start][0] + self._scores[last] for start, last in lasts.items()}
            start = max(totals, key=totals.__getitem__)
            before, last = best[start][1], lasts[start]
            is_in_a_run = last == self._unknown and before[-1:] == (last,)
            best.append((totals[start], before if is_in_a_run else (*before, last)))
        return best[-1][1]


def _prepare(tokenizer: Any, max_tokens: int, special_tokens: bool) -> Callable[[str], list[int]]:
    if hasattr(tokenizer, "enable_truncation"):
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens)
    else:
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_length=max_tokens)
        tokenizer = tokenizer.compile()
    # Cut a long text first, far past what can fit, so that the rest is not tokenized for nothing.
    return lambda text: list(
        tokenizer.encode(text[: max_tokens * _MAX_TOKEN_LENGTH], add_special_tokens=special_tokens).ids
    )
