"""The export file, in JSON Lines: a header, a line for each row, and a trailer that shows it to be whole."""

import base64
import hashlib
import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from memex.domain.errors import InvalidInputError
from memex.graph import extracting
from memex.storage import jobs, tables
from memex.storage.database import NO_LIMIT, Row, Transaction
from memex.storage.sqlite.staging import FORMAT

_OPENING_BYTES = 256
_FORMAT_KEY = "memex_export"


def write(tx: Transaction, out: IO[bytes]) -> int:
    """Write a knowledge base as an export, and return its number of rows.

    The same records always give the same bytes.
    """
    waiting = (json.loads(job.payload)["keys"] for job in jobs.unfinished(tx, extracting.BY_RULES, NO_LIMIT))
    out.write(_line({_FORMAT_KEY: FORMAT, "unextracted": sorted({key for keys in waiting for key in keys})}))
    checksum, count = hashlib.sha256(), 0
    for table in tables.EXPORTED:
        for rows in tables.pages(tx, table):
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
