"""Files of records: JSON Lines, a JSON array, or CSV."""

import csv
import io
import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError
from memex.ingest.drafts import Draft, make_draft
from memex.text.dates import COUNT_OF_DAYS, is_meant_as_a_date, read_times
from memex.text.decoding import normalise_line_ends
from memex.text.words import composed

# Where a record is, for error messages, and the record.
Located = tuple[str, Any]

_RECORD_LABELS = ("uri", "title", "speaker", "thread", "folder")
_FIELDS = ("text", "at", "kind", "tags", "metadata", *_RECORD_LABELS)
# The fields that date a record, best first, by their letters alone. All but `at` also stay in the metadata.
_TIME_FIELDS = ("at", "timestamp", "datetime", "date", "time", "createdat", "created")
_NO_TIME = re.compile(r"(?i)\s*+(?:n/?a|nat|nan|null|none|unknown|tbd|[-–?]*)\s*")
_CLOCK = re.compile(r"(?i)\s*\d\d?:\d\d(?::[\d.]+)?\s*+(?:[ap]\.?m\.?)?\s*")
MAX_TITLE_ROWS = 30
MAX_FIELD_LIST_LENGTH = 80
# Files that were joined have a byte order mark each.
_SPACE = re.compile(r"[\s\ufeff]*")
_TABLE_RULE = re.compile(r":?-{3,}:?")

log = logging.getLogger(__name__)


def parse(text: str, name: str) -> Iterator[Located]:
    """Yield the records of a JSON Lines, JSON or CSV text, each with its place.

    The format is told from the content, so a wrong file extension or a pipe does no harm.
    """
    if text.lstrip().startswith("```") and text.rstrip().endswith("\n```"):  # Pasted from a chat.
        text = re.sub("```.*", "", text.rstrip().removesuffix("```"), count=1)
    if text.lstrip().startswith("{") or re.match(r"\s*\[\s*[{\]]", text):
        return _json_records(text, name)
    if text.strip() and name.lower().endswith((".json", ".jsonl", ".ndjson")) and not _find_header(text):
        return _json_records(text, name)
    return _csv_records(text, name)


def check_opening(opening: bytes, name: str) -> None:
    """Refuse a large file whose first bytes show that it holds no records."""
    text = normalise_line_ends(opening.decode(json.detect_encoding(opening), "replace"))
    if not text.lstrip().startswith(("{", "[", "```")):
        if text.strip() and not _find_header(text):
            raise _not_records(name)
        return
    try:
        first = list(islice(parse(text, name), 1))
    except InvalidInputError:
        if not re.match(r"\s*(?:```|(?:\[\s*)?\{\s*\")", text):  # Otherwise the cut may have spoilt it.
            raise
        return
    if not first:
        raise InvalidInputError(f"{name} holds no records")
    _record_draft(*first[0], "", (), None)  # Its date may need the rest of the file.


def drafts_of(records: Iterable[Located], name: str, folder: str, tags: tuple[str, ...]) -> list[Draft]:
    """Turn all records into drafts, so that a bad one stops an import before anything is written."""
    records = list(records)
    drafts: list[Draft] = []
    last_with_uri: dict[str, int] = {}
    turns_seen = Counter[str]()
    for (place, record), dated in zip(records, _times_of(records, name), strict=True):
        draft = _record_draft(place, record, folder, tags, dated)
        if draft.uri:
            if (earlier := last_with_uri.get(draft.identity)) is not None:
                drafts[earlier] = replace(drafts[earlier], replaced_later=True)
            last_with_uri[draft.identity] = len(drafts)
        elif draft.kind == "message" and (draft.at is None or times.floats(draft.at)):
            identity = draft.identity  # Without a clock, a second "Yes" is another turn.
            turns_seen[identity] += 1
            draft = replace(draft, occurrence=turns_seen[identity])
        drafts.append(draft)
    if not drafts:
        raise InvalidInputError(f"{name} holds no records")
    return drafts


class _Dated(NamedTuple):
    """A record's time, and the key that it was read from."""

    key: str
    moment: date


def _times_of(records: Sequence[Located], name: str) -> list[_Dated | None]:
    """Return each record's time, from the best field that it has. Each field is read as one column."""
    columns: dict[str, dict[int, tuple[str, Any]]] = {field: {} for field in _TIME_FIELDS}
    for position, (_, record) in enumerate(records):
        for key, value in record.items() if isinstance(record, Mapping) else ():
            column = columns.get(re.sub(r"[\s_-]", "", str(key).lower()))
            if column is not None and value is not None and not _NO_TIME.fullmatch(str(value)):
                column.setdefault(position, (key, value))
    for position, (key, day) in columns["date"].items():
        _, clock = columns["time"].get(position, ("", ""))
        if _CLOCK.fullmatch(str(clock)) and ":" not in str(day):
            columns["date"][position] = (key, f"{day} {clock}")
    found: dict[int, _Dated] = {}
    passed_over = []
    for field, column in columns.items():
        if column.keys() <= found.keys():
            continue
        if not any(_is_meant_as_a_time(field, value) for _, value in column.values()):
            passed_over.append(next(iter(column.values())))  # Such as the seconds into a recording.
            continue
        cells = ((f"{records[position][0]}: {key}", value) for position, (key, value) in column.items())
        for (position, (key, _)), moment in zip(column.items(), read_times(cells), strict=True):
            if moment:
                found.setdefault(position, _Dated(key, moment))
    for key, value in passed_over[:1] if len(found) < len(records) else ():
        try:
            read_times([(f"{name}: {key}", value)])
        except InvalidInputError as error:
            log.warning("%s, or the records are dated now", error)
    return [found.get(position) for position in range(len(records))]


def _is_meant_as_a_time(field: str, value: Any) -> bool:
    """True if a value that cannot be read should stop the import, and not just stay metadata."""
    is_a_count_of_days = field not in ("time", "timestamp") and re.fullmatch(COUNT_OF_DAYS, str(value))
    return field == "at" or bool(is_a_count_of_days) or is_meant_as_a_date(value)


def _record_draft(place: str, record: Any, folder: str, tags: tuple[str, ...], dated: _Dated | None) -> Draft:
    try:
        draft = _make_draft(record, folder, tags, dated.moment if dated else None)
    except InvalidInputError as error:
        raise InvalidInputError(f"{place}: {error}") from None
    return replace(draft, time_key=dated.key) if dated and dated.key in draft.metadata else draft


def _make_draft(record: Any, folder: str, tags: tuple[str, ...], at: date | None) -> Draft:
    if not isinstance(record, Mapping):
        raise InvalidInputError(
            f'a record must be an object like {{"text": "..."}}, not {type(record).__name__}'
        )
    known, extra = {}, {}
    for key, value in record.items():
        name = str(key).strip().lower()
        if name in _FIELDS and name not in known:
            known[name] = value
        elif value != "":
            extra[key] = value
    if known.get("text") is None:
        fields = ", ".join(map(str, record))[:MAX_FIELD_LIST_LENGTH]
        raise InvalidInputError('the record has no "text"' + (f"; it has {fields}" if extra else ""))
    labels: dict[str, Any] = {name: _label(name, known.get(name)) for name in _RECORD_LABELS}
    labels["folder"] = f"{folder}/{labels['folder'] or ''}"
    return make_draft(
        known["text"],
        known.get("kind") or ("message" if labels["speaker"] else "doc" if labels["title"] else "episode"),
        at=at,
        tags=[*tags, *_tags(known.get("tags"))],
        metadata=extra | limits.check_metadata(_from_cell("metadata", known.get("metadata"))),
        **labels,
    )


def _label(name: str, value: Any) -> str | None:
    """Check a label, accepting a number as one. A uri is not normalised, since it may name a file."""
    label = limits.check_label(f"the {name}", str(value) if type(value) in (int, float) else value)
    return composed(label) if label and name != "uri" else label


def _tags(value: Any) -> list[str | None]:
    if isinstance(value, str):
        value = _from_cell("tags", value) if value.lstrip().startswith("[") else re.split("[,;|]", value)
    return [_label("tag", tag) for tag in (value if isinstance(value, list | tuple) else [value])]


def _from_cell(name: str, value: Any) -> Any:
    """Decode a list or an object that a spreadsheet cell holds as JSON text."""
    try:
        return json.loads(value.strip() or "null") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise InvalidInputError(f"{name} is not valid JSON") from None


def _json_records(text: str, name: str) -> Iterator[Located]:
    """Yield each JSON object with its line number. They may be in an array, or just follow each other."""
    decoder = json.JSONDecoder(strict=False)

    def past_space(position: int) -> int:
        return _SPACE.match(text, position).end()  # type: ignore[union-attr]

    position = past_space(0)
    in_array = text.startswith("[", position)
    position, line, counted = past_space(position + in_array), 1, 0
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        if in_array and text[position] == "]" and past_space(position + 1) == len(text):
            return
        try:
            record, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            cause = (
                error.msg.removesuffix(" at")
                if isinstance(error, json.JSONDecodeError)
                else "too large or deep"
            )
            raise InvalidInputError(f"{name}, line {line}: the record is not valid JSON ({cause})") from None
        yield f"{name}, line {line}", record
        position = past_space(position)
        position = past_space(position + text.startswith(",", position))
    if in_array:
        raise InvalidInputError(f"{name}, line {line}: the array is never closed; the file may be cut off")


def _csv_records(text: str, name: str) -> Iterator[Located]:
    if not text.strip():
        return
    if not (found := _find_header(text)):
        raise _not_records(name)
    skipped, delimiter = found
    csv.field_size_limit(max(csv.field_size_limit(), limits.DOCUMENT_BYTES))
    reader = csv.reader(
        islice(io.StringIO(text), skipped, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    header: list[str] = []
    while True:
        place = f"{name}, line {skipped + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            if "field limit" in str(error):
                limit = limits.size_text(limits.DOCUMENT_BYTES)
                raise InvalidInputError(f"{place}: a cell is over the limit of {limit}") from None
            raise InvalidInputError(f"{place}: not valid CSV ({error}); check the quotes") from None
        if cells is None:
            return
        if not header:
            header = [cell.strip() or f"column {number}" for number, cell in enumerate(cells, 1)]
            if len({column.lower() for column in header}) < len(header):
                raise InvalidInputError(f"{place}: two columns have the same name")
        elif any(cell.strip() for cell in cells[len(header) :]):
            raise InvalidInputError(
                f"{place}: more cells than columns; put quotes around text that holds {delimiter!r}"
            )
        elif _is_a_record(cells, header):
            cells = [cell.strip() for cell in cells] if delimiter == "|" else cells  # Padded, to line up.
            yield place, dict(zip_longest(header, cells[: len(header)], fillvalue=""))


def _not_records(name: str) -> InvalidInputError:
    return InvalidInputError(
        f'{name} is not JSON Lines, a JSON array, or CSV with a column named "text"; '
        "if it is a document, ingest it"
    )


def _is_a_record(cells: list[str], header: list[str]) -> bool:
    """False for an empty row, a table's rule, or a repeated header where two files were joined."""
    filled = [bare for cell in cells if (bare := cell.strip("\ufeff").strip())]
    is_a_header = len(filled) > 1 and set(filled) <= set(header)
    return not is_a_header and not all(map(_TABLE_RULE.fullmatch, filled))


def _find_header(text: str) -> tuple[int, str] | None:
    """Return how many title rows precede the header, and the delimiter.

    The header is the row that names the most known fields.
    """
    fields_named = {}
    for number, line in enumerate(text[:100_000].split("\n")[:MAX_TITLE_ROWS]):
        for delimiter in ",;\t|":
            names = {cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)}
            if "text" in names:
                fields_named[number, delimiter] = len(names.intersection(_FIELDS))
    return max(fields_named, key=fields_named.__getitem__, default=None)
