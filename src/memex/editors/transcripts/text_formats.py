"""Transcripts in plain text or markdown. They have no ids, so their turns are identified by hashes.

- Plain text, in which `Speaker: ` begins each turn.
- Aider's `.aider.chat.history.md`, in which `####` begins a line of the user's and `>` one of Aider's own.
- The markdown that SpecStory saves in `.specstory/history`, for Cursor, Copilot and others.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.names import digest
from memex.editors.events import (
    ASSISTANT,
    SUBAGENT,
    USER,
    Action,
    Event,
    Piece,
    Turn,
    parse_timestamp,
    pieces_of,
    title_of,
)
from memex.editors.prompts import split_prompt, without_command
from memex.text.dates import AmbiguousTimeError, parse_time
from memex.text.patterns import without_colours
from memex.text.secrets import names_a_secret, redact
from memex.text.words import NAME_LETTERS, composed, word_set


class TurnFactory:
    """Makes the turns of a conversation whose file has no ids.

    The ids of the thread and its turns are hashes of their text, so an edit elsewhere in the file changes
    none.
    """

    def __init__(self, file_name: str, thread: str = "", at: int | None = None, directory: str = "") -> None:
        self._file_name, self._directory, self._seen = file_name, directory, Counter[str]()
        self.thread, self.at = thread, at

    def turns(self, pieces: Iterable[Piece]) -> Iterator[Turn]:
        for speaker, text, category in pieces:
            text_hash = digest(redact(f"{speaker}: {text[: limits.MEMORY_BYTES]}"))[:12]
            self._seen[text_hash] += 1
            self.thread = self.thread or f"{self._file_name}-{text_hash}"
            turn_id = f"{self.thread}-{text_hash}-{self._seen[text_hash]}"
            yield Turn(self.thread, speaker, text, turn_id, self.at, self._directory, category=category)

    def title(self, title: str) -> Iterable[Turn]:
        """Return the title as a turn, unless the conversation has no other turns."""
        return title_of(Turn(self.thread, "", "", "", self.at, self._directory), title) if self._seen else ()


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


def read_plain(lines: Iterable[str], name: str) -> Iterator[Turn]:
    """Yield the turns of a text in which `Speaker: ` begins each, with an optional `[time]` before it.

    The text may not be a transcript at all. If many lines come before the first speaker, nothing is yielded.
    A few such lines are dropped.
    """
    thread = ""
    for turn in plain_turns(lines, _MAX_PREAMBLE_LINES):
        if turn.speaker:
            thread = thread or f"{name}-{turn.key.partition('-')[0]}"
            yield Turn(thread, turn.speaker, turn.text, f"{thread}-{turn.key}", turn.at)


def plain_turns(lines: Iterable[str], max_preamble_lines: float = math.inf) -> Iterator[TextTurn]:
    """Yield the turns in these lines. Text before the first speaker is a turn without a speaker."""
    seen = Counter[str]()
    for heading, body in _split_plain(lines, max_preamble_lines):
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


def _split_plain(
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


AIDER_START = "# aider chat started at "

_START, _AIDER = "start", "aider"
_AUTHORS = {"####": USER, ">": _AIDER}
_MARK = re.compile(r"(####|>)(?:\s|\Z)")
# Any other command takes file names, a shell command or a setting.
_COMMANDS_WITH_A_PROMPT = ("/ask", "/code", "/architect", "/context", "/help")
_EDITED = re.compile(r"(?m)^Applied edit to (.+)")
_COMMITTED = re.compile(r"(?m)^Commit ([0-9a-f]{7,40}) ")
_THINKING_OR_EDIT = re.compile(
    r"<(thinking-content-\w+)>.*?(?:</\1>|\Z)"
    r"|(?:^\S+\n)?^`{3,}\w*\n(?:\S+\n)?<{5,9} SEARCH\n.*?(?:^>{5,9} REPLACE\n`{3,}|\Z)",
    re.DOTALL | re.MULTILINE,
)


def read_aider(lines: Iterable[str], directory: str) -> Iterator[Event]:
    """Yield the events of each session in a history file."""
    factory, last_prompt, reply = TurnFactory("aider"), "", list[str]()
    has_prompt = False
    for author, group in groupby(_aider_lines(lines), key=lambda line: line[0]):
        text = "\n".join(line for _, line in group)
        if author == ASSISTANT:
            if has_prompt:
                reply.append(_THINKING_OR_EDIT.sub("", text))
        elif author == _AIDER:
            files, commits = tuple(_EDITED.findall(text)), _COMMITTED.findall(text)
            if files or commits:  # Yielded before the reply, so that the reply counts as the answer.
                yield Action(factory.thread, files, commits[-1] if commits else "")
        else:
            yield from factory.turns(pieces_of(ASSISTANT, reply))
            reply = []
            if author == _START:
                started = text.rpartition("\n")[2]
                factory = TurnFactory(
                    f"aider-{''.join(filter(str.isdigit, started))}", "", parse_timestamp(started), directory
                )
            prompt = _aider_prompt(text) if author == USER else ""
            if prompt != last_prompt:  # What follows /ask is logged again without it.
                yield from factory.turns(split_prompt(prompt))
            last_prompt = prompt if prompt != text.strip() else ""
            has_prompt = bool(prompt)
    yield from factory.turns(pieces_of(ASSISTANT, reply))


def _aider_lines(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each line's author, and its text without the leading mark.

    A reply may have headings and quotes that look like marks. Aider ends its own marked lines with two
    spaces, which tells them apart unless an editor has trimmed the file.
    """
    ending = None
    for line in (line.rstrip("\n") for line in lines):
        mark = _MARK.match(line)
        if mark and ending is None:
            ending = "  " if line.endswith("  ") else ""
        if line.startswith(AIDER_START):
            yield _START, line.removeprefix(AIDER_START)
        elif mark and line.endswith(ending or ""):
            yield _AUTHORS[mark[1]], line[mark.end() :].rstrip()
        else:
            yield ASSISTANT, line


def _aider_prompt(typed: str) -> str:
    """Return the prompt in what the user typed, or an empty string if it is only a command."""
    typed = typed.strip()
    words = without_command(typed)
    if words != typed:
        return words if typed.split()[0] in _COMMANDS_WITH_A_PROMPT else ""
    return "" if typed == "<blank>" or typed.startswith("!") else typed


SPECSTORY_STARTS = (b"<!-- Generated by SpecStory", b"## SpecStory")

_SPEAKER = re.compile(r"_\*\*(?P<role>User|Assistant|Agent|)(?P<about>(?: [^\n]{0,200})?)\*\*_\s*\Z")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?(?:Z|[+-]\d\d:?\d\d)?)\)")
_SESSION = re.compile(r"<!-- .{0,60} Session (\S+)")
_TITLE = re.compile(r"#+ (?!SpecStory|Untitled|\d{4}-)(.{1,300}?)(?: \([^()]{8,40}\))?\s*\Z")
_THOUGHT = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)
_TOOL_USE = re.compile(r"<tool-use\b.*?(?:</tool-use>|\Z)", re.DOTALL)
# Older files set a tool call off only by rules above and below it.
_BARE_TOOL_USE = ("Tool use:", "Read file:", "<details>")
_RULE = re.compile(r"(?m)^---[ \t]*$")


def read_specstory(lines: Iterable[str], name: str, directory: str) -> Iterator[Event]:
    """Yield the events of one saved conversation, and its title."""
    factory, title = TurnFactory(name, directory=directory), ""
    for heading, text in _specstory_sections(lines):
        if heading is None:
            factory.thread = session[1] if (session := _SESSION.search(text)) else ""
            title = next((found[1] for found in map(_TITLE.match, text.split("\n")) if found), "")
        if time := _TIME.search(heading["about"] if heading else text):
            factory.at = parse_timestamp(time[1]) or factory.at
        if heading is None:
            continue
        in_subagent = "sidechain" in heading["about"]
        if heading["role"] != "User":
            yield from _specstory_reply(factory, SUBAGENT if in_subagent else ASSISTANT, text)
        elif not in_subagent:
            yield from factory.turns(split_prompt(text.strip().removesuffix("---")))
    yield from factory.title(title)


def _specstory_sections(lines: Iterable[str]) -> Iterator[tuple[re.Match[str] | None, str]]:
    """Yield each speaker's heading with its text, ignoring headings inside code or a tool's output."""
    heading, body, fence, in_tool = None, list[str](), "", False
    for line in lines:
        speaker = _SPEAKER.match(line)
        # A reply may leave a fence open, so a heading that follows a rule counts all the same.
        if speaker and not in_tool and (not fence or body[-2:] == ["---\n", "\n"]):
            yield heading, "".join(body)
            heading, body, fence = speaker, [], ""
            continue
        body.append(line)
        in_tool = (in_tool or line.startswith("<tool-use")) and "</tool-use>" not in line
        if ticks := re.match(r"`{3,}(?=[^`]*$)", line.lstrip()):
            fence = ticks[0] if not fence else "" if line.strip().startswith(fence) else fence
    yield heading, "".join(body)


def _specstory_reply(factory: TurnFactory, speaker: str, text: str) -> Iterator[Event]:
    """Yield a reply's text as turns, with an `Action` for each tool call between them."""
    blocks: list[str] = []
    for block in _RULE.split(_TOOL_USE.sub("\n---\nTool use:\n---\n", _THOUGHT.sub("", text))):
        if block.lstrip().startswith(_BARE_TOOL_USE):
            yield from factory.turns(pieces_of(speaker, blocks))
            yield Action(factory.thread)
            blocks = []
        else:
            blocks.append(block)
    yield from factory.turns(pieces_of(speaker, blocks))
