"""Transcripts in plain text or markdown. They have no ids, so their turns are identified by hashes.

- Plain text, in which `Speaker: ` begins each turn.
- Markdown in which a heading such as `## User`, or a bold label, begins each turn.
- Aider's `.aider.chat.history.md`, in which `####` begins a line of the user's and `>` one of Aider's own.
- The markdown that SpecStory saves in `.specstory/history`, for Cursor, Copilot and others.
"""

import math
import os
import re
from bisect import bisect
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from memex.domain import categories, limits, times
from memex.domain.hooks import AGENT_SPEAKERS, is_agent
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
from memex.text.dates import AmbiguousTimeError, read_times
from memex.text.patterns import without_colours
from memex.text.secrets import names_a_secret, redact
from memex.text.words import NAME_LETTERS, composed, word_set


def text_hash(speaker: str | None, text: str) -> str:
    """Hash a turn for its id. A secret in it could be guessed from the hash, so it is left out."""
    return digest(redact(f"{speaker}: {text[: limits.MEMORY_BYTES]}"))[:12]


def settled_times(written: Sequence[str | None]) -> list[date | None]:
    """Read all the dates or times of a chat. If none shows whether the day comes first, LC_TIME must."""
    cells = [("the time", text) for text in written]
    try:
        return read_times(cells, is_a_log=True)
    except AmbiguousTimeError as error:
        if "day first or month first" not in str(error):
            raise
        if not (locale := re.match(r"[a-z]{2,3}_([A-Z]{2})", os.environ.get("LC_TIME", ""))):
            hint = "or say which with LC_TIME=en_GB (day first) or LC_TIME=en_US"
            raise AmbiguousTimeError(f"{error}, {hint}") from None
    example = "12/31/2000" if locale[1] in ("US", "PH") else "31/12/2000"
    return read_times([("the locale's date", example), *cells], is_a_log=True)[1:]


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
            key = text_hash(speaker, text)
            self._seen[key] += 1
            self.thread = self.thread or f"{self._file_name}-{key}"
            turn_id = f"{self.thread}-{key}-{self._seen[key]}"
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
MAX_PREAMBLE_LINES = 30


class TextTurn(NamedTuple):
    """A turn of a plain-text conversation. `key` hashes its text, so edits elsewhere do not change it."""

    speaker: str | None
    text: str
    at: int | None
    key: str


def read_plain(lines: Iterable[str], name: str) -> Iterator[Turn]:
    """Yield the turns of a text in which `Speaker: ` begins each, with an optional `[time]` before it.

    The text may not be a transcript at all. If many lines come before the first speaker, nothing is yielded.
    A few such lines are dropped. Where several people speak, those with names are not taken for the user.
    """
    turns = plain_turns(lines, MAX_PREAMBLE_LINES)
    named = {turn.speaker for turn in turns if turn.speaker and not _AGENT_NAME.fullmatch(turn.speaker)}
    others = {name for name in named if not _USER_NAME.fullmatch(name)} if len(named) > 1 else set()
    thread = ""
    for speaker, text, at, key in turns:
        if speaker:
            thread = thread or f"{name}-{key.partition('-')[0]}"
            category = categories.CHAT if speaker in others else ""
            yield Turn(thread, speaker, text, f"{thread}-{key}", at, category=category)


def with_plain_ids(turns: Iterable[Turn], lines: Iterable[str], name: str) -> Iterator[Turn]:
    """Add the id that each turn has if its file was once mined as lines of `Speaker: text`."""
    thread, ids = "", dict[str, deque[str]]()
    for heading, text, key in _keyed_turns(lines, MAX_PREAMBLE_LINES):
        if heading:
            thread = thread or f"{name}-{key.partition('-')[0]}"
            ids.setdefault(text.partition("\n")[0], deque()).append(f"{thread}-{key}")
    for turn in turns:
        waiting = ids.get(turn.text.partition("\n")[0])
        yield turn._replace(former_id=waiting.popleft()) if waiting else turn


def plain_turns(lines: Iterable[str], max_preamble_lines: float = math.inf) -> list[TextTurn]:
    """Return the turns in these lines. Text before the first speaker is a turn without a speaker."""
    turns = list(_keyed_turns(lines, max_preamble_lines))
    moments = _times_of([heading and heading["at"] for heading, _, _ in turns])
    return [
        TextTurn(heading and composed(heading["speaker"]), text, at, key)
        for (heading, text, key), at in zip(turns, moments, strict=True)
    ]


def _keyed_turns(
    lines: Iterable[str], max_preamble_lines: float
) -> Iterator[tuple[re.Match[str] | None, str, str]]:
    """Yield the match for each turn's speaker, with the turn's text and key."""
    seen = Counter[str]()
    for heading, body in _split_plain(lines, max_preamble_lines):
        if text := "".join(body).strip():
            key = text_hash(heading and composed(heading["speaker"]), text)
            seen[key] += 1
            yield heading, text, f"{key}-{seen[key]}"


def _times_of(written: Sequence[str | None]) -> list[int | None]:
    """Parse the texts beside the speakers' names. One that is no date, such as a time of day, gives None.

    Raises `InvalidInputError` for a date that is ambiguous or cannot be read.
    """
    dated = settled_times([text if _LIKE_A_DATE.search(text or "") else None for text in written])
    return [
        times.from_datetime(moment) if moment else parse_timestamp(text)
        for text, moment in zip(written, dated, strict=True)
    ]


def opens_a_plain_turn(line: str) -> re.Match[str] | None:
    """Match the time and speaker at the start of a line like `Wren: text`."""
    start = _TURN.match(line.replace("\xa0", " "))
    return start if start and _is_a_speaker(start) else None


def _split_plain(
    lines: Iterable[str], max_preamble_lines: float
) -> Iterator[tuple[re.Match[str] | None, list[str]]]:
    """Yield the match for each turn's speaker, with the turn's lines."""
    heading, body = None, list[str]()
    fenced = private = in_key = False
    for number, line in enumerate(map(without_colours, lines)):
        # A line inside code, a private span or a key may look like a turn.
        if not (fenced or private or in_key) and (start := opens_a_plain_turn(line)):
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


_USER_NAME = re.compile(r"(?i:user|human|you|me|prompt|question|benutzer|usuario|utilisateur|用户)")
_AGENT_NAME = re.compile(
    rf"(?i:(?:ai |github |google )?(?:{'|'.join(AGENT_SPEAKERS)}|gpt|copilot|cursor|grok|deepseek|perplexity"
    r"|llm|response|answer|system|tool|assistent|asistente|助手)"
    r"(?:[ -](?:\d[\w.]{0,9}|code|cli|ai|opus|sonnet|haiku|pro|flash|mini|turbo|response|output)){0,3})"
)
_EMOJI, _BOLD = r"(?:[^\0-\x7f\w]{1,7} ?)?", r"(?:\*\*|__)?"
# A name as a heading or in bold. A number, a time or the model may follow it, and after a colon the text.
_LABEL = re.compile(
    rf" {{0,3}}(?:(?P<level>#{{1,6}})[ \t]+)?{_EMOJI}(?P<bold>\*\*|__)?{_EMOJI}"
    rf"(?:(?P<user>{_USER_NAME.pattern})|(?P<agent>{_AGENT_NAME.pattern}))(?P<said> said)?"
    rf"(?: #?\d{{1,4}})?{_BOLD}(?: [(\[](?P<about>[^()\[\]]{{1,60}})[)\]]{_BOLD})?"
    rf"(?:[:：]{_BOLD}(?:\s+|\Z)|(?: [-–—·|] (?P<time>\d[^*]{{3,40}}?){_BOLD})?\s*\Z)"
)
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*\Z)|~{3,})")
_CLOSING_RULE = re.compile(r"(?:\A|\n)(?:-{3,}|\*{3,}|_{3,})\Z")


def has_role(line: str) -> bool:
    """True if a line opens a turn of the user's or an agent's, as `## User` and `Assistant: text` do."""
    start = opens_a_plain_turn(line)
    return bool(_label_in(line) or (start and start["speaker"].lower() in _ROLES))


def _label_in(line: str) -> re.Match[str] | None:
    label = _LABEL.match(line)
    return label if label and (label["level"] or label["bold"] or label["said"]) else None


def is_labelled(opening: Sequence[str]) -> bool:
    """True if headings or bold labels mark the first turn of these lines."""
    first = next(filter(has_role, opening[: MAX_PREAMBLE_LINES + 1]), "")
    return _label_in(first) is not None


def read_labelled(lines: Sequence[str], name: str) -> Iterator[Turn]:
    """Yield the turns of a chat with an agent, in which each begins with a heading or a bold label.

    Nothing is yielded unless both sides have labels.
    """
    starts = _turn_starts(dict(_labels_outside_code(lines)))
    moments = _times_of([label["about"] or label["time"] for _, label in starts])
    factory = TurnFactory(re.sub(r" \(\d+\)\Z", "", name))  # As a browser names a second download.
    ends = [number for number, _ in starts[1:]] + [len(lines)]
    for (number, label), end, at in zip(starts, ends, moments, strict=False):
        text = "\n".join([lines[number][label.end() :], *lines[number + 1 : end]])
        text, factory.at = _CLOSING_RULE.sub("", text.strip()), at or factory.at
        if label["user"]:
            yield from factory.turns(split_prompt(text))
        else:
            speaker = label["agent"].lower() if is_agent(label["agent"]) else ASSISTANT
            yield from factory.turns(pieces_of(speaker, text))


def _labels_outside_code(lines: Sequence[str]) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield each label with the number of its line. A fence that is never closed hides none."""
    fence, fenced = "", []
    for number, line in enumerate(lines):
        if label := _label_in(line):
            fenced.append((number, label))
        elif ticks := _FENCE.match(line):
            if not fence:
                yield from fenced
                fence, fenced = ticks[1], []
            elif ticks[1].startswith(fence) and not line[ticks.end() :].strip():
                fence, fenced = "", []
    yield from fenced


def _turn_starts(labels: dict[int, re.Match[str]]) -> list[tuple[int, re.Match[str]]]:
    """Return the labels that begin turns, as opposed to headings within one.

    The user's are all written like the first. The agent's is the one that most of them are followed by, or
    else the first that follows, since the model may change.
    """

    def form(label: re.Match[str]) -> tuple[object, ...]:
        return label["level"], bool(label["bold"]), (label["user"] or label["agent"]).lower()

    first = next((form(label) for label in labels.values() if label["user"]), None)
    prompts = [number for number, label in labels.items() if form(label) == first]
    replies = [number for number, label in labels.items() if label["agent"]]
    if not (first and replies):
        return []
    replies = [number for number in replies if form(labels[number])[:2] == first[:2]] or replies
    exchanges = [
        replies[bisect(replies, start) : bisect(replies, end)]
        for start, end in pairwise([-1, *prompts, math.inf])
    ]
    counts = Counter(
        used for exchange in exchanges[1:] for used in dict.fromkeys(form(labels[at]) for at in exchange)
    )
    usual = max(counts, key=lambda used: counts[used], default=None)
    chosen = [
        [number for number in exchange if form(labels[number]) == usual] or exchange[: bool(position)]
        for position, exchange in enumerate(exchanges)
    ]
    return [(number, labels[number]) for number in sorted(chain(prompts, *chosen))]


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
