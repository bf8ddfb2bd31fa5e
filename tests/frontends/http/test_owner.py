"""With default settings, only whoever can read serve.token gets in."""

import os
import stat

import pytest

from memex.api.access import OwnerToken
from memex.domain import settings
from memex.frontends.http.auth import SignIn
from tests.frontends.http.serving import KB, owner_token, serving
from tests.frontends.http.test_access import operations


def test_a_caller_without_a_token_reaches_nothing(server, call, plain_kb):
    stranger = server.caller(None)
    for method, path, body, params in operations(call):
        response = stranger.request(method, path.format(kb="default"), json=body, params=params)
        assert response.status_code in ((200,) if path == "/health" else (401, 429)), path
    assert plain_kb.status().sources == 0


def test_the_token_is_private_lasts_and_ends_with_its_file(server, call, data):
    file, first = data / "serve.token", owner_token()
    assert os.name != "posix" or stat.S_IMODE(file.stat().st_mode) == 0o600
    file.chmod(0o644)
    OwnerToken(settings.load()).make_if_missing()
    assert owner_token() == first
    assert os.name != "posix" or stat.S_IMODE(file.stat().st_mode) == 0o600
    for path in ("/mcp", "/ui/", "/metrics", "/openapi.json"):
        assert "serve.token" in server.caller(None).error(401, "GET", path)

    file.write_text("\n")
    call.error(401, "GET", "/api/v1/kb")
    assert server.caller(None).get("/ui/", auth=("owner", "")).status_code == 401
    OwnerToken(settings.load()).make_if_missing()
    assert owner_token() != first
    server.caller()("GET", "/api/v1/kb")


def test_no_auth_admits_this_machine_but_not_what_a_proxy_relays(no_model, data):
    with serving(no_auth=True) as server:
        anyone = server.caller(None)
        anyone("POST", f"{KB}/store", {"content": "Lunch is at noon"})
        assert anyone.get(KB, headers={"X-Forwarded-For": "192.0.2.7"}).status_code == 401
    assert not (data / "serve.token").exists()


def test_a_link_opens_the_pages_and_nothing_else(plain_kb):
    sign_in = SignIn()
    with serving(sign_in) as server:
        browser, latecomer = server.caller(None), server.caller(None)
        link = sign_in.single_use_link(f"{server.url}/ui/")
        assert browser.get(link, follow_redirects=True).url.path == "/ui/kb/default/"
        cookie = {"Cookie": "; ".join(map("=".join, browser.cookies.items()))}
        assert owner_token() not in link + cookie["Cookie"]
        for path in (KB, "/mcp"):
            assert browser.get(path, headers=cookie).status_code == 401

        refusal = latecomer.get(link, headers={"Accept": "text/html"})
        assert (refusal.status_code, "no longer signs you in" in refusal.text) == (401, True)
        assert latecomer.get(sign_in.link(f"{server.url}/ui/"), follow_redirects=True).status_code == 200


@pytest.mark.parametrize("path", ["//other.example/", "/\\other.example/"])
def test_a_link_leads_to_no_other_host(path):
    sign_in = SignIn()
    scope = {"type": "http", "scheme": "http", "server": ("127.0.0.1", 8765), "headers": [], "path": path}
    scope["query_string"] = sign_in.link("").removeprefix("?").encode()
    path = sign_in.redeem(scope, "/").headers["location"].partition("#")[0]
    assert path in ("/other.example/", "/%5Cother.example/")
