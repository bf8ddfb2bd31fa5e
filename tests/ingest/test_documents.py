from pathlib import Path

import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

import memex
from memex.frontends.cli import app
from memex.ingest.documents import read_file
from tests.helpers import found


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_pdf(name, text, password=None, blank_pages=0):
    def named(**entries):
        return DictionaryObject(
            {NameObject(f"/{k}"): NameObject(v) if isinstance(v, str) else v for k, v in entries.items()}
        )

    writer, drawing = pypdf.PdfWriter(), DecodedStreamObject()
    page = writer.add_blank_page(300, 300)
    page[NameObject("/Resources")] = named(
        Font=named(F=named(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica"))
    )
    drawing.set_data(f"BT /F 12 Tf 20 200 Td ({text}) Tj ET".encode())
    page.replace_contents(drawing)
    for _ in range(blank_pages):
        writer.add_blank_page()
    if password:
        writer.encrypt(password)
    writer.write(name)
    return Path(name)


def test_a_web_page_is_read_as_its_content(plain_kb):
    page = (
        "<html><head><meta charset='windows-1252'><title>Café guide</title><style>p {}</style></head>"
        "<body><nav>Home</nav><script>alert(1)</script>"
        "<h2>Hours</h2><![if !supportLists]><![endif]><p>Call open_door &amp; wait</p></body></html>"
    )
    plain_kb.ingest(write("guide.HTML", page.encode("cp1252")))
    [hit] = plain_kb.search("open_door").results
    assert (hit.title, hit.section, hit.content) == (
        "Café guide",
        "Hours",
        "## Hours\n\nCall open_door & wait",
    )


def test_a_pdf_is_read_as_text(plain_kb):
    plain_kb.ingest(write_pdf("report.pdf", "Tides rose sharply"))
    assert found(plain_kb, "tides") == ["Tides rose sharply"]


@pytest.mark.parametrize(("written", "year"), [("D:20210506120000+02'00'", 2021), ("spring", None)])
def test_a_pdf_is_dated_by_its_properties(written, year):
    writer = pypdf.PdfWriter(clone_from=(path := write_pdf("report.pdf", "Tides rose sharply")))
    writer.add_metadata({"/CreationDate": written})
    writer.write(path)
    assert getattr(read_file(path, None).saved_at, "year", None) == year


def test_code_is_not_read_as_markdown(plain_kb):
    reading = plain_kb.read(plain_kb.ingest(write("tool.py", "# a comment\ndef load_config(): ...\n")).uri)
    assert (reading.title, reading.provenance.kind) == ("tool.py", "code")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: write("empty.md", ""), "empty.md is empty"),
        (lambda: write("photo.png", b"\x89PNG\0\0\0"), "binary"),
        (lambda: write("plan.odt", b"PK\3\4\x14\0\6\0\x08\0\xa7"), "save it as .docx"),
        (lambda: write("old.txt", "Привет".encode("cp1251")), "--encoding"),
        (lambda: write("huge.txt", b"x" * (2**25 + 1)), "32 MiB"),
        (lambda: write("cut.pdf", b"%PDF-1.7 and no more"), "not a readable PDF"),
        (lambda: write_pdf("scan.pdf", ""), "no text layer"),
        (lambda: write_pdf("locked.pdf", "text", password="x"), "password"),
        (lambda: Path("missing.md"), "does not exist"),
    ],
)
def test_an_unreadable_file_names_its_cause(plain_kb, make, cause):
    with pytest.raises(memex.MemexError, match=cause):
        plain_kb.ingest(make())
    assert plain_kb.stats().total_revisions == 0


def test_a_folder_keeps_its_shape_and_skips_what_it_should(plain_kb):
    for name in ("a.md", "deep/b.md", "deep/keep.log", "deep/drop.log", ".env", ".git/config", "build/c.md"):
        write(f"notes/{name}", f"Text of {name}")
    write("notes/.gitignore", "build/\n*.log\n")
    write("notes/deep/.memexignore", "!keep.log\n")
    write("notes/photo.png", b"\0\1\2")
    Path("notes/outside.md").symlink_to(write("private.md", "Not in the folder").absolute())

    report = plain_kb.ingest_folder("notes", folder="mine")
    assert {(source.folder, source.title) for source in plain_kb.ls()} == {
        ("mine", "a"),
        ("mine/deep", "b"),
        ("mine/deep", "keep"),
    }
    assert "photo.png is binary" in report.skipped[0]
    assert [Path(why.partition(": ")[0]).name for why in report.skipped[1:]] == [".env", "build", "drop.log"]
    write("notes/a.md", "Edited")
    again = plain_kb.ingest_folder("notes", folder="mine")
    assert (again.added, again.revised, again.unchanged) == (0, 1, 2)


def test_a_repositorys_ignore_rules_hold_in_its_subfolders(plain_kb):
    write("repo/.git/HEAD", "")
    write("repo/.gitignore", "sub/private.txt\n")
    for name in ("private", "public"):
        write(f"repo/sub/{name}.txt", "Text")
    plain_kb.ingest_folder("repo/sub")
    assert [source.title for source in plain_kb.ls()] == ["public"]


def test_a_file_is_one_source_whether_it_comes_alone_or_with_its_folder(plain_kb):
    file = write("notes/deep/a.md", "First")
    plain_kb.ingest_folder("notes")
    file.write_text("Second")
    assert plain_kb.ingest(file).revision == 2


@pytest.mark.parametrize(
    ("declaration", "text", "encoding"),
    [
        ('<meta charset="ISO-8859-1">', "The “café”", "cp1252"),
        ('<meta charset="ISO-8859-1">', "The “café”", "utf-8"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?>', "Café", "cp1252"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=Shift_JIS">', "東京①", "cp932"),
        ('<meta charset="gb2312">', "镕铸", "gbk"),
        ('<meta charset="windows-874">', "ฐานข้อมูล", "cp874"),
        ('<meta charset="unicode">', "Plain", "ascii"),
    ],
)
def test_a_page_is_decoded_as_a_browser_would(plain_kb, declaration, text, encoding):
    page = write("old.html", f"{declaration}<p>{text}</p>".encode(encoding))
    assert plain_kb.read(plain_kb.ingest(page).uri).content == text


def test_one_encoding_serves_a_folder_of_old_and_new_files(plain_kb):
    for encoding in ("cp1252", "utf-8", "utf-16"):
        write(f"notes/{encoding}.txt", "Café".encode(encoding))
    plain_kb.ingest_folder("notes", encoding="cp1252")
    assert [source.preview for source in plain_kb.ls()] == ["Café"] * 3


def test_a_page_or_a_pdf_is_told_without_its_name(cli):
    page = "<!DOCTYPE html>\n<title>Tides</title><script>go()</script><p>They rose</p>"

    def stored(*arguments, stdin=b""):
        reading = cli("read", cli("ingest", *arguments, "--json", stdin=stdin)["uri"], "--json")
        return reading["title"], reading["content"]

    assert stored("-", stdin=page.encode()) == stored(write("saved", page)) == ("Tides", "They rose")
    assert stored("-", stdin=write_pdf("a.pdf", "They fell").read_bytes()) == (None, "They fell")
    assert stored(write("view.html", page), "--kind", "code") == ("view.html", page)
    assert "32 MiB" in cli("ingest", "-", stdin=b"x" * (2**25 + 1), code=1)


@pytest.mark.parametrize(
    ("name", "content", "title"),
    [
        ("index.md", "---\ntitle: Tide tables\n---\n# Heights\nThey rose", "Tide tables"),
        ("index.md", "# Heights\nThey rose", "Heights"),
        ("tides.txt", "# a comment\nThey rose", "tides"),
        ("tides.org", "# a comment\n* Heights\nThey rose", "tides"),
        ("tides.rst", "=======\nHeights\n=======\n\nThey rose", "Heights"),
        ("tides.org", "#+TITLE: Door <private>plum</private>\nThey rose", "Door [REDACTED]"),
    ],
)
def test_a_title_property_is_the_title_and_a_comment_is_none(plain_kb, name, content, title):
    plain_kb.ingest(write(name, content))
    assert [source.title for source in plain_kb.ls()] == [title]


def test_the_words_of_neighbouring_elements_stay_apart(plain_kb):
    page = "<aside>hot</aside><details><summary>More</summary>10<sup>2</sup></details><button>a</button>b"
    words = plain_kb.read(plain_kb.ingest(write("kiln.html", page)).uri).content.split()
    assert words == ["hot", "More", "10^2^", "a", "b"]


def test_pages_without_text_are_counted_and_named(no_model, capsys):
    write_pdf("report.pdf", "Cover page", blank_pages=5)
    for others, opening in (([], "not read"), ([str(write("a.md", "Text"))], "Not read in report.pdf")):
        with pytest.raises(SystemExit):
            app.run(["ingest", "report.pdf", *others])
        assert f"{opening}: 5 pages with little or no text, perhaps scanned (2-6)" in capsys.readouterr().err


def test_a_file_is_read_by_its_name_if_no_other_has_it(plain_kb):
    plain_kb.ingest(write("data/tide 1.csv", "level"))
    assert (
        plain_kb.read("tide 1.csv").content == plain_kb.history("tide 1.csv").revisions[0].content == "level"
    )
    plain_kb.ingest(write("old/tide 1.csv", "height"))
    assert plain_kb.read("old/tide 1.csv").content == "height"
    for attempt, name in (
        (plain_kb.read, "tide 1.csv"),
        (plain_kb.read, "1.csv"),
        (plain_kb.forget, "old/tide 1.csv"),
    ):
        with pytest.raises(memex.NotFoundError):
            attempt(name)


def test_a_url_is_not_fetched(plain_kb):
    with pytest.raises(memex.InvalidInputError, match="never fetches"):
        plain_kb.ingest(Path("https://example.invalid/page"))


@pytest.mark.parametrize("line", ["Zoë:\xa0Yes", "\x1b[32mZoë: Yes\x1b[0m"])
def test_a_pasted_turn_keeps_its_speaker(plain_kb, line):
    plain_kb.ingest(f"Wren: Shall we?\n{line}", kind="conversation")
    assert [(each.speaker, each.preview) for each in plain_kb.ls()] == [("Zoë", "Yes"), ("Wren", "Shall we?")]
