"""Loading a model's tokenizer, with version 0 or 1 of the tokenizers library.

Both are supported because the sentence-transformers extra cannot be installed beside version 1.
"""

import json
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import tokenizers

_MAX_SHORT_LENGTH = 500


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


def _prepare(tokenizer: Any, max_tokens: int, special_tokens: bool) -> Callable[[str], list[int]]:
    if hasattr(tokenizer, "enable_truncation"):
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens)
    else:
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_length=max_tokens)
        tokenizer = tokenizer.compile()
    # Cut a long text first, far past what can fit, so that the rest is not tokenized for nothing.
    return lambda text: list(tokenizer.encode(text[: max_tokens * 16], add_special_tokens=special_tokens).ids)
