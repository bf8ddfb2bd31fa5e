import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex.domain import times
from memex.text.dates import mentions_time, parse_time, periods_in

WEDNESDAY = parse_time("now", "2026-03-11T15:00:00Z")


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("on 9 June 2023", "2023-06-09", "2023-06-09"),
        ("on the 9th of June, 2023", "2023-06-09", "2023-06-09"),
        ("Sept. 3, 2024", "2024-09-03", "2024-09-03"),
        ("2024-02-29", "2024-02-29", "2024-02-29"),
        ("in December 2023", "2023-12-01", "2023-12-31"),
        ("in May", "2025-05-01", "2025-05-31"),
        ("during 2022", "2022-01-01", "2022-12-31"),
        ("winter 2023", "2023-12-01", "2024-02-29"),
        ("the week before 16 November 2023", "2023-11-09", "2023-11-16"),
        ("yesterday", "2026-03-10", "2026-03-10"),
        ("last week", "2026-03-02", "2026-03-08"),
        ("last weekend", "2026-03-07", "2026-03-08"),
        ("two months ago", "2026-01-01", "2026-01-31"),
        ("last year", "2025-01-01", "2025-12-31"),
        ("last Friday", "2026-03-06", "2026-03-06"),
    ],
)
def test_a_period_is_read(text, first, last):
    [period] = periods_in(f"What was said {text}?", WEDNESDAY)
    assert [times.rfc3339(moment)[:10] for moment in (period.start, period.end - 1)] == [first, last]


@pytest.mark.parametrize("text", ["you may go", "port 2024", "31 February 2024", "OPS-2024-13", "3 marchers"])
def test_what_only_looks_like_a_date_is_none(text):
    assert periods_in(text, WEDNESDAY) == []


def test_a_time_is_told_by_more_than_dates():
    assert [mentions_time(text) for text in ("See you next week", "We may sail")] == [True, False]


WORDS = [
    "in",
    "last",
    "may",
    "March",
    "31",
    "0",
    "2024",
    "999",
    "years",
    "ago",
    "since",
    "week",
    "of",
    "ſept",
    "-",
]


@given(
    st.lists(st.sampled_from(WORDS), max_size=6), st.sampled_from(["0001-01-02", "2026-03-11", "9999-12-30"])
)
def test_every_period_runs_forwards(words, written):
    assert all(each.start < each.end for each in periods_in(" ".join(words), parse_time("now", written)))
