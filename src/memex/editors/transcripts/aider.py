"""Aider's `.aider.chat.history.md`: `####` begins a line of the user's, and `>` a line of Aider's own."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from memex.editors.events import ASSISTANT, USER, Action, Event, parse_timestamp, pieces_of
from memex.editors.prompts import split_prompt, without_command
from memex.editors.transcripts.unnamed import TurnFactory

BEGINNING = "# aider chat started at "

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


def read(lines: Iterable[str], directory: str) -> Iterator[Event]:
    """Yield the events of each session in a history file."""
    factory, last_prompt, reply = TurnFactory("aider"), "", list[str]()
    has_prompt = False
    for author, group in groupby(_with_authors(lines), key=lambda line: line[0]):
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
            prompt = _prompt(text) if author == USER else ""
            if prompt != last_prompt:  # What follows /ask is logged again without it.
                yield from factory.turns(split_prompt(prompt))
            last_prompt = prompt if prompt != text.strip() else ""
            has_prompt = bool(prompt)
    yield from factory.turns(pieces_of(ASSISTANT, reply))


def _with_authors(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each line's author, and its text without the leading mark.

    A reply may have headings and quotes that look like marks. Aider ends its own marked lines with two
    spaces, which tells them apart unless an editor has trimmed the file.
    """
    ending = None
    for line in (line.rstrip("\n") for line in lines):
        mark = _MARK.match(line)
        if mark and ending is None:
            ending = "  " if line.endswith("  ") else ""
        if line.startswith(BEGINNING):
            yield _START, line.removeprefix(BEGINNING)
        elif mark and line.endswith(ending or ""):
            yield _AUTHORS[mark[1]], line[mark.end() :].rstrip()
        else:
            yield ASSISTANT, line


def _prompt(typed: str) -> str:
    """Return the prompt in what the user typed, or an empty string if it is only a command."""
    typed = typed.strip()
    words = without_command(typed)
    if words != typed:
        return words if typed.split()[0] in _COMMANDS_WITH_A_PROMPT else ""
    return "" if typed == "<blank>" or typed.startswith("!") else typed
