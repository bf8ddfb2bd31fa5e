from dataclasses import replace

import pytest

from memex.models.providers.services import PROVIDERS
from tests.providers.clouds import KEY, PATHS, cloud


@pytest.fixture
def serve(chat_server, monkeypatch, mx):
    """Makes `chat_server` a provider's own address, and gives the default knowledge base its key."""

    def start(provider, stored=True):
        url = chat_server.origin + PATHS[provider]
        monkeypatch.setitem(PROVIDERS, provider, replace(PROVIDERS[provider], url=url))
        chat_server.script(cloud(provider))
        if stored:
            mx.kb().set_key(provider, KEY)
        return chat_server

    return start


@pytest.fixture
def models(mx):
    return mx.kb()._context.models
