"""Plain text in which `Speaker: ` begins each turn, with or without a time in brackets before it."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.names import digest
from memex.editors.events import Turn
from memex.text.dates import AmbiguousTimeError, parse_time
from memex.text.patterns import without_colours
from memex.text.secrets import names_a_secret, redact
from memex.text.words import NAME_LETTERS, composed, word_set

_TURN = re.compile(
    r"(?:\[(?P<at>[^\]]{4,40})\][ \t]+)?(?:\*\*)?"
    rf"(?P<speaker>[^\W\d][{NAME_LETTERS}.'-]*(?: \w[{NAME_LETTERS}.'-]*){{0,2}})"
    r"(?:\*\*)?:(?:\*\*)?(?:[ \t]+(?=\S)|\s*\Z)"
)
_NOT_SPEAKERS = word_set(
    """
    action agenda attendees date decision error example exported fix location note participants preference
    source subject summary title todo topic warning
    """
)
_LIKE_A_DATE = re.compile(r"\d/\d+/\d|\d-\d+-\d|\d\d?\.\d\d?\.\d\d|\b\d\d?\W.{0,40}\b(?:19|20)\d\d\b")
_KEY_BEGINS = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY")
_PRIVATE_TAGS = ("<private>", "</private>")
_ROLES = word_set("user human assistant ai")
_MAX_PREAMBLE_LINES = 30


class TextTurn(NamedTuple):
    """A turn of a plain-text conversation. `key` hashes its text, so edits elsewhere do not change it."""

    speaker: str | None
    text: str
    at: int | None
    key: str


def read(lines: Iterable[str], name: str) -> Iterator[Turn]:
    """Yield the turns of a text in which `Speaker: ` begins each, with an optional `[time]` before it.

    The text may not be a transcript at all. If many lines come before the first speaker, nothing is yielded.
    A few such lines are dropped.
    """
    thread = ""
    for turn in turns_in(lines, _MAX_PREAMBLE_LINES):
        if turn.speaker:
            thread = thread or f"{name}-{turn.key.partition('-')[0]}"
            yield Turn(thread, turn.speaker, turn.text, f"{thread}-{turn.key}", turn.at)


def turns_in(lines: Iterable[str], max_preamble_lines: float = math.inf) -> Iterator[TextTurn]:
    """Yield the turns in these lines. Text before the first speaker is a turn without a speaker."""
    seen = Counter[str]()
    for heading, body in _split(lines, max_preamble_lines):
        if text := "".join(body).strip():
            speaker, at = (
                (composed(heading["speaker"]), _parse_bracketed_time(heading["at"]))
                if heading
                else (None, None)
            )
            text_hash = digest(redact(f"{speaker}: {text[: limits.MEMORY_BYTES]}"))[:12]
            seen[text_hash] += 1
            yield TextTurn(speaker, text, at, f"{text_hash}-{seen[text_hash]}")


def _parse_bracketed_time(text: str | None) -> int | None:
    """Parse the text in a turn's brackets, or return None if it is no date, such as a time of day.

    Raises `InvalidInputError` for a date that is ambiguous or cannot be read.
    """
    try:
        return parse_time("the time", text)
    except InvalidInputError as error:
        if isinstance(error, AmbiguousTimeError) or _LIKE_A_DATE.search(text or ""):
            raise
        return None


def _split(
    lines: Iterable[str], max_preamble_lines: float
) -> Iterator[tuple[re.Match[str] | None, list[str]]]:
    """Yield the match for each turn's speaker, with the turn's lines."""
    heading, body = None, list[str]()
    fenced = private = in_key = False
    for number, line in enumerate(map(without_colours, lines)):
        # A line inside code, a private span or a key may look like a turn.
        if (
            not (fenced or private or in_key)
            and (start := _TURN.match(line.replace("\xa0", " ")))
            and _is_a_speaker(start)
        ):
            yield heading, body
            heading, body, line = start, [], line[start.end() :]
        elif heading is None and number > max_preamble_lines:
            return
        body.append(line)
        fenced ^= heading is not None and line.lstrip().startswith("```") and line.count("```") == 1
        opened, closed = (line.lower().replace("<private ", "<private>").rfind(tag) for tag in _PRIVATE_TAGS)
        private = private if opened == closed else opened > closed
        in_key = (in_key or bool(_KEY_BEGINS.search(line))) and "-----END" not in line
    yield heading, body


def _is_a_speaker(start: re.Match[str]) -> bool:
    """True if the words before a colon name a speaker, unlike "Decision:", "Two options:" or "password:"."""
    words = start["speaker"].split()
    if start.end() == len(start.string):
        return start["speaker"].lower() in _ROLES
    is_a_name = not any(word[0].islower() for word in words[1:]) and words[0].lower() not in _NOT_SPEAKERS
    return is_a_name and not names_a_secret(start["speaker"])
