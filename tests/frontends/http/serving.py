"""A real server on loopback, in a thread of the test's process."""

import threading
from contextlib import ExitStack, asynccontextmanager, contextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from memex.api.memex import Memex
from memex.domain import settings
from memex.frontends.http import server as http_server
from memex.frontends.http.auth import Options
from memex.frontends.http.network import listen, url_of
from tests.frontends.mcp_client import Agent
from tests.helpers import wait_until

KB = "/api/v1/kb/default"
OWNER = object()


class Caller(httpx2.Client):
    def __call__(self, method, path, body=None, status=200, **params):
        response = self.request(method, path, json=body, params=params or None)
        assert response.status_code == status, response.text
        return response.json()

    def error(self, status, method, path, body=None, **params):
        answer = self(method, path, body, status, **params)
        assert list(answer) == ["error"]
        return answer["error"]


class Server:
    def __init__(self, url, mx, resources):
        self.url, self.mx, self._resources = url, mx, resources

    def caller(self, secret=OWNER, verify=False):
        caller = Caller(base_url=self.url, headers=bearer(secret), verify=verify, trust_env=False, timeout=60)
        return self._resources.enter_context(caller)

    def token(self, kbs=None, **rights):
        return self.mx.tokens.create(
            f"token {len(self.mx.tokens.list(ended=True))}", kbs=kbs, **rights
        ).secret

    @asynccontextmanager
    async def agent(self, secret=OWNER, mode="legacy", approves=False):
        async def approve(_context, _request):
            return ElicitResult(action="accept", content={"approve": True})

        async with (
            httpx2.AsyncClient(headers=bearer(secret), verify=False, trust_env=False, timeout=60) as http,
            Client(
                streamable_http_client(f"{self.url}/mcp", http_client=http),
                mode=mode,
                elicitation_callback=approve if approves else None,
            ) as client,
        ):
            yield Agent(client)


@contextmanager
def serving(sign_in=None, **given):
    """Whatever `host` is given sets the rules only: the socket is always on loopback."""
    chosen, options = settings.load(), Options(**given)
    with Memex(chosen, channel="http", serving=True) as mx:
        server = http_server.make_server(mx, chosen, options, sign_in)
        with listen("127.0.0.1", 0) as listener:
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                wait_until(lambda: server.started or not thread.is_alive())
                with ExitStack() as resources:
                    yield Server(url_of(listener, "https" if options.tls_cert else "http"), mx, resources)
            finally:
                server.should_exit = True
                thread.join()


def owner_token():
    return (settings.load().home / "serve.token").read_text().strip()


def bearer(secret=OWNER):
    secret = owner_token() if secret is OWNER else secret
    return {"Authorization": f"Bearer {secret}"} if secret else {}
