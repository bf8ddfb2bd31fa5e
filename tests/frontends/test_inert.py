"""Stored markup, escapes and links are only ever text. test_browser.py checks the same in Chromium."""

import json
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest

from memex.frontends.cli import app
from tests.frontends import hostile
from tests.frontends.terminal_app import terminal
from tests.frontends.web_client import crawl, page_at, web_client
from tests.helpers import run


@pytest.fixture
def kb(no_model, mx):
    return hostile.fill(mx)


def is_inert(text):
    return not set(hostile.ACTIVE_CHARACTERS) & set(text)


def test_in_the_web_ui(kb):
    root = "/kb/hostile/"
    starts = [root, root + "search?" + urlencode({"q": hostile.LABEL})]
    starts += [f"{root}record?uri={record.uri}" for record in (*kb.ls(), *kb.facts())]
    with web_client() as client:
        pages = crawl(client, *starts, alike=1)
        pages["error"] = page_at(client, f"/kb/{quote(hostile.HTML.replace('/', ''))}/", 400)
    for url, page in pages.items():
        assert is_inert(str(page)), url
        assert not page.select("main :is(img, iframe, style, script:not([type='application/json']))"), url
        for element in page.find_all():
            assert not [name for name in element.attrs if name.startswith("on")], url
            target = element.get("href") or element.get("src") or "#"
            assert target == "/" or target.startswith(("/kb/", "/static/", "?", "#")), url
    shown = "".join(page.text for page in pages.values())
    assert all(
        text in shown for text in (hostile.HTML, hostile.MARKUP, "remote.invalid/a", "remote.invalid/c.png")
    )


@pytest.mark.tui
@pytest.mark.anyio
async def test_in_the_terminal_ui(kb):
    async with terminal("hostile", size=(330, 30)) as screen:

        def check():
            assert is_inert(screen.text)
            assert "[blink]x[/nothing]" in screen.text
            assert not [
                each for each in screen.segments() if each.style and (each.style.blink or each.style.link)
            ]

        for keys in (["g"], ["j"], ["G"], ["x"], ["escape", "s"], ["e"], ["r"], ["V"]):
            await screen.press(*keys)
            check()
        await screen.press("escape", "slash")
        await screen.answer(hostile.MARKUP)
        check()


def test_on_the_command_line(kb, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)  # Into a pipe, `read` gives the text untouched.
    commands = [
        *(["read", record.uri, *flags] for record in kb.ls(kind="doc") for flags in ([], ["--history"])),
        ["search", "Squid", "--explain"],
        ["ls", "--tree"],
        ["facts"],
        ["explore", kb.graph.relations()[0].source_id],
        ["graph", "--format", "text"],
        ["diary", "ls"],
        ["stats", "--queries"],
        ["kb", "list"],
        ["lint"],
        ["factcheck", "Stated Squid"],
    ]
    for command in (*commands, ["ls", "--json"]):
        with pytest.raises(SystemExit):
            app.run([*command, "--kb", "hostile"])
        out, err = capsys.readouterr()
        for own_style in ("\x1b[0m", "\x1b[1m", "\x1b[2m"):
            out = out.replace(own_style, "")
        assert ("Squid <script>" in out, is_inert(out + err)) == (True, True), command
    assert hostile.LABEL in [source["title"] for source in json.loads(out)["sources"]]


def test_in_a_warning_about_a_file(no_model):
    Path("notes").mkdir()
    Path(f"notes/{hostile.ESCAPES}.md").write_text("---\ntitle: Plan: two\n---\nTides")
    done = run("search", "tides", "--vault", "notes")
    assert ("[41m" in done.stderr, is_inert(done.stdout + done.stderr)) == (True, True)


def test_in_the_file_names_of_an_export(plain_kb):
    Path("notes").mkdir()
    Path("notes/red\x1b[31m.md").write_text("A note")
    plain_kb.vaults.add("notes")
    plain_kb.export("out", format="markdown")
    names = [path.name for path in Path("out").rglob("*")]
    assert "red [31m.md" in names
    assert all(map(str.isprintable, names))
