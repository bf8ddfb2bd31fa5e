"""Cuts a long turn or passage down to its most informative sentences, as plain text."""

from collections.abc import Iterator, Mapping, Sequence

MAX_EXCERPTED_LENGTH = 20_000
# A shorter sentence is a label or a pleasantry.
MIN_SENTENCE_LENGTH = 28
# A later sentence is added to the opening if its terms weigh at least this share of the heaviest term.
MIN_MATCH = 0.8


def excerpt(text: str, length: int, weights: Mapping[str, float] | None = None) -> str:
    """Return about `length` characters of a text: its opening, and the sentence that best matches `weights`.

    An answer's conclusion mostly comes first, and a sentence from its middle says little without it.
    """
    if len(whole := text.strip()) <= length and "\n" not in whole:
        return whole.replace("**", "")
    sentences = [
        sentence for sentence in _sentences(text[:MAX_EXCERPTED_LENGTH]) if not _is_announcement(sentence)
    ] or [whole]
    informative = [
        index
        for index, sentence in enumerate(sentences)
        if len(sentence) >= MIN_SENTENCE_LENGTH and sentence[-1] != "?"
    ]
    first = informative[0] if informative and len(_joined(sentences)) > length else 0
    stems = {term.lstrip("="): weight for term, weight in (weights or {}).items() if len(term) > 2}

    def match(position: int) -> float:
        sentence = sentences[position].lower()
        return sum(weight for stem, weight in stems.items() if stem in sentence) / (1 + position / 40)

    best = max(informative, key=match, default=first)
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


def file_names(paths: Sequence[str], limit: int) -> str:
    """List the first few files by name, and say how many more there are."""
    names = list(dict.fromkeys(path.rpartition("/")[2] for path in paths))
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def _sentences(text: str) -> Iterator[str]:
    """Yield the sentences of markdown, without code blocks or emphasis. A heading leads in to the next."""
    in_code, lead_in = False, ""
    for line in map(str.strip, text.split("\n")):
        if line.startswith("```"):
            in_code, lead_in = not in_code, ""
        elif not in_code and (plain := _without_markup(line)):
            if line.startswith("#") or plain.endswith(":"):
                # Dropped if only code or another heading follows.
                *before, lead_in = _split_sentences(plain.rstrip(":") + ":")
                yield from before
            else:
                yield from filter(None, (lead_in, *_split_sentences(plain)))
                lead_in = ""


def _without_markup(line: str) -> str:
    """Return a line without the markup of tables, lists, headings and emphasis."""
    if line.startswith("|"):
        line = " – ".join(filter(None, (cell.strip(" :-") for cell in line.split("|"))))
    line = line.replace("**", "").lstrip("#-*>• ")
    number, dot, rest = line.partition(". ")
    return rest if dot and number.isdigit() else line


def _split_sentences(line: str) -> list[str]:
    return line.replace(". ", ".\n").replace("! ", "!\n").replace(".g.\n", ".g. ").split("\n")


def _is_announcement(sentence: str) -> bool:
    """True if a sentence only announces what follows, as in "Here is the plan"."""
    return sentence.lower().startswith(("here's", "here is", "here are", "let me", "now let me", "now i "))


def _joined(sentences: list[str]) -> str:
    return " ".join(
        sentence if sentence.endswith((".", ":", "!", "?", ",")) else f"{sentence};" for sentence in sentences
    ).rstrip(";:")
