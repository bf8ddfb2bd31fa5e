"""The formats that Memex exports, and the checks on them when they come back.

An export file is JSON Lines: a header, a line for each row, and a trailer that shows it to be whole. An
exported note carries its address and a checksum, so that ingesting it again adds nothing.
"""

import base64
import hashlib
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from memex.domain import times
from memex.domain.errors import InvalidInputError, MemexError, NotAllowedError
from memex.domain.names import AGENT, KINDS, SHARED, TRUSTS, Actor, digest
from memex.graph import extraction, resolution
from memex.storage.database import NO_LIMIT, Row, Transaction
from memex.storage.operations import jobs, transfer
from memex.storage.operations.transfer import FORMAT, PASSAGE_COLUMNS
from memex.storage.records import lookup
from memex.storage.records.erasures import DELETE, REDACT
from memex.text.decoding import normalise_line_ends
from memex.text.markdown import fence_for, front_matter, read_properties
from memex.text.secrets import redact
from memex.text.words import word_set

_OPENING_BYTES = 256
_FORMAT_KEY = "memex_export"


def write(tx: Transaction, out: IO[bytes], selection: transfer.Selection | None = None) -> int:
    """Write a knowledge base, or a selection of it, as an export. Return its number of rows.

    The same records always give the same bytes.
    """
    if selection:
        unextracted = set(selection.keys_to_extract)
    else:
        waiting = jobs.unfinished(tx, extraction.RULES_JOB, NO_LIMIT)
        unextracted = {key for job in waiting for key in json.loads(job.payload)["keys"]}
    out.write(_line({_FORMAT_KEY: FORMAT, "unextracted": sorted(unextracted)}))
    checksum, count = hashlib.sha256(), 0
    for table in transfer.EXPORTED:
        for rows in selection.row_pages(table) if selection else transfer.row_pages(tx, table):
            lines = b"".join(_row_line(table, row) for row in rows)
            out.write(lines)
            checksum.update(lines)
            count += len(rows)
    out.write(_line({"rows": count, "sha256": checksum.hexdigest()}))
    return count


def is_export(file: IO[bytes]) -> bool:
    """True if a file is an export, even one that has lost its header, so that the reader can say so."""
    opening = _opening(file)
    text = opening.decode(json.detect_encoding(opening), "ignore")
    return bool(
        re.match(
            rf'\s*\{{(?:[^{{"]*(?:"unextracted"[^"]*)?"{_FORMAT_KEY}"|\s*"table":\s*"\w+",\s*"row")', text
        )
    )


class Reader:
    """Reads an export and checks that it is whole.

    Blank lines, a byte order mark, UTF-16 and other line ends do no harm. Any other change is refused.
    """

    def __init__(self, file: IO[bytes], name: str) -> None:
        encoding = json.detect_encoding(_opening(file))
        self._name, self._lines = name, self._objects(io.TextIOWrapper(file, encoding))
        _, header = next(self._lines, ("", {}))
        self.version, self.unextracted = header.get(_FORMAT_KEY, 0), header.get("unextracted", [])
        keys_given = isinstance(self.unextracted, list) and all(type(key) is int for key in self.unextracted)
        if type(self.version) is int and self.version > FORMAT:
            raise InvalidInputError(
                f"{name} has format {self.version}, from a newer Memex, and this one reads up to {FORMAT}; "
                "upgrade with: pip install --upgrade memex-memory"
            )
        if type(self.version) is not int or self.version < 1 or not keys_given:
            raise InvalidInputError(f"{name} does not begin as a Memex export does; export it again")

    def rows(self) -> Iterator[tuple[str, str, Row]]:
        """Yield each row with its place and table. Raises at the end if the file is cut off or changed."""
        checksum = hashlib.sha256()
        for place, line in self._lines:
            if "sha256" in line:
                if line["sha256"] != checksum.hexdigest():
                    raise InvalidInputError(
                        f"{self._name} has been changed since its export; export it again"
                    )
                for place, _ in self._lines:
                    raise InvalidInputError(f"{place}: something follows the end of the export")
                return
            if not isinstance(line.get("table"), str) or not isinstance(line.get("row"), dict):
                raise InvalidInputError(f"{place}: this is no line of a Memex export")
            checksum.update(_row_line(line["table"], line["row"]))
            yield place, line["table"], line["row"]
        raise InvalidInputError(f"{self._name} is cut off: its last line is missing; export it again")

    def _objects(self, text: IO[str]) -> Iterator[tuple[str, dict[str, Any]]]:
        number = 0
        try:
            for number, line in enumerate(text, 1):
                if line.strip():
                    yield f"{self._name}, line {number}", {**json.loads(line, object_hook=_bytes_from_json)}
        except UnicodeError:
            raise InvalidInputError(f"{self._name} is cut off, or not in UTF-8; export it again") from None
        except (ValueError, TypeError, RecursionError):
            raise InvalidInputError(
                f"{self._name}, line {number}: not a JSON object; the file may be cut off"
            ) from None


def _row_line(table: str, row: Row) -> bytes:
    """Encode a row with its columns sorted, so that the checksum does not depend on their order."""
    return _line({"table": table, "row": dict(sorted(row.items()))})


def _line(value: dict[str, Any]) -> bytes:
    text = json.dumps(
        value, ensure_ascii=False, default=lambda data: {"base64": base64.b64encode(data).decode()}
    )
    # Some programs end a line at these too.
    escaped = re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)
    return escaped.encode(errors="backslashreplace") + b"\n"


def _bytes_from_json(value: dict[str, Any]) -> object:
    return base64.b64decode(value["base64"]) if value.keys() == {"base64"} else value


def _opening(file: IO[bytes]) -> bytes:
    opening = file.read(_OPENING_BYTES)
    file.seek(0)
    return opening


_JSON_COLUMNS = {"metadata": dict, "about": list, "relations": list, "aliases": list, "tags": list}
_TIME_COLUMNS = ("at", "until", "since", "valid_from", "valid_to")
_MIN_COUNTS = {"uses": 0, "merged_uses": 0, "observations": 1, "weight": 0}
_TEXT_COLUMNS = word_set(
    "content preview statement text title heading description metadata name tag tags speaker about relations"
    " aliases reason context library version later_statement"
)
_IDENTITY_COLUMNS = ("uri", "thread", "folder")


def validated_rows(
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
        if (is_agent or is_remote) and row.get("vault_id") == SHARED:  # It must bring no approval.
            row.update(trust=AGENT, category=None, pinned_at=None)
        if is_agent and (table == "vault_places" or _holds_a_secret(row)):
            what = "a vault" if table == "vault_places" else "what looks like a secret"
            raise NotAllowedError(
                f"{place} holds {what}, so only the user can import it, with the memex command"
            )
        if (is_agent or is_remote) and isinstance(row.get("trust"), int):
            yield place, table, row | {"trust": min(row["trust"], actor.trust)}
        else:
            yield place, table, row


def check_values(table: str, values: Row) -> None:
    """Refuse values for some columns of a table, if one of them would break a later read."""
    types = transfer.column_types()[table]
    for column, value in values.items():
        fits = column not in types or type(value) in types[column]
        if value is not None and not (fits and _is_valid(table, column, value)):
            raise InvalidInputError(f"{column} has a value that Memex never writes")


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
    if table in ("sources", "facts") and column in _MIN_COUNTS and isinstance(value, int | float):
        return _MIN_COUNTS[column] <= value < 2**40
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


_MARK = re.compile(r"---\nmemex: (memo://\S+)\nmemex_checksum: (\w+)\n")


def with_provenance(address: str, described: Mapping[str, Any], text: str) -> str:
    """Return a text as a note whose properties give its address, a checksum and `described`.

    The address and checksum let Memex know the note if it is ingested again. Properties that the text has
    already stay as they are written, and come before the added ones. Broken ones become a block of code.
    """
    text = _MARK.sub("---\n", text, 1) if _MARK.match(text) else text
    text = normalise_line_ends(text)
    existing, own, taken = read_properties(text), "", {}
    if (block := front_matter(text)) and existing.problem:  # As a second block it would hide the first.
        fence = fence_for(block["yaml"])
        text = f"{fence}yaml\n{block['yaml']}{fence}\n{text[block.end() :]}"
    elif block:
        own, taken, text = _as_plain_lines(block["yaml"]), existing.values, text[block.end() :]
    added = _as_yaml({name: value for name, value in described.items() if value and name not in taken})
    rest = f"{own}{added}---\n{text}".removesuffix("\n") + "\n"
    return f"---\nmemex: {address}\nmemex_checksum: {_checksum(rest)}\n{rest}"


def _as_plain_lines(written: str) -> str:
    """Return valid properties as lines that others can join, without those of an earlier export.

    Only such properties as JSON or indented ones are written anew.
    """
    import yaml

    root = yaml.compose(written, yaml.SafeLoader)
    if not isinstance(root, yaml.MappingNode):  # Only comments.
        return written
    kept = [(name, value) for name, value in root.value if name.value not in ("memex", "memex_checksum")]
    stands_alone = root.flow_style or root.start_mark.column or written.startswith(("%", "!", "&"))
    if len(kept) == len(root.value) and not stands_alone:
        return written
    plain = yaml.MappingNode("tag:yaml.org,2002:map", kept, flow_style=False)
    return str(yaml.serialize(plain, allow_unicode=True, width=2**30)) if kept else ""


def exported_from(tx: Transaction, text: str) -> str | None:
    """Return the address that an unchanged note was exported from, if it is in this knowledge base."""
    mark = _MARK.match(text)
    if not mark or _checksum(text[mark.end() :]) != mark[2]:
        return None
    try:
        return mark[1] if resolution.find_record(tx, mark[1]) or lookup.owner_at(tx, mark[1]) else None
    except MemexError:
        return None


def _checksum(text: str) -> str:
    return f"b{digest(text.rstrip())[:16]}"  # The letter keeps YAML from reading it as a number.


def _as_yaml(values: Mapping[str, Any]) -> str:
    import yaml

    return yaml.safe_dump(values, allow_unicode=True, sort_keys=False, width=2**30) if values else ""
