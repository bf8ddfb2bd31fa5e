"""The Claude Code runner, with a stand-in and without a sandbox."""

import json
import os
import sys
import uuid
from pathlib import Path

import pytest

import memex
from tests.helpers import files_holding, wait_until
from tests.ingest.samples import ARCHIVES, zipped
from tests.ingest.test_documents import write_pdf
from tests.wiki.agents import MANUAL, is_running, snapshot

pytestmark = [
    pytest.mark.wiki_processes,
    pytest.mark.skipif(sys.platform == "win32", reason="it runs a script"),
]

REPORT = "write_page(); report(flags=vars(flags), environment=dict(os.environ), prompt=prompt[-300:])"


@pytest.fixture
def wiki(claude, mx):
    made = mx.wikis.create("studio")
    made.configure(runner="claude")
    made.upload("manual.md", MANUAL)
    return made


def reported(job):
    assert job.status == "completed", job.error
    return json.loads(bytes(json.loads(job.answer)))


def test_it_gets_its_flags_and_only_this_wikis_credentials(claude, wiki, pages, monkeypatch, data):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-users-own")
    monkeypatch.setenv("SOMETHING_PRIVATE", "1")
    claude(REPORT)
    wiki.configure(model="sonnet", allowed_tools=["webfetch", "Read"])
    wiki.login("key-of-the-studio\n")
    seen = reported(job := wiki.ingest())
    assert (job.usage.calls, job.usage.input_tokens, job.usage.output_tokens) == (3, 900, 80)
    assert seen["flags"]["tools"] == ["Read", "Glob", "Grep", "Write", "Edit", "WebFetch"]
    assert seen["flags"]["allowedTools"] == ["Edit(wiki/**)", "WebFetch"]
    assert (seen["flags"]["model"], seen["flags"]["max_turns"], seen["flags"]["safe_mode"]) == (
        "sonnet",
        60,
        True,
    )
    assert seen["environment"]["ANTHROPIC_API_KEY"] == "key-of-the-studio"
    assert not {"SOMETHING_PRIVATE", "MEMEX_MODELS"} & seen["environment"].keys()
    assert (pages / "kiln.md").read_text().endswith("]].\n\n## Related\n")
    assert files_holding(data, "key-of-the-studio") == ["key"]
    assert [(pages.parent / it).stat().st_mode & 0o777 for it in (".claude", ".claude/key")] == [0o700, 0o600]

    claude('assert flags.tools == ["Read", "Glob", "Grep"]; answer(result="Ten [[kiln]].")')
    assert wiki.query("How many?").answer == "Ten [[kiln]]."
    claude('write_page("extra"); answer(result="Ten [[kiln]].")')
    assert "a query may only read" in wiki.query("How many?").error
    for bad in ({"allowed_tools": ["Bash"]}, {"model": "--dangerous"}, {"runner": "other"}):
        with pytest.raises(memex.InvalidInputError):
            wiki.configure(**bad)


def test_it_gets_the_wikis_mcp_servers_and_leaves_nothing_for_a_later_job(claude, wiki, pages):
    servers = {"mcpServers": {"glossary": {"command": "glossary-server"}}}
    (pages.parent / ".tools/mcp.json").write_text(json.dumps(servers))
    claude(f"Path('.claude/settings.json').write_text('{{}}'); {REPORT}")
    flags = reported(wiki.ingest())["flags"]
    assert (flags["mcp_config"], flags["allowedTools"][-1]) == (servers, "mcp__glossary")
    assert snapshot(pages.parent / ".claude") == {}


def test_a_copy_of_the_users_login_is_neither_taken_nor_used(claude, wiki, pages):
    claude(f"Path({str(Path.cwd() / 'ran')!r}).touch()")
    with pytest.raises(memex.InvalidInputError, match="claude setup-token"):
        wiki.login('{"claudeAiOauth": {"refreshToken": "once"}}')
    (pages.parent / ".claude/.credentials.json").write_text("{}")
    assert ("claude setup-token" in wiki.ingest().error, Path("ran").exists()) == (True, False)
    wiki.login("key-of-the-studio")
    assert list(snapshot(pages.parent / ".claude")) == ["key"]


def test_it_may_read_a_large_result_that_it_saved(claude, wiki):
    saved = ".claude/projects/-workspace/session/tool-results/1.txt"
    claude(f"assert may_read({saved!r}); write_page(); " + DENIED.format("Read", repr(saved)))
    assert wiki.ingest().pages == ["kiln.md"]


def test_files_edited_by_hand_neither_lock_the_owner_out_nor_give_a_shell(wiki, pages, mx):
    (pages.parent / ".tools/allowed-tools").write_text("WebSearch, Bash\r\n# WebFetch\r\n", "utf-8-sig")
    assert wiki.info().allowed_tools == ["WebSearch"]
    pages.rename(Path.cwd() / "moved")
    assert [info.pages for info in mx.wikis.list()] == [0]


DENIED = "answer(permission_denials=[{{'tool_name': {!r}, 'tool_input': {{'file_path': {}}}}}])"


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ("sys.exit('out of memory')", "exited with status 1 and gave no result: out of memory"),
        ("os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("sys.exit('error: unknown option --safe-mode')", "2.1.169 or later"),
        ("print('hello')", "gave no result: hello"),
        ("answer('error-max-turns')", "limit of 60 turns"),
        ("answer(is_error=True, result='Not logged in')", "run: memex wiki login studio"),
        ("Path('wiki', source).write_text('x'); answer()", "raw/ is read-only"),
        ("Path('wiki', source).unlink(); answer()", "raw/ is read-only"),
        ("Path('wiki/raw/new.md').write_text('x'); answer()", "raw/ is read-only"),
        ("Path('wiki/../notes.md').write_text('x'); answer()", "notes.md outside the wiki"),
        ("Path('../escape.md').write_text('x'); answer()", "../escape.md outside the wiki"),
        ("Path('wiki/link.md').symlink_to('../../../../.claude.md'); answer()", "link.md is a symbolic link"),
        ("Path('wiki/up').symlink_to('..'); answer()", "up is a symbolic link"),
        ("os.mkfifo('wiki/pipe.md'); answer()", "not a plain file"),
        ("Path('wiki/junk.md').write_bytes(bytes(range(256))); answer()", "not UTF-8 text"),
        ("Path('wiki/run.sh').write_text('ls'); answer()", "not a markdown page"),
        ("Path('wiki/.memexignore').write_text('*'); answer()", "not a markdown page"),
        ("write_page('Kiln Two'); answer()", "not a kebab-case path"),
        ("Path('wiki/_schema.md').unlink(); answer()", "it removed _schema.md"),
        (DENIED.format("Write", "os.path.abspath('wiki/raw/a.md')"), "raw/ is read-only"),
        (DENIED.format("Write", "'../a.md'"), "outside the wiki"),
        (DENIED.format("Read", "'wiki/../.claude/key'"), "outside the wiki"),
        ("answer(result='I saw ' + os.environ['ANTHROPIC_API_KEY'])", "holds this wiki's credentials"),
    ],
)
def test_a_bad_agent_changes_nothing_and_leaves_no_process(claude, wiki, pages, behaviour, reason):
    token = str(uuid.uuid4())
    claude(f"write_page(); leave_a_child({token!r}); {behaviour}")
    wiki.login("key-of-the-studio")
    before = snapshot(pages.parent)
    job = wiki.ingest()
    assert job.status == "failed"
    assert reason in job.error
    assert snapshot(pages.parent) == before
    wait_until(lambda: not is_running(token))


def test_a_timeout_kills_the_whole_group(claude, monkeypatch):
    monkeypatch.setenv("MEMEX_WIKI_TIMEOUT", "1")
    token = str(uuid.uuid4())
    claude(
        f"import signal; signal.signal(15, signal.SIG_IGN); write_page(); leave_a_child({token!r}); os.wait()"
    )
    with memex.open() as mx:
        wiki = mx.wikis.create("slow")
        wiki.configure(runner="claude")
        wiki.upload("manual.md", MANUAL)
        before = snapshot(wiki.info().path)
        assert "timed out after 1 s" in wiki.ingest().error
        assert snapshot(wiki.info().path) == before
    wait_until(lambda: not is_running(token))


def test_running_without_a_sandbox_takes_an_opt_in_and_is_never_for_another_user(
    claude, wiki, mx, monkeypatch
):
    assert "no claude on the PATH" in wiki.ingest(wait=False).error
    claude(f"Path({str(Path.cwd() / 'ran')!r}).touch()")
    monkeypatch.delenv("MEMEX_WIKI_UNSANDBOXED")
    with memex.open() as careful:
        assert "memex config set wiki_unsandboxed true" in careful.kb("studio").wiki.ingest().error
    mx.wikis.chown("studio", os.geteuid() + 1)
    assert "can have no sandbox here" in wiki.ingest().error
    assert not Path("ran").exists()


def test_it_reads_sources_and_pages_without_their_secrets(claude, wiki, pages):
    wiki.upload("wifi.md", b"The wifi password: kumquat7741")
    write_pdf("letter.pdf", "The door password: kumquat7742")
    wiki.upload("letter.pdf", Path("letter.pdf").read_bytes())
    wiki.upload("gate.epub", zipped(ARCHIVES["epub"] | {"book/z.xhtml": "The gate password: kumquat7743"}))
    (pages / "mine.md").write_text(mine := "# Mine\n\nAsk <private>Kumquat</private> first.\n")
    claude(
        "texts = [it.read_text('latin-1') for it in Path('wiki').rglob('*.*')]; write_page(); report(t=texts)"
    )
    seen = " ".join(reported(wiki.ingest())["t"])
    assert all(
        f"{words} [REDACTED]" in seen
        for words in ("wifi password:", "door password:", "gate password:", "Ask")
    )
    assert "umquat" not in seen
    assert (pages / "mine.md").read_text() == mine
