"""Modules that are imported when they are first used, so that a search does not load what only writes need.

A module names them twice: under `TYPE_CHECKING`, for mypy and import-linter, and here in the `else`.
"""

from importlib import import_module
from typing import Any


class Deferred:
    """Stands for a module of Memex. The standard `LazyLoader` is not safe between threads in Python 3.11."""

    def __init__(self, name: str) -> None:
        self._module = f"memex.{name}"

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self._module), name)
