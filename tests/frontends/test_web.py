import re
import signal
import socket
import subprocess
from datetime import UTC, date, datetime
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.testclient import TestClient

from memex.domain import settings
from memex.domain.reports import Grant
from memex.frontends.cli import demo
from memex.frontends.http.network import GRANT
from memex.frontends.web import layouts, prose
from memex.frontends.web.app import PAGES, create_app
from tests.frontends.http.serving import OWNER, bearer
from tests.frontends.web_client import COMMON_PAGES, crawl, page_at, texts, web_client
from tests.helpers import MEMEX, announced, on_postgres, run
from tests.postgres import inspecting

KB = "/kb/default/"
SOME_ADDRESS = "memo://source/01900000-0000-7000-8000-000000000000"
_DIGESTS = (
    "import hashlib, pathlib, sys\n"
    "for path in sorted(pathlib.Path(sys.argv[1]).rglob('*')):\n"
    "    if path.is_file() and not path.name.endswith('-shm'):\n"
    "        print(path, hashlib.md5(path.read_bytes()).hexdigest())"
)

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def client():
    with web_client() as opened:
        yield opened


def digests(folder):
    """By another process: closing a database file here would drop this one's locks on it."""
    return subprocess.check_output([MEMEX[0], "-c", _DIGESTS, folder], text=True)


def test_browsing_every_page_under_a_mount_changes_no_byte(mx, data, local):
    kb = demo.load(mx)
    (note := Path("notes/Tides.md")).parent.mkdir()
    note.write_text("Spring tides, see [[Moon]]")
    kb.vaults.add("notes")
    note.write_text("Edited since it was indexed")
    kb.search("Which team is Wren on?")
    (spool := local / "hooks/demo/spool").mkdir(parents=True)
    (spool / "1.statement").write_text("{}")
    before, rows = digests(data), (url := on_postgres()) and inspecting.versions(url)
    with web_client("/a/ui") as client:
        pages = crawl(client, "/a/ui/")
        assert client.get("/a/ui/kb/demo/graph.json?id=Wren").json()["nodes"][0]["name"] == "Wren"
        for asset in pages["/a/ui/"].select("link, script[src]"):
            assert client.get(asset.get("href") or asset["src"]).status_code == 200
    assert {urlsplit(url).path.removeprefix("/a/ui/kb/demo/") for url in pages} >= COMMON_PAGES - {
        "graph.json"
    }
    assert digests(data) == before
    assert inspecting.versions(url) == rows if url else "demo.db-wal" in before


def test_with_nothing_stored_each_page_says_how_to_begin(client, mx, data):
    assert "memex init" in page_at(client, "/").text
    assert not data.exists()
    mx.create_kb("work")
    for name in COMMON_PAGES - {"record", "entity", "conversation", "graph.json", "status"}:
        assert texts(page_at(client, f"/kb/work/{name}"), ".empty p"), name
    place = f" --db {url}" if (url := on_postgres()) else ""
    command = f'memex store "No deploys on Fridays" --kb work{place}'
    assert texts(page_at(client, "/"), ".empty code") == [command]


def test_the_bars_of_a_hit_add_up_to_its_score(client, plain_kb):
    plain_kb.store("Wren is on the payments team", at="2026-01-05")
    plain_kb.store("Wren moved to the search team", at="2026-03-02")
    elsewhere = plain_kb.store("Tides follow the moon").uri
    page = page_at(client, KB + "search", q="Which team is Wren on?", expected=elsewhere)
    hits = plain_kb.search("Which team is Wren on?").results
    assert texts(page, ".hit .passage") == [hit.content for hit in hits]
    for shown, hit in zip(page.select(".hit"), hits, strict=True):
        assert sum(map(float, texts(shown, ".why td:last-child"))) == pytest.approx(hit.score, abs=0.005)
    assert texts(page, ".hit:first-child mark") == ["Wren", "team"]
    assert texts(page, ".hit .drag th") == ["outdated"]
    assert "No channel found it" in texts(page, ".notice.good")[0]


def test_a_record_shows_its_revisions_until_it_is_forgotten(client, plain_kb):
    uri = plain_kb.ingest("The limit is 10 a second.", title="Limits", uri="limits.md").uri
    plain_kb.update(uri, "The limit is 20 a second.")
    plain_kb.update(uri, "The limit is 50 a second.")
    assert texts(page_at(client, KB + "record", uri=uri), ".diff del, .diff ins") == ["20", "50"]
    assert texts(page_at(client, KB + "record", uri=uri, base=1), ".diff del, .diff ins") == ["10", "50"]
    first = page_at(client, KB + "record", uri=plain_kb.history(uri).revisions[0].uri)
    assert ("is 10" in texts(first, ".prose")[0], "revision 1 of 3" in first.text) == (True, True)
    plain_kb.forget(uri, reason="wrong service")
    forgotten = page_at(client, KB + "record", uri=uri).text
    assert ("wrong service" in forgotten, "a second" in forgotten) == (True, False)


def test_a_message_is_shown_among_the_turns_that_remain(client, plain_kb):
    plain_kb.import_records(
        [{"text": f"Turn {n}", "speaker": "Tern", "thread": "t", "uri": f"t{n}"} for n in range(9)]
    )
    plain_kb.forget("t3")
    assert texts(page_at(client, KB + "record", uri="t1"), ".turns li") == [
        f"TernTurn {n}" for n in (0, 1, 2, 4)
    ]


def test_the_timeline_agrees_with_the_engine_on_any_day(client, plain_kb):
    plain_kb.store("Wren is on the payments team", at="2026-01-05")
    plain_kb.store("Wren moved to the search team", at="2026-03-02T15:00Z")
    plain_kb.remember("The office is shut", valid_from="2026-02-01", valid_to="2026-02-10")
    plain_kb.remember("Tea is at four")
    plain_kb.remember("The comet returns", valid_from=datetime(2900, 1, 1, tzinfo=UTC))
    for day in (None, date(1, 1, 1), date(2026, 1, 5), date(2026, 2, 10), date(2026, 3, 2), date(9000, 1, 1)):
        page = page_at(client, KB + "facts", as_of=day or "")
        assert set(texts(page, ".holds .line")) == {fact.statement for fact in plain_kb.facts(as_of=day)}, day
        assert len(page.select(".timeline li")) == 5


def test_a_stale_page_says_which_citation_changed(client, mx):
    page = demo.load(mx).review.pages()[0]
    [changed] = [str(citation.number) for citation in page.citations if citation.change]
    shown = page_at(client, "/kb/demo/record", uri=page.uri)
    assert texts(shown, ".prose .citation.warn") == [changed]
    assert texts(shown, f"#citation-{changed} .badge") == ["superseded"]
    assert "Strength" in texts(page_at(client, "/kb/demo/record", uri=page.citations[0].uri), "aside")[0]
    assert texts(page_at(client, "/kb/demo/pages"), ".badge") == ["stale"]
    assert f"Project Harbour: [{changed}] superseded" in texts(page_at(client, "/kb/demo/lint"), "li")
    assert texts(page_at(client, "/kb/demo/entities"), ".tile strong")[0].startswith("Project")


def test_long_lists_and_texts_come_in_pages(client, plain_kb):
    plain_kb.import_records([{"text": f"note {n}"} for n in range(60)], wait=False)
    first = page_at(client, KB + "folders?kind=episode")
    second = page_at(client, KB + "folders" + first.select_one("[rel=next]")["href"])
    assert sorted(texts(first, ".rows .line") + texts(second, ".rows .line")) == sorted(
        f"note {n}" for n in range(60)
    )
    assert not second.select("[rel=next]")
    uri = plain_kb.ingest("ebb and flow\n" * 9000 + "the end", title="Long", wait=False).uri
    start = page_at(client, KB + "record", uri=uri)
    rest = page_at(client, KB + "record" + start.select_one("[rel=next]")["href"])
    assert ("the end" in start.text, "the end" in rest.text) == (False, True)


@pytest.mark.parametrize(
    ("url", "status", "cause"),
    [
        ("/kb/nothing/", 404, "no knowledge base"),
        ("/kb/a%20b/", 400, "not a knowledge base id"),
        ("/static/..%2Fapp.py", 404, "no page"),
        (KB + "record", 400, "address is empty"),
        (KB + "record?uri=" + SOME_ADDRESS, 404, "Nothing is at"),
        (KB + "graph?entity=Nobody", 404, "no entity"),
        (KB + "graph?hops=99", 400, "Hops"),
        (KB + "facts?as_of=soon", 400, "must be a date"),
        (KB + "folders?offset=-1", 400, "whole number"),
        (KB + "search?q=a&mode=psychic", 400, "Unknown mode"),
    ],
)
def test_a_bad_address_gets_its_cause(client, plain_kb, url, status, cause):
    assert cause in texts(page_at(client, url, status), ".empty p")[0]


@pytest.mark.sqlite_only("damages a file")
def test_a_damaged_knowledge_base_does_not_hide_the_others(client, plain_kb, data):
    (data / "kb/broken.db").write_text("not a database" * 100)
    assert "not a Memex database" in page_at(client, "/kb/broken/", 500).text
    assert texts(page_at(client, KB), ".switcher a") == ["broken", "default"]


def test_a_grant_hides_the_other_knowledge_bases(plain_kb, mx):
    plain_kb.store("Tides follow the moon")
    mx.create_kb("work")
    app = create_app(settings.load())

    async def gated(scope, receive, send):
        await app(scope | {GRANT: Grant(kbs=frozenset({"work"}))}, receive, send)

    with TestClient(gated) as client:
        assert texts(page_at(client, "/"), ".switcher a") == ["work"]
        for name in PAGES:
            assert "does not reach" in page_at(client, KB + name, 403, q="tides").text


def test_memex_ui_answers_only_its_owner(plain_kb):
    with subprocess.Popen(
        [*MEMEX, "ui", "--port", "0", "--json"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url, link = announced(server).values()
            with httpx2.Client(base_url=url, trust_env=False, timeout=60) as client:
                for path in ("/", KB, f"{KB}graph.json", "/static/ui.js", "/?sign-in=guess"):
                    assert "serve.token" in client.get(path).json()["error"]
                refusal = client.get(KB, headers={"Accept": "text/html"})
                assert (refusal.status_code, "memex ui</code>" in refusal.text) == (401, True)
                assert [client.get(KB, headers=bearer(secret)).status_code for secret in (OWNER, "x")] == [
                    200,
                    401,
                ]
                assert client.get(link).headers["location"].startswith("/#key=")
                assert "default-src 'none'" in client.get(KB).headers["content-security-policy"]
                assert client.get(KB, headers={"Host": "rebound.invalid"}).is_client_error
                assert client.get(KB, headers={"Origin": "https://other.invalid"}).is_client_error
                assert client.post(f"{KB}act").status_code == 403
        finally:
            server.send_signal(signal.SIGINT)
    assert (urlsplit(url).hostname, server.returncode) == ("127.0.0.1", 0)


def test_a_taken_port_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run("ui", "--port", taken.getsockname()[1])
    assert (done.returncode, bool(re.fullmatch(r"memex: cannot listen on .*--port\n", done.stderr))) == (
        1,
        True,
    )


def test_an_address_in_stored_text_links_to_its_record():
    html = prose.render_markdown(f"See {SOME_ADDRESS} and [this]({SOME_ADDRESS}).", lambda uri: f"/r?{uri}")
    assert re.findall(r'href="(.*?)"', html) == [f"/r?{SOME_ADDRESS}"] * 2


@given(*[st.lists(st.text("ab ", min_size=1, max_size=5), max_size=8)] * 2)
def test_a_diff_accounts_for_every_line(old, new):
    lines = layouts.diff("\n".join(old), "\n".join(new))
    for side, other in ((old, "added"), (new, "removed")):
        shown = [line for line in lines if line.kind != other]
        pattern = "".join(
            f"(.*\n){{{text.split()[0]}}}" if line.kind == "gap" else f"{text}\n"
            for line in shown
            for text in ["".join(piece for piece, _ in line.pieces)]
        )
        assert re.fullmatch(pattern, "".join(f"{line}\n" for line in side))


def test_a_diff_of_huge_texts_shows_the_change():
    old = [f"line {n}" for n in range(30_000)]
    lines = layouts.diff("\n".join(old), "\n".join([*old[:15_000], "new", *old[15_000:]]))
    assert [line.kind for line in lines] == ["gap", "same", "same", "added", "same", "same", "gap"]


def test_filters_without_a_query_list_what_meets_them(client, plain_kb):
    plain_kb.remember("Log every firing in Celsius", category="preference")
    plain_kb.import_records({"speaker": "user", "text": text, "thread": text} for text in ("glaze", "clay"))
    for filters, listed in (
        ({"category": "preference"}, ["Log every firing in Celsius"]),
        ({"conversation": "glaze"}, ["user glaze"]),
        ({"branch": "main"}, []),
    ):
        assert texts(page_at(client, f"{KB}search", **filters), "main .rows .line") == listed
