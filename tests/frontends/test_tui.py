import logging
import threading
from pathlib import Path

import pytest
from textual import events

from memex.api.knowledge_base import KnowledgeBase
from memex.domain.errors import NotFoundError
from tests.frontends.terminal_app import terminal
from tests.helpers import holding, run, sql
from tests.hooks.editor import repository

pytestmark = [pytest.mark.tui, pytest.mark.anyio, pytest.mark.usefixtures("no_model")]


@pytest.fixture
def teams(plain_kb):
    plain_kb.store("Wren is on the payments team", at="2026-01-05")
    plain_kb.store("The search team owns Project Sonar", at="2026-01-15")
    plain_kb.store("Wren moved to the search team", at="2026-03-02")
    return plain_kb


def keys(typed):
    return [
        events.Key({"\r": "enter", "/": "slash"}.get(character, character), character) for character in typed
    ]


async def test_each_key_shows_its_list_and_looking_is_no_use(teams, data):
    async with terminal() as screen:
        for pressed, shown in [
            ("G", "Dated    2026-01-05"),
            ("k", "2 of 3"),
            ("g", "Dated    2026-03-02"),
            ("e", "Mentions"),
            ("r", "until 2026-03-02"),
            ("J", "Attempts"),
            ("ps", "Communities"),
            ("?", "Move between the panes"),
        ]:
            await screen.press(*pressed)
            assert shown in screen.text, pressed
        await screen.press("escape", "slash")
        await screen.answer("Which team is Wren on?")
        assert all(words in screen.text for words in ("Why it scores", "keyword  ━", "outdated"))
        await screen.press("l")
        assert type(screen.app.focused).__name__ == "Inspector"
    assert sql(data / "kb/default.db", "SELECT sum(uses) FROM sources") == [(0,)]


async def test_the_explorer_follows_relations_there_and_back(teams):
    async with terminal() as screen:
        await screen.press("V")
        assert ("member of ─▶ ● search team" in screen.text, "╌" in screen.text) == (True, False)
        await screen.press("l")
        assert all(
            words in screen.text for words in ("● Wren › ● search team", "◀─ member of", "● Project Sonar")
        )
        await screen.press("h", "t")
        assert "╌▶ ● payments team  until 2026-03-02" in screen.text
        await screen.press("escape")
        assert "KBs" in screen.text


async def test_storing_and_deleting(mx):
    async with terminal() as screen:
        assert "Press i to store" in screen.text
        for event in (
            *keys("iHeron"),
            events.Paste(" uses Vim.\rIt is\r\nquick."),
            *keys("\rwork/api\r"),
        ):  # All at once.
            screen.app.post_message(event)
        await screen.settle()
        [stored] = mx.kb().ls()
        assert mx.kb().read(stored.uri).content == "Heron uses Vim.\nIt is\nquick."
        assert (stored.folder, stored.trust) == ("work/api", "user")
        await screen.press("r", "x")
        assert "It is quick." in screen.text  # The memory that states the relation.
        await screen.press("n")
        assert holding(mx.kb()) == {"Heron uses Vim"}
        await screen.press("x", "y")
        assert (holding(mx.kb()), mx.kb().ls()) == (set(), [])
        await screen.press("u")
        assert holding(mx.kb()) == {"Heron uses Vim"}
        await screen.press("e", "x", "y")
        assert len(mx.kb().graph.entities()) == 1
        await screen.press("p", "x", "E")
        with pytest.raises(NotFoundError):
            mx.kb().describe(stored.uri)


async def test_marked_rows_are_changed_together_and_undone_in_turn(plain_kb):
    def states():
        return [(record.pinned, record.muted, record.trust, record.folder) for record in plain_kb.ls()]

    for text in ("Glazes dry overnight", "The kiln is electric", "Aprons hang by the door"):
        plain_kb.store(text, folder="projects/kiln", trust="agent")
    before = states()
    async with terminal(size=(80, 24)) as screen:
        await screen.press("space", "space")
        assert "2 marked" in screen.text
        await screen.press("c")
        assert "choose one to correct it" in screen.text
        await screen.press("a", "P", "g", "m", "+", "M", "j", "enter")
        assert states() == [(False, True, "user", ""), (True, False, "agent", "projects/kiln"), before[2]]
        await screen.press(*"uuuu")
        assert states() == before
        await screen.press("u")
        assert "nothing to undo" in screen.text


async def test_correcting_a_relation_revises_the_memory_that_states_it(plain_kb):
    stored = plain_kb.store("Heron uses Vim")
    async with terminal() as screen:
        await screen.press("r", "c")
        assert screen.app.focused.value == "Heron uses Vim"
        await screen.answer(" ")
        assert "is empty" in screen.text
        await screen.answer("Heron uses Emacs")
        assert (plain_kb.read(stored.uri).content, holding(plain_kb)) == (
            "Heron uses Emacs",
            {"Heron uses Emacs"},
        )
        await screen.press("u")
        assert holding(plain_kb) == {"Heron uses Vim"}


async def test_sharing_and_the_inbox(plain_kb, tmp_path, monkeypatch):
    monkeypatch.chdir(kiln := repository(tmp_path / "kiln", "git@example.com:demo/kiln.git"))
    earlier = plain_kb.remember("Ada lives in Ghent.")
    plain_kb.remember("Ada lives in Porto.", supersedes=earlier.uri, trust="agent")
    plain_kb.store("We fire at cone six", folder="projects/example.com/demo/kiln")
    async with terminal(size=(80, 24)) as screen:
        await screen.press("S")
        assert [path.name for path in kiln.glob("docs/memory/we-*")] == ["we-fire-at-cone-six.md"]
        await screen.press("u", "I")
        assert not list(kiln.glob("docs/memory/we-*"))
        assert all(words in screen.text for words in ("Ghent", "Porto", "1 The first  2 The second  b Both"))
        await screen.press("2")
        assert (holding(plain_kb), "Nothing waits" in screen.text) == ({"Ada lives in Porto"}, True)
        await screen.press("u")
        assert ("Ada lives in Ghent" in holding(plain_kb), "1 of 1" in screen.text) == (True, True)
        (kiln / "docs/memory").mkdir(parents=True, exist_ok=True)
        (kiln / "docs/memory/aprons.md").write_text("Always wear an apron.")
        await screen.press("I")
        assert "y Approve  n Decline" in screen.text
        await screen.press("n")
        assert (plain_kb.review.unapproved(), "Declined 1 record" in screen.text) == ([], True)


async def test_a_small_terminal_cuts_off_no_key_or_date(teams):
    teams.store("it rained all day", at="2020-01-01")
    async with terminal(size=(80, 24)) as screen:
        assert all(words in screen.text for words in ("I inbox", "x delete", "s stats", "n new KB"))
        await screen.press("V", "t")
        assert all(words in screen.text for words in ("until 2026-03-02", "since 2026-03-02"))
        await screen.press("escape", "G", "V")
        assert "names no entity" in screen.text
        await screen.press("slash")
        await screen.answer("zeppelin")
        await screen.press("V")
        assert "Choose a source" in screen.text


async def test_making_choosing_and_trashing_a_knowledge_base(teams, mx):
    async with terminal() as screen:
        await screen.press("n")
        await screen.answer("no good", "Work", "", "", "")
        assert "is not a knowledge base id" in screen.text
        await screen.press("tab")
        await screen.answer("work")
        await screen.press(*["enter"] * 4)
        assert (mx.kb("work").info().name, "Wren" in screen.text) == ("Work", False)
        await screen.press("h", "k")
        assert "Wren" in screen.text
        await screen.press("j", "d", "y")
        assert (mx.list_kb_ids(), mx.list_trash(), "Wren" in screen.text) == (["default"], ["work"], True)


async def test_a_filter_alone_lists_what_meets_it(plain_kb):
    plain_kb.remember("Log every firing in Celsius", category="preference")
    plain_kb.remember("The kiln is electric", category="fact")
    async with terminal() as screen:
        await screen.press("slash")
        await screen.answer("category:preference")
        assert ("Celsius" in screen.text, "electric" in screen.text) == (True, False)


async def test_a_long_list_loads_as_it_is_scrolled(plain_kb):
    plain_kb.import_records([{"text": f"note {n}"} for n in range(130)], wait=False)
    async with terminal(size=(80, 24)) as screen:
        assert "1 of 100+" in screen.text
        await screen.press("G", "G", "j")
        assert ("130 of 130" in screen.text, "note 0" in screen.text) == (True, True)


async def test_keys_work_during_a_search_and_its_late_answer_is_dropped(teams, monkeypatch):
    explain, may_answer, answered = KnowledgeBase.explain, threading.Event(), threading.Event()

    def slow(*arguments, **options):
        may_answer.wait(60)
        result = explain(*arguments, **options)
        answered.set()
        return result

    monkeypatch.setattr(KnowledgeBase, "explain", slow)
    async with terminal() as screen:
        await screen.press("slash")
        await screen.pilot.press("W", "enter")
        while "loading" not in screen.text:
            await screen.pilot.pause()
        await screen.press("e")
        assert ("Mentions" in screen.text, answered.is_set()) == (True, False)
        may_answer.set()
        assert answered.wait(60)
        await screen.settle()
        assert "Mentions" in screen.text
        await screen.pilot.press("q")
    assert screen.app.return_code == 0


def test_an_empty_default_hides_no_other_knowledge_base(cli, monkeypatch):
    opened = []
    monkeypatch.setattr("memex.frontends.cli.serve.can_ask", lambda: True)
    monkeypatch.setattr("memex.frontends.tui.app.run", lambda settings: opened.append(settings.kb))
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    cli("demo", "--keep", "tour")
    assert "Wren" in cli("search", "Wren", "--db", "tour")
    assert [path.name for path in Path("tour/kb").glob("*.db")] == ["demo.db"]
    cli("search", "Wren", "--db", "tour", "--kb", "default")
    assert "add --kb demo" in cli("search", "Wren", "--db", "tour")
    cli("tui", "--db", "tour")
    cli("tui", "--db", "tour", "--kb", "default")
    assert opened == ["demo", "default"]


def test_it_needs_a_terminal():
    done = run("tui")
    assert (done.returncode, "needs a terminal" in done.stderr) == (1, True)
