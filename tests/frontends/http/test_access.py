import re
import ssl
import time

import pytest
import trustme

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError
from memex.frontends.http.auth import Options, RateLimiter
from tests.frontends.http.serving import KB, serving
from tests.helpers import files_holding, found

SECRET_TEXT = "Project Nightjar uses Kafka"
_NOT_FREE_TEXT = {"uid": 1, "kind": "lint", "replaced": True, "scope": ["x"]}


def operations(call):
    """Every operation, with a request that has the right shape, so that only access can refuse it."""
    schema = call("GET", "/openapi.json")
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            body = None
            if content := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                model = schema["components"]["schemas"].get(
                    content["schema"].get("$ref", "").split("/")[-1], {}
                )
                body = {name: _NOT_FREE_TEXT.get(name, "x") for name in model.get("required", ())}
            needed = [it for it in operation.get("parameters", ()) if it["required"] and it["in"] == "query"]
            yield (
                method.upper(),
                re.sub(r"\{(?!kb\})\w+\}", "1", path),
                body,
                {it["name"]: "x" for it in needed},
            )


def test_pages_of_other_sites_reach_no_route(server, call):
    port = server.url.rpartition(":")[2]
    for path in ("/health", "/metrics", "/openapi.json", "/mcp", "/ui/", f"{KB}/stats", "/nowhere"):
        for status, headers in (
            (421, {"Host": f"rebound.example:{port}"}),
            (421, {"Host": "localhost.rebound.example"}),
            (421, {"Host": "localhost@rebound.example"}),
            (421, {"Host": "192.0.2.7"}),
            (403, {"Origin": "https://site.example"}),
            (403, {"Origin": "http://127.0.0.1:1"}),
            (403, {"Origin": "null"}),
            (403, {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}),
        ):
            assert call.get(path, headers=headers).status_code == status, (path, headers)
    for headers in (
        {"Host": f"LOCALHOST:{port}"},
        {"Host": "[::1]"},
        {"Origin": server.url},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ):
        assert call.get(f"{KB}/stats", headers=headers).headers["cache-control"] == "no-store"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "memex.example", "127.0.0.1.example"])
def test_any_address_but_loopback_needs_a_token(host):
    assert Options(host=host, no_auth=True).needs_token


def test_an_exposed_server(no_model, mx, data, monkeypatch):
    exposed = {"host": "0.0.0.0", "allowed_hosts": ("memex.example",)}
    token = mx.tokens.create("laptop", kbs=None)
    assert files_holding(data, token.secret.removeprefix("memex_")) == []
    with serving(**exposed) as server:
        stranger, holder = server.caller(None), server.caller(token.secret)
        assert stranger("GET", "/health") == {"status": "ok"}
        for path in ("/metrics", "/openapi.json", "/mcp", "/ui/", "/api/v1/kb", "/health/../metrics"):
            assert "Bearer TOKEN" in stranger.error(401, "GET", path)
        assert stranger.get("/api/v1/kb", auth=("", token.secret)).status_code == 401
        for host, status in (("memex.example", 200), ("192.0.2.7:8080", 200), ("rebound.example", 421)):
            assert holder.get("/api/v1/kb", headers={"Host": host}).status_code == status

        brief = server.caller(server.token(ttl="1h"))
        brief("GET", "/api/v1/kb")
        monkeypatch.setattr(times, "now", lambda: time.time_ns() // 1000 + times.DAY)
        assert "expired" in brief.error(401, "GET", "/api/v1/kb")
        mx.tokens.revoke("laptop")
        assert "revoked" in holder.error(401, "GET", "/api/v1/kb")
        assert 429 in {holder.get("/api/v1/kb").status_code for _ in range(100)}


def test_a_token_for_one_knowledge_base_reaches_nothing_of_another(server, call, mx):
    job = mx.create_kb("nightjar").store(SECRET_TEXT).job
    mx.create_kb("mine").store("Billing uses Redis")
    call("GET", "/api/v1/kb/nightjar/stats")
    scoped = server.caller(server.token(["mine"], write=True, trust="curated"))

    for method, path, body, params in operations(call):
        if "{kb}" in path:
            there, absent = (
                scoped.error(403, method, path.format(kb=kb), body, **params) for kb in ("NightJar", "no")
            )
            assert there.replace("NightJar", "no") == absent
    for path in ("/api/v1/stats", "/api/v1/jobs"):
        scoped.error(403, "GET", path, kb="nightjar")
    scoped.error(404, "GET", f"/api/v1/jobs/{job}")
    scoped.error(404, "POST", f"/api/v1/jobs/{job}/retry")
    scoped.error(403, "POST", "/api/v1/kb", {"id": "nightjar"})
    for path in ("/api/v1/kb", "/api/v1/jobs", "/metrics"):
        assert "mine" in scoped.get(path).text
        assert "nightjar" not in scoped.get(path).text
    assert "memex_http_requests" not in scoped.get("/metrics").text
    assert scoped("GET", "/api/v1/stats")["total_episodes"] == 1

    mx.delete_kb("mine")
    mx.create_kb("mine")
    scoped.error(403, "GET", "/api/v1/kb/mine")


def test_a_token_that_is_held_to_a_scope_reaches_nothing_outside(server, call, plain_kb, tmp_path):
    hidden = plain_kb.scoped("users", "ben").store(SECRET_TEXT)
    plain_kb.store(SECRET_TEXT)
    plain_kb.search("Nightjar")
    plain_kb.scoped("users", "ben").export(tmp_path / "before")
    ada = server.caller(server.token(write=True, trust="user", scope="users/ada"))
    assert ada("POST", f"{KB}/facts", {"statement": "Billing uses Kafka"}, 201)["folder"] == "users/ada"

    assert "Billing" in ada.get(f"{KB}/search?q=Kafka").text
    pages = [
        "search?q=Kafka",
        "",
        "folders",
        "facts",
        "entities",
        "graph",
        "jobs",
        "queries",
        "status",
        "lint",
    ]
    for path in ("/metrics", *(f"/ui/kb/default/{page}" for page in pages)):
        response = ada.get(path, follow_redirects=True)
        assert (response.status_code, "Nightjar" in response.text) == (200, False), path
    ada.error(404, "GET", f"{KB}/read", uri=hidden.uri)
    ada.error(404, "GET", f"/api/v1/jobs/{hidden.job}")
    ada.error(403, "DELETE", KB)
    ada.error(403, "POST", "/api/v1/kb", {"id": "more"})
    assert ada.post(f"{KB}/import", content=ada.get(f"{KB}/export").content).status_code == 403
    for method, path, body, params in operations(call):
        params = dict.fromkeys(params, "Kafka")
        response = ada.request(method, path.format(kb="default"), json=body, params=params)
        assert response.status_code < 500, path
        assert "Nightjar" not in response.text, path
    plain_kb.scoped("users", "ben").export(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()

    call.error(403, "POST", f"{KB}/erase", {"scope": ["users", "ada"]})
    assert ada("POST", f"{KB}/erase", {"scope": ["users", "ben"]}) == {"erased": 0}
    assert ada("POST", f"{KB}/erase", {"scope": []})["erased"] > 0
    person = server.caller(server.token(write=True, trust="user"))
    person.error(400, "POST", f"{KB}/erase", {"scope": []})
    assert person("POST", f"{KB}/erase", {"scope": ["users", "ben"]}) == {"erased": 1}
    assert plain_kb.folders() == {"/": 1}


@pytest.mark.anyio
async def test_so_it_does_over_mcp(server, plain_kb, cli):
    hidden = plain_kb.scoped("users", "ben").store(SECRET_TEXT)
    token = cli("token", "create", "ada", "--write", "--scope", "users/ada", "--json")
    async with server.agent(token["secret"]) as agent:
        await agent("remember", statement="Billing uses Kafka")
        assert await agent.found("Kafka") == ["Billing uses Kafka"]
        assert "nothing is at" in await agent.error("read", uri=hidden.uri)
        assert "only the scope" in await agent.error("memex_kb_delete", kb="default")
        assert "users/ben" not in await agent.resource("memo://index")
    assert plain_kb.folders() == {"users/ada": 1, "users/ben": 1}


def test_a_token_that_reads_changes_nothing(server, call, plain_kb):
    reader = server.caller(server.token())
    asking = ("search", "context", "factcheck", "compact")
    for method, path, body, params in operations(call):
        response = reader.request(method, path.format(kb="default"), json=body, params=params)
        is_a_write = method != "GET" and not path.endswith(asking)
        assert (response.status_code == 403) == is_a_write, (method, path)
    assert plain_kb.status().sources == 0


def test_a_write_has_the_trust_of_its_token(server, call, plain_kb):
    mine = plain_kb.store("The cache lives in Redis").uri
    assert "agent cannot" in call.error(403, "POST", f"{KB}/forget", {"uri": mine})
    stored = call("POST", f"{KB}/documents", {"content": "DB_PASSWORD=plum-7741 ./migrate"}, 201)
    assert "plum" not in plain_kb.read(stored["uri"]).content
    assert "user trust" in call.error(403, "POST", f"{KB}/forget", {"uri": stored["uri"], "redact": True})

    person = server.caller(server.token(write=True, trust="user"))
    assert person("POST", f"{KB}/facts", {"statement": "Deploys are on Tuesdays"}, 201)["trust"] == "user"
    assert person("POST", f"{KB}/forget", {"uri": mine, "redact": True})["redacted"]


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_tokens_scope_holds_over_mcp(server, mx, mode):
    hidden = mx.kb().store(SECRET_TEXT)
    mx.create_kb("mine")
    async with server.agent(server.token(["mine"], write=True), mode, approves=True) as agent:
        fact = await agent("remember", statement="Billing uses Redis")
        assert await agent.found("Billing") == ["Billing uses Redis"]
        assert await agent.found("Nightjar") == []
        for tool, arguments in (
            ("search", {"query": "Nightjar"}),
            ("memex_stats", {}),
            ("memex_job_list", {}),
            ("memex_kb_delete", {}),
            ("promote", {"uri": hidden.uri}),
        ):
            assert "does not reach" in await agent.error(tool, kb="default", **arguments)
        assert "there is no job" in await agent.error("memex_job_get", id=hidden.job)
        assert [kb["id"] for kb in (await agent("memex_kb_list"))["knowledge_bases"]] == ["mine"]
        assert "Nightjar" not in await agent.resource("memo://index")
        assert "unknown tool" in (await agent.error("rename", note_path="a", new_name="b")).lower()
        # The client says yes in the user's name, which its token does not entitle it to.
        assert not (await agent("promote", uri=fact["uri"]))["promoted"]
        assert not (await agent("forget", uri=fact["uri"], reason="wrong", redact=True))["redacted"]

    async with server.agent(server.token(write=True, trust="user"), mode, approves=True) as agent:
        fact = await agent("remember", statement="Deploys are on Tuesdays")
        assert fact["trust"] == "agent"
        assert not (await agent("promote", uri=fact["uri"], to="curated"))["promoted"]
        assert (await agent("promote", uri=fact["uri"]))["promoted"]

    async with server.agent(server.token(), mode) as agent:
        assert all(tool.annotations.read_only_hint for tool in (await agent.client.list_tools()).tools)
        assert await agent.error("memex_store", kb="default", content="The lighthouse is open")
        assert await agent.found("Nightjar") == [SECRET_TEXT]
    assert found(mx.kb(), "lighthouse") == []


def test_an_mcp_session_serves_only_the_token_that_opened_it(server):
    def post(caller, method, params, **headers):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return caller.post(
            "/mcp", json=message, headers={"Accept": "application/json, text/event-stream"} | headers
        )

    opener, other = (server.caller(server.token()) for _ in range(2))
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    session = {"mcp-session-id": post(opener, "initialize", hello).headers["mcp-session-id"]}
    assert [post(caller, "ping", {}, **session).status_code for caller in (opener, other)] == [200, 404]


def test_limits_on_bodies_and_rates(no_model, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 1000)
    with serving(rate_limit=5) as server:
        call, headers = server.caller(), {"Content-Type": "application/json"}
        for path in (f"{KB}/store", "/mcp"):
            for content in (b" " * 1001, iter([b" " * 600] * 2)):
                response = call.post(path, content=content, headers=headers)
                assert (response.status_code, "limit of 48 MiB" in response.json()["error"]) == (413, True)
        refused = [call.get("/api/v1/kb") for _ in range(5)][-1]
        assert (refused.status_code, int(refused.headers["retry-after"]) <= 12) == (429, True)
        call("GET", "/health")
        server.caller(server.token())("GET", "/api/v1/kb")


def test_an_allowance_is_earned_back_evenly():
    now = 0
    rates = RateLimiter(lambda: now)
    assert [rates.seconds_to_wait("a", 3) for _ in range(5)] == [0, 0, 0, 20, 20]
    now = 20
    assert [rates.seconds_to_wait("a", 3) for _ in range(2)] == [0, 20]
    now = 9999
    assert [rates.seconds_to_wait("a", 3) for _ in range(4)] == [0, 0, 0, 20]


def test_tls(no_model, tmp_path):
    authority, pem, trusting = trustme.CA(), tmp_path / "server.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(trusting)
    for cause in ("No such file", "give a PEM certificate"):
        with pytest.raises(InvalidInputError, match=cause), serving(tls_cert=pem):
            pass
        pem.write_text("not a certificate")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    with serving(tls_cert=pem) as server:
        assert server.url.startswith("https://")
        assert server.caller(verify=trusting)("GET", "/health") == {"status": "ok"}
