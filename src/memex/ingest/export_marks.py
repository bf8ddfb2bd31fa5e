"""The mark on an exported note, by which ingesting it again adds nothing."""

import re
from collections.abc import Mapping
from typing import Any

from memex.domain.errors import MemexError
from memex.domain.names import digest
from memex.graph import finding
from memex.storage import lookup
from memex.storage.database import Transaction
from memex.text.decoding import normalise_line_ends
from memex.text.markdown import front_matter
from memex.text.properties import read_properties

_MARK = re.compile(r"---\nmemex: (memo://\S+)\nmemex_checksum: (\w+)\n")


def with_provenance(address: str, described: Mapping[str, Any], text: str) -> str:
    """Return a text as a note whose properties give its address, a checksum and `described`.

    The address and checksum let Memex know the note if it is ingested again. Properties that the text has
    already stay as they are written, and come before the added ones.
    """
    text = _MARK.sub("---\n", text, 1) if _MARK.match(text) else text
    text = normalise_line_ends(text)
    existing, block = read_properties(text), front_matter(text)
    added = {name: value for name, value in described.items() if value}
    rest = _as_yaml(added) + "---\n" + text
    if block and existing.values:
        others = _as_yaml({name: value for name, value in added.items() if name not in existing.values})
        merged = f"{block['yaml']}{others}---\n{text[existing.end :]}"
        rest = rest if read_properties(f"---\nmemex: -\n{merged}").problem else merged
    rest = rest.removesuffix("\n") + "\n"
    return f"---\nmemex: {address}\nmemex_checksum: {_checksum(rest)}\n{rest}"


def exported_from(tx: Transaction, text: str) -> str | None:
    """Return the address that an unchanged note was exported from, if it is in this knowledge base."""
    mark = _MARK.match(text)
    if not mark or _checksum(text[mark.end() :]) != mark[2]:
        return None
    try:
        return mark[1] if finding.record(tx, mark[1]) or lookup.owner_at(tx, mark[1]) else None
    except MemexError:
        return None


def _checksum(text: str) -> str:
    return f"b{digest(text.rstrip())[:16]}"  # The letter keeps YAML from reading it as a number.


def _as_yaml(values: Mapping[str, Any]) -> str:
    import yaml

    return yaml.safe_dump(values, allow_unicode=True, sort_keys=False, width=2**30) if values else ""
