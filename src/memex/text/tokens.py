"""Token counts without a tokenizer, so that budgets and passages never wait for a model."""

import re

_PIECE = re.compile(r"[^\W\d]+|\d{1,3}|[^\w\s]{1,2}")


def count_tokens(text: str) -> int:
    """Estimate tokens: one for four ASCII characters, and more for other scripts, numbers and punctuation."""
    if text.isascii():
        weight = len(text)
    else:
        weight = len(text.encode(errors="replace")) + len(text) - len(text.encode("ascii", "ignore"))
    return max((weight + 3) // 4, len(_PIECE.findall(text)))


def fitting_length(text: str, max_tokens: int) -> int:
    """Return how many leading characters fit the budget, ending at white space if some is near."""
    from bisect import bisect_right  # Most hooks cut nothing.

    window = text[: max(max_tokens, 0) * 4]
    length = bisect_right(range(1, len(window) + 1), max_tokens, key=lambda end: count_tokens(window[:end]))
    if length == len(text):
        return length
    space = max(text.rfind(mark, length * 3 // 4, length) for mark in " \n")
    return space + 1 if space > 0 else length


def one_line_preview(text: str, length: int = 160) -> str:
    """Return the start of a text as one line of at most `length` characters."""
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def ends_of(text: str, length: int, gap: str = "\n") -> str:
    """Replace the middle of a text with `gap`, so that about `length` characters are left.

    The ends are kept because a request comes before or after what was pasted into it.
    """
    return text if len(text) <= length else f"{text[: length // 2]}{gap}{text[-(length // 2) :]}"
