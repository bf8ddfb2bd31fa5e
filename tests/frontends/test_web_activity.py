"""The overview, conversations and recalls, and the guards around the web UI's actions."""

from pathlib import Path

import pytest
from starlette.testclient import TestClient

from memex.domain import settings
from memex.frontends.http.auth import SignIn
from memex.frontends.web.app import create_app
from tests.frontends.http.serving import KB as API
from tests.frontends.http.serving import serving
from tests.frontends.test_web import digests
from tests.frontends.web_client import page_at, texts, web_client
from tests.hooks.editor import Session, repository

KB, KILN = "/kb/default/", "projects/example.com/demo/kiln"
FROM_THE_PAGE = {"X-Memex-Key": "none"}

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def client():
    with web_client() as opened:
        yield opened


@pytest.fixture
def kiln(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEX_HOOK_DEADLINE_MS", "60000")
    return repository(tmp_path / "kiln", "git@example.com:demo/kiln.git")


def a_conversation(kiln):
    session = Session(kiln)
    session.prompt("From now on, always log each firing in Celsius.")
    todos = [
        {"content": "Convert logs", "status": "completed"},
        {"content": "Tell Wren", "status": "pending"},
    ]
    session.works("TodoWrite", todos=todos)
    session.works("Edit", narration="Changing the logger.", file_path=str(kiln / "src/log.py"))
    session.answer("Firings are in Celsius now. " + "So is the chart. " * 30 + "That is all.")
    return session


def test_the_brief_is_what_the_next_agent_gets_and_showing_it_changes_no_byte(client, plain_kb, kiln, data):
    a_conversation(kiln)
    (kiln / "CLAUDE.md").write_text("- Never open the kiln above 200 degrees.\n")
    plain_kb.import_records(kiln / "CLAUDE.md")
    plain_kb.remember("Use stoneware for mugs", folder=KILN)
    plain_kb.remember("Dip each pot twice", folder="projects/glaze")
    before = digests(data)
    page = page_at(client, KB, project=KILN)
    for_codex = page_at(client, KB, project=KILN, editor="codex").select_one("#brief pre").text
    for name in ("inbox", "conversations", "recalls"):
        page_at(client, KB + name)
    assert digests(data) == before
    assert page.select_one("#brief pre").text == (
        given := Session(kiln).event("SessionStart", source="startup")
    )
    assert ("stoneware" in given, "Never open" in given, "Never open" in for_codex) == (True, False, True)
    assert ("Celsius" in texts(page, "#rules")[0], "Dip each" in page.text) == (True, False)


def test_a_brief_that_the_project_switches_off_is_not_shown(client, plain_kb, kiln):
    a_conversation(kiln)
    (kiln / "memex.toml").write_text("hooks = false\n")
    assert texts(page_at(client, KB), "#brief li") == ["Nothing, since the setting hooks is off."]


def test_the_latest_write_comes_first_with_its_writer_whatever_its_date(client, cli, kiln):
    a_conversation(kiln)
    cli("store", "The kiln was built in 1990", "--at", "1990-05-01", "--folder", KILN)
    page = page_at(client, KB)
    assert texts(page, "#latest .line")[0] == "The kiln was built in 1990"
    assert texts(page, "#latest .writer") == ["by you, at the command line", *["by Claude Code"] * 2]


@pytest.mark.long
@pytest.mark.anyio
async def test_a_token_and_an_mcp_client_are_named_as_writers(plain_kb):
    with serving() as server:
        secret = server.mx.tokens.create("kiln-bot", kbs=None, write=True).secret
        server.caller(secret)("POST", f"{API}/store", {"content": "Tea is at four"})
        async with server.agent() as agent:
            await agent("remember", statement="Lunch is at noon")
        assert texts(page_at(server.caller(), f"/ui{KB}"), "#latest .writer") == [
            "by mcp",
            "by token kiln-bot",
        ]


def test_the_overview_has_the_present_text_of_a_note(client, plain_kb):
    Path("notes").mkdir()
    for name in ("Tides", "Moon"):
        Path(f"notes/{name}.md").write_text("As indexed")
    plain_kb.vaults.add("notes")
    Path("notes/Tides.md").write_text("---\naliases: [Sea]\n---\nAs **edited**")
    Path("notes/Moon.md").unlink()
    assert texts(page_at(client, KB), "#latest .line") == ["Tides As edited"]


def test_a_conversation_is_whole_and_its_recalls_say_why(client, plain_kb, kiln):
    first = a_conversation(kiln)
    second = Session(kiln)
    second.event("SessionStart", source="startup")
    second.prompt("Thank you")
    assert "not stored yet" in page_at(client, KB + "recalls").text
    assert client.post(KB + "catch-up", headers=FROM_THE_PAGE).status_code == 200
    page = page_at(client, page_at(client, KB + "conversations").select_one(".talks a")["href"])
    assert texts(page, ".transcript .answer")[0].endswith("That is all.")
    assert texts(page, ".transcript .aside") == ["Changing the logger."]
    assert texts(page, ".todos li") == ["Done: Convert logs", "Open: Tell Wren"]
    assert (texts(page, ".files a"), "Celsius" in texts(page, "#kept .line")[0]) == (["log.py"], True)
    page = page_at(client, KB + "recalls", conversation=second.id)
    assert texts(page, ".recall h2") == ["Thank you", "A conversation began"]
    assert "Because it is a standing rule or fact" in texts(page, "p.because")
    tokens = sum(recall.tokens for recall in plain_kb.journal.recalls(conversation=second.id))
    assert page.select(".days li")[-1]["title"].endswith(f": {tokens} tokens")
    plain_kb.forget(first.id)
    assert "Celsius" not in page_at(client, KB + "conversation", id=first.id).text


def test_a_mined_log_names_its_editor(client, plain_kb, kiln):
    session = Session(kiln)
    session.log("user", "Which glaze suits the mugs?")
    plain_kb.journal.mine(session.transcript)
    assert texts(page_at(client, KB), "#latest .writer") == ["by Claude Code"]


def test_a_contradiction_that_a_wiki_flags_is_in_the_inbox(client, mx):
    wiki = mx.wikis.create("studio")
    Path(wiki.info().path, "wiki/kiln.md").write_text("# Kiln\n\n> **Contradiction:** cone 6, or cone 8?\n")
    mx.kb("studio").status()
    assert texts(page_at(client, "/kb/studio/inbox"), ".question .passage") == ["cone 6, or cone 8?"]


def test_a_wikis_citations_are_numbers_that_lead_to_its_sources(client, mx, cli):
    wiki = mx.wikis.create("studio")
    manual, notes = wiki.upload("manual.md", b"# Firing\nCone 6."), wiki.upload("notes.txt", b"Forty.")
    text = (
        f"It holds 40 pots [[{notes}]]. It is hot [[{manual}#Firing]], and slow [[{notes}]] [[raw/none.md]]."
    )
    Path(wiki.info().path, "wiki/kiln.md").write_text(text)
    uri = mx.kb("studio").search("pots").results[0].uri
    page = page_at(client, "/kb/studio/record", uri=uri)
    assert texts(page, ".prose p") == ["It holds 40 pots 1. It is hot 2, and slow 1 [[raw/none.md]]."]
    assert texts(page, ".sources a") == ["notes.txt", "manual.md"]
    assert texts(page_at(client, page.select_one("a.citation")["href"]), ".prose") == ["Forty."]
    assert "pots. It is hot, and slow" in page_at(client, "/kb/studio/search", q="pots").text
    assert "pots [notes.txt]. It is hot [manual.md]," in cli("search", "pots", "--kb", "studio")


def chat(question):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": "Yes"}]


def test_users_conversations_of_one_name_are_not_mixed(client, plain_kb):
    uris = [plain_kb.scoped("users", name).chat.add(chat(f"For {name}?")).uris[0] for name in ("ada", "ben")]
    link = page_at(client, KB + "record", uri=uris[1]).select_one(".details a[href*=conversation]")["href"]
    assert texts(page_at(client, link), ".transcript .request .passage") == ["For ben?"]


def test_conversations_without_a_diary_are_listed_in_their_place(client, plain_kb):
    def turns(thread, day):
        said = {"user": f"Plan the {thread}", "assistant": f"The {thread} is planned"}
        return [
            {"speaker": who, "text": said[who], "thread": thread, "at": f"2026-03-0{day}"} for who in said
        ]

    plain_kb.import_records([*turns("sale", 1), *turns("fair", 3), *turns("trip", 2)], folder=KILN)
    plain_kb.journal.write_diary("trip", title="A trip")
    last = plain_kb.chat.add([*chat("Tea?"), {"role": "user", "content": "Milk?"}]).uris[-1]
    plain_kb.scoped("users", "ada").chat.add(chat("Coffee?"), conversation="hers")
    plain_kb.forget(last)
    listed = plain_kb.journal.conversations
    assert [talk.id for talk in listed()] == ["chat", "trip", "fair", "sale"]
    assert [listed(limit=1, offset=offset)[0] for offset in range(4)] == listed()
    assert [talk.outcome for talk in listed(folder=KILN)] == ["The fair is planned", "The sale is planned"]
    assert [talk.id for talk in plain_kb.scoped("users", "ada").journal.conversations()] == ["hers"]
    assert texts(page_at(client, KB + "conversations"), ".talks .line")[:2] == ["Tea?", "A trip"]


@pytest.mark.long
def test_status_shows_where_it_syncs_to_the_owner_alone(plain_kb, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMEX_SYNC_PASSPHRASE", "a kiln is slow to cool down")
    (tmp_path / "carrier").mkdir()
    cli("sync", str(tmp_path / "carrier"))
    with serving() as server:
        assert "carrier" in texts(page_at(server.caller(), f"/ui{KB}status"), "#sync dd")[0]
        assert "carrier" not in page_at(server.caller(server.token()), f"/ui{KB}status").text


def post(caller, action, uri, value="", headers=FROM_THE_PAGE, root="/ui"):
    body = {"steps": [[action, uri, value]], "confirmed": True}
    return caller.post(f"{root}{KB}act", json=body, headers=headers)


def test_each_token_gets_the_buttons_that_it_may_use_and_no_more(plain_kb):
    uri = plain_kb.store("Tea is at four", trust="agent", folder=KILN).uri
    with serving() as server:
        for caller, buttons in (
            (server.caller(server.token()), set()),
            (server.caller(), {"correct", "forget"}),
            (server.caller(server.token(write=True)), {"correct", "forget"}),
            (
                server.caller(server.token(write=True, trust="user")),
                {"correct", "forget", "pin", "mute", "move", "promote", "erase"},
            ),
        ):
            page = page_at(caller, f"/ui{KB}record", uri=uri)
            assert {button["data-act"] for button in page.select("main [data-act]")} == buttons
            assert bool(page_at(caller, f"/ui{KB}").select(".pick, #overlays")) == bool(buttons)
            for action in {"forget", "pin", "move", "promote", "share", "approve", "erase"} - buttons:
                assert post(caller, action, uri).status_code == 403
        server.mx.create_kb("work")
        assert post(server.caller(server.token(["work"], write=True)), "forget", uri).status_code == 403
    assert [event.action for event in plain_kb.history(uri).events] == ["store"]


@pytest.mark.long
def test_a_token_acts_only_in_its_scope(plain_kb):
    ours, theirs = (plain_kb.scoped("users", name).store(f"Tea for {name}").uri for name in ("ada", "ben"))
    with serving() as server:
        ada = server.caller(server.token(write=True, trust="user", scope="users/ada"))
        assert post(ada, "forget", theirs).json()["failed"][0]["label"] == theirs
        undo = post(ada, "move", ours, "users/ben").json()["undo"]
        assert plain_kb.describe(ours).folder == "users/ada/users/ben"
        post(ada, *undo[0])
        assert plain_kb.describe(ours).folder == "users/ada"
        assert texts(page_at(ada, f"/ui{KB}"), "#latest .line") == ["Tea for ada"]
        for name in ("", "inbox", "conversations", "recalls"):
            assert "for ben" not in page_at(ada, f"/ui{KB}{name}").text


@pytest.mark.parametrize("no_auth", [False, True])
def test_the_cookie_reads_and_only_its_key_acts(plain_kb, no_auth):
    uri, sign_in = plain_kb.store("Tea is at four").uri, SignIn()
    with serving(sign_in, no_auth=no_auth) as server:
        browser = server.caller(None)
        key = browser.get(sign_in.link(f"{server.url}/ui/")).headers["location"].partition("#key=")[2]
        assert key not in page_at(browser, f"/ui{KB}record", uri=uri).decode()
        assert post(browser, "erase", uri).status_code == 403
        stranger = post(server.caller(None), "erase", uri, headers={"X-Memex-Key": key})
        assert stranger.status_code == (403 if no_auth else 401)
        assert post(browser, "erase", uri, headers={"X-Memex-Key": key}).json()["told"] == "Erased 1 record"


def test_without_auth_no_other_page_can_act(plain_kb):
    uri = plain_kb.store("Tea is at four", trust="agent").uri
    with serving(no_auth=True) as server:
        anyone = server.caller(None)
        for headers in (
            {},
            FROM_THE_PAGE | {"Origin": "http://127.0.0.1:1"},
            FROM_THE_PAGE | {"Origin": "null"},
            FROM_THE_PAGE | {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
        ):
            assert post(anyone, "forget", uri, headers=headers).status_code == 403
        assert anyone.get(f"/ui{KB}act").is_client_error
        assert "access-control-allow-origin" not in anyone.options(f"/ui{KB}act").headers
        assert not plain_kb.describe(uri).forgotten
        assert post(anyone, "forget", uri, headers=FROM_THE_PAGE | {"Origin": server.url}).json()["undo"]


def test_read_only_offers_nothing_and_refuses_all(plain_kb, data):
    uri = plain_kb.store("Tea is at four", trust="agent").uri
    before = digests(data)
    with TestClient(create_app(settings.load(), read_only=True)) as client:
        assert not page_at(client, KB + "record", uri=uri).select("[data-act], .pick")
        assert post(client, "forget", uri, root="").status_code == 403
        assert client.post(KB + "catch-up", headers=FROM_THE_PAGE).status_code == 403
    assert digests(data) == before


@pytest.mark.parametrize(
    "body", ["", "[]", '{"steps": []}', '{"steps": [["fly", "a"]]}', '{"steps": [["pin"]]}']
)
def test_a_malformed_action_gets_its_cause(client, plain_kb, body):
    answer = client.post(KB + "act", content=body, headers=FROM_THE_PAGE)
    assert (answer.status_code, list(answer.json())) == (400, ["error"])
