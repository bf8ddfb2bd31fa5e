"""Each action of the web UI, and its undoing, in a real Chromium."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.frontends.test_actions import doubt
from tests.frontends.test_browser import browser  # noqa: F401
from tests.helpers import MEMEX, announced
from tests.hooks.editor import Session, repository

KB, KILN = "/kb/default/", "projects/example.com/demo/kiln"

pytestmark = pytest.mark.browser


@pytest.fixture
def page(browser, plain_kb):  # noqa: F811
    troubles = []
    with subprocess.Popen(
        [*MEMEX, "ui", "--port", "0", "--json"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url, link = announced(server).values()
            with browser.new_context(base_url=url) as context:
                opened = context.new_page()
                opened.on("pageerror", troubles.append)
                opened.goto(link)
                yield opened
        finally:
            server.terminate()
    assert troubles == []


@pytest.fixture
def kiln(tmp_path, monkeypatch, plain_kb):
    monkeypatch.setenv("MEMEX_HOOK_DEADLINE_MS", "60000")
    Session(top := repository(tmp_path / "kiln", "git@example.com:demo/kiln.git")).prompt("Hello")
    return top


def press(page, name, told, within="main"):
    """Press a button, or a key, and wait for the page that tells of it."""
    with page.expect_navigation():
        if len(name) == 1:
            page.keyboard.press(name)
        else:
            page.locator(within).get_by_role("button", name=name).first.click()
    expect(page.locator("#told")).to_contain_text(told)


def undo(page):
    press(page, "Undo", "Undone", "#told")


def test_every_action_on_one_record(page, plain_kb, kiln):
    uri = plain_kb.remember("Fire at cone 6", folder=KILN, trust="agent").uri
    before = plain_kb.describe(uri)
    page.goto(f"{KB}record?uri={uri}")
    for name, told, has_happened in (
        ("Pin", "Pinned “Fire at cone 6”", lambda fact: fact.pinned),
        ("Mute", "Muted", lambda fact: fact.muted),
        ("Promote", "Promoted", lambda fact: fact.trust == "user"),
        ("Share", "Wrote a file", lambda _: list(kiln.glob("docs/memory/*.md"))),
        ("Forget", "Forgot", lambda fact: fact.forgotten),
    ):
        press(page, name, told)
        assert has_happened(plain_kb.describe(uri)), name
        undo(page)
        assert (plain_kb.describe(uri), bool(has_happened(before))) == (before, False), name

    page.get_by_role("button", name="Move").click()
    page.locator("dialog[open] select").select_option("")
    press(page, "Move", "Moved", "dialog[open]")
    assert plain_kb.describe(uri).folder == ""
    undo(page)

    page.get_by_role("button", name="Correct").click()
    expect(page.locator("textarea")).to_have_value("Fire at cone 6")
    page.locator("textarea").fill("Fire at cone 8")
    press(page, "Save", "Corrected", "dialog[open]")
    expect(page.locator("h1")).to_have_text("Fire at cone 8")
    undo(page)
    expect(page.locator("h1")).to_have_text("Fire at cone 6")
    assert plain_kb.facts() == [before]

    page.get_by_role("button", name="Erase").click()
    expect(page.locator("dialog[open] li")).to_have_text("Fire at cone 6")
    page.keyboard.press("Enter")  # It is on Cancel.
    expect(page.locator("dialog[open]")).to_have_count(0)
    assert not plain_kb.describe(uri).forgotten
    page.get_by_role("button", name="Erase").click()
    press(page, "Erase", "Erased", "dialog[open]")
    expect(page.get_by_role("button", name="Undo")).to_be_hidden()
    assert plain_kb.describe(uri).forgotten.redacted


def test_many_at_once_with_a_failure_and_through_a_relation(page, plain_kb, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/Tides.md").write_text("Spring tides")
    plain_kb.vaults.add(tmp_path / "notes")
    for text in ("Tea is at four", "Wren is on the payments team"):
        plain_kb.store(text)
    page.goto(KB + "folders")
    page.locator(".pick").first.click()
    page.locator(".pick").last.click(modifiers=["Shift"])
    press(page, "Forget", "Forgot 2 records. 1 failed:“Tides”: Tides.md is a file in a vault", "#selection")
    assert len(plain_kb.ls()) == 1
    press(page, "u", "Undone")
    assert len(plain_kb.ls()) == 3

    page.goto(f"{KB}record?uri={plain_kb.facts()[0].uri}")
    page.get_by_role("button", name="Correct").click()
    expect(page.locator("textarea")).to_have_value("Wren is on the payments team")
    page.locator("textarea").fill("Wren is on the search team")
    press(page, "Save", "Corrected", "dialog[open]")
    assert [fact.statement for fact in plain_kb.facts()] == ["Wren member of search team"]


def test_the_inbox_by_one_key_each(page, plain_kb, kiln):
    (kiln / "docs/memory").mkdir(parents=True)
    (kiln / "docs/memory/rule.md").write_text("Never open a hot kiln.")
    Session(kiln).event("SessionStart", source="startup")
    users = plain_kb.remember("Fire at cone 6").uri
    plain_kb.remember("Fire at cone 8", supersedes=users, trust="agent")
    red, blue, slow, fast = (plain_kb.store(text).uri for text in ("Red", "Blue", "Slow", "Fast"))
    doubt(plain_kb, slow, fast)
    doubt(plain_kb, red, blue)
    page.goto(KB + "inbox")
    for key, told, left in (("n", "Declined", 3), ("u", "Undone", 4), ("y", "Approved", 3)):
        press(page, key, told)
        expect(page.locator(".question")).to_have_count(left)
    page.keyboard.press("j")
    for key, told, left in (("y", "“Slow”", 2), ("n", "“Red”", 1), ("2", "Replaced", 0), ("u", "Undone", 1)):
        press(page, key, told)
        expect(page.locator(".question")).to_have_count(left)
    assert [bool(plain_kb.describe(uri).superseded_by) for uri in (slow, red, users)] == [True, False, False]
    assert "Never open" in plain_kb.journal.brief(KILN).text
