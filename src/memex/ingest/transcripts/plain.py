"""Plain text in which `Speaker: ` begins each turn, with or without a time in brackets before it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from unicodedata import normalize

from memex.domain.errors import InvalidInputError
from memex.domain.names import digest
from memex.ingest.transcripts.turns import Turn
from memex.text.dates import AmbiguousTimeError, parse_time
from memex.text.patterns import without_colours
from memex.text.secrets import names_a_secret, redact
from memex.text.words import NAME_LETTERS, word_set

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
_ROLES = word_set("user human assistant ai")
_LONGEST_OPENING = 30


def read(lines: Iterable[str], name: str) -> Iterator[Turn]:
    """A turn is known by its words, so that an edit elsewhere in the file does not shift it."""
    thread, seen = "", Counter[str]()
    for head, body in _split(lines):
        if text := "".join(body).strip():
            speaker = normalize("NFC", head["speaker"])
            words = digest(redact(f"{speaker}: {text}"))[:12]
            seen[words] += 1
            thread = thread or f"{name}-{words}"
            yield Turn(thread, speaker, text, f"{thread}-{words}-{seen[words]}", _time(head["at"]))


def _time(given: str | None) -> int | None:
    """The brackets may hold anything, such as a time of day. Only a date that cannot be read is refused."""
    try:
        return parse_time("the time", given)
    except InvalidInputError as error:
        if isinstance(error, AmbiguousTimeError) or _LIKE_A_DATE.search(given or ""):
            raise
        return None


def _split(lines: Iterable[str]) -> Iterator[tuple[re.Match[str], list[str]]]:
    head, body = None, list[str]()
    fenced = private = False
    for number, line in enumerate(map(without_colours, lines)):
        # A line inside code or a private span may look like a turn.
        if (
            not (fenced or private)
            and (start := _TURN.match(line.replace("\xa0", " ")))
            and _is_a_speaker(start)
        ):
            if head:
                yield head, body
            head, body, line = start, [], line[start.end() :]
        elif head is None and number > _LONGEST_OPENING:
            return
        body.append(line)
        fenced ^= head is not None and line.lstrip().startswith("```") and line.count("```") == 1
        opened, closed = (line.lower().rfind(tag) for tag in ("<private>", "</private>"))
        private = private if opened == closed else opened > closed
    if head:
        yield head, body


def _is_a_speaker(start: re.Match[str]) -> bool:
    """ "Decision: ..." is something said, and so are "Two options:" and "password: ..."."""
    words = start["speaker"].split()
    if start.end() == len(start.string):
        return start["speaker"].lower() in _ROLES
    is_a_name = not any(word[0].islower() for word in words[1:]) and words[0].lower() not in _LABELS
    return is_a_name and not names_a_secret(start["speaker"])
