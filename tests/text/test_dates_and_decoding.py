from datetime import date

import pytest

from memex import InvalidInputError
from memex.domain.times import rfc3339
from memex.text.dates import parse_time, read_times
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


def column(values, **options):
    cells = [(f"line {number}:", value) for number, value in enumerate(values.split("|"), 1)]
    return "|".join(str(moment or "") for moment in read_times(cells, **options))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("04/03/2026|14/03/2026", "2026-03-04|2026-03-14"),
        ("04/03/2026||3/14/2026", "2026-04-03||2026-03-14"),
        ("4.3.2026 09.05|14. 3. 2026, 21:05:12", "2026-03-04 09:05:00|2026-03-14 21:05:12"),
        ("3/4/26, 9:05\u202fPM|3/14/26, 9:05 a. m.", "2026-03-04 21:05:00|2026-03-14 09:05:00"),
        ("04/03/26|14/03/26", "2026-03-04|2026-03-14"),
        ("04-Mar-26|5 March 2026|2026-03-06", "2026-03-04|2026-03-05|2026-03-06"),
        ("9:05 PM, 14-03-2026|03-03-2026 10:00 +02:00", "2026-03-14 21:05:00|2026-03-03 10:00:00+02:00"),
        ("03/03/2026|14.03.2026|3/16/2026", "2026-03-03|2026-03-14|2026-03-16"),
        ("2026-03-04 00:00:00|2026-03-05 00:00:00", "2026-03-04|2026-03-05"),
        ("1772618400|1772618400000.0", "2026-03-04 10:00:00+00:00|2026-03-04 10:00:00+00:00"),
    ],
)
def test_a_column_settles_its_order_of_day_and_month(values, expected):
    assert column(values) == expected


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("03/03/2026|04/03/2026|05/03/2026", "line 2: '04/03/2026' could be day first or month first"),
        ("14/03/2026|03/15/2026|03/04/2026", "line 3: .* other dates have both orders"),
        ("14/03/2026|30/02/2026", "line 2: '30/02/2026' is not a date"),
        ("26/03/04|26/03/14", "line 1: .* a year of two digits"),
        ("14/03/2026|soon", "line 2: 'soon' is not a date"),
    ],
)
def test_a_column_that_settles_nothing_is_refused(values, cause):
    with pytest.raises(InvalidInputError, match=cause):
        column(values)


def test_a_log_is_also_settled_by_running_forwards():
    assert column("12/03/24|01/04/24", is_a_log=True) == "2024-03-12|2024-04-01"
    assert column("04.03.24", is_a_log=True) == "2024-03-04"
    assert column("14/03/24", is_a_log=True) == "2024-03-14"
    with pytest.raises(InvalidInputError, match="day first or month first"):
        column("04/03/24|05/03/24", is_a_log=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_files_decode_alike(encoding):
    assert decode("Café is open\r\nall day ✓".encode(encoding), "f") == "Café is open\nall day ✓"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize(
    "text",
    ["é", "£5", "Café", "„Spaß“ – 3 €", "¿Qué? ¡Sí!", "Hääyöaie", "Umlaute: äöüß", "a ———— b", "« été »", ""],
)
def test_short_western_text_needs_no_name(text, encoding):
    assert decode(text.encode(encoding), "f") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Привет, мир", "cp1251"),
        ("limit = compute_the_limit(of_all_the_rows)  # наибольшее число строк", "koi8-r"),
        ("Καλημέρα κόσμε", "cp1253"),
        ("東京は日本の首都です", "shift_jis"),
        ("北京是中国的首都", "gbk"),
    ],
)
def test_another_code_page_must_be_named(text, encoding):
    with pytest.raises(InvalidInputError, match=r"f: not valid UTF-8 or Windows-1252.*--encoding"):
        decode(text.encode(encoding), "f")
    assert decode(text.encode(encoding), "f", encoding) == text


@pytest.mark.parametrize("encoding", ["iso-2022-jp", "utf-16-le", "utf-32-be"])
def test_a_named_encoding_may_look_like_ascii(encoding):
    assert decode("あい".encode(encoding), "f", encoding) == "あい"


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        ("Café, thé".encode()[:-1], None, "not valid UTF-8"),
        ("Café".encode("cp1252"), "utf-8", "not valid utf-8"),
        (b"Plain", "klingon", "unknown encoding"),
        (b"Plain", "hex", "unknown encoding"),
    ],
)
def test_text_is_refused_rather_than_garbled(data, encoding, cause):
    with pytest.raises(InvalidInputError, match=cause):
        decode(data, "f", encoding)


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", bytes(100), bytes(range(256)), b"\1\2\3\4\5" * 9]
)
def test_binary_is_refused(data):
    with pytest.raises(InvalidInputError, match="binary"):
        decode(data, "f")
