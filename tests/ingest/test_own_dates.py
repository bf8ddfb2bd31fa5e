"""A record's time is what it says of itself."""

import io

import pytest

from memex import InvalidInputError
from memex.domain import times
from memex.ingest import documents, record_files
from memex.ingest.own_dates import own_time
from memex.storage.schema import format_2
from memex.text.dates import parse_time
from memex.vault import indexing
from tests.ingest.samples import ARCHIVES, zipped


@pytest.fixture
def kb(plain_kb):
    return plain_kb


def shown(moment):
    return moment and times.local_time(moment)


def dated(kb, **filters):
    return sorted((source.preview, shown(source.at)) for source in kb.ls(**filters))


def imported(kb, text):
    return kb.import_records(io.BytesIO(text.encode()))


@pytest.mark.parametrize(
    "name",
    [
        *("2025-03-04", "journals/2025_03_04", "2025.03.04", "20250304", "202503041015 Glazes"),
        *(
            "2025-03-04 Tuesday",
            "Standup 2025-03-04",
            "Mar 4th, 2025",
            "Tuesday, 4 March 2025",
            "2025年3月4日",
        ),
        *("2025/03/04", "2025/03-March/04 Tue", "2025/March/4", "2025/03-04", "2025-03/04", "2025/03/03-04"),
        *("2025/2025-03/04", "2025/March/2025-Mar-04"),
    ],
)
def test_a_name_dates_a_note(tmp_path, name):
    assert shown(own_time("Fired the kiln", tmp_path / f"{name}.md")) == "2025-03-04"


@pytest.mark.parametrize(
    "name",
    ["2025-03", "2025-W10", "2025-02-30", "2025/03/04 Glazes", "2025-03-04/README", "Plan to 2099-01-01"],
)
def test_other_names_do_not(tmp_path, name):
    assert own_time("Fired the kiln", tmp_path / f"{name}.md") is None


def test_the_files_beside_a_name_settle_its_order(tmp_path, caplog):
    assert own_time("", tmp_path / "04-03-2025.md") is None
    assert "day first or month first" in caplog.text
    for folder, other, expected in [("a", "14-03-2025", "2025-03-04"), ("b", "03-14-2025", "2025-04-03")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"{other}.md").touch()
        assert shown(own_time("", tmp_path / folder / "04-03-2025.md")) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("---\nDate: 2025-03-04\n---\nText", "2025-03-04"),
        ("---\ndate: 2025-03-04T10:15\n---\nText", "2025-03-04T10:15:00Z"),
        ('---\ndate: "[[2025-03-04]]"\n---\nText', "2025-03-04"),
        ("# 7. Use SQLite\n\nDate: 2025-03-04\n\n## Status", "2025-03-04"),
        ("# Use SQLite\n\n* Status: accepted\n* **Date:** 4 March 2025 (approved)", "2025-03-04"),
        ("# Use SQLite\n\n| Status | Accepted |\n|---|---|\n| Date | 14/03/2025 |", "2025-03-14"),
        ("# Use SQLite\n\n## Date\n\n2025-03-04\n", "2025-03-04"),
        ("date:: [[Mar 4th, 2025]]\n\n- Text", "2025-03-04"),
        ("#+DATE: <2025-03-04 Tue>\n", "2025-03-04"),
        ("---\ndate: '{{date}}'\n---\nA template", None),
        ("Date: 04/03/2025", None),
        ("It answers:\n```\nDate: Tue, 04 Mar 2025 10:00:00 GMT\n```", None),
        ("Date: 2025-03-04\nFired\n\nDate: 2025-03-05\nGlazed", None),
    ],
)
def test_a_property_or_a_line_dates_a_text(text, expected):
    assert shown(own_time(text, None)) == expected


def test_an_edited_file_keeps_its_date_and_its_history(kb, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    moments = {}
    for text in ("Fired", "Glazed", "Fired"):
        (notes / "2025-03-04.md").write_text(text)
        kb.ingest_folder(notes)
        assert dated(kb, date_to="2025-03-31") == [(text, "2025-03-04")]
        moments[times.to_datetime(times.now())] = text
    assert {moment: [text for text, _ in dated(kb, as_of=moment)] for moment in moments} == {
        moment: [text] for moment, text in moments.items()
    }


def test_a_file_that_was_stored_undated_gets_its_date(kb, tmp_path, monkeypatch):
    (note := tmp_path / "2025-03-04.md").write_text("Wren works at Acme.")
    with monkeypatch.context() as before:
        before.setattr(documents, "own_time", lambda *_: None)
        kb.ingest(note, kind="note")
    assert kb.ingest(note, kind="note").unchanged
    assert dated(kb) == [("Wren works at Acme.", "2025-03-04")]
    assert [shown(fact.valid_from) for fact in kb.facts()] == ["2025-03-04"]


def test_notes_that_were_indexed_undated_get_their_dates(kb, tmp_path, monkeypatch):
    (vault := tmp_path / "vault").mkdir()
    (vault / "2025-03-04.md").write_text("Fired")
    (vault / "Wheel.md").write_text("---\ndate: 2025-04-10\n---\nRepaired")
    with monkeypatch.context() as before:
        before.setattr(indexing, "own_time", lambda *_: None)
        kb.vaults.add(vault)
    addresses = {source.uri for source in kb.ls()}
    with kb._context.db.write() as tx:
        format_2._mark_notes_to_read_again(tx)
    assert [shown(source.at) for source in kb.ls()] == ["2025-04-10", "2025-03-04"]
    assert {source.uri for source in kb.ls()} == addresses


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Text,DATE\nA,04/03/2026\nB,14/03/2026", ["2026-03-04", "2026-03-14"]),
        ("text;at\nA;3/4/2026\nB;3/14/2026", ["2026-03-04", "2026-03-14"]),
        ("text,Created At,date\nA,2026-03-04,n/a\nB,2020-01-01,2026-03-14", ["2026-03-04", "2026-03-14"]),
        ("text,date,time\nA,14.03.2026,9:05 PM", ["2026-03-14T21:05:00Z"]),
        (
            '{"text": "A", "timestamp": 1772618400}{"text": "B", "createdAt": 1772618400000}',
            ["2026-03-04T10:00:00Z"] * 2,
        ),
        ('{"text": "A", "timestamp": 12.5}', [None]),
    ],
)
def test_a_column_dates_records(text, expected):
    drafts = record_files.drafts_of(record_files.parse(text, "f"), "f", "", ())
    assert [shown(draft.at) for draft in drafts] == expected


def test_an_unsettled_column_is_refused_by_its_line(kb):
    with pytest.raises(
        InvalidInputError, match="line 2: date '04/03/2026' could be day first or month first"
    ):
        imported(kb, "text,date\nA,04/03/2026\nB,05/03/2026")
    with pytest.raises(InvalidInputError, match="line 2: date '46085' looks like a spreadsheet's"):
        imported(kb, "text,date\nA,46085")


def test_rows_that_were_imported_undated_get_their_dates_and_no_copies(kb):
    rows = [("Wren lives in Paris", "2026-03-02"), ("Wren lives in Berlin", "2020-01-05")]
    kb.import_records({"text": text, "metadata": {"date": day}} for text, day in rows)
    rows.append(("Wren lives in Berlin", "2019-01-05"))
    text = "text,date\n" + "\n".join(map(",".join, rows))
    assert [imported(kb, text).added for _ in range(2)] == [1, 0]
    assert dated(kb) == sorted(rows)
    assert [fact.statement for fact in kb.facts()] == ["Wren lives in Paris"]


def test_a_turn_that_is_said_twice_is_kept_twice(kb):
    turns = [{"text": text, "speaker": "Wren", "thread": "t"} for text in ("Yes", "Ship it", "Yes")]
    assert [kb.import_records(turns, folder="a").added for _ in range(2)] == [3, 0]
    kb.move_folder("a", "b")
    assert kb.import_records(turns, folder="b").added == 0


def office(suffix, **properties):
    listed = "".join(f"<{name}>{value}</{name}>" for name, value in properties.items())
    return zipped(ARCHIVES[suffix] | {"docProps/core.xml": f"<coreProperties>{listed}</coreProperties>"})


MAY_6 = "2024-05-06T12:00:00Z"


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("a.docx", office("docx", created="2020-01-01T12:00:00Z", modified=MAY_6), MAY_6),
        ("a.xlsx", office("xlsx", created=MAY_6), MAY_6),
        ("a.pptx", office("pptx", created=MAY_6, modified="2013-01-27T09:15:58Z"), MAY_6),
        ("a.docx", office("docx", modified="2013-12-23T23:15:00Z"), None),
        ("b.docx", office("docx", modified="0000-00-00T00:00:00Z"), None),
        ("Minutes 2023-02-01.docx", office("docx", modified=MAY_6), "2023-02-01"),
        ("a.html", f'<meta property="article:published_time" content="{MAY_6}"><p>Raku'.encode(), MAY_6),
        ("a.html", b"<meta content=2023-02-01 name=DC.Date><p>Raku", "2023-02-01"),
        ("a.html", b"<meta name=expiry-date content=2023-02-01><p>Raku", None),
        ("2025-03-07.org", b"#+DATE: 2025-03-09\nTrimmed bowls", "2025-03-07"),
        ("fair.org", b"#+DATE: <2999-01-20 Sun>\nThe fair is in Ghent", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_properties_of_a_file_date_it(tmp_path, name, data, expected):
    (tmp_path / name).write_bytes(data)
    [draft] = documents.drafts_of(documents.read_file(tmp_path / name, None), kind=None, uri=None, title=None)
    assert draft.own_time == parse_time("at", expected)
