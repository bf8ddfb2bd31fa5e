import io
import zipfile
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

import pytest

import memex
from memex.ingest.documents import read_file, read_stream
from memex.ingest.readers import archives
from memex.text import chunking, tables
from tests.helpers import found
from tests.ingest.samples import ARCHIVES, FILES, NOISE, row, sheet, zipped
from tests.ingest.test_documents import write

EXPECTED = {
    "docx": (
        "Kiln handbook",
        "# Firing\n\n\\# of firings: two[^1]\n\n1. Load\n\n"
        "| Glaze | Cone |\n| --- | --- |\n| Celadon | 10 |\n\n"
        "[^1]: Says Zoë.\n\nHeron Pottery",
        ("1 chart",),
    ),
    "xlsx": (
        "sample",
        "## Budget\n\nStudio costs\n\n| Item | Due | Share | Total |\n| --- | --- | --- | --- |\n"
        "| Clay \\| grog | 2026-03-04 | 25% | 42 |\n| Gas |",
        ("1 formula with no saved result",),
    ),
    "pptx": (
        "Spring plan",
        "## Slide 1: Spring plan\n\n- More mugs\n  - Blue ones\n\n| Price |\n| --- |\n\n"
        "Speaker notes: Mention the fair",
        ("1 slide with only pictures (2)",),
    ),
    "epub": (
        "Clay tales",
        "# One\n\nIt was lit.\n\n# Two\n\nIt cooled.",
        ("1 chapter without text (cover.xhtml)",),
    ),
    "ipynb": (
        "Glaze tests",
        "# Glaze tests\nThree tiles.\n\n```python\n# a comment\nplot()\n```\n\n```output\n100%\n```\n\n"
        "```output\nKeyError: 'cone'\n```",
        ("1 picture (cell 2)",),
    ),
    "eml": (
        "Café order",
        "From: Zoë <zoe@example.org>\nTo: tern@example.org\nDate: Wed, 04 Mar 2026 10:15:00 +0100\n"
        "Subject: Café order\n\nSend 40 mugs – today.\n\nFrom: wren@example.org\n\nДа",
        ("1 attachment (prices.pdf)",),
    ),
    "rtf": ("Café notes", "# Firing\nGröße {1} 🙂 Да[^1]\n|Glaze|Cone|\n\n[^1]: Says Wren.", ("1 picture",)),
    "org": (
        "Studio log",
        "Date: <2026-03-02 Mon>\n\\# a comment\n# TODO Fire [the kiln](https://example.org/kiln)\n"
        ":Effort: soon\n## Script\n```sh\n# heat\n```",
        (),
    ),
    "vtt": ("sample", "Wren Heron: Shall we ship it?\n\nZoë: Yes & soon, by Friday.\n\nTern: No.", ()),
}


def read(suffix, data):
    return read_file(write(f"sample.{suffix}", data), None)


def changed(suffix, name, part):
    return zipped(ARCHIVES[suffix] | {name: part})


@pytest.mark.parametrize("suffix", FILES)
def test_a_format_is_read_with_its_structure(suffix):
    document = read(suffix.upper(), FILES[suffix])
    assert (document.kind, document.title, document.text, document.unread) == ("doc", *EXPECTED[suffix])
    if suffix != "org":
        assert read_stream(io.BytesIO(FILES[suffix]), None, as_code=False).text == document.text


@pytest.mark.parametrize("suffix", ["ipynb", "eml", "org", "vtt"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_text_format_is_read_as_windows_saves_it(suffix, encoding):
    saved = FILES[suffix].decode().replace("\n", "\r\n").encode(encoding)
    assert read(suffix, saved).text == EXPECTED[suffix][1]


def test_a_folder_takes_every_format_and_goes_past_a_damaged_file(plain_kb):
    for suffix, data in FILES.items():
        write(f"all/sample.{suffix}", data)
    write("all/cut.docx", FILES["docx"][:300])
    report = plain_kb.ingest_folder("all")
    assert (report.added, len(report.skipped), len(report.unread), report.redacted) == (len(FILES), 1, 7, [])
    assert f"{Path('all/sample.eml')}: 1 attachment (prices.pdf)" in report.unread
    sources = {source.title: source for source in plain_kb.ls()}
    assert sources["Café order"].at == datetime(2026, 3, 4, 9, 15, tzinfo=UTC)
    assert str(sources["Studio log"].at).startswith("2026-03-02")
    assert [source.title for source in plain_kb.ls(tags=["kiln"])] == ["Studio log"]
    assert plain_kb.ingest_folder("all").unchanged == len(FILES)


def test_a_file_is_current_even_if_it_now_states_an_earlier_date(plain_kb):
    plain_kb.ingest(mail := write("mail/order.eml", FILES["eml"]), kind="code")
    plain_kb.ingest_folder("mail")
    assert plain_kb.read(str(mail)).content == EXPECTED["eml"][1]


def test_the_callers_time_wins_and_a_date_that_is_none_is_ignored(plain_kb):
    plain_kb.ingest(write("order.eml", FILES["eml"]), at="2020-01-05T12:00Z")
    assert [source.at.year for source in plain_kb.ls()] == [2020]
    assert read("org", "#+DATE: in spring\nText").at is None
    assert read("eml", "From: a@example.org\nDate: soon\n\nText").at is None


def understated(data):
    """Make the first part of a zip file claim to hold one byte."""
    size = data.index(b"PK\1\2") + 24
    return data[:size] + (1).to_bytes(4, "little") + data[size + 4 :]


def with_password(data):
    flags = data.index(b"PK\1\2") + 8
    return data[:flags] + b"\1" + data[flags + 1 :]


REFUSED = [
    *(
        (suffix, lambda suffix=suffix: FILES[suffix][:-30], "is damaged")
        for suffix in [*ARCHIVES, "ipynb", "rtf"]
    ),
    *((suffix, lambda: b"Only words", "is damaged") for suffix in FILES if suffix != "org"),
    ("docx", lambda: changed("docx", "word/document.xml", "<w:document"), "is damaged"),
    (
        "docx",
        lambda: changed("docx", "word/media/a.bmp", bytes(2**25)),
        "unpacked, is over the limit of 32 MiB",
    ),
    ("docx", lambda: changed("docx", "word/document.xml", "<p/>" * 2**20), "1,000,000 tags"),
    ("docx", lambda: understated(FILES["docx"]), "is damaged"),
    ("pptx", lambda: zipped(ARCHIVES["pptx"], zipfile.ZIP_BZIP2), "compressed by a method"),
    ("xlsx", lambda: b"\xd0\xcf\x11\xe0" + bytes(500), "locked with a password"),
    ("epub", lambda: with_password(FILES["epub"]), "locked with a password"),
    (
        "epub",
        lambda: changed("epub", "META-INF/encryption.xml", '<CipherReference URI="book/z.xhtml"/>'),
        "DRM",
    ),
    ("eml", lambda: b"From: a@example.org\nContent-Type: application/pkcs7-mime\n\nAAAA", "is encrypted"),
    ("vtt", lambda: b"WEBVTT\n\nNo times", "no cues"),
    ("svg", lambda: b"<svg/>", "is a drawing"),
    ("txt", NOISE.encode, "only a drawing or encoded data"),
]


@pytest.mark.parametrize(("suffix", "make", "cause"), REFUSED, ids=range(len(REFUSED)))
def test_a_refusal_names_the_file_and_the_cause(suffix, make, cause):
    with pytest.raises(memex.InvalidInputError, match=rf"sample\.{suffix}.*{cause}"):
        read(suffix, make())


def test_empty_rows_cost_nothing_and_cells_are_limited(monkeypatch):
    monkeypatch.setattr(archives, "MAX_CELLS", 100)
    empty = "".join(f'<row r="{number}"><c r="A{number}" s="1"/></row>' for number in range(2, 1000))
    assert "| Clay |" in read("xlsx", changed("xlsx", "xl/sheet.xml", sheet(row(1, "Clay") + empty))).text
    with pytest.raises(memex.InvalidInputError, match=r"100 cells, empty ones included, at the sheet Budget"):
        read("xlsx", changed("xlsx", "xl/sheet.xml", sheet(row(2_000_000_000, "Clay"))))


def test_every_passage_of_a_long_sheet_has_its_header():
    rows = row(1, "Item", "Count") + "".join(row(number, f"Mug {number}", "7") for number in range(2, 200))
    text = read("xlsx", changed("xlsx", "xl/sheet.xml", sheet(rows))).text
    passages = [text[chunk.start : chunk.end] for chunk in chunking.split(text)]
    assert len(passages) > 2
    assert all("| Item | Count |" in passage for passage in passages)
    assert text.count("| Mug") == 198


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (1234.5, r"#,##0.00\ [$€-407]", "1,234.50 €"),
        (-1234.5, r'_("$"* #,##0.00_);_("$"* \(#,##0.00\)', "-$1,234.50"),
        (0.125, "0.0%", "12.5%"),
        (2.5, '[Red]0 "kg"', "3 kg"),
        (2134, "00000", "02134"),
        (1234.5, "0.00E+00", "1234.5"),
        (True, "General", "TRUE"),
        (datetime.fromisoformat("2026-03-05T09:30"), "m/d/yy h:mm", "2026-03-05 09:30"),
        (time(9, 15), "h:mm", "09:15"),
        (timedelta(hours=30), "[h]:mm:ss", "30:00:00"),
    ],
)
def test_a_value_is_read_as_its_cell_shows_it(value, number_format, shown):
    assert tables.cell_as_shown(value, number_format) == shown


def test_rolling_captions_are_said_once():
    cues = [" \nthe<00:00:01.000><c> kiln</c>", "the kiln\n ", "the kiln\nis<00:00:02.000><c> hot</c>"]
    captions = "WEBVTT\n\n" + "\n\n".join(f"00:00:01.000 --> 00:00:02.000\n{cue}" for cue in cues)
    assert read("vtt", captions).text == "the kiln is hot"


def test_encoded_data_is_never_a_passage(plain_kb):
    note = f"The tile ![red](data:image/png;base64,{NOISE}) cracked."
    stored = plain_kb.ingest(write("tile.md", note))
    assert (stored.unread, stored.redacted) == (["1 piece of encoded data"], False)
    assert found(plain_kb, "cracked") == ["The tile ![red]([encoded data]) cracked."]
    plain_kb.vaults.add(write("vault/Tile.md", note).parent)
    assert [hit.content for hit in plain_kb.search("cracked", kind="note").results] == [") cracked."]
    memory = plain_kb.store(NOISE)
    assert (memory.chunks, plain_kb.read(memory.uri).content) == (1, NOISE)


def test_a_wiki_searches_an_upload_and_an_agent_cannot_bring_a_secret_in_one(no_model, mx):
    wiki = mx.wikis.create("studio")
    wiki.upload("plan.pptx", FILES["pptx"], trust="agent")
    assert found(mx.kb("studio"), "fair") == [EXPECTED["pptx"][1]]
    secret = changed("epub", "book/z.xhtml", "<p>DB_PASSWORD=plum-7741</p>")
    with pytest.raises(memex.NotAllowedError, match="secret"):
        wiki.upload("keys.epub", secret, trust="agent")


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.py", '# -*- coding: latin-1 -*-\nNAME = "Café"\n', "latin-1"),
        ("a.py", '#!/usr/bin/python\n# coding=koi8-r\nNAME = "Это печь для обжига"\n', "koi8-r"),
        ("a.rb", '# encoding: iso-8859-2\nNAME = "Zażółć"\n', "iso-8859-2"),
        ("a.xml", '<?xml version="1.0" encoding="ISO-8859-2"?>\n<a>Zażółć</a>\n', "iso-8859-2"),
        ("a.py", '# coding: latin-1\nNAME = "Saved again: Zażółć"\n', "utf-8"),
        ("a.py", '# coding: unheard-of\nNAME = "Café"\n', "cp1252"),
        ("a.py", '# coding: hex\nNAME = "Café"\n', "cp1252"),
    ],
)
def test_code_is_read_in_the_encoding_that_it_declares(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_file(tmp_path / name, None).text == text


def test_the_lock_file_of_an_open_document_is_passed_over(plain_kb, tmp_path):
    (folder := tmp_path / "open").mkdir()
    (folder / "a.docx").write_bytes(FILES["docx"])
    (folder / "~$a.docx").write_bytes(b"\4Wren" + bytes(157))
    result = plain_kb.ingest_folder(folder)
    assert (result.added, list(result.skipped)) == (1, [])
