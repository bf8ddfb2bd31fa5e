import json
from pathlib import Path

import pytest

import memex

RECORDS = [
    {"text": "Café, at nine", "uri": 1, "speaker": "Otter", "at": "2026-03-14", "tags": ["a", "b"]},
    {"text": 'Two "quoted"\nlines', "uri": 2, "title": "Minutes", "at": "2026-03-15", "room": "blue"},
    {"text": "Plain", "uri": 3, "at": "2026-03-16", "metadata": {"n": 1}},
]
CSV = """text,uri,speaker,title,at,tags,metadata,room
"Café, at nine",1,Otter,,2026-03-14,"a, b",,
"Two ""quoted""
lines",2,,Minutes,2026-03-15,,,blue
Plain,3,,,2026-03-16,,"{""n"": 1}",
"""
SPREADSHEET = """Export of the notes;;;

 Text ;URI;Speaker;Title;At;Tags;Metadata;room;
Café, at nine;1;Otter;;14.03.2026;a|b;;;
;;;;;;;;
"Two ""quoted""
lines";2;;Minutes;15 March 2026;;;blue;
Plain;3;;;3/16/2026;;"{""n"": 1}"
"""
LINES = "\n\n".join(map(json.dumps, RECORDS))


@pytest.mark.parametrize(
    "content",
    [
        LINES.encode(),
        LINES.replace("\n", "\r\n").encode("utf-16"),
        json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("utf-8-sig"),
        CSV.encode(),
        f"```csv\n{CSV}```\n".encode(),
        SPREADSHEET.replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=["lines", "utf-16 lines", "array", "csv", "fenced", "spreadsheet"],
)
def test_every_format_gives_the_same_records(plain_kb, content):
    Path("records").write_bytes(content)
    assert plain_kb.import_records("records").added == 3
    assert [
        (s.source_uri, s.kind, s.at.day, s.tags, s.metadata, plain_kb.read(s.uri).content)
        for s in reversed(plain_kb.ls())
    ] == [
        ("1", "message", 14, ["a", "b"], {}, "Café, at nine"),
        ("2", "doc", 15, [], {"room": "blue"}, 'Two "quoted"\nlines'),
        ("3", "episode", 16, [], {"n": 1}, "Plain"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "text,uri\nOne,1\n\ufefftext,uri\nTwo,2\n",
        "text,uri\r\nOne,1\r\nTwo,2\r\n\x1a",
        '\ufeff{"text": "One", "uri": 1}\n\ufeff{"text": "Two", "uri": 2}\n',
        "Format,Text\ntext,uri\nOne,1\nTwo,2\n",
        "| text | uri |\n|:-----|-----|\n| One  | 1   |\n| Two  | 2   |\n",
    ],
    ids=[
        "two files joined",
        "an end mark",
        "two JSON files joined",
        "a title row that says text",
        "a markdown table",
    ],
)
def test_only_rows_of_data_are_records(plain_kb, content):
    Path("records").write_text(content, "utf-8")
    assert plain_kb.import_records("records").added == 2
    assert [plain_kb.read(uri).content for uri in "12"] == ["One", "Two"]


def test_a_second_import_changes_nothing_even_when_the_file_revises_itself(plain_kb):
    records = [
        {"text": "First", "uri": "a"},
        {"text": "Loose"},
        {"text": "Second", "uri": "a"},
        {"text": "Loose"},
    ]
    first = plain_kb.import_records(records)
    assert (first.added, first.revised, first.unchanged) == (2, 1, 1)
    before = plain_kb.ls()
    assert plain_kb.import_records(records).unchanged == 4
    assert (plain_kb.ls(), plain_kb.read("a").content) == (before, "Second")


def test_folder_and_tags_are_added_to_each_record(plain_kb):
    plain_kb.import_records([{"text": "x", "folder": "api", "tags": "own"}], folder="work", tags=["all"])
    assert [(source.folder, source.tags) for source in plain_kb.ls()] == [("work/api", ["all", "own"])]


def test_a_label_is_the_same_however_its_accents_are_stored(plain_kb):
    plain_kb.import_records([{"text": "x", "folder": "cafe\u0301", "tags": "Zoe\u0308"}])
    assert len(plain_kb.ls(folder="café", tags="Zoë")) == 1


GOOD = '{"text": "fine"}\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no records"),
        ("[]", "holds no records"),
        ("text\n", "holds no records"),
        ("Just some prose.", 'CSV with a column named "text"'),
        (GOOD * 2 + '{"text": "cut', "line 3: the record is not valid JSON"),
        (GOOD + '\n{"title": "no text"}', 'line 3: the record has no "text"'),
        ('{"id": 1, "content": "x"}', 'no "text"; it has id, content'),
        ("text\nfine\npadded\0", "line 3: a NUL byte"),
        (GOOD + '{"text": " "}', "line 2: the text is empty"),
        (GOOD + '{"text": 5}', "line 2: the text must be text"),
        (GOOD + '{"text": "\\ud800"}', "line 2: the text is not valid Unicode"),
        (GOOD + '{"text": "x", "at": "01/02/2024"}', "line 2: at .* day first or month first"),
        (GOOD + '{"text": "x", "kind": "poem"}', "line 2: unknown kind"),
        (GOOD + '{"text": "x", "tags": {"a": 1}}', "line 2: the tag must be text"),
        (GOOD + "7", "line 2: a record must be an object"),
        ('[\n{"text": "a"},\n{"text": ""}\n]', "line 3: the text is empty"),
        ('[{"text": "a"},', "never closed"),
        ('text,at\n"two\nlines",\nx,never\n', "line 4: at 'never' is not a date"),
        ("text,at\nfine,\none, two, three\n", "line 3: more cells than columns"),
        ('text\nfine\n"never closed\nand on\n', "line 3: not valid CSV"),
        pytest.param(
            GOOD * 2000 + json.dumps({"text": "x" * 2**21}), "line 2001: .*1 MiB", id="late and oversized"
        ),
        pytest.param(GOOD + "[" * 100_000, "line 2: .*too large or deep", id="deep"),
    ],
)
def test_a_bad_record_is_named_and_nothing_is_written(plain_kb, content, message):
    Path("records").write_text(content)
    with pytest.raises(memex.InvalidInputError, match=message):
        plain_kb.import_records("records")
    assert plain_kb.stats().total_revisions == 0
