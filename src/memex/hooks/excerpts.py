"""Cuts a long turn or passage down to the sentences that tell the most, as plain text."""

from collections.abc import Iterator, Mapping, Sequence

MAX_READ = 20_000
# A shorter sentence is a label or a pleasantry.
MIN_SENTENCE = 28
# A later sentence is told after the opening one if it holds terms of at least this share of the weightiest.
MIN_MATCH = 0.8


def excerpt(text: str, length: int, weights: Mapping[str, float] | None = None) -> str:
    """Return about `length` characters: the opening, and the sentence with the most weight of terms.

    An answer's conclusion mostly comes first, and a sentence from its middle says little without it.
    """
    if len(whole := text.strip()) <= length and "\n" not in whole:
        return whole.replace("**", "")
    sentences = [own for own in _sentences(text[:MAX_READ]) if not _announces(own)] or [whole]
    telling = [at for at, own in enumerate(sentences) if len(own) >= MIN_SENTENCE and own[-1] != "?"]
    first = telling[0] if telling and len(_joined(sentences)) > length else 0
    stems = {term.lstrip("="): weight for term, weight in (weights or {}).items() if len(term) > 2}

    def match(position: int) -> float:
        sentence = sentences[position].lower()
        return sum(weight for stem, weight in stems.items() if stem in sentence) / (1 + position / 40)

    best = max(telling, key=match, default=first)
    if not stems or match(best) < MIN_MATCH * max(stems.values()):
        best = first
    if best > first and sentences[best - 1].endswith(":"):
        best -= 1
    if len(_joined(sentences[first:best])) <= length // 3:
        return clipped(_joined(sentences[first:]), length)
    opening = f"{sentences[first].rstrip(':')} " if len(sentences[first]) <= length * 0.45 else ""
    return clipped(f"{opening}… {_joined(sentences[best:])}", length)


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
    """Yield the prose of markdown, without code blocks or emphasis. A heading leads in to what follows."""
    in_code, lead_in = False, ""
    for line in map(str.strip, text.split("\n")):
        if line.startswith("```"):
            in_code, lead_in = not in_code, ""
        elif not in_code and (plain := _plain(line)):
            if line.startswith("#") or plain.endswith(":"):
                # Dropped if only code or another heading follows.
                *before, lead_in = _split(plain.rstrip(":") + ":")
                yield from before
            else:
                yield from filter(None, (lead_in, *_split(plain)))
                lead_in = ""


def _plain(line: str) -> str:
    if line.startswith("|"):
        line = " – ".join(filter(None, (cell.strip(" :-") for cell in line.split("|"))))
    line = line.replace("**", "").lstrip("#-*>• ")
    number, dot, rest = line.partition(". ")
    return rest if dot and number.isdigit() else line


def _split(line: str) -> list[str]:
    return line.replace(". ", ".\n").replace("! ", "!\n").replace(".g.\n", ".g. ").split("\n")


def _announces(sentence: str) -> bool:
    """Return whether an agent only says that it is going to say something."""
    return sentence.lower().startswith(("here's", "here is", "here are", "let me", "now let me", "now i "))


def _joined(sentences: list[str]) -> str:
    return " ".join(s if s.endswith((".", ":", "!", "?", ",")) else f"{s};" for s in sentences).rstrip(";:")
