"""Checks on an export's rows beyond those of the schema, so that no later read can stumble on one."""

import json
from collections.abc import Iterable, Iterator

from memex.domain import times
from memex.domain.errors import InvalidInputError, NotAllowedError
from memex.domain.vocabulary import AGENT, KINDS, TRUSTS, Actor
from memex.storage.database import Row
from memex.storage.erasures import DELETE, REDACT
from memex.storage.tables import PASSAGE_COLUMNS
from memex.text.secrets import redact
from memex.text.words import word_set

_JSON = {"metadata": dict, "about": list, "relations": list, "aliases": list, "tags": list}
_TIMES = ("at", "until", "since", "valid_from", "valid_to")
_TEXTS = word_set(
    "content preview statement text title heading description metadata name tag tags speaker about relations"
    " aliases reason context library version later_statement"
)
_IDENTITIES = ("uri", "thread", "folder")


def vetted(
    rows: Iterable[tuple[str, str, Row]], actor: Actor, is_remote: bool
) -> Iterator[tuple[str, str, Row]]:
    """From an agent or a remote caller, no row outranks the caller, and no folder is attached."""
    is_agent = actor.trust == AGENT
    for place, table, row in rows:
        for column, value in row.items():
            if value is not None and not _is_sound(table, column, value):
                raise InvalidInputError(f"{place}: {column} has a value that Memex never writes")
        if is_remote and table.startswith("vault"):
            raise NotAllowedError(f"{place} holds a vault, so only the memex command can import it")
        if is_agent and (table == "vault_places" or _holds_a_secret(row)):
            what = "a vault" if table == "vault_places" else "what looks like a secret"
            raise NotAllowedError(
                f"{place} holds {what}, so only the user can import it, with the memex command"
            )
        if (is_agent or is_remote) and isinstance(row.get("trust"), int):
            yield place, table, row | {"trust": min(row["trust"], actor.trust)}
        else:
            yield place, table, row


def _is_sound(table: str, column: str, value: object) -> bool:
    try:
        if column in _JSON and isinstance(value, str):
            return isinstance(json.loads(value), _JSON[column])
        if (column in _TIMES or column.endswith("_at")) and isinstance(value, int):
            times.to_datetime(value)
    except (ValueError, OverflowError, RecursionError):
        return False
    if column in (*PASSAGE_COLUMNS, "place") and isinstance(value, int):
        return 0 < value < 2 ** (56 if column == "place" else 40)
    allowed = {
        ("sources", "kind"): KINDS,
        ("erasures", "action"): (REDACT, DELETE),
        (table, "trust"): range(len(TRUSTS)),
    }
    return value in allowed.get((table, column), [value])


def _holds_a_secret(row: Row) -> bool:
    """An identity may hold a random id."""
    return any(
        isinstance(value, str) and redact(value, guess=column in _TEXTS) != value
        for column, value in row.items()
        if column in _TEXTS or column in _IDENTITIES
    )
