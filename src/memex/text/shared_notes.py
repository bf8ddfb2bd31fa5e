"""The markdown file in which a decision or rule is shared with a team: writing one, and reading one."""

import re
import unicodedata
from collections.abc import Callable, Collection
from typing import NamedTuple

from memex.domain import categories
from memex.domain.errors import InvalidInputError
from memex.text.decoding import normalise_line_ends
from memex.text.markdown import first_heading, read_properties
from memex.text.secrets import redact

MAX_NAME_BYTES = 60
LOCAL_PATH, LOCAL_NAME = "[local path]", "[local name]"

_CONFLICT_MARKER = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.MULTILINE)
# A model reads these as letters, but whoever approves the text sees nothing.
_INVISIBLE_LETTERS = re.compile("[\U000e0000-\U000e007f]")
_CATEGORIES = {name: name for name in categories.STATEMENTS} | {"rule": categories.PREFERENCE}
# The rest of a path, without the punctuation of the sentence around it.
_TAIL = r"""(?:[^\s"'`<>|()\[\]]*[^\s"'`<>|()\[\].,;:!?])?"""
_ABSOLUTE_PATH = re.compile(rf"(?<![\w./\\~}}>)\]*])(?:file://|/(?![/\s])|[A-Za-z]:[/\\]|\\\\(?=\w)){_TAIL}")
_QUOTED_PATH = re.compile(r"""(["'`])((?:/|[A-Za-z]:[/\\])[^"'`\n]{1,500})\1""")


class SharedNote(NamedTuple):
    """A file's text without its properties. `record_id` is the record that it says it was written from."""

    text: str
    category: str | None
    record_id: str
    problem: str = ""


def render(note: SharedNote, day: str) -> str:
    """Return the content of the file for a note that dates from `day`."""
    category = "rule" if note.category == categories.PREFERENCE else note.category
    properties = {"category": category, "date": day, "id": note.record_id}
    lines = "".join(f"{name}: {value}\n" for name, value in properties.items() if value)
    return f"---\n{lines}---\n\n{note.text}\n"


def parse(content: str) -> SharedNote:
    """Read a file, which may be written by hand. Of its properties only title, category and id count.

    Raises `InvalidInputError` if it is in the middle of a merge, or says nothing.
    """
    if _CONFLICT_MARKER.search(content):
        raise InvalidInputError("has the markers of a merge conflict, so it is left out")
    properties = read_properties(content := _INVISIBLE_LETTERS.sub("", content).lstrip())
    # Without a colon, the dashes were only rules drawn around the opening.
    text = (content[properties.end :] if ":" in content[: properties.end] else content).strip()
    if properties.title and properties.title != first_heading(text):
        text = f"# {properties.title}\n\n{text}".strip()
    if not text:
        raise InvalidInputError("has no text, so it is left out")
    category, record_id = (
        "".join(properties.values.get(name, ())[:1]).lower() for name in ("category", "id")
    )
    problem = f"is read without its properties: {properties.problem}" if properties.problem else ""
    return SharedNote(redact(text), _CATEGORIES.get(category), record_id, problem)


def file_stem(text: str) -> str:
    """Return a name for a text's file: its first words, which every file system accepts."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", re.sub("['’]", "", text[:400].lower())))
    name = "-".join(words).encode()
    if len(name) > MAX_NAME_BYTES:
        name = name[: MAX_NAME_BYTES + 1].rpartition(b"-")[0] or name[:MAX_NAME_BYTES]
    stem = name.decode(errors="ignore")
    return stem if "-" in stem else f"{stem}-note".lstrip("-")  # One word might be `readme`, or `con`.


class Machine(NamedTuple):
    """What would give this machine away.

    `trees` are the project's working trees. `is_local` tells its own paths from such as `/api/orders`.
    """

    trees: Collection[str]
    home: str
    names: Collection[str]
    is_local: Callable[[str], bool]


def for_teammates(text: str, machine: Machine) -> str:
    """Return a text without secrets and what is local. A path into the project becomes relative."""
    for tree in sorted(machine.trees, key=len, reverse=True):
        start = rf"(?<![\w./\\])(?:file://)?{_in_any_spelling(tree)}"
        text = re.sub(rf"{start}[/\\](?=[\w.])", "", text)
        text = re.sub(rf"{start}[/\\]?(?![\w-]|\.\w)", "the repository", text)
    text = _QUOTED_PATH.sub(
        lambda path: f"{path[1]}{LOCAL_PATH}{path[1]}" if machine.is_local(path[2]) else path[0], text
    )
    if machine.home.strip("/\\"):  # By its name, since that may hold a space.
        home = rf"(?<![\w./\\])(?:file://)?{_in_any_spelling(machine.home)}(?![\w-])"
        text = re.sub(home + _TAIL, LOCAL_PATH, text)
    text = _ABSOLUTE_PATH.sub(lambda path: LOCAL_PATH if machine.is_local(path[0]) else path[0], text)
    for name in sorted(machine.names, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", LOCAL_NAME, text)
    return normalise_line_ends(redact(text)).strip()


def _in_any_spelling(path: str) -> str:
    return r"[/\\]+".join(map(re.escape, re.split(r"[/\\]", path)))
