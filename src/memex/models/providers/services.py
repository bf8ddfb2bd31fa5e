"""The providers, and parsing the names of their models: `provider/model`, with `@URL` for another address.

All that sets a provider apart is in its row of `PROVIDERS`. Vertex also needs short-lived access tokens.
"""

import json
import math
import os
import re
import threading
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from memex.domain.errors import InvalidInputError, MissingKeyError, OutageError
from memex.models.extras import require_extra

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]

_credentials: dict[str | None, Any] = {}
_lock = threading.Lock()


def access_token(service_account: str | None, timeout: float) -> str:
    """Return a token for Vertex, from a service account's JSON key or else Google's default credentials."""
    require_extra("vertex", "google.auth", "requests")
    from google.auth.exceptions import TransportError
    from google.auth.transport.requests import Request

    with _lock:
        try:
            if service_account not in _credentials:
                _credentials[service_account] = _sign_in(service_account)
            credentials = _credentials[service_account]
            if not credentials.valid:
                credentials.refresh(partial(Request(), timeout=timeout))
        except Exception as error:  # Not quoted: the library's messages can hold parts of the key.
            _credentials.pop(service_account, None)  # So that the next call sees a new login.
            message = f"vertex gave no access token ({type(error).__name__})"
            if isinstance(error, TransportError) or getattr(error, "retryable", False):
                raise OutageError(f"{message}; check the connection") from None
            raise MissingKeyError(
                f"{message}; run: gcloud auth application-default login, or: memex kb key vertex < KEY.json"
            ) from None
        return str(credentials.token)


def _sign_in(service_account: str | None) -> Any:
    import google.auth
    from google.oauth2.service_account import Credentials

    if service_account:
        return Credentials.from_service_account_info(json.loads(service_account), scopes=_SCOPES)
    return google.auth.default(scopes=_SCOPES)[0]


_NAME = re.compile(r"(?P<provider>\w+)/(?P<model>.*?)(?:@(?P<url>\w+://.*))?", re.DOTALL)
_MODEL = re.compile(r"(?!.*\.\.)[\w/][\w.:/@+-]{0,255}", re.ASCII)


class ChatOptions(NamedTuple):
    """How to call a provider's language models. The fields after `reply_tokens` are for OpenAI's protocol."""

    protocol: Literal["openai", "ollama", "anthropic"] = "openai"
    # The limit on a reply, reasoning included: at first, and after a reply was cut off.
    reply_tokens: tuple[int, int] = (8192, 32_000)
    limit_field: str = "max_tokens"
    path_prefix: str = ""
    # Put before a model's name that has no publisher.
    model_prefix: str = ""
    # When to send `store: false`, without which a project that logs by default keeps the text.
    no_store: Literal["never", "if accepted", "always"] = "never"


class EmbeddingOptions(NamedTuple):
    """How to call a provider's embedding models. Limits are in bytes, since a token has at least one.

    The defaults are what self-hosted servers accept, and a CPU finishes in time.
    """

    protocol: Literal["openai", "ollama", "gemini", "vertex"] = "openai"
    max_texts: int = 32
    max_text_bytes: int = 8191
    max_request_bytes: float = math.inf


@dataclass(frozen=True)
class Provider:
    """All that sets one provider apart. The defaults suit a server with OpenAI's API."""

    url: str | None = None
    key_variable: str | None = None
    embeds: bool = True
    chat: ChatOptions = ChatOptions()  # noqa: RUF009 (A tuple is immutable.)
    embedding: EmbeddingOptions = EmbeddingOptions()  # noqa: RUF009
    # How to name the address, for a provider where each account has its own.
    url_hint: str = ""
    unreachable_hint: str = "check the address"
    # A pattern for the query that a base URL may have. The query is dropped.
    ignored_query: str = ""
    takes_json_key: bool = False

    def default_url(self) -> str | None:
        """Return the base URL to use where none is given."""
        return self.url

    def normalise(self, host: str, path: str) -> tuple[str, str]:
        """Return the standard spelling of a base URL's host and path."""
        return host, path

    def access_token(self, url: str, stored_key: str | None, timeout: float) -> str | None:
        """Return a short-lived token to send in place of a key, if this provider uses one here."""
        return None

    def error_hint(self, model: str, status: int, message: str) -> str:
        """Return what the user can do about an HTTP error, or an empty string."""
        return ""

    def chat_options(self, base_url: str | None) -> ChatOptions:
        return self.chat

    def embedding_options(self, model: str, base_url: str | None) -> EmbeddingOptions:
        return self.embedding


class _Ollama(Provider):
    def default_url(self) -> str:
        """Read OLLAMA_HOST as Ollama does: the scheme, the host and the port may each be left out."""
        host = os.environ.get("OLLAMA_HOST", "").strip()
        if "://" not in host:
            address, slash, path = host.partition("/")
            port = "" if re.search(r":\d+$", address) else ":11434"
            host = f"http://{address}{port}{slash}{path}"
        return re.sub(r"://(?:0\.0\.0\.0|\[::\]|)(?=[:/]|$)", "://127.0.0.1", host, count=1)

    def normalise(self, host: str, path: str) -> tuple[str, str]:
        return host, path.removesuffix("/v1")  # The native API is served beside the compatible one.

    def error_hint(self, model: str, status: int, message: str) -> str:
        return f"run: ollama pull {model}" if status == 404 else ""


class _OpenAi(Provider):
    """OpenAI itself, or with another base URL, any server that copies its API."""

    def chat_options(self, base_url: str | None) -> ChatOptions:
        is_openai = not base_url or (urlsplit(base_url).hostname or "").endswith(".openai.com")
        return self.chat if is_openai else ChatOptions(no_store="if accepted")

    def embedding_options(self, model: str, base_url: str | None) -> EmbeddingOptions:
        return EmbeddingOptions() if base_url else self.embedding


class _Vertex(Provider):
    _GOOGLE_URL = re.compile(
        r"https://(?:(?:[a-z0-9-]+-)?aiplatform|aiplatform\.[a-z0-9-]+\.rep)\.googleapis\.com/.*"
    )
    # The locations eu and us are not regions, and have hosts of another form.
    _MULTI_REGION = re.compile(r"^(eu|us)-aiplatform\.googleapis\.com$")

    def default_url(self) -> str | None:
        if not (project := os.environ.get("GOOGLE_CLOUD_PROJECT")):
            return self.url
        location = os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
        region = "" if location == "global" else f"{location}-"
        return f"https://{region}aiplatform.googleapis.com/v1/projects/{project}/locations/{location}"

    def normalise(self, host: str, path: str) -> tuple[str, str]:
        return self._MULTI_REGION.sub(r"aiplatform.\1.rep.googleapis.com", host), path

    def access_token(self, url: str, stored_key: str | None, timeout: float) -> str | None:
        """Sign in with a stored service account, or for Google's own hosts only, with the user's login."""
        signs_in = stored_key.startswith("{") if stored_key else self._GOOGLE_URL.fullmatch(url)
        return access_token(stored_key, timeout) if signs_in else None

    def embedding_options(self, model: str, base_url: str | None) -> EmbeddingOptions:
        return self.embedding._replace(max_texts=1) if model.startswith("gemini") else self.embedding


class _Azure(Provider):
    # The portal shows a resource's, a deployment's or a project's address. The resource's v1 API serves all.
    _ROUTE = re.compile(
        r"(?s)^(?:/models(?:/.*)?|/api/projects/[^/]+)?$|/openai(?:/(?:v1|deployments|responses)(?:/.*)?)?$"
    )

    def default_url(self) -> str | None:
        return os.environ.get("AZURE_OPENAI_ENDPOINT") or self.url

    def normalise(self, host: str, path: str) -> tuple[str, str]:
        return host, self._ROUTE.sub("/openai/v1", path, count=1)


class _Anthropic(Provider):
    def error_hint(self, model: str, status: int, message: str) -> str:
        needs_workspace = "workspace-id" in message.replace("_", "-").lower()
        return "run: memex config set anthropic_workspace ID" if needs_workspace else ""


# Azure and Groq count the limit, not the reply, against a minute's allowance, which may be 8,000 tokens.
_METERED_CHAT = ChatOptions(reply_tokens=(4096, 25_000), limit_field="max_completion_tokens")
_OPENAI_EMBEDDING = EmbeddingOptions(max_texts=2048, max_request_bytes=300_000)

PROVIDERS: dict[str, Provider] = {
    "ollama": _Ollama(
        chat=ChatOptions("ollama", reply_tokens=(2048, 8192)),
        embedding=EmbeddingOptions("ollama"),
        unreachable_hint="start it with: ollama serve",
    ),
    "openai": _OpenAi(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        chat=ChatOptions(limit_field="max_completion_tokens", no_store="always"),
        embedding=_OPENAI_EMBEDDING,
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta",
        "GEMINI_API_KEY",
        chat=ChatOptions(path_prefix="/openai"),
        # It takes 100 texts, but that could be more than the free tier allows in a minute.
        embedding=EmbeddingOptions("gemini", max_text_bytes=32_768, max_request_bytes=65_536),
    ),
    "vertex": _Vertex(
        chat=ChatOptions(path_prefix="/endpoints/openapi", model_prefix="google/"),
        embedding=EmbeddingOptions("vertex", max_texts=250, max_text_bytes=20_000, max_request_bytes=20_000),
        url_hint="set GOOGLE_CLOUD_PROJECT, or give the base URL "
        "https://LOCATION-aiplatform.googleapis.com/v1/projects/PROJECT/locations/LOCATION",
        takes_json_key=True,
    ),
    "azure": _Azure(
        key_variable="AZURE_OPENAI_API_KEY",
        chat=_METERED_CHAT._replace(no_store="if accepted"),
        embedding=_OPENAI_EMBEDDING,
        url_hint="set AZURE_OPENAI_ENDPOINT, or give the base URL https://RESOURCE.openai.azure.com",
        ignored_query=r"api-version=[\w.-]*",
    ),
    "groq": Provider("https://api.groq.com/openai/v1", "GROQ_API_KEY", embeds=False, chat=_METERED_CHAT),
    "anthropic": _Anthropic(
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        embeds=False,
        chat=ChatOptions("anthropic", reply_tokens=(8192, 21_000)),  # More would have to be streamed.
    ),
}


@dataclass(frozen=True)
class Remote:
    """A model at a provider. `base_url` is None for the provider's default address."""

    provider: str
    model: str
    base_url: str | None

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}" + (f"@{self.base_url}" if self.base_url else "")

    @property
    def service(self) -> Provider:
        return PROVIDERS[self.provider]

    @property
    def url(self) -> str:
        return self.base_url or url_of(self.provider)


def parse(name: str, base_url: str | None = None) -> Remote | None:
    """Parse `provider/model@URL`, or return None if the name does not start with a provider's."""
    match = _NAME.fullmatch(name.strip())
    if not match or (provider := match["provider"].lower()) not in PROVIDERS:
        return None
    if not _MODEL.fullmatch(match["model"]):
        raise InvalidInputError(f"the model's name is missing or malformed; write it like {provider}/MODEL")
    url: str | None = base_url or match["url"]
    if url or PROVIDERS[provider].url_hint:  # As part of the name, it is the same for every process.
        url = url_of(provider, url)
    return Remote(provider, match["model"], None if url == PROVIDERS[provider].url else url)


def url_of(provider: str, given: str | None = None) -> str:
    """Return the normalised base URL: the one given, or else the provider's default."""
    url = given or own_url(provider)
    if not url:
        raise InvalidInputError(f"{provider} has no address; {PROVIDERS[provider].url_hint}")
    return _normalise_url(provider, url)


def own_url(provider: str) -> str | None:
    """Return the provider's default base URL, normalised, or None if it has none here."""
    url = PROVIDERS[provider].default_url()
    return url and _normalise_url(provider, url)


def _normalise_url(provider: str, url: str) -> str:
    """Validate a base URL and return its standard spelling. Errors omit it, as it may hold a password."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]{1,1024}", url.strip()):
        raise InvalidInputError(f"the base URL of {provider} must look like https://HOST/PATH")
    has_query = parts.query and not re.fullmatch(PROVIDERS[provider].ignored_query, parts.query)
    if "@" in parts.netloc or has_query or parts.fragment:
        raise InvalidInputError(
            f"a base URL cannot hold a password or a query; store a key with: memex kb key {provider}"
        )
    host, path = PROVIDERS[provider].normalise(parts.netloc.lower(), parts.path.rstrip("/"))
    return f"{parts.scheme}://{host}{path}"
