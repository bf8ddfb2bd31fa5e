"""A registry of plugins, added by a call or by a package's entry point. Users name one `custom/NAME`."""

import re
from functools import cached_property
from typing import Generic, TypeVar

from memex.domain.errors import InvalidInputError, MemexError, one_line

PREFIX = "custom/"

Plugin = TypeVar("Plugin")


class Registry(Generic[Plugin]):
    """The plugins of one kind, such as embedders, by name."""

    def __init__(self, kind: str, entry_points: str, missing: type[MemexError]) -> None:
        """`entry_points` names the group to search. `missing` is raised if a plugin cannot be loaded."""
        self._kind, self._entry_points, self._missing = kind, entry_points, missing
        self._registered: dict[str, Plugin] = {}

    def add(self, name: str, plugin: Plugin) -> None:
        if not callable(plugin):
            raise InvalidInputError(f"the {self._kind} must be a function or a class, not {plugin!r:.80}")
        self._registered[self.check_name(name)] = plugin

    def check_name(self, name: str) -> str:
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
            raise InvalidInputError(f"the {self._kind}'s name is up to 64 letters, digits, '.', '_' or '-'")
        return name

    def has(self, name: str) -> bool:
        """True if this name was registered, or an installed package provides it."""
        return name in self._registered or name in self._installed

    @cached_property
    def _installed(self) -> set[str]:
        from importlib.metadata import entry_points

        return {entry.name for entry in entry_points(group=self._entry_points)}

    def find(self, name: str) -> Plugin:
        """Return the plugin of this name, loading it from an entry point if none was registered."""
        if name not in self._registered:
            from importlib.metadata import entry_points

            entry = next(iter(entry_points(group=self._entry_points, name=name)), None)
            if entry is None:
                raise self._missing(
                    f"the {self._kind} {PREFIX}{name} is not registered in this process; "
                    f"install its package, or call memex.register_{self._kind.replace(' ', '_')}"
                )
            try:
                self._registered[name] = entry.load()
            except Exception as error:
                raise self._missing(f"{PREFIX}{name} does not load ({one_line(error)})") from error
        return self._registered[name]
