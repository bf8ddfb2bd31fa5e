"""Checks on an export's rows beyond those of the schema, so that no later read can stumble on one."""

import json
from collections.abc import Iterable, Iterator

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotAllowedError
from memex.domain.vocabulary import AGENT, KINDS, TRUSTS, Actor
from memex.storage.database import Row
from memex.text.secrets import redact

_JSON = {"metadata": dict, "about": list, "relations": list, "aliases": list, "tags": list}
_TIMES = ("at", "until", "since", "valid_from", "valid_to")
_TEXTS = ("content", "preview", "statement", "text", "title", "heading", "description", "metadata", "name")


def vetted(rows: Iterable[tuple[str, str, Row]], actor: Actor) -> Iterator[tuple[str, str, Row]]:
    """What an agent imports has agent trust, holds no secret, and attaches no folder."""
    for place, table, row in rows:
        for column, value in row.items():
            if value is not None and not _is_sound(table, column, value):
                raise InvalidInputError(f"{place}: {column} has a value that Memex never writes")
        if actor.channel == "http" and table.startswith("vault"):  # No token may name a folder to read.
            raise NotAllowedError(f"{place} holds a vault, so only the memex command can import it")
        if actor.channel == "http" and isinstance(row.get("trust"), int):
            row["trust"] = min(row["trust"], actor.trust)
        if actor.trust > AGENT:
            yield place, table, row
        elif table == "vault_places" or any(_holds_a_secret(row.get(column)) for column in _TEXTS):
            what = "a vault" if table == "vault_places" else "what looks like a secret"
            raise NotAllowedError(
                f"{place} holds {what}, so only the user can import it, with the memex command"
            )
        else:
            yield place, table, row | {"trust": AGENT} if "trust" in row else row


def _is_sound(table: str, column: str, value: object) -> bool:
    try:
        if column in _JSON and isinstance(value, str):
            return isinstance(json.loads(value), _JSON[column])
        if (column in _TIMES or column.endswith("_at")) and isinstance(value, int):
            times.to_datetime(value)
    except (ValueError, OverflowError, RecursionError):
        return False
    if column in ("key", "place") and isinstance(value, int):
        return 0 < value < 2 ** (40 if column == "key" else 56)
    return value in {("sources", "kind"): KINDS, (table, "trust"): range(len(TRUSTS))}.get(
        (table, column), [value]
    )


def _holds_a_secret(value: object) -> bool:
    return isinstance(value, str) and redact(value) != value
