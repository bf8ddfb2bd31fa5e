"""What can be wrong with a URL or a server. Each gives one line with the cure, and never the password."""

import json
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import memex
from memex.storage import schema
from memex.storage.postgres import client
from tests.helpers import on_postgres, run, run_json, start_python
from tests.postgres import inspecting

pytestmark = [pytest.mark.postgres, pytest.mark.usefixtures("no_model")]


def refusal(*arguments):
    done = run(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    assert "sesame" not in done.stderr
    return done.stderr


def as_user(url, login):
    parts = urlsplit(url)
    return parts._replace(netloc=f"{login}@{parts.netloc.rpartition('@')[2]}").geturl()


@pytest.fixture
def ada(server_url):
    """The URL of a role that owns its database and nothing more."""
    name = urlsplit(url := on_postgres()).path[1:]
    with inspecting.connect(server_url) as admin:
        admin.execute(
            f"CREATE ROLE {name} LOGIN PASSWORD 'open@sesame'; ALTER DATABASE {name} OWNER TO {name}"
        )
    yield as_user(url, f"{name}:open%40sesame")
    with inspecting.connect(url) as admin:
        admin.execute(f"REASSIGN OWNED BY {name} TO CURRENT_USER; DROP OWNED BY {name}; DROP ROLE {name}")


def test_wrong_urls(dead_url, server_url):
    nowhere = dead_url.removeprefix("http://")
    for url, cure in {
        f"postgresql://ada:sesame@{nowhere}/team": "that PostgreSQL is running",
        f"postgresql://ada@{nowhere}/team?password=sesame": "that PostgreSQL is running",
        f"postgresql://ada:sesame@{nowhere}/team?colour=red": "unknown parameter",
        f"postgresql://ada:sesame%zz@{nowhere}/team": "stray %",
        f"postgresql://ada:sesame@{nowhere}/team?sslmode=maybe": "correct the URL",
        as_user(on_postgres(), "ada:sesame"): "correct the user and password",
        urlsplit(server_url)._replace(path="/absent").geturl(): "createdb",
    }.items():
        assert cure in refusal("status", "--db", url)
    assert "cannot connect" in refusal("serve", "--port", "0", "--db", f"postgresql://a:sesame@{nowhere}/t")


def test_a_traceback_holds_no_password(dead_url, monkeypatch):
    monkeypatch.setenv("MEMEX_LOG", "debug")
    for password in ("sesame", "sesame%zz"):
        done = run("status", "--db", dead_url.replace("http://", f"postgresql://ada:{password}@"))
        assert ("Traceback" in done.stderr, "sesame" in done.stderr) == (True, False)


def test_a_role_needs_only_its_own_database_and_the_extension(ada, tmp_path):
    with inspecting.connect(on_postgres()) as admin:
        admin.execute("DROP EXTENSION vector")
    assert "as a superuser, run there: CREATE EXTENSION vector" in refusal("status", "--db", ada)
    with inspecting.connect(on_postgres()) as admin:
        admin.execute("CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions")
        admin.execute("GRANT USAGE ON SCHEMA extensions TO PUBLIC")
    with memex.open(ada) as mx:
        mx.kb().delete(mx.kb().store("The cache lives in Redis").uri)
        assert {check.state for check in mx.kb().doctor()} == {"ok"}


def test_a_database_in_another_encoding_is_refused(server_url):
    options = "TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C' LOCALE_PROVIDER libc"
    with inspecting.new_database(server_url, options) as url:
        assert "createdb -E UTF8" in refusal("status", "--db", url)


def test_the_password_is_neither_shown_nor_given_to_an_editor(ada, data, monkeypatch):
    assert "memex config set db URL" in refusal("init", "--editor", "claude-code", "--db", ada)
    monkeypatch.delenv("MEMEX_DB")
    said = [run_json("config", "set", "db", ada), run_json("config"), run("config", "get", "db").stdout]
    said += [run("init", "--editor", "claude-code"), run("store", "Kept"), run("doctor"), run_json("backup")]
    assert (ada.replace(":open%40sesame", "") in said[2], "sesame" in str(said)) == (True, False)
    holding = [path for path in Path.home().rglob("*") if path.is_file() and b"sesame" in path.read_bytes()]
    assert holding == [data / "config.toml"]
    assert sys.platform == "win32" or holding[0].stat().st_mode & 0o777 == 0o600
    assert "memex" in json.loads((Path.home() / ".claude.json").read_text())["mcpServers"]


def test_a_hook_that_only_captures_loads_no_driver(monkeypatch):
    monkeypatch.setenv("MEMEX_ON_POST", "capture")
    code = (
        "import sys; from memex.frontends.hooks.main import Run\n"
        "Run(['post'], lambda: 'error: no rule for glaze').work()\n"
        "print('psycopg' in sys.modules)"
    )
    assert start_python(code).communicate() == ("False\n", "")
    assert run_json("status")["sources"] == 1


def test_processes_that_meet_an_older_format_migrate_it_once(plain_kb):
    plain_kb.store("The cache lives in Redis")
    code = """
import memex
from memex.storage import schema
schema.KNOWLEDGE_BASE += ("next",)
schema.text_of = lambda _: "ALTER TABLE audit ADD x TEXT; UPDATE sources SET observations = observations + 1"
print(memex.open().kb().ls()[0].observations)
"""
    assert [each.communicate() for each in [start_python(code) for _ in range(3)]] == [("2\n", "")] * 3
    for call in (plain_kb.store, plain_kb.search):
        with pytest.raises(memex.StorageError, match="a newer Memex has upgraded"):
            call("Too late")
    assert "pip install --upgrade" in refusal("status")


def test_a_later_index_ends_with_the_key_of_its_earlier_table():
    later = client.translate_ddl("CREATE INDEX by_kind ON jobs (kind);", [schema.text_of("kb_1.sql")])
    assert later == "CREATE INDEX by_kind ON jobs (kind, id);"


def test_a_failed_migration_changes_nothing(plain_kb, monkeypatch):
    plain_kb.store("The cache lives in Redis")
    with monkeypatch.context() as patched, memex.open() as mx:
        patched.setattr(schema, "KNOWLEDGE_BASE", (*schema.KNOWLEDGE_BASE, "next"))
        patched.setattr(schema, "text_of", lambda _: "DELETE FROM audit; DROP TABLE absent")
        with pytest.raises(memex.StorageError, match="rolled back"):
            mx.kb()
    assert plain_kb.history(plain_kb.ls()[0].uri).events
