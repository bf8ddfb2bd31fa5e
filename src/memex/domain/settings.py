"""Settings: a flag beats `MEMEX_*`, which beats `./memex.toml`, which beats `config.toml`."""

import hashlib
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.names import DEFAULT_KB
from memex.domain.profiles import BUILT_IN, Profile, with_overrides
from memex.domain.vocabulary import choose

PROJECT_FILE = "memex.toml"
# A project's file may come from a stranger: until it is approved it can only rank and budget.
_SAFE_IN_A_PROJECT = ("profile", "profiles", "limit", "max_tokens")
_SWITCH_WORDS = {"1": True, "true": True, "yes": True, "on": True}
_SWITCH_WORDS |= {"0": False, "false": False, "no": False, "off": False}


def _setting(default: Any, description: str, **checks: Any) -> Any:
    return field(default=default, metadata={"description": description, **checks})


@dataclass(frozen=True, kw_only=True)
class Settings:
    db: str = _setting("", "Folder that holds the knowledge bases; empty means MEMEX_HOME")
    kb: str = _setting(DEFAULT_KB, "Knowledge base to use")
    vaults: tuple[str, ...] = _setting((), "Folders of notes to search, besides the attached ones")
    model: str = _setting("granite-small-r2", "Embedding model for new knowledge bases")
    models: str = _setting("", "Folder that caches models; empty means the user's cache folder")
    threads: int = _setting(0, "Threads for embedding; 0 means one a core, up to 8", highest=256)
    disable_semantic: bool = _setting(False, "Never download, load or run an embedding model")
    provider_timeout: int = _setting(120, "Seconds that a provider has to answer", lowest=1, highest=3600)
    provider_calls: int = _setting(4, "Most calls at once to one provider", lowest=1, highest=256)
    profile: str = _setting("default", "Ranking profile")
    limit: int = _setting(10, "Most hits of a search", lowest=1, highest=limits.RESULTS)
    max_tokens: int = _setting(2000, "Token budget of an MCP result", lowest=1, highest=2**31)
    query_log: int = _setting(200, "Recent searches to keep; 0 keeps none", highest=100_000)
    log: str = _setting("warning", "Log level on standard error", words=("debug", "info", "warning", "error"))

    home: Path
    profiles: Mapping[str, Profile]
    origins: Mapping[str, str]
    ignored: tuple[str, ...]

    @property
    def db_folder(self) -> Path:
        return Path(self.db).expanduser().absolute() if self.db else self.home

    def profile_named(self, name: str) -> Profile:
        return self.profiles[choose("profile", name, tuple(self.profiles))]


KEYS = {entry.name: entry for entry in fields(Settings) if entry.metadata}


def home_folder() -> Path:
    return Path(os.environ.get("MEMEX_HOME") or "~/.memex").expanduser().absolute()


def config_path() -> Path:
    return home_folder() / "config.toml"


def fingerprint(path: Path) -> str:
    """What an approval is tied to, so that it lapses when the file changes."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def check_value(key: str, value: Any) -> Any:
    """`value`, which may be text from a flag or variable, as the type of the setting."""
    entry = KEYS[choose("setting", key, tuple(KEYS))]
    if entry.type is bool:
        return _SWITCH_WORDS[choose(f"value of {key}", str(value), tuple(_SWITCH_WORDS))]
    if entry.type is int:
        number = int(value) if isinstance(value, str) and value.strip().isdecimal() else value
        return limits.check_count(key, number, entry.metadata.get("lowest", 0), entry.metadata["highest"])
    if key == "vaults":
        return limits.check_labels("a vault", value.split(os.pathsep) if isinstance(value, str) else value)
    if not isinstance(value, str):
        raise InvalidInputError(f"{key} must be text, not {value!r}")
    return choose(f"value of {key}", value, entry.metadata["words"]) if "words" in entry.metadata else value


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None


def parse_file(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError(f"{path} is not valid TOML: {error}") from None


def load(**flags: str | list[str] | None) -> Settings:
    user = parse_file(config_path(), read_text(config_path()))
    approved = user.pop("approved", {})
    project_path = Path(PROJECT_FILE).absolute()
    project = parse_file(project_path, read_text(project_path))
    ignored: tuple[str, ...] = ()
    if project and not (
        isinstance(approved, dict) and approved.get(str(project_path)) == fingerprint(project_path)
    ):
        ignored = tuple(key for key in project if not _is_safe(key, project[key]))
    variables = {key: f"MEMEX_{key.upper()}" for key in KEYS}
    layers = [
        (str(config_path()), user),
        (str(project_path), {key: value for key, value in project.items() if key not in ignored}),
        *((name, {key: os.environ[name]}) for key, name in variables.items() if os.environ.get(name)),
        ("flag", {key: value for key, value in flags.items() if value is not None}),
    ]
    return combine(layers, ignored)


def _is_safe(key: str, value: Any) -> bool:
    """A project may also name vaults inside its own tree."""
    if key == "vaults":
        places = (Path(os.path.realpath(each)) for each in check_value(key, value))
        return "~" not in str(value) and all(place.is_relative_to(Path.cwd().resolve()) for place in places)
    return key in _SAFE_IN_A_PROJECT


def combine(layers: list[tuple[str, dict[str, Any]]], ignored: tuple[str, ...] = ()) -> Settings:
    """Settings from named layers, weakest first."""
    values, origins, profiles = {}, {}, dict(BUILT_IN)
    for origin, layer in layers:
        try:
            for key, value in layer.items():
                if key == "profiles":
                    _merge_profiles(profiles, value)
                else:
                    values[key.lower()], origins[key.lower()] = check_value(key, value), origin
        except InvalidInputError as error:
            raise InvalidInputError(f"{origin}: {error}") from None
    return Settings(**values, home=home_folder(), profiles=profiles, origins=origins, ignored=ignored)


def _merge_profiles(profiles: dict[str, Profile], tables: Any) -> None:
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise InvalidInputError("profiles must be tables, as in [profiles.default]")
    for name, overrides in tables.items():
        base = profiles.get(name.lower(), profiles["default"])
        profiles[name.lower()] = with_overrides(name, base, overrides)
