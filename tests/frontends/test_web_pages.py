"""What the web UI's pages say of notes, jobs, long lists and mistakes. `test_browser.py` has the scripts."""

import platform
import shlex
import shutil
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from starlette.testclient import TestClient

import memex
from memex.api import browsing
from memex.api.knowledge_base import context_of
from memex.domain import settings, times
from memex.domain.reports import Grant
from memex.frontends.http.network import GRANT
from memex.frontends.web import prose
from memex.frontends.web.app import create_app
from memex.storage import filters
from memex.storage.operations import jobs
from tests.frontends.web_client import crawl, page_at, texts, web_client

KB = "/kb/default/"

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def client():
    with web_client() as opened:
        yield opened


def vault_of(kb, notes):
    """Returns each note's address by its title."""
    for path, text in notes.items():
        (file := Path("notes", path)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    kb.vaults.add("notes")
    return {note.title: note.uri for note in kb.ls(kind="note")}


def every_page(client, path, selector, within="main", **parameters):
    page = page_at(client, KB + path, **parameters)
    found = texts(page, selector)
    while later := page.select_one(f"{within} [rel=next]"):
        page = page_at(client, KB + path + later["href"])
        found += texts(page, selector)
    return found


def last_words(records, field="preview"):
    return " ".join(getattr(record, field).split()[-1] for record in records)


def client_with(grant, **flags):
    app = create_app(settings.load(**flags))

    async def gated(scope, receive, send):
        await app(scope | {GRANT: grant} if grant else scope, receive, send)

    return TestClient(gated)


@pytest.mark.parametrize(
    ("worker", "lease", "state"),
    [
        ("another-machine 1", times.DAY, "running"),
        ("another-machine 1", -1, "stuck"),
        (f"{platform.node()} {2**31 - 1}", times.DAY, "stuck"),
    ],
)
def test_a_job_reads_as_running_or_stuck_everywhere(client, plain_kb, cli, worker, lease, state):
    job_id = plain_kb.store("Heron works on Project Sonar", wait=False).job
    with context_of(plain_kb).db.write() as tx:
        jobs.claim(tx, jobs.get(tx, job_id), worker, lease)
    status = page_at(client, KB + "status")
    assert (f"1 job {state}" in status.text, status.select(".notice.good")) == (True, [])
    assert texts(page_at(client, KB + "jobs?status=running"), "td .badge") == [state]
    assert (f"1 {state}" in cli("status"), f" {state} " in cli("jobs")) == (True, True)
    assert (plain_kb.status().stuck_jobs, plain_kb.jobs.get(job_id).stuck) == (state == "stuck",) * 2


def test_a_note_leads_to_the_notes_that_it_links_and_to_all_that_link_it(client, plain_kb):
    hub = "[[Moon]] [[sky/Moon#Its phases|phases]] [dusk](sky/Dusk%20light.md) ![[map.png]] [[No]] `[[Moon]]`"
    notes = {"Hub.md": hub, "sky/Moon.md": "## Its phases", "sky/Dusk light.md": "", "map.png": ""}
    at = vault_of(plain_kb, notes | {f"Tide {n:02}.md": "See [[hub]]" for n in range(35)})
    page = page_at(client, KB + "record", uri=at["Hub"])
    links = {link.text: urlsplit(link["href"]) for link in page.select(".prose a")}
    assert {label: parse_qs(url.query)["uri"][0] for label, url in links.items()} == {
        "Moon": at["Moon"],
        "phases": at["Moon"],
        "dusk": at["Dusk light"],
    }
    assert (
        page_at(client, KB + "record", uri=at["Moon"]).find(id=links["phases"].fragment).text == "Its phases"
    )
    assert texts(page, ".prose :is(.target, .broken, code)") == ["file: map.png", "[[No]]", "[[Moon]]"]
    assert texts(page, "#backlinks :is(.badge, li)") == ["35", *(f"Tide {n:02}" for n in range(35))]


def test_no_page_shows_the_old_text_of_an_edited_deleted_or_ignored_note(client, plain_kb, tmp_path):
    old = "---\ntitle: Stale {0}\n---\nHeron works on Project Sonar, says the stale {0} note. [[Kept]]"
    names = ("edited", "deleted", "ignored", "swapped")
    at = vault_of(plain_kb, {"Kept.md": "Tides"} | {f"{name}.md": old.format(name) for name in names})
    Path("notes/edited.md").write_text("---\ntitle: Fresh\n---\nHeron has fresh words.")
    Path("notes/deleted.md").unlink()
    Path("notes/.memexignore").write_text("ignored.md")
    (tmp_path / "private.md").write_text("Outside the vault, and stale")
    Path("notes/swapped.md").unlink()
    Path("notes/swapped.md").symlink_to(tmp_path / "private.md")
    assert texts(page_at(client, KB + "folders"), ".rows .line") == ["Fresh", "Kept"]
    assert "fresh words" in texts(page_at(client, KB + "record", uri=at["Stale edited"]), ".prose")[0]
    assert not page_at(client, KB + "record", uri=at["Kept"]).select("#backlinks")
    assert "no longer in its vault" in page_at(client, KB + "record", uri=at["Stale deleted"]).text
    for url in (
        "",
        "folders",
        "search?q=Heron",
        "entity?id=Kept",
        *(f"record?uri={uri}" for uri in at.values()),
    ):
        shown = " ".join(texts(page_at(client, KB + url), "main :is(.line, .prose)"))
        assert "stale" not in shown.lower(), url
    assert "has changed" in texts(page_at(client, KB + "status"), "main")[0]
    shutil.move("notes", "away")
    assert "as it was last indexed" in page_at(client, KB + "record", uri=at["Kept"]).text


@pytest.mark.sqlite_only("names a data folder")
@pytest.mark.long
def test_an_offered_command_acts_on_the_knowledge_base_that_is_shown(cli, tmp_path):
    db = str(tmp_path / "Wren's $HOME; data")
    with memex.open(db) as mx:
        kb = mx.create_kb("work")
        with client_with(None, db=db) as client:
            pages = crawl(client, "/kb/work/").values()
            commands = {code.text for page in pages for code in page.select("main code")}
            assert {tuple(shlex.split(command)[-4:]) for command in commands} == {
                ("--kb", "work", "--db", db)
            }
            cli(*shlex.split(page_at(client, "/kb/work/").select_one(".empty code").text)[1:])
            assert [source.preview for source in kb.ls()] == ["No deploys on Fridays"]
            advised = page_at(client, "/kb/work/entity?id=Nobody", 404).select_one("main code").text
            assert shlex.split(advised) == ["memex", "entities", "--kb", "work", "--db", db]
    with client_with(Grant(token_id="guest"), db=db) as client:
        assert texts(page_at(client, "/kb/work/status"), ".faint code") == ["memex stats --kb work"]


def test_the_timeline_lists_and_counts_all_that_held_on_a_day(client, plain_kb):
    with context_of(plain_kb).db.write():
        for n in range(82):
            plain_kb.remember(f"Firing {n}", valid_from=date(2025, 1, 1) + timedelta(n), wait=False)
    for day, held in (("2025-01-11", 11), ("2025-03-01", 60)):
        assert texts(page_at(client, KB + "facts", as_of=day), "#held") == [f"{held} hold"]
        assert (
            every_page(client, "facts", ".holds .line", as_of=day)
            == [f"Firing {n}" for n in range(held)][::-1]
        )
    axes = [
        page_at(client, KB + "facts" + query).select_one(".timeline") for query in ("", "?as_of=2025-01-11")
    ]
    assert [axis["data-first"] for axis in axes] == ["2024-12-29"] * 2


def test_an_outdated_memory_says_so_and_what_replaced_it(client, plain_kb):
    old = plain_kb.store("Wren is on the payments team", at="2026-01-05").uri
    plain_kb.store("Wren moved to the search team", at="2026-03-02")
    page = page_at(client, KB + "record", uri=old)
    assert "outdated" in texts(page, ".heading .badge")
    assert texts(page, ".notice a") == ["Replaced on 2026-03-02 by: Wren moved to the search team"]
    assert texts(page_at(client, KB + "folders"), ".rows .badge.warn") == ["outdated"]


def test_a_memory_is_shown_as_it_was_typed(client, plain_kb):
    typed = "# not a heading\n  __init__.py, *stars*, C:\\temp\\*.log &amp; `ticks`\n1) [a](b)"
    page = page_at(client, KB + "record", uri=plain_kb.store(typed).uri)
    assert page.select_one(".prose").text == typed
    assert page_at(client, KB + "search", q="ticks").select_one(".hit .passage").text == typed


@pytest.mark.parametrize(
    "word",
    ["__init__.py", "(__main__)", r"C:\temp\*.log", r"\\host\_share", "src/**/*.py", "2*3*4", r"\d+\.\d"],
)
def test_markdown_takes_nothing_from_a_path_or_a_name_in_code(word):
    html = prose.render_markdown(f"**Open** {word} and {word} _now_", str)
    assert html == f"<p><strong>Open</strong> {word} and {word} <em>now</em></p>\n"
    assert prose.snippet(f"**Open** {word}", "note") == f"Open {word}"


def test_a_hit_in_a_note_is_a_few_plain_lines_around_the_match(client, plain_kb):
    filler = "- **Ebb** and [[Moon|flow]] ![a map](map.png)\n" * 20
    vault_of(plain_kb, {"Tides.md": f"---\ntags: sea\n---\n{filler}\n> [!tip] A *neap* tide\n\n{filler}"})
    [shown] = texts(page_at(client, KB + "search", q="neap"), ".hit .passage")
    assert ("A neap tide · Ebb and flow" in shown, len(shown) < 330, set(shown) & set("*[]")) == (
        True,
        True,
        set(),
    )


def test_a_mistake_in_a_form_keeps_the_form_and_suggests_a_name(client, plain_kb):
    plain_kb.store("Wren works on Project Sonar")
    for typed, meant in (
        ("Wern", "Wren"),
        ("project sonra", "Project Sonar"),
        ("Xyzzy", None),
        ("Son", "Project Sonar"),
    ):
        page = page_at(client, KB + "graph", 404, entity=typed, hops=1)
        assert (page.select_one("[name=entity]")["value"], texts(page, ".suggestions a")) == (
            typed,
            [meant] if meant else [],
        )
    drawn = page_at(client, page.select_one(".suggestions a")["href"])
    assert (drawn.select_one("[name=entity]")["value"], texts(drawn, "[selected]")) == (
        "Project Sonar",
        ["1"],
    )
    assert texts(page_at(client, KB + "entities", name="Wern"), ".suggestions a") == ["Wren"]
    for path, field in (("facts", "as_of"), ("search", "as_of")):
        assert (
            page_at(client, KB + path, 400, **{field: "soon"}).select_one(f"[name={field}]")["value"]
            == "soon"
        )


def test_every_mention_can_be_reached_and_every_turn_is_whole(client, plain_kb):
    said = [f"Heron works on Project Sonar, day {n}. {'The tide is out. ' * 20}End {n}" for n in range(45)]
    plain_kb.import_records(
        {"text": text, "speaker": "Tern", "thread": "t", "uri": text[-6:]} for text in said
    )
    mentions = every_page(
        client, "entity", "section:last-child .line", "section:last-child", id="Project Sonar"
    )
    assert [mention.split(".")[0] for mention in mentions] == [text.split(".")[0] for text in said][::-1]
    assert texts(page_at(client, KB + "record", uri="End 20"), ".turns .said") == said[17:24]


@pytest.mark.parametrize("few", [1, 1000])
def test_lists_and_counts_are_the_same_however_they_are_read(plain_kb, monkeypatch, few):
    monkeypatch.setattr(filters, "FEW", few)
    places = {"Kiln": "a", "Glaze": "a/b", "Wheel": "ab", "Slip": "a/b", "Bisque": ""}
    for n, (name, folder) in enumerate(places.items()):
        plain_kb.store(f"Heron works on Project {name}", folder=folder, at=f"2026-01-0{9 - n}")
        plain_kb.remember(f"Firing {n}", folder=folder, valid_from=f"2026-02-0{n + 1}")
    plain_kb.forget(plain_kb.ingest("Gone", title="Gone", folder="gone").uri)
    reader = browsing.Browsing(plain_kb)
    assert last_words(plain_kb.ls(folder="a")) == "Kiln Glaze Slip"
    assert last_words(reader.sources(folder="a", limit=2, offset=1)) == "Glaze Kiln"
    assert last_words(reader.sources(kind="episode", limit=2, offset=0)) == "Bisque Slip"
    assert last_words(plain_kb.facts(folder="a", history=True), "statement") == "3 1 0 Kiln Glaze Slip"
    for day in (None, date(2026, 1, 8), date(2026, 2, 2)):
        assert reader.count_facts(day, "a").number == len(plain_kb.facts(folder="a", as_of=day)) > 0
    assert {name: str(count) for name, count in reader.folders().items()} == {
        "": "1",
        "a": "1",
        "a/b": "2",
        "ab": "1",
    }
    monkeypatch.setattr(browsing, "_LATEST_MENTIONS", 7)
    paged = [
        entity for offset in range(0, 12, 4) for entity in reader.entities(None, None, limit=4, offset=offset)
    ]
    assert paged[0].name == "Heron"
    assert sorted(entity.id for entity in paged) == sorted(entity.id for entity in plain_kb.graph.entities())
    monkeypatch.setattr(browsing, "MAX_TOTAL", 4)
    assert (str(reader.totals().sources), str(reader.totals().passages)) == ("4+", "10")


@pytest.mark.long
def test_a_token_of_one_scope_is_shown_and_told_of_nothing_outside_it(plain_kb):
    plain_kb.scoped("users", "ada").store("Wren works on Project Sonar")
    for n in range(3):
        plain_kb.scoped("users", "ben").store(f"Wrenna works on Project Kiln{n}")
    vault_of(plain_kb, {"Kiln.md": "Wrenna"})
    with client_with(Grant(token_id="ada", scope="users/ada")) as client:
        pages = [*crawl(client, KB, alike=1).values(), page_at(client, KB + "graph?entity=Wrenn", 404)]
        assert texts(page_at(client, KB + "status"), ".tile b") == ["1", "0", "1", "2", "1"]
    assert not [page.title for page in pages if "Kiln" in page.text or "Wrenna" in page.text]
