"""Compare the paths of a vault's files, and check the name of a new one."""

import re
import unicodedata

from memex.domain.errors import InvalidInputError

SUFFIX = ".md"

_MAX_NAME_BYTES = 255
_SPACES = {0xA0: " ", 0x202F: " "}
# `#|^[]` and `%%` would break a link. The rest are not allowed in a file name on some systems.
_FORBIDDEN = re.compile(r'[#|^\[\]]|%%|[:\\/*?"<>\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]')
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_DEVICE = re.compile(r"(?i)(?:con|prn|aux|nul|com[1-9]|lpt[1-9])(?:\.|$)")


def fold(path: str) -> str:
    """Normalise a path, so that two paths are equal if Obsidian takes them for the same."""
    if not path.isascii():
        path = unicodedata.normalize("NFC", path.translate(_SPACES))
    return path.lower().replace("\\", "/")


def is_note(path: str) -> bool:
    return path[-3:].lower() == SUFFIX


def bare(path: str) -> str:
    """Remove `.md`. Any other ending is part of the name, as in `v1.2 plan`."""
    return path[:-3] if is_note(path) else path


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def title_of(path: str) -> str:
    return bare(path.rpartition("/")[2])


def name_of(path_or_target: str) -> str:
    """Return the normalised file name without `.md`, which a file shares with every link that may mean it."""
    name = fold(path_or_target).rstrip("/").rpartition("/")[2]
    while is_note(name):
        name = bare(name)
    return name


def check_name(name: str) -> str:
    """Return the name of a file or folder that Memex is about to make, or raise if it is not allowed."""
    if found := _FORBIDDEN.search(name):
        why = f"it holds {found[0]!r}, which breaks links or is not allowed on every system"
    elif not bare(name).strip():
        why = "it is empty"
    elif name[0] in ". " or bare(name)[-1] in ". ":
        why = "it begins or ends with a dot or a space"
    elif _DEVICE.match(name):
        why = "Windows reserves it for a device"
    elif len(name.encode()) > _MAX_NAME_BYTES:
        why = f"it is over the limit of {_MAX_NAME_BYTES} bytes"
    else:
        return name
    raise InvalidInputError(f"{bare(name)[:80]!r} cannot be a name: {why}")


def without_controls(path: str) -> str:
    """Return the path with a space for each code that a terminal would obey."""
    return _CONTROLS.sub(" ", path)


def safe_name(text: str, length: int = 60) -> str:
    """Make a valid file name from any text. Even at four bytes a character it leaves room for a suffix."""
    name = " ".join(_FORBIDDEN.sub(" ", re.sub("[`$]", "", text[: 4 * length])).split())[:length].strip(". ")
    return f"_{name}" if _DEVICE.match(name) else name or "Untitled"
