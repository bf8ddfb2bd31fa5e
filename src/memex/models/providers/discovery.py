"""Looking for a running Ollama."""

import json

import httpx2

from memex.models.providers import services
from memex.models.providers.endpoint import exchange

_DISCOVERY_SECONDS = 3


def ollama_models() -> list[str] | None:
    """Return the models that a running Ollama has pulled, or None if no Ollama answers."""
    try:
        _, data = exchange("GET", f"{services.url_of('ollama')}/api/tags", _DISCOVERY_SECONDS)
        return [model["name"].removesuffix(":latest") for model in json.loads(data)["models"]]
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError, AttributeError):
        return None
