"""Loading a model's tokenizer, with version 0 or 1 of the tokenizers library.

Both are supported because the sentence-transformers extra cannot be installed beside version 1.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tokenizers


def load_tokenizer(file: Path, max_tokens: int, *, special_tokens: bool) -> Callable[[str], list[int]]:
    """Return a function from a text to at most `max_tokens` token ids."""
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(file))
    if hasattr(tokenizer, "enable_truncation"):
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens)
    else:
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_length=max_tokens)
        tokenizer = tokenizer.compile()
    # Cut a long text first, far past what can fit, so that the rest is not tokenized for nothing.
    return lambda text: list(tokenizer.encode(text[: max_tokens * 16], add_special_tokens=special_tokens).ids)
