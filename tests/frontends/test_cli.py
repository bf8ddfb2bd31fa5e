import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from memex.api.knowledge_base import KnowledgeBase
from memex.frontends.cli import app, demo
from tests.helpers import MEMEX, run, run_json, write_records
from tests.hooks.editor import repository


def test_a_memory_from_store_to_delete(cli):
    uri = cli(
        "store",
        "The cache lives in Redis",
        "--folder",
        "work/api",
        "--tag",
        "ops",
        "--source",
        "chat",
        "--json",
    )["uri"]
    assert cli("store", "The cache lives in Redis", "--folder", "work/api") == f"Already exists: {uri}\n"
    [hit] = cli("--json", "search", "where", "is", "the", "cache", "--tag", "ops")["results"]
    assert {"id", "kb_id", "type", "content", "score", "uri", "source_uri", "title", "at", "trust"} < set(hit)
    assert (hit["uri"], hit["metadata"], hit["at"][-1]) == (uri, {"source": "chat"}, "Z")
    assert "revision 2" in cli("update", uri, "The cache lives in Valkey")
    assert cli("read", uri) == "The cache lives in Valkey\n"
    assert re.search(r"Redis.*Valkey.*store +cli +user", cli("read", uri, "--history"), re.DOTALL)
    assert uri in cli("ls", "work")
    assert cli("ls", "--tree") == "/  (1)\n  work/  (1)\n    api/  (1)\n"
    assert re.search(r"keyword +\+0\.\d+ +rank 1.*It is hit 1", cli("explain", "cache", uri), re.DOTALL)
    cli("forget", uri, "--reason", "moved on")
    assert "moved on" in cli("read", uri)
    assert cli("search", "cache").startswith("No results")
    cli("delete", uri)
    assert "nothing is at" in cli("read", uri, code=1)


def test_facts_and_trust(cli):
    old = cli("remember", "Dana is on payments", "--about", "Dana", "--valid-from", "2026-01-01", "--json")[
        "uri"
    ]
    assert f"supersedes {old}" in cli(
        "remember", "Dana is on search", "--valid-from", "2026-03-01", "--supersedes", old
    )
    assert "payments" not in cli("facts")
    assert "payments" in cli("facts", "--at", "2026-02-01")
    assert "payments" in cli("search", "Dana", "--at", "2026-02-01")
    assert len(cli("facts", "--history", "--json")["facts"]) == 2
    Path("doc.md").write_text("# Found online")
    uri = cli("ingest", "doc.md", "--trust", "agent", "--json")["uri"]
    assert uri in cli("trust", "ls")
    assert "curated" in cli("trust", "promote", uri, "--to", "curated")
    assert cli("trust", "demote", uri, "--to", "user", "--json")["trust"] == "user"


def test_common_flags_go_anywhere(cli):
    cli("--db", "elsewhere", "kb", "create", "work", "--desc", "The day job")
    cli("--kb", "work", "store", "--db", "elsewhere", "Kept apart")
    assert "The day job" in cli("kb", "--db", "elsewhere", "list")
    assert cli("stats", "--db", "elsewhere", "--kb", "work", "--json")["total_episodes"] == 1
    assert "memex kb create work" in cli("status", "--kb", "work", code=1)


def test_operating(cli):
    cli("store", "Waiting", "--async")
    job, *_ = cli("jobs", "--status", "queued", "--json")["jobs"]
    assert "queued" in cli("jobs", "show", job["id"])
    assert "disable_semantic" in cli("jobs", "run", code=1)
    assert re.search(r"Pending vectors +1", cli("status"))
    assert "1 episode" in cli("stats")
    assert re.search(r"\* +granite-small-r2", cli("model", "ls"))
    cli("config", "set", "limit", "3")
    assert cli("config", "get", "limit") == "3\n"
    assert re.search(r"limit +3 +\S+config\.toml", cli("config"))
    assert [cli("config", "unset", "LIMIT").split()[0] for _ in range(2)] == ["Removed", "LIMIT"]
    assert cli("version") == cli("--version")


def test_a_path_names_the_file_that_was_ingested_from_it(cli, monkeypatch):
    for folder in ("a", "b"):
        Path(folder).mkdir()
        Path(folder, "my list.csv").write_text(f"kiln,{folder}")
        cli("ingest", Path(folder, "my list.csv"))
    assert "'my list.csv' is no address" in cli("read", "my list.csv", code=1)
    monkeypatch.chdir("a")
    Path("my list.csv").unlink()
    assert cli("read", "my list.csv") == "kiln,a\n"
    cli("delete", "my list.csv")
    assert cli("read", "../b/my list.csv") == "kiln,b\n"
    cli("ingest", "../b/my list.csv", "--uri", "../b/my list.csv", "--title", "Named")
    assert cli("read", "../b/my list.csv", "--json")["title"] == "Named"


def test_every_command_argument_and_flag_has_help(cli):
    def check(command):
        assert command.help
        assert [each.name for each in command.params if not each.help] == []
        for inner in getattr(command, "commands", {}).values():
            check(inner)

    check(app.build_app())
    assert re.search(r"Write:\n  store +Keep a memory.\n.*Operate:.*--json +Print", cli("--help"), re.DOTALL)
    assert re.search(r"Usage: memex kb delete ID .*  -y, --yes +Do not", cli("kb", "delete", "-h"), re.DOTALL)


def test_usage_errors_exit_2(cli):
    assert "--top-k" in cli("search", "x", "--top-k", "many", code=2)
    assert "in quotes" in cli("store", "No", "deploys", code=2)
    assert "in quotes" not in cli("init", "cursor", code=2)
    assert "No such option" in cli("search", "--force", code=2)


def test_a_guess_is_answered_with_the_right_word(cli):
    assert "Did you mean 'store'?" in cli("add", "Kelp grows", code=2)
    assert "Did you mean 'create'?" in cli("kb", "add", "work", code=2)
    assert "Did you mean 'search'?" in cli("serach", "kelp", code=2)
    assert "Run: memex kb create --help" in cli("help", "kb", "create", code=2)
    assert cli("config", "set", "capure", "false", code=1).endswith("did you mean capture?\n")


def test_a_file_given_to_the_wrong_command_is_pointed_to_the_right_one(cli):
    Path("my notes.md").write_text("# Kelp")
    assert "memex ingest" in cli("import", ".", code=1)
    assert "ingest it" in cli("import", "my notes.md", code=1)
    assert "kb/NAME.db" in cli("import", cli("backup", "copy.db", "--json")["path"], code=1)
    assert "memex ingest 'my notes.md'" in run("store", "my notes.md").stderr


def test_ingest_takes_what_a_shell_pattern_gives(cli, plain_kb):
    Path("more").mkdir()
    for name, text in {"a.md": "Kelp", "b.md": "Terns", "empty.md": "", "more/c.md": "Tides"}.items():
        Path(name).write_text(text)
    for arguments, cause in (
        (["gone.md"], "gone.md does not exist"),
        (["-"], "give - alone"),
        (["b.md", "--title", "One"], "one document"),
        (["b.md", "--kind", "poem"], "unknown kind"),
    ):
        assert cause in cli("ingest", "a.md", *arguments, code=1)
    assert plain_kb.status().sources == 0
    cli("ingest", "a.md", "b.md")
    Path("b.md").write_text("Terns dive")
    report = cli("ingest", "a.md", "b.md", "empty.md", "more", "--json")
    assert (report["added"], report["revised"], report["unchanged"]) == (1, 1, 1)
    assert (report["skipped"], plain_kb.status().sources) == (["empty.md is empty"], 3)


def test_text_may_begin_with_a_dash(cli):
    for text in ("- buy kelp", "--force loses kelp", "---\ntitle: kelp\n---"):
        uri = cli("store", "--tag", "- odd", text, "--source=a chat", "--json")["uri"]
        reading = cli("read", uri, "--json")
        assert (reading["content"], reading["provenance"]["tags"]) == (text, ["- odd"])
    assert "loses kelp" in cli("search", "--", "--force")


def test_ls_and_list_are_the_same(cli):
    assert (cli("kb", "ls"), cli("token", "list")) == (cli("kb", "list"), cli("token", "ls"))


def test_an_export_goes_through_a_pipe(cli):
    cli("store", "Kelp grows ✓")
    cli("kb", "create", "copy")
    cli("import", "-", "--kb", "copy", stdin=cli("export", "-").encode())
    assert ("Kelp grows ✓" in cli("ls", "--kb", "copy"), list(Path().iterdir())) == (True, [])


def test_a_shell_is_offered_values(cli, monkeypatch):
    cli("kb", "create", "work", "--db", "there")
    monkeypatch.setenv("_MEMEX_COMPLETE", "complete_bash")
    for typed, offered in {
        "mcp --tools g": "graph",
        "--db there ls --kb w": "work",
        "kb cr": "create",
    }.items():
        monkeypatch.setenv("COMP_WORDS", f"memex {typed}")
        monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
        assert cli().split() == [offered]


@pytest.mark.parametrize(
    ("shell", "typed", "answer"),
    [
        ("zsh", "kb cr", r"""_arguments '\*: :\(\("create":"\w.*"\)\)'"""),
        ("zsh", "ingest no", "_files"),
        ("fish", "kb cr", r"create\t\w.*"),
        ("fish", "ing", r"ingest\tAdd documents: .*"),
        ("powershell", "search --mode sem", "semantic::: "),
    ],
)
def test_installed_scripts_get_the_answers_that_they_read(cli, monkeypatch, shell, typed, answer):
    monkeypatch.setenv("_MEMEX_COMPLETE", f"complete_{shell}")
    monkeypatch.setenv("_TYPER_COMPLETE_ARGS", f"memex {typed}")
    monkeypatch.setenv("_TYPER_COMPLETE_WORD_TO_COMPLETE", typed.split()[-1])
    assert re.fullmatch(f"{answer}\n", cli())


def test_an_interrupt_exits_with_130(cli, monkeypatch):
    monkeypatch.setattr(KnowledgeBase, "status", lambda _: signal.default_int_handler(signal.SIGINT, None))
    assert cli("status", code=130) == ""


def test_a_usage_error_repeats_no_terminal_command(cli):
    for word in ("\x1b]0;owned\x07", "--\x1b]0;owned\x07"):
        assert not set(cli("status", word, code=2)) & set("\x1b\x07")


def test_an_unexpected_error_is_one_line_unless_debugging(cli, monkeypatch):
    monkeypatch.setattr(KnowledgeBase, "status", lambda _: 1 / 0)
    assert "MEMEX_LOG=debug" in cli("status", code=1)
    monkeypatch.setenv("MEMEX_LOG", "debug")
    with pytest.raises(ZeroDivisionError):
        app.run(["status"])


def test_stored_text_is_neither_markup_nor_terminal_commands(cli):
    cli("store", "[bold]kelp[/bold] \x1b]0;owned\x07 \x9b2J")
    for output in (cli("search", "kelp"), cli("ls")):
        assert "[bold]kelp[/bold]" in output
        assert not set(output) & set("\x1b\x07\x9b")


@pytest.mark.parametrize(
    ("stdin", "cause"),
    [(b"", "empty"), (b"\0\1\2", "binary"), (b"caf\x81", "UTF-8"), (b"x" * (2**20 + 1), "1 MiB")],
    ids=["empty", "binary", "encoding", "size"],
)
def test_bad_input_gets_one_line_and_changes_nothing(cli, plain_kb, stdin, cause):
    assert cause in cli("store", "-", stdin=stdin, code=1)
    assert plain_kb.stats().total_revisions == 0


def test_deleting_a_knowledge_base_asks_first(cli, mx):
    mx.create_kb("work")
    assert "Erase" not in cli("kb", "delete", "hobby", code=1)
    for answer in (b"", b"n\n"):
        assert "nothing was deleted" in cli("kb", "delete", "work", stdin=answer, code=1)
    cli("kb", "delete", "work", stdin=b"y\n")
    assert mx.list_kbs() == []


@pytest.mark.long
def test_any_script_round_trips_under_cp1252(no_model, monkeypatch):
    for name, value in {
        "PYTHONIOENCODING": "cp1252",
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
    }.items():
        monkeypatch.setenv(name, value)
    text = "Привет ✓ 東京"
    by_argument = run_json("store", text, "--folder", "Москва")["uri"]
    assert run_json("store", "-", "--folder", "Москва", stdin=text.encode())["uri"] == by_argument
    assert run("read", by_argument).stdout == text + "\n"
    assert [(hit["content"], hit["folder"]) for hit in run_json("search", "東京")["results"]] == [
        (text, "Москва")
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_import_draws_progress_on_a_terminal_only(kb, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    file = write_records(tmp_path / "r.jsonl", ({"text": f"Crate {n}"} for n in range(40)))
    screen, terminal = os.openpty()
    with subprocess.Popen([*MEMEX, "import", file], stdout=terminal, stderr=terminal):
        drawn = b""
        while b"40 added" not in drawn:
            drawn += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert re.search(rb"Storing.*100%.*Embedding.*100%", drawn, re.DOTALL)
    assert run("import", "-", stdin=file.read_bytes()).stderr == ""


def test_the_demo_shows_what_it_claims_and_leaves_nothing_behind(data, tmp_path, monkeypatch):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "Soup.md").write_text("A good recipe for lentil soup")
    monkeypatch.setenv("MEMEX_VAULTS", str(tmp_path / "notes"))
    monkeypatch.setenv("MEMEX_CAPTURE", "false")
    monkeypatch.chdir(mine := repository(tmp_path / "mine"))
    (mine / "docs/memory").mkdir(parents=True)
    (mine / "docs/memory/soup.md").write_text("A good recipe for lentil soup")
    shown = run_json("demo")
    brief, reminder, silence = (reply["context"] for reply in shown["given"])
    assert ("] From now on, always add a regression test" in brief, "local time" in brief) == (True, False)
    assert (shown["conversation"][0]["answer"] in reminder, silence) == (True, "")
    answers = [[hit["content"] for hit in stop["result"]["results"]] for stop in shown["searches"]]
    expected = ["Fridays", "search team", "payments team"]
    assert [words in answer[0] for words, answer in zip(expected, answers[:-1], strict=True)] == [True] * 3
    assert (answers[-1], data.exists(), (mine / ".git/memex-id").exists()) == ([], False, False)


@pytest.mark.long
def test_the_demo_runs_again_on_the_folder_that_it_kept(no_model):
    for _ in range(2):
        given = run_json("demo", "--keep", "tour")["given"]
        assert [bool(reply["context"]) for reply in given] == [True, True, False]
    assert len(run_json("ls", "--category", "answer", "--db", "tour")["sources"]) == 2


@pytest.mark.long
def test_the_demos_inbox_has_only_its_real_conflict(kb, mx):
    assert [question.kind for question in demo.load(mx).review.inbox()] == ["conflict"]


def test_without_a_model_the_demo_says_why_once_and_claims_no_meaning(offline):
    done = run("demo")
    assert (done.returncode, done.stderr.count("\n"), "cannot download" in done.stderr) == (0, 1, True)
    assert ("by meaning" in done.stdout, done.stdout.count("No results")) == (False, 1)
    assert (done.stdout.count("<memex-memory>"), done.stdout.count("(adds nothing)")) == (2, 1)


def test_what_agents_wrote_is_not_buried_under_turns(cli, plain_kb):
    plain_kb.chat.add("Why is the kiln so slow?")
    assert "No records" in cli("trust", "ls")


def test_a_backup_to_a_folder_that_is_missing_makes_no_file_of_its_name(cli):
    assert "there is no folder" in cli("backup", "usb/", code=1)
    assert not Path("usb").exists()


@pytest.mark.skipif(os.name == "nt", reason="the daemon needs a Unix socket")
def test_the_daemons_socket_may_be_given_from_the_home_folder(cli, monkeypatch):
    monkeypatch.setenv("MEMEX_SOCKET", "~/none.sock")
    assert f"no daemon answers at {Path.home()}/none.sock" in cli("wiki", "list", code=1)


def test_the_graph_commands(cli):
    for text in (
        "Alice works on Project Atlas",
        "Project Atlas uses Kafka",
        "Jonathan uses Vim",
        "Jonatan uses Vim",
    ):
        cli("store", text)
    assert [node["name"] for node in json.loads(cli("graph", "Alice"))["nodes"]] == [
        "Alice",
        "Project Atlas",
        "Kafka",
    ]
    assert "- uses Kafka [weight: 0.50" in cli("graph", "Alice", "--format", "text")
    assert "uses Kafka" in cli("search", "Alice", "--hops", "2", "--graph-scorer", "pagerank")
    assert "Alice works on Project Atlas" in cli("explore", "atlas")
    assert re.search("person +Alice", cli("entities", "--type", "person"))
    assert "Jonatan" in cli("entities", "review")
    cli("entities", "apart", "Jonathan", "Jonatan")
    cli("entities", "alias", "Alice", "Ali")
    assert cli("entities", "merge", "Jonathan", "Ali", "--json")["aliases"] == ["Ali", "Jonathan"]
    cli("entities", "unmerge", "Jonathan")
    assert "Project Atlas & " in cli("entities", "communities")
    cli("feedback", "Wrong queue", "--correction", "Project Atlas uses Pulsar", "--topic", "stack")
    assert ("stack" in cli("feedback"), "Pulsar" in cli("feedback", "--search", "queue")) == (True, True)
    [ended] = [fact for fact in cli("facts", "--history", "--json")["facts"] if fact["valid_to"]]
    cli("facts", "restore", ended["uri"])
    assert "uses Kafka" in cli("facts")


def test_the_graph_page_is_one_file_in_which_names_are_data(cli, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    cli("store", "Atlas uses `</script><b>$style`")
    cli("graph", "export-html", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert (page.count("</script>"), "<b>" in page, re.findall(r"src=|href=|https?:", page)) == (2, False, [])
    assert Path(cli("graph", "view", "Atlas", "--json")["path"]).as_uri() == opened[0]


def test_the_graph_page_is_private_and_replaces_only_an_earlier_one(cli):
    cli("store", "Atlas uses Redis")
    Path("thesis.html").write_text("precious")
    assert "name another file" in cli("graph", "export-html", "thesis.html", code=1)
    assert Path("thesis.html").read_text() == "precious"
    cli("graph", "export-html", "page.html")
    cli("store", "Atlas uses Kafka")
    cli("graph", "export-html", "page.html")
    assert ("Kafka" in Path("page.html").read_text("utf-8"), Path("page.html").stat().st_mode & 0o77) == (
        True,
        0,
    )
