"""Gemini CLI's chats: a log in which later lines replace or take back earlier ones."""

from collections.abc import Callable, Iterator
from typing import Any

from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.ingest.transcripts.logs import Lines
from memex.ingest.transcripts.turns import ASSISTANT, USER, Place, Turn, moment, prose

_SPEAKERS = {"user": USER, "gemini": ASSISTANT}


def log(lines_from: Callable[[int], Lines], start: int, known: dict[str, Any]) -> Iterator[Turn | Place]:
    """One pass replays ids alone, and a second yields the text, so that memory holds no more than a line."""
    standing: dict[str, int] = {}  # Each message in order, with the line of its last version.
    abandoned: dict[str, int] = {}
    end = start
    for end, line in lines_from(start):
        if "$rewindTo" in line:
            target = text_in(line, "$rewindTo")
            if start > known["skip"] and target not in standing:  # It takes back what an earlier run read.
                yield from log(lines_from, known["skip"], known)
                return
            while standing:
                taken_back, abandoned[taken_back] = standing.popitem()
                if taken_back == target:
                    break
        elif "messages" in object_in(line.get("$set")):
            standing.clear()
        standing |= {text_in(message, "id"): end for message in _messages(line)}
    for offset, line in lines_from(start):
        if offset > end:
            break
        known["thread"] = text_in(line, "sessionId") or known.get("thread", "")
        known["subagent"] = known.get("subagent") or line.get("kind") == "subagent"
        for message in _messages(line):
            name = text_in(message, "id")
            if standing.get(name, abandoned.get(name)) == offset:
                yield from turns_of(message, known, abandoned=name not in standing)
        yield Place(offset, known)


def turns_of(message: Object, known: dict[str, Any], abandoned: bool = False) -> Iterator[Turn]:
    speaker = _SPEAKERS.get(text_in(message, "type"))
    # Where a prompt names files, its content holds them whole, and what was typed is kept beside it.
    text = prose(message.get("displayContent")) or prose(message.get("content"))
    if speaker and text and not (known.get("subagent") and speaker == USER):
        at, directory = moment(message.get("timestamp")), known.get("directory", "")
        yield Turn(known.get("thread", ""), speaker, text, text_in(message, "id"), at, directory, abandoned)


def _messages(line: Object) -> list[Object]:
    listed = objects_in(object_in(line.get("$set")).get("messages") or line.get("messages"))
    return [message for message in (*listed, line) if text_in(message, "id")]
