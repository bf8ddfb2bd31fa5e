"""Changing config.toml. Comments and other settings stay as they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from glob import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memex.domain import db_urls, setting_files, settings
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.setting_files import Layer
from memex.domain.vocabulary import choose
from memex.hooks import exclusions
from memex.models import naming
from memex.storage import durable

if TYPE_CHECKING:
    import tomlkit


def set_value(key: str, text: str) -> None:
    """Check a value and write it to config.toml. `key` is a setting, or `profiles.NAME.KEY`."""
    import tomlkit

    *tables, name = _split_key(key)
    value: Any
    if tables:
        try:
            value = text if name == "fusion" else float(text)
        except ValueError:
            raise InvalidInputError(f"{key} must be a number, not {text!r}") from None
    else:
        value = settings.check_value(name, text)
    if name == "model":
        value = naming.embedder(value)
    elif name == "db" and db_urls.is_url(value):
        db_urls.without_password(value)  # It refuses one that is malformed.
    elif name in ("db", "models") and value and "://" not in value:
        value = str(setting_files.path_of(value))  # The file is read from any directory.
    elif name == "vaults":
        value = [str(setting_files.path_of(folder)) for folder in value]
    elif name == "skip_projects":
        value = [_absolute_pattern(pattern) for pattern in value]
    elif isinstance(value, tuple):
        value = list(value)
    with _editing_config() as document:
        table: Any = document
        for part in tables:
            table = table.setdefault(part, tomlkit.table(is_super_table=part == "profiles"))
        table[name] = value
        checked = _check_values(
            {key: item for key, item in document.unwrap().items() if key in (name, "profiles")}
        )
        if name == "profile":
            checked.profile_named(value)


def unset_value(key: str) -> bool:
    """Remove a key from config.toml, even an unknown one, and return whether it was there."""
    with _editing_config() as document:
        return _remove_key(document, key.split(".")) or _remove_key(document, _split_key(key))


def approve_project_file() -> Path:
    """Let the nearest `memex.toml`, as it is now, set anything. Return its path."""
    import tomlkit

    if not (path := next(filter(Path.is_file, reversed(setting_files.project_files(Path.cwd()))), None)):
        raise NotFoundError(f"there is no {setting_files.PROJECT_FILE} in this directory")
    settings.combine([Layer(str(path), setting_files.parse_file(path, setting_files.read_text(path)))])
    with _editing_config() as document:
        document.setdefault("approved", tomlkit.table())[str(path)] = setting_files.fingerprint(path)
    return path


def starter_text() -> str:
    """Return a config.toml that names and explains every setting, and changes none."""
    import tomlkit

    lines = ["# Memex settings. Each line shows the default; remove its # to change it."]
    for name, key in settings.KEYS.items():
        default = list(key.default) if isinstance(key.default, tuple) else key.default
        lines += ["", f"# {key.description}", f"# {name} = {tomlkit.item(default).as_string()}"]
    return "\n".join(lines) + "\n"


def _absolute_pattern(pattern: str) -> str:
    """Make a pattern for directories here absolute, or it would be taken for a project's folder."""
    is_relative = pattern.startswith(".") or (pattern[0] not in "/*" and bool(glob(pattern)))  # noqa: PTH207
    return str(Path(pattern).resolve()) if is_relative else pattern


def _split_key(key: str) -> list[str]:
    """Check a key, and return the names of the tables that lead to it, and its own."""
    parts = key.lower().split(".")
    return (
        parts
        if len(parts) == 3 and parts[0] == "profiles"
        else [choose("setting", key, tuple(settings.KEYS))]
    )


def _remove_key(table: Any, path: list[str]) -> bool:
    for part in path[:-1]:
        table = table.get(part, {}) if isinstance(table, dict) else {}
    return isinstance(table, dict) and table.pop(path[-1], None) is not None


def _check_values(values: dict[str, Any]) -> settings.Settings:
    return settings.combine([Layer(str(setting_files.config_path()), values)])


@contextmanager
def _editing_config() -> Iterator["tomlkit.TOMLDocument"]:
    """Yield config.toml as a document, under a lock, and write it back if the block succeeds."""
    import tomlkit
    from filelock import FileLock

    setting_files.home_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    path = setting_files.config_path().resolve()  # A link into a dotfiles repository stays a link.
    with FileLock(setting_files.home_folder() / "config.lock"):
        text = setting_files.read_text(path)
        setting_files.parse_file(path, text)
        document = tomlkit.parse(text)
        exclusions.Exclusions().observe_config()  # It may have been edited by hand.
        yield document
        with durable.replacing(path, private=True) as draft:  # A database URL may hold a password.
            durable.write(draft, tomlkit.dumps(document).encode())
        exclusions.after_config_change()
