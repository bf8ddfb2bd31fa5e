"""The built-in models, and converting the name that a user gives any model to the one that is stored."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from memex.domain import names, plugins
from memex.domain.errors import InvalidInputError
from memex.domain.reports import ModelConfig, ModelInfo
from memex.domain.setting_files import path_of
from memex.models import embedder
from memex.models.extras import is_installed
from memex.models.providers import services
from memex.models.providers.services import PROVIDERS, Remote

LOCAL = "local/"
TORCH = "st/"

_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A local model. Vectors are stored under `name`, and `location` is a hub repository or a folder.

    A passage is relevant to a query from a cosine of `floor` up. At `unrelated` it is no closer than chance.
    """

    name: str
    location: str
    revision: str | None = None
    description: str = ""
    floor: float | None = None
    unrelated: float | None = None
    is_english_only: bool = False
    # Whether its vectors were found to stay as precise with `onnx/shortcuts.py`.
    takes_shortcuts: bool = False

    @property
    def is_folder(self) -> bool:
        return Path(self.location).is_absolute()

    @property
    def needs_torch(self) -> bool:
        return self.name.startswith(TORCH)


MULTILINGUAL_DOWNLOAD = "480 MB download"
# Its floor where neither the query nor the passage is English, since such texts lie closer together.
MULTILINGUAL_FOREIGN_FLOOR = 0.58
# Revisions are pinned: new weights under an old name would not match the stored vectors.
MULTILINGUAL = ModelSpec(
    name="multilingual",
    location="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    revision="e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    description=f"About 50 languages ({MULTILINGUAL_DOWNLOAD})",
    floor=0.377,
    unrelated=0.08,
)
BUILT_IN = (
    ModelSpec(
        name="granite-small-r2",
        location="ibm-granite/granite-embedding-small-english-r2",
        revision="2ab6fa8ea2d674564defd37171ae19079b864b33",
        description="English; the most accurate (95 MB download)",
        floor=0.81,
        unrelated=0.70,
        is_english_only=True,
        takes_shortcuts=True,
    ),
    ModelSpec(
        name="minilm",
        location="sentence-transformers/all-MiniLM-L6-v2",
        revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        description="English; faster (90 MB download)",
        floor=0.35,
        unrelated=0.05,
        is_english_only=True,
    ),
    MULTILINGUAL,
    ModelSpec(
        name="potion",
        location="minishlab/potion-base-8M",
        description="English; static, so far faster and less accurate",
        is_english_only=True,
    ),
)
RERANKER = ModelSpec(
    name="reranker",
    location="cross-encoder/ms-marco-MiniLM-L6-v2",
    revision="233902d25c440f23af6f7d6e94d2946bac0bee0a",
    description="Not an embedder: the cross-encoder of the profile precise (90 MB download)",
)
JUDGE = ModelSpec(
    name="judge",
    location="cross-encoder/nli-deberta-v3-xsmall",
    revision="a150876415327c80daeff35ca6f68f5ed8cf5c24",
    description="Not an embedder: it tells whether a statement replaces another (290 MB download)",
)
# What was learned on top of the judge's published weights. `training/judge.py` makes it.
JUDGE_ADAPTER = Path(__file__).with_name("judge_adapter.safetensors")
NAMED = (*BUILT_IN, RERANKER, JUDGE)


def resolve(name: str) -> ModelSpec:
    """Return the local model for a built-in name, a Hugging Face name or a folder, with any prefix."""
    if name.startswith(TORCH):
        plain = _resolve(name.removeprefix(TORCH))
        return ModelSpec(name=TORCH + plain.location, location=plain.location)
    spec = _resolve(name.removeprefix(LOCAL))
    owner = spec.name.partition("/")[0]
    if owner.lower() in PROVIDERS or f"{owner}/" in (LOCAL, TORCH, plugins.PREFIX):
        return replace(spec, name=LOCAL + spec.name)  # A hub account that shares a provider's name.
    return spec


def _resolve(name: str) -> ModelSpec:
    for spec in NAMED:
        if name.lower() in (spec.name, spec.location.lower()):
            return spec
    # A bare owner/name is always the hub's, so that a stored name means the same from any folder.
    if _HUB_NAME.fullmatch(name):
        return ModelSpec(name=name, location=name)
    path = path_of(name)
    if name.startswith("~") or Path(name).is_absolute() or (name and path.is_dir()):
        return ModelSpec(name=str(path.resolve()), location=str(path.resolve()))
    shown = name.partition("://")[0]  # A URL may hold a password.
    raise InvalidInputError(
        f"unknown model {shown!r}; choose {', '.join(spec.name for spec in BUILT_IN)}, "
        "a Hugging Face name like intfloat/e5-small-v2, a folder like ./my-model, or provider/model"
    )


def embedder_name(name: str, base_url: str | None = None) -> str:
    """Return an embedder's canonical name. Raise `InvalidInputError` for a model that makes no vectors."""
    if (canonical := canonical_name(name, base_url)) == RERANKER.name:
        raise InvalidInputError("the reranker makes no vectors; to use it, search with the profile precise")
    if canonical == JUDGE.name:
        raise InvalidInputError("the judge makes no vectors; it compares statements, and needs no setting")
    return canonical


def canonical_name(name: str, base_url: str | None = None) -> str:
    """Return the canonical name of an embedder, the reranker or the judge."""
    if name.lower() in ("embeddinggemma", "local/embeddinggemma"):
        in_process = "/" in name or (is_installed("sentence_transformers") and not base_url)
        name = f"{TORCH}google/embeddinggemma-300m" if in_process else "ollama/embeddinggemma"
    if remote := services.parse(name, base_url):
        if not remote.service.embeds:
            raise InvalidInputError(f"{remote.provider} has no embedding models; it can only be the LLM")
        return remote.name
    if base_url:
        raise InvalidInputError("a base URL needs a provider's model, such as openai/MODEL or ollama/MODEL")
    if name.startswith(plugins.PREFIX):
        return plugins.PREFIX + embedder.EMBEDDERS.check_name(name.removeprefix(plugins.PREFIX))
    return resolve(name).name


def parse_llm(name: str, base_url: str | None = None) -> Remote:
    """Parse the name of a provider's language model, or raise `InvalidInputError`."""
    if remote := services.parse(name, base_url):
        return remote
    if agent := names.parse_agent_name(name):
        raise InvalidInputError(f"{agent} only distils conversations; choose it with: memex kb llm {agent}")
    raise InvalidInputError(
        f"an LLM is named provider/model, like ollama/llama3.2; the providers are {', '.join(PROVIDERS)}. "
        f"memex kb llm also takes your own agent: {', '.join(names.AGENT_PROGRAMS)}"
    )


def is_local(name: str) -> bool:
    """True if the model is neither a provider's nor a registered one."""
    return not (services.parse(name) or name.startswith(plugins.PREFIX))


def is_english_only(name: str) -> bool:
    """True for a built-in model that knows no other language. Others show it only once they are loaded."""
    return any(spec.is_english_only for spec in BUILT_IN if spec.name == name)


def model_config(name: str, dim: int | None = None) -> ModelConfig:
    """Split a canonical name into its provider, model and base URL."""
    if remote := services.parse(name):
        return ModelConfig(provider=remote.provider, model=remote.model, base_url=remote.base_url, dim=dim)
    provider, _, model = name.partition("/")
    if f"{provider}/" not in (LOCAL, TORCH, plugins.PREFIX):
        provider, model = "local", name
    return ModelConfig(provider=provider, model=model, dim=dim)


def llm_config(properties: Mapping[str, str]) -> ModelConfig | None:
    """Describe the LLM that a knowledge base's properties name, if any."""
    if "llm" in properties:
        return model_config(properties["llm"])
    agent = names.parse_agent_name(properties.get(names.AGENT_LLM_PROPERTY, ""))
    return ModelConfig(provider=agent.agent, model=agent.model or "default") if agent else None


def describe_external(name: str) -> ModelInfo:
    """Describe a provider's or a registered model, which has nothing to download."""
    remote = services.parse(name)
    description = f"Served by {remote.provider}" if remote else "A registered embedder"
    return ModelInfo(
        name=name, repository=remote.url if remote else "", description=description, downloaded=True
    )
