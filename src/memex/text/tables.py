"""Writes tables as markdown, and a spreadsheet's values as its cells show them."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

from memex.text.tokens import count_tokens

# Less than a passage holds, so that each part of a long table stays whole, with its header.
_PART_TOKENS = 300
_MAX_TITLE_ROWS = 10

_FORMAT_PIECE = re.compile(
    r"""
    "(?P<quoted>[^"]*+)" | \\(?P<escaped>.) | \[\$(?P<currency>[^\]-]*+)[^\]\[]*+\]
  | \[[^\]\[]*+\] | [_*].
  | (?P<digits>[0\#?.][0\#?,.]*+) | (?P<plain>.)
    """,
    re.VERBOSE,
)
_MAX_FORMAT_LENGTH = 255
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)


def to_markdown(rows: Sequence[Sequence[str]]) -> str:
    """Return a table whose first row is its header."""
    header, *body = map(_row_to_markdown, rows)
    return "\n".join([header, _row_to_markdown(["---"] * max(map(len, rows))), *body])


def _row_to_markdown(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def sheet_to_markdown(rows: Sequence[dict[int, str]]) -> Iterator[str]:
    """Yield the blocks of a sheet, whose rows have their texts by column.

    Titles above the header become paragraphs. A long table comes in parts, each of which repeats the header.
    """
    widest = max(map(len, rows[:_MAX_TITLE_ROWS]), default=0)
    first = next((index for index, row in enumerate(rows) if len(row) > widest / 2), 0)
    yield from (re.sub("^#", r"\\#", " ".join(row.values())) for row in rows[:first])
    columns = sorted({column for row in rows[first:] for column in row})
    if not columns:
        return
    place_of = {column: place for place, column in enumerate(columns, 1)}
    header = [rows[first].get(column, "") for column in columns]
    header_tokens = count_tokens(to_markdown([header]))
    is_repeated = header_tokens < _PART_TOKENS / 2 and any(map(str.isalpha, "".join(header)))
    part, tokens = [header], header_tokens
    for row in rows[first + 1 :]:
        cells = [row.get(column, "") for column in columns[: place_of[max(row)]]]
        row_tokens = count_tokens(_row_to_markdown(cells)) if is_repeated else 0
        if is_repeated and len(part) > 1 and tokens + row_tokens > _PART_TOKENS:
            yield to_markdown(part)
            part, tokens = [header], header_tokens
        part.append(cells)
        tokens += row_tokens
    yield to_markdown(part)


def cell_as_shown(value: object, number_format: str | None) -> str:
    """Return a cell's value as its format shows it. Dates are written year first, which nobody misreads."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number_as_shown(Decimal(f"{value:.15g}"), (number_format or "")[:_MAX_FORMAT_LENGTH])
    if isinstance(value, datetime):
        return f"{value.date()} {cell_as_shown(value.time(), None)}".removesuffix(" 00:00")
    if isinstance(value, time):
        return value.isoformat("seconds").removesuffix(":00")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return value.isoformat() if isinstance(value, date) else str(value).strip()


def _number_as_shown(number: Decimal, number_format: str) -> str:
    """Apply the decimals, grouping, percent sign and units of a format. Rarer formats are ignored."""
    pieces = list(_FORMAT_PIECE.finditer(number_format.partition(";")[0]))
    patterns = [piece["digits"] for piece in pieces if piece["digits"]]
    if len(patterns) != 1 or patterns[0].endswith(",") or not number.is_finite():
        return f"{number:f}" if abs(number.adjusted()) < 16 else str(number)
    whole, _, fraction = patterns[0].partition(".")
    scaled = abs(number) * (100 if any(piece["plain"] == "%" for piece in pieces) else 1)
    rounded = scaled.quantize(Decimal(10) ** -len(fraction), context=_ROUNDING)
    before, _, after = format(rounded, ",f" if "," in whole else "f").partition(".")
    after = after.rstrip("0").ljust(fraction.count("0"), "0")
    digits = f"{before.zfill(whole.count('0'))}.{after}".removesuffix(".")
    shown = "".join(
        digits if piece["digits"] else piece[piece.lastgroup] for piece in pieces if piece.lastgroup
    )
    return ("-" if number < 0 else "") + shown.strip()
