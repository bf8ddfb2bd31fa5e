"""Who says what in WebVTT subtitles, such as a meeting's transcript."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

_SPACES_AFTER_TIMES = re.compile(r"(?m)^(\d[\d:.]*+ --> .*\n)[^\S\n]++\n")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*+)?\s++([^<>]++)>")
_CUE_TAG = re.compile(r"<(?!/?private)[/\w][^<>]*+>")
_NAMED_CUE = re.compile(r"(\w[^\s:]{0,30}+(?:\s[^\s:]{1,30}+){0,3}):\s")


class Speech(NamedTuple):
    """The lines that one speaker says in a row, and the second at which they begin."""

    speaker: str | None
    start: int
    lines: list[str]


def speeches(text: str) -> list[Speech]:
    """Return what the cues say, without their numbers, times and tags. Raises `ValueError` for no cues."""
    import webvtt
    from webvtt.errors import MalformedCaptionError, MalformedFileError

    # A line of spaces is an empty line of text where it begins a cue, and elsewhere it ends one.
    source = re.sub(r"(?m)^[^\S\n]++$", "", _SPACES_AFTER_TIMES.sub(r"\1", text.lstrip()))
    try:
        captions = webvtt.from_string(source).captions
    except (MalformedCaptionError, MalformedFileError) as error:
        raise ValueError(error) from error
    if not captions:
        raise ValueError("it has no cues")
    said: list[Speech] = []
    is_rolling = "><c>" in source  # Captions that appear word by word.
    for caption in captions:
        lines = list(_cue_lines(caption.lines))
        # Rolling captions begin with the line that the cue before ended with.
        repeats = said and lines[:1] == [(said[-1].speaker, said[-1].lines[-1])]
        for speaker, line in lines[1:] if repeats and (len(lines) > 1 or is_rolling) else lines:
            if not said or said[-1].speaker != speaker:
                said.append(Speech(speaker, caption.start_in_seconds, []))
            said[-1].lines.append(line)
    return said


def _cue_lines(lines: list[str]) -> Iterator[tuple[str | None, str]]:
    """Yield a cue's lines with their speakers, who are named in a voice tag or before a colon."""
    speaker = None
    for line in lines:
        unvoiced, *voiced = _VOICE.split(line)
        for voice, marked in [(None, unvoiced), *zip(voiced[::2], voiced[1::2], strict=True)]:
            text = " ".join(html.unescape(_CUE_TAG.sub("", marked)).split())
            if voice:
                speaker = html.unescape(voice).strip()
            elif not speaker and (named := _NAMED_CUE.match(text)):
                speaker, text = named[1], text[named.end() :]
            if text:
                yield speaker, text
