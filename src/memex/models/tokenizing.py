"""A model's tokenizer, on either API of the tokenizers library.

The sentence-transformers extra cannot be installed beside tokenizers 1.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tokenizers


def load_tokenizer(file: Path, max_tokens: int, *, special_tokens: bool) -> Callable[[str], list[int]]:
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(file))
    if hasattr(tokenizer, "enable_truncation"):
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens)
    else:
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_length=max_tokens)
        tokenizer = tokenizer.compile()
    # Far more characters than can fit; it spares the tokenizer the rest.
    return lambda text: list(tokenizer.encode(text[: max_tokens * 16], add_special_tokens=special_tokens).ids)
