import pytest

import memex
from tests.frontends.mcp_client import connect
from tests.helpers import MEMEX, files_holding, run, run_json

FACTS = ["Heron uses Redis.", "Heron is owned by Ada Wick.", "Heron ships to the quokka region on Fridays."]
PAGE = (
    "# Heron\n\nHeron uses Redis [1]. Ada Wick owns it [2]. It ships to the quokka region on Fridays [3].\n"
)


@pytest.fixture
def stored(plain_kb):
    return [plain_kb.store(text).uri for text in FACTS]


def item(kb, kind):
    [only] = kb.review.compact(kinds=kind).items
    return only


@pytest.fixture
def page(plain_kb, stored):
    return plain_kb.review.submit(item(plain_kb, "page").id, content=PAGE).uri


@pytest.mark.anyio
async def test_the_life_of_a_page_through_a_real_client(no_model, data):
    command = (*MEMEX, "mcp", "--tools", "core,journal")
    async with connect(human=[("accept", True)], command=command) as agent:
        uris = [(await agent("ingest", content=text, source={"kind": "note"}))["uri"] for text in FACTS]
        [proposed] = (await agent("compact"))["items"]
        assert (proposed["kind"], proposed["subject"]) == ("page", "Heron")
        assert [each["content"] for each in proposed["payload"]["records"]] == FACTS
        assert (
            "+# Heron" in (await agent("submit", item_id=proposed["id"], content=PAGE, dry_run=True))["diff"]
        )
        assert await agent.found("Heron", granularity="page") == []
        done = await agent("submit", item_id=proposed["id"], content=PAGE)
        assert done["uri"].startswith("memo://page/")
        assert done["citations"] == [each["uri"] for each in proposed["payload"]["records"]]
        assert (await agent("compact"))["items"] == []

        await agent("ingest", content="Heron uses Valkey.", document=uris[0])
        [hit] = (await agent("search", query="Heron", granularity="page"))["results"]
        assert (hit["uri"], hit["stale"]) == (done["uri"], True)
        assert (await agent("read", uri=done["uri"]))["provenance"]["citations"][0]["change"] == "revised"
        assert "Stale" in await agent.resource(done["uri"])
        assert "stale page" in await agent.resource("memo://index")
        assert (await agent("factcheck", statement="Heron uses Redis"))["verdict"] != "verified"
        [again] = (await agent("compact"))["items"]
        assert (again["kind"], again["payload"]["content"]) == ("stale", PAGE)
        revised = await agent("submit", item_id=again["id"], content=PAGE.replace("Redis", "Valkey"))
        assert (revised["uri"], revised["action"], revised.get("warnings")) == (done["uri"], "revised", None)
        assert "stale" not in (await agent("read", uri=done["uri"]))["provenance"]

        await agent("forget", uri=uris[2], reason="private", redact=True)
        assert (await agent("read", uri=done["uri"]))["content"] == ""
        assert files_holding(data, "quokka") == []


def test_a_page_is_wanted_at_three_passages_and_again_at_two_more(plain_kb, page):
    plain_kb.store("Heron is written in Go.")
    assert plain_kb.review.compact().items == []
    plain_kb.store("Heron depends on Kafka.")
    again = item(plain_kb, "page")
    assert (again.payload.page, len(again.payload.records)) == (page, 5)
    assert again == item(plain_kb, "page")
    assert plain_kb.review.submit(again.id, content=PAGE).uri == page
    assert plain_kb.review.submit(again.id, content=PAGE).action == "unchanged"
    assert plain_kb.review.compact().items == []


@pytest.mark.parametrize(
    ("change", "act"),
    [
        ("forgotten", lambda kb, uris: kb.forget(uris[0])),
        ("superseded", lambda kb, uris: kb.remember("No cache at all", supersedes=uris[0])),
        ("superseded", lambda kb, _: kb.store("Heron no longer uses Redis.")),
    ],
    ids=["forget", "supersede", "outdate"],
)
def test_a_stale_page_says_so_and_is_not_recalled(plain_kb, stored, page, change, act):
    assert page.rpartition("/")[2] in plain_kb.journal.context("Heron quokka region Fridays Redis")
    act(plain_kb, stored)
    [listed] = plain_kb.review.pages()
    assert (listed.stale, listed.citations[0].change) == (True, change)
    assert [each.uris[0] for each in plain_kb.review.lint() if each.kind == "stale_page"] == [page]
    assert page.rpartition("/")[2] not in plain_kb.journal.context("Heron quokka region Fridays Redis")
    assert 1 not in [each.number for each in item(plain_kb, "stale").payload.records]


def test_an_edited_note_makes_its_page_stale(plain_kb, stored, tmp_path):
    (note := tmp_path / "work" / "Heron.md").write_text("Heron has a staging cluster.")
    plain_kb.vaults.add(note.parent)
    page = plain_kb.review.submit(item(plain_kb, "page").id, content="Heron has a staging cluster.").uri
    note.write_text("Heron lost its staging cluster in the move.")
    assert plain_kb.read(page).provenance.stale


def test_a_page_with_nothing_left_can_be_forgotten(plain_kb, stored, page):
    for uri in stored:
        plain_kb.forget(uri)
    plain_kb.review.submit(item(plain_kb, "stale").id, accept=True)
    assert plain_kb.review.pages() == []


def test_deleting_a_source_reaches_a_page_that_only_once_cited_it(plain_kb, stored, page, data):
    plain_kb.forget(stored[2])
    plain_kb.review.submit(item(plain_kb, "stale").id, content="Heron uses Redis [1].")
    plain_kb.delete(stored[2])
    assert files_holding(data, "quokka") == []


def test_submit_warns_and_refuses(plain_kb, stored):
    proposed, submit = item(plain_kb, "page"), plain_kb.review.submit
    sloppy = 'Heron "relies upon Redis" [1]. Heron is owned by Bram Tell [2].'
    assert [each.split(":")[0] for each in submit(proposed.id, content=sloppy, dry_run=True).warnings] == [
        "omits [3]",
        "unsupported",
        "unsupported",
        "inexact quote",
    ]
    for answer, cause in [
        ({"content": "Heron flies [9]."}, r"\[9\]"),
        ({"content": " "}, "empty"),
        ({}, "content or skip"),
        ({"keep": "1"}, "takes the page"),
    ]:
        with pytest.raises(memex.InvalidInputError, match=cause):
            submit(proposed.id, **answer)
    with pytest.raises(memex.NotFoundError):
        submit("page-0", content=PAGE)
    plain_kb.update(stored[0], "Heron uses Valkey.")
    with pytest.raises(memex.InvalidInputError, match="revised"):
        submit(proposed.id, content=PAGE)
    assert plain_kb.review.pages() == []


def test_a_page_may_cite_by_address(plain_kb, stored):
    other = plain_kb.remember("Releases need two approvals").uri
    content = f"Heron uses Redis ({stored[0]}). Releases need two approvals ({other})."
    done = plain_kb.review.submit(item(plain_kb, "page").id, content=content)
    assert (len(done.citations), done.citations[-1]) == (2, other)


def test_skipped_items_stay_skipped(plain_kb, stored):
    plain_kb.review.submit(item(plain_kb, "page").id, skip=True, reason="too small")
    plain_kb.store("Heron is written in Go.")
    assert plain_kb.review.compact().items == []
    assert [(each.kind, each.skipped) for each in plain_kb.review.lint()] == [("missing_page", "too small")]


def test_apply_lets_the_llm_draft(plain_kb, stored, chat_server):
    with pytest.raises(memex.InvalidInputError, match="no LLM"):
        plain_kb.review.apply(plain_kb.review.compact())
    plain_kb.use_llm(chat_server.llm)
    chat_server.script('{"content": "Heron uses', {"content": PAGE}, {"relations": []})
    [failed] = plain_kb.review.apply(plain_kb.review.compact()).applied
    assert (failed.action, plain_kb.review.pages()) == ("failed", [])
    [done] = run_json("compact", "--apply")["applied"]
    assert plain_kb.describe(done["uri"]).trust == "agent"


def test_the_commands(plain_kb, stored):
    item_id = run("compact").stdout.split()[0]
    assert run("submit", item_id, "--content", "-", stdin=PAGE.encode()).stdout.startswith(
        "Created memo://page/"
    )
    plain_kb.forget(stored[0])
    assert "Stale: [1] forgotten" in run("read", plain_kb.review.pages()[0].uri).stderr


def test_citations_survive_an_export(plain_kb, stored, page, tmp_path):
    plain_kb.export(tmp_path / "all.jsonl")
    with memex.open(tmp_path / "other") as other:
        copy = other.kb()
        twin = copy.store(FACTS[0]).uri
        copy.import_records(tmp_path / "all.jsonl")
        assert not copy.describe(page).stale
        copy.forget(stored[1])
        assert len(item(copy, "stale").payload.records) == 2
        copy.forget(twin, redact=True)
        assert copy.read(page).content == ""


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (("", "", "projects/example.com/heron"), "projects/example.com/heron"),
        (("", "projects/local/notes", "projects/example.com/heron"), "projects/shared"),
    ],
)
def test_a_page_that_draws_on_a_project_is_not_global(plain_kb, folders, expected):
    for text, folder in zip(FACTS, folders, strict=True):
        plain_kb.store(text, folder=folder)
    page = plain_kb.review.submit(item(plain_kb, "page").id, content=PAGE)
    assert plain_kb.describe(page.uri).folder == expected
