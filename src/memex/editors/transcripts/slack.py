"""Slack's export of a workspace: `users.json`, and a folder for each channel with a file for each day."""

import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from memex.domain import categories, limits
from memex.domain.errors import InvalidInputError
from memex.domain.untrusted import Object, object_in, objects_in, text_in
from memex.editors.events import Transcript, Turn, parse_timestamp
from memex.text.decoding import decode
from memex.text.patterns import without_colours

_DAY_FILE = re.compile(r"(?s)(?:(?P<root>.*)[/\\])?(?P<channel>[^/\\]+)[/\\]\d{4}-\d\d-\d\d\.json")
_TIMESTAMP = re.compile(rb'"ts"\s*:\s*"\d{9,10}\.\d{6}"|"client_msg_id"\s*:')
_MEMBER_LISTS = ("users.json", "org_users.json")
# Any other kind is a notice, such as that someone joined.
_SPOKEN = ("", "thread_broadcast", "reply_broadcast", "file_share", "me_message", "bot_message")
_MARKUP = re.compile(r"<(?P<sign>[@#!]?)(?P<target>[^<>|\s]+)(?:\|(?P<label>[^<>]*))?>")


def with_members(transcripts: list[Transcript]) -> list[Transcript]:
    """Give each day of an export the names of its members, and leave out the export's other files."""
    days = {found.name: day for found in transcripts if (day := _DAY_FILE.fullmatch(found.name))}
    by_path = {Path(found.name): found for found in transcripts}
    roots = {Path(day["root"] or ""): None for day in days.values()}
    members = {root: names for root in roots if (names := _members_in(root, by_path))}
    return [
        found._replace(members=members.get(Path(days[found.name]["root"] or "")))
        if found.name in days
        else found
        for found in transcripts
        if Path(found.name).parent not in members or not found.name.endswith(".json")
    ]


def _members_in(root: Path, by_path: Mapping[Path, Transcript]) -> dict[str, str]:
    """Return each member's name by id. The list is on the disk too if only one channel or day was named."""
    members: list[Object] = []
    for path in (root / name for name in _MEMBER_LISTS):
        try:
            if path in by_path or (path.is_absolute() and path.is_file()):
                with by_path[path].open() if path in by_path else path.open("rb") as stream:
                    members += objects_in(json.loads(decode(stream.read(limits.DOCUMENT_BYTES), str(path))))
        except (InvalidInputError, OSError, ValueError, RecursionError):
            continue  # It is reported as a file with no turns. Most messages name their author too.
    return {text_in(member, "id"): name for member in members if (name := _name_of(member))}


def _name_of(member: Object) -> str:
    profile = object_in(member.get("profile"))
    return text_in(profile, "real_name", "display_name") or text_in(
        member, "real_name", "display_name", "name"
    )


def is_a_day(opening: bytes) -> bool:
    """True if a JSON list that begins so holds Slack's messages."""
    return bool(_TIMESTAMP.search(opening)) and b'"role"' not in opening


def read_day(messages: Iterable[Object], file_name: str, members: Mapping[str, str]) -> Iterator[Turn]:
    """Yield the turns of one day. A channel is one conversation, and each of its threads another."""
    channel = f"slack-{day['channel']}" if (day := _DAY_FILE.fullmatch(file_name)) else "slack"
    turns = []
    for message in messages:
        author, stamp = text_in(message, "user", "bot_id"), text_in(message, "ts")
        text = _MARKUP.sub(lambda markup: _as_shown(markup, members), _text_of(message)).strip()
        if text and stamp and text_in(message, "subtype") in _SPOKEN:
            profile = object_in(message.get("user_profile") or message.get("bot_profile"))
            turn = Turn(
                f"{channel}-{parent}" if (parent := text_in(message, "thread_ts")) else channel,
                members.get(author) or text_in(message, "username") or _name_of(profile) or author or "bot",
                re.sub("&(?:amp|lt|gt);", lambda escape: html.unescape(escape[0]), text),
                f"slack {author} {stamp}",
                parse_timestamp(stamp),
                category=categories.CHAT,
            )
            turns.append(turn)
    yield from sorted(turns, key=lambda turn: (turn.thread, turn.at or 0))


def _text_of(message: Object) -> str:
    """Return a message's text, or that of its attachments, in which bots write."""
    attached = (text_in(part, "text", "fallback") for part in objects_in(message.get("attachments")))
    return without_colours(text_in(message, "text") or "\n".join(attached))


def _as_shown(markup: re.Match[str], members: Mapping[str, str]) -> str:
    """Return a mention, a channel or a link as Slack shows it."""
    sign, target, label = markup.group("sign", "target", "label")
    if sign == "!":
        return label or f"@{target}"
    if sign:
        return sign + (members.get(target) or label or target)
    if ":" not in target:  # Slack escapes what people type, but other tools that write this format do not.
        return markup[0]
    return f"{label} ({target})" if label and label not in target else label or target
