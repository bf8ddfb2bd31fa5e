"""Aider's `.aider.chat.history.md`: `####` begins a line of the user's, and `>` a line of Aider's own."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from memex.editors.events import ASSISTANT, USER, Action, Event, moment, spoken
from memex.editors.prompts import split_prompt, without_command
from memex.editors.transcripts.unnamed import UnnamedConversation

BEGINNING = "# aider chat started at "

_START, _AIDER = "start", "aider"
_AUTHORS = {"####": USER, ">": _AIDER}
_MARK = re.compile(r"(####|>)(?:\s|\Z)")
# Any other command takes file names, a shell command or a setting.
_COMMANDS_WITH_A_PROMPT = ("/ask", "/code", "/architect", "/context", "/help")
_EDITED = re.compile(r"(?m)^Applied edit to (.+)")
_COMMITTED = re.compile(r"(?m)^Commit ([0-9a-f]{7,40}) ")
_NOT_SAID = re.compile(
    r"<(thinking-content-\w+)>.*?(?:</\1>|\Z)"
    r"|(?:^\S+\n)?^`{3,}\w*\n(?:\S+\n)?<{5,9} SEARCH\n.*?(?:^>{5,9} REPLACE\n`{3,}|\Z)",
    re.DOTALL | re.MULTILINE,
)


def read(lines: Iterable[str], directory: str) -> Iterator[Event]:
    talk, last_prompt, reply = UnnamedConversation("aider"), "", list[str]()
    is_asked = False
    for author, group in groupby(_with_authors(lines), key=lambda line: line[0]):
        text = "\n".join(line for _, line in group)
        if author == ASSISTANT:
            reply += [_NOT_SAID.sub("", text)] if is_asked else []
        elif author == _AIDER:
            files, commits = tuple(_EDITED.findall(text)), _COMMITTED.findall(text)
            if files or commits:  # Before the reply, which is the answer and no narration.
                yield Action(talk.thread, files, commits[-1] if commits else "")
        else:
            yield from talk.turns(spoken(ASSISTANT, reply))
            reply = []
            if author == _START:
                started = text.rpartition("\n")[2]
                talk = UnnamedConversation(
                    f"aider-{''.join(filter(str.isdigit, started))}", "", moment(started), directory
                )
            prompt = _prompt(text) if author == USER else ""
            if prompt != last_prompt:  # What follows /ask is logged again without it.
                yield from talk.turns(split_prompt(prompt))
            last_prompt, is_asked = prompt if prompt != text.strip() else "", bool(prompt)
    yield from talk.turns(spoken(ASSISTANT, reply))


def _with_authors(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each line with its author, and without its mark.

    A reply may have headings and quotes too. Aider ends its own marked lines with two spaces, unless an
    editor has trimmed the file.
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
    typed = typed.strip()
    words = without_command(typed)
    if words != typed:
        return words if typed.split()[0] in _COMMANDS_WITH_A_PROMPT else ""
    return "" if typed == "<blank>" or typed.startswith("!") else typed
