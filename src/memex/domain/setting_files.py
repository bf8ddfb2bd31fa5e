"""Where settings come from, and how one is checked. Hooks load this, so its imports stay light."""

import hashlib
import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from memex.domain import db_urls, limits
from memex.domain.errors import InvalidInputError
from memex.domain.filesystem import repository_root
from memex.domain.names import digest
from memex.domain.vocabulary import choose

PROJECT_FILE = "memex.toml"
# A project's file may come from a stranger: until it is approved it can only rank, budget and capture less.
_SAFE_IN_A_PROJECT = ("profile", "profiles", "limit", "max_tokens", "inject_tokens")
_ONLY_NARROWED = (
    "hooks",
    "capture",
    "skip_projects",
    "skip_tools",
    "on_start",
    "on_prompt",
    "on_post",
    "on_compact",
    "on_stop",
)
_PATHS = ("db", "models", "vaults")
_SWITCH_WORDS = {"1": True, "true": True, "yes": True, "on": True}
_SWITCH_WORDS |= {"0": False, "false": False, "no": False, "off": False}


class Key(NamedTuple):
    """A setting. Its type is that of its default, and a tuple is a list of texts.

    `words` are the values that it takes. In `custom/NAME`, any name will do.
    """

    default: Any
    description: str
    lowest: int = 0
    highest: int = 0
    words: tuple[str, ...] = ()
    separator: str = ","

    def check(self, name: str, value: Any) -> Any:
        """`value`, which may be text from a flag or variable, as the type of the setting."""
        if isinstance(self.default, bool):
            return _SWITCH_WORDS[choose(f"value of {name}", str(value), tuple(_SWITCH_WORDS))]
        if isinstance(self.default, int):
            return limits.check_count(name, _spelled(int, value), self.lowest, self.highest)
        if isinstance(self.default, float):
            if type(share := _spelled(float, value)) not in (int, float) or not 0 <= share <= 1:
                raise InvalidInputError(f"{name} must be a number from 0 to 1, not {value!r}")
            return float(share)
        if isinstance(self.default, tuple):
            items = value if isinstance(value, list) else self._text(name, value).split(self.separator)
            return tuple(self._word(name, item) for item in limits.check_labels(name, items))
        return self._word(name, self._text(name, value))

    def _text(self, name: str, value: Any) -> str:
        if not isinstance(value, str):
            raise InvalidInputError(f"{name} must be text, not {value!r}")
        return value

    def _word(self, name: str, value: str) -> str:
        prefix, _, own_name = value.partition("/")
        if self.words and not (own_name and f"{prefix}/NAME" in self.words):
            return choose(f"value of {name}", value, self.words)
        if any(character < " " for character in value):  # As the \t of "C:\temp" has become.
            raise InvalidInputError(
                f"{name} holds a control character; in TOML, write a path in 'single quotes'"
            )
        return value


def _spelled(number: type[int | float], value: Any) -> Any:
    """The number that a text spells. Anything else stays as it is."""
    try:
        return number(value) if isinstance(value, str) else value
    except ValueError:
        return value


class Layer(NamedTuple):
    origin: str
    values: dict[str, Any]
    only_narrows: bool = False


def path_of(named: str) -> Path:
    """An absolute path, with `~` as a shell reads it."""
    try:
        return Path(named).expanduser().absolute()
    except RuntimeError:
        raise InvalidInputError(f"the home folder in {named!r} is not known; write the path out") from None


def home_folder() -> Path:
    return path_of(os.environ.get("MEMEX_HOME") or "~/.memex")


def config_path() -> Path:
    return home_folder() / "config.toml"


def repository_files(directory: Path) -> list[Path]:
    """Return each place for a project's file, from the top of a repository down. Outside one, none."""
    root = repository_root(directory)
    folders = (*reversed(directory.parents), directory)
    return [folder / PROJECT_FILE for folder in folders if root and folder.is_relative_to(root)]


def db_folder(db: str) -> Path:
    """For a URL, it holds only what stays on this machine: the hooks' spool, backups and staged imports."""
    if db_urls.is_url(db):
        return home_folder() / "servers" / digest(db_urls.without_password(db).partition("?")[0])
    return path_of(db) if db else home_folder()


def fingerprint(path: Path) -> str:
    """What an approval is tied to, so that it lapses when the file changes."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_text(path: Path) -> str:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # A repository can hold a link to a device.
            raise InvalidInputError(f"{path} is not a file; remove it")
        return path.read_text("utf-8").removeprefix("\ufeff")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None


def parse_file(path: Path, text: str) -> dict[str, Any]:
    """Keys count in any letter case, and a relative path starts from the file's folder."""
    if not text:  # Most files are absent, and a hook is then spared the import.
        return {}
    import tomllib

    try:
        values = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = "; write a path in 'single quotes'" if "\\" in text else ""
        raise InvalidInputError(f"{path} is not valid TOML: {error}{hint}") from None
    values = {key.strip().lower(): value for key, value in values.items()}
    if isinstance(values.get("vaults"), str):
        values["vaults"] = values["vaults"].split(os.pathsep)
    return values | {key: _from_folder(path.parent, values[key]) for key in _PATHS if key in values}


def _from_folder(folder: Path, named: Any) -> Any:
    if isinstance(named, list):
        return [_from_folder(folder, each) if isinstance(each, str) else each for each in named]
    if not isinstance(named, str) or named.strip()[:1] in ("", "~") or db_urls.is_url(named):
        return named
    return str(folder / named)


def read_layers(
    keys: Iterable[str],
    project_files: Iterable[Path],
    flags: Mapping[str, str | list[str] | None],
    strict: bool = False,
) -> tuple[list[Layer], tuple[str, ...]]:
    """The layers, weakest first, and the keys that a project's file was not allowed to set.

    With `strict`, a lapsed approval is an error where it would send a project's data to another place.
    """
    user = parse_file(config_path(), read_text(config_path()))
    approved = user.pop("approved", {})
    layers, ignored = [Layer(str(config_path()), user)], list[str]()
    for path in project_files:
        values = parse_file(path, read_text(path))
        approval = _approval_of(path, approved) if values else None
        if not values or (approval and approval == fingerprint(path)):
            layers.append(Layer(str(path), values))
            continue
        if approval and strict and ("db" in values or "kb" in values):
            raise InvalidInputError(
                f"{path} names a knowledge base, and has changed since you approved it; "
                "there, run: memex config approve"
            )
        own_vaults = ("vaults",) if _lie_within(values.get("vaults"), path.parent) else ()
        for allowed in ((*_SAFE_IN_A_PROJECT, *own_vaults), _ONLY_NARROWED):
            taken = {key: values.pop(key) for key in allowed if key in values}
            layers.append(Layer(str(path), taken, only_narrows=allowed is _ONLY_NARROWED))
        ignored += values
    variables = {key: f"MEMEX_{key.upper()}" for key in keys}
    layers += [
        Layer(name, {key: os.environ[name]}) for key, name in variables.items() if os.environ.get(name)
    ]
    layers.append(Layer("flag", {key: value for key, value in flags.items() if value is not None}))
    return layers, tuple(ignored)


def _approval_of(path: Path, approved: Any) -> Any:
    """Return the fingerprint with which a file was approved, here or in the main tree of this worktree."""
    if not isinstance(approved, dict) or not approved:
        return None
    if str(path) in approved:
        return approved[str(path)]
    top = repository_root(path.parent) or path.parent
    pointer = read_text(top / ".git") if (top / ".git").is_file() else ""
    git, is_a_worktree, _ = pointer.removeprefix("gitdir:").strip().rpartition("/.git/worktrees/")
    return approved.get(str((top / git).resolve() / path.relative_to(top))) if is_a_worktree else None


def _lie_within(folders: Any, tree: Path) -> bool:
    """A project may name vaults inside its own tree."""
    return isinstance(folders, list) and all(
        isinstance(each, str)
        and each.isprintable()
        and each == each.strip()
        and Path(each).is_absolute()
        and Path(os.path.realpath(each)).is_relative_to(tree.resolve())
        for each in folders
    )


def settle(keys: Mapping[str, Key], layers: Iterable[Layer]) -> tuple[dict[str, Any], dict[str, str]]:
    """The value of each of these keys, and the origins of those that a layer set."""
    values, origins = {name: key.default for name, key in keys.items()}, {}
    for origin, layer, only_narrows in layers:
        for name, given in ((name, given) for name, given in layer.items() if name in keys):
            try:
                value = keys[name].check(name, given)
            except InvalidInputError as error:
                raise InvalidInputError(f"{origin}: {error}") from None
            values[name] = _narrowed(name, values[name], value) if only_narrows else value
            origins[name] = origin
    return values, origins


def _narrowed(name: str, before: Any, wanted: Any) -> Any:
    if name in ("skip_projects", "skip_tools"):
        return (*before, *wanted)
    return (
        (before and wanted) if isinstance(before, bool) else tuple(each for each in before if each in wanted)
    )
