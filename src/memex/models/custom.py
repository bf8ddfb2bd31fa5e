"""Embedders that a program or a package brings, named `custom/NAME`."""

import re

from memex.domain.errors import InvalidInputError, ModelUnavailableError, one_line
from memex.models.embedder import Embed

PREFIX = "custom/"
_ENTRY_POINTS = "memex.embedders"

_registered: dict[str, Embed] = {}


def register_embedder(name: str, embed: Embed) -> None:
    """Make `custom/NAME` a model in this process. `embed(texts, query=...)` returns a vector for each text.

    `query` is true for searches and false for stored text. Vectors may be of any length and any one width.
    """
    if not callable(embed):
        raise InvalidInputError("an embedder must be a function, like embed(texts, *, query)")
    _registered[check_name(name)] = embed


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise InvalidInputError("an embedder's name is up to 64 letters, digits, '.', '_' or '-'")
    return name


def find(name: str) -> Embed:
    if name not in _registered:
        from importlib.metadata import entry_points

        entry = next(iter(entry_points(group=_ENTRY_POINTS, name=name)), None)
        if entry is None:
            raise ModelUnavailableError(
                f"the embedder {PREFIX}{name} is not registered in this process; "
                "install its package, or call memex.register_embedder"
            )
        try:
            _registered[name] = entry.load()
        except Exception as error:
            raise ModelUnavailableError(f"{PREFIX}{name} does not load ({one_line(error)})") from error
    return _registered[name]
