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

_JSON_COLUMNS = {"metadata": dict, "about": list, "relations": list, "aliases": list, "tags": list}
_TIME_COLUMNS = ("at", "until", "since", "valid_from", "valid_to")
_TEXT_COLUMNS = word_set(
    "content preview statement text title heading description metadata name tag tags speaker about relations"
    " aliases reason context library version later_statement"
)
_IDENTITY_COLUMNS = ("uri", "thread", "folder")


def vetted(
    rows: Iterable[tuple[str, str, Row]], actor: Actor, is_remote: bool
) -> Iterator[tuple[str, str, Row]]:
    """Yield an export's rows, refusing any value that would break a later read.

    From an agent or a remote caller, no row gets more trust than the caller has, and no folder is attached.
    """
    is_agent = actor.trust == AGENT
    for place, table, row in rows:
        for column, value in row.items():
            if value is not None and not _is_valid(table, column, value):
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


def _is_valid(table: str, column: str, value: object) -> bool:
    """True if Memex could have written this value in this column."""
    try:
        if column in _JSON_COLUMNS and isinstance(value, str):
            return isinstance(json.loads(value), _JSON_COLUMNS[column])
        if (column in _TIME_COLUMNS or column.endswith("_at")) and isinstance(value, int):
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
    """True if the row seems to hold a secret. A random id in a uri, thread or folder is not taken for one."""
    return any(
        isinstance(value, str) and redact(value, guess=column in _TEXT_COLUMNS) != value
        for column, value in row.items()
        if column in _TEXT_COLUMNS or column in _IDENTITY_COLUMNS
    )
