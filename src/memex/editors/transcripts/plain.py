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
_LABELS = word_set(
    """
    action agenda attendees date decision error example exported fix location note participants preference
    source subject summary title todo topic warning
    """
)
_LIKE_A_DATE = re.compile(r"\d/\d+/\d|\d-\d+-\d|\d\d?\.\d\d?\.\d\d|\b\d\d?\W.{0,40}\b(?:19|20)\d\d\b")
_KEY_BEGINS = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY")
_PRIVATE_TAGS = ("<private>", "</private>")
_ROLES = word_set("user human assistant ai")
_LONGEST_OPENING = 30


class Said(NamedTuple):
    """`key` comes from its words, so that an edit elsewhere in the text does not shift it."""

    speaker: str | None
    text: str
    at: int | None
    key: str


def read(lines: Iterable[str], name: str) -> Iterator[Turn]:
    """For text that may be no transcript at all: a long opening rules it out, and a short one is dropped."""
    thread = ""
    for said in turns_in(lines, _LONGEST_OPENING):
        if said.speaker:
            thread = thread or f"{name}-{said.key.partition('-')[0]}"
            yield Turn(thread, said.speaker, said.text, f"{thread}-{said.key}", said.at)


def turns_in(lines: Iterable[str], longest_opening: float = math.inf) -> Iterator[Said]:
    """What comes before the first speaker has none."""
    seen = Counter[str]()
    for head, body in _split(lines, longest_opening):
        if text := "".join(body).strip():
            speaker, at = (composed(head["speaker"]), _time(head["at"])) if head else (None, None)
            words = digest(redact(f"{speaker}: {text[: limits.MEMORY_BYTES]}"))[:12]
            seen[words] += 1
            yield Said(speaker, text, at, f"{words}-{seen[words]}")


def _time(given: str | None) -> int | None:
    """The brackets may hold anything, such as a time of day. Only a date that cannot be read is refused."""
    try:
        return parse_time("the time", given)
    except InvalidInputError as error:
        if isinstance(error, AmbiguousTimeError) or _LIKE_A_DATE.search(given or ""):
            raise
        return None


def _split(lines: Iterable[str], longest_opening: float) -> Iterator[tuple[re.Match[str] | None, list[str]]]:
    head, body = None, list[str]()
    fenced = private = in_key = False
    for number, line in enumerate(map(without_colours, lines)):
        # A line inside code, a private span or a key may look like a turn.
        if (
            not (fenced or private or in_key)
            and (start := _TURN.match(line.replace("\xa0", " ")))
            and _is_a_speaker(start)
        ):
            yield head, body
            head, body, line = start, [], line[start.end() :]
        elif head is None and number > longest_opening:
            return
        body.append(line)
        fenced ^= head is not None and line.lstrip().startswith("```") and line.count("```") == 1
        opened, closed = (line.lower().replace("<private ", "<private>").rfind(tag) for tag in _PRIVATE_TAGS)
        private = private if opened == closed else opened > closed
        in_key = (in_key or bool(_KEY_BEGINS.search(line))) and "-----END" not in line
    yield head, body


def _is_a_speaker(start: re.Match[str]) -> bool:
    """ "Decision: ..." is something said, and so are "Two options:" and "password: ..."."""
    words = start["speaker"].split()
    if start.end() == len(start.string):
        return start["speaker"].lower() in _ROLES
    is_a_name = not any(word[0].islower() for word in words[1:]) and words[0].lower() not in _LABELS
    return is_a_name and not names_a_secret(start["speaker"])
