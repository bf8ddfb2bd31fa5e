"""Converting the names that users give models to the canonical names that a knowledge base stores."""

from collections.abc import Mapping

from memex.domain import agent_llm, plugins
from memex.domain.errors import InvalidInputError
from memex.domain.reports import ModelConfig, ModelInfo
from memex.models import catalog, custom
from memex.models.extras import is_installed
from memex.models.providers import services
from memex.models.providers.services import PROVIDERS, Remote


def embedder(name: str, base_url: str | None = None) -> str:
    """Return an embedder's canonical name. Raise `InvalidInputError` for a model that makes no vectors."""
    if (canonical := any_model(name, base_url)) == catalog.RERANKER.name:
        raise InvalidInputError("the reranker makes no vectors; to use it, search with the profile precise")
    if canonical == catalog.JUDGE.name:
        raise InvalidInputError("the judge makes no vectors; it compares statements, and needs no setting")
    return canonical


def any_model(name: str, base_url: str | None = None) -> str:
    """Return the canonical name of an embedder, the reranker or the judge."""
    if name.lower() in ("embeddinggemma", "local/embeddinggemma"):
        in_process = "/" in name or (is_installed("sentence_transformers") and not base_url)
        name = f"{catalog.TORCH}google/embeddinggemma-300m" if in_process else "ollama/embeddinggemma"
    if remote := services.parse(name, base_url):
        if not remote.service.embeds:
            raise InvalidInputError(f"{remote.provider} has no embedding models; it can only be the LLM")
        return remote.name
    if base_url:
        raise InvalidInputError("a base URL needs a provider's model, such as openai/MODEL or ollama/MODEL")
    if name.startswith(plugins.PREFIX):
        return plugins.PREFIX + custom.EMBEDDERS.check_name(name.removeprefix(plugins.PREFIX))
    return catalog.resolve(name).name


def llm(name: str, base_url: str | None = None) -> Remote:
    """Parse the name of a provider's language model, or raise `InvalidInputError`."""
    if remote := services.parse(name, base_url):
        return remote
    if agent := agent_llm.parse(name):
        raise InvalidInputError(f"{agent} only distils conversations; choose it with: memex kb llm {agent}")
    raise InvalidInputError(
        f"an LLM is named provider/model, like ollama/llama3.2; the providers are {', '.join(PROVIDERS)}. "
        f"memex kb llm also takes your own agent: {', '.join(agent_llm.PROGRAMS)}"
    )


def is_local(name: str) -> bool:
    """True if the model is neither a provider's nor a registered one."""
    return not (services.parse(name) or name.startswith(plugins.PREFIX))


def config(name: str, dim: int | None = None) -> ModelConfig:
    """Split a canonical name into its provider, model and base URL."""
    if remote := services.parse(name):
        return ModelConfig(provider=remote.provider, model=remote.model, base_url=remote.base_url, dim=dim)
    provider, _, model = name.partition("/")
    if f"{provider}/" not in (catalog.LOCAL, catalog.TORCH, plugins.PREFIX):
        provider, model = "local", name
    return ModelConfig(provider=provider, model=model, dim=dim)


def llm_config(properties: Mapping[str, str]) -> ModelConfig | None:
    """Describe the LLM that a knowledge base's properties name, if any."""
    if "llm" in properties:
        return config(properties["llm"])
    agent = agent_llm.parse(properties.get(agent_llm.PROPERTY, ""))
    return ModelConfig(provider=agent.agent, model=agent.model or "default") if agent else None


def describe(name: str) -> ModelInfo:
    """Describe a provider's or a registered model, which has nothing to download."""
    remote = services.parse(name)
    description = f"Served by {remote.provider}" if remote else "A registered embedder"
    return ModelInfo(
        name=name, repository=remote.url if remote else "", description=description, downloaded=True
    )
