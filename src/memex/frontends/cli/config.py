"""Commands for settings."""

import os
from dataclasses import asdict
from typing import Annotated, Any

from memex.domain import setting_files, settings
from memex.domain.hooks import read_capture_policy
from memex.domain.names import choose
from memex.frontends.cli.common import Session
from memex.frontends.cli.parser import Argument
from memex.frontends.cli.terminal import note, say, table

_Key = Annotated[
    str,
    Argument(help="A setting, or profiles.NAME.KEY.", metavar="KEY", complete=lambda _: list(settings.KEYS)),
]
_Value = Annotated[str, Argument(help="Its value; a list is joined by commas.", metavar="VALUE")]


def list_settings(cli: Session) -> None:
    """Show and change settings."""
    chosen = cli.settings
    rows = [
        {
            "key": key,
            "value": chosen.value(key),
            "from": chosen.origins.get(key, "default"),
            "meaning": entry.description,
        }
        for key, entry in settings.KEYS.items()
    ]
    cli.show(
        rows,
        lambda _: table(
            ([_format_value(cell, row["key"]) for cell in row.values()] for row in rows), list(rows[0])
        ),
        "settings",
    )


def get_setting(cli: Session, key: _Key) -> None:
    """Print one setting."""
    values = {name: cli.settings.value(name) for name in settings.KEYS}
    if key.startswith("profiles."):
        profiles = cli.settings.profiles.items()
        values = {
            f"profiles.{name}.{part}": value
            for name, profile in profiles
            for part, value in asdict(profile).items()
        }
    value = values[choose("setting", key, tuple(values))]
    cli.show({key: value}, lambda _: say(_format_value(value, key)))


def set_setting(cli: Session, key: _Key, value: _Value) -> None:
    """Write a setting to config.toml."""
    from memex.api import support

    skipped = read_capture_policy(setting_files.config_path()).skipped
    support.set_value(key, value)
    shown = setting_files.printable_db(value) if key.lower() == "db" else value
    cli.show({key: shown}, lambda _: say(f"Set {key} in {setting_files.config_path()}"))
    if dropped := sorted({*skipped} - {*read_capture_policy(setting_files.config_path()).skipped}):
        note(f"this replaces the list, so {', '.join(dropped)} is no longer skipped; join several by commas")
    if (variable := f"MEMEX_{key.upper()}") in os.environ:
        note(f"{variable} is set in this shell, and comes first")


def unset_setting(cli: Session, key: _Key) -> None:
    """Remove a setting from config.toml."""
    from memex.api import support

    done = f"Removed {key} from" if support.unset_value(key) else f"{key} was not set in"
    cli.show({key: None}, lambda _: say(f"{done} {setting_files.config_path()}"))


def show_path(cli: Session) -> None:
    """Print where config.toml is."""
    cli.show({"path": str(setting_files.config_path())}, lambda found: say(found["path"]))


def approve(cli: Session) -> None:
    """Let this project's memex.toml set anything, for as long as it stays unchanged."""
    from memex.api import support

    path = support.approve_project_file()
    cli.show({"approved": str(path)}, lambda _: say(f"Approved {path}"))


def _format_value(value: Any, key: str) -> str:
    """Format a setting's value as it would be typed."""
    if isinstance(value, tuple):
        return settings.KEYS[key.lower()].separator.join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
