"""Several machines on one database. Each has a MEMEX_HOME of its own."""

import random
import shutil
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

import memex
from memex.storage.operations import jobs
from tests.graph.test_llm import NOTE, REPLY
from tests.helpers import found, holding, on_postgres
from tests.postgres import inspecting
from tests.providers.server import error
from tests.wiki.agents import MANUAL, call, calls, finish, page

pytestmark = [pytest.mark.postgres, pytest.mark.usefixtures("no_model", "server_url")]


@pytest.fixture
def machines(tmp_path, monkeypatch):
    with ExitStack() as opened:
        kbs = []
        for name in ("ada", "bo"):
            monkeypatch.setenv("MEMEX_HOME", str(tmp_path / name))
            kbs.append(opened.enter_context(memex.open()).kb())
        yield kbs


def write_notes(**notes):
    shutil.rmtree("notes", ignore_errors=True)
    Path("notes").mkdir()
    for title, text in notes.items():
        Path("notes", f"{title}.md").write_text(text)


@pytest.mark.parametrize("there", [None, {}, {"Other": "Tides of another kind"}])
def test_another_machine_searches_a_vault_and_never_takes_it_for_deleted(machines, there):
    ada, bo = machines
    write_notes(Tides="Spring tides are high, see [[Moon]]", Moon="The moon pulls")
    ada.vaults.add("notes")
    shutil.rmtree("notes")  # What the other machine has at that path.
    if there is not None:
        write_notes(**there)
    assert [hit.source_uri for hit in bo.search("tides").results] == ["Tides.md", "Moon.md"]
    assert [link.path for link in bo.vaults.explore("Moon").backlinks] == ["Tides.md"]
    assert "Spring tides" in bo.journal.context("Are spring tides high?")
    [vault] = bo.vaults.list()
    assert (vault.notes, vault.missing, bool(vault.elsewhere)) == (2, False, True)
    with pytest.raises(memex.InvalidInputError, match="rename the note there"):
        bo.vaults.rename("Moon", "Luna")


def test_a_copy_on_another_machine_is_a_vault_of_its_own(machines):
    ada, bo = machines
    write_notes(Tides="Spring tides", Moon="The moon pulls", Newer="Neap tides")
    ada.vaults.add("notes")
    Path("notes/Newer.md").unlink()
    assert bo.vaults.add("notes").notes == 2
    assert [(vault.notes, bool(vault.elsewhere)) for vault in bo.vaults.list()] == [(3, True), (2, False)]
    bo.vaults.remove("notes")
    assert found(bo, "neap")[0] == "Neap tides"


def test_settings_are_shared_and_keys_are_not(machines, chat_server):
    ada, bo = machines
    ada.use_llm(chat_server.llm)
    ada.set_key("openai", "sk-plum-7741", base_url=chat_server.url)
    assert bo.info().llm_config == ada.info().llm_config is not None
    assert inspecting.holding(on_postgres(), "plum-7741") == []
    chat_server.script(error(401), REPLY)
    assert "kb key" in bo.store(NOTE).warning
    ada.jobs.run()  # The job has waited for a machine with the key.
    assert (holding(bo), bo.status().last_failure) == ({"Atlas uses Kafka"}, None)


def test_another_machine_searches_a_wiki_and_leaves_its_jobs_and_files_alone(
    tmp_path, monkeypatch, chat_server
):
    monkeypatch.setenv("MEMEX_HOME", str(tmp_path / "ada"))
    with memex.open() as ada:
        wiki = ada.wikis.create("studio")
        wiki.configure(model=chat_server.llm)
        kiln = page("Kiln", "The firing limit is 10 pots", wiki.upload("manual.md", MANUAL))
        chat_server.script(calls(call("write", "wiki/concepts/kiln.md", kiln), finish()), calls(finish()))
        wiki.ingest()
        wiki.lint(wait=False)
        (tmp_path / "ada").rename(tmp_path / "out of reach")
        monkeypatch.setenv("MEMEX_HOME", str(tmp_path / "bo"))
        with memex.open() as bo:
            kb = bo.kb("studio")
            kb.jobs.run()
            assert (kb.wiki.job(2).status, len(found(kb, "firing limit")), bo.wikis.list()) == (
                "queued",
                2,
                [],
            )
            assert [(vault.missing, bool(vault.elsewhere)) for vault in kb.vaults.list()] == [(False, True)]
        (tmp_path / "out of reach").rename(tmp_path / "ada")
        ada.kb("studio").jobs.run()
        assert (wiki.job(2).status, wiki.info().pages) == ("completed", 1)


def test_a_claim_passes_over_a_claimed_job_and_waits_for_no_writer(machines):
    ada, bo = (kb._context.db for kb in machines)
    with ada.write() as tx:
        queued = [jobs.enqueue(tx, "chore", "test", {}) for _ in range(2)]
    writing, done = threading.Event(), threading.Event()

    def write():
        with ada.write():
            writing.set()
            done.wait()

    threading.Thread(target=write, daemon=True).start()
    writing.wait()
    with ada.claim() as first, bo.claim() as second:
        taken = [jobs.next_claimable(tx, jobs.chosen(None, ["chore"])).id for tx in (first, second)]
    done.set()
    assert taken == queued


def test_a_label_too_long_to_index_is_refused_whole(plain_kb):
    with pytest.raises(memex.InvalidInputError, match="shorten it"):
        plain_kb.ingest("Some text", uri=random.Random(0).randbytes(2000).hex())
    assert plain_kb.ls() == []


def test_ids_too_long_for_a_schema_name_stay_apart(mx):
    ids = ["Team-" + "x" * 58 + ending for ending in "12"]
    for kb_id in ids:
        mx.create_kb(kb_id).store(f"Kept in {kb_id[-1]}")
    assert [found(mx.kb(kb_id), "kept") for kb_id in ids] == [["Kept in 1"], ["Kept in 2"]]
