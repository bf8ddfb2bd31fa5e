"""The web UI and the exported graph in a real Chromium."""

import shutil
import subprocess
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from memex.api.knowledge_base import context_of
from memex.frontends.cli import demo
from memex.frontends.drawing import graph_page
from tests.frontends import hostile
from tests.frontends.web_client import COMMON_PAGES, crawl, web_client
from tests.helpers import MEMEX, announced

pytestmark = [pytest.mark.browser, pytest.mark.usefixtures("no_model")]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "no Chromium is on PATH; make test-browser installs Debian's"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def addresses(no_model, mx):
    demo.load(mx).search("Which team is Wren on?")
    with subprocess.Popen(
        [*MEMEX, "ui", "--port", "0", "--json"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield announced(server)
        finally:
            server.terminate()


@pytest.fixture
def site(addresses):
    return addresses["url"].rstrip("/")


@pytest.fixture
def page(browser, site, addresses):
    """It fails the test on any error in the page, or any request but for the UI's own files."""
    troubles = []

    def screen(route):
        url = route.request.url
        if url.startswith((f"{site}/kb/", f"{site}/static/", "file:")) or url == f"{site}/":
            route.continue_()
        else:
            troubles.append(url)
            route.abort()

    with browser.new_context(base_url=site, viewport={"width": 1280, "height": 800}) as context:
        assert context.request.get(addresses["sign_in_url"]).ok
        context.route("**/*", screen)
        opened = context.new_page()
        opened.on("pageerror", troubles.append)
        opened.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        yield opened
    assert troubles == []


def urls_from(*starts):
    with web_client() as client:
        return list(crawl(client, *starts, alike=1))


def names_drawn(page):
    return set(page.locator(".node:not(.absent)").evaluate_all("nodes => nodes.map(node => node.ariaLabel)"))


def node(page, name):
    return page.get_by_role("button", name=name, exact=True).locator("circle")


def test_every_page_fits_a_wide_light_screen_and_a_narrow_dark_one(page, mx):
    urls = urls_from("/")
    assert {urlsplit(url).path.removeprefix("/kb/demo/") for url in urls} >= COMMON_PAGES - {"graph.json"}
    wiki = mx.wikis.create("studio")
    Path(wiki.info().path, "wiki", f"{'long' * 20}.md").write_text("# Kiln\n\nSee [[nowhere]].\n")
    wiki.lint(review=True)
    for url in [*urls, "/kb/studio/wiki", "/kb/studio/wiki-job?number=1"]:
        assert page.goto(url).ok, url
        papers = set()
        for width, scheme in ((360, "dark"), (1280, "light")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            papers.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            assert page.evaluate("document.documentElement.scrollWidth") <= width, url
        unnamed = "all => all.filter(each => !each.ariaLabel && !each.labels?.length).length"
        assert page.locator("input:not([type=hidden]), select").evaluate_all(unnamed) == 0, url
        assert len(papers) == 2, url


def test_from_a_question_to_its_record_by_keyboard_alone(page):
    page.goto("/kb/demo/status")
    page.keyboard.press("/")
    expect(page.locator("#q")).to_be_focused()
    page.keyboard.type("rolling back\n")
    expect(page.locator(".hit .why .keyword i").first).to_be_visible()
    for _ in range(40):
        if page.evaluate("document.activeElement.matches('.hit a')"):
            break
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".heading h1")).to_have_text("Operations runbook")
    expect(page.locator(".diff ins").first).to_have_text("twenty")
    page.wait_for_load_state()  # The text is there before the script that works the button.
    page.locator("#theme").press("Enter")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_the_marker_moves_through_time(page):
    page.goto("/kb/demo/facts")
    holding = page.locator(".holds .line").filter(has_text="Wren member")
    expect(holding).to_have_text("Wren member of search team")
    page.get_by_role("slider").fill("30")
    expect(holding).to_have_text("Wren member of payments team")
    dragged_to = page.locator(".holds .line").all_inner_texts()
    page.reload()
    assert ("as_of=2026-02" in page.url, page.locator(".holds .line").all_inner_texts()) == (True, dragged_to)


def test_the_graph_expands_filters_pans_and_zooms(page):
    page.goto("/kb/demo/graph?entity=Wren&hops=1")
    assert names_drawn(page) == {"Wren", "Heron", "search team", "payments team"}
    expect(page.locator(".edge.ended")).to_have_count(1)
    page.get_by_role("slider").fill("0")
    assert names_drawn(page) == {"Wren", "payments team"}
    page.get_by_role("slider").press("End")
    node(page, "search team").click()
    expect(node(page, "Project Sonar")).to_be_visible()
    page.get_by_role("button", name="Project Sonar").press("Enter")
    expect(node(page, "Kafka")).to_be_visible()
    page.get_by_label("person").uncheck()
    assert names_drawn(page) & {"Wren", "Puffin", "Kafka"} == {"Kafka"}

    def places():
        return [node(page, name).bounding_box()["x"] for name in ("Kafka", "payments team")]

    corner, before = page.locator(".stage").bounding_box(), places()
    page.mouse.move(corner["x"] + 5, corner["y"] + 5)
    page.mouse.down()
    page.mouse.move(corner["x"] + 35, corner["y"] + 5)
    page.mouse.up()
    assert places() == pytest.approx([x + 30 for x in before], abs=8)
    page.get_by_label("Zoom in").click()
    one, other = places()
    assert one - other == pytest.approx(1.3 * (before[0] - before[1]), abs=8)


def test_the_marker_fetches_the_day_s_facts_and_keeps_the_focus(page, mx):
    kb = mx.kb("demo")
    with context_of(kb).db.write():
        for n in range(82):
            begins = date(2025, 1, 1) + timedelta(n)
            kb.remember(f"Firing {n}", folder="kiln", valid_from=begins, wait=False)
    page.goto("/kb/demo/facts?folder=kiln&holding=1")
    page.get_by_role("slider").fill("12")
    page.get_by_role("slider").press("ArrowRight")
    expect(page.locator(".axis p")).to_have_text("11 hold on 2025-01-11")
    expect(page.locator(".holds")).to_have_count(11)
    expect(page.get_by_role("slider")).to_be_focused()
    page.get_by_role("slider").fill("62")
    expect(page.locator("#held")).to_have_text("60 hold")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".axis p")).to_have_text("60 hold on 2025-03-01")
    expect(page.locator(".holds")).to_have_count(10)


def test_a_relation_shows_its_evidence_and_back_shows_the_same_graph(page):
    def view():
        places = "nodes => nodes.map(node => node.cloneNode().outerHTML)"
        controls = "inputs => inputs.map(input => [input.value, input.checked])"
        return page.locator(".node").evaluate_all(places), page.locator("main input").evaluate_all(controls)

    page.goto("/kb/demo/graph?entity=Wren&hops=1")
    node(page, "search team").click()
    expect(node(page, "Project Sonar")).to_be_visible()
    page.get_by_label("project", exact=True).uncheck()
    page.get_by_label("Zoom out").click()
    page.get_by_label("Find a name").fill("team")
    page.get_by_role("slider").press("ArrowLeft")
    page.locator(".edge.ended").click()
    expect(page.locator("aside h2")).to_have_text("Wren member of payments team")
    before = view()
    page.get_by_label("Around").fill("Never drawn")
    page.get_by_role("link", name="Wren is on the payments team.").click()
    expect(page.locator(".heading .badge.warn")).to_have_text("outdated")
    page.go_back()
    expect(page.get_by_role("link", name="Wren is on the payments team.")).to_be_visible()
    assert view() == before


def test_two_presses_lead_from_an_entity_to_its_page(page):
    page.goto("/kb/demo/graph")
    page.get_by_role("button", name="Heron", exact=True).focus()
    page.keyboard.type("\n\n")
    expect(page.locator("h1")).to_have_text("Heron")
    page.goto("/kb/demo/graph?hops=1")
    page.get_by_label("Find a name").focus()
    page.keyboard.type("kaf\n\n")
    expect(page.locator("h1")).to_have_text("Kafka")
    page.goto("/kb/demo/entities?name=Wern")
    page.get_by_role("link", name="Wren").click()
    expect(page.locator("h1")).to_have_text("Wren")


def test_on_a_phone_a_folder_shows_its_notes_and_their_links_look_like_links(page, mx):
    for n in range(40):
        Path(f"notes/shelf {n:02}").mkdir(parents=True)
        Path(f"notes/shelf {n:02}/Note {n}.md").write_text(f"Before [[Note {n + 1}]]")
    mx.kb("demo").vaults.add("notes")
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto("/kb/demo/folders")
    page.locator(".tree").get_by_text("shelf 30").click()
    note = page.get_by_role("link", name="Note 30")
    expect(note).to_be_in_viewport()
    expect(note).not_to_have_css("color", page.evaluate("getComputedStyle(document.body).color"))
    note.click()
    expect(page.locator(".prose a")).to_have_css("text-decoration-line", "underline")
    page.locator(".prose a").click()
    expect(page.locator("h1")).to_have_text("Note 31")


def test_the_menu_of_knowledge_bases_closes_on_escape_and_on_a_click_outside(page):
    page.goto("/kb/demo/status")
    for close in (lambda: page.keyboard.press("Escape"), page.locator("h1").click):
        page.locator(".switcher summary").click()
        expect(page.locator(".switcher a")).to_be_visible()
        close()
        expect(page.locator(".switcher a")).to_be_hidden()


def test_stored_markup_does_nothing_on_any_page_or_in_the_exported_graph(page, mx):
    kb, root = hostile.fill(mx), "/kb/hostile/"
    Path("graph.html").write_text(graph_page(kb.graph.traverse(), hostile.LABEL), "utf-8")
    urls = urls_from(
        root, root + "search?" + urlencode({"q": hostile.LABEL}), f"{root}record?uri={kb.ls()[-1].uri}"
    )
    for url in (*urls, Path("graph.html").absolute().as_uri()):
        page.goto(url)
        for each in page.locator(".node").all():
            each.focus()
        leaving = "links => links.filter(link => link.origin !== location.origin).length"
        assert (page.evaluate("window.hacked"), page.locator("a").evaluate_all(leaving)) == (None, 0), url
    expect(page.locator("aside h2")).to_contain_text(hostile.SCRIPT)


def test_the_link_signs_a_browser_in_and_leaves_no_code_in_the_address(browser, addresses):
    with browser.new_context() as context:
        page = context.new_page()
        assert page.goto(addresses["url"]).status == 401
        assert page.inner_text("h1") == "Sign in to Memex"
        assert page.goto(addresses["sign_in_url"]).ok
        assert (page.url, page.evaluate("document.cookie")) == (addresses["url"] + "kb/demo/", "")
