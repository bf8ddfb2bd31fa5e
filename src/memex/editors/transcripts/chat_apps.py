"""Chats between people, as text: WhatsApp's export, Zoom's saved chat, subtitles, and what Slack copies.

They have no ids. A turn's is a hash of its time, speaker and text, and so is the same in any later export.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from memex.domain import categories, times
from memex.domain.errors import InvalidInputError
from memex.domain.names import digest
from memex.editors.events import Turn
from memex.editors.transcripts import text_formats
from memex.editors.transcripts.text_formats import MAX_PREAMBLE_LINES, text_hash
from memex.text import subtitles
from memex.text.dates import WEEKDAYS
from memex.text.words import composed


class ChatFile(NamedTuple):
    """A file's lines, without their ends. `saved` is the local time at which it was last written."""

    name: str
    lines: Sequence[str]
    saved: datetime


class _Message(NamedTuple):
    """`stamp` is as much of its time as every export of it gives alike."""

    speaker: str
    text: str
    stamp: str
    at: datetime | None


_DIRECTION_MARKS = dict.fromkeys([0x200E, 0x200F, *range(0x202A, 0x202F), *range(0x2066, 0x206A)])


def _turns(app: str, messages: Iterable[_Message], thread: str = "") -> Iterator[Turn]:
    """Yield the messages that have text as turns. Without `thread`, the first of them names it."""
    seen = Counter[str]()
    for speaker, text, stamp, at in messages:
        speaker = composed(" ".join(speaker.translate(_DIRECTION_MARKS).split())).removeprefix("~ ")
        if text := text.strip():
            key = f"{stamp} {text_hash(speaker, text)}"
            seen[key] += 1
            thread = thread or f"{app}-{digest(key)[:12]}"
            moment = times.from_datetime(at) if at else None
            yield Turn(
                thread,
                speaker or "speaker",
                text,
                f"{app} {key} {seen[key]}",
                moment,
                category=categories.CHAT,
            )


def _split(
    lines: Iterable[str],
    opening: re.Pattern[str],
    is_alike: Callable[[re.Match[str], re.Match[str]], bool] = lambda _, __: True,
) -> list[tuple[re.Match[str], list[str]]]:
    """Return the match of each line that opens a message, with the rest of it and the lines that follow.

    A match that is not alike to the first is only quoted in a message.
    """
    messages: list[tuple[re.Match[str], list[str]]] = []
    for line in lines:
        if (found := opening.match(line)) and (not messages or is_alike(found, messages[0][0])):
            messages.append((found, [line[found.end() :]]))
        elif messages:
            messages[-1][1].append(line)
    return messages


_HALVES = {
    "上午": "a",
    "午前": "a",
    "오전": "a",
    "下午": "p",
    "午後": "p",
    "오후": "p",
    "vorm": "a",
    "nachm": "p",
}
_HALF = rf"(?:{'|'.join(_HALVES)}|[AaPp]\.?\s?[Mm])\.?"
_CLOCK = rf"(?:{_HALF}\s?)?\d\d?[:.]\d\d(?:[:.]\d\d)?(?:\s?{_HALF})?"


def _clock(written: str) -> timedelta:
    """Return a time of day, by 12 or 24 hours, as the time since midnight."""
    hours, minutes, seconds, *_ = *map(int, re.findall(r"\d+", written)), 0
    if half := re.search(r"[^\W\d]+", written):
        hours = hours % 12 + 12 * _HALVES.get(half[0], half[0]).lower().startswith("p")
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time.min)


_DAY = r"\d{1,4}[./-] ?\d\d?[./-] ?\d{1,4}\.?"
# Android puts a dash after the time, and iOS brackets around it. The web app copies the time first.
_WHATSAPP = re.compile(
    rf"[\u200e\u200f]?(?P<bracket>\[)?(?=(?:{_CLOCK}, )?(?P<day>{_DAY}))(?:{_DAY},?\s(?:klo |à )?)?"
    rf"(?P<clock>{_CLOCK})(?(bracket)(?:, {_DAY})?\]|\s[-–])\s"
)
_PUNCTUATION = re.compile(r"[\[\],:/-]")
_WHATSAPP_SPEAKER = re.compile(r'([^:"“”„«]{1,60}):(?:\s|\Z)')
# iOS marks all of WhatsApp's own words with U+200E. Android brackets those that stand for a picture.
_WHATSAPP_NOTICE = re.compile(
    r"\A\u200e(?s:.*)|\u200e(?:<[^<>\n]{1,300}>|\w{1,20} omitted)"
    r"|<(?:This message was edited|attached: [^<>\n]+)>"
    r"|\A<(?!private)[^\W\d_]+(?: [^\W\d_]+){1,5}>$|\A[^\n]{1,300}\.\w{2,5} \(file attached\)$"
    r"|\A(?:This message was deleted|You deleted this message|Missed (?:voice|video) call|null)\.?\Z",
    re.MULTILINE,
)


def _opens_whatsapp(line: str) -> bool:
    """True unless the line is as likely typed, as `[2026-03-10 09:00] Wren: text` is."""
    if not (found := _WHATSAPP.match(line)):
        return False
    is_typed = re.match(r"\d{4}-", found["day"]) or ("," not in found[0] and found["clock"].count(":") == 1)
    return not (found["bracket"] and is_typed) or "\u200e" in line


def _have_the_same_marks(stamp: re.Match[str], other: re.Match[str]) -> bool:
    return _PUNCTUATION.findall(stamp[0].replace("–", "-")) == _PUNCTUATION.findall(
        other[0].replace("–", "-")
    )


def _read_whatsapp(file: ChatFile) -> Iterator[Turn]:
    """Yield the turns of a chat, without WhatsApp's notices and its placeholders for media."""
    split = _split(file.lines, _WHATSAPP, _have_the_same_marks)
    written = list(dict.fromkeys(opening["day"] for opening, _ in split))
    spelt = [re.sub(r"^(\d{4})\D+(\d+)\D+(\d+)\.?", r"\1-\2-\3", day) for day in written]
    days = dict(zip(written, text_formats.settled_times(spelt), strict=True))
    messages = []
    for opening, lines in split:
        text = "\n".join(lines).rstrip()
        if (speaker := _WHATSAPP_SPEAKER.match(lines[0].rstrip())) and (day := days[opening["day"]]):
            at = _midnight(day) + _clock(opening["clock"])
            said = _WHATSAPP_NOTICE.sub("", text[speaker.end() :])
            messages.append(_Message(speaker[1], said, f"{at:%Y-%m-%d %H:%M}", at))
    # The file or its zip is named after the chat, in the phone's language.
    titles = [re.sub(r"(?: ?\(\d+\))?(?:\.\w{3})?$", "", part, count=1) for part in PurePath(file.name).parts]
    title = next((title for title in reversed(titles[-2:]) if re.search(r"WhatsApp\W.*\w \w", title)), "")
    return _turns("whatsapp", messages, composed(title))


_FROM, _TO = "From|Von|De|Da|Van", "to|an|à|a|para|aan"
_ZOOM_CLOCK = r"\d\d?:\d\d:\d\d"
_ZOOM = (
    # As saved by the app.
    re.compile(
        rf"(?:(?P<day>\d{{4}}-\d\d-\d\d) )?(?P<clock>{_ZOOM_CLOCK})\s++(?:{_FROM})\s++"
        rf"(?P<speaker>[^:]{{1,200}}?)"
        rf"(?:\s++(?:{_TO}|To)\s++[^:]{{1,200}})?\s?:(?:\s|\Z)"
    ),
    # Beside a recording, from whose start it counts.
    re.compile(rf"(?P<elapsed>{_ZOOM_CLOCK})[ \t]++(?P<speaker>[^:\t]{{1,100}}?) ?:(?:\s|\Z)"),
    # As copied from the window.
    re.compile(
        rf"(?:From (?P<speaker>[^:]{{1,100}}?) to [^:]{{1,100}}?|(?P<sender>[^:]{{1,100}}?) to Everyone)"
        rf":?\s++\(?(?P<clock>{_CLOCK})\)?\s*\Z"
    ),
    # Saved captions.
    re.compile(rf"\[(?P<speaker>[^\[\]]{{1,100}})\] (?P<clock>{_ZOOM_CLOCK})\s*\Z"),
)
_ZOOM_NOTICE = re.compile(
    r'\A(?:Reacted to ["“]|Removed an? \S{1,20} reaction from )(?s:.*)|\AReplying to ["“].*'
)
_RECORDING_START = re.compile(r"GMT(\d{8})-(\d{6})")
_MEETING_START = re.compile(r"(\d{4}-\d\d-\d\d)(?: (\d\d\.\d\d\.\d\d))?")


def _read_zoom(file: ChatFile, layout: re.Pattern[str]) -> Iterator[Turn]:
    """Yield the turns of a meeting's chat, without reactions. Its day is in the file's path, if anywhere."""
    messages, start = [], _meeting_start(file.name)
    day, previous = _midnight((start or file.saved).date()), timedelta()
    for opening, lines in _split(file.lines, layout):
        parts = opening.groupdict()
        clock = _clock(parts.get("clock") or parts["elapsed"])
        if "elapsed" in parts or (start and start.tzinfo and not parts.get("day")):
            at = start and start + clock
        else:
            day += timedelta(days=previous - clock > timedelta(hours=12))  # Past midnight.
            at, previous = (_parse_start(parts.get("day") or "") or day) + clock, clock
        text = "\n".join(line.removeprefix("\t") for line in lines).strip()
        speaker = parts["speaker"] or parts["sender"]
        messages.append(_Message(speaker, _ZOOM_NOTICE.sub("", text), str(clock), at))
    return _meeting_turns(messages)


def _read_subtitles(file: ChatFile) -> Iterator[Turn]:
    """Yield a turn for all that a speaker says in a row. Its first line identifies it, since it may go on."""
    try:
        speeches = subtitles.speeches("\n".join(file.lines))
    except ValueError as error:
        raise InvalidInputError(f"{file.name} is damaged, or is no WebVTT file: {error}") from None
    start = _meeting_start(file.name)
    openings = (
        _Message(speaker or "", lines[0], str(second), start and start + timedelta(seconds=second))
        for speaker, second, lines in speeches
    )
    for turn, speech in zip(_meeting_turns(openings), speeches, strict=True):
        yield turn._replace(text=" ".join(speech.lines))


def _meeting_turns(messages: Iterable[_Message]) -> Iterator[Turn]:
    """Yield a meeting's turns. They have no day, so the first tells them from those of other meetings."""
    return (turn._replace(id=f"{turn.thread} {turn.id}") for turn in _turns("meeting", messages))


def _meeting_start(name: str) -> datetime | None:
    """Return the time that Zoom puts in the name of a recording, or of a meeting's folder."""
    for part in reversed(PurePath(name).parts[-2:]):
        if recording := _RECORDING_START.search(part):
            start = _parse_start("T".join(recording.groups()))
            return start and start.replace(tzinfo=UTC)
        if meeting := _MEETING_START.search(part):
            return _parse_start(meeting[0].replace(".", ":"))
    return None


def _parse_start(text: str) -> datetime | None:
    with suppress(ValueError):
        if 1970 < (start := datetime.fromisoformat(text)).year < 9000:
            return start
    return None


_SLACK_DAY = (
    rf"(?i:today|yesterday|(?:{'|'.join(WEEKDAYS)})(?!,))"
    r"|(?:[A-Z][a-z]+day,? )?(?:[A-Z][a-z]{2,8} \d\d?(?:st|nd|rd|th)?|\d\d?(?:st|nd|rd|th)? [A-Z][a-z]{2,8})"
    r"(?:,? \d{4})?"
)
_SLACK_TIME = re.compile(
    r"(?P<name>[^\s:\[][^:\[]{0,60}?)??(?:\s?:[\w+-]{1,60}:){0,3}(?:\s?APP)?(?P<gap>\s{0,8})(?P<bracket>\[)?"
    rf"(?<![\d:])(?:(?:(?P<day>{_SLACK_DAY}) at )?(?P<clock>\d\d?:\d\d(?::\d\d)?(?P<half>\s?[AaPp][Mm])?)"
    r"|(?:< )?\d\d? (?:minute|hour|day|month|year)s? ago|Just now)(?(bracket)\]\s*|\s*\Z)"
)
_SLACK_NAME = re.compile(
    r"(?!.*[,!?:])(?:[\w.-]+|[^\Wa-z\d]\S*(?: (?:[^\sa-z]\S*|van|von|der?|da|bin)){0,5})"
)
# What Slack shows below a message: reactions, the link to its thread, and the line between days.
_SLACK_FOOTER = re.compile(
    r"|New|APP|\(edited\)|(?::[\w+-]+:)+\d+|\d+ repl(?:y|ies)(?:\s*Last reply.*)?"
    rf"|Last reply .*|.{{0,40}}View thread|(?P<day>{_SLACK_DAY})"
)
_SLACK_REACTIONS = re.compile(r"(?:\n:[\w+:-]{1,80}:\n\d{1,4}){1,30}\Z| ?\(edited\)(?=\s*$)", re.MULTILINE)


def _slack_messages(lines: Iterable[str]) -> list[tuple[str, re.Match[str], list[str]]]:
    """Return each message's speaker, the match of its time, and its lines, after those that come first.

    The name stands before the time or on the line above. A time alone is more from the same speaker.
    """
    messages: list[tuple[str, re.Match[str], list[str]]] = []
    body, speakers = list[str](), set[str]()
    for line in lines:
        found = _SLACK_TIME.match(line)
        first = messages[0][1] if messages else found
        speaker = (found["name"] or "").strip() if found else ""
        if found and first and speaker:
            is_narrow_layout = first["name"] and first["half"] and len(first["gap"]) == 1
            is_set_off = len(found["gap"]) > 1 or found["bracket"] or is_narrow_layout
            if not (is_set_off and _SLACK_NAME.fullmatch(speaker)) or line[found.end() :]:
                found = None
        elif found and first:
            if body[-1:] == ["APP"]:
                body.pop()
            above = re.sub(r"(?<!\s)\s*+:[\w+:-]{1,100}:\Z", "", body[-1].strip()) if body else ""
            is_full = not found["bracket"] and (found["gap"] or found["half"] or found["day"])
            stands_apart = not messages or above in speakers or (len(body) > 2 and not body[-2].strip())
            if not first["name"] and _SLACK_NAME.fullmatch(above) and (is_full or stands_apart):
                speaker = above
                body.pop()
            elif messages:
                speaker = messages[-1][0]
        if found and speaker:
            if not messages:
                messages.append(("", found, body))
            messages.append((speaker, found, body := [line[found.end() :]]))
            speakers.add(speaker)
        else:
            body.append(line)
    return messages


def _read_slack(file: ChatFile) -> Iterator[Turn]:
    """Yield the turns that were copied from a channel or thread, without reactions and counts of replies."""
    messages, day = list[_Message](), None
    for speaker, found, lines in _slack_messages(file.lines):
        day = _slack_day(found["day"], file.saved) or day
        clock = _clock(found["clock"] or "0:00")
        if not found["half"] and messages and (before := messages[-1].at) and speaker == messages[-1].speaker:
            half_a_day = timedelta(hours=12)  # A later message in a run has no AM or PM.
            clock += half_a_day * (clock < before - _midnight(before.date()) <= clock + half_a_day)
        at = _midnight(day or file.saved.date()) + clock if found["clock"] else None
        if at and not day and at > file.saved:
            at -= timedelta(days=1)
        while len(lines) > (2 if speaker else 0) and (footer := _SLACK_FOOTER.fullmatch(lines[-1].strip())):
            day = _slack_day(footer["day"], file.saved) or day
            lines.pop()
        text = _SLACK_REACTIONS.sub("", "\n".join(lines).rstrip())
        if speaker:
            messages.append(_Message(speaker, text, str(clock), at))
    return _turns("slack", messages)


def _slack_day(written: str | None, saved: datetime) -> date | None:
    """Return the latest day, up to that of the copy, which a text such as `Monday` or `Mar 4th` can mean."""
    from dateutil import parser

    word, today = (written or "").lower(), saved.date()
    if word in ("today", "yesterday"):
        return today - timedelta(days=word == "yesterday")
    if word in WEEKDAYS:
        return today - timedelta(days=(today.weekday() - WEEKDAYS.index(word)) % 7 or 7)
    for year in (today.year, today.year - 1) if word else ():
        with suppress(ValueError, OverflowError):
            day = parser.parse(word, default=saved.replace(year, 1, 1)).date()
            if day.year > 1970 and day <= today:
                return day
    return None


Reader = Callable[[ChatFile], Iterable[Turn]]


def reader_for(opening: Sequence[str]) -> Reader | None:
    """Return the reader of the chat that begins with these lines, or None if it is of no known app.

    A chat may quote another, so the layout that comes first wins.
    """
    if opening and opening[0].startswith("WEBVTT"):
        return _read_subtitles
    preamble = opening[: MAX_PREAMBLE_LINES + 1]

    def first_line(opens: Callable[[str], object]) -> int:
        return next((number for number, line in enumerate(preamble) if opens(line)), len(preamble))

    slack = _slack_messages(opening)
    starts: list[tuple[int, int, Reader]] = [
        (first_line(_opens_whatsapp), len(_split(opening, _WHATSAPP)), _read_whatsapp),
        *(
            (first_line(layout.match), len(_split(opening, layout)), partial(_read_zoom, layout=layout))
            for layout in _ZOOM
        ),
        (len(slack[0][2]) if slack else len(preamble), len(slack) - 1, _read_slack),
    ]
    start, count, reader = min(starts, key=lambda candidate: candidate[0])
    if start >= len(preamble) or first_line(text_formats.has_role) <= start:
        return None
    typed = [number for number, line in enumerate(opening) if text_formats.opens_a_plain_turn(line)]
    return reader if not typed or start <= typed[0] or count > len(typed) else None
