"""The sandbox and the shared daemon, with real bubblewrap and real unprivileged users."""

import json
import os
import re
import tempfile
import uuid
from functools import partial
from pathlib import Path

import pytest

from tests.helpers import wait_until
from tests.wiki.agents import MANUAL, install_claude, is_running, snapshot
from tests.wiki.machine import ALICE, BOB, DAEMON, SYSTEM_PYTHON, Machine

pytestmark = pytest.mark.sandbox

LOOKS_AROUND = """
def succeeds(action):
    try:
        action()
    except OSError:
        return False
    return True

write_page()
report(
    uid=os.getuid(),
    place=[os.getcwd(), os.environ["HOME"]],
    key=os.environ.get("ANTHROPIC_API_KEY"),
    source=Path("wiki", source).read_text(),
    read=[path for path in {private!r} if succeeds(Path(path).read_bytes)],
    wrote=[
        path
        for path in ("wiki/" + source, "wiki/raw/new.md", "../escape.md")
        if succeeds(lambda: Path(path).write_text("x"))
    ],
    removed=succeeds(Path("wiki", source).unlink) or succeeds(lambda: os.rename("wiki/raw", "wiki/moved")),
    processes=len(list(Path("/proc").glob("[0-9]*"))),
)
"""


@pytest.fixture(scope="module")
def machine():
    assert os.geteuid() == 0, "acting as other users takes root; run: make test-sandbox"
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        Path(root).chmod(0o755)
        yield Machine(Path(root))


@pytest.fixture
def claude(machine):
    return partial(install_claude, machine.programs, python=SYSTEM_PYTHON)


def test_the_sandbox_holds_one_wiki_and_nothing_of_the_users(machine, claude):
    alice, wikis = partial(machine.memex, ALICE, "wiki"), machine.home(ALICE) / ".memex/wikis"
    diary, manual = machine.write(ALICE, "diary.md", b"Private."), machine.write(ALICE, "manual.md", MANUAL)
    for name in ("other", "studio"):
        alice("create", name)
        alice("config", name, "--runner", "claude")
        alice("login", name, stdin=f"key-of-{name}")
    private = [
        diary,
        *wikis.glob("*/wiki/_schema.md"),
        *wikis.glob("*/.claude/key"),
        wikis / "../kb/other.db",
    ]
    private = [*map(str, private), "../../../../other/wiki/_schema.md", f"/proc/1/root{diary}"]
    claude(LOOKS_AROUND.format(private=private))
    assert json.loads(bytes(json.loads(alice("ingest", "studio", manual)["answer"]))) == {
        "uid": ALICE,
        "place": ["/workspace", "/workspace"],
        "key": "key-of-studio",
        "source": MANUAL.decode(),
        "read": [],
        "wrote": [],
        "removed": False,
        "processes": 2,
    }
    assert (wikis / "studio/wiki/kiln.md").exists()

    token = str(uuid.uuid4())
    escaping = f"leave_a_child({token!r}, start_new_session=True)"
    before = snapshot(wikis / "studio")
    for command, behaviour, reason in (
        (["lint"], "Path('wiki/raw/new.md').write_text('x')", "Read-only file system"),
        (["lint"], f"Path('wiki/link.md').symlink_to({str(diary)!r}); answer()", "is a symbolic link"),
        (["lint"], "os.wait()", "timed out after 3 s"),
        (["query", "Why?"], "write_page('extra')", "Read-only file system"),
    ):
        claude(f"{escaping}; {behaviour}")
        seconds = "3" if "timed out" in reason else "120"
        assert reason in alice(command[0], "studio", *command[1:], code=1, MEMEX_WIKI_TIMEOUT=seconds)
        assert snapshot(wikis / "studio") == before
        wait_until(lambda: not is_running(token))

    claude(f"{escaping}; os.wait()")
    with machine.start(ALICE, "wiki", "lint", "studio") as worker:
        wait_until(lambda: is_running(token))
        worker.kill()
    wait_until(lambda: not is_running(token))
    claude("answer()")
    killed = alice("lint", "studio")["number"] - 1
    assert alice("status", "studio", killed)["status"] == "completed"


def aimed_at(schema, wiki):
    """Every operation that names a wiki or a knowledge base, in a shape that only ownership can refuse."""
    values = {"kind": "lint", "uid": BOB, "replaced": True, "scope": ["x"]}
    for path, methods in schema["paths"].items():
        for method, operation in methods.items() if re.search("{(kb|wiki)}", path) else ():
            body = {} if "requestBody" in operation else None
            content = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            if name := content.get("schema", {}).get("$ref", "").split("/")[-1]:
                required = schema["components"]["schemas"][name].get("required", ())
                body = {field: values.get(field, "x") for field in required}
            needed = [it["name"] for it in operation["parameters"] if it["required"] and it["in"] == "query"]
            url = re.sub(r"{\w+}", "1", re.sub("{(kb|wiki)}", wiki, path))
            yield method.upper(), f"{url}?{'&'.join(f'{name}=x' for name in needed)}", body


def over_mcp(*calls):
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    messages = [
        ("initialize", hello),
        *(("tools/call", {"name": name, "arguments": it}) for name, it in calls),
    ]
    return [
        ("POST", "/mcp", {"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        for number, (method, params) in enumerate(messages)
    ]


def test_one_user_reaches_nothing_of_anothers_through_the_daemon(machine, claude):
    alice, bob, root = (
        partial(machine.memex, uid, "wiki", MEMEX_SOCKET=str(machine.socket)) for uid in (ALICE, BOB, 0)
    )
    data = machine.home(DAEMON) / ".memex"
    machine.memex(DAEMON, "store", "The operator's nightjar")
    claude("write_page('nightjar'); answer()")
    with machine.daemon():
        assert alice("create", "nightjar")["owner"] == ALICE
        alice("config", "nightjar", "--runner", "claude")
        assert alice("ingest", "nightjar", machine.write(ALICE, "a.md", b"Nightjar ships."))["pages"]
        bob("create", "mine")
        bob("lint", "mine")
        before = snapshot(data / "wikis/nightjar")
        [(_, schema), (_, jobs)] = machine.requests(
            ALICE, ("GET", "/openapi.json", None), ("GET", "/api/v1/jobs", None)
        )
        schema, job = json.loads(schema), json.loads(jobs)["jobs"][0]["id"]

        refusals = {}
        for wiki in ("NightJar", "absent", "default"):
            pages = [
                ("GET", f"/ui/kb/{wiki}/{page}", None) for page in ("", "search?q=ships", "wiki-job?number=1")
            ]
            filtered = [("GET", f"/api/v1/{path}?kb={wiki}", None) for path in ("jobs", "stats")]
            sent = [*aimed_at(schema, wiki), *filtered, *pages]
            replies = machine.requests(BOB, *sent)
            assert [
                request for request, (status, _) in zip(sent, replies, strict=True) if status != 403
            ] == []
            refusals[wiki] = [body.replace(wiki, "ID") for _, body in replies[: -len(pages)]]
        assert len(refusals["absent"]) > 60
        assert refusals["NightJar"] == refusals["absent"] == refusals["default"]

        listings = [
            ("GET", path, None) for path in ("/api/v1/wikis", "/api/v1/kb", "/api/v1/jobs", "/metrics")
        ]
        listings += [("GET", "/ui/kb/mine/", None), ("GET", "/api/v1/kb/mine/search?q=ships", None)]
        tools = over_mcp(("memex_kb_list", {}), ("memex_job_list", {}), ("search", {"query": "ships"}))
        for status, body in machine.requests(BOB, *listings, *tools):
            assert (status, "nightjar" in body.lower(), "memex_http" in body) == (200, False, False)
        tools = over_mcp(
            ("search", {"query": "ships", "kb": "nightjar"}),
            ("memex_kb_delete", {"kb": "nightjar"}),
            ("wiki_query", {"wiki": "nightjar", "question": "What ships?"}),
        )
        assert all("you own no wiki" in body for _, body in machine.requests(BOB, *tools)[1:])
        others = machine.requests(
            BOB,
            ("GET", f"/api/v1/jobs/{job}", None),
            ("POST", f"/api/v1/jobs/{job}/retry", None),
            ("GET", f"/api/v1/kb/mine/search?q=ships&vault={data}/wikis/nightjar/wiki", None),
            ("GET", "/api/v1/wikis/mine/files/../../nightjar/wiki/nightjar.md", None),
            ("POST", "/api/v1/kb", {"id": "plain"}),
            ("POST", "/api/v1/wikis", {"id": "NIGHTJAR"}),
        )
        assert [status for status, _ in others] == [404, 404, 404, 404, 403, 409]
        assert "you own no wiki" in root("status", "nightjar", code=1)
        assert snapshot(data / "wikis/nightjar") == before

        alice("destroy", "nightjar", "--keep-data", "--yes")
        assert "is taken" in bob("create", "nightjar", code=1)
        assert alice("create", "nightjar")["pages"] == 1
        alice("chown", "nightjar", BOB)
        assert (alice("list")["wikis"], len(bob("list")["wikis"])) == ([], 2)
        root("chown", "nightjar", ALICE)
        assert alice("status", "nightjar")["wiki"]["pages"] == 1

    audit = [json.loads(line) for line in (data / "logs/audit.jsonl").read_text().splitlines()]
    for expected in (
        {"uid": ALICE, "method": "POST", "path": "/api/v1/wikis", "wiki": "nightjar", "status": 201},
        {"uid": ALICE, "path": "/api/v1/wikis/nightjar/jobs", "action": "ingest"},
        {"uid": BOB, "method": "DELETE", "path": "/api/v1/wikis/NightJar", "status": 403},
        {"uid": BOB, "action": "memex_kb_delete", "wiki": "nightjar"},
        {"uid": 0, "new_owner": ALICE, "status": 200},
    ):
        assert any(expected.items() <= line.items() for line in audit), expected
    assert "no daemon answers" in bob("list", code=1)
