"""Local days and bare dates, east and west of UTC and across changes of the clocks."""

from datetime import UTC, date, datetime

import pytest

from memex.domain import times
from memex.hooks.context_block import Recalled, render
from memex.text.dates import parse_time, take_date

EAST, WEST = "Pacific/Kiritimati", "America/Los_Angeles"
# Santiago has no midnight on 6 September 2026, and Havana has two on 1 November.
DAYS = [(EAST, "2026-03-02"), (WEST, "2026-03-08"), (WEST, "2026-11-01"), ("UTC", "1969-07-20")]
DAYS += [("America/Santiago", "2026-09-06"), ("America/Havana", "2026-11-01")]


@pytest.fixture
def kb(plain_kb):
    return plain_kb


@pytest.fixture
def now(monkeypatch):
    """Sets the time, from which the clock runs on."""

    def set_to(moment):
        shift = parse_time("now", moment) - times.time.time_ns() // 1000
        monkeypatch.setattr(times, "now", lambda: times.time.time_ns() // 1000 + shift)

    return set_to


def listed(kb, **filters):
    return {source.preview for source in kb.ls(**filters)}


def found(kb, query, **options):
    return [hit.content for hit in kb.search(query, **options).results]


@pytest.mark.parametrize(("name", "day"), DAYS)
def test_a_day_is_the_local_one_and_holds_its_bare_date(kb, zone, name, day):
    before, after = (date.fromordinal(date.fromisoformat(day).toordinal() + step) for step in (-1, 1))
    zone(WEST if name == EAST else EAST)
    kb.import_records({"text": f"bare {when}", "at": str(when)} for when in (before, day, after))
    zone(name)
    clocks = (f"{before} 23:59", f"{day} 01:00", f"{day} 23:59", f"{after} 00:00")
    kb.import_records({"text": clock, "at": clock} for clock in clocks)
    of_the_day = {f"bare {day}", *clocks[1:3]}
    assert listed(kb, date_from=day, date_to=day) == of_the_day
    assert listed(kb, as_of=day) == of_the_day | {f"bare {before}", clocks[0]}
    assert {times.local_day(source.at) for source in kb.ls(date_from=day, date_to=day)} == {day}


@pytest.mark.parametrize("name", [EAST, WEST])
def test_what_was_true_on_a_day_is_the_same_in_every_zone(kb, zone, name):
    kb.store("Wren works at Acme", at="2026-01-05")
    kb.store("Wren works at Globex", at="2026-03-02")
    kb.remember("The shop is closed", valid_from="2026-03-02", valid_to="2026-03-02")
    zone(name)
    held = [{fact.statement for fact in kb.facts(as_of=f"2026-03-0{day}")} for day in (1, 2, 3)]
    assert held == [
        {"Wren works at Acme"},
        {"Wren works at Globex", "The shop is closed"},
        {"Wren works at Globex"},
    ]
    assert [hit.outdated for hit in kb.search("Acme", as_of="2026-03-01").results] == [False]
    assert found(kb, "What happened on 2 March 2026?")[0] in held[1]


def test_a_date_has_begun_in_the_local_morning(kb, zone, now):
    zone(EAST)
    now("2026-03-02 08:00")
    kb.remember("The shop is open", valid_from="2026-03-02")
    kb.store("Wren works at Acme", at="2026-03-02")
    kb.store("Wren works at Globex")
    assert {fact.statement for fact in kb.facts()} == {"The shop is open", "Wren works at Globex"}


def test_an_instant_at_midnight_utc_is_no_bare_date(kb, zone):
    zone(WEST)
    kb.store("instant", at="2026-03-01 16:00")
    kb.store("bare", at=date(2026, 3, 2))
    assert {source.at for source in kb.ls()} == {datetime(2026, 3, 2, tzinfo=UTC)}
    shown = {source.preview: times.local_time(source.at) for source in kb.ls()}
    assert shown == {"instant": "2026-03-01T16:00:00-08:00", "bare": "2026-03-02"}
    assert listed(kb, date_to="2026-03-01") == {"instant"}
    kb.import_records({"text": f"{source.preview} again", "at": source.at} for source in kb.ls())
    assert listed(kb, date_from="2026-03-02") == {"bare", "bare again"}


def test_the_command_line_shows_local_times_and_json_has_utc(cli, zone):
    zone(WEST)
    cli("store", "Fired the kiln", "--at", "2026-07-01 20:30")
    [record] = cli("ls", "--json")["sources"]
    assert record["at"] == "2026-07-02T03:30:00Z"
    assert "2026-07-01" in cli("search", "kiln")
    assert "2026-07-01T20:30:00-07:00" in cli("read", record["uri"], "--history")


def test_a_file_without_zones_is_the_same_file_in_another_zone(kb, zone):
    records = [{"text": "Fired the kiln", "at": "2026-03-02 10:00"}]
    kb.import_records(records)
    zone(WEST)
    assert kb.import_records(records).unchanged == 1


@pytest.mark.parametrize("name", [EAST, WEST])
def test_yesterday_is_the_local_day_and_not_the_word(kb, zone, now, name):
    zone(name)
    now("2026-03-09 00:30")  # In Los Angeles, the day before had 23 hours.
    kb.store("Yesterday we fired the big kiln", at="2025-03-05 00:30")
    kb.store("Fired the small kiln", at="2026-03-08 00:10")
    kb.store("Ordered shelves", at="2026-03-09 00:10")
    assert found(kb, "What happened yesterday?") == ["Fired the small kiln"]
    assert found(kb, "Which kiln did we fire yesterday?")[0] == "Fired the small kiln"
    assert found(kb, "What happened on 4 March 2025?") == ["Yesterday we fired the big kiln"]
    assert found(kb, "yesterday", mode="keyword") == ["Yesterday we fired the big kiln"]
    assert "user fired the big kiln (2025-03-04)" in [fact.statement for fact in kb.facts()]
    assert times.local_time(take_date("yesterday", parse_time("at", "2026-03-09")).at) == "2026-03-08"


def test_an_old_tomorrow_is_not_the_coming_one(kb, now):
    now("2026-03-09 12:00")
    kb.store("The clay comes tomorrow", at="2025-03-05")
    kb.store("The glaze comes tomorrow")
    assert found(kb, "What happens tomorrow?") == ["The glaze comes tomorrow"]


@pytest.mark.parametrize(
    ("kind", "text", "at", "when"),
    [
        ("episode", "It broke yesterday", "2025-03-05 23:30", '2025-03-05; "yesterday" meant 2025-03-04'),
        ("note", "Ship next week", "2025-03-05", '2025-03-05; "next week" meant 2025-03-10 to 2025-03-16'),
        ("episode", "It broke yesterday", "2026-03-09 01:00", "2026-03-09"),
        ("episode", "Call date.today() in the last week", "2025-03-05", "2025-03-05"),
        ("doc", "Try it today", "2025-03-05 10:00", "2025-03-05"),
    ],
)
def test_a_reminder_says_which_day_an_old_word_meant(zone, now, kind, text, at, when):
    zone(WEST)
    now("2026-03-09 12:00")
    assert f"- [memory, {when}] {text}" in render(
        [Recalled("uri", kind, "memory", text, parse_time("at", at))]
    )
