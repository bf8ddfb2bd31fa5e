"""Cuts a long turn or passage down to the sentences that tell the most, as plain text."""

from collections.abc import Iterator, Mapping, Sequence

MAX_READ = 8000
# A shorter sentence is a heading, a label or a pleasantry.
MIN_SENTENCE = 28


def excerpt(text: str, length: int, weights: Mapping[str, float] | None = None) -> str:
    """Return about `length` characters: the sentence with the most weight of terms, and those after it.

    Without `weights`, that is the first sentence that says something.
    """
    if len(whole := " ".join(text[:MAX_READ].split())) <= length:
        return whole.replace("**", "")
    sentences = list(_sentences(text[:MAX_READ])) or [whole]
    stems = [(term.lstrip("="), weight) for term, weight in (weights or {}).items() if len(term) > 2]

    def worth(position: int) -> float:
        sentence = sentences[position].lower()
        if len(sentence) < MIN_SENTENCE or sentence.endswith("?") or _announces(sentence):
            return 0
        return (4 + sum(weight for stem, weight in stems if stem in sentence)) / (1 + position / 12)

    start = max(range(len(sentences)), key=worth)
    return clipped(
        _joined([sentence for sentence in sentences[start:] if not _announces(sentence.lower())]) or whole,
        length,
    )


def clipped(text: str, length: int) -> str:
    """Cut a line at the end of a sentence if one is near, and else at a word."""
    if len(line := " ".join(text[: 4 * length].split())) <= length:
        return line
    if (end := line.rfind(". ", length * 2 // 3, length)) > 0:
        return line[: end + 1]
    space = line.rfind(" ", length * 2 // 3, length)
    return line[: space if space > 0 else length - 1].rstrip(" ,;:") + "…"


def file_names(paths: Sequence[str], most: int) -> str:
    names = list(dict.fromkeys(path.rpartition("/")[2] for path in paths))
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _sentences(text: str) -> Iterator[str]:
    """Yield the prose of markdown, without code blocks, tables, headings or emphasis."""
    in_code = False
    for line in map(str.strip, text.split("\n")):
        if line.startswith("```"):
            in_code = not in_code
        elif not in_code and not line.startswith(("|", "#", "---")):
            number, dot, rest = line.partition(". ")
            line = (rest if dot and number.isdigit() else line).replace("**", "").lstrip("-*>• ")
            marked = line.replace(". ", ".\n").replace("! ", "!\n").replace(".g.\n", ".g. ")
            yield from filter(None, marked.split("\n"))


def _announces(sentence: str) -> bool:
    """Return whether an agent only says that it is going to say something."""
    return sentence.startswith(("here's", "here is", "here are", "let me", "now let me", "now i "))


def _joined(sentences: list[str]) -> str:
    return " ".join(s if s.endswith((".", ":", "!", "?", ",")) else f"{s};" for s in sentences).rstrip(";:")
