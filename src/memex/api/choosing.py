"""Choosing a knowledge base's LLM, and storing its providers' keys."""

import shutil
from typing import TYPE_CHECKING, NamedTuple

from memex.domain import agent_llm
from memex.domain.errors import InvalidInputError
from memex.domain.vocabulary import choose
from memex.models import naming
from memex.models.providers import keys, services
from memex.storage import audit, jobs, properties

if TYPE_CHECKING:
    from memex.api.context import Context


class Offer(NamedTuple):
    """A model that Ollama could run, and whether it is downloaded."""

    model: str
    pulled: bool


class OllamaOffers(NamedTuple):
    llm: Offer
    embedder: Offer


def ollama_offers() -> OllamaOffers | None:
    """Return the models that a running Ollama offers a new knowledge base, or None if none is running."""
    from memex.models.providers.discovery import ollama_models

    if (pulled := ollama_models()) is None:
        return None
    return OllamaOffers(*(Offer(model, model in pulled) for model in ("llama3.2", "nomic-embed-text")))


def use_llm(context: "Context", name: str | None, base_url: str | None) -> None:
    """Store the choice of a provider's LLM, of the user's agent, or of neither."""
    agent = agent_llm.parse(name or "")
    if agent and base_url:
        raise InvalidInputError(f"{agent} has no base URL; it calls what its own settings name")
    if agent and not shutil.which(agent.program):
        raise InvalidInputError(f"there is no {agent.program} on the PATH; install it and log in first")
    llm = None if agent else llm_name(name, base_url)
    context.models.allow_agent(agent)
    with context.db.write() as tx:
        properties.put(tx, llm=llm, **{agent_llm.PROPERTY: str(agent) if agent else None})
        if not agent:
            jobs.drop_unfinished(tx, agent_llm.JOB_KIND)
        audit.record(tx, context.actor("user"), "use llm", str(agent or llm or "none"))


def llm_name(name: str | None, base_url: str | None) -> str | None:
    """Check an LLM's name and base URL, and return the name under which the two are stored."""
    if base_url and not name:
        raise InvalidInputError("a base URL needs an LLM, such as openai/MODEL")
    return naming.llm(name, base_url).name if name else None


def set_key(context: "Context", provider: str, key: str | None, base_url: str | None) -> str:
    """Store or remove a provider's key, and return the base URL that it is for."""
    provider = choose("provider", provider, tuple(services.PROVIDERS))
    if not base_url:
        in_use = {remote.url for remote in _remotes_in_use(context) if remote.provider == provider}
        if len(in_use) > 1:
            raise InvalidInputError(
                f"{provider} is in use at {' and '.join(sorted(in_use))}; give the key's base URL"
            )
        base_url = next(iter(in_use), None)
    url = services.url_of(provider, base_url)
    context.models.set_key(provider, url, key and key.strip())
    return url


def key_advice(context: "Context") -> list[str]:
    """Return a line for each provider in use whose key an editor's server would not have."""
    lines = (
        f"Editors hide {services.PROVIDERS[remote.provider].key_variable} from Memex; "
        f"store the key with: {keys.command_to_store(remote)} --kb {context.kb_id}"
        for remote in _remotes_in_use(context)
        if context.models.lacks_stored_key(remote)
    )
    return list(dict.fromkeys(lines))


def _remotes_in_use(context: "Context") -> list[services.Remote]:
    with context.db.read() as tx:
        values = properties.get_all(tx)
    return [remote for role in ("model", "llm") if (remote := services.parse(values.get(role, "")))]
