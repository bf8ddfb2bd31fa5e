"""The providers, and the names of their models: `provider/model`, with `@URL` for another address."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from memex.domain.errors import InvalidInputError

_OLLAMA_PORT = 11434
_NAME = re.compile(r"(?P<provider>\w+)/(?P<model>.*?)(?:@(?P<url>\w+://.*))?", re.DOTALL)
_MODEL = re.compile(r"(?!.*\.\.)[\w/][\w.:/@+-]{0,255}", re.ASCII)
# Azure's portal shows a resource's, a deployment's or a project's address. The resource's v1 API serves all.
_AZURE_ROUTE = re.compile(
    r"(?s)^(?:/models(?:/.*)?|/api/projects/[^/]+)?$|/openai(?:/(?:v1|deployments|responses)(?:/.*)?)?$"
)
# The locations eu and us are not regions, and have hosts of another form.
_VERTEX_MULTI_REGION = re.compile(r"^(eu|us)-aiplatform\.googleapis\.com$")


@dataclass(frozen=True)
class Provider:
    url: str | None = None
    key_variable: str | None = None
    embeds: bool = True


PROVIDERS = {
    "ollama": Provider(),
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_KEY"),
    "vertex": Provider(),
    "azure": Provider(None, "AZURE_OPENAI_API_KEY"),
    "groq": Provider("https://api.groq.com/openai/v1", "GROQ_API_KEY", embeds=False),
    "anthropic": Provider("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", embeds=False),
}
_NEEDS_URL = {
    "azure": "set AZURE_OPENAI_ENDPOINT, or give the base URL https://RESOURCE.openai.azure.com",
    "vertex": "set GOOGLE_CLOUD_PROJECT, or give the base URL "
    "https://LOCATION-aiplatform.googleapis.com/v1/projects/PROJECT/locations/LOCATION",
}


@dataclass(frozen=True)
class Remote:
    provider: str
    model: str
    base_url: str | None

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}" + (f"@{self.base_url}" if self.base_url else "")

    @property
    def url(self) -> str:
        return self.base_url or url_of(self.provider)


def parse(name: str, base_url: str | None = None) -> Remote | None:
    """None for a name that is not a provider's."""
    match = _NAME.fullmatch(name.strip())
    if not match or (provider := match["provider"].lower()) not in PROVIDERS:
        return None
    if not _MODEL.fullmatch(match["model"]):
        raise InvalidInputError(f"the model's name is missing or malformed; write it like {provider}/MODEL")
    url: str | None = base_url or match["url"]
    if url or provider in _NEEDS_URL:  # These are part of the name, so every process calls the same place.
        url = url_of(provider, url)
    return Remote(provider, match["model"], None if url == PROVIDERS[provider].url else url)


def url_of(provider: str, given: str | None = None) -> str:
    """The base URL in its one spelling, by default the provider's own."""
    url = given or own_url(provider)
    if not url:
        raise InvalidInputError(f"{provider} has no address; {_NEEDS_URL[provider]}")
    return _checked(provider, url)


def own_url(provider: str) -> str | None:
    if provider == "ollama":
        return _ollama_url(os.environ.get("OLLAMA_HOST", "").strip())
    if provider == "azure" and (endpoint := os.environ.get("AZURE_OPENAI_ENDPOINT")):
        return _checked(provider, endpoint)
    if provider == "vertex" and (project := os.environ.get("GOOGLE_CLOUD_PROJECT")):
        location = os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
        region = "" if location == "global" else f"{location}-"
        path = f"/v1/projects/{project}/locations/{location}"
        return _checked(provider, f"https://{region}aiplatform.googleapis.com{path}")
    return PROVIDERS[provider].url


def _ollama_url(host: str) -> str:
    """As Ollama reads OLLAMA_HOST: the scheme, the host and the port may each be left out."""
    if "://" not in host:
        address, slash, path = host.partition("/")
        port = "" if re.search(r":\d+$", address) else f":{_OLLAMA_PORT}"
        host = f"http://{address}{port}{slash}{path}"
    return re.sub(r"://(?:0\.0\.0\.0|\[::\]|)(?=[:/]|$)", "://127.0.0.1", host, count=1)


def _checked(provider: str, url: str) -> str:
    """No message quotes the URL, which may hold a password."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]{1,1024}", url.strip()):
        raise InvalidInputError(f"the base URL of {provider} must look like https://HOST/PATH")
    is_only_a_version = provider == "azure" and re.fullmatch(r"api-version=[\w.-]*", parts.query)
    if "@" in parts.netloc or (parts.query and not is_only_a_version) or parts.fragment:
        raise InvalidInputError(
            f"a base URL cannot hold a password or a query; store a key with: memex kb key {provider}"
        )
    host, path = parts.netloc.lower(), parts.path.rstrip("/")
    if provider == "azure":
        path = _AZURE_ROUTE.sub("/openai/v1", path, count=1)
    elif provider == "ollama":
        path = path.removesuffix("/v1")  # The native API lies beside the compatible one.
    elif provider == "vertex":
        host = _VERTEX_MULTI_REGION.sub(r"aiplatform.\1.rep.googleapis.com", host)
    return f"{parts.scheme}://{host}{path}"
