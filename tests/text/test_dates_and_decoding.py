from datetime import date

import pytest

from memex import InvalidInputError
from memex.domain.times import rfc3339
from memex.text.dates import parse_time
from memex.text.decoding import decode


@pytest.mark.parametrize(
    "spelling",
    [
        "2025-05-31T23:00Z",
        "2025-06-01T08:00+09:00",
        "2025-05-31 23:00",
        "31.05.2025 23:00",
        "5/31/2025 11:00 PM",
        "Sun, 01 Jun 2025 01:00:00 +0200",
        "1 June 2025 01:00 GMT+2",
        "2025年5月31日 23:00",
        1748732400,
        "1748732400000",
    ],
)
def test_one_moment_in_many_spellings(spelling):
    assert rfc3339(parse_time("at", spelling)) == "2025-05-31T23:00:00Z"


@pytest.mark.parametrize(
    "spelling", ["2024-03-02", "2024/03/02", "March 2, 2024", "2 Mar 2024", date(2024, 3, 2)]
)
def test_a_date_is_its_first_or_last_instant(spelling):
    assert rfc3339(parse_time("at", spelling)) == "2024-03-02T00:00:00Z"
    assert rfc3339(parse_time("at", spelling, end_of_day=True)) == "2024-03-02T23:59:59Z"


def test_an_ambiguous_date_is_not_guessed():
    with pytest.raises(InvalidInputError, match="day first or month first"):
        parse_time("at", "01/02/2024")
    with pytest.raises(InvalidInputError, match="zone"):
        parse_time("at", "2024-03-02 10:00 CST")
    for spelling, cause in [
        ("3/14/26 9:30", "two digits"),
        ("14-Mar-26", "two digits"),
        (46095, "spreadsheet"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            parse_time("at", spelling)


@pytest.mark.parametrize(
    "text",
    ["soon", "2024", "March 2024", "2024-02-30", "0001-01-01T00:00+09:00", True],
)
def test_what_is_no_full_date(text):
    with pytest.raises(InvalidInputError, match="is not a date"):
        parse_time("at", text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_files_decode_alike(encoding):
    assert decode("Café is open\r\nall day ✓".encode(encoding), "f") == "Café is open\nall day ✓"


def test_a_code_page_must_be_named():
    data = "fine\nCafé".encode("cp1252")
    with pytest.raises(InvalidInputError, match=r"f, line 2: not valid UTF-8.*--encoding"):
        decode(data, "f")
    assert decode(data, "f", "cp1252") == "fine\nCafé"


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", bytes(100), bytes(range(256)), b"\1\2\3\4\5" * 9]
)
def test_binary_is_refused(data):
    with pytest.raises(InvalidInputError, match="binary"):
        decode(data, "f")
