"""The embedders and language models of one knowledge base, whether local, registered or at a provider."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from memex.domain import names, plugins
from memex.domain.errors import MissingKeyError, ModelUnavailableError
from memex.domain.names import AgentName
from memex.domain.records import Progress, no_progress
from memex.domain.reports import ModelInfo, ModelState
from memex.domain.settings import Settings
from memex.models import catalog, embedder
from memex.models.cache import SWITCHED_OFF, ModelCache
from memex.models.chat import ChatModel, RedactedChat
from memex.models.embedder import Embed, Embedder
from memex.models.providers import keys, services
from memex.models.providers.keys import Credentials
from memex.models.providers.services import Remote
from memex.storage.database import Database
from memex.storage.search import vectors

if TYPE_CHECKING:
    from memex.models.providers.client import Endpoint
    from memex.models.providers.embedding import RemoteVectors

# Consent to use an agent is stored like a key, with these as its provider and URL.
_AGENT_CONSENT = ("agent", "chosen")


class KbModels:
    def __init__(self, db: Database, location: str, settings: Settings) -> None:
        """`location` is the knowledge base's file or URL, under which its keys are stored."""
        self._db, self._location, self._settings = db, location, settings
        self._cache = ModelCache(settings)
        self._credentials = Credentials(settings.home)
        self._chats: dict[str, ChatModel] = {}
        self._remote_vectors: dict[str, RemoteVectors] = {}
        self.disabled = self._cache.disabled
        self.reranker, self.judge = self._cache.reranker, self._cache.judge

    def is_local(self, name: str) -> bool:
        """True if Memex runs the model itself, so that a call costs no money and waits for no server."""
        return catalog.is_local(name)

    def state(self, name: str) -> ModelState:
        """Return whether an embedder is ready, not downloaded or disabled."""
        return self._cache.state(name) if self.disabled or self.is_local(name) else "ready"

    def pull(self, name: str, progress: Progress = no_progress) -> ModelInfo:
        """Make sure that an embedder works: download a local one, and measure any other afresh."""
        name = catalog.embedder_name(name)
        if self.is_local(name):
            return self._cache.pull(name, progress)
        from memex.models.validation import measure

        measurement = measure(name, self._embed_function(name))
        with self._db.write() as tx:
            vectors.put_measurement(tx, name, measurement)
        return catalog.describe_external(name)

    def load(self, name: str) -> Embedder:
        """Return an embedder, without downloading. One that is not local is measured on its first use."""
        if self.is_local(name):
            return self._cache.load(name)
        from memex.models.validation import CheckedEmbedder, measure

        embed = self._embed_function(name)
        with self._db.read() as tx:
            measurement = vectors.get_measurement(tx, name)
        if not measurement:
            fresh = measure(name, embed)
            with self._db.write() as tx:  # Another process may have been first, and stored vectors since.
                measurement = vectors.get_measurement(tx, name) or fresh
                vectors.put_measurement(tx, name, measurement)
        return CheckedEmbedder(name, embed, measurement)

    def batches(self, name: str, passages: Sequence[str]) -> Iterable[Sequence[str]]:
        """Split passages into what one call embeds, so that a caller can keep each call's vectors."""
        remote = services.parse(name)
        return self._vectors_from(remote).batches(passages) if remote else [passages]

    def verify(self, name: str) -> None:
        """Raise `ModelUnavailableError` if a downloaded local model is damaged."""
        if self.is_local(name) and self.state(name) == "ready":
            self._cache.verify(name)
            self._cache.load(name).embed_query("Does it run?")

    def has_judge(self) -> bool:
        return self._cache.state(catalog.JUDGE.name) == "ready"

    def chat(self, name: str) -> ChatModel:
        """Return a language model that redacts what it is sent. An agent needs this user's consent first."""
        agent = names.parse_agent_name(name)
        if agent and self._credentials.get(self._location, *_AGENT_CONSENT) != str(agent):
            raise MissingKeyError(f"{agent} was chosen elsewhere; to use it here, run: memex kb llm {agent}")
        if name not in self._chats:
            self._chats[name] = RedactedChat(self._connect(name))
        return self._chats[name]

    def allow_agent(self, agent: AgentName | None) -> None:
        """Record this user's consent to use an agent, or withdraw it with None.

        It is stored with their keys, since a knowledge base may be shared and an agent's login is not.
        """
        if agent or self._credentials.get(self._location, *_AGENT_CONSENT):
            self._credentials.put(self._location, *_AGENT_CONSENT, str(agent) if agent else None)

    def lacks_stored_key(self, remote: Remote) -> bool:
        """True if calls to this provider depend on a key in an environment variable."""
        return keys.needs_variable(remote, self._stored_key(remote))

    def set_key(self, provider: str, url: str, key: str | None) -> None:
        self._credentials.put(self._location, provider, url, key)

    def _connect(self, name: str) -> ChatModel:
        if agent := names.parse_agent_name(name):
            from memex.models.agents.chat import AgentChat

            return AgentChat(agent, self._db, self._settings)
        from memex.models.providers.chat import connect

        return connect(self._endpoint(catalog.parse_llm(name)))

    def _embed_function(self, name: str) -> Embed:
        if self.disabled:
            raise ModelUnavailableError(SWITCHED_OFF)
        if remote := services.parse(name):
            return self._vectors_from(remote)
        return embedder.EMBEDDERS.find(name.removeprefix(plugins.PREFIX))

    def _vectors_from(self, remote: Remote) -> "RemoteVectors":
        from memex.models.providers.embedding import RemoteVectors

        return self._remote_vectors.setdefault(remote.name, RemoteVectors(self._endpoint(remote)))

    def _endpoint(self, remote: Remote) -> "Endpoint":
        from memex.models.providers.client import Endpoint

        return Endpoint(remote, self._settings, partial(self._stored_key, remote))

    def _stored_key(self, remote: Remote) -> str | None:
        """Return the stored key. It is read for every call, so that a running server sees a new one."""
        if not self._db.is_current():  # Another knowledge base now has this location, and its keys.
            return None
        return self._credentials.get(self._location, remote.provider, remote.url)
