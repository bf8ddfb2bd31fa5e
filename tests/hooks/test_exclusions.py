"""What is not to be kept stays out, whoever reads the transcript later."""

import json
import os
import re
import shutil
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

import memex
from memex.api.memex import Memex
from memex.domain import settings
from memex.frontends.cli import app
from memex.hooks import exclusions
from memex.ingest.projects import project_folder
from tests.helpers import files_holding
from tests.hooks.editor import Session, repository, stored

SECRET = "We decided on the merger with Zorblax."


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """These transcripts give microseconds, so a change of settings need not wait for a whole second."""
    monkeypatch.setattr(exclusions, "COARSEST_TIME", 1)


def say(talk, text, hooks=True):
    if hooks:
        talk.prompt(text)
        talk.answer(f"Noted: {text}")
    else:
        talk.log("user", text)
        talk.log("assistant", f"Noted: {text}")


def requests(**filters):
    return [text for text in stored(kind="message", **filters) if not text.startswith("Noted")]


def fork(talk):
    """A copy of the transcript in which the conversation and each turn have other ids."""
    copy = Session(talk.directory)
    text = talk.transcript.read_text().replace(talk.id, copy.id)
    copy.transcript.write_text(re.sub(r'"uuid": "[^"]+"', lambda _: f'"uuid": "{uuid.uuid4()}"', text))
    return copy


def worktree_of(main):
    (admin := main / ".git/worktrees/fix").mkdir(parents=True)
    (admin / "HEAD").write_text("ref: refs/heads/fix")
    (admin / "commondir").write_text("../..")
    (tree := main.with_name("fix")).mkdir()
    (tree / ".git").write_text(f"gitdir: {admin}")
    shutil.copy(main / "memex.toml", tree)
    return tree


def write_now(path, text):
    """A file's time comes from a coarser clock than a turn's."""
    path.write_text(text)
    os.utime(path, ns=(exclusions.now() * 1000,) * 2)


@pytest.fixture
def excluded(cli, kiln, data, monkeypatch):
    @contextmanager
    def during(how):
        where, _, setting = how.format(kiln=kiln).partition(" ")
        key, _, value = setting.partition("=")
        if where == "config":
            cli("config", "set", key, value)
            yield
            cli("config", "unset", key)
        elif where == "variable":
            monkeypatch.setenv(key, value)
            yield
            monkeypatch.delenv(key)
        else:
            path = {"file": kiln / "memex.toml", "above": kiln.parent / "memex.toml"}.get(where)
            write_now(path := path or data / "config.toml", setting)
            yield
            write_now(path, "")

    return during


IN_CONFIG = ["config capture=false", "config hooks=false", "config skip_projects={kiln}"]
OTHERWISE = [
    *("variable MEMEX_HOOKS=off", "variable MEMEX_CAPTURE=false", "variable MEMEX_SKIP_PROJECTS=*/kiln"),
    *("file capture=false", "file captur=false", "file capture=flase", "above capture=false"),
    *("edit capture=false", "edit captur=false"),
]


@pytest.mark.parametrize(
    ("how", "hooks"), [*((how, True) for how in IN_CONFIG + OTHERWISE), *((how, False) for how in IN_CONFIG)]
)
def test_an_excluded_turn_stays_out_for_good(session, excluded, cli, data, how, hooks):
    say(talk := session(), "Before")
    with excluded(how):
        say(talk, SECRET, hooks)
        if hooks:
            talk.fails("./zorblax", "error: Zorblax said no")
    say(talk, "After")
    assert stored() == stored(kind=["message", "diary"])
    assert requests() == ["Before", "After"]
    say(fork(talk), "In the fork")
    cli("mine", "--all")
    cli("kb", "create", "other")
    assert cli("mine", "-", "--kb", "other", "--json", stdin=talk.transcript.read_bytes())["turns"] == 4
    assert files_holding(data, "Zorblax") == []


@pytest.mark.parametrize("how", ["config capture=false", "config skip_projects={kiln}"])
def test_the_log_of_recalls_has_no_entry_for_an_excluded_turn(session, excluded, how):
    say(talk := session(), "Before")
    with excluded(how):
        say(talk, SECRET)
    say(talk, "After")
    with memex.open() as mx:
        assert [entry.prompt for entry in mx.kb().journal.recalls()] == ["After"]


def log_edit(talk, name):
    change = {"file_path": str(talk.directory / name), "content": "x"}
    talk.log("assistant", [{"type": "tool_use", "id": name, "name": "Write", "input": change}])
    talk.log(
        "user",
        [{"type": "tool_result", "tool_use_id": name, "content": "Written"}],
        toolUseResult={"filePath": change["file_path"]},
    )


def test_the_files_of_an_excluded_exchange_stay_out(session, excluded, data):
    say(talk := session(), "Before")
    with excluded("variable MEMEX_HOOKS=off"):
        talk.prompt("Draft the merger")
        log_edit(talk, "zorblax.md")
        talk.answer()
    say(talk, "After")
    assert files_holding(data, "zorblax") == []


def test_a_skipped_tool_s_files_do_not_come_from_the_transcript(session, cli, data):
    cli("config", "set", "skip_tools", "Write")
    (talk := session()).prompt("Draft the merger")
    log_edit(talk, "zorblax.md")
    talk.answer()
    assert (requests(), files_holding(data, "zorblax")) == (["Draft the merger", "Done."], [])


@pytest.mark.parametrize("erase", [["delete"], ["forget", "--redact"]])
def test_erasing_a_request_reaches_its_files_and_the_log_of_recalls(session, cli, data, erase):
    say(talk := session(), "Before")
    talk.prompt("Draft the merger with kumquat")
    log_edit(talk, "zorblax.md")
    talk.answer()
    assert files_holding(data, "zorblax.md")
    with memex.open() as mx:
        assert "kumquat" in mx.kb().journal.recalls()[0].prompt
        request = mx.kb().search("kumquat", kind="message").results[0].uri
    cli(*erase, request)
    say(talk, "After")
    cli("mine", "--all")
    assert files_holding(data, "zorblax") == files_holding(data, "kumquat") == []


def test_a_hook_injects_no_secret_of_the_users_own_records(session, kiln, cli, monkeypatch):
    monkeypatch.chdir(kiln)
    cli("remember", "We decided to use Valkey with password=kumquat7741 <private>for Zorblax</private>")
    block = session().event("SessionStart", source="startup")
    assert "use Valkey with password=[REDACTED] [REDACTED]" in block


def test_a_transcript_that_comes_over_http_leaves_out_the_same_turns(session, excluded):
    talk = session()
    with excluded("variable MEMEX_HOOKS=off"):
        say(talk, SECRET)
    say(talk, "After", hooks=False)
    with Memex(settings.load(), channel="http") as mx:
        mx.kb().journal.mine(talk.transcript.read_text())
    assert stored(kind="message") == ["After", "Noted: After"]


def test_mining_in_a_pause_takes_only_what_came_before(session, excluded, cli):
    say(talk := session(), "Before", hooks=False)
    with excluded("config capture=false"):
        say(talk, SECRET)
        say(talk, SECRET + " Again.", hooks=False)
        assert "pause" in cli("mine", "--all", "--json")["skipped"][0]
    assert requests() == ["Before"]


def test_a_prompt_with_hooks_off_stays_out_though_its_answer_was_interrupted(session, excluded, data):
    talk = session()
    with excluded("variable MEMEX_HOOKS=off"):
        talk.prompt(SECRET)
    talk.fails("./zorblax", "error: Zorblax said no")
    talk.answer("Zorblax it is")
    say(talk, "After")
    assert requests() == ["After"]
    assert files_holding(data, "Zorblax") == []


def test_a_summary_does_not_retell_a_pause(session, excluded, data):
    talk = session()
    with excluded("variable MEMEX_HOOKS=off"):
        say(talk, SECRET)
    say(talk, "After")
    line = {"type": "user", "isCompactSummary": True, "uuid": "s", "cwd": str(talk.directory)}
    with talk.transcript.open("a") as file:
        file.write(json.dumps(line | {"message": {"role": "user", "content": "So far: Zorblax"}}) + "\n")
    say(talk, "Later")
    assert requests() == ["After", "Later"]
    assert files_holding(data, "Zorblax") == []


def test_hooks_off_in_one_conversation_spare_another_and_the_same_words_later(session, excluded):
    quiet, other = session(), session()
    with excluded("variable MEMEX_HOOKS=off"):
        quiet.log("user", "Yes")
        other.log("user", "Meanwhile")
        quiet.answer("Noted")
    other.answer("Noted")
    quiet.log("user", "Yes")
    quiet.answer("Noted")
    assert requests() == ["Meanwhile", "Yes"]


def test_a_project_that_was_approved_to_capture_is_not_paused(session, kiln, cli, monkeypatch):
    cli("config", "set", "capture", "false")
    (kiln / "memex.toml").write_text("capture = true")
    (kiln / "src").mkdir()
    monkeypatch.chdir(kiln / "src")
    cli("config", "approve")
    talk = session()
    talk.log("user", "Opted in")
    talk.answer("Noted")
    assert requests() == ["Opted in"]


@pytest.mark.parametrize("hooks", [True, False])
def test_each_turn_goes_where_it_was_said_and_a_visit_scatters_nothing(session, kiln, tmp_path, cli, hooks):
    glaze, client = repository(tmp_path / "glaze", None), repository(tmp_path / "client", None)
    (client / "memex.toml").write_text("capture = false")
    (kiln / "src").mkdir()
    talk = session()
    for talk.directory, text in [
        *((kiln, "One"), (kiln / "src", "Two"), (Path.cwd(), "Three"), (glaze, "Four")),
        *((repository(client / "nested", None), SECRET), (Path.cwd(), SECRET + " Still."), (kiln, "Five")),
    ]:
        say(talk, text, hooks)
    cli("mine", "--all")
    assert requests(folder=project_folder(kiln)) == ["One", "Two", "Three", "Five"]
    assert requests(folder=project_folder(glaze)) == ["Four"]
    assert len(stored(kind="message")) == 10


def test_a_worktree_of_an_excluded_project_and_a_deleted_one_stay_out(session, kiln, cli):
    (kiln / "memex.toml").write_text("capture = false")
    (tree := worktree_of(kiln)).joinpath("memex.toml").unlink()
    say(session(), SECRET + " Earlier.", hooks=False)
    say(session(tree), SECRET)
    shutil.rmtree(kiln)
    cli("mine", "--all")
    assert stored() == []


def test_a_skipped_remote_is_skipped_under_the_project_s_older_name(session, tmp_path, monkeypatch):
    project_folder(work := repository(tmp_path / "job", None))
    (work / ".git/config").write_text('[remote "origin"]\nurl = git@example.com:client/job')
    monkeypatch.setenv("MEMEX_SKIP_PROJECTS", "example.com/client")
    say(session(work), SECRET)
    assert stored() == []


def test_a_conversation_at_home_is_not_recalled_in_a_repository(session):
    say(session(Path.home()), "We decided to use Valkey for the queue.")
    assert "Valkey" in session(Path.home()).event("SessionStart", source="startup")
    assert "Valkey" not in session().prompt("Did we decide to use Valkey for the queue?")


def test_a_misspelt_setting_is_reported(kiln, cli, monkeypatch, capsys):
    (kiln / "memex.toml").write_text("captur = false")
    (kiln / "src").mkdir()
    monkeypatch.chdir(kiln / "src")
    assert "unknown setting 'captur'; did you mean capture?" in cli("status")
    with pytest.raises(SystemExit, match="1"):
        app.run(["doctor"])
    assert re.search(r"problem +Capture .*captur'", capsys.readouterr().out)


def test_times_in_whole_seconds_fall_on_the_right_side_of_a_pause(session, excluded, cli, monkeypatch):
    monkeypatch.setattr(exclusions, "COARSEST_TIME", 1_000_000)
    say(talk := session(), "Before", hooks=False)
    with excluded("config capture=false"):
        say(talk, SECRET, hooks=False)
    say(talk, "After", hooks=False)
    cli("mine", "-", stdin=re.sub(rb"\.\d+\+00:00", b"Z", talk.transcript.read_bytes()))
    assert requests() == ["Before", "After"]


@pytest.fixture
def with_own_kb(kiln, cli, monkeypatch):
    cli("kb", "create", "client")
    (kiln / "memex.toml").write_text('kb = "client"')
    with monkeypatch.context() as inside:
        inside.chdir(kiln)
        cli("config", "approve")


def test_a_project_with_its_own_knowledge_base_stays_out_of_the_default(with_own_kb, session, kiln, cli):
    for talk in [session(), session(worktree_of(kiln))]:
        say(talk, SECRET)
        talk.directory = repository(Path.cwd() / talk.id, None)
        say(talk, "Elsewhere")
    cli("mine", "--all")
    assert requests() == ["Elsewhere", "Elsewhere"]
    assert cli("ls", "--kb", "client", "--kind", "message").count(SECRET) == 4


def test_a_lapsed_approval_does_not_send_a_project_to_the_default(
    with_own_kb, session, kiln, cli, monkeypatch
):
    (kiln / "memex.toml").write_text('kb = "client"\nlimit = 3')
    say(session(), SECRET)
    assert stored() == []
    monkeypatch.chdir(kiln)
    assert "has changed since you approved it" in cli("status", "--json")["not_capturing"]


def test_a_command_in_a_subfolder_uses_the_repository_s_settings(with_own_kb, kiln, cli, monkeypatch):
    (kiln / "src").mkdir()
    monkeypatch.chdir(kiln / "src")
    assert cli("config", "get", "kb") == "client\n"


@pytest.mark.parametrize("pattern", ["kiln", "k*", "./kiln/", "{tmp}/link"])
def test_a_project_is_skipped_however_its_directory_is_written(session, kiln, cli, monkeypatch, pattern):
    monkeypatch.chdir(kiln.parent)
    Path("link").symlink_to(kiln)
    cli("config", "set", "skip_projects", pattern.format(tmp=kiln.parent))
    say(session(), SECRET)
    assert stored() == []
